/* Which jobs are held and released: as the cap decides, and to make way for a stop's waiter. */
#include <stdio.h>

#include "policy/round_parts.h"
#include "util/text.h"

#define MOST_HOLDS 5000 /* new ones, in a round. Tasks that share a record count once */

/* What a job's row in the journal says of its hold. */
struct cause {
    bool for_waiter;
    bool rival_is_starting;
};

struct chooser {
    struct round *round;
    const struct policy_action **actions; /* the cap's, for each listed job */
    bool *unseen; /* for each user: has a job that we may just have released */
    int holds;
    int64_t last_held; /* record */
    /* The last task that waits, if the cap leaves it held, and for whom. */
    const struct listed_job *leader;
    const struct policy_action *leaders_hold;
};

static struct cause cause_of(struct round *round, const struct listed_job *job)
{
    struct query *row = db_query(round->journal,
                                 "SELECT reason, waiter_scope, waiter_id FROM log WHERE key = "
                                 "(SELECT entry FROM holds WHERE scope = ? AND id = ?)",
                                 "tt", job->scope, job->id);
    struct cause cause = {0};

    while (db_row(round->journal, row))
        cause = (struct cause){
            text_equal(db_text_or_empty(row, 0), FOR_WAITER),
            holds_job_is_starting(round, db_text_or_empty(row, 1), db_text_or_empty(row, 2))};
    return cause;
}

static const char *release_text(enum policy_reason reason)
{
    return reason == REASON_UNDER_CAP ? "its owner would no longer have more GPUs than the limit"
           : reason == REASON_NOBODY_WAITS
               ? "no other user who is under the GPU limit is waiting for its GPUs"
           : reason == REASON_SPARE_GPUS ? "otherwise some GPUs would not be used"
                                         : "the GPU limit is not enforced";
}

/* Returns 1 if it is released. `action` is NULL for a job that is not waiting for GPUs. */
static int release(struct chooser *c, const struct listed_job *job,
                   const struct policy_action *action, struct error *err)
{
    struct round *round = c->round;
    struct cause cause = cause_of(round, job);
    const char *reason = action ? policy_reason_name(action->reason) : "not_waiting";
    const char *text =
        action ? release_text(action->reason) : "it is now waiting for another reason";

    if (cause.for_waiter) {
        reason = "waiter_done";
        text = "the job that it was put behind has started, has left the queue, or has not started "
               "in time";
    } else if (action && action->reason != REASON_NO_CAP &&
               (action->reason == REASON_UNDER_CAP
                    ? c->unseen[round->snapshot.waiters.at[action->job].user]
                    : cause.rival_is_starting)) {
        return 0;
    }
    return holds_record_release(round, job, reason, text, err) < 0 ? -1 : 1;
}

static bool can_hold(struct chooser *c, const struct listed_job *job)
{
    const struct round *round = c->round;

    if (round->marks[job - round->listing->jobs.at] != HOLD_NONE || job->indirect ||
        job->state > LISTED_BLOCKED || !round->host->scheduler->hold ||
        policy_exempts(round->settings, job->user, job->account, job->partition, job->qos))
        return false;
    if (job->record && job->record == c->last_held)
        return true;
    if (c->holds == MOST_HOLDS)
        return false;
    c->holds++;
    c->last_held = job->record;
    return true;
}

/* The scheduler is given one text for all of a round's holds. */
static int hold(struct round *round, const struct listed_job *job, const struct listed_job *rival,
                const char *reason, const char *why, const char *more, struct error *err)
{
    char text[TEXT_FILE_LIMIT];

    if (!text_equal(round->hold_text, why)) {
        bool several = round->hold_text != NULL;

        free(round->hold_text);
        round->hold_text =
            strdup(several ? "put behind other users' jobs; `gputally policy log` says why." : why);
    }
    snprintf(text, sizeof(text), "%s%s", why, more);
    return holds_record(round, job, rival, reason, text, err);
}

