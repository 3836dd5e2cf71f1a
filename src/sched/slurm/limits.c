/* The controller tests most limits only once it has found nodes for a job, so a job's reason does
 * not show them. All that could apply must hold here, even one that a QOS overrides. */
#include <stdio.h>

#include "sched/slurm/site.h"
#include "util/json.h"
#include "util/text.h"

#define KEY_SIZE   512
#define MOST_DEPTH 32 /* of accounts */

enum {
    SHARED = 1,  /* by jobs that run */
    MINUTES = 2, /* times the job's time limit */
    EACH_NODE = 4,
    AT_LEAST = 8,
};

/* By how a key begins. The first that fits is taken, and -1 is for limits on submitting. */
static const struct {
    const char *key;
    int rule;
} rules[] = {
    {"GrpJobsAccrue", -1},
    {"MaxJobsAccrue", -1},
    {"GrpJobs", SHARED},
    {"MaxJobs", SHARED},
    {"GrpWall", SHARED | MINUTES},
    {"MaxWall", MINUTES},
    {"GrpTRESMins", SHARED | MINUTES},
    {"GrpTRESRunMins", SHARED | MINUTES},
    {"MaxTRESRunMins", SHARED | MINUTES},
    {"MaxTRESMins", MINUTES},
    {"MaxTRESPJ", 0},
    {"MaxTRESPN", EACH_NODE},
    {"MinTRES", AT_LEAST},
    {"GrpTRES", SHARED},
    {"MaxTRES", SHARED},
};

static int rule_of(const char *word)
{
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (text_after(word, rules[i].key))
            return rules[i].rule;
    return -1;
}

/* A record that is being read. */
struct holder {
    struct slurm_limits *limits;
    char key[KEY_SIZE];
    int first;
};

/* "N(3)" is no limit, and "8(3)" is 8, of which 3 are used. */
static int take_limit(struct holder *holder, const char *resource, const char *figures, int rule)
{
    struct slurm_limit limit = {resource, rule, .next = holder->first};
    const char *used = strchr(figures, '(');

    if (!strspn(figures, DIGITS))
        return 0;
    limit.most = strtod(figures, NULL);
    limit.used = used ? strtod(used + 1, NULL) : 0;
    holder->first = (int)holder->limits->all.count;
    return array_put(&holder->limits->all, limit);
}

/* The minutes that running jobs have yet to use count toward GrpTRESMins as well. */
static void add_promised(struct holder *holder, const char *resource, const char *figures)
{
    const char *used = strchr(figures, '(');

    for (int i = holder->first; used && i >= 0; i = holder->limits->all.at[i].next) {
        struct slurm_limit *limit = &holder->limits->all.at[i];

        if (limit->rule & MINUTES && text_equal(limit->resource, resource))
            limit->used += strtod(used + 1, NULL);
    }
}

/* "MaxJobs=7(1)", or "GrpTRES=cpu=N(7),gres/gpu=20(4)". */
static int take_word(struct holder *holder, char *word)
{
    int rule = rule_of(word), result = 0;
    const char *key = strsep(&word, "=");

    if (rule < 0 || !word)
        return 0;
    if (!strstr(key, "TRES"))
        return take_limit(holder, "", word, rule);
    for (char *item; result == 0 && (item = strsep(&word, ","));) {
        const char *resource = strsep(&item, "=");

        if (item && text_equal(key, "GrpTRESRunMins"))
            add_promised(holder, resource, item);
        result = item ? take_limit(holder, resource, item, rule) : 0;
    }
    return result;
}

static int close_holder(struct holder *holder)
{
    int first = holder->first;

    holder->first = -1;
    return json_object_set_new_nocheck(holder->limits->holders, holder->key, json_integer(first));
}

/* What is in the brackets of "ada(1001)", or else all of it. */
static const char *number_in(char *name)
{
    char *open = strchr(name, '(');

    name[strcspn(name, ")")] = '\0';
    return open ? open + 1 : name;
}

/* An account's own Max limits are only defaults, which its users' records repeat. */
static int take_association(struct slurm_limits *limits, struct slurm_record *record)
{
    const char *account = slurm_show_value(record, "Account");
    const char *user = number_in((char *)slurm_show_value(record, "UserName"));
    const char *parent = slurm_show_value(record, "ParentAccount");
    struct holder holder = {limits, .first = -1};
    int result = 0;

    snprintf(holder.key, KEY_SIZE, "%s %s %s", account, user,
             slurm_show_value(record, "Partition"));
    if (!*user && *parent)
        result = json_object_set_new_nocheck(limits->parents, account,
                                             json_stringn_nocheck(parent, strcspn(parent, "(")));
    for (size_t i = 0; result == 0 && i < record->count; i++)
        if (*user || text_after(record->words[i], "Grp"))
            result = take_word(&holder, (char *)record->words[i]);
    return result < 0 ? -1 : close_holder(&holder);
}

