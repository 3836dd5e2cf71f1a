/* The answers about the present: the devices and who is on them, and the daemon itself. */
#ifndef GPUTALLY_NODE_STATUS_H
#define GPUTALLY_NODE_STATUS_H

#include "node/node.h"

json_t *status_json(const struct engine *engine);
/* The `gpus` of that answer: those in the list and their instances, or all for NULL. */
json_t *status_gpus_json(const struct engine *engine, const struct device_list *list);
json_t *diagnosis_json(struct node *node, bool sees_all);

#endif
