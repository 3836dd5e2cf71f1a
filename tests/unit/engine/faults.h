/* Random faults of the daemon, the machine and the driver, each recorded with the time in which it
 * may have kept the daemon from measuring. */
#ifndef GPUTALLY_TESTS_ENGINE_FAULTS_H
#define GPUTALLY_TESTS_ENGINE_FAULTS_H

#include "workload.h"

/* The time since the last drain may be lost with it, and a hung call may have put that off. */
static inline void record_fault(usec_t from, usec_t recovery, unsigned on, usec_t clock_error)
{
    *array_push(&world.faults) = (struct fault){from - DRAIN_PERIOD - CALL_DEADLINE,
                                                machine.now + recovery, on, clock_error};
}

static inline void on_daemon_start(void *arg)
{
    (void)arg;
    TRACE("%s", "the daemon starts");
    record_fault(world.down_since, DRAIN_PERIOD, ALL_CARDS,
                 world.rebooted ? world.unseen_steps : 0);
    world.rebooted = false;
    start_daemon();
}

static inline void stop_daemon(void)
{
    if (!rig.engine)
        return;
    world.down_since = machine.now;
    if (rig.committed_at > world.stepped_at)
        world.unseen_steps = 0;
    kill_daemon();
}

static inline void step_clock(void)
{
    usec_t step = one_in(2) ? between(100 * MSEC, 30 * SECOND) : between(MINUTE, DAY);

    /* A step soon after a boot is taken to correct how long the machine was off. */
    if (step >= MINUTE && machine.booted > 0 && uptime() < STRETCH_RECENT)
        world.downtime_error += step + MINUTE / 2;
    world.unseen_steps += step;
    world.stepped_at = machine.now;
    step = one_in(2) ? step : -step;
    machine.wall_offset += step;
    TRACE("the clock steps by %.3f s", clock_seconds(step));
}

static inline void on_power(void *arg)
{
    TRACE("%s", "the machine boots");
    power_on();
    world.off = false;
    if (one_in(4))
        step_clock();
    after(between(5 * SECOND, MINUTE), on_daemon_start, arg);
}

/* HTCondor's monitor has no spool, and keeps only in memory what it has yet to say. */
static inline void lose_monitors_news(void)
{
    ARRAY_FOREACH(event, &rig.spool) {
        struct run *run = world.runs.at[event->facts.label.uid - FIRST_UID];

        *(event->kind == EVENT_BEGIN ? &run->lost_begin : &run->lost_end) = run->crashed = true;
    }
    rig.spool.count = 0;
}

static inline void cut_power(void)
{
    TRACE("%s", "the power fails");
    stop_daemon();
    cancel(on_daemon_start, NULL);
    world.off = world.rebooted = true;
    while (world.hooks.count > 0) {
        cancel(on_late_hook, world.hooks.at[0]);
        on_late_hook(world.hooks.at[0]);
    }
    if (world.site == CONDOR)
        lose_monitors_news();
    ARRAY_FOREACH(each, &world.runs) {
        struct run *run = *each;

        stop_work(run);
        cancel(on_work_done, run);
        cancel(end_run, run);
        cancel(order_lease, run);
        cancel(on_lease_answer, run);
        run->root = NULL;
        run->crashed |= is_running(run);
        run->end = is_running(run) ? machine.now : run->end;
    }
    after(one_in(3) ? between(HOUR, DAY) : between(10 * SECOND, 5 * MINUTE), on_power, NULL);
}

/* A lost card is tried again each minute, and the pause before a new sampler can be as long. */
static inline void on_card_mended(void *arg)
{
    struct card *card = arg;
    int index = (int)(card - cards.at);

    TRACE("card %d is mended", index);
    record_fault(world.sick_since[index], (card->lost ? MINUTE : 0) + 2 * DRAIN_PERIOD, CARD(index),
                 0);
    card->lost = card->hung = false;
}

static inline void sicken_card(void)
{
    int index = (int)between(0, cards.count - 1);
    struct card *card = &cards.at[index];

    if (card->lost || card->hung)
        return;
    *(one_in(2) ? &card->lost : &card->hung) = true;
    TRACE("card %d %s", index, card->lost ? "is lost" : "hangs");
    world.sick_since[index] = machine.now;
    after(between(SECOND, 5 * MINUTE), on_card_mended, card);
}

static inline void set_delays(usec_t delay)
{
    TRACE("each call takes %.3f s", clock_seconds(delay));
    for (int call = 0; call < GPU_CALLS; call++)
        cards.delays[call] = delay;
}

static inline void on_driver_quick(void *arg)
{
    (void)arg;
    set_delays(0);
}

/* A step of the clock, a slow driver and a new sampler must cost no measurement. */
static inline void on_fault(void *arg)
{
    int64_t which = between(0, 11);

    after(between(0, one_in(3) ? 20 * SECOND : 15 * MINUTE), on_fault, arg);
    if (world.off)
        return;
    if (which == 0) {
        cut_power();
    } else if (which <= 3 && rig.engine) {
        TRACE("%s", "the daemon is killed");
        stop_daemon();
        after(one_in(2) ? between(0, 4 * SECOND) : between(0, 10 * MINUTE), on_daemon_start, NULL);
    } else if (which <= 5) {
        step_clock();
    } else if (which <= 8) {
        sicken_card();
    } else if (which == 9) {
        set_delays(between(10 * MSEC, 150 * MSEC));
        after(between(SECOND, 3 * MINUTE), on_driver_quick, NULL);
    } else if (rig.sampling) {
        TRACE("%s", "the sampler is killed");
        restart_sampler();
    }
}

#endif
