/* Users that are not in /etc/passwd. The name service may hang, so it is asked in a child, one
 * question at a time, and until it answers a user goes by number. */
#include <stdio.h>
#include <unistd.h>

#include "node/names.h"
#include "node/plugins.h"
#include "sched/facts.h"
#include "util/text.h"

#define LOOKUP_TIMEOUT (30 * SECOND)

struct names {
    bool asking, schedulers_known;
    bool outdated; /* scheduler_users has changed since the question was put */
    int64_t job;   /* in the present question; NOBODY if it is about scheduler_users */
    usec_t retry_at;
    ARRAY(uid_t) schedulers;
};

/* Prints each user that exists, and then an empty object if the name service answered about all. */
static void ask_names(void *arg)
{
    const struct node *node = arg;
    const struct job *job = ledger_job(node->engine->ledger, node->names->job);
    char list[CONFIG_TEXT_SIZE], *rest = NULL;
    const char *separators = job ? "" : ", \t";
    struct user user;

    TEXT_COPY(list, job ? job->label.user : node->config.node.scheduler_users);
    for (char *name = strtok_r(list, separators, &rest); name;
         name = strtok_r(NULL, separators, &rest)) {
        if (user_find(name, LOOKUP_TIMEOUT / 2, &user, NULL) == 0)
            task_print_line(
                json_pack("{s:I, s:s}", "uid", (json_int_t)user.uid, "user", user.name));
        else if (errno != ENOENT)
            return;
    }
    task_print_line(json_object());
}

static void take_name(struct node *node, struct job *job, const struct job_label *found)
{
    uid_t *uid;

    if (job && job_label_merge(&job->label, found))
        ledger_touch_job(node->engine->ledger, job);
    if (node->names->job == NOBODY && (uid = array_push(&node->names->schedulers)))
        *uid = (uid_t)found->uid;
}

static void on_names_answer(struct evbuffer *output, void *arg)
{
    struct node *node = arg;
    struct names *names = node->names;
    struct job *job = ledger_job(node->engine->ledger, names->job);
    struct job_facts facts;
    bool complete = false, outdated = names->outdated && names->job == NOBODY;
    json_t *line;

    if (names->job == NOBODY)
        names->schedulers.count = 0;
    while (!outdated && (line = task_read_line(output))) {
        complete = json_object_size(line) == 0;
        if (!complete && facts_from_json(line, &facts, NULL) == 0)
            take_name(node, job, &facts.label);
        json_decref(line);
    }
    if (job)
        job->named = complete;
    names->schedulers_known |= complete && names->job == NOBODY;
    names->retry_at = complete || outdated ? 0 : node_now(node) + LOOKUP_TIMEOUT;
    names->asking = names->outdated = false;
    node_review(node);
}

void names_run(struct node *node)
{
    struct names *names = node->names;
    usec_t now = node_now(node);

    if (names->asking || now < names->retry_at)
        return;
    names->job = NOBODY;
    ARRAY_FOREACH(job, &node->engine->ledger->live)
        if (jobs_lacks_name(*job))
            names->job = (*job)->key;
    if (names->job != NOBODY || (!names->schedulers_known && !node->engine->stand_in))
        names->asking =
            task_start(node->tasks, ask_names, on_names_answer, node, LOOKUP_TIMEOUT) == 0;
}

static bool is_scheduler(const struct node *node, uid_t uid)
{
    const char *list = node->config.node.scheduler_users;
    char number[24];
    struct user user;

    ARRAY_FOREACH(known, &node->names->schedulers)
        if (*known == uid)
            return true;
    snprintf(number, sizeof(number), "%lu", (unsigned long)uid);
    return uid != NO_UID && (text_in_list(list, number) ||
                             (user_find_local(number, &user) && text_in_list(list, user.name)));
}

struct caller names_caller(struct node *node, struct request *request)
{
    uid_t uid = request->uid;

    return (struct caller){uid, request->pid,
                           uid == 0 || uid == geteuid() || is_scheduler(node, uid) ||
                               plugins_vouch(node, request),
                           request};
}

/* An account that is struck out loses its power now, not when the name service answers. */
void names_forget_schedulers(struct node *node)
{
    struct names *names = node->names;

    names->schedulers.count = 0;
    names->schedulers_known = false;
    names->outdated = names->asking;
    names->retry_at = 0;
}

int names_create(struct node *node)
{
    return (node->names = calloc(1, sizeof(struct names))) ? 0 : -1;
}

void names_destroy(struct node *node)
{
    if (node->names)
        array_free(&node->names->schedulers);
    free(node->names);
}
