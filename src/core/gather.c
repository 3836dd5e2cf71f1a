/* Reads the evidence off a job's figures. */
#include "core/evidence.h"

#define CPU_READ_SHARE  0.5  /* of its life over which its CPU time must have been read */
#define CYCLING_SHARE   0.2  /* of its life that pauses must fill */
#define FEW_PHASES      8    /* more would wait in the queue too often as stages */
#define SPOTS_IN_PAUSE  3    /* idle readings in a row, on average, that are not chance */
#define ABANDONED_SHARE 0.25 /* of an ended job's life that its idle tail must fill */

/* Kernels are tiny below these shares of the SMs, or of the power limit, for each unit of use. */
#define TINY_SMS        0.15
#define TINY_POWER      0.3
#define TINY_POWER_FULL 0.4 /* at 95% use or more, where healthy work draws over 0.6 */

/* The ledger corrects its sums when a job's start, end or work is learnt late, and phases never see
 * that.
 */
static struct phase_shape shape_of(const struct evidence *found, const struct job_gpu *gpu)
{
    const struct thresholds *limits = &found->ledger->thresholds;
    struct phase_shape shape = phases_shape(&gpu->phases, limits, found->job->end == FOREVER);
    struct tally total = phases_total(&gpu->phases);
    usec_t unseen = gpu->usage.covered - total.time;
    usec_t unseen_work = usage_work(&gpu->usage) - total.busy - limits->min_busy;

    if (unseen_work > total.busy / 5) {
        shape = (struct phase_shape){0};
    } else if (unseen < 0) {
        double cores = tally_cores(shape.tail);

        shape.tail.time = max64(shape.tail.time + unseen, 0);
        shape.tail.busy = min64(shape.tail.busy, shape.tail.time);
        shape.tail.cpu = (usec_t)(cores * (double)shape.tail.time);
    } else if (unseen_work > total.busy / 100) {
        shape.lead = (struct tally){0};
    } else if (total.time > 0) {
        shape.lead.cpu += (usec_t)(tally_cores(shape.lead) * (double)unseen);
        shape.lead.time += unseen;
    }
    if (gpu->rhythm.idle > shape.tail.time && gpu->rhythm.idle >= limits->idle_after &&
        shape.tail.time == 0 && unseen >= 0)
        shape.tail = (struct tally){gpu->rhythm.idle, 0,
                                    (usec_t)(found->job->cores * (double)gpu->rhythm.idle)};
    return shape;
}

/* The job is idle only while all the devices that it uses are. */
static void narrow(struct phase_shape *shape, struct phase_shape other)
{
    struct phase_shape old = *shape;

    if (other.paused.time < old.paused.time)
        *shape = other;
    shape->hardly_used = old.hardly_used && other.hardly_used;
    shape->lead = other.lead.time < old.lead.time ? other.lead : old.lead;
    shape->tail = other.tail.time < old.tail.time ? other.tail : old.tail;
    shape->tail_wall = other.tail.time < old.tail.time ? other.tail_wall : old.tail_wall;
}

/* Before and after bursts, a wait like those between them is only one more. */
static void absorb(struct phase_shape *shape, struct tally *edge)
{
    if (shape->bursts < 2 || edge->time > 2 * shape->longest)
        return;
    tally_add(&shape->paused, *edge, 1);
    *edge = (struct tally){0};
}

static bool is_cpu_phase(const struct evidence *found, struct tally edge)
{
    return edge.time >= found->ledger->thresholds.cycle_pause && evidence_cpus_worked(found, edge);
}

/* Readings of single moments fall in a busy job's brief gaps by chance, and look like pauses. */
static bool pauses_are_brief(const struct evidence *found)
{
    const struct phase_shape *shape = &found->shape;

    return shape->longest < MINUTE || shape->paused.time / shape->bursts <
                                          SPOTS_IN_PAUSE * found->ledger->thresholds.spot_interval;
}

