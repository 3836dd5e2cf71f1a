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
    const struct scheduler *found[COUNT_OF(schedulers)];
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(schedulers); i++) {
        const struct scheduler *it = schedulers[i];

        if (it->list && text_equal(config->policy.scheduler, it->name))
            return it;
        if (it->installed && it->installed(config))
            found[count++] = it;
    }
    if (count == 1)
        return found[0];
    if (count == 0)
        error_set(err, "no scheduler's commands are found on this machine");
    else
        error_set(err, "this machine has the commands of both %s and %s", found[0]->name,
                  found[1]->name);
    errno = count ? EEXIST : ENOENT;
    return NULL;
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
