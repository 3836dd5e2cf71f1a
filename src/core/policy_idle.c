/* Each running job on its own: whether it is idle, and what its owner is told. And all of them
 * together: whether their idleness looks like an outage. */
#include "core/policy_plan.h"

/* A node's wall clock is slewed, so the start of one spell may be given a little differently. */
#define SAME_MOMENT SECOND
/* Nodes are read at different moments. */
#define LEAST_TOGETHER (30 * SECOND)

static struct policy_spell shorter(struct policy_spell a, struct policy_spell b)
{
    return (struct policy_spell){max64(a.since, b.since), min64(a.length, b.length), a.cause};
}

static struct policy_spell longer(struct policy_spell a, struct policy_spell b)
{
    return b.cause && b.length > a.length ? b : a;
}

static bool is_signalled_at(const struct policy_settings *settings, const struct policy_job *job,
                            usec_t now)
{
    usec_t lapse = settings->checkpoint_grace + settings->interval + POLICY_DYING_TIME;

    return job->past.signalled_at && job->past.signalled_at >= job->past.warned_at &&
           now - job->past.signalled_at < lapse;
}

static bool is_signalled(const struct plan *plan, const struct policy_job *job)
{
    return is_signalled_at(policy_settings_of(plan->in, job), job, plan->in->now);
}

/* Writing a checkpoint takes the CPUs, and in a hang they spin too. */
struct policy_spell policy_idleness(const struct policy_settings *settings,
                                    const struct policy_job *job, usec_t now)
{
    struct policy_spell spell = settings->stop_partly_used ? job->idlest : job->idle;

    if (job->company != COMPANY_NONE)
        spell = (struct policy_spell){.since = job->measured_until};
    spell = longer(spell, waste_low_use(settings, job));
    if (job->used && !job->outsider && !settings->stop_cpu_busy &&
        !is_signalled_at(settings, job, now))
        spell = shorter(spell, job->cpu);
    return longer(spell, waste_stall(settings, job));
}

static struct policy_spell spell_of(const struct plan *plan, const struct policy_job *job)
{
    return policy_idleness(policy_settings_of(plan->in, job), job, plan->in->now);
}

/* For a job that is not idle by spell_of(). One that soon will be is left for its warning. */
static enum policy_reason advice_for(const struct plan *plan, const struct policy_job *job)
{
    const struct policy_settings *settings = policy_settings_of(plan->in, job);
    usec_t warn = settings->idle_warn;

    if (!job->known)
        return job->blind ? REASON_UNKNOWN : REASON_NONE;
    if (job->company != COMPANY_NONE || job->idlest.length < warn ||
        spell_of(plan, job).length >= warn / 2)
        return REASON_NONE;
    if (!settings->stop_partly_used && job->idle.length < warn)
        return job->idle.length < warn / 2 ? REASON_PARTLY_USED : REASON_NONE;
    return job->cpu.length == UNKNOWN ? REASON_UNKNOWN : REASON_CPU_BUSY;
}

/* Each piece of advice is given once. */
static void advise(struct plan *plan, int index)
{
    const struct policy_job *job = &plan->in->jobs[index];
    const struct policy_settings *settings = policy_settings_of(plan->in, job);
    enum policy_reason advice = job->outsider ? REASON_NONE : advice_for(plan, job);
    struct policy_spell evidence = job->idlest;

    if (job->known && (!advice || job->past.advised & 1u << advice)) {
        evidence = waste_to_tell(settings, job);
        advice = evidence.cause;
    }
    if (advice && !(job->past.advised & 1u << advice))
        plan_add(plan, (struct policy_action){POLICY_ADVISE, advice, index, -1, evidence, 0, 0});
}

/* By our clock and by the node's, so that a step of either shortens nobody's notice. */
static bool is_past_deadline(const struct plan *plan, const struct policy_job *job,
                             struct policy_spell idle)
{
    const struct policy_settings *settings = policy_settings_of(plan->in, job);
    usec_t notice = settings->idle_stop - settings->idle_warn;

    return idle.length >= settings->idle_stop && !job->past.untold &&
           plan->in->now - job->past.warned_at >= notice &&
           idle.length - job->past.warned_idle >= notice;
}

