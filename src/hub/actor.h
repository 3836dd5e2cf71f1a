/* The actor: it is forked before the hub gives up root, and starts each round of policy. A round is
 * a helper (policy/helper.h) and its unprivileged child, and only that child reads what the hub has
 * sent. The actor takes its settings from the file, so the hub can ask it for no action, only tell
 * it what the nodes have seen. */
#ifndef GPUTALLY_HUB_ACTOR_H
#define GPUTALLY_HUB_ACTOR_H

#include <jansson.h>
#include <stdint.h>

#include "util/account.h"
#include "util/config.h"

#define ACTOR_DOCUMENT_LIMIT (256 << 20)
/* From the end of the hub's side of the line, to the actor's last word. */
#define ACTOR_STOPPING_TIME (80 * SECOND)

enum actor_word {
    /* From the hub, which sends one of the first two and then waits for ACTOR_DONE. */
    ACTOR_ROUND = 1, /* with the cluster's status */
    ACTOR_LIST,      /* the queue of `scheduler`, and no more */
    ACTOR_RELOAD,
    ACTOR_FIND_NODES,
    /* From the actor. */
    ACTOR_QUEUE, /* with the answer of /api/v1/queue, and `pending` in it */
    ACTOR_NODES, /* with {scheduler, hosts: {HOST: whether it surely has GPUs}}, or {problem} */
    ACTOR_DONE,
    ACTOR_RELEASED, /* its last word, if it leaves no hold behind */
};

/* A document travels beside it as a file in memory, so that sending never waits. */
struct actor_message {
    uint32_t word;
    char scheduler[16];
};

/* ---- actor.c ---- */

/* Returns the hub's end of the line. When that is shut or closed, as by the hub's death, the actor
 * releases every hold and ends. */
int actor_start(const struct config *settings, const struct account *user, struct error *err);

/* ---- actor_messages.c ---- */

/* `document` is the text of a JSON object, or NULL. */
int actor_send(int line, struct actor_message message, const char *document);

/* Returns 1, with the document's descriptor or -1; or 0 once the line has ended or has carried
 * something malformed; or -1 if nothing has come yet. */
int actor_receive(int line, struct actor_message *message, int *document);

/* Closes the descriptor. NULL unless it holds an object within the limit. */
json_t *actor_read_document(int document);

/* ---- actor_work.c: the actor's child ---- */

/* Lists the queue and sends it. Then, given a document, runs a round of policy. */
void actor_work(const struct config *config, const struct account *account, const char *scheduler,
                int document, int line);

/* Asks the site's scheduler for its nodes, and sends them. */
void actor_find_nodes(const struct config *config, int line);

int actor_release_all(const struct config *config, const struct account *account);

/* ---- summaries.c: in that child too ---- */

/* Has the helper add the summaries that are due, for a few seconds. `books` is the hub's folder. */
int summaries_write(const struct config *config, const char *books, const char *scheduler,
                    struct error *err);

#endif
