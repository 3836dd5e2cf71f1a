/* All that the daemon needs root for. Whoever serves a request believes nothing in it: it goes by
 * /proc, and by the configuration as it has read it for itself. */
#ifndef GPUTALLY_NODE_PRIVOPS_H
#define GPUTALLY_NODE_PRIVOPS_H

#include "owner/proc.h"
#include "util/config.h"

#define PRIVOP_TELLING_TIME (2 * SECOND)
#define PRIVOP_ASKING_TIME  (30 * SECOND)

enum privop_kind {
    PRIVOP_PROCESS,       /* proc_answer() to the question in `number`, with `text` */
    PRIVOP_START_SAMPLER, /* gives its PID, its line and its page */
    PRIVOP_END_CHILD,     /* only one of the helper's own */
    PRIVOP_COST,          /* the helper's CPU time and memory, and the memory of that child */
    PRIVOP_RELOAD,        /* gives the proxy's secret, or what is wrong */
    PRIVOP_REMOVE_SOCKET, /* the daemon's own, as it stops */
    PRIVOP_SIGNAL,        /* sends the signal in `number` */
    /* Each of the rest gives the PID of a child, and a socket on which that sends one answer. */
    PRIVOP_TELL,      /* writes `text` on the terminal, then sends the signal, if any; a bool */
    PRIVOP_APPEND,    /* adds the line in `text` to the output of a `gputally run`; a bool */
    PRIVOP_READ_BACK, /* whether that line, if it is one of policy's, can be read there; a bool */
    PRIVOP_NOTIFY, /* `text` is a kind and a user, and the message follows on the socket; an error
                    */
    PRIVOP_SCHEDULER, /* as_root() of the plugin that `text` names, with `values` */
};

struct privop {
    int64_t serial;
    enum privop_kind kind;
    int number;
    struct proc_id process;
    int64_t values[4];
    char text[1040];
};

struct privop_reply {
    int64_t serial;
    int result, errnum;
    int fds[2]; /* -1 for none */
    usec_t cpu;
    int64_t memory, child_memory;
    struct error said;
};

struct privops {
    struct config *config;
    const char *config_path;
    pid_t daemon;
    int children; /* the caller counts down those that it reaps */
};

void privops_serve(struct privops *privops, struct privop *request, struct privop_reply *reply);

#endif
