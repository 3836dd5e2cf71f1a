/* Each GPU's totals as counters for Prometheus, which takes any fall for a restart from zero and so
 * counts the whole value again.
 *
 * The books do fall: a hold's end is learnt late, a node is wiped. A counter then stands still
 * until the books have passed it, or after a wipe goes on from where it was. It also goes on across
 * a restart, by way of a file. Where that file may be out of date, it begins again from zero. */
#ifndef GPUTALLY_API_COUNTERS_H
#define GPUTALLY_API_COUNTERS_H

#include <jansson.h>

#include "core/ledger.h"

#define COUNTERS_FILE "counters"

/* Nodes send their totals to the hub in this order: add only at the end. */
enum counter {
    COUNTER_COVERED,
    COUNTER_GAP,
    COUNTER_ALLOCATED,
    COUNTER_BUSY,
    COUNTER_JOB_BUSY,
    COUNTER_OUTSIDER_BUSY,
    COUNTER_METERED,
    COUNTER_ENERGY, /* millijoules; the rest are microseconds */
    COUNTERS,
};

struct counters;

/* `folder` is for its file; NULL for none. */
struct counters *counters_create(const char *folder, const char *boot_id);
void counters_destroy(struct counters *counters);

/* {"ledger": id, "gpus": {uuid: [a total for each counter]}}. The ledger must be booked. */
json_t *counters_totals_json(const struct ledger *ledger, const char *ledger_id);

/* A hub takes a node's latest totals, which may be of any shape. A GPU that is new to it is counted
 * from now on. */
void counters_take_json(struct counters *counters, const char *node, json_t *totals);
/* A node takes its own. With `from_birth`, a new GPU is counted from the start of its ledger. */
void counters_take_ledger(struct counters *counters, const char *node, const struct ledger *ledger,
                          const char *ledger_id, bool from_birth);

/* False if we have had no totals for it. What has never been measured is UNKNOWN. */
bool counters_read(const struct counters *counters, const char *node, const char *uuid,
                   int64_t values[COUNTERS]);

/* Must come before the values are shown to anyone. */
void counters_save(struct counters *counters);

#endif
