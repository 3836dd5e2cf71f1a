#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"

int file_replace(const char *path, const char *text, mode_t mode, struct error *err)
{
    char real[PATH_MAX], temporary[PATH_MAX + 16];
    bool keeps = mode == FILE_AS_IT_IS;
    const char *target = keeps && realpath(path, real) ? real : path, *slash = strrchr(target, '/');
    struct stat old = {.st_mode = mode};

    if (keeps && stat(target, &old) < 0)
        return error_errno(err, "cannot write %s", path);
    /* Hidden, so that no pattern for that folder's files matches it meanwhile. */
    snprintf(temporary, sizeof(temporary), "%.*s.new.XXXXXX", slash ? (int)(slash - target) + 1 : 0,
             target);

    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "cannot write %s", path);

    bool written = file_write_all(fd, text, strlen(text)) == 0 &&
                   (!keeps || fchown(fd, old.st_uid, old.st_gid) == 0) &&
                   fchmod(fd, old.st_mode & 07777) == 0 && fsync(fd) == 0;
    if (close(fd) == 0 && written && rename(temporary, target) == 0)
        return 0;
    error_errno(err, "cannot write %s", path);
    unlink(temporary);
    return -1;
}
