/* A gauge shows how busy a device is just now, and has no history. One thread reads every gauge at
 * random moments, and keeps the rings that a driver would have kept. */
#ifndef GPUTALLY_GPU_GAUGE_H
#define GPUTALLY_GPU_GAUGE_H

#include <pthread.h>

#include "gpu/gpu.h"

#define GAUGE_SAMPLES 64

/* Sets *percent, or leaves it UNKNOWN for a gap. Returns 0, or the vendor's code for a failure. */
typedef int gauge_reader(void *source, int64_t *percent);

struct gauge {
    pthread_mutex_t lock; /* held during a read, so that one that hangs makes the drain hang */
    gauge_reader *read;
    void *source;
    struct ring_sample ring[GAUGE_SAMPLES];
    size_t taken;
    usec_t wanted_until;
    struct gauge *next;
};

/* Once for each device, before its first drain. */
void gauge_init(struct gauge *gauge, gauge_reader *read, void *source);

/* Takes a sample and gives the whole ring, stamped on the boot clock; or returns the reader's
 * failure. The gauge is polled for as long as drains go on. */
int gauge_drain(struct gauge *gauge, struct ring_sample samples[GAUGE_SAMPLES], size_t *count);

/* Empties the ring, and stops polling until the next drain. */
void gauge_rest(struct gauge *gauge);

#endif
