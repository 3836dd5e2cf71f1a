#include "owner/proc.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "owner/statx.h"
#include "util/file.h"
#include "util/text.h"
#include "util/user.h"

int (*proc_ask_root)(enum proc_question question, pid_t pid, const char *word);

/* Numbered as in proc(5). */
enum stat_field {
    STAT_PARENT = 4,
    STAT_GROUP = 5,
    STAT_SESSION = 6,
    STAT_USER = 14,
    STAT_SYSTEM = 15,
    STAT_CHILD_USER = 16,
    STAT_CHILD_SYSTEM = 17,
    STAT_THREADS = 20,
    STAT_START = 22,
    STAT_EXIT_SIGNAL = 38,
};

/* Thousands of years, yet a few such figures add up without overflow. */
#define MOST_TICKS ((int64_t)1 << 44)

static usec_t from_ticks(int64_t ticks)
{
    return min64(max64(ticks, 0), MOST_TICKS) * (SECOND / max64(sysconf(_SC_CLK_TCK), 100));
}

static int fail(int errnum)
{
    errno = errnum;
    return -1;
}

int proc_parse(const char *text, struct proc *proc)
{
    /* The name may hold anything, but no later field holds a parenthesis. */
    const char *name = strchr(text, '('), *next = strrchr(text, ')');
    int64_t field[STAT_EXIT_SIGNAL + 1];

    if (!isdigit((unsigned char)*text) || !name || !next || next < name || next[1] != ' ' ||
        !next[2])
        return fail(EINVAL);
    *proc = (struct proc){.id.pid = (pid_t)strtol(text, NULL, 10)};
    memcpy(proc->name, name + 1, (size_t)min64(next - name - 1, sizeof(proc->name) - 1));

    char state = next[2];
    next += 3;
    for (int i = STAT_PARENT; i <= STAT_EXIT_SIGNAL; i++) {
        char *end;

        field[i] = strtoll(next, &end, 10);
        if (end == next)
            return fail(EINVAL);
        next = end;
    }
    /* Being reaped: its time may already be in its parent's figure. */
    if (state == 'X' || field[STAT_THREADS] == 0)
        return fail(ESRCH);

    proc->id.start = from_ticks(field[STAT_START]);
    proc->parent = (pid_t)field[STAT_PARENT];
    proc->group = (pid_t)field[STAT_GROUP];
    proc->session = (pid_t)field[STAT_SESSION];
    proc->thread = field[STAT_EXIT_SIGNAL] == -1;
    proc->headless = state == 'Z' && field[STAT_THREADS] > 1;
    proc->zombie = state == 'Z' && !proc->headless;
    proc->stopped = state == 'T';
    proc->reaped = from_ticks(field[STAT_CHILD_USER]) + from_ticks(field[STAT_CHILD_SYSTEM]);
    proc->cpu = from_ticks(field[STAT_USER]) + from_ticks(field[STAT_SYSTEM]) + proc->reaped;
    return 0;
}

bool proc_driver_pids_are_ours(void)
{
    struct stat namespace;

    /* A kernel without PID namespaces has no such file. */
    if (stat("/proc/self/ns/pid", &namespace) < 0)
        return errno == ENOENT;
    return namespace.st_ino == HOST_PID_NAMESPACE;
}

struct word proc_path(pid_t pid, const char *file)
{
    struct word path;

    snprintf(path.text, sizeof(path.text), "/proc/%d/%s", (int)pid, file);
    return path;
}

/* Whether the last call may have failed only because we are not root. */
static bool is_for_root(pid_t pid)
{
    return proc_ask_root && pid > 0 && (errno == ENOENT || errno == EPERM || errno == EACCES) &&
           (kill(pid, 0) == 0 || errno == EPERM);
}

int proc_open(pid_t pid, const char *file)
{
    int fd = open(proc_path(pid, file).text, O_RDONLY | O_CLOEXEC);

    return fd < 0 && is_for_root(pid) ? proc_ask_root(PROC_OPEN, pid, file) : fd;
}

/* Closes `fd`, which may be -1. One read gives all of these files that fits. */
static ssize_t take_text(int fd, char *text, size_t size)
{
    ssize_t got = fd < 0 ? -1 : read(fd, text, size - 1);
    int saved = errno;

    text[max64(got, 0)] = '\0';
    if (fd >= 0)
        close(fd);
    errno = saved;
    return got;
}

ssize_t proc_text(pid_t pid, const char *file, char *text, size_t size)
{
    return take_text(proc_open(pid, file), text, size);
}

char *proc_load(pid_t pid, const char *file, size_t limit)
{
    char *text = malloc(limit);

    if (text && proc_text(pid, file, text, limit) >= 0)
        return text;
    free(text);
    return NULL;
}

proc_pids proc_list(pid_t pid)
{
    proc_pids pids = {0};
    pid_t found, *slot;
    /* Init is root's, so hidepid hides it if it hides anything. */
    int fd =
        proc_ask_root && access("/proc/1/stat", R_OK) < 0 ? proc_ask_root(PROC_LIST, pid, "") : -1;

    if (fd >= 0) {
        off_t size = lseek(fd, 0, SEEK_END);

        if (size > 0 && array_reserve(&pids, (size_t)size / sizeof(pid_t)) == 0)
            pids.count = (size_t)max64(pread(fd, pids.at, (size_t)size, 0), 0) / sizeof(pid_t);
        close(fd);
        return pids;
    }

    DIR *folder = opendir(pid ? proc_path(pid, "task").text : "/proc");
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if ((found = (pid_t)strtol(entry->d_name, NULL, 10)) > 0 && (slot = array_push(&pids)))
            *slot = found;
    if (folder)
        closedir(folder);
    return pids;
}

