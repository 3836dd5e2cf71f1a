/* gputally lsf: what OpenLava and LSF run. The job starter is here, and the elim in elim.c. */
#include "sched/lsf/cli.h"

#include <stdlib.h>

#include "cli/chain.h"
#include "cli/client.h"
#include "cli/job_text.h"
#include "cli/lease_client.h"
#include "sched/lsf/jobs.h"
#include "sched/lsf/site.h"
#include "util/log.h"
#include "util/text.h"

static int requeue(const char *why)
{
    const char *values = getenv("LSB_EXIT_REQUEUE");

    if (values && text_in_list(values, LSF_REQUEUE_STATUS))
        log_info("the job goes back to its queue: %s", why);
    else
        log_error(
            "the job cannot start now, and only REQUEUE_EXIT_VALUES = %s would requeue it: %s",
            LSF_REQUEUE_STATUS, why);
    return EXIT_NO_GPU;
}

static int lease(const struct cli *cli, int64_t gpus)
{
    struct order order;
    struct error err;
    json_t *grant = NULL;

    order_init(&order, ORDER_JOB);
    order.gpus = gpus;
    order.facts.label.cpus = lsf_job_slots();
    order.facts.label.submit = lsf_job_submit();
    TEXT_COPY(order.facts.label.array, getenv(CHAIN_VARIABLE));
    if (text_equal(order.facts.label.array, CHAIN_OF_OWN_ID))
        TEXT_COPY(order.facts.label.array, getenv("LSB_JOBID"));

    enum lease_outcome outcome = lease_obtain(cli, &order, 0, &grant, &err);
    if (outcome == LEASE_NOT_NOW || outcome == LEASE_UNREACHABLE)
        return requeue(err.text);
    if (outcome != LEASE_GRANTED)
        return cli_fail("the job cannot have its GPUs: %s", err.text);
    lease_print_exports(lease_variables(grant));
    puts("gputally_job=$GPUTALLY_LEASE");
    json_decref(grant);
    return EXIT_OK;
}

/* Nothing is said to a job that plainly wants none. */
static void explain_no_gpu(const struct cli *cli, const struct lsf_rusage *rusage)
{
    const char *resource = cli->config.lsf.resource;

    if (*cli->config_error.text)
        log_warning("the job gets no GPU, since it reserves no %s. If GPUs have another name here, "
                    "that setting was not read: %s",
                    resource, cli->config_error.text);
    else if (*rusage->lookalike && !rusage->named)
        log_warning("the job gets no GPU, since it reserves %s and not %s. If %s counts GPUs, an "
                    "admin must set `resource = %s` under [lsf] in gputally.conf",
                    rusage->lookalike, resource, rusage->lookalike, rusage->lookalike);
    else if (rusage->selects)
        log_warning("the job gets no GPU, because select[] does not reserve one; add rusage[%s=1]",
                    resource);
}

/* Prints lines for the job's shell to evaluate. */
static int start(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {{"per-job", no_argument, NULL, 'j'}, {0}};
    struct lsf_rusage rusage;
    struct error err;
    bool per_job = false;

    while (cli_option(cli, argc, argv, options) != -1)
        per_job = true;
    if (cli_no_arguments(cli, argc, argv))
        return EXIT_USAGE;
    if (!getenv("LSB_JOBID"))
        return cli_fail("this is for a queue's JOB_STARTER; `gputally setup lsf` prints the line");

    enum lsf_answer answer = lsf_job_rusage(cli->config.lsf.resource, &rusage, &err);
    if (answer == LSF_SILENT)
        return requeue(err.text);
    if (answer == LSF_WRONG)
        return cli_fail("cannot tell how many GPUs the job asked for: %s", err.text);
    if (rusage.native)
        return EXIT_OK;

    int64_t gpus = lsf_rusage_gpus(&rusage, lsf_job_slots(), per_job);
    if (gpus > 0)
        return lease(cli, gpus);
    explain_no_gpu(cli, &rusage);

    /* The submitter's values were copied into the job. */
    json_t *none = lease_no_gpu_variables();
    if (!none)
        return requeue("out of memory");
    lease_print_exports(none);
    puts("unset GPUTALLY_GPU_UUIDS GPUTALLY_LEASE");
    json_decref(none);
    return EXIT_OK;
}

/* The job cannot end in the books before its processes do, or it could leave them at will. But to
 * whoever reads the end of its output, it is over. */
static void show_as_ended(json_t *job, bool fresh)
{
    if (*field_text(job, "end") || !text_equal(field_text(job, "id"), getenv("GPUTALLY_LEASE")))
        return;
    json_object_set_new(job, "end", json_string(time_format(clock_wall()).text));
    json_object_set_new(job, "final", json_boolean(fresh));
}

/* `job`, after a fresh look, so that the job's last seconds are in it. */
static int report(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'}, {0}};
    char target[TARGET_SIZE] = "/api/v1/jobs/";
    bool as_json = false;
    json_t *answer, *job;

    while (cli_option(cli, argc, argv, options) != -1)
        as_json = true;
    if (optind != argc - 1 || !*argv[optind])
        return cli_usage(cli, "give one job's id");
    client_add_text(target, sizeof(target), argv[optind]);

    bool fresh =
        client_request(cli->socket, LEASES_TARGET, NULL, CLIENT_TIMEOUT, &answer, NULL) == 200;
    json_decref(answer);
    if (!(job = cli_get(cli, target, CLIENT_TIMEOUT)))
        return EXIT_FAILED;
    cli_warn_if_behind(job);
    if (as_json) {
        cli_print_json(job);
    } else {
        show_as_ended(job, fresh);
        job_text_print(stdout, job);
    }
    json_decref(job);
    return EXIT_OK;
}

static int verb_lsf(struct cli *cli, int argc, char **argv)
{
    static const struct verb parts[] = {
        {"elim", .run = lsf_elim}, {"start", .run = start}, {"report", .run = report}, {0}};

    return cli_run_part(cli, parts, argc, argv);
}

static char *list_names(const struct config *config, enum section_kind kind, struct error *err)
{
    if (kind == SECTION_QOS)
        return strdup("");
    if (kind == SECTION_ACCOUNT) {
        error_set(err, "a job can name any project");
        return NULL;
    }

    struct lsf_site site = {0};
    char *lines = NULL;
    if (lsf_site_read(&site, config->lsf.resource, err) == 0) {
        size_t size = site.queues.count * (sizeof(site.queues.at->name) + 1);

        if (size == 0)
            error_set(err, "no lsb.queues with a queue is found");
        else if ((lines = calloc(size, 1)))
            ARRAY_FOREACH(queue, &site.queues)
                text_append(lines, size, "%s\n", queue->name);
    }
    lsf_site_free(&site);
    return lines;
}

const struct scheduler_cli lsf_cli = {
    .name = "lsf",
    .verb = {"lsf", verb_lsf, false},
    .setup = lsf_setup,
    .doctor = lsf_doctor,
    .names = list_names,
    .doctor_hub = lsf_doctor,
    .chain = &lsf_chain,
};
