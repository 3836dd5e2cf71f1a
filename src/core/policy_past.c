/* What is remembered of the engine's actions, alike in a round, a replay and the bench. */
#include "core/policy.h"

bool policy_remember(const struct policy_action *action, usec_t at, struct policy_past *past,
                     struct policy_waiter *waiter)
{
    switch (action->verb) {
    case POLICY_WARN:
        past->warned_at = at;
        past->warned_spell = action->idle.since;
        past->warned_idle = action->idle.length;
        past->warned_for = action->idle.cause;
        past->signalled_at = 0;
        past->spared = REASON_NONE;
        break;
    case POLICY_SIGNAL:
        past->signalled_at = at;
        if (waiter)
            waiter->signalled_at = at;
        return true;
    case POLICY_STOP:
        past->leaving_until = at + POLICY_DYING_TIME;
        if (waiter)
            waiter->served_at = at;
        return !past->signalled_at;
    case POLICY_ADVISE:
        past->advised |= 1u << action->reason;
        break;
    case POLICY_SPARE:
        past->spared = action->reason;
        past->warned_for = action->reason == REASON_WORKED ? REASON_NONE : past->warned_for;
        break;
    case POLICY_HOLD:
    case POLICY_RELEASE:
        break;
    }
    return false;
}

/* One that stays so is stuck or suspended, and frees nothing. */
bool policy_remember_ending(struct policy_past *past, bool ending, usec_t now)
{
    if (ending == (past->ending_until != 0))
        return false;
    past->ending_until = ending ? now + POLICY_DYING_TIME : 0;
    return true;
}

usec_t policy_serving_time(const struct policy_settings *settings)
{
    return max64(settings->idle_stop, POLICY_DYING_TIME);
}
