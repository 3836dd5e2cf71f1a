/* Jobs' processes, their CPU time, and their ends. */
#include <stdio.h>

#include "engine/jobs.h"
#include "util/text.h"
#include "util/units.h"

#define TREE        "tree"        /* the census's name for families that are known by a job's key */
#define EPILOG_WAIT (30 * SECOND) /* after a job's last process, or its time limit */
#define CPU_PERIOD  (200 * MSEC)  /* the shortest between two extra readings */

struct family {
    const char *scheduler;
    char id[JOB_TEXT_SIZE];
};

static struct family family_of(const struct job *job)
{
    struct family family = {traits_of(job)->names_processes ? job->label.scheduler : TREE, ""};

    if (traits_of(job)->names_processes)
        TEXT_COPY(family.id, job->label.id);
    else
        snprintf(family.id, sizeof(family.id), "%lld", (long long)job->key);
    return family;
}

/* Returns the number of its processes that are alive. */
static int read_cpu(struct engine *engine, struct job *job)
{
    struct family family = family_of(job);
    struct census_reading reading;

    if (!engine->host.census_read(engine->host.census, family.scheduler, family.id, &reading))
        return 0;

    usec_t at = min64(book_time(engine, reading.at), job->end);
    bool gone = reading.processes == 0 && reading.cpu == job->cpu_counter;
    bool suspended =
        job->suspended_since > 0 && reading.cpu - job->cpu_counter < (at - job->cpu_until) / 20;
    /* Its processes took their last CPU time with them. After that, readings would only dilute the
     * mean, unless the job goes on and those are known to have been all of its processes. */
    if ((gone && job->has_processes) || suspended) {
        job_skip_cpu(job, at);
        ledger_change_job(engine->ledger, job);
    } else if (!gone || (job_is(job, SCHEDULER_BEGIN) && job->pid)) {
        levels_note_host(engine->ledger, job, at, reading.cpu, reading.memory);
    }
    if (reading.processes > 0 && job->suspended_since == UNKNOWN)
        job->suspended_since = 0;
    if (reading.memory_peak > 0) {
        job->host_memory_peak = max64(job->host_memory_peak, reading.memory_peak);
        job->host_memory_bound = max64(job->host_memory_bound, reading.memory_bound);
    }
    if (job->leased && !job->expires && reading.deputy.pid &&
        !engine->host.proc_alive(job_backup(job))) {
        job->backup_pid = reading.deputy.pid;
        job->backup_start = reading.deputy.start;
        ledger_touch_job(engine->ledger, job);
    }
    return reading.processes;
}

bool jobs_outlives_root(struct engine *engine, struct job *job)
{
    engine->host.census_update(engine->host.census);
    read_cpu(engine, job);
    return engine->host.proc_alive(job_backup(job));
}

void jobs_follow(struct engine *engine, struct job *job, struct proc_id root)
{
    struct family family = family_of(job);
    bool brings_a_past = book_time(engine, root.start) < job->start - SECOND;

    if (traits_of(job)->names_processes || root.start == 0)
        return;
    if (brings_a_past)
        read_cpu(engine, job);
    if (engine->host.census_follow(engine->host.census, family.scheduler, family.id, root, NULL) <
        0)
        return;
    /* CPU time from before the job is not the job's. */
    if (brings_a_past) {
        job->cpu_counter = UNKNOWN;
    } else if (job->cpu_counter == UNKNOWN) {
        job->cpu_counter = 0;
        job->cpu_until = job->start;
    }
    job->has_processes = read_cpu(engine, job) > 0;
}

void jobs_unfollow(struct engine *engine, const struct job *job)
{
    struct family family = family_of(job);

    engine->host.census_forget(engine->host.census, family.scheduler, family.id);
}

struct job *jobs_by_ancestry(const struct engine *engine, const struct proc *proc)
{
    const char *scheduler, *id;
    int64_t key;

    if (!engine->host.census_family_of(engine->host.census, proc, &scheduler, &id) ||
        !text_equal(scheduler, TREE) || integer_parse(id, 1, INT64_MAX, &key, NULL) < 0)
        return NULL;

