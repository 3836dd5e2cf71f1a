/* Slurm's nodes, and where each is reached. */
#include "sched/slurm/site.h"
#include "sched/slurm/slurm.h"
#include "util/text.h"

static int add_node(scheduler_nodes *nodes, const struct slurm_record *record, struct error *err)
{
    const char *name = slurm_show_value(record, "NodeName");
    const char *host = slurm_show_value(record, "NodeAddr");
    int64_t gpus =
        slurm_request_count(slurm_show_value(record, "Gres"), &(struct slurm_request){0});

    /* It is defined for later, and no machine stands behind it. */
    if (text_after(slurm_show_value(record, "State"), "FUTURE"))
        return 0;
    if (!*host || strchr(host, ':'))
        host = slurm_show_value(record, "NodeHostName");
    return scheduler_nodes_add(nodes, name, *host ? host : name,
                               gpus > 0 ? NODE_HAS_GPUS : NODE_HAS_NO_GPUS, err);
}

int slurm_machines(const struct config *config, scheduler_nodes *nodes, struct error *err)
{
    char *text = slurm_show(config, "node", NULL, err), *rest = text;
    struct slurm_record record;
    int result = text ? 0 : -1;

    while (result == 0 && slurm_show_next(&rest, "NodeName=", &record))
        result = add_node(nodes, &record, err);
    free(text);
    return result;
}
