/* slurm_lookup() against a stand-in for squeue, for what the installed Slurm cannot be
 * made to say: other versions' forms, and failures. */
#include "slurm_folder.h"

#include "sched/slurm/slurm.h"

/* A job is a folder with a file for each field. */
static const char squeue[] =
    "#!/bin/sh\n"
    "cd \"${0%/*}\"; echo \"$*\" >>calls; [ -z \"$SQUEUE_USERS$SLURM_CLUSTERS\" ] || exit 0\n"
    "IFS=,; for job in jobs/*; do for item in $SQUEUE_FORMAT2; do\n"
    "  file=$job/${item%%:*}\n"
    "  if [ -e $file ]; then cat $file; elif [ $file = $job/Sluid ]; then continue\n"
    "  else printf N/A; fi; printf %s \"${item#*:}\"\n"
    "done; echo; done\n";

static struct job_facts facts;
static struct error err;

static void set(const char *id, const char *field, const char *value)
{
    char name[64];

    snprintf(name, sizeof(name), "jobs/%s/%s", id, field);
    put(name, value);
}

static void add_job(const char *id)
{
    static const char *const fields[][2] = {
        {"Cluster", "lab"},      {"UserID", "1001"},
        {"UserName", "ada"},     {"State", "RUNNING"},
        {"StartTime", "1000"},   {"EndTime", "NONE"},
        {"NodeList", "n[1-2]"},  {"tres-alloc", "cpu=7,mem=1M,node=2"},
        {"BatchFlag", "1"},      {"BatchHost", "n2"},
        {"Partition", "gpu"},    {"Account", "physics"},
        {"QOS", "high"},         {"Name", "train"},
        {"Comment", "(null)"},   {"WorkDir", "/home/ada"},
        {"StdOut", "/o/%j.txt"}, {"RestartCnt", "2"},
    };

    put("squeue", squeue);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        set(id, fields[i][0], fields[i][1]);
    set(id, "JobID", id);
    set(id, "JobArrayID", id);
}

static int look_with(const char *id, int64_t het_leader, const char *gpus)
{
    facts_init(&facts);
    TEXT_COPY(facts.label.id, id);
    TEXT_COPY(facts.gpus, gpus);
    facts.het_leader = het_leader;
    return slurm_lookup(&config, &facts, NULL, &err);
}

static int look(const char *id)
{
    return look_with(id, 0, "");
}

static const struct job_facts *only(const char *id)
{
    if (look(id) < 0)
        fail_msg("%s", err.text);
    return &facts;
}

static void gives_every_fact_in_one_request(void **state)
{
    char calls[64];

    (void)state;
    add_job("7");
    set("7", "Sluid", "sEKNKTV3WPV500");
    setenv("SQUEUE_USERS", "root", 1);
    setenv("SLURM_CLUSTERS", "other", 1);
    only("7");
    assert_string_equal(facts.label.scheduler, "slurm");
    assert_string_equal(facts.label.scope, "lab");
    assert_string_equal(facts.label.id, "7");
    assert_string_equal(facts.label.alias, "");
    assert_string_equal(facts.label.run, "sEKNKTV3WPV500");
    assert_string_equal(facts.label.user, "ada");
    assert_string_equal(facts.label.qos, "high");
    assert_int_equal(facts.label.uid, 1001);
    assert_int_equal(facts.label.nodes, 2);
    assert_int_equal(facts.start, 1000 * SECOND);
    assert_false(facts.over);
    assert_string_equal(facts.output, "/o/7.txt");
    file_read(path_of("calls"), calls, sizeof(calls));
    assert_string_equal(calls, "--local -h -a -t all -j 7\n");
}

static void drops_a_guess_of_more_gpus_than_the_job_has(void **state)
{
    static const char *const cases[][3] = {
        {"gres:gpu:2", "0,3", "0,3"}, {"gres/gpu:a100:2", "0,1,3", ""}, {"N/A", "0", ""},
        {"gres:shard:2", "1", "1"},   {"gres/mps:30", "1,2", ""},
    };

    (void)state;
    add_job("7");
    set("7", "tres-alloc", "cpu=1,node=1");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        set("7", "tres-per-node", cases[i][0]);
        assert_int_equal(look_with("7", 0, cases[i][1]), 0);
        assert_string_equal(facts.gpus, cases[i][2]);
    }
}

