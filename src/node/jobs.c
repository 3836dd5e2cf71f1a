/* Jobs in memory: finding them, their devices, their processes and their CPU time. */
#include <ctype.h>
#include <stdio.h>

#include "node/node.h"
#include "util/log.h"
#include "util/text.h"
#include "util/units.h"

#define TREE          "tree" /* the census's name for families that are known by a job's key */
#define ANY_OTHER     "any"  /* in other_gpus: its numbers could mean any devices */
#define MOST_JOBS     4096
#define JOBS_PER_USER 1024
#define CPU_PERIOD    (200 * MSEC) /* the shortest between two extra readings */

struct family {
    const char *scheduler;
    char id[JOB_TEXT_SIZE];
};

static bool is_from_scheduler(const struct job *job)
{
    return job_is(job, "slurm") || job_is(job, "pbs");
}

static struct family family_of(const struct job *job)
{
    struct family family = {is_from_scheduler(job) ? job->label.scheduler : TREE, ""};

    if (is_from_scheduler(job))
        TEXT_COPY(family.id, job->label.id);
    else
        snprintf(family.id, sizeof(family.id), "%lld", (long long)job->key);
    return family;
}

/* PBS calls a job "123" in some places and "123.server" in others. */
static bool is_same_pbs_id(const char *a, const char *b)
{
    size_t length = strcspn(a, ".");

    return length == strcspn(b, ".") && strncmp(a, b, length) == 0;
}

static bool is_same_job(const struct job *job, const struct job_label *label)
{
    const struct job_label *known = &job->label;

    /* A PBS site's prologue announces its jobs with `begin`. */
    if (text_equal(label->scheduler, "pbs") && job_is(job, SCHEDULER_BEGIN))
        return is_same_pbs_id(known->id, label->id);
    if (!job_is(job, label->scheduler))
        return false;
    if (label->run[0] && known->run[0])
        return text_equal(label->run, known->run);
    return text_equal(known->id, label->id) &&
           (text_equal(known->scope, label->scope) ||
            (!job_is(job, SCHEDULER_BEGIN) && (!known->scope[0] || !label->scope[0])));
}

struct job *jobs_find(const struct node *node, const struct job_label *label)
{
    for (size_t i = node->ledger->jobs.count; i-- > 0;)
        if (is_same_job(node->ledger->jobs.at[i], label))
            return node->ledger->jobs.at[i];
    return NULL;
}

struct last_run {
    const struct job_label *label;
    int64_t key;
    usec_t end;
};

static int note_run(const struct stored_job *stored, void *arg)
{
    struct last_run *last = arg;

    if (!last->key && is_same_job(stored->whole.job, last->label)) {
        last->key = stored->whole.job->key;
        last->end = stored->whole.job->end;
    }
    return 0;
}

usec_t jobs_last_end(const struct node *node, const struct job_label *label, int64_t *key)
{
    const struct job *job = jobs_find(node, label);
    struct last_run last = {label, job ? job->key : 0, job ? job->end : 0};

    if (!job)
        store_each_job(node->store, &(struct job_filter){.id = label->id, .limit = 16}, note_run,
                       &last, NULL);
    if (key)
        *key = last.key;
    return last.end;
}

void jobs_name_user(struct job_label *label)
{
    struct user user;

    if (label->user[0] || label->uid == UNKNOWN)
        return;
    snprintf(label->user, sizeof(label->user), "%lld", (long long)label->uid);
    if (user_find_local(label->user, &user))
        TEXT_COPY(label->user, user.name);
}

/* Users together leave a quarter of the room for schedulers' jobs and outsiders. An ended job takes
 * room only while the ledger cannot be written, since it must then stay in memory. */
int jobs_check_room(const struct node *node, uid_t uid, struct error *err)
{
    bool unsaved = node->store_problem.text[0];
    const char *which = unsaved ? "are running or cannot be stored" : "are running";
    int all = 0, own = 0;

    ARRAY_FOREACH(job, &node->ledger->jobs) {
        if ((*job)->end == FOREVER || (unsaved && (*job)->dirty)) {
            all++;
            own += (*job)->label.uid == (int64_t)uid;
        }
    }
    if (all >= MOST_JOBS)
        return error_set(err, "too many jobs %s: the limit is %d", which, MOST_JOBS);
    if (uid != NO_UID && (own >= JOBS_PER_USER || all >= MOST_JOBS / 4 * 3))
        return error_set(err, "too many jobs %s: the limit is %d for one user, and %d for all",
                         which, JOBS_PER_USER, MOST_JOBS / 4 * 3);
    return 0;
}

