/* The rows of a ledger as they would be if it had only some of its stretches. A hub asks for that
 * when it has the others, or something newer in their place, from another copy of the ledger. */
#ifndef GPUTALLY_STORE_EXCERPT_H
#define GPUTALLY_STORE_EXCERPT_H

#include <jansson.h>

#include "store/bookmark.h"
#include "store/copied.h"

/* The beginning of a stretch. Its key is 0 for none. */
struct edge {
    struct stretch stretch;
    int64_t change, last_job; /* of the ledger, just before */
    int64_t last_change;      /* while it was recent */
};

struct excerpt {
    struct edge since, until;
    usec_t unknown;
};

/* Returns false if the ledger does not have the stretches that the bookmark names. */
bool excerpt_open(struct store *store, const struct bookmark *bookmark, struct excerpt *excerpt);
/* Cuts a row of that table down to the excerpt. Returns false if it has no place there. */
bool excerpt_cut(struct store *store, const struct excerpt *excerpt, enum copied_table table,
                 json_t *row);

#endif
