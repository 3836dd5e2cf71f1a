/* Reports on nodes and on their hub: every grouping of a window has the same total, and each row
 * has what the jobs really had, across changes of the clocks and in zones of half hours. */
#include <math.h>
#include <time.h>

#include "api/report.h"
#include "cluster.h"
#include "random.h"
#include "store/hub/sums.h"
#include "util/field.h"

#define GIB       (INT64_C(1) << 30)
#define NIGHTS    4
#define GROUPINGS 5 /* that are tried for each window */

/* Written out, so that no database of zones is needed. The clocks change in the nights that follow
 * the date, and a week and a month begin in them. */
static const struct zone {
    const char *rule, *date;
} zones[] = {
    {"ACST-9:30ACDT,M10.1.0,M4.1.0/3", "2023-09-30"},       /* Australia/Adelaide */
    {"<+1030>-10:30<+11>-11,M10.1.0,M4.1.0", "2023-03-31"}, /* Australia/Lord_Howe */
    {"<+0545>-5:45", "2023-09-30"},                         /* Asia/Kathmandu */
    {"CST5CDT,M3.2.0/0,M11.1.0/1", "2020-10-31"},           /* America/Havana */
    {"CET-1CEST,M3.5.0,M10.5.0/3", "2024-03-30"},           /* Europe/Berlin */
};

static const char *const models[] = {"NVIDIA H100", "NVIDIA A100"};

/* What a job really had. */
struct run {
    struct job_label label;
    int node;
    unsigned devices;
    usec_t start, end;
};

static const struct zone *zone;
static uint64_t seed;
static ARRAY(struct run) runs;
static struct config config;
static struct viewer viewer;

static int ask_for(struct store *store, const char *path, const char *query, json_t **answer,
                   struct error *err)
{
    struct source source = {store, &config, "n1", &viewer, .entitled = false};

    return queries_answer(&source, path, query, answer, err);
}

static PRINTF_LIKE(2, 3) json_t *report(struct store *store, const char *format, ...)
{
    char query[256];
    json_t *answer = NULL;
    va_list args;

    va_start(args, format);
    vsnprintf(query, sizeof(query), format, args);
    va_end(args);
    CHECKED(ask_for(store, "/api/v1/report", query, &answer, &err) == 200 ? 0 : -1);
    return answer;
}

static void set_price(const char *title, const char *price)
{
    CHECKED(config_set(&config, title, "gpu_hour", price, &err));
}

static void name_devices(struct node *node, const char *first, const char *second)
{
    for (int i = 0; i < DEVICES; i++) {
        struct device *device = node->ledger->devices.at[i];

        TEXT_COPY(device->name, i ? second : first);
        device->memory_total = 80 * GIB;
        device->dirty = true;
    }
    commit(node);
}

static usec_t midnight(int night)
{
    usec_t time;

    CHECKED(time_parse(zone->date, 0, &time, &err));
    while (night-- > 0)
        time = calendar_next(time, CALENDAR_DAY);
    return time;
}

static int set_up_site(void **state)
{
    struct cluster *cluster;

    set_up(state);
    cluster = *state;
    array_free(&runs);
    viewer = (struct viewer){.sees_all = true};
    config_defaults(&config);
    set_price("prices", "1.5");
    set_price("prices model H100", "4");
    for (int i = 0; i < NODES; i++) {
        boot_empty(&cluster->nodes[i], midnight(0) - 2 * HOUR);
        name_devices(&cluster->nodes[i], models[0], models[1]);
    }
    return 0;
}

#define SITE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up_site, tear_down)

static usec_t wall_of(const struct node *node)
{
    return node->now + node->ledger->skew;
}

static struct job *begin_on(struct node *node, const char *user, unsigned devices)
{
    char id[32];

    snprintf(id, sizeof(id), "%s-%d", node->name, (int)node->ledger->last_job);

