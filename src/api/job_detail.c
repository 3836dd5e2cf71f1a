/* One job in detail: a part of its timeline, or its series as CSV. */
#include <math.h>
#include <stdio.h>

#include "api/job_now.h"
#include "api/queries.h"
#include "core/cutting.h"
#include "core/evidence.h"
#include "store/job_rows.h"
#include "util/csv.h"
#include "util/field.h"

#define SERIES_COLUMNS                                                                             \
    "time,node,gpu,utilization,memory_bytes,power_watts,power_limit_watts,cpu_cores"
#define MORE_COLUMNS ",state,sm_activity,idle_watts"

struct detail {
    const struct source *source;
    struct window window;
    bool as_csv;
    int status;
    json_t *answer;
    struct error *err;
};

static bool read_rows(struct detail *detail, const struct stored_job *stored, struct window window,
                      usec_t minutes_from, job_row_list *rows)
{
    if (store_read_job_rows(detail->source->store, stored, window, minutes_from, rows))
        return true;
    detail->status = error_status(detail->err, 400,
                                  "that time has more than %d rows of the job; ask for a part of "
                                  "it, with since and until",
                                  MOST_JOB_ROWS);
    return false;
}

/* ---- The series ---- */

static void print_figure(FILE *out, double value, int digits)
{
    if (value < 0)
        fputc(',', out);
    else
        fprintf(out, ",%.*g", digits, value);
}

static void print_piece(FILE *out, const struct source *source, const struct job *job,
                        const struct device *device, const struct row_piece *piece, bool more)
{
    const struct job_gpu *gpu = job_find_gpu(job, piece->gpu);

    fprintf(out, "%s,", time_format(piece->time).text);
    csv_print_text(out, *device->node ? device->node : source->node);
    fputc(',', out);
    csv_print_text(out, device->index == UNKNOWN ? device->uuid : device_label(device).text);
    print_figure(out, round(1e6 * piece->figures[PIECE_USE]) / 1e6, 6);
    print_figure(out, round(piece->memory), 15);
    print_figure(out, round(10 * piece->figures[PIECE_WATTS]) / 10, 6);
    print_figure(out, device->power_limit > 0 ? (double)device->power_limit / 1000 : -1, 6);
    print_figure(out, round(1000 * piece->figures[PIECE_CORES]) / 1000, 7);
    if (more) {
        fprintf(out, ",%s", piece->suspended ? "suspended" : job->end == FOREVER ? "running" : "");
        print_figure(out, evidence_has_sms(gpu) ? (double)gpu->sm_busy / (double)gpu->profiled : -1,
                     4);
        print_figure(out, device->idle_power > 0 ? (double)device->idle_power / 1000 : -1, 6);
    }
    fputc('\n', out);
}

static json_t *series_text(const struct source *source, const struct whole *whole,
                           const piece_list *pieces)
{
    bool more = cutting_hides_evidence(whole);
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    if (!out)
        return NULL;
    fprintf(out, SERIES_COLUMNS "%s\n", more ? MORE_COLUMNS : "");
    ARRAY_FOREACH(piece, pieces)
        print_piece(out, source, whole->job, ledger_device(whole->devices, piece->gpu), piece,
                    more);

    bool failed = ferror(out);
    json_t *answer = fclose(out) != 0 || failed ? NULL : json_stringn(text, size);
    free(text);
    return answer;
}

static void export_series(struct detail *detail, const struct stored_job *stored)
{
    job_row_list rows = {0};
    piece_list pieces = {0};

    if (read_rows(detail, stored, detail->window, store_minutes_from(detail->source->store),
                  &rows) &&
        cutting_cut(&rows, &stored->whole, &pieces) == 0)
        detail->answer = series_text(detail->source, &stored->whole, &pieces);
    array_free(&pieces);
    array_free(&rows);
}

/* ---- A part of the timeline ---- */

/* In whole units of the wall clock. */
static struct axis axis_in(usec_t unit, struct window window)
{
    usec_t start = clock_floor(window.since, unit);
    usec_t units = (window.until - start + unit - 1) / unit;

