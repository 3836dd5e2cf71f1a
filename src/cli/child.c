#include "cli/child.h"

#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/array.h"
#include "util/command.h"
#include "util/json.h"

/* The line brings the variables as one JSON object, and takes back errno if the command cannot be
 * run. */
static void become_command(int line, char **command)
{
    json_t *environment = json_parse_file(fdopen(line, "r")), *value;
    const char *name;

    if (!environment)
        _exit(1);
    json_object_foreach(environment, name, value)
        if ((json_is_string(value) ? setenv(name, json_string_value(value), 1) : unsetenv(name)) <
            0)
            command = NULL;
    if (command)
        execvp(command[0], command);

    int why = errno;
    _exit(write(line, &why, sizeof(why)) < 0 ? 126 : 127);
}

int child_prepare(struct child *child, char **command)
{
    int line[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, line) < 0)
        return -1;
    if ((child->pid = fork()) == 0) {
        close(line[0]);
        become_command(line[1], command);
    }
    /* The child keeps whatever we were given; we must be able to wait. */
    signal(SIGCHLD, SIG_DFL);
    close(line[1]);
    /* With stderr closed, the line could take its number, and our messages with it. */
    child->line = fcntl(line[0], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(line[0]);
    return child->pid < 0 || child->line < 0 ? -1 : 0;
}

/* What the terminal sends reaches the command too, and is not passed on; but a hang-up goes only to
 * a session's leader. We also reap the command's orphans, which keeps them in the job. */
static int supervise(pid_t pid, const sigset_t *signals)
{
    for (;;) {
        siginfo_t info;
        int number = sigwaitinfo(signals, &info), status;
        pid_t ended;

        if (number > 0 && number != SIGCHLD && info.si_pid != pid &&
            (info.si_code <= 0 || (number == SIGHUP && getsid(0) == getpid())))
            kill(pid, number);
        while ((ended = waitpid(-1, &status, WNOHANG)) > 0)
            if (ended == pid)
                return status;
    }
}

int child_run(struct child *child, const json_t *environment)
{
    static const int passed_on[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                    SIGUSR1, SIGUSR2, SIGALRM, SIGCHLD};
    char *text = environment ? json_dumps(environment, JSON_COMPACT) : NULL;
    sigset_t signals;
    int why = ENOMEM;

    prctl(PR_SET_CHILD_SUBREAPER, 1);
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        sigaddset(&signals, passed_on[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    if (text || !environment)
        dprintf(child->line, "%s", text ? text : "{}");
    shutdown(child->line, SHUT_WR);

    bool failed = (environment && !text) || read(child->line, &why, sizeof(why)) > 0;
    free(text);
    close(child->line);
    raise(SIGCHLD); /* in case it ended before that was blocked */

    int status = supervise(child->pid, &signals);
    errno = why;
    return failed ? -1 : status;
}

/* A shell tells a command that was killed from one that exited, so end as it did. */
int child_end_like(int status)
{
    sigset_t fatal;

    if (WIFSIGNALED(status)) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(WTERMSIG(status), SIG_DFL);
        sigemptyset(&fatal);
        sigaddset(&fatal, WTERMSIG(status));
        sigprocmask(SIG_UNBLOCK, &fatal, NULL);
        raise(WTERMSIG(status));
    }
    return command_status(status);
}
