/* A stop is for another user's job, so the stopped user's own pending jobs must not take the GPUs.
 * They are held from before the stop until that job has started or gone. */
#include <stdio.h>

#include "policy/round_parts.h"
#include "util/log.h"
#include "util/text.h"

/* Rounds for which a user's jobs are not stopped, after one of theirs could not be put behind. */
#define RETRY_ROUNDS 5

static int add_way(struct round *round, const char *user, const struct listed_job *waiter,
                   struct error *err)
{
    struct way way = {.waiter = waiter};

    TEXT_COPY(way.user, user);
    return array_put(&round->ways, way) < 0 ? error_memory(err) : 0;
}

int make_way_find(struct round *round, struct error *err)
{
    if (!round->enforces)
        return 0;

    usec_t grace = round->settings->checkpoint_grace;
    ARRAY_FOREACH(job, &round->snapshot.jobs)
        grace = max64(grace, job->settings->checkpoint_grace);

    /* A waiter that has not started by then lacks something else. */
    struct query *row = db_query(
        round->journal,
        "SELECT DISTINCT user, waiter_scope, waiter_id FROM log WHERE action IN ('stop', 'signal') "
        "AND at_us > ?1 - ?2 AND (action = 'signal' OR at_us > ?1) AND outcome IN (?3, ?4)",
        "iitt", round->now - POLICY_DYING_TIME, grace, OUTCOME_DONE, OUTCOME_BEGUN);
    int result = 0;

    while (db_row(round->journal, row)) {
        const char *scope = db_text_or_empty(row, 1), *id = db_text_or_empty(row, 2);
        const struct listed_job *waiter = listing_find(round->listing, scope, id);

        if (result == 0 && waiter &&
            (waiter->state <= LISTED_BLOCKED || holds_job_is_starting(round, scope, id)))
            result = add_way(round, db_text_or_empty(row, 0), waiter, err);
    }
    ARRAY_FOREACH(action, &round->decision.actions)
        if (result == 0 && action_stops(action))
            result = add_way(round, round->snapshot.subjects.at[action->job].user,
                             round->snapshot.pending.at[action->waiter], err);
    return result;
}

/* A blocked job counts too: the stop may be just what its dependency or its limit waits for. Two
 * users who each lose a job for the other's both keep their waiters. */
const struct listed_job *make_way_for(const struct round *round, const struct listed_job *job)
{
    const struct listed_job *waiter = NULL;

    if (job->gpus <= 0 || job->state == LISTED_HELD || job->state >= LISTED_RUNNING ||
        (job->indirect && round->host->is_node))
        return NULL;
    ARRAY_FOREACH(way, &round->ways) {
        if (text_equal(way->waiter->id, job->id) && text_equal(way->waiter->scope, job->scope))
            return NULL;
        if (text_equal(way->user, job->user))
            waiter = way->waiter;
    }
    return waiter;
}

void make_way_expect_requeued(struct round *round, const struct policy_action *stop)
{
    const struct scheduler *scheduler = round->host->scheduler;

    if (scheduler->holds_requeued &&
        policy_way_to_stop(round->settings, scheduler) == STOP_BY_REQUEUE)
        holds_expect(round, round->snapshot.subjects.at[stop->job].listed,
                     round->snapshot.pending.at[stop->waiter], FOR_WAITER, FOR_WAITER_TEXT);
}

/* Lowering has not always worked: the waiter may have the lowest priority too. */
static bool is_behind(const struct round *round, const struct listed_job *job,
                      const struct listed_job *waiter)
{
    if (!round->host->scheduler->lowers)
        return job->state == LISTED_HELD_BY_US;
    if (job->demand.tier != waiter->demand.tier)
        return job->demand.tier < waiter->demand.tier;
    return job->priority != waiter->priority ? job->priority < waiter->priority
                                             : job->submit > waiter->submit;
}

static bool was_just_held(const struct round *round, const struct listed_job *job)
{
    ARRAY_FOREACH(held, &round->to_hold)
        if (*held == job)
            return true;
    return false;
}

/* A job of that user's which could start before the waiter, or NULL. */
static const struct listed_job *find_ahead(const struct round *round, const struct listing *listing,
                                           const char *user, const struct listed_job *waiter)
{
    ARRAY_FOREACH(job, &listing->jobs)
        if (text_equal(job->user, user) && make_way_for(round, job) &&
            !is_behind(round, job, waiter) &&
            (round->host->scheduler->list || !was_just_held(round, job)))
            return job;
    return NULL;
}

/* The next rounds pass over all of that user's jobs, and so may find someone else's to stop. */
static void spare(struct round *round, const struct policy_action *action,
                  const struct listed_job *ahead)
{
    const struct snapshot *snapshot = &round->snapshot;
    const struct subject *subject = &snapshot->subjects.at[action->job];
    char text[256] = "";
    struct entry entry = records_entry(round, action, OUTCOME_DONE, text);

    snprintf(text, sizeof(text),
             "its deadline has passed, but its owner's job %.64s could not be put behind the job "
             "that waits, and might get the GPUs",
             ahead->id);
    log_warning("policy: job %s is not stopped: %s", subject->id, text);
    entry.at = round->now;
    entry.action = policy_verb_name(POLICY_SPARE);
    entry.reason = "own_job_first";
    journal_add(round->journal, &entry);
    for (int i = 0; i < (int)snapshot->jobs.count; i++) {
        struct policy_past *past = &snapshot->jobs.at[i].past;

        if (snapshot->jobs.at[i].user != snapshot->jobs.at[action->job].user || !past->warned_at)
            continue;
        past->left_until =
            max64(past->left_until, round->now + RETRY_ROUNDS * round->settings->interval);
        records_save(round, i);
    }
}

/* It is all of the round's stops or none, since one waiter may count on another's spare GPUs. */
int make_way_check(struct round *round, const struct listing *after, struct error *err)
{
    bool made = true;

    db_begin_writing(round->journal);
    ARRAY_FOREACH(action, &round->decision.actions) {
        if (!action_stops(action))
            continue;

        const char *user = round->snapshot.subjects.at[action->job].user;
        const struct listed_job *listed = round->snapshot.pending.at[action->waiter];
        const struct listed_job *waiter = listing_find(after, listed->scope, listed->id), *ahead;
        if (!waiter || waiter->state != LISTED_WAITING) {
            made = false;
        } else if ((ahead = find_ahead(round, after, user, waiter))) {
            spare(round, action, ahead);
            made = false;
        }
    }
    return db_finish(round->journal, err) < 0 ? -1 : made;
}
