#include "node/privops.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/cost.h"
#include "gpu/sampler.h"
#include "gpu/worker.h"
#include "http/gate_proxy.h"
#include "node/plugins.h"
#include "node/terminal.h"
#include "policy/notify.h"
#include "sched/schedulers.h"
#include "util/command.h"
#include "util/text.h"

#define MOST_CHILDREN 256

static int refuse(int errnum)
{
    errno = errnum;
    return -1;
}

static bool is_own_child(pid_t pid)
{
    return pid > 0 && waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0;
}

static bool is_users(struct proc_id process)
{
    uid_t uid = proc_uid(process.pid);

    return process.pid > 1 && uid != 0 && uid != NO_UID && proc_alive(process);
}

static bool allows_signal(const struct config *config, int number)
{
    return (config->leases.enabled != LEASES_NO && number == config->leases.intruder_signal) ||
           (config->policy.mode == POLICY_MODE_ENFORCE &&
            (number == SIGTERM || number == SIGKILL || number == config->policy.checkpoint_signal));
}

static int send_signal(const struct config *config, const struct privop *request)
{
    /* In this order, since the process may end at any moment. */
    if (!request->number || !allows_signal(config, request->number) || !is_users(request->process))
        return refuse(proc_alive(request->process) ? EPERM : ESRCH);
    return kill(request->process.pid, request->number);
}

/* Lines and a bell, and nothing else that a terminal would obey. */
static bool may_write(const struct config *config, const struct privop *request)
{
    char text[sizeof(request->text)], *rest = text;

    memcpy(text, request->text, sizeof(text));
    while (rest)
        if (!text_is_printable(strsep(&rest, request->kind == PRIVOP_TELL ? "\r\n\a" : "")))
            return false;
    return is_users(request->process) &&
           (config->policy.mode >= POLICY_MODE_WARN ||
            (request->kind == PRIVOP_TELL && config->leases.enabled != LEASES_NO));
}

static int write_text(void *arg)
{
    const struct privop *request = arg;

    close(STDOUT_FILENO);
    if (request->kind == PRIVOP_TELL)
        return terminal_write(request->process.pid, request->text);
    if (proc_runs_file(request->process.pid, "gputally") != 1)
        return false;
    if (request->kind == PRIVOP_APPEND)
        return terminal_append(request->process.pid, request->text);
    return text_after(request->text, TOLD_PREFIX) &&
           terminal_read_back(request->process.pid, request->text);
}

/* Mail programs count on root, or on set-uid bits that the account may not use. */
static void notify(const struct config *config, char *user)
{
    static char message[256 << 10];
    const char *kind = strsep(&user, " ");
    struct error err = {"the helper refuses: no such message is sent here"};

    if (recv(STDOUT_FILENO, message, sizeof(message) - 1, 0) > 0 && user &&
        config->policy.mode >= POLICY_MODE_WARN && config->policy.notify_command[0] &&
        text_in_list(NOTIFY_KINDS, kind)) {
        alarm(0); /* the command has its own limit */
        if (notify_send(config->policy.notify_command, user, kind, message, &err) == 0)
            err.text[0] = '\0';
    }
    send(STDOUT_FILENO, &err, sizeof(err), MSG_NOSIGNAL);
}

/* The words come first, while the process still has its terminal; but they may hang. */
static void work(const struct config *config, struct privop *request)
{
    alarm(PRIVOP_ASKING_TIME / SECOND);
    if (request->kind == PRIVOP_SCHEDULER) {
        plugins_as_root(config, request->text, request->values);
        return;
    }
    if (request->kind == PRIVOP_NOTIFY) {
        notify(config, request->text);
        return;
    }

    bool told =
        may_write(config, request) && command_guard(write_text, request, PRIVOP_TELLING_TIME) == 1;
    if (request->number)
        send_signal(config, request);
    send(STDOUT_FILENO, &told, sizeof(told), MSG_NOSIGNAL);
}

static pid_t start_child(const struct config *config, struct privop *request, int *line)
{
    pid_t pid =
        command_fork_connected(SOCK_SEQPACKET, (int[]){-1, COMMAND_SOCKET, STDERR_FILENO}, line);

    if (pid == 0) {
        work(config, request);
        _exit(0);
    }
    return pid;
}

static int reload(struct privops *privops, struct error *said)
{
    struct config *fresh = malloc(sizeof(*fresh));
    struct proxy proxy;
    int result = !fresh ? error_memory(said)
                 : config_load(fresh, privops->config_path, said) < 0
                     ? -1
                     : proxy_load(&proxy, fresh, said);

    if (result == 0) {
        fresh->node = privops->config->node; /* flags may have set it */
        *privops->config = *fresh;
        TEXT_COPY(said->text, proxy.secret);
    }
    free(fresh);
    return result;
}

static int serve(struct privops *privops, struct privop *request, struct privop_reply *reply)
{
    pid_t pid = request->process.pid;
    int answer;

    switch (request->kind) {
    case PRIVOP_PROCESS:
        answer = proc_answer(request->number, pid, request->text);
        reply->fds[0] = request->number <= PROC_LAST_FILE ? answer : -1;
        return answer;
    case PRIVOP_END_CHILD:
        return is_own_child(pid) ? kill(pid, SIGKILL) : -1;
    case PRIVOP_COST:
        reply->cpu = cost_cpu(RUSAGE_SELF) + cost_cpu(RUSAGE_CHILDREN);
        reply->memory = cost_memory(getpid());
        reply->child_memory = is_own_child(pid) ? cost_memory(pid) : -1;
        return 0;
    case PRIVOP_RELOAD:
        return reload(privops, &reply->said);
    case PRIVOP_REMOVE_SOCKET:
        return unlink(privops->config->node.socket);
    case PRIVOP_SIGNAL:
        return send_signal(privops->config, request);
    case PRIVOP_START_SAMPLER:
    case PRIVOP_TELL:
    case PRIVOP_APPEND:
    case PRIVOP_READ_BACK:
    case PRIVOP_NOTIFY:
    case PRIVOP_SCHEDULER:
        if (privops->children >= MOST_CHILDREN)
            return refuse(EAGAIN);
        pid = request->kind == PRIVOP_START_SAMPLER
                  ? worker_spawn(sampler_serve, privops->daemon, reply->fds)
                  : start_child(privops->config, request, reply->fds);
        privops->children += pid > 0;
        return pid;
    }
    return refuse(EINVAL);
}

void privops_serve(struct privops *privops, struct privop *request, struct privop_reply *reply)
{
    memset(reply, 0, sizeof(*reply));
    reply->serial = request->serial;
    reply->fds[0] = reply->fds[1] = -1;
    request->text[sizeof(request->text) - 1] = '\0';
    reply->result = serve(privops, request, reply);
    reply->errnum = errno;
}
