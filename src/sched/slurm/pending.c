/* Slurm's whole queue: squeue for the jobs, and scontrol for the nodes that would do for them. */
#include "sched/slurm/pending.h"

#include <stdio.h>

#include "sched/slurm/commands.h"
#include "sched/slurm/lowering.h"
#include "sched/slurm/site.h"
#include "util/text.h"
#include "util/units.h"

/* Slurm says this in place of "Resources" wherever partitions share nodes. It goes on with
 * " or reserved", or from 24.11 with ", REBOOTING or reserved". */
#define OVERLAP "Nodes required for job are DOWN, DRAINED"

static const enum slurm_field columns[] = {
    FIELD_ID,
    FIELD_ALIAS,
    FIELD_HET_OFFSET,
    FIELD_CLUSTER,
    FIELD_UID,
    FIELD_USER,
    FIELD_STATE,
    FIELD_SUBMIT,
    FIELD_START,
    FIELD_PRIORITY,
    FIELD_REASON,
    FIELD_ADMIN_COMMENT,
    FIELD_PARTITION,
    FIELD_ACCOUNT,
    FIELD_QOS,
    FIELD_RESERVATION,
    FIELD_TRES,
    FIELD_PER_JOB,
    FIELD_PER_NODE,
    FIELD_PER_TASK,
    FIELD_PER_SOCKET,
    FIELD_NODES,
    FIELD_TASKS,
    FIELD_SOCKETS,
    FIELD_NODE_LIST,
    FIELD_FEATURES,
    FIELD_NAMED,
    FIELD_NICE,
    FIELD_END,
    FIELD_TIME_LIMIT,
    FIELD_SHARING,
    FIELD_MOST_NODES,
    FIELD_LEAST_CPUS,
    FIELD_LEAST_MEMORY,
    FIELD_LEAST_DISK,
    FIELD_CPUS_PER_TASK,
    FIELD_CPUS_PER_GPU,
    FIELD_MEMORY_PER_GPU,
    FIELD_TASKS_PER_CORE,
    FIELD_CORE_SPEC,
    FIELD_CONTIGUOUS,
    FIELD_SWITCHES,
    FIELD_LICENCES,
    FIELD_BURST_BUFFER,
    FIELD_EXCLUSIVE,
};

struct reading {
    const struct config *config;
    struct listing *listing;
    struct slurm_site site;
    json_t *shunned;   /* for each pending record: its --exclude */
    json_t *throttles; /* for each array that has one */
    int64_t bystander; /* the last record that was listed without GPUs */
};

/* Takes a mark of ours, and its reason, out of a comment. */
static bool remove_mark(char *comment, const char *mark)
{
    char *start = strstr(comment, mark), *end = start ? strchr(start, '}') : NULL;

    if (!end)
        return false;
    start -= start > comment && start[-1] == ' ';
    memmove(start, end + 1, strlen(end + 1) + 1);
    return true;
}

/* A reason that is not known to mean "waits for hardware" does not. "None" is one: a job has it
 * until the scheduler has looked at it, and may then turn out to be over a limit. */
static enum listed_state state_of(const char *const field[], const struct listed_job *job)
{
    if (!text_equal(field[FIELD_STATE], "PENDING"))
        return text_equal(field[FIELD_STATE], "RUNNING") ? LISTED_RUNNING : LISTED_IN_BETWEEN;
    if (job->priority == 0)
        return LISTED_HELD;
    /* Lowering it has wiped its reason. */
    if (job->lowered && job->requeued)
        return LISTED_WAITING;
    /* No stop outside its reservation could help a job in one. */
    if (*field[FIELD_RESERVATION])
        return LISTED_BLOCKED;
    return text_equal(job->reason, "Resources") || text_equal(job->reason, "Priority") ||
                   text_after(job->reason, OVERLAP)
               ? LISTED_WAITING
               : LISTED_BLOCKED;
}

/* Only this form of listing has --exclude in every version. And only a listing that does not give
 * each task a row shows an array's throttle. */
static int read_records(struct reading *reading, struct error *err)
{
    static const char *const args[] = {"squeue", "-h", "-a",           "-t",
                                       "PD",     "-o", "%A %F %K %x|", NULL};
    char *text = slurm_tools_output(reading->config, args, NULL, err);

    if (!text)
        return -1;
    reading->shunned = json_object();
    reading->throttles = json_object();
    for (char *line, *rest = text; (line = strsep(&rest, "\n"));) {
        const char *id = strsep(&line, " "), *array = strsep(&line, " ");
        const char *tasks = strsep(&line, " "), *shunned = strsep(&line, "|");

        if (tasks && strchr(tasks, '%'))
            json_object_set_new(reading->throttles, array,
                                json_integer(strtoll(strchr(tasks, '%') + 1, NULL, 10)));
        if (line && !strchr(shunned, ' '))
            json_object_set_new(reading->shunned, id, json_string(shunned));
    }
    free(text);
    return reading->shunned && reading->throttles ? 0 : error_memory(err);
}

static int weigh(struct reading *reading, const struct slurm_row *row, struct listed_job *job,
                 struct error *err)
{
    if (job->state == LISTED_RUNNING)
        slurm_demand_of_running(row, job);
    if (job->state != LISTED_WAITING)
        return 0;
    if (!reading->site.config && (slurm_site_ask(&reading->site, reading->config, err) < 0 ||
                                  read_records(reading, err) < 0))
        return -1;

    const json_t *shunned = json_object_get(reading->shunned, row->field[FIELD_ID]);
    if (slurm_demand_of_waiting(&reading->site, row, json_string_value(shunned), job,
                                reading->listing) < 0)
        return error_memory(err);
    if (!*job->hosts)
        job->state = LISTED_BLOCKED;
    return 0;
}