struct job *jobs_add(struct node *node, const struct job_label *label, usec_t start)
{
    struct job *job = ledger_add_job(node->ledger, label, start);

    if (!job)
        return NULL;
    job->last_alive = node_now(node);
    jobs_name_user(&job->label);
    /* These have used no CPU time before they begin. */
    if (is_from_scheduler(job) || job_is(job, SCHEDULER_RUN)) {
        job->cpu_counter = 0;
        job->cpu_until = start;
    }
    return job;
}

struct job *jobs_add_local(struct node *node, const char *scheduler, const char *prefix, uid_t uid,
                           usec_t start)
{
    struct job_label label = {.uid = uid, .nodes = 1};

    TEXT_COPY(label.scheduler, scheduler);
    TEXT_COPY(label.scope, node->config.node.name);
    snprintf(label.id, sizeof(label.id), "%s-%lld", prefix, (long long)node->ledger->last_job + 1);
    return jobs_add(node, &label, start);
}

/* Returns the number of its processes that are alive. */
static int read_cpu(struct node *node, struct job *job)
{
    struct family family = family_of(job);
    struct census_reading reading;

    if (!census_read(node->census, family.scheduler, family.id, &reading))
        return 0;

    usec_t at = min64(node_time(node, reading.at), job->end);
    bool gone = reading.processes == 0 && reading.cpu == job->cpu_counter;
    /* Its processes took their last CPU time with them. After that, readings would only dilute the
     * mean, unless the job goes on and those are known to have been all of its processes. */
    if (gone && job->has_processes)
        job_skip_cpu(job, at);
    else if (!gone || (job_is(job, SCHEDULER_BEGIN) && job->pid))
        job_note_cpu(job, at, reading.cpu, node->config.verdict.cpu_idle_cores);
    if (job->leased && !job->expires && reading.deputy.pid &&
        !proc_alive((struct proc_id){(pid_t)job->backup_pid, job->backup_start})) {
        job->backup_pid = reading.deputy.pid;
        job->backup_start = reading.deputy.start;
        ledger_touch_job(node->ledger, job);
    }
    return reading.processes;
}

bool jobs_outlives_root(struct node *node, struct job *job)
{
    census_update(node->census);
    read_cpu(node, job);
    return proc_alive((struct proc_id){(pid_t)job->backup_pid, job->backup_start});
}

void jobs_follow(struct node *node, struct job *job, struct proc_id root)
{
    struct family family = family_of(job);
    bool brings_a_past = node_time(node, root.start) < job->start - SECOND;

    if (is_from_scheduler(job) || root.start == 0)
        return;
    if (brings_a_past)
        read_cpu(node, job);
    if (census_follow(node->census, family.scheduler, family.id, root, NULL) < 0)
        return;
    /* CPU time from before the job is not the job's. */
    if (brings_a_past) {
        job->cpu_counter = UNKNOWN;
    } else if (job->cpu_counter == UNKNOWN) {
        job->cpu_counter = 0;
        job->cpu_until = job->start;
    }
    job->has_processes = read_cpu(node, job) > 0;
}

void jobs_unfollow(struct node *node, const struct job *job)
{
    struct family family = family_of(job);

    census_forget(node->census, family.scheduler, family.id);
}

struct job *jobs_by_ancestry(const struct node *node, const struct proc *proc)
{
    const char *scheduler, *id;
    int64_t key;

    if (!census_family_of(node->census, proc, &scheduler, &id) || !text_equal(scheduler, TREE) ||
        integer_parse(id, 1, INT64_MAX, &key, NULL) < 0)
        return NULL;

    struct job *job = ledger_job(node->ledger, key);
    return job && !job_is(job, SCHEDULER_OUTSIDER) ? job : NULL;
}

