#include "living.h"

#include <stdio.h>

#include "core/dating.h"
#include "util/text.h"

#define SAMPLES_PER_DRAIN 36

int64_t random_below(int64_t limit)
{
    static uint64_t state = 1;

    state = state * 6364136223846793005u + 1442695040888963407u;
    return (int64_t)((state >> 16) % (uint64_t)limit);
}

static void plan_turn(const struct history *history, struct seat *seat)
{
    usec_t length = (history->last - history->first) / history->turns;
    usec_t from = history->first + seat->turn * length - seat->lead;

    seat->job = NULL;
    seat->start = seat->turn++ < history->turns
                      ? max64(from + random_below(length / 10), history->first)
                      : FOREVER;
    seat->end = max64(from + length - random_below(length / 10), history->first + 1);
    seat->percent = (int)random_below(91);
}

static void begin_job(const struct history *history, struct seat *seat)
{
    struct ledger *ledger = history->ledger;
    int user = (int)random_below(USERS);
    struct job_label label = {.scheduler = "slurm",
                              .scope = "bench",
                              .uid = 5000 + user,
                              .name = "train.sbatch",
                              .partition = "gpu",
                              .qos = "normal",
                              .nodes = 1,
                              .cpus = 8};

    snprintf(label.id, sizeof(label.id), "%lld",
             (long long)history->first_id + ledger->last_job + 1);
    snprintf(label.user, sizeof(label.user), "user%03d", user);
    snprintf(label.account, sizeof(label.account), "group%02d", user % ACCOUNTS);
    if (!(seat->job = ledger_add_job(ledger, &label, seat->start)))
        return;
    ledger_hold(ledger, seat->device, seat->job);
    ledger_arrive(ledger, seat->device, seat->job->key, seat->start);
    ARRAY_FOREACH(gpu, &seat->job->gpus) {
        gpu->peak_memory = random_below(80 * GIB);
        ledger_note_memory(ledger, seat->device, seat->job, seat->start, gpu->peak_memory);
    }
}

static void drain(const struct history *history, struct seat *seat, usec_t now)
{
    struct ledger *ledger = history->ledger;
    usec_t from = now - history->drain;
    struct steps steps = {.until = from};

    if (!seat->job && seat->start <= now)
        begin_job(history, seat);
    for (int i = 1; i <= SAMPLES_PER_DRAIN; i++) {
        usec_t at = from + history->drain * i / SAMPLES_PER_DRAIN;
        bool working = at > seat->start && at <= seat->end;

        steps_extend(&steps, at, working ? seat->percent + (int)random_below(10) : 0);
    }
    ledger_add_time(ledger, seat->device, &steps);
    if ((now - history->first) % MINUTE == 0)
        ledger_add_energy(ledger, seat->device, now - MINUTE, now,
                          (60 + (seat->job ? 3 * seat->percent : 0)) * (MINUTE / MSEC));
    if (!seat->job)
        return;
    levels_note_host(ledger, seat->job, now, 3 * (now - seat->start), 24 * GIB);
    if (seat->end <= now) {
        ledger_end_job(ledger, seat->job, seat->end);
        plan_turn(history, seat);
    }
}

/* The daemon also commits after each drain, which stores the same rows sooner. */
int living_minute(struct history *history, usec_t end, struct error *err)
{
    struct store_clock clock = {.boot_id = "bench", .book = end, .wall = end};
    int more = (end - history->first) % HOUR == 0;

    for (usec_t now = end - MINUTE + history->drain; now <= end; now += history->drain) {
        ARRAY_FOREACH(seat, &history->seats)
            drain(history, seat, now);
        ledger_book(history->ledger);
    }
    ledger_settle(history->ledger, end);
    if (store_save(history->store, history->ledger, &clock, STORE_BOOKINGS, err) < 0)
        return -1;
    while (more > 0)
        more = store_prune(history->store, end - history->config.node.keep_minutes,
                           max64(end - history->config.node.keep_jobs, 0), err);
    return more;
}

int living_add_gpu(struct history *history, const char *uuid, usec_t lead, struct error *err)
{
    struct seat *seat = array_push(&history->seats);

    if (!seat || !(seat->device = ledger_add_device(history->ledger, history->first)))
        return error_memory(err);
    TEXT_COPY(seat->device->uuid, uuid);
    seat->lead = lead;
    seat->device->index = seat->device->key - 1;
    seat->device->memory_total = 80 * GIB;
    seat->device->power_limit = 400000;
    plan_turn(history, seat);
    return 0;
}

int living_open(struct history *history, const char *path, struct error *err)
{
    struct store_clock clock;

    config_defaults(&history->config);
    if (!(history->store = store_open(path, err)) ||
        !(history->ledger = store_load(history->store, &history->config.verdict, &clock, err)))
        return -1;
    dating_begin(history->ledger, history->first, 0);
    return history->ledger->devices.count > 0
               ? error_set(err, "the ledger %s is not a new one", path)
               : 0;
}

void living_close(struct history *history)
{
    array_free(&history->seats);
    ledger_destroy(history->ledger);
    store_close(history->store);
}
