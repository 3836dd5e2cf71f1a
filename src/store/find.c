/* Finding stored jobs. A search looks at one part of each job, its lead, which is the last to end.
 * The others name it in `part_of`. */
#include "store/find.h"
#include "core/findings.h"
#include "core/verdict.h"
#include "util/text.h"

#define LEADS_OF "key IN (SELECT coalesce(p.part_of, p.key) FROM "

/* Clauses appear only where they apply, so that each search can have its own index. */
static void add_clauses(char sql[DB_SQL_SIZE], const struct job_filter *filter)
{
    const struct {
        bool applies;
        const char *text;
    } clauses[] = {
        {filter->key, LEADS_OF "jobs p WHERE p.key = ?2)"},
        {filter->since, "(end_us IS NULL OR end_us >= ?3)"},
        {filter->until && filter->until != FOREVER, "start_us < ?4"},
        {filter->idle, "coalesce(all_idle_us >= ?5, " HAS_PARTS ")"},
        {filter->id, LEADS_OF "jobs p WHERE p.id = ?7 UNION ALL "
                              "SELECT coalesce(part_of, key) FROM jobs WHERE alias = ?7)"},
        {filter->scheduler, "scheduler = ?8"},
        {filter->scope, "scope = ?9"},
        {filter->user, filter->user && strspn(filter->user, "0123456789") == strlen(filter->user)
                           ? "user_name = ?10 OR CAST(uid AS TEXT) = ?10"
                           : "user_name = ?10"},
        {filter->account, "account = ?11"},
        {filter->node, LEADS_OF
         "ledgers l CROSS JOIN jobs p WHERE l.node = ?12 AND p.key > l.key * " LEDGER_KEYS_SQL
         " AND p.key < (l.key + 1) * " LEDGER_KEYS_SQL ")"},
        {filter->only.name, "user_name IN (?13, ?14)"},
        {filter->name, "name = ?15"},
        {filter->partition, "partition_name = ?16"},
        {filter->array, LEADS_OF "jobs p WHERE p.array_id = ?17)"},
        {filter->findings, "finding_kinds & ?18 <> 0 OR " HAS_PARTS},
        {filter->running, "final = 0 AND end_us IS NULL"},
        {!filter->outsiders, "scheduler <> '" SCHEDULER_OUTSIDER "'"},
    };

    for (size_t i = 0; i < COUNT_OF(clauses); i++)
        if (clauses[i].applies)
            text_append(sql, DB_SQL_SIZE, " AND (%s)", clauses[i].text);
    if (!filter->verdicts)
        return;
    text_append(sql, DB_SQL_SIZE, " AND (nodes > 1 OR " HAS_PARTS);
    for (enum verdict verdict = 0; verdict < VERDICTS; verdict++)
        if (filter->verdicts & (1u << verdict))
            text_append(sql, DB_SQL_SIZE, " OR verdict = '%s'", verdict_name(verdict));
    text_append(sql, DB_SQL_SIZE, ")");
}

static struct query *select_leads(struct store *store, const struct job_filter *filter)
{
    const char *texts[] = {filter->id,        filter->scheduler,   filter->scope,
                           filter->user,      filter->account,     filter->node,
                           filter->only.name, filter->only.number, filter->name,
                           filter->partition, filter->array};
    /* The sum keeps a planner from walking all jobs in order to find a few. */
    bool few = !filter->order.field && (filter->id || filter->key || filter->node || filter->array);
    char sql[4 * DB_SQL_SIZE] = "SELECT key FROM jobs WHERE part_of IS NULL";
    struct sort_key key;

    sort_make_key(store, &filter->order, &key);
    add_clauses(sql, filter);
    /* Another user's job is no place to go on from: the order would tell of its value. */
    if (filter->before)
        text_append(sql, sizeof(sql),
                    " AND (%s, key) %c ((SELECT %s FROM jobs WHERE key = ?1%s), ?1)", key.sql,
                    key.rises ? '>' : '<', key.sql,
                    filter->only.name ? " AND user_name IN (?13, ?14)" : "");

    const char *direction = key.rises ? "ASC" : "DESC";
    text_append(sql, sizeof(sql), " ORDER BY %s%s %s, key %s LIMIT ?6", key.sql, few ? " + 0" : "",
                direction, direction);

