#include "unit.h"

#include <stdio.h>

#include "random.h"
#include "sched/lsf/cli.h"
#include "sched/lsf/jobs.h"
#include "sched/lsf/owners.h"
#include "util/array.h"
#include "util/text.h"

static void requirements(void **state)
{
    static const struct {
        const char *text;
        int slots, gpus;
        bool expires;
    } cases[] = {
        {"", 1, 0, false},
        {"select[gpu>0] rusage[gpu=3:mem=10]", 1, 3, false},
        {"rusage [ mem=10, gpu = 2.00 ]", 2, 4, false},
        {"rusage[mem=1] rusage[gpu=1]", 1, 1, false},
        {"rusage[ngpu=4:gpu_mem=9] select[gpu==2]", 1, 0, false},
        {"rusage[gpu=0.1]", 30, 3, false},
        {"rusage[gpu=0.3333]", 3, 1, false},
        {"rusage[gpu=1/host]", 8, 1, false},
        {"rusage[gpu=1:duration=1]", 1, 1, true},
        {"rusage[gpu=1, duration=1]", 1, 1, true},
        {"rusage[mem=9:duration=1,gpu=1]", 1, 1, false},
        {"mem>10rusage[gpu=1]", 1, 1, false},
        {"rusage[gpu=2", 1, 2, false},
    };
    static const char *const wrong[] = {"rusage[gpu]", "rusage[gpu=-1]", "rusage[gpu=(2 1)]",
                                        "rusage[gpu=1e3]", "rusage[gpu=99999999999999999999]"};
    struct lsf_rusage rusage;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (lsf_rusage_parse(cases[i].text, "gpu", &rusage, NULL) < 0 ||
            lsf_rusage_gpus(&rusage, cases[i].slots, false) != cases[i].gpus ||
            rusage.expires != cases[i].expires)
            fail_msg("%s", cases[i].text);
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_int_equal(lsf_rusage_parse(wrong[i], "gpu", &rusage, NULL), -1);
}

static void the_long_listing_of_a_job(void **state)
{
    char text[] =
        "\nJob <9>, Command <echo Requested Resources <rusage[gpu=4]>;>\n"
        "Fri Dec 25 09:07:57: Submitted from host <n1>, CWD <$HOME>, Output File </tmp/\n"
        "                     o/out.long>, Requested Resources <select[type==any && gpu>\n"
        "                     0 && mem>10] span[hosts=1] rusage[mem=100:gpu=2]>;\n"
        "Fri Dec 25 09:08:01: Started on <n1>;\n";

    (void)state;
    assert_string_equal(lsf_rusage_in_bjobs(text),
                        "select[type==any && gpu>0 && mem>10] span[hosts=1] rusage[mem=100:gpu=2]");
}

static void what_a_host_needs_besides_gpus(void **state)
{
    static const char *const cases[][2] = {
        {"rusage[gpu=1]", ""},
        {"select[gpu>0] rusage[gpu=1] order[ut] span[hosts=1]", "(1>0)"},
        {"select[fs && (gpu >= 2||cs)]", "(fs && (1>0||cs))"},
        {"mem>10rusage[mem=1.5GB:gpu=1,duration=5]", "(mem>=3.00GB) && (mem>10)"},
        {"select[gpu_mem>8] span[ptile=2]", "(gpu_mem>8)"},
        {"select[gpu>2]", NULL},
        {"select[gpu==2]", NULL},
        {"select[gpu>0+5]", NULL},
        {"select[1-gpu>0]", NULL},
        {"select[hname==$x]", NULL},
        {"span[ptile=1]", NULL},
        {"affinity[core(1)]", NULL},
        {"rusage[gpu=1 || mem=9]", NULL},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct lsf_selection rest = {"gpu", .gpus = 2, .slots = 2};
        bool known = lsf_selection_add(&rest, cases[i][0]);

        if (known != !!cases[i][1] || (known && !text_equal(rest.text, cases[i][1])))
            fail_msg("%s gives %s", cases[i][0], rest.text);
    }
}

static void job_files(void **state)
{
    static const char *const cases[][2] = {
        {"/h/.lsbatch/1798189515.118", "118"},
        {"/tmp/.lsbtmp7/1798189515.118.2", "118[2]"},
        {"/h/.lsbatch/1798189515.118.out", ""},
        {"/h/1798189515.", ""},
        {"10.0.0.1", ""},
        {"/h/1.12345678901", ""},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char arguments[128], id[OWNER_ID_SIZE] = "";
        int length =
            snprintf(arguments, sizeof(arguments), "res%c-m%cn1%c%s", 0, 0, 0, cases[i][0]);

        assert_false(lsf_parse_arguments(arguments, (size_t)length, id)); /* cut short */
        assert_int_equal(lsf_parse_arguments(arguments, (size_t)length + 1, id), !!*cases[i][1]);
        assert_string_equal(id, cases[i][1]);
    }
}

static void any_bytes_give_a_whole_report(void **state)
{
    static const char *const pieces[] = {"1 ", "2 ", "0\n", "gpu ", "a", "b ", "\n", "7", "\x01"};
    static struct lsf_indices indices;
    char line[LSF_REPORT_SIZE], name[LSF_WORD_SIZE];
    uint64_t seed = 1;
    size_t longest = 0;

    (void)state;
    for (int i = 0; i < 5000; i++) {
        const char *piece = pieces[random_below(&seed, COUNT_OF(pieces))];

        if (i % 20 == 0) {
            snprintf(name, sizeof(name), " 1 n%0100d 5\n", i);
            piece = name;
        }
        if (lsf_indices_feed(&indices, piece, strlen(piece), NULL) < 0)
            lsf_indices_void(&indices);

        size_t length = lsf_indices_report(&indices, "gpu", 64, line), spaces = 0;
        for (size_t at = 0; at < length; at++)
            spaces += line[at] == ' ';
        assert_ptr_equal(strchr(line, '\n'), line + length - 1);
        assert_int_equal(spaces, 2 * strtol(line, NULL, 10));
        assert_contains(line, " gpu 64");
        longest = length > longest ? length : longest;
    }
    assert_true(longest > LSF_REPORT_SIZE - 200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requirements),
        cmocka_unit_test(the_long_listing_of_a_job),
        cmocka_unit_test(what_a_host_needs_besides_gpus),
        cmocka_unit_test(job_files),
        cmocka_unit_test(any_bytes_give_a_whole_report),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
