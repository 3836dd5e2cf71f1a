/* An order to forget clears what has been logged by then, but covers a running job too. Policy
 * needs its later entries about that job as they are, so they are cleared here, when it is done
 * with it. */
#include "policy/round_parts.h"
#include "store/orders.h"
#include "util/log.h"

/* The runs that began by ?1, with the user whom the log names. Only a snooze leaves no record. */
#define RUNS_SQL                                                                                   \
    "SELECT user, start_us, r.key, scheduler, l.scope, id FROM log l CROSS JOIN jobs r USING "     \
    "(scheduler, id) WHERE action IN ('warn', 'advise', 'spare', 'signal', 'stop') AND "           \
    "at_us >= (SELECT min(start_us) FROM jobs WHERE start_us <= ?1) AND start_us <= ?1 AND "       \
    "('' IN (l.scope, r.scope) OR l.scope = r.scope) UNION "                                       \
    "SELECT user, start_us, 0, scheduler, scope, id FROM log CROSS JOIN snoozes USING "            \
    "(scheduler, scope, id) WHERE action = 'snooze' AND until_us = deadline_us AND start_us <= ?1"

/* Whether the result of its stop, or a message to its owner, is yet to be logged. */
static bool has_more_to_log(struct round *round, const struct entry *job)
{
    return round->settings->mode != POLICY_MODE_OFF &&
           DB_RUN(round->journal,
                  "SELECT 1 FROM watched WHERE scope = ? AND id = ? UNION ALL "
                  "SELECT 1 FROM outbox WHERE user = ? AND ?",
                  "tttn", job->scope, job->id, job->user,
                  round->tells && round->settings->notify_command[0]);
}

/* Returns false if it is too early. */
static bool forget_if_done(struct round *round, const struct entry *job, usec_t start,
                           const struct forgetting *order)
{
    const struct snapshot *snapshot = &round->snapshot;

    if (snapshot_find(snapshot, job->scheduler, job->scope, job->id, start) >= 0 ||
        has_more_to_log(round, job))
        return false;

    int next = snapshot_find(snapshot, job->scheduler, job->scope, job->id, FOREVER);
    journal_forget_job(round->journal, job, next < 0 ? FOREVER : snapshot->subjects.at[next].start,
                       order->pseudonym);
    return true;
}

static void forget_runs(struct round *round, const struct orders *orders)
{
    usec_t skew = round->host->skew;
    struct query *row = db_query(round->journal, RUNS_SQL, "i", orders->latest + skew);

    while (db_row(round->journal, row)) {
        const struct entry job = {.user = db_text_or_empty(row, 0),
                                  .scheduler = db_text_or_empty(row, 3),
                                  .scope = db_text_or_empty(row, 4),
                                  .id = db_text_or_empty(row, 5)};
        int64_t start = db_int(row, 1), record = db_int(row, 2);
        const struct forgetting *order = orders_find(orders, job.user, start - skew);

        if (order && !forget_if_done(round, &job, start, order) &&
            array_put(&round->to_forget, record) < 0)
            db_fail_memory(round->journal);
    }
}

void forget_ended_jobs(struct round *round)
{
    struct orders orders = {0};
    struct error why;

    if (orders_read(&orders, round->host->state_dir, &why) < 0)
        log_warning("policy: %s", why.text);
    if (orders.list.count > 0)
        forget_runs(round, &orders);
    orders_free(&orders);
}

bool forget_needs_record(const struct round *round, int64_t key)
{
    ARRAY_FOREACH(each, &round->to_forget)
        if (*each == key)
            return true;
    return false;
}
