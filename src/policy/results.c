/* Whether each stop let its waiter start, and the brake for those that did not. */
#include <stdio.h>

#include "policy/round_parts.h"
#include "util/log.h"
#include "util/text.h"
#include "util/units.h"

#define FIRST_BRAKE   HOUR
#define LONGEST_BRAKE DAY
#define GPU_LIST_SIZE 8192

/* Who has had a stopped job's GPUs since. The numbers are stored. */
enum taker {
    TAKER_NONE,
    TAKER_OTHER, /* neither its user nor the waiter's */
    TAKER_WAITER,
};

void results_watch(struct round *round, int job, int64_t entry)
{
    const struct subject *subject = &round->snapshot.subjects.at[job];
    char gpus[GPU_LIST_SIZE] = "";

    ARRAY_FOREACH(tenancy, &round->snapshot.tenancies)
        if (tenancy->job == job)
            text_append(gpus, sizeof(gpus), "%s,", tenancy->gpu->uuid);
    /* A stop takes the place of the signal before it. */
    DB_RUN(round->journal, "INSERT OR REPLACE INTO watched VALUES (?, ?, ?, ?, ?)", "ttitn",
           subject->scope, subject->id, entry, gpus, TAKER_NONE);
}

static enum taker find_taker(const struct round *round, const struct entry *stop, const char *gpus)
{
    enum taker taker = TAKER_NONE;

    ARRAY_FOREACH(tenancy, &round->snapshot.tenancies) {
        const struct subject *subject = &round->snapshot.subjects.at[tenancy->job];

        if (tenancy->tenant->holds && subject->start > stop->at - MINUTE &&
            !text_equal(subject->user, stop->user) && text_in_list(gpus, tenancy->gpu->uuid))
            taker = (enum taker)max64(
                taker, text_equal(subject->user, stop->waiter_user) ? TAKER_WAITER : TAKER_OTHER);
    }
    return taker;
}

/* A task of an array may get another id when it starts, but keeps its handle. */
static const struct listed_job *find_waiter(const struct listing *listing, const struct entry *stop)
{
    const struct listed_job *found = listing_find(listing, stop->waiter_scope, stop->waiter_id);

    for (size_t i = 0; !found && i < listing->jobs.count; i++)
        if (text_equal(listing->jobs.at[i].handle, stop->waiter_id) &&
            text_equal(listing->jobs.at[i].scope, stop->waiter_scope))
            found = &listing->jobs.at[i];
    return found;
}

static bool runs_on(const struct round *round, const struct entry *stop)
{
    const struct listed_job *job = listing_find(round->listing, stop->scope, stop->id);

    return job && job->state == LISTED_RUNNING && job->start <= stop->at;
}

/* Gives `stop` the reason and text of its result, if that is known by now. */
static bool judge(const struct round *round, struct entry *stop, enum taker taker)
{
    const struct listed_job *waiter = find_waiter(round->listing, stop);
    bool late = round->now - stop->at >= POLICY_DYING_TIME;

    if (!listing_covers(round->listing, stop->waiter_scope) && round->now - stop->at < DAY)
        return false;
    if (waiter ? waiter->state >= LISTED_RUNNING : taker == TAKER_WAITER) {
        stop->reason = "started";
        stop->text = "the job that it was stopped for has started";
    } else if (!late) {
        return false;
    } else if (taker != TAKER_NONE) {
        stop->reason = "other_started";
        stop->text = "its GPUs went to another user's job, but not the one that it was stopped for";
    } else if (!waiter || waiter->state == LISTED_HELD) {
        stop->reason = "withdrawn";
        stop->text = "the job that it was stopped for has left the queue, or is held";
    } else {
        stop->reason = "not_started";
        stop->text = "the job that it was stopped for has not started, so the stop did not help";
    }
    return true;
}

