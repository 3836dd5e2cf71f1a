/* The node as a scheduler: its leases and their queue as a listing, and the actions on them. All of
 * this runs in the round's child. */
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "node/helper.h"
#include "node/policy.h"
#include "node/status.h"
#include "policy/round.h"
#include "util/log.h"
#include "util/text.h"
#include "util/units.h"

#define KILL_WAIT (10 * SECOND)
#define LINE_SIZE 1024
/* A lease that ends this soon after the checkpoint signal has died of it. */
#define SIGNAL_WAIT (2 * SECOND)
#define MOST_TOLD   8 /* of a job's processes, until one has a terminal */

/* Actions are given no more than the configuration, and a child has one node. */
static struct node *this_node;

typedef ARRAY(struct proc_id) proc_ids;

/* A listed job's handle is its key, or its position in the queue. */
static int64_t number_in(const struct listed_job *listed)
{
    int64_t number = 0;

    integer_parse(listed->handle, 0, INT64_MAX, &number, NULL);
    return number;
}

static int ask(struct round_request request, struct error *err)
{
    int result = -1;

    if (send(STDIN_FILENO, &request, sizeof(request), MSG_NOSIGNAL) < 0 ||
        recv(STDIN_FILENO, &result, sizeof(result), 0) != sizeof(result) || result < 0)
        return error_set(err, "the daemon could not record it");
    return 0;
}

static int ask_for_each(int kind, const struct listed_job *const jobs[], size_t count,
                        struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (ask(
                (struct round_request){
                    kind, leases_queue(this_node->engine)->at[number_in(jobs[i])].asker, 0},
                err) < 0)
            return -1;
    return 0;
}

static int hold(const struct config *config, const struct listed_job *const jobs[], size_t count,
                const char *reason, struct error *err)
{
    (void)config;
    (void)reason;
    return ask_for_each(ROUND_HOLD, jobs, count, err);
}

static int release(const struct config *config, const struct listed_job *const jobs[], size_t count,
                   struct error *err)
{
    (void)config;
    return ask_for_each(ROUND_RELEASE, jobs, count, err);
}

static void add_process(proc_ids *ids, const struct job *job, struct proc_id id)
{
    struct proc_id *added;

    ARRAY_FOREACH(each, ids)
        if (each->pid == id.pid)
            return;
    if (id.pid > 1 && proc_alive(id) && (int64_t)proc_uid(id.pid) == job->label.uid &&
        (added = array_push(ids)))
        *added = id;
}

/* Only its owner's, and those on its devices first. */
static proc_ids processes_of(const struct job *job)
{
    proc_ids ids = {0};
    proc_pids all = proc_list(0);
    struct proc proc;

    ARRAY_FOREACH(gpu, &this_node->engine->gpus)
        ARRAY_FOREACH(tenant, tenants_of(gpu))
            if (tenant->job == job->key && !tenant->mps_server && !tenant->outside &&
                proc_driver_pids_are_ours())
                add_process(&ids, job, tenant->id);
    ARRAY_FOREACH(pid, &all)
        if ((int64_t)proc_uid(*pid) == job->label.uid && proc_read(*pid, &proc) == 0 &&
            jobs_by_ancestry(this_node->engine, &proc) == job)
            add_process(&ids, job, proc.id);
    array_free(&all);
    return ids;
}

static bool write_for(enum privop_kind kind, struct proc_id process, const char *text)
{
    struct privop request = {.kind = kind, .process = process};
    struct privop_reply reply;
    bool told = false;

    TEXT_COPY(request.text, text);
    if (helper_ask(&request, &reply) < 0)
        return false;
    recv(reply.fds[0], &told, sizeof(told), 0);
    close(reply.fds[0]);
    return told;
}

static bool write_on_terminal(const struct job *job, const char *text)
{
    proc_ids ids = processes_of(job);
    bool told = false;

    for (size_t i = 0; !told && i < ids.count && i < MOST_TOLD; i++)
        told = write_for(PRIVOP_TELL, ids.at[i], text);
    array_free(&ids);
    return told;
}

/* Both ways, since a terminal may be closed later, as after `nohup`. */
static int tell(const struct config *config, const struct listed_job *listed, const char *text,
                struct error *err)
{
    const struct job *job = ledger_job(this_node->engine->ledger, number_in(listed));
    char line[LINE_SIZE], framed[sizeof(line) + 8];

