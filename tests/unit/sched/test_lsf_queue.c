/* The queue of OpenLava and LSF, from stand-ins for their commands: several hosts, IBM's forms, and
 * hostile text. OpenLava's words are those that 2.2 and 4.0 print; IBM's are from its manuals. */
#include "slurm_folder.h"

#include "sched/schedulers.h"

#define TABLE     "JOBID   USER    STAT  QUEUE      FROM_HOST   EXEC_HOST   JOB_NAME   SUBMIT_TIME\n"
#define SUBMITTED ": Submitted from host <n1>, CWD <$HOME>"
#define DATE      "Fri Dec 25 09:07:57"
#define ONE_GPU   ", Requested Resources <rusage[gpu=1]>"
#define PENDING   ";\n PENDING REASONS:\n "
#define NO_GPU    "Job's requirements for reserving resource (gpu) not satisfied: "
#define QUEUE                                                                                      \
    "\nQUEUE: gpuq\n"                                                                              \
    "PRIO NICE STATUS          MAX JL/U JL/P JL/H NJOBS  PEND   RUN SSUSP USUSP  RSV \n"
#define NO_LIMITS QUEUE "  1    0  Open:Active       -    -    -    -     1     1     0     0\n"
#define USERS     "USER/GROUP          JL/P    MAX  NJOBS   PEND    RUN  SSUSP  USUSP    RSV \n"
#define HOSTS     "HOST_NAME          STATUS          JL/U    MAX  NJOBS    RUN  SSUSP  USUSP    RSV \n"

static struct listing listing;
static struct error err;

static void prints(const char *command, const char *text)
{
    char name[64];

    snprintf(name, sizeof(name), "%s.out", command);
    put(name, text);
    put(command, "#!/bin/sh\nexec cat \"$0.out\"\n");
}

static void usual_site(void)
{
    prints("bqueues", NO_LIMITS);
    prints("busers", USERS "default - - - - - - - -\n");
    /* Of the hosts, only n2 has the resource fs. */
    put("hosts",
        HOSTS "n1 ok - 16 2 2 0 0 0\nn2 ok - 16 13 13 0 0 0\nn3 closed_Full - 4 4 4 0 0 0\n"
              "n4 ok 2 - 0 0 0 0 0\n");
    put("bhosts", "#!/bin/sh\ncd \"${0%/*}\"\n"
                  "case $3 in *fs*) exec grep 'HOST\\|n2' hosts;; *) exec cat hosts;; esac\n");
}

static void list(const char *table, const char *records)
{
    char path[128];

    put("bjobs-w", table);
    put("bjobs-l", records);
    put("bjobs", "#!/bin/sh\nexec cat \"$0$3\"\n");
    snprintf(path, sizeof(path), "%s:/usr/bin:/bin", folder);
    setenv("PATH", path, 1);
    setenv("LSF_ENVDIR", folder, 1);
    listing_free(&listing);
    assert_int_equal(scheduler_find("lsf")->list(&config, &listing, &err), 0);
}

static const struct listed_job *job(const char *id)
{
    const struct listed_job *found = listing_find(&listing, "", id);

    if (!found)
        fail_msg("job %s is not listed", id);
    return found;
}

/* `rest` follows the job's folder in its record. */
static const struct listed_job *one_job(const char *status, const char *rest)
{
    char record[2048];

    snprintf(record, sizeof(record), "\nJob <7>, User <ada>, Status <%s>, Command <x>\n%s%s\n",
             status, DATE SUBMITTED, rest);
    list(TABLE "7 ada PEND gpuq n1 - x Dec 25 09:07\n", record);
    return job("7");
}

static const char *waits_on(const char *rest)
{
    const struct listed_job *found = one_job("PEND", rest);

    if (found->state == LISTED_WAITING)
        assert_string_equal(listing.hosts, "n1,n2,n3,n4");
    return found->state == LISTED_WAITING ? found->hosts : "blocked";
}

