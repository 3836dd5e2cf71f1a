/* Copying an SQLite file as it was at one moment, while its daemon goes on writing. */
#ifndef GPUTALLY_STORE_BACKUP_H
#define GPUTALLY_STORE_BACKUP_H

#include "store/db.h"

/* Opens the file, of any format up to the present one, and fixes the moment. It changes no row. */
struct store *backup_open(const char *path, const struct schema *schema, struct error *err);

/* Writes it to an empty file, and closes the store. Then it checks all of the copy. */
int backup_write(struct store *store, int fd, struct error *err);

#endif
