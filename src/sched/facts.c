#include "sched/facts.h"

#include "util/mapping.h"

#define ROW struct job_facts
static const struct mapping rows[] = {
    MAP("scheduler", TEXT, label.scheduler),
    MAP("scope", TEXT, label.scope),
    MAP("id", TEXT, label.id),
    MAP("alias", TEXT, label.alias),
    MAP("array", TEXT, label.array),
    MAP("run", TEXT, label.run),
    MAP("uid", COUNT, label.uid, .most = NO_UID - 1),
    MAP("user", TEXT, label.user),
    MAP("name", TEXT, label.name),
    MAP("account", TEXT, label.account),
    MAP("partition", TEXT, label.partition),
    MAP("qos", TEXT, label.qos),
    MAP("slot", TEXT, label.slot),
    MAP("nodes", NONZERO, label.nodes, .most = INT32_MAX),
    MAP("cpus", NONZERO, label.cpus, .most = INT32_MAX),
    MAP("submit_us", NONZERO, label.submit, .most = LABEL_MOST),
    MAP("time_limit_us", NONZERO, label.time_limit, .most = LABEL_MOST),
    MAP("host_memory_bytes", NONZERO, label.host_memory, .most = LABEL_MOST),
    MAP("tasks", NONZERO, label.tasks, .most = INT32_MAX),
    MAP("gpus_asked", NONZERO, label.gpus_asked, .most = INT32_MAX),
    MAP("exclusive", NONZERO, label.exclusive, .most = 1),
    MAP("end_reason", NONZERO, label.end_reason, .most = END_REASONS - 1),
    MAP("gpus", TEXT, gpus),
    MAP("gpus_known", FLAG, gpus_known),
    MAP("other_gpus", TEXT, other_gpus),
    MAP("pid", NONZERO, pid, .most = INT32_MAX),
    MAP("pid_start_us", NONZERO, pid_start, .most = FOREVER),
    MAP("scheduler_conf", TEXT, scheduler_conf),
    MAP("scheduler_node", TEXT, scheduler_node),
    MAP("het_leader", NONZERO, het_leader, .most = UINT32_MAX),
    MAP("start_us", NONZERO, start, .most = FOREVER),
    MAP("end_us", NONZERO, end, .most = FOREVER),
    MAP("stepless_until_us", NONZERO, stepless_until, .most = FOREVER),
    MAP("over", FLAG, over),
    {0},
};

json_t *facts_to_json(const struct job_facts *facts)
{
    return mapping_json(rows, facts);
}

int facts_from_json(const json_t *json, struct job_facts *facts, struct error *err)
{
    facts_init(facts);
    return mapping_read(rows, json, facts, err);
}
