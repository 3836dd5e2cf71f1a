#include "core/waste.h"

#include <math.h>

/* Where idle_stop is never, the window is so many times idle_warn, as it is by default. */
#define WARNS_IN_WINDOW 4

const char *waste_name(enum waste waste)
{
    static const char *const names[] = {"", "idle", "low_use", "stalled"};

    return names[waste];
}

usec_t waste_window(const struct policy_settings *settings)
{
    return settings->idle_stop == FOREVER ? WARNS_IN_WINDOW * settings->idle_warn
                                          : settings->idle_stop;
}

double waste_share(const struct policy_settings *settings)
{
    return fmax(settings->warn_below, settings->stop_below);
}

static bool is_below(const struct recent *recent, usec_t span, double share)
{
    return (double)recent_work(recent, span) < share * (double)span;
}

/* A job that has just begun to work still has a low mean. */
bool waste_is_below(const struct policy_settings *settings, const struct recent *recent,
                    usec_t span, double share)
{
    return recent_length(recent) >= span && is_below(recent, span, share) &&
           is_below(recent, min64(settings->idle_warn, MINUTE), share);
}

struct section_match waste_match(const struct job_label *label, const char *model)
{
    return (struct section_match){{[SECTION_MODEL] = model,
                                   [SECTION_PARTITION] = label->partition,
                                   [SECTION_ACCOUNT] = label->account,
                                   [SECTION_QOS] = label->qos}};
}

const struct policy_settings *waste_settings(const struct config *config,
                                             const struct job_label *label, const char *model,
                                             struct policy_settings *room)
{
    struct section_match match = waste_match(label, model);
    uint64_t matching = sections_matching(&config->sections, "policy", &match);

    if (!matching)
        return &config->policy;
    sections_policy(config, matching, room);
    return room;
}

enum waste waste_of(const struct policy_settings *settings, const struct recent *recent,
                    usec_t idle, bool stalled)
{
    if (idle == UNKNOWN)
        return WASTE_NONE;
    if (stalled)
        return WASTE_STALLED;
    if (idle >= settings->idle_warn)
        return WASTE_IDLE;
    return waste_is_below(settings, recent, waste_window(settings), waste_share(settings))
               ? WASTE_LOW_USE
               : WASTE_NONE;
}
