/* The schedulers' listings against stand-ins for their commands, for what the installed ones cannot
 * be made to say: other versions' forms, hostile text, and answers that are cut short. */
#include "slurm_folder.h"

#include "sched/schedulers.h"
#include "sched/slurm/commands.h"
#include "sched/slurm/site.h"

/* Each line of `jobs` is a job, as "Field=value;Field=value". */
static const char squeue[] =
    "#!/bin/sh\n"
    "cd \"${0%/*}\"; [ -n \"$SQUEUE_FORMAT2\" ] || exec cat records\n"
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

/* What Slurm 22.05 prints, with fewer keys. */
#define NODE(name, state, gres, used, features, partitions)                                        \
    "NodeName=" name " Arch=x86_64 CoresPerSocket=8  CPUAlloc=4 CPUEfctv=16 CPUTot=16 "            \
    "AvailableFeatures=" features " Gres=" gres " GresDrain=N/A GresUsed=" used                    \
    " OS=Linux #1 SMP "                                                                            \
    " RealMemory=16000 AllocMem=4000 Sockets=1 State=" state " ThreadsPerCore=2 TmpDisk=100 "      \
    "Owner=N/A MCS_label=N/A Partitions=" partitions "  AllocTRES= CapWatts=n/a\n"
#define PARTITION(name, more)                                                                      \
    "PartitionName=" name " " more " AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL QoS=N/A "      \
    "ExclusiveUser=NO MaxNodes=UNLIMITED MaxTime=UNLIMITED MinNodes=0 MaxCPUsPerNode=UNLIMITED "   \
    "PriorityTier=1 ReqResv=NO OverSubscribe=NO State=UP JobDefaults=(null)\n"
#define CONFIG(enforce)                                                                            \
    "AccountingStorageEnforce = " enforce "\nDefMemPerCPU            = 100\n"                      \
    "SchedulerParameters     = bf_window=60\nSchedulerType           = sched/backfill\n"           \
    "SelectType              = select/cons_tres\nSelectTypeParameters    = CR_CORE_MEMORY\n"

static void slurm_site(void)
{
    put("squeue", squeue);
    put("records", "1 1 N/A |\n5 5 N/A a[1-9]|\n20 20 1-9%2 |\n");
    put("scontrol", "#!/bin/sh\nexec cat \"${0%/*}/$3\"\n");
    put("config", CONFIG("none"));
    put("node",
        NODE("a1", "MIXED", "gpu:a100:4(S:0-1),shard:8,nic:2",
             "gpu:a100:3(IDX:0,2-3),shard:0,nic:1", "big,ib", "gpu,short,small")
            NODE("a2", "MIXED+DRAIN", "gpu:a100:4", "gpu:a100:1(IDX:0),shard:1", "big", "gpu")
                NODE("a3", "ALLOCATED*", "gpu:a100:4", "gpu:a100:0(IDX:N/A)", "big", "gpu")
                    NODE("c1", "IDLE", "(null)", "", "(null)", "gpu,cpu")
                        NODE("v1", "IDLE+POWERED_DOWN", "gpu:v100:2", "gpu:v100:0(IDX:N/A)",
                             "(null)", "gpu"));
    put("partition", PARTITION("gpu", "") PARTITION("short", "MaxTime=01:00:00 PriorityTier=5")
                         PARTITION("small", "MaxCPUsPerNode=8") PARTITION("cpu", ""));
    put("licenses", "LicenseName=mat Total=2 Used=1 Free=1 Reserved=0 Remote=no\n");
    put("reservation", "No reservations in the system\n");
}

static void slurm_lists(const char *jobs)
{
    put("jobs", jobs);
    assert_int_equal(list("slurm"), 0);
}

static void slurm_has(const char *jobs)
{
    slurm_site();
    slurm_lists(jobs);
}

/* Job 1, with these fields. */
static struct demand demand_of(const char *fields)
{
    char line[512];

    snprintf(line, sizeof(line), "1;Account=sub;QOS=lim;TimeLimit=30:00;%s\n", fields);
    slurm_lists(line);
    assert_int_equal(job("1")->state, LISTED_WAITING);
    return job("1")->demand;
}

