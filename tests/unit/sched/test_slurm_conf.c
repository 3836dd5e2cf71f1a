#include "slurm_folder.h"

#include "sched/slurm/conf.h"
#include "sched/slurm/environment.h"

static struct job_facts facts;

static void note(const struct slurm_line *line, void *seen)
{
    text_append(seen, 1024, "%d", line->number);
    for (size_t i = 0; i < line->count; i++)
        text_append(seen, 1024, " %s<%s>", line->pairs[i].key, line->pairs[i].value);
    text_append(seen, 1024, ";");
}

static void reads_files_as_people_write_them(void **state)
{
    char seen[1024] = "";

    (void)state;
    put("slurm.conf", "# Prolog=/no\r\n"
                      "clustername = lab # why\r\n"
                      "A=1 \\\r\n"
                      "  B=\"x y\" \\ # more\n"
                      "  C=a\\#b\\\\\n"
                      "\tINCLUDE  %c.conf \r\n"
                      "Include parts/*.conf\n"
                      "nonsense\n"
                      "Includes=no Empty=");
    put("lab.conf", "D=4");
    put("parts/1.conf", "E=5\n");
    put("parts/2.conf", "\nF=6\\");
    assert_int_equal(slurm_conf_read(config.slurm.conf, note, seen, NULL), 0);
    assert_string_equal(seen, "2 clustername<lab>;3 A<1> B<x y> C<a#b\\>;1 D<4>;1 E<5>;2 F<6>;"
                              "9 Includes<no> Empty<>;");
}

static void names_a_missing_or_endless_include(void **state)
{
    char seen[1024] = "";
    struct error err;

    (void)state;
    put("slurm.conf", "Include gone.conf\n");
    assert_int_equal(slurm_conf_read(config.slurm.conf, note, seen, &err), -1);
    assert_contains(err.text, "gone.conf");
    put("slurm.conf", "Include slurm.conf\n");
    assert_int_equal(slurm_conf_read(config.slurm.conf, note, seen, &err), -1);
    assert_contains(err.text, "limit of 8 levels");
}

static void finds_the_node_of_a_host(void **state)
{
    char name[CONFIG_TEXT_SIZE];

    (void)state;
    put("slurm.conf", "NodeName=gpu[01-04] NodeHostname=rack7-[5-8]\n");
    config.slurm.node_name[0] = '\0';
    TEXT_COPY(config.node.name, "rack7-7");
    slurm_conf_node(&config, name);
    assert_string_equal(name, "gpu03");
    TEXT_COPY(config.node.name, "dynamic1");
    slurm_conf_node(&config, name);
    assert_string_equal(name, "dynamic1");
}

static void number(const char *list)
{
    struct slurm_numbering numbering;
    struct slurm_gpus gpus = {0};

    assert_int_equal(slurm_gpus_add(&gpus, list), 0);
    slurm_numbering_read(&numbering, &config, "n2");
    slurm_numbering_apply(&numbering, &gpus, &facts);
    assert_true(facts.gpus_known);
}

static void confine(void)
{
    put("slurm.conf", "taskplugin=task/affinity,task/cgroup\r\n");
    put("cgroup.conf", "constraindevices=YES\r\n");
}

static void numbers_are_indices_unless_devices_are_confined(void **state)
{
    (void)state;
    put("gres.conf", "NodeName=n1 Name=gpu File=/dev/nvidia[0-3]\n"
                     "nodename=n[2-9] name=GPU type=a file=/dev/nvidia[7,5]\n"
                     "Name=shard Count=8 File=/dev/nvidia7\n"
                     "Name=gpu Type=b File=/dev/nvidia4,/dev/nvidia6\n");
    put("cgroup.conf", "ConstrainDevices=yes\n");
    number("0,2-3");
    assert_string_equal(facts.gpus, "0,2,3");
    assert_string_equal(facts.other_gpus, "minor:7,minor:4,minor:6");
    confine();
    number("1");
    assert_string_equal(facts.gpus, "minor:5");
    assert_string_equal(facts.other_gpus, "1");
    put("cgroup.conf", "#ConstrainDevices=yes\n");
    number("1");
    assert_string_equal(facts.gpus, "1");
}

static void autodetect_means_indices_unless_the_node_turns_it_off(void **state)
{
    (void)state;
    confine();
    put("gres.conf", "AutoDetect=NVML\nName=gpu File=/dev/nvidia[4-5]\n");
    number("1");
    assert_string_equal(facts.gpus, "1");
    put("gres.conf", "AutoDetect=full\n");
    number("1");
    assert_string_equal(facts.gpus, "1");
    put("gres.conf", "NodeName=n2 AutoDetect=off Name=gpu File=/dev/nvidia[4-5]\nAutoDetect=nvml");
    number("1");
    assert_string_equal(facts.gpus, "minor:5");
}

static void amd_gpus_are_named_by_their_render_nodes(void **state)
{
    (void)state;
    confine();
    put("gres.conf", "Name=gpu File=/dev/nvidia0\nName=gpu File=/dev/dri/renderD[128,136]\n");
    number("0,2");
    assert_string_equal(facts.gpus, "minor:0,minor:136");
    put("gres.conf", "AutoDetect=rsmi\n");
    number("1");
    assert_string_equal(facts.gpus, "1");
    put("gres.conf", "Name=gpu File=/dev/dri/card[1-2]\n");
    number("1");
    assert_string_equal(facts.gpus, "1");
}

static void the_site_can_choose(void **state)
{
    (void)state;
    config.slurm.gpu_numbering = NUMBERING_FILE;
    number("3");
    assert_string_equal(facts.gpus, "minor:3");
    put("gres.conf", "Name=gpu File=/dev/nvidia9\nName=gpu MultipleFiles=/dev/nvidia1,/dev/x\n");
    number("0");
    assert_string_equal(facts.gpus, "minor:0");
    confine();
    config.slurm.gpu_numbering = NUMBERING_NVML;
    number("0-255");
    assert_contains(facts.gpus, ",254,255");
    assert_contains(facts.other_gpus, ",minor:255");
}

static void refuses_bad_gpu_lists(void **state)
{
    static const char *const bad[] = {"", "256", "1,", "3-1", "N/A", "0]x[1", "0-999999999"};
    struct slurm_gpus gpus;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(slurm_gpus_add(&gpus, bad[i]), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(reads_files_as_people_write_them),
        folder_test(names_a_missing_or_endless_include),
        folder_test(finds_the_node_of_a_host),
        folder_test(numbers_are_indices_unless_devices_are_confined),
        folder_test(autodetect_means_indices_unless_the_node_turns_it_off),
        folder_test(amd_gpus_are_named_by_their_render_nodes),
        folder_test(the_site_can_choose),
        cmocka_unit_test(refuses_bad_gpu_lists),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
