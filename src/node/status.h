/* The answers about the present: the devices and who is on them, and the daemon itself. */
#ifndef GPUTALLY_NODE_STATUS_H
#define GPUTALLY_NODE_STATUS_H

#include "node/node.h"

/* Fills an empty list with the devices that are `wanted` and their instances, or all for NULL. The
 * caller frees it, even if this fails for want of memory. */
int status_gather(const struct engine *engine, const struct device_list *wanted,
                  gpu_statuses *gpus);
/* The same as JSON. */
json_t *status_gpus_json(const struct engine *engine, const struct device_list *wanted);

struct cost diagnosis_cost(const struct node *node);
int64_t diagnosis_ledger_size(const struct node *node);
json_t *diagnosis_json(struct node *node, bool sees_all);

#endif
