#include "core/whole.h"

#include "core/verdict.h"
#include "util/text.h"

/* A scheduler gives a job's start in whole seconds, and its hook runs a little later. */
#define START_SLACK (5 * SECOND)

int64_t whole_add_device(struct whole *whole, const struct device *device)
{
    if (!whole->devices && !(whole->devices = ledger_create(&(struct thresholds){0})))
        return 0;
    ARRAY_FOREACH(known, &whole->devices->devices)
        if (text_equal((*known)->node, device->node) && text_equal((*known)->uuid, device->uuid) &&
            (*known)->index == device->index)
            return (*known)->key;

    struct device *added = ledger_add_device(whole->devices, 0);
    if (!added)
        return 0;

    int64_t key = added->key;
    *added = *device;
    return added->key = key;
}

/* For how much of its life it has figures. */
static usec_t length_of(const struct job *job)
{
    usec_t length = job->cpu_until - job->start;

    if (job->end != FOREVER)
        return job->end - job->start;
    ARRAY_FOREACH(gpu, &job->gpus)
        length = max64(length, gpu->usage.allocated);
    return max64(length, 0);
}

/* Two measurements of one quantity, at different times. */
static void overlay(struct series *series, const struct series *other)
{
    for (int i = 0; i < SERIES_BUCKETS; i++)
        if (other->at[i].known > 0)
            series_add(series, i * other->width, i * other->width + other->at[i].known,
                       other->at[i].sum / (double)other->at[i].known, 1);
}

static void shift(struct series *series, usec_t by)
{
    /* Shifting blurs, and what is less than a bucket's tenth cannot be seen. */
    if (by > series->width / 10)
        series_shift(series, by);
}

static int merge_gpu(struct job *job, struct job_gpu *from, usec_t later, bool newer)
{
    struct job_gpu *gpu = job_find_gpu(job, from->device);

    shift(&from->utilization, later);
    shift(&from->power, later);
    shift(&from->memory, later);
    if (!gpu) {
        if ((gpu = job_need_gpu(job, from->device)))
            *gpu = *from;
        return gpu ? 0 : -1;
    }
    /* One device under two ledgers of its node. */
    if (newer) {
        gpu->rhythm = from->rhythm;
        gpu->phases = from->phases;
    }
    usage_add(&gpu->usage, &from->usage, 1);
    gpu->peak_memory = max64(gpu->peak_memory, from->peak_memory);
    gpu->profiled += from->profiled;
    gpu->sm_busy += from->sm_busy;
    gpu->tensor_busy += from->tensor_busy;
    gpu->brief_processes += from->brief_processes;
    gpu->throttle_checks += from->throttle_checks;
    gpu->throttled += from->throttled;
    gpu->throttle_causes |= from->throttle_causes;
    gpu->held |= from->held;
    gpu->seen |= from->seen;
    gpu->video_known |= from->video_known;
    gpu->others_busy = sum_if_known(gpu->others_busy, from->others_busy);
    gpu->outside = sum_if_known(gpu->outside, from->outside);
    overlay(&gpu->utilization, &from->utilization);
    overlay(&gpu->power, &from->power);
    overlay(&gpu->memory, &from->memory);
    return 0;
}

static void merge_cpu(struct job *job, struct job *part, usec_t later, usec_t length,
                      bool same_node)
{
    double one, another;

    shift(&part->cpu_series, later);
    shift(&part->host_memory_series, later);
    (same_node ? overlay : series_add_up)(&job->cpu_series, &part->cpu_series);
    (same_node ? overlay : series_keep_higher)(&job->host_memory_series, &part->host_memory_series);
    job->cpu_idle = min64(job->cpu_idle, part->cpu_idle);
    if (job->cpu == UNKNOWN || part->cpu == UNKNOWN) {
        job->cpu = UNKNOWN;
        return;
    }
    /* A restored ledger has the time before its backup too. */
    if (same_node && job->cpu_measured + part->cpu_measured > length) {
        job->cpu = max64(job->cpu, part->cpu);
        job->cpu_measured = max64(job->cpu_measured, part->cpu_measured);
        return;
    }
    /* The mean is CPU time over the span measured, so choose the span that makes means add up. */
    if (same_node)
        job->cpu_measured += part->cpu_measured;
    else if (job_mean_cores(job, &one) && job_mean_cores(part, &another) && one + another > 0)
        job->cpu_measured = (usec_t)((double)(job->cpu + part->cpu) / (one + another));
    else
        job->cpu_measured = min64(job->cpu_measured, part->cpu_measured);
    job->cpu += part->cpu;
}

