/* Decides whether the site is private, and keeps config->privacy.private up to date. With
 * `private = auto` a child asks the scheduler, and whatever cannot be learnt counts as private. */
#ifndef GPUTALLY_API_PRIVACY_WATCH_H
#define GPUTALLY_API_PRIVACY_WATCH_H

#include "sched/schedulers.h"
#include "util/task.h"

struct privacy_watch;

/* It waits a moment for the first answer, so it comes before the loop runs. `folder` is where it
 * notes that the site has been private, or NULL. NULL if memory is short. */
struct privacy_watch *privacy_watch_create(struct event_base *base, struct tasks *tasks,
                                           struct config *config, const char *folder);
/* Call it before tasks_destroy(), once the loop has stopped. */
void privacy_watch_destroy(struct privacy_watch *watch);

/* The configuration has changed. */
void privacy_watch_reload(struct privacy_watch *watch);
/* The scheduler may answer differently now. */
void privacy_watch_ask_again(struct privacy_watch *watch);
/* That scheduler, which may be NULL, runs jobs on this machine. */
void privacy_watch_note_scheduler(struct privacy_watch *watch, const char *name);
/* What a hub goes by where its own machine has no scheduler. `node` names one that is private. */
void privacy_watch_note_nodes(struct privacy_watch *watch, enum job_privacy nodes,
                              const char *node);

/* Why the scheduler's setting is not known; else empty. */
const char *privacy_watch_problem(const struct privacy_watch *watch);
/* `privacy` in /api/v1/health. */
json_t *privacy_watch_json(const struct privacy_watch *watch);

#endif
