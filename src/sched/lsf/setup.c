#include "sched/lsf/cli.h"

#include "sched/lsf/jobs.h"
#include "sched/lsf/site.h"
#include "util/text.h"

/* The starter's path is pasted into each job's shell script as it stands. */
#define PLAIN_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+@,:"

enum {
    ELIM,
    STARTER,
    SCRIPT_COUNT
};

struct plan {
    struct setup_request request;
    struct lsf_site site;
    char folder[PATH_MAX];
    struct script scripts[SCRIPT_COUNT];
};

static void put_elim(FILE *out, const struct plan *plan)
{
    fputs("# OpenLava runs only one elim, so the site's own is run from here, with ELIMARGS.\n"
          "if [ \"${0##*/}\" = elim ] && [ -x \"$0.site\" ]; then\n"
          "    set -- -- \"$0.site\" \"$@\"\n"
          "else\n"
          "    set --\n"
          "fi\n"
          "exec ",
          out);
    script_put_program(out, &plan->request);
    fprintf(out, " lsf elim --interval %ds \"$@\"\n", (int)max64(3 * plan->site.poll / SECOND, 1));
}

static void put_starter(FILE *out, const struct plan *plan)
{
    fputs("# The job's own shell reads this. Status " LSF_REQUEUE_STATUS " requeues the job.\n"
          "gputally_lsf() {\n    ",
          out);
    script_put_program(out, &plan->request);
    fprintf(out,
            " lsf \"$@\"\n"
            "}\n"
            "gputally_lines=$(gputally_lsf start%s) || exit\n"
            "gputally_job=\n"
            "eval \"$gputally_lines\"\n"
            "if [ -n \"$gputally_job\" ] && [ -z \"${GPUTALLY_QUIET-}\" ]; then\n"
            "    trap 'gputally_lsf report \"$gputally_job\" >&2 || :' EXIT\n"
            "fi\n",
            plan->site.per_job ? " --per-job" : "");
}

static int plan_script(struct plan *plan, int which, struct error *err)
{
    size_t size;
    FILE *out;

    if (snprintf(plan->scripts[which].path, PATH_MAX, "%s/lsf-%s", plan->folder,
                 which == ELIM ? "elim" : "starter") >= PATH_MAX ||
        plan->folder[strspn(plan->folder, PLAIN_LETTERS)])
        return error_set(err, "lsb.queues cannot name a script in %s; use a plainer path",
                         plan->folder);
    if (!(out = open_memstream(&plan->scripts[which].text, &size)))
        return error_memory(err);
    fputs(LSF_SCRIPT_HEADING, out);
    (which == ELIM ? put_elim : put_starter)(out, plan);
    return fclose(out) == 0 ? 0 : error_memory(err);
}

static int make_scripts(struct plan *plan, struct error *err)
{
    const char *write_dir = plan->request.write_dir;

    TEXT_COPY(plan->folder, write_dir ? write_dir : SCRIPT_FOLDER);
    if (plan_script(plan, ELIM, err) < 0 || plan_script(plan, STARTER, err) < 0)
        return -1;
    return write_dir
               ? scripts_write(plan->scripts, SCRIPT_COUNT, write_dir, LSF_SCRIPT_HEADING, err)
               : 0;
}

static void print_preface(FILE *out, const struct plan *plan)
{
    fputs("# gputally: settings for OpenLava or LSF. The scripts must exist on every host that\n"
          "# the queues use. Jobs then ask for GPUs with: bsub -R 'rusage[" LSF_RESOURCE "=1]'\n",
          out);
    if (!*plan->site.conf)
        fputs("# No lsf.conf was found. With LSF_ENVDIR set, this fits itself to your site.\n",
              out);
    if (plan->site.native)
        fputs(
            "#\n# Your LSF assigns GPUs itself (LSB_GPU_NEW_SYNTAX). For jobs that use bsub -gpu\n"
            "# you need NONE of this: gputallyd finds and accounts for them as it is.\n",
            out);
    scripts_show(out, plan->scripts, SCRIPT_COUNT, plan->folder);
}

static void print_settings(FILE *out, const struct plan *plan)
{
    fprintf(out,
            "\n# lsf.shared: add the row, and the RELEASE column if there is none.\n"
            "Begin Resource\n"
            "RESOURCENAME  TYPE     INTERVAL  INCREASING  RELEASE  DESCRIPTION\n" LSF_RESOURCE
            "           Numeric  15        N           N        "
            "(GPUs open to batch jobs)\n"
            "End Resource\n"
            "\n# lsf.cluster.NAME: add the row.\n"
            "Begin ResourceMap\n"
            "RESOURCENAME  LOCATION\n" LSF_RESOURCE "           %s\n"
            "End ResourceMap\n"
            "\n# lsb.queues: add to each queue that reaches a GPU host, keeping any exit values.\n"
            "Begin Queue\n"
            "JOB_STARTER = . %s;\n"
            "REQUEUE_EXIT_VALUES = " LSF_REQUEUE_STATUS "\n"
            "End Queue\n",
            plan->site.per_job ? plan->site.location : "[default]", plan->scripts[STARTER].path);
    fprintf(
        out,
        "\n# On OpenLava, rename any $LSF_SERVERDIR/elim of your own to elim.site, where it is\n"
        "# still run, and then:\n"
        "#   ln -s %s $LSF_SERVERDIR/elim\n"
        "# On IBM LSF, where no other elim may report " LSF_RESOURCE ":\n"
        "#   ln -s %s $LSF_SERVERDIR/elim.gputally\n"
        "# Then: lsadmin reconfig; badmin mbdrestart; gputally doctor\n",
        plan->scripts[ELIM].path, plan->scripts[ELIM].path);
}

int lsf_setup(const struct setup_request *request, FILE *out, struct error *err)
{
    struct plan *plan = calloc(1, sizeof(*plan));

    if (!plan)
        return error_memory(err);
    plan->request = *request;
    /* A job has its submitter's environment, which may name another socket. */
    if (!request->socket)
        plan->request.socket = request->config->node.socket;

    int result = lsf_site_read(&plan->site, err);
    /* A fixed count is replaced, together with its map. */
    plan->site.per_job &= plan->site.dynamic;
    if (result == 0 && (result = make_scripts(plan, err)) == 0) {
        print_preface(out, plan);
        print_settings(out, plan);
    }
    for (int i = 0; i < SCRIPT_COUNT; i++)
        free(plan->scripts[i].text);
    lsf_site_free(&plan->site);
    free(plan);
    return result;
}
