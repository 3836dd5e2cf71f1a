/* The daemon's side of each scheduler. Its folder defines this, as NAME_node. */
#ifndef GPUTALLY_NODE_PLUGINS_H
#define GPUTALLY_NODE_PLUGINS_H

#include "node/node.h"
#include "util/json.h"

/* Any member may be NULL. `state` is `size` bytes, zeroed at first. */
struct node_plugin {
    size_t size;
    int (*start)(void *state, struct node *node);
    void (*stop)(void *state);
    /* After each review of the books, and each event. `changed` if an admin has changed a device.
     */
    void (*run)(void *state, bool changed);
    /* For an event of its scheduler, once that is booked. */
    void (*note_event)(void *state, const struct job_facts *facts);
    /* Whether it can be asked about its jobs, and whether a first answer about one is coming. */
    bool (*can_ask)(void *state);
    bool (*awaits)(void *state, const struct job *job);
    /* Whether the sender speaks for its scheduler. */
    bool (*vouches)(void *state, const struct request *sender);
    /* Under /api/v1/NAME/. Their handlers are given `state`. A stand-in lacks them. */
    const struct route *routes;
    /* Adds its members to /api/v1/health. */
    void (*describe)(void *state, struct object *health, bool sees_all);
    /* Runs in a child of the root helper, which sends one answer on descriptor 1. The daemon has
     * chosen the values, so they must name no path and no command. */
    void (*as_root)(const struct config *config, const int64_t values[4]);
};

int plugins_start(struct node *node);
void plugins_stop(struct node *node);
void plugins_run(struct node *node, bool changed);
void plugins_note_event(struct node *node, const struct job_facts *facts);
bool plugins_can_ask(struct node *node, const struct job *job);
bool plugins_await(struct node *node, const struct job *job);
bool plugins_vouch(struct node *node, const struct request *sender);
void plugins_describe(struct node *node, struct object *health, bool sees_all);
void plugins_as_root(const struct config *config, const char *name, const int64_t values[4]);

#endif
