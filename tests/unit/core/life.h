/* A made-up job, lived through hours and days of a given clock. */
#ifndef GPUTALLY_TESTS_LIFE_H
#define GPUTALLY_TESTS_LIFE_H

#include "books.h"
#include "core/verdict.h"

#define STEP (30 * SECOND)

struct life {
    struct ledger *ledger;
    struct job *job;
    usec_t now, cpu;
};

static inline struct life begin(int gpus, int cpus)
{
    struct life life = {new_ledger(gpus), NULL, T0, 0};

    life.job = new_holder(life.ledger, "a", T0, gpus);
    life.job->label.cpus = cpus;
    job_note_cpu(life.job, T0, 0, 0.1);
    return life;
}

/* The last GPU runs at `last` percent and the others at `percent`. */
static inline void live(struct life *life, usec_t length, int percent, int last, double cores,
                        int watts)
{
    struct ledger *ledger = life->ledger;

    for (usec_t end = life->now + length; life->now < end;) {
        usec_t step = min64(STEP, end - life->now);

        life->now += step;
        life->cpu += (usec_t)(cores * (double)step);
        job_note_cpu(life->job, life->now, life->cpu, ledger->thresholds.cpu_idle_cores);
        for (size_t i = 0; i < ledger->devices.count; i++) {
            work(ledger, (int)i, step, i + 1 < ledger->devices.count ? percent : last);
            ledger_add_energy(ledger, ledger->devices.at[i], life->now - step, life->now,
                              watts * step / MSEC);
        }
        ledger_settle(ledger, life->now);
        ledger->postings.count = 0;
    }
}

static inline void expect(struct life *life, const char *verdict, const char *advice)
{
    verdict_judge(life->ledger, life->job);
    assert_string_equal(verdict_name(life->job->verdict), verdict);
    assert_contains(life->job->advice, advice);
}

static inline void expect_at_end(struct life *life, const char *verdict, const char *advice)
{
    ledger_end_job(life->ledger, life->job, life->now);
    expect(life, verdict, advice);
    ledger_destroy(life->ledger);
}

#endif
