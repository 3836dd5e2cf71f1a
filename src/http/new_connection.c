#include "http/new_connection.h"

#include <event2/event.h>
#include <stdlib.h>

#define SPARES     16
#define SPARE_SIZE 128 /* room for any address as text, and too little for a connection */

static void *spares[SPARES];
static int spare_count;
static bool refusing;

static void *allocate(size_t size)
{
    void *block = refusing ? NULL : malloc(size);

    refusing = false;
    return block || size > SPARE_SIZE || spare_count == 0 ? block : spares[--spare_count];
}

bool new_connection_prepare(void)
{
    /* What libevent has allocated before this came from malloc() too. */
    event_set_mem_functions(allocate, realloc, free);
    while (spare_count < SPARES && (spares[spare_count] = malloc(SPARE_SIZE)))
        spare_count++;
    return spare_count == SPARES;
}

void new_connection_refuse(void)
{
    refusing = true;
}
