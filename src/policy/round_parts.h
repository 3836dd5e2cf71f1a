/* One round in progress, and what its files do for each other. Private to this folder. */
#ifndef GPUTALLY_POLICY_ROUND_PARTS_H
#define GPUTALLY_POLICY_ROUND_PARTS_H

#include "policy/journal.h"
#include "policy/snapshot.h"
#include "policy/texts.h"

/* Each slow part of a round stops starting new work after this, and leaves it for the next. */
#define PART_TIME (30 * SECOND)

typedef ARRAY(const struct listed_job *) listed_jobs;

/* A user whose pending jobs stay behind a waiter. */
struct way {
    char user[USER_NAME_SIZE];
    const struct listed_job *waiter;
};

struct round {
    const struct policy_host *host;
    const struct policy_settings *settings;
    const struct listing *listing;
    usec_t now;
    usec_t began; /* on the boot clock */
    bool tells, enforces;
    struct store *journal;
    int lock;
    struct texts texts;
    struct snapshot snapshot;
    struct policy_decision decision;

    enum hold_mark *marks; /* for each listed job */
    listed_jobs to_release, to_hold;
    char *hold_text; /* that the scheduler is given */
    ARRAY(struct way) ways;
    ARRAY(int64_t) to_forget; /* the records of jobs whose entries are yet to be cleared */
};

/* `now`, moved on by the time that the round has taken. */
static inline usec_t round_time(const struct round *round)
{
    return round->now + clock_floor(clock_boot() - round->began, SECOND);
}

static inline bool action_stops(const struct policy_action *action)
{
    return action->verb == POLICY_SIGNAL || action->verb == POLICY_STOP;
}

/* Whether it is to signal or stop a job. */
static inline bool round_stops(const struct round *round)
{
    ARRAY_FOREACH(action, &round->decision.actions)
        if (round->enforces && action_stops(action))
            return true;
    return false;
}

/* Those that take no `err` work within the caller's transaction. The others make their own. */

/* ---- wording.c ---- */

/* That text about a job, to be freed; or NULL. */
char *wording_make(const struct round *round, int index, enum text_name name,
                   struct policy_spell idle, usec_t deadline);
/* The words of a warning that is given now, to be freed; or NULL. Sets the record's deadline, which
 * allows for a message that cannot be sent before `sent_at`. */
char *wording_warn(struct round *round, int job, struct policy_spell idle, usec_t sent_at);
/* Whether a warning to that job names a deadline. */
bool wording_threatens(const struct round *round, int job);

/* ---- records.c: what the journal remembers ---- */

/* Gives each running job its past, and forgets the jobs that have ended. */
void records_load(struct round *round);
void records_save(struct round *round, int job);
/* The log's entry for an action on a running job. */
struct entry records_entry(const struct round *round, const struct policy_action *action,
                           const char *outcome, const char *text);
usec_t records_snoozed_until(struct round *round, int job);
/* These two follow snapshot_read_queue(). */
int records_complete(struct round *round, struct policy_input *input, struct error *err);
int records_note_waits(struct round *round, const struct policy_input *input, struct error *err);

/* ---- forget.c: the entries about a forgotten user's last jobs ---- */

/* It goes by the records, and so comes before records_load(). */
void forget_ended_jobs(struct round *round);
bool forget_needs_record(const struct round *round, int64_t key);

/* ---- holds.c ---- */

/* Compares the journal's holds with the listing: fills `marks`, and begins `to_release`. */
int holds_load(struct round *round, struct error *err);
/* Whether that job has started, but does not have its GPUs yet. Its starter or prolog can still
 * send it back to the queue, or has just done so. */
bool holds_job_is_starting(struct round *round, const char *scope, const char *id);
/* These two write down a hold or a release, and add it to those to be made. */
int holds_record(struct round *round, const struct listed_job *job, const struct listed_job *rival,
                 const char *reason, const char *text, struct error *err);
int holds_record_release(struct round *round, const struct listed_job *job, const char *reason,
                         const char *text, struct error *err);
/* Writes down a hold that the scheduler is about to make of itself. */
void holds_expect(struct round *round, const struct listed_job *job, const struct listed_job *rival,
                  const char *reason, const char *text);
/* Writes down the release of every hold. */
int holds_record_all(struct round *round, bool unrecorded, struct error *err);
/* Makes the holds and releases, and returns -1 if one of them failed. */
int holds_take(struct round *round, struct error *err);
/* Records what came of that. `failure` is the text of holds_take()'s error, or NULL. Lists the
 * queue into `after` if anything was changed or is to be stopped. Returns 1 if what came of it is
 * known. */
int holds_verify(struct round *round, const char *failure, struct listing *after,
                 struct error *err);

/* ---- holds_choose.c: which jobs are held and released ---- */

int holds_choose(struct round *round, struct error *err);

/* ---- make_way.c: a stopped user's pending jobs go behind the waiter ---- */

/* The reason and the text of such a hold. */
#define FOR_WAITER "for_waiter"
#define FOR_WAITER_TEXT                                                                            \
    "put behind another user's job, so that it gets the GPUs of an idle job that is being "        \
    "stopped. This ends when that user's job has started."

/* Fills `ways`, from the decision and the latest stops. */
int make_way_find(struct round *round, struct error *err);
/* The waiter behind which that job must stay, or NULL. */
const struct listed_job *make_way_for(const struct round *round, const struct listed_job *job);
/* Before a stop: if it will requeue and hold its job, that hold must be in the journal. */
void make_way_expect_requeued(struct round *round, const struct policy_action *stop);
/* Returns 1 if the decision's stops may be made, by the queue as it is after the holds. */
int make_way_check(struct round *round, const struct listing *after, struct error *err);

/* ---- idle.c: warnings, advice and stops ---- */

int idle_stop(struct round *round, struct error *err);
int idle_tell(struct round *round, struct error *err);

/* ---- results.c: whether stops helped ---- */

/* That entry is of a real stop or signal. */
void results_watch(struct round *round, int job, int64_t entry);
/* Logs the results that are known by now, and returns whether the brake is on. It follows
 * snapshot_read_queue(). */
bool results_note(struct round *round);

/* ---- outbox.c: messages for the site's command ---- */

/* `job` is the record's key for a warning, whose text is made when it is sent; else 0. */
void outbox_add(struct store *journal, usec_t now, const char *user, const char *kind, int64_t job,
                const char *text);
/* The time before which that user gets no message about jobs; or 0. */
usec_t outbox_next_time(struct round *round, const char *user);
int outbox_send(struct round *round, struct error *err);

#endif