static int take_row(struct reading *reading, const struct slurm_row *row, struct error *err)
{
    const char *const *field = row->field;
    struct slurm_tres tres = slurm_row_tres(row);
    bool pending = text_equal(field[FIELD_STATE], "PENDING");
    char *comment = (char *)field[FIELD_ADMIN_COMMENT];
    struct slurm_request request;

    slurm_request_read(&tres, &request);

    struct listed_job job = {
        .scope = field[FIELD_CLUSTER],
        /* An array's tasks share its id until each starts, and to a command it means them all. */
        .id = pending ? field[FIELD_ALIAS] : field[FIELD_ID],
        .handle = field[FIELD_ALIAS],
        .user = field[FIELD_USER],
        .account = field[FIELD_ACCOUNT],
        .qos = field[FIELD_QOS],
        .partition = field[FIELD_PARTITION],
        .kind = request.kind,
        .reason = field[FIELD_REASON],
        .hosts = field[FIELD_NODE_LIST],
        .gpus = request.gpus,
        .nodes = request.nodes,
        .submit = slurm_rows_time(field[FIELD_SUBMIT]),
        .start = pending ? 0 : slurm_rows_time(field[FIELD_START]),
        .record = pending ? integer_or(field[FIELD_ID], 1, UINT32_MAX, 0) : 0,
        .requeued = pending && text_equal(field[FIELD_REASON], "None"),
        /* The parts of a heterogeneous job start together, and are of no use apart. A job in a
         * reservation has GPUs that nobody else could be given. */
        .indirect = *field[FIELD_HET_OFFSET] || *field[FIELD_RESERVATION],
    };
    remove_mark(comment, SLURM_STOP_MARK);
    job.note = comment;
    if (!*job.handle || job.handle[strspn(job.handle, "0123456789_+")] || !*field[FIELD_STATE] ||
        integer_parse(field[FIELD_UID], 0, NO_UID - 1, &job.uid, NULL) < 0 ||
        integer_parse(field[FIELD_PRIORITY], 0, UINT32_MAX, &job.priority, NULL) < 0)
        return error_set(err, "squeue describes job %.32s in an unknown way", field[FIELD_ID]);
    slurm_lowering_read(comment, field[FIELD_NICE], pending, &job);
    job.state = state_of(field, &job);

    /* One that wants no GPU matters only if it waits for a node that has some. */
    bool bystander = pending && !job.gpus && !job.marked;
    if (bystander && (job.state != LISTED_WAITING || job.record == reading->bystander))
        return 0;
    if (weigh(reading, row, &job, err) < 0)
        return -1;
    reading->bystander = bystander ? job.record : reading->bystander;
    if (bystander && job.state != LISTED_WAITING)
        return 0;

    /* The hosts of a job that waits are kept already, and may be many. */
    const char *kept = job.state == LISTED_WAITING ? job.hosts : NULL;
    job.hosts = kept ? NULL : job.hosts;
    if (listing_add(reading->listing, &job, err) < 0)
        return -1;
    if (kept)
        reading->listing->jobs.at[reading->listing->jobs.count - 1].hosts = kept;
    return 0;
}

static int read_jobs(struct reading *reading, struct error *err)
{
    static const char *const args[] = {"squeue", "-h", "-a", "-r", NULL};
    struct slurm_rows rows = {.columns = columns, .count = COUNT_OF(columns), .whole_queue = true};
    struct slurm_row row;
    int status;

    if (slurm_rows_ask(reading->config, args, &rows, err) < 0)
        return -1;
    if (rows.result.status != 0)
        return slurm_tools_fail("squeue", &rows.result, err);
    while ((status = slurm_rows_next(&rows, &row, err)) > 0 && take_row(reading, &row, err) == 0)
        continue;
    free(rows.result.out);
    return status == 0 ? 0 : -1;
}

/* Lowers the room of the job's array, if it has a limit, and returns what there was; else 1. */
static json_int_t take_room(json_t *rooms, const struct listed_job *job)
{
    char array[16];

    snprintf(array, sizeof(array), "%.*s", (int)strcspn(job->handle, "_"), job->handle);

    json_t *room = strchr(job->handle, '_') ? json_object_get(rooms, array) : NULL;
    json_int_t before = room ? json_integer_value(room) : 1;
    json_integer_set(room, before - 1);
    return before;
}

/* Of an array such as 1-100%2 no more than two tasks really wait, whatever their reason says. */
static void apply_throttles(json_t *rooms, struct listing *listing)
{
    ARRAY_FOREACH(job, &listing->jobs)
        if (job->state == LISTED_RUNNING)
            take_room(rooms, job);
    ARRAY_FOREACH(job, &listing->jobs)
        if (job->state == LISTED_WAITING && take_room(rooms, job) <= 0) {
            job->state = LISTED_BLOCKED;
            job->reason = "JobArrayTaskLimit";
        }
}

int slurm_list(const struct config *config, struct listing *listing, struct error *err)
{
    struct reading reading = {config, .listing = listing};

    listing->time = clock_wall();

    int result = read_jobs(&reading, err);
    listing_sort(listing);
    if (result == 0 && reading.site.config) {
        apply_throttles(reading.throttles, listing);
        ARRAY_FOREACH(job, &listing->jobs)
            if (job->state == LISTED_BLOCKED)
                slurm_demand_of_blocked(&reading.site, job);
        result = slurm_site_finish(&reading.site, listing, err);
    }
    slurm_site_free(&reading.site);
    json_decref(reading.shunned);
    json_decref(reading.throttles);
    return result;
}