/* Leaves in the shape only what is worth a finding. */
static void prune(struct evidence *found)
{
    struct phase_shape *shape = &found->shape;
    double life = (double)found->length;
    bool few = shape->cpu_phases > 0 && shape->cpu_phases <= FEW_PHASES && found->cores_known &&
               shape->cpu_phased >= shape->paused.time / 2;
    struct tally *edges[] = {&shape->lead, &shape->tail};

    for (size_t i = 0; i < COUNT_OF(edges); i++) {
        struct tally *edge = edges[i];

        if (edge == &shape->tail && found->abandoned)
            continue;
        if (few && is_cpu_phase(found, *edge) && edge->time <= 2 * shape->longest) {
            usec_t began = edge == &shape->lead ? found->job->start_wall : shape->tail_wall;

            pauses_keep(&shape->long_pauses,
                        (struct pause){began + edge->time, edge->time, edge->cpu});
            shape->cpu_phases++;
            shape->cpu_phased += edge->time;
            tally_add(&shape->paused, *edge, 1);
            *edge = (struct tally){0};
        } else if (!few &&
                   (shape->bursts > 2 || edge->time < found->ledger->thresholds.cycle_pause)) {
            absorb(shape, edge);
        }
        if (!evidence_matters(found, edge->time))
            *edge = (struct tally){0};
    }
    found->cycling =
        few && shape->cpu_phases > 1 && (double)shape->cpu_phased >= CYCLING_SHARE * life;
    if (found->cycling || (few && evidence_matters(found, shape->cpu_phased)))
        return;
    shape->cpu_phases = 0;
    if (shape->bursts <= 2 ? !evidence_matters(found, shape->paused.time)
                           : (double)shape->paused.time < CYCLING_SHARE * life ||
                                 (found->utilization >= found->ledger->thresholds.efficient &&
                                  pauses_are_brief(found)))
        shape->paused = (struct tally){0};
}

static void add_excess(struct tally *sum, struct tally own, struct tally common)
{
    sum->time += max64(own.time - common.time, 0);
    sum->busy += max64(own.busy - common.busy, 0);
}

/* A device's own long lulls, beyond those that all of them share. */
static void gather_waiting(struct evidence *found, const struct job_gpu *gpu)
{
    const struct phase_shape *common = &found->shape;
    struct phase_shape own = shape_of(found, gpu);
    usec_t usual = max64(2 * common->longest, found->ledger->thresholds.cycle_pause);
    struct tally waited = {0};
    usec_t others_worked = 0;

    if (own.lead.time > usual)
        add_excess(&waited, own.lead, common->lead);
    if (own.longest > usual)
        add_excess(&waited, own.paused, common->paused);
    if (own.tail.time > usual)
        add_excess(&waited, own.tail, common->tail);
    ARRAY_FOREACH(other, &found->job->gpus)
        if (other != gpu && other->held)
            others_worked = max64(others_worked, other->phases.work.time);
    /* Rare requests miss a device for long by chance. */
    if (waited.time == 0 || !evidence_matters(found, waited.time) ||
        others_worked < waited.time / 2)
        return;
    found->left_waiting++;
    tally_add(&found->waited, waited, 1);
}

/* Whatever has no finding of its own counts as time at work. */
static void gather_phases(struct evidence *found)
{
    struct tally rest = {0}, apart = {0};
    int used = 0;

    ARRAY_FOREACH(gpu, &found->job->gpus) {
        if (!evidence_used(found, gpu))
            continue;
        if (used++ == 0)
            found->shape = shape_of(found, gpu);
        else
            narrow(&found->shape, shape_of(found, gpu));
        tally_add(&rest, (struct tally){gpu->usage.covered, usage_work(&gpu->usage), 0}, 1);
    }
    if (used == 0)
        return;
    found->tail = found->shape.tail;
    found->shape.hardly_used &= !found->abandoned;
    if (found->shape.hardly_used)
        return;
    ARRAY_FOREACH(gpu, &found->job->gpus)
        if (used > 1 && !found->spinner && evidence_used(found, gpu))
            gather_waiting(found, gpu);
    prune(found);
    tally_add(&apart, found->shape.lead, 1);
    tally_add(&apart, found->shape.paused, 1);
    tally_add(&apart, found->shape.tail, 1);

    double time = (double)rest.time / used, working = time - (double)apart.time;
    double busy = (double)(rest.busy - found->waited.busy - apart.busy * used);
    double gpu_time = working * used - (double)found->waited.time;
    double cpu = found->cores * time - (double)apart.cpu;
    if (gpu_time < 1)
        return;
    found->working_use = busy > gpu_time ? 1 : busy > 0 ? busy / gpu_time : 0;
    found->working_cores = cpu > 0 ? cpu / working : 0;
    found->slack = (usec_t)((1 - found->working_use) * gpu_time);
}

