/* How the controller ranks pending jobs. */
#include <stdio.h>

#include "sched/slurm/commands.h"
#include "sched/slurm/lowering.h"
#include "util/text.h"
#include "util/units.h"

int slurm_priority_ask(const struct config *config, struct slurm_priority *priority,
                       struct error *err)
{
    char *out =
        slurm_tools_output(config, (const char *[]){"scontrol", "show", "config", NULL}, NULL, err);
    const char *key, *value;
    bool typed = false;

    if (!out)
        return -1;
    *priority = (struct slurm_priority){0};
    for (char *rest = out; slurm_tools_next_setting(&rest, &key, &value);) {
        if (!*value)
            continue;
        typed |= text_equal(key, "PriorityType");
        priority->multifactor |= text_equal(key, "PriorityType") && strstr(value, "multifactor");
        priority->site_plugin |=
            text_equal(key, "PrioritySiteFactorPlugin") && !strstr(value, "none");
        priority->weighted |= text_after(key, "PriorityWeight") && strpbrk(value, "123456789");
    }
    free(out);
    return typed ? 0 : error_set(err, "`scontrol show config` does not give the PriorityType");
}

json_t *slurm_site_factors(const struct config *config, struct error *err)
{
    char *out =
        slurm_tools_output(config, (const char *[]){"sprio", "-h", "-o", "%i %S", NULL}, NULL, err);
    json_t *factors = out ? json_object() : NULL;
    char id[32], text[32];
    int64_t factor;

    if (out && !factors)
        error_memory(err);
    for (char *line, *rest = out; factors && (line = strsep(&rest, "\n"));)
        if (sscanf(line, "%31s %31s", id, text) == 2 &&
            integer_parse(text, INT32_MIN, INT32_MAX, &factor, NULL) == 0)
            json_object_set_new(factors, id, json_integer(factor));
    free(out);
    return factors;
}

int slurm_find_tiers(const struct config *config, struct error *example, struct error *err)
{
    static const char *const args[] = {"sinfo", "-h", "-a",          "-N", "-S",
                                       "N",     "-o", "%N %R %p %G", NULL};
    struct {
        char node[256], partition[256], tier[16], gres[1024];
    } row, before = {.node = ""};
    char *out = slurm_tools_output(config, args, NULL, err);
    int found = 0;

    if (!out)
        return -1;
    for (char *line, *rest = out; !found && (line = strsep(&rest, "\n"));) {
        if (sscanf(line, "%255s %255s %15s %1023s", row.node, row.partition, row.tier, row.gres) !=
                4 ||
            !slurm_request_count(row.gres, &(struct slurm_request){0}))
            continue;
        found = text_equal(row.node, before.node) && !text_equal(row.tier, before.tier);
        if (found)
            error_set(example, "%.64s is in %.64s and %.64s", row.node, before.partition,
                      row.partition);
        before = row;
    }
    free(out);
    return found;
}