static void slurm_jobs_need_more_than_they_ask_for(void **state)
{
    static const struct {
        const char *fields;
        int cpus, memory;
        unsigned whole;
    } cases[] = {
        {"tres-alloc=cpu=3,mem=3000M,node=1;MinMemory=1000M", 4, 4000, 0},
        {"tres-alloc=cpu=3,mem=1.50G,node=1;MinMemory=1.50G", 4, 1536, 0},
        {"tres-alloc=cpu=1,mem=100M,node=1;MinMemory=100M", 2, 200, 0},
        {"tres-alloc=cpu=1,mem=6G,node=1;MinMemory=6G", 2, 6144, 0},
        {"tres-alloc=cpu=3,mem=1G,node=1;MinMemory=1G;SCT=*:*:1", 6, 1024, 0},
        {"tres-alloc=cpu=3,mem=1G,node=1;MinMemory=1G;NumTasks=3;ntpercore=1", 6, 1024, 0},
        {"tres-alloc=cpu=1,node=1;MinMemory=0;cpus-per-tres=gpu:4;mem-per-tres=gpu:3000", 4, 3000,
         0},
        {"tres-alloc=cpu=1,mem=4G,node=1;MinMemory=100M;mem-per-tres=gres:gpu:4096", 2, 4096, 0},
        {"tres-alloc=cpu=2,mem=1G,node=1;MinMemory=1G;mem-per-tres=gpu:3000", 2, 1024, 0},
        {"tres-alloc=cpu=1,mem=16000M,node=1;MinMemory=0", 2, 0, 1u << RESOURCE_MEMORY},
        {"tres-alloc=cpu=2,mem=1G,node=1;MinMemory=1G;OverSubscribe=NO", 2, 1024,
         1u << RESOURCE_GPUS | 1u << RESOURCE_CPUS},
        {"tres-alloc=cpu=2,mem=1G,node=1;MinMemory=1G;OverSubscribe=NO;Exclusive=NO", 2, 1024, 0},
        {"tres-alloc=cpu=2,mem=1G,node=1;MinMemory=1G;OverSubscribe=USER", 2, 1024,
         1u << RESOURCE_CPUS},
    };

    (void)state;
    slurm_site();
    put("job", "JobId=1 MinCPUsNode=1 MinMemoryNode=6G MinTmpDiskNode=0\n");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct demand demand = demand_of(cases[i].fields);

        assert_int_equal(demand.all.of[RESOURCE_CPUS], cases[i].cpus);
        assert_int_equal(max64(demand.all.of[RESOURCE_MEMORY], demand.least.of[RESOURCE_MEMORY]),
                         cases[i].memory);
        assert_int_equal(demand.whole, cases[i].whole);
        assert_false(demand.unsure);
    }
    put("job", "JobId=1 JobName=x MinMemoryNode=6G MinCPUsNode=1 MinMemoryCPU=6G\n");
    assert_int_equal(demand_of(cases[3].fields).least.of[RESOURCE_MEMORY], 12288);
}

static void slurm_jobs_that_cannot_be_checked_are_unsure(void **state)
{
    static const char *const unsure[] = {
        "Licenses=mat:2",
        "Licenses=other",
        "Partition=small",
        "CoreSpec=1",
        "BurstBuffer=x",
        "tres-per-socket=gres:gpu:1",
        "SCT=2:*:*",
        "HetJobOffset=0",
        "JobID=2",
        "tres-per-job=gres:gpu:2;tres-alloc=node=2;Contiguous=1",
        "tres-per-job=gres:gpu:2;tres-alloc=node=2;Partition=gpu,short"};

    (void)state;
    slurm_site();
    for (size_t i = 0; i < COUNT_OF(unsure); i++)
        assert_true(demand_of(unsure[i]).unsure);
    assert_false(demand_of("Licenses=mat").unsure);
    assert_true(job("1")->demand.rationed);
    assert_int_equal(demand_of("Partition=gpu,short").tier, 5);
    assert_int_equal(demand_of("Partition=gpu,short;TimeLimit=2:00:00").tier, 1);
    demand_of("tres-per-job=N/A;tres-per-node=gres:gpu:1,gres:nic:1");
    assert_string_equal(job("1")->hosts, "a1");
    slurm_lists("1;tres-per-node=gres:nic:2\n5;MinTmpDisk=101M\n");
    assert_int_equal(job("1")->state, LISTED_BLOCKED);
    assert_int_equal(job("5")->state, LISTED_BLOCKED);
}

