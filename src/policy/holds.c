/* Holds. A row is written before a job is held, and goes only once a listing shows that the hold
 * has gone. A job is released only if both the row and the scheduler say that the hold is ours. To
 * a scheduler that `lowers`, a hold is a lowered priority. */
#include "policy/round_parts.h"
#include "store/uptime.h"
#include "util/log.h"
#include "util/text.h"

/* A request that was on its way when we died may yet arrive. */
#define IN_FLIGHT (10 * SECOND)
/* Rounds for which a job that could not be held is left alone. */
#define RETRY_ROUNDS 10
/* For a job that has started to be seen on its node, beyond the hub's own interval. */
#define STARTING (2 * MINUTE)

struct row {
    int64_t key, entry;
    enum hold_state state;
    usec_t at;
    const struct listed_job *job; /* NULL if it is not listed */
    bool covered;
};

typedef ARRAY(struct row) row_list;

/* An array's task has another id once it has started. */
static const struct listed_job *find_started(const listed_jobs *started, const char *handle)
{
    ARRAY_FOREACH(job, started)
        if (text_equal((*job)->handle, handle))
            return *job;
    return NULL;
}

static int add(listed_jobs *jobs, const struct listed_job *job, struct error *err)
{
    return array_put(jobs, job) < 0 ? error_memory(err) : 0;
}

static int read_rows(struct round *round, const struct listing *listing, row_list *rows,
                     struct error *err)
{
    struct query *query = db_query(
        round->journal, "SELECT rowid, entry, state, at_us, scope, id, handle FROM holds", "");
    listed_jobs started = {0};
    int result = 0;

    ARRAY_FOREACH(job, &listing->jobs)
        if (job->marked && job->state >= LISTED_RUNNING && result == 0)
            result = add(&started, job, err);
    while (result == 0 && db_row(round->journal, query)) {
        const char *scope = db_text_or_empty(query, 4);
        const struct listed_job *job = listing_find(listing, scope, db_text_or_empty(query, 5));
        struct row *row = array_push(rows);

        if (!row)
            result = error_memory(err);
        else
            *row = (struct row){db_int(query, 0),
                                db_int(query, 1),
                                (enum hold_state)db_int(query, 2),
                                db_int(query, 3),
                                job ? job : find_started(&started, db_text_or_empty(query, 6)),
                                listing_covers(listing, scope)};
    }
    array_free(&started);
    return result;
}

static bool is_held(const struct row *row)
{
    /* After a failure, a hold without a mark is more likely someone else's. */
    return row->job && listed_as_ours(row->job) && (row->state != HOLD_FAILED || row->job->marked);
}

/* It started just as it was held, or someone has released it. */
static bool has_loose_mark(const struct row *row)
{
    return row->job && row->job->marked && !listed_as_ours(row->job) &&
           row->job->state != LISTED_HELD;
}

static void set_state(struct round *round, const struct row *row, enum hold_state state)
{
    DB_RUN(round->journal, "UPDATE holds SET state = ?, at_us = ? WHERE rowid = ?", "nii", state,
           round->now, row->key);
}

static void drop(struct round *round, const struct row *row)
{
    DB_RUN(round->journal, "DELETE FROM holds WHERE rowid = ?", "i", row->key);
}

static void settle_hold(struct round *round, const struct row *row, bool held, const char *why)
{
    journal_settle(round->journal, row->entry, held ? OUTCOME_DONE : OUTCOME_FAILED,
                   held ? "" : why);
    set_state(round, row, held ? HOLD_PLACED : HOLD_FAILED);
}

static void settle_release(struct round *round, const struct row *row)
{
    journal_settle(round->journal, row->entry, OUTCOME_DONE, "");
    drop(round, row);
}

static enum hold_mark mark_of_ours(const struct listed_job *job)
{
    return job->lowered && job->state != LISTED_WAITING ? HOLD_ASIDE : HOLD_OURS;
}