/* The nodes' book times have nothing in common, so the wall clock places a part in the first's. */
static int merge(struct job *job, struct job *part, bool same_node)
{
    usec_t later = max64(part->start_wall - job->start_wall, 0);
    usec_t until = job->start + max64(length_of(job), later + length_of(part));
    int64_t cpus = job->label.cpus && part->label.cpus ? job->label.cpus + part->label.cpus : 0;
    int64_t asked = job->label.gpus_asked && part->label.gpus_asked
                        ? job->label.gpus_asked + part->label.gpus_asked
                        : 0;

    ARRAY_FOREACH(gpu, &part->gpus)
        if (merge_gpu(job, gpu, later, part->end_wall >= job->end_wall) < 0)
            return -1;
    merge_cpu(job, part, later, until - job->start, same_node);
    job_label_merge(&part->label, &job->label);
    job->label = part->label;
    if (!same_node) {
        job->label.cpus = cpus;
        job->label.gpus_asked = asked;
    }
    /* Memory is asked for by the node, so it is the fullest that counts. */
    job->host_memory_peak = min64(job->host_memory_peak, part->host_memory_peak) == UNKNOWN
                                ? UNKNOWN
                                : max64(job->host_memory_peak, part->host_memory_peak);
    job->host_memory_bound = max64(job->host_memory_bound, part->host_memory_bound);
    job->suspended_since = max64(job->suspended_since, part->suspended_since);
    job->key = min64(job->key, part->key);
    job->end = job->end == FOREVER || part->end == FOREVER ? FOREVER : until;
    job->end_wall = max64(job->end_wall, part->end_wall);
    job->cpu_until = until;
    job->final &= part->final;
    job->unsure |= part->unsure;
    job->holds_where_seen &= part->holds_where_seen;
    job->pid = 0;
    job->cores += same_node ? 0 : part->cores;
    if (part->finding_kinds != UNKNOWN || part->verdict != job->verdict)
        job->finding_kinds = 0;
    return 0;
}

usec_t whole_clock_ahead(const struct whole *whole, usec_t start, usec_t clock)
{
    usec_t later = start - whole->job->start_wall, ahead = clock - whole->clock;

    return llabs(later - ahead) < llabs(later) ? ahead : 0;
}

/* If the nodes' clocks explain why the part seems to begin later, it is the better clock's times
 * that the job has. */
static void agree_on_clock(struct whole *whole, struct job *part, usec_t clock)
{
    usec_t ahead = whole_clock_ahead(whole, part->start_wall, clock);
    struct job *wrong = llabs(clock) < llabs(whole->clock) ? whole->job : part;

    if (ahead == 0)
        return;
    if (wrong != part) {
        whole->clock = clock;
        ahead = -ahead;
    }
    wrong->start_wall -= ahead;
    wrong->end_wall -= wrong->end_wall == FOREVER ? 0 : ahead;
}

int whole_add_part(struct whole *whole, struct job *part, const char *node, usec_t clock)
{
    struct whole_node *place = NULL;
    int result = 0;

    ARRAY_FOREACH(known, &whole->nodes)
        if (text_equal(known->name, node))
            place = known;

    bool same_node = place;
    if (!place && !(place = array_push(&whole->nodes))) {
        job_destroy(part);
        return -1;
    }
    TEXT_COPY(place->name, node);
    place->running |= part->end == FOREVER;
    if (whole->parts++ == 0) {
        whole->job = part;
        whole->clock = clock;
    } else {
        agree_on_clock(whole, part, clock);
        result = merge(whole->job, part, same_node);
        job_destroy(part);
    }
    return result;
}

void whole_judge(struct whole *whole, const struct thresholds *thresholds)
{
    if (!whole->devices)
        return;
    whole->devices->thresholds = *thresholds;
    ARRAY_FOREACH(device, &whole->devices->devices)
        (*device)->cursor.until = whole->job->start + length_of(whole->job);
    if (whole->parts < 2)
        return;
    whole->job->nodes_merged = (int64_t)whole->nodes.count;
    /* Parts from release 0.1.0 have no phases, so what they agree on cannot be found again. */
    if (whole->job->finding_kinds == UNKNOWN && whole->job->verdict != VERDICT_PARTLY_USED &&
        whole->job->verdict != VERDICT_UNKNOWN)
        return;
    verdict_judge(whole->devices, whole->job);
}

