/* The PostgreSQL engine, for a hub. A store whose connection has failed must be opened anew. */
#ifndef GPUTALLY_STORE_HUB_POSTGRES_H
#define GPUTALLY_STORE_HUB_POSTGRES_H

#include "store/db.h"

#define POSTGRES_PATIENCE (20 * SECOND)

extern const struct sql_engine postgres_engine;

/* A failure sticks to the store. */
void postgres_connect(struct store *store, const char *url);

/* `to_keep` makes or migrates the tables, and shuts out any other hub. */
struct store *postgres_open(const char *url, bool to_keep, struct error *err);

/* A statement fails if the server takes longer than this to answer. */
void postgres_set_patience(struct store *store, usec_t patience);

#endif
