/* Anonymising users on a node. What the jobs used stays, under a pseudonym. */
#include "store/tables.h"
#include "util/text.h"

#define COVERED "WHERE user_name = ?1 AND start_book_us <= ?2 AND end_us IS NOT NULL"

/* Some sites give each user an account of their own name. */
static void forget_in_memory(struct ledger *ledger, const struct orders *orders)
{
    ARRAY_FOREACH(job, &ledger->jobs) {
        struct job_label *label = &(*job)->label;
        const struct forgetting *order = orders_find(orders, label->user, (*job)->start);

        if (!order || (*job)->end == FOREVER)
            continue;
        if (text_equal(label->account, label->user))
            label->account[0] = '\0';
        label->uid = UNKNOWN;
        label->name[0] = '\0';
        TEXT_COPY(label->user, order->pseudonym);
    }
}

static int64_t forget_jobs(struct store *store, const char *user, const struct forgetting *order,
                           void *arg)
{
    int64_t count = DB_RUN(store, "SELECT count(*) FROM jobs " COVERED, "ti", user, order->before);

    (void)arg;
    if (count == 0)
        return 0;
    db_run(store, db_prepare(store, "UPDATE ledger SET change = change + 1"));
    DB_RUN(store, "UPDATE jobs SET " FORGET_SQL "?3, change = (SELECT change FROM ledger) " COVERED,
           "tit", user, order->before, order->pseudonym);
    return count;
}

int store_forget(struct store *store, struct ledger *ledger, struct error *err)
{
    if (orders_save(store, err) < 0)
        return -1;
    db_begin_writing(store);

    int64_t count =
        orders_apply(&store->orders, store, db_prepare(store, JOB_USERS_SQL), forget_jobs, NULL);
    if (db_finish(store, err) < 0)
        return -1;
    forget_in_memory(ledger, &store->orders);
    return (int)count;
}

int64_t store_count_jobs(struct store *store, const char *user, struct error *err)
{
    int64_t count = DB_RUN(store, "SELECT count(*) FROM jobs WHERE user_name = ?", "t", user);

    return db_finish(store, err) < 0 ? -1 : count;
}