usec_t whole_length(const struct whole *whole)
{
    const struct job *job = whole->job;
    usec_t booked = 0;

    ARRAY_FOREACH(gpu, &job->gpus)
        booked = max64(booked, max64(gpu->usage.allocated,
                                     whole->parts == 1 ? gpu->rhythm.until - job->start : 0));
    return job->end == FOREVER && job->gpus.count > 0 ? booked : length_of(job);
}

bool whole_is_partial(const struct whole *whole)
{
    return whole->job->label.nodes > (int64_t)whole->nodes.count;
}

enum verdict whole_verdict(const struct whole *whole)
{
    return whole_is_partial(whole) ? VERDICT_UNKNOWN : whole->job->verdict;
}

void whole_release(struct whole *whole)
{
    job_destroy(whole->job);
    ledger_destroy(whole->devices);
    array_free(&whole->nodes);
    *whole = (struct whole){0};
}

/* Each group is a chain through `previous`, from its latest part back. */
struct link {
    size_t previous; /* itself, for the first */
    bool last;
    bool again; /* its node has an earlier part */
};

static bool same_user(const struct part *a, const struct part *b)
{
    return !*a->user || !*b->user || text_equal(a->user, b->user) ||
           (a->uid != UNKNOWN && a->uid == b->uid);
}

/* A node that has died leaves its part open, and the job's next run then overlaps it. So a group
 * takes no more nodes than the job has, and no second part from one ledger. */
static bool may_join(const struct part *parts, struct link *links, size_t last, size_t newest,
                     bool by_clocks)
{
    const struct part *part = &parts[newest];
    int64_t size = 0, nodes = part->nodes;
    bool overlaps = false, same_node = false;

    for (size_t i = last;; i = links[i].previous) {
        usec_t ahead = by_clocks ? part->clock - parts[i].clock : 0;

        if (parts[i].ledger == part->ledger || !same_user(&parts[i], part))
            return false;
        overlaps |= part->start - ahead < parts[i].end && parts[i].start <= part->end - ahead;
        same_node |= text_equal(parts[i].node, part->node);
        size += !links[i].again;
        nodes = max64(nodes, parts[i].nodes);
        if (links[i].previous == i)
            break;
    }
    if (!overlaps || (!same_node && nodes > 0 && size >= nodes))
        return false;
    links[newest].again = same_node;
    return true;
}

/* The last part of the group that the newest joins, or itself. A clock that was once wrong may have
 * been right for this job. */
static size_t find_group(const struct part *parts, struct link *links, size_t newest)
{
    for (int by_clocks = 1; by_clocks >= 0; by_clocks--)
        for (size_t last = newest; last-- > 0;)
            if (links[last].last && may_join(parts, links, last, newest, by_clocks))
                return last;
    return newest;
}

/* Of two parts from one node, the shorter was in the ledger that was lost. */
static void find_rebooked(struct part *parts, const struct link *links, size_t newest)
{
    for (size_t i = newest; links[i].previous != i;) {
        struct part *a = &parts[i = links[i].previous], *b = &parts[newest];
        struct part *lost = a->length < b->length ? a : b, *found = lost == a ? b : a;
        usec_t ahead = found->clock - lost->clock;

        lost->rebooked |= text_equal(a->node, b->node) && lost->end != FOREVER &&
                          !found->continues &&
                          found->start - max64(ahead, 0) < lost->start + START_SLACK;
    }
}

static void name_lead(struct part *parts, const struct link *links, size_t last)
{
    const struct part *lead = &parts[last];

    for (size_t i = last; links[i].previous != i;) {
        const struct part *part = &parts[i = links[i].previous];

        if (part->end > lead->end || (part->end == lead->end && part->key < lead->key))
            lead = part;
    }
    for (size_t i = last;; i = links[i].previous) {
        parts[i].lead = lead->key;
        if (links[i].previous == i)
            return;
    }
}

int whole_group(struct part *parts, size_t count)
{
    struct link *links = calloc(count + 1, sizeof(*links));

    if (!links)
        return -1;
    for (size_t i = 0; i < count; i++) {
        parts[i].rebooked = false;
        links[i].previous = find_group(parts, links, i);
        links[links[i].previous].last = false;
        links[i].last = true;
        find_rebooked(parts, links, i);
    }
    for (size_t i = 0; i < count; i++)
        if (links[i].last)
            name_lead(parts, links, i);
    free(links);
    return 0;
}
