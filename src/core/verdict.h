/* What a job's figures amount to, and what its owner could do about it. */
#ifndef GPUTALLY_CORE_VERDICT_H
#define GPUTALLY_CORE_VERDICT_H

#include "core/ledger.h"

/* Sets its verdict, findings and advice from what is booked so far. */
void verdict_judge(const struct ledger *ledger, struct job *job);

/* Writes its finding of an oversized GPU again, for a site that has the devices of `site`. */
void verdict_refit(const struct ledger *ledger, const struct ledger *site, struct job *job);

#define VERDICTS (VERDICT_EFFICIENT + 1)

/* The same verdict, with no advice. */
enum verdict verdict_of(const struct ledger *ledger, const struct job *job);
/* Whether a job has done more than a trace of work on that device. */
bool verdict_used(const struct ledger *ledger, const struct job_gpu *gpu);

const char *verdict_name(enum verdict verdict);
/* VERDICT_UNKNOWN for a name that is none. */
enum verdict verdict_parse(const char *name);

#endif
