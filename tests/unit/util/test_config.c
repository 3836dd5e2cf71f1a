/* The configuration's lists and its sections with a name, as people type them. */
#include <stdio.h>
#include <unistd.h>

#include "unit.h"
#include "util/array.h"
#include "util/config_sections.h"
#include "util/file.h"
#include "util/names.h"
#include "util/text.h"

static struct config config;

/* The error, or "". */
static const char *PRINTF_LIKE(1, 2) load(const char *format, ...)
{
    static struct error err;
    int fd = file_anonymous();
    char path[64];
    va_list args;

    va_start(args, format);
    assert_true(vdprintf(fd, format, args) > 0);
    va_end(args);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);

    int result = config_load(&config, path, &err);
    close(fd);
    return result == 0 ? "" : err.text;
}

static void every_list_takes_the_usual_spellings(void **state)
{
    static const char *const forms[] = {
        "A, B",       "A,B",        "A; B",   "A;B;",        "A , B,",      "[A, B]",
        "[ A,B ]",    "(A, B)",     "{A; B}", "\"A, B\"",    "'A;B'",       "\"A\", \"B\"",
        "['A', 'B']", "\"[A, B]\"", "A,\tB",  "A, B # them", "\"A\" \"B\"", "A, B  ; two of them",
    };
    const struct {
        const char *key, *list, *names[2];
    } keys[] = {
        {"[policy]\nexempt_users", config.policy.exempt_users, {"o'neil", "bob@example.org"}},
        {"[policy]\nexempt_accounts", config.policy.exempt_accounts, {"group_a.b", "1234"}},
        {"[policy]\nexempt_partitions", config.policy.exempt_partitions, {"gpu-a", "all.q"}},
        {"[policy]\nexempt_qos", config.policy.exempt_qos, {"long", "débogage"}},
        {"[policy]\ndigest_to", config.policy.digest_to, {"root", "ops+gpu@example.org"}},
        {"[node]\nscheduler_users", config.node.scheduler_users, {"condor", "64"}},
        {"[node]\nignore_programs", config.node.ignore_programs, {"none", "firefox"}},
        {"[leases]\nexclude_gpus", config.leases.exclude_gpus, {"0:2", "GPU-12ab"}},
        {"[privacy]\nadmin_group", config.privacy.admin_group, {"wheel", "100"}},
        {"[privacy]\nhost_names", config.privacy.host_names, {"GPUs.example.org", "10.0.0.1"}},
    };

    (void)state;
    for (size_t k = 0; k < COUNT_OF(keys); k++) {
        for (size_t f = 0; f < COUNT_OF(forms); f++) {
            char typed[128] = "", wanted[128], read[128] = "";
            const char *rest = keys[k].list;
            struct name name;

            if (strchr(forms[f], '\'') && strchr(keys[k].names[0], '\''))
                continue;
            for (const char *c = forms[f]; *c; c++)
                text_append(typed, sizeof(typed), "%s",
                            *c == 'A' || *c == 'B' ? keys[k].names[*c - 'A'] : (char[]){*c, 0});
            assert_string_equal(load("%s = %s\n", keys[k].key, typed), "");
            while (names_next(&rest, &name))
                text_append(read, sizeof(read), "%.*s|", (int)name.length, name.text);
            snprintf(wanted, sizeof(wanted), "%s|%s|", keys[k].names[0], keys[k].names[1]);
            assert_string_equal(read, wanted);
        }
    }
    assert_string_equal(load("[privacy]\nhost_names = [::1]\nadmin_group = %%Domain Admins; b\n"),
                        "");
    assert_string_equal(config.privacy.host_names, "[::1]");
    assert_string_equal(config.privacy.admin_group, "Domain Admins,b");
    assert_string_equal(load("[policy]\ndigest_to = none\nexempt_qos = []\n"), "");
    assert_true(!*config.policy.digest_to && !*config.policy.exempt_qos);
}

