/* A job is lowered by its SiteFactor, which its owner cannot change; or by its Nice, where the
 * SiteFactor has no effect or cannot be read. The same request saves the old value in the job's
 * AdminComment, as in "gputally-lowered{SiteFactor=0; why}", so no crash can lose it. */
#include "sched/slurm/lowering.h"

#include <stdio.h>

#include "sched/slurm/commands.h"
#include "util/text.h"
#include "util/units.h"

#define MARK        "gputally-lowered{"
#define SITE_FACTOR "SiteFactor="
#define NICE        "Nice="
#define LOWERING    1000000000

#define SETTING_SIZE 32
#define REASON_SIZE  512
/* In one command. scontrol makes a request for each job or array, and Linux limits an argument. */
#define BATCH_JOBS  200
#define BATCH_BYTES 120000

/* A job, or a task of an array, as it is just before it is changed. */
struct task {
    const char *record; /* its raw id, which pending tasks share until Slurm splits them off */
    int64_t job, index; /* `index` is UNKNOWN outside an array */
    char *comment;
    int64_t nice;
    bool pending, held;
    char setting[SETTING_SIZE]; /* to be made; may be empty */
    bool chosen, changes;
    bool marks; /* the change adds our mark, with this old value */
    int64_t saved;
};

typedef ARRAY(struct task) task_list;

struct batch {
    const struct config *config;
    char reason[REASON_SIZE];
    struct slurm_rows rows;
    task_list tasks;
    bool silent; /* the controller has not answered, and is asked no more */
};

void slurm_mark_reason(char *out, size_t size, const char *reason)
{
    text_printable(out, size, reason);
    for (char *brace = out; (brace = strpbrk(brace, "{}"));)
        *brace = '?';
}

/* Takes the mark out of a comment. `saved` gets its setting, or is empty if that is damaged. */
static bool take_mark(char *comment, char saved[SETTING_SIZE])
{
    char *start = strstr(comment, MARK), *end = start ? strchr(start, '}') : NULL;
    const char *value;

    if (!end)
        return false;
    snprintf(saved, SETTING_SIZE, "%.*s", (int)strcspn(start + strlen(MARK), ";}"),
             start + strlen(MARK));
    if ((!(value = text_after(saved, SITE_FACTOR)) && !(value = text_after(saved, NICE))) ||
        integer_parse(value, INT32_MIN, INT32_MAX, &(int64_t){0}, NULL) < 0)
        *saved = '\0';
    start -= start > comment && start[-1] == ' ';
    memmove(start, end + 1, strlen(end + 1) + 1);
    return true;
}

static int64_t nice_of(const char *field)
{
    return integer_or(field, INT32_MIN, INT32_MAX, INT64_MIN);
}

void slurm_lowering_read(char *comment, const char *nice, bool pending, struct listed_job *job)
{
    char saved[SETTING_SIZE];

    if (!(job->marked = take_mark(comment, saved)) || !pending)
        return;

    bool by_nice = text_after(saved, NICE) && nice_of(nice) >= LOWERING;
    job->lowered = by_nice || text_after(saved, SITE_FACTOR) || job->priority == 0;
    /* Under priority/basic, a change of Nice lifts anyone's hold. */
    job->indirect |= by_nice && job->priority == 0;
}

static int add_task(struct batch *batch, const char *const field[], const json_t *handles,
                    struct error *err)
{
    struct task task = {
        .record = field[FIELD_ID],
        .job = integer_or(field[FIELD_ARRAY_JOB], 1, UINT32_MAX, UNKNOWN),
        .index = integer_or(field[FIELD_ARRAY_TASK], 0, UINT32_MAX, UNKNOWN),
        .comment = (char *)field[FIELD_ADMIN_COMMENT],
        .nice = nice_of(field[FIELD_NICE]),
        .pending = text_equal(field[FIELD_STATE], "PENDING"),
        .held = text_equal(field[FIELD_PRIORITY], "0"),
        .chosen = json_object_get(handles, field[FIELD_ALIAS]) != NULL,
    };

    if (task.chosen && (task.job == UNKNOWN || task.nice == INT64_MIN))
        return error_set(err, "squeue describes job %.32s in an unknown way", task.record);
    if (!task.chosen && task.index == UNKNOWN)
        return 0;
    return array_put(&batch->tasks, task) < 0 ? error_memory(err) : 0;
}

static int by_record(const void *left, const void *right)
{
    const struct task *a = left, *b = right;
    int order = strcmp(a->record, b->record);

    return order ? order : compare64(&a->index, &b->index);
}

/* The round's listing may be a minute old, and a hold or a comment from since then must be kept.
 * The tasks come in the order of their records. */