    struct query *rows = DB_QUERY(store, sql, filter->before, filter->key, filter->since,
                                  filter->until, filter->idle, filter->limit);
    for (int i = 0; i < (int)COUNT_OF(texts); i++)
        db_set_text(rows, 7 + i, texts[i]);
    db_set_int(rows, 18, filter->findings);
    for (int i = 0; i < key.model_count; i++)
        db_set_text(rows, SORT_FIRST_PARAMETER + i, key.models[i]);
    return rows;
}

/* Returns by how much its clock has been seen to be ahead. */
static usec_t read_node(struct store *store, int64_t key, char node[NODE_NAME_SIZE])
{
    *node = '\0';
    if (!store->hub)
        return 0;

    struct query *row =
        DB_QUERY(store, "SELECT node, wrong_by_us FROM ledgers WHERE key = ?", key / LEDGER_KEYS);
    if (!db_row(store, row))
        return 0;
    text_copy(node, NODE_NAME_SIZE, db_text(row, 0));
    return db_int(row, 1);
}

/* One that a node has never described is still counted. */
static struct device read_device(struct store *store, int64_t key, const char *node)
{
    struct device device = {
        .index = UNKNOWN, .instance = UNKNOWN, .memory_total = UNKNOWN, .power_limit = UNKNOWN};
    char sql[DB_SQL_SIZE];
    struct query *row =
        DB_QUERY(store, tables_select(sql, device_columns, "FROM devices WHERE key = ?"), key);

    if (db_row(store, row))
        db_get(row, 0, device_columns, &device);
    TEXT_COPY(device.node, node);
    return device;
}

/* Gives its key in the whole. */
static int64_t add_device(struct store *store, struct whole *whole, int64_t key, const char *node)
{
    struct device device = read_device(store, key, node);

    if (!(key = whole_add_device(whole, &device)))
        db_fail_memory(store);
    return key;
}

static void read_incidents(struct store *store, struct stored_job *stored, int64_t part,
                           const char *node)
{
    char sql[DB_SQL_SIZE];
    struct query *rows =
        DB_QUERY(store,
                 tables_select(sql, incident_columns,
                               ",id,user_name FROM incidents LEFT JOIN jobs ON kind IN (?, ?) AND "
                               "key = number WHERE job = ? AND moved = 0 ORDER BY at_us, device, "
                               "kind, number LIMIT ?"),
                 INCIDENT_INTRUDER, INCIDENT_INTRUSION, part,
                 STORE_MAX_INCIDENTS - (int64_t)stored->incidents.count);

    while (db_row(store, rows)) {
        struct stored_incident *row = array_push(&stored->incidents);

        if (!row) {
            db_fail_memory(store);
            return;
        }

        int at = db_get(rows, 0, incident_columns, &row->incident);
        TEXT_COPY(row->other_id, db_text(rows, at));
        TEXT_COPY(row->other_user, db_text(rows, at + 1));
        row->incident.device = add_device(store, &stored->whole, row->incident.device, node);
    }
}

void find_read_whole(struct store *store, struct stored_job *stored)
{
    char sql[DB_SQL_SIZE], node[NODE_NAME_SIZE];
    struct job *part;
    struct query *rows =
        DB_QUERY(store,
                 tables_select(sql, job_columns,
                               "FROM jobs WHERE key IN (SELECT key FROM jobs WHERE part_of = ?1 "
                               "UNION ALL SELECT ?1) ORDER BY start_us + 0, key"),
                 stored->place);

    while (db_row(store, rows) && (part = tables_read_job(store, rows))) {
        usec_t clock = read_node(store, part->key, node);

        if (array_reserve(&stored->shares, part->gpus.count + 1) < 0)
            db_fail_memory(store);
        for (size_t i = 0; i < part->gpus.count && !store->failed; i++) {
            int64_t device = part->gpus.at[i].device;

            part->gpus.at[i].device = add_device(store, &stored->whole, device, node);
            stored->shares.at[stored->shares.count++] =
                (struct stored_share){part->key,        device,         part->gpus.at[i].device,
                                      part->start_wall, part->end_wall, clock};
        }
        read_incidents(store, stored, part->key, node);
        if (whole_add_part(&stored->whole, part, node, clock) < 0)
            db_fail_memory(store);
    }
}

void find_release(struct stored_job *stored)
{
    whole_release(&stored->whole);
    array_free(&stored->incidents);
    array_free(&stored->shares);
}

