/* What Slurm can add to what its hooks say: labels, jobs that were running before us, and ends that
 * no Epilog told. It may be slow or hung, and may answer only root, so a child of the
 * root helper asks it.
 *
 * Every node asks about every GPU job, so a job is asked about once, by its id. The answer is saved
 * where the job's Epilog finds it, and so does a restarted daemon's helper. */
#include <sys/socket.h>
#include <unistd.h>

#include "node/events.h"
#include "node/helper.h"
#include "node/plugins.h"
#include "sched/slurm/asking.h"
#include "sched/slurm/conf.h"
#include "sched/slurm/slurm.h"
#include "util/log.h"
#include "util/text.h"
#include "util/units.h"

#define LONGEST_HOOK  (3 * SECOND)
#define LONGEST_PAUSE (5 * MINUTE)
#define MOST_LOOKUPS  8 /* at once */

struct lookup {
    struct lookups *lookups; /* NULL if it is free */
    int64_t job;             /* NOBODY: the next one to adopt */
    int64_t below;           /* for that: the lowest id on the books that is above adopted_to */
    pid_t child;
    struct event *answered;
};

struct lookups {
    struct node *node;
    struct lookup at[MOST_LOOKUPS];
    int64_t adopted_to; /* the highest id that has been looked at; INT64_MAX once all have */
    usec_t retry_at, pause, adopt_at;
    struct error problem; /* why Slurm could not be asked the last time; else empty */
    usec_t last_hook;     /* wall clock; 0 if none has called */
};

/* With no configuration to go by, Slurm's commands would search the network for one. */
static bool can_ask(void *state)
{
    const struct node *node = ((struct lookups *)state)->node;
    char path[PATH_MAX];

    return !node->engine->stand_in && slurm_conf_find(&node->config, path) &&
           slurm_installed(&node->config);
}

/* The job's raw id; 0 if it is not one that Slurm can be asked about. */
static int64_t slurm_id(const struct job_label *label)
{
    return text_equal(label->scheduler, "slurm") ? integer_or(label->id, 1, UINT32_MAX, 0) : 0;
}

static void forget(const struct node *node, const struct job_label *label)
{
    struct privop request = {
        .kind = PRIVOP_SCHEDULER, .values = {VERB_FORGET, slurm_id(label)}, .text = "slurm"};
    struct privop_reply reply;

    if (helper_ask(&request, &reply) < 0)
        return;
    close(reply.fds[0]);
    tasks_reap(node->tasks, reply.result);
}

/* An Epilog that has just begun may not have claimed the record yet. A later run of the same id has
 * the record by now, if there is one. */
static void drop_answer(const struct node *node, const struct job *job)
{
    if (node_now(node) - job->end > LONGEST_HOOK && jobs_find(node->engine, &job->label) == job)
        forget(node, &job->label);
}

static struct job *adopt(const struct lookup *lookup, const struct job_facts *facts)
{
    struct lookups *lookups = lookup->lookups;
    struct job *job = facts->label.id[0] ? events_adopt(node_engine(lookups->node), facts) : NULL;

    lookups->adopted_to = facts->label.id[0] ? slurm_id(&facts->label) : lookup->below;
    if (facts->label.id[0] && !job)
        forget(lookups->node, &facts->label);
    return job;
}

static void note_problem(struct lookups *lookups, const char *problem)
{
    if (*problem && !lookups->problem.text[0])
        log_warning("cannot ask Slurm about its jobs: %s; will keep trying", problem);
    TEXT_COPY(lookups->problem.text, problem);
    lookups->pause = !*problem ? 0 : min64(max64(2 * lookups->pause, SECOND), LONGEST_PAUSE);
    lookups->retry_at = node_now(lookups->node) + lookups->pause;
}

static void end_lookup(struct lookup *lookup)
{
    close(event_get_fd(lookup->answered));
    event_free(lookup->answered);
    tasks_reap(lookup->lookups->node->tasks, lookup->child);
    lookup->lookups = NULL;
}

static void on_slurm_answer(evutil_socket_t fd, short what, void *arg)
{
    struct lookup *lookup = arg;
    struct lookups *lookups = lookup->lookups;
    struct node *node = lookups->node;
    struct slurm_answer answer;
    const struct job_facts *facts = &answer.event.facts;

    (void)what;
    if (recv(fd, &answer, sizeof(answer), MSG_DONTWAIT) != sizeof(answer))
        error_set(&answer.problem, "its commands did not answer");
    /* A spooled Epilog knows a job's end better than Slurm's whole seconds do. */
    events_replay_spools(node);

    struct job *job = ledger_job(node->engine->ledger, lookup->job);
    if (!answer.problem.text[0]) {
        if (facts->label.id[0] || facts->scheduler_node[0])
            traits_note_presence(node_engine(node), "slurm");
        if (lookup->job == NOBODY)
            job = adopt(lookup, facts);
        if (job)
            events_take_answer(node_engine(node), job, &answer.event);
        if (job && job->end != FOREVER)
            drop_answer(node, job);
    } else if (job) {
        job->lookups++;
        job->next_lookup = node_now(node);
    }
    note_problem(lookups, answer.problem.text);
    end_lookup(lookup);
    node_review(node);
}

static bool is_being_asked(const struct lookups *lookups, int64_t job)
{
    for (size_t i = 0; i < MOST_LOOKUPS; i++)
        if (lookups->at[i].lookups && lookups->at[i].job == job)
            return true;
    return false;
}

