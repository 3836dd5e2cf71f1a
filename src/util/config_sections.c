#include "util/config_sections.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "util/array.h"
#include "util/config_keys.h"
#include "util/text.h"
#include "util/units.h"

#define POLICY_KEYS                                                                                \
    "idle_warn, idle_stop, warn_below, stop_below, stop_stalled, stop_partly_used, "               \
    "stop_cpu_busy, checkpoint_grace, max_snooze, max_gpus_per_user"

/* The sections that there can be. A key's value must fit in a struct config_override. */
static const struct form {
    const char *base;
    enum section_kind kind;
    const char *keys;
} forms[] = {
    {"policy", SECTION_PARTITION, POLICY_KEYS}, {"policy", SECTION_QOS, POLICY_KEYS},
    {"policy", SECTION_ACCOUNT, POLICY_KEYS},   {"policy", SECTION_MODEL, POLICY_KEYS},
    {"prices", SECTION_MODEL, "gpu_hour"},
};

_Static_assert(CONFIG_MOST_SECTIONS <= 64, "a set of sections is a uint64_t");

const char *section_kind_name(enum section_kind kind)
{
    static const char *const names[SECTION_KINDS] = {"model", "partition", "account", "qos"};

    return names[kind];
}

struct section_title section_title(const struct config_section *section)
{
    struct section_title title;

    snprintf(title.text, sizeof(title.text), "%s %s %s", forms[section->form].base,
             section_kind_name(section->kind), section->name);
    return title;
}

bool section_is_under(const struct config_section *section, const char *base)
{
    return text_equal(forms[section->form].base, base);
}

/* ---- Matching ---- */

static bool cuts_number(const char *text, const char *at)
{
    return at > text && isdigit((unsigned char)at[-1]) && isdigit((unsigned char)*at);
}

/* A name may be cut short, as MI300X to MI300, but a GH200 is no H200. */
static bool begins_name(const char *text, const char *at)
{
    return at == text || !isalpha((unsigned char)at[-1]) || !isalpha((unsigned char)*at);
}

bool section_model_is_in(const char *text, const char *model)
{
    for (const char *at = text; *at && (at = strcasestr(at, model)); at++)
        if (begins_name(text, at) && !cuts_number(text, at) &&
            !cuts_number(text, at + strlen(model)))
            return true;
    return false;
}

static bool matches(const struct config_section *section, const char *text)
{
    if (section->kind == SECTION_MODEL)
        return section_model_is_in(text, section->name);
    return strcasecmp(text, section->name) == 0 ||
           (section->kind == SECTION_PARTITION && text_in_list_any_case(text, section->name));
}

uint64_t sections_matching(const struct config_sections *sections, const char *base,
                           const struct section_match *match)
{
    uint64_t matching = 0;

    for (int i = 0; i < sections->count; i++) {
        const struct config_section *section = &sections->at[i];

        if (matches(section, text_or_empty(match->of[section->kind])) &&
            section_is_under(section, base))
            matching |= UINT64_C(1) << i;
    }
    return matching;
}

/* Of two models the longer text says more. Between equals, the later in the file wins. */
static size_t rank(const struct config_section *section)
{
    return section->kind == SECTION_MODEL ? strlen(section->name)
                                          : (size_t)section->kind * CONFIG_NAME_SIZE;
}

/* Takes the section that wins over no other out of the set, which must not be empty. */
static const struct config_section *take_weakest(const struct config_sections *sections,
                                                 uint64_t *set)
{
    int weakest = __builtin_ctzll(*set);

    for (int i = 0; i < sections->count; i++)
        if ((*set >> i & 1) && rank(&sections->at[i]) < rank(&sections->at[weakest]))
            weakest = i;
    *set &= ~(UINT64_C(1) << weakest);
    return &sections->at[weakest];
}

/* `offset` is a key's, in struct config. */
static const struct config_override *find_override(const struct config_section *section,
                                                   size_t offset)
{
    for (int i = 0; i < section->count; i++)
        if (config_key_at(section->overrides[i].key)->offset == offset)
            return &section->overrides[i];
    return NULL;
}

#define FIND_OVERRIDE(section, member) find_override(section, offsetof(struct config, member))

/* `values` is a copy of the part of struct config that begins at `offset`. */
static void apply(const struct config_section *section, void *values, size_t offset)
{
    for (int i = 0; i < section->count; i++) {
        const struct config_key *key = config_key_at(section->overrides[i].key);

        memcpy((char *)values + key->offset - offset, &section->overrides[i].value, key->size);
    }
}

