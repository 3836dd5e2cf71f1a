#include "core/job.h"

#include "util/text.h"

#define CPU_AT_RISK     0.025 /* of a job's CPU time may be unread when its processes go */
#define CPU_WORTH_CORES 0.05  /* a job that uses less gets no extra readings */

size_t job_array_length(const char *id)
{
    size_t length = strspn(id, DIGITS);

    return length > 0 && length <= 20 && id[length] && strchr("_.[", id[length]) &&
                   strspn(id + length + 1, DIGITS) > 0
               ? length
               : 0;
}

static void name_array(struct job_label *label)
{
    const char *name = label->alias[0] ? label->alias : label->id;
    size_t length = job_array_length(name);

    if (length > 0)
        text_copy(label->array, length + 1, name);
}

struct job *job_create(const struct job_label *label)
{
    struct job *job = calloc(1, sizeof(*job));

    if (!job)
        return NULL;
    job->label = *label;
    name_array(&job->label);
    job->end = job->end_wall = FOREVER;
    job->cpu = job->cpu_counter = job->finding_kinds = UNKNOWN;
    job->host_memory_peak = job->suspended_since = UNKNOWN;
    return job;
}

void job_destroy(struct job *job)
{
    if (!job)
        return;
    array_free(&job->gpus);
    free(job->other_gpus);
    free(job->findings);
    free(job);
}

struct job_gpu *job_find_gpu(const struct job *job, int64_t device)
{
    ARRAY_FOREACH(gpu, &job->gpus)
        if (gpu->device == device)
            return gpu;
    return NULL;
}

struct job_gpu *job_need_gpu(struct job *job, int64_t device)
{
    struct job_gpu *gpu = job_find_gpu(job, device);

    if (gpu)
        return gpu;
    /* Entries are large and few, so the array grows one at a time. */
    if (!(gpu = realloc(job->gpus.at, (job->gpus.count + 1) * sizeof(*gpu))))
        return NULL;
    job->gpus.at = gpu;
    gpu += job->gpus.count++;
    job->gpus.room = job->gpus.count;
    *gpu = (struct job_gpu){.device = device, .peak_memory = UNKNOWN, .memory_now = UNKNOWN};
    return gpu;
}

bool job_is(const struct job *job, const char *scheduler)
{
    return text_equal(job->label.scheduler, scheduler);
}

struct usage job_usage(const struct job *job)
{
    struct usage sum = {0};

    ARRAY_FOREACH(gpu, &job->gpus)
        usage_add(&sum, &gpu->usage, 1);
    return sum;
}

int64_t job_gpu_peak(const struct job_gpu *gpu)
{
    /* A sample that straddles the edge of a hold carries a little of the neighbour's work. */
    const usec_t smear = 400 * MSEC;

    return !gpu->seen && usage_work(&gpu->usage) > smear ? UNKNOWN : gpu->peak_memory;
}

int64_t job_peak(const struct job *job)
{
    int64_t peak = UNKNOWN;
    bool blind = false;

    ARRAY_FOREACH(gpu, &job->gpus) {
        peak = max64(peak, job_gpu_peak(gpu));
        blind |= gpu->held && job_gpu_peak(gpu) == UNKNOWN;
    }
    return blind && peak == 0 ? UNKNOWN : peak;
}

usec_t job_gpu_idle_for(const struct job *job, const struct job_gpu *gpu)
{
    bool suspended = job->end == FOREVER && job->suspended_since > 0;

    return gpu->rhythm.until && !gpu->unmeasured && !suspended ? gpu->rhythm.idle : UNKNOWN;
}

usec_t job_idle_for(const struct job *job)
{
    usec_t idle = FOREVER;

    ARRAY_FOREACH(gpu, &job->gpus)
        if (gpu->held)
            idle = min64(idle, job_gpu_idle_for(job, gpu));
    return idle == FOREVER ? UNKNOWN : idle;
}

usec_t job_suspended_for(const struct job *job)
{
    usec_t longest = job->suspended_since == UNKNOWN ? UNKNOWN : 0;

    ARRAY_FOREACH(gpu, &job->gpus)
        if (gpu->usage.suspended > 0)
            longest = max64(longest, gpu->usage.suspended);
    return longest;
}

bool job_mean_cores(const struct job *job, double *cores)
{
    if (job->cpu == UNKNOWN || job->cpu_measured < SECOND)
        return false;
    *cores = (double)job->cpu / (double)job->cpu_measured;
    return true;
}

