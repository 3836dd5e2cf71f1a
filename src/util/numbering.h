/* A hash table that numbers keys from 0, in the order in which they come. Zeroed, it is empty. */
#ifndef GPUTALLY_UTIL_NUMBERING_H
#define GPUTALLY_UTIL_NUMBERING_H

#include "util/array.h"

struct numbering {
    ARRAY(char) bytes;  /* of all keys, end to end */
    ARRAY(size_t) ends; /* of each key there; so its count is that of the keys */
    int *places;        /* a key's number plus 1, or 0 */
    size_t room;
};

/* The key's number, which is new if the key is. -1 if memory is short. */
int numbering_add(struct numbering *table, const void *key, size_t size);
/* -1 if it has none. */
int numbering_find(const struct numbering *table, const void *key, size_t size);
/* It lasts until a key is added. */
const char *numbering_key(const struct numbering *table, int number);
void numbering_free(struct numbering *table);

#endif
