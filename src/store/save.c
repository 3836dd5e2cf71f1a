/* Committing the ledger.
 *
 * Most saves only append new facts and their cursors to the tail. They go into the database with
 * the jobs, the claims and the minute and hour rows, and `posted_fact` is the last fact that those
 * include. Loading books the later ones again, so either kind of save leaves whole books. */
#include <inttypes.h>
#include <stdio.h>

#include "core/verdict.h"
#include "store/rows.h"
#include "store/stretches.h"
#include "store/tail.h"
#include "util/text.h"

/* "REPLACE INTO table (first..., second..., last) VALUES (?, ...)". */
static struct query *replace_into(struct store *store, const char *table,
                                  const struct column *first, const struct column *second,
                                  const char *last)
{
    struct query *known = db_tagged(store, table);
    char sql[DB_SQL_SIZE];

    if (known)
        return known;
    snprintf(sql, sizeof(sql), "REPLACE INTO %s (", table);
    db_list(sql, first, "@");
    if (second) {
        text_append(sql, sizeof(sql), ",");
        db_list(sql, second, "@");
    }
    text_append(sql, sizeof(sql), ",%s) VALUES (?", last);

    char *next = sql + strlen(sql);
    for (const char *c = sql, *end = next; c < end && next < sql + sizeof(sql) - 4; c++)
        if (*c == ',')
            next = stpcpy(next, ",?");
    stpcpy(next, ")");
    return db_prepare_tagged(store, sql, table);
}

/* Binds the remaining parameters, from `at`, and runs the statement. */
static void finish_row(struct store *store, struct query *statement, int at, int64_t a, int64_t b)
{
    db_set_int(statement, at, a);
    db_set_int(statement, at + 1, b);
    db_run(store, statement);
}

#define PAIR_SIZE 44

/* Returns what follows the text and its NUL. */
static char *write_weights(char *next, const weight_list *weights)
{
    ARRAY_FOREACH(weight, weights)
        next += snprintf(next, PAIR_SIZE, "%" PRId64 ":%" PRId64 " ", weight->job, weight->amount);
    *next++ = '\0';
    return next;
}

static void save_fact(struct store *store, struct query *insert, const struct device *device,
                      const struct fact *fact)
{
    size_t pairs = fact->steps.count + fact->weights.count + fact->video.count;
    char *steps = malloc(pairs * PAIR_SIZE + 3), *next = steps;
    usec_t from = fact->from;

    if (!steps) {
        db_fail_memory(store);
        return;
    }
    ARRAY_FOREACH(step, &fact->steps) {
        next += snprintf(next, PAIR_SIZE, "%" PRId64 ":%d ", step->end - from, step->percent);
        from = step->end;
    }
    *next++ = '\0';

    char *video = write_weights(next, &fact->weights);
    write_weights(video, &fact->video);

    int at = db_put(insert, 1, fact_columns, fact);
    db_set_text(insert, at, steps);
    db_set_text(insert, at + 1, next);
    db_set_text(insert, at + 2, video);
    finish_row(store, insert, at + 3, device->key, 0);
    free(steps);
}

static void save_facts(struct store *store, const struct ledger *ledger)
{
    struct query *facts =
        replace_into(store, "facts", fact_columns, NULL, "steps,weights,video,device");
    struct query *cursors = replace_into(store, "cursors", cursor_columns, NULL, "device");

    ARRAY_FOREACH(each, &ledger->devices) {
        const struct device *device = *each;

        ARRAY_FOREACH(fact, &device->facts)
            if (!fact->stored || fact->in_tail)
                save_fact(store, facts, device, fact);
        if (device->cursor_dirty || device->cursor_in_tail || device->dirty)
            finish_row(store, cursors, db_put(cursors, 1, cursor_columns, &device->cursor),
                       device->key, 0);
    }
}

static void save_devices(struct store *store, const struct ledger *ledger, int64_t change)
{
    struct query *devices = replace_into(store, "devices", device_columns, NULL, "change");
    struct query *claims = replace_into(store, "claims", claim_columns, NULL, "device,rowid");
    bool trimmed = false;

    ARRAY_FOREACH(each, &ledger->devices) {
        const struct device *device = *each;

        if (!device->dirty)
            continue;
        trimmed |= device->trimmed;
        finish_row(store, devices, db_put(devices, 1, device_columns, device), change, 0);
        if (device->trimmed)
            db_run(store, DB_QUERY(store, "DELETE FROM claims WHERE device = ?", device->key));
        ARRAY_FOREACH(claim, &device->claims)
            if (device->trimmed || !claim->stored)
                finish_row(store, claims, db_put(claims, 1, claim_columns, claim), device->key,
                           claim->id);
        /* Their rows are numbered apart from the others, below zero. */
        for (size_t i = 0; device->trimmed && i < device->paid.count; i++)
            finish_row(store, claims, db_put(claims, 1, claim_columns, &device->paid.at[i]),
                       device->key, (int64_t)i - device->key * PAID_SPANS);
    }
    /* The same rule as fact_is_settled(). */
    if (trimmed)
        db_run(store, DB_QUERY(store,
                               "DELETE FROM facts WHERE to_book_us + (kind = ?) <= "
                               "(SELECT settled_book_us FROM devices WHERE key = device)",
                               FACT_UNWATCHED));
}

