#include "unit.h"

#include <stdio.h>
#include <stdlib.h>

#include "owner/cgroup.h"
#include "sched/slurm/owners.h"
#include "util/array.h"
#include "util/text.h"
#include "util/user.h"

#define HASH   "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define SCOPE  "/system.slice/slurmstepd.scope"
#define DOCKER "/system.slice/docker-" HASH ".scope"
#define MINE   "/user.slice/user-1000.slice/user@1000.service"
#define SLUID  "sEKNKTV3WPV500"

static bool always(const struct cgroup *cgroup)
{
    return cgroup != NULL;
}

static bool never(const struct cgroup *cgroup)
{
    return cgroup == NULL;
}

static void expect(const char *text, cgroup_vouch_fn *vouch, const char *expected)
{
    struct cgroup_place place;
    char got[256] = "";

    cgroup_parse(text, vouch, &place);
    if (place.kind == OWNER_JOB)
        text_append(got, sizeof(got), "%s %s%s", place.scheduler, place.id, place.run);
    else
        TEXT_COPY(got, place.kind == OWNER_USER ? "user" : "container");
    if (place.uid != NO_UID)
        text_append(got, sizeof(got), " uid %u", (unsigned)place.uid);
    if (!text_equal(got, expected))
        fail_msg("%s gives \"%s\", not \"%s\"", text, got, expected);
}

