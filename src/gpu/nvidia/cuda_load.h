/* A process that puts a known load on an NVIDIA GPU, through the CUDA driver's library alone. Any
 * of CUDA's calls can hang, so the parent only sends orders and waits for answers. */
#ifndef GPUTALLY_GPU_NVIDIA_CUDA_LOAD_H
#define GPUTALLY_GPU_NVIDIA_CUDA_LOAD_H

#include <sys/types.h>

#include "gpu/gpu.h"

enum load_step {
    LOAD_LIST,  /* the GPUs that CUDA may use; makes no context */
    LOAD_ENTER, /* makes a context on `uuid`, and takes `bytes` of its memory */
    LOAD_WORK,  /* keeps it `percent` busy for `duration` */
};

struct load_order {
    enum load_step step;
    char uuid[UUID_SIZE];
    int64_t bytes, percent;
    usec_t duration;
};

struct load_answer {
    char problem[128];   /* empty unless the step failed; names no path */
    bool kept_out;       /* as by exclusive compute mode */
    int version;         /* of CUDA: 12040 for 12.4 */
    usec_t busy;         /* so far, as the kernel itself has counted it on the GPU */
    usec_t began, ended; /* the last work, on the boot clock */
    char uuids[GPU_MAX_DEVICES * 41 + 1];
};

struct cuda_load {
    pid_t pid; /* 0 if there is none */
    int line;
    usec_t deadline; /* for the answer that is awaited; 0 if none is */
    struct load_answer answer;
};

/* It does not load CUDA until its first order. */
int cuda_load_start(struct cuda_load *load, struct error *err);

void cuda_load_send(struct cuda_load *load, const struct load_order *order);

/* Never blocks. 1 once the last order is done, and 0 until then; -1 if it failed, died or hangs. */
int cuda_load_poll(struct cuda_load *load, struct error *err);

/* Kills it, and waits a moment only: a process in the driver may be beyond killing. */
void cuda_load_stop(struct cuda_load *load);

#endif
