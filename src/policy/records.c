/* What the engine must be told of the past, from and to the journal. */
#include <stdio.h>

#include "policy/helper.h"
#include "policy/round_parts.h"
#include "store/uptime.h"
#include "util/text.h"

/* A scheduler shows within this that a job is ending. */
#define DOUBT_TIME (30 * SECOND)
/* After a stop has been refused, before it is tried on that job again. */
#define RETRY_TIME HOUR
/* For replay, more jobs of one sort than this need not be told apart. */
#define MOST_ALIKE 64

struct entry records_entry(const struct round *round, const struct policy_action *action,
                           const char *outcome, const char *text)
{
    const struct subject *subject = &round->snapshot.subjects.at[action->job];
    const struct listed_job *waiter =
        action->waiter < 0 ? NULL : round->snapshot.pending.at[action->waiter];
    enum policy_reason reason = action->reason ? action->reason : action->idle.cause;

    return (struct entry){.at = round_time(round),
                          .action = policy_verb_name(action->verb),
                          .reason = reason ? policy_reason_name(reason) : "idle",
                          .outcome = outcome,
                          .scheduler = subject->scheduler,
                          .scope = subject->scope,
                          .id = subject->id,
                          .alias = subject->alias,
                          .user = subject->user,
                          .gpus = round->snapshot.jobs.at[action->job].gpus,
                          .idle = action->idle.length,
                          .waiter_scope = waiter ? waiter->scope : NULL,
                          .waiter_id = waiter ? waiter->id : NULL,
                          .waiter_user = waiter ? waiter->user : NULL,
                          .text = text};
}

void records_save(struct round *round, int job)
{
    const struct policy_past *past = &round->snapshot.jobs.at[job].past;
    struct subject *subject = &round->snapshot.subjects.at[job];
    struct record *record = &subject->record;

    DB_RUN(round->journal,
           "INSERT OR REPLACE INTO jobs VALUES (nullif(?, 0), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
           "?, ?, ?, ?, ?, ?, ?, ?, ?)",
           "itttiniiiinniiiinnin", record->key, subject->scheduler, subject->scope, subject->id,
           subject->start, round->settings->mode, past->warned_at, past->warned_spell,
           past->warned_idle, record->deadline, (int)record->arrival, record->mailing,
           past->signalled_at, past->leaving_until, record->doubtful_stop, past->left_until,
           (int)past->advised, (int)past->spared, past->ending_until, (int)past->warned_for);
    record->key = journal_last_row(round->journal);
}

static void read_record(struct query *row, struct policy_past *past, struct record *record)
{
    *record = (struct record){.key = db_int(row, 0),
                              .deadline = db_int(row, 9),
                              .arrival = (enum arrival)db_int(row, 10),
                              .mailing = db_int(row, 11),
                              .doubtful_stop = db_int(row, 14)};
    *past = (struct policy_past){
        .warned_at = db_int(row, 6),
        .warned_spell = db_int(row, 7),
        .warned_idle = db_int(row, 8),
        .signalled_at = db_int(row, 12),
        .leaving_until = db_int(row, 13),
        .left_until = db_int(row, 15),
        .advised = (unsigned)db_int(row, 16),
        .spared = (enum policy_reason)db_int(row, 17),
        .ending_until = db_int(row, 18),
        .warned_for = (enum policy_reason)db_int(row, 19),
    };
}

static bool is_unsettled(struct round *round, int64_t entry)
{
    return DB_RUN(round->journal, "SELECT 1 FROM log WHERE key = ? AND outcome = ?", "it", entry,
                  OUTCOME_BEGUN);
}

