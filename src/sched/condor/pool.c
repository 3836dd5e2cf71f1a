/* The machines of an HTCondor pool. Its collector forgets one that has been down for a while. */
#include "sched/condor/pending.h"

#include "util/json.h"
#include "util/text.h"

bool condor_pool_installed(const struct config *config)
{
    (void)config;
    return condor_installed();
}

/* A line for each slot. Any startd chooses its own name, so one with a name that no host can have
 * is passed over: it must not hide the rest. */
static int read_slots(char *text, json_t *places, scheduler_nodes *nodes, struct error *err)
{
    for (char *line; (line = strsep(&text, "\n"));) {
        const char *has_gpus = strsep(&line, "\t");
        const json_t *place = line ? json_object_get(places, line) : NULL;
        enum node_gpus gpus = text_equal(has_gpus, "true") ? NODE_HAS_GPUS : NODE_MAY_HAVE_GPUS;

        if (place && gpus == NODE_HAS_GPUS)
            nodes->at[json_integer_value(place)].gpus = gpus;
        else if (!place && line && scheduler_nodes_add(nodes, line, line, gpus, NULL) == 0 &&
                 json_number_for(places, line, (int)nodes->count - 1) < 0)
            return error_memory(err);
    }
    return 0;
}

int condor_pool_nodes(const struct config *config, scheduler_nodes *nodes, struct error *err)
{
    static const char *const args[] = {
        "condor_status", "-af:t", "(TotalGPUs > 0 || TotalSlotGPUs > 0) =?= true", "Machine", NULL};
    struct condor_settings settings;

    (void)config;
    if (condor_settings_read(&settings, NULL, err) < 0)
        return -1;

    char *text = condor_run_long(&settings, args, err);
    json_t *places = json_object();
    int result = !text ? -1 : places ? read_slots(text, places, nodes, err) : error_memory(err);

    json_decref(places);
    free(text);
    condor_settings_free(&settings);
    return result;
}
