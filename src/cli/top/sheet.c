/* The child of `top`: from the server's answers to a sheet, all of whose text is safe to draw. */
#include <math.h>

#include "cli/client.h"
#include "cli/job_text.h"
#include "cli/status.h"
#include "cli/top/top.h"
#include "util/text.h"

#define MOST_NAMED 12

/* Takes over `users`. */
static void name_users(char *line, json_t *users, bool idle)
{
    for (size_t i = 0; i < json_array_size(users) && i < MOST_NAMED; i++) {
        const json_t *user = json_array_get(users, i);

        text_append(
            line, TOP_LINE_SIZE, "%s%s %s (%s)", i ? ", " : "",
            *field_text(user, "user") ? table_cell(user, "user", CELL_NAME).text : "others",
            table_count(field_integer(user, idle ? "idle_gpus" : "waiting_gpus"), "GPU").text,
            idle ? table_cell(user, "longest_idle_seconds", CELL_DURATION).text
                 : table_count(field_integer(user, "waiting_jobs"), "job").text);
    }
    if (json_array_size(users) > MOST_NAMED)
        text_append(line, TOP_LINE_SIZE, " and %zu more", json_array_size(users) - MOST_NAMED);
    text_printable(line, TOP_LINE_SIZE, line);
    json_decref(users);
}

static void describe(struct top_head *head, const json_t *summary)
{
    json_t *problem;
    size_t i;

    head->hub = text_equal(field_text(summary, "role"), "hub");
    head->gpus = field_integer(json_object_get(summary, "gpus"), "total");
    head->wall = clock_wall();
    TEXT_COPY(head->headline, status_headline(summary).text);
    name_users(head->idlers, status_idlers(summary), true);
    name_users(head->waiters, status_waiters(summary), false);
    if (!*head->waiters && !status_knows_queue(summary))
        TEXT_COPY(head->waiters, "unknown");
    TEXT_COPY(head->notice, status_stale_nodes(summary).text);
    json_array_foreach(json_object_get(summary, "problems"), i, problem)
        if (json_is_string(problem))
            text_append(head->notice, TOP_LINE_SIZE, "%s%s", *head->notice ? "; " : "",
                        json_string_value(problem));
    text_printable(head->notice, TOP_LINE_SIZE, head->notice);
}

static uint64_t identify(const struct top_link *link, const char *uuid)
{
    char text[TOP_LINE_SIZE] = "";

    text_append(text, sizeof(text), "%lld\n%s\n%s\n%s", (long long)link->key, link->user,
                link->node, uuid);
    return text_hash(text, strlen(text));
}

static void write_row(enum top_view view, const json_t *json)
{
    const struct top_column *columns = top_layouts[view].columns;
    const json_t *tenant = json_object_get(json, "tenant");
    const char *state = field_text(json, "state");
    struct top_row row;

    memset(&row, 0, sizeof(row));
    for (int i = 0; columns[i].title; i++) {
        if (json_object_get(json, columns[i].field))
            TEXT_COPY(row.cells[i].text, table_cell(json, columns[i].field, columns[i].form).text);
        if (!field_number(json, columns[i].field, &row.cells[i].number))
            row.cells[i].number = NAN;
    }
    TEXT_COPY(row.link.id, field_text(tenant, "id"));
    TEXT_COPY(row.link.user, field_text(json, "user"));
    TEXT_COPY(row.link.node, field_text(json, "node"));
    row.link.key = field_integer(tenant, "key");
    row.identity = identify(&row.link, field_text(json, "uuid"));
    if (view != VIEW_GPUS)
        field_number(json, "idle_seconds", &row.waste);
    row.tone = text_in_list("stale failed unhealthy withdrawn detached", state) ||
                       field_integer(json, "failed") > 0
                   ? TONE_BAD
               : field_integer(json, "idle_gpus") > 0 || *field_text(json, "waste") ? TONE_IDLE
               : text_equal(state, "free")                                          ? TONE_GOOD
                                                                                    : TONE_PLAIN;
    fwrite(&row, sizeof(row), 1, stdout);
}

static json_t *ask_for_report(const struct cli *cli, const struct top_link *job, struct error *err)
{
    char target[TARGET_SIZE] = "/api/v1/jobs/";
    json_t *report;

    client_add_text(target, sizeof(target), job->id);
    if (job->key)
        text_append(target, sizeof(target), "?key=%lld", (long long)job->key);
    client_ask(&cli->server, target, NULL, 2 * CLIENT_TIMEOUT, &report, err);
    return report;
}

void top_sheet_write(const struct cli *cli, enum top_view view, const struct top_link *job)
{
    json_t *summary, *content = NULL;
    struct top_head head;

    memset(&head, 0, sizeof(head));
    if (client_ask(&cli->server, "/api/v1/summary", NULL, 2 * CLIENT_TIMEOUT, &summary,
                   &head.failure) == 200) {
        describe(&head, summary);
        head.view = view != VIEW_FIRST ? view : head.hub ? VIEW_USERS : VIEW_GPUS;
        error_set(&head.failure, "the answer cannot be read");
        content = view == VIEW_REPORT ? ask_for_report(cli, job, &head.failure)
                                      : top_view_rows(cli, head.view, summary, &head.failure);
    }
    text_printable(head.failure.text, sizeof(head.failure.text), content ? "" : head.failure.text);
    fwrite(&head, sizeof(head), 1, stdout);
    if (content && view == VIEW_REPORT)
        job_text_print(stdout, content);
    for (size_t i = 0; i < json_array_size(content); i++)
        write_row(head.view, json_array_get(content, i));
    json_decref(content);
    json_decref(summary);
}
