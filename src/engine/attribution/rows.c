/* The driver's per-process rows, as weights for the time in which a device had several parties.
 *
 * A row is a mean over the window asked for, and its stamp says nothing of that window's end. So
 * the window begins where our own books were last weighed, and no row ever moves it. */
#include "engine/attribution/state.h"

#define SHORTEST_WINDOW SECOND /* a shorter one is often empty */
#define STAMP_SLACK     (2 * SECOND)
#define OLDEST_STAMP    (2 * MINUTE)
#define ROWS_SHORTFALL  2 /* percent by which rounding can leave rows short of the device */

/* The first moment between two times at which the device had two parties; FOREVER if none. */
static usec_t first_shared(const struct device *device, usec_t from, usec_t to)
{
    usec_t first = FOREVER, others_until = 0, until = 0;

    ARRAY_FOREACH(a, &device->claims) {
        /* Most claims begin after all other jobs' have ended, and need be compared with none. */
        if (a > device->claims.at && a->job != a[-1].job)
            others_until = until;
        until = max64(until, a->to);
        if (max64(from, a->from) >= min64(first, min64(others_until, a->to)))
            continue;
        for (const struct claim *b = device->claims.at; b < a; b++) {
            usec_t start = max64(from, max64(a->from, b->from));

            if (a->job != b->job && start < min64(to, min64(a->to, b->to)))
                first = min64(first, start);
        }
    }
    return first;
}

static void weigh(struct engine *engine, struct gpu *gpu, enum split split,
                  const struct weight *weights, size_t count)
{
    ledger_weigh(engine->ledger, gpu->device, gpu->occupancy->weighing_from, split, weights, count);
    gpu->occupancy->weighed_until = gpu->device->cursor.until;
}

bool rows_prepare(struct engine *engine, struct gpu *gpu)
{
    struct occupancy *occupancy = gpu->occupancy;
    const struct device *device = gpu->device;
    const struct ring *ring = &device->cursor.ring;
    usec_t now = engine->now;

    occupancy->weighing_from = first_shared(
        device, max64(occupancy->weighed_until, ring_lost_before(ring, now)), device->cursor.until);
    if (occupancy->weighing_from == FOREVER)
        return false;
    if (device_work(device, occupancy->weighing_from, FOREVER).busy == 0) {
        occupancy->weighed_until = device->cursor.until;
        return false;
    }
    if (tenants_under_mps(gpu) || (gpu->unsupported & CALL(GPU_ROWS))) {
        weigh(engine, gpu, SPLIT_IMPOSSIBLE, NULL, 0);
        return false;
    }

    usec_t from = min64(occupancy->weighing_from, now - SHORTEST_WINDOW);
    occupancy->rows_after = occupancy->rows_silent        ? 0
                            : occupancy->rows_on_the_wall ? engine->wall - (now - from)
                                                          : max64(from - ring->offset, 0);
    return true;
}

int64_t rows_argument(const struct gpu *gpu)
{
    return gpu->occupancy->rows_after;
}

static bool is_recent(int64_t stamp, usec_t now)
{
    return stamp <= now + STAMP_SLACK && stamp >= now - OLDEST_STAMP;
}

/* Believes a row only if all of it is plausible, and learns from it which clock rows follow. */
static bool is_sound(const struct engine *engine, struct gpu *gpu, const struct gpu_reply *reply,
                     const struct gpu_row *row)
{
    usec_t ring_now = book_time(engine, reply->clocks[HOST_BOOT]) - gpu->device->cursor.ring.offset;

    if (row->pid > INT32_MAX || row->percent > GPU_FULLEST_ROW ||
        row->stamp < reply->request.argument)
        return false;
    if (!is_recent(row->stamp, ring_now) && !is_recent(row->stamp, reply->clocks[HOST_WALL]))
        return false;
    gpu->occupancy->rows_on_the_wall = !is_recent(row->stamp, ring_now);
    return true;
}

static bool has_left(const struct engine *engine, const struct gpu *gpu,
                     const struct tenant *tenant)
{
    if (tenant->gone_at)
        return tenant->gone_at > gpu->occupancy->weighing_from;
    return tenant->id.start && !engine->host.proc_alive(tenant->id);
}

static bool has_row(const struct gpu_row *rows, size_t count, const struct tenant *tenant)
{
    for (size_t i = 0; i < count; i++)
        if (rows[i].pid == tenant->id.pid && rows[i].percent > 0)
            return true;
    return false;
}

/* A driver may give no row for a process that has exited. The work that the rows leave unexplained
 * is then that of those who left, and not of those who stayed. Returns the new number of weights.
 */
