#include "gpu/gauge.h"

#include <stdatomic.h>
#include <unistd.h>

/* A fixed period would keep meeting the same phase of a training loop. */
#define SHORTEST_PAUSE (150 * MSEC)
#define LONGEST_PAUSE  (350 * MSEC)
/* A sampler that has been set aside must not go on polling for ever. */
#define FORGOTTEN   (30 * SECOND)
#define STACK_BYTES (256 << 10)
#define NO_READING  UINT32_MAX /* over 100, so it is booked as a gap */

static struct gauge *_Atomic newest; /* the head of the list of all */

static struct {
    pthread_mutex_t lock;
    usec_t until; /* 0 while there is no thread */
} polling = {PTHREAD_MUTEX_INITIALIZER, 0};

void gauge_init(struct gauge *gauge, gauge_reader *read, void *source)
{
    *gauge = (struct gauge){
        .lock = PTHREAD_MUTEX_INITIALIZER, .read = read, .source = source, .next = newest};
    newest = gauge;
}

/* With the lock held. */
static int take_sample(struct gauge *gauge)
{
    int64_t percent = UNKNOWN;
    int why = gauge->read(gauge->source, &percent);

    gauge->ring[gauge->taken++ % GAUGE_SAMPLES] = (struct ring_sample){
        .stamp = clock_boot(), .percent = why || percent < 0 ? NO_READING : (uint32_t)percent};
    return why;
}

static bool goes_on(void)
{
    pthread_mutex_lock(&polling.lock);

    bool wanted = clock_boot() < polling.until;
    if (!wanted)
        polling.until = 0;
    pthread_mutex_unlock(&polling.lock);
    return wanted;
}

/* A read that hangs stops the other gauges too, until the daemon has replaced this process. */
static void *poll_gauges(void *arg)
{
    srand((unsigned)clock_boot());
    while (goes_on()) {
        /* NOLINTNEXTLINE(cert-msc30-c,cert-msc50-cpp): it need only keep out of step. */
        usec_t extra = rand() % ((LONGEST_PAUSE - SHORTEST_PAUSE) / MSEC) * MSEC;

        usleep((useconds_t)(SHORTEST_PAUSE + extra));
        for (struct gauge *gauge = newest; gauge; gauge = gauge->next) {
            pthread_mutex_lock(&gauge->lock);
            if (clock_boot() < gauge->wanted_until)
                take_sample(gauge);
            pthread_mutex_unlock(&gauge->lock);
        }
    }
    return arg;
}

/* If no thread can be had, each drain gives one sample. */
static void poll_until(usec_t until)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_mutex_lock(&polling.lock);
    if (polling.until || pthread_create(&thread, &attributes, poll_gauges, NULL) == 0)
        polling.until = until;
    pthread_mutex_unlock(&polling.lock);
    pthread_attr_destroy(&attributes);
}

int gauge_drain(struct gauge *gauge, struct ring_sample samples[GAUGE_SAMPLES], size_t *count)
{
    pthread_mutex_lock(&gauge->lock);

    int why = take_sample(gauge);
    *count = why ? 0 : gauge->taken < GAUGE_SAMPLES ? gauge->taken : GAUGE_SAMPLES;
    for (size_t i = 0; i < *count; i++)
        samples[i] = gauge->ring[(gauge->taken - *count + i) % GAUGE_SAMPLES];
    if (why == 0)
        poll_until(gauge->wanted_until = clock_boot() + FORGOTTEN);
    pthread_mutex_unlock(&gauge->lock);
    return why;
}

void gauge_rest(struct gauge *gauge)
{
    pthread_mutex_lock(&gauge->lock);
    gauge->taken = 0;
    gauge->wanted_until = 0;
    pthread_mutex_unlock(&gauge->lock);
}
