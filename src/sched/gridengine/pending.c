/* Grid Engine's queue. qstat escapes '<' in users' text, so every tag is its own. */

#include <stdio.h>

#include "sched/gridengine/job.h"
#include "sched/schedulers.h"
#include "util/command.h"
#include "util/text.h"
#include "util/units.h"

#define MOST 1e6

struct value {
    char text[JOB_TEXT_SIZE];
};

char *gridengine_ask(const char *const argv[], usec_t timeout, struct error *err)
{
    static const char *const env[] = {"SGE_SINGLE_LINE=1", NULL};
    struct command_result result;

    if (command_run(argv, env, timeout, LISTING_OUTPUT_LIMIT, &result, err) < 0)
        return NULL;
    if (result.status == 0)
        return result.out;
    error_set(err, "%s failed with status %d: %.200s", argv[0], result.status,
              *result.errors ? result.errors : text_trim(result.out));
    free(result.out);
    return NULL;
}

/* The text of the first element whose tag begins so; empty if there is none. */
static struct value element(const char *xml, const char *tag)
{
    const char *found = strstr(xml, tag);
    struct value value = {""};

    if (found && (found = strchr(found, '>')))
        snprintf(value.text, sizeof(value.text), "%.*s", (int)strcspn(found + 1, "<"), found + 1);
    return value;
}

static usec_t time_in(const char *xml, const char *tag)
{
    usec_t time;

    return time_parse(element(xml, tag).text, 0, &time, NULL) == 0 ? max64(time, 0) : 0;
}

/* A dependency shows as a hold. */
static enum listed_state state_of(const char *letters)
{
    if (!strchr(letters, 'q'))
        return text_in_list("r Rr hr", letters) ? LISTED_RUNNING : LISTED_IN_BETWEEN;
    if (strchr(letters, 'h'))
        return LISTED_HELD;
    return strchr(letters, 'E') ? LISTED_BLOCKED : LISTED_WAITING;
}

static int take_job(const char *xml, bool per_slot, struct listing *listing, struct error *err)
{
    struct value id = element(xml, "<JB_job_number>"), task = element(xml, "<tasks>");
    struct value user = element(xml, "<JB_owner>"), state = element(xml, "<state>");
    struct value queue = element(xml, "<hard_req_queue>");
    double gpus, slots;

    if (!*id.text || !*user.text || !*state.text ||
        decimal_parse(element(xml, "<slots>").text, &slots, NULL) < 0)
        return error_set(err, "qstat describes a job in an unknown way");
    if (decimal_parse(element(xml, "<hard_request name=\"" GRIDENGINE_RESOURCE "\"").text, &gpus,
                      NULL) < 0 ||
        gpus <= 0)
        return 0;
    gpus *= per_slot ? slots : 1;
    if (*task.text)
        text_append(id.text, sizeof(id.text), ".%s", task.text);

    struct listed_job job = {
        .id = id.text,
        .handle = id.text,
        .user = user.text,
        .uid = UNKNOWN,
        .partition = queue.text,
        .gpus = (int64_t)(gpus < MOST ? gpus + 0.999999 : MOST),
        .submit = time_in(xml, "<JB_submission_time>"),
        .start = time_in(xml, "<JAT_start_time>"),
        .state = state_of(state.text),
    };
    return listing_add(listing, &job, err);
}

/* Whether the resource counts for each slot, as a consumable of the kind YES does. */
static int ask_per_slot(struct error *err)
{
    char *text = gridengine_ask((const char *[]){"qconf", "-sc", NULL}, LISTING_TIMEOUT, err),
         kind[8] = "";
    const char *line = text ? strstr(text, "\n" GRIDENGINE_RESOURCE " ") : NULL;

    if (!text)
        return -1;
    if (line)
        sscanf(line, "%*s %*s %*s %*s %*s %7s", kind);
    free(text);
    return text_equal(kind, "YES");
}

static int read_jobs(const char *states, bool per_slot, struct listing *listing, struct error *err)
{
    const char *argv[] = {"qstat", "-u", "*", "-s", states, "-g", "d", "-r", "-xml", NULL};
    char *xml = gridengine_ask(argv, LISTING_TIMEOUT, err);
    int status = 0;

    if (!xml)
        return -1;
    if (!strstr(xml, "<queue_info") || !strstr(xml, "</job_info>"))
        status = error_set(err, "qstat did not print a list of jobs");
    for (char *job = xml, *end; status == 0 && (job = strstr(job, "<job_list ")); job = end + 1) {
        if (!(end = strstr(job, "</job_list>"))) {
            status = error_set(err, "qstat's list of jobs is cut short");
            break;
        }
        *end = '\0';
        status = take_job(job, per_slot, listing, err);
    }
    free(xml);
    listing_sort(listing);
    return status;
}

static int list(const struct config *config, struct listing *listing, struct error *err)
{
    int per_slot = ask_per_slot(err);
    struct listing early = {0};

    (void)config;
    listing->time = clock_wall();
    if (per_slot < 0 || read_jobs("a", per_slot, listing, err) < 0)
        return -1;

    /* Nothing in its own entry shows that a job waits for its start time. */
    int status = read_jobs("ha", per_slot, &early, err);
    ARRAY_FOREACH(job, &listing->jobs)
        if (job->state == LISTED_WAITING && listing_find(&early, "", job->id))
            job->state = LISTED_BLOCKED;
    listing_free(&early);
    return status;
}

/* Other schedulers have a qstat too, but no qhost. */
static bool installed(const struct config *config)
{
    (void)config;
    return command_exists("qhost");
}

/* A host has GPUs if it has the resource as its own, by a count or by a sensor: "hc" or "hl". */
static int list_nodes(const struct config *config, scheduler_nodes *nodes, struct error *err)
{
    const char *argv[] = {"qhost", "-F", GRIDENGINE_RESOURCE, "-xml", NULL};
    char *xml = gridengine_ask(argv, LISTING_TIMEOUT, err), name[HOSTLIST_NAME_SIZE];
    int status = 0;

    (void)config;
    if (!xml)
        return -1;
    if (!strstr(xml, "</qhost>"))
        status = error_set(err, "qhost did not print a list of hosts");
    for (char *host = xml, *end;
         status == 0 && (host = strstr(host, "<host name=")) && (end = strstr(host, "</host>"));
         host = end + 1) {
        *end = '\0';
        if (sscanf(host, "<host name='%255[^']", name) != 1 || text_equal(name, "global"))
            continue;

        bool has_gpus = strstr(host, "<resourcevalue name='" GRIDENGINE_RESOURCE "' dominance='h");
        status = scheduler_nodes_add(nodes, name, name, has_gpus ? NODE_HAS_GPUS : NODE_HAS_NO_GPUS,
                                     err);
    }
    free(xml);
    return status;
}

const struct scheduler gridengine_queue = {
    "gridengine",
    STOP_BY_CANCEL,
    .list = list,
    .command = "qhost",
    .variables = "SGE_ROOT SGE_CELL SGE_CLUSTER_NAME SGE_QMASTER_PORT SGE_EXECD_PORT",
    .installed = installed,
    .nodes = list_nodes};
