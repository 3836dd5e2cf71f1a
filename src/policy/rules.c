#include "policy/rules.h"

static const struct policy_settings *find(struct rules *rules, const struct config *config,
                                          const struct section_match *match)
{
    struct merged_settings added = {.matching =
                                        sections_matching(&config->sections, "policy", match)};

    if (!added.matching)
        return &config->policy;
    ARRAY_FOREACH(merged, &rules->merged)
        if (merged->matching == added.matching)
            return merged->settings;
    if (!(added.settings = malloc(sizeof(*added.settings))) ||
        array_put(&rules->merged, added) < 0) {
        free(added.settings);
        return NULL;
    }
    sections_policy(config, added.matching, added.settings);
    return added.settings;
}

void rules_free(struct rules *rules)
{
    ARRAY_FOREACH(merged, &rules->merged)
        free(merged->settings);
    array_free(&rules->merged);
}

int rules_take_model(struct rules *rules, const struct config *config, struct section_match match,
                     const char *model, const struct policy_settings **settings)
{
    match.of[SECTION_MODEL] = model;

    const struct policy_settings *found = find(rules, config, &match);
    if (!found)
        return -1;
    if (!*settings || found->idle_stop > (*settings)->idle_stop)
        *settings = found;
    return 0;
}

int rules_cap(const struct config *config, const struct section_match *match)
{
    return sections_cap_number(&config->sections,
                               sections_matching(&config->sections, "policy", match));
}

/* The least of a time, over the models that the job could be on. */
static usec_t least_of(const struct config *config, const struct listed_job *job,
                       usec_t (*time_of)(const struct policy_settings *settings))
{
    const struct config_sections *sections = &config->sections;
    struct section_match match = rules_match_of(job), kind = {{[SECTION_MODEL] = job->kind}};
    uint64_t own = sections_matching(sections, "policy", &match);
    uint64_t named = sections_matching(sections, "policy", &kind);
    struct policy_settings settings;

    sections_policy(config, own | named, &settings);

    usec_t least = time_of(&settings);
    for (int i = 0; i < sections->count; i++) {
        if (sections->at[i].kind != SECTION_MODEL)
            continue;
        kind.of[SECTION_MODEL] = sections->at[i].name;

        /* If the scheduler's word for the GPU fits a section, it is that model or a variant. */
        uint64_t possible = sections_matching(sections, "policy", &kind);
        if ((possible & named) != named)
            continue;
        sections_policy(config, own | possible, &settings);
        least = min64(least, time_of(&settings));
    }
    return least;
}

static usec_t notice_of(const struct policy_settings *settings)
{
    return settings->idle_stop == FOREVER ? FOREVER : settings->idle_stop - settings->idle_warn;
}

usec_t rules_least_notice(const struct config *config, const struct listed_job *job)
{
    return least_of(config, job, notice_of);
}

static usec_t snooze_of(const struct policy_settings *settings)
{
    return settings->max_snooze;
}

usec_t rules_least_snooze(const struct config *config, const struct listed_job *job)
{
    return least_of(config, job, snooze_of);
}

static bool limits(const struct gpu_cap *cap)
{
    return cap && (cap->count > 0 || cap->share > 0);
}

bool rules_may_cap(const struct config *config, const struct listed_job *job)
{
    const struct config_sections *sections = &config->sections;
    struct section_match match = rules_match_of(job);
    int own = rules_cap(config, &match);

    for (int i = 0; i < sections->count; i++)
        if (sections->at[i].kind == SECTION_MODEL && limits(section_cap(&sections->at[i])))
            return true;
    return limits(own ? section_cap(&sections->at[own - 1]) : &config->policy.max_gpus_per_user);
}
