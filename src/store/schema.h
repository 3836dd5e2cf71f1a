/* The ledger's format, and bringing any database from one version to the next. */
#ifndef GPUTALLY_STORE_SCHEMA_H
#define GPUTALLY_STORE_SCHEMA_H

#include "store/db.h"

extern const struct schema node_schema, hub_schema;

/* Fails the store if its version is from a newer release. */
void schema_check(struct store *store, int64_t version);

/* Brings the store from version `from`, which is 0 for an empty one, to the present one, within the
 * caller's transaction. The caller records the new version. */
void schema_migrate(struct store *store, int64_t from,
                    void (*run)(struct store *store, const char *sql));

void schema_read_id(struct store *store);

#endif
