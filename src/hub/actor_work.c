/* What the actor is for: the scheduler's queue, and policy's round. */
#include <sys/prctl.h>

#include "hub/actor.h"
#include "policy/answers.h"
#include "policy/helper.h"
#include "policy/round.h"
#include "util/json.h"
#include "util/log.h"

struct waiter {
    const char *user;
    int64_t jobs, gpus, blocked_jobs;
    usec_t since;
};

static json_t *waiter_json(const struct waiter *waiter)
{
    return json_pack("{s:o, s:I, s:I, s:o, s:I}", "user", json_text(waiter->user), "jobs",
                     (json_int_t)waiter->jobs, "gpus", (json_int_t)waiter->gpus, "since",
                     json_time(waiter->since), "blocked_jobs", (json_int_t)waiter->blocked_jobs);
}

static void count(struct waiter *waiter, const struct listed_job *job)
{
    if (job->state != LISTED_WAITING) {
        waiter->blocked_jobs++;
        return;
    }
    waiter->jobs++;
    waiter->gpus += job->gpus;
    waiter->since = job->submit ? min64(waiter->since, job->submit) : waiter->since;
}

static int by_user(const void *a, const void *b)
{
    return strcmp((*(const struct listed_job *const *)a)->user,
                  (*(const struct listed_job *const *)b)->user);
}

static json_t *users_json(const struct listing *listing)
{
    const struct listed_job **pending = calloc(listing->jobs.count + 1, sizeof(void *));
    json_t *users = pending ? json_array() : NULL;
    size_t found = 0;

    ARRAY_FOREACH(job, &listing->jobs)
        if (users && job->gpus > 0 && job->state < LISTED_RUNNING && !job->start)
            pending[found++] = job;
    if (found)
        qsort((void *)pending, found, sizeof(void *), by_user);
    for (size_t i = 0; i < found;) {
        struct waiter waiter = {.user = pending[i]->user, .since = FOREVER};

        while (i < found && strcmp(pending[i]->user, waiter.user) == 0)
            count(&waiter, pending[i++]);
        array_add(&users, waiter_json(&waiter));
    }
    free((void *)pending);
    return users;
}

/* `listing` is NULL if there is a `problem`. */
static void send_queue(int line, const char *scheduler, const struct listing *listing,
                       const char *problem)
{
    struct object object = object_new();

    object_set(&object, "scheduler", json_text(scheduler));
    object_set(&object, "time", json_time(listing ? listing->time : clock_wall()));
    object_set(&object, "problem", json_text(problem));
    object_set(&object, "users", listing ? users_json(listing) : json_null());

    json_t *queue = object_done(&object);
    if (queue)
        actor_send(line, (struct actor_message){.word = ACTOR_QUEUE}, queue);
    json_decref(queue);
}

struct work {
    const struct config *config;
    int document, line;
};

static int list_and_decide(const struct scheduler *scheduler, void *arg)
{
    const struct work *work = arg;
    struct policy_books books = policy_books_of(work->config, false, NULL);
    struct policy_host host = {work->config, books.state_dir, scheduler, false};
    struct listing listing = {0};
    struct error problem, err;

    prctl(PR_SET_NAME, "gputally-round");

    bool listed = scheduler->list(work->config, &listing, &problem) == 0;
    send_queue(work->line, scheduler->name, listed ? &listing : NULL, listed ? NULL : problem.text);

    json_t *status = work->document < 0 ? NULL : actor_read_document(work->document);
    if (work->document >= 0 && !status)
        log_warning("policy: the cluster's status is too large, or cannot be read");
    if (status && policy_round(&host, status, listed ? &listing : NULL,
                               listed ? NULL : problem.text, clock_wall(), &err) < 0)
        log_warning("policy: %s", err.text);
    json_decref(status);
    listing_free(&listing);
    return 0;
}

void actor_work(const struct config *config, const struct account *account, const char *scheduler,
                int document, int line)
{
    struct error err;

    if (scheduler_find(scheduler) &&
        helper_run(config, scheduler_find(scheduler), account, list_and_decide,
                   &(struct work){config, document, line}, &err) < 0)
        log_warning("policy: %s", err.text);
}

static int release_all(const struct scheduler *scheduler, void *arg)
{
    const struct work *work = arg;
    struct policy_books books = policy_books_of(work->config, false, NULL);
    struct error err;

    if (policy_release_all(&(struct policy_host){work->config, books.state_dir, scheduler, false},
                           false, &err) >= 0)
        return 0;
    log_error("policy: holds may remain; run `gputally policy release-all`: %s", err.text);
    return 1;
}

int actor_release_all(const struct config *config, const struct account *account)
{
    const struct scheduler *scheduler = scheduler_find(config->policy.scheduler);
    struct error err;
    int result = scheduler ? helper_run(config, scheduler, account, release_all,
                                        &(struct work){.config = config}, &err)
                           : 0;

    if (result < 0)
        log_error("policy: holds may remain; run `gputally policy release-all`: %s", err.text);
    return result == 0 ? 0 : -1;
}