static void a_space_never_costs_an_exemption(void **state)
{
    static const struct {
        const char *list, *name;
        bool has;
    } cases[] = {
        {"john smith", "john smith", true},
        {"john smith, bob", "john smith", true},
        {"bob john smith", "john smith", true},
        {"john  smith", "john smith", true},
        {"alice bob", "bob", true},
        {"\"alice bob\"", "alice", true},
        {"\"john smith\", bob", "john smith", true},
        {"\"john smith\", bob", "john", false},
        {"[\"john smith\"]", "smith", false},
        {"john, smith", "john smith", false},
        {"Alice", "alice", true},
        {"alice2, malice", "alice", false},
        {"alice", "", false},
        {"\"1001\"", "1001", true},
        {"CORP\\alice", "CORP\\alice", true},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_string_equal(load("[policy]\nexempt_users = %s\n", cases[i].list), "");
        if (names_have(config.policy.exempt_users, cases[i].name) != cases[i].has)
            fail_msg("%s in %s", cases[i].name, cases[i].list);
    }
}

static void what_could_name_nothing_is_refused_with_the_cause(void **state)
{
    static const char *const cases[][2] = {
        {"[policy]\nexempt_users = alice, 0", "0 is a uid; write its user's name, root"},
        {"[policy]\nexempt_users = alice 3999999", "3999999 looks like a uid"},
        {"[policy]\nexempt_users = \"3999998, 3999999\"", "3999998 looks like a uid"},
        {"[policy]\nexempt_users = alice ; bob", "'bob' could be a comment or more names"},
        {"[policy]\nexempt_users = alice ;bob ;carol", "could be a comment or more names"},
        {"[policy]\nexempt_users = @staff", "there are no groups"},
        {"[policy]\nexempt_users = alice, \\", "continued lines"},
        {"[policy]\nexempt_users = [alice, bob", "has a ["},
        {"[policy]\nexempt_users = alice|bob", "has a |"},
        {"[policy]\nexempt_users = alice:bob", "has a :"},
        {"[policy]\nexempt_users = alice (PI)", "has a ("},
        {"[policy]\nexempt_users = alice, \"bob", "is not closed"},
        {"[policy]\nexempt_users = alice 'bob'", "needs a comma"},
        {"[policy]\nexempt_users = “alice”", "a curly quote"},
        {"[policy]\nexempt_users = alice，bob", "a full-width comma"},
        {"[policy]\nexempt_users = alice\xe2\x80\x8b", "an invisible space"},
        {"[policy]\nexempt_partitions = gpu*", "is a pattern"},
        {"[policy]\nexempt_partitions = gpu[1-2]", "has a ["},
        {"[policy]\ndigest_to = Ann <ann@example.org>", "a bare address"},
        {"[node]\nscheduler_users = a, \"b c\"", "has a space"},
        {"[node]\nignore_programs = /usr/bin/firefox", "is a path"},
        {"[node]\nignore_programs = a gnome-control-center", "write 'gnome-control-c'"},
        {"[leases]\nexclude_gpus = 0-3", "not a GPU's index"},
        {"[privacy]\nhost_names = gpus.example.org:9840", "no port"},
        {"[privacy]\nhost_names = *.example.org", "pattern"},
        {"[hub]\nnodes = a ; b", "could be a comment or more names"},
        {"[hub]\nnodes = a; b", "'a;' is not HOST"},
        {"[policy user alice]", "unknown section [policy user alice]"},
        {"[policy partition]", "names no partition"},
        {"[policy partition a,b]", "names one partition"},
        {"[policy qos a b]", "put it in quotes"},
        {"[policy model H100*]", "is a pattern"},
        {"[policy] mode = off", "follows the section"},
        {"[policy qos a]\nmode = off", ":2: 'mode' belongs under [policy]"},
        {"[policy qos a]\nidle_stpo = 1h", "did you mean idle_stop?"},
        {"[policy qos a]\nidle_stop = 1h\n[policy QOS A]\nidle_stop = 2h", ":4: 'idle_stop' is al"},
        {"[policy qos a]\nidle_stop = 1h\nidle_warn = 1h", "must be longer than idle_warn"},
        {"[policy partition a]\nmax_gpus_per_user = 50%", "give a number"},
    };
    char many[4096] = "";

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(load("%s\n", cases[i][0]), cases[i][1]);
    memset(many, 'a', CONFIG_NAMES_SIZE);
    assert_contains(load("[policy]\nexempt_users = %s\n", many), "limit of 1023 bytes");
    assert_contains(load("[policy model %s]\n", many), "limit of 127 bytes");
    *many = '\0';
    for (int i = 0; i <= CONFIG_MOST_SECTIONS; i++)
        text_append(many, sizeof(many), "[policy qos q%d]\n", i);
    assert_contains(load("%s", many), ":65: there can be at most 64");
}