    struct job *job = new_job(node->ledger, SCHEDULER_BEGIN, id, node->now);
    TEXT_COPY(job->label.user, user);
    for (int i = 0; i < DEVICES; i++) {
        if (devices >> i & 1) {
            ledger_hold(node->ledger, node->ledger->devices.at[i], job);
            ledger_arrive(node->ledger, node->ledger->devices.at[i], job->key, node->now);
            job_need_gpu(job, i + 1)->peak_memory = GIB;
        }
    }
    return job;
}

static void begin_any(struct cluster *cluster, int node)
{
    static const char *const texts[] = {"", "=a,\"b\"", "\xc3\xa9\\\t"};
    struct node *on = &cluster->nodes[node];
    unsigned devices = 1 + (unsigned)random_below(&seed, 3);
    struct job *job =
        begin_on(on, (const char *[]){"ann", "bob", "cy"}[random_below(&seed, 3)], devices);

    TEXT_COPY(job->label.account, texts[random_below(&seed, 3)]);
    TEXT_COPY(job->label.partition, random_below(&seed, 2) ? "long" : "short");
    TEXT_COPY(job->label.qos, texts[random_below(&seed, 2)]);
    job->label.submit = random_below(&seed, 5) ? wall_of(on) - random_below(&seed, HOUR) : 0;
    assert_int_equal(
        array_put(&runs, ((struct run){job->label, node, devices, wall_of(on), FOREVER})), 0);
}

static void end_some(struct node *node, int one_in)
{
    ARRAY_FOREACH(job, &node->ledger->jobs) {
        if ((*job)->end != FOREVER || random_below(&seed, one_in))
            continue;
        ledger_end_job(node->ledger, *job, node->now);
        ARRAY_FOREACH(run, &runs)
            if (text_equal(run->label.id, (*job)->label.id))
                run->end = wall_of(node);
    }
}

/* Jobs come and go, and share GPUs, around each midnight. The last of them go on running. */
static void live(struct cluster *cluster)
{
    for (int night = 0; night < NIGHTS; night++) {
        for (int i = 0; i < NODES - 1; i++) {
            struct node *node = &cluster->nodes[i];

            end_some(node, 1);
            pass(node, SECOND, 0);
            node->ledger->skew = midnight(night) - random_below(&seed, 70 * MINUTE) - node->now;
            while (wall_of(node) < midnight(night) + 35 * MINUTE) {
                end_some(node, 2);
                begin_any(cluster, i);
                pass(node, SECOND + random_below(&seed, 25 * MINUTE),
                     (int)random_below(&seed, 5) * 20);
                ledger_settle(node->ledger, node->now);
                commit(node);
            }
        }
        pull(cluster, (unsigned)random_below(&seed, 8), 1 + (size_t)random_below(&seed, 20000));
    }
    catch_up(cluster);
}

static void pack_all(struct store *store)
{
    int more;

    do
        CHECKED(more = store_pack_day(store, FOREVER, &err));
    while (more);
    assert_true(count_of(store, "SELECT count(jobs) FROM ended_days") > 0);
}

static void assert_same(json_t *got, const json_t *wanted, const char *what)
{
    if (!json_equal(got, wanted))
        fail_msg("%s, %s:\ngot    %s\nwanted %s", zone->rule, what, json_dumps(got, 0),
                 json_dumps(wanted, 0));
}

/* ---- Every grouping adds up ---- */

static void assert_rows_add_up(const json_t *answer, const char *list, const char *field)
{
    const json_t *total = json_object_get(answer, "total"), *row;
    usec_t sum = 0, slack = 0;
    size_t i;

    json_array_foreach(json_object_get(answer, "rows"), i, row) {
        sum += micro(list ? json_object_get(row, list) : row, field);
        slack += strstr(field, "cost") != NULL;
    }
    if (llabs(sum - micro(list ? json_object_get(total, list) : total, field)) > slack)
        fail_msg("%s, %s: %s", zone->rule, field, json_dumps(answer, 0));
}

