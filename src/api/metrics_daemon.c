/* The series about the daemon that answers: its health and its cost. */
#include "api/metrics_text.h"
#include "util/text.h"

void metrics_own_labels(const struct live *live, char labels[LABELS_SIZE])
{
    labels[0] = '\0';
    labels_add(labels, "role", live->is_hub ? "hub" : "node");
    labels_add(labels, "node", live->name);
}

static void add_one(struct sheet *sheet, const char *own, const char *name, const char *help,
                    int64_t value, double unit)
{
    sheet_family(sheet, name, help);
    sheet_add(sheet, own, value, unit);
}

static void add_cost(struct sheet *sheet, const char *own, const struct cost *cost)
{
    /* A child's time passes from one figure to the other as it is reaped, and is in neither for a
     * moment. The process has one such counter, so this is where it is kept from falling. */
    static usec_t children;

    children =
        max64(children, cost->helper_cpu == UNKNOWN ? 0 : cost->driver_cpu + cost->helper_cpu);
    add_one(sheet, own, "uptime_seconds", "Time since the daemon started.", cost->uptime, 1e6);
    sheet_family(sheet, "cpu_seconds_total", "CPU time of the daemon, and of all its children.");
    sheet_add_with(sheet, own, "process", "daemon", cost->daemon_cpu, 1e6);
    sheet_add_with(sheet, own, "process", "children", children, 1e6);
    sheet_family(sheet, "memory_bytes", "Proportional set size of the daemon, and of its sampler.");
    sheet_add_with(sheet, own, "process", "daemon", cost->daemon_memory, 1);
    sheet_add_with(sheet, own, "process", "sampler", cost->driver_memory, 1);
}

static void add_calls(struct sheet *sheet, const char *own, const struct cost_of_call *calls)
{
    sheet_family(sheet, "driver_calls_total", "Calls to the GPU driver.");
    for (enum gpu_call call = 0; call < GPU_CALLS; call++)
        sheet_add_with(sheet, own, "call", gpu_call_name(call), calls[call].count, 1);
    sheet_family(sheet, "driver_call_seconds_total", "Time spent in them.");
    for (enum gpu_call call = 0; call < GPU_CALLS; call++)
        sheet_add_with(sheet, own, "call", gpu_call_name(call), calls[call].time, 1e6);
    sheet_family(sheet, "driver_call_longest_seconds", "The longest since the daemon started.");
    for (enum gpu_call call = 0; call < GPU_CALLS; call++)
        if (calls[call].count > 0)
            sheet_add_with(sheet, own, "call", gpu_call_name(call), calls[call].longest, 1e6);
}

static void add_queue(struct sheet *sheet, const char *own, const struct queue_status *queue)
{
    struct queue_row sum = {0};

    add_one(sheet, own, "queue_up", "Whether the queue could be read, and lately.",
            queue->known && !queue->stale, 1);
    if (!queue->known || queue->stale)
        return;
    ARRAY_FOREACH(row, &queue->rows) {
        sum.jobs += row->jobs;
        sum.gpus += row->gpus;
        sum.blocked_jobs += row->blocked_jobs;
    }
    add_one(sheet, own, "queue_jobs", "Jobs that wait for GPUs.", sum.jobs, 1);
    add_one(sheet, own, "queue_gpus", "The GPUs that they ask for.", sum.gpus, 1);
    add_one(sheet, own, "queue_blocked_jobs", "GPU jobs that are held, dependent or at a limit.",
            sum.blocked_jobs, 1);
}

void metrics_of_daemon(struct sheet *sheet, const struct live *live)
{
    char own[LABELS_SIZE];

    metrics_own_labels(live, own);
    sheet_family(sheet, "build_info", "Always 1.");
    sheet_add_with(sheet, own, "version", GPUTALLY_VERSION, 1, 1);
    add_one(sheet, own, "store_up", "Whether the books are being written.",
            !*text_or_empty(live->ledger_problem), 1);
    add_queue(sheet, own, &live->queue);
    add_cost(sheet, own, &live->cost);
    if (!live->is_hub) {
        add_one(sheet, own, "driver_up", "Whether the GPU driver could be opened, and answers.",
                !*text_or_empty(live->driver_problem), 1);
        add_one(sheet, own, "store_size_bytes", "The size of the ledger.", live->store_size, 1);
        add_calls(sheet, own, live->cost.calls);
    } else if (live->round_time) {
        add_one(sheet, own, "hub_round_seconds", "How long the last round of pulls took.",
                live->round_length, 1e6);
        add_one(sheet, own, "hub_round_timestamp_seconds", "When that was.",
                live->round_time / MSEC, 1e3);
    }
}