static struct policy_settings settings_of(const char *model, const char *partition,
                                          const char *account, const char *qos)
{
    struct section_match match = {{model, partition, account, qos}};
    struct policy_settings settings;

    sections_policy(&config, sections_matching(&config.sections, "policy", &match), &settings);
    return settings;
}

#define SECTIONS                                                                                   \
    "[policy qos long]\nidle_stop = never\nstop_below = 2.5%%\n"                                   \
    "[ Policy  Account \"physics lab\" ] ; theirs\nidle_stop = 5h\nmax_gpus_per_user = 25%%\n"     \
    "[policy partition debug]\nidle_stop = 30m\nmax_gpus_per_user = 1\nstop_stalled = yes\n"       \
    "[policy model H100 NVL]\nidle_stop = 3h\nmax_gpus_per_user = none\n"                          \
    "[policy model h100]\nidle_stop = 1h\nmax_snooze = 0\n"                                        \
    "[policy partition slow]\nidle_warn = 6h\n"                                                    \
    "[policy]\nidle_stop = 4h\n"

static void the_strongest_section_wins_key_by_key(void **state)
{
    static const char h100[] = "NVIDIA H100 NVL";

    (void)state;
    assert_string_equal(load(SECTIONS), "");
    assert_int_equal(settings_of("A100", "debugger", "physics", "").idle_stop, 4 * HOUR);
    assert_int_equal(settings_of("NVIDIA H100 PCIe", NULL, NULL, NULL).idle_stop, HOUR);
    assert_int_equal(settings_of(h100, "", "", "").idle_stop, 3 * HOUR);
    assert_int_equal(settings_of(h100, "gpu,debug", "", "").idle_stop, 30 * MINUTE);
    assert_int_equal(settings_of(h100, "debug", "Physics Lab", "").idle_stop, 5 * HOUR);

    struct policy_settings all = settings_of(h100, "debug", "physics lab", "long");
    assert_true(all.idle_stop == FOREVER && all.stop_stalled && all.max_snooze == 0);

    /* A time that is set alone moves the other out of its way, and only then. */
    assert_int_equal(settings_of("", "debug", "", "").idle_warn, 15 * MINUTE);
    assert_int_equal(settings_of("", "debug", "physics lab", "").idle_warn, 30 * MINUTE);
    assert_int_equal(settings_of("", "slow", "", "").idle_stop, 12 * HOUR);
}

static void sections_travel_in_a_request(void **state)
{
    static struct config_sections copy;
    char text[1024];

    (void)state;
    assert_string_equal(load(SECTIONS), "");
    assert_true(sections_print(&config.sections, text, sizeof(text)));
    assert_int_equal(sections_scan(&copy, text, NULL), 0);
    assert_memory_equal(&copy, &config.sections, sizeof(copy));
    assert_false(sections_print(&config.sections, text, 100));
    assert_int_equal(sections_scan(&copy, "idle_stop=1h", NULL), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_list_takes_the_usual_spellings),
        cmocka_unit_test(a_space_never_costs_an_exemption),
        cmocka_unit_test(what_could_name_nothing_is_refused_with_the_cause),
        cmocka_unit_test(the_strongest_section_wins_key_by_key),
        cmocka_unit_test(sections_travel_in_a_request),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
