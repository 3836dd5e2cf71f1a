/* Which of a hub's rows in `jobs` are parts of one job. core/whole.c has the rule. */
#include "store/hub/stage.h"
#include "util/text.h"

struct stored_part {
    int64_t lead;
    bool lost;      /* its ledger is not its node's present one */
    bool allocated; /* it has allocated time */
    bool first;     /* of those with its scheduler, scope and id */
};

struct kin {
    ARRAY(struct part) parts;
    ARRAY(struct stored_part) stored;
};

static void read_kin(struct store *store, struct kin *kin)
{
    struct query *rows = DB_QUERY(
        store,
        "SELECT j.key, node, user_name, coalesce(uid, ?1), nodes, start_us, coalesce(end_us, ?2), "
        "coalesce(part_of, j.key), live, allocated_us, j.id, scheduler, scope, wrong_by_us, "
        "continues, coalesce(end_book_us - start_book_us, booked_us - start_us) "
        "FROM kin CROSS JOIN jobs j CROSS JOIN ledgers l WHERE j.key = kin.key AND "
        "l.key = j.key / " LEDGER_KEYS_SQL " ORDER BY j.id, scheduler, scope, start_us, j.key",
        UNKNOWN, FOREVER);
    char last[3][JOB_TEXT_SIZE] = {""};

    while (db_row(store, rows)) {
        struct part *part = array_push(&kin->parts);
        struct stored_part *stored = array_push(&kin->stored);

        if (!part || !stored) {
            db_fail_memory(store);
            return;
        }
        *part = (struct part){.key = db_int(rows, 0),
                              .ledger = db_int(rows, 0) / LEDGER_KEYS,
                              .uid = db_int(rows, 3),
                              .nodes = db_int(rows, 4),
                              .start = db_int(rows, 5),
                              .end = db_int(rows, 6),
                              .clock = db_int(rows, 13),
                              .continues = db_int(rows, 14),
                              .length = db_int(rows, 15)};
        TEXT_COPY(part->node, db_text(rows, 1));
        TEXT_COPY(part->user, db_text(rows, 2));
        *stored = (struct stored_part){db_int(rows, 7), !db_int(rows, 8), db_int(rows, 9) != 0,
                                       kin->stored.count == 1};
        for (int i = 0; i < (int)COUNT_OF(last); i++) {
            const char *text = db_text(rows, 10 + i);

            stored->first |= !text_equal(last[i], text ? text : "");
            TEXT_COPY(last[i], text);
        }
    }
}

/* A node that has lost its ledger adopts a job that is still running, and books its allocation from
 * the start again, with unknown use. What the lost part measured then fills that in. */
static void drop_allocation(struct store *store, int64_t key)
{
    static const char *const steps[] = {
        "INSERT INTO new_job_hours SELECT * FROM job_hours WHERE job = ?1",
        "INSERT INTO new_job_minutes SELECT m.* FROM job_hours h " MINUTES_OF_HOURS_SQL
        " AND h.job = ?1",
        "UPDATE new_job_hours SET allocated_us = 0, billed_us = 0 WHERE job = ?1",
        "UPDATE new_job_minutes SET allocated_us = 0, billed_us = 0 WHERE job = ?1",
        "UPDATE job_gpus SET allocated_us = 0, billed_us = 0 WHERE job = ?1",
        "UPDATE jobs SET allocated_us = 0, billed_us = 0 WHERE key = ?1",
    };

    for (size_t i = 0; i < COUNT_OF(steps); i++)
        db_run(store, DB_QUERY(store, steps[i], key));
}

void stage_regroup(struct store *store)
{
    struct kin kin = {0};

    read_kin(store, &kin);
    for (size_t first = 0, end; !store->failed && first < kin.parts.count; first = end) {
        for (end = first + 1; end < kin.parts.count && !kin.stored.at[end].first;)
            end++;
        if (whole_group(kin.parts.at + first, end - first) < 0)
            db_fail_memory(store);
    }
    for (size_t i = 0; !store->failed && i < kin.parts.count; i++) {
        const struct part *part = &kin.parts.at[i];
        const struct stored_part *stored = &kin.stored.at[i];

        if (part->lead != stored->lead)
            db_run(store, DB_QUERY(store, "UPDATE jobs SET part_of = nullif(?1, ?2) WHERE key = ?2",
                                   part->lead, part->key));
        if (part->rebooked && stored->lost && stored->allocated)
            drop_allocation(store, part->key);
    }
    array_free(&kin.parts);
    array_free(&kin.stored);
}