static int read_tasks(struct batch *batch, const struct listed_job *const jobs[], size_t count,
                      struct error *err)
{
    static const enum slurm_field columns[] = {FIELD_ID,         FIELD_ALIAS,        FIELD_STATE,
                                               FIELD_ARRAY_JOB,  FIELD_PRIORITY,     FIELD_NICE,
                                               FIELD_ARRAY_TASK, FIELD_ADMIN_COMMENT};
    static const char *const args[] = {"squeue", "-h", "-a", "-r", NULL};
    struct slurm_row row;
    int status = 0;

    batch->rows = (struct slurm_rows){columns, COUNT_OF(columns), .whole_queue = true};
    if (slurm_rows_ask(batch->config, args, &batch->rows, err) < 0)
        return -1;
    if (batch->rows.result.status != 0)
        return slurm_tools_fail("squeue", &batch->rows.result, err);

    json_t *handles = json_object();
    for (size_t i = 0; status == 0 && i < count; i++)
        if (json_object_set_new(handles, jobs[i]->handle, json_true()) < 0)
            status = error_memory(err);
    while (status == 0 && (status = slurm_rows_next(&batch->rows, &row, err)) > 0)
        status = add_task(batch, row.field, handles, err);
    json_decref(handles);
    if (batch->tasks.count > 1)
        qsort(batch->tasks.at, batch->tasks.count, sizeof(struct task), by_record);
    return status;
}

static int by_change(const struct task *a, const struct task *b)
{
    int order = b->changes - a->changes;

    order = order ? order : strcmp(a->setting, b->setting);
    order = order ? order : compare64(&a->saved, &b->saved);
    return order ? order : strcmp(a->comment, b->comment);
}

static int by_change_and_id(const void *left, const void *right)
{
    const struct task *a = left, *b = right;
    int order = by_change(a, b);

    order = order ? order : compare64(&a->job, &b->job);
    return order ? order : compare64(&a->index, &b->index);
}

/* Writes as many ids as fit, as in "7,9_[1-4,6-6]", and returns the first task that is left. */
static const struct task *name_tasks(const struct task *first, const struct task *end,
                                     char ids[BATCH_BYTES])
{
    const struct task *task = first;
    size_t length = (size_t)sprintf(ids, "job=");

    for (int jobs = 0; task < end && by_change(task, first) == 0 && length < BATCH_BYTES - 64;) {
        const struct task *last = task;
        bool goes_on = task > first && task[-1].job == task->job && task->index != UNKNOWN;

        if (!goes_on && jobs++ == BATCH_JOBS)
            break;
        while (last + 1 < end && last[1].job == task->job && last[1].index == last->index + 1 &&
               by_change(last + 1, first) == 0)
            last++;
        if (goes_on)
            ids[length - 1] = ',';
        else
            length += (size_t)sprintf(ids + length, "%s%lld%s", task > first ? "," : "",
                                      (long long)task->job, task->index == UNKNOWN ? "" : "_[");
        if (task->index != UNKNOWN)
            length += (size_t)sprintf(ids + length, "%lld-%lld]", (long long)task->index,
                                      (long long)last->index);
        task = last + 1;
    }
    return task;
}

static int update(struct batch *batch, const char *ids, const struct task *task, struct error *err)
{
    const char *setting = task->setting;
    struct command_result result;
    char *comment;

    if ((task->marks ? asprintf(&comment, "AdminComment=%s%s" MARK "%.*s=%lld; %s}", task->comment,
                                *task->comment ? " " : "", (int)strcspn(setting, "="), setting,
                                (long long)task->saved, batch->reason)
                     : asprintf(&comment, "AdminComment=%s", task->comment)) < 0)
        return error_memory(err);

    const char *args[] = {"scontrol", "update", ids, comment, *setting ? setting : NULL, NULL};
    int status = slurm_tools_run(batch->config, args, NULL, true, &result, err);
    free(comment);
    batch->silent = status < 0 || strstr(result.errors, "Unable to contact") ||
                    strstr(result.errors, "timed out");
    if (status < 0)
        return -1;
    if (result.status != 0)
        return slurm_tools_fail("scontrol", &result, err);
    free(result.out);
    return 0;
}

/* One command takes the tasks that get the same change. It goes on past one that fails. */
static int update_all(struct batch *batch, task_list *tasks, struct error *err)
{
    if (tasks->count == 0)
        return 0;

    const struct task *task = tasks->at, *end = task + tasks->count;
    char *ids = malloc(BATCH_BYTES);
    int status = 0;

    if (!ids)
        return error_memory(err);
    qsort(tasks->at, tasks->count, sizeof(*task), by_change_and_id);
    while (task < end && task->changes && !batch->silent) {
        const struct task *first = task;

        task = name_tasks(first, end, ids);
        if (update(batch, ids, first, err) < 0)
            status = -1;
    }
    free(ids);
    return status;
}

/* Slurm makes a record of each task that a request names, unless it names all that share one. So
 * where most of them are to change, the few others are first split off, by an idle request. */
