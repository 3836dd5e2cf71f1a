/* squeue shows what a job asked for. What it is given is more: whole cores, defaults for each GPU,
 * and memory for each of those CPUs. */
#include <stdio.h>

#include "sched/slurm/site.h"
#include "util/text.h"
#include "util/units.h"

#define MOST_PARTITIONS  16 /* of one job */
#define MOST_MEMORY_WAYS 64

struct weighing {
    struct slurm_site *site;
    const char *const *field;
    struct listed_job *job;
    const struct slurm_partition *partitions[MOST_PARTITIONS]; /* where it may run */
    size_t count;
    struct slurm_sharing sharing;
    struct slurm_choice choice;
};

static int64_t count_in(const char *text, int64_t otherwise)
{
    return strspn(text, DIGITS) ? min64(strtoll(text, NULL, 10), RESOURCE_MOST) : otherwise;
}

static int64_t mib_in(const char *text)
{
    int64_t bytes;

    return size_parse(text, &bytes, NULL) < 0 ? 0 : min64(bytes >> 20, RESOURCE_MOST);
}

static int64_t divide_up(int64_t number, int64_t by)
{
    return (number + max64(by, 1) - 1) / max64(by, 1);
}

static int64_t times(int64_t a, int64_t b)
{
    return min64(min64(a, RESOURCE_MOST) * min64(b, RESOURCE_MOST), RESOURCE_MOST);
}

static int64_t asked(const char *const *field, const char *name)
{
    return count_in(slurm_tres_value(field[FIELD_TRES], name).text, 1);
}

static int64_t memory_asked(const char *const *field)
{
    return mib_in(slurm_tres_value(field[FIELD_TRES], "mem=").text);
}

static void set(struct demand *demand, enum resource resource, int64_t all, int64_t least)
{
    demand->all.of[resource] = (int)all;
    demand->least.of[resource] = (int)least;
}

void slurm_demand_of_running(const struct slurm_row *row, struct listed_job *job)
{
    const char *const *field = row->field;
    int64_t nodes = max64(asked(field, "node="), 1), cpus = asked(field, "cpu=");
    int64_t memory = memory_asked(field);
    usec_t end = slurm_rows_time(field[FIELD_END]);

    set(&job->demand, RESOURCE_CPUS, cpus,
        nodes == 1 ? cpus : min64(count_in(field[FIELD_LEAST_CPUS], 1), cpus / nodes));
    set(&job->demand, RESOURCE_MEMORY, memory,
        nodes == 1 ? memory : min64(mib_in(field[FIELD_LEAST_MEMORY]), memory / nodes));
    job->demand.duration = end ? max64(end - job->start, 0) : FOREVER;
}

static const char *value_in(const struct slurm_partition *partition, const char *key)
{
    return slurm_show_value(&partition->record, key);
}

static bool lets_in(const struct slurm_partition *partition, const char *allow, const char *deny,
                    const char *name)
{
    const char *allowed = value_in(partition, allow);

    return (!*allowed || text_equal(allowed, "ALL") || text_in_list(allowed, name)) &&
           !text_in_list(value_in(partition, deny), name);
}

/* A job's reason shows whether its only partition takes it. Of several, any may not. */
static bool takes(const struct slurm_partition *partition, const struct listed_job *job)
{
    usec_t longest = slurm_rows_duration(value_in(partition, "MaxTime"));

    return lets_in(partition, "AllowAccounts", "DenyAccounts", job->account) &&
           lets_in(partition, "AllowQos", "DenyQos", job->qos) &&
           text_equal(value_in(partition, "AllowGroups"), "ALL") &&
           !text_equal(value_in(partition, "ReqResv"), "YES") &&
           count_in(value_in(partition, "MaxNodes"), RESOURCE_MOST) >= job->nodes &&
           count_in(value_in(partition, "MinNodes"), 0) <= job->nodes &&
           (!longest || job->demand.duration <= longest);
}

static void find_partitions(struct weighing *w, char *names, size_t size)
{
    bool several = strchr(w->job->partition, ',');

    for (int doubtful = 0; doubtful <= 1 && w->count == 0; doubtful++) {
        ARRAY_FOREACH(partition, &w->site->partitions) {
            if (!partition->has_gpus || w->count == MOST_PARTITIONS ||
                !text_in_list(w->job->partition, partition->name) ||
                !text_in_list("UP DRAIN", value_in(partition, "State")) ||
                (several && !doubtful && !takes(partition, w->job)))
                continue;
            w->partitions[w->count++] = partition;
            text_append(names, size, "%s,", partition->name);
            w->job->demand.tier =
                (int)max64(w->job->demand.tier, count_in(value_in(partition, "PriorityTier"), 0));
            w->job->demand.unsure |= doubtful;
        }
    }
}

