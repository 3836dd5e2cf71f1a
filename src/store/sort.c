/* The orders in which jobs can be listed. A job of several parts is sorted by their sum. */
#include <stdio.h>

#include "store/find.h"
#include "util/config_sections.h"
#include "util/text.h"

#define WHOLE(amount)      "(" amount " + coalesce((SELECT sum(" amount ") FROM " PARTS_SQL "), 0))"
#define IF_MEASURED(value) "CASE WHEN " WHOLE("covered_us") " > 0 THEN " value " END"
#define GPUS_OF_WHOLE                                                                              \
    "job_gpus g LEFT JOIN devices d ON d.key = g.device WHERE g.job IN "                           \
    "(SELECT jobs.key UNION ALL SELECT p.key FROM " PARTS_SQL ")"

struct sort_field {
    const char *word, *field; /* either names it */
    const char *sql;          /* NULL for the cost */
    bool is_text;
};

static const struct sort_field fields[] = {
    {"start", "start", "start_us", false},
    {"end", "end", "end_us", false},
    {"submit", "submit", "submit_us", false},
    {"wait", "wait_seconds", "start_us - submit_us", false},
    {"allocated", "allocated_seconds", WHOLE("allocated_us"), false},
    {"billed", "billed_seconds", WHOLE("billed_us"), false},
    {"busy", "busy_seconds", IF_MEASURED(WHOLE("busy_us")), false},
    {"idle", "billed_idle_seconds", IF_MEASURED(WHOLE("billed_idle_us")), false},
    {NULL, "idle_seconds", IF_MEASURED(WHOLE("covered_us - busy_us - video_us")), false},
    {"use", "utilization", "1.0 * " WHOLE("busy_us") " / nullif(" WHOLE("covered_us") ", 0)",
     false},
    {"memory", "peak_memory_bytes", "(SELECT max(g.peak_memory_bytes) FROM " GPUS_OF_WHOLE ")",
     false},
    {"gpus", "gpu_count", "(SELECT coalesce(sum(g.held), 0) FROM " GPUS_OF_WHOLE ")", false},
    {"energy", "energy_joules",
     "CASE WHEN " WHOLE("metered_us") " > 0 THEN " WHOLE("energy_mj") " END", false},
    {"cost", "cost", NULL, false},
    {"user", "user", "user_name", true},
    {"account", "account", "account", true},
    {"partition", "partition", "partition_name", true},
    {"name", "name", "name", true},
};

int store_parse_order(const char *text, struct job_order *order, struct error *err)
{
    const char *direction = text + strcspn(text, ":");
    char name[40], words[256] = "";

    snprintf(name, sizeof(name), "%.*s", (int)(direction - text), text);
    if (*direction && !text_equal(direction, ":asc") && !text_equal(direction, ":desc"))
        return error_set(err, "'%.40s' is neither :asc nor :desc", direction);
    for (const struct sort_field *it = fields; it < fields + COUNT_OF(fields); it++) {
        if (text_equal(name, it->field) || (it->word && text_equal(name, it->word))) {
            order->field = it;
            order->ascending = *direction ? text_equal(direction, ":asc") : it->is_text;
            return 0;
        }
        if (it->word)
            text_append(words, sizeof(words), "%s%s", *words ? ", " : "", it->word);
    }
    return error_set(err, "'%s' is none of %s", name, words);
}

const char *store_order_field(const struct job_order *order)
{
    return order->field ? order->field->field : "start";
}

static void add_price(char sql[DB_SQL_SIZE], const char *before, double price)
{
    text_append(sql, DB_SQL_SIZE, price < 0 ? " %s NULL" : " %s %.9e", before, price);
}

/* NULL if a GPU has no price. */
static void add_cost(struct store *store, const struct config *config, struct sort_key *key)
{
    struct query *names = db_prepare(store, "SELECT DISTINCT name FROM devices");
    char price[DB_SQL_SIZE] = "CASE WHEN g.billed_us = 0 THEN 0";

    while (db_row(store, names)) {
        double own = sections_gpu_price(config, db_text(names, 0));
        char when[32];

        if (own == config->prices.gpu_hour)
            continue;
        if (key->model_count == SORT_MOST_MODELS) {
            db_fail(store, "jobs cannot be sorted by cost with over %d models of their own price",
                    SORT_MOST_MODELS);
            return;
        }
        snprintf(when, sizeof(when), "WHEN d.name = ?%d THEN",
                 SORT_FIRST_PARAMETER + key->model_count);
        TEXT_COPY(key->models[key->model_count], db_text(names, 0));
        key->model_count++;
        add_price(price, when, own);
    }
    add_price(price, "ELSE", config->prices.gpu_hour);
    text_append(key->sql, DB_SQL_SIZE,
                "(SELECT CASE WHEN count(*) = count(cost) THEN coalesce(sum(cost), 0) END FROM "
                "(SELECT g.billed_us * %s END AS cost FROM " GPUS_OF_WHOLE ") costs)",
                price);
}

void sort_make_key(struct store *store, const struct job_order *order, struct sort_key *key)
{
    const struct sort_field *field = order->field;

    key->rises = order->ascending;
    key->model_count = 0;
    if (!field) {
        TEXT_COPY(key->sql, "start_us");
    } else if (field->is_text) {
        snprintf(key->sql, DB_SQL_SIZE, "CASE WHEN %s IS NULL THEN '%c' ELSE 'b' || %s END",
                 field->sql, key->rises ? 'c' : 'a', field->sql);
    } else {
        TEXT_COPY(key->sql, "coalesce(");
        if (field->sql)
            text_append(key->sql, DB_SQL_SIZE, "%s", field->sql);
        else
            add_cost(store, order->config, key);
        text_append(key->sql, DB_SQL_SIZE, ", %s1e30)", key->rises ? "" : "-");
    }
}
