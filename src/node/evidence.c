/* What policy needs to know of a job on a device, beyond the rest of the status. */
#include "core/verdict.h"
#include "node/node.h"
#include "util/json.h"

#define CPU_FRESH (3 * DRAIN_PERIOD)

static void set_spell(const struct node *node, struct object *object, const char *since,
                      const char *seconds, usec_t from, usec_t to)
{
    bool known = from != UNKNOWN && from <= to;

    object_set(object, since, json_time(known ? from + node->ledger->skew : FOREVER));
    object_set(object, seconds, json_seconds(to - from, known));
}

/* Where its present run of idleness began, or the last gap in it ended. A restart forgets when a
 * shared device's use could last not be split. */
static usec_t idle_since(const struct node *node, const struct job_gpu *gpu)
{
    usec_t since = max64(gpu->rhythm.until - gpu->rhythm.idle, gpu->rhythm.resumed);

    since = max64(since, ledger_device(node->ledger, gpu->device)->cursor.covered_since);
    return gpu->usage.shared > 0 ? max64(since, node->started) : since;
}

static void set_cpu(const struct node *node, struct object *object, const struct job *job)
{
    /* These two can go on without a process, and then use no CPU. */
    bool empty = !job->has_processes && (job_is(job, SCHEDULER_RESERVE) || job_is(job, "slurm"));
    bool fresh = job->cpu_measured > 0 && node_now(node) - job->cpu_until < CPU_FRESH;
    usec_t from = max64(job->cpu_until - job->cpu_idle, job->start);

    set_spell(node, object, "cpu_idle_since", "cpu_idle_seconds", empty || fresh ? from : UNKNOWN,
              empty ? node_now(node) : job->cpu_until);
}

json_t *evidence_json(const struct node *node, const struct job *job, int64_t device)
{
    const struct job_gpu *gpu = job ? job_find_gpu(job, device) : NULL;

    if (!job)
        return json_null();

    struct object object = object_new();
    bool measured = node_idle_time(node, gpu) != UNKNOWN;
    object_set(&object, "uid", json_count(job->label.uid, UNKNOWN));
    object_set(&object, "account", json_text(job->label.account));
    object_set(&object, "partition", json_text(job->label.partition));
    object_set(&object, "qos", json_text(job->label.qos));
    object_set(&object, "nodes", json_count(job->label.nodes, 0));
    object_set(&object, "leased", json_boolean(job->leased));
    object_set(&object, "assigned", json_boolean(!job->holds_where_seen));
    object_set(&object, "verdict", json_string(verdict_name(verdict_of(node->ledger, job))));
    object_set(&object, "used", gpu ? json_boolean(verdict_used(node->ledger, gpu)) : json_null());
    set_spell(node, &object, "idle_since", "idle_seconds",
              measured ? idle_since(node, gpu) : UNKNOWN, measured ? gpu->rhythm.until : 0);
    set_cpu(node, &object, job);
    return object_done(&object);
}