void jobs_end(struct node *node, struct job *job, usec_t end)
{
    if (job->end == FOREVER) {
        ledger_end_job(node->ledger, job, end);
        /* What is read now says nothing of a job that ended long ago. */
        if (node_now(node) - end < DRAIN_PERIOD) {
            census_update(node->census);
            read_cpu(node, job);
        }
        /* A tree is kept until the job is final, to recognise what it leaves on its devices. A
         * scheduler's family goes now, as its id may be used again at once. */
        job->followed = !is_from_scheduler(job);
        if (!job->followed)
            jobs_unfollow(node, job);
    }
    ledger_end_job(node->ledger, job, end);
    watch_edge(node, job);
}

static void hold_exactly(struct node *node, struct job *job, const struct device_list *list)
{
    ARRAY_FOREACH(device, &node->ledger->devices) {
        if (device_list_has(list, (*device)->key))
            ledger_hold(node->ledger, *device, job);
        else
            ledger_unhold(node->ledger, *device, job);
    }
    watch_edge(node, job);
}

/* Among MIG instances there is no second meaning to try. A job that is seen only on devices that it
 * was not taken to hold is from then on taken to hold those. */
static void drop_guess(struct node *node, struct job *job, const struct device *seen_on)
{
    struct device_list seen = {{seen_on->key}, 1};

    ARRAY_FOREACH(gpu, &job->gpus) {
        if (gpu->seen && gpu->held)
            return;
        if (gpu->seen)
            device_list_add(&seen, gpu->device, NULL);
    }
    log_warning("job %s is not on the instances that its GPU numbers were taken to mean; it will "
                "hold those that it is seen on",
                job->label.id);
    hold_exactly(node, job, &seen);
    job->holds_where_seen = 1;
    free(job->other_gpus);
    job->other_gpus = NULL;
}

/* Slurm's GPU numbers are positions in a list whose order we can only infer. If all that the job
 * has been seen on fits their other meaning and not this one, the other is right. */
static void check_numbering(struct node *node, struct job *job, const struct device *seen_on)
{
    struct device_list other;

    if (text_equal(job->other_gpus, ANY_OTHER)) {
        drop_guess(node, job, seen_on);
        return;
    }
    if (!job->other_gpus || devices_parse(node, job->other_gpus, &other, NULL) < 0 ||
        !device_list_has(&other, seen_on->key))
        return;
    ARRAY_FOREACH(gpu, &job->gpus)
        if (gpu->seen && !device_list_has(&other, gpu->device))
            return;
    log_warning(
        "job %s runs on GPU %lld, which is not what its GPU numbers were taken to mean; its "
        "holds are moved. See gpu_numbering under [slurm]",
        job->label.id, (long long)seen_on->index);
    hold_exactly(node, job, &other);
    free(job->other_gpus);
    job->other_gpus = NULL;
}

void jobs_set_gpus(struct node *node, struct job *job, const struct job_facts *facts)
{
    struct device_list list;
    struct error err;

    if (!facts->gpus_known && !facts->gpus[0])
        return;

    /* Slurm counts each instance as a GPU. */
    bool counted =
        job_is(job, "slurm") && instances_exist(node) && isdigit((unsigned char)*facts->gpus);
    const char *other = counted ? ANY_OTHER : facts->other_gpus;
    /* Where it has been seen is surer than a guess. */
    if (counted && job->holds_where_seen && job->gpus.count > 0)
        return;
    if ((counted ? devices_parse_positions : devices_parse)(node, facts->gpus, &list, &err) < 0 &&
        (!*other || devices_parse(node, other, &list, NULL) < 0)) {
        log_warning("job %s will hold the GPUs that it is seen on: %s", job->label.id, err.text);
        job->holds_where_seen = 1;
        return;
    }
    job->holds_where_seen = 0;
    free(job->other_gpus);
    job->other_gpus = *other ? strdup(other) : NULL;
    hold_exactly(node, job, &list);
    for (size_t i = 0; i < job->gpus.count; i++)
        if (job->gpus.at[i].seen && !job->gpus.at[i].held)
            check_numbering(node, job, ledger_device(node->ledger, job->gpus.at[i].device));
    ledger_touch_job(node->ledger, job);
}

static bool is_leased(const struct node *node, const struct device *device)
{
    ARRAY_FOREACH(claim, &device->claims) {
        const struct job *job = ledger_job(node->ledger, claim->job);

        if (claim->kind == CLAIM_HOLD && claim->to == FOREVER && job && job->leased)
            return true;
    }
    return false;
}