/* Nothing tells a slow start from a program that has fallen back to its CPUs, except time. */
static bool may_be_loading(const struct plan *plan, const struct policy_job *job,
                           struct policy_spell idle)
{
    const struct policy_settings *settings = policy_settings_of(plan->in, job);

    return !job->used && !settings->stop_cpu_busy && !is_signalled(plan, job) &&
           job->cpu.length < settings->idle_warn && idle.length < 2 * settings->idle_stop;
}

static void consider_stop(struct plan *plan, int index, struct policy_spell idle)
{
    const struct policy_job *job = &plan->in->jobs[index];
    struct candidate *candidate;

    if (job->past.snoozed_until > plan->in->now)
        plan_spare(plan, index, idle, REASON_SNOOZED);
    else if (may_be_loading(plan, job, idle))
        plan_spare(plan, index, idle, REASON_LOADING);
    else if (!job->stoppable || job->past.left_until > plan->in->now)
        plan_spare(plan, index, idle, REASON_UNSTOPPABLE);
    else if (job->past.unreachable)
        plan_spare(plan, index, idle, REASON_UNTOLD);
    else if ((candidate = array_push(&plan->candidates)))
        *candidate =
            (struct candidate){index, idle, is_signalled(plan, job), REASON_NOT_NEEDED, -1};
    else
        plan->failed = true;
}

static void consider(struct plan *plan, int index)
{
    const struct policy_job *job = &plan->in->jobs[index];
    const struct policy_settings *settings = policy_settings_of(plan->in, job);
    struct policy_spell idle = spell_of(plan, job);
    bool is_idle = job->known && idle.length >= settings->idle_warn;
    bool warned = job->past.warned_at && idle.since <= job->past.warned_spell + SAME_MOMENT;
    usec_t notice = settings->idle_stop == FOREVER ? 0 : settings->idle_stop - settings->idle_warn;

    if (job->past.leaving_until)
        return;
    if (job->exempt) {
        if (is_idle)
            plan_spare(plan, index, idle, REASON_EXEMPT);
    } else if (is_idle && warned) {
        if (!job->outsider && is_past_deadline(plan, job, idle) &&
            !waste_may_be_resuming(settings, job, idle))
            consider_stop(plan, index, idle);
    } else if (job->known && settings->stop_below > 0 && waste_has_worked(settings, job)) {
        plan_spare(plan, index, idle, REASON_WORKED);
    } else if (job->past.snoozed_until > plan->in->now + notice) {
        /* Its owner knows, and is warned in time for the snooze's end. */
    } else if (is_idle) {
        plan_add(plan, (struct policy_action){POLICY_WARN, REASON_NONE, index, -1, idle, 0, 0});
    } else {
        advise(plan, index);
    }
}

/* The most jobs that stopped working together, if they outnumber those that have worked since. A
 * network that fails leaves them stalled. */
static int count_outage(struct plan *plan)
{
    const struct policy_input *in = plan->in;
    usec_t together = max64(plan->settings->idle_warn, LEAST_TOGETHER);
    usec_t *idle = plan_allocate(plan, in->job_count, sizeof(*idle));
    usec_t least = plan->settings->idle_warn;
    int count = 0, most = 0;

    if (!idle)
        return 0;
    for (const struct policy_job *job = in->jobs; job < in->jobs + in->job_count; job++) {
        if (job->known && job->used && !job->outsider)
            idle[count++] = max64(max64(job->unworked, job->stalled),
                                  waste_low_use(policy_settings_of(in, job), job).length);
        /* An outage must be seen before any job's own time is up. */
        least = min64(least, policy_settings_of(in, job)->idle_warn);
    }
    qsort(idle, (size_t)count, sizeof(*idle), compare64);
    for (int first = 0, end = 0; first < count; first++) {
        while (end < count && idle[end] - idle[first] <= together)
            end++;
        if (idle[first] >= least && end - first >= POLICY_OUTAGE_JOBS && end - first > first &&
            end - first > most)
            most = end - first;
    }
    free(idle);
    return most;
}

void plan_idle(struct plan *plan)
{
    plan->out->outage_jobs = count_outage(plan);
    for (int index = 0; index < plan->in->job_count; index++)
        consider(plan, index);
}