void sections_policy(const struct config *config, uint64_t matching, struct policy_settings *out)
{
    bool stop_wins = false;

    *out = config->policy;
    if (!matching)
        return;
    while (matching) {
        const struct config_section *section = take_weakest(&config->sections, &matching);

        apply(section, out, offsetof(struct config, policy));
        stop_wins = FIND_OVERRIDE(section, policy.idle_stop) ||
                    (stop_wins && !FIND_OVERRIDE(section, policy.idle_warn));
    }
    if (out->idle_stop > out->idle_warn)
        return;
    /* The two times come from different sections, and that of the weaker gives way. */
    if (stop_wins)
        out->idle_warn = out->idle_stop / 2;
    else
        out->idle_stop = 2 * out->idle_warn;
}

double sections_gpu_price(const struct config *config, const char *model)
{
    const struct section_match match = {{[SECTION_MODEL] = model}};
    uint64_t matching = sections_matching(&config->sections, "prices", &match);
    struct prices prices = config->prices;

    while (matching)
        apply(take_weakest(&config->sections, &matching), &prices, offsetof(struct config, prices));
    return prices.gpu_hour;
}

struct idle_times sections_idle_times(const struct config *config)
{
    struct idle_times times = {.shortest = FOREVER};
    struct policy_settings settings;

    for (int i = -1; i < config->sections.count; i++) {
        if (i >= 0 && !section_is_under(&config->sections.at[i], "policy"))
            continue;
        sections_policy(config, i < 0 ? 0 : UINT64_C(1) << i, &settings);
        times.shortest = min64(times.shortest, settings.idle_warn);
        times.longest = max64(times.longest, settings.idle_warn);
        if (settings.idle_stop != FOREVER) {
            times.stops = true;
            times.shortest = min64(times.shortest, i < 0 ? FOREVER : settings.idle_stop / 2);
            times.longest = max64(times.longest, settings.idle_stop);
        }
    }
    return times;
}

const struct gpu_cap *section_cap(const struct config_section *section)
{
    const struct config_override *found = FIND_OVERRIDE(section, policy.max_gpus_per_user);

    return found ? &found->value.cap : NULL;
}

int sections_cap_number(const struct config_sections *sections, uint64_t matching)
{
    int number = 0;

    while (matching) {
        const struct config_section *section = take_weakest(sections, &matching);

        if (section_cap(section))
            number = (int)(section - sections->at) + 1;
    }
    return number;
}

/* ---- Reading ---- */

#define BLANKS " \t"

/* What follows `word` and the blanks after it, if the text begins with that whole word. */
static const char *after_word(const char *text, const char *word)
{
    size_t length = strlen(word);

    if (strncasecmp(text, word, length) != 0 || !strchr(BLANKS, text[length]))
        return NULL;
    return text + length + strspn(text + length, BLANKS);
}

bool section_is_named(const char *title)
{
    return strpbrk(title, BLANKS) != NULL;
}

static const struct form *find_form(const char *title, const char **name, struct error *err)
{
    char known[256] = "";

    for (const struct form *form = forms; form < forms + COUNT_OF(forms); form++) {
        const char *kind = section_kind_name(form->kind), *rest = after_word(title, form->base);

        if (rest && (*name = after_word(rest, kind)))
            return form;
        text_append(known, sizeof(known), "%s[%s %s NAME]", *known ? ", " : "", form->base, kind);
    }
    error_set(err, "unknown section [%.64s]; those with a name are %s", title, known);
    return NULL;
}

static int read_name(struct config_section *section, const char *text, struct error *err)
{
    const char *kind = section_kind_name(section->kind);
    size_t length = strlen(text);
    bool quoted = length >= 2 && strchr("\"'", *text) && text[length - 1] == *text;

    length -= quoted ? 2 : 0;
    if (length == 0)
        return error_set(err, "the section names no %s", kind);
    if (length >= sizeof(section->name))
        return error_set(err, "the %s's name is longer than the limit of %zu bytes", kind,
                         sizeof(section->name) - 1);
    memcpy(section->name, text + quoted, length);
    if (strpbrk(section->name, ",;|"))
        return error_set(err, "a section names one %s; give each a section of its own", kind);
    if (!quoted && section->kind != SECTION_MODEL && strpbrk(text, BLANKS))
        return error_set(err, "a section names one %s; if '%s' is one name, put it in quotes", kind,
                         text);
    return config_check_name(section->name, quoted || section->kind == SECTION_MODEL, err);
}

struct config_section *sections_open(struct config_sections *sections, const char *title,
                                     struct error *err)
{
    const char *name;
    const struct form *form = find_form(title, &name, err);
    struct config_section opened = {0};

