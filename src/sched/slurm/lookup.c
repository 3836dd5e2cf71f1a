/* From Slurm's answer to facts: the rows of one squeue. */
#include "sched/slurm/slurm.h"

#include <stdio.h>

#include "sched/slurm/commands.h"
#include "sched/slurm/conf.h"
#include "util/hostlist.h"
#include "util/text.h"
#include "util/units.h"

#define ACTIVE_STATES "RUNNING SUSPENDED STOPPED CONFIGURING SIGNALING RESIZING COMPLETING"
#define NOBODY        65534

/* Versions before 25.11 lack the last. */
static const enum slurm_field columns[] = {
    FIELD_ID,        FIELD_ALIAS,      FIELD_ARRAY_JOB, FIELD_ARRAY_TASK, FIELD_HET_OFFSET,
    FIELD_CLUSTER,   FIELD_UID,        FIELD_USER,      FIELD_STATE,      FIELD_START,
    FIELD_END,       FIELD_NODE_LIST,  FIELD_TRES,      FIELD_BATCH,      FIELD_BATCH_HOST,
    FIELD_PARTITION, FIELD_ACCOUNT,    FIELD_QOS,       FIELD_NAME,       FIELD_COMMENT,
    FIELD_WORK_DIR,  FIELD_STDOUT,     FIELD_RESTARTS,  FIELD_PER_JOB,    FIELD_PER_NODE,
    FIELD_PER_TASK,  FIELD_PER_SOCKET, FIELD_NODES,     FIELD_TASKS,      FIELD_SOCKETS,
    FIELD_SUBMIT,    FIELD_TIME_LIMIT, FIELD_SHARING,   FIELD_STDERR,     FIELD_SLUID,
};

struct lookup {
    struct job_facts *facts;
    struct slurm_script *script; /* or NULL */
    char node[CONFIG_TEXT_SIZE];
    int64_t id, script_id; /* the second differs for a later component of a heterogeneous job */
    int64_t gpus;          /* of the job, on all its nodes */
    bool first_node;
    /* Offsets of components; a plain job's is 0. */
    int64_t offset, first_with_gpus;
};

/* Unlike NumNodes, these do not shrink while a job completes. */
static struct word tres_value(const struct slurm_row *row, const char *name_and_sign)
{
    return slurm_tres_value(row->field[FIELD_TRES], name_and_sign);
}

/* This node's share of what the job asked for. */
static void read_request(const struct slurm_row *row, struct job_label *label)
{
    int64_t nodes = integer_or(tres_value(row, "node=").text, 1, INT32_MAX, 0), memory;
    struct slurm_tres tres = slurm_row_tres(row);
    struct slurm_request asked;

    label->submit = min64(slurm_rows_time(row->field[FIELD_SUBMIT]), LABEL_MOST);
    label->time_limit = slurm_rows_duration(row->field[FIELD_TIME_LIMIT]);
    /* From 26.05 this is NO for most jobs, and the hook's environment tells instead. */
    label->exclusive |= text_equal(row->field[FIELD_SHARING], "NO") && !*row->field[FIELD_SLUID];
    if (!(label->nodes = nodes))
        return;
    if (nodes == 1)
        label->cpus = integer_or(tres_value(row, "cpu=").text, 1, INT32_MAX, 0);
    if (size_parse(tres_value(row, "mem=").text, &memory, NULL) == 0 && memory <= LABEL_MOST)
        label->host_memory = memory / nodes;
    label->tasks = (integer_or(tres.tasks, 1, INT32_MAX, 0) + nodes - 1) / nodes;
    /* The total has what it was given, which with --exclusive is every GPU. */
    tres.total = "";
    slurm_request_read(&tres, &asked);
    label->gpus_asked = asked.nodes ? asked.gpus / asked.nodes : max64(asked.gpus - (nodes - 1), 0);
}