    return (struct axis){start, 0, (units + SERIES_BUCKETS - 1) / SERIES_BUCKETS * unit,
                         units * unit};
}

/* Whole steps of the job's own timeline. */
static struct axis crop(struct axis axis, struct window window)
{
    usec_t until = window.until - axis.start + axis.step - 1;

    axis.skipped = min64(window.since - axis.start, max64(axis.length - 1, 0));
    axis.skipped -= axis.skipped % axis.step;
    axis.length = min64(until - until % axis.step, axis.length) - axis.skipped;
    axis.start += axis.skipped;
    return axis;
}

/* From its rows, if they show more than its own timeline does. */
static void zoom(struct detail *detail, struct stored_job *stored)
{
    struct axis own = job_json_axis(stored->whole.job);
    usec_t end = own.start + max64(own.length, whole_length(&stored->whole));
    struct window window = {max64(detail->window.since, own.start),
                            min64(detail->window.until, end)};
    struct axis axis = axis_in(MINUTE, window);
    bool by_hour = window.since < store_minutes_from(detail->source->store) || axis.step > HOUR;
    job_row_list rows = {0};

    axis = by_hour ? axis_in(HOUR, window) : axis;
    if (window.since >= window.until || axis.step >= own.step)
        axis = crop(own, window);
    else if (read_rows(detail, stored, window, by_hour ? FOREVER : 0, &rows))
        job_rows_draw(&rows, &stored->whole, axis.start, axis.step);
    array_free(&rows);
    job_now_mark(detail->source, &stored->whole);
    if (detail->status == 200)
        detail->answer = job_json_on(detail->source, stored, &axis);
}

static int visit(const struct stored_job *stored, void *arg)
{
    struct detail *detail = arg;
    struct stored_job own = *stored;

    if (detail->as_csv)
        export_series(detail, stored);
    else
        zoom(detail, &own);
    return detail->answer || detail->status != 200 ? 0 : -1;
}

static int take_timelines(json_t *job, json_t *zoomed)
{
    const char *name;
    json_t *value;

    json_object_foreach(zoomed, name, value)
        if ((strstr(name, "timeline") || text_equal(name, "gpus")) &&
            json_object_set(job, name, value) < 0)
            return -1;
    return 0;
}

static int check_window(const json_t *job, struct window window, struct error *err)
{
    usec_t start = field_time(job, "start"), end = field_time(job, "end");

    if (window.since == window.until)
        return error_set(err, "since and until are the same time");
    if (window.until <= start)
        return error_set(err, "the job did not run in that time: it began at %s",
                         time_format(start).text);
    if (end && window.since >= end)
        return error_set(err, "the job did not run in that time: it ended at %s",
                         time_format(end).text);
    return 0;
}

int query_job_in_detail(const struct source *source, const struct evkeyvalq *parameters,
                        json_t **answer, struct error *err)
{
    struct detail detail = {source, .status = 200, .err = err};
    json_t *job = *answer;
    struct job_filter filter = {.key = field_integer(job, "key"),
                                .outsiders = true,
                                .limit = 1,
                                .thresholds = &source->config->verdict};

    if (parameters_format(parameters, &detail.as_csv, err) < 0 ||
        parameters_window(parameters, &detail.window, err) < 0 ||
        check_window(job, detail.window, err) < 0)
        detail.status = 400;
    else if (!detail.as_csv && detail.window.since == 0 && detail.window.until == FOREVER)
        return 200;
    else if (store_each_job(source->store, &filter, visit, &detail, err) < 0)
        detail.status = 500;
    else if (!detail.answer && detail.status == 200)
        detail.status = error_status(err, 404, "the job has just been dropped from the ledger");

    if (detail.status == 200 && !detail.as_csv && take_timelines(job, detail.answer) < 0)
        detail.status = error_status(err, 500, "out of memory");
    *answer = detail.status != 200 ? NULL : json_incref(detail.as_csv ? detail.answer : job);
    json_decref(detail.answer);
    json_decref(job);
    return detail.status;
}
