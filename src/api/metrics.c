/* The series about GPUs, nodes, jobs and users. */
#include <stdio.h>

#include "api/metrics_text.h"
#include "util/json.h"
#include "util/text.h"

/* Prometheus wants each family's samples together, so labels are made once and gone through often.
 */
struct subject {
    char *labels;
    const void *facts;
    int64_t counters[COUNTERS];
};

struct subjects {
    ARRAY(struct subject) list;
    json_t *numbers; /* by their labels: Prometheus takes no series twice */
};

/* A family whose samples are an int64_t in each subject's facts. The last has no name. */
struct gauge {
    const char *name, *help;
    size_t offset;
    double unit;
};

#define OF_GPU(member)    offsetof(struct gpu_status, member)
#define OF_TENANT(member) offsetof(struct tenant_status, member)
#define OF_USER(member)   offsetof(struct user_counts, member)

static struct subject *add_subject(struct sheet *sheet, struct subjects *subjects,
                                   const char *labels, const void *facts)
{
    int next = (int)subjects->list.count;

    if (!subjects->numbers)
        subjects->numbers = json_object();

    int number = json_number_for(subjects->numbers, labels, next);
    if (number >= 0 && number < next)
        return NULL;

    struct subject *subject = number < 0 ? NULL : array_push(&subjects->list);
    if (!subject || !(subject->labels = strdup(labels))) {
        subjects->list.count -= subject != NULL;
        sheet->failed = true;
        return NULL;
    }
    subject->facts = facts;
    return subject;
}

static void release(struct subjects *subjects)
{
    ARRAY_FOREACH(subject, &subjects->list)
        free(subject->labels);
    array_free(&subjects->list);
    json_decref(subjects->numbers);
}

static void add_gauges(struct sheet *sheet, const struct subjects *subjects,
                       const struct gauge *gauge)
{
    for (; gauge->name; gauge++) {
        sheet_family(sheet, gauge->name, gauge->help);
        ARRAY_FOREACH(subject, &subjects->list) {
            const void *value = (const char *)subject->facts + gauge->offset;

            sheet_add(sheet, subject->labels, *(const int64_t *)value, gauge->unit);
        }
    }
}

static void find_gpu(struct sheet *sheet, const struct gpu_status *gpu,
                     const struct counters *counters, struct subjects *gpus)
{
    char labels[LABELS_SIZE], index[48];

    snprintf(index, sizeof(index), "%lld", (long long)gpu->index);
    if (gpu->instance != UNKNOWN)
        text_append(index, sizeof(index), ":%lld", (long long)gpu->instance);
    labels[0] = '\0';
    labels_add(labels, "node", gpu->node);
    labels_add(labels, "gpu", index);
    labels_add(labels, "uuid", gpu->uuid);

    struct subject *subject = add_subject(sheet, gpus, labels, gpu);
    if (subject && !counters_read(counters, gpu->node, gpu->uuid, subject->counters))
        for (int n = 0; n < COUNTERS; n++)
            subject->counters[n] = UNKNOWN;
}

static void add_counters(struct sheet *sheet, const struct subjects *gpus)
{
    static const struct {
        enum counter counter;
        const char *name, *help;
    } families[] = {
        {COUNTER_BUSY, "gpu_busy_seconds_total", "Time for which the GPU worked."},
        {COUNTER_JOB_BUSY, "gpu_job_busy_seconds_total", "The part of it that was for jobs."},
        {COUNTER_OUTSIDER_BUSY, "gpu_outsider_busy_seconds_total",
         "The part that was for processes outside any job."},
        {COUNTER_ALLOCATED, "gpu_allocated_seconds_total", "Time for which a job held it."},
        {COUNTER_COVERED, "gpu_covered_seconds_total", "Time for which its use is known."},
        {COUNTER_GAP, "gpu_gap_seconds_total", "Time for which its use is unknown."},
        {COUNTER_ENERGY, "gpu_energy_joules_total", "The energy that it drew."},
    };

    for (size_t i = 0; i < COUNT_OF(families); i++) {
        enum counter counter = families[i].counter;

        sheet_family(sheet, families[i].name, families[i].help);
        ARRAY_FOREACH(gpu, &gpus->list)
            sheet_add(sheet, gpu->labels, gpu->counters[counter],
                      counter == COUNTER_ENERGY ? 1e3 : 1e6);
    }
}

static const struct gpu_status *gpu_of(const struct subject *subject)
{
    return subject->facts;
}

static void add_gpus(struct sheet *sheet, const struct subjects *gpus)
{
    static const struct gauge gauges[] = {
        {"gpu_utilization_ratio", "Its use over the last few seconds.", OF_GPU(utilization), 1e6},
        {"gpu_memory_used_bytes", "Its memory in use.", OF_GPU(memory_used), 1},
        {"gpu_memory_total_bytes", "All of its memory.", OF_GPU(memory_total), 1},
        {"gpu_power_watts", "Its latest draw.", OF_GPU(power), 1e6},
        {"gpu_xids_total", "Xid events that the driver has reported for it.",
         OF_GPU(condition.xids), 1},
        {"gpu_last_xid", "The number of the latest.", OF_GPU(condition.last_xid), 1},
        {"gpu_corrected_errors", "Corrected memory errors since its reset.",
         OF_GPU(condition.corrected), 1},
        {"gpu_uncorrected_errors", "Uncorrectable memory errors since its reset.",
         OF_GPU(condition.uncorrected), 1},
        {"gpu_remapped_rows", "Rows of its memory that have been remapped.",
         OF_GPU(condition.remapped_rows), 1},
        {0},
    };

    sheet_family(sheet, "gpu_info", "Always 1; its model is a label.");
    ARRAY_FOREACH(gpu, &gpus->list)
        sheet_add_with(sheet, gpu->labels, "name", gpu_of(gpu)->name, 1, 1);
    sheet_family(sheet, "gpu_state", "1 for the state that the GPU is in.");
    ARRAY_FOREACH(gpu, &gpus->list)
        sheet_add_with(sheet, gpu->labels, "state", gpu_state_names[gpu_of(gpu)->state], 1, 1);
    sheet_family(sheet, "gpu_health", "1 for the health that the GPU is in.");
    ARRAY_FOREACH(gpu, &gpus->list)
        if (gpu_of(gpu)->health[0])
            sheet_add_with(sheet, gpu->labels, "health", gpu_of(gpu)->health, 1, 1);
    sheet_family(sheet, "gpu_idle_seconds", "For how long all who are on it have left it idle.");
    ARRAY_FOREACH(gpu, &gpus->list)
        sheet_add(sheet, gpu->labels, summary_idle_time(gpu_of(gpu)), 1e6);
    add_gauges(sheet, gpus, gauges);
    add_counters(sheet, gpus);
}