static int split_off_the_few(struct batch *batch, struct error *err)
{
    struct task *all = batch->tasks.at;
    size_t count = batch->tasks.count;
    task_list few = {0};
    int status = 0;

    for (size_t first = 0, end = 0; first < count; first = end) {
        size_t changing = 0;

        for (; end < count && text_equal(all[first].record, all[end].record); end++)
            changing += all[end].changes;
        for (size_t i = first; 2 * changing > end - first && i < end; i++)
            if (!all[i].changes && array_put(&few, all[i]) < 0)
                status = error_memory(err);
    }
    ARRAY_FOREACH(task, &few)
        task->changes = true;
    if (status == 0)
        status = update_all(batch, &few, err);
    array_free(&few);
    return status;
}

/* Of an array such as 1-99:2, `squeue -r` leaves out the last task, in 22.05 at least. */
static int add_missing_tasks(struct batch *batch, struct error *err)
{
    for (size_t i = 2, count = batch->tasks.count; i < count; i++) {
        struct task last = batch->tasks.at[i];
        const struct task *before = &batch->tasks.at[i - 1];
        const char *args[] = {"scontrol", "-o", "show", "job", last.record, NULL}, *line;
        struct command_result result;
        char start[96], end[16];

        if (!last.changes || !text_equal(before->record, last.record) ||
            last.index == before->index + 1 ||
            (i + 1 < count && text_equal(before[2].record, last.record)))
            continue;
        if (slurm_tools_run(batch->config, args, NULL, true, &result, err) < 0)
            return -1;
        snprintf(start, sizeof(start), "JobId=%.16s ArrayJobId=%lld ArrayTaskId=", last.record,
                 (long long)last.job);
        last.index += last.index - before->index;

        bool missing = (line = strstr(result.out, start)) &&
                       sscanf(line + strlen(start), "%*[0-9]-%15[0-9]", end) == 1 &&
                       integer_or(end, 0, UINT32_MAX, UNKNOWN) == last.index;
        free(result.out);
        if (missing && array_put(&batch->tasks, last) < 0)
            return error_memory(err);
    }
    return 0;
}

/* `status` is that of the steps before. */
static int finish(struct batch *batch, int status, struct error *err)
{
    if (status == 0 && (split_off_the_few(batch, err) < 0 || add_missing_tasks(batch, err) < 0 ||
                        update_all(batch, &batch->tasks, err) < 0))
        status = -1;
    array_free(&batch->tasks);
    free(batch->rows.result.out);
    return status;
}

static void plan_lowering(struct task *task, const json_t *factors)
{
    const json_t *factor = json_object_get(factors, task->record);

    if (!task->chosen || !task->pending || task->held || strstr(task->comment, MARK))
        return;
    task->changes = task->marks = true;
    task->saved = factor ? json_integer_value(factor) : task->nice;
    snprintf(task->setting, SETTING_SIZE, "%s%lld", factor ? SITE_FACTOR : NICE,
             (long long)(factor ? min64(task->saved, -LOWERING) : max64(task->saved, LOWERING)));
}

int slurm_lower(const struct config *config, const struct listed_job *const jobs[], size_t count,
                const char *reason, struct error *err)
{
    struct batch batch = {.config = config};
    struct slurm_priority priority;
    json_t *factors = NULL;

    slurm_mark_reason(batch.reason, sizeof(batch.reason), reason);
    if (slurm_priority_ask(config, &priority, err) < 0)
        return -1;
    if (priority.multifactor && !priority.site_plugin)
        factors = slurm_site_factors(config, NULL);

    int status = read_tasks(&batch, jobs, count, err);
    ARRAY_FOREACH(task, &batch.tasks)
        plan_lowering(task, factors);
    json_decref(factors);
    return finish(&batch, status, err);
}

/* A value that someone has set since ours is kept, and only the mark goes. */
static int plan_restoring(struct task *task, const json_t *factors, struct error *err)
{
    const json_t *factor = json_object_get(factors, task->record);
    bool by_nice = strstr(task->comment, MARK NICE) != NULL;
    bool is_ours =
        by_nice ? task->nice >= LOWERING : !factor || json_integer_value(factor) <= -LOWERING;

    if (by_nice && is_ours && task->held)
        return error_set(err,
                         "job %.32s keeps our Nice while it is held, since a change of Nice can "
                         "lift the hold",
                         task->record);
    task->changes = take_mark(task->comment, task->setting);
    if (!is_ours)
        *task->setting = '\0';
    return 0;
}

int slurm_restore(const struct config *config, const struct listed_job *const jobs[], size_t count,
                  struct error *err)
{
    struct batch batch = {.config = config};
    /* sprio fails under priority/basic. */
    json_t *factors = slurm_site_factors(config, NULL);
    int status = read_tasks(&batch, jobs, count, err);
    bool left = false;

    ARRAY_FOREACH(task, &batch.tasks)
        left |= status == 0 && task->chosen && plan_restoring(task, factors, err) < 0;
    json_decref(factors);
    return finish(&batch, status, err) < 0 || left ? -1 : 0;
}
