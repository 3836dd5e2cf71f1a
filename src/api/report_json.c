#include "api/report.h"
#include "util/text.h"

#define MILLIJOULES_IN_KWH 3.6e9

/* ---- Money ---- */

struct money {
    double amount;
    bool known;
};

/* Of the time at `offset` in each of the row's charges. It is unknown if any of that has no price.
 */
static struct money money_for(const struct report *report, const struct rollup_row *row,
                              size_t offset)
{
    bool known = report->gpu_hour >= 0 || report->by_model;
    long double sum = 0;

    for (size_t i = 0; i < row->charges.count; i++) {
        usec_t time = *(const usec_t *)((const char *)&row->charges.at[i] + offset);
        double price = report->rollup.prices.at[i];

        known &= price >= 0 || time == 0;
        sum += (long double)time * (price > 0 ? price : 0);
    }
    return (struct money){(double)(sum / HOUR), known};
}

#define MONEY_FOR(report, row, time) money_for(report, row, offsetof(struct rollup_charge, time))

static json_t *money_json(struct money money, bool known)
{
    return known && money.known ? json_real(money.amount) : json_null();
}

static json_t *price_json(double price)
{
    return price >= 0 ? json_real(price) : json_null();
}

static struct rollup_charge whole_charge(const struct rollup_row *row)
{
    struct rollup_charge sum = {0};

    ARRAY_FOREACH(charge, &row->charges)
        rollup_charge_add(&sum, charge, 1);
    return sum;
}

/* Its one price, or the mean of several. */
static json_t *rate_json(const struct report *report, const struct rollup_row *row,
                         struct money cost, usec_t time)
{
    double only = report->by_model ? UNKNOWN : report->gpu_hour;
    int prices = 0;

    for (size_t i = 0; i < row->charges.count; i++) {
        if ((report->rollup.with_devices ? row->charges.at[i].elapsed
                                         : row->charges.at[i].billed)) {
            only = report->rollup.prices.at[i];
            prices++;
        }
    }
    return prices > 1
               ? money_json((struct money){cost.amount * HOUR / (double)time, cost.known}, time > 0)
               : price_json(only);
}

static void set_costs(struct object *object, const struct report *report,
                      const struct rollup_row *row, bool idle_known, int64_t energy, usec_t metered)
{
    bool of_devices = report->rollup.with_devices;
    struct money cost =
        of_devices ? MONEY_FOR(report, row, elapsed) : MONEY_FOR(report, row, billed);
    struct money idle =
        of_devices ? MONEY_FOR(report, row, elapsed_idle) : MONEY_FOR(report, row, billed_idle);
    struct money power = {(double)energy / MILLIJOULES_IN_KWH * report->kwh, report->kwh >= 0};
    struct rollup_charge charge = whole_charge(row);

    object_set(object, "energy_joules", json_joules(energy, metered > 0));
    if (of_devices) {
        object_set(object, "billed_cost", money_json(MONEY_FOR(report, row, billed), true));
        object_set(object, "capacity_seconds", json_seconds(charge.elapsed, true));
    }
    object_set(object, "rate",
               rate_json(report, row, cost, of_devices ? charge.elapsed : charge.billed));
    object_set(object, "cost", money_json(cost, true));
    object_set(object, "idle_cost", money_json(idle, idle_known));
    object_set(object, "energy_cost", money_json(power, metered > 0));
}

/* ---- A row's parts ---- */

static void set_gpu(struct object *object, const struct rollup_device *device)
{
    object_set(object, "gpu", json_text(device->uuid));
    object_set(object, "uuid", json_text(device->uuid));
    object_set(object, "node", json_text(device->node));
    object_set(object, "index", json_count(device->index, UNKNOWN));
    object_set(object, "instance", json_count(device->instance, UNKNOWN));
    object_set(object, "name", json_text(device->model));
}

/* A row's own window is the part of its day, week or month that is in the report's. */
static void set_time_keys(struct object *object, const struct report *report, int bin)
{
    usec_t within = max64(report->rollup.edges.at[bin], report->first);
    usec_t since = report->since, until = report->until;

    for (int key = REPORT_DAY; key < REPORT_KEYS; key++) {
        if (!(report->keys.set & ROLLUP_BY(key)))
            continue;
        object_set(object, report_key_name(key),
                   json_string(calendar_name(within, report_key_unit(key)).text));
        since = max64(since, calendar_floor(within, report_key_unit(key)));
        until = min64(until, calendar_next(within, report_key_unit(key)));
    }
    object_set(object, "since", json_time(since));
    object_set(object, "until", json_time(until));
}

