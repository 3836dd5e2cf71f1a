/* Anonymising the users of the jobs that a hub has stored. Merging does it for those that arrive.
 */
#include "store/hub.h"
#include "store/hub/stage.h"

#define JOBS_AT_ONCE 1000

static int64_t forget_jobs(struct store *store, const char *user, const struct forgetting *order,
                           void *err)
{
    for (int64_t total = 0;;) {
        db_begin_writing(store);
        DB_RUN(store,
               "INSERT INTO new_jobs SELECT * FROM jobs WHERE user_name = ?1 AND " BEGAN_BY_SQL(
                   "jobs", "?2") " AND end_us + 0 IS NOT NULL LIMIT ?3",
               "tin", user, order->before, JOBS_AT_ONCE);

        int64_t count = DB_RUN(store, "SELECT count(*) FROM new_jobs", "");
        if (count > 0) {
            stage_forget(store, user, order, NULL);
            stage_merge(store);
        }
        /* The failure must stick, so that it ends orders_apply() too. */
        store->failed = db_finish(store, err) < 0;
        if (store->failed || count == 0)
            return total;
        total += count;
    }
}

int64_t store_forget_user(struct store *store, const char *user, const struct forgetting *order,
                          struct error *err)
{
    struct forgetting of_all = *order;

    of_all.before = FOREVER;

    int64_t count = orders_save(store, err) < 0 ? -1 : forget_jobs(store, user, &of_all, err);
    return db_finish(store, err) < 0 ? -1 : count;
}

int store_forget_again(struct store *store, struct error *err)
{
    store->owes_scrub |= store->orders.stored < store->orders.list.count;
    if (orders_save(store, err) < 0)
        return -1;
    if (store->orders.list.count > 0)
        orders_apply(&store->orders, store, db_prepare(store, JOB_USERS_SQL), forget_jobs, err);
    return db_finish(store, err);
}

void store_scrub_if_owed(struct store *store)
{
    if (store->owes_scrub)
        store_empty_log(store);
    store->owes_scrub = false;
}
