/* What a scheduler can add to what its hooks say: labels, jobs that were running before us, and
 * ends that no hook told. */
#include "engine/events.h"

/* No Epilog came for it. The scheduler's word for when it ended is taken if it is possible. */
static void close_missed(struct engine *engine, struct job *job, usec_t end_wall)
{
    usec_t end = end_wall - engine->ledger->skew;
    /* After a restart, last_alive is only a guess until the job is seen again. */
    usec_t seen = job->last_alive > engine->last_stored ? job->last_alive : job->cpu_until;

    if (job->end == FOREVER && !job->has_processes)
        jobs_end(engine, job,
                 end_wall && end <= engine->now ? max64(end, min64(seen, job->last_alive))
                                                : job->last_alive);
}

/* It also goes on holding whatever it is seen on, so a wrong guess saves it nothing. */
static void hold_guessed(struct engine *engine, struct job *job, const char *gpus)
{
    struct device_list list;

    if (instances_exist(engine) || devices_parse(engine, gpus, &list, NULL) < 0)
        return;
    ARRAY_FOREACH(device, &engine->ledger->devices)
        if (device_list_has(&list, (*device)->key))
            ledger_hold(engine->ledger, *device, job);
    jobs_look_at(engine, job);
}

void events_take_answer(struct engine *engine, struct job *job, const struct job_event *answer)
{
    const struct job_facts *facts = &answer->facts;

    job->lookups++;
    job->next_lookup = FOREVER;
    job->stepless_until = facts->stepless_until;
    if (job_label_merge(&job->label, &facts->label))
        ledger_touch_job(engine->ledger, job);
    if (!job->announced && facts->start > 0)
        ledger_backdate_job(engine->ledger, job, facts->start - engine->ledger->skew);
    if (facts->over) {
        close_missed(engine, job, facts->end);
    } else if (job->end == FOREVER) {
        job->last_alive = max64(job->last_alive, book_time(engine, answer->boot));
        if (job->holds_where_seen && facts->gpus[0])
            hold_guessed(engine, job, facts->gpus);
    }
}

struct job *events_adopt(struct engine *engine, const struct job_facts *facts)
{
    usec_t start = min64(facts->start - engine->ledger->skew, engine->now);
    struct job *job = jobs_find(engine, &facts->label);

    if (job || !facts->gpus[0] || facts->over || facts->start <= 0 ||
        start <= jobs_last_end(engine, &facts->label, NULL) ||
        !(job = jobs_add(engine, &facts->label, start)))
        return job;
    engine_inform(engine, "adopted job %s, which was running already", job->label.id);
    job->holds_where_seen = 1;
    tenants_reconsider(engine);
    return job;
}
