/* What /api/v1/summary says: who holds GPUs idle, who waits, and which nodes are silent. */
#include <string.h>

#include "cli/cli.h"
#include "cli/status.h"
#include "util/text.h"

/* With their headings, these fill one screen of 24 lines. */
#define MOST_IDLERS   5
#define MOST_WAITERS  4
#define MOST_PROBLEMS 2
#define LINE_WIDTH    78

static const struct table_column user_columns[] = {
    {"USER", "user", CELL_NAME},
    {"JOBS", "jobs", CELL_COUNT},
    {"GPUS", "gpus", CELL_COUNT},
    {"IDLE GPUS", "idle_gpus", CELL_COUNT},
    {"LONGEST IDLE", "longest_idle_seconds", CELL_DURATION},
    {"WAITING: JOBS", "waiting_jobs", CELL_COUNT},
    {"GPUS", "waiting_gpus", CELL_COUNT},
    {0},
};

static const struct table_column idler_columns[] = {
    {"HOLDING IDLE", "user", CELL_NAME},
    {"IDLE GPUS", "idle_gpus", CELL_COUNT},
    {"OF", "gpus", CELL_COUNT},
    {"LONGEST IDLE", "longest_idle_seconds", CELL_DURATION},
    {0},
};

static const struct table_column waiter_columns[] = {
    {"WAITING", "user", CELL_NAME},
    {"JOBS", "waiting_jobs", CELL_COUNT},
    {"FOR GPUS", "waiting_gpus", CELL_COUNT},
    {"HAS GPUS", "gpus", CELL_COUNT},
    {0},
};

static const struct table_column node_columns[] = {
    {"NODE", "node", CELL_NAME},
    {"STATE", "state", CELL_TEXT},
    {"GPUS", "total", CELL_COUNT},
    {"IN USE", "in_use", CELL_COUNT},
    {"HELD IDLE", "idle", CELL_COUNT},
    {"FREE", "free", CELL_COUNT},
    {"FAILED", "failed", CELL_COUNT},
    {"STALE", "stale", CELL_COUNT},
    {"LAST SEEN", "silent_since", CELL_TIME | CELL_OPTIONAL},
    {"PROBLEM", "problem", CELL_TEXT | CELL_OPTIONAL},
    {0},
};

static json_int_t in_use(const json_t *gpus)
{
    return field_integer(gpus, "held") + field_integer(gpus, "outsider") -
           field_integer(gpus, "idle");
}

struct cell status_headline(const json_t *summary)
{
    const json_t *gpus = json_object_get(summary, "gpus");
    json_int_t nodes = (json_int_t)json_array_size(json_object_get(summary, "nodes"));
    struct cell line = table_cell(summary, "name", CELL_NAME);

    text_append(line.text, CELL_SIZE, ": %s",
                table_count(field_integer(gpus, "total"), "GPU").text);
    if (text_equal(field_text(summary, "role"), "hub"))
        text_append(line.text, CELL_SIZE, " on %s", table_count(nodes, "node").text);
    text_append(line.text, CELL_SIZE, ": %lld in use, %lld held idle, %lld free",
                (long long)in_use(gpus), (long long)field_integer(gpus, "idle"),
                (long long)field_integer(gpus, "free"));
    if (field_integer(gpus, "failed"))
        text_append(line.text, CELL_SIZE, ", %lld failed",
                    (long long)field_integer(gpus, "failed"));
    if (field_integer(gpus, "stale"))
        text_append(line.text, CELL_SIZE, ", %lld stale", (long long)field_integer(gpus, "stale"));
    return line;
}

/* The users with something in `field`, most first, and otherwise in the server's order. */
static json_t *users_by(const json_t *summary, const char *field)
{
    json_t *users = json_array(), *user;
    size_t i;

    json_array_foreach(json_object_get(summary, "users"), i, user) {
        json_int_t count = field_integer(user, field);
        size_t place = json_array_size(users);

        while (count > 0 && place > 0 &&
               field_integer(json_array_get(users, place - 1), field) < count)
            place--;
        if (count > 0)
            json_array_insert(users, place, user);
    }
    return users;
}

json_t *status_idlers(const json_t *summary)
{
    return users_by(summary, "idle_gpus");
}

json_t *status_waiters(const json_t *summary)
{
    return users_by(summary, "waiting_gpus");
}

bool status_knows_queue(const json_t *summary)
{
    return !json_is_null(
        json_object_get(json_array_get(json_object_get(summary, "users"), 0), "waiting_jobs"));
}

