#include "unit.h"

#include "cli/chain.h"
#include "random.h"
#include "util/array.h"
#include "util/text.h"

static size_t row_of(const char *scheduler)
{
    size_t row = 0;

    while (strcmp(cli_schedulers[row]->name, scheduler) != 0)
        row++;
    return row;
}

static struct chain chain;
static struct error err;

static int parse(const char *text)
{
    static char copy[8192];

    memcpy(copy, text, strlen(text) + 1);
    return chain_parse(copy, strlen(copy), "f", &chain, &err);
}

static void a_file_as_people_write_it(void **state)
{
    (void)state;
    assert_int_equal(parse("\xef\xbb\xbf# C:\\\r\n"
                           "LSF: -q 'a b' -W 4:00 # all\r\n"
                           "[ one ] ; first\r\n"
                           "\tCommand\xc2\xa0= a=1 x '\xc2\xa0' \\ \r\n"
                           "  -y; z # stays\r"
                           "GPUs = \"2\" # two\n"
                           "[two]\ncommand=echo \\\\\nalways = Yes"),
                     0);
    assert_int_equal(chain.count, 2);
    assert_int_equal(chain.options[row_of("lsf")].count, 4);
    assert_string_equal(chain.options[row_of("lsf")].word[1], "a b");
    assert_string_equal(chain.stages[0].name, "one");
    assert_string_equal(chain.stages[0].command, "a=1 x '\xc2\xa0'   -y; z # stays");
    assert_int_equal(chain.stages[0].gpus, 2);
    assert_int_equal(chain.stages[1].line, 7);
    assert_true(chain.stages[1].always);
}

static void each_mistake_has_its_line(void **state)
{
    static const char *const cases[][2] = {
        {"# nothing\n", "f has no stage"},
        {"gpus = 1\n", "f:1: gpus: it belongs under a stage"},
        {"[a]\n\n[b]\ncommand=x", "f:1: stage 'a' has no command"},
        {"[a]\ncommand=x\n[a]", "f:3: there is already a stage 'a', on line 1"},
        {"[a]\ncommand=x\ncommand=y", "f:3: 'command' is already set on line 2"},
        {"[a]\ncommand=", "f:2: command: it is empty"},
        {"[a]\n./run", "f:2: expected"},
        {"[a]\ngpu=1", "f:2: unknown key 'gpu'"},
        {"[a]\ngpus=65", "f:2: gpus: '65' is not between"},
        {"[a]\nalways=maybe", "f:2: always: 'maybe'"},
        {"[a b]", "f:1: 'a b' cannot name a stage"},
        {"[a", "f:1: a stage begins"},
        {"lsf = -w done(1)", "f:1: lsf: -w cannot be given"},
        {"slurm = --gres=gpu:1", "f:1: slurm: --gres cannot be given"},
        {"slurm = \"--time 5\"", "f:1: slurm: remove the quotes"},
        {"slurm = -J 'a", "f:1: slurm: a ' is not closed"},
        {"[a]\ncommand=x\nalways=yes\n[b]\ncommand=y", "f:4: stage 'b' follows"},
    };
    char many[2048] = "";

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(parse(cases[i][0]), -1);
        assert_contains(err.text, cases[i][1]);
    }
    for (int i = 0; i <= CHAIN_MOST_STAGES; i++)
        text_append(many, sizeof(many), "[s%d]\ncommand=x\n", i);
    assert_int_equal(parse(many), -1);
    assert_contains(err.text, "f:65: a chain has at most 32 stages");
}

static void garbage(void **state)
{
    static const char *const pieces[] = {
        "[a]\ncommand=x",
        "\n[b]\n",
        "\ncommand=",
        "\nlsf=-",
        "\ngpus=",
        "1",
        "\\",
        "\r",
        "\n",
        "'",
        "\"",
        " ",
        "#",
        "[",
        "\xc2\xa0",
        "\xc2",
    };
    uint64_t seed = 1;
    int accepted = 0;

    (void)state;
    for (int round = 0; round < 20000; round++) {
        char text[512] = "";

        for (int64_t left = random_below(&seed, 12); left > 0; left--)
            text_append(text, sizeof(text), "%s", pieces[random_below(&seed, COUNT_OF(pieces))]);
        if (parse(text) < 0)
            continue;
        accepted++;
        for (size_t i = 0; i < chain.count; i++)
            assert_true(*chain.stages[i].command && !strpbrk(chain.stages[i].command, "\r\n"));
    }
    assert_true(accepted > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_as_people_write_it),
        cmocka_unit_test(each_mistake_has_its_line),
        cmocka_unit_test(garbage),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
