/* What the hook reads from its environment, and what doctor is told about slurm.conf. */
#include "slurm_folder.h"

#include <unistd.h>

#include "sched/slurm/cli.h"
#include "sched/slurm/environment.h"

static struct job_facts facts;

static int read_environment(void)
{
    struct slurm_numbering numbering;

    facts_init(&facts);
    slurm_numbering_init(&numbering, &config);
    return slurm_environment_facts(&numbering, &facts, NULL);
}

static void reads_the_variables_of_slurmd(void **state)
{
    (void)state;
    setenv("SLURM_JOB_ID", "12x", 1);
    assert_int_equal(read_environment(), -1);
    setenv("SLURM_JOB_ID", "12", 1);
    setenv("SLURM_JOB_GPUS", "1,2", 1);
    setenv("CUDA_VISIBLE_DEVICES", "0,1", 1);
    setenv("SLURM_JOB_NODELIST", "n[1-4]", 1);
    setenv("SLURMD_NODENAME", "n3", 1);
    setenv("SLURM_JOB_CPUS_PER_NODE", "8(x2),4,2", 1);
    setenv("SLURM_JOB_SLUID", "sEKNKTV3WPV500", 1);
    setenv("SLURM_JOB_ACCOUNT", "physics", 1);
    setenv("SLURM_JOB_QOS", "gold", 1);
    setenv("SLURM_HET_JOB_ID", "11", 1);
    unsetenv("SLURM_JOB_UID");
    assert_int_equal(read_environment(), 0);
    assert_string_equal(facts.gpus, "1,2");
    assert_string_equal(facts.other_gpus, "minor:1,minor:2");
    assert_string_equal(facts.label.run, "sEKNKTV3WPV500");
    assert_string_equal(facts.scheduler_node, "n3");
    assert_string_equal(facts.label.account, "physics");
    assert_string_equal(facts.label.qos, "gold");
    assert_int_equal(facts.het_leader, 11);
    assert_int_equal(facts.label.cpus, 4);
    assert_int_equal(facts.label.uid, UNKNOWN);

    setenv("CUDA_VISIBLE_DEVICES", "GPU-5f1c,MIG-77aa", 1);
    assert_int_equal(read_environment(), 0);
    assert_string_equal(facts.gpus, "GPU-5f1c,MIG-77aa");
    assert_string_equal(facts.other_gpus, "");

    unsetenv("CUDA_VISIBLE_DEVICES");
    setenv("SLURM_JOB_GPUS", "1,two", 1);
    assert_int_equal(read_environment(), 0);
    assert_false(facts.gpus_known);
}

#define CANCELLED "slurmstepd-n1: error: *** JOB 7 ON n1 CANCELLED AT 2026-12-30T11:30:04"
#define STOPPED   "slurmstepd-n1: error: gputally: STOP: job 7 is stopped after a warning\n"

static void reads_how_a_job_ended_in_its_own_file(void **state)
{
    static const struct {
        const char *text;
        enum end_reason reason;
    } cases[] = {
        {"", END_COMPLETED},
        {"no line's end" CANCELLED " ***\nTraceback\n", END_CANCELLED},
        {CANCELLED " DUE TO TIME LIMIT ***\n", END_TIMEOUT},
        {CANCELLED " DUE TO PREEMPTION ***\n", END_PREEMPTED},
        {CANCELLED " DUE TO JOB REQUEUE ***\n", END_REQUEUED},
        {STOPPED CANCELLED " ***\n", END_POLICY},
        {STOPPED, END_COMPLETED},
        {STOPPED CANCELLED " DUE TO JOB REQUEUE ***\n\nGPU report for job 7\n", END_COMPLETED},
        {"slurmstepd-n1: error: *** JOB 77 ON n1 CANCELLED AT 2026-12-30T11:30:04 ***\n",
         END_COMPLETED},
    };
    struct slurm_user_file file = {geteuid(), getegid(), "", path_of("errors")};

    (void)state;
    assert_int_equal(slurm_read_end(&file, "7", clock_boot() + MINUTE), END_UNKNOWN);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        put("errors", cases[i].text);
        file.path = path_of("errors");
        assert_int_equal(slurm_read_end(&file, "7", clock_boot() + MINUTE), cases[i].reason);
    }
    file.path = "/dev/null";
    assert_int_equal(slurm_read_end(&file, "7", clock_boot() + MINUTE), END_UNKNOWN);
}

static struct slurm_hooks check(const char *version, const char *conf)
{
    struct slurm_hooks hooks;
    char script[64];

    snprintf(script, sizeof(script), "#!/bin/sh\necho slurm %s\n", version);
    put("scontrol", script);
    put("slurm.conf", conf);
    assert_int_equal(slurm_hooks_check(&config, &hooks, NULL), 0);
    assert_true(hooks.configured);
    return hooks;
}

static void finds_the_hook_where_slurm_would_run_it(void **state)
{
    (void)state;
    put("d/ours", "#!/bin/sh\n/usr/bin/gputally hook slurm\n");
    put("d/theirs", "#!/bin/sh\n# gputally hook slurm\n");
    struct slurm_hooks hooks = check("22.05.8", "prolog=d/*\nEpilog=d/theirs\nPrologFlags=Serial");
    assert_true(hooks.in_prolog);
    assert_false(hooks.in_epilog);
    assert_false(hooks.alloc);
    assert_true(check("22.05.8", "PrologFlags=Serial,contain").alloc);
    assert_false(check("22.05.8", "Epilog=d/ours\nEpilog=d/theirs").in_epilog);
    assert_true(check("26.05.3", "Epilog=d/ours\nEpilog=d/theirs").in_epilog);
    assert_int_equal(chmod(path_of("d/ours"), 0644), 0);
    assert_false(check("26.05.3", "Epilog=d/ours").in_epilog);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(reads_the_variables_of_slurmd),
        folder_test(reads_how_a_job_ended_in_its_own_file),
        folder_test(finds_the_hook_where_slurm_would_run_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
