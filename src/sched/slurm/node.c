/* What Slurm can add to what its hooks say: labels, jobs that were running before us, and ends that
 * no Epilog told. It may be slow or hung, so it is asked in a child.
 *
 * Every node asks about every GPU job, so a job is asked about once, by its id. The answer is saved
 * in the spool, where a restarted daemon finds it, and so does a hook that finds no daemon. */
#include <stdio.h>

#include "api/spool.h"
#include "node/events.h"
#include "node/plugins.h"
#include "sched/slurm/conf.h"
#include "sched/slurm/slurm.h"
#include "sched/slurm/steps.h"
#include "util/log.h"
#include "util/text.h"
#include "util/units.h"

#define LOOKUP_TIMEOUT (30 * SECOND)
#define LONGEST_PAUSE  (5 * MINUTE)
#define MOST_LOOKUPS   8 /* at once */

struct lookup {
    struct lookups *lookups; /* NULL if it is free */
    int64_t job;             /* NOBODY: the next one to adopt */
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

/* ---- In the child, which prints an answer or an error ---- */

static int ask(const struct node *node, struct job_event *answer, struct error *err)
{
    if (slurm_lookup(&node->config, &answer->facts, err) < 0)
        return -1;
    if (!answer->facts.over)
        spool_save_answer(node->options.spools[0], answer);
    return 0;
}

static int ask_about_job(const struct node *node, const struct job *job, struct job_event *answer,
                         struct error *err)
{
    slurm_tasks tasks = {0};

    /* An older answer is about an earlier run. */
    if (job->lookups == 0 &&
        spool_load_answer(node->options.spools[0], job->label.id, answer) == 0 &&
        book_time(node->engine, answer->boot) >= job->start)
        return 0;
    event_prepare(answer, EVENT_BEGIN);
    TEXT_COPY(answer->facts.label.scheduler, "slurm");
    TEXT_COPY(answer->facts.label.id, job->label.id);
    answer->facts.het_leader = job->het_leader;
    if (!job->announced && slurm_steps_list(&tasks, NULL) == 0)
        slurm_steps_guess_gpus(&node->config, &tasks, slurm_id(&job->label), &answer->facts);
    array_free(&tasks);
    return ask(node, answer, err);
}

/* Asks about the next job that seems to have GPUs and is not on the books. With none left, the
 * answer has no id, and has the node's name if it is one of Slurm's. */
static int ask_about_next(const struct lookups *lookups, struct job_event *answer,
                          struct error *err)
{
    const struct node *node = lookups->node;
    struct job_label *label = &answer->facts.label;
    int64_t id = lookups->adopted_to;
    slurm_tasks tasks = {0};
    int result = slurm_steps_list(&tasks, err);
    char name[CONFIG_TEXT_SIZE];
    bool found = false;

    event_prepare(answer, EVENT_BEGIN);
    TEXT_COPY(label->scheduler, "slurm");
    for (size_t i = 0; result == 0 && !found && i < tasks.count; i++) {
        if (tasks.at[i].job <= id)
            continue;
        id = tasks.at[i].job;
        snprintf(label->id, sizeof(label->id), "%lld", (long long)id);
        found = !jobs_find(node->engine, label) &&
                slurm_steps_guess_gpus(&node->config, &tasks, id, &answer->facts);
    }
    array_free(&tasks);
    if (found)
        return ask(node, answer, err);
    label->id[0] = '\0';
    if (slurm_conf_node(&node->config, name))
        TEXT_COPY(answer->facts.scheduler_node, name);
    return result;
}

static void ask_slurm(void *arg)
{
    const struct lookup *lookup = arg;
    const struct job *job = ledger_job(lookup->lookups->node->engine->ledger, lookup->job);
    struct job_event answer;
    struct error err;
    int result = job ? ask_about_job(lookup->lookups->node, job, &answer, &err)
                     : ask_about_next(lookup->lookups, &answer, &err);

    task_print_line(result == 0 ? event_to_json(&answer) : server_error_json(err.text));
}

/* ---- In the loop ---- */

/* A later run of the same id has the file by now, if there is one. */
static void drop_answer(const struct node *node, const struct job *job)
{
    if (jobs_find(node->engine, &job->label) == job)
        spool_drop_answer(node->options.spools[0], job->label.id);
}

static struct job *adopt(struct lookups *lookups, const struct job_facts *facts)
{
    struct job *job = facts->label.id[0] ? events_adopt(node_engine(lookups->node), facts) : NULL;

    lookups->adopted_to = facts->label.id[0] ? slurm_id(&facts->label) : INT64_MAX;
    if (facts->label.id[0] && !job)
        spool_drop_answer(lookups->node->options.spools[0], facts->label.id);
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

static void on_slurm_answer(struct evbuffer *output, void *arg)
{
    struct lookup *lookup = arg;
    struct lookups *lookups = lookup->lookups;
    struct node *node = lookups->node;
    json_t *line = task_read_line(output);
    const char *problem = json_string_value(json_object_get(line, "error"));
    struct job_event answer;

    /* A spooled Epilog knows a job's end better than Slurm's whole seconds do. */
    events_replay_spools(node);

    struct job *job = ledger_job(node->engine->ledger, lookup->job);
    if (event_from_json(line, &answer, NULL) == 0) {
        if (answer.facts.label.id[0] || answer.facts.scheduler_node[0])
            traits_note_presence(node_engine(node), "slurm");
        if (lookup->job == NOBODY)
            job = adopt(lookups, &answer.facts);
        if (job)
            events_take_answer(node_engine(node), job, &answer);
        if (job && job->end != FOREVER)
            drop_answer(node, job);
        note_problem(lookups, "");
    } else {
        if (job) {
            job->lookups++;
            job->next_lookup = node_now(node);
        }
        note_problem(lookups, problem ? problem : "its commands did not answer");
    }
    json_decref(line);
    lookup->lookups = NULL;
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

    ARRAY_FOREACH(each, &node->engine->ledger->jobs) {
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
        *lookup = (struct lookup){lookups, job ? job->key : NOBODY};
        if (task_start(node->tasks, ask_slurm, on_slurm_answer, lookup, LOOKUP_TIMEOUT) < 0) {
            lookup->lookups = NULL;
            return;
        }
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

    lookups->last_hook = clock_wall();
    if (!node->options.config->slurm.conf[0] && facts->scheduler_conf[0])
        TEXT_COPY(node->config.slurm.conf, facts->scheduler_conf);
    if (!node->options.config->slurm.node_name[0] && facts->scheduler_node[0])
        TEXT_COPY(node->config.slurm.node_name, facts->scheduler_node);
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

const struct node_plugin slurm_node = {sizeof(struct lookups),
                                       start,
                                       .run = run,
                                       .note_event = note_event,
                                       .can_ask = can_ask,
                                       .awaits = awaits,
                                       .describe = describe};