void slurm_demand_of_blocked(const struct slurm_site *site, struct listed_job *job)
{
    ARRAY_FOREACH(partition, &site->partitions)
        if (text_in_list(job->partition, partition->name))
            job->demand.tier =
                (int)max64(job->demand.tier, count_in(value_in(partition, "PriorityTier"), 0));
}

/* The job's own figure for each GPU, as in "gres:gpu:3". squeue shows there the default of
 * whichever partition was tried last. */
static int64_t for_each_gpu(const struct weighing *w, enum slurm_field field, const char *key)
{
    int64_t most = slurm_request_count(w->field[field], &(struct slurm_request){0});

    for (size_t i = 0; w->count > 1 && i < w->count; i++) {
        const char *defaults = value_in(w->partitions[i], "JobDefaults");

        most = max64(
            most,
            count_in(slurm_tres_value(strstr(defaults, key) ? defaults : w->site->job_defaults, key)
                         .text,
                     0));
    }
    return most;
}

static void weigh_sharing(struct weighing *w)
{
    /* From 26.05 the second says NO of most jobs, and the first is there to ask instead. */
    const char *way = *w->field[FIELD_EXCLUSIVE]                  ? w->field[FIELD_EXCLUSIVE]
                      : text_equal(w->field[FIELD_SHARING], "NO") ? "NODE"
                                                                  : w->field[FIELD_SHARING];
    bool alone = text_in_list("USER MCS", way);

    w->sharing = w->site->sharing;
    w->sharing.whole_nodes |= text_equal(way, "NODE");
    w->sharing.core_for_task |= text_equal(w->field[FIELD_TASKS_PER_CORE], "1");
    w->job->demand.unsure |= text_equal(way, "TOPO");
    for (size_t i = 0; i < w->count; i++) {
        const struct slurm_partition *partition = w->partitions[i];
        const char *select = value_in(partition, "SelectTypeParameters");

        w->sharing.whole_nodes |= text_equal(value_in(partition, "OverSubscribe"), "EXCLUSIVE") ||
                                  text_equal(value_in(partition, "Exclusive"), "NODE");
        w->sharing.whole_sockets |= strcasestr(select, "CR_SOCKET") != NULL;
        alone |= text_equal(value_in(partition, "ExclusiveUser"), "YES") ||
                 text_equal(value_in(partition, "Exclusive"), "USER");
        /* How many of a node's CPUs each partition has is not shown. */
        w->job->demand.unsure |= count_in(value_in(partition, "MaxCPUsPerNode"), RESOURCE_MOST) <
                                     w->choice.most.of[RESOURCE_CPUS] ||
                                 count_in(value_in(partition, "MaxCPUsPerSocket"), RESOURCE_MOST) <
                                     w->choice.socket_cpus;
    }
    w->job->demand.whole = w->sharing.whole_nodes ? 1u << RESOURCE_GPUS | 1u << RESOURCE_CPUS
                           : alone                ? 1u << RESOURCE_CPUS
                                                  : 0;
}

static void weigh_spread(struct weighing *w, const struct slurm_request *request)
{
    struct listed_job *job = w->job;
    int64_t most = max64(w->choice.most.of[RESOURCE_GPUS], 1);

    if (request->nodes || !job->gpus)
        return;
    job->demand.step =
        (int)max64(slurm_request_count(w->field[FIELD_PER_TASK], &(struct slurm_request){0}), 1);
    /* It would not have been accepted if it were confined to nodes that are too few. */
    job->nodes = max64(job->nodes, divide_up(job->gpus, most));
    if (w->count == 1 && !*w->field[FIELD_NAMED])
        job->demand.most_nodes = (int)count_in(w->field[FIELD_MOST_NODES], 0);
}

