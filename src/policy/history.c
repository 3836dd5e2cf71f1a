#include "policy/history.h"

#include <stdarg.h>
#include <stdio.h>

#include "policy/journal.h"
#include "policy/snapshot.h"
#include "store/lives.h"
#include "util/json.h"
#include "util/text.h"

#define MOST_HOLDS 500000

/* Where the minutes of a job's part on a device go. */
struct slot {
    int64_t part, device;
    size_t job, trace;
    usec_t earlier_busy; /* in all its life, less what the minutes have shown */
    usec_t busy;
    double low; /* the use below which it is wasteful */
};

struct loader {
    struct history *history;
    const struct thresholds *limits;
    ARRAY(struct slot) slots;
    int64_t job, part, parts, holds;
    bool whole; /* no part of the present job is unknown */
};

/* The number that goes with a name: `next` if the name is new, or -1 if memory is short. */
static int PRINTF_LIKE(3, 4) number_of(struct history *history, int next, const char *format, ...)
{
    char name[640];
    va_list args;

    va_start(args, format);
    vsnprintf(name, sizeof(name), format, args);
    va_end(args);
    return json_number_for(history->numbers, name, next);
}

static int user_number(struct history *history, const char *user)
{
    int number = number_of(history, history->users, "u%s", user);

    history->users += number == history->users;
    return number;
}

/* As in a round, each GPU of a node that decides for itself is a place. */
static int place_of(struct history *history, const struct stored_hold *hold)
{
    int count = (int)history->places.count, devices = (int)json_object_size(history->numbers);
    int place =
        number_of(history, count, "p%lld %s",
                  (long long)(history->books->is_node ? hold->device : hold->node), hold->model);

    if (place < 0 ||
        (place == count && (!array_push(&history->places) || !array_push(&history->sites))))
        return -1;

    struct past_place *site = &history->sites.at[place];
    history->places.at[place].total +=
        number_of(history, devices, "d%lld", (long long)hold->device) == devices;
    TEXT_COPY(site->model, hold->model);
    if (*hold->partition && !text_in_list(site->partitions, hold->partition))
        text_append(site->partitions, sizeof(site->partitions), "%s,", hold->partition);
    return place;
}

/* A bucket is idle only if nearly all of it was measured. */
static int add_series(struct trace *trace, const struct series *series, usec_t start, usec_t end,
                      double busy_from, usec_t least_busy, double low)
{
    int last = SERIES_BUCKETS - 1;
    double busy = 0;

    while (last >= 0 && series->at[last].known <= 0)
        last--;
    for (int i = 0; i <= last; i++) {
        const struct series_bucket *bucket = &series->at[i];
        usec_t from = start + i * series->width;
        usec_t to = min64(from + (i == last ? bucket->known : series->width), end);
        bool works = bucket->known > 0 && bucket->sum >= busy_from * (double)bucket->known;

        if ((busy += bucket->sum / 100) >= (double)least_busy && works)
            trace->used_at = min64(trace->used_at, from);

        double use = bucket->sum / 100 / (double)max64(bucket->known, 1);
        if ((works || bucket->known >= (to - from) / 100 * 98) &&
            segments_add(&trace->segments,
                         (struct segment){from, to, works, works && use < low, use}) < 0)
            return -1;
    }
    return 0;
}

/* As a node finds them, but from the job's timelines. */
static int add_spins(struct trace *trace, const struct stored_hold *hold,
                     const struct thresholds *limits)
{
    usec_t step = max64(hold->utilization.width, hold->power.width);
    struct phases phases = {0};

    for (usec_t from = 0; from < SERIES_BUCKETS * step; from += step) {
        double percent, watts;
        usec_t time = step;

        /* The last step has only begun. */
        while (time > step / 16 && !(series_mean(&hold->utilization, from, from + time, &percent) &&
                                     series_mean(&hold->power, from, from + time, &watts)))
            time /= 2;
        if (time <= step / 16)
            continue;
        phases_add_draw(&phases, limits,
                        (struct draw){time, (usec_t)(percent / 100 * (double)time),
                                      (int64_t)(watts * (double)time / 1000)},
                        hold->power_limit, hold->idle_power);
        if (phases.spin.time > 0 &&
            segments_add(&trace->spins,
                         (struct segment){hold->start + from, .to = hold->start + from + step}) < 0)
            return -1;
    }
    return 0;
}

static int begin_job(struct loader *loader, const struct stored_hold *hold)
{
    struct history *history = loader->history;
    const struct policy_books *books = history->books;
    struct replay_job *job = array_push(&history->jobs);

    if (!job || (job->user = user_number(history, hold->user)) < 0)
        return -1;
    job->start = hold->start;
    job->exempt = policy_exempts(&books->config->policy, hold->user, hold->account, hold->partition,
                                 hold->qos);
    job->stoppable = books->is_node ? hold->leased : !strchr(hold->alias, '+');
    loader->job = hold->job;
    loader->parts = 0;
    loader->whole = true;
    return json_array_append_new(
        history->labels,
        json_pack("{sI so so so so so}", "key", (json_int_t)hold->job, "id", json_text(hold->id),
                  "alias", json_text(hold->alias), "scheduler", json_text(hold->scheduler), "scope",
                  json_text(hold->scope), "user", json_text(hold->user)));
}

