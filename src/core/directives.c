#include "core/directives.h"

#include "util/text.h"

#define SCHEDULER(name) extern const struct directives name##_directives;
#include "sched/all.h"
#undef SCHEDULER

static const struct directives run = {SCHEDULER_RUN,
                                      .forms = {[RESOURCE_GPUS] = {"gputally run --gpus ", ""}}};
static const struct directives reserve = {
    SCHEDULER_RESERVE, .forms = {[RESOURCE_GPUS] = {"gputally reserve --gpus ", ""}}};

const struct directives *directives_of(const struct job *job)
{
    static const struct directives none;
    static const struct directives *const all[] = {
        &run,
        &reserve,
#define SCHEDULER(name) &name##_directives,
#include "sched/all.h"
    };

    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (job_is(job, all[i]->name))
            return all[i];
    return &none;
}

struct directive directive_for(const struct job *job, enum resource resource, int64_t amount)
{
    const struct directive_form *form = &directives_of(job)->forms[resource];
    struct directive directive = {""};

    if (resource == RESOURCE_CPUS && job->label.tasks > 1)
        amount = (amount + job->label.tasks - 1) / job->label.tasks;
    if (form->before)
        text_append(directive.text, sizeof(directive.text), " (`%s%lld%s`)", form->before,
                    (long long)amount, form->after);
    return directive;
}