void jobs_seen_on(struct node *node, struct job *job, struct device *device)
{
    const struct job_gpu *gpu = job_find_gpu(job, device->key);

    if (gpu && gpu->held)
        return;
    /* A new tenant's energy is counted from here. */
    if (!gpu)
        node->gpus.at[device->key - 1].pending |= CALL(GPU_ENERGY);
    /* What is leased to another is not had by turning up on it, then or later. */
    if (job->holds_where_seen && !(gpu && gpu->seen) && !is_leased(node, device))
        ledger_hold(node->ledger, device, job);
    else
        check_numbering(node, job, device);
}

/* A stay ends when the driver no longer lists it, unless the driver cannot be asked. */
static bool is_unwatched(const struct node *node, const struct job *stay)
{
    ARRAY_FOREACH(gpu, &node->gpus)
        if (job_find_gpu(stay, gpu->key) && devices_health(node, gpu, NULL) == HEALTH_GOOD)
            return false;
    return true;
}

/* A hook ends a job that it began, and Slurm is asked about one of its own that has no process. Any
 * other lasts as long as its processes. */
static void notice_absence(struct node *node, struct job *job, usec_t now)
{
    if (job_is(job, SCHEDULER_BEGIN) || job->expires ||
        (job_is(job, SCHEDULER_OUTSIDER) && !is_unwatched(node, job)))
        return;
    if (job_is(job, "slurm") && lookups_can_ask_slurm(node))
        lookups_note_absence(node, job);
    else if (job->leased || !job->announced)
        jobs_end(node, job, now - job->last_alive < 2 * DRAIN_PERIOD ? now : job->last_alive);
}

static usec_t cpu_due(const struct job *job)
{
    return job->end == FOREVER && job->has_processes ? job_cpu_due(job) : FOREVER;
}

void jobs_on_timer(evutil_socket_t fd, short what, void *node)
{
    (void)fd;
    (void)what;
    jobs_poll(node, true);
}

void jobs_poll(struct node *node, bool young_only)
{
    usec_t now = node_now(node), next = FOREVER;
    bool updated = false;

    ARRAY_FOREACH(each, &node->ledger->jobs) {
        struct job *job = *each;

        if (job->final && job->followed) {
            jobs_unfollow(node, job);
            job->followed = false;
        }
        if (job->expires && now >= job->expires && job->end == FOREVER)
            jobs_end(node, job, job->expires);
        if (job->end != FOREVER)
            continue;
        if (young_only && now - job->start > EAGER_TIME + SECOND &&
            cpu_due(job) > now + CPU_PERIOD) {
            next = min64(next, cpu_due(job));
            continue;
        }
        if (!updated)
            census_update(node->census);
        updated = true;

        bool alive = read_cpu(node, job) > 0;
        if (alive)
            job->last_alive = now;
        else if (!young_only && node->books_open)
            notice_absence(node, job, now);
        job->has_processes = alive || (young_only && job->has_processes);
        next = min64(next, alive ? cpu_due(job) : FOREVER);
    }
    if (next < node->next_drain)
        timer_set(node->cpu_timer, max64(next - now, CPU_PERIOD));
}

void jobs_settle(struct node *node, usec_t now)
{
    ARRAY_FOREACH(job, &node->ledger->jobs)
        (*job)->awaited =
            names_awaited(*job) || (job_is(*job, "slurm") && (*job)->next_lookup != FOREVER);
    ledger_settle(node->ledger, now);
}

/* The stored counter of its CPU time carries on. */
static void find_again(struct node *node, const struct job *job)
{
    struct proc_id id = {(pid_t)job->pid, job->pid_start};
    struct owner owner;

    if (job->backup_pid)
        census_follow(node->census, TREE, family_of(job).id,
                      (struct proc_id){(pid_t)job->backup_pid, job->backup_start}, NULL);
    if (!is_from_scheduler(job))
        census_follow(node->census, TREE, family_of(job).id, id, NULL);
    else if (owner_find(id.pid, &owner) == 0 && owner.proc.id.start == id.start && owner.scheduler)
        census_note(node->census, &owner);
}

void jobs_resume(struct node *node)
{
    ARRAY_FOREACH(each, &node->ledger->jobs) {
        struct job *job = *each;

        job->last_alive = max64(node->last_stored, job->start);
        if (job->end == FOREVER && job->pid && !node->rebooted)
            find_again(node, job);
        if (job->final)
            job->next_lookup = FOREVER;
    }
}