static enum end_reason reason_of(const char *state)
{
    static const char *const states[END_REASONS] = {
        [END_COMPLETED] = "COMPLETED",  [END_FAILED] = "FAILED",
        [END_CANCELLED] = "CANCELLED",  [END_PREEMPTED] = "PREEMPTED",
        [END_TIMEOUT] = "TIMEOUT",      [END_OUT_OF_MEMORY] = "OUT_OF_MEMORY",
        [END_NODE_FAILED] = "NODE_FAIL"};

    for (enum end_reason reason = 0; reason < END_REASONS; reason++)
        if (states[reason] && text_equal(state, states[reason]))
            return reason;
    return END_UNKNOWN;
}

static void read_chain(const struct slurm_row *row, struct job_label *label)
{
    const char *mark = strstr(row->field[FIELD_COMMENT], SLURM_CHAIN_MARK);

    if (mark && sscanf(mark, SLURM_CHAIN_MARK "=%20[0-9]", label->array) != 1)
        TEXT_COPY(label->array, row->field[FIELD_ID]);
}

static void read_label(const struct slurm_row *row, struct job_label *label)
{
    const char *const *field = row->field;

    TEXT_COPY(label->scheduler, "slurm");
    TEXT_COPY(label->scope, field[FIELD_CLUSTER]);
    TEXT_COPY(label->id, field[FIELD_ID]);
    /* Tasks that have not started share a row, with an alias like "106_[3-9]". */
    if (!text_equal(field[FIELD_ALIAS], field[FIELD_ID]) && !strchr(field[FIELD_ALIAS], '['))
        TEXT_COPY(label->alias, field[FIELD_ALIAS]);
    if (field[FIELD_SLUID][0] == 's')
        TEXT_COPY(label->run, field[FIELD_SLUID]);
    if (integer_parse(field[FIELD_UID], 0, NO_UID - 1, &label->uid, NULL) < 0)
        label->uid = UNKNOWN;
    /* These two are what squeue prints when the name service fails it. */
    if (!text_equal(field[FIELD_USER], field[FIELD_UID]) &&
        (!text_equal(field[FIELD_USER], "nobody") || label->uid == NOBODY))
        TEXT_COPY(label->user, field[FIELD_USER]);
    TEXT_COPY(label->name, field[FIELD_NAME]);
    TEXT_COPY(label->account, field[FIELD_ACCOUNT]);
    TEXT_COPY(label->partition, field[FIELD_PARTITION]);
    TEXT_COPY(label->qos, field[FIELD_QOS]);
    read_chain(row, label);
}

static void read_life(const struct slurm_row *row, bool here, struct job_facts *facts)
{
    const char *state = row->field[FIELD_STATE];
    bool active = text_in_list(ACTIVE_STATES, state), completing = text_equal(state, "COMPLETING");
    usec_t start = slurm_rows_time(row->field[FIELD_START]),
           end = slurm_rows_time(row->field[FIELD_END]);
    /* Until a job ends, its EndTime is its time limit. */
    bool ended = start && end >= start && end <= clock_wall() + MINUTE;

    facts->over = !active || !here;
    /* A node leaves the list of a completing job when its Epilog is done. Otherwise, a job that
     * is not here is waiting for another run or having it, and its times are that run's. */
    if (!here && !completing)
        return;
    /* A job that is completing in order to be requeued has lost its start already. */
    if (ended || (active && !completing))
        facts->start = start;
    if (ended && facts->over)
        facts->end = end;
}

/* A job with shards or MPS has a share of at least one GPU. */
static int64_t count_gpus(const struct slurm_row *row)
{
    struct slurm_tres tres = slurm_row_tres(row);
    struct slurm_request request;

    slurm_request_read(&tres, &request);
    return max64(request.gpus, strstr(tres.per_node, "shard") || strstr(tres.per_node, "mps"));
}

static void read_own_row(const struct slurm_row *row, struct lookup *lookup)
{
    bool here = hostlist_contains(row->field[FIELD_NODE_LIST], lookup->node);
    struct job_facts *facts = lookup->facts;

    read_label(row, &facts->label);
    read_life(row, here, facts);
    lookup->gpus = count_gpus(row);
    /* A report can be late, and be due from a node that has left the job's list. */
    lookup->first_node = text_equal(row->field[FIELD_BATCH_HOST], lookup->node);
    if (!here)
        return;
    read_request(row, &facts->label);
    facts->label.end_reason = reason_of(row->field[FIELD_STATE]);
    if (!lookup->first_node || !slurm_output_has_script(row)) {
        usec_t limit = slurm_rows_time(row->field[FIELD_END]);

        facts->stepless_until = limit ? limit : FOREVER;
    }
}

