#include "node/plugins.h"

#include "util/text.h"

#define SCHEDULER(name) extern const struct node_plugin name##_node;
#include "sched/all.h"
#undef SCHEDULER

static const struct row {
    const char *name;
    const struct node_plugin *plugin;
} rows[] = {
#define SCHEDULER(name) {#name, &name##_node},
#include "sched/all.h"
};

struct plugins {
    void *states[COUNT_OF(rows)];
};

/* Runs the statement that follows for each plugin that has that member. */
#define EACH_WITH(member)                                                                          \
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++)                         \
        if (row->plugin->member)
#define STATE (node->plugins->states[row - rows])

int plugins_start(struct node *node)
{
    if (!(node->plugins = calloc(1, sizeof(struct plugins))))
        return -1;
    EACH_WITH(start)
        if (!(STATE = calloc(1, row->plugin->size)) || row->plugin->start(STATE, node) < 0)
            return -1;
    EACH_WITH(routes)
        if (!node->engine->stand_in && router_add(&node->router, row->plugin->routes, STATE) < 0)
            return -1;
    return 0;
}

void plugins_stop(struct node *node)
{
    if (!node->plugins)
        return;
    EACH_WITH(stop)
        if (STATE)
            row->plugin->stop(STATE);
    EACH_WITH(size)
        free(STATE);
    free(node->plugins);
}

void plugins_run(struct node *node, bool changed)
{
    EACH_WITH(run)
        row->plugin->run(STATE, changed);
}

void plugins_note_event(struct node *node, const struct job_facts *facts)
{
    EACH_WITH(note_event)
        if (text_equal(facts->label.scheduler, row->name))
            row->plugin->note_event(STATE, facts);
}

bool plugins_can_ask(struct node *node, const struct job *job)
{
    EACH_WITH(can_ask)
        if (job_is(job, row->name))
            return row->plugin->can_ask(STATE);
    return false;
}

bool plugins_await(struct node *node, const struct job *job)
{
    EACH_WITH(awaits)
        if (job_is(job, row->name))
            return row->plugin->awaits(STATE, job);
    return false;
}

bool plugins_vouch(struct node *node, const struct request *sender)
{
    EACH_WITH(vouches)
        if (row->plugin->vouches(STATE, sender))
            return true;
    return false;
}

void plugins_describe(struct node *node, struct object *health, bool sees_all)
{
    EACH_WITH(describe)
        row->plugin->describe(STATE, health, sees_all);
}

void plugins_as_root(const struct config *config, const char *name, const int64_t values[4])
{
    EACH_WITH(as_root)
        if (text_equal(name, row->name))
            row->plugin->as_root(config, values);
}