/* A reservation has no processes of its own, so its CPUs are measured only now and then. */
static int begin_part(struct loader *loader, struct replay_job *job, const struct stored_hold *hold)
{
    struct trace *cpu = array_push(&job->traces);

    if (!cpu)
        return -1;
    loader->part = hold->part;
    loader->parts++;
    loader->whole &= !hold->unknown;
    job->known = loader->whole && loader->parts >= hold->nodes;
    job->start = min64(job->start, hold->start);
    job->end = max64(job->end, hold->end);
    cpu->place = -1;
    if (add_series(cpu, &hold->cpu, hold->start, hold->end, 100 * loader->limits->cpu_idle_cores, 0,
                   0) < 0)
        return -1;

    usec_t last = cpu->segments.count ? cpu->segments.at[cpu->segments.count - 1].to : hold->start;
    return text_equal(hold->scheduler, SCHEDULER_RESERVE)
               ? segments_add(&cpu->segments, (struct segment){last, .to = hold->end})
               : 0;
}

/* A hub that has not been told its scheduler can still be asked what would have happened. */
static bool is_replayed(const struct policy_books *books, const char *scheduler)
{
    if (books->is_node || books->config->policy.scheduler[0])
        return policy_governs(books->config, books->is_node, scheduler);
    return !policy_governs(books->config, true, scheduler);
}

static int find_rules(struct history *history, struct replay_job *job, int place,
                      const struct stored_hold *hold)
{
    const struct config *config = history->books->config;
    struct section_match model = {{[SECTION_MODEL] = hold->model}};
    struct section_match match = {{[SECTION_PARTITION] = hold->partition,
                                   [SECTION_ACCOUNT] = hold->account,
                                   [SECTION_QOS] = hold->qos}};

    history->places.at[place].cap = rules_cap(config, &model);
    job->cap = rules_cap(config, &match);
    return rules_take_model(&history->rules, config, match, hold->model, &job->settings);
}

/* A short job's own timeline is finer than the minutes. */
static int add_hold(const struct stored_hold *hold, void *arg)
{
    struct loader *loader = arg;
    struct history *history = loader->history;
    struct trace *trace;

    if (!is_replayed(history->books, hold->scheduler) || ++loader->holds > MOST_HOLDS)
        return 0;
    if (hold->job != loader->job && begin_job(loader, hold) < 0)
        return -1;

    struct replay_job *job = &history->jobs.at[history->jobs.count - 1];
    if ((hold->part != loader->part && begin_part(loader, job, hold) < 0) ||
        !(trace = array_push(&job->traces)) || (trace->place = place_of(history, hold)) < 0 ||
        find_rules(history, job, trace->place, hold) < 0)
        return -1;
    trace->used_at = FOREVER;

    const struct policy_settings *settings = job->settings;
    if (add_spins(trace, hold, loader->limits) < 0)
        return -1;

    double low = settings->stop_below > 0 ? settings->stop_below : settings->warn_below;
    if (hold->utilization.width < MINUTE)
        return add_series(trace, &hold->utilization, hold->start, hold->end,
                          100 * loader->limits->idle + 0.5, loader->limits->min_busy, low);
    return array_put(&loader->slots,
                     ((struct slot){hold->part, hold->device, history->jobs.count - 1,
                                    job->traces.count - 1, hold->busy, 0, low}));
}

static int by_part(const void *left, const void *right)
{
    const struct slot *a = left, *b = right;

    if (a->part != b->part)
        return a->part < b->part ? -1 : 1;
    return (a->device > b->device) - (a->device < b->device);
}

static int add_minute(const struct stored_minute *minute, void *arg)
{
    struct loader *loader = arg;
    struct slot *slot = bsearch(&(struct slot){.part = minute->part, .device = minute->device},
                                loader->slots.at, loader->slots.count, sizeof(*slot), by_part);

    if (!slot)
        return 0;

    const struct replay_job *job = &loader->history->jobs.at[slot->job];
    struct trace *trace = &job->traces.at[slot->trace];
    bool works = (double)minute->busy > loader->limits->idle * (double)minute->covered;
    slot->earlier_busy -= minute->busy;
    if ((slot->busy += minute->busy) >= loader->limits->min_busy)
        trace->used_at = min64(trace->used_at, minute->start);
    if (!works && minute->covered < minute->allocated)
        return 0;

    double use = (double)minute->busy / (double)max64(minute->covered, 1);
    return segments_add(&trace->segments, (struct segment){max64(minute->start, job->start),
                                                           min64(minute->start + MINUTE, job->end),
                                                           works, works && use < slot->low, use});
}

