/* The schedulers' listings against stand-ins for their commands, for what the installed ones cannot
 * be made to say: other versions' forms, hostile text, and answers that are cut short. */
#include "slurm_folder.h"

#include "sched/schedulers.h"
#include "sched/slurm/commands.h"
#include "sched/slurm/pending.h"

/* Each line of `jobs` is a job, as "Field=value;Field=value". */
static const char squeue[] =
    "#!/bin/sh\n"
    "cd \"${0%/*}\"; [ -n \"$SQUEUE_FORMAT2\" ] || exec cat arrays\n"
    "exec awk -F';' '{ delete v; v[\"UserID\"] = 1001; v[\"UserName\"] = \"ada\"\n"
    "  v[\"State\"] = \"PENDING\"; v[\"PriorityLong\"] = 9; v[\"Reason\"] = \"Priority\"\n"
    "  v[\"Partition\"] = \"gpu\"; v[\"tres-per-job\"] = \"gres/gpu:1\"; v[\"JobArrayID\"] = $1\n"
    "  v[\"JobID\"] = $1 + 0\n"
    "  for (i = 2; i <= NF; i++) { n = index($i, \"=\"); v[substr($i, 1, n - 1)] = substr($i, n + "
    "1) }\n"
    "  count = split(ENVIRON[\"SQUEUE_FORMAT2\"], items, \",\")\n"
    "  for (i = 1; i <= count; i++) { split(items[i], p, \":\")\n"
    "    printf \"%s%s\", p[1] in v ? v[p[1]] : \"N/A\", p[2] }\n"
    "  print \"\" }' jobs\n";

static struct listing listing;
static struct error err;

/* bjobs has two answers, which are named by its last option, as in "bjobs-w". */
static void prints(const char *command, const char *text)
{
    char name[64];

    snprintf(name, sizeof(name), "%s.out", command);
    put(name, text);
    if (text_after(command, "bjobs"))
        put("bjobs", "#!/bin/sh\nexec cat \"$0$3.out\"\n");
    else
        put(command, "#!/bin/sh\nexec cat \"$0.out\"\n");
}

static int list(const char *scheduler)
{
    char path[128];

    snprintf(path, sizeof(path), "%s:/usr/bin:/bin", folder);
    setenv("PATH", path, 1);
    setenv("LSF_ENVDIR", folder, 1);
    listing_free(&listing);
    return scheduler_find(scheduler)->list(&config, &listing, &err);
}

static const struct listed_job *job(const char *id)
{
    const struct listed_job *found = listing_find(&listing, "", id);

    if (!found)
        fail_msg("job %s is not listed", id);
    return found;
}

static void slurm_has(const char *jobs)
{
    put("squeue", squeue);
    put("jobs", jobs);
    put("arrays", "20 1-9%2\n");
    prints("sinfo", "a1|gpu|mixed|gpu:a100:4(S:0-1),shard:8|big,ib|\n"
                    "a1|short|mixed|gpu:a100:4(S:0-1),shard:8|big,ib|\n"
                    "a2|gpu|draining|gpu:a100:4|big|\n"
                    "a3|gpu|allocated*|gpu:a100:4|big|\n"
                    "c1|gpu|idle|(null)|(null)|\n"
                    "v1|gpu|idle~|gpu:v100:2|(null)|\n");
    assert_int_equal(list("slurm"), 0);
}

static void slurm_counts_gpus_in_every_form(void **state)
{
    static const struct {
        struct slurm_tres tres;
        int gpus, nodes;
        const char *kind;
    } cases[] = {
        {{"node=2", "", "gres:gpu:3", "", "", "2", "2", "*"}, 6, 2, ""},
        {{"cpu=1,node=1", "", "gpu", "", "", "2", "1", "*"}, 1, 1, ""},
        {{"", "", "gres/nic:2,gres/gpu:a100", "", "", "3", "1", "*"}, 3, 3, "a100"},
        {{"", "gres/gpu:1g.5gb:2", "", "", "", "1", "1", "*"}, 2, 0, "1g.5gb"},
        {{"", "", "", "gres/gpu=1", "", "1", "3", "*"}, 3, 0, ""},
        {{"", "", "", "", "gres:gpu:1", "2", "1", "2:*:*"}, 4, 2, ""},
        {{"gres/gpu=2,gres/gpu:v100=2,gres/gpumem=9", "", "", "", "", "1", "4", "*"}, 2, 0, "v100"},
        {{"", "", "gres/gpu:a100:1,gres/gpu:v100:1", "", "", "1", "1", "*"}, 2, 1, ""},
        {{"gres/gpuutil=5", "", "gres/shard:1", "", "", "1", "1", "*"}, 0, 1, ""},
    };
    struct slurm_request request;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        slurm_request_read(&cases[i].tres, &request);
        assert_int_equal(request.gpus, cases[i].gpus);
        assert_int_equal(request.nodes, cases[i].nodes);
        assert_string_equal(request.kind, cases[i].kind);
    }
}

