/* Whether the names in the configuration's lists and sections exist. One that does not is valid,
 * and does nothing: an exemption with a slip in it protects nobody. */
#include <ctype.h>
#include <grp.h>
#include <strings.h>

#include "cli/client.h"
#include "cli/schedulers.h"
#include "cli/table.h"
#include "engine/devices.h"
#include "sched/schedulers.h"
#include "util/config_sections.h"
#include "util/field.h"
#include "util/names.h"
#include "util/text.h"
#include "util/units.h"

#define LOOKUP_WAIT (5 * SECOND)

enum sort {
    SORT_USER = SECTION_KINDS,
    SORT_GROUP,
    SORTS,
};

/* What there is of one sort, or of one enum section_kind. */
struct source {
    bool asked;
    char *lines;      /* a name in each; NULL for users and groups, which are looked up singly */
    struct error why; /* it cannot be learnt, if this is not empty */
    char *booked;     /* then those that jobs in the books have had, or NULL */
    char unchecked[512];
};

struct checker {
    const struct doctor *doctor;
    const struct config *config;
    struct source sources[SORTS];
    int found, missing;
};

static const char *sort_name(int sort)
{
    return sort == SORT_USER ? "user" : sort == SORT_GROUP ? "group" : section_kind_name(sort);
}

/* That field of each row; NULL if there is no row. */
static char *lines_of(const json_t *rows, const char *field)
{
    size_t count = json_array_size(rows), size = 0;
    char *lines = NULL;
    FILE *out = count ? open_memstream(&lines, &size) : NULL;

    if (!out)
        return NULL;
    for (size_t i = 0; i < count; i++)
        fprintf(out, "%s\n", field_text(json_array_get(rows, i), field));
    fclose(out);
    return lines;
}

static char *ask_books(const struct doctor *doctor, const char *key)
{
    struct endpoint daemon = {.path = doctor->cli->socket};
    char target[64];
    json_t *report;

    snprintf(target, sizeof(target), "/api/v1/report?by=%s", key);
    doctor_begin_step(doctor);
    client_ask(doctor->hub ? &doctor->hub_server : &daemon, target, NULL, CLIENT_TIMEOUT, &report,
               NULL);

    char *lines = lines_of(json_object_get(report, "rows"), key);
    json_decref(report);
    return lines;
}

/* Whether the file is also that of a hub on another machine, which can check more. */
static bool is_shared(const struct checker *checker)
{
    const struct doctor *doctor = checker->doctor;

    return !doctor->hub_config &&
           (doctor->hub_server.hub || field_is(doctor->health, "hub_has_asked") ||
            scheduler_find(checker->config->policy.scheduler));
}

/* A file that is shared by a cluster's machines names models that this one lacks. */
static char *ask_models(const struct checker *checker, struct error *err)
{
    const struct doctor *doctor = checker->doctor;
    json_t *status = NULL;
    char *lines = NULL;

    if (doctor->hub_status)
        status = json_incref(doctor->hub_status);
    else if (doctor->hub || is_shared(checker))
        error_set(err, "only the hub knows all of the cluster's GPUs");
    else
        client_request(doctor->cli->socket, "/api/v1/status", NULL, CLIENT_TIMEOUT, &status, err);
    if (status && !(lines = lines_of(json_object_get(status, "gpus"), "name")))
        error_set(err, "no GPU is seen");
    json_decref(status);
    return lines;
}

static char *ask_scheduler(const struct config *config, enum section_kind kind, struct error *err)
{
    for (const struct scheduler_cli *const *it = cli_schedulers; *it; it++)
        if ((*it)->names && text_equal((*it)->name, config->policy.scheduler))
            return (*it)->names(config, kind, err);
    error_set(err, "no scheduler is set under [policy]");
    return NULL;
}

static bool has_line(const char *lines, const char *name)
{
    size_t length = strlen(name);

    for (const char *at = lines; (at = strcasestr(at, name)); at++)
        if ((at == lines || at[-1] == '\n') && (at[length] == '\n' || !at[length]))
            return true;
    return false;
}