/* One device of each model, as a ledger. */
static struct ledger *read_models(struct store *store)
{
    struct ledger *site = ledger_create(&(struct thresholds){0});
    struct query *rows =
        db_prepare(store, "SELECT name, min(memory_total_bytes) FROM devices WHERE present = 1 AND "
                          "memory_total_bytes > 0 GROUP BY name ORDER BY name");

    while (site && db_row(store, rows)) {
        struct device *model = ledger_add_device(site, 0);

        if (model) {
            TEXT_COPY(model->name, db_text(rows, 0));
            model->memory_total = db_int(rows, 1);
        }
    }
    if (!site || site->broken)
        db_fail_memory(store);
    return site;
}

/* A node knows only its own models. `site` is read when it is first needed. */
static void refit(struct store *store, struct whole *whole, struct ledger **site)
{
    int64_t kinds = whole->job->finding_kinds;

    if (store_is_hub(store) && whole->devices && kinds != UNKNOWN &&
        kinds & INT64_C(1) << FINDING_OVERSIZED_GPU && (*site || (*site = read_models(store))))
        verdict_refit(whole->devices, *site, whole->job);
}

/* What can be told only of the whole. */
static bool matches(struct whole *whole, const struct job_filter *filter)
{
    if (filter->thresholds)
        whole_judge(whole, filter->thresholds);
    return (!filter->review || filter->review(whole, filter->review_arg)) &&
           (!filter->verdicts || (filter->verdicts & (1u << whole_verdict(whole)))) &&
           (!filter->findings || (max64(whole->job->finding_kinds, 0) & filter->findings)) &&
           (!filter->idle || job_idle_for(whole->job) >= filter->idle);
}

/* A link may have a key from before the store was rebuilt, under which a restored ledger had some
 * of its jobs. */
static int64_t present_key(struct store *store, const struct job_filter *filter)
{
    if (!store->hub || !filter->key || !filter->id)
        return filter->key;

    int64_t key = DB_RUN(store,
                         "SELECT j.key FROM starts s CROSS JOIN jobs j WHERE s.known_as = ?1 AND "
                         "j.key = s.ledger * " LEDGER_KEYS_SQL " + ?2 AND ?3 IN (j.id, j.alias)",
                         "iit", filter->key / LEDGER_KEYS, filter->key % LEDGER_KEYS, filter->id);
    return key && !DB_RUN(store, "SELECT key FROM jobs WHERE key = ?", "i", filter->key)
               ? key
               : filter->key;
}

int store_each_job(struct store *store, const struct job_filter *filter,
                   int (*visit)(const struct stored_job *stored, void *arg), void *arg,
                   struct error *err)
{
    struct job_filter rest = *filter;
    struct ledger *site = NULL;
    int64_t seen = filter->limit;
    int count = 0;

    db_begin_reading(store);
    rest.key = present_key(store, filter);
    while (seen == filter->limit && count < filter->limit) {
        struct query *rows = select_leads(store, &rest);

        for (seen = 0; count < filter->limit && db_row(store, rows); seen++) {
            struct stored_job stored = {.place = rest.before = db_int(rows, 0)};

            find_read_whole(store, &stored);
            if (!store->failed && stored.whole.job && matches(&stored.whole, filter)) {
                count++;
                if (filter->thresholds)
                    refit(store, &stored.whole, &site);
                if (visit(&stored, arg) < 0)
                    db_fail_memory(store);
            }
            find_release(&stored);
        }
    }
    ledger_destroy(site);
    return db_finish(store, err) < 0 ? -1 : count;
}

int store_each_incident(struct store *store, struct window window, int64_t limit,
                        int (*visit)(const struct incident *incident, const struct device *device,
                                     void *arg),
                        void *arg, struct error *err)
{
    char sql[DB_SQL_SIZE], node[NODE_NAME_SIZE];

    db_begin_reading(store);

    struct query *rows =
        DB_QUERY(store,
                 tables_select(sql, incident_columns,
                               "FROM incidents WHERE job = 0 AND moved = 0 AND at_us >= ? AND "
                               "at_us < ? ORDER BY at_us DESC, device DESC, kind DESC LIMIT ?"),
                 window.since, window.until, limit);
    while (db_row(store, rows)) {
        struct incident incident;

        db_get(rows, 0, incident_columns, &incident);
        read_node(store, incident.device, node);

        struct device device = read_device(store, incident.device, node);
        if (visit(&incident, &device, arg) < 0)
            db_fail_memory(store);
    }
    return db_finish(store, err);
}