/* The job that has waited longest, so that one whose query fails does not keep the others back. */
static struct job *next_job(const struct lookups *lookups)
{
    const struct node *node = lookups->node;
    struct job *next = NULL;

    ARRAY_FOREACH(each, &node->engine->ledger->live) {
        struct job *job = *each;

        if (job->next_lookup == FOREVER || !slurm_id(&job->label) ||
            is_being_asked(lookups, job->key))
            continue;
        if (job->end != FOREVER && job->label.name[0]) {
            job->next_lookup = FOREVER;
            drop_answer(node, job);
        } else if (!next || job->next_lookup < next->next_lookup) {
            next = job;
        }
    }
    return next;
}

static int start_lookup(struct lookups *lookups, struct lookup *lookup, const struct job *job)
{
    struct node *node = lookups->node;
    struct privop request = {.kind = PRIVOP_SCHEDULER,
                             .values = {VERB_ADOPT, lookups->adopted_to, INT64_MAX},
                             .text = "slurm"};
    int64_t *values = request.values;
    struct privop_reply reply;

    ARRAY_FOREACH(each, &node->engine->ledger->jobs)
        if (!job && slurm_id(&(*each)->label) > values[ASKED_ID])
            values[ASKED_OTHER_ID] = min64(values[ASKED_OTHER_ID], slurm_id(&(*each)->label));
    if (job) {
        /* An ended job has no task to guess from, and its Epilog is waiting. */
        values[ASKED_VERB] = job->announced || job->end != FOREVER ? VERB_ASK : VERB_GUESS_AND_ASK;
        values[ASKED_ID] = slurm_id(&job->label);
        values[ASKED_OTHER_ID] = job->het_leader;
        /* An older answer is about an earlier run. */
        values[ASKED_NOT_BEFORE] = job->lookups ? FOREVER : job->start - book_time(node->engine, 0);
    }
    if (helper_ask(&request, &reply) < 0)
        return -1;

    struct event *answered = event_new(node->base, reply.fds[0], EV_READ, on_slurm_answer, lookup);
    if (!answered) {
        close(reply.fds[0]);
        tasks_reap(node->tasks, reply.result);
        return -1;
    }
    *lookup = (struct lookup){lookups, job ? job->key : NOBODY, values[ASKED_OTHER_ID],
                              reply.result, answered};
    timer_set(answered, PRIVOP_ASKING_TIME);
    return 0;
}

static void run(void *state, bool changed)
{
    struct lookups *lookups = state;
    struct node *node = lookups->node;
    usec_t now = node_now(node);
    /* A controller that is in trouble gets one query at a time. */
    size_t most = lookups->problem.text[0] ? 1 : MOST_LOOKUPS;

    (void)changed;
    for (struct lookup *lookup = lookups->at; lookup < lookups->at + most; lookup++) {
        if (lookup->lookups || now < lookups->retry_at)
            continue;

        const struct job *job = next_job(lookups);
        if (!job && (lookups->adopted_to == INT64_MAX || now < lookups->adopt_at ||
                     is_being_asked(lookups, NOBODY)))
            return;
        if (!can_ask(lookups)) {
            lookups->adopt_at = now + MINUTE;
            return;
        }
        if (start_lookup(lookups, lookup, job) < 0)
            return;
    }
}

static bool awaits(void *state, const struct job *job)
{
    const struct lookups *lookups = state;
    bool queued = lookups->at[0].lookups && job->next_lookup != FOREVER && slurm_id(&job->label);

    return job->lookups == 0 && (queued || is_being_asked(lookups, job->key));
}

static void note_event(void *state, const struct job_facts *facts)
{
    struct lookups *lookups = state;
    struct node *node = lookups->node;
    char before[CONFIG_TEXT_SIZE];

    TEXT_COPY(before, node->config.slurm.conf);
    lookups->last_hook = clock_wall();
    slurm_asking_fill_in(&node->config, node->options.config, facts);
    privacy_watch_note_scheduler(node->privacy, "slurm");
    if (!text_equal(before, node->config.slurm.conf))
        privacy_watch_ask_again(node->privacy);
}

/* What Slurm's commands have said may name anyone's job. */
static void describe(void *state, struct object *health, bool sees_all)
{
    const struct lookups *lookups = state;
    const char *problem = lookups->problem.text;

    object_set(health, "last_hook", json_time(lookups->last_hook ? lookups->last_hook : FOREVER));
    object_set(health, "slurm_problem",
               json_text(*problem && !sees_all ? "an admin can see why" : problem));
}

static int start(void *state, struct node *node)
{
    ((struct lookups *)state)->node = node;
    if (!node->config.slurm.node_name[0])
        TEXT_COPY(node->config.slurm.node_name, node->config.node.name);
    return 0;
}

static void stop(void *state)
{
    struct lookups *lookups = state;

    for (size_t i = 0; i < MOST_LOOKUPS; i++)
        if (lookups->at[i].lookups)
            end_lookup(&lookups->at[i]);
}

const struct node_plugin slurm_node = {sizeof(struct lookups),
                                       start,
                                       stop,
                                       .run = run,
                                       .note_event = note_event,
                                       .can_ask = can_ask,
                                       .awaits = awaits,
                                       .describe = describe,
                                       .as_root = slurm_asking_as_root};
