#include "sched/slurm/asking.h"

#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "api/event.h"
#include "sched/slurm/commands.h"
#include "sched/slurm/conf.h"
#include "sched/slurm/slurm.h"
#include "sched/slurm/steps.h"
#include "util/text.h"
#include "util/units.h"

struct asking {
    struct config config;
    slurm_tasks tasks; /* empty until they are needed */
    struct slurm_script script;
    struct slurm_answer answer;
};

static void name_job(struct job_event *answer, int64_t id)
{
    event_prepare(answer, EVENT_BEGIN);
    TEXT_COPY(answer->facts.label.scheduler, "slurm");
    snprintf(answer->facts.label.id, sizeof(answer->facts.label.id), "%lld", (long long)id);
}

static int ask(struct asking *it)
{
    struct job_event *answer = &it->answer.event;

    if (slurm_lookup(&it->config, &answer->facts, &it->script, &it->answer.problem) < 0)
        return -1;
    slurm_record_save(it->config.node.socket, answer->facts.label.id, answer);
    if (answer->facts.over)
        slurm_record_drop(it->config.node.socket, answer->facts.label.id);
    return 0;
}

static int ask_about_job(struct asking *it, const int64_t *values)
{
    struct job_event *answer = &it->answer.event, saved;

    name_job(answer, values[ASKED_ID]);
    if (values[ASKED_VERB] == VERB_FORGET) {
        slurm_record_drop(it->config.node.socket, answer->facts.label.id);
        return 0;
    }
    if (slurm_record_load(it->config.node.socket, answer->facts.label.id, &saved) &&
        saved.boot >= values[ASKED_NOT_BEFORE]) {
        *answer = saved;
        return 0;
    }
    answer->facts.het_leader = min64(max64(values[ASKED_OTHER_ID], 0), UINT32_MAX);
    if (values[ASKED_VERB] == VERB_GUESS_AND_ASK && slurm_steps_list(&it->tasks, NULL) == 0)
        slurm_steps_guess_gpus(&it->config, &it->tasks, values[ASKED_ID], &answer->facts);
    return ask(it);
}

/* With no such job, the answer has no id, and has the node's name if it is one of Slurm's. */
static int ask_about_next(struct asking *it, const int64_t *values)
{
    struct job_event *answer = &it->answer.event;
    int64_t id = values[ASKED_ID];
    char name[CONFIG_TEXT_SIZE];

    if (slurm_steps_list(&it->tasks, &it->answer.problem) < 0)
        return -1;
    ARRAY_FOREACH(task, &it->tasks) {
        if (task->job <= id || task->job >= values[ASKED_OTHER_ID])
            continue;
        name_job(answer, id = task->job);
        if (slurm_steps_guess_gpus(&it->config, &it->tasks, id, &answer->facts))
            return ask(it);
    }
    name_job(answer, 0);
    answer->facts.label.id[0] = '\0';
    if (slurm_conf_node(&it->config, name))
        TEXT_COPY(answer->facts.scheduler_node, name);
    return 0;
}

/* Slurm knows only a job's present name, but `%x` in its files' names is the first one. The search
 * for that reads every process, and on a busy node takes longer than a short job's Epilog waits. So
 * it is made once the answer has been given, and corrects the record if that is still there. */
static void follow_rename(struct asking *it)
{
    const char *socket = it->config.node.socket, *id = it->answer.event.facts.label.id;
    struct slurm_row row = it->script.row;
    char name[PATH_MAX], node[CONFIG_TEXT_SIZE];
    struct job_event saved;

    if (!it->script.text || (!it->tasks.count && slurm_steps_list(&it->tasks, NULL) < 0) ||
        !slurm_steps_first_name(&it->config, &it->tasks,
                                integer_or(row.field[FIELD_ID], 1, UINT32_MAX, 0), name) ||
        text_equal(name, row.field[FIELD_NAME]) || !slurm_record_load(socket, id, &saved))
        return;
    row.field[FIELD_NAME] = name;
    slurm_conf_node(&it->config, node);
    if (saved.facts.output[0])
        slurm_output_path(&row, FIELD_STDOUT, node, saved.facts.output);
    if (saved.facts.errors[0])
        slurm_output_path(&row, FIELD_STDERR, node, saved.facts.errors);
    slurm_record_save(socket, id, &saved);
}

void slurm_asking_fill_in(struct config *config, const struct config *file,
                          const struct job_facts *hook)
{
    if (!file->slurm.conf[0] && hook->scheduler_conf[0])
        TEXT_COPY(config->slurm.conf, hook->scheduler_conf);
    if (!file->slurm.node_name[0] && hook->scheduler_node[0])
        TEXT_COPY(config->slurm.node_name, hook->scheduler_node);
}

void slurm_asking_as_root(const struct config *file, const int64_t values[4])
{
    struct asking it = {.config = *file};
    struct slurm_answer *answer = &it.answer;

    if (slurm_record_load(file->node.socket, SLURM_SITE_RECORD, &answer->event))
        slurm_asking_fill_in(&it.config, file, &answer->event.facts);
    if ((values[ASKED_VERB] == VERB_ADOPT ? ask_about_next : ask_about_job)(&it, values) == 0)
        answer->problem.text[0] = '\0';

    bool has_files = answer->event.facts.output[0] || answer->event.facts.errors[0];
    memset(answer->event.facts.output, 0, sizeof(answer->event.facts.output));
    memset(answer->event.facts.errors, 0, sizeof(answer->event.facts.errors));
    send(STDOUT_FILENO, answer, sizeof(*answer), MSG_NOSIGNAL);
    if (has_files)
        follow_rename(&it);
    free(it.script.text);
    array_free(&it.tasks);
}
