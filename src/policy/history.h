/* The stored history as core/replay.h wants it. Private to this folder. */
#ifndef GPUTALLY_POLICY_HISTORY_H
#define GPUTALLY_POLICY_HISTORY_H

#include "core/replay.h"
#include "policy/answers.h"
#include "policy/rules.h"

struct past_place {
    char model[96];
    char partitions[CONFIG_TEXT_SIZE]; /* of the jobs that ran there */
};

struct history {
    const struct policy_books *books;
    struct window window;
    usec_t lookback; /* idleness is followed from this long before the window */

    ARRAY(struct replay_job) jobs;
    json_t *labels; /* in step with `jobs`: what an answer says of each */
    ARRAY(struct policy_place) places;
    ARRAY(struct past_place) sites; /* in step with `places` */
    ARRAY(struct policy_reach) reaches;
    ARRAY(struct replay_wait) waits;
    json_t *numbers; /* of users, places, reaches and devices, by a letter and a name */
    int users;
    struct rules rules;
};

/* Each fills a history that has only its first three members, in this order. */
int history_read_jobs(struct history *history, struct error *err);
int history_read_waits(struct history *history, struct error *err);
/* In place of that: an unknown user always waits, for every GPU there is. */
int history_assume_waits(struct history *history, struct error *err);
void history_free(struct history *history);

#endif
