/* When a job's findings happened. One about all of its work, as `cpu_bound` mostly is, has no
 * span. */
#ifndef GPUTALLY_CORE_SPANS_H
#define GPUTALLY_CORE_SPANS_H

#include "core/evidence.h"

struct span {
    enum finding_kind kind;
    usec_t from, to;          /* wall clock */
    double use, watts, cores; /* its means; negative if unknown */
};

struct spans {
    int count;
    struct span at[KEPT_PAUSES + 8];
};

/* Where that GPU's figures end. */
usec_t spans_end(const struct job *job, const struct job_gpu *gpu);

/* Those that all the GPUs that it used have in common. */
struct spans spans_of_job(const struct evidence *found, usec_t end);
/* Those too if it used that GPU, and the GPU's own. */
struct spans spans_of_gpu(const struct evidence *found, const struct job_gpu *gpu, usec_t end);

/* The GPU's present run of full use at low power; empty if it has none. */
struct span span_of_spin(const struct job_gpu *gpu, usec_t end);

#endif