static void reads_what_the_job_asked_for(void **state)
{
    static const struct {
        const char *shown;
        usec_t limit;
    } limits[] = {{"10:00", 10 * MINUTE},
                  {"2:00:00", 2 * HOUR},
                  {"1-12:00:00", 36 * HOUR},
                  {"UNLIMITED", 0},
                  {"365-00:00:00", 0}};

    (void)state;
    add_job("7");
    set("7", "tres-alloc", "cpu=32,mem=62.50G,node=2,billing=32,gres/gpu=8");
    set("7", "tres-per-node", "gres/gpu:1");
    set("7", "NumNodes", "2");
    set("7", "NumTasks", "4");
    set("7", "OverSubscribe", "NO");
    set("7", "SubmitTime", "900");
    set("7", "StdErr", "e-%j");
    only("7");
    assert_int_equal(facts.label.host_memory, (int64_t)32000 << 20);
    assert_int_equal(facts.label.gpus_asked, 1);
    assert_int_equal(facts.label.tasks, 2);
    assert_int_equal(facts.label.submit, 900 * SECOND);
    assert_true(facts.label.exclusive);
    assert_string_equal(facts.errors, "/home/ada/e-7");
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        set("7", "TimeLimit", limits[i].shown);
        assert_int_equal(only("7")->label.time_limit, limits[i].limit);
    }

    /* One node may have all but one of them. */
    set("7", "tres-per-node", "N/A");
    set("7", "tres-per-job", "gres/gpu:5");
    set("7", "Sluid", "sEKNKTV3WPV500");
    assert_int_equal(only("7")->label.gpus_asked, 4);
    assert_false(facts.label.exclusive);
}

static void believes_no_text_of_a_user(void **state)
{
    static const char forged[] = "x|9|root\n8 gpu Account=gold\n";

    (void)state;
    add_job("7");
    add_job("8");
    set("7", "Name", forged);
    set("7", "Comment", forged);
    assert_string_equal(only("7")->label.name, forged);
    assert_string_equal(facts.label.account, "physics");
    assert_string_equal(only("8")->label.name, "train");
}

static void only_a_job_whose_script_is_elsewhere_may_have_no_process(void **state)
{
    (void)state;
    add_job("7");
    assert_int_equal(only("7")->stepless_until, 0);
    set("7", "BatchFlag", "0");
    assert_int_equal(only("7")->stepless_until, FOREVER);
    add_job("7");
    set("7", "BatchHost", "n1");
    set("7", "EndTime", "5000");
    assert_int_equal(only("7")->stepless_until, 5000 * SECOND);
}

static void tells_which_times_belong_to_this_run(void **state)
{
    static const struct {
        const char *state, *nodes, *end;
        bool over;
        usec_t start_seconds, end_seconds;
    } cases[] = {
        {"SUSPENDED", "n2", "99999999999", false, 1000, 0},
        {"COMPLETING", "n2", "1060", false, 1000, 0},
        {"COMPLETING", "n2", "NONE", false, 0, 0},
        {"COMPLETING", "n1", "1060", true, 1000, 1060},
        {"CANCELLED", "n2", "1060", true, 1000, 1060},
        {"PENDING", "", "N/A", true, 0, 0},
        {"RUNNING", "n1", "NONE", true, 0, 0},
        {"COMPLETED", "n1", "1060", true, 0, 0},
    };

    (void)state;
    add_job("7");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        set("7", "State", cases[i].state);
        set("7", "NodeList", cases[i].nodes);
        set("7", "EndTime", cases[i].end);
        assert_int_equal(only("7")->over, cases[i].over);
        assert_int_equal(facts.start, cases[i].start_seconds * SECOND);
        assert_int_equal(facts.end, cases[i].end_seconds * SECOND);
    }
}

