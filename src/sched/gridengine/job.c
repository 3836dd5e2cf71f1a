#include "sched/gridengine/job.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"
#include "util/text.h"
#include "util/units.h"

#define MARK "gputally"

/* Empty if it is not there. The file also holds the submitter's text, so a second line with the
 * same key is not believed to be Grid Engine's. */
static int setting(const char *config, const char *key, char *value, size_t size, struct error *err)
{
    char start[32], line[256] = "";

    snprintf(start, sizeof(start), "\n%s=", key);

    const char *found = strstr(config, start);
    if (found && strstr(found + 1, start))
        return error_set(err, "the job's spooled config gives %s twice", key);
    if (found) {
        found += strlen(start);
        snprintf(line, sizeof(line), "%.*s", (int)strcspn(found, "\n"), found);
    }
    text_copy(value, size, line);
    return 0;
}
#define SETTING(key, field) setting(config, key, field, sizeof(field), err)

static int take_config(struct gridengine_job *job, const char *config, struct error *err)
{
    struct job_label *label = &job->facts.label;
    char number[24], slots[24], submit[24], no_requeue[8], no_failure[8];
    int64_t id;

    if (SETTING("forbid_reschedule", no_requeue) < 0 || SETTING("forbid_apperror", no_failure) < 0)
        return -1;
    job->may_requeue = !text_equal(no_requeue, "1");
    job->may_fail = !text_equal(no_failure, "1");
    if (SETTING("job_id", number) < 0 || SETTING("job_owner", label->user) < 0 ||
        SETTING("job_name", label->name) < 0 || SETTING("queue", label->partition) < 0 ||
        SETTING("acct_project", label->account) < 0 || SETTING("host_slots", slots) < 0 ||
        SETTING("submission_time", submit) < 0)
        return -1;
    if (integer_parse(number, job->shepherd.job, job->shepherd.job, &id, NULL) < 0 || !*label->user)
        return error_set(err, "the shepherd's folder is not that of job %u", job->shepherd.job);
    if (text_equal(label->account, "none"))
        label->account[0] = '\0';
    if (integer_parse(slots, 1, 1 << 20, &label->cpus, NULL) < 0)
        label->cpus = 1;
    label->submit = integer_or(submit, 1, LABEL_MOST / SECOND, 0) * SECOND;
    shepherd_job_id(&job->shepherd, config, label->id);
    return 0;
}

int gridengine_job_read(struct gridengine_job *job, struct error *err)
{
    struct proc self;
    char path[PATH_MAX];

    if (geteuid() != 0 || proc_read(getpid(), &self) < 0 || !shepherd_above(&self, &job->shepherd))
        return error_set(err, "this must be run by Grid Engine's sge_shepherd, with the prefix "
                              "root@; `gputally setup gridengine` prints the settings");
    facts_init(&job->facts);
    TEXT_COPY(job->facts.label.scheduler, "gridengine");
    job->facts.pid = job->shepherd.id.pid;
    job->facts.pid_start = job->shepherd.id.start;
    snprintf(path, sizeof(path), "%s/config", job->shepherd.folder);

    char *config = file_load(path, SHEPHERD_CONFIG_BYTES, NULL, err);
    int result = config ? take_config(job, config, err) : -1;
    free(config);
    return result;
}

enum end_reason gridengine_job_end(const struct gridengine_job *job)
{
    char path[PATH_MAX], usage[4096] = "\n", status[16], signal[16];

    snprintf(path, sizeof(path), "%s/usage", job->shepherd.folder);
    if (file_read(path, usage + 1, sizeof(usage) - 1) < 0 ||
        setting(usage, "exit_status", status, sizeof(status), NULL) < 0 ||
        setting(usage, "signal", signal, sizeof(signal), NULL) < 0 || !*status)
        return END_UNKNOWN;
    if (integer_or(signal, 1, INT32_MAX, 0))
        return END_KILLED;
    if (text_equal(status, "99") && job->may_requeue)
        return END_REQUEUED;
    return text_equal(status, "0") ? END_COMPLETED : END_FAILED;
}

/* It writes as the folder's owner, Grid Engine's admin user: root may have no rights on NFS, and
 * must not lend its own to that account. */
static int append(const struct gridengine_job *job, const char *name, int flags, const char *text,
                  struct error *err)
{
    int folder = open(job->shepherd.folder, O_PATH | O_DIRECTORY | O_CLOEXEC), result = -1;
    struct stat st;

    if (folder >= 0 && fstat(folder, &st) == 0) {
        uid_t before = (uid_t)setfsuid(st.st_uid);

        int fd = openat(folder, name, flags | O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0644);
        if (fd >= 0) {
            result = file_write_all(fd, text, strlen(text));
            if (close(fd) < 0)
                result = -1;
        }
        (void)!setfsuid(before); /* it cannot fail, but old headers want its result used */
    }
    if (result < 0)
        error_errno(err, "cannot write the file '%s' in the job's spool folder", name);
    if (folder >= 0)
        close(folder);
    return result;
}

int gridengine_job_export(const struct gridengine_job *job, json_t *variables, struct error *err)
{
    char lines[4 * JOB_GPU_LIST_SIZE] = "";
    const char *name;
    json_t *value;

    /* Of two lines for one variable, the shepherd takes the later. */
    json_object_foreach(variables, name, value) {
        if (!json_is_string(value) || !text_is_printable(json_string_value(value)))
            return error_set(err, "the value for %s is not one line of text", name);
        text_append(lines, sizeof(lines), "%s=%s\n", name, json_string_value(value));
    }
    if (strlen(lines) == sizeof(lines) - 1)
        return error_set(err, "the job's variables are longer than %zu bytes", sizeof(lines) - 2);
    return append(job, "environment", 0, lines, err);
}

int gridengine_job_mark(const struct gridengine_job *job, struct error *err)
{
    return append(job, MARK, O_CREAT, "", err);
}

bool gridengine_job_is_marked(const struct gridengine_job *job)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/" MARK, job->shepherd.folder);
    return access(path, F_OK) == 0;
}
