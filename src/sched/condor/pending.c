/* The queues of all the schedds in a pool. An owner can set most attributes of a job to any
 * expression, so each is asked for in a form that can only be a number or one word. */
#include "sched/condor/pending.h"

#include <jansson.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "util/text.h"
#include "util/units.h"

#define MOST_GPUS 1000000
/* Working out where a kind of job could run takes two commands. */
#define MATCHING_TIME        (20 * SECOND)
#define MOST_KINDS_OF_A_USER 16

#define WORD(attribute)                                                                            \
    "replaceall(\"[^!-~]\", substr(string(" attribute " ?: \"\"), 0, 120), \"?\")"
#define FLAG(test) "int((" test ") =?= true)"
/* Grid, local and scheduler jobs wait for no slot of this pool. */
#define WANTED                                                                                     \
    "JobStatus != 3 && JobStatus != 4 && !member(JobUniverse, {7, 9, 12}) && "                     \
    "((RequestGPUs > 0) =?= true || (" CONDOR_HELD_BY_US "))"

enum {
    CLUSTER,
    PROC,
    USER,
    STATUS,
    GPUS,
    SUBMIT,
    START,
    KIND,
    OURS,
    LIMITED,
    DEFERRED,
    ACCOUNT,
    HOST,
    CPUS,
    MEMORY,
    DISK,
    RATIONED,
    JUDGED,
    PARALLEL,
    FIELDS
};
enum {
    IDLE = 1,
    RUNNING = 2,
    HELD = 5
};

static const char *const expressions[FIELDS] = {
    [CLUSTER] = "ClusterId",
    [PROC] = "ProcId",
    [USER] = WORD("User"),
    [STATUS] = "int(JobStatus)",
    [GPUS] = "int(RequestGPUs)",
    [SUBMIT] = "int(QDate)",
    [START] = "int(JobCurrentStartDate)",
    [KIND] = "int(AutoClusterId)",
    [OURS] = FLAG(CONDOR_HELD_BY_US),
    [LIMITED] = FLAG("regexp(\"limit|quota|ceiling\", LastRejMatchReason, \"i\")"),
    [DEFERRED] = FLAG("DeferralTime > time() || NextJobStartDelay > 0"),
    [ACCOUNT] = WORD("AccountingGroup"),
    [HOST] = WORD("RemoteHost"),
    /* A startd rounds them up in this way, unless it is told otherwise. */
    [CPUS] = "int(quantize(RequestCpus ?: 1, {1}))",
    [MEMORY] = "int(quantize(RequestMemory ?: 1, {128}))",
    [DISK] = "int(quantize(RequestDisk ?: 1, {1024}) / 1024)",
    [RATIONED] = FLAG("ConcurrencyLimits =!= undefined || ConcurrencyLimitsExpr =!= undefined"),
    [JUDGED] = FLAG("LastRejMatchTime > time() - 600"),
    [PARALLEL] = FLAG("JobUniverse == 11"),
};

/* One user's pending jobs that the schedd takes to be alike. */
struct kind {
    size_t example; /* in the listing */
    bool limited, first_of_user;
    bool judged; /* by the negotiator, lately */
    bool partly;
    const char *hosts;
};

struct reading {
    struct condor_settings settings;
    const char *domain;
    struct listing *listing;
    json_t *index; /* for a schedd, user and autocluster, its place in `kinds` */
    json_t *slots; /* the job in each */
    json_t *users; /* how many kinds each has */
    ARRAY(struct kind) kinds;
    ARRAY(int) kind_of; /* for each job in the listing; -1 for none */
};

/* As on the nodes, a name from another domain keeps that domain. */
static const char *local_name(char *name, const struct reading *reading)
{
    char *at = strrchr(name, '@');

    if (at && strcasecmp(at + 1, reading->domain) == 0)
        *at = '\0';
    return name;
}

