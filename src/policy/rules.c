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

static usec_t notice_under(const struct config *config, uint64_t matching)
{
    struct policy_settings settings;

    sections_policy(config, matching, &settings);
    return settings.idle_stop == FOREVER ? FOREVER : settings.idle_stop - settings.idle_warn;
}

usec_t rules_least_notice(const struct config *config, const struct listed_job *job)
{
    const struct config_sections *sections = &config->sections;
    struct section_match match = rules_match_of(job);

    match.of[SECTION_MODEL] = job->kind;

    uint64_t certain = sections_matching(sections, "policy", &match);
    usec_t least = notice_under(config, certain);
    /* Where the scheduler's word for the GPU fits a section, that is the model, or a variant is. */
    bool named = sections_matching(sections, "policy",
                                   &(struct section_match){{[SECTION_MODEL] = job->kind}}) != 0;
    for (int i = 0; i < sections->count; i++) {
        if (!section_is_under(&sections->at[i], "policy"))
            continue;
        match.of[SECTION_MODEL] = sections->at[i].name;

        uint64_t possible = sections_matching(sections, "policy", &match);
        if (sections->at[i].kind == SECTION_MODEL && (!named || (possible & certain) == certain))
            least = min64(least, notice_under(config, possible));
    }
    return least;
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