static void assert_adds_up(const json_t *answer, json_t *wanted)
{
    static const char shared[] = "jobs allocated_seconds billed_seconds wait_jobs wait_seconds "
                                 "wait_median_seconds wait_p95_seconds findings finding_jobs "
                                 "fits_smaller_gpu_seconds";
    bool of_devices = text_equal(field_text(answer, "priced"), "elapsed");
    json_t *total = json_object_get(answer, "total"), *value;
    const char *field;

    json_object_foreach(wanted, field, value) {
        if (of_devices && !text_in_list(shared, field))
            continue;
        if (json_is_real(value) ? fabs(field_real(total, field) - json_real_value(value)) > 1e-9
                                : !json_equal(json_object_get(total, field), value))
            assert_same(total, wanted, field_text(answer, "by"));
        if (!text_in_list("jobs outsider_stays examined_jobs utilization coverage rate "
                          "wait_median_seconds wait_p95_seconds",
                          field))
            assert_rows_add_up(answer, NULL, field);
    }
    json_object_foreach(json_object_get(wanted, "findings"), field, value)
        assert_rows_add_up(answer, "findings", field);
    if (of_devices)
        assert_int_equal(micro(total, "billed_cost"), micro(wanted, "cost"));
}

static void assert_groupings_agree(struct store *store, const char *window)
{
    json_t *first = report(store, "by=user%s", window);

    for (int i = 0; i < GROUPINGS; i++) {
        char by[100] = "";
        int64_t keys = i == 0 ? ROLLUP_BY(ROLLUP_NODE + random_below(&seed, 2)) : 0;

        for (int64_t more = i == 0 ? 0 : 1 + random_below(&seed, 4); more > 0; more--)
            keys |= ROLLUP_BY(random_below(&seed, REPORT_KEYS));
        for (int key = 0; key < REPORT_KEYS; key++)
            if (keys >> key & 1)
                text_append(by, sizeof(by), "%s%s", *by ? "," : "", report_key_name(key));

        json_t *answer = report(store, "by=%s%s", by, window);
        assert_adds_up(answer, json_object_get(first, "total"));
        json_decref(answer);
    }
    json_decref(first);
}

static void assert_any_groupings_agree(struct store *store)
{
    static const char *const filters[] = {"", "&partition=long", "&user=ann&account="};

    assert_groupings_agree(store, "");
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        char window[128];
        usec_t since = midnight((int)random_below(&seed, 2)) + random_below(&seed, HOUR) - HOUR / 2;
        usec_t until =
            midnight(2 + (int)random_below(&seed, 2)) + random_below(&seed, HOUR) - HOUR / 2;

        snprintf(window, sizeof(window), "&since=%s&until=%s%s", time_format(since).text,
                 time_format(until).text, filters[i]);
        assert_groupings_agree(store, window);
    }
}

/* ---- Each row has what the jobs had ---- */

static struct word local_date(usec_t time)
{
    struct word date = time_format_local(time);

    date.text[10] = '\0';
    return date;
}

/* Minute by minute, by the C library's own calendar. */
static usec_t time_on(const struct run *run, usec_t end, const char *day)
{
    usec_t sum = 0;

    for (usec_t at = run->start, next; at < end; at = next) {
        next = min64(clock_floor(at, MINUTE) + MINUTE, end);
        sum += text_equal(local_date(at).text, day) ? next - at : 0;
    }
    return sum;
}

static usec_t assert_row_is_true(const struct cluster *cluster, const json_t *row, bool of_hub)
{
    int device = text_equal(field_text(row, "model"), models[1]);
    usec_t allocated = 0, waited = 0;
    int64_t jobs = 0;

    ARRAY_FOREACH(run, &runs) {
        if (!text_equal(run->label.user, field_text(row, "user")) ||
            !(run->devices >> device & 1) || (!of_hub && run->node != 0))
            continue;

        usec_t time = time_on(run, min64(run->end, wall_of(&cluster->nodes[run->node])),
                              field_text(row, "day"));
        allocated += time;
        jobs += time > 0;
        if (run->label.submit && (device == 0 || run->devices == 2) &&
            text_equal(local_date(run->start).text, field_text(row, "day")))
            waited += run->start - run->label.submit;
    }
    assert_int_equal(micro(row, "allocated_seconds"), allocated);
    assert_int_equal(field_integer(row, "jobs"), jobs);
    assert_int_equal(micro(row, "wait_seconds"), waited);
    assert_true(fabs(field_real(row, "cost") -
                     field_real(row, "billed_seconds") / 3600 * (device ? 1.5 : 4)) < 1e-9);
    return allocated;
}

