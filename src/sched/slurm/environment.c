#include "sched/slurm/environment.h"

#include <stdio.h>

#include "util/hostlist.h"
#include "util/text.h"
#include "util/units.h"

#define STATUS_OUT_OF_MEMORY 253 /* which sacct shows as 0:125 */

static int64_t number(const char *name, int64_t most, int64_t otherwise)
{
    return integer_or(text_getenv(name), 0, most, otherwise);
}

enum slurm_context slurm_environment_context(void)
{
    const char *context = text_getenv("SLURM_SCRIPT_CONTEXT");

    if (text_equal(context, "prolog_slurmd"))
        return CONTEXT_PROLOG;
    if (text_equal(context, "epilog_slurmd"))
        return CONTEXT_EPILOG;
    return *context ? CONTEXT_OTHER : CONTEXT_NONE;
}

bool slurm_environment_has_gpus(void)
{
    return *text_getenv("SLURM_JOB_GPUS") != '\0';
}

int64_t slurm_environment_gid(void)
{
    return number("SLURM_JOB_GID", NO_UID - 1, UNKNOWN);
}

static bool all_uuids(const char *list)
{
    for (;; list++) {
        if (!text_after(list, "GPU-") && !text_after(list, "MIG-"))
            return false;
        if (!(list = strchr(list, ',')))
            return true;
    }
}

static void read_gpus(const struct slurm_numbering *numbering, struct job_facts *facts)
{
    const char *visible = text_getenv("CUDA_VISIBLE_DEVICES");
    struct slurm_gpus gpus = {0};

    if (all_uuids(visible) && strlen(visible) < sizeof(facts->gpus)) {
        TEXT_COPY(facts->gpus, visible);
        facts->gpus_known = true;
    } else if (slurm_gpus_add(&gpus, text_getenv("SLURM_JOB_GPUS")) == 0) {
        slurm_numbering_apply(numbering, &gpus, facts);
    }
}

static int count_to_this_node(const char *name, void *position)
{
    ++*(long *)position;
    return text_equal(name, text_getenv("SLURMD_NODENAME"));
}

/* SLURM_JOB_CPUS_PER_NODE is like "8(x2),4", in the order of the job's nodes. */
static int64_t read_cpus(void)
{
    const char *counts = text_getenv("SLURM_JOB_CPUS_PER_NODE");
    const char *nodes =
        text_getenv(getenv("SLURM_JOB_NODELIST") ? "SLURM_JOB_NODELIST" : "SLURM_NODELIST");
    long position = 0;

    if (hostlist_each(nodes, count_to_this_node, &position, NULL) != 1)
        return 0;
    for (;; counts++) {
        int cpus, repeats = 1;

        if (sscanf(counts, "%9d(x%9d", &cpus, &repeats) < 1 || cpus < 0)
            return 0;
        if ((position -= repeats) <= 0)
            return cpus;
        if (!(counts = strchr(counts, ',')))
            return 0;
    }
}

/* A status of 0 says nothing: a job that is cancelled or runs out of time has that too. */
static enum end_reason read_end(void)
{
    int status = (int)number("SLURM_JOB_EXIT_CODE", UINT16_MAX, 0);

    return status == STATUS_OUT_OF_MEMORY ? END_OUT_OF_MEMORY
           : status                       ? end_reason_of_status(status)
                                          : END_UNKNOWN;
}

int slurm_environment_facts(const struct slurm_numbering *numbering, struct job_facts *facts,
                            struct error *err)
{
    struct job_label *label = &facts->label;

    if (number("SLURM_JOB_ID", UINT32_MAX, 0) == 0)
        return error_set(err, "SLURM_JOB_ID is '%.32s', which is not a job id",
                         text_getenv("SLURM_JOB_ID"));
    TEXT_COPY(label->scheduler, "slurm");
    TEXT_COPY(label->scope, text_getenv("SLURM_CLUSTER_NAME"));
    TEXT_COPY(label->id, text_getenv("SLURM_JOB_ID"));
    TEXT_COPY(label->run, text_getenv("SLURM_JOB_SLUID"));
    TEXT_COPY(label->user, text_getenv("SLURM_JOB_USER"));
    TEXT_COPY(label->partition, text_getenv("SLURM_JOB_PARTITION"));
    TEXT_COPY(label->account, text_getenv("SLURM_JOB_ACCOUNT"));
    TEXT_COPY(label->qos, text_getenv("SLURM_JOB_QOS"));
    facts->het_leader = number("SLURM_HET_JOB_ID", UINT32_MAX, 0);
    label->uid = number("SLURM_JOB_UID", NO_UID - 1, UNKNOWN);
    label->nodes = number("SLURM_JOB_NUM_NODES", INT32_MAX, 0);
    label->cpus = read_cpus();
    /* The first is from 26.05, where the second is NO for most jobs. */
    label->exclusive = getenv("SLURM_JOB_EXCLUSIVE")
                           ? text_in_list("NODE TOPO", text_getenv("SLURM_JOB_EXCLUSIVE"))
                           : text_equal(text_getenv("SLURM_JOB_OVERSUBSCRIBE"), "NO");
    label->end_reason = read_end();
    read_gpus(numbering, facts);
    if (!TEXT_COPY(facts->scheduler_conf, text_getenv("SLURM_CONF")))
        facts->scheduler_conf[0] = '\0';
    TEXT_COPY(facts->scheduler_node, text_getenv("SLURMD_NODENAME"));
    return 0;
}