static void a_job_waits_only_on_hosts_where_it_lacks_nothing_else(void **state)
{
    static const char *const cases[][2] = {
        {ONE_GPU PENDING NO_GPU "n1, n4;\n Closed by LSF administrator: n2;", "n1,n4"},
        {ONE_GPU PENDING NO_GPU "2 hosts;", "blocked"},
        {ONE_GPU PENDING "Job slot limit reached: n3;", "blocked"},
        {ONE_GPU PENDING "Job dependency condition not satisfied: n1;", "blocked"},
        {", Exclusive Execution" ONE_GPU PENDING NO_GPU "n1;", "blocked"},
        {", Requested Resources <select[gpu>0] rusage[gpu=1]>" PENDING
         "Job's resource requirements not satisfied: n1, n2, n3;",
         "n1,n2"},
        {", Requested Resources <select[gpu>0 && fs] rusage[gpu=1]>" PENDING
         "Job's resource requirements not satisfied: n1, n2;",
         "n2"},
        {", 4 Processors Requested" ONE_GPU PENDING NO_GPU "n1, n2, n4;", "n1"},
        {", 2 Processors Requested" ONE_GPU PENDING "Not enough job slot(s): n1;", "n1"},
        {ONE_GPU PENDING "Queue's resource requirements not satisfied: n1, n4;", "n1"},
    };
    const char *last = cases[COUNT_OF(cases) - 1][0];

    (void)state;
    usual_site();
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (!text_equal(waits_on(cases[i][0]), cases[i][1]))
            fail_msg("%s waits on %s", cases[i][0], waits_on(cases[i][0]));

    prints("busers", USERS "ada 0.5 - - - - - - -\n");
    assert_string_equal(waits_on(last), "blocked");
    usual_site();
    prints("bqueues", QUEUE "  1    0  Open:Active       -    -    -    2     1     1\n");
    assert_string_equal(waits_on(last), "blocked");
    prints("bqueues", NO_LIMITS "RES_REQ:  rusage[gpu=4]\n");
    assert_string_equal(waits_on(cases[0][0]), "blocked");
    usual_site();
    prints("lsload", "HOST_NAME status gpu\nn1 ok -\nn4 ok 2.0\n");
    assert_string_equal(waits_on(cases[0][0]), "n4");
    put("bhosts", "#!/bin/sh\nexit 255\n");
    assert_string_equal(waits_on(cases[0][0]), "blocked");
}

static void any_hold_may_be_ours_and_a_suspended_job_is_not_pending(void **state)
{
    (void)state;
    usual_site();
    assert_int_equal(
        one_job("PSUSP", ONE_GPU PENDING "The job was suspended by the user while pending: n1;")
            ->state,
        LISTED_HELD_BY_US);
    one_job("USUSP", ONE_GPU ";\n" DATE ": Started on <n2>;\n SUSPENDING REASONS:\n"
                             " The job was suspended by user;");
    assert_int_equal(job("7")->state, LISTED_IN_BETWEEN);
    assert_string_equal(job("7")->hosts, "n2");
    assert_true(job("7")->marked);
}

static void a_job_that_starts_as_it_is_held_is_resumed(void **state)
{
    const struct listed_job pending = {.id = "7", .handle = "7", .state = LISTED_WAITING};
    const struct listed_job *jobs[] = {&pending};
    char said[16];

    (void)state;
    usual_site();
    prints("bstop", "Job <7> is being stopped\n");
    put("bresume", "#!/bin/sh\necho \"$@\" | tee \"$0.got\"\n");
    one_job("PSUSP", ONE_GPU ";");
    assert_int_equal(scheduler_find("lsf")->hold(&config, jobs, 1, "", &err), 0);
    assert_true(file_read(path_of("bresume.got"), said, sizeof(said)) < 0);

    one_job("USUSP", ONE_GPU ";\n" DATE ": Started on <n1>;");
    assert_int_equal(scheduler_find("lsf")->hold(&config, jobs, 1, "", &err), 0);
    assert_true(file_read(path_of("bresume.got"), said, sizeof(said)) > 0);
    assert_string_equal(said, "7\n");
}

/* As bjobs does, which drops a space at a break. */
static void append_folded(char *out, size_t size, const char *line, int indent)
{
    for (int room = 79; *line; room = 79 - indent) {
        text_append(out, size, "%.*s\n", room, line);
        line += strnlen(line, (size_t)room);
        if (*line)
            text_append(out, size, "%*s", indent, "");
        line += *line == ' ';
    }
}

static void a_record_is_read_wherever_it_is_broken(void **state)
{
    static char table[8192], records[65536];
    char line[512];

    (void)state;
    usual_site();
    for (int year = 0; year < 2; year++) {
        TEXT_COPY(table, TABLE);
        *records = '\0';
        for (int id = 1; id <= 58; id++) {
            text_append(table, sizeof(table), "%d ada PEND gpuq n1 - x\n", id);
            text_append(records, sizeof(records), "\nJob <%d>, Status <PEND>\n", id);
            snprintf(line, sizeof(line),
                     DATE "%s" SUBMITTED ", Output File <%0*d>, 2 Processors Requested, "
                          "Requested Resources <mem>10 rusage[gpu=1] span[hosts=1]>;",
                     year ? " 2020" : "", id, 0);
            append_folded(records, sizeof(records), line, year ? 26 : 21);
            text_append(records, sizeof(records), " PENDING REASONS:\n");
            snprintf(line, sizeof(line), " %s%0*d, n1;", NO_GPU, id, 0);
            append_folded(records, sizeof(records), line, year ? 26 : 21);
        }
        list(table, records);
        assert_int_equal(listing.jobs.count, 58);
        ARRAY_FOREACH(each, &listing.jobs) {
            assert_int_equal(each->state, LISTED_WAITING);
            assert_int_equal(each->gpus, 2);
            assert_int_equal(llabs(each->submit / SECOND - 1608887277) < 86400, year);
        }
    }
}