/* A name service also finds "alice" by her uid or as "alice@example.org", and policy does not. */
static bool user_exists(struct source *source, const char *name, bool by_name)
{
    struct error why;
    struct user user;
    char lower[CONFIG_NAMES_SIZE];

    TEXT_COPY(lower, name);
    for (char *c = lower; by_name && *c; c++)
        *c = (char)tolower((unsigned char)*c);
    if (user_find(name, LOOKUP_WAIT, &user, &why) == 0 ||
        (errno == ENOENT && !text_equal(lower, name) &&
         user_find(lower, LOOKUP_WAIT, &user, &why) == 0))
        return !by_name || strcasecmp(user.name, name) == 0;
    if (errno != ENOENT)
        source->why = why;
    return !by_name && !name[strspn(name, DIGITS)];
}

/* True as well if that cannot be learnt. */
static bool exists(struct checker *checker, int sort, const char *name, bool by_name)
{
    struct source *source = &checker->sources[sort];
    bool found = false;

    doctor_begin_step(checker->doctor);
    if (sort < SECTION_KINDS && !source->asked) {
        struct error why = {"out of memory"};

        source->asked = true;
        source->lines = sort == SECTION_MODEL ? ask_models(checker, &why)
                                              : ask_scheduler(checker->config, sort, &why);
        if (!source->lines)
            source->why = why;
        if (!source->lines && sort != SECTION_MODEL)
            source->booked = ask_books(checker->doctor, sort_name(sort));
    }
    if (source->booked)
        found = has_line(source->booked, name);
    else if (source->lines)
        found = sort == SECTION_MODEL ? section_model_is_in(source->lines, name)
                                      : has_line(source->lines, name);
    else if (sort == SORT_GROUP)
        found = !name[strspn(name, DIGITS)] || getgrnam(name);
    else if (sort == SORT_USER && !*source->why.text)
        found = user_exists(source, name, by_name);
    if (*source->why.text && !found)
        text_append(source->unchecked, sizeof(source->unchecked), "%s%s",
                    *source->unchecked ? ", " : "", name);
    checker->found += found;
    return found || *source->why.text;
}

static void say_missing(struct checker *checker, const char *where, int sort, const char *name)
{
    const char *lines = checker->sources[sort].lines;

    checker->missing++;
    if (sort == SECTION_MODEL)
        doctor_say(checker->doctor, LEVEL_FAULT, "unknown_name",
                   "%s has no effect: no GPU has '%s' in its name", where, name);
    else if (lines && !*lines)
        doctor_say(checker->doctor, LEVEL_FAULT, "unknown_name",
                   "%s has no effect for '%s': with this scheduler, a job has no %s", where, name,
                   sort_name(sort));
    else
        doctor_say(checker->doctor, LEVEL_FAULT, "unknown_name",
                   "%s has no effect for '%s': no such %s is known here", where, name,
                   sort_name(sort));
    doctor_fix(checker->doctor, "Correct or remove the name in %s, and reload the daemon.",
               checker->config->path);
}

/* Words with spaces between them are one name if there is such a one, and else several. */
static void check_list(struct checker *checker, const char *key, int sort, const char *list,
                       bool by_name)
{
    char text[CONFIG_NAMES_SIZE], *rest = NULL;
    struct name name;

    while (names_next(&list, &name)) {
        snprintf(text, sizeof(text), "%.*s", (int)name.length, name.text);
        if (exists(checker, sort, text, by_name))
            continue;

        char missing[CONFIG_NAMES_SIZE] = "";
        const char *between = name.whole || sort == SORT_GROUP || !strchr(text, ' ') ? "" : " ";
        for (char *word = strtok_r(text, between, &rest); word;
             word = strtok_r(NULL, between, &rest))
            if (!*between || !exists(checker, sort, word, by_name))
                text_append(missing, sizeof(missing), "%s%s", *missing ? " " : "", word);
        if (*missing)
            say_missing(checker, key, sort, missing);
    }
}

static bool has_gpu_called(const json_t *gpus, const char *word)
{
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        const json_t *gpu = json_array_get(gpus, i), *place = json_object_get(gpu, "instance");
        struct device device = {.index = (int)field_integer(gpu, "index"),
                                .instance = json_is_integer(place) ? (int)json_integer_value(place)
                                                                   : UNKNOWN};

        TEXT_COPY(device.uuid, field_text(gpu, "uuid"));
        TEXT_COPY(device.parent, field_text(gpu, "parent_uuid"));
        if (device_is_called(&device, word))
            return true;
    }
    return false;
}

