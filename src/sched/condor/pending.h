/* HTCondor's queue, as the actions need it. */
#ifndef GPUTALLY_SCHED_CONDOR_PENDING_H
#define GPUTALLY_SCHED_CONDOR_PENDING_H

#include "sched/schedulers.h"

#define CONDOR_CAP_SUBCODE  "9841"
#define CONDOR_STOP_SUBCODE "9842"
#define CONDOR_HELD_BY_US                                                                          \
    "JobStatus == 5 && HoldReasonCode =?= 1 && HoldReasonSubCode =?= " CONDOR_CAP_SUBCODE

int condor_list(const struct config *config, struct listing *listing, struct error *err);

#endif
