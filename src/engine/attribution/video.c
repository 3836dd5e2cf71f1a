/* Work on the video engines. It is asked about only where someone would otherwise seem idle. */
#include "engine/attribution/state.h"

/* In percent, of the kernels' time on a shared device. */
static int64_t latest_share(const struct device *device, int64_t job)
{
    int64_t own = 0, total = 0;
    size_t i = device->facts.count;

    while (i > 0 && device->facts.at[i - 1].kind != FACT_TIME)
        i--;
    if (i > 0)
        ARRAY_FOREACH(weight, &device->facts.at[i - 1].weights) {
            own += weight->job == job ? weight->amount : 0;
            total += weight->amount;
        }
    return total > 0 ? 100 * own / total : 100;
}

/* Work that was found is followed until it ends, though the kernels' part may vary. */
static bool goes_on(const struct gpu *gpu)
{
    return gpu->occupancy->video_found && gpu->occupancy->video_until >= gpu->drain_from;
}

void video_presume(struct engine *engine, struct gpu *gpu)
{
    if (goes_on(gpu))
        ledger_presume_video(engine->ledger, gpu->device, gpu->occupancy->video_until, true);
}

static void stop_following(struct engine *engine, struct gpu *gpu)
{
    if (goes_on(gpu))
        ledger_presume_video(engine->ledger, gpu->device, gpu->occupancy->video_until, false);
    gpu->occupancy->video_found = false;
}

bool video_prepare(struct engine *engine, struct gpu *gpu)
{
    struct occupancy *occupancy = gpu->occupancy;
    const struct device *device = gpu->device;
    usec_t from = max64(occupancy->video_until, gpu->drain_from);
    struct device_time work = device_work(device, from, FOREVER);

    occupancy->video_from = from;
    if (work.covered == 0)
        return false;
    ARRAY_FOREACH(claim, &device->claims) {
        const struct job *job = ledger_job(engine->ledger, claim->job);

        if (!job || claim->to <= from || claim->from >= device->cursor.until ||
            (claim->kind != CLAIM_HOLD && !job_is(job, SCHEDULER_OUTSIDER)))
            continue;
        if (goes_on(gpu) ||
            work.busy * latest_share(device, job->key) < work.covered * LOOKS_IDLE_PERCENT)
            return true;
    }
    stop_following(engine, gpu);
    return false;
}

int64_t video_argument(const struct gpu *gpu)
{
    return max64(gpu->occupancy->video_from - gpu->device->cursor.ring.offset, 0);
}

void video_take(struct engine *engine, struct gpu *gpu, const struct gpu_reply *reply,
                const struct gpu_row *rows)
{
    struct occupancy *occupancy = gpu->occupancy;
    struct weight shares[GPU_MAX_ITEMS] = {{NOBODY, reply->result == GPU_OK ? 0 : VIDEO_UNKNOWN}};
    size_t count = reply->result == GPU_OK ? reply->size / sizeof(*rows) : 0, kept = 1;

    if (reply->result == GPU_UNSUPPORTED)
        stop_following(engine, gpu);
    occupancy->video_until = gpu->device->cursor.until;
    if (reply->result == GPU_UNSUPPORTED)
        return;
    for (const struct gpu_row *row = rows; row < rows + count; row++) {
        const struct tenant *tenant = tenants_find(gpu, row->pid);

        if (row->percent <= 0 || row->percent > 100)
            continue;
        if (row->pid == 0)
            shares[0].amount = row->percent;
        else if (kept < GPU_MAX_ITEMS)
            shares[kept++] = (struct weight){
                tenant && tenant->party && tenant->job != NOBODY ? tenant->job : UNKNOWN,
                row->percent};
        if (row->pid > 0 && !tenant)
            gpu->pending |= CALL(GPU_COMPUTE) | CALL(GPU_GRAPHICS);
    }
    occupancy->video_found = reply->result == GPU_OK && shares[0].amount > 0;
    ledger_add_video(engine->ledger, gpu->device, occupancy->video_from, shares, kept);
}
