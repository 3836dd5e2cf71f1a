#include "unit.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sched/condor/figures.h"
#include "sched/condor/hooks.h"
#include "sched/condor/monitor.h"
#include "util/file.h"
#include "util/text.h"

static char printed[4096];

static FILE *begin_printing(void)
{
    return fmemopen(printed, sizeof(printed), "w");
}

static const char *figures_of(const struct job *job, usec_t from, usec_t to)
{
    json_t *figures = figures_json(job, from, to, true);

    figures_format(figures, 77, printed);
    json_decref(figures);
    return printed;
}

static void an_average_leaves_out_transfers_and_gaps(void **state)
{
    struct job *job = job_create(&(struct job_label){0});

    (void)state;
    assert_contains(figures_of(job, 0, FOREVER), "GPUsAverageUsage = undefined\n");
    for (int device = 1; device <= 2; device++) {
        struct job_gpu *gpu = job_need_gpu(job, device);

        gpu->held = gpu->seen = 1;
        gpu->peak_memory = (device << 20) + 1;
        gpu->usage = (struct usage){100 * SECOND, 100 * SECOND / device, .busy = 10 * SECOND};
    }
    assert_contains(
        figures_of(job, 50 * SECOND, 90 * SECOND),
        "GPUsAverageUsage = 0.7500\nGPUsMemoryUsage = 3\nGPUsBusySecondsUsage = 20.000\n"
        "GPUsIdleSecondsUsage = 40.000\nGPUsEnergyJoulesUsage = undefined\n");
    assert_contains(figures_of(job, SECOND, SECOND), "GPUsAverageUsage = 2.0000\n");
    assert_contains(printed,
                    "GPUsUsage = 2.0000\nGPUsFinalUsage = int(JobCurrentStartDate =?= 77)\n");
    job->label.end_reason = END_COMPLETED;
    assert_contains(figures_of(job, 0, FOREVER), "GPUsFinalUsage = 1\n");
    job->gpus.at[1].usage.unsplit = 1;
    assert_contains(figures_of(job, 0, FOREVER), "GPUsBusySecondsUsage = undefined\n");
    job_destroy(job);
}

static void a_deposit_replaces_only_our_attributes_and_follows_no_link(void **state)
{
    static const char old[] = "CpusUsage = 1\n gpusaverageusage=9\nGPUSAVERAGEUSAGE = 9\n'x' = 1\n";
    char path[] = "/tmp/gputally-test.XXXXXX", file[64];
    int folder = open(mkdtemp(path), O_PATH), fd = openat(folder, "old", O_WRONLY | O_CREAT, 0600);

    (void)state;
    snprintf(file, sizeof(file), "%s/.update.ad", path);
    assert_int_equal(file_write_all(fd, old, strlen(old)), 0);
    assert_int_equal(symlinkat("old", folder, ".update.ad"), 0);
    assert_int_equal(figures_deposit(folder, "GPUsAverageUsage = 0\n"), 0);
    file_read(file, printed, sizeof(printed));
    assert_string_equal(printed, "GPUsAverageUsage = 0\n");
    assert_int_equal(renameat(folder, "old", folder, ".update.ad"), 0);
    assert_false(figures_deposited(folder, false));
    assert_int_equal(figures_deposit(folder, "GPUsAverageUsage = 0\nGPUsFinalUsage = 0\n"), 0);
    file_read(file, printed, sizeof(printed));
    assert_string_equal(printed, "GPUsAverageUsage = 0\nGPUsFinalUsage = 0\nCpusUsage = 1\n");
    assert_true(figures_deposited(folder, false) && !figures_deposited(folder, true));
    close(fd);
    close(folder);
    assert_true(unlink(file) == 0 && rmdir(path) == 0);
}

static const char *post_for(const char *ad, bool alone)
{
    FILE *out = begin_printing();

    job_ad_print_post(ad, "/g", "/s", alone, out);
    fclose(out);
    return printed;
}

static void a_jobs_own_post_command_stays_inside_its_string(void **state)
{
    (void)state;
    assert_contains(post_for("postcmd = \"it's a\"\nPostArgs = \"x  y\\\"\"", false),
                    "exit -- 'it''s a' 'x' 'y\\\"'\"\n");
    assert_contains(post_for("PostCmd = \"a\" + \"b\"\n", false), "hook exit\"\n");
    assert_contains(post_for("PostCmd = \"", false), "hook exit\"\n");
    assert_contains(post_for("PostCmd = \"a\"\n", true), "hook exit\"\n");
    assert_contains(printed, "PreCmd = undefined\n");
}

