#include "api/pending.h"

#include "util/field.h"
#include "util/json.h"

/* They bound what a hub keeps in memory. */
#define MOST_IDS       10000
#define TASKS_OF_ARRAY 100

/* Counts the job under that id. The first job under it gives the reason. */
static json_t *note(json_t *table, const char *id, const struct listed_job *job)
{
    json_t *row = json_object_get(table, id);

    if (row) {
        json_t *count = json_object_get(row, "count");

        json_integer_set(count, json_integer_value(count) +
                                    text_equal(field_text(row, "user"), job->user));
        return row;
    }
    row = json_pack("{s:o, s:o, s:o, s:o, s:b, s:b, s:i}", "user", json_text(job->user), "scope",
                    json_text(job->scope), "reason", json_text(job->reason), "submit",
                    json_time_or_never(job->submit), "held",
                    job->state == LISTED_HELD || job->state == LISTED_HELD_BY_US, "by_policy",
                    listed_as_ours(job), "count", 1);
    return json_object_set_new(table, id, row) < 0 ? NULL : row;
}

json_t *pending_table(const struct listing *listing, const char *only)
{
    json_t *table = json_object();

    ARRAY_FOREACH(job, &listing->jobs) {
        char array[JOB_TEXT_SIZE];
        const json_t *row = NULL;

        if (job->state >= LISTED_RUNNING || json_object_size(table) >= MOST_IDS)
            continue;
        text_copy(array, job_array_length(job->id) + 1, job->id);
        if (*array && (!only || text_equal(array, only)))
            row = note(table, array, job);
        if (only ? text_equal(job->id, only) : field_integer(row, "count") <= TASKS_OF_ARRAY)
            note(table, job->id, job);
    }
    return table;
}

json_t *pending_select(const json_t *table, const char *id)
{
    json_t *row = json_object_get(table, id);

    return row ? json_pack("{s:O}", id, row) : json_object();
}

int64_t pending_count(const json_t *table, const struct job_label *label)
{
    const json_t *row = json_object_get(table, label->array);

    return text_equal(field_text(row, "user"), label->user) ? field_integer(row, "count") : 0;
}

bool pending_explain(const json_t *table, const char *id, const char *scope,
                     const struct viewer *viewer, struct error *why)
{
    const json_t *row = json_object_get(table, id);
    char reason[256];

    if (!row || !viewer_sees(viewer, field_text(row, "user")) ||
        (scope && !text_equal(scope, field_text(row, "scope"))))
        return false;
    text_printable(reason, sizeof(reason), field_text(row, "reason"));
    if (field_integer(row, "count") > 1)
        error_set(why, "job %s is pending (%lld tasks)", id,
                  (long long)field_integer(row, "count"));
    else
        error_set(why, "job %s is pending", id);
    text_append(why->text, sizeof(why->text), ", so it has no report yet. Reason: %s",
                *reason                 ? reason
                : field_is(row, "held") ? "it is held"
                                        : "the scheduler gives none");
    if (field_time(row, "submit"))
        text_append(why->text, sizeof(why->text), ". It was submitted %s ago",
                    duration_format(max64(clock_wall() - field_time(row, "submit"), 0)).text);
    if (field_is(row, "by_policy"))
        text_append(why->text, sizeof(why->text),
                    ". Policy holds it back: see `gputally policy log`");
    return true;
}
