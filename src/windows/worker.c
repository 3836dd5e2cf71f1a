/* gpu/worker.h. The child is this program again, and inherits two pipes and a mapping. */
#include "gpu/worker.h"

#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <windows.h>

#include "gpu/sampler.h"
#include "util/file.h"
#include "util/units.h"
#include "windows/platform.h"

#define PIPE_SIZE   65536
#define LONGEST_NAP (50 * MSEC)

/* The child's handles, in the order of its arguments. */
enum {
    PAGE,
    REQUESTS,
    REPLIES,
    PASSED,
    NOWHERE = PASSED, /* its stdin, stdout and stderr */
    HANDLES,
};

static HANDLE handle_of(int fd)
{
    return (HANDLE)_get_osfhandle(fd);
}

int worker_main(int argc, char **argv)
{
    int64_t handles[PASSED];
    void *page;

    for (int i = 0; i < PASSED; i++)
        if (argc != 2 + PASSED || integer_parse(argv[2 + i], 1, INT32_MAX, &handles[i], NULL) < 0)
            return 2;
    if (!(page = MapViewOfFile(LongToHandle(handles[PAGE]), FILE_MAP_WRITE, 0, 0, 0)))
        return 1;
    sampler_serve(page, _open_osfhandle(handles[REQUESTS], _O_RDONLY | _O_BINARY),
                  _open_osfhandle(handles[REPLIES], _O_WRONLY | _O_BINARY));
    return 0;
}

/* Its members are killed when its last handle closes, which is when this process ends. */
static HANDLE own_job(void)
{
    static HANDLE job;
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {.BasicLimitInformation.LimitFlags =
                                                       JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE |
                                                       JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION};

    if (!job && (job = CreateJobObjectW(NULL, NULL)))
        SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof(limits));
    return job;
}

/* A child that is stuck must not hold open a pipe that our caller reads to its end. */
static void keep_our_streams(void)
{
    for (int fd = 0; fd < 3; fd++)
        SetHandleInformation(handle_of(fd), HANDLE_FLAG_INHERIT, 0);
}

static bool spawn(struct worker *worker, const HANDLE theirs[HANDLES])
{
    STARTUPINFOW start = {.cb = sizeof(start), .dwFlags = STARTF_USESTDHANDLES};
    wchar_t program[PLATFORM_PATH], line[96];
    PROCESS_INFORMATION child;

    start.hStdInput = start.hStdOutput = start.hStdError = theirs[NOWHERE];
    swprintf(line, ARRAYSIZE(line), L"gputally " WORKER_FLAG " %ld %ld %ld",
             HandleToLong(theirs[PAGE]), HandleToLong(theirs[REQUESTS]),
             HandleToLong(theirs[REPLIES]));
    keep_our_streams();
    for (int i = 0; i < HANDLES; i++)
        if (!SetHandleInformation(theirs[i], HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT))
            return false;
    if (platform_own_path(program, NULL) < 0 ||
        !CreateProcessW(program, line, NULL, NULL, TRUE, DETACHED_PROCESS, NULL, NULL, &start,
                        &child))
        return false;
    /* Should this fail, it still ends when it reads the end of its input. */
    AssignProcessToJobObject(own_job(), child.hProcess);
    CloseHandle(child.hThread);
    worker->process = child.hProcess;
    worker->pid = child.dwProcessId;
    return true;
}

/* Makes a pipe. One end goes to the child, and the other is returned as a descriptor, or -1. */
static int open_pipe(HANDLE *theirs, bool we_read)
{
    HANDLE ours = NULL;

    if (!CreatePipe(we_read ? &ours : theirs, we_read ? theirs : &ours, NULL, PIPE_SIZE))
        return -1;

    int fd = _open_osfhandle((intptr_t)ours, _O_BINARY | _O_NOINHERIT);
    if (fd < 0)
        CloseHandle(ours);
    return fd;
}

int worker_start(struct worker *worker, worker_body *serve, size_t page_size, struct error *err)
{
    (void)serve; /* the child is a new run of the program, which calls sampler_serve() */

    HANDLE theirs[HANDLES] = {NULL};

    *worker = (struct worker){.from = -1, .to = -1, .page_size = page_size};
    theirs[NOWHERE] = CreateFileW(L"NUL", GENERIC_READ | GENERIC_WRITE,
                                  FILE_SHARE_READ | FILE_SHARE_WRITE, NULL, OPEN_EXISTING, 0, NULL);
    theirs[PAGE] =
        CreateFileMappingW(INVALID_HANDLE_VALUE, NULL, PAGE_READWRITE, 0, (DWORD)page_size, NULL);

    bool started = theirs[NOWHERE] != INVALID_HANDLE_VALUE && theirs[PAGE] &&
                   (worker->page = MapViewOfFile(theirs[PAGE], FILE_MAP_WRITE, 0, 0, 0)) &&
                   (worker->to = open_pipe(&theirs[REQUESTS], false)) >= 0 &&
                   (worker->from = open_pipe(&theirs[REPLIES], true)) >= 0 && spawn(worker, theirs);
    if (!started) {
        platform_error(err, "cannot start the process that calls the driver");
        worker_release(worker);
    }
    for (int i = 0; i < HANDLES; i++)
        if (theirs[i] && theirs[i] != INVALID_HANDLE_VALUE)
            CloseHandle(theirs[i]);
    return started ? 0 : -1;
}

int worker_send(const struct worker *worker, const void *data, size_t size, const void *end,
                size_t end_size)
{
    return file_write_all(worker->to, data, size) < 0 ? -1
                                                      : file_write_all(worker->to, end, end_size);
}

static ssize_t bytes_waiting(const struct worker *worker)
{
    DWORD count = 0;

    return PeekNamedPipe(handle_of(worker->from), NULL, 0, NULL, &count, NULL) ? (ssize_t)count
                                                                               : -1;
}

ssize_t worker_receive(const struct worker *worker, void *buffer, size_t size)
{
    ssize_t waiting = bytes_waiting(worker);

    return waiting <= 0 ? waiting
                        : _read(worker->from, buffer, (unsigned)min64(waiting, (int64_t)size));
}

/* Nothing can wait on a pipe of this kind. Most answers come within the first nap. */
void worker_wait(const struct worker *worker, usec_t deadline)
{
    for (usec_t nap = MSEC; bytes_waiting(worker) == 0 && clock_boot() < deadline;
         nap = min64(2 * nap, LONGEST_NAP))
        Sleep((DWORD)(nap / MSEC));
}

void worker_hang_up(struct worker *worker)
{
    if (worker->to >= 0)
        _close(worker->to);
    worker->to = -1;
}

void worker_kill(const struct worker *worker)
{
    TerminateProcess(worker->process, 1);
}

void worker_reap(struct worker *worker, usec_t deadline)
{
    WaitForSingleObject(worker->process, (DWORD)(max64(deadline - clock_boot(), 0) / MSEC));
}

void worker_release(struct worker *worker)
{
    worker_hang_up(worker);
    if (worker->from >= 0)
        _close(worker->from);
    if (worker->page)
        UnmapViewOfFile(worker->page);
    if (worker->process)
        CloseHandle(worker->process);
}
