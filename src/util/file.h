/* Small files and descriptors. Failures leave errno set. */
#ifndef GPUTALLY_UTIL_FILE_H
#define GPUTALLY_UTIL_FILE_H

#include <limits.h>
#include <stddef.h>
#include <sys/types.h>

#include "util/error.h"

/* Reads up to size - 1 bytes and ends them with a NUL. Returns their number, or -1. */
ssize_t file_read(const char *path, char *buffer, size_t size);

/* The whole file as a string to be freed, or NULL if it is longer than `limit` (errno EFBIG).
 * `length` may be NULL. */
char *file_load(const char *path, size_t limit, size_t *length, struct error *err);

int file_write_all(int fd, const void *data, size_t size);

/* Puts a new file in place in one step, and waits for the disk. With FILE_AS_IT_IS for `mode`, the
 * file must exist: a link to it is followed, and it keeps its owner and mode. */
#define FILE_AS_IT_IS 0
int file_replace(const char *path, const char *text, mode_t mode, struct error *err);

/* Like mkdir -p. `mode` is for the last component, and parents get 0755, whatever the umask. */
int file_make_dirs(const char *path, mode_t mode, struct error *err);

/* An empty file with no name, closed on exec; in memory, unless the kernel is older than 3.17. */
int file_anonymous(void);

/* Closes every descriptor from `first` up. */
void file_close_from(int first);

/* `path`, or if that is relative, the same from the root, in `buffer`. */
const char *file_absolute(const char *path, char buffer[PATH_MAX]);

/* The absolute path of the running program. */
int file_own_path(char *path, size_t size);

#endif
