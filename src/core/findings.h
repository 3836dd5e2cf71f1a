/* What cost a job its GPU time, and what to change: a short list, with the costliest first. */
#ifndef GPUTALLY_CORE_FINDINGS_H
#define GPUTALLY_CORE_FINDINGS_H

#include "core/job.h"
#include "util/error.h"

#define MOST_FINDINGS 8

/* The numbers are stored, as the bits of job.finding_kinds, so a new kind goes at the end. */
enum finding_kind {
    FINDING_IDLE_START,
    FINDING_IDLE_END,
    FINDING_UNUSED_GPUS,
    FINDING_HANG,
    FINDING_CPU_PHASES,
    FINDING_BURSTS,
    FINDING_CPU_BOUND,
    FINDING_WAITING_ON_IO,
    FINDING_TINY_KERNELS,
    FINDING_LAGGING_GPU,
    FINDING_CO_TENANT,
    FINDING_THROTTLED,
    FINDING_OUTSIDE_PROCESS,
    FINDING_SUSPENDED,
    FINDING_OVERSIZED_GPU,
    FINDING_OVERSIZED_HOST_MEMORY,
    FINDING_OVERSIZED_CPUS,
    FINDING_UNEXPLAINED,
    FINDING_KINDS,
};

struct finding {
    enum finding_kind kind;
    usec_t cost;                /* GPU time, or UNKNOWN */
    char text[JOB_ADVICE_SIZE]; /* what was seen, and then what to change */
};

/* Zeroed, it is empty. */
struct findings {
    int count;
    struct finding at[MOST_FINDINGS + 1]; /* the last takes one that is too cheap to be listed */
};

/* Puts it in its rank, after those that cost as much. The result lasts until the next is added. */
struct finding *findings_add(struct findings *list, enum finding_kind kind, usec_t cost,
                             const char *format, ...) PRINTF_LIKE(4, 5);
#define FINDING_SAY(finding, ...) text_append((finding)->text, JOB_ADVICE_SIZE, __VA_ARGS__)
/* NULL if there is none of that kind. */
struct finding *findings_find(struct findings *list, enum finding_kind kind);

/* Sets the job's findings, and its advice if there is any. If memory is short they are unknown. */
void findings_store(const struct findings *list, struct job *job);
/* False if they are unknown. A kind that this release does not know is left out. */
bool findings_load(const struct job *job, struct findings *list);

/* Reads only the costs from what findings_store() wrote, which may be NULL. They are added to
 * `costs`; one that is unknown adds nothing. */
void findings_add_costs(const char *stored, usec_t costs[FINDING_KINDS]);

/* `kind` is declared as each of job.finding_kinds in turn, which may be UNKNOWN. */
/* NOLINTBEGIN(bugprone-macro-parentheses): this declares `kind`. */
#define FINDINGS_FOREACH(kind, kinds)                                                              \
    for (int kind = findings_next(kinds, 0); kind < FINDING_KINDS;                                 \
         kind = findings_next(kinds, kind + 1))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline int findings_next(int64_t kinds, int from)
{
    return kinds >> from > 0 ? from + __builtin_ctzll((uint64_t)kinds >> from) : FINDING_KINDS;
}

const char *finding_name(enum finding_kind kind);
/* From names with commas between them to bits, as in job.finding_kinds. */
int findings_parse_kinds(const char *list, int64_t *kinds, struct error *err);
/* Whether findings of that kind say how much GPU time they cost. */
bool finding_has_cost(enum finding_kind kind);

#endif
