/* What the actor is for: the scheduler's queue, policy's round, and jobs' summaries. */
#include <sys/prctl.h>

#include "api/live.h"
#include "api/pending.h"
#include "hub/actor.h"
#include "policy/answers.h"
#include "policy/helper.h"
#include "policy/round.h"
#include "util/json.h"
#include "util/log.h"
#include "util/text.h"

static int by_user(const void *a, const void *b)
{
    return strcmp(((const struct queue_row *)a)->user, ((const struct queue_row *)b)->user);
}

static int count_waiting(struct queue_status *queue, const struct listing *listing)
{
    ARRAY_FOREACH(job, &listing->jobs) {
        struct queue_row row = {.blocked_jobs = 1};

        if (job->gpus <= 0 || job->state >= LISTED_RUNNING || job->start)
            continue;
        if (job->state == LISTED_WAITING)
            row = (struct queue_row){.jobs = 1, .gpus = job->gpus, .since = job->submit};
        TEXT_COPY(row.user, job->user);
        if (queue_add(queue, &row) < 0)
            return -1;
    }
    if (queue->rows.count > 0)
        qsort(queue->rows.at, queue->rows.count, sizeof(*queue->rows.at), by_user);
    return 0;
}

/* `listing` is NULL if there is a `problem`. */
static void send_queue(int line, const char *scheduler, const struct listing *listing,
                       const char *problem)
{
    struct queue_status queue = {.time = listing ? listing->time : clock_wall(), .known = listing};
    char *text = NULL;

    TEXT_COPY(queue.scheduler, scheduler);
    TEXT_COPY(queue.problem, problem);

    json_t *json =
        !listing || count_waiting(&queue, listing) == 0 ? queue_json(&queue, &viewer_of_all) : NULL;
    if (listing)
        json_object_set_new(json, "pending", pending_table(listing, NULL));
    if ((text = json_take_text(json)))
        actor_send(line, (struct actor_message){.word = ACTOR_QUEUE}, text);
    free(text);
    array_free(&queue.rows);
}

static int read_status(int document, gpu_statuses *gpus, struct error *err)
{
    json_t *status = actor_read_document(document);
    int result = gpu_statuses_read(json_object_get(status, "gpus"), gpus, err);

    json_decref(status);
    return result < 0 ? error_set(err, "the cluster's status is too large, or cannot be read") : 0;
}

struct work {
    const struct config *config;
    int document, line;
};

static int list_and_decide(const struct scheduler *scheduler, void *arg)
{
    const struct work *work = arg;
    struct policy_books books = policy_books_of(work->config, false, NULL);
    struct policy_host host = {work->config, books.state_dir, scheduler, .is_node = false};
    struct listing listing = {0};
    gpu_statuses gpus = {0};
    struct error problem, err;

    prctl(PR_SET_NAME, "gputally-round");

    bool listed = scheduler->list(work->config, &listing, &problem) == 0;
    send_queue(work->line, scheduler->name, listed ? &listing : NULL, listed ? NULL : problem.text);
    if (work->document >= 0 && (read_status(work->document, &gpus, &err) < 0 ||
                                policy_round(&host, &gpus, listed ? &listing : NULL,
                                             listed ? NULL : problem.text, clock_wall(), &err) < 0))
        log_warning("policy: %s", err.text);
    gpu_statuses_free(&gpus);
    listing_free(&listing);
    return 0;
}

static int summarize(const struct scheduler *scheduler, void *arg)
{
    const struct work *work = arg;
    struct policy_books books = policy_books_of(work->config, false, NULL);
    struct error err;

    prctl(PR_SET_NAME, "gputally-round");
    if (summaries_write(work->config, books.state_dir, scheduler->name, &err) < 0)
        log_warning("jobs' summaries are not written: %s", err.text);
    return 0;
}

void actor_work(const struct config *config, const struct account *account, const char *scheduler,
                int document, int line)
{
    const struct scheduler *recorder = scheduler_for_summaries(config);
    struct work work = {config, document, line};
    struct error err;

    if (scheduler_find(scheduler) &&
        helper_run(config, scheduler_find(scheduler), account, list_and_decide, &work, &err) < 0)
        log_warning("policy: %s", err.text);
    if (recorder && helper_run(config, recorder, account, summarize, &work, &err) < 0)
        log_warning("jobs' summaries are not written: %s", err.text);
}

static json_t *hosts_json(const scheduler_nodes *nodes)
{
    struct object hosts = object_new();

    /* Several of its nodes may be one machine. */
    for (enum node_gpus gpus = NODE_MAY_HAVE_GPUS; gpus <= NODE_HAS_GPUS; gpus++)
        ARRAY_FOREACH(node, nodes)
            if (node->gpus == gpus)
                object_set(&hosts, node->host, json_boolean(gpus == NODE_HAS_GPUS));
    return object_done(&hosts);
}

void actor_find_nodes(const struct config *config, int line)
{
    scheduler_nodes nodes = {0};
    struct error err = {"this scheduler does not name its nodes"};
    const struct scheduler *scheduler = scheduler_of_site(config, &err);
    json_t *answer;

    if (!scheduler)
        error_set(&err, "%s; see [policy] scheduler and the hub's PATH", err.text);
    if (scheduler && scheduler->nodes && scheduler->nodes(config, &nodes, &err) == 0)
        answer = json_pack("{s:s, s:o}", "scheduler", scheduler->name, "hosts", hosts_json(&nodes));
    else
        answer = json_pack("{s:o}", "problem", json_text(err.text));

    char *text = json_take_text(answer);
    if (text)
        actor_send(line, (struct actor_message){.word = ACTOR_NODES}, text);
    free(text);
    array_free(&nodes);
}

static int release_all(const struct scheduler *scheduler, void *arg)
{
    const struct work *work = arg;
    struct policy_books books = policy_books_of(work->config, false, NULL);
    struct error err;

    if (policy_release_all(
            &(struct policy_host){work->config, books.state_dir, scheduler, .is_node = false},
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