static void gpus_that_ibm_lsf_assigns_are_counted(void **state)
{
    static const struct {
        const char *rest, *queue;
        int gpus;
    } cases[] = {
        {", 2 Task(s), Requested GPU <num=2/task:mode=shared>;", "", 4},
        {", Requested GPU;", "", 1},
        {", Requested GPU <mode=shared>;", "GPU_REQ:  num=3\n", 3},
        {", Requested GPU <num=1>;", "GPU_REQ:  num=3\n", 1},
        {";", "GPU_REQ:  num=2:mode=shared\n", 2},
        {";", "GPU_REQ:  mode=shared\n", 1},
        {", 8 Task(s), Requested Resources <rusage[ngpus_physical=2.00]>;", "", 2},
        {";", "RES_REQ:  rusage[ngpus_physical=1]\n", 1},
        {";\n\n GPU REQUIREMENT DETAILS:\n Combined: num=4:mode=shared\n Effective: -", "", 4},
    };
    char queue[512];

    (void)state;
    usual_site();
    assert_string_equal(waits_on(", Requested GPU <num=1>" PENDING
                                 "Job's requirements for reserving resource (ngpus_physical) not "
                                 "satisfied: n1;"),
                        "n1");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        snprintf(queue, sizeof(queue), NO_LIMITS "%s", cases[i].queue);
        prints("bqueues", queue);
        assert_int_equal(one_job("PEND", cases[i].rest)->gpus, cases[i].gpus);
    }
}

static void no_job_is_believed_about_its_owner_or_another_job(void **state)
{
    (void)state;
    usual_site();
    prints("bqueues", NO_LIMITS "RES_REQ:  rusage[gpu=2]\n");
    list(
        TABLE "1 ada RUN gpuq n1 n1 x Dec 25 09:07\n"
              "2 ada PEND gpuq n1 - x Dec 25 09:07\n"
              "3 bob RUN gpuq n1 n1 x Dec 25 09:07\n"
              "4 ada PEND gpuq n1 - x[5] Dec 25 09:07\n",
        "\nJob Id <1>, Job Name <x>, User <bob>, Status <PEND>, x>, User <ada>, Status <RUN>, "
        "Command <\nJob <3>, User <bob>, Status <RUN>\n" DATE SUBMITTED ONE_GPU ";\n"
        "\nJob Id <2>, User <ada>, Status <PEND>, Queue <gpuq>, Command <x>\n" DATE SUBMITTED
        ", 3 Processors Requested, Specified Hosts <n1>, <n2>" PENDING "Host is locked: n1;\n"
        "\nJob Id <3>, User <bob>, Status <RUN>, Queue <gpuq>, Command <x>\n" DATE SUBMITTED ONE_GPU
        ";\n" DATE ": Started on <n1>;\n"
        "\nJob <4[5]>, User <ada>, Status <PEND>, Command <" NO_GPU "n1;>\n" DATE SUBMITTED PENDING
        "Job dependency condition not satisfied: n1;\n");
    assert_string_equal(job("1")->user, "ada");
    assert_int_equal(job("1")->state, LISTED_RUNNING);
    assert_int_equal(job("2")->gpus, 6);
    assert_string_equal(job("2")->hosts, "n1,n2");
    assert_true(job("3")->indirect);
    assert_int_equal(scheduler_find("lsf")->stop(&config, job("3"), STOP_BY_CANCEL, "", &err), -1);
    assert_int_equal(job("4[5]")->state, LISTED_BLOCKED);
    listing_free(&listing);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(a_job_waits_only_on_hosts_where_it_lacks_nothing_else),
        folder_test(any_hold_may_be_ours_and_a_suspended_job_is_not_pending),
        folder_test(a_job_that_starts_as_it_is_held_is_resumed),
        folder_test(a_record_is_read_wherever_it_is_broken),
        folder_test(gpus_that_ibm_lsf_assigns_are_counted),
        folder_test(no_job_is_believed_about_its_owner_or_another_job),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