static void slurm_reads_constraints_from_left_to_right(void **state)
{
    static const char *const met[] = {"",        "big",        "big&ib",     "big,ib", "x|ib",
                                      "[x|big]", "(x|big)&ib", "[x*2&ib*1]", "x&y|big"};
    static const char *const unmet[] = {
        "x", "bi", "big&x", "big|ib&x", "[(big&x)*2&y*1]", "((((((((((((x"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(met); i++)
        assert_true(slurm_features_allow(met[i], "big,ib"));
    for (size_t i = 0; i < COUNT_OF(unmet); i++)
        assert_false(slurm_features_allow(unmet[i], "big,ib"));
}

static void slurm_jobs_wait_only_for_nodes_that_could_run_them(void **state)
{
    (void)state;
    slurm_has("1\n2;tres-per-job=gres/gpu:v100:1\n3;Feature=big\n4;Partition=short,none\n"
              "5;ExcNodes=a[1-9]\n6;ReqNodes=a2\n7;Reason=QOSMaxGRESPerUser\n8;Reason=None\n"
              "9;Reservation=course\n10;tres-per-job=N/A\n");
    assert_string_equal(job("1")->hosts, "a1,v1");
    assert_string_equal(job("2")->hosts, "v1");
    assert_string_equal(job("3")->hosts, "a1");
    assert_string_equal(job("4")->hosts, "a1");
    assert_string_equal(job("5")->hosts, "v1");
    assert_int_equal(listing.jobs.count, 9);
    for (size_t i = 0; i < listing.jobs.count; i++)
        assert_int_equal(listing.jobs.at[i].state, i < 5 ? LISTED_WAITING : LISTED_BLOCKED);
}

static void slurm_jobs_wait_for_nodes_that_are_kept_for_others(void **state)
{
    (void)state;
    slurm_has("1;Reason=Nodes required for job are DOWN, DRAINED or reserved for jobs in higher "
              "priority partitions\n"
              "2;Reason=Nodes required for job are DOWN, DRAINED, REBOOTING or reserved for jobs "
              "in higher priority partitions\n");
    assert_int_equal(job("1")->state, LISTED_WAITING);
    assert_int_equal(job("2")->state, LISTED_WAITING);
}

static void slurm_arrays_wait_up_to_their_limit(void **state)
{
    (void)state;
    slurm_has("20_1;JobID=21;State=RUNNING;StartTime=1000\n20_2\n20_3\n20_10\n30_1\n30_2\n");
    assert_string_equal(job("21")->handle, "20_1");
    assert_null(listing_find(&listing, "", "20"));
    assert_int_equal(job("20_2")->state, LISTED_WAITING);
    assert_int_equal(job("20_3")->state, LISTED_BLOCKED);
    assert_int_equal(job("20_10")->state, LISTED_BLOCKED);
    assert_int_equal(job("30_2")->state, LISTED_WAITING);
}

static void a_job_is_confirmed_by_id_owner_and_run(void **state)
{
    struct job_label label = {.id = "7", .scope = "lab", .uid = 1001};

    (void)state;
    slurm_has("7;State=RUNNING;StartTime=1000;Cluster=lab\n8;State=SUSPENDED;StartTime=1000\n");
    assert_ptr_equal(listing_confirm(&listing, &label, 1001 * SECOND, &err), job("7"));
    assert_null(listing_confirm(&listing, &label, 900 * SECOND, &err));
    assert_contains(err.text, "another run");
    label.uid = 1002;
    assert_null(listing_confirm(&listing, &label, 1001 * SECOND, &err));
    assert_contains(err.text, "another user's");
    label = (struct job_label){.id = "7", .scope = "other", .uid = 1001};
    assert_null(listing_confirm(&listing, &label, 1001 * SECOND, &err));
    label = (struct job_label){.id = "8", .uid = 1001};
    assert_null(listing_confirm(&listing, &label, 1001 * SECOND, &err));
}

#define TABLE     "JOBID   USER    STAT  QUEUE      FROM_HOST   EXEC_HOST   JOB_NAME   SUBMIT_TIME\n"
#define SUBMITTED "Fri Dec 25 09:07:57: Submitted from host <n1>, CWD <$HOME>"
#define WANTS_GPU ", Requested Resources <rusage[gpu=1]>;\n"
#define NO_GPU                                                                                     \
    " PENDING REASONS:\n Not usable to the queue: 3 hosts;\n Job's requirements for reserving "    \
    "resource (gpu) not satisfied: 1 host;\n"

