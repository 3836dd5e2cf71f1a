/* Finding jobs, and adding them. */
#include <stdio.h>

#include "engine/jobs.h"
#include "util/text.h"
#include "util/units.h"

#define MOST_JOBS     4096
#define JOBS_PER_USER 1024

static bool is_same_job(const struct job *job, const struct job_label *label)
{
    const struct job_label *known = &job->label;

    if (job_is(job, SCHEDULER_BEGIN) && traits_named(label->scheduler)->same_id)
        return traits_named(label->scheduler)->same_id(known->id, label->id);
    if (!job_is(job, label->scheduler))
        return false;
    if (label->run[0] && known->run[0])
        return text_equal(label->run, known->run);
    return text_equal(known->id, label->id) &&
           (text_equal(known->scope, label->scope) ||
            (!job_is(job, SCHEDULER_BEGIN) && (!known->scope[0] || !label->scope[0])));
}

struct job *jobs_find_at(const struct engine *engine, const struct job_label *label, usec_t time)
{
    for (size_t i = engine->ledger->jobs.count; i-- > 0;)
        if (engine->ledger->jobs.at[i]->start <= time &&
            is_same_job(engine->ledger->jobs.at[i], label))
            return engine->ledger->jobs.at[i];
    return NULL;
}

struct job *jobs_find(const struct engine *engine, const struct job_label *label)
{
    return jobs_find_at(engine, label, FOREVER);
}

struct last_run {
    const struct job_label *label;
    int64_t key;
    usec_t end;
};

/* The store orders runs by the wall clock, which may have stepped back between two of them. */
static int note_run(const struct stored_job *stored, void *arg)
{
    struct last_run *last = arg;

    if (stored->whole.job->key > last->key && is_same_job(stored->whole.job, last->label)) {
        last->key = stored->whole.job->key;
        last->end = stored->whole.job->end;
    }
    return 0;
}

usec_t jobs_last_end(const struct engine *engine, const struct job_label *label, int64_t *key)
{
    const struct job *job = jobs_find(engine, label);
    struct last_run last = {label, job ? job->key : 0, job ? job->end : 0};

    if (!job)
        engine->host.store_each_job(engine->host.store,
                                    &(struct job_filter){.id = label->id, .limit = 16}, note_run,
                                    &last, NULL);
    if (key)
        *key = last.key;
    return last.end;
}

void jobs_name_user(const struct engine *engine, struct job_label *label)
{
    struct user user;

    if (label->user[0] || label->uid == UNKNOWN)
        return;
    snprintf(label->user, sizeof(label->user), "%lld", (long long)label->uid);
    if (engine->host.user_find_local(label->user, &user))
        TEXT_COPY(label->user, user.name);
}

/* Users together leave a quarter of the room for schedulers' jobs and outsiders. An ended job takes
 * room only while the ledger cannot be written, since it must then stay in memory. */
int jobs_check_room(const struct engine *engine, uid_t uid, struct error *err)
{
    bool unsaved = engine->store_problem.text[0];
    const char *which = unsaved ? "are running or cannot be stored" : "are running";
    int all = 0, own = 0;

    ARRAY_FOREACH(job, &engine->ledger->live) {
        if ((*job)->end == FOREVER || (unsaved && (*job)->dirty)) {
            all++;
            own += (*job)->label.uid == (int64_t)uid;
        }
    }
    if (all >= MOST_JOBS)
        return error_set(err, "too many jobs %s: the limit is %d", which, MOST_JOBS);
    if (uid != NO_UID && (own >= JOBS_PER_USER || all >= MOST_JOBS / 4 * 3))
        return error_set(err, "too many jobs %s: the limit is %d for one user, and %d for all",
                         which, JOBS_PER_USER, MOST_JOBS / 4 * 3);
    return 0;
}

struct job *jobs_add(struct engine *engine, const struct job_label *label, usec_t start)
{
    struct job *job = ledger_add_job(engine->ledger, label, start);

    if (!job)
        return NULL;
    job->last_alive = engine->now;
    jobs_name_user(engine, &job->label);
    /* These have used no CPU time before they begin. */
    if (traits_of(job)->names_processes || job_is(job, SCHEDULER_RUN)) {
        job->cpu_counter = 0;
        job->cpu_until = start;
    }
    return job;
}

struct job *jobs_add_local(struct engine *engine, const char *scheduler, const char *prefix,
                           uid_t uid, usec_t start)
{
    struct job_label label = {.uid = uid, .nodes = 1};

    TEXT_COPY(label.scheduler, scheduler);
    TEXT_COPY(label.scope, engine->config->node.name);
    snprintf(label.id, sizeof(label.id), "%s-%lld", prefix,
             (long long)engine->ledger->last_job + 1);
    return jobs_add(engine, &label, start);
}

bool jobs_lacks_name(const struct job *job)
{
    int64_t number;

    return !job->named && job->label.user[0] &&
           (job->label.uid == UNKNOWN ||
            integer_parse(job->label.user, 0, INT64_MAX, &number, NULL) == 0);
}

void jobs_settle(struct engine *engine)
{
    ARRAY_FOREACH(job, &engine->ledger->jobs)
        (*job)->awaited = jobs_lacks_name(*job) ||
                          (traits_of(*job)->can_be_asked && (*job)->next_lookup != FOREVER);
    ledger_settle(engine->ledger, engine->now);
}