static void assert_days_are_true(const struct cluster *cluster, struct store *store)
{
    json_t *answer = report(store, "by=day,user,model"), *row;
    usec_t left = 0;
    size_t i;

    ARRAY_FOREACH(run, &runs)
        if (store->hub || run->node == 0)
            left += (min64(run->end, wall_of(&cluster->nodes[run->node])) - run->start) *
                    (run->devices == 3 ? 2 : 1);
    json_array_foreach(json_object_get(answer, "rows"), i, row)
        left -= assert_row_is_true(cluster, row, store->hub);
    assert_int_equal(left, 0);
    json_decref(answer);
}

/* A day's row is that day's own report, and its step in the history. */
static void assert_days_are_periods(struct store *store)
{
    json_t *days = report(store, "by=day"), *history, *row, *value;
    const char *field;
    char query[100];
    size_t i;

    snprintf(query, sizeof(query), "since=%s&until=%s", time_format(midnight(0) - 20 * DAY).text,
             time_format(midnight(NIGHTS)).text);
    CHECKED(ask_for(store, "/api/v1/history", query, &history, &err) == 200 ? 0 : -1);
    json_array_foreach(json_object_get(days, "rows"), i, row) {
        json_t *own = report(store, "period=%s", field_text(row, "day"));

        json_object_foreach(row, field, value)
            if (!text_in_list("day since until cost idle_cost rate", field))
                assert_same(json_object_get(json_object_get(own, "total"), field), value, field);
        assert_string_equal(field_text(own, "until"), field_text(row, "until"));
        assert_int_equal(micro(field_find(history, "rows", "start", field_text(row, "since")),
                               "allocated_seconds"),
                         micro(row, "allocated_seconds"));
        json_decref(own);
    }
    json_decref(history);
    json_decref(days);
}

/* Rows of devices are made from less of each job than those that also have other keys. */
static void assert_devices_have_what_jobs_had(struct store *store)
{
    static const char *const fields[] = {"allocated_seconds", "billed_seconds", "wait_seconds"};
    char window[128];
    json_t *row;
    size_t i;

    snprintf(window, sizeof(window), "since=%s&until=%s", time_format(midnight(1) + MINUTE).text,
             time_format(midnight(3) - MINUTE).text);

    json_t *devices = report(store, "by=gpu&%s", window);
    json_t *jobs = report(store, "by=gpu,model&%s", window);
    assert_true(json_array_size(json_object_get(jobs, "rows")) > 1);
    json_array_foreach(json_object_get(jobs, "rows"), i, row) {
        const json_t *device = field_find(devices, "rows", "gpu", field_text(row, "gpu"));

        for (size_t f = 0; f < COUNT_OF(fields); f++)
            assert_int_equal(micro(device, fields[f]), micro(row, fields[f]));
        assert_same(json_object_get(device, "findings"), json_object_get(row, "findings"), window);
    }
    json_decref(jobs);
    json_decref(devices);
}

static void every_grouping_adds_up_to_what_the_jobs_had(void **state)
{
    struct cluster *cluster = *state;
    struct store *stores[] = {cluster->hub, cluster->nodes[0].store};

    live(cluster);

    json_t *unpacked = report(cluster->hub, "by=gpu,week,account,qos,partition,user");
    assert_true(json_object_size(json_object_get(json_object_get(unpacked, "total"), "findings")));
    pack_all(cluster->hub);

    json_t *packed = report(cluster->hub, "by=gpu,week,account,qos,partition,user");
    assert_same(packed, unpacked, "packed");
    json_decref(packed);
    json_decref(unpacked);
    for (size_t i = 0; i < COUNT_OF(stores); i++) {
        assert_any_groupings_agree(stores[i]);
        assert_days_are_true(cluster, stores[i]);
        assert_devices_have_what_jobs_had(stores[i]);
        while (store_prune(stores[i], midnight(NIGHTS), 0, NULL) > 0)
            continue;
        assert_groupings_agree(stores[i], "");
        assert_days_are_true(cluster, stores[i]);
        assert_days_are_periods(stores[i]);
    }
}

