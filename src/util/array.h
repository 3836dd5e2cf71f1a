/* Growable arrays. A zeroed ARRAY(type) is empty and valid. */
#ifndef GPUTALLY_UTIL_ARRAY_H
#define GPUTALLY_UTIL_ARRAY_H

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(fixed) (sizeof(fixed) / sizeof((fixed)[0]))

#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        __typeof__(type) *at;                                                                      \
        size_t count, room;                                                                        \
    }

/* `item` is declared as a pointer to each element in turn. */
/* NOLINTBEGIN(bugprone-macro-parentheses): this declares `item`. */
#define ARRAY_FOREACH(item, array)                                                                 \
    for (__typeof__ (*(array)->at)(*item) = (array)->at;                                           \
         (item) && (item) < (array)->at + (array)->count; (item)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Makes room for `more` further elements: 0, or -1 when memory is short. */
#define array_reserve(array, more)                                                                 \
    array_grow(&(array)->at, &(array)->room, (array)->count + (more), sizeof(*(array)->at))

/* Appends a zeroed element and returns it, or NULL when memory is short. */
#define array_push(array)                                                                          \
    ((__typeof__((array)->at))array_append(&(array)->at, &(array)->count, &(array)->room,          \
                                           sizeof(*(array)->at)))

/* Appends `value`: 0, or -1 when memory is short. */
#define array_put(array, value)                                                                    \
    (array_reserve(array, 1) < 0 ? -1 : ((array)->at[(array)->count++] = (value), 0))

/* Removes `n` elements from `index` on, keeping the order of the rest. */
#define array_remove(array, index, n)                                                              \
    array_cut((array)->at, &(array)->count, index, n, sizeof(*(array)->at))

#define array_free(array) (free((array)->at), (void)memset((array), 0, sizeof(*(array))))

int array_grow(void *at_address, size_t *room, size_t wanted, size_t size);
void *array_append(void *at_address, size_t *count, size_t *room, size_t size);
void array_cut(void *at, size_t *count, size_t index, size_t n, size_t size);

#endif
