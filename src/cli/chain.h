/* A chain: stages that run one after another, each with only the GPUs that it needs.
 * docs/users/chain.md has its file's format. */
#ifndef GPUTALLY_CLI_CHAIN_H
#define GPUTALLY_CLI_CHAIN_H

#include "cli/schedulers.h"

#define CHAIN_MOST_STAGES  32
#define CHAIN_MOST_OPTIONS 32
#define CHAIN_NAME_SIZE    64
#define CHAIN_COMMAND_SIZE 2048
#define CHAIN_FILE_LIMIT   (1 << 20)
#define CHAIN_ID_SIZE      (CHAIN_NAME_SIZE + 2)
#define CHAIN_LIST_SIZE    (CHAIN_MOST_STAGES * (CHAIN_ID_SIZE + 12))
/* In a stage's environment: the chain's id, which a lease of the stage takes for its array. */
#define CHAIN_VARIABLE "GPUTALLY_CHAIN"
/* The same for the first stage, whose id is not known yet. */
#define CHAIN_OF_OWN_ID "first"

/* More words for a scheduler's command. Arrays of these are in the order of cli_schedulers. */
struct chain_options {
    const char *word[CHAIN_MOST_OPTIONS];
    size_t count;
};

struct chain_stage {
    const char *name, *command;
    int line;
    int64_t gpus, cpus; /* cpus is 0 unless said */
    bool always;        /* it runs even after a failure */
    struct chain_options options[CLI_MOST_SCHEDULERS];
};

struct chain {
    struct chain_options options[CLI_MOST_SCHEDULERS]; /* for every stage */
    struct chain_stage stages[CHAIN_MOST_STAGES];
    size_t count;
};

/* A chain on its way to a scheduler. */
struct submission {
    const struct chain *chain;
    size_t row; /* of the scheduler */
    const struct chain_submitter *submitter;
    bool dry_run;
    char ids[CHAIN_MOST_STAGES + 1][CHAIN_ID_SIZE]; /* of the jobs so far */
    size_t count;
    ARRAY(char *) words; /* the command for the next job */
    bool short_of_memory;
};

/* How a scheduler takes a chain. */
struct chain_submitter {
    const char *submit, *cancel; /* its commands */
    /* Options for what the chain itself decides, or that keep `submit` from returning. */
    const char *reserved;
    bool short_options; /* "-xVALUE" is the option -x */
    /* The line of output with the job's id: what is before it, and the characters that may follow.
     */
    const char *id_after, *id_ends;
    void (*prepare)(const struct config *config); /* may be NULL */
    /* Adds the arguments of the stage's job. */
    void (*make_job)(struct submission *job, const struct chain_stage *stage);
    /* Likewise for a job that removes the rest of the first `steps` once one has failed. NULL if
     * the scheduler does so itself. */
    void (*make_cleanup)(struct submission *job, size_t steps);
};

/* Cuts up `text`, into which the chain then points. An error begins with `name` and the line. */
int chain_parse(char *text, size_t length, const char *name, struct chain *chain,
                struct error *err);

/* These two return the exit status. */
int chain_run_here(const struct cli *cli, const struct chain *chain, bool dry_run);
int chain_submit(const struct config *config, size_t row, const struct chain *chain, bool dry_run);

/* Adds a word to the next job's command. */
void chain_add(struct submission *job, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
