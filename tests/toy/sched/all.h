/* The table of schedulers, with one more row. */
#include "../../../src/sched/all.h"
SCHEDULER(toy)
