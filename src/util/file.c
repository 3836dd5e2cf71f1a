#include "util/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t file_read(const char *path, char *buffer, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    size_t used = 0;
    ssize_t got = 1;

    buffer[0] = '\0';
    if (fd < 0)
        return -1;
    while (used < size - 1 && got != 0) {
        got = read(fd, buffer + used, size - 1 - used);
        if (got < 0 && errno != EINTR)
            break;
        used += got > 0 ? (size_t)got : 0;
    }
    int saved = errno;
    close(fd);
    errno = saved;
    buffer[used] = '\0';
    return got < 0 ? -1 : (ssize_t)used;
}

char *file_load(const char *path, size_t limit, size_t *length, struct error *err)
{
    char *text = malloc(limit + 2);
    ssize_t got = text ? file_read(path, text, limit + 2) : -1;

    if (got >= 0 && (size_t)got <= limit) {
        if (length)
            *length = (size_t)got;
        return text;
    }
    int saved = got < 0 ? errno : EFBIG;
    if (got < 0)
        error_errno(err, "cannot read %s", path);
    else
        error_set(err, "%s is larger than the limit of %zu bytes", path, limit);
    free(text);
    errno = saved;
    return NULL;
}

int file_write_all(int fd, const void *data, size_t size)
{
    const char *next = data;

    while (size > 0) {
        ssize_t written = write(fd, next, size);

        if (written < 0 && errno != EINTR)
            return -1;
        if (written > 0) {
            next += written;
            size -= (size_t)written;
        }
    }
    return 0;
}

static int make_dir(const char *path, mode_t mode)
{
    struct stat st;

    if (mkdir(path, mode) == 0)
        return chmod(path, mode);
    int saved = errno;
    if (stat(path, &st) == 0 && S_ISDIR(st.st_mode))
        return 0;
    errno = saved == EEXIST ? ENOTDIR : saved;
    return -1;
}

int file_make_dirs(const char *path, mode_t mode, struct error *err)
{
    char part[PATH_MAX];

    if (!*path || snprintf(part, sizeof(part), "%s", path) >= (int)sizeof(part))
        return error_set(err, "'%.64s' is not a valid name for a folder", path);
    for (char *slash = strchr(part + 1, '/'); slash && slash[1]; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (make_dir(part, 0755) < 0)
            return error_errno(err, "cannot make the folder %s", part);
        *slash = '/';
    }
    return make_dir(path, mode) < 0 ? error_errno(err, "cannot make the folder %s", path) : 0;
}

/* glibc has memfd_create() only from 2.27. */
int file_anonymous(void)
{
    char path[] = "/tmp/gputally.XXXXXX";
    int fd;

#ifdef SYS_memfd_create
    const unsigned close_on_exec = 1;

    if ((fd = (int)syscall(SYS_memfd_create, "gputally", close_on_exec)) >= 0 || errno != ENOSYS)
        return fd;
#endif
    if ((fd = mkostemp(path, O_CLOEXEC)) >= 0)
        unlink(path);
    return fd;
}

void file_close_from(int first)
{
    DIR *dir = opendir("/proc/self/fd");
    const struct dirent *entry;

    if (!dir) {
        for (int fd = first; fd < 1024; fd++)
            close(fd);
        return;
    }
    while ((entry = readdir(dir))) {
        long fd = strtol(entry->d_name, NULL, 10);

        if (entry->d_name[0] != '.' && fd >= first && fd != dirfd(dir))
            close((int)fd);
    }
    closedir(dir);
}

int file_own_path(char *path, size_t size)
{
    ssize_t length = readlink("/proc/self/exe", path, size - 1);

    if (length < 0)
        return -1;
    path[length] = '\0';
    return 0;
}

const char *file_absolute(const char *path, char buffer[PATH_MAX])
{
    size_t used = *path && *path != '/' && getcwd(buffer, PATH_MAX) ? strlen(buffer) : 0;

    if (used == 0 ||
        snprintf(buffer + used, PATH_MAX - used, "/%s", path) >= (int)(PATH_MAX - used))
        return path;
    return buffer;
}