static void slurm_limits_are_checked_whatever_the_reason(void **state)
{
    static const struct {
        const char *parent, *user, *qos, *qos_user;
        bool unsure, rationed;
    } cases[] = {
        {"MaxJobs=1(5)", "MaxJobsAccrue=1(9)", "GrpSubmitJobs=1(9)", "cpu=N(7)", false, false},
        {"GrpTRES=cpu=N(7),gres/gpu=4(3)", "", "", "", false, true},
        {"GrpTRES=cpu=N(7),gres/gpu=4(4)", "", "", "", true, false},
        {"", "MaxJobs=7(7)", "", "", true, false},
        {"", "MaxTRESPJ=cpu=3", "", "", true, false},
        {"", "MaxWallPJ=30", "MaxTRESPN=gres/gpu=1", "", false, false},
        {"", "", "GrpTRESMins=gres/gpu=100(50) GrpTRESRunMins=gres/gpu=N(20)", "", false, true},
        {"", "", "GrpTRESMins=gres/gpu=100(50) GrpTRESRunMins=gres/gpu=N(21)", "", true, false},
        {"", "", "", "cpu=N(1),gres/gpu=2(2)", true, false},
        {"", "", "", "gres/gpu=N(2),gres/gpu:a100=0(0)", true, false},
    };
    char text[1024];

    (void)state;
    slurm_site();
    put("config", CONFIG("associations,limits,qos"));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        snprintf(text, sizeof(text),
                 "Current Association Manager state\nAssociation Records\n"
                 "ClusterName=lab Account=lab UserName= Partition= ID=3 ParentAccount= %s\n"
                 "ClusterName=lab Account=sub UserName= Partition= ID=4 ParentAccount=lab(3)\n"
                 "ClusterName=lab Account=sub UserName=ada(1001) Partition= ParentAccount= %s\n"
                 "QOS Records\nQOS=lim(2) GrpJobs=N(1) %s MinTRESPJ= Account Limits= "
                 "sub={MaxJobsPA=N(1) MaxTRESPA=cpu=N(1)} User Limits= 1002={MaxJobsPU=1(1) "
                 "MaxTRESPU=cpu=N(1)} 1001={MaxJobsPU=N(1) MaxTRESPU=%s}\n",
                 cases[i].parent, cases[i].user, cases[i].qos, cases[i].qos_user);
        put("assoc_mgr", text);

        struct demand demand = demand_of("tres-alloc=cpu=3,node=1,gres/gpu=1;MinMemory=1G");
        assert_int_equal(demand.unsure, cases[i].unsure);
        assert_int_equal(demand.rationed, cases[i].rationed);
    }
    put("assoc_mgr", "Current Association Manager state\n");
    assert_true(demand_of("").unsure);
}

static void slurm_lists_what_its_gpu_nodes_have(void **state)
{
    (void)state;
    slurm_site();
    put("reservation", "ReservationName=a b StartTime=4000000000 EndTime=4000003600 Nodes=a[1-2] "
                       "Licenses=(null)\nReservationName=old StartTime=5 EndTime=9 Nodes=v1\n");
    slurm_lists("1;tres-per-job=N/A\n2;tres-per-job=N/A;Partition=cpu\n");
    assert_int_equal(listing.jobs.count, 1);
    assert_int_equal(listing.backfill.window, HOUR);
    assert_int_equal(listing.nodes.count, 4);

    const struct listed_node *nodes = listing.nodes.at;
    assert_memory_equal(&nodes[0].supply.free, (&(struct resources){{1, 12, 12000}}),
                        sizeof(struct resources));
    assert_int_equal(nodes[0].supply.reserved_from, 4000000000 * SECOND);
    assert_int_equal(nodes[1].supply.free.of[RESOURCE_GPUS], UNKNOWN);
    assert_int_equal(nodes[3].supply.reserved_from, 0);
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
              "5\n6;ReqNodes=a2\n7;Reason=QOSMaxGRESPerUser\n8;Reason=None\n"
              "9;Reservation=course\n10;tres-per-job=N/A;Reason=None\n");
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

#define TABLE "JOBID   USER    STAT  QUEUE      FROM_HOST   EXEC_HOST   JOB_NAME   SUBMIT_TIME\n"

static void what_is_not_understood_is_no_empty_queue(void **state)
{
    (void)state;
    slurm_has("");
    slurm_has("1\n");
    put("node", "a1 gpu\n");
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
        folder_test(slurm_jobs_need_more_than_they_ask_for),
        folder_test(slurm_jobs_that_cannot_be_checked_are_unsure),
        folder_test(slurm_limits_are_checked_whatever_the_reason),
        folder_test(slurm_lists_what_its_gpu_nodes_have),
        folder_test(slurm_arrays_wait_up_to_their_limit),
        folder_test(a_job_is_confirmed_by_id_owner_and_run),
        folder_test(what_is_not_understood_is_no_empty_queue),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
