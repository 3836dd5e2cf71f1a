/* How rows enter a hub's store. They are put in temporary tables, named new_jobs and so on, and
 * then merged by a few statements, however many there are. Merging keeps the sums exact: see
 * sums.h. */
#ifndef GPUTALLY_STORE_HUB_STAGE_H
#define GPUTALLY_STORE_HUB_STAGE_H

#include "store/copied.h"
#include "store/minutes.h"
#include "store/page.h"

/* The minutes of the hours `h` of job_hours, as `m`. Minutes are in the order of time, so that is
 * how a job's are found. A WHERE clause goes on from it. */
#define MINUTES_OF_HOURS_SQL                                                                       \
    "CROSS JOIN sixty CROSS JOIN job_minutes m WHERE m.start_us = h.start_us + minute_us AND "     \
    "m.job = h.job AND m.device = h.device AND " MINUTE_IS_KEPT_SQL("h.start_us")

/* The job in that table had begun by a time of our clock, though its node's may be behind. */
#define BEGAN_BY_SQL(table, time)                                                                  \
    "start_us <= " time " + (SELECT CASE WHEN offset_us < 0 THEN offset_us ELSE 0 END FROM "       \
    "ledgers WHERE ledgers.key = " table ".key / " LEDGER_KEYS_SQL ")"

/* Once for a connection. */
void stage_create(struct store *store);

struct query *stage_loader(struct store *store, enum copied_table which);
/* Whether a checked page has a job that began before its ledger did. */
bool stage_has_older_job(const struct page *page);
/* Puts a checked page's rows there, under the keys of that ledger. */
void stage_page(struct store *store, const struct page *page, int64_t ledger);

/* Gives the pseudonym to the staged jobs that the order covers. */
order_applier stage_forget;

/* Merges what is staged, and leaves nothing staged. */
void stage_merge(struct store *store);

/* Sets `part_of` for the jobs in the temporary table `kin`, which holds whole jobs. */
void stage_regroup(struct store *store);

#endif