/* When one rank dies or waits, its device is idle and the others spin. */
static const struct job_gpu *find_spinner(const struct evidence *found)
{
    usec_t lately = min64(found->length / 5 * 4, found->ledger->thresholds.stalled_after);
    const struct job_gpu *longest = NULL;

    ARRAY_FOREACH(gpu, &found->job->gpus) {
        usec_t spin = evidence_spin(gpu);

        if (!gpu->held)
            continue;
        if (spin < lately / 2 && gpu->rhythm.idle < lately / 2)
            return NULL;
        if (spin > 0 && spin >= lately && (!longest || spin > evidence_spin(longest)))
            longest = gpu;
    }
    return longest;
}

static struct load load_of(const struct evidence *found, const struct job_gpu *gpu)
{
    const struct device *device = ledger_device(found->ledger, gpu->device);
    struct draw draw = gpu->phases.working;
    struct load load = {.limit = (double)device->power_limit / 1000, .watts = draw_watts(draw)};

    /* The video engines draw little, however hard they work, and are no SMs. */
    if (gpu->usage.video > gpu->usage.busy / 10)
        return load;
    if (load.limit > 0 && load.watts > 0 && draw.busy >= gpu->usage.busy / 2) {
        load.use = draw_use(draw);
        load.share = load.watts / load.limit;
        load.tiny_by_limit =
            load.share < (load.use >= 0.95 ? TINY_POWER_FULL : TINY_POWER) * load.use;
        load.tiny = load.tiny_by_limit ||
                    (load.use >= found->ledger->thresholds.efficient && load.share < load.use &&
                     draw_is_near_idle(load.watts, load.limit, (double)device->idle_power / 1000));
    }
    if (evidence_has_sms(gpu)) {
        double whole = (double)gpu->usage.busy / (double)max64(gpu->usage.covered, 1);

        load.by_sms = true;
        load.use = whole;
        load.share = (double)gpu->sm_busy / (double)gpu->profiled;
        load.tiny = found->working_use >= MOSTLY_BUSY && load.share < TINY_SMS * whole;
    }
    return load;
}

/* That of a device whose kernels are not tiny, if there is one. */
static void gather_load(struct evidence *found)
{
    ARRAY_FOREACH(gpu, &found->job->gpus)
        if (evidence_used(found, gpu) && !(found->load = load_of(found, gpu)).tiny)
            return;
}

static bool is_abandoned(const struct evidence *found)
{
    usec_t both_idle = min64(found->idle, found->job->cpu_idle);

    return both_idle > 0 && both_idle >= found->ledger->thresholds.abandoned_after &&
           (found->job->end == FOREVER ||
            (double)both_idle >= ABANDONED_SHARE * (double)found->length);
}

struct evidence evidence_gather(const struct ledger *ledger, const struct job *job)
{
    struct evidence found = {.ledger = ledger, .job = job, .idle = FOREVER};
    usec_t until = job->start;

    ARRAY_FOREACH(device, &ledger->devices)
        until = max64(until, (*device)->cursor.until);
    found.length = max64(min64(until, job->end) - job->start - max64(job_suspended_for(job), 0), 0);
    ARRAY_FOREACH(gpu, &job->gpus) {
        if (!gpu->held)
            continue;
        usage_add(&found.usage, &gpu->usage, 1);
        found.gpus++;
        found.outside = max64(found.outside, gpu->outside);
        found.idle = min64(found.idle, gpu->rhythm.idle);
        found.untouched += evidence_untouched(&found, gpu);
    }
    if (found.usage.covered > 0) {
        found.utilization = (double)usage_work(&found.usage) / (double)found.usage.covered;
        found.coverage = (double)found.usage.covered / (double)usage_runnable(&found.usage);
    }
    found.cores_known =
        job_mean_cores(job, &found.cores) &&
        (double)(job->cpu_measured - found.outside) >= CPU_READ_SHARE * (double)found.length;
    found.abandoned = is_abandoned(&found);
    found.spinner = find_spinner(&found);
    gather_phases(&found);
    gather_load(&found);
    return found;
}