static bool is_by_time(const struct report *report)
{
    return report->keys.set >> REPORT_DAY;
}

static void set_keys(struct object *object, const struct report *report,
                     const struct rollup_row *row)
{
    for (const int *key = report->keys.at; key < report->keys.at + report->keys.count; key++) {
        if (*key < ROLLUP_JOB_KEYS)
            object_set(object, report_key_name(*key), json_text(row->label.of[*key]));
        else if (*key == ROLLUP_MODEL)
            object_set(object, "model", json_text(row->device.model));
        else if (*key == ROLLUP_NODE)
            object_set(object, "node", json_text(row->device.node));
        else if (*key == ROLLUP_GPU)
            set_gpu(object, &row->device);
    }
}

static void set_holders(struct object *object, const struct report *report,
                        const struct rollup_row *row)
{
    const struct usage *held = &row->held, *outside = &row->outside;
    struct usage both = *held;

    usage_add(&both, outside, 1);
    object_set(object, "busy_seconds", json_seconds(held->busy, usage_is_known(held)));
    object_set(object, "idle_seconds", json_seconds(usage_idle(held), usage_is_known(held)));
    object_set(object, "billed_idle_seconds",
               json_seconds(both.billed_idle, usage_is_known(&both)));
    object_set(object, "video_seconds", json_seconds(held->video, held->video > 0));
    object_set(object, "utilization", json_ratio(held->busy, held->covered));
    object_set(object, "coverage", json_ratio(held->covered, usage_runnable(held)));
    object_set(object, "suspended_seconds", json_seconds(held->suspended, true));
    object_set(object, "unheld_busy_seconds", json_seconds(held->unheld_busy, true));
    object_set(object, "outsider_stays", json_integer(row->stays));
    object_set(object, "outsider_seconds", json_seconds(outside->allocated, true));
    object_set(object, "outsider_billed_seconds", json_seconds(outside->billed, true));
    object_set(object, "outsider_busy_seconds",
               json_seconds(outside->busy, usage_is_known(outside)));
    object_set(object, "outsider_idle_seconds",
               json_seconds(usage_idle(outside), usage_is_known(outside)));
    set_costs(object, report, row, usage_is_known(&both), both.energy, both.metered);
}

static void set_devices(struct object *object, const struct report *report,
                        const struct rollup_row *row)
{
    const struct device_time *time = &row->time;
    bool known = time->covered > 0 || time->elapsed == 0;

    if (!rollup_is_by(&report->rollup, ROLLUP_GPU) || row == &report->rollup.total)
        object_set(object, "gpus", json_integer(row->gpus));
    object_set(object, "elapsed_seconds", json_seconds(time->elapsed, true));
    object_set(object, "covered_seconds", json_seconds(time->covered, true));
    object_set(object, "gap_seconds", json_seconds(time->gap, true));
    object_set(object, "held_seconds", json_seconds(time->held, true));
    object_set(object, "busy_seconds", json_seconds(time->busy, known));
    object_set(object, "idle_seconds",
               json_seconds(time->covered - time->busy - time->video, known));
    object_set(object, "video_seconds", json_seconds(time->video, time->video > 0));
    object_set(object, "job_busy_seconds", json_seconds(time->job_busy, known));
    object_set(object, "outsider_busy_seconds", json_seconds(time->outsider_busy, known));
    object_set(object, "unattributed_busy_seconds", json_seconds(time->unattributed_busy, known));
    object_set(object, "utilization", json_ratio(time->busy, time->covered));
    set_costs(object, report, row, known, time->energy, time->metered);
}

static void set_waits(struct object *object, struct rollup_row *row)
{
    bool known = row->waits.count > 0;
    struct rollup_waits waits = known ? rollup_waits(row) : (struct rollup_waits){0};

    object_set(object, "wait_jobs", json_integer((json_int_t)row->waits.count));
    object_set(object, "wait_seconds", json_seconds(waits.sum, known));
    object_set(object, "wait_median_seconds", json_seconds(waits.median, known));
    object_set(object, "wait_p95_seconds", json_seconds(waits.p95, known));
}

