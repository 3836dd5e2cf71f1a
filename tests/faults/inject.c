/* Preloaded into the real programs, to make them meet faults. tests/e2e/faults.py steers it through
 * the file that FAULTS_PLAN names.
 *
 * Whoever has the library sees the wall clock's offset. Only a process started with FAULTS_VICTIM
 * meets the rest. Its children meet only failed allocations, unless the variable is "family". */
#undef _FORTIFY_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum fault {
    FAULT_NONE,
    FAULT_KILL,
    FAULT_IO,
    FAULT_MEMORY,
    FAULT_HUNG_SYNC, /* until the plan changes */
};

struct plan {
    int64_t fault;
    int64_t after, length; /* calls that pass, and then calls that fail */
    int64_t seen, struck;
    int64_t torn;        /* the bytes of a write that are still written */
    int64_t wall_offset; /* in seconds */
    int64_t keep_synced; /* copy each file that is synced to NAME.synced */
};

static struct plan nothing;
static volatile struct plan *plan = &nothing;
static pid_t victim;
static bool family;

__attribute__((constructor)) static void read_plan(void)
{
    const char *path = getenv("FAULTS_PLAN");
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;

    if (fd < 0)
        return;
    plan = mmap(NULL, sizeof(*plan), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (plan == MAP_FAILED)
        abort();
    close(fd);

    const char *whom = getenv("FAULTS_VICTIM");
    victim = whom ? getpid() : 0;
    family = whom && strcmp(whom, "family") == 0;
    unsetenv("FAULTS_VICTIM");
}

static bool strikes(enum fault fault)
{
    if (plan->fault != fault || !victim || (fault != FAULT_MEMORY && !family && getpid() != victim))
        return false;

    int64_t late = plan->seen++ - plan->after;
    if (late < 0 || late >= plan->length)
        return false;
    plan->struck++;
    errno = fault == FAULT_MEMORY ? ENOMEM : EIO;
    return true;
}

static bool change_fails(void)
{
    if (strikes(FAULT_KILL))
        raise(SIGKILL);
    return strikes(FAULT_IO);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are its own. */
ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset)
{
    bool dies = strikes(FAULT_KILL), fails = dies || strikes(FAULT_IO);
    ssize_t written =
        syscall(SYS_pwrite64, fd, data, fails && size ? (size_t)plan->torn % size : size, offset);

    if (dies)
        raise(SIGKILL);
    errno = fails ? EIO : errno;
    return fails ? -1 : written;
}

ssize_t pread64(int fd, void *data, size_t size, off64_t offset)
{
    return strikes(FAULT_IO) ? -1 : syscall(SYS_pread64, fd, data, size, offset);
}

/* An answer on its way out. */
ssize_t writev(int fd, const struct iovec *parts, int count)
{
    if (strikes(FAULT_KILL))
        raise(SIGKILL);
    return syscall(SYS_writev, fd, parts, count);
}

int ftruncate64(int fd, off64_t size)
{
    return change_fails() ? -1 : (int)syscall(SYS_ftruncate, fd, size);
}

int unlinkat(int folder, const char *name, int flags)
{
    return change_fails() ? -1 : (int)syscall(SYS_unlinkat, folder, name, flags);
}

/* The spool's files are read by their names in its folder. */
int openat(int folder, const char *name, int flags, ...)
{
    return strikes(FAULT_IO) ? -1 : (int)syscall(SYS_openat, folder, name, flags, 0644);
}

/* What a power cut is sure to leave of the file. */
static void keep_copy(int fd)
{
    char link[32], path[PATH_MAX] = "", draft[PATH_MAX + 8], kept[PATH_MAX + 8];

    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof(path) - 1) < 0 || !strstr(path, "ledger.db"))
        return;
    snprintf(draft, sizeof(draft), "%s.draft", path);
    snprintf(kept, sizeof(kept), "%s.synced", path);

    int copy = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    for (off_t offset = 0; sendfile(copy, fd, &offset, 1 << 30) > 0;)
        continue;
    close(copy);
    rename(draft, kept);
}

/* Nothing is really flushed: only the copies stand for the disk, and a kill loses no write. */
int fsync(int fd)
{
    plan->struck += victim && plan->fault == FAULT_HUNG_SYNC;
    while (victim && plan->fault == FAULT_HUNG_SYNC)
        usleep(10000);
    if (change_fails())
        return -1;
    if (plan->keep_synced && victim)
        keep_copy(fd);
    return 0;
}

int fdatasync(int fd)
{
    return fsync(fd);
}

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
void __libc_free(void *block);

/* What fits in a block that has just been freed cannot fail. The HTTP server counts on that, with
 * its reserve of this size. No other block is given the credit, so that all else can fail. */
#define RESERVE_SIZE 2000
static size_t just_freed;

void free(void *block)
{
    size_t size = malloc_usable_size(block);

    if (size >= RESERVE_SIZE && size < RESERVE_SIZE + 32)
        just_freed = RESERVE_SIZE;
    __libc_free(block);
}

static bool runs_out(size_t size)
{
    size += 16; /* the allocator's own */
    just_freed = size < just_freed ? just_freed - size : 0;
    return !just_freed && strikes(FAULT_MEMORY);
}

void *malloc(size_t size)
{
    return runs_out(size) ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return runs_out(count * size) ? NULL : __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
    return size && runs_out(size) ? NULL : __libc_realloc(old, size);
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);

    if (result == 0 && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
        now->tv_sec += plan->wall_offset;
    return result;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