/* Returns -1 for a user's kinds past the limit, and when memory is short. */
static int find_kind(struct reading *reading, const struct listed_job *job, const char *autocluster)
{
    char key[3 * JOB_TEXT_SIZE];

    snprintf(key, sizeof(key), "%s %s %s %lld", job->scope, job->user, autocluster,
             (long long)job->gpus);

    const json_t *known = json_object_get(reading->index, key);
    json_int_t before = json_integer_value(json_object_get(reading->users, job->user));
    if (known)
        return (int)json_integer_value(known);
    if (before >= MOST_KINDS_OF_A_USER || array_reserve(&reading->kinds, 1) < 0)
        return -1;
    json_object_set_new(reading->users, job->user, json_integer(before + 1));
    json_object_set_new(reading->index, key, json_integer((json_int_t)reading->kinds.count));
    reading->kinds.at[reading->kinds.count] =
        (struct kind){reading->listing->jobs.count, .first_of_user = !before};
    return (int)reading->kinds.count++;
}

static void read_state(char *const field[], int64_t status, struct listed_job *job)
{
    job->marked = text_equal(field[OURS], "1");
    if (status == HELD) {
        job->state = job->marked ? LISTED_HELD_BY_US : LISTED_HELD;
    } else if (status != IDLE) {
        job->state = status == RUNNING ? LISTED_RUNNING : LISTED_IN_BETWEEN;
        job->start = integer_or(field[START], 1, FOREVER / SECOND, 0) * SECOND;
        job->hosts = strrchr(field[HOST], '@') ? strrchr(field[HOST], '@') + 1 : field[HOST];
    } else if (text_equal(field[DEFERRED], "1")) {
        job->state = LISTED_BLOCKED;
        job->reason = "deferred";
    } else if (integer_or(field[KIND], 0, INT32_MAX, -1) < 0) {
        job->state = LISTED_BLOCKED;
        job->reason = "not yet considered";
    }
}

static void read_demand(char *const field[], struct demand *demand)
{
    *demand = (struct demand){.duration = FOREVER,
                              .rationed = text_equal(field[RATIONED], "1"),
                              .unsure = text_equal(field[PARALLEL], "1")};
    for (int r = RESOURCE_CPUS; r < RESOURCES; r++) {
        int64_t amount = integer_or(field[CPUS + r - RESOURCE_CPUS], 0, RESOURCE_MOST, -1);

        /* It may depend on the slot, as "TARGET.Memory" does. */
        demand->unsure |= amount < 0;
        demand->all.of[r] = demand->least.of[r] = (int)max64(amount, 0);
    }
}

static int take_line(struct reading *reading, const char *schedd, const char *address, char *line,
                     struct error *err)
{
    char *field[FIELDS], id[48];
    size_t count = 0;

    while (line && count < FIELDS)
        field[count++] = strsep(&line, "\t");

    if (count < FIELDS || line || integer_or(field[CLUSTER], 0, INT32_MAX, -1) < 0 ||
        integer_or(field[PROC], 0, INT32_MAX, -1) < 0)
        return error_set(err, "condor_q did not print the fields that it was asked for");
    snprintf(id, sizeof(id), "%s.%s", field[CLUSTER], field[PROC]);

    struct listed_job job = {
        .scope = schedd,
        .server = address,
        .id = id,
        .handle = id,
        .user = local_name(field[USER], reading),
        .account = local_name(field[ACCOUNT], reading),
        .uid = UNKNOWN,
        .gpus = integer_or(field[GPUS], 0, MOST_GPUS, 0),
        .nodes = 1,
        .submit = integer_or(field[SUBMIT], 1, FOREVER / SECOND, 0) * SECOND,
    };
    read_state(field, integer_or(field[STATUS], 1, 9, 0), &job);

    int *kind = array_push(&reading->kind_of);
    if (!kind)
        return error_memory(err);
    *kind = -1;
    if (job.state == LISTED_WAITING || job.state == LISTED_HELD_BY_US) {
        job.hosts = LISTED_NOWHERE;
        *kind = find_kind(reading, &job, field[KIND]);
        read_demand(field, &job.demand);
    }
    if (job.state == LISTED_RUNNING)
        json_object_set_new_nocheck(reading->slots, field[HOST],
                                    json_integer((json_int_t)reading->listing->jobs.count));
    /* The negotiator gives its reason for one job of a kind. */
    if (*kind >= 0 && job.state == LISTED_WAITING && text_equal(field[LIMITED], "1"))
        reading->kinds.at[*kind].limited = true;
    if (*kind >= 0 && text_equal(field[JUDGED], "1"))
        reading->kinds.at[*kind].judged = true;
    return listing_add(reading->listing, &job, err);
}

