/* Slurm's queue, as the actions need it. */
#ifndef GPUTALLY_SCHED_SLURM_PENDING_H
#define GPUTALLY_SCHED_SLURM_PENDING_H

#include <jansson.h>

#include "sched/listing.h"
#include "sched/schedulers.h"
#include "util/config.h"

/* In AdminComment, this is followed by a reason and a closing brace. */
#define SLURM_STOP_MARK "gputally-stop{"

int slurm_list(const struct config *config, struct listing *listing, struct error *err);

/* ---- Slurm's GPU nodes, and which of them would do for a job. */

/* One node in one partition. */
struct slurm_host {
    const char *name, *partition, *gres, *features;
    bool in_service;
};

/* A zeroed one is empty and valid. */
struct slurm_hardware {
    char *text;
    ARRAY(struct slurm_host) hosts; /* by name */
    json_t *known;                  /* each wish that has been met before: an index in `lists` */
    ARRAY(const char *) lists;
};

/* Empty for no wish. */
struct slurm_wish {
    const char *partitions, *kind, *features, *named, *shunned;
};

int slurm_hardware_ask(struct slurm_hardware *hardware, const struct config *config,
                       struct error *err);
void slurm_hardware_free(struct slurm_hardware *hardware);

/* A host list that lasts as long as the listing; NULL when memory is short. */
const char *slurm_hardware_choose(struct slurm_hardware *hardware, const struct slurm_wish *wish,
                                  struct listing *listing);

/* Whether a node with these features can be part of a job with that --constraint. */
bool slurm_features_allow(const char *constraint, const char *features);

#endif