static size_t weigh_leavers(const struct engine *engine, const struct gpu *gpu,
                            const struct gpu_row *rows, size_t count, struct weight *weights,
                            size_t kept)
{
    struct device_time work = device_work(gpu->device, gpu->occupancy->weighing_from, FOREVER);
    int64_t rest = work.covered ? 100 * work.busy / work.covered : 0, total = 0;
    size_t end = kept;

    for (size_t i = 0; i < kept; i++)
        rest -= weights[i].amount;
    if (rest <= ROWS_SHORTFALL)
        return kept;
    ARRAY_FOREACH(tenant, &gpu->occupancy->tenants) {
        if (end == GPU_MAX_ITEMS || has_row(rows, count, tenant))
            continue;
        /* No rows at all may be a fault of the call, unless all who were at work have left. */
        if (!has_left(engine, gpu, tenant) && kept == 0 && tenant->percent > 0)
            return 0;
        if (has_left(engine, gpu, tenant) && (kept > 0 || tenant->percent > 0)) {
            weights[end] = (struct weight){tenant->job, tenant->percent + 1};
            total += weights[end++].amount;
        }
    }
    for (size_t i = kept; i < end; i++)
        weights[i].amount = (weights[i].amount * rest + total - 1) / total;
    return end;
}

/* A process that has outlived its job worked for that job until it ended. A weight counts only
 * where its job is on the device, so both can have the same. Returns the new number of weights. */
static size_t weigh_former_jobs(const struct engine *engine, const struct gpu *gpu,
                                struct weight *weights, size_t kept)
{
    ARRAY_FOREACH(tenant, &gpu->occupancy->tenants) {
        const struct job *former = ledger_job(engine->ledger, tenant->former);

        if (former && former->end > gpu->occupancy->weighing_from && !tenant->gone_at &&
            tenant->percent > 0 && kept < GPU_MAX_ITEMS)
            weights[kept++] = (struct weight){former->key, tenant->percent};
    }
    return kept;
}

/* Whether the ring holds work of a process that is still there, and so must have a row. */
static bool surely_worked(const struct engine *engine, const struct gpu *gpu)
{
    struct device_time work = device_work(gpu->device, gpu->drain_from, FOREVER);

    ARRAY_FOREACH(tenant, &gpu->occupancy->tenants)
        if (has_left(engine, gpu, tenant))
            return false;
    return work.busy > 0 && work.busy * 100 > work.covered * ROWS_SHORTFALL;
}

static int64_t job_of_unlisted(struct engine *engine, const struct gpu *gpu, int64_t pid)
{
    struct proc proc;

    if (engine->host.proc_read((pid_t)pid, &proc) < 0)
        return NOBODY;

    struct tenant tenant = {.id = proc.id, .uid = NO_UID};
    const struct job *job = identify_tenant(engine, gpu, &tenant);
    if (!job)
        job = outside_job_for(engine, gpu, &tenant);
    return job && !tenant.mps_server ? job->key : NOBODY;
}

/* If the whole ring has no row either, the call is as good as refused. */
static unsigned take_silence(struct engine *engine, struct gpu *gpu)
{
    if (gpu->occupancy->rows_after != 0) {
        gpu->occupancy->rows_after = 0;
        return CALL(GPU_ROWS);
    }
    gpu->refused |= CALL(GPU_ROWS);
    weigh(engine, gpu, SPLIT_IMPOSSIBLE, NULL, 0);
    return 0;
}

unsigned rows_take(struct engine *engine, struct gpu *gpu, const struct gpu_reply *reply,
                   const struct gpu_row *rows, bool early)
{
    size_t count = reply->result == GPU_OK ? reply->size / sizeof(*rows) : 0, kept = 0;
    struct weight weights[GPU_MAX_ITEMS];
    unsigned again = 0;
    bool all_sound = reply->result == GPU_OK;

    if (reply->result == GPU_UNSUPPORTED) {
        weigh(engine, gpu, SPLIT_IMPOSSIBLE, NULL, 0);
        return 0;
    }
    for (const struct gpu_row *row = rows; row < rows + count; row++) {
        bool sound = is_sound(engine, gpu, reply, row);

        all_sound &= sound;
        if (!sound || row->percent == 0)
            continue;

        struct tenant *tenant = tenants_find(gpu, row->pid);
        if (tenant)
            tenant->percent = row->percent;
        else
            again |= CALL(GPU_COMPUTE) | CALL(GPU_GRAPHICS);
        weights[kept] = (struct weight){tenant ? tenant->job : NOBODY, row->percent};
        /* Later rows may yet serve. */
        if (!tenant && early &&
            (weights[kept].job = job_of_unlisted(engine, gpu, row->pid)) == NOBODY)
            return again;
        kept++;
    }
    if (all_sound)
        kept = weigh_leavers(engine, gpu, rows, count, weights, kept);
    if (kept == 0 && count == 0 && reply->result == GPU_OK && surely_worked(engine, gpu))
        again |= take_silence(engine, gpu);
    /* With nothing sound, the time stays unweighed, and the next call's rows will serve for it.
     * That call asks for the whole ring, in case our stamp was of the wrong clock. */
    gpu->occupancy->rows_silent = kept == 0;
    if (kept == 0)
        return again;
    ARRAY_FOREACH(tenant, &gpu->occupancy->tenants)
        if (!has_row(rows, count, tenant))
            tenant->percent = 0;
    weigh(engine, gpu, SPLIT_WEIGHED, weights, weigh_former_jobs(engine, gpu, weights, kept));
    return again;
}
