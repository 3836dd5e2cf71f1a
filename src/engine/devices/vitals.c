/* Each device's health: what ails it now, and telling the ledger and the jobs that were on it.
 *
 * An ailment is whatever the driver says of the present, so it ends by itself when the device is
 * mended. Memory errors and Xids are the whole GPU's, and strike each of its instances. */
#include <stdio.h>

#include "engine/devices/state.h"
#include "util/text.h"

/* Something that happened at some moment between two looks. */
struct mishap {
    enum incident_kind kind;
    int64_t number;
    usec_t since, now;
    int64_t slice; /* 0 unless it struck just one */
};

static void record(struct engine *engine, const struct device *device, int64_t job, usec_t at,
                   enum incident_kind kind, int64_t number)
{
    ledger_add_incident(engine->ledger, (struct incident){at + engine->ledger->skew, device->key,
                                                          job, kind, number});
}

static void announce(struct engine *engine, const struct device *device, usec_t at,
                     enum incident_kind kind, int64_t number)
{
    char text[160];

    record(engine, device, NOBODY, at, kind, number);
    /* These are logged, with their cause, where they are found. */
    if (kind == INCIDENT_LOST || kind == INCIDENT_HUNG)
        return;
    incident_describe(kind, number, text, sizeof(text));
    if (kind < INCIDENT_RECOVERED)
        engine_warn(engine, "GPU %s %s", device_label(device).text, text);
    else
        engine_inform(engine, "GPU %s %s", device_label(device).text, text);
}

void vitals_note(struct engine *engine, const struct device *device, enum incident_kind kind)
{
    announce(engine, device, engine->now, kind, 0);
}

/* Looks fall on every edge of a hold, so the middle of the time since the last one lies in the job
 * that was struck. A state that lasts concerns the job that has just begun too. */
static void tell(struct engine *engine, const struct gpu *struck, struct mishap mishap)
{
    const struct device *whole = struck->device;
    usec_t at = mishap.now - min64(mishap.now - mishap.since, MINUTE) / 2;
    bool lasts = mishap.kind >= INCIDENT_LOST;

    announce(engine, whole, at, mishap.kind, mishap.number);
    ARRAY_FOREACH(gpu, &engine->gpus) {
        if (gpu != struck && (!device_is_part_of(gpu->device, whole) ||
                              (mishap.slice && gpu->slice != mishap.slice)))
            continue;
        ARRAY_FOREACH(claim, &gpu->device->claims) {
            const struct job *job = ledger_job(engine->ledger, claim->job);

            if (job && at < claim->to && (lasts || claim->from <= at))
                record(engine, gpu->device, job->key, max64(at, job->start), mishap.kind,
                       mishap.number);
        }
        gpu->last_told = lasts ? engine->ledger->last_job : gpu->last_told;
    }
}

static enum incident_kind kind_of(int64_t ailment)
{
    return ailment == AILMENT_LOST   ? INCIDENT_LOST
           : ailment == AILMENT_HUNG ? INCIDENT_HUNG
                                     : INCIDENT_AILING;
}

/* `told` are those that have had an incident of their own. */
static void set_ailments(struct engine *engine, struct gpu *gpu, int64_t ailments, int64_t told,
                         usec_t since)
{
    const int64_t grave = AILMENTS_SILENT | AILMENTS_UNFIT;
    int64_t before = gpu->device->condition.ailments;

    devices_set(engine, gpu->device, &gpu->device->condition.ailments, ailments);
    for (int64_t bit = 1; bit <= ailments; bit *= 2)
        if (bit & ailments & ~before & ~told)
            tell(engine, gpu, (struct mishap){kind_of(bit), bit, since, engine->now, 0});
    if ((before & grave) && !(ailments & grave))
        vitals_note(engine, gpu->device, INCIDENT_RECOVERED);
}

/* By how much a count has risen. One that has fallen has begun again. */
static int64_t follow_count(struct engine *engine, struct device *device, int64_t *count,
                            int64_t now)
{
    int64_t before = *count;

    if (now == UNKNOWN)
        return 0;
    devices_set(engine, device, count, now);
    return before == UNKNOWN ? 0 : now < before ? now : now - before;
}

void vitals_take(struct engine *engine, struct gpu *gpu, const struct gpu_vitals *vitals,
                 usec_t now)
{
    struct device *device = gpu->device;
    struct condition *condition = &device->condition;
    int64_t ailments = vitals->ailments | (condition->ailments & AILMENTS_SILENT);
    int64_t corrected = condition->corrected;
    usec_t since = gpu->vitals_at;

    if (vitals->uncorrected != UNKNOWN && vitals->uncorrected < condition->uncorrected)
        devices_set(engine, device, &condition->accepted, 0);

    int64_t errors = follow_count(engine, device, &condition->uncorrected, vitals->uncorrected);
    int64_t rows = follow_count(engine, device, &condition->remapped_rows, vitals->remapped_rows);
    if (errors > 0)
        tell(engine, gpu, (struct mishap){INCIDENT_UNCORRECTED, errors, since, now, 0});
    if (rows > 0)
        tell(engine, gpu, (struct mishap){INCIDENT_REMAPPED, rows, since, now, 0});
    /* These harm no job, and can come by the million: one incident for each doubling. */
    if (follow_count(engine, device, &condition->corrected, vitals->corrected) > 0 &&
        (corrected ^ condition->corrected) > corrected)
        announce(engine, device, now, INCIDENT_CORRECTED, condition->corrected);
    if (condition->uncorrected > condition->accepted)
        ailments |= AILMENT_UNCORRECTED;
    set_ailments(engine, gpu, ailments, errors > 0 ? AILMENT_UNCORRECTED : 0, since);
    gpu->vitals_at = now;
}

