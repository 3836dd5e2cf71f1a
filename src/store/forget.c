/* Anonymising a user on a node. What the jobs used stays, under a pseudonym. */
#include <stdio.h>

#include "store/tables.h"
#include "util/random.h"
#include "util/text.h"

int forgetting_make(struct forgetting *order, const char *user, usec_t now, struct error *err)
{
    char digits[9];

    *order = (struct forgetting){.before = now};
    if (!user || !*user || !TEXT_COPY(order->user, user))
        return error_set(err, "'user' must be a name of 1 to %d bytes", USER_NAME_SIZE - 1);
    if (random_hex(digits, sizeof(digits)) < 0)
        return error_errno(err, "cannot make a pseudonym");
    snprintf(order->pseudonym, sizeof(order->pseudonym), "forgotten-%s", digits);
    return 0;
}

/* Some sites give each user an account of their own name. */
static void forget_in_memory(struct ledger *ledger, const struct forgetting *order)
{
    ARRAY_FOREACH(job, &ledger->jobs) {
        struct job_label *label = &(*job)->label;

        if (!text_equal(label->user, order->user) || (*job)->end_wall > order->before)
            continue;
        if (text_equal(label->account, label->user))
            label->account[0] = '\0';
        label->uid = UNKNOWN;
        label->name[0] = '\0';
        TEXT_COPY(label->user, order->pseudonym);
    }
}

static struct query *about(struct store *store, const char *sql, const struct forgetting *order)
{
    struct query *query = DB_QUERY(store, sql, order->before);

    db_set_text(query, 2, order->user);
    db_set_text(query, 3, order->pseudonym);
    return query;
}

int store_forget(struct store *store, struct ledger *ledger, const struct forgetting *order,
                 struct error *err)
{
    db_begin_writing(store);

    int64_t count = db_integer(
        store,
        about(store, "SELECT count(*) FROM jobs WHERE user_name = ?2 AND end_us <= ?1", order), 0);
    if (count > 0) {
        db_run(store, db_prepare(store, "UPDATE ledger SET change = change + 1"));
        db_run(store,
               about(store,
                     "UPDATE jobs SET " FORGET_SQL "?3, change = (SELECT change FROM ledger) "
                     "WHERE user_name = ?2 AND end_us <= ?1",
                     order));
    }
    if (db_finish(store, err) < 0)
        return -1;
    forget_in_memory(ledger, order);
    return (int)count;
}