/* We died, or the action failed, and the same run goes on. Only that shows it was not stopped. */
static void resolve_doubt(struct round *round, int job)
{
    struct policy_past *past = &round->snapshot.jobs.at[job].past;
    struct subject *subject = &round->snapshot.subjects.at[job];
    usec_t stopped_at = past->leaving_until - POLICY_DYING_TIME;

    if (!subject->record.doubtful_stop || !subject->listed || round->now - stopped_at < DOUBT_TIME)
        return;
    if (is_unsettled(round, subject->record.doubtful_stop))
        journal_settle(round->journal, subject->record.doubtful_stop, OUTCOME_FAILED,
                       "it was interrupted, and the job runs on");
    else
        past->left_until = round->now + RETRY_TIME;
    /* A signal that may not have been sent is sent again, before any stop. */
    past->signalled_at = past->leaving_until ? past->signalled_at : 0;
    past->leaving_until = subject->record.doubtful_stop = 0;
    records_save(round, job);
}

/* The hub's helper goes by its own record, whatever the journal says. */
static usec_t earliest_stop(const struct round *round, int job)
{
    const struct subject *subject = &round->snapshot.subjects.at[job];
    const struct record *record = &subject->record;

    if (!round->enforces || !helper_serves(round->host->scheduler) || !subject->listed ||
        !record->deadline || (record->arrival != ARRIVED && record->arrival != MAILED) ||
        round->snapshot.jobs.at[job].settings->idle_stop == FOREVER)
        return record->deadline;
    return max64(record->deadline, helper_stop_time(subject->listed));
}

/* A warning stands only if it arrived, and said what is now the case. */
static void review(struct round *round, int index)
{
    struct policy_job *job = &round->snapshot.jobs.at[index];
    struct record *record = &round->snapshot.subjects.at[index].record;
    struct policy_past *past = &job->past;
    usec_t deadline = earliest_stop(round, index);

    resolve_doubt(round, index);
    if (deadline == FOREVER)
        record->arrival = NOT_ARRIVED;
    record->mailing &= round->settings->notify_command[0] && round->now - past->warned_at < DAY;
    if (record->arrival == NOT_ARRIVED && !record->mailing &&
        round->now - past->warned_at >= job->settings->idle_warn)
        past->warned_at = 0;
    if (record->arrival == CANNOT_ARRIVE && round->settings->notify_command[0])
        past->warned_at = 0;
    if (!record->deadline && wording_threatens(round, index))
        past->warned_at = 0;
    past->unreachable = record->arrival == CANNOT_ARRIVE;
    past->untold = record->arrival == NOT_ARRIVED || record->mailing || round->now < deadline;
    /* A job that would have been stopped has gone back to work. */
    if (!round->enforces && past->leaving_until && job->known &&
        policy_idleness(job->settings, job, round->now).length < job->settings->idle_warn &&
        past->leaving_until < round->now) {
        past->leaving_until = 0;
        records_save(round, index);
    }
}

/* A node still shows a job that is in its epilog, or has ended since the last pull. */
static void note_ending(struct round *round, int index)
{
    struct policy_job *job = &round->snapshot.jobs.at[index];
    const struct subject *subject = &round->snapshot.subjects.at[index];
    bool ending =
        job->share_count > 0 && !subject->listed && listing_covers(round->listing, subject->scope);

    if (policy_remember_ending(&job->past, ending, round->now))
        records_save(round, index);
}

static void load_snoozes(struct round *round)
{
    struct query *row =
        db_query(round->journal,
                 "SELECT scheduler, scope, id, start_us, until_us FROM snoozes WHERE until_us > ?",
                 "i", round->now);

    while (db_row(round->journal, row)) {
        int job = snapshot_find(&round->snapshot, db_text_or_empty(row, 0),
                                db_text_or_empty(row, 1), db_text_or_empty(row, 2), FOREVER);

        if (job >= 0)
            round->snapshot.jobs.at[job].past.snoozed_until =
                max64(round->snapshot.jobs.at[job].past.snoozed_until, db_int(row, 4));
    }
}

usec_t records_snoozed_until(struct round *round, int job)
{
    const struct subject *subject = &round->snapshot.subjects.at[job];

    return DB_RUN(round->journal,
                  "SELECT max(until_us) FROM snoozes WHERE id = ? AND scheduler = ? AND "
                  "(scope IN ('', ?3) OR ?3 = '')",
                  "ttt", subject->id, subject->scheduler, subject->scope);
}

