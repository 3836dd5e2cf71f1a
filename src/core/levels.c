#include "core/levels.h"

#include <math.h>

#include "core/booking.h"

#define HIGHEST        9999999      /* keeps an hour's sum within what a hub takes */
#define LONGEST_UNREAD (2 * MINUTE) /* for which a reading of memory can stand */

void levels_post(struct ledger *ledger, const struct job *job, int64_t device, enum level_kind kind,
                 usec_t from, usec_t to, double level)
{
    int64_t portion = stretch_portion_at(ledger, to);

    from = max64(from, job->start) + ledger->skew;
    to = min64(to, job->end) + ledger->skew;
    for (usec_t next; from < to; from = next) {
        usec_t minute = clock_floor(from, MINUTE);
        int64_t minutes = from == minute ? max64((to - from) / MINUTE, 1) : 1;
        struct posting *posting = booking_posting(
            ledger, &(struct posting){minute, minutes, device, job->key, .portion = portion});

        if (!posting)
            return;
        next = min64(minute + minutes * MINUTE, to);

        int64_t ticks = next / LEVEL_TICK - from / LEVEL_TICK;
        posting->levels.at[kind].sum += llround(fmin(level, HIGHEST) * (double)ticks);
        posting->levels.at[kind].ticks += ticks;
    }
}

static const struct job_gpu *first_held(const struct job *job)
{
    ARRAY_FOREACH(gpu, &job->gpus)
        if (gpu->held)
            return gpu;
    return NULL;
}

void levels_note_host(struct ledger *ledger, struct job *job, usec_t now, usec_t cpu_counter,
                      int64_t memory)
{
    const struct job_gpu *gpu = first_held(job);
    usec_t from = job->cpu_until, measured = job->cpu_measured;
    double mib = (double)memory / (1 << 20);

    job_note_cpu(job, now, cpu_counter, ledger->thresholds.cpu_idle_cores);
    ledger_change_job(ledger, job);
    if (job->cpu_measured == measured)
        return;
    if (gpu)
        levels_post(ledger, job, gpu->device, LEVEL_CPU, from, now, 100 * job->cores);
    if (memory <= 0)
        return;
    from = max64(from, now - LONGEST_UNREAD);
    series_add(&job->host_memory_series, from - job->start, now - job->start, mib, 1);
    if (gpu)
        levels_post(ledger, job, gpu->device, LEVEL_HOST_MEMORY, from, now, mib);
}
