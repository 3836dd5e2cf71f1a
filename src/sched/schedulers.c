#include "sched/schedulers.h"

#include "util/text.h"

#define SCHEDULER(name) extern const struct scheduler name##_queue;
#include "sched/all.h"
#undef SCHEDULER

static const struct scheduler *const schedulers[] = {
#define SCHEDULER(name) &name##_queue,
#include "sched/all.h"
};

const struct scheduler *scheduler_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(schedulers); i++)
        if (schedulers[i]->list && text_equal(name, schedulers[i]->name))
            return schedulers[i];
    return NULL;
}

const struct scheduler *scheduler_of_site(const struct config *config, struct error *err)
{
    const struct scheduler *found = scheduler_find(config->policy.scheduler);

    if (found)
        return found;
    for (size_t i = 0; i < COUNT_OF(schedulers); i++) {
        if (!schedulers[i]->installed || !schedulers[i]->installed(config))
            continue;
        if (found) {
            error_set(err, "this machine has the commands of both %s and %s", found->name,
                      schedulers[i]->name);
            errno = EEXIST;
            return NULL;
        }
        found = schedulers[i];
    }
    if (!found) {
        error_set(err, "no scheduler's commands are found on this machine");
        errno = ENOENT;
    }
    return found;
}

const struct scheduler *scheduler_for_summaries(const struct config *config)
{
    for (size_t i = 0; i < COUNT_OF(schedulers); i++)
        if (schedulers[i]->summarizer && schedulers[i]->summarizer->is_on(config))
            return schedulers[i];
    return NULL;
}

enum job_privacy schedulers_privacy(const struct config *config, const char *in_use,
                                    struct error *why)
{
    enum job_privacy strictest = JOBS_NO_SCHEDULER;

    for (size_t i = 0; i < COUNT_OF(schedulers); i++) {
        const struct scheduler *it = schedulers[i];
        struct error reason = {""};
        enum job_privacy answer = it->privacy
                                      ? it->privacy(config, text_in_list(in_use, it->name), &reason)
                                      : JOBS_NO_SCHEDULER;

        if (answer > strictest) {
            strictest = answer;
            *why = reason;
        }
    }
    return strictest;
}

const char *config_scheduler_name(size_t place)
{
    for (size_t i = 0; i < COUNT_OF(schedulers); i++)
        if (schedulers[i]->list && place-- == 0)
            return schedulers[i]->name;
    return NULL;
}