void vitals_take_xid(struct engine *engine, struct gpu *gpu, const struct gpu_xid *xid,
                     usec_t since, usec_t now)
{
    struct device *device = gpu->device;

    tell(engine, gpu, (struct mishap){INCIDENT_XID, xid->xid, since, now, xid->slice});
    devices_set(engine, device, &device->condition.xids, device->condition.xids + 1);
    device->condition.last_xid = xid->xid;
    device->condition.last_xid_wall = now + engine->ledger->skew;
    /* Whether it has left the GPU unfit is for the driver to say. */
    gpu->pending |= CALL(GPU_HEALTH);
}

static int64_t ailments_of(const struct engine *engine, const struct gpu *gpu)
{
    return gpu->device->condition.ailments |
           (instances_whole(engine, gpu)->device->condition.ailments & ~AILMENTS_SILENT);
}

/* A scheduler may give out a device that is known to be unfit. */
static void tell_newcomers(struct engine *engine, struct gpu *gpu)
{
    int64_t ailments = ailments_of(engine, gpu) & (AILMENTS_SILENT | AILMENTS_UNFIT);
    int64_t gravest = ailments & -ailments;

    ARRAY_FOREACH(claim, &gpu->device->claims)
        if (gravest && claim->kind == CLAIM_HOLD && claim->job > gpu->last_told)
            record(engine, gpu->device, claim->job, claim->from, kind_of(gravest), gravest);
    gpu->last_told = engine->ledger->last_job;
}

void vitals_review(struct engine *engine)
{
    ARRAY_FOREACH(gpu, &engine->gpus) {
        int64_t ailments = gpu->device->condition.ailments;

        if (!gpu->device->present || !gpu->device->uuid[0])
            continue;

        enum gpu_health health = devices_health(engine, gpu, NULL);
        if (health == HEALTH_GOOD)
            ailments &= ~AILMENTS_SILENT;
        else if (health == HEALTH_FAILED)
            ailments |= AILMENT_LOST;
        else if (gpu->answered_at && gpu->slot != GPU_NO_DEVICE &&
                 devices_is_stuck(engine, gpu->slot))
            ailments |= AILMENT_HUNG;
        set_ailments(engine, gpu, ailments, 0, gpu->answered_at);
        tell_newcomers(engine, gpu);
    }
}

const struct condition *vitals_withdrawal(const struct engine *engine, const struct gpu *gpu)
{
    const struct condition *own = &gpu->device->condition;
    const struct condition *whole = &instances_whole(engine, gpu)->device->condition;

    return own->withdrawn_wall ? own : whole->withdrawn_wall ? whole : NULL;
}

struct standing vitals_standing(const struct engine *engine, const struct gpu *gpu)
{
    const struct condition *withdrawal = vitals_withdrawal(engine, gpu);
    int64_t ailments = ailments_of(engine, gpu);
    struct standing standing = {.warning = ailments_describe(ailments & AILMENT_REMAP_PENDING)};
    const char *why;
    enum gpu_health health = devices_health(engine, gpu, &why);

    if (!why)
        why = ailments_describe(ailments & AILMENTS_UNFIT);
    if (!why && gpu->device->partitioned)
        why = gpu->divided ? "it is now in MIG mode" : "it is in MIG mode, and shows no instance";
    standing.fit = !why && !withdrawal;
    standing.health = withdrawal                     ? "withdrawn"
                      : devices_are_detached(engine) ? "detached"
                      : health == HEALTH_FAILED      ? "failed"
                      : health == HEALTH_STALE       ? "stale"
                      : why                          ? "unhealthy"
                                                     : "good";
    if (withdrawal)
        snprintf(standing.problem, sizeof(standing.problem), "taken out of service%s%s%s",
                 *withdrawal->reason ? ": " : "", withdrawal->reason, why ? "; " : "");
    text_append(standing.problem, sizeof(standing.problem), "%s", why ? why : "");
    return standing;
}

void vitals_withdraw(struct engine *engine, struct gpu *gpu, const char *reason)
{
    struct device *device = gpu->device;

    if (!device->condition.withdrawn_wall) {
        device->condition.withdrawn_wall = engine->wall;
        vitals_note(engine, device, INCIDENT_WITHDRAWN);
    }
    if (reason)
        text_printable(device->condition.reason, sizeof(device->condition.reason), reason);
    device->dirty = engine->ledger->urgent = true;
}

void vitals_restore(struct engine *engine, struct gpu *gpu)
{
    struct device *named = gpu->device;

    ARRAY_FOREACH(each, &engine->ledger->devices) {
        struct device *device = *each;
        struct condition *condition = &device->condition;

        if ((device != named && !device_is_part_of(device, named)) ||
            (!condition->withdrawn_wall &&
             !(device == named && (condition->ailments & AILMENT_UNCORRECTED))))
            continue;
        condition->withdrawn_wall = 0;
        condition->reason[0] = '\0';
        device->dirty = true;
        vitals_note(engine, device, INCIDENT_RESTORED);
    }
    devices_set(engine, named, &named->condition.accepted, max64(named->condition.uncorrected, 0));
    devices_set(engine, named, &named->condition.ailments,
                named->condition.ailments & ~AILMENT_UNCORRECTED);
}