static void finds_the_output_file(void **state)
{
    char endless[PATH_MAX] = "/";
    const char *const cases[][3] = {
        {"StdOut", "", "/home/ada/slurm-7.out"},
        {"StdOut", "slurm-%j.out", "/home/ada/slurm-7.out"},
        {"StdOut", "/o/%x-%4j-%u-%%-%z%", "/o/train-0007-ada-%-%z%"},
        {"StdOut", "/o/\\%j\xff", "/o/%j\xff"},
        {"StdOut", "/o/%r-%S", "/o/%r-%S"},
        {"StdOut", endless, ""},
        {"BatchFlag", "0", ""},
        {"BatchHost", "n1", ""},
        {"HetJobOffset", "1", ""},
        {"Comment", "mine, gputally:off", ""},
    };

    (void)state;
    while (strlen(endless) < PATH_MAX / 2)
        text_append(endless, sizeof(endless), "%%x");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        add_job("7");
        set("7", "HetJobOffset", "N/A");
        set("7", cases[i][0], cases[i][1]);
        assert_string_equal(only("7")->output, cases[i][2]);
    }
    add_job("7");
    config.slurm.report = false;
    assert_string_equal(only("7")->output, "");
}

static void knows_the_patterns_of_25_11(void **state)
{
    (void)state;
    add_job("7");
    set("7", "Sluid", "sEKNKTV3WPV500");
    set("7", "StdOut", "%r-%3r-%20S-%N");
    assert_string_equal(only("7")->output, "/home/ada/2-002-sEKNKTV3WPV500-n2");
}

static void the_first_component_with_gpus_reports_to_the_scripts_file(void **state)
{
    (void)state;
    for (char id[] = "7", offset[] = "0"; *id <= '9'; ++*id, ++*offset) {
        add_job(id);
        set(id, "HetJobOffset", offset);
        set(id, "tres-per-job", *id == '7' ? "N/A" : "gres/gpu:1");
    }
    set("7", "BatchHost", "n1");
    set("7", "StdOut", "/o/%j-%N");
    assert_int_equal(look_with("8", 7, ""), 0);
    assert_string_equal(facts.label.id, "8");
    assert_string_equal(facts.output, "/o/7-n1");
    assert_int_equal(look_with("9", 7, ""), 0);
    assert_string_equal(facts.output, "");
    set("7", "Comment", "gputally:off");
    assert_int_equal(look_with("8", 7, ""), 0);
    assert_string_equal(facts.output, "");
}

static void a_job_is_over_only_if_slurm_says_so(void **state)
{
    (void)state;
    put("squeue", "#!/bin/sh\nprintf '%0300d\\n' 0 >&2\n"
                  "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1");
    assert_true(only("7")->over);
    put("squeue", "#!/bin/sh\necho 'a warning\nUnable to contact slurm controller' >&2; exit 1");
    assert_int_equal(look("7"), -1);
    assert_string_equal(err.text,
                        "squeue failed with status 1: Unable to contact slurm controller");
    put("squeue", "#!/bin/sh\necho '7 gpu train ada R'");
    assert_int_equal(look("7"), -1);
    assert_contains(err.text, "did not print the fields");
    assert_int_equal(look("7,8"), -1);
    assert_contains(err.text, "'7,8' is not a Slurm job id");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(gives_every_fact_in_one_request),
        folder_test(drops_a_guess_of_more_gpus_than_the_job_has),
        folder_test(reads_what_the_job_asked_for),
        folder_test(believes_no_text_of_a_user),
        folder_test(only_a_job_whose_script_is_elsewhere_may_have_no_process),
        folder_test(tells_which_times_belong_to_this_run),
        folder_test(finds_the_output_file),
        folder_test(knows_the_patterns_of_25_11),
        folder_test(the_first_component_with_gpus_reports_to_the_scripts_file),
        folder_test(a_job_is_over_only_if_slurm_says_so),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
