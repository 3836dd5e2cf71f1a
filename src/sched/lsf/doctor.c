/* Whether OpenLava or LSF is set up to fill every GPU, and to give none to two jobs. */
#include <glob.h>
#include <unistd.h>

#include "sched/lsf/cli.h"
#include "sched/lsf/jobs.h"
#include "sched/lsf/site.h"
#include "util/text.h"

#define SEE_SETUP "`gputally setup lsf` prints"

struct elims {
    bool ours;
    char other[PATH_MAX];
};

static void find_elims(const struct lsf_site *site, struct elims *elims)
{
    char pattern[PATH_MAX + 8];
    glob_t found;

    snprintf(pattern, sizeof(pattern), "%s/elim*", site->server_dir);
    if (glob(pattern, 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        bool ours = script_is_ours(path, LSF_SCRIPT_HEADING);

        if (text_equal(strrchr(path, '/'), "/elim") || site->runs_every_elim) {
            elims->ours |= ours;
            if (!ours && !*elims->other)
                TEXT_COPY(elims->other, path);
        }
    }
    globfree(&found);
}

static void check_elim(const struct doctor *doctor, const struct lsf_site *site)
{
    struct elims elims = {0};

    if (!site->dynamic) {
        doctor_say(doctor, LEVEL_WARNING, "lsf_fixed_count",
                   "%s is a fixed count, so jobs are sent to GPUs that are in use outside the "
                   "scheduler, or have failed",
                   site->resource);
        doctor_fix(doctor, "Use the resource and the elim that " SEE_SETUP ".");
        return;
    }
    if (!*site->server_dir) {
        doctor_say(doctor, LEVEL_UNCHECKED, "lsf_conf", "the elim cannot be checked");
        doctor_fix(doctor, "Set LSF_SERVERDIR.");
        return;
    }
    find_elims(site, &elims);
    if (elims.ours)
        return;
    if (*elims.other)
        doctor_say(doctor, LEVEL_FAULT, "lsf_double_count",
                   "%s comes from %s, not from gputally. If that reports free GPUs, each job with "
                   "rusage[%s=N] is counted twice, and only half of the GPUs fill",
                   site->resource, elims.other, site->resource);
    else
        doctor_say(doctor, LEVEL_FAULT, "lsf_no_elim",
                   "%s has no elim that lim would run, so jobs that ask for %s stay pending",
                   site->server_dir, site->resource);
    doctor_fix(doctor, "Install the elim as " SEE_SETUP "; it can keep yours running.");
}

static void check_resource(const struct doctor *doctor, const struct lsf_site *site)
{
    if (site->released) {
        doctor_say(doctor, LEVEL_FAULT, "lsf_release",
                   "%s does not have RELEASE = N in %s, so the GPU of a suspended job is given to "
                   "another job",
                   site->resource, site->shared);
        doctor_fix(doctor, "Use the row that " SEE_SETUP ".");
    }
    if (site->increasing || !*site->location) {
        doctor_say(doctor, LEVEL_FAULT, "lsf_resource", "%s %s", site->resource,
                   site->increasing ? "has INCREASING = Y, so a reservation adds to it"
                                    : "is in no ResourceMap, so no host has it");
        doctor_fix(doctor, "Use the rows that " SEE_SETUP ".");
    }
}

static void check_queue(const struct doctor *doctor, const struct lsf_site *site,
                        const struct lsf_queue *queue, bool any_starter)
{
    struct lsf_rusage rusage;

    lsf_rusage_parse(queue->res_req, site->resource, &rusage, NULL);
    if (rusage.expires) {
        doctor_say(doctor, LEVEL_FAULT, "lsf_duration",
                   "queue %s reserves %s with a duration, after which the GPU of a running job is "
                   "given to another job",
                   queue->name, site->resource);
        doctor_fix(doctor, "Remove duration from its RES_REQ, and from users' own requests.");
    }
    if (rusage.amount > 1) {
        doctor_say(doctor, LEVEL_WARNING, "lsf_queue_amount",
                   "queue %s reserves %g GPUs, so on OpenLava even a job that asks for one waits "
                   "until %g are free",
                   queue->name, rusage.amount, rusage.amount);
        doctor_fix(
            doctor,
            "Remove rusage from its RES_REQ, and let each job ask for the GPUs that it needs.");
    }
    if (!lsf_is_our_starter(queue->starter)) {
        doctor_say(doctor, rusage.named || !any_starter ? LEVEL_FAULT : LEVEL_NOTE,
                   "lsf_no_starter",
                   "queue %s does not have gputally's starter, so its jobs are not told which GPU "
                   "is theirs",
                   queue->name);
        doctor_fix(doctor, "If its jobs can run on GPU hosts, add the lines that " SEE_SETUP ".");
    } else if (!text_in_list(queue->requeue, LSF_REQUEUE_STATUS)) {
        doctor_say(doctor, LEVEL_FAULT, "lsf_no_requeue",
                   "queue %s does not requeue on status %s, so a job that finds no free GPU fails",
                   queue->name, LSF_REQUEUE_STATUS);
        doctor_fix(doctor, "Add %s to its REQUEUE_EXIT_VALUES.", LSF_REQUEUE_STATUS);
    }
}

static void check_site(const struct doctor *doctor, const struct lsf_site *site)
{
    size_t before = doctor->notes->count;
    bool any_starter = false, sound = true;

    ARRAY_FOREACH(queue, &site->queues)
        any_starter |= lsf_is_our_starter(queue->starter);
    if (*site->dropped) {
        doctor_say(
            doctor, LEVEL_FAULT, "lsf_dropped_row",
            "in %s, the row for %s does not have one value for each column, so lim ignores it",
            site->shared, site->dropped);
        doctor_fix(doctor, "If you added a RELEASE column, remove it again, and use the separate "
                           "section that " SEE_SETUP ".");
        return;
    }
    if (!site->declared && (any_starter || (*site->lookalike && !site->native))) {
        doctor_say(doctor, any_starter ? LEVEL_FAULT : LEVEL_WARNING, "lsf_resource_name",
                   "the scheduler has no resource called %s, so gputally gives no job a GPU",
                   site->resource);
        if (*site->lookalike)
            doctor_fix(doctor,
                       "If %s counts GPUs, set `resource = %s` under [lsf] in gputally.conf, on "
                       "each GPU host and on the hub.",
                       site->lookalike, site->lookalike);
        else
            doctor_fix(doctor,
                       "Add the rows that " SEE_SETUP
                       ", or name your own resource with `resource` under [lsf] in gputally.conf.");
        return;
    }
    if (!site->declared) {
        doctor_say(doctor, site->native ? LEVEL_OK : LEVEL_NOTE, "lsf_accounting",
                   "%s, so gputally measures its jobs, but does not choose their GPUs",
                   site->native ? "LSF assigns GPUs itself"
                                : "the scheduler has no resource for GPUs");
        if (!site->native)
            doctor_fix(doctor, "To let gputally choose them, add what " SEE_SETUP ".");
        return;
    }
    check_resource(doctor, site);
    check_elim(doctor, site);
    ARRAY_FOREACH(queue, &site->queues)
        check_queue(doctor, site, queue, any_starter);
    if (!*site->queue_file)
        doctor_say(doctor, LEVEL_NOTE, "lsf_conf",
                   "lsb.queues is not on this machine, so the queues are not checked");
    for (size_t i = before; i < doctor->notes->count; i++)
        sound &= doctor->notes->findings[i].level != LEVEL_FAULT;
    if (sound)
        lsf_doctor_live(doctor, site);
    if (doctor->notes->count == before)
        doctor_say(doctor, LEVEL_OK, "lsf", "the resource, the elim and every queue are in order");
}

void lsf_doctor(const struct doctor *doctor)
{
    struct lsf_site site;
    struct error err;

    /* The hub's machine may also be a node. */
    if (doctor_has_checked(doctor, doctor->check))
        return;
    if (lsf_site_read(&site, doctor->cli->config.lsf.resource, &err) < 0) {
        doctor_say(doctor, LEVEL_UNCHECKED, "lsf_conf", "the settings cannot be checked: %s",
                   err.text);
        doctor_fix(doctor, "Run this as root, or set LSF_ENVDIR to the right folder.");
    } else if (*site.conf) {
        check_site(doctor, &site);
    }
    lsf_site_free(&site);
}
