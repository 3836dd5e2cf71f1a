/* How many GPUs a job asked for. The spool folder does not say, so the qmaster is asked. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sched/gridengine/job.h"
#include "util/command.h"
#include "util/file.h"
#include "util/text.h"
#include "util/units.h"

#define ENVIRONMENT_BYTES (1 << 20)
#define ANSWER_BYTES      (32 << 20) /* it lists an array's running tasks, and the job's variables */
#define MOST_GPUS         1e6
#define PER_SLOT          "1" /* a consumable of the kind YES; JOB is 2 */

/* The text of the first such element between `from` and `end`; empty if there is none. */
static struct word element(const char *from, const char *end, const char *tag)
{
    const char *found = strstr(from, tag);
    struct word word = {""};

    if (found && found < end) {
        found += strlen(tag);
        snprintf(word.text, sizeof(word.text), "%.*s", (int)strcspn(found, "<"), found);
    }
    return word;
}

/* Returns its end, or NULL. qstat escapes '<' in users' text, so every tag is its own. */
static const char *find_requests(const char *xml, const char **list)
{
    *list = strstr(xml, "<JB_hard_resource_list>");
    return *list ? strstr(*list, "</JB_hard_resource_list>") : NULL;
}

/* 0 if it asked for none. */
static usec_t time_limit(const char *xml)
{
    const char *list, *end = find_requests(xml, &list);
    const char *entry = end ? strstr(list, "<CE_name>h_rt</CE_name>") : NULL;
    double seconds;

    if (!entry || decimal_parse(element(entry, end, "<CE_doubleval>").text, &seconds, NULL) < 0)
        return 0;
    return seconds < clock_seconds(LABEL_MOST) ? (usec_t)seconds * SECOND : 0;
}

int gridengine_request_parse(const char *xml, int64_t slots, int64_t *gpus, struct error *err)
{
    const char *list, *end = find_requests(xml, &list);
    const char *entry = end ? strstr(list, "<CE_name>" GRIDENGINE_RESOURCE "</CE_name>") : NULL;
    double count;

    *gpus = 0;
    if (!strstr(xml, "<JB_job_number>") || !strstr(xml, "</djob_info>") || (list && !end))
        return error_set(err, "qstat does not describe the job");
    if (!entry || entry > end)
        return 0;
    if (decimal_parse(element(entry, end, "<CE_doubleval>").text, &count, err) < 0)
        return error_set(err, "the job's request for " GRIDENGINE_RESOURCE ": %s", err->text);
    if (text_equal(element(entry, end, "<CE_consumable>").text, PER_SLOT))
        count *= (double)slots;
    *gpus = (int64_t)(count < MOST_GPUS ? count + 0.999999 : MOST_GPUS);
    return 0;
}

/* It is sge_execd's, so it names the cell and the qmaster's port. */
static int take_environment(pid_t shepherd, struct error *err)
{
    size_t length;

    char *all = file_load(proc_path(shepherd, "environ").text, ENVIRONMENT_BYTES, &length, err);
    if (!all)
        return -1;
    clearenv();
    for (char *name = all, *next; name < all + length; name = next) {
        char *value = name;

        next = name + strlen(name) + 1;
        strsep(&value, "=");
        if (value)
            setenv(name, value, 1);
    }
    free(all);
    return 0;
}

/* Beside the shepherd's program, or else on sge_execd's PATH. */
static const char *find_qstat(pid_t shepherd, char path[PATH_MAX])
{

    ssize_t length = readlink(proc_path(shepherd, "exe").text, path, PATH_MAX - sizeof("qstat"));
    char *slash = length > 0 ? memrchr(path, '/', (size_t)length) : NULL;
    if (slash)
        memcpy(slash + 1, "qstat", sizeof("qstat"));
    return slash && access(path, X_OK) == 0 ? path : "qstat";
}

int gridengine_job_gpus(struct gridengine_job *job, usec_t timeout, int64_t *gpus,
                        struct error *err)
{
    char program[PATH_MAX], number[16];
    const char *argv[] = {find_qstat(job->shepherd.id.pid, program), "-j", number, "-xml", NULL};
    struct command_result answer;

    snprintf(number, sizeof(number), "%u", job->shepherd.job);
    if (take_environment(job->shepherd.id.pid, err) < 0 ||
        command_run(argv, NULL, timeout, ANSWER_BYTES, &answer, err) < 0)
        return -1;

    job->facts.label.time_limit = time_limit(answer.out);

    int result = gridengine_request_parse(answer.out, job->facts.label.cpus, gpus, err);
    if (result < 0)
        error_set(err, "%s: %.200s", err->text,
                  text_trim(*answer.errors ? answer.errors : answer.out));
    free(answer.out);
    return result;
}