static void weigh_cpus(struct weighing *w)
{
    const char *const *field = w->field;
    const char *threads = strrchr(field[FIELD_SOCKETS], ':');
    int64_t core = max64(w->choice.threads, 1), nodes = w->job->nodes;
    int64_t grain = w->sharing.whole_sockets ? max64(w->choice.socket_cpus, 1) : core;
    int64_t each_gpu = for_each_gpu(w, FIELD_CPUS_PER_GPU, "DefCpuPerGPU=");
    int64_t each_task = count_in(field[FIELD_CPUS_PER_TASK], 1);
    int64_t all = max64(asked(field, "cpu="), times(each_gpu, w->job->gpus));
    int64_t least = count_in(field[FIELD_LEAST_CPUS], 1);

    if (threads && text_equal(threads, ":1")) {
        all = times(all, core);
        least = times(least, core);
    } else if (w->sharing.core_for_task) {
        all = max64(all, times(count_in(field[FIELD_TASKS], 1), divide_up(each_task, core) * core));
    }
    /* Tasks that do not divide among its nodes leave one of them with more. */
    if (!w->job->demand.step)
        least = max64(least, times(divide_up(divide_up(all, nodes), each_task), each_task));
    least = times(divide_up(least, grain), grain);
    set(&w->job->demand, RESOURCE_CPUS,
        max64(times(divide_up(all, grain), grain), times(least, nodes)), least);
}

/* squeue shows --mem and --mem-per-cpu alike, and with one CPU on each node their totals are the
 * same too. In doubt it is taken to be the second, which needs more. */
static bool is_for_each_cpu(const struct weighing *w, int64_t each)
{
    json_t *ways = w->site->memory_ways;
    int64_t nodes = asked(w->field, "node=");
    char key[64];

    if (memory_asked(w->field) != times(each, nodes))
        return true;
    if (asked(w->field, "cpu=") != nodes || w->job->demand.all.of[RESOURCE_CPUS] == w->job->nodes)
        return false;
    snprintf(key, sizeof(key), "%lld %lld", (long long)w->job->uid, (long long)each);
    if (!json_object_get(ways, key) && json_object_size(ways) < MOST_MEMORY_WAYS &&
        each != w->site->memory_per_cpu && w->job->gpus > 0) {
        char *shown = slurm_show(w->site->config, "job", w->job->handle, NULL);

        json_object_set_new(ways, key, json_boolean(!shown || strstr(shown, " MinMemoryCPU=")));
        free(shown);
    }
    return !json_is_false(json_object_get(ways, key));
}

static bool is_default(const struct weighing *w, int64_t each)
{
    bool found = each == w->site->memory_per_cpu || each == w->site->memory_per_node;

    for (size_t i = 0; i < w->count; i++)
        found |= each == count_in(value_in(w->partitions[i], "DefMemPerCPU"), 0) ||
                 each == count_in(value_in(w->partitions[i], "DefMemPerNode"), 0);
    return found;
}

static void weigh_memory(struct weighing *w)
{
    struct demand *demand = &w->job->demand;
    int64_t each = mib_in(w->field[FIELD_LEAST_MEMORY]);
    int64_t each_gpu = for_each_gpu(w, FIELD_MEMORY_PER_GPU, "DefMemPerGPU=");

    if (!w->sharing.counts_memory)
        return;
    if (each && is_for_each_cpu(w, each))
        set(demand, RESOURCE_MEMORY, times(each, demand->all.of[RESOURCE_CPUS]),
            times(each, demand->least.of[RESOURCE_CPUS]));
    else
        set(demand, RESOURCE_MEMORY, 0, each);
    /* A job's own figure overrides a default for each GPU. But in the course of a scheduling pass,
     * one with memory for each GPU is shown with the default for each CPU or node. */
    if (!each || is_default(w, each) || text_after(w->field[FIELD_MEMORY_PER_GPU], "gres"))
        demand->all.of[RESOURCE_MEMORY] =
            (int)max64(demand->all.of[RESOURCE_MEMORY], times(each_gpu, w->job->gpus));
    if (!each && !each_gpu)
        demand->whole |= 1u << RESOURCE_MEMORY;
}

/* Wishes whose outcome depends on what is not shown, such as the sockets of free cores. */
static bool is_beyond_us(const struct weighing *w, const struct slurm_request *request)
{
    const char *const *field = w->field;

    if (request->mixed || *field[FIELD_PER_SOCKET] || *field[FIELD_CORE_SPEC] ||
        *field[FIELD_BURST_BUFFER] || w->job->indirect ||
        (*field[FIELD_SOCKETS] && !text_after(field[FIELD_SOCKETS], "*:*:")) ||
        slurm_request_has_others(field[FIELD_PER_JOB]) ||
        slurm_request_has_others(field[FIELD_PER_TASK]))
        return true;
    return w->job->nodes > 1 &&
           (w->count > 1 || w->site->has_blocks || strpbrk(field[FIELD_FEATURES], "[*") ||
            count_in(field[FIELD_CONTIGUOUS], 0) || count_in(field[FIELD_SWITCHES], 0));
}