static void save_jobs(struct store *store, const struct ledger *ledger, int64_t change)
{
    struct query *jobs =
        replace_into(store, "jobs", job_columns, usage_columns, "all_idle_us,change");
    struct query *gpus =
        replace_into(store, "job_gpus", job_gpu_columns, usage_columns, "job,change");

    ARRAY_FOREACH(each, &ledger->live) {
        struct job *job = *each;

        if (!job->dirty)
            continue;
        verdict_judge(ledger, job);

        struct usage usage = job_usage(job);
        usec_t idle = job_idle_for(job);
        int at = db_put(jobs, db_put(jobs, 1, job_columns, job), usage_columns, &usage);
        db_set(jobs, at,
               &(struct value){idle == UNKNOWN ? VALUE_NULL : VALUE_INT, .integer = idle});
        finish_row(store, jobs, at + 1, change, 0);
        ARRAY_FOREACH(gpu, &job->gpus) {
            at = db_put(gpus, 1, job_gpu_columns, gpu);
            finish_row(store, gpus, db_put(gpus, at, usage_columns, &gpu->usage), job->key, change);
        }
    }
}

static void save_incidents(struct store *store, const struct ledger *ledger, int64_t change)
{
    const struct stretch *stretch = stretch_present(ledger);

    ARRAY_FOREACH(incident, &ledger->incidents) {
        struct query *insert =
            replace_into(store, "incidents", incident_columns, NULL, "change,stretch");

        finish_row(store, insert, db_put(insert, 1, incident_columns, incident), change,
                   stretch ? stretch->key : 0);
    }
}

/* For a hub, which books the time between one ledger of a node and its next as a gap. */
static void save_extent(struct store *store, const struct ledger *ledger)
{
    usec_t first = FOREVER, last = 0;

    ARRAY_FOREACH(device, &ledger->devices) {
        first = min64(first, (*device)->settled);
        last = max64(last, (*device)->cursor.until);
    }
    if (ledger->devices.count > 0)
        db_run(store,
               DB_QUERY(store, "UPDATE ledger SET born_us = coalesce(born_us, ?), booked_us = ?",
                        first + ledger->skew, last + ledger->skew));
}

static void save_totals(struct store *store, const struct ledger *ledger)
{
    struct query *totals =
        replace_into(store, "device_totals", device_time_columns, NULL, "device");

    ARRAY_FOREACH(device, &ledger->devices)
        if ((*device)->present || (*device)->dirty)
            finish_row(store, totals, db_put(totals, 1, device_time_columns, &(*device)->total),
                       (*device)->key, 0);
}

static void save_bookings(struct store *store, const struct ledger *ledger, usec_t wall)
{
    int64_t change = db_integer(store, db_prepare(store, "SELECT change + 1 FROM ledger"), 1);

    stretches_begin_commit(store, ledger, wall, change);
    DB_RUN(store,
           "UPDATE ledger SET change = ?, rules = ?, last_job = ?, posted_fact = ?, node = ?",
           "iniit", change, BOOKING_RULES, ledger->last_job, ledger->last_fact, ledger->node);
    save_extent(store, ledger);
    save_devices(store, ledger, change);
    save_jobs(store, ledger, change);
    save_incidents(store, ledger, change);
    rows_add_postings(store, ledger, wall, change);
    stretches_end_commit(store, ledger, change);
    save_totals(store, ledger);
}

static void save_clock(struct store *store, const struct store_clock *clock)
{
    char sql[DB_SQL_SIZE] = "UPDATE ledger SET ";

    db_list(sql, clock_columns, "@ = ?");

    struct query *update = db_prepare(store, sql);
    db_put(update, 1, clock_columns, clock);
    db_run(store, update);
}

static void mark_saved(struct ledger *ledger)
{
    ARRAY_FOREACH(each, &ledger->devices) {
        struct device *device = *each;

        ARRAY_FOREACH(fact, &device->facts) {
            fact->stored = true;
            fact->in_tail = false;
        }
        device->cursor_dirty = device->cursor_in_tail = false;
        if (!device->dirty)
            continue;
        ARRAY_FOREACH(claim, &device->claims)
            claim->stored = true;
        device->dirty = device->trimmed = false;
    }
    ARRAY_FOREACH(job, &ledger->live)
        (*job)->dirty = false;
    stretches_mark_saved(ledger);
    array_free(&ledger->postings);
    array_free(&ledger->incidents);
    ledger->urgent = false;
}

int store_save(struct store *store, struct ledger *ledger, const struct store_clock *clock,
               enum store_depth depth, struct error *err)
{
    ledger_book(ledger);
    if (ledger->broken)
        return error_memory(err);
    if (depth == STORE_FACTS && !ledger->urgent && tail_append(store, ledger))
        return 0;
    db_begin_writing(store);
    save_clock(store, clock);
    save_facts(store, ledger);
    save_bookings(store, ledger, clock->wall);
    if (db_finish(store, err) < 0) {
        /* So the next save tries the database again, and its failure is not taken to have ended. */
        store->tail.usable = false;
        return -1;
    }
    tail_restart(store, clock->book, ledger->last_fact);
    mark_saved(ledger);
    return 0;
}
