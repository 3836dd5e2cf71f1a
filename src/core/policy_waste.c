/* Waste that is not plain idleness: a GPU that does next to nothing, and one that spins in a hang.
 * Its owner is advised of it, and a site may have it count as idleness. */
#include "core/policy_plan.h"
#include "core/waste.h"

static const struct policy_spell no_spell;

/* For how long all of its GPUs have been measured without a gap. */
static usec_t measured_time(const struct policy_job *job)
{
    usec_t time = job->recent_count > 0 ? FOREVER : 0;

    for (int i = 0; i < job->recent_count; i++)
        time = min64(time, recent_length(&job->recent[i]));
    return time;
}

static double most_work(const struct policy_job *job, usec_t span)
{
    usec_t most = 0;

    for (int i = 0; i < job->recent_count; i++)
        most = max64(most, recent_work(&job->recent[i], span));
    return (double)most;
}

double policy_mean_use(const struct policy_settings *settings, const struct policy_job *job,
                       usec_t span)
{
    span = max64(min64(span, waste_window(settings)), 1);
    return most_work(job, span) / (double)span;
}

static bool is_below(const struct policy_settings *settings, const struct policy_job *job,
                     usec_t span, double share)
{
    for (int i = 0; i < job->recent_count; i++)
        if (!waste_is_below(settings, &job->recent[i], span, share))
            return false;
    return job->recent_count > 0;
}

static struct policy_spell ending_now(const struct policy_job *job, usec_t length,
                                      enum policy_reason cause)
{
    return (struct policy_spell){job->measured_until - length, length, cause};
}

/* The spell that the job was warned of, if what has lasted for `length` began before that warning.
 * Neither a mean nor a spin has a start that stays the same from one round to the next. */
static struct policy_spell warned_spell(const struct policy_job *job, usec_t length,
                                        enum policy_reason cause)
{
    const struct policy_past *past = &job->past;

    if (!past->warned_at || past->warned_for != cause ||
        job->measured_until - length >= past->warned_spell + past->warned_idle)
        return no_spell;
    return (struct policy_spell){past->warned_spell,
                                 min64(length, job->measured_until - past->warned_spell), cause};
}

struct policy_spell waste_stall(const struct policy_settings *settings,
                                const struct policy_job *job)
{
    if (!settings->stop_stalled || job->stalled <= 0 || job->outsider ||
        job->company != COMPANY_NONE)
        return no_spell;

    struct policy_spell warned = warned_spell(job, job->stalled, REASON_STALLED);
    return warned.cause ? warned : ending_now(job, job->stalled, REASON_STALLED);
}

/* A warning stands until the job has done the work that stop_below asks of a whole window. */
bool waste_has_worked(const struct policy_settings *settings, const struct policy_job *job)
{
    struct policy_spell spell = warned_spell(job, measured_time(job), REASON_LOW_USE);
    usec_t window = waste_window(settings);

    return spell.cause &&
           (most_work(job, min64(spell.length, window)) >= settings->stop_below * (double)window ||
            most_work(job, spell.length) >=
                settings->stop_below * (double)max64(spell.length, window));
}

struct policy_spell waste_low_use(const struct policy_settings *settings,
                                  const struct policy_job *job)
{
    const struct policy_past *past = &job->past;

    if (settings->stop_below <= 0 || job->outsider || job->company == COMPANY_OUTSIDE)
        return no_spell;

    struct policy_spell warned = warned_spell(job, measured_time(job), REASON_LOW_USE);
    if (warned.cause)
        return waste_has_worked(settings, job) ? no_spell : warned;

    /* A job that hovers about the limit is not warned in every round. */
    bool lately_warned = past->spared == REASON_WORKED &&
                         job->measured_until - past->warned_spell < 2 * waste_window(settings);
    bool soon_idle = job->company == COMPANY_NONE && job->idle.length >= settings->idle_warn / 2;
    return !lately_warned && !soon_idle &&
                   is_below(settings, job, settings->idle_warn, settings->stop_below)
               ? ending_now(job, settings->idle_warn, REASON_LOW_USE)
               : no_spell;
}

bool waste_may_be_resuming(const struct policy_settings *settings, const struct policy_job *job,
                           struct policy_spell idle)
{
    return idle.cause == REASON_LOW_USE &&
           !is_below(settings, job, settings->idle_warn, settings->stop_below);
}

struct policy_spell waste_to_tell(const struct policy_settings *settings,
                                  const struct policy_job *job)
{
    double share = waste_share(settings);
    usec_t warn = settings->idle_warn, window = waste_window(settings);

    if (job->stalled >= warn)
        return ending_now(job, job->stalled, REASON_STALLED);
    /* It gets no warning, however idle it is. */
    if (job->company != COMPANY_NONE && job->idle.length >= warn)
        return ending_now(job, warn,
                          is_below(settings, job, warn, share) ? REASON_LOW_USE : REASON_UNKNOWN);
    if (job->idle.length >= warn / 2 || job->past.advised & 1u << REASON_CPU_BUSY)
        return no_spell;
    return is_below(settings, job, window, share) ? ending_now(job, window, REASON_LOW_USE)
                                                  : no_spell;
}
