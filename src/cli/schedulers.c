#include "cli/schedulers.h"

#define SCHEDULER(name) extern const struct scheduler_cli name##_cli;
#include "sched/all.h"
#undef SCHEDULER

const struct scheduler_cli *const cli_schedulers[] = {
#define SCHEDULER(name) &name##_cli,
#include "sched/all.h"
    NULL,
};
_Static_assert(COUNT_OF(cli_schedulers) - 1 <= CLI_MOST_SCHEDULERS, "too many schedulers");