/* By kind, the highest first. */
static json_t *kinds_json(const int64_t amounts[FINDING_KINDS], bool of_time)
{
    struct object object = object_new();

    for (unsigned done = 0;;) {
        int best = -1;

        for (int kind = 0; kind < FINDING_KINDS; kind++)
            if (!(done >> kind & 1) && amounts[kind] > (best < 0 ? 0 : amounts[best]))
                best = kind;
        if (best < 0)
            return object_done(&object);
        done |= 1u << best;
        object_set(&object, finding_name(best),
                   of_time ? json_seconds(amounts[best], true) : json_integer(amounts[best]));
    }
}

static void set_findings(struct object *object, const struct rollup_row *row, bool with_jobs)
{
    bool known = with_jobs && (row->examined > 0 || row->jobs == 0);

    object_set(object, "findings", known ? kinds_json(row->finding_costs, true) : json_null());
    object_set(object, "fits_smaller_gpu_seconds", json_seconds(row->oversized, known));
}

static struct object row_object(const struct report *report, struct rollup_row *row)
{
    const struct rollup *rollup = &report->rollup;
    struct object object = object_new();

    if (row != &rollup->total)
        set_keys(&object, report, row);
    if (row != &rollup->total && is_by_time(report))
        set_time_keys(&object, report, row->bin);
    object_set(&object, "jobs", rollup->with_jobs ? json_integer(row->jobs) : json_null());
    object_set(&object, "allocated_seconds", json_seconds(row->held.allocated, true));
    object_set(&object, "billed_seconds",
               json_seconds(row->held.billed + row->outside.billed, true));
    (rollup->with_devices ? set_devices : set_holders)(&object, report, row);
    set_waits(&object, row);
    set_findings(&object, row, rollup->with_jobs);
    return object;
}

static json_t *total_json(struct report *report)
{
    struct rollup_row *total = &report->rollup.total;
    struct object object = row_object(report, total);
    bool known = report->rollup.with_jobs;

    object_set(&object, "examined_jobs", known ? json_integer(total->examined) : json_null());
    object_set(&object, "finding_jobs",
               known ? kinds_json(report->rollup.finding_jobs, false) : json_null());
    return object_done(&object);
}

/* ---- The whole ---- */

/* In the order of time, and then the most idle time first. */
static int by_waste(const void *a, const void *b)
{
    const struct rollup_row *x = a, *y = b;
    const char *const texts[][2] = {{x->device.node, y->device.node},
                                    {x->device.uuid, y->device.uuid},
                                    {x->device.model, y->device.model}};
    int order = x->bin != y->bin ? x->bin - y->bin : compare64(&y->waste, &x->waste);

    for (int key = 0; order == 0 && key < ROLLUP_JOB_KEYS; key++)
        order = strcmp(x->label.of[key], y->label.of[key]);
    for (size_t i = 0; order == 0 && i < COUNT_OF(texts); i++)
        order = strcmp(texts[i][0], texts[i][1]);
    return order ? order : compare64(&x->device.index, &y->device.index);
}

json_t *report_json(struct report *report)
{
    struct rollup *rollup = &report->rollup;
    struct object object = object_new();
    json_t *rows = json_array();
    char by[REPORT_KEYS * sizeof(",partition")] = "";

    ARRAY_FOREACH(row, &rollup->rows)
        row->waste =
            rollup->with_devices ? whole_charge(row).elapsed_idle : whole_charge(row).billed_idle;
    if (rollup->rows.count > 0)
        qsort(rollup->rows.at, rollup->rows.count, sizeof(*rollup->rows.at), by_waste);
    ARRAY_FOREACH(row, &rollup->rows) {
        struct object fields = row_object(report, row);

        array_add(&rows, object_done(&fields));
    }
    for (int i = 0; i < report->keys.count; i++)
        text_append(by, sizeof(by), "%s%s", i ? "," : "", report_key_name(report->keys.at[i]));
    object_set(&object, "by", json_string(by));
    object_set(&object, "period", json_text(report->period.text));
    object_set(&object, "since", json_time_or_never(report->since));
    object_set(&object, "until", json_time(report->until));
    object_set(&object, "priced", json_string(rollup->with_devices ? "elapsed" : "billed"));
    object_set(&object, "gpu_hour_price", price_json(report->gpu_hour));
    object_set(&object, "prices_by_model", json_boolean(report->by_model));
    object_set(&object, "kwh_price", price_json(report->kwh));
    object_set(&object, "currency", json_text(report->currency));
    object_set(&object, "user", json_text(rollup->user));
    object_set(&object, "account", json_text(rollup->account));
    object_set(&object, "partition", json_text(rollup->partition));
    object_set(&object, "rows", rows);
    object_set(&object, "total", total_json(report));
    return object_done(&object);
}
