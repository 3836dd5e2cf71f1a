/* A request for a lease, as it is posted to the daemon. */
#ifndef GPUTALLY_API_ORDER_H
#define GPUTALLY_API_ORDER_H

#include "sched/facts.h"

void order_init(struct order *order, enum order_kind kind);
json_t *order_to_json(const struct order *order);
int order_from_json(const json_t *json, struct order *order, struct error *err);

#endif