/* In a file that nodes share, it may name another node's GPU. */
static void check_excluded(const struct doctor *doctor)
{
    const struct config *config = &doctor->cli->config;
    bool alone = !doctor->hub_server.hub && !field_is(doctor->health, "hub_has_asked");
    char list[CONFIG_TEXT_SIZE], *rest = NULL;
    json_t *status = NULL;

    TEXT_COPY(list, config->leases.exclude_gpus);
    if (*list && doctor->health)
        client_request(doctor->cli->socket, "/api/v1/status", NULL, CLIENT_TIMEOUT, &status, NULL);

    const json_t *gpus = json_object_get(status, "gpus");
    for (char *word = strtok_r(list, ", \t", &rest); word && json_array_size(gpus) > 0;
         word = strtok_r(NULL, ", \t", &rest)) {
        if (has_gpu_called(gpus, word))
            continue;
        doctor_say(doctor, alone ? LEVEL_FAULT : LEVEL_WARNING, "unknown_name",
                   "exclude_gpus has no effect for '%s': this node has no such GPU", word);
        doctor_fix(doctor, "Correct it in %s. `gputally --local status --json` lists the GPUs.",
                   config->path);
    }
    json_decref(status);
}

/* For a file that gives some model its own price. */
static void check_prices(const struct checker *checker)
{
    char *rest = checker->sources[SECTION_MODEL].lines, missing[1024] = "";

    for (const char *model; (model = strsep(&rest, "\n"));)
        if (*model && sections_gpu_price(checker->config, model) == CONFIG_NO_PRICE &&
            !strstr(missing, model))
            text_append(missing, sizeof(missing), "%s%s", *missing ? ", " : "", model);
    if (!*missing)
        return;
    doctor_say(checker->doctor, LEVEL_FAULT, "no_price",
               "some GPU models have a price, but these have none, so their cost is unknown: %s",
               missing);
    doctor_fix(checker->doctor, "Set gpu_hour under [prices], which applies to all other models.");
}

static void say_unchecked(const struct checker *checker, int sort)
{
    const struct source *source = &checker->sources[sort];

    doctor_say(checker->doctor, is_shared(checker) ? LEVEL_NOTE : LEVEL_UNCHECKED,
               "names_unchecked", "these %s names cannot be checked: %s (%s%s)", sort_name(sort),
               source->unchecked, source->why.text,
               source->booked ? "; and no job so far has had them" : "");
    doctor_fix(checker->doctor, is_shared(checker) ? "Run doctor as root on the hub's machine."
                                                   : "Check their spelling yourself.");
}

void doctor_check_names(const struct doctor *doctor)
{
    static struct config usual;
    const struct config *config = doctor->hub_config ? doctor->hub_config : &doctor->cli->config;
    const struct policy_settings *policy = &config->policy;
    struct checker checker = {doctor, .config = config};
    bool has_prices = false;

    config_defaults(&usual);
    check_list(&checker, "exempt_users", SORT_USER, policy->exempt_users, true);
    check_list(&checker, "exempt_accounts", SECTION_ACCOUNT, policy->exempt_accounts, true);
    check_list(&checker, "exempt_partitions", SECTION_PARTITION, policy->exempt_partitions, true);
    check_list(&checker, "exempt_qos", SECTION_QOS, policy->exempt_qos, true);
    check_list(&checker, "admin_group", SORT_GROUP, config->privacy.admin_group, false);
    if (doctor->driver && !text_equal(config->node.scheduler_users, usual.node.scheduler_users))
        check_list(&checker, "scheduler_users", SORT_USER, config->node.scheduler_users, false);
    for (int i = 0; i < config->sections.count; i++) {
        const struct config_section *section = &config->sections.at[i];
        char where[sizeof(struct section_title) + 2];

        snprintf(where, sizeof(where), "[%s]", section_title(section).text);
        if (!exists(&checker, section->kind, section->name, true))
            say_missing(&checker, where, section->kind, section->name);
        has_prices |= section_is_under(section, "prices");
    }
    if (has_prices)
        check_prices(&checker);
    for (int sort = 0; sort < SORTS; sort++) {
        if (*checker.sources[sort].unchecked)
            say_unchecked(&checker, sort);
        free(checker.sources[sort].lines);
        free(checker.sources[sort].booked);
    }
    check_excluded(doctor);
    if (checker.found && !checker.missing)
        doctor_say(doctor, LEVEL_OK, "names", "%s in the configuration checked, and found",
                   table_count(checker.found, "name").text);
}
