#include "node/terminal.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/major.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "owner/proc.h"
#include "policy/readback.h"
#include "util/file.h"

static unsigned terminal_of(pid_t pid)
{
    char stat[512];
    unsigned device = 0;
    const char *after_name =
        proc_text(pid, "stat", stat, sizeof(stat)) > 0 ? strrchr(stat, ')') : NULL;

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
    return fd >= 0 && write(fd, text, strlen(text)) == (ssize_t)strlen(text);
}

/* Its controlling terminal, through its own descriptors if it has one there, since in a container
 * the same number can mean another terminal. Failing that, a terminal that its stderr is open on.
 */
bool terminal_write(pid_t pid, const char *text)
{
    dev_t terminal = terminal_of(pid);
    char path[64];
    struct stat st;

    snprintf(path, sizeof(path), "/proc/%d/fd/2", pid);
    if (!terminal && stat(path, &st) == 0 && S_ISCHR(st.st_mode) &&
        major(st.st_rdev) == UNIX98_PTY_SLAVE_MAJOR && st.st_uid == proc_uid(pid))
        terminal = st.st_rdev;
    for (int fd = 2; terminal && fd >= 0; fd--) {
        snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, fd);
        if (write_to(path, terminal, text))
            return true;
    }
    snprintf(path, sizeof(path),
             major(terminal) == TTY_MAJOR ? "/proc/%d/root/dev/tty%u" : "/proc/%d/root/dev/pts/%u",
             pid, minor(terminal));
    return terminal && write_to(path, terminal, text);
}

/* Its stderr is the user's to steer, so it is opened with their rights alone. */
static bool become_user(pid_t pid)
{
    uid_t uid = proc_uid(pid);
    struct stat st;

    file_close_from(3);
    return stat(proc_path(pid, "fd").text, &st) == 0 && st.st_uid == uid &&
           (geteuid() == uid ||
            (setgroups(0, NULL) == 0 && setresgid(st.st_gid, st.st_gid, st.st_gid) == 0 &&
             setresuid(uid, uid, uid) == 0));
}

bool terminal_append(pid_t pid, const char *text)
{
    struct word path = proc_path(pid, "fd/2");
    struct stat st;

    if (!become_user(pid) || stat(path.text, &st) < 0 ||
        (!S_ISREG(st.st_mode) && !S_ISFIFO(st.st_mode)))
        return false;

    int fd = open(path.text, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY);
    return fd >= 0 && dprintf(fd, "%s\n", text) > 0 &&
           readback_stream(path.text, "") == READBACK_READABLE;
}

bool terminal_read_back(pid_t pid, const char *text)
{
    return become_user(pid) &&
           readback_stream(proc_path(pid, "fd/2").text, text) == READBACK_READABLE;
}
