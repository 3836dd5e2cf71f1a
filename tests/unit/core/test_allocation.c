/* Findings about what a job was given: host memory, cores and whole nodes. */
#include "books.h"
#include "core/findings.h"
#include "core/verdict.h"
#include "core/whole.h"

#define GIB ((int64_t)1 << 30)

struct trial {
    struct job_label label;
    int64_t peak;
    double cores, burst; /* the second for a tenth of its life */
    int gpus, unused;
    bool running;
    int64_t bound;
    const char *text; /* of the finding that is asked about; NULL if there must be none */
};

static void check_at(const struct trial *trial, enum finding_kind kind, usec_t length)
{
    int gpus = trial->gpus ? trial->gpus : 1;
    struct ledger *ledger = new_ledger(gpus);
    struct job *job = new_holder(ledger, "a", T0, gpus);
    usec_t step = length / 100, cpu = 0;
    struct findings list;

    job_label_merge(&job->label, &trial->label);
    TEXT_COPY(job->label.scheduler, *trial->label.scheduler ? trial->label.scheduler : "slurm");
    job->host_memory_peak = trial->peak ? trial->peak : UNKNOWN;
    job->host_memory_bound = trial->bound;
    job_note_cpu(job, T0, 0, 0.1);
    for (int i = 1; i <= 100; i++) {
        cpu += (usec_t)((i <= 10 && trial->burst > 0 ? trial->burst : trial->cores) * (double)step);
        job_note_cpu(job, T0 + i * step, cpu, 0.1);
        for (int gpu = 0; gpu < gpus; gpu++)
            work(ledger, gpu, step, gpu < gpus - trial->unused ? 90 : 0);
        ledger_settle(ledger, T0 + i * step);
        ledger->postings.count = 0;
    }
    if (!trial->running)
        ledger_end_job(ledger, job, T0 + length);
    verdict_judge(ledger, job);
    assert_true(findings_load(job, &list));

    const struct finding *finding = findings_find(&list, kind);
    if (trial->text)
        assert_contains(finding ? finding->text : "no such finding", trial->text);
    else
        assert_string_equal(finding ? finding->text : "", "");
    ledger_destroy(ledger);
}

static void check(const struct trial *trials, size_t count, enum finding_kind kind)
{
    for (size_t i = 0; i < count; i++) {
        check_at(&trials[i], kind, 5 * MINUTE);
        check_at(&trials[i], kind, 3 * HOUR);
        check_at(&trials[i], kind, 4 * DAY);
    }
}

static void host_memory_is_advised_with_room_to_spare(void **state)
{
    static const struct trial trials[] = {
        {{.host_memory = 128 * GIB}, 9 * GIB, .text = "Ask for 12 GiB (`--mem=12G`)"},
        {{"condor", .host_memory = 64 * GIB}, GIB / 10, .text = "`request_memory = 1GB`"},
        {{.host_memory = 128 * GIB, .end_reason = END_TIMEOUT}, 9 * GIB, .text = "--mem=12G"},
        {{.host_memory = 128 * GIB},
         GIB,
         .bound = 9 * GIB,
         .text = "9.0 GiB between two readings. Ask for 12"},
        {{.host_memory = 16 * GIB}, .peak = 7 * GIB},
        {{.host_memory = 4 * GIB}, .peak = GIB / 10},
        {{.host_memory = 128 * GIB}, .peak = 0},
        {{.host_memory = 0}, .peak = GIB},
        {{.host_memory = 128 * GIB}, GIB, .running = true},
        {{.host_memory = 128 * GIB, .end_reason = END_OUT_OF_MEMORY}, .peak = GIB},
        {{.host_memory = 128 * GIB, .end_reason = END_CANCELLED}, .peak = GIB},
        {{.host_memory = 128 * GIB, .nodes = 2}, .peak = GIB},
        {{.host_memory = 128 * GIB, .exclusive = 1}, .peak = GIB},
    };

    (void)state;
    check(trials, COUNT_OF(trials), FINDING_OVERSIZED_HOST_MEMORY);
}

static void cores_are_advised_by_the_busiest_time(void **state)
{
    static const struct trial trials[] = {
        {{.cpus = 32}, .cores = 0, .text = "`--cpus-per-task=2`"},
        {{"condor", .cpus = 32}, .cores = 3, .text = "`request_cpus = 4`"},
        {{.cpus = 64, .tasks = 4}, .cores = 5, .gpus = 4, .text = "for 8 (`--cpus-per-task=2`)"},
        {{.cpus = 32, .tasks = 1, .host_memory = 32 * GIB}, 30 * GIB, 1, .text = "`--mem=32G`"},
        {{.cpus = 32, .tasks = 32}, .cores = 1},
        {{.cpus = 32}, .cores = 1, .burst = 28},
        {{.cpus = 8}, .cores = 1},
        {{.cpus = 32}, .cores = 12},
        {{.cpus = 32, .exclusive = 1}, .cores = 1},
    };

    (void)state;
    check(trials, COUNT_OF(trials), FINDING_OVERSIZED_CPUS);
}

static void gpus_that_came_with_the_node_are_not_said_to_be_asked_for(void **state)
{
    static const struct trial trials[] = {
        {{.gpus_asked = 1, .exclusive = 1},
         .gpus = 4,
         3,
         .text = "asked for 1, but `--exclusive` gave it all 4"},
        {{.gpus_asked = 2, .exclusive = 1}, .gpus = 8, 7, .text = "and ask for 1 (`--gres=gpu:1`)"},
        {{.gpus_asked = 4, .exclusive = 1}, .gpus = 4, 3, .text = "without `--exclusive`"},
        {{.gpus_asked = 4}, .gpus = 4, 3, .text = "Ask for 1 instead of 4 (`--gres=gpu:1`), or"},
        {{.gpus_asked = 1, .exclusive = 1}, .gpus = 4},
    };

    (void)state;
    check(trials, COUNT_OF(trials), FINDING_UNUSED_GPUS);
}

static void a_whole_job_has_its_fullest_nodes_memory_and_the_reason_that_says_most(void **state)
{
    static const int64_t peaks[] = {3 * GIB, 9 * GIB, UNKNOWN};
    static const char *const nodes[] = {"n1", "n2", "n3"};
    struct whole whole = {0};

    (void)state;
    for (int i = 0; i < 3; i++) {
        struct job *part =
            job_create(&(struct job_label){.host_memory = 64 * GIB,
                                           .gpus_asked = 1,
                                           .end_reason = i ? END_UNKNOWN : END_CANCELLED});

        part->host_memory_peak = peaks[i];
        assert_int_equal(whole_add_part(&whole, part, nodes[i], 0), 0);
        assert_int_equal(whole.job->host_memory_peak, peaks[i]);
    }
    assert_int_equal(whole.job->label.host_memory, 64 * GIB);
    assert_int_equal(whole.job->label.gpus_asked, 3);
    assert_int_equal(whole.job->label.end_reason, END_CANCELLED);
    whole_release(&whole);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(host_memory_is_advised_with_room_to_spare),
        cmocka_unit_test(cores_are_advised_by_the_busiest_time),
        cmocka_unit_test(gpus_that_came_with_the_node_are_not_said_to_be_asked_for),
        cmocka_unit_test(a_whole_job_has_its_fullest_nodes_memory_and_the_reason_that_says_most),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
