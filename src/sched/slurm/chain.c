/* A chain's jobs, as sbatch takes them. */
#include <inttypes.h>

#include "cli/chain.h"
#include "sched/slurm/cli.h"
#include "sched/slurm/commands.h"
#include "util/text.h"

static void add_options(struct submission *job, const struct chain_options *options)
{
    for (size_t i = 0; i < options->count; i++)
        chain_add(job, "%s", options->word[i]);
}

/* sbatch takes the last comment, so ours repeats the user's. */
static void add_mark(struct submission *job)
{
    const char *own = "";

    for (size_t i = 0; i < job->words.count && !job->short_of_memory; i++) {
        const char *rest = text_after(job->words.at[i], "--comment");

        if (rest && *rest == '=')
            own = rest + 1;
        else if (rest && !*rest && i + 1 < job->words.count)
            own = job->words.at[++i];
    }
    chain_add(job, "--comment=%s%s" SLURM_CHAIN_MARK "%s%s", own, *own ? " " : "",
              job->count > 0 ? "=" : "", job->count > 0 ? job->ids[0] : "");
}

static void make_job(struct submission *job, const struct chain_stage *stage)
{
    char after[CHAIN_LIST_SIZE] = "";

    chain_add(job, "--parsable");
    chain_add(job, "--job-name=%s", stage->name);
    add_options(job, &job->chain->options[job->row]);
    add_options(job, &stage->options[job->row]);
    if (stage->cpus)
        chain_add(job, "--cpus-per-task=%" PRId64, stage->cpus);
    if (stage->gpus)
        chain_add(job, "--gres=gpu:%" PRId64, stage->gpus);
    if (job->count > 0) {
        for (size_t i = stage->always ? 0 : job->count - 1; i < job->count; i++)
            text_append(after, sizeof(after), ":%s", job->ids[i]);
        chain_add(job, "--dependency=%s%s", stage->always ? "afterany" : "afterok", after);
        chain_add(job, "--kill-on-invalid-dep=yes");
    }
    add_mark(job);
    chain_add(job, "--wrap=%s", stage->command);
}

const struct chain_submitter slurm_chain = {
    .submit = "sbatch",
    .cancel = "scancel",
    .reserved = "-d --dependency --wrap -W --wait -G --gpus --gres --gpus-per-node --gpus-per-task "
                "-a --array -M --clusters --test-only",
    .short_options = true,
    .id_after = "", /* "102" or "102;CLUSTER" */
    .id_ends = ";\n",
    .make_job = make_job,
};
