/* A chain's jobs, as bsub takes them. */
#include <inttypes.h>

#include "cli/chain.h"
#include "sched/lsf/cli.h"
#include "sched/lsf/jobs.h"
#include "sched/lsf/site.h"
#include "util/text.h"

static const char *resource;
static bool per_job, native; /* as in struct lsf_site */

static void read_site(const struct config *config)
{
    struct lsf_site site;

    resource = config->lsf.resource;
    lsf_site_read(&site, resource, NULL);
    per_job = site.per_job;
    /* Only on the site's word: bsub -gpu can crash OpenLava's mbatchd. */
    native = site.native && !site.declared;
    lsf_site_free(&site);
}

/* bsub takes one requirement, so the last -R is set aside to be merged with ours. */
static void add_options(struct submission *job, const struct chain_options *options,
                        const char **requirement)
{
    for (size_t i = 0; i < options->count; i++) {
        if (text_equal(options->word[i], "-R") && i + 1 < options->count)
            *requirement = options->word[++i];
        else
            chain_add(job, "%s", options->word[i]);
    }
}

static bool has_word(const struct submission *job, const char *word)
{
    ARRAY_FOREACH(each, &job->words)
        if (text_equal(*each, word))
            return true;
    return false;
}

static void add_requirement(struct submission *job, const struct chain_stage *stage,
                            const char *own)
{
    const char *span = stage->cpus > 1 && !strstr(own, "span[") ? "span[hosts=1]" : "";
    const char *section = strstr(own, "rusage[");
    /* A share for each slot, rounded down: the starter rounds the sum up. */
    int64_t share = 10000 * stage->gpus / (per_job ? 1 : max64(stage->cpus, 1));
    char amount[96] = "", *text = NULL;
    int length;

    if (stage->gpus > 0 && native) {
        chain_add(job, "-gpu");
        chain_add(job, "num=%" PRId64, stage->gpus);
    } else if (stage->gpus > 0) {
        text_append(amount, sizeof(amount), "rusage[%s=%g%c", resource, (double)share / 10000,
                    section ? ':' : ']');
    }
    if (section && *amount)
        length = asprintf(&text, "%.*s%s%s %s", (int)(section - own), own, amount,
                          section + strlen("rusage["), span);
    else
        length = asprintf(&text, "%s %s%s%s", own, amount, *amount ? " " : "", span);
    if (length < 0) {
        job->short_of_memory = true;
        return;
    }
    if (*text_trim(text)) {
        chain_add(job, "-R");
        chain_add(job, "%s", text_trim(text));
    }
    free(text);
}

/* bsub pastes a lone argument into the job's script as it stands. */
static void add_script(struct submission *job, const char *command)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    if (out)
        script_put_quoted(out, command);
    if (out && fclose(out) == 0)
        chain_add(job, "/bin/sh -c %s", text);
    else
        job->short_of_memory = true;
    free(text);
}

static void make_job(struct submission *job, const struct chain_stage *stage)
{
    const char *requirement = "";
    char after[CHAIN_LIST_SIZE] = "";

    /* bsub hands its environment on to the job's starter. */
    setenv(CHAIN_VARIABLE, job->count > 0 ? job->ids[0] : CHAIN_OF_OWN_ID, 1);
    chain_add(job, "-J");
    chain_add(job, "%s", stage->name);
    add_options(job, &job->chain->options[job->row], &requirement);
    add_options(job, &stage->options[job->row], &requirement);
    /* Else the output would be mailed. */
    if (!has_word(job, "-o") && !has_word(job, "-oo")) {
        chain_add(job, "-o");
        chain_add(job, "%s-%%J.out", stage->name);
    }
    if (stage->cpus) {
        chain_add(job, "-n");
        chain_add(job, "%" PRId64, stage->cpus);
    }
    add_requirement(job, stage, requirement);
    if (job->count > 0) {
        for (size_t i = stage->always ? 0 : job->count - 1; i < job->count; i++)
            text_append(after, sizeof(after), "%s%s(%s)", *after ? " && " : "",
                        stage->always ? "ended" : "done", job->ids[i]);
        chain_add(job, "-w");
        chain_add(job, "%s", after);
    }
    add_script(job, stage->command);
}

/* LSF leaves a job pending for ever once its dependency has failed. This one starts when any of
 * the first `steps` jobs fails or the last of them ends, and removes those that are left. */
static void make_cleanup(struct submission *job, size_t steps)
{
    char after[CHAIN_LIST_SIZE] = "", victims[CHAIN_LIST_SIZE] = "";
    const char *requirement;

    for (size_t i = 0; i + 1 < steps; i++) {
        text_append(after, sizeof(after), "exit(%s) || ", job->ids[i]);
        text_append(victims, sizeof(victims), " %s", job->ids[steps - 1 - i]);
    }
    chain_add(job, "-J");
    chain_add(job, "chain-end");
    add_options(job, &job->chain->options[job->row], &requirement);
    chain_add(job, "-o");
    chain_add(job, "/dev/null");
    chain_add(job, "-w");
    chain_add(job, "%sended(%s)", after, job->ids[steps - 1]);
    chain_add(job, "bkill%s; true", victims);
}

const struct chain_submitter lsf_chain = {
    .submit = "bsub",
    .cancel = "bkill",
    .reserved = "-w -n -J -K -I -Ip -Is -gpu",
    .id_after = "Job <", /* "Job <102> is submitted to ..." */
    .id_ends = ">",
    .prepare = read_site,
    .make_job = make_job,
    .make_cleanup = make_cleanup,
};
