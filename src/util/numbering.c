#include "util/numbering.h"

#include <stdint.h>

static size_t start_of(const struct numbering *table, int number)
{
    return number > 0 ? table->ends.at[number - 1] : 0;
}

const char *numbering_key(const struct numbering *table, int number)
{
    return table->bytes.at + start_of(table, number);
}

static size_t size_of(const struct numbering *table, int number)
{
    return table->ends.at[number] - start_of(table, number);
}

static uint64_t mix(uint64_t bits)
{
    bits *= 0x9e3779b97f4a7c15;
    return bits ^ bits >> 32;
}

/* A word at a time: most keys are a few integers, and a report looks up millions. */
static uint64_t hash_of(const char *key, size_t size)
{
    uint64_t hash = size, word;

    for (; size >= sizeof(word); key += sizeof(word), size -= sizeof(word)) {
        memcpy(&word, key, sizeof(word));
        hash = mix(hash ^ word);
    }
    for (word = 0; size > 0; size--)
        word = word << 8 | (unsigned char)*key++;
    return mix(hash ^ word);
}

/* Where the key is, or else the free place for it. */
static int *place_of(const struct numbering *table, const void *key, size_t size)
{
    for (size_t i = (size_t)hash_of(key, size);; i++) {
        int *place = &table->places[i & (table->room - 1)];

        if (!*place || (size_of(table, *place - 1) == size &&
                        memcmp(numbering_key(table, *place - 1), key, size) == 0))
            return place;
    }
}

int numbering_find(const struct numbering *table, const void *key, size_t size)
{
    return table->room ? *place_of(table, key, size) - 1 : -1;
}

static int widen(struct numbering *table)
{
    size_t room = table->room ? 2 * table->room : 64;
    int *places = calloc(room, sizeof(*places));

    if (!places)
        return -1;
    free(table->places);
    table->places = places;
    table->room = room;
    for (int number = 0; number < (int)table->ends.count; number++)
        *place_of(table, numbering_key(table, number), size_of(table, number)) = number + 1;
    return 0;
}

int numbering_add(struct numbering *table, const void *key, size_t size)
{
    if (2 * table->ends.count >= table->room && widen(table) < 0)
        return -1;

    int *place = place_of(table, key, size);
    if (*place)
        return *place - 1;
    if (array_reserve(&table->bytes, size + 1) < 0 ||
        array_put(&table->ends, table->bytes.count + size) < 0)
        return -1;
    memcpy(table->bytes.at + table->bytes.count, key, size);
    table->bytes.count += size;
    return (*place = (int)table->ends.count) - 1;
}

void numbering_free(struct numbering *table)
{
    array_free(&table->bytes);
    array_free(&table->ends);
    free(table->places);
    *table = (struct numbering){0};
}
