#include "sched/lsf/jobs.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/command.h"
#include "util/text.h"
#include "util/units.h"

#define COMMAND_TIMEOUT (30 * SECOND)
#define OUTPUT_LIMIT    (4 << 20)
/* The first OpenLava that sets LSB_EFFECTIVE_RSRCREQ. Before it, that can only be a stale copy. */
#define OPENLAVA_TELLS 33

static const char *in_bqueues(char *text)
{
    static char requirement[4 * LSF_SELECTION_SIZE];

    lsf_queue_setting(text, "RES_REQ", requirement, sizeof(requirement));
    return requirement;
}

static enum lsf_answer ask(const char *name, const char *about, const char *(*find)(char *text),
                           const char *resource, struct lsf_rusage *rusage, struct error *err)
{
    struct command_result result;
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s", text_getenv("LSF_BINDIR"), name);

    const char *program = *text_getenv("LSF_BINDIR") && access(path, X_OK) == 0 ? path : name;
    if (command_run((const char *[]){program, "-l", about, NULL}, NULL, COMMAND_TIMEOUT,
                    OUTPUT_LIMIT, &result, err) < 0)
        return LSF_SILENT;

    enum lsf_answer answer = LSF_ANSWERED;
    if (result.status != 0) {
        error_set(err, "%s -l %s failed: %s", name, about, result.errors);
        /* A command that is not there now will not be there next time. */
        answer = result.status == 127 ? LSF_WRONG : LSF_SILENT;
    } else if (lsf_rusage_parse(find(result.out), resource, rusage, err) < 0) {
        answer = LSF_WRONG;
    }
    free(result.out);
    return answer;
}

static enum lsf_answer ask_about_job(const char *resource, struct lsf_rusage *rusage,
                                     struct error *err)
{
    int64_t number, index;
    char id[64];

    if (integer_parse(text_getenv("LSB_JOBID"), 1, INT64_MAX, &number, NULL) < 0) {
        error_set(err, "LSB_JOBID is not a job's number");
        return LSF_WRONG;
    }
    TEXT_COPY(id, text_getenv("LSB_JOBID"));
    if (integer_parse(text_getenv("LSB_JOBINDEX"), 1, INT64_MAX, &index, NULL) == 0)
        text_append(id, sizeof(id), "[%s]", text_getenv("LSB_JOBINDEX"));
    return ask("bjobs", id, lsf_rusage_in_bjobs, resource, rusage, err);
}

enum lsf_answer lsf_job_rusage(const char *resource, struct lsf_rusage *rusage, struct error *err)
{
    const char *effective = getenv("LSB_EFFECTIVE_RSRCREQ"), *queue = text_getenv("LSB_QUEUE");
    enum lsf_answer answer;
    int64_t version;
    bool openlava = integer_parse(text_getenv("OPENLAVA_VERSION"), 0, INT_MAX, &version, NULL) == 0;

    if (!effective || (openlava && version < OPENLAVA_TELLS))
        answer = ask_about_job(resource, rusage, err);
    else
        answer = lsf_rusage_parse(effective, resource, rusage, err) < 0 ? LSF_WRONG : LSF_ANSWERED;
    /* IBM's variable has the queue's part merged in. */
    if (answer != LSF_ANSWERED || rusage->named || rusage->native || (effective && !openlava) ||
        !*queue)
        return answer;

    struct lsf_rusage own = *rusage;
    answer = ask("bqueues", queue, in_bqueues, resource, rusage, err);
    rusage->selects = own.selects && !rusage->named;
    if (*own.lookalike)
        TEXT_COPY(rusage->lookalike, own.lookalike);
    return answer;
}

int64_t lsf_job_slots(void)
{
    char count[16];
    int64_t slots;

    /* "HOST SLOTS HOST SLOTS ", the first host first. */
    if (sscanf(text_getenv("LSB_MCPU_HOSTS"), "%*s %15s", count) != 1 ||
        integer_parse(count, 1, 1000000, &slots, NULL) < 0)
        return 1;
    return slots;
}

usec_t lsf_job_submit(void)
{
    const char *name = strrchr(text_getenv("LSB_JOBFILENAME"), '/');
    char seconds[11];

    /* "FOLDER/SUBMITTED.JOB" */
    return name && sscanf(name, "/%10[0-9]", seconds) == 1
               ? integer_or(seconds, 1, INT64_MAX, 0) * SECOND
               : 0;
}