    struct job *job = ledger_job(engine->ledger, key);
    return job && !job_is(job, SCHEDULER_OUTSIDER) ? job : NULL;
}

void jobs_note_end(struct engine *engine, struct job *job, int64_t reason)
{
    if (reason <= job->label.end_reason)
        return;
    job->label.end_reason = reason;
    ledger_touch_job(engine->ledger, job);
}

/* For a job whose scheduler has not said why it ended, or only that a signal ended it. */
static bool has_used_its_time(const struct job *job, usec_t end)
{
    return job->label.time_limit &&
           (job->label.end_reason == END_UNKNOWN || job->label.end_reason == END_KILLED) &&
           end - job->start - max64(job_suspended_for(job), 0) > job->label.time_limit - SECOND;
}

void jobs_end(struct engine *engine, struct job *job, usec_t end)
{
    end = job->expires ? min64(end, job->expires) : end;
    if (job->end == FOREVER) {
        if (end == job->expires || has_used_its_time(job, end))
            jobs_note_end(engine, job, END_TIMEOUT);
        ledger_end_job(engine->ledger, job, end);
        /* What is read now says nothing of a job that ended long ago. */
        if (engine->now - end < DRAIN_PERIOD) {
            engine->host.census_update(engine->host.census);
            read_cpu(engine, job);
        }
        /* A tree is kept until the job is final, to recognise what it leaves on its devices. A
         * scheduler's family goes now, as its id may be used again at once. */
        job->followed = !traits_of(job)->names_processes;
        if (!job->followed)
            jobs_unfollow(engine, job);
    }
    ledger_end_job(engine->ledger, job, end);
    jobs_look_at(engine, job);
}

/* A stay ends when the driver no longer lists it, unless the driver cannot be asked. */
static bool is_unwatched(const struct engine *engine, const struct job *stay)
{
    ARRAY_FOREACH(gpu, &engine->gpus)
        if (job_find_gpu(stay, gpu->key) && devices_health(engine, gpu, NULL) == HEALTH_GOOD)
            return false;
    return true;
}

/* Whether a job has begun on one of its GPUs since it was last known to be running. */
static bool has_successor(const struct engine *engine, const struct job *job)
{
    ARRAY_FOREACH(gpu, &job->gpus)
        ARRAY_FOREACH(claim, &ledger_device(engine->ledger, gpu->device)->claims)
            if (gpu->held && claim->kind == CLAIM_HOLD && claim->from > job->last_alive)
                return true;
    return false;
}

/* Its scheduler is asked about it again, if its end seems to have been lost. */
static void ask_if_overdue(const struct engine *engine, struct job *job)
{
    usec_t overdue = engine->now - EPILOG_WAIT;

    if (job->last_alive < overdue &&
        (!job->announced || job->stepless_until < overdue + engine->ledger->skew ||
         has_successor(engine, job)))
        job->next_lookup = min64(job->next_lookup, engine->now);
}

/* A hook ends a job that it began, and some schedulers can be asked about one that has no process.
 * Any other lasts as long as its processes. */
static void notice_absence(struct engine *engine, struct job *job, usec_t now)
{
    if (job_is(job, SCHEDULER_BEGIN) || job->expires ||
        (job_is(job, SCHEDULER_OUTSIDER) && !is_unwatched(engine, job)))
        return;
    if (job_is(job, SCHEDULER_OUTSIDER) && engine->host.proc_alive(job_backup(job)))
        job->last_alive = now;
    else if (traits_of(job)->can_be_asked && engine->host.plugins_can_ask(engine->host.node, job))
        ask_if_overdue(engine, job);
    else if (job->leased || !job->announced)
        jobs_end(engine, job, now - job->last_alive < 2 * DRAIN_PERIOD ? now : job->last_alive);
}

static usec_t cpu_due(const struct job *job)
{
    return job->end == FOREVER && job->has_processes ? job_cpu_due(job) : FOREVER;
}

