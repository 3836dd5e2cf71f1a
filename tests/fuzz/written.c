/* What people write: values on a command line, chain files, the configuration and messages. */
#include "cli/chain.h"
#include "core/series.h"
#include "fuzz.h"
#include "policy/texts.h"
#include "util/config_sections.h"
#include "util/hostlist.h"
#include "util/text.h"
#include "util/units.h"

#define SOME_DAY ((usec_t)1700000000 * SECOND)

struct names {
    char last[HOSTLIST_NAME_SIZE];
    int count;
};

static int keep_name(const char *name, void *arg)
{
    struct names *names = arg;

    CHECK(strlen(name) < sizeof(names->last));
    memcpy(names->last, name, strlen(name) + 1);
    return ++names->count == 50;
}

void fuzz_units(const char *input, size_t size)
{
    struct names names = {"", 0};
    struct error err;
    int64_t value, again;
    struct series series;
    double decimal;
    char text[24];

    (void)size;
    if (hostlist_each(input, keep_name, &names, &err) == 0 && names.count > 0)
        CHECK(hostlist_contains(input, names.last));
    if (integer_parse(input, -5, INT64_MAX, &value, &err) == 0)
        CHECK(value >= -5);
    if (decimal_parse(input, &decimal, &err) == 0)
        CHECK(decimal >= 0);
    if (duration_parse(input, &value, &err) == 0)
        CHECK(value >= 0 && value < FOREVER && *duration_format(value).text);
    if (size_parse(input, &value, &err) == 0)
        CHECK(value >= 0 && *size_format(value).text);
    if (time_parse(input, SOME_DAY, &value, &err) == 0 && value >= 0 && value < 2 * SOME_DAY) {
        CHECK(time_parse(time_format(value).text, SOME_DAY, &again, &err) == 0);
        CHECK(again == clock_floor(value, MSEC));
    }
    series_parse(input, &series);
    CHECK(text_is_printable(text_printable(text, sizeof(text), input)));
    text_copy(text, sizeof(text), input);

    json_t *string = json_string(text);
    CHECK(string);
    json_decref(string);
}

void fuzz_chain(const char *input, size_t size)
{
    static struct chain chain;
    struct error err = {""};

    if (chain_parse(fuzz_copy(input, size), size, "a.chain", &chain, &err) < 0) {
        CHECK(text_after(err.text, "a.chain"));
        return;
    }
    CHECK(chain.count > 0 && chain.count <= CHAIN_MOST_STAGES);
    for (const struct chain_stage *it = chain.stages; it < chain.stages + chain.count; it++) {
        CHECK(strlen(it->name) < CHAIN_NAME_SIZE && strlen(it->command) < CHAIN_COMMAND_SIZE);
        CHECK(it->gpus >= 0 && it->cpus >= 0);
    }
}

/* The times stay in order under any sections, and what a replay sends is read back the same. */
static void check_config(struct config *config)
{
    static struct config_sections copy;
    static char text[65536], again[65536];
    struct policy_settings settings;

    for (int count = 0; count <= config->sections.count && count < 64; count++) {
        sections_policy(config, (UINT64_C(1) << count) - 1, &settings);
        CHECK(settings.idle_warn < settings.idle_stop);
    }
    CHECK(sections_print(&config->sections, text, sizeof(text)));
    if (sections_scan(&copy, text, NULL) == 0)
        CHECK(sections_print(&copy, again, sizeof(again)) && strcmp(text, again) == 0);
    snprintf(text, sizeof(text), ",%s", config->policy.exempt_users);
    if (config_set(config, "policy", "exempt_users", text, NULL) == 0)
        CHECK(strcmp(text + 1, config->policy.exempt_users) == 0);
}

void fuzz_config(const char *input, size_t size)
{
    static struct config config;
    struct error err = {""};

    (void)input;
    (void)size;
    if (config_load(&config, "gputally.conf", &err) < 0)
        CHECK(strstr(err.text, "gputally.conf"));
    else
        check_config(&config);

    struct texts texts;
    texts_load(&texts, "texts");
    for (enum text_name name = 0; name < TEXTS; name++)
        if (texts.own[name])
            free(texts_fill(&texts, name, (const char *[]){"job", "7", "user", "{job}", NULL}));
    texts_free(&texts);
}
