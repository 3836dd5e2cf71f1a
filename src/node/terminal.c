#include "node/terminal.h"

#include <fcntl.h>
#include <linux/major.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "util/command.h"
#include "util/file.h"
#include "util/text.h"

static unsigned terminal_of(pid_t pid)
{
    char path[40], stat[512];
    unsigned device = 0;

    snprintf(path, sizeof(path), "/proc/%d/stat", (int)pid);

    const char *after_name = file_read(path, stat, sizeof(stat)) > 0 ? strrchr(stat, ')') : NULL;
    return after_name && sscanf(after_name, ") %*s %*s %*s %*s %u", &device) == 1 ? device : 0;
}

/* The path is the user's to steer, so what it leads to is checked before it is opened. */
static bool write_to(const char *path, dev_t wanted, const char *text)
{
    int handle = open(path, O_PATH | O_CLOEXEC), fd = -1;
    char again[40];
    struct stat st;

    snprintf(again, sizeof(again), "/proc/self/fd/%d", handle);
    if (handle >= 0 && fstat(handle, &st) == 0 && S_ISCHR(st.st_mode) && st.st_rdev == wanted)
        fd = open(again, O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && write(fd, text, strlen(text)) > 0;
}

/* Its controlling terminal, through its own descriptors if it has one there, since in a container
 * the same number can mean another terminal. Failing that, a terminal that its stderr is open on.
 */
static int tell(void *arg)
{
    const struct notice *notice = arg;
    int pid = (int)notice->to.pid;
    dev_t terminal = terminal_of(pid);
    char path[64];
    struct stat st;

    snprintf(path, sizeof(path), "/proc/%d/fd/2", pid);
    if (!terminal && stat(path, &st) == 0 && S_ISCHR(st.st_mode) &&
        major(st.st_rdev) == UNIX98_PTY_SLAVE_MAJOR && st.st_uid == proc_uid(pid))
        terminal = st.st_rdev;
    for (int fd = 2; terminal && fd >= 0; fd--) {
        snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, fd);
        if (write_to(path, terminal, notice->text))
            return 0;
    }
    snprintf(path, sizeof(path),
             major(terminal) == TTY_MAJOR ? "/proc/%d/root/dev/tty%u" : "/proc/%d/root/dev/pts/%u",
             pid, minor(terminal));
    return terminal && write_to(path, terminal, notice->text) ? 0 : 1;
}

bool terminal_write(struct proc_id to, const char *text)
{
    struct notice notice = {.to = to};

    TEXT_COPY(notice.text, text);
    return proc_alive(to) && command_guard(tell, &notice, TELLING_TIME) == 0;
}

/* The words come first, while the process still has its terminal; but they may hang. */
static void deliver(void *arg)
{
    const struct notice *notice = arg;

    terminal_write(notice->to, notice->text);
    if (notice->signal && proc_alive(notice->to))
        kill(notice->to.pid, notice->signal);
}

static void delivered(struct evbuffer *output, void *notice)
{
    (void)output;
    (void)notice;
}

void terminal_deliver(struct node *node, struct notice *notice)
{
    task_start(node->tasks, deliver, delivered, notice, 2 * TELLING_TIME);
}
