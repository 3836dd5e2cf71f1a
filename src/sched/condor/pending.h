/* HTCondor's queue, as the actions need it. */
#ifndef GPUTALLY_SCHED_CONDOR_PENDING_H
#define GPUTALLY_SCHED_CONDOR_PENDING_H

#include <jansson.h>

#include "sched/condor/settings.h"
#include "sched/listing.h"
#include "sched/schedulers.h"

#define CONDOR_CAP_SUBCODE  "9841"
#define CONDOR_STOP_SUBCODE "9842"
#define CONDOR_HELD_BY_US                                                                          \
    "JobStatus == 5 && HoldReasonCode =?= 1 && HoldReasonSubCode =?= " CONDOR_CAP_SUBCODE

int condor_list(const struct config *config, struct listing *listing, struct error *err);

/* ---- Which machines would do for an idle job, if their GPUs were free. HTCondor's own tools
 * evaluate the requirements of both sides, against one copy of the slots' ads. */

/* Returns a descriptor on the ads of the slots that have GPUs. */
int condor_match_open(const struct condor_settings *settings, struct error *err);

/* A host list that lasts as long as the listing; empty if no machine would do. NULL if the job has
 * gone, or that could not be worked out. A machine of which only some GPUs would do is in it only
 * if there is no better, and then `partly` is set. */
const char *condor_match(const struct condor_settings *settings, int slots,
                         const struct listed_job *job, struct listing *listing, bool *partly);

/* ---- pool.c: `installed` and `nodes` of struct scheduler ---- */

bool condor_pool_installed(const struct config *config);
int condor_pool_nodes(const struct config *config, scheduler_nodes *nodes, struct error *err);

/* ---- supply.c ---- */

/* Gives the listing its nodes, and each running job the size of its slot. `jobs_by_slot` has their
 * places in the listing, which is not yet sorted. */
int condor_supply_read(const struct condor_settings *settings, struct listing *listing,
                       json_t *jobs_by_slot, struct error *err);
/* Notes with each job that waits whether a ceiling or a group's quota may keep it from starting. */
int condor_quotas_apply(const struct condor_settings *settings, struct listing *listing,
                        struct error *err);

#endif
