#include "core/policy_plan.h"

void plan_add(struct plan *plan, struct policy_action action)
{
    struct policy_action *added = array_push(&plan->out->actions);

    if (added)
        *added = action;
    plan->failed |= !added;
}

void *plan_allocate(struct plan *plan, int count, size_t size)
{
    void *memory = calloc((size_t)count + 1, size);

    plan->failed |= !memory;
    return memory;
}

void plan_spare(struct plan *plan, int job, struct policy_spell idle, enum policy_reason reason)
{
    if (plan->in->jobs[job].past.spared != reason)
        plan_add(plan, (struct policy_action){POLICY_SPARE, reason, job, -1, idle, 0, 0});
}

bool room_create(struct room *room, struct plan *plan)
{
    room->plan = plan;
    room->gpus = plan_allocate(plan, plan->in->place_count, sizeof(int));
    room->most = plan_allocate(plan, plan->in->reach_count, sizeof(int));
    return room->gpus && room->most;
}

void room_destroy(struct room *room)
{
    free(room->gpus);
    free(room->most);
}

void room_grew(struct room *room)
{
    for (int i = 0; i < room->plan->in->reach_count; i++)
        room->most[i] = INT32_MAX;
    room->plan->effort -= room->plan->in->reach_count;
}

bool room_fits(struct room *room, const struct policy_waiter *waiter)
{
    const struct policy_reach *reach = &room->plan->in->reaches[waiter->reach];
    int each = waiter_gpus_per_node(waiter), found = 0, most = 0, i;

    if (each > room->most[waiter->reach] || room->plan->effort <= 0)
        return false;
    for (i = 0; i < reach->count && found < waiter->nodes; i++) {
        int gpus = room->gpus[reach->places[i]];

        found += gpus >= each;
        most = gpus > most ? gpus : most;
    }
    room->plan->effort -= i;
    if (found < waiter->nodes)
        room->most[waiter->reach] = most;
    return found == waiter->nodes;
}

bool room_take(struct room *room, const struct policy_waiter *waiter)
{
    const struct policy_reach *reach = &room->plan->in->reaches[waiter->reach];
    int each = waiter_gpus_per_node(waiter), left = waiter->nodes, *tightest = NULL, i;

    if (!room_fits(room, waiter))
        return false;
    for (i = 0; i < reach->count && left > 0; i++) {
        int *gpus = &room->gpus[reach->places[i]];

        if (*gpus == each || (*gpus > each && waiter->nodes > 1)) {
            *gpus -= each;
            left--;
        } else if (*gpus > each && (!tightest || *gpus < *tightest)) {
            tightest = gpus;
        }
    }
    room->plan->effort -= i;
    if (left > 0 && tightest)
        *tightest -= each;
    return true;
}

void room_fill(struct room *room)
{
    const struct policy_input *in = room->plan->in;

    for (int i = 0; i < in->place_count; i++)
        room->gpus[i] = in->places[i].free;
    for (const struct policy_job *job = in->jobs; job < in->jobs + in->job_count; job++)
        if (job->past.ending_until > in->now)
            add_shares(room->gpus, job);
    room_grew(room);
}