/* Twice as long for each waiter in a row that did not start. */
static void apply_brake(struct round *round)
{
    int64_t failures = DB_RUN(
        round->journal,
        "SELECT count(DISTINCT waiter_scope || ' ' || waiter_id) FROM log WHERE action = 'result' "
        "AND reason = 'not_started' AND at_us > (SELECT coalesce(max(at_us), 0) FROM log WHERE "
        "action = 'result' AND reason IN ('started', 'other_started'))",
        "");
    usec_t length = min64(FIRST_BRAKE << min64(max64(failures - 1, 0), 10), LONGEST_BRAKE);
    char text[160];

    snprintf(text, sizeof(text),
             "a stop did not let the waiting job start, so no job is stopped for %s",
             duration_format(length).text);
    log_warning("policy: %s", text);
    journal_add(round->journal, &(struct entry){.at = round->now,
                                                .action = "brake",
                                                .reason = "no_help",
                                                .outcome = OUTCOME_DONE,
                                                .deadline = round->now + length,
                                                .text = text});
}

/* Returns whether a stop has turned out not to help. */
static bool judge_watched(struct round *round)
{
    struct query *row = db_query(
        round->journal,
        "SELECT entry, at_us, scheduler, log.scope, log.id, alias, user, log.gpus, waiter_scope, "
        "waiter_id, waiter_user, watched.gpus, taker FROM watched JOIN log ON key = entry",
        "");
    bool failed = false;

    while (db_row(round->journal, row)) {
        struct entry stop = {.at = db_int(row, 1),
                             .action = "result",
                             .outcome = OUTCOME_DONE,
                             .scheduler = db_text_or_empty(row, 2),
                             .scope = db_text_or_empty(row, 3),
                             .id = db_text_or_empty(row, 4),
                             .alias = db_text_or_empty(row, 5),
                             .user = db_text_or_empty(row, 6),
                             .gpus = (int)db_int(row, 7),
                             .waiter_scope = db_text_or_empty(row, 8),
                             .waiter_id = db_text_or_empty(row, 9),
                             .waiter_user = db_text_or_empty(row, 10)};
        int64_t entry = db_int(row, 0), before = db_int(row, 12);
        enum taker taker =
            (enum taker)max64(before, find_taker(round, &stop, db_text_or_empty(row, 11)));
        bool over = round->now - stop.at >= POLICY_DYING_TIME;

        /* A job that outlives a signal, or a stop that fails, has no result. */
        if (!runs_on(round, &stop) && (over = judge(round, &stop, taker))) {
            stop.at = round->now;
            journal_add(round->journal, &stop);
            failed |= text_equal(stop.reason, "not_started");
        }
        if (over)
            DB_RUN(round->journal, "DELETE FROM watched WHERE entry = ?", "i", entry);
        else if (taker != before)
            DB_RUN(round->journal, "UPDATE watched SET taker = ? WHERE entry = ?", "ni", (int)taker,
                   entry);
    }
    return failed;
}

/* Something that we cannot see keeps such a job from starting, and would do so again. */
static void pass_over_the_failed(struct round *round)
{
    struct snapshot *snapshot = &round->snapshot;
    struct query *row = db_query(round->journal,
                                 "SELECT waiter_scope, waiter_id, max(at_us) FROM log WHERE action "
                                 "= 'result' AND reason = 'not_started' GROUP BY 1, 2",
                                 "");

    while (db_row(round->journal, row)) {
        const struct listed_job *job =
            listing_find(round->listing, db_text_or_empty(row, 0), db_text_or_empty(row, 1));

        /* Ids come round again. */
        for (size_t i = 0; job && job->submit <= db_int(row, 2) && i < snapshot->pending.count; i++)
            snapshot->waiters.at[i].demand.unsure |= snapshot->pending.at[i] == job;
    }
}

bool results_note(struct round *round)
{
    if (judge_watched(round))
        apply_brake(round);
    pass_over_the_failed(round);

    usec_t until = DB_RUN(round->journal,
                          "SELECT deadline_us FROM log WHERE action IN ('brake', 'resume') AND "
                          "reason = 'no_help' ORDER BY key DESC LIMIT 1",
                          "");
    /* The second test is for a clock that has been set back. */
    if (round->now < until && until - round->now <= LONGEST_BRAKE)
        return true;
    if (until)
        journal_add(round->journal, &(struct entry){.at = round->now,
                                                    .action = "resume",
                                                    .reason = "no_help",
                                                    .outcome = OUTCOME_DONE,
                                                    .text = "jobs may be stopped again"});
    return false;
}