static int load_row(struct round *round, const struct row *row, struct error *err)
{
    enum hold_mark unlisted,
        *mark = row->job ? &round->marks[row->job - round->listing->jobs.at] : &unlisted;
    usec_t age = llabs(round->now - row->at);

    if (row->state == HOLD_OBSERVED) {
        if (!round->enforces && row->job && row->job->state == LISTED_WAITING)
            *mark = HOLD_OURS;
        else
            drop(round, row);
    } else if (is_held(row)) {
        *mark = mark_of_ours(row->job);
        if (row->state == HOLD_BEGUN || row->state == HOLD_FAILED)
            settle_hold(round, row, true, NULL);
    } else if (has_loose_mark(row)) {
        *mark = HOLD_REFUSED;
        if (row->state == HOLD_BEGUN)
            journal_settle(round->journal, row->entry, OUTCOME_DONE, "");
        if (row->state != HOLD_FAILED)
            set_state(round, row, HOLD_RELEASING);
        return add(&round->to_release, row->job, err);
    } else if (!row->job && !row->covered &&
               row->at > uptime_cutoff(round->journal, round->settings->keep_log)) {
        /* Its part of the queue did not answer. */
    } else if (row->state == HOLD_RELEASING) {
        settle_release(round, row);
    } else if (row->state == HOLD_BEGUN) {
        journal_settle(round->journal, row->entry, OUTCOME_FAILED, "it was interrupted");
        if (age >= IN_FLIGHT || !row->job || row->job->state == LISTED_HELD)
            drop(round, row);
    } else if (row->state == HOLD_FAILED && row->job &&
               age < RETRY_ROUNDS * round->settings->interval) {
        *mark = HOLD_REFUSED;
    } else {
        drop(round, row);
    }
    return 0;
}

int holds_load(struct round *round, struct error *err)
{
    row_list rows = {0};
    int result = (round->marks = calloc(round->listing->jobs.count + 1, sizeof(*round->marks)))
                     ? read_rows(round, round->listing, &rows, err)
                     : error_memory(err);

    ARRAY_FOREACH(row, &rows)
        if (result == 0)
            result = load_row(round, row, err);
    array_free(&rows);
    /* A task can be lowered with its array, unlisted. Restoring it lifts nobody's hold. */
    for (size_t i = 0; result == 0 && round->enforces && i < round->listing->jobs.count; i++) {
        const struct listed_job *job = &round->listing->jobs.at[i];

        if (!job->lowered || round->marks[i] != HOLD_NONE)
            continue;
        round->marks[i] = mark_of_ours(job);
        DB_RUN(round->journal, "INSERT OR REPLACE INTO holds VALUES (?, ?, ?, ?, ?, ?, 0)",
               "ttttni", job->scope, job->id, job->handle, job->user, HOLD_PLACED, round->now);
    }
    return result;
}

bool holds_job_is_starting(struct round *round, const char *scope, const char *id)
{
    int index = snapshot_find(&round->snapshot, round->host->scheduler->name, scope, id, FOREVER);
    const struct subject *subject = index < 0 ? NULL : &round->snapshot.subjects.at[index];
    const struct listed_job *listed = listing_find(round->listing, scope, id);

    return (listed && listed->requeued) ||
           (subject && subject->nodes == 0 &&
            round->now - subject->start < STARTING + round->host->config->hub.interval);
}

static struct entry entry_for(const struct round *round, const struct listed_job *job,
                              const char *action, bool real)
{
    return (struct entry){.at = round->now,
                          .action = action,
                          .outcome = real ? OUTCOME_BEGUN : OUTCOME_OBSERVED,
                          .scheduler = round->host->scheduler->name,
                          .scope = job->scope,
                          .id = job->id,
                          .user = job->user,
                          .gpus = (int)job->gpus};
}

static void write_row(struct round *round, const struct listed_job *job, enum hold_state state,
                      const struct entry *entry)
{
    int64_t number = journal_add(round->journal, entry);

    DB_RUN(round->journal, "INSERT OR REPLACE INTO holds VALUES (?, ?, ?, ?, ?, ?, ?)", "ttttnii",
           job->scope, job->id, job->handle, job->user, state, round->now, number);
}

int holds_record_release(struct round *round, const struct listed_job *job, const char *reason,
                         const char *text, struct error *err)
{
    bool real = listed_as_ours(job);
    struct entry entry = entry_for(round, job, "release", real);

    entry.reason = reason;
    entry.text = text;
    if (!real) {
        journal_add(round->journal, &entry);
        DB_RUN(round->journal, "DELETE FROM holds WHERE scope = ? AND id = ?", "tt", job->scope,
               job->id);
        return 0;
    }
    if (!DB_RUN(round->journal, "SELECT 1 FROM holds WHERE scope = ? AND id = ? AND state = ?",
                "ttn", job->scope, job->id, HOLD_RELEASING))
        write_row(round, job, HOLD_RELEASING, &entry);
    return add(&round->to_release, job, err);
}

