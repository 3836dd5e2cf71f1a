/* Books the ledger's facts, and forgets those that have left the settling window. */
#include "core/booking.h"
#include "core/paid.h"

static bool is_booked_to_its_end(const struct ledger *ledger, const struct job *job)
{
    if (job->end == FOREVER)
        return false;
    ARRAY_FOREACH(device, &ledger->devices) {
        bool matters = job->holds_where_seen || job_find_gpu(job, (*device)->key);

        if (matters && (*device)->present && (*device)->cursor.until < job->end)
            return false;
    }
    return true;
}

/* A level of memory stands until the next is seen, but not through a gap. */
static void feed_memory(struct ledger *ledger, const struct device *device, const struct job *job,
                        struct job_gpu *gpu, usec_t until)
{
    usec_t from = max64(gpu->memory_until, device->cursor.covered_since);
    double mib = (double)gpu->memory_now / (1 << 20);

    if (gpu->memory_now != UNKNOWN) {
        series_add(&gpu->memory, from - job->start, min64(until, job->end) - job->start, mib, 1);
        levels_post(ledger, job, device->key, LEVEL_MEMORY, from, until, mib);
    }
    gpu->memory_until = max64(gpu->memory_until, until);
}

void ledger_note_memory(struct ledger *ledger, const struct device *device, struct job *job,
                        usec_t now, int64_t bytes)
{
    struct job_gpu *gpu = job_find_gpu(job, device->key);

    if (!gpu)
        return;
    feed_memory(ledger, device, job, gpu, now);
    gpu->memory_now = bytes;
}

void ledger_book(struct ledger *ledger)
{
    ARRAY_FOREACH(device, &ledger->devices) {
        ARRAY_FOREACH(fact, &(*device)->facts) {
            if (!fact->booked)
                booking_apply(ledger, *device, fact, 1);
            fact->booked = true;
        }
    }
    ARRAY_FOREACH(each, &ledger->live) {
        struct job *job = *each;

        if (job->final)
            continue;
        ARRAY_FOREACH(gpu, &job->gpus) {
            const struct device *device = ledger_device(ledger, gpu->device);

            feed_memory(ledger, device, job, gpu, device->cursor.until);
        }
        if (is_booked_to_its_end(ledger, job)) {
            job->final = 1;
            ARRAY_FOREACH(gpu, &job->gpus)
                gpu->phases.recent = (struct recent){0};
            /* No commit is needed for it: after a crash, the same facts make it final again. */
            ledger_change_job(ledger, job);
        }
    }
}

static bool fact_is_settled(const struct fact *fact, usec_t settled)
{
    return fact->kind == FACT_UNWATCHED ? fact->to < settled : fact->to <= settled;
}

static void settle_device(struct ledger *ledger, struct device *device, usec_t before)
{
    usec_t oldest = device->present ? device->cursor.until : FOREVER;
    size_t kept = 0;

    ARRAY_FOREACH(fact, &device->facts)
        if (fact->kind == FACT_TIME && fact->to <= before)
            device->settled = max64(device->settled, fact->to);
    /* No time passes on a GPU that its instances stand for, but it draws energy. */
    if (!device->present && device->facts.count > 0)
        device->settled = max64(device->settled, before);
    ARRAY_FOREACH(fact, &device->facts) {
        if (fact_is_settled(fact, device->settled)) {
            /* Its bookings now exist nowhere else. */
            ledger->urgent |= !fact->stored;
            paid_note(ledger, device, fact);
            fact_release(fact);
            continue;
        }
        oldest = min64(oldest, fact->from);
        device->facts.at[kept++] = *fact;
    }
    device->trimmed |= kept < device->facts.count;
    device->facts.count = kept;

    kept = 0;
    ARRAY_FOREACH(claim, &device->claims)
        if (claim->to > min64(oldest, before))
            device->claims.at[kept++] = *claim;
    device->trimmed |= kept < device->claims.count;
    device->dirty |= device->trimmed;
    device->claims.count = kept;
}

static bool is_claimed(const struct ledger *ledger, const struct job *job)
{
    ARRAY_FOREACH(gpu, &job->gpus)
        ARRAY_FOREACH(claim, &ledger_device(ledger, gpu->device)->claims)
            if (claim->job == job->key)
                return true;
    return false;
}

/* Every look goes through the jobs and claims in the window, so their number must be bounded. */
static usec_t window_start(const struct ledger *ledger, usec_t now)
{
    usec_t start = now - SETTLING_WINDOW;
    size_t ended = 0;

    for (size_t i = ledger->jobs.count; i-- > 0;)
        if (ledger->jobs.at[i]->end != FOREVER && ++ended >= WINDOW_JOBS)
            start = max64(start, ledger->jobs.at[i]->start);
    return min64(start, now - SHORTEST_SETTLING_WINDOW);
}

/* Settling rewrites every claim. Waiting for an eighth more jobs keeps its cost per job constant.
 */
bool ledger_is_crowded(const struct ledger *ledger)
{
    return ledger->jobs_since_settling >= max64((int64_t)ledger->jobs.count, 2 * WINDOW_JOBS) / 8;
}

void ledger_settle(struct ledger *ledger, usec_t now)
{
    usec_t before = window_start(ledger, now);
    size_t kept = 0;

    ledger->jobs_since_settling = 0;
    stretch_expire(ledger, now - STRETCH_RECENT);
    ledger_book(ledger);
    ARRAY_FOREACH(device, &ledger->devices)
        settle_device(ledger, *device, before);
    ledger->live.count = 0;
    ARRAY_FOREACH(each, &ledger->jobs) {
        struct job *job = *each;
        bool over = job->final && !job->followed && !job->dirty;

        if (over && job->end <= (job->awaited ? now - SETTLING_WINDOW : before) &&
            !is_claimed(ledger, job)) {
            job_destroy(job);
            continue;
        }
        ledger->jobs.at[kept++] = job;
        job->live = !over || job->awaited;
        if (job->live)
            ledger->live.at[ledger->live.count++] = job;
    }
    ledger->jobs.count = kept;
}

void ledger_close_window(struct ledger *ledger)
{
    ledger_book(ledger);
    ARRAY_FOREACH(each, &ledger->devices) {
        struct device *device = *each;

        paid_note(ledger, device,
                  &(struct fact){.kind = FACT_TIME, .from = -FOREVER, .to = device->cursor.until});
        /* Emptied, they replace the stored ones and are then dropped with them. */
        ARRAY_FOREACH(fact, &device->facts) {
            fact->to = fact->from = device->cursor.until - 1;
            fact->kind = FACT_UNWATCHED;
            fact->stored = false;
        }
        device->settled = device->cursor.until;
        device->dirty = device->trimmed = ledger->urgent = true;
    }
}