static int hold_for_cap(struct chooser *c, const struct listed_job *job,
                        const struct policy_action *action, struct error *err)
{
    struct round *round = c->round;
    const struct config_section *sections = round->host->config->sections.at;
    char cap[16], more[sizeof(struct section_title) + 96];

    if (!can_hold(c, job))
        return 0;
    snprintf(cap, sizeof(cap), "%d", round->decision.caps[action->cap]);
    snprintf(more, sizeof(more), " The user has %d, running or next in line.", action->gpus);
    if (action->cap)
        text_append(more, sizeof(more), " The cap is that of [%s].",
                    section_title(&sections[action->cap - 1]).text);

    char *why = texts_fill(&round->texts, TEXT_HELD, (const char *[]){"cap", cap, NULL});
    int result = why ? hold(round, job, round->snapshot.pending.at[action->waiter], "over_cap", why,
                            more, err)
                     : error_memory(err);
    free(why);
    return result;
}

/* Tasks beyond an array's throttle go with the last that waits, or they would start in its place.
 */
static int follow(struct chooser *c, const struct listed_job *job, bool ours, struct error *err)
{
    if (job->record && c->leader && c->leader->record == job->record)
        return c->leaders_hold ? hold_for_cap(c, job, c->leaders_hold, err) : 0;
    return ours && !job->indirect ? release(c, job, NULL, err) : 0;
}

static int choose(struct chooser *c, size_t index, struct error *err)
{
    struct round *round = c->round;
    const struct listed_job *job = &round->listing->jobs.at[index];
    const struct listed_job *waiter = make_way_for(round, job);
    const struct policy_action *action = c->actions[index];
    enum hold_mark mark = round->marks[index];
    bool ours = mark == HOLD_OURS || mark == HOLD_ASIDE;
    bool holds = action && action->verb == POLICY_HOLD;
    int result = 0;

    if (!round->enforces && ours && listed_as_ours(job))
        return job->indirect
                   ? 0
                   : holds_record_release(round, job, "no_cap", release_text(REASON_NO_CAP), err);
    if (waiter && !holds)
        return can_hold(c, job) ? hold(round, job, waiter, FOR_WAITER, FOR_WAITER_TEXT, "", err)
                                : 0;
    if (round->enforces && (job->state == LISTED_BLOCKED || mark == HOLD_ASIDE))
        return follow(c, job, ours, err);
    if (action)
        result = holds ? hold_for_cap(c, job, action, err) : release(c, job, action, err);
    c->leader = holds || (ours && result == 0) ? job : NULL;
    c->leaders_hold = holds ? action : NULL;
    return result;
}

/* Until the scheduler has looked at a job that we have restored, it does not count toward its
 * user's cap, and one more would be restored in each round. */
static int find_unseen(struct chooser *c)
{
    struct snapshot *snapshot = &c->round->snapshot;

    if (!(c->unseen = calloc(json_object_size(snapshot->user_numbers) + 1, sizeof(bool))))
        return -1;
    ARRAY_FOREACH(job, &c->round->listing->jobs) {
        const json_t *user = job->requeued && job->state == LISTED_BLOCKED && !job->lowered
                                 ? json_object_get(snapshot->user_numbers, job->user)
                                 : NULL;

        if (user)
            c->unseen[json_integer_value(user)] = true;
    }
    return 0;
}

int holds_choose(struct round *round, struct error *err)
{
    const struct listing *listing = round->listing;
    struct chooser c = {round, .actions = calloc(listing->jobs.count + 1, sizeof(void *))};
    int result = c.actions && find_unseen(&c) == 0 ? 0 : error_memory(err);

    ARRAY_FOREACH(action, &round->decision.actions)
        if (c.actions && action->verb <= POLICY_HOLD)
            c.actions[round->snapshot.pending.at[action->job] - listing->jobs.at] = action;
    for (size_t i = 0; result >= 0 && i < listing->jobs.count; i++)
        result = choose(&c, i, err);
    free((void *)c.actions);
    free(c.unseen);
    return result < 0 ? -1 : 0;
}