/* ---- Single cases ---- */

static const json_t *row_at(const json_t *answer, size_t place)
{
    return json_array_get(json_object_get(answer, "rows"), place);
}

static void run_for(struct node *node, const char *user, usec_t wait, usec_t length, int percent)
{
    struct job *job = begin_on(node, user, 1);

    job->label.submit = wall_of(node) - wait;
    pass(node, length, percent);
    end_job(node, job);
}

static void waits_have_a_median_and_a_95th_percentile(void **state)
{
    struct cluster *cluster = *state;

    for (int i = 0; i < 40; i++)
        run_for(&cluster->nodes[0], "ann", (1 + i * 7 % 40) * MINUTE, SECOND, 100);
    for (int i = 0; i < 3; i++)
        run_for(&cluster->nodes[0], "bob", 0, SECOND, 100);

    json_t *answer = report(cluster->nodes[0].store, "by=user");
    assert_int_equal(micro(row_at(answer, 0), "wait_seconds"), 820 * MINUTE);
    assert_int_equal(micro(row_at(answer, 0), "wait_median_seconds"), 41 * MINUTE / 2);
    assert_int_equal(micro(row_at(answer, 0), "wait_p95_seconds"), 38 * MINUTE);
    assert_true(json_is_real(json_object_get(row_at(answer, 1), "wait_p95_seconds")));
    assert_int_equal(micro(json_object_get(answer, "total"), "wait_median_seconds"), 19 * MINUTE);
    json_decref(answer);
}

static void work_that_would_fit_a_smaller_gpu_is_cut_at_midnight(void **state)
{
    struct cluster *cluster = *state;
    struct node *node = &cluster->nodes[0];

    node->ledger->skew = midnight(0) - 10 * MINUTE - node->now;
    run_for(node, "ann", 0, 30 * MINUTE, 20);
    run_for(node, "ann", 0, 30 * MINUTE, 100);

    json_t *answer = report(node->store, "by=day");
    const json_t *total = json_object_get(answer, "total");
    assert_int_equal(micro(row_at(answer, 0), "fits_smaller_gpu_seconds"), 10 * MINUTE);
    assert_int_equal(micro(row_at(answer, 1), "fits_smaller_gpu_seconds"), 20 * MINUTE);
    assert_int_equal(field_integer(json_object_get(total, "finding_jobs"), "oversized_gpu"), 1);
    assert_int_equal(field_integer(total, "examined_jobs"), 2);
    json_decref(answer);
}

static void sharers_are_charged_and_ranked_for_one_gpu(void **state)
{
    struct cluster *cluster = *state;
    struct node *n = cluster->nodes;

    for (int i = 0; i < 64; i++)
        begin_on(&n[0], "many", 1);
    pass(&n[0], 10 * MINUTE, 0);
    run_for(&n[1], "one", 0, 20 * MINUTE, 0);
    catch_up(cluster);

    json_t *answer = report(cluster->hub, "by=user");
    const json_t *many = row_at(answer, 1);
    assert_string_equal(field_text(many, "user"), "many");
    assert_int_equal(micro(many, "allocated_seconds"), 640 * MINUTE);
    assert_int_equal(micro(many, "billed_seconds"), 10 * MINUTE);
    assert_int_equal(micro(many, "idle_cost"), 666667);
    assert_in_range(micro(json_object_get(many, "findings"), "unused_gpus"), 10 * MINUTE - 64,
                    10 * MINUTE + 64);
    json_decref(answer);
}