static void slots_survive_a_users_text(void **state)
{
    struct condor_slots slots = {0};
    char gpus[JOB_GPU_LIST_SIZE];

    (void)state;
    assert_int_equal(
        condor_slots_parse(&slots,
                           "[{\"Name\":\"slot1@h\",\"JobId\":\"1\\\" || true\",\"JobStart\":1},"
                           "{\"NAME\":\"slot1_2@h\",\"JobId\":\"7.0\",\"JobStart\":5,"
                           "\"UidDomain\":\"here\",\"RemoteUser\":\"ada@there\","
                           "\"AccountingGroup\":\"\xff\\n.a@here\",\"RemoteScheddName\":\"s@h\"}]",
                           NULL),
        0);
    assert_int_equal(condor_slots_parse(&slots, "[", NULL), -1);
    assert_null(condor_slots_find(&slots, "slot1"));

    const struct job_label *job = &condor_slots_find(&slots, "slot1_2")->job;
    assert_string_equal(job->user, "ada@there");
    assert_string_equal(job->account, "??.a");
    assert_string_equal(job->scope, "s@h");
    condor_ids_to_gpus("CUDA1, GPU-0123abcd", gpus);
    assert_string_equal(gpus, "1,GPU-0123abcd");
    array_free(&slots.all);
}

static void a_problem_is_one_string(void **state)
{
    static struct machine machine;
    static struct condor_slots slots;
    FILE *out = begin_printing();

    (void)state;
    machine_take(&machine, NULL, "a\"\nSTART = false\\");
    machine_print_health(&machine, &slots, false, out);
    fclose(out);
    assert_contains(printed, "GPUTallyOK = false\nGPUTallyProblem = \"a??START = false?\"\n"
                             "GPUTallyFailedGPUs = undefined\n");
}

static void assert_barred(const char *driver_problem, const char *wanted)
{
    struct condor_slots slots = {0};
    struct machine machine = {0};
    json_t *answer = json_pack(
        "{ss s[{ss ss}{ss ss}{ss ss}{ss ss}]}", "driver_problem", driver_problem, "gpus", "uuid",
        "GPU-a0000000-0", "health", "stale", "uuid", "GPU-a1000001-0", "health", "failed", "uuid",
        "GPU-a2000002-0", "health", "withdrawn", "uuid", "GPU-a3000003-0", "health", "failed");
    FILE *out = fmemopen(printed, sizeof(printed), "w");

    assert_int_equal(
        condor_slots_parse(&slots,
                           "[{\"AssignedGPUs\": \"GPU-a0000000,GPU-a1000001,GPU-a2000002\"},"
                           "{\"AssignedGPUs\": \"GPU-a2000002\"}]",
                           NULL),
        0);
    machine_take(&machine, answer, NULL);
    machine_print_health(&machine, &slots, false, out);
    fclose(out);
    assert_contains(printed, wanted);
    json_decref(answer);
    array_free(&slots.all);
}

static void only_the_startds_own_gpus_are_barred_and_not_for_want_of_a_driver(void **state)
{
    (void)state;
    assert_barred("", "GPUTallyBarredGPUs = \"GPU-a1000001,GPU-a2000002\"\n");
    assert_barred("no driver", "GPUTallyBarredGPUs = \"GPU-a2000002\"\n");
}

static void a_failed_gpu_keeps_its_name_where_the_startd_only_counts_those_detected(void **state)
{
    struct condor_slots slots = {0};
    struct machine machine = {0};
    json_t *answer =
        json_pack("{s[{ss si ss}{ss si ss}]}", "gpus", "uuid", "GPU-a0000000-0", "index", 0,
                  "health", "failed", "uuid", "GPU-a1000001-0", "index", 1, "health", "failed");
    FILE *out = begin_printing();

    (void)state;
    assert_int_equal(
        condor_slots_parse(
            &slots,
            "[{\"DetectedGPUs\": 2, \"AssignedGPUs\": \"CUDA0\", \"OfflineGPUs\": \"CUDA1\"}]",
            NULL),
        0);
    machine_take(&machine, answer, NULL);
    machine_print_health(&machine, &slots, false, out);
    fclose(out);
    assert_contains(printed, "GPUTallyFailedGPUs = \"CUDA0,CUDA1\"\n");
    json_decref(answer);
    array_free(&slots.all);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_average_leaves_out_transfers_and_gaps),
        cmocka_unit_test(a_deposit_replaces_only_our_attributes_and_follows_no_link),
        cmocka_unit_test(a_jobs_own_post_command_stays_inside_its_string),
        cmocka_unit_test(slots_survive_a_users_text),
        cmocka_unit_test(a_problem_is_one_string),
        cmocka_unit_test(only_the_startds_own_gpus_are_barred_and_not_for_want_of_a_driver),
        cmocka_unit_test(a_failed_gpu_keeps_its_name_where_the_startd_only_counts_those_detected),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