static void paths_that_speak_for_themselves(void **state)
{
    static const char *const cases[][2] = {
        {"6:freezer:/slurm/uid_1000/job_148/step_batch\n", "slurm 148 uid 1000"},
        {"2:cpu,cpuacct:/slurm_n1/uid_0/job_7/step_0+1/task_3", "slurm 7 uid 0"},
        {"9:name=systemd:/user.slice/user-5.slice/session-3.scope\n"
         "6:freezer:/slurm/uid_5/job_9\n2:cpuacct:/\n0::/\n",
         "slurm 9 uid 5"},
        {"6:freezer:/slurm/uid_5/job_9/step_batch/job_1", "slurm 9 uid 5"},
        {"6:freezer:/slurm/uid_5/job_9/step_0/slurm/uid_6/job_1", "slurm 9 uid 5"},
        {"6:freezer:/slurm/uid_5", "user"},
        {"6:freezer:/slurm/uid_5/job_9x", "user"},
        {"6:freezer:/slurm/uid_5/job_", "user"},
        {"6:freezer:/slurm/uid_99999999999/job_9", "user"},
        {"6:freezer:/slurm/job_9", "user"},
        {"4:memory:/slurm/system", "user"},
        {"0::" SCOPE "/job_148/step_0/user/task_0\n", "slurm 148"},
        {"0::" SCOPE "/job_4294967295/step_extern/slurm", "slurm 4294967295"},
        {"0::" SCOPE "/job_148 (deleted)\n", "slurm 148"},
        {"0::/hpc.slice/hpc-a.slice/n1_slurmstepd.scope/job_2/step_batch", "slurm 2"},
        {"0::/../.." SCOPE "/job_2", "slurm 2"},
        {"0::" SCOPE "/" SLUID "/step_0/user/task_0", "slurm " SLUID},
        {"0::" SCOPE "/sEKNKTV3WPV50I/step_0", "user"},
        {"0::" SCOPE "/sEKNKTV3WPV50/step_0", "user"},
        {"0::" SCOPE "/system", "user"},
        {"0::" SCOPE "/system/slurmstepd.scope/job_1", "user"},
        {"0::" SCOPE "/job_5/step_0/user/task_0/slurmstepd.scope/job_1", "slurm 5"},
        {"0::" SCOPE "/job_5/step_0/user/task_0/docker/" HASH, "slurm 5"},
        {"0::/system.slice/xslurmstepd.scope/job_5", "user"},

        {"4:memory:/lsf/lab/job.118.4021.1798189515", "lsf 118"},
        {"0::/lsf/lab/job.118[2].4021.1798189515/leaf", "lsf 118[2]"},
        {"0::/lsf/lab/job.x.1.2", "user"},
        {"0::" MINE "/lsf/lab/job.118.4021.1798189515", "user"},
        {"4:memory:/openlava/118/158", "lsf 118"},
        {"4:memory:/openlava", "user"},
        {"4:memory:/htcondor/user", "user"},
        {"0::/h.slice/_x_slot1_1@h.slice/_x_slot1_1@h.scope/_x_slot1_2@h", "condor slot1_1"},
        {"0::/h.slice/_x_slot2@h.slice/a.slice/slurmstepd.scope/job_1", "condor slot2"},
        {"4:memory:/condor_my_slots_execute_slot12@a@h/sshd", "condor slot12"},
        {"4:memory:/condor_execute_slot1x@h", "user"},
        {"0::" MINE "/htcondor/condor_execute_slot1@h", "user"},

        {"3:cpuset:/pbs_jobs.service/jobid/123.server", "pbs 123.server"},
        {"3:cpuset:/pbs_jobs.service/jobid/123[4].head-1.site", "pbs 123[4].head-1.site"},
        {"0::/pbs_jobs.service/jobs/123", "pbs 123"},
        {"0::/pbs_jobs.service/jobs/123.1/1", "pbs 123.1"},
        {"0::/pbs_jobs.service/jobs/123/slurm/uid_1/job_1", "pbs 123"},
        {"0::/pbs_jobs.service/jobs/orphan", "user"},
        {"0::/pbs_jobs.service/jobs/1\033[2J", "user"},
        {"0::/system.slice/ci.service/jobs/123", "user"},
        {"3:cpuset:/torque/77.server/R0.t0", "pbs 77.server"},

        {"4:memory:/docker/" HASH, "container"},
        {"0::" DOCKER, "container"},
        {"0::/machine.slice/libpod-" HASH ".scope/container", "container"},
        {"4:memory:/libpod_parent/libpod-" HASH, "container"},
        {"4:memory:/kubepods/burstable/pod1-2/" HASH, "container"},
        {"4:memory:/kubepods/pod1-2/" HASH, "container"},
        {"0::/kubepods.slice/kubepods-pod1_2.slice/cri-containerd-" HASH ".scope", "container"},
        {"0::/kubelet.slice/kubelet-kubepods.slice/crio-" HASH ".scope", "container"},
        {"0::" DOCKER MINE "/slurm/uid_1/job_1", "container"},
        {"4:memory:/docker/" HASH "\n6:freezer:/slurm/uid_5/job_9", "slurm 9 uid 5"},
        {"6:freezer:/slurm/uid_5/job_9\n4:memory:/docker/" HASH, "slurm 9 uid 5"},
        {"0::/machine.slice/libpod-conmon-" HASH ".scope", "user"},
        {"0::/system.slice/docker.service", "user"},

        {"0::" MINE "/user.slice/libpod-" HASH ".scope/container", "user"},
        {"0::" MINE "/app.slice/slurmstepd.scope/job_1/step_0", "user"},
        {"0::" MINE "/pbs_jobs.service/jobs/1", "user"},
        {"0::/user.slice/user-1000.slice/session-c2.scope/slurm/uid_1/job_1", "user"},
        {"0::" MINE "/a:cpu:/slurm/uid_1/job_1", "user"},
        {"", "user"},
        {"0:", "user"},
        {"/slurm/uid_1/job_1", "user"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        expect(cases[i][0], always, cases[i][1]);
        expect(cases[i][0], never, cases[i][1]);
    }
}

static void other_prefixes_need_vouching(void **state)
{
    static const char *const cases[][3] = {
        {"0::" DOCKER SCOPE "/job_3/step_0", "slurm 3", "container"},
        {"6:freezer:/docker/" HASH "/slurm/uid_5/job_3", "slurm 3 uid 5", "container"},
        {"0::/system.slice/jupyter.service/slurmstepd.scope/job_3", "slurm 3", "user"},
        {"0::/htcondor/slot1/a.slice/torque/3.x", "pbs 3.x", "user"},
        {"3:cpuset:/site.service/jobid/3.x", "pbs 3.x", "user"},
        {"0::/system.slice/web.service/libpod-payload-" HASH, "container", "user"},
        {"0::/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:" HASH,
         "container", "user"},
        {"9:name=systemd:/x/slurm/uid_1/job_1\n6:freezer:/slurm/uid_5/job_9", "slurm 1 uid 1",
         "slurm 9 uid 5"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        expect(cases[i][0], always, cases[i][1]);
        expect(cases[i][0], never, cases[i][2]);
    }
}

static void the_cgroup_that_counts_cpu_is_kept(void **state)
{
    struct cgroup_place place;

    (void)state;
    cgroup_parse("6:freezer:/slurm/uid_5/job_9/step_0\n"
                 "4:cpu,cpuacct:/slurm/uid_5/job_9/step_0/task_0\n3:cpuset:/slurm/uid_5/job_9\n",
                 never, &place);
    assert_string_equal(place.job.controllers, "cpu,cpuacct");
    assert_string_equal(place.job.path, "/slurm/uid_5/job_9");
    assert_true(cgroup_counts_cpu(&place.job));

    cgroup_parse("6:freezer:/slurm/uid_5/job_9/step_0\n0::/\n", never, &place);
    assert_false(cgroup_counts_cpu(&place.job));

    cgroup_parse("0::" SCOPE "/" SLUID "/step_batch/user/task_0\n", never, &place);
    assert_string_equal(place.job.path, SCOPE "/" SLUID);
    assert_string_equal(place.step, "step_batch");
    assert_string_equal(place.id, "");
}

static void a_long_path_hides_no_job(void **state)
{
    char text[8192] = "0::" SCOPE "/job_5/step_0";

    (void)state;
    while (strlen(text) < 4000) {
        text_append(text, sizeof(text), "/deeper");
        expect(text, never, "slurm 5");
    }
    *strchr(text, '.') = '_'; /* no longer a slice, so it needs vouching */
    text_append(text, sizeof(text), "\n6:freezer:/slurm/uid_5/job_9");
    expect(text, never, "slurm 9 uid 5");
}

static void mounts(void **state)
{
    static const char *const cases[][4] = {
        {"1 2 0:3 / /cg rw shared:4 - cgroup2 none rw\n", "", "/a/b", "/cg/a/b"},
        {"1 2 0:3 / /my\\040cg rw - cgroup x rw,cpu,cpuacct\n", "cpu,cpuacct", "/a", "/my cg/a"},
        {"1 2 0:3 / /cg rw - cgroup x rw,xattr,name=systemd\n", "name=systemd", "/a", "/cg/a"},
        {"1 2 0:3 /a /cg rw - cgroup2 none rw\n", "", "/a/b", "/cg/b"},
        {"1 2 0:3 /a /cg rw - cgroup2 none rw\n", "", "/ab/c", NULL},
        {"1 2 0:3 / /cg rw - cgroup2 none rw\n", "", "/../a", NULL},
        {"1 2 0:3 / /cg rw - cgroup x rw,cpuset\n", "cpu", "/a", NULL},
        {"1 2 0:3 / /cg rw - cgroup x rw,cpu\n", "", "/a", NULL},
        {"1 2 0:3 / /cg rw - fuse.cgroup2 cgroup2 rw\n", "", "/a", NULL},
        {"1 2 - cgroup2", "", "/a", NULL},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct cgroup cgroup;
        char line[128], folder[64];

        TEXT_COPY(line, cases[i][0]);
        TEXT_COPY(cgroup.controllers, cases[i][1]);
        TEXT_COPY(cgroup.path, cases[i][2]);
        assert_int_equal(cgroupfs_match_mount(line, &cgroup, folder, sizeof(folder)),
                         cases[i][3] ? 0 : -1);
        if (cases[i][3])
            assert_string_equal(folder, cases[i][3]);
    }
}

static void titles(void **state)
{
    static const char *const good[] = {
        "148.batch]",       "148.0]",   "148.extern]",
        "148.interactive]", "148.0+1]", "148.extern stepmgr]",
        "148:namespace]",   "148.bat",  "148.",
    };
    static const char *const bad[] = {
        "", "]", "148]", "148.]", "148", ".0]", "0.0]", "-1.0]", "14x.0]", "12345678901.0]",
    };
    char title[64], id[OWNER_ID_SIZE];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        snprintf(title, sizeof(title), "slurmstepd: [%s", good[i]);
        *id = '\0';
        assert_true(stepd_parse_title(title, id));
        assert_string_equal(id, "148");
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        snprintf(title, sizeof(title), "slurmstepd: [%s", bad[i]);
        assert_false(stepd_parse_title(title, id));
    }
    assert_false(stepd_parse_title("/usr/sbin/slurmstepd", id));
}

/* Random splices of meaningful pieces reach further into a parser than random bytes do. */
static void make_garbage(char *text, size_t size, unsigned *seed, bool one_line)
{
    static const char *const pieces[] = {
        "/",
        "/",
        "/",
        ":",
        "0::/",
        "\n0::/",
        "slurm",
        "/slurm/",
        "uid_1/",
        "job_2",
        "slurmstepd.scope/",
        SLUID,
        "/step_0",
        "/docker/",
        HASH,
        ".scope",
        ".slice",
        "/torque/",
        "7",
        "..",
        " (deleted)",
        "/jobid/",
        ".service",
        "/kubepods",
        "/pod",
        " - ",
        " ",
        "\\04",
        "cgroup2",
        ") R",
        "1 (",
        " 1 2 3 4 5",
        "slurmstepd: [",
    };

    *text = '\0';
    for (int n = rand_r(seed) % 16 ? rand_r(seed) % 30 : 600; n > 0; n--) {
        const char byte[2] = {(char)rand_r(seed)};
        const char *piece = rand_r(seed) % 10 ? pieces[rand_r(seed) % COUNT_OF(pieces)] : byte;

        if (!one_line || !strchr(piece, '\n'))
            text_append(text, size, "%s", piece);
    }
}

static void garbage(void **state)
{
    static const struct cgroup v2 = {.path = "/a"};
    char text[4096], below[8192], id[OWNER_ID_SIZE], folder[64];
    struct cgroup_place place;
    struct proc proc;
    unsigned seed = 1;
    int jobs = 0;

    (void)state;
    for (int i = 0; i < 10000; i++) {
        make_garbage(text, sizeof(text), &seed, false);
        char *exact = strdup(text); /* so that a sanitizer sees any overrun */
        assert_non_null(exact);
        cgroup_parse(exact, always, &place);
        if (place.kind == OWNER_JOB) {
            jobs++;
            assert_true(*place.id || *place.run);
            assert_true(text_is_printable(place.id));
            assert_contains(text, place.job.path);
        }
        if (stepd_parse_title(exact, id))
            assert_contains(text, id);
        if (proc_parse(exact, &proc) == 0)
            assert_true(proc.cpu >= 0);
        if (cgroupfs_match_mount(exact, &v2, folder, sizeof(folder)) == 0)
            assert_contains(folder, "/a");
        free(exact);

        /* Whatever a user names below their own cgroup changes nothing. */
        make_garbage(text, sizeof(text), &seed, true);
        snprintf(below, sizeof(below), "0::" MINE "/%s", text);
        expect(below, always, "user");
        snprintf(below, sizeof(below), "0::" SCOPE "/job_5/%s", text);
        expect(below, always, "slurm 5");
    }
    assert_true(jobs > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_that_speak_for_themselves),
        cmocka_unit_test(other_prefixes_need_vouching),
        cmocka_unit_test(the_cgroup_that_counts_cpu_is_kept),
        cmocka_unit_test(a_long_path_hides_no_job),
        cmocka_unit_test(mounts),
        cmocka_unit_test(titles),
        cmocka_unit_test(garbage),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