/* Minutes are read past the window's end, to see which jobs went back to work. */
static int read_minutes(struct loader *loader, struct error *err)
{
    struct history *history = loader->history;
    struct window window = {FOREVER, 0};

    if (loader->slots.count == 0)
        return 0;
    ARRAY_FOREACH(slot, &loader->slots) {
        window.since = min64(window.since, history->jobs.at[slot->job].start);
        window.until = max64(window.until, history->jobs.at[slot->job].end);
    }
    window.since =
        clock_floor(max64(window.since, history->window.since - history->lookback), MINUTE);
    window.until = min64(window.until, max64(clock_wall(), history->window.until));
    qsort(loader->slots.at, loader->slots.count, sizeof(struct slot), by_part);
    if (store_each_minute(history->books->store, window, add_minute, loader, err) < 0)
        return -1;
    ARRAY_FOREACH(slot, &loader->slots)
        if (slot->earlier_busy >= loader->limits->min_busy)
            history->jobs.at[slot->job].traces.at[slot->trace].used_at = 0;
    return 0;
}

int history_read_jobs(struct history *history, struct error *err)
{
    const struct config *config = history->books->config;
    struct loader loader = {.history = history, .limits = &config->verdict};

    if (!(history->labels = json_array()) || !(history->numbers = json_object()))
        return error_memory(err);

    int result = store_each_hold(history->books->store, history->window,
                                 sections_idle_times(config).shortest, add_hold, &loader, err);
    if (result == 0 && loader.holds > MOST_HOLDS)
        result =
            error_set(err, "jobs held GPUs more than %d times in that window; give a shorter one",
                      MOST_HOLDS);
    if (result == 0)
        result = read_minutes(&loader, err);
    array_free(&loader.slots);
    return result;
}

static int reach_of(struct history *history, const char *partitions, const char *kind)
{
    int count = (int)history->reaches.count;
    int number = number_of(history, count, "r%s\n%s", partitions, kind);

    if (number != count)
        return number;

    int *places = calloc(history->places.count + 1, sizeof(*places));
    struct policy_reach *reach = places ? array_push(&history->reaches) : NULL;
    if (!reach) {
        free(places);
        return -1;
    }
    reach->places = places;
    for (size_t i = 0; i < history->sites.count; i++) {
        const struct past_place *site = &history->sites.at[i];

        if (policy_kind_fits(kind, site->model) &&
            (!*partitions || !*site->partitions || policy_lists_meet(site->partitions, partitions)))
            places[reach->count++] = (int)i;
    }
    return number;
}

int history_read_waits(struct history *history, struct error *err)
{
    struct store *journal = journal_open(history->books->state_dir, false, err);
    bool good = true;

    if (!journal)
        return -1;

    struct query *row =
        db_query(journal,
                 "SELECT user, partition_name, kind, gpus, nodes, jobs, from_us, "
                 "to_us FROM waits WHERE to_us > ? AND from_us < ? ORDER BY from_us",
                 "ii", history->window.since, history->window.until);
    while (good && db_row(journal, row)) {
        struct section_match match = {{[SECTION_PARTITION] = db_text_or_empty(row, 1)}};
        struct replay_wait wait = {
            {.user = user_number(history, db_text_or_empty(row, 0)),
             .reach = reach_of(history, db_text_or_empty(row, 1), db_text_or_empty(row, 2)),
             .gpus = (int)max64(db_int(row, 3), 1),
             .cap = rules_cap(history->books->config, &match),
             .nodes = (int)max64(db_int(row, 4), 1)},
            (int)max64(db_int(row, 5), 0),
            db_int(row, 6),
            db_int(row, 7)};

        good = wait.waiter.user >= 0 && wait.waiter.reach >= 0 &&
               array_put(&history->waits, wait) == 0;
    }

    int result = db_finish(journal, err);
    store_close(journal);
    return good ? result : error_memory(err);
}

int history_assume_waits(struct history *history, struct error *err)
{
    struct replay_wait *wait = array_push(&history->waits);

    if (!wait || (wait->waiter.reach = reach_of(history, "", "")) < 0)
        return error_memory(err);
    wait->waiter.user = history->users++;
    wait->waiter.gpus = wait->waiter.nodes = 1;
    wait->waiter.exempt = true;
    wait->to = FOREVER;
    ARRAY_FOREACH(place, &history->places)
        wait->jobs += place->total;
    return 0;
}

void history_free(struct history *history)
{
    ARRAY_FOREACH(job, &history->jobs) {
        ARRAY_FOREACH(trace, &job->traces) {
            array_free(&trace->segments);
            array_free(&trace->spins);
        }
        array_free(&job->traces);
    }
    ARRAY_FOREACH(reach, &history->reaches)
        free((void *)reach->places);
    array_free(&history->jobs);
    array_free(&history->places);
    array_free(&history->sites);
    array_free(&history->reaches);
    array_free(&history->waits);
    json_decref(history->labels);
    json_decref(history->numbers);
    rules_free(&history->rules);
}
