/* Which ended jobs still need their summary in the scheduler's records. A node can deliver a job
 * days late, so all recent jobs are compared with a list of those that have been tried. That list
 * only saves work: without it, each job is offered again, and nothing is written twice. */
#include <stdio.h>

#include "hub/actor.h"
#include "policy/helper.h"
#include "store/hub.h"
#include "store/sqlite.h"
#include "util/log.h"

#define TRIED_FILE    "summaries.db"
#define LOOK_BACK     (3 * DAY)
#define LONGEST_PAUSE (6 * HOUR)
#define WORK_TIME     (10 * SECOND) /* in one round; the rest wait for the next */

static const char *const version_1[] = {
    "CREATE TABLE tried (job INTEGER PRIMARY KEY, end_us INTEGER, again_us INTEGER)", NULL};
static const struct schema_step steps[] = {{{version_1}}};
static const struct schema tried_schema = {
    "list of summaries", "delete it",       .application_id = 0x47545355 /* "GTSU" */,
    .busy_ms = 1000,     .cache_kib = 2000, .steps = steps,
    COUNT_OF(steps)};

struct round {
    const struct config *config;
    struct store *books, *tried;
    usec_t now;
    ARRAY(int64_t) due; /* keys, with the latest end first */
};

/* A job waits for one interval, since the site's own scripts may write to its record as it ends. */
static int find_due(struct round *round, const char *scheduler, struct error *err)
{
    struct query *rows = db_query(
        round->books,
        "SELECT key FROM jobs WHERE end_us >= ? AND end_us <= ? AND scheduler = ? AND "
        "part_of IS NULL AND final = 1 ORDER BY end_us DESC",
        "iit", round->now - LOOK_BACK, round->now - round->config->policy.interval, scheduler);

    db_begin_writing(round->tried);
    DB_RUN(round->tried, "DELETE FROM tried WHERE end_us < ?", "i", round->now - LOOK_BACK - DAY);
    while (db_row(round->books, rows)) {
        int64_t key = db_int(rows, 0);

        if (DB_RUN(round->tried, "SELECT again_us FROM tried WHERE job = ?", "i", key) <=
                round->now &&
            array_put(&round->due, key) < 0)
            db_fail_memory(round->books);
    }
    return db_finish(round->books, err) < 0 ? -1 : db_finish(round->tried, err);
}

struct reading {
    struct job_summary summary;
    bool final;
};

static int read_job(const struct stored_job *stored, void *arg)
{
    struct reading *reading = arg;

    summary_make(&reading->summary, &stored->whole);
    reading->final = stored->whole.job->final;
    return 0;
}

/* A job that is not settled is tried again, after longer and longer pauses. */
static int offer(struct round *round, int64_t key, struct error *err)
{
    struct job_filter filter = {.key = key, .limit = 1, .thresholds = &round->config->verdict};
    struct reading job = {.final = false};

    if (store_each_job(round->books, &filter, read_job, &job, err) < 0)
        return -1;
    if (!job.final)
        return 0;

    int result = helper_summarize(&job.summary, err);
    bool settled = result == SUMMARY_OMITTED || (result == SUMMARY_WRITTEN && !job.summary.partial);
    if (result == SUMMARY_OMITTED)
        log_info("job %s gets no summary: %s", job.summary.id, err->text);
    DB_RUN(round->tried, "INSERT OR REPLACE INTO tried VALUES (?, ?, ?)", "iii", key,
           job.summary.end,
           settled ? FOREVER : round->now + min64(round->now - job.summary.end, LONGEST_PAUSE));
    return result < 0 ? -1 : db_finish(round->tried, err);
}

static int open_stores(struct round *round, const char *books, struct error *err)
{
    const char *url = round->config->hub.database;
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/" STORE_HUB_FILE, books);
    if (!(round->books = store_open_hub_to_read(*url ? url : path, err)))
        return -1;
    snprintf(path, sizeof(path), "%s/" TRIED_FILE, books);
    if (!(round->tried = sqlite_connect(path, &tried_schema, true, err)))
        return -1;
    sqlite_migrate(round->tried);
    return db_finish(round->tried, err);
}

int summaries_write(const struct config *config, const char *books, const char *scheduler,
                    struct error *err)
{
    struct round round = {config, .now = clock_wall()};
    usec_t deadline = clock_boot() + WORK_TIME;
    int result = open_stores(&round, books, err) < 0 ? -1 : find_due(&round, scheduler, err);

    for (size_t i = 0; result == 0 && i < round.due.count && clock_boot() < deadline; i++)
        result = offer(&round, round.due.at[i], err);
    array_free(&round.due);
    store_close(round.tried);
    store_close(round.books);
    return result;
}
