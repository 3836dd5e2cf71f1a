/* The hosts of OpenLava or LSF. Only the GPUs that a host reports now show that it has any. */
#include <jansson.h>
#include <stdio.h>

#include "sched/lsf/jobs.h"
#include "util/command.h"
#include "util/text.h"

bool lsf_installed(const struct config *config)
{
    (void)config;
    return command_exists("bhosts");
}

/* The first word of the next row in a table of hosts; NULL after the last. */
static const char *next_host(char **rest)
{
    for (char *line; (line = strsep(rest, "\n"));) {
        const char *name = strsep(&line, " ");

        if (line && *name && !text_in_list("HOST_NAME lost_and_found", name))
            return name;
    }
    return NULL;
}

/* lsload, unlike bhosts, counts the GPUs that jobs have reserved. It fails if no host has any, and
 * if the resource is unknown. */
static int note_hosts_with(const char *resource, json_t *hosts)
{
    char requirement[CONFIG_WORD_SIZE + 16];
    int result = 0;

    snprintf(requirement, sizeof(requirement), "select[%s>0]", resource);

    char *text = lsf_ask((const char *[]){"lsload", "-w", "-R", requirement, NULL}, NULL);
    char *rest = text;
    for (const char *name; result == 0 && (name = next_host(&rest));)
        result = json_object_set_new_nocheck(hosts, name, json_true());
    free(text);
    return result;
}

int lsf_hosts(const struct config *config, scheduler_nodes *nodes, struct error *err)
{
    char *text = lsf_ask((const char *[]){"bhosts", "-w", NULL}, err), *rest = text;
    json_t *with_gpus = json_object();
    int result = text ? 0 : -1;

    /* IBM's LSF counts a host's GPUs itself, as ngpus. */
    if (text && (!with_gpus || note_hosts_with(config->lsf.resource, with_gpus) < 0 ||
                 note_hosts_with("ngpus", with_gpus) < 0))
        result = error_memory(err);
    for (const char *name; result == 0 && (name = next_host(&rest));)
        result = scheduler_nodes_add(
            nodes, name, name,
            json_object_get(with_gpus, name) ? NODE_HAS_GPUS : NODE_MAY_HAVE_GPUS, err);
    json_decref(with_gpus);
    free(text);
    return result;
}