    if (!form)
        return NULL;
    opened.form = (int)(form - forms);
    opened.kind = form->kind;
    if (read_name(&opened, name, err) < 0)
        return NULL;
    for (struct config_section *it = sections->at; it < sections->at + sections->count; it++)
        if (it->form == opened.form && strcasecmp(it->name, opened.name) == 0)
            return it;
    if (sections->count == CONFIG_MOST_SECTIONS) {
        error_set(err, "there can be at most %d sections with a name", CONFIG_MOST_SECTIONS);
        return NULL;
    }
    sections->at[sections->count] = opened;
    return &sections->at[sections->count++];
}

static int check(const struct config_section *section, struct error *err)
{
    const struct config_override *warn = FIND_OVERRIDE(section, policy.idle_warn);
    const struct config_override *stop = FIND_OVERRIDE(section, policy.idle_stop);
    const struct gpu_cap *cap = section_cap(section);

    if (warn && stop && stop->value.time <= warn->value.time)
        return error_set(err, "idle_stop (%s) must be longer than idle_warn (%s), or never",
                         duration_format(stop->value.time).text,
                         duration_format(warn->value.time).text);
    if (cap && cap->share > 0 && section->kind == SECTION_PARTITION)
        return error_set(err, "max_gpus_per_user: give a number, since it is not known how many "
                              "GPUs a partition has");
    return 0;
}

int section_set(struct config_section *section, const char *name, const char *value,
                struct error *err)
{
    const struct form *form = &forms[section->form];
    const struct config_key *key = config_key_find(form->base, name, err);
    struct error why;

    if (!key)
        return -1;
    if (!text_in_list(form->keys, key->name) || section->count == CONFIG_MOST_OVERRIDES)
        return error_set(err, "'%s' belongs under [%s]; [%s] takes only %s", key->name, form->base,
                         section_title(section).text, form->keys);

    if (find_override(section, key->offset))
        return error_set(err, "'%s' is already set in [%s]", key->name,
                         section_title(section).text);

    struct config_override *added = &section->overrides[section->count];
    added->key = (size_t)(key - config_key_at(0));
    if (key->parse(value, &added->value, &why) < 0)
        return error_set(err, "%s: %s", key->name, why.text);
    section->count++;
    return check(section, err);
}

/* ---- In a request ---- */

static void print_value(const struct config_override *override, char *out, size_t size)
{
    config_parse_fn *parse = config_key_at(override->key)->parse;
    const struct gpu_cap *cap = &override->value.cap;

    if (parse == config_parse_switch)
        text_append(out, size, "%s", override->value.on ? "yes" : "no");
    else if (parse == config_parse_cap && cap->count)
        text_append(out, size, "%lld", (long long)cap->count);
    else if (parse == config_parse_cap && cap->share <= 0)
        text_append(out, size, "none");
    else if (parse == config_parse_cap || parse == config_parse_percent_or_none)
        text_append(out, size, "%.6f%%",
                    100 * (parse == config_parse_cap ? cap->share : override->value.number));
    else if (override->value.time == FOREVER)
        text_append(out, size, "never");
    else
        text_append(out, size, "%lldms", (long long)(override->value.time / MSEC));
}

bool sections_print(const struct config_sections *sections, char *out, size_t size)
{
    *out = '\0';
    for (const struct config_section *it = sections->at; it < sections->at + sections->count;
         it++) {
        if (!section_is_under(it, "policy"))
            continue;
        text_append(out, size, "[policy %s \"%s\"]\n", section_kind_name(it->kind), it->name);
        for (int i = 0; i < it->count; i++) {
            text_append(out, size, "%s=", config_key_at(it->overrides[i].key)->name);
            print_value(&it->overrides[i], out, size);
            text_append(out, size, "\n");
        }
    }
    return strlen(out) + 1 < size;
}

int sections_scan(struct config_sections *sections, const char *text, struct error *err)
{
    struct config_section *section = NULL;
    char line[2 * CONFIG_NAME_SIZE];

    memset(sections, 0, sizeof(*sections));
    while (*(text += strspn(text, "\r\n"))) {
        size_t length = strcspn(text, "\r\n");

        if (length >= sizeof(line))
            return error_set(err, "a line is longer than the limit of %zu bytes", sizeof(line) - 1);
        snprintf(line, sizeof(line), "%.*s", (int)length, text);
        text += length;

        char *value = strchr(line, '=');
        if (*line == '[' && line[length - 1] == ']') {
            line[length - 1] = '\0';
            if (!(section = sections_open(sections, text_trim(line + 1), err)))
                return -1;
        } else if (section && value) {
            *value++ = '\0';
            if (section_set(section, text_trim(line), text_trim(value), err) < 0)
                return -1;
        } else {
            return error_set(err, "'%.64s' is not a section with a name, or a key=value in one",
                             line);
        }
    }
    return 0;
}
