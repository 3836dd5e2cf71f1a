/* Making a tar file that only its owner can read, and that has its name only once it is whole. */
#ifndef GPUTALLY_UTIL_TAR_H
#define GPUTALLY_UTIL_TAR_H

#include <stddef.h>
#include <stdint.h>

#include "util/error.h"

/* Each is stored as a plain file of root's, with mode 600. */
struct tar_member {
    const char *name; /* under 100 bytes */
    int fd;           /* the file that has its content; -1 for an empty member */
};

/* An empty file with no name, on the file system that will hold `path`. */
int tar_scratch(const char *path, struct error *err);

/* It never replaces a file. Returns the size once all is on the disk, or -1. */
int64_t tar_create(const char *path, const struct tar_member *members, size_t count,
                   struct error *err);

#endif
