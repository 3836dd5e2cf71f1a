/* Whether the scheduler that runs has taken up what its files say. */
#include <unistd.h>

#include "owner/proc.h"
#include "sched/lsf/cli.h"
#include "sched/lsf/jobs.h"
#include "sched/lsf/site.h"
#include "util/command.h"
#include "util/text.h"

#define PATIENCE     (DOCTOR_STEP_TIMEOUT - 2 * SECOND)
#define OUTPUT_LIMIT (16 << 20)

struct asking {
    const struct doctor *doctor;
    const struct lsf_site *site;
    struct command_result result; /* of the last command */
};

/* False, with a finding, unless it answers or says `refusal`. */
static bool ask(struct asking *self, const char *name, const char *option, const char *about,
                const char *refusal)
{
    char path[PATH_MAX + 16];
    struct error err;

    snprintf(path, sizeof(path), "%s/%s", self->site->bin_dir, name);

    const char *program = *self->site->bin_dir && access(path, X_OK) == 0 ? path : name;
    if (!command_exists(program)) {
        doctor_say(self->doctor, LEVEL_UNCHECKED, "lsf_conf",
                   "%s is not found, so only the scheduler's files are checked", name);
        doctor_fix(self->doctor, "Source the scheduler's profile, and run this again.");
        return false;
    }
    doctor_begin_step(self->doctor);
    free(self->result.out);
    self->result.out = NULL;
    if (command_run((const char *[]){program, option, about, NULL},
                    (const char *[]){"LC_ALL=C", NULL}, PATIENCE, OUTPUT_LIMIT, &self->result,
                    &err) == 0) {
        if ((self->result.status == 0 && *self->result.out) || strstr(self->result.errors, refusal))
            return true;
        error_set(&err, "%s", self->result.errors);
    } else {
        self->result.out = NULL;
    }
    doctor_say(self->doctor, LEVEL_FAULT, "lsf_down", "%s gets no answer from the scheduler: %s",
               name, err.text);
    doctor_fix(self->doctor, "Start its daemons, or wait until they have started.");
    return false;
}

static bool not_applied(const struct asking *self, const char *what, const char *name)
{
    doctor_say(self->doctor, LEVEL_FAULT, "lsf_not_applied", "%s %s", what, name);
    doctor_fix(self->doctor, "Run `lsadmin reconfig`, then `badmin mbdrestart`. If that does not "
                             "help, `lsadmin ckconfig -v` and `badmin ckconfig -v` say why.");
    return false;
}

static bool check_lim(struct asking *self)
{
    const struct lsf_site *site = self->site;
    char dynamic[8], release[8];

    if (!ask(self, "lsinfo", "-l", site->resource, "not found"))
        return false;

    const char *heading = strstr(self->result.out, "DYNAMIC  RELEASE");
    if (!heading)
        return not_applied(self, "the running lim does not know the resource", site->resource);
    if (sscanf(heading + strcspn(heading, "\n"), "%*s %*s %*s %*s %7s %7s", dynamic, release) ==
            2 &&
        (text_in_list_any_case("yes", dynamic) != site->dynamic ||
         text_in_list_any_case("yes", release) != site->released))
        return not_applied(self, "the running lim has an older row of lsf.shared for",
                           site->resource);
    return true;
}

static bool is_our_elim(pid_t pid, const char *socket)
{
    char text[3 * PATH_MAX], wanted[PATH_MAX + 16];
    struct proc proc;

    if (proc_read(pid, &proc) < 0 || !text_equal(proc.name, "gputally"))
        return false;

    ssize_t length = proc_text(pid, "cmdline", text, sizeof(text));
    for (ssize_t i = 0; i < length; i++)
        text[i] = text[i] ? text[i] : ' ';
    snprintf(wanted, sizeof(wanted), " %s lsf elim ", socket);
    return length > 0 && strstr(text, wanted);
}

/* lim keeps the elim that it has started, whatever becomes of the file. */
static bool check_elim(struct asking *self)
{
    /* Only a GPU host needs one, and hidepid may hide it. */
    if (!self->site->dynamic || !self->doctor->health || access("/proc/1/stat", R_OK) < 0)
        return true;

    proc_pids pids = proc_list(0);
    bool found = false;

    ARRAY_FOREACH(pid, &pids)
        found = found || is_our_elim(*pid, self->doctor->cli->socket);
    array_free(&pids);
    return found || not_applied(self, "lim does not run gputally's elim on this host, to report",
                                self->site->resource);
}

static bool check_mbatchd(struct asking *self)
{
    char requirement[CONFIG_TEXT_SIZE + 32];

    /* This holds for any host, if mbatchd knows the name, even before it has a value. */
    snprintf(requirement, sizeof(requirement), "select[type==any || %s>=0]", self->site->resource);
    return ask(self, "bhosts", "-R", requirement, "Bad resource requirement") &&
           (*self->result.out || not_applied(self, "the running mbatchd does not know the resource",
                                             self->site->resource));
}

static bool check_queue(struct asking *self, const struct lsf_queue *queue)
{
    char starter[LSF_VALUE_SIZE], requeue[LSF_VALUE_SIZE];

    if (!ask(self, "bqueues", "-l", queue->name, "No such queue"))
        return false;
    lsf_queue_setting(self->result.out, "JOB_STARTER", starter, sizeof(starter));
    lsf_queue_setting(self->result.out, "REQUEUE_EXIT_VALUES", requeue, sizeof(requeue));
    return (lsf_is_our_starter(starter) && text_in_list(requeue, LSF_REQUEUE_STATUS)) ||
           not_applied(self,
                       "the running mbatchd does not have the settings in lsb.queues for queue",
                       queue->name);
}

void lsf_doctor_live(const struct doctor *doctor, const struct lsf_site *site)
{
    struct asking self = {doctor, site, {0}};
    bool good = check_lim(&self) && check_elim(&self) && check_mbatchd(&self);

    ARRAY_FOREACH(queue, &site->queues)
        good = good && (!lsf_is_our_starter(queue->starter) || check_queue(&self, queue));
    free(self.result.out);
}
