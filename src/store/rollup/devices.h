/* Reading devices for a rollup. */
#ifndef GPUTALLY_STORE_ROLLUP_DEVICES_H
#define GPUTALLY_STORE_ROLLUP_DEVICES_H

#include "core/rollup.h"
#include "store/db.h"

/* Zeroed, it is empty. The first in it stands for any device that is not stored. */
struct device_kinds {
    struct numbering keys;
    ARRAY(struct rollup_kind) list;
    bool differ;
};

/* It also adds the devices' own time, if the rollup wants that. */
void device_kinds_read(struct store *store, struct rollup *rollup, struct device_kinds *kinds);
struct rollup_kind device_kind(const struct device_kinds *kinds, int64_t key);
void device_kinds_free(struct device_kinds *kinds);

#endif