void job_note_cpu(struct job *job, usec_t now, usec_t counter, double idle_cores)
{
    usec_t span = now - job->cpu_until, used = counter - job->cpu_counter;

    if (job->cpu_counter != UNKNOWN && span <= 0)
        return;
    job->cpu = max64(job->cpu, 0);
    if (job->cpu_counter != UNKNOWN && used >= 0) {
        job->cpu += used;
        job->cpu_measured += span;
        job->cores = (double)used / (double)span;
        job->cpu_idle = job->cores < idle_cores ? job->cpu_idle + span : 0;
        series_add(&job->cpu_series, job->cpu_until - job->start, now - job->start,
                   100 * job->cores, 1);
    }
    job->cpu_counter = counter;
    job->cpu_until = now;
}

void job_skip_cpu(struct job *job, usec_t now)
{
    job->cpu_until = max64(job->cpu_until, now);
    job->cores = 0;
}

usec_t job_cpu_due(const struct job *job)
{
    double mean = (double)job->cpu / (double)max64(job->cpu_measured, 1);
    double cores = job->cores > mean ? job->cores : mean;

    if (job->cpu_measured == 0 || job->suspended_since > 0 || cores < CPU_WORTH_CORES)
        return FOREVER;
    /* One that has been kept waiting can have a whole core at any moment. */
    return job->cpu_until + (usec_t)(CPU_AT_RISK * (double)job->cpu / (cores > 1 ? cores : 1));
}

static bool merge_text(char *text, size_t size, const char *from)
{
    if (!*from || text_equal(text, from))
        return false;
    text_copy(text, size, from);
    return true;
}

static bool merge_number(int64_t *number, int64_t from, int64_t unknown)
{
    if (from == unknown || from == *number)
        return false;
    *number = from;
    return true;
}

bool job_label_merge(struct job_label *label, const struct job_label *from)
{
    bool changed = merge_number(&label->uid, from->uid, UNKNOWN);

    changed |= merge_number(&label->nodes, from->nodes, 0);
    changed |= merge_number(&label->cpus, from->cpus, 0);
    changed |= merge_number(&label->submit, from->submit, 0);
    changed |= merge_number(&label->time_limit, from->time_limit, 0);
    changed |= merge_number(&label->host_memory, from->host_memory, 0);
    changed |= merge_number(&label->tasks, from->tasks, 0);
    changed |= merge_number(&label->gpus_asked, from->gpus_asked, 0);
    changed |= merge_number(&label->exclusive, from->exclusive, 0);
    changed |= merge_number(&label->end_reason, max64(label->end_reason, from->end_reason), 0);
#define MERGE(field) (changed |= merge_text(label->field, sizeof(label->field), from->field))
    MERGE(scope);
    MERGE(alias);
    MERGE(array);
    MERGE(run);
    MERGE(user);
    MERGE(name);
    MERGE(account);
    MERGE(partition);
    MERGE(qos);
    MERGE(slot);
#undef MERGE
    name_array(label);
    return changed;
}

void usage_add(struct usage *sum, const struct usage *part, int sign)
{
    sum->allocated += sign * part->allocated;
    sum->covered += sign * part->covered;
    sum->busy += sign * part->busy;
    sum->video += sign * part->video;
    sum->unheld_busy += sign * part->unheld_busy;
    sum->shared += sign * part->shared;
    sum->sampled += sign * part->sampled;
    sum->unsplit += sign * part->unsplit;
    sum->metered += sign * part->metered;
    sum->energy += sign * part->energy;
    sum->suspended += sign * part->suspended;
    sum->billed += sign * part->billed;
    sum->billed_idle += sign * part->billed_idle;
}

bool usage_is_known(const struct usage *usage)
{
    return usage->covered > 0 || usage_runnable(usage) == 0;
}

enum method usage_method(const struct usage *usage)
{
    /* The moments that a sharer had to itself say nothing of the time that was never split. */
    if (usage->unsplit > 0 || usage->covered == 0 ||
        usage->shared - usage->sampled > usage->covered)
        return METHOD_UNKNOWN;
    return usage->sampled > 0 ? METHOD_SAMPLED : METHOD_EXCLUSIVE;
}

const char *method_name(enum method method)
{
    static const char *const names[] = {"exclusive", "sampled", "unknown"};

    return names[method];
}