static void a_model_without_a_price_has_no_cost_and_nor_has_the_total(void **state)
{
    struct cluster *cluster = *state;
    struct node *node = &cluster->nodes[0];

    config.prices.gpu_hour = CONFIG_NO_PRICE;
    begin_on(node, "ann", 3);
    pass(node, 15 * MINUTE, 50);

    json_t *answer = report(node->store, "by=model");
    assert_int_equal(micro(field_find(answer, "rows", "model", models[0]), "cost"), 1000000);
    assert_true(
        json_is_null(json_object_get(field_find(answer, "rows", "model", models[1]), "cost")));
    assert_true(json_is_null(json_object_get(json_object_get(answer, "total"), "cost")));
    json_decref(answer);
    answer = report(node->store, "by=user&gpu_hour_price=10");
    assert_int_equal(micro(row_at(answer, 0), "cost"), 5000000);
    json_decref(answer);
}

static void what_a_hub_learns_late_moves_in_its_sums_and_packs(void **state)
{
    struct cluster *cluster = *state;
    struct node *node = &cluster->nodes[0];
    struct job *job = begin_on(node, "ann", 1);

    name_devices(node, "", "");
    pass(node, 5 * MINUTE, 50);
    end_job(node, job);
    catch_up(cluster);
    pack_all(cluster->hub);
    name_devices(node, models[0], models[1]);
    catch_up(cluster);
    TEXT_COPY(job->label.partition, "long");
    job->label.submit = job->start_wall - HOUR;
    ledger_touch_job(node->ledger, job);
    commit(node);
    catch_up(cluster);

    json_t *got = report(cluster->hub, "by=model,partition");
    json_t *wanted = report(node->store, "by=model,partition");
    assert_int_equal(micro(row_at(wanted, 0), "wait_seconds"), HOUR);
    assert_same(got, wanted, "late");
    json_decref(got);
    json_decref(wanted);
}

static void a_hub_makes_its_sums_again_after_a_migration(void **state)
{
    struct cluster *cluster = *state;
    json_t *answer;

    live(cluster);

    json_t *before = report(cluster->hub, "by=day,user,model,partition");
    int64_t ended = count_of(cluster->hub, "SELECT sum(ended) FROM user_days");
    db_script(cluster->hub,
              "DELETE FROM user_minutes; DELETE FROM user_hours; DELETE FROM user_days; "
              "DELETE FROM account_minutes; DELETE FROM account_hours; DELETE FROM account_days; "
              "DELETE FROM ended_days; UPDATE ledger SET unsummed_us = 0");
    assert_int_equal(ask_for(cluster->hub, "/api/v1/report", "", &answer, &(struct error){""}),
                     500);
    sums_make_missing(cluster->hub);
    assert_same(answer = report(cluster->hub, "by=day,user,model,partition"), before, "made again");
    assert_int_equal(count_of(cluster->hub, "SELECT sum(ended) FROM user_days"), ended);
    assert_groupings_agree(cluster->hub, "");
    json_decref(answer);
    json_decref(before);
}

static void a_forgotten_user_leaves_the_packs(void **state)
{
    struct cluster *cluster = *state;
    struct forgetting order;

    run_for(&cluster->nodes[0], "annabel", MINUTE, MINUTE, 50);
    catch_up(cluster);
    pack_all(cluster->hub);
    assert_true(
        count_of(cluster->hub, "SELECT count(*) FROM ended_days WHERE jobs LIKE '%annabel%'"));
    CHECKED(forgetting_make(&order, "annabel", T0, &err));
    CHECKED(store_forget_user(cluster->hub, "annabel", &order, &err));
    assert_false(
        count_of(cluster->hub, "SELECT count(*) FROM ended_days WHERE jobs LIKE '%annabel%'"));
}

static void on_a_private_site_a_user_gets_only_their_own_rows(void **state)
{
    static const char *const groupings[] = {"account", "day", "model,qos", "node,week", "gpu,user"};
    struct cluster *cluster = *state;
    struct store *stores[] = {cluster->hub, cluster->nodes[0].store};
    json_t *answer;

    live(cluster);
    pack_all(cluster->hub);
    for (size_t i = 0; i < 2 * COUNT_OF(groupings); i++) {
        viewer = (struct viewer){.sees_all = true};

        json_t *own = report(stores[i % 2], "by=%s&user=ann", groupings[i / 2]);
        viewer = (struct viewer){true, 1000, .name = "ann"};
        assert_same(answer = report(stores[i % 2], "by=%s", groupings[i / 2]), own, "private");
        json_decref(answer);
        json_decref(own);
    }
    assert_int_equal(ask_for(cluster->hub, "/api/v1/report", "by=node&user=bob&format=csv", &answer,
                             &(struct error){""}),
                     403);
    answer = report(cluster->hub, "by=gpu");
    assert_true(micro(row_at(answer, 0), "elapsed_seconds") > 0);
    assert_true(json_is_null(json_object_get(row_at(answer, 0), "findings")));
    assert_true(json_is_null(json_object_get(json_object_get(answer, "total"), "wait_seconds")));
    json_decref(answer);
}