static void add_nodes(struct sheet *sheet, const struct live *live)
{
    sheet_family(sheet, "node_stale", "Whether the hub has lost touch with the node.");
    ARRAY_FOREACH(node, &live->nodes)
        sheet_add_with(sheet, "", "node", node_status_name(*node), (*node)->stale, 1);
    sheet_family(sheet, "node_last_seen_timestamp_seconds", "When it last answered the hub.");
    ARRAY_FOREACH(node, &live->nodes)
        if ((*node)->last_seen)
            sheet_add_with(sheet, "", "node", node_status_name(*node), (*node)->last_seen / MSEC,
                           1e3);
}

static void add_jobs(struct sheet *sheet, const struct subjects *gpus, const struct viewer *viewer)
{
    static const struct gauge gauges[] = {
        {"job_idle_seconds", "For how long it has left the GPU idle.", OF_TENANT(idle), 1e6},
        {"job_memory_bytes", "Its memory on the GPU.", OF_TENANT(memory), 1},
        {0},
    };
    struct subjects jobs = {0};

    sheet_family(sheet, "job_holds", "1 if the job holds the GPU, and 0 if it is only on it.");
    ARRAY_FOREACH(gpu, &gpus->list) {
        ARRAY_FOREACH(tenant, &gpu_of(gpu)->tenants) {
            char labels[LABELS_SIZE];

            if (!tenant->label.id[0] || !viewer_sees(viewer, tenant->label.user))
                continue;
            stpcpy(labels, gpu->labels);
            labels_add(labels, "scheduler", tenant->label.scheduler);
            labels_add(labels, "scope", tenant->label.scope);
            labels_add(labels, "job_id", tenant->label.id);
            labels_add(labels, "user", tenant->label.user);
            if (add_subject(sheet, &jobs, labels, tenant))
                sheet_add(sheet, labels, tenant->holds, 1);
        }
    }
    add_gauges(sheet, &jobs, gauges);
    release(&jobs);
}

static void add_users(struct sheet *sheet, const struct live *live, const struct viewer *viewer)
{
    static const struct gauge gauges[] = {
        {"user_jobs", "The user's running GPU jobs.", OF_USER(jobs), 1},
        {"user_gpus", "The GPUs that the user holds or is on.", OF_USER(gpus), 1},
        {"user_idle_gpus", "Those that the user has left idle for idle_after.", OF_USER(idle_gpus),
         1},
        {"user_waiting_jobs", "The user's jobs that wait for GPUs.", OF_USER(waiting_jobs), 1},
        {"user_waiting_gpus", "The GPUs that they ask for.", OF_USER(waiting_gpus), 1},
        {0},
    };
    struct subjects users = {0};
    users_counts counts = {0};

    sheet->failed |= summary_count_users(live, viewer, &counts) < 0;
    ARRAY_FOREACH(user, &counts) {
        char labels[LABELS_SIZE];

        metrics_own_labels(live, labels);
        labels_add(labels, "user", user->user);
        if (user->user[0])
            add_subject(sheet, &users, labels, user);
    }
    add_gauges(sheet, &users, gauges);
    release(&users);
    array_free(&counts);
}

/* Whose jobs may be named, or NULL for nobody's. */
static const struct viewer *viewer_of(const struct request *request, const struct config *config)
{
    if (request->viewer.known)
        return &request->viewer;
    return !config->privacy.private && (!request->remote || config->privacy.job_metrics)
               ? &viewer_of_all
               : NULL;
}

void metrics_reply(struct request *request, const struct live *live, struct counters *counters)
{
    const struct viewer *viewer = viewer_of(request, live->config);
    struct sheet sheet = {.text = evbuffer_new()};
    struct subjects gpus = {0};

    sheet.failed = !sheet.text;
    counters_save(counters);
    ARRAY_FOREACH(node, &live->nodes)
        ARRAY_FOREACH(gpu, &(*node)->gpus)
            find_gpu(&sheet, gpu, counters, &gpus);
    add_gpus(&sheet, &gpus);
    if (live->is_hub)
        add_nodes(&sheet, live);
    metrics_of_daemon(&sheet, live);
    if (viewer) {
        add_jobs(&sheet, &gpus, viewer);
        add_users(&sheet, live, viewer);
    }
    release(&gpus);
    if (sheet.failed && sheet.text)
        evbuffer_free(sheet.text);
    request_reply_made(request, "text/plain; version=0.0.4; charset=utf-8",
                       sheet.failed ? NULL : sheet.text);
}