    (void)config;
    snprintf(framed, sizeof(framed), "\r\n\a%s\r\n", text_printable(line, sizeof(line), text));

    bool appended = job_is(job, SCHEDULER_RUN) && write_for(PRIVOP_APPEND, job_root(job), line);
    if (write_on_terminal(job, framed) || appended)
        return 0;
    error_set(err, "it has no open terminal, and no output that its owner can read");
    return 1;
}

static int read_back(const struct config *config, const struct listed_job *listed, const char *text,
                     struct error *err)
{
    const struct job *job = ledger_job(this_node->engine->ledger, number_in(listed));
    char line[LINE_SIZE];

    (void)config;
    text_printable(line, sizeof(line), text);
    if (write_on_terminal(job, "") ||
        (job_is(job, SCHEDULER_RUN) && write_for(PRIVOP_READ_BACK, job_root(job), line)))
        return 0;
    return error_set(err, "it has no open terminal, and the warning cannot be read in its output");
}

/* `gputally run` itself is left to report. Returns the number of processes that it reached, or -1
 * if one is not ours to signal. */
static int signal_each(const struct job *job, const proc_ids *ids, int number)
{
    int count = 0;

    ARRAY_FOREACH(id, ids) {
        if ((job_is(job, SCHEDULER_RUN) && id->pid == job->pid) || !proc_alive(*id))
            continue;
        if (number &&
            helper_ask(&(struct privop){.kind = PRIVOP_SIGNAL, .number = number, .process = *id},
                       &(struct privop_reply){0}) < 0 &&
            errno != ESRCH)
            return -1;
        count++;
    }
    return count;
}

/* Signals its processes, waits that long for them to end, and sends `then`, if it is not 0, to
 * those that are left. Returns their number, or -1. */
static int signal_and_wait(const struct job *job, int number, usec_t patience, int then,
                           struct error *err)
{
    usec_t deadline = clock_boot() + patience;
    proc_ids ids = processes_of(job);
    int left = signal_each(job, &ids, number);

    while (left > 0 && clock_boot() < deadline) {
        usleep(50 * MSEC);
        left = signal_each(job, &ids, 0);
    }
    if (left > 0)
        left = signal_each(job, &ids, then);
    array_free(&ids);
    return left < 0 ? error_set(err, "the daemon may not signal that user's processes") : left;
}

static int send_signal(const struct config *config, const struct listed_job *listed, int number,
                       struct error *err)
{
    const struct job *job = ledger_job(this_node->engine->ledger, number_in(listed));

    (void)config;
    ask((struct round_request){.kind = ROUND_STOPPING, .job = job->key}, NULL);

    int left = signal_and_wait(job, number, SIGNAL_WAIT, 0, err);
    if (left != 0 || job->expires)
        ask((struct round_request){.kind = ROUND_NOT_STOPPED, .job = job->key}, NULL);
    return left < 0 ? -1 : 0;
}

/* A lease has no queue to go back to, so every stop is a cancel. */
static int stop(const struct config *config, const struct listed_job *listed, enum policy_stop how,
                const char *reason, struct error *err)
{
    const struct job *job = ledger_job(this_node->engine->ledger, number_in(listed));

    (void)config;
    (void)how;
    (void)reason;
    ask((struct round_request){.kind = ROUND_STOPPING, .job = job->key}, NULL);
    /* The second is for those that were started meanwhile. */
    if (signal_and_wait(job, SIGTERM, KILL_WAIT, SIGKILL, err) < 0 ||
        signal_and_wait(job, SIGKILL, 0, 0, err) < 0) {
        ask((struct round_request){.kind = ROUND_NOT_STOPPED, .job = job->key}, NULL);
        return -1;
    }
    return job->expires ? ask((struct round_request){.kind = ROUND_END, .job = job->key}, err) : 0;
}

/* Until the name service has answered, a label has the uid for a name. One user must never pass for
 * two, or their own request could stop their job. */
static const char *user_of(const struct job_label *label)
{
    const char *name = label->user;

    ARRAY_FOREACH(job, &this_node->engine->ledger->jobs) {
        const char *other = (*job)->label.user;

        if (label->uid != UNKNOWN && (*job)->label.uid == label->uid &&
            other[strspn(other, "0123456789")])
            name = other;
    }
    return name;
}