static void csv_is_ready_for_a_finance_office(void **state)
{
    struct cluster *cluster = *state;
    struct node *node = &cluster->nodes[0];

    TEXT_COPY(config.prices.currency, "EUR");
    node->ledger->skew = midnight(0) + HOUR - node->now;
    run_for(node, "=cmd()", MINUTE, 10 * MINUTE, 100);

    json_t *csv = report(node->store, "by=user,model&period=2023-09&format=csv");
    const char *text = json_string_value(csv);
    assert_contains(text, "user,model,jobs,allocated_seconds,busy_seconds,");
    assert_contains(text, ",suspended_seconds,period,period_start,period_end,priced,hours,rate,"
                          "currency,amount,idle_amount,energy_amount,");
    assert_contains(text, "\n'=cmd(),NVIDIA H100,1,600,600,");
    assert_contains(text, ",2023-09,2023-09-01 00:00:00,2023-10-01 00:00:00,billed,0.1667,4,EUR,"
                          "0.67,0.00,,600,");
    json_decref(csv);
}

static void bad_questions_are_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        {"by=user,colour", "'colour' is not"},
        {"by=day,day", "'day' is given twice"},
        {"by=", "'' is not"},
        {"period=2026-13", "'2026-13' is not a period"},
        {"period=2026&since=1d", "cannot go with"},
        {"format=xml", "'xml' is not"},
        {"by=day", "the books begin on 1990-"},
    };
    struct cluster *cluster = *state;
    struct node *node = &cluster->nodes[0];
    struct error err;
    json_t *answer;

    run_for(node, "ann", 0, MINUTE, 50);
    node->ledger->skew = 20 * 366 * DAY - node->now;
    run_for(node, "ann", 0, MINUTE, 50);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(ask_for(node->store, "/api/v1/report", cases[i][0], &answer, &err), 400);
        assert_contains(err.text, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest in_each_zone[] = {
        SITE_TEST(every_grouping_adds_up_to_what_the_jobs_had),
    };
    const struct CMUnitTest in_the_first[] = {
        SITE_TEST(waits_have_a_median_and_a_95th_percentile),
        SITE_TEST(work_that_would_fit_a_smaller_gpu_is_cut_at_midnight),
        SITE_TEST(sharers_are_charged_and_ranked_for_one_gpu),
        SITE_TEST(a_model_without_a_price_has_no_cost_and_nor_has_the_total),
        SITE_TEST(what_a_hub_learns_late_moves_in_its_sums_and_packs),
        SITE_TEST(a_hub_makes_its_sums_again_after_a_migration),
        SITE_TEST(a_forgotten_user_leaves_the_packs),
        SITE_TEST(on_a_private_site_a_user_gets_only_their_own_rows),
        SITE_TEST(csv_is_ready_for_a_finance_office),
        SITE_TEST(bad_questions_are_refused_by_name),
    };
    int64_t seeds =
        integer_or(text_or_empty(getenv("GPUTALLY_SEEDS")), 1, 1000000, COUNT_OF(zones));
    int failed = 0;

    for (int64_t i = seeds; i-- > 0;) {
        zone = &zones[i % (int64_t)COUNT_OF(zones)];
        setenv("TZ", zone->rule, 1);
        tzset();
        seed = (uint64_t)i;
        failed += cmocka_run_group_tests_name(zone->rule, in_each_zone, NULL, NULL);
    }
    failed += cmocka_run_group_tests(in_the_first, NULL, NULL);
    array_free(&runs);
    return failed;
}
