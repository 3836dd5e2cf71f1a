/* The SQLite engine. */
#ifndef GPUTALLY_STORE_SQLITE_H
#define GPUTALLY_STORE_SQLITE_H

#include <sqlite3.h>

#include "store/db.h"

/* NULL only if memory is short: any other failure sticks to the store. */
struct store *sqlite_connect(const char *path, const struct schema *schema, bool to_write,
                             struct error *err);

/* The file's version, which is 0 if it is empty. A file of another kind, or from a newer release,
 * fails the store. */
int64_t sqlite_identify(struct store *store);
/* Brings it to the present version, in a transaction that db_finish() commits. */
void sqlite_migrate(struct store *store);

struct store *sqlite_open_hub(const char *path, bool to_keep, struct error *err);

#endif
