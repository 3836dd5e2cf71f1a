/* A list of names as the configuration keeps it: with commas between the names.
 *
 * "john smith" may be one name or two, and an exemption must not fail on a guess. So each run of
 * its words is in the list, unless the name begins with NAMES_WHOLE. */
#ifndef GPUTALLY_UTIL_NAMES_H
#define GPUTALLY_UTIL_NAMES_H

#include <stdbool.h>
#include <stddef.h>

/* It stands at both ends of such a name. With a comma before it, a list can be read again as if it
 * had been typed. */
#define NAMES_WHOLE '"'

struct name {
    const char *text; /* not ended by a NUL */
    size_t length;
    bool whole;
};

/* Takes the next name, and moves *rest past it. False after the last. */
bool names_next(const char **rest, struct name *name);

/* In any letter case. An empty name is in no list. */
bool names_have(const char *list, const char *name);

#endif