static int list_job(struct listing *listing, const struct job *job, struct error *err)
{
    char handle[24];

    snprintf(handle, sizeof(handle), "%lld", (long long)job->key);
    return listing_add(listing,
                       &(struct listed_job){.scope = job->label.scope,
                                            .id = job->label.id,
                                            .handle = handle,
                                            .user = user_of(&job->label),
                                            .uid = job->label.uid,
                                            .start = job->start_wall,
                                            .state = LISTED_RUNNING,
                                            .indirect = leases_is_for_scheduler(job)},
                       err);
}

/* A request may choose among any of the GPUs, so each GPU stands for a host of its own. */
static int list_ticket(struct listing *listing, size_t position, struct error *err)
{
    const struct ticket *ticket = &leases_queue(this_node->engine)->at[position];
    char id[32], handle[24], hosts[GPU_MAX_DEVICES * 24] = "";
    bool waits = ticket->waits && !ticket->adopts && ticket->kind != ORDER_JOB &&
                 (ticket->obstacle == OBSTACLE_TAKEN || ticket->obstacle == OBSTACLE_QUEUE ||
                  ticket->obstacle == OBSTACLE_HELD);

    snprintf(id, sizeof(id), "request-%d", (int)ticket->asker.pid);
    snprintf(handle, sizeof(handle), "%zu", position);
    for (size_t i = 0; i < ticket->among.count; i++)
        text_append(
            hosts, sizeof(hosts), "%sgpu%lld", i ? "," : "",
            (long long)ledger_device(this_node->engine->ledger, ticket->among.keys[i])->index);
    return listing_add(
        listing,
        &(struct listed_job){.scope = this_node->config.node.name,
                             .id = id,
                             .handle = handle,
                             .user = user_of(&ticket->label),
                             .hosts = hosts,
                             .uid = ticket->label.uid,
                             .gpus = ticket->count,
                             .nodes = ticket->count,
                             .submit = ticket->since + this_node->engine->ledger->skew,
                             .state = ticket->held ? LISTED_HELD_BY_US
                                      : waits      ? LISTED_WAITING
                                                   : LISTED_BLOCKED,
                             .marked = ticket->held,
                             .indirect = !ticket->waits || ticket->kind == ORDER_JOB},
        err);
}

static int list(struct listing *listing, struct error *err)
{
    listing->time = clock_wall();
    ARRAY_FOREACH(job, &this_node->engine->ledger->live)
        if ((*job)->end == FOREVER && list_job(listing, *job, err) < 0)
            return -1;
    for (size_t i = 0; i < leases_queue(this_node->engine)->count; i++)
        if (list_ticket(listing, i, err) < 0)
            return -1;
    listing_sort(listing);
    return 0;
}

static int notify(const char *user, const char *kind, const char *message, struct error *err)
{
    struct privop request = {.kind = PRIVOP_NOTIFY};
    struct error said = {"the helper has not answered"};
    struct privop_reply reply;

    snprintf(request.text, sizeof(request.text), "%s %s", kind, user);
    if (helper_ask(&request, &reply) < 0)
        return error_errno(err, "cannot start notify_command");
    if (send(reply.fds[0], message, strlen(message), MSG_NOSIGNAL) < 0)
        error_errno(&said, "cannot pass the message on");
    else
        recv(reply.fds[0], &said, sizeof(said), 0);
    close(reply.fds[0]);
    return said.text[0] ? error_set(err, "%s", said.text) : 0;
}

void policy_run_round(struct node *node)
{
    static const struct scheduler leases = {.name = "leases",
                                            .usual_stop = STOP_BY_CANCEL,
                                            .tell = tell,
                                            .read_back = read_back,
                                            .signal = send_signal,
                                            .stop = stop,
                                            .hold = hold,
                                            .release = release};
    struct policy_host host = {&node->config, node->config.node.state_dir, &leases, true,
                               notify,        node->engine->ledger->skew};
    struct error err = {"out of memory"};
    struct listing listing = {0};
    gpu_statuses gpus = {0};
    int result = status_gather(node_engine(node), NULL, &gpus);

    this_node = node;
    ARRAY_FOREACH(gpu, &gpus)
        snprintf(gpu->place, sizeof(gpu->place), "gpu%lld", (long long)gpu->index);
    if (result < 0 || list(&listing, &err) < 0 ||
        policy_round(&host, &gpus, &listing, NULL, clock_wall(), &err) < 0)
        log_error("policy: %s", err.text);
    listing_free(&listing);
    gpu_statuses_free(&gpus);
}
