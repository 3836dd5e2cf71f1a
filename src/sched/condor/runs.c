#include "sched/condor/monitor.h"

#include "util/text.h"

#define SHORTEST_PAUSE (200 * MSEC)
#define LONGEST_PAUSE  (30 * SECOND)

static void note_starter(const struct proc *starter, void *arg)
{
    struct condor_runs *runs = arg;
    struct condor_run *added;

    ARRAY_FOREACH(run, &runs->all) {
        if (run->starter.pid == starter->id.pid && run->starter.start == starter->id.start) {
            run->last_alive = runs->now;
            return;
        }
    }
    if (!(added = array_push(&runs->all)))
        return;
    added->starter = starter->id;
    added->last_alive = runs->now;
    starter_slot(starter->id.pid, added->job.slot, sizeof(added->job.slot));
    starter_name_run(starter->id, added->job.run);
}

/* It went at some time since it was last seen, and before the next in its slot came. */
static usec_t end_of(const struct condor_runs *runs, const struct condor_run *run)
{
    usec_t end = runs->now;

    for (const struct condor_run *later = run + 1; later < runs->all.at + runs->all.count; later++)
        if (text_equal(later->job.slot, run->job.slot))
            end = min64(end, later->starter.start);
    return max64(end, run->starter.start + 1);
}

void condor_runs_scan(struct condor_runs *runs)
{
    runs->now = clock_boot();
    starter_each(runs->startd, note_starter, runs);
    /* The kernel's list of children can leave one out while another is ending. */
    ARRAY_FOREACH(run, &runs->all)
        if (!run->end && run->last_alive != runs->now && !proc_alive(run->starter))
            run->end = end_of(runs, run);
}

static bool is_nameless(const struct condor_run *run)
{
    return !run->end && !run->gpus;
}

bool condor_runs_need_names(const struct condor_runs *runs)
{
    ARRAY_FOREACH(run, &runs->all)
        if (is_nameless(run) && runs->now >= run->ask_at)
            return true;
    return false;
}

void condor_runs_name(struct condor_runs *runs, const struct condor_slots *slots)
{
    usec_t now = clock_boot();

    ARRAY_FOREACH(run, &runs->all) {
        const struct condor_slot *slot = slots ? condor_slots_find(slots, run->job.slot) : NULL;

        if (!is_nameless(run))
            continue;
        run->ask_at =
            now + min64(max64((now - run->starter.start) / 2, SHORTEST_PAUSE), LONGEST_PAUSE);
        /* Alive both before and after the answer, it was that slot's starter at the time. */
        if (!slot || !proc_alive(run->starter) || !(run->gpus = strdup(slot->gpus)))
            continue;
        run->job = slot->job;
        starter_name_run(run->starter, run->job.run);
        run->job_start = slot->job_start;
        run->start_date = slot->start_date;
        run->wanted |= *run->gpus != '\0';
    }
}

void condor_run_facts(const struct condor_run *run, struct job_facts *facts)
{
    facts->label = run->job;
    condor_ids_to_gpus(run->gpus, facts->gpus);
    facts->gpus_known = true;
    facts->pid = run->starter.pid;
    facts->pid_start = run->starter.start;
}

void condor_runs_tidy(struct condor_runs *runs)
{
    size_t ended = 0;

    for (size_t i = runs->all.count; i-- > 0;) {
        struct condor_run *run = &runs->all.at[i];

        if (!run->end || run->shown ||
            (run->gpus && run->wanted && !run->told && ++ended <= RUNS_MOST_ENDED))
            continue;
        free(run->gpus);
        array_remove(&runs->all, i, 1);
    }
}

void condor_runs_free(struct condor_runs *runs)
{
    ARRAY_FOREACH(run, &runs->all)
        free(run->gpus);
    array_free(&runs->all);
}
