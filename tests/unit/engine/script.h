/* Short words for scripted scenarios on the made-up node. */
#ifndef GPUTALLY_TESTS_ENGINE_SCRIPT_H
#define GPUTALLY_TESTS_ENGINE_SCRIPT_H

#include "core/findings.h"
#include "daemon.h"

#define ALICE 1001
#define BOB   1002

#define scenario(test) cmocka_unit_test_teardown(test, rig_destroy)

#define assert_near(measured, truth, within)                                                       \
    do {                                                                                           \
        if (fabs((double)(measured) - (double)(truth)) > (double)(within))                         \
            fail_msg("%s is %.0f, and not %.0f", #measured, (double)(measured), (double)(truth));  \
    } while (0)

/* What the store has on the latest job that fits. */
struct report {
    int count; /* of all that fit */
    usec_t start, end;
    bool final;
    enum verdict verdict;
    struct usage usage;
    usec_t idle_for, others_busy, outside; /* the last two on its first card */
    int64_t findings;
};

static inline void restart_daemon(void)
{
    kill_daemon();
    start_daemon();
    run_for(SECOND);
    assert_true(rig.serving);
}

static inline void start_node(int card_count)
{
    rig_create(card_count);
    restart_daemon();
}

static inline void reboot(void)
{
    kill_daemon();
    power_on();
    run_for(MINUTE);
    restart_daemon();
}

static inline int note_report(const struct stored_job *stored, void *arg)
{
    const struct job *job = stored->whole.job;
    struct report *report = arg;

    if (report->count++ > 0)
        return 0;
    *report = (struct report){1,
                              job->start,
                              job->end,
                              job->final,
                              job->verdict,
                              job_usage(job),
                              job_idle_for(job),
                              .findings = job->finding_kinds};
    if (job->gpus.count > 0) {
        report->others_busy = job->gpus.at[0].others_busy;
        report->outside = job->gpus.at[0].outside;
    }
    return 0;
}

static inline struct report report_by(struct job_filter filter)
{
    struct report report = {0};

    filter.limit = 100;
    commit(STORE_BOOKINGS);
    assert_true(store_each_job(rig.store, &filter, note_report, &report, NULL) >= 0);
    return report;
}

static inline struct report report_on(const char *id)
{
    return report_by((struct job_filter){.id = id});
}

static inline bool has_finding(struct report report, enum finding_kind kind)
{
    return report.findings >> kind & 1;
}

static inline struct report report_on_stays(void)
{
    return report_by((struct job_filter){.scheduler = SCHEDULER_OUTSIDER, .outsiders = true});
}

/* Returns the job's process, which is not yet on a card. */
static inline struct process *begin(const char *id, unsigned on)
{
    struct job_event event = make_event(EVENT_BEGIN, SCHEDULER_BEGIN, id, ALICE, on);
    struct process *process = spawn(NULL, ALICE);

    name_process(&event, process);
    assert_int_equal(post(&event, NULL, NULL), 200);
    return process;
}

static inline void end(const char *id)
{
    struct job_event event = make_event(EVENT_END, SCHEDULER_BEGIN, id, ALICE, 0);

    assert_int_equal(post(&event, NULL, NULL), 200);
}

static inline struct report finish(const char *id, struct process *process)
{
    quit(process);
    end(id);
    run_for(2 * SECOND);

    struct report report = report_on(id);
    assert_true(report.final);
    ARRAY_FOREACH(device, &rig.engine->ledger->devices) {
        struct device_time time = (*device)->total;

        assert_int_equal(time.elapsed, time.covered + time.gap);
        assert_int_equal(time.busy, time.job_busy + time.outsider_busy + time.unattributed_busy);
    }
    return report;
}

/* It must have been measured in full, as a sole holder. */
static inline void finish_exact(const char *id, struct process *process)
{
    struct report report = finish(id, process);

    assert_int_equal(usage_method(&report.usage), METHOD_EXCLUSIVE);
    assert_int_equal(report.usage.covered, report.usage.allocated);
    assert_true(process->busy > 0);
    assert_near(report.usage.busy, process->busy, 400 * MSEC);
}

/* ---- Leases ---- */

struct lessee {
    struct process *process;
    struct order order;
    struct lease_call request;
};

static inline void ask_again(void *arg)
{
    struct lessee *lessee = arg;

    if (lessee->request.answer.kind != LEASE_ANSWER_PLACE || !lessee->process->alive)
        return;
    lessee->order.place = lessee->request.answer.number;
    send_order(&lessee->request, lessee->process, &lessee->order);
}

/* Asks as `run` does, and lets a second pass. */
static inline void lease(struct lessee *lessee, uid_t uid, struct order order)
{
    *lessee = (struct lessee){spawn(NULL, uid), order, {.on_answer = ask_again, .arg = lessee}};
    lessee->order.since = uptime();
    send_order(&lessee->request, lessee->process, &lessee->order);
    run_for(SECOND);
}

/* NULL unless it has been granted. */
static inline const struct job *lease_of(const struct lessee *lessee)
{
    if (lessee->request.open || lessee->request.answer.kind != LEASE_ANSWER_GRANT)
        return NULL;
    return ledger_job(rig.engine->ledger, lessee->request.answer.number);
}

static inline unsigned cards_of(const struct lessee *lessee)
{
    const struct job *job = lease_of(lessee);
    unsigned held = 0;

    for (size_t i = 0; job && i < job->gpus.count; i++)
        if (job->gpus.at[i].held)
            held |= CARD(ledger_device(rig.engine->ledger, job->gpus.at[i].device)->index);
    return held;
}

/* The cards that a request which will not wait is given, and then gives back; or 0 if it is told
 * to try later. */
static inline unsigned try_now(uid_t uid, struct order order, struct error *why)
{
    static struct lessee lessee;

    lease(&lessee, uid, order);
    for (int waited = 0; lessee.request.open && waited < 20; waited++)
        run_for(SECOND);
    assert_false(lessee.request.open);

    unsigned held = cards_of(&lessee);
    if (!held)
        assert_int_equal(lessee.request.answer.number, 423);
    if (why)
        *why = lessee.request.answer.why;
    quit(lessee.process);
    return held;
}

#define GPUS(count)     ((struct order){.kind = ORDER_RUN, .gpus = (count)})
#define WAIT_FOR(count) ((struct order){.kind = ORDER_RUN, .gpus = (count), .wait = true})
#define RESERVE(length) ((struct order){.kind = ORDER_RESERVE, .gpus = 1, .duration = (length)})

#endif