void holds_expect(struct round *round, const struct listed_job *job, const struct listed_job *rival,
                  const char *reason, const char *text)
{
    struct entry entry = entry_for(round, job, "hold", round->enforces);

    entry.reason = reason;
    entry.text = text;
    entry.waiter_scope = rival->scope;
    entry.waiter_id = rival->id;
    entry.waiter_user = rival->user;
    write_row(round, job, round->enforces ? HOLD_BEGUN : HOLD_OBSERVED, &entry);
}

int holds_record(struct round *round, const struct listed_job *job, const struct listed_job *rival,
                 const char *reason, const char *text, struct error *err)
{
    holds_expect(round, job, rival, reason, text);
    return round->enforces ? add(&round->to_hold, job, err) : 0;
}

int holds_record_all(struct round *round, bool unrecorded, struct error *err)
{
    for (size_t i = 0; i < round->listing->jobs.count; i++) {
        const struct listed_job *job = &round->listing->jobs.at[i];
        bool recorded = round->marks[i] == HOLD_OURS || round->marks[i] == HOLD_ASIDE;

        if (listed_as_ours(job) && (recorded || (unrecorded && job->marked)) &&
            holds_record_release(round, job, "release_all", "all holds are released", err) < 0)
            return -1;
    }
    DB_RUN(round->journal, "DELETE FROM holds WHERE state = ?", "n", HOLD_OBSERVED);
    /* No listing will come after this one, to find a hold that was still on its way. */
    DB_RUN(round->journal, "UPDATE holds SET state = ? WHERE state = ?", "nn", HOLD_FAILED,
           HOLD_BEGUN);
    return 0;
}

int holds_take(struct round *round, struct error *err)
{
    const struct policy_host *host = round->host;
    int result = 0;

    if (round->to_release.count > 0) {
        log_info("policy: releasing %zu of our holds", round->to_release.count);
        if (host->scheduler->release(host->config, round->to_release.at, round->to_release.count,
                                     err) < 0)
            result = error_set(err, "cannot release: %s", err->text);
    }
    if (round->to_hold.count > 0) {
        log_info("policy: putting %zu pending jobs behind other users'", round->to_hold.count);
        if (host->scheduler->hold(host->config, round->to_hold.at, round->to_hold.count,
                                  text_or_empty(round->hold_text), err) < 0)
            result = error_set(err, "cannot hold: %s", err->text);
    }
    return result;
}

/* This is done at once, not in the next round: where holds bear no mark, one that the owner placed
 * in between would be taken for ours. */
int holds_verify(struct round *round, const char *failure, struct listing *after, struct error *err)
{
    const struct policy_host *host = round->host;
    bool lists = host->scheduler->list != NULL;
    bool changed = round->to_hold.count + round->to_release.count > 0;
    row_list rows = {0};

    if ((!changed && !round_stops(round)) ||
        (lists ? host->scheduler->list(host->config, after, NULL) < 0 : failure != NULL))
        return 0;
    if (!changed)
        return 1;
    db_begin_writing(round->journal);

    int result = read_rows(round, after, &rows, err);
    ARRAY_FOREACH(row, &rows) {
        if (!row->job && !row->covered)
            continue;
        if (row->state == HOLD_BEGUN && row->at == round->now)
            settle_hold(round, row,
                        !lists || is_held(row) ||
                            (has_loose_mark(row) && row->job->state >= LISTED_RUNNING),
                        failure ? failure
                                : "the job had changed meanwhile, or its priority is fixed");
        else if (row->state == HOLD_RELEASING && !is_held(row) && !has_loose_mark(row))
            settle_release(round, row);
        else if (row->state == HOLD_RELEASING)
            journal_settle(round->journal, row->entry, OUTCOME_FAILED,
                           failure ? failure : "it is still held");
    }
    array_free(&rows);
    return db_finish(round->journal, err) < 0 || result < 0 ? -1 : 1;
}
