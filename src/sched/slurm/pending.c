/* Slurm's whole queue: squeue for the jobs, and sinfo for the nodes that would do for them. */
#include "sched/slurm/pending.h"

#include <stdio.h>

#include "sched/slurm/commands.h"
#include "sched/slurm/lowering.h"
#include "util/text.h"
#include "util/units.h"

/* Slurm says this in place of "Resources" wherever partitions share nodes. It goes on with
 * " or reserved", or from 24.11 with ", REBOOTING or reserved". */
#define OVERLAP "Nodes required for job are DOWN, DRAINED"

static const enum slurm_field columns[] = {
    FIELD_ID,          FIELD_ALIAS,         FIELD_HET_OFFSET, FIELD_CLUSTER,  FIELD_UID,
    FIELD_USER,        FIELD_STATE,         FIELD_SUBMIT,     FIELD_START,    FIELD_PRIORITY,
    FIELD_REASON,      FIELD_ADMIN_COMMENT, FIELD_PARTITION,  FIELD_ACCOUNT,  FIELD_QOS,
    FIELD_RESERVATION, FIELD_TRES,          FIELD_PER_JOB,    FIELD_PER_NODE, FIELD_PER_TASK,
    FIELD_PER_SOCKET,  FIELD_NODES,         FIELD_TASKS,      FIELD_SOCKETS,  FIELD_NODE_LIST,
    FIELD_FEATURES,    FIELD_NAMED,         FIELD_NICE,       FIELD_SHUNNED,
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

static int find_hosts(const struct config *config, const char *const field[],
                      struct slurm_hardware *hardware, struct listing *listing, struct error *err)
{
    struct listed_job *job = &listing->jobs.at[listing->jobs.count - 1];
    struct slurm_wish wish = {job->partition, job->kind, field[FIELD_FEATURES], field[FIELD_NAMED],
                              field[FIELD_SHUNNED]};

    if (job->state != LISTED_WAITING)
        return 0;
    if (!hardware->text && slurm_hardware_ask(hardware, config, err) < 0)
        return -1;

    const char *hosts = slurm_hardware_choose(hardware, &wish, listing);
    if (!hosts)
        return error_memory(err);
    job->hosts = hosts;
    if (!*job->hosts)
        job->state = LISTED_BLOCKED;
    return 0;
}

static int take_row(const struct config *config, const struct slurm_row *row,
                    struct slurm_hardware *hardware, struct listing *listing, struct error *err)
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
    if (pending && !job.gpus && !job.marked)
        return 0;
    job.state = state_of(field, &job);
    if (listing_add(listing, &job, err) < 0)
        return -1;
    return find_hosts(config, field, hardware, listing, err);
}

static int read_jobs(const struct config *config, struct listing *listing, struct error *err)
{
    static const char *const args[] = {"squeue", "-h", "-a", "-r", NULL};
    struct slurm_rows rows = {.columns = columns, .count = COUNT_OF(columns), .whole_queue = true};
    struct slurm_hardware hardware = {0};
    struct slurm_row row;
    int status;

    if (slurm_rows_ask(config, args, &rows, err) < 0)
        return -1;
    if (rows.result.status != 0)
        return slurm_tools_fail("squeue", &rows.result, err);
    while ((status = slurm_rows_next(&rows, &row, err)) > 0 &&
           take_row(config, &row, &hardware, listing, err) == 0)
        continue;
    slurm_hardware_free(&hardware);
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

/* Of an array such as 1-100%2 no more than two tasks really wait, whatever their reason says. Only
 * a listing that does not give each task a row shows the limit. */
static int apply_throttles(const struct config *config, struct listing *listing, struct error *err)
{
    static const char *const args[] = {
        "squeue", "-h", "-a", "-t", "PD", "-O", "ArrayJobID: ,ArrayTaskID:", NULL};
    struct command_result result;
    json_t *rooms;

    if (slurm_tools_run(config, args, NULL, true, &result, err) < 0)
        return -1;
    if (result.status != 0)
        return slurm_tools_fail("squeue", &result, err);
    rooms = json_object();
    for (char *line, *rest = result.out; (line = strsep(&rest, "\n"));) {
        const char *limit = strchr(line, '%');

        if (limit)
            json_object_set_new(rooms, strsep(&line, " "),
                                json_integer(strtoll(limit + 1, NULL, 10)));
    }
    free(result.out);
    ARRAY_FOREACH(job, &listing->jobs)
        if (job->state == LISTED_RUNNING)
            take_room(rooms, job);
    ARRAY_FOREACH(job, &listing->jobs)
        if (job->state == LISTED_WAITING && take_room(rooms, job) <= 0) {
            job->state = LISTED_BLOCKED;
            job->reason = "JobArrayTaskLimit";
        }
    json_decref(rooms);
    return rooms ? 0 : error_memory(err);
}

int slurm_list(const struct config *config, struct listing *listing, struct error *err)
{
    listing->time = clock_wall();
    if (read_jobs(config, listing, err) < 0)
        return -1;
    listing_sort(listing);
    ARRAY_FOREACH(job, &listing->jobs)
        if (job->state == LISTED_WAITING && strchr(job->handle, '_'))
            return apply_throttles(config, listing, err);
    return 0;
}