static int read_schedd(struct reading *reading, const char *name, const char *address,
                       struct error *err)
{
    const char *args[7 + FIELDS + 1] = {"condor_q",    "-addr", address, "-allusers",
                                        "-constraint", WANTED,  "-af:t"};
    char scope[JOB_TEXT_SIZE];
    int status = 0;

    memcpy(args + 7, expressions, sizeof(expressions));
    text_printable(scope, sizeof(scope), name);

    char *text = condor_run_long(&reading->settings, args, err);
    if (!text)
        return error_set(err, "the schedd %s: %s", scope, err ? err->text : "");
    for (char *line, *rest = text; status == 0 && (line = strsep(&rest, "\n"));)
        if (*line)
            status = take_line(reading, scope, address, line, err);
    free(text);
    return status < 0 ? -1 : listing_add_scope(reading->listing, scope, err);
}

static int read_schedds(struct reading *reading, struct error *err)
{
    static const char *const args[] = {"condor_status", "-schedd",   "-af:t",
                                       "Name",          "MyAddress", NULL};
    char *text = condor_run_long(&reading->settings, args, err);
    int status = text ? 0 : -1;

    reading->domain = condor_setting(&reading->settings, "UID_DOMAIN");
    for (char *line, *rest = text; status == 0 && (line = strsep(&rest, "\n"));) {
        const char *name = strsep(&line, "\t");

        if (line && *line == '<')
            status = read_schedd(reading, name, line, err);
        else if (*name)
            status = error_set(err, "condor_status did not print a schedd's name and address");
    }
    free(text);
    if (status == 0 && reading->listing->scopes.count == 0)
        return error_set(err, "the collector knows of no schedd");
    return status;
}

/* Each user's first kind comes before anyone's second, in case time runs out. */
static int match_kinds(struct reading *reading, struct error *err)
{
    int slots = reading->kinds.count ? condor_match_open(&reading->settings, err) : -1;
    usec_t deadline = clock_boot() + MATCHING_TIME;

    if (slots < 0)
        return reading->kinds.count ? -1 : 0;
    for (int pass = 0; pass < 2; pass++)
        ARRAY_FOREACH(kind, &reading->kinds)
            if (kind->first_of_user == (pass == 0) && clock_boot() < deadline)
                kind->hosts = condor_match(&reading->settings, slots,
                                           &reading->listing->jobs.at[kind->example],
                                           reading->listing, &kind->partly);
    close(slots);
    for (size_t i = 0; i < reading->kind_of.count; i++) {
        struct listed_job *job = &reading->listing->jobs.at[i];
        const struct kind *kind =
            reading->kind_of.at[i] < 0 ? NULL : &reading->kinds.at[reading->kind_of.at[i]];

        if (kind && kind->hosts && *kind->hosts)
            job->hosts = kind->hosts;
        /* Only the negotiator knows what is left of a concurrency limit. */
        if (kind)
            job->demand.unsure |= kind->partly || (job->demand.rationed && !kind->judged);
        if (kind && job->state == LISTED_WAITING &&
            (kind->limited || (kind->hosts && !*kind->hosts))) {
            job->state = LISTED_BLOCKED;
            job->reason = kind->limited ? "at a limit" : "no machine meets its requirements";
        }
    }
    if (condor_supply_read(&reading->settings, reading->listing, reading->slots, err) < 0)
        return -1;
    return condor_quotas_apply(&reading->settings, reading->listing, err);
}

int condor_list(const struct config *config, struct listing *listing, struct error *err)
{
    struct reading reading = {
        .listing = listing, .index = json_object(), .slots = json_object(), .users = json_object()};
    int status = -1;

    (void)config;
    listing->time = clock_wall();
    if (!reading.index || !reading.slots || !reading.users)
        error_memory(err);
    else if (condor_settings_read(&reading.settings, NULL, err) == 0 &&
             read_schedds(&reading, err) == 0)
        status = match_kinds(&reading, err);
    listing_sort(listing);
    condor_settings_free(&reading.settings);
    json_decref(reading.index);
    json_decref(reading.slots);
    json_decref(reading.users);
    array_free(&reading.kinds);
    array_free(&reading.kind_of);
    return status;
}
