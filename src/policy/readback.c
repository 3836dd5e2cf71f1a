#include "policy/readback.h"

#include <fcntl.h>
#include <linux/major.h>
#include <poll.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "util/array.h"
#include "util/units.h"

#define CHUNK      (256 << 10)
#define DRAIN_TIME (500 * MSEC) /* for a pipe's reader to take what a job is writing just now */
#define FLAGS      (O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

static enum readback failure(void)
{
    return errno == ENOENT || errno == ENOTDIR ? READBACK_NO_FILE
           : errno == EACCES || errno == EPERM ? READBACK_DENIED
                                               : READBACK_FAILED;
}

/* From the end, where a warning usually is. Each chunk overlaps the one that follows it. */
static enum readback search(int fd, off_t size, const char *line)
{
    off_t first = max64(size - ((off_t)READBACK_MIB << 20), 0);
    size_t length = strlen(line);
    char *chunk = malloc(CHUNK + length);
    enum readback result = chunk ? READBACK_ABSENT : READBACK_FAILED;

    for (off_t end = size; result == READBACK_ABSENT && end > first; end -= CHUNK) {
        ssize_t got = pread(fd, chunk, CHUNK + length, max64(end - CHUNK, first));

        if (got < 0)
            result = READBACK_FAILED;
        else if (memmem(chunk, (size_t)got, line, length))
            result = READBACK_READABLE;
    }
    free(chunk);
    return result;
}

/* Opening a device or a FIFO has effects of its own, so look first, and again afterwards. */
enum readback readback_file(const char *path, const char *line)
{
    struct stat st;
    int fd;

    if (stat(path, &st) < 0)
        return failure();
    if (!S_ISREG(st.st_mode))
        return READBACK_DISCARDS;
    if ((fd = open(path, O_RDONLY | FLAGS)) < 0)
        return failure();

    enum readback result = fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) ? READBACK_FAILED
                           : st.st_nlink == 0                         ? READBACK_NO_FILE
                           : *line                                    ? search(fd, st.st_size, line)
                                                                      : READBACK_READABLE;
    close(fd);
    return result;
}

static bool is_drained(int fd)
{
    usec_t give_up = clock_boot() + DRAIN_TIME;
    int left = 1;

    while (ioctl(fd, FIONREAD, &left) == 0 && left > 0 && clock_boot() < give_up)
        usleep(10 * MSEC);
    return left == 0;
}

static bool is_terminal(const struct stat *st)
{
    return S_ISCHR(st->st_mode) &&
           (major(st->st_rdev) == UNIX98_PTY_SLAVE_MAJOR || major(st->st_rdev) == TTY_MAJOR);
}

enum readback readback_stream(const char *path, const char *line)
{
    struct pollfd stream = {.events = POLLOUT};
    struct stat st;

    if (stat(path, &st) < 0)
        return failure();
    if (!S_ISFIFO(st.st_mode) && !is_terminal(&st))
        return readback_file(path, line);
    if ((stream.fd = open(path, O_WRONLY | FLAGS)) < 0)
        return errno == EIO || errno == ENXIO ? READBACK_CLOSED : failure();

    enum readback result = READBACK_READABLE;
    if (poll(&stream, 1, 0) < 0 || (stream.revents & (POLLERR | POLLHUP)))
        result = READBACK_CLOSED;
    else if (*line && S_ISFIFO(st.st_mode) && !is_drained(stream.fd))
        result = READBACK_UNREAD;
    close(stream.fd);
    return result;
}

const char *readback_problem(enum readback result)
{
    static const char *const problems[] = {
        [READBACK_NO_FILE] = "has been deleted, or does not exist on this machine",
        [READBACK_DENIED] = "cannot be read by the job's owner",
        [READBACK_DISCARDS] = "does not keep what is written to it",
        [READBACK_CLOSED] = "has been closed",
        [READBACK_UNREAD] = "is a pipe that nobody reads",
        [READBACK_ABSENT] = "does not contain the warning: it was overwritten, or never written",
    };

    return (size_t)result < COUNT_OF(problems) && problems[result] ? problems[result]
                                                                   : "cannot be read";
}