void jobs_poll(struct engine *engine, bool young_only)
{
    usec_t now = engine->now, next = FOREVER;
    bool updated = false;

    ARRAY_FOREACH(each, &engine->ledger->live) {
        struct job *job = *each;

        if (job->final && job->followed) {
            jobs_unfollow(engine, job);
            job->followed = false;
        }
        if (job->expires && now >= job->expires && job->end == FOREVER)
            jobs_end(engine, job, job->expires);
        if (job->end != FOREVER)
            continue;
        if (young_only && now - job->start > EAGER_TIME + SECOND &&
            cpu_due(job) > now + CPU_PERIOD) {
            next = min64(next, cpu_due(job));
            continue;
        }
        if (!updated)
            engine->host.census_update(engine->host.census);
        updated = true;

        bool alive = read_cpu(engine, job) > 0;
        if (alive)
            job->last_alive = now;
        else if (!young_only && engine->books_open)
            notice_absence(engine, job, now);
        job->has_processes = alive || (young_only && job->has_processes);
        next = min64(next, alive ? cpu_due(job) : FOREVER);
    }
    engine->due.cpu = max64(next, now + CPU_PERIOD);
}

/* Since when it may have been suspended, if its GPUs have just been idle; else 0. */
static usec_t quiet_since(const struct engine *engine, const struct job *job)
{
    usec_t since = 0;

    ARRAY_FOREACH(gpu, &job->gpus) {
        const struct device *device = ledger_device(engine->ledger, gpu->device);

        if (!gpu->held)
            continue;

        struct device_time last = device_work(device, device->cursor.until - 50 * MSEC, FOREVER);
        if (gpu->rhythm.idle == 0 && last.busy > last.covered / 50)
            return 0;
        since = max64(since, max64(gpu->rhythm.until - gpu->rhythm.idle, job->start));
    }
    return since ? max64(since, max64(job->suspension_sought, engine->now - 3 * DRAIN_PERIOD)) : 0;
}

/* A suspension's edges lie between two looks, and the owner has the benefit of the doubt. */
void jobs_notice_suspensions(struct engine *engine)
{
    ARRAY_FOREACH(each, &engine->ledger->live) {
        struct job *job = *each;
        bool was = job->suspended_since > 0;

        /* With no scheduler, it is the owner who has stopped it. */
        if (job->end != FOREVER || !(job->has_processes || was) || job_is(job, SCHEDULER_RUN) ||
            job_is(job, SCHEDULER_RESERVE) || job_is(job, SCHEDULER_OUTSIDER) ||
            engine->now - job->suspension_sought < DRAIN_PERIOD / 2)
            continue;

        usec_t since = was ? job->suspended_since : quiet_since(engine, job);
        if (!since)
            continue;

        struct family family = family_of(job);
        bool is = engine->host.census_suspended(engine->host.census, family.scheduler, family.id,
                                                !job_is(job, SCHEDULER_BEGIN));
        if (is && !was)
            ledger_suspend(engine->ledger, job, since);
        if (was && !is)
            ledger_resume(engine->ledger, job, engine->now);
        job->suspension_sought = engine->now;
    }
}

/* The stored counter of its CPU time carries on. */
static void find_again(struct engine *engine, const struct job *job)
{
    struct proc_id id = job_root(job);
    struct owner owner;

    if (job->backup_pid)
        engine->host.census_follow(engine->host.census, TREE, family_of(job).id, job_backup(job),
                                   NULL);
    if (!traits_of(job)->names_processes)
        engine->host.census_follow(engine->host.census, TREE, family_of(job).id, id, NULL);
    else if (engine->host.owner_find(id.pid, &owner) == 0 && owner.proc.id.start == id.start &&
             owner.scheduler)
        engine->host.census_note(engine->host.census, &owner);
}

void jobs_resume(struct engine *engine)
{
    ARRAY_FOREACH(each, &engine->ledger->jobs) {
        struct job *job = *each;

        job->last_alive = max64(engine->last_stored, job->start);
        job->grant_told = job->leased;
        if (job->end == FOREVER && job->pid && !engine->rebooted)
            find_again(engine, job);
        if (job->final)
            job->next_lookup = FOREVER;
    }
}