/* "matlab:2,ansys". */
static enum slurm_leave check_licences(const struct slurm_site *site, const char *list)
{
    enum slurm_leave leave = LEAVE_FREE;

    for (; *list && leave != LEAVE_DOUBTFUL; list += strcspn(list, ",;"), list += *list != '\0') {
        size_t length = strcspn(list, ":*,;");
        int64_t count = strchr(",;", list[length]) ? 1 : count_in(list + length + 1, 1);
        char name[256];

        snprintf(name, sizeof(name), "%.*s", (int)length, list);
        leave = json_integer_value(json_object_get(site->licences, name)) >= count ? LEAVE_RATIONED
                                                                                   : LEAVE_DOUBTFUL;
    }
    return leave;
}

static int64_t charge_for(const struct weighing *w, enum resource resource, int64_t all)
{
    const struct demand *demand = &w->job->demand;
    bool whole = w->sharing.whole_nodes && resource != RESOURCE_MEMORY;

    whole |= resource == RESOURCE_MEMORY && demand->whole & 1u << resource;
    return max64(all, times(w->job->nodes,
                            whole ? w->choice.most.of[resource] : demand->least.of[resource]));
}

static void weigh_limits(struct weighing *w)
{
    struct demand *demand = &w->job->demand;
    enum slurm_leave leave = check_licences(w->site, w->field[FIELD_LICENCES]);
    struct slurm_charge charge = {
        w->job,
        w->field[FIELD_TRES],
        .cpus = charge_for(w, RESOURCE_CPUS, demand->all.of[RESOURCE_CPUS]),
        .memory = charge_for(w, RESOURCE_MEMORY,
                             max64(demand->all.of[RESOURCE_MEMORY], memory_asked(w->field))),
        .gpus = charge_for(w, RESOURCE_GPUS, w->job->gpus),
        .nodes = w->job->nodes};

    for (size_t i = 0; w->site->enforces_limits && i < w->count; i++) {
        charge.partition = w->partitions[i]->name;
        charge.partition_qos = value_in(w->partitions[i], "QoS");
        leave = (enum slurm_leave)max64(leave, slurm_limits_check(&w->site->limits, &charge));
    }
    demand->unsure |= leave == LEAVE_DOUBTFUL;
    demand->rationed = leave == LEAVE_RATIONED;
    /* More nodes than were charged for could take it past a limit. */
    if (demand->rationed)
        demand->most_nodes = 0;
}

int slurm_demand_of_waiting(struct slurm_site *site, const struct slurm_row *row,
                            const char *shunned, struct listed_job *job, struct listing *listing)
{
    struct weighing w = {site, row->field, .job = job};
    struct slurm_tres tres = slurm_row_tres(row);
    usec_t duration = slurm_rows_duration(w.field[FIELD_TIME_LIMIT]);
    struct slurm_request request;
    char partitions[1024] = "";

    slurm_request_read(&tres, &request);
    job->nodes = max64(request.nodes ? request.nodes : asked(w.field, "node="), 1);
    job->demand.duration = duration ? duration : FOREVER;
    job->hosts = "";
    find_partitions(&w, partitions, sizeof(partitions));
    if (w.count == 0)
        return 0;

    struct slurm_wish wish = {partitions,
                              job->kind,
                              w.field[FIELD_FEATURES],
                              w.field[FIELD_NAMED],
                              text_or_empty(shunned),
                              slurm_request_has_others(tres.per_node) ? tres.per_node : "",
                              mib_in(w.field[FIELD_LEAST_DISK])};
    if (slurm_hardware_choose(&site->hardware, &wish, listing, &w.choice) < 0)
        return -1;
    job->hosts = w.choice.hosts;
    weigh_sharing(&w);
    weigh_spread(&w, &request);
    weigh_cpus(&w);
    weigh_memory(&w);
    if (job->gpus > 0)
        weigh_limits(&w);
    job->demand.unsure |= !shunned || is_beyond_us(&w, &request);
    return 0;
}
