/* The table that owner/schedulers.h declares. */
#include "owner/schedulers.h"

#include "util/text.h"

#define SCHEDULER(name) extern const struct scheduler_owners name##_owners;
#include "sched/all.h"
#undef SCHEDULER

const struct scheduler_owners *const owner_schedulers[] = {
#define SCHEDULER(name) &name##_owners,
#include "sched/all.h"
    NULL,
};

const struct scheduler_owners *owner_scheduler(const char *name)
{
    static const struct scheduler_owners none;

    for (size_t i = 0; owner_schedulers[i]; i++)
        if (text_equal(name, owner_schedulers[i]->name))
            return owner_schedulers[i];
    return &none;
}
