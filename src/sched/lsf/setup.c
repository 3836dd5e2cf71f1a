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

/* Only ". PATH;" lets the script set the variables of a whole command line. */
bool lsf_is_our_starter(const char *starter)
{
    for (const char *dot = starter; (dot = strstr(dot, ". ")); dot++) {
        const char *start = dot + 1 + strspn(dot + 1, " ");
        char path[LSF_VALUE_SIZE];

        snprintf(path, sizeof(path), "%.*s", (int)strcspn(start, ";"), start);
        if (strchr(start, ';') && script_is_ours(text_trim(path), LSF_SCRIPT_HEADING))
            return true;
    }
    return false;
}

static int plan_script(struct plan *plan, int which, struct error *err)
{
    size_t size;
    FILE *out;

    if (snprintf(plan->scripts[which].path, PATH_MAX, "%s/lsf-%s", plan->folder,
                 which == ELIM ? "elim" : "starter") >= PATH_MAX ||
        plan->folder[strspn(plan->folder, PLAIN_LETTERS)])
        return error_set(err,
                         "lsb.queues cannot name a script in %s; use a plainer path, with no "
                         "spaces or special characters",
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
    const struct lsf_site *site = &plan->site;

    fprintf(out,
            "# gputally: settings for OpenLava or LSF. The scripts must exist on every host that\n"
            "# the queues use. Jobs then ask for GPUs with: bsub -R 'rusage[%s=1]'\n",
            site->resource);
    if (!*site->conf)
        fputs("# No lsf.conf was found. With LSF_ENVDIR set, this fits itself to your site.\n",
              out);
    if (!site->declared && *site->lookalike)
        fprintf(
            out,
            "#\n# You have a resource called %s. If your jobs use that to ask for GPUs, FIRST put\n"
            "# `resource = %s` under [lsf] in gputally.conf, and run this again.\n",
            site->lookalike, site->lookalike);
    if (site->native)
        fputs(
            "#\n# Your LSF assigns GPUs itself (LSB_GPU_NEW_SYNTAX). For jobs that use bsub -gpu\n"
            "# you need NONE of this: gputallyd finds and accounts for them as it is.\n",
            out);
    scripts_show(out, plan->scripts, SCRIPT_COUNT, plan->folder);
}

static void print_settings(FILE *out, const struct plan *plan)
{
    const struct lsf_site *site = &plan->site;

    fprintf(out,
            "\n# lsf.shared: add this whole section at the end, and delete any other row for %s.\n"
            "# Add no column to the section that you have: lim would drop its other rows.\n"
            "Begin Resource\n"
            "RESOURCENAME  TYPE     INTERVAL  INCREASING  RELEASE  DESCRIPTION\n"
            "%-13s Numeric  15        N           N        (GPUs open to batch jobs)\n"
            "End Resource\n"
            "\n# lsf.cluster.NAME: add the row, in place of any other for %s.\n"
            "Begin ResourceMap\n"
            "RESOURCENAME  LOCATION\n"
            "%-13s %s\n"
            "End ResourceMap\n"
            "\n# lsb.queues: add to each queue that reaches a GPU host, keeping any exit values.\n"
            "Begin Queue\n"
            "JOB_STARTER = . %s;\n"
            "REQUEUE_EXIT_VALUES = " LSF_REQUEUE_STATUS "\n"
            "End Queue\n",
            site->resource, site->resource, site->resource, site->resource,
            site->dynamic && *site->location ? site->location : "[default]",
            plan->scripts[STARTER].path);
}

static void print_link(FILE *out, const struct plan *plan, const char *name)
{
    const char *folder = plan->site.server_dir;

    fprintf(out, "#   ln -s %s ", plan->scripts[ELIM].path);
    /* OpenLava 2.2's profile does not set the variable, and then the shell must refuse. */
    if (!*folder)
        fputs("\"${LSF_SERVERDIR:?}\"", out);
    else if (folder[strspn(folder, PLAIN_LETTERS)])
        script_put_quoted(out, folder);
    else
        fputs(folder, out);
    fprintf(out, "/%s\n", name);
}

static void print_last_steps(FILE *out, const struct plan *plan)
{
    fputc('\n', out);
    if (!plan->site.runs_every_elim) {
        fputs("# On OpenLava, rename any elim of your own to elim.site, where it is still run. "
              "Then:\n",
              out);
        print_link(out, plan, "elim");
    }
    if (plan->site.runs_every_elim || !*plan->site.server_dir) {
        fprintf(out, "# On IBM LSF, where no other elim may report %s:\n", plan->site.resource);
        print_link(out, plan, "elim.gputally");
    }
    fputs("# Then: lsadmin reconfig; badmin mbdrestart; and after a minute, gputally doctor\n",
          out);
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

    int result = lsf_site_read(&plan->site, request->config->lsf.resource, err);
    /* A fixed count is replaced, together with its map. */
    plan->site.per_job &= plan->site.dynamic || plan->site.runs_every_elim;
    if (result == 0 && (result = make_scripts(plan, err)) == 0) {
        print_preface(out, plan);
        print_settings(out, plan);
        print_last_steps(out, plan);
    }
    for (int i = 0; i < SCRIPT_COUNT; i++)
        free(plan->scripts[i].text);
    lsf_site_free(&plan->site);
    free(plan);
    return result;
}
