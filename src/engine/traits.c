#include "engine/traits.h"

#include "util/text.h"

#define SCHEDULER(name) extern const struct scheduler_traits name##_traits;
#include "sched/all.h"
#undef SCHEDULER

const struct scheduler_traits *traits_named(const char *scheduler)
{
    static const struct scheduler_traits none, *const all[] = {
#define SCHEDULER(name) &name##_traits,
#include "sched/all.h"
                                               };

    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (text_equal(scheduler, all[i]->name))
            return all[i];
    return &none;
}

void traits_note_presence(struct engine *engine, const char *scheduler)
{
    if (traits_named(scheduler)->assigns_gpus)
        engine->assigning_scheduler = traits_named(scheduler)->name;
}
