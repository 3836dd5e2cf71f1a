#include "core/policy_plan.h"

/* Some tens of milliseconds, and more than any real queue needs. */
#define EFFORT 20000000

const char *policy_verb_name(enum policy_verb verb)
{
    static const char *const names[] = {"release", "hold",   "signal", "stop",
                                        "warn",    "advise", "spare"};

    return names[verb];
}

const char *policy_reason_name(enum policy_reason reason)
{
    static const char *const names[] = {
        "",        "unknown",   "partly_used",  "cpu_busy",   "exempt",
        "snoozed", "loading",   "no_lever",     "not_needed", "hourly_limit",
        "outage",  "under_cap", "nobody_waits", "spare_gpus", "no_cap",
        "untold",  "low_use",   "stalled",      "worked",     "no_help",
    };

    return names[reason];
}

int policy_find_fitting(const struct policy_input *input, bool *fits)
{
    struct plan plan = {.in = input, .effort = EFFORT};
    struct room room;

    if (room_create(&room, &plan)) {
        room_fill(&room);
        for (int i = 0; i < input->waiter_count; i++)
            fits[i] = !input->waiters[i].held && room_take(&room, &input->waiters[i]);
    }
    room_destroy(&room);
    return plan.failed ? -1 : 0;
}

/* Keeps the order within each verb. */
static void sort_by_verb(struct plan *plan)
{
    struct policy_decision *out = plan->out;
    struct policy_action *sorted = plan_allocate(plan, (int)out->actions.count, sizeof(*sorted));
    size_t count = 0;

    if (!sorted)
        return;
    for (enum policy_verb verb = POLICY_RELEASE; verb <= POLICY_SPARE; verb++)
        ARRAY_FOREACH(action, &out->actions)
            if (action->verb == verb)
                sorted[count++] = *action;
    free(out->actions.at);
    out->actions.at = sorted;
    out->actions.room = count;
}

int policy_decide(const struct policy_input *input, struct policy_decision *decision)
{
    struct plan plan = {.in = input, .settings = input->settings, .out = decision};

    plan.held = plan_allocate(&plan, input->waiter_count, sizeof(*plan.held));
    if (!plan.failed)
        plan_idle(&plan);
    plan.effort = EFFORT;
    if (!plan.failed)
        plan_cap(&plan);
    plan.effort = EFFORT;
    if (!plan.failed)
        plan_stops(&plan);
    sort_by_verb(&plan);
    free(plan.held);
    array_free(&plan.candidates);
    if (plan.failed)
        array_free(&decision->actions);
    return plan.failed ? -1 : 0;
}