static void read_paths(const struct slurm_row *row, const struct lookup *lookup)
{
    slurm_output_path(row, FIELD_STDOUT, lookup->node, lookup->facts->output);
    if (lookup->id == lookup->script_id && lookup->first_node)
        slurm_output_path(row, FIELD_STDERR, lookup->node, lookup->facts->errors);
    if (lookup->script &&
        (strstr(row->field[FIELD_STDOUT], "%x") || strstr(row->field[FIELD_STDERR], "%x")))
        lookup->script->row = *row;
}

static void read_row(const struct slurm_row *row, struct lookup *lookup)
{
    int64_t id = integer_or(row->field[FIELD_ID], 1, UINT32_MAX, 0);
    int64_t offset = integer_or(row->field[FIELD_HET_OFFSET], 0, INT32_MAX, 0);

    if (count_gpus(row) > 0)
        lookup->first_with_gpus = min64(lookup->first_with_gpus, offset);
    if (id == lookup->id) {
        lookup->offset = offset;
        read_own_row(row, lookup);
    }
    if (id == lookup->script_id)
        read_paths(row, lookup);
}

static int64_t count_items(const char *list)
{
    int64_t count = *list != '\0';

    while (*list)
        count += *list++ == ',';
    return count;
}

/* Reads the job with that raw id, and the others of an array or a heterogeneous job that has it.
 * With a list of ids or of nodes, squeue would fetch every job and filter them itself. Without
 * --local it would first ask whether there is a federation. */
static int read_rows(const struct config *config, struct lookup *lookup, struct error *err)
{
    struct slurm_rows rows = {.columns = columns, .count = COUNT_OF(columns)};
    char number[24];
    const char *args[] = {"squeue", "--local", "-h", "-a", "-t", "all", "-j", number, NULL};
    struct slurm_row row;
    int status;

    snprintf(number, sizeof(number), "%lld", (long long)lookup->script_id);
    if (slurm_rows_ask(config, args, &rows, err) < 0)
        return -1;
    if (rows.result.status != 0 && !strstr(rows.result.errors, "Invalid job id"))
        return slurm_tools_fail("squeue", &rows.result, err);
    while ((status = slurm_rows_next(&rows, &row, err)) > 0)
        read_row(&row, lookup);
    if (status == 0 && lookup->script && lookup->script->row.field[FIELD_ID])
        lookup->script->text = rows.result.out;
    else
        free(rows.result.out);
    return status;
}

int slurm_lookup(const struct config *config, struct job_facts *facts, struct slurm_script *script,
                 struct error *err)
{
    struct lookup lookup = {facts, script, .first_with_gpus = INT64_MAX};

    if (integer_parse(facts->label.id, 1, UINT32_MAX, &lookup.id, NULL) < 0)
        return error_set(err, "'%.64s' is not a Slurm job id", facts->label.id);
    lookup.script_id = facts->het_leader ? facts->het_leader : lookup.id;
    if (facts->scheduler_node[0])
        TEXT_COPY(lookup.node, facts->scheduler_node);
    else
        slurm_conf_node(config, lookup.node);
    facts->over = true;
    if (read_rows(config, &lookup, err) < 0)
        return -1;
    /* Appends from several machines can overwrite each other, so only one node writes. */
    if (!config->slurm.report || !lookup.first_node || lookup.first_with_gpus < lookup.offset)
        facts->output[0] = '\0';
    if (!config->slurm.report)
        facts->errors[0] = '\0';
    if (count_items(facts->gpus) > lookup.gpus) {
        facts->gpus[0] = facts->other_gpus[0] = '\0';
        facts->gpus_known = false;
    }
    return 0;
}