void records_load(struct round *round)
{
    struct snapshot *snapshot = &round->snapshot;
    struct query *row = db_query(round->journal, "SELECT * FROM jobs", "");

    DB_RUN(round->journal,
           "UPDATE log SET outcome = ?, error = 'it was interrupted' WHERE action IN ('warn', "
           "'advise') AND at_us > ? AND outcome = ?",
           "tit", OUTCOME_FAILED, round->now - DAY, OUTCOME_BEGUN);
    while (db_row(round->journal, row)) {
        int job = snapshot_find(snapshot, db_text_or_empty(row, 1), db_text_or_empty(row, 2),
                                db_text_or_empty(row, 3), db_int(row, 4));
        int mode = (int)db_int(row, 5);
        struct policy_past past;
        struct record record;

        read_record(row, &past, &record);
        /* What another mode said or pretended does not count, but a real stop does. */
        if (job >= 0 && !snapshot->subjects.at[job].record.key &&
            (mode == round->settings->mode ||
             (mode == POLICY_MODE_ENFORCE && past.leaving_until))) {
            snapshot->jobs.at[job].past = past;
            snapshot->subjects.at[job].record = record;
        } else if (job >= 0 || listing_covers(round->listing, db_text_or_empty(row, 2)) ||
                   !*db_text_or_empty(row, 2) ||
                   max64(past.warned_at, db_int(row, 4)) <
                       uptime_cutoff(round->journal, round->settings->keep_log)) {
            if (record.doubtful_stop && is_unsettled(round, record.doubtful_stop))
                journal_settle(round->journal, record.doubtful_stop, OUTCOME_DONE, "");
            /* A record of the mode `off` is never anyone's past. */
            if (forget_needs_record(round, record.key))
                DB_RUN(round->journal, "UPDATE jobs SET mode = ? WHERE key = ?", "ni",
                       POLICY_MODE_OFF, record.key);
            else
                DB_RUN(round->journal, "DELETE FROM jobs WHERE key = ?", "i", record.key);
            DB_RUN(round->journal, "DELETE FROM outbox WHERE job = ?", "i", record.key);
        }
    }
    for (int job = 0; job < (int)snapshot->jobs.count; job++) {
        if (snapshot->subjects.at[job].record.key)
            review(round, job);
        note_ending(round, job);
    }
    load_snoozes(round);
}

static int find_unwanted(struct round *round, struct error *err)
{
    struct query *row = db_query(round->journal, "SELECT name, since_us FROM free_gpus", "");
    json_t *known = json_object(), *since;
    int result = known ? 0 : -1;
    const char *name;

    while (result == 0 && db_row(round->journal, row))
        result = json_object_set_new_nocheck(known, db_text_or_empty(row, 0),
                                             json_integer(db_int(row, 1)));
    ARRAY_FOREACH(gpu, &round->snapshot.free_gpus) {
        if (!(since = json_object_get(known, gpu->uuid)))
            DB_RUN(round->journal, "INSERT OR REPLACE INTO free_gpus VALUES (?, ?)", "ti",
                   gpu->uuid, round->now);
        else if (round->now - json_integer_value(since) >= POLICY_UNWANTED_AFTER)
            round->snapshot.places.at[gpu->place].unwanted++;
        json_object_del(known, gpu->uuid);
    }
    json_object_foreach(known, name, since)
        DB_RUN(round->journal, "DELETE FROM free_gpus WHERE name = ?", "t", name);
    json_decref(known);
    return result < 0 ? error_memory(err) : 0;
}

