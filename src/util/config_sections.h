/* Sections such as [policy partition debug], whose keys override those of the plain section for
 * the jobs that they match. docs/admins/policy.md says which wins. */
#ifndef GPUTALLY_UTIL_CONFIG_SECTIONS_H
#define GPUTALLY_UTIL_CONFIG_SECTIONS_H

#include "util/config.h"

/* What sections are matched against, by enum section_kind. NULL or empty matches none. The
 * partition may be a list with commas, of which any one may match. */
struct section_match {
    const char *of[SECTION_KINDS];
};

/* Whether a section's model is a part of the text, with its numbers whole: A10 is not in A100. */
bool section_model_is_in(const char *text, const char *model);

/* A bit for each section that matches, by its place. `base` is a plain section, as "policy". */
uint64_t sections_matching(const struct config_sections *sections, const char *base,
                           const struct section_match *match);

/* [policy], overridden by those sections. Its idle_stop is always longer than its idle_warn. */
void sections_policy(const struct config *config, uint64_t matching, struct policy_settings *out);

/* What an hour of a whole GPU of that model costs, or CONFIG_NO_PRICE. Multiply it by billed time.
 * `model` is a device's name, and may be NULL. */
double sections_gpu_price(const struct config *config, const char *model);

/* The shortest idle_warn that any job can have; and the longest idle_warn or idle_stop, short of
 * never. They may be a little wider than the truth. */
struct idle_times {
    usec_t shortest, longest;
    bool stops; /* some idle_stop is not `never` */
};
struct idle_times sections_idle_times(const struct config *config);

/* The number (its place plus 1) of the one that wins among those of `matching` that set
 * max_gpus_per_user; or 0. */
int sections_cap_number(const struct config_sections *sections, uint64_t matching);
/* NULL if the section does not set it. */
const struct gpu_cap *section_cap(const struct config_section *section);

/* Whether its keys override those of that plain section. */
bool section_is_under(const struct config_section *section, const char *base);
/* "partition", and so on. */
const char *section_kind_name(enum section_kind kind);
/* As in "policy partition debug". */
struct section_title {
    char text[CONFIG_NAME_SIZE + 32];
};
struct section_title section_title(const struct config_section *section);

/* ---- For whoever reads settings ---- */

/* Whether the text between a line's brackets is more than one word. */
bool section_is_named(const char *title);
/* Finds the section of that title, or adds it. */
struct config_section *sections_open(struct config_sections *sections, const char *title,
                                     struct error *err);
int section_set(struct config_section *section, const char *name, const char *value,
                struct error *err);

/* Those of [policy] as one text, for a request: a line for each [title], and for each key=value.
 * Returns false if it does not fit. */
bool sections_print(const struct config_sections *sections, char *out, size_t size);
/* Replaces the sections with those of such a text. */
int sections_scan(struct config_sections *sections, const char *text, struct error *err);

#endif
