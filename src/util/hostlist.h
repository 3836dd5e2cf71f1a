/* Lists with ranges, as schedulers write them: "gpu[001-128,200],login", "/dev/nvidia[0-3]". */
#ifndef GPUTALLY_UTIL_HOSTLIST_H
#define GPUTALLY_UTIL_HOSTLIST_H

#include <stdbool.h>

#include "util/error.h"

#define HOSTLIST_MAX_NAMES       100000
#define HOSTLIST_NAME_SIZE       256
#define HOSTLIST_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789.-_"

/* Calls visit() with each name in order until it returns non-zero. Returns that value, 0 after the
 * last name, or -1 for a malformed list. */
int hostlist_each(const char *list, int (*visit)(const char *name, void *arg), void *arg,
                  struct error *err);

bool hostlist_contains(const char *list, const char *name);

struct host_name {
    char text[HOSTLIST_NAME_SIZE];
};

/* Of "HOST" or "HOST:PORT". */
struct host_name hostlist_host(const char *address);

#endif