static void lsf_believes_no_job_about_its_owner_or_another_job(void **state)
{
    (void)state;
    prints("bqueues", "QUEUE: gpuq\nRES_REQ:  rusage[gpu=2]\n");
    prints("bjobs-w", TABLE "1 ada RUN gpuq n1 n1 x Dec 25 09:07\n"
                            "2 ada PEND gpuq n1 - x Dec 25 09:07\n"
                            "3 bob RUN gpuq n1 n1 x Dec 25 09:07\n"
                            "4 ada PEND gpuq n1 - x[5] Dec 25 09:07\n"
                            "5 ada PEND gpuq n1 - x Dec 25 09:07\n");
    prints("bjobs-l",
           "\nJob Id <1>, Job Name <x>, User <bob>, Status <PEND>, x>, User <ada>, Status <RUN>, "
           "Command <\n"
           "Job <3>, User <bob>, Status <RUN>\n" SUBMITTED WANTS_GPU
           "\nJob Id <2>, User <ada>, Status <PEND>, Queue <gpuq>, Command <x>\n" SUBMITTED
           ", 3 Processors Requested, Specified Hosts <n1>, <n2>;\n" NO_GPU
           "\nJob Id <3>, User <bob>, Status <RUN>, Queue <gpuq>, Command <x>\n" SUBMITTED WANTS_GPU
           "Fri Dec 25 09:08:00: Started on <n1>;\n"
           "\nJob <4[5]>, User <ada>, Status <PEND>, Command <(gpu) admin or root>\n" SUBMITTED
               WANTS_GPU " PENDING REASONS:\n Job dependency condition not satisfied;\n"
           "\nJob <5>, User <ada>, Status <PEND>, Command <x>\n" SUBMITTED
           ", 2 Task(s), Requested GPU <num=2/task:mode=shared>;\n" NO_GPU);
    assert_int_equal(list("lsf"), 0);
    assert_string_equal(job("1")->user, "ada");
    assert_int_equal(job("1")->state, LISTED_RUNNING);
    assert_int_equal(job("2")->state, LISTED_WAITING);
    assert_int_equal(job("2")->gpus, 6);
    assert_string_equal(job("2")->hosts, "n1,n2");
    assert_true(job("3")->indirect);
    assert_int_equal(scheduler_find("lsf")->stop(&config, job("3"), STOP_BY_CANCEL, "", &err), -1);
    assert_int_equal(job("4[5]")->state, LISTED_BLOCKED);
    assert_int_equal(job("5")->gpus, 4);
}

static void what_is_not_understood_is_no_empty_queue(void **state)
{
    (void)state;
    slurm_has("");
    slurm_has("1\n");
    prints("sinfo", "a1 gpu\n");
    assert_int_equal(list("slurm"), -1);
    put("jobs", "1;UserID=ada\n");
    assert_int_equal(list("slurm"), -1);
    prints("squeue", "1 gpu PD\n");
    assert_int_equal(list("slurm"), -1);

    put("bjobs", "#!/bin/sh\necho 'No unfinished job found' >&2; exit 255\n");
    assert_int_equal(list("lsf"), 0);
    put("bjobs", "#!/bin/sh\necho 'LSF is down. Please wait ...' >&2\n");
    assert_int_equal(list("lsf"), -1);
    prints("bjobs-w", "ID OWNER\n1 ada\n");
    assert_int_equal(list("lsf"), -1);
    prints("bjobs-w", TABLE "1 ada RUN gpuq n1 n1 x Dec 25 09:07\n");
    prints("bjobs-l", "{\"RECORDS\": []}\n");
    assert_int_equal(list("lsf"), -1);

    prints("qconf", "gpu gpu INT <= YES YES 0 0\n");
    prints("qstat", "<job_info><queue_info></queue_info><job_info></job_info></job_info>\n");
    assert_int_equal(list("gridengine"), 0);
    prints("qstat", "<job_info><queue_info></queue_info><job_info><job_list state=\"pending\">\n");
    assert_int_equal(list("gridengine"), -1);

    prints("condor_config_val", "CONDOR_VERSION = 23.9.6\n");
    prints("condor_status", "");
    assert_int_equal(list("condor"), -1);
    prints("condor_status", "one\t<127.0.0.1:1>\n");
    prints("condor_q", "");
    assert_int_equal(list("condor"), 0);
    assert_true(listing_covers(&listing, "one"));
    assert_false(listing_covers(&listing, "two"));
    prints("condor_q", "1\t0\tada@x\n");
    assert_int_equal(list("condor"), -1);
    listing_free(&listing);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slurm_counts_gpus_in_every_form),
        cmocka_unit_test(slurm_reads_constraints_from_left_to_right),
        folder_test(slurm_jobs_wait_only_for_nodes_that_could_run_them),
        folder_test(slurm_jobs_wait_for_nodes_that_are_kept_for_others),
        folder_test(slurm_arrays_wait_up_to_their_limit),
        folder_test(a_job_is_confirmed_by_id_owner_and_run),
        folder_test(lsf_believes_no_job_about_its_owner_or_another_job),
        folder_test(what_is_not_understood_is_no_empty_queue),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