json_t *status_node_rows(const json_t *summary)
{
    json_t *rows = json_array(), *node;
    size_t i;

    json_array_foreach(json_object_get(summary, "nodes"), i, node) {
        json_t *row = json_copy(node), *gpus = json_object_get(node, "gpus");

        json_object_update(row, gpus);
        json_object_set_new(row, "in_use", json_integer(in_use(gpus)));
        if (text_equal(field_text(node, "state"), "stale"))
            json_object_set(row, "silent_since", json_object_get(node, "last_seen"));
        if (!*field_text(node, "problem"))
            json_object_del(row, "problem");
        json_array_append_new(rows, row);
    }
    return rows;
}

void status_print_users(const json_t *summary)
{
    const json_t *users = json_object_get(summary, "users");

    if (json_array_size(users) > 0)
        table_print(stdout, "", user_columns, users);
    else
        puts("Nobody has a GPU.");
}

void status_print_nodes(const json_t *summary)
{
    json_t *rows = status_node_rows(summary);

    table_print(stdout, "", node_columns, rows);
    json_decref(rows);
}

/* Takes over `users`. The rest are summed by `field`. */
static void print_first(const struct table_column *columns, json_t *users, size_t most,
                        const char *field)
{
    json_int_t more = 0, gpus = 0;

    for (size_t count = json_array_size(users); count > most + !more; count--, more++) {
        gpus += field_integer(json_array_get(users, count - 1), field);
        json_array_remove(users, count - 1);
    }
    table_print(stdout, "", columns, users);
    if (more)
        printf("and %s, with %s\n", table_count(more, "more user").text,
               table_count(gpus, "GPU").text);
    json_decref(users);
}

void status_print_waiters(const json_t *summary)
{
    json_t *waiters = status_waiters(summary);

    if (json_array_size(waiters) == 0) {
        json_decref(waiters);
        return;
    }
    putchar('\n');
    print_first(waiter_columns, waiters, MOST_WAITERS, "waiting_gpus");
}

struct cell status_stale_nodes(const json_t *summary)
{
    char names[LINE_WIDTH + CELL_SIZE] = "";
    json_int_t count = 0, named = 0;
    json_t *node;
    size_t i;

    json_array_foreach(json_object_get(summary, "nodes"), i, node) {
        if (!text_equal(field_text(node, "state"), "stale"))
            continue;

        struct cell name = table_cell(node, "node", CELL_NAME);
        if (count++ == named && strlen(names) + strlen(name.text) < LINE_WIDTH - 40)
            text_append(names, sizeof(names), "%s%s", named++ ? ", " : "", name.text);
    }
    if (count > named)
        text_append(names, sizeof(names), " and %lld more", (long long)(count - named));

    struct cell line = count ? table_count(count, "stale node") : (struct cell){""};
    if (count)
        text_append(line.text, CELL_SIZE, ", out of reach: %s", names);
    return line;
}

static void print_problems(const json_t *summary)
{
    const json_t *problems = json_object_get(summary, "problems");
    char safe[512];

    for (size_t i = 0; i < json_array_size(problems) && i < MOST_PROBLEMS; i++)
        printf("Problem: %s\n",
               text_printable(safe, sizeof(safe), json_string_value(json_array_get(problems, i))));
    if (json_array_size(problems) > MOST_PROBLEMS)
        printf("and %zu more; `gputally doctor` lists them\n",
               json_array_size(problems) - MOST_PROBLEMS);
}

static void print_wasteful(const json_t *summary, json_int_t gpus)
{
    json_t *users = users_by(summary, "wasteful_gpus");
    const json_t *worst = json_array_get(users, 0);

    printf("Wasteful, though not idle: %s", table_count(gpus, "GPU").text);
    if (*field_text(worst, "user"))
        printf(" (%s has %lld)", table_cell(worst, "user", CELL_NAME).text,
               (long long)field_integer(worst, "wasteful_gpus"));
    puts("; see jobs --all --wasteful");
    json_decref(users);
}

void status_print_cluster(const json_t *summary)
{
    json_t *idlers = status_idlers(summary), *waiters = status_waiters(summary);
    json_int_t wasteful = field_integer(json_object_get(summary, "gpus"), "wasteful");

    puts(status_headline(summary).text);
    if (*status_stale_nodes(summary).text)
        puts(status_stale_nodes(summary).text);
    print_problems(summary);
    putchar('\n');
    if (json_array_size(idlers) > 0)
        print_first(idler_columns, json_incref(idlers), MOST_IDLERS - (wasteful > 0), "idle_gpus");
    else
        printf("Nobody is known to have held a GPU idle for the last %s.\n",
               table_cell(summary, "idle_after_seconds", CELL_DURATION).text);
    if (wasteful > 0)
        print_wasteful(summary, wasteful);
    status_print_waiters(summary);
    if (json_array_size(waiters) == 0 && json_array_size(json_object_get(summary, "users")) > 0)
        puts(status_knows_queue(summary) ? "Nobody waits for a GPU."
                                         : "Who waits is unknown; `gputally doctor` says why.");
    json_decref(idlers);
    json_decref(waiters);
}
