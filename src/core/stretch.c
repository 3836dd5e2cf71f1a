#include "core/stretch.h"

#include "core/ledger.h"

usec_t stretch_downtime(const struct stretch *stretch)
{
    return stretch->cause == STRETCH_BOOT ? min64(max64(stretch_leap(stretch), 0), LONGEST_DOWNTIME)
                                          : 0;
}

struct stretch *stretch_find(const struct ledger *ledger, int64_t key)
{
    for (size_t i = ledger->stretches.count; i-- > 0;)
        if (ledger->stretches.at[i].key == key)
            return &ledger->stretches.at[i];
    return NULL;
}

struct stretch *stretch_present(const struct ledger *ledger)
{
    return ledger->stretches.count > 0 ? &ledger->stretches.at[ledger->stretches.count - 1] : NULL;
}

int64_t stretch_portion_at(const struct ledger *ledger, usec_t from)
{
    const struct stretch *present = stretch_present(ledger);

    return present ? portion_of(present->key, from < present->began ? PORTION_OUTAGE : PORTION_OWN)
                   : 0;
}

usec_t stretch_wall_at(const struct ledger *ledger, usec_t time)
{
    usec_t skew = ledger->skew;

    for (size_t i = ledger->stretches.count; i-- > 1 && time < ledger->stretches.at[i].from;)
        skew = ledger->stretches.at[i - 1].skew;
    return time + skew;
}

void stretch_expire(struct ledger *ledger, usec_t before)
{
    size_t gone = 0;

    /* The last that is not recent stays, for its clock. */
    while (gone + 1 < ledger->stretches.count && !ledger->stretches.at[gone].dirty &&
           !ledger->stretches.at[gone + 1].recent)
        gone++;
    if (gone > 0)
        array_remove(&ledger->stretches, 0, gone);
    ARRAY_FOREACH(stretch, &ledger->stretches) {
        /* Its rows must have moved before what they were is forgotten. */
        if (stretch->recent && stretch->began <= before && !stretch->dirty) {
            stretch->recent = 0;
            stretch->dirty = true;
        }
    }
}
