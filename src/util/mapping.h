/* Structs to and from JSON objects, by a table that says where each field's value lies. */
#ifndef GPUTALLY_UTIL_MAPPING_H
#define GPUTALLY_UTIL_MAPPING_H

#include <stddef.h>

#include "util/error.h"
#include "util/json.h"

/* With the member's type, and the value of it that null stands for. No number is negative. */
enum mapping_type {
    MAP_TEXT,       /* char[]; empty */
    MAP_FLAG,       /* bool; false, which is written as false */
    MAP_COUNT,      /* int64_t; -1 */
    MAP_NONZERO,    /* int64_t; 0 */
    MAP_MAYBE,      /* int64_t, for true (1) or false (0); -1 */
    MAP_MILLIONTHS, /* int64_t, for a real number such as seconds; -1 */
    MAP_TIME,       /* usec_t, on the wall clock; 0 */
    MAP_OBJECT,     /* bool: whether the `inner` rows, which are of the same struct, are known */
    MAP_OTHER,      /* it is written as null and not read, and the caller sees to it */
};

/* The higher bits of `marks` are the table's own. */
#define MAP_REQUIRED 1

/* A table of them ends with a NULL name. */
struct mapping {
    const char *name;
    enum mapping_type type;
    size_t offset, size;
    unsigned marks;
    int64_t most; /* of a whole number; 0 for no limit */
    const struct mapping *inner;
};

/* A row for a member of the struct that ROW is defined as. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a member's name cannot stand in parentheses. */
#define MAP(field, kind, member, ...)                                                              \
    {                                                                                              \
        .name = field, .type = MAP_##kind, .offset = offsetof(ROW, member),                        \
        .size = sizeof(((ROW *)0)->member), __VA_ARGS__                                            \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* Unless `mark` is 0, the rows that lack it are written as null. */
struct object mapping_write(const struct mapping *rows, const void *from, unsigned mark);
json_t *mapping_json(const struct mapping *rows, const void *from);

/* Checks the type and the range of each field. One that is absent counts as null, and one that has
 * no row is passed over. */
int mapping_read(const struct mapping *rows, const json_t *json, void *to, struct error *err);

/* Sets to null the members whose rows lack the mark `kept`; with 0, all of them. */
void mapping_clear(const struct mapping *rows, void *to, unsigned kept);

#endif