static void find_served(struct round *round)
{
    usec_t since = round->now - min64(policy_serving_time(round->settings), 7 * DAY);
    struct query *row =
        db_query(round->journal,
                 "SELECT waiter_scope, waiter_id, max(at_us * (action = 'stop')), "
                 "max(at_us * (action = 'signal')) FROM log WHERE action IN ('stop', 'signal') "
                 "AND at_us > ? AND outcome != ? AND (outcome = ?) = ? GROUP BY 1, 2",
                 "ittn", since, OUTCOME_FAILED, OUTCOME_OBSERVED, !round->enforces);

    while (db_row(round->journal, row)) {
        const struct listed_job *job =
            listing_find(round->listing, db_text_or_empty(row, 0), db_text_or_empty(row, 1));

        for (size_t i = 0; job && job->state < LISTED_RUNNING && i < round->snapshot.pending.count;
             i++) {
            if (round->snapshot.pending.at[i] != job)
                continue;
            round->snapshot.waiters.at[i].served_at = db_int(row, 2);
            round->snapshot.waiters.at[i].signalled_at = db_int(row, 3);
        }
    }
}

int records_complete(struct round *round, struct policy_input *input, struct error *err)
{
    input->stops_in_last_hour =
        (int)DB_RUN(round->journal,
                    "SELECT count(*) FROM log WHERE action IN ('stop', 'signal') AND "
                    "at_us > ? AND counts AND (outcome = ?) = ?",
                    "itn", round->now - HOUR, OUTCOME_OBSERVED, !round->enforces);
    input->outage_at = DB_RUN(round->journal, "SELECT outage_us FROM state", "");
    input->braked = results_note(round);
    find_served(round);
    return find_unwanted(round, err);
}

static void note_wait(struct round *round, const struct listed_job *job, int jobs, usec_t since)
{
    int64_t row = DB_RUN(
        round->journal,
        "SELECT rowid FROM waits WHERE user = ? AND "
        "partition_name = ? AND kind = ? AND gpus = ? AND nodes = ? AND jobs = ? AND to_us >= ?",
        "tttiini", job->user, job->partition, job->kind, job->gpus, job->nodes, jobs, since);

    if (row)
        DB_RUN(round->journal, "UPDATE waits SET to_us = ? WHERE rowid = ?", "ii",
               round->now + round->settings->interval, row);
    else
        DB_RUN(round->journal, "INSERT INTO waits VALUES (?, ?, ?, ?, ?, ?, ?, ?)", "tttiinii",
               job->user, job->partition, job->kind, job->gpus, job->nodes, jobs, round->now,
               round->now + round->settings->interval);
}

/* A row says that this many jobs of one sort lacked GPUs, from one round up to the next after its
 * last. A replay cannot tell which GPUs were free, so jobs that had some coming are left out. */
int records_note_waits(struct round *round, const struct policy_input *input, struct error *err)
{
    bool *fits = calloc(round->snapshot.pending.count + 1, sizeof(*fits));
    json_t *sorts = json_object(), *sort;
    int result = fits && sorts ? policy_find_fitting(input, fits) : -1;
    const char *name;

    for (size_t i = 0; result == 0 && i < round->snapshot.pending.count; i++) {
        const struct listed_job *job = round->snapshot.pending.at[i];
        char key[512];

        if (fits[i] || job->demand.unsure)
            continue;
        snprintf(key, sizeof(key), "%lld %lld\n%s\n%s\n%s", (long long)job->gpus,
                 (long long)job->nodes, job->user, job->kind, job->partition);
        if (!(sort = json_object_get(sorts, key)))
            result = json_object_set_new_nocheck(sorts, key, json_pack("[I,i]", (json_int_t)i, 1));
        else
            json_integer_set(json_array_get(sort, 1),
                             min64(json_integer_value(json_array_get(sort, 1)) + 1, MOST_ALIKE));
    }
    json_object_foreach(sorts, name, sort)
        note_wait(round, round->snapshot.pending.at[json_integer_value(json_array_get(sort, 0))],
                  (int)json_integer_value(json_array_get(sort, 1)),
                  round->now - round->settings->interval);
    json_decref(sorts);
    free(fits);
    return result < 0 ? error_memory(err) : 0;
}
