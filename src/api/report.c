/* Totals over a window, by any combination of keys: reading the question, and cutting the window.
 */
#include "api/report.h"

#include "api/queries.h"
#include "util/config_sections.h"
#include "util/text.h"

/* Of days, weeks or months: over ten years of days. */
#define MOST_BINS 4000

#define OF_DEVICES (ROLLUP_BY(ROLLUP_NODE) | ROLLUP_BY(ROLLUP_GPU))
#define OF_TIME    (ROLLUP_BY(REPORT_DAY) | ROLLUP_BY(REPORT_WEEK) | ROLLUP_BY(REPORT_MONTH))

static double price_in_config(const char *model, const void *config)
{
    return sections_gpu_price(config, model);
}

static double one_price(const char *model, const void *price)
{
    (void)model;
    return *(const double *)price;
}

/* A price in the query is for every model. */
static int read_prices(const struct config *config, const struct evkeyvalq *parameters,
                       struct report *report, struct error *err)
{
    for (int i = 0; i < config->sections.count && !parameters_text(parameters, "gpu_hour_price");
         i++)
        report->by_model |= section_is_under(&config->sections.at[i], "prices");
    report->rollup.price_of = report->by_model ? price_in_config : one_price;
    report->rollup.price_arg = report->by_model ? (const void *)config : &report->gpu_hour;
    report->gpu_hour = config->prices.gpu_hour;
    report->kwh = config->prices.kwh;
    report->currency = config->prices.currency;
    return parameters_decimal(parameters, "gpu_hour_price", &report->gpu_hour, err) < 0
               ? -1
               : parameters_decimal(parameters, "kwh_price", &report->kwh, err);
}

static int read_window(const struct evkeyvalq *parameters, struct report *report,
                       struct window *window, struct error *err)
{
    const char *text = parameters_text(parameters, "period");
    struct period period;

    if (!text)
        return parameters_window(parameters, window, err);
    if (parameters_text(parameters, "since") || parameters_text(parameters, "until"))
        return error_set(err, "period: it cannot go with since or until");
    if (period_parse(text, clock_wall(), &period, err) < 0)
        return error_set(err, "period: %s", err->text);
    *window = (struct window){max64(period.since, 0), period.until};
    report->period = calendar_name(period.since, period.unit);
    return 0;
}

/* By node or GPU alone, a report is of the devices themselves, whose sums name nobody. */
static int read_scope(const struct source *source, const struct evkeyvalq *parameters,
                      struct report *report, struct audience *audience, struct error *err)
{
    const char *user = parameters_text(parameters, "user"), *by = parameters_text(parameters, "by");
    struct rollup *rollup = &report->rollup;

    if (report_keys_parse(by ? by : "user", &report->keys, err) < 0)
        return error_status(err, 400, "by: %s", err->text);

    int status = query_audience(source, user, audience, err);
    rollup->keys = report->keys.set & ~OF_TIME;
    rollup->node = source->node;
    rollup->account = parameters_text(parameters, "account");
    rollup->partition = parameters_text(parameters, "partition");
    rollup->with_devices =
        !(report->keys.set & ~OF_DEVICES) && !user && !rollup->account && !rollup->partition;
    rollup->only_held_time = rollup->with_devices;
    rollup->with_jobs = !rollup->with_devices || !audience->only.name;
    rollup->user = rollup->with_devices ? NULL : audience->only.name;
    rollup->user_number = audience->only.number;
    return status;
}

static usec_t next_edge(const struct report_keys *keys, usec_t after)
{
    usec_t next = FOREVER;

    for (int key = REPORT_DAY; key < REPORT_KEYS; key++)
        if (keys->set & ROLLUP_BY(key))
            next = min64(next, calendar_next(after, report_key_unit(key)));
    return next;
}

/* Time before the first job and after the last is not cut, but joins the nearest bin. */
static int cut_window(struct store *store, struct report *report, struct error *err)
{
    edge_list *edges = &report->rollup.edges;
    struct window extent = {0, FOREVER};

    if (report->keys.set & OF_TIME && store_extent(store, &extent, err) < 0)
        return 500;
    report->first = max64(report->since, min64(extent.since, report->until - 1));
    report->last = min64(report->until, max64(extent.until, report->first + 1));

    bool short_of_memory = array_put(edges, report->since) < 0;
    for (usec_t at = report->first; (at = next_edge(&report->keys, at)) < report->last;) {
        if (edges->count == MOST_BINS)
            return error_status(err, 400,
                                "the window has more than the limit of %d days, weeks or months: "
                                "the books begin on %s",
                                MOST_BINS, calendar_name(extent.since, CALENDAR_DAY).text);
        short_of_memory |= array_put(edges, at) < 0;
    }
    if (short_of_memory || array_put(edges, report->until) < 0)
        return error_status(err, 500, "out of memory");
    return 200;
}

static int make(const struct source *source, struct report *report, struct window window,
                json_t **answer, struct error *err)
{
    if (store_fit_window(source->store, &window, err) < 0)
        return 500;
    report->since = window.since;
    report->until = max64(window.since, window.until);

    int status = cut_window(source->store, report, err);
    if (status != 200)
        return status;
    if (store_rollup(source->store, &report->rollup, err) < 0)
        return report->rollup.too_large ? 400 : 500;
    return (*answer = json_or_error(report_json(report), err)) ? 200 : 500;
}

/* CSV has no place to say that the latest figures are missing. */
static int turn_to_csv(const struct source *source, json_t **answer, struct error *err)
{
    char *text = NULL;
    size_t size;
    FILE *out = *text_or_empty(source->ledger_problem) ? NULL : open_memstream(&text, &size);

    if (out)
        report_print_csv(out, *answer);
    json_decref(*answer);
    *answer = out && (ferror(out) | fclose(out)) == 0 ? json_stringn(text, size) : NULL;
    free(text);
    return json_or_error(*answer, err) ? 200 : 500;
}

int query_report(const struct source *source, const struct evkeyvalq *parameters, json_t **answer,
                 struct error *err)
{
    struct report report = {0};
    struct audience audience;
    struct window window;
    bool as_csv = false;

    if (parameters_format(parameters, &as_csv, err) < 0 ||
        read_window(parameters, &report, &window, err) < 0 ||
        read_prices(source->config, parameters, &report, err) < 0)
        return 400;

    int status = read_scope(source, parameters, &report, &audience, err);
    if (status == 200)
        status = make(source, &report, window, answer, err);
    rollup_release(&report.rollup);
    return status == 200 && as_csv ? turn_to_csv(source, answer, err) : status;
}
