#include "core/spans.h"

usec_t spans_end(const struct job *job, const struct job_gpu *gpu)
{
    return job->final ? job->end_wall
                      : min64(job->start_wall + gpu->usage.allocated, job->end_wall);
}

static bool has(const struct evidence *found, enum finding_kind kind)
{
    int64_t kinds = found->job->finding_kinds;

    return kinds != UNKNOWN && kinds & INT64_C(1) << kind;
}

static void add(struct spans *spans, const struct evidence *found, usec_t end, struct span span)
{
    span.from = max64(span.from, found->job->start_wall);
    span.to = min64(span.to, end);
    if (span.from < span.to && has(found, span.kind) && spans->count < (int)COUNT_OF(spans->at))
        spans->at[spans->count++] = span;
}

static struct span lull(const struct evidence *found, enum finding_kind kind, usec_t from,
                        usec_t to, struct tally tally)
{
    return (struct span){
        kind, from, to, tally_use(tally), -1, found->cores_known ? tally_cores(tally) : -1};
}

/* A tail's own time leaves out the gaps in it. */
static usec_t tail_start(const struct evidence *found, struct tally tail, usec_t wall, usec_t end)
{
    return wall > found->job->start_wall && wall < end && tail.time > 0 ? wall : end - tail.time;
}

static void add_pauses(struct spans *spans, const struct evidence *found, usec_t end)
{
    const struct phase_shape *shape = &found->shape;
    enum finding_kind kind = pauses_kind(found);

    for (int i = 0; i < KEPT_PAUSES && shape->paused.time > 0; i++) {
        struct pause pause = shape->long_pauses.at[i];

        if (pause.cpu > 0 || kind != FINDING_CPU_PHASES)
            add(spans, found, end,
                (struct span){kind, pause.end_wall - pause.time, pause.end_wall,
                              pause.cpu > 0 ? 0 : tally_use(shape->paused), -1,
                              pause.cpu > 0 ? (double)pause.cpu / (double)max64(pause.time, 1)
                                            : -1});
    }
}

struct spans spans_of_job(const struct evidence *found, usec_t end)
{
    const struct phase_shape *shape = &found->shape;
    usec_t start = found->job->start_wall;
    struct tally tail = shape->tail.time > 0 ? shape->tail : found->tail;
    struct spans spans = {0};

    if (tail.time == 0 && found->idle != FOREVER)
        tail.time = found->idle;
    add(&spans, found, end,
        lull(found, FINDING_IDLE_START, start, start + shape->lead.time, shape->lead));
    add_pauses(&spans, found, end);
    add(&spans, found, end,
        lull(found, FINDING_IDLE_END, tail_start(found, tail, shape->tail_wall, end), end, tail));
    return spans;
}

struct span span_of_spin(const struct job_gpu *gpu, usec_t end)
{
    const struct phases *phases = &gpu->phases;
    usec_t spin = evidence_spin(gpu), after = gpu->rhythm.idle;

    if (phases->spin_break > 0)
        after = phases->spin_break + max64(gpu->rhythm.until - phases->metered_until, 0);
    return (struct span){FINDING_HANG,           end - after - spin,       end - after,
                         draw_use(phases->spin), draw_watts(phases->spin), -1};
}

/* Its long lulls at either end, beyond those of the whole job. */
static void add_lagging(struct spans *spans, const struct evidence *found,
                        const struct job_gpu *gpu, usec_t end)
{
    const struct thresholds *limits = &found->ledger->thresholds;
    struct phase_shape own = phases_shape(&gpu->phases, limits, found->job->end == FOREVER);
    usec_t start = found->job->start_wall;

    if (own.lead.time > found->shape.lead.time + limits->cycle_pause)
        add(spans, found, end,
            lull(found, FINDING_LAGGING_GPU, start + found->shape.lead.time, start + own.lead.time,
                 own.lead));
    if (own.tail.time > found->shape.tail.time + limits->cycle_pause)
        add(spans, found, end,
            lull(found, FINDING_LAGGING_GPU, tail_start(found, own.tail, own.tail_wall, end),
                 end - found->shape.tail.time, own.tail));
}

struct spans spans_of_gpu(const struct evidence *found, const struct job_gpu *gpu, usec_t end)
{
    struct spans spans = {0};

    if (!gpu->held)
        return spans;
    if (!evidence_used(found, gpu) || found->shape.hardly_used) {
        add(&spans, found, end, (struct span){FINDING_UNUSED_GPUS, 0, end, -1, -1, -1});
        return spans;
    }
    spans = spans_of_job(found, end);
    if (found->spinner)
        add(&spans, found, end, span_of_spin(gpu, end));
    if (found->left_waiting > 0)
        add_lagging(&spans, found, gpu, end);
    return spans;
}