int proc_read(pid_t pid, struct proc *proc)
{
    char text[1280];

    return proc_text(pid, "stat", text, sizeof(text)) < 0 ? -1 : proc_parse(text, proc);
}

bool proc_read_parent(const struct proc *child, struct proc *parent)
{
    usec_t child_start = child->id.start;

    /* A parent younger than its child is a stranger that has been given its PID. */
    return child->parent > 1 && proc_read(child->parent, parent) == 0 &&
           parent->id.start <= child_start;
}

static uid_t read_uid(pid_t pid, bool effective)
{
    static const char key[] = "\nUid:\t"; /* the kernel escapes a newline in the name */
    char text[512];
    const char *line;

    if (proc_text(pid, "status", text, sizeof(text)) < 0 || !(line = strstr(text, key)))
        return NO_UID;

    char *end;
    unsigned long uid = strtoul(line + strlen(key), &end, 10);
    if (effective)
        uid = strtoul(end, &end, 10);
    return *end == '\t' ? (uid_t)uid : NO_UID;
}

uid_t proc_uid(pid_t pid)
{
    return read_uid(pid, false);
}

uid_t proc_effective_uid(pid_t pid)
{
    return read_uid(pid, true);
}

bool proc_alive(struct proc_id id)
{
    struct proc proc;

    return proc_read(id.pid, &proc) == 0 && proc.id.start == id.start && !proc.zombie;
}

bool proc_exists(pid_t pid)
{
    clockid_t clock;

    return pid > 0 && clock_getcpuclockid(pid, &clock) != ESRCH;
}

int64_t proc_runtime(pid_t pid)
{
    struct timespec time;
    /* As clock_getcpuclockid() gives it, which would spend a call on seeing that it exists. */
    clockid_t clock = (clockid_t)(~(unsigned)pid << 3 | 2);

    if (pid <= 0 || clock_gettime(clock, &time) < 0)
        return -1;
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec) & INT64_MAX;
}

static int runs(pid_t pid, const char *prefix, bool roots)
{
    const unsigned wanted = STATX_UID | STATX_MODE;
    char link[40], target[PATH_MAX];
    struct statx st;

    snprintf(link, sizeof(link), "/proc/%d/exe", (int)pid);
    ssize_t length = readlink(link, target, sizeof(target) - 1);
    if (length < 0 && is_for_root(pid))
        return proc_ask_root(roots ? PROC_RUNS_PROGRAM : PROC_RUNS_FILE, pid, prefix);
    if (length < 0)
        return errno == EACCES || errno == EPERM ? -1 : 0;
    target[length] = '\0';

    const char *slash = strrchr(target, '/');
    if (!slash || !text_after(slash + 1, prefix))
        return 0;
    /* Through the link no folder is searched, and cached attributes do: a dead NFS server or a
     * user's FUSE daemon is never asked. */
    if (statx(AT_FDCWD, link, AT_STATX_DONT_SYNC, wanted, &st) < 0)
        return 0;
    return (st.stx_mask & wanted) == wanted && (st.stx_uid == 0 || !roots) &&
           !(st.stx_mode & (S_ISUID | S_IWOTH));
}

int proc_runs_program(pid_t pid, const char *prefix)
{
    return runs(pid, prefix, true);
}

int proc_runs_file(pid_t pid, const char *prefix)
{
    return runs(pid, prefix, false);
}

bool proc_folder(pid_t pid, char *name, size_t size)
{
    ssize_t length = readlink(proc_path(pid, "cwd").text, name, size - 1);

    if (length < 0 && is_for_root(pid))
        length = take_text(proc_ask_root(PROC_FOLDER, pid, ""), name, size);
    name[max64(length, 0)] = '\0';
    return length > 0;
}

bool proc_has_socket(pid_t pid, const char *inode)
{
    char wanted[40], target[40];
    int length = snprintf(wanted, sizeof(wanted), "socket:[%.20s]", inode);
    const struct dirent *entry;
    bool found = false;

    DIR *fds = opendir(proc_path(pid, "fd").text);
    if (!fds)
        return is_for_root(pid) && proc_ask_root(PROC_HAS_SOCKET, pid, inode) == 1;
    while (!found && (entry = readdir(fds)))
        found = readlinkat(dirfd(fds), entry->d_name, target, sizeof(target)) == length &&
                memcmp(target, wanted, (size_t)length) == 0;
    closedir(fds);
    return found;
}

static int as_file(const void *data, size_t size)
{
    int fd = file_anonymous();

    if (fd < 0 || (file_write_all(fd, data, size) == 0 && lseek(fd, 0, SEEK_SET) == 0))
        return fd;
    close(fd);
    return -1;
}

int proc_answer(enum proc_question question, pid_t pid, const char *word)
{
    static const char *const public[] = {"stat", "status", "cgroup", "cmdline", "net/unix"};
    char name[PATH_MAX];

    for (size_t i = 0; question == PROC_OPEN && i < COUNT_OF(public); i++)
        if (text_equal(word, public[i]))
            return proc_open(pid, word);
    if (question == PROC_LIST) {
        proc_pids pids = proc_list(pid);
        int fd = as_file(pids.at, pids.count * sizeof(pid_t));

        array_free(&pids);
        return fd;
    }
    if (question == PROC_RUNS_PROGRAM || question == PROC_RUNS_FILE)
        return runs(pid, word, question == PROC_RUNS_PROGRAM);
    if (question == PROC_FOLDER && proc_uid(pid) == 0)
        return proc_folder(pid, name, sizeof(name)) ? as_file(name, strlen(name)) : -1;
    return question == PROC_HAS_SOCKET && proc_uid(pid) == 0 ? proc_has_socket(pid, word)
                                                             : fail(EPERM);
}
