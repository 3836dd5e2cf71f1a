/* The hub's helper: the only process of the hub's that keeps root. It runs the scheduler's commands
 * and notify_command for a child that has given root up, and that reads the status and the journal.
 *
 * It believes the configuration, the scheduler, and its own record of the warnings that it has
 * delivered (warned.h). It does not believe the child, whose requests it checks against those. */
#ifndef GPUTALLY_POLICY_HELPER_H
#define GPUTALLY_POLICY_HELPER_H

#include <stdio.h>

#include "policy/texts.h"
#include "sched/schedulers.h"
#include "util/account.h"

/* Calls work() in a child that has become `account`, and serves it until it ends. The scheduler
 * that it is given passes each call on to here, and takes jobs only from its first listing. Returns
 * what work() returned (0 to 255), or -1. */
int helper_run(const struct config *config, const struct scheduler *scheduler,
               const struct account *account,
               int (*work)(const struct scheduler *scheduler, void *arg), void *arg,
               struct error *err);

/* ---- helper_client.c: for that child ---- */

/* Whether that is the scheduler which work() was given. Only then can the rest be called. */
bool helper_serves(const struct scheduler *scheduler);

/* The words of a warning with a deadline, to be freed; or NULL. The job counts as warned once they
 * have reached it in a `tell`, or its owner in a message. */
char *helper_word_warning(const struct listed_job *job, const struct notice *notice);
/* The wall-clock time from which the helper will stop that job; FOREVER if it has not warned it. */
usec_t helper_stop_time(const struct listed_job *job);
/* As notify_send(). */
int helper_notify(const char *user, const char *kind, const char *message, struct error *err);
/* Returns as `write` in struct summarizer. */
int helper_summarize(const struct job_summary *summary, struct error *err);

/* ---- What passes between the two. Each request has one answer ---- */

enum helper_verb {
    HELPER_LIST, /* the listing follows the answer */
    HELPER_WORD_WARNING,
    HELPER_STOP_TIME,
    HELPER_TELL,
    HELPER_READ_BACK,
    HELPER_SIGNAL,   /* with the configuration's signal */
    HELPER_STOP,     /* in the configuration's way */
    HELPER_ADD_JOBS, /* for the next hold or release */
    HELPER_HOLD,
    HELPER_RELEASE,
    HELPER_ADD_TEXT, /* to the next message */
    HELPER_NOTIFY,
    HELPER_SUMMARIZE,
};

struct helper_request {
    uint32_t verb;
    uint32_t job; /* its place in the first listing */
    struct notice notice;
    char user[USER_NAME_SIZE], kind[16];
    char text[TEXT_FILE_LIMIT];
    uint32_t run; /* for HELPER_ADD_JOBS: how many follow `job` in that listing */
    struct job_summary summary;
};

struct helper_answer {
    int64_t result; /* -1 if it has failed or is refused */
    struct error why;
    char text[TEXT_FILE_LIMIT];
};

/* A listing is sent as its time and its counts, its scopes, jobs, backfill and nodes. A job's
 * struct is followed by its texts, which are its first members. A text ends with a NUL, and begins
 * with '=' if it is that of the job before, and else with '+'. */
#define LISTED_TEXTS (offsetof(struct listed_job, priority) / sizeof(const char *))

/* Makes this process the child, with that line to its helper. */
const struct scheduler *helper_attach(FILE *in, FILE *out, const struct scheduler *real);

#endif
