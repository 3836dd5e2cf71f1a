#include "util/tar.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "util/array.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/text.h"

#define BLOCK 512

struct header {
    char name[100], mode[8], uid[8], gid[8];
    unsigned char size[12];
    char time[12], checksum[8], type, link[100], magic[8], rest[247];
};

static const char zeros[2 * BLOCK];
static char partial[PATH_MAX + 16]; /* the file's name while it is written */

static int open_partial(const char *path, struct error *err)
{
    snprintf(partial, sizeof(partial), "%s.part-XXXXXX", path);

    int fd = mkostemp(partial, O_CLOEXEC);
    return fd < 0 ? error_errno(err, "cannot make %s", path) : fd;
}

int tar_scratch(const char *path, struct error *err)
{
    int fd = open_partial(path, err);

    if (fd >= 0)
        unlink(partial);
    return fd;
}

/* In GNU's form, where the size is in base 256: in octal it would have to be under 8 GiB. */
static int write_header(int to, const char *name, uint64_t size)
{
    struct header header = {.mode = "0000600",
                            .uid = "0000000",
                            .gid = "0000000",
                            .size = {0x80},
                            .type = '0',
                            .magic = "ustar  "};
    unsigned sum = 0;

    TEXT_COPY(header.name, name);
    for (size_t i = 0; i < sizeof(size); i++)
        header.size[sizeof(header.size) - 1 - i] = (unsigned char)(size >> 8 * i);
    snprintf(header.time, sizeof(header.time), "%011o", (unsigned)time(NULL));
    memset(header.checksum, ' ', sizeof(header.checksum));
    for (size_t i = 0; i < BLOCK; i++)
        sum += ((const unsigned char *)&header)[i];
    snprintf(header.checksum, sizeof(header.checksum), "%06o", sum & 0777777);
    return file_write_all(to, &header, BLOCK);
}

static int write_member(int to, const struct tar_member *member)
{
    struct stat st = {0};
    char chunk[65536];

    if ((member->fd >= 0 && fstat(member->fd, &st) < 0) ||
        write_header(to, member->name, (uint64_t)st.st_size) < 0)
        return -1;
    for (off_t at = 0, got; at < st.st_size; at += got) {
        errno = EIO; /* for a file that ends too soon */
        got = pread(member->fd, chunk, (size_t)min64(sizeof(chunk), st.st_size - at), at);
        if (got <= 0 || file_write_all(to, chunk, (size_t)got) < 0)
            return -1;
    }
    return file_write_all(to, zeros, (size_t)(-st.st_size & (BLOCK - 1)));
}

/* NFS can do this only by a link, and some other file systems only by renaming. glibc has
 * renameat2() only from 2.28. */
static int name_without_replacing(const char *path)
{
    int result = link(partial, path);

#ifdef SYS_renameat2
    const unsigned no_replace = 1;

    if (result < 0 && errno != EEXIST)
        result = (int)syscall(SYS_renameat2, AT_FDCWD, partial, AT_FDCWD, path, no_replace);
#endif
    return result;
}

static int give_name(const char *path)
{
    char folder[PATH_MAX];

    if (name_without_replacing(path) < 0)
        return -1;
    TEXT_COPY(folder, path);

    /* Not every folder can be read or synced, and the file is whole either way. */
    int fd = open(dirname(folder), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
    return 0;
}

static void on_signal(int number)
{
    unlink(partial);
    signal(number, SIG_DFL);
    raise(number);
}

int64_t tar_create(const char *path, const struct tar_member *members, size_t count,
                   struct error *err)
{
    static const int endings[] = {SIGHUP, SIGINT, SIGTERM};
    int fd = open_partial(path, err);
    int64_t size = -1;
    size_t done = 0;

    if (fd < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (signal(endings[i], on_signal) == SIG_IGN)
            signal(endings[i], SIG_IGN);
    while (done < count && write_member(fd, &members[done]) == 0)
        done++;
    if (done == count && file_write_all(fd, zeros, sizeof(zeros)) == 0 && fsync(fd) == 0)
        size = lseek(fd, 0, SEEK_CUR);
    if (size < 0 || give_name(path) < 0)
        size = error_errno(err, "cannot write %s", path);
    close(fd);
    unlink(partial);
    return size;
}
