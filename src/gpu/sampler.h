/* The child process that makes the driver's calls, and its parent's side of the line.
 *
 * The parent sends a batch of requests and gets all the replies in one message, so a look at every
 * device wakes each process once. Meanwhile a shared page says which call the child is in, so that
 * the parent can tell which one has hung. Nothing on the parent's side blocks. */
#ifndef GPUTALLY_GPU_SAMPLER_H
#define GPUTALLY_GPU_SAMPLER_H

#include <sys/types.h>

#include "gpu/gpu.h"

#define SAMPLER_MAX_BATCH (GPU_MAX_DEVICES * GPU_CALLS)

struct sampler;

struct gpu_reply {
    struct gpu_request request;
    enum gpu_result result;
    usec_t took;
    usec_t clocks[HOST_CLOCKS]; /* when the call returned */
    size_t size;                /* of the answer, which follows */
};

/* A look at some devices' memory that the child makes between two batches, and that wakes nobody if
 * it finds what was expected. If not, or if the driver is slow, the parent is sent SIGURG. */
struct lookout {
    _Atomic usec_t at; /* on the boot clock; 0 for none. The child sees it as it ends a batch. */
    _Atomic int count;
    struct {
        _Atomic int index;
        _Atomic int64_t argument, used;
    } on[GPU_MAX_DEVICES];
    _Atomic usec_t calm_at; /* when one last ended, having found no change */
};

/* What the child runs. */
void sampler_serve(void *progress, int from, int to);

struct sampler *sampler_start(struct error *err);

/* Kills the child if it still runs, and returns its PID for the caller to reap. */
pid_t sampler_stop(struct sampler *sampler);

/* As sampler_stop(), for a program that may block: it waits a moment for the child to go. */
void sampler_bury(struct sampler *sampler);

/* Kills the child, which sampler_receive() tells once it has gone. */
void sampler_kill(struct sampler *sampler);

struct lookout *sampler_lookout(const struct sampler *sampler);
pid_t sampler_pid(const struct sampler *sampler);
/* Becomes readable when sampler_receive() has something to say. */
int sampler_fd(const struct sampler *sampler);

int sampler_send(struct sampler *sampler, const struct gpu_request *requests, size_t count);
/* The same, but the child begins no call after the first half second. */
int sampler_offer(struct sampler *sampler, const struct gpu_request *requests, size_t count);

/* 1 once all the replies are in, 0 if more is to come, -1 if the child has gone. */
int sampler_receive(struct sampler *sampler);

/* The same, having blocked until the deadline if need be. */
int sampler_await(struct sampler *sampler, usec_t deadline);

/* Each reply in turn, then NULL. Only the first reply->size bytes of *answer exist, and they last
 * until the next sampler_send(). */
const struct gpu_reply *sampler_next(struct sampler *sampler, union gpu_answer **answer);

/* The call that the child is in, and since when on the boot clock. */
struct gpu_request sampler_progress(const struct sampler *sampler, usec_t *since);

/* Tells the child to exit as soon as that call returns. */
void sampler_abandon(struct sampler *sampler);

#endif
