/* Whether the names in the configuration's lists and sections exist. One that does not is valid,
 * and does nothing: an exemption with a slip in it protects nobody. */
#include <ctype.h>
#include <grp.h>
#include <strings.h>

#include "cli/client.h"
#include "cli/schedulers.h"
#include "cli/table.h"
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

static char *lines_of_models(const json_t *gpus, struct error *err)
{
    size_t count = json_array_size(gpus), size = 0;
    char *lines = NULL;
    FILE *out = count ? open_memstream(&lines, &size) : NULL;

    if (!out) {
        error_set(err, "no GPU is seen");
        return NULL;
    }
    for (size_t i = 0; i < count; i++)
        fprintf(out, "%s\n", field_text(json_array_get(gpus, i), "name"));
    fclose(out);
    return lines;
}

/* A file that is shared by a cluster's machines names models that this one lacks. */
static char *ask_models(const struct checker *checker, struct error *err)
{
    const struct doctor *doctor = checker->doctor;
    json_t *status = NULL;
    char *lines = NULL;

    if (doctor->hub)
        client_ask(&doctor->hub_server, "/api/v1/status", NULL, CLIENT_TIMEOUT, &status, err);
    else if (doctor->hub_server.hub || scheduler_find(checker->config->policy.scheduler))
        error_set(err, "only the hub knows all of the cluster's GPUs");
    else
        client_request(doctor->cli->socket, "/api/v1/status", NULL, CLIENT_TIMEOUT, &status, err);
    if (status)
        lines = lines_of_models(json_object_get(status, "gpus"), err);
    json_decref(status);
    return lines;
}

static char *ask_scheduler(const struct config *config, enum section_kind kind, struct error *err)
{
    for (const struct scheduler_cli *const *it = cli_schedulers; *it; it++)
        if ((*it)->names && text_equal((*it)->name, config->policy.scheduler))
            return (*it)->names(config, kind, err);
    error_set(err, "[policy] names no scheduler that could be asked");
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
    }
    if (source->lines)
        found = sort == SECTION_MODEL ? strcasestr(source->lines, name) != NULL
                                      : has_line(source->lines, name);
    else if (sort == SORT_GROUP)
        found = !name[strspn(name, DIGITS)] || getgrnam(name);
    else if (sort == SORT_USER && !*source->why.text)
        found = user_exists(source, name, by_name);
    if (*source->why.text)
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
        doctor_say(checker->doctor, LEVEL_WARNING, "unknown_name",
                   "%s has no effect: no GPU has '%s' in its name", where, name);
    else if (lines && !*lines)
        doctor_say(checker->doctor, LEVEL_WARNING, "unknown_name",
                   "%s has no effect for '%s': with this scheduler, a job has no %s", where, name,
                   sort_name(sort));
    else
        doctor_say(checker->doctor, LEVEL_WARNING, "unknown_name",
                   "%s has no effect for '%s': no such %s is known here", where, name,
                   sort_name(sort));
    doctor_fix(checker->doctor, "Correct the name in %s, or remove it, and reload.",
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

void doctor_check_names(const struct doctor *doctor)
{
    static struct config usual;
    const struct config *config = &doctor->cli->config;
    const struct policy_settings *policy = &config->policy;
    struct checker checker = {doctor, .config = config};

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
    }
    for (struct source *source = checker.sources; source < checker.sources + SORTS; source++) {
        if (*source->unchecked)
            doctor_say(
                doctor, LEVEL_NOTE, "names_unchecked", "these %s names cannot be checked: %s (%s)",
                sort_name((int)(source - checker.sources)), source->unchecked, source->why.text);
        free(source->lines);
    }
    if (checker.found && !checker.missing)
        doctor_say(doctor, LEVEL_OK, "names", "%s of the configuration's lists and sections found",
                   table_count(checker.found, "name").text);
}