/* The QOS's own limits are followed by "lab={MaxJobsPA=...}" and "ada(1001)={MaxJobsPU=...}". */
static int take_qos(struct slurm_limits *limits, char *line)
{
    struct holder holder = {limits, .first = -1};
    char *name = strsep(&line, " ") + strlen("QOS=");
    int result = 0;

    name[strcspn(name, "(")] = '\0';
    snprintf(holder.key, KEY_SIZE, "qos/%s", name);
    for (char *word; result == 0 && (word = strsep(&line, " "));) {
        char *brace = strstr(word, "={");

        if (brace) {
            *brace = '\0';
            result = close_holder(&holder);
            snprintf(holder.key, KEY_SIZE, "qos/%s/%s/%s", name,
                     strstr(brace + 1, "PU=") ? "user" : "account", number_in(word));
            word = brace + 2;
        }
        result |= take_word(&holder, word);
    }
    return result < 0 ? -1 : close_holder(&holder);
}

int slurm_limits_ask(struct slurm_limits *limits, const struct config *config, struct error *err)
{
    struct slurm_record record;

    if (!(limits->text = slurm_show(config, "assoc_mgr", "flags=assoc,qos", err)))
        return -1;

    bool good = (limits->holders = json_object()) && (limits->parents = json_object());
    for (char *line, *rest = limits->text; good && (line = strsep(&rest, "\n"));) {
        if (text_after(line, "QOS="))
            good = take_qos(limits, line) == 0;
        else if (slurm_show_next(&line, "ClusterName=", &record))
            good = take_association(limits, &record) == 0;
    }
    return good ? 0 : error_memory(err);
}

void slurm_limits_free(struct slurm_limits *limits)
{
    free(limits->text);
    json_decref(limits->holders);
    json_decref(limits->parents);
    array_free(&limits->all);
}

static double asked(const struct slurm_charge *charge, const char *resource)
{
    char name[SLURM_KIND_SIZE + 32];

    snprintf(name, sizeof(name), "%s=", resource);
    return strtod(slurm_tres_value(charge->tres, name).text, NULL);
}

static double amount_of(const struct slurm_charge *charge, const char *resource)
{
    const char *kind = text_after(resource, "gres/gpu:");

    if (!*resource)
        return 1;
    if (text_equal(resource, "cpu") || text_equal(resource, "mem"))
        return (double)(*resource == 'c' ? charge->cpus : charge->memory);
    if (text_equal(resource, "node"))
        return (double)charge->nodes;
    /* A job that names no kind may be given any. */
    if (text_equal(resource, "gres/gpu") || (kind && !*charge->job->kind))
        return (double)charge->gpus;
    if (text_equal(resource, "billing") && asked(charge, "cpu") > 0)
        return asked(charge, resource) * (double)charge->cpus / asked(charge, "cpu");
    return asked(charge, resource);
}

static enum slurm_leave check_limit(const struct slurm_limit *limit,
                                    const struct slurm_charge *charge)
{
    double amount = amount_of(charge, limit->resource);

    if (limit->rule & AT_LEAST)
        return amount < limit->most ? LEAVE_DOUBTFUL : LEAVE_FREE;
    if (amount <= 0)
        return LEAVE_FREE;
    if (limit->rule & MINUTES)
        amount *= clock_seconds(min64(charge->job->demand.duration, 365 * DAY)) / 60;
    if (limit->rule & EACH_NODE)
        amount /= (double)charge->nodes;
    return limit->used + amount > limit->most ? LEAVE_DOUBTFUL
           : limit->rule & SHARED             ? LEAVE_RATIONED
                                              : LEAVE_FREE;
}

/* Raises *leave by the limits of that holder. Returns whether there is such a one. */
PRINTF_LIKE(4, 5)
static bool check(const struct slurm_limits *limits, const struct slurm_charge *charge,
                  enum slurm_leave *leave, const char *format, ...)
{
    char key[KEY_SIZE];
    va_list args;

    va_start(args, format);
    vsnprintf(key, sizeof(key), format, args);
    va_end(args);

    const json_t *first = json_object_get(limits->holders, key);
    for (json_int_t i = first ? json_integer_value(first) : -1; i >= 0; i = limits->all.at[i].next)
        *leave = (enum slurm_leave)max64(*leave, check_limit(&limits->all.at[i], charge));
    return first != NULL;
}

enum slurm_leave slurm_limits_check(const struct slurm_limits *limits,
                                    const struct slurm_charge *charge)
{
    const char *qos[] = {charge->job->qos, charge->partition_qos}, *account = charge->job->account;
    long long uid = charge->job->uid;
    enum slurm_leave leave = LEAVE_FREE;
    bool shown = check(limits, charge, &leave, "%s %lld %s", account, uid, charge->partition) ||
                 check(limits, charge, &leave, "%s %lld ", account, uid);

    for (size_t i = 0; i < COUNT_OF(qos); i++)
        shown &= !*qos[i] || (check(limits, charge, &leave, "qos/%s", qos[i]) &&
                              check(limits, charge, &leave, "qos/%s/user/%lld", qos[i], uid) &&
                              check(limits, charge, &leave, "qos/%s/account/%s", qos[i], account));
    for (int depth = 0; account && depth < MOST_DEPTH; depth++) {
        shown &= check(limits, charge, &leave, "%s  ", account);
        account = json_string_value(json_object_get(limits->parents, account));
    }
    return shown ? leave : LEAVE_DOUBTFUL;
}
