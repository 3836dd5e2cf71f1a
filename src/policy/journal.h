/* policy.db: every decision, what has been done about each job, our holds, snoozes, and who waited
 * when. It stands apart from the ledger, so that holds can be released when all else is down. It is
 * read and written through store/db.h, and when db_finish() returns 0 the transaction is on disk.
 */
#ifndef GPUTALLY_POLICY_JOURNAL_H
#define GPUTALLY_POLICY_JOURNAL_H

#include "store/db.h"

#define JOURNAL_FILE "policy.db"

extern const struct schema journal_schema;

/* Unless it is opened `to_write`, one that does not exist reads as empty. */
struct store *journal_open(const char *state_dir, bool to_write, struct error *err);
bool journal_exists(const char *state_dir);

/* Waits until no other process is acting on an open journal. Returns the lock, or -1. */
int journal_lock(const struct store *journal, struct error *err);
/* Only once the journal is closed: closing any descriptor of the file drops SQLite's own locks. */
void journal_unlock(int lock);

int64_t journal_last_row(struct store *journal);

#define OUTCOME_BEGUN    "begun"
#define OUTCOME_DONE     "done"
#define OUTCOME_FAILED   "failed"
#define OUTCOME_OBSERVED "observed" /* the mode did not allow it */

/* In the table of holds. The numbers are stored. */
enum hold_state {
    HOLD_BEGUN,
    HOLD_PLACED,
    HOLD_RELEASING,
    HOLD_FAILED,
    HOLD_OBSERVED,
};

/* A line of `policy log`. Its text names no user. */
struct entry {
    usec_t at;
    const char *action, *reason, *outcome;
    const char *scheduler, *scope, *id, *alias, *user;
    int gpus;
    usec_t idle, deadline;
    const char *waiter_scope, *waiter_id, *waiter_user;
    bool counts; /* toward the hourly limit */
    const char *text;
};

/* Returns its number. */
int64_t journal_add(struct store *journal, const struct entry *entry);
void journal_settle(struct store *journal, int64_t entry, const char *outcome, const char *error);

/* Drops what is older than `keep` by store/uptime.h, or past the limits on size. */
void journal_prune(struct store *journal, usec_t now, usec_t keep);

/* Gives the pseudonym to the entries about that job, and about messages to its user, up to `until`.
 */
void journal_forget_job(struct store *journal, const struct entry *job, usec_t until,
                        const char *pseudonym);

/* Carries out the orders in what was written by their times, to which `skew` is added to give the
 * wall clock's. Returns how many rows it changed. It blocks. */
int64_t journal_forget(const char *state_dir, const struct orders *orders, usec_t skew,
                       struct error *err);

#endif
