/* Real cgroups, all below one folder that each test makes and removes. */
#include "puppet.h"

#include "owner/cgroup.h"
#include "owner/memory.h"
#include "util/file.h"

#define WORK  (50 * MSEC)
#define JOB   "4000000002"
#define SCOPE "slurmstepd.scope"
#define SLUID "sEKNKTV3WPV500"
#define V1JOB "slurm_n1/uid_777/job_" JOB
#define BOX   "docker/0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static char top[PATH_MAX];
static struct census *census;

static void make_top(const char *controllers)
{
    struct cgroup cgroup = {.path = "/gputally-test-XXXXXX"};
    char folder[PATH_MAX];

    need_root();
    TEXT_COPY(cgroup.controllers, controllers);
    bool mounted = cgroupfs_folder(&cgroup, folder, sizeof(folder)) == 0;
    if (!mounted && *controllers) {
        print_message("this machine has no cgroup v1 %s hierarchy\n", controllers);
        skip();
    }
    need(mounted && mkdtemp(folder), "a cgroup hierarchy that it may write to");
    TEXT_COPY(top, folder);
    assert_int_equal(chmod(top, 0755), 0);
    assert_non_null(census = census_create());
}

static const char *below_top(const char *path)
{
    static char full[2 * PATH_MAX];

    snprintf(full, sizeof(full), "%s/%s", top, path);
    return full;
}

static struct puppet put(struct puppet puppet, const char *path)
{
    char procs[PATH_MAX];

    assert_int_equal(file_make_dirs(below_top(path), 0755, NULL), 0);
    snprintf(procs, sizeof(procs), "%s/cgroup.procs", below_top(path));
    int fd = open(procs, O_WRONLY);
    assert_true(dprintf(fd, "%d", (int)puppet.pid) > 0);
    close(fd);
    return puppet;
}

static int remove_cgroup(const char *path, const struct stat *st, int type, struct FTW *at)
{
    (void)st, (void)at;
    return type == FTW_DP ? rmdir(path) : 0;
}

static void remove_tree(const char *path)
{
    wait_until(nftw(path, remove_cgroup, 16, FTW_DEPTH | FTW_PHYS) == 0);
}

static int teardown(void **state)
{
    int result = puppet_teardown(state);

    census_destroy(census);
    census = NULL;
    if (*top)
        remove_tree(top);
    *top = '\0';
    return result;
}

static void assert_job(struct puppet puppet, const char *id, uid_t uid)
{
    struct owner owner = owner_of(puppet);

    assert_int_equal(owner.kind, OWNER_JOB);
    assert_string_equal(owner.id, id);
    assert_int_equal(owner.uid, uid);
}

static void a_v1_path_gives_job_and_uid(void **state)
{
    (void)state;
    make_top("cpuacct");
    struct puppet task = put(puppet_task(NULL), V1JOB "/step_batch/job_1");
    assert_job(task, JOB, 777);

    puppet_do(task, BEHEAD, 0);
    wait_until(puppet_proc(task).headless);
    assert_job(task, JOB, 777);
}

static void a_delegated_folder_proves_nothing(void **state)
{
    (void)state;
    make_top("");
    struct puppet task = put(puppet_task(NULL), "service/a/" SCOPE "/job_" JOB "/step_0");
    struct puppet boxed = put(puppet_task(NULL), "service/" BOX);
    assert_job(task, JOB, SOME_UID);
    assert_int_equal(owner_of(boxed).kind, OWNER_CONTAINER);

    assert_int_equal(chown(below_top("service"), SOME_UID, 0), 0);
    assert_int_equal(owner_of(task).kind, OWNER_USER);
    assert_int_equal(owner_of(boxed).kind, OWNER_USER);
    assert_int_equal(chown(below_top("service"), 0, SOME_UID), 0);
    assert_job(task, JOB, SOME_UID);
    assert_int_equal(chmod(below_top("service"), 0775), 0);
    assert_int_equal(owner_of(task).kind, OWNER_USER);
}

static void root_in_a_container_is_no_slurmstepd(void **state)
{
    (void)state;
    make_top("");
    struct puppet stepd = put(puppet_stepd("slurmstepd: [" JOB ".0]"), BOX);
    struct puppet task = puppet_task(&stepd);
    assert_int_equal(owner_of(task).kind, OWNER_CONTAINER);

    /* Unless we share that container. */
    pid_t inside = fork();
    if (inside == 0) {
        struct owner owner;

        put((struct puppet){getpid(), -1}, BOX);
        _exit(owner_find(task.pid, &owner) == 0 && owner.kind == OWNER_JOB ? 0 : 1);
    }
    int status = -1;
    waitpid(inside, &status, 0);
    assert_int_equal(status, 0);
}

static void a_sluid_is_translated_by_the_steps_slurmstepd(void **state)
{
    (void)state;
    make_top("");
    struct puppet orphan = put(puppet_task(NULL), SCOPE "/" SLUID "/step_0/user/task_0");
    assert_job(orphan, "", SOME_UID);
    assert_string_equal(owner_of(orphan).run, SLUID);

    struct puppet stepd = puppet_stepd("slurmstepd: [" JOB ".0]");
    assert_job(put(puppet_task(&stepd), SCOPE "/" SLUID "/step_0/user/task_1"), JOB, SOME_UID);
    put(stepd, SCOPE "/" SLUID "/step_0/slurm");
    assert_job(orphan, JOB, SOME_UID);

    puppet_do(orphan, BURN, WORK);
    assert_true(reading_of(census, "slurm", JOB).cpu >= WORK);
}

static void check_counter(const char *job, const char *step)
{
    struct puppet stepd = puppet_stepd("slurmstepd: [" JOB ".0]");
    struct puppet task = put(puppet_task(&stepd), step), orphan = put(puppet_task(NULL), step);

    puppet_do(orphan, BURN, WORK);
    assert_true(reading_of(census, "slurm", JOB).cpu >= WORK);
    puppet_end(task, &stepd);
    puppet_end(stepd, NULL);
    assert_int_equal(reading_of(census, "slurm", JOB).processes, 1);

    puppet_end(orphan, NULL);
    wait_until(reading_of(census, "slurm", JOB).processes == 0);
    usec_t first = reading_of(census, "slurm", JOB).cpu;
    remove_tree(below_top(job));
    assert_int_equal(reading_of(census, "slurm", JOB).cpu, first);

    /* A later step has a new cgroup, which counts from zero. */
    stepd = puppet_stepd("slurmstepd: [" JOB ".1]");
    puppet_do(put(puppet_task(&stepd), step), BURN, 2 * WORK);
    wait_until(reading_of(census, "slurm", JOB).cpu >= first + 2 * WORK - MSEC);
}

static void the_v2_counter_is_used(void **state)
{
    (void)state;
    make_top("");
    check_counter(SCOPE "/job_" JOB, SCOPE "/job_" JOB "/step_0/user/task_0");
}

static void the_v1_counter_is_used(void **state)
{
    (void)state;
    make_top("cpuacct");
    check_counter(V1JOB, V1JOB "/step_0/task_0");
}

static void a_noted_job_takes_in_its_whole_tree(void **state)
{
    (void)state;
    make_top("");
    struct puppet mom = puppet_start(NULL);
    struct puppet script = put(puppet_task(&mom), "pbs_jobs.service/jobs/7.server");
    struct puppet sibling = puppet_start(&script);
    struct owner owner = owner_of(puppet_start(&script));

    assert_string_equal(owner.scheduler, "pbs");
    puppet_do(sibling, BURN, WORK);
    census_note(census, &owner);
    struct census_reading reading = reading_of(census, "pbs", "7.server");
    assert_int_equal(reading.processes, 3);
    assert_int_equal(reading.first_start, puppet_proc(script).id.start);
    assert_true(reading.cpu >= WORK - MSEC);
}

static void set(const char *cgroup, const char *file, const char *value)
{
    char path[2 * PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s", below_top(cgroup), file);
    int fd = open(path, O_WRONLY);
    assert_true(dprintf(fd, "%s", value) > 0);
    close(fd);
}

/* Reading a file's holes fills the page cache, and needs no disk. Closing the result empties it. */
static int fill_cache(struct puppet task, int64_t bytes)
{
    struct order order = {CACHE, bytes, "/var/tmp/gputally-test-XXXXXX", ""};
    int fd = mkstemp(order.text);

    assert_int_equal(ftruncate(fd, bytes) | fchmod(fd, 0644), 0);
    assert_int_equal(puppet_order(task, order), 0);
    unlink(order.text);
    return fd;
}

static int64_t peak_mib(void)
{
    return reading_of(census, "slurm", JOB).memory_peak >> 20;
}

static void v1_memory_has_brief_peaks_and_no_cache(void **state)
{
    (void)state;
    make_top("memory");
    struct puppet stepd = puppet_stepd("slurmstepd: [" JOB ".0]");
    struct puppet task = put(puppet_task(&stepd), V1JOB "/step_0");
    set(V1JOB "/step_0", "memory.limit_in_bytes", "200M");

    puppet_do(task, TOUCH, 40 << 20);
    assert_in_range(peak_mib(), 38, 50);
    int cached = fill_cache(task, 300 << 20);
    assert_in_range(peak_mib(), 38, 50);

    /* The kernel's own peak is at the limit by now, and cannot rise. */
    puppet_do(task, TOUCH, 120 << 20);
    assert_in_range(peak_mib(), 118, 150);
    /* The kernel's figures can lag. */
    wait_until(reading_of(census, "slurm", JOB).memory <= 30 << 20);
    assert_true(reading_of(census, "slurm", JOB).memory > 0);
    close(cached);
    assert_in_range(peak_mib(), 118, 150);

    /* With the cache gone, this stays below the kernel's peak, and leaves only its page faults. */
    puppet_do(task, TOUCH, 180 << 20);
    assert_in_range(reading_of(census, "slurm", JOB).memory_bound >> 20, 178, 201);
}

/* The job takes 100 MiB again between our reading of its usage and of its memory.stat. */
static void memory_that_is_taken_during_a_reading_counts_once(void **state)
{
    static const char *const files[][2] = {
        {"memory.peak", "209715200\n"},
        {"memory.current", "83886080\n"},
        {"memory.stat", "inactive_anon 0\nactive_anon 104857600\ninactive_file 83886080\n"},
    };
    char folder[] = "/tmp/gputally.XXXXXX", paths[COUNT_OF(files)][64];
    struct memory_peak peak = {0};

    (void)state;
    assert_non_null(mkdtemp(folder));
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        snprintf(paths[i], sizeof(paths[i]), "%s/%s", folder, files[i][0]);
        assert_int_equal(file_replace(paths[i], files[i][1], 0600, NULL), 0);
    }
    memory_peak_update(&peak, folder, true, SECOND);
    for (size_t i = 0; i < COUNT_OF(files); i++)
        unlink(paths[i]);
    rmdir(folder);
    assert_int_equal(peak.bytes, 120 << 20);
}

static void check_freezer(const char *one, const char *other, const char *file, const char *on)
{
    struct puppet stepd = puppet_stepd("slurmstepd: [" JOB ".0]");
    struct puppet tasks[] = {put(puppet_task(&stepd), one), put(puppet_task(&stepd), other)};

    reading_of(census, "slurm", JOB);
    /* Slurm would have used the freezer, so this is the owner's doing. */
    for (size_t i = 0; i < COUNT_OF(tasks); i++) {
        kill(tasks[i].pid, SIGSTOP);
        wait_until(puppet_proc(tasks[i]).stopped);
    }
    bool by_signal = census_suspended(census, "slurm", JOB, true);
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        kill(tasks[i].pid, SIGCONT);

    set(one, file, on);
    bool by_one = census_suspended(census, "slurm", JOB, true);
    set(other, file, on);
    bool by_both = census_suspended(census, "slurm", JOB, true);
    /* In v1, what is frozen cannot be killed. */
    set(one, file, *on == '1' ? "0" : "THAWED");
    set(other, file, *on == '1' ? "0" : "THAWED");
    assert_true(by_both && !by_one && !by_signal);
}

static void a_job_is_suspended_when_every_v1_step_is_frozen(void **state)
{
    (void)state;
    make_top("freezer");
    check_freezer(V1JOB "/step_batch", V1JOB "/step_0", "freezer.state", "FROZEN");
}

static void a_job_is_suspended_when_every_v2_step_is_frozen(void **state)
{
    (void)state;
    make_top("");
    check_freezer(SCOPE "/job_" JOB "/step_batch/user", SCOPE "/job_" JOB "/step_0/user",
                  "cgroup.freeze", "1");
}

static void a_followed_tree_is_measured_by_its_schedulers_cgroup(void **state)
{
    static const char slot[] = "htcondor/condor_var_lib_condor_execute_slot1_1@n1";

    (void)state;
    make_top("");
    struct puppet starter = puppet_start(NULL), task = put(puppet_task(&starter), slot);
    struct puppet orphan = put(puppet_task(NULL), slot);

    puppet_do(orphan, BURN, 8 * WORK);
    assert_int_equal(census_follow(census, "tree", "1", puppet_proc(starter).id, NULL), 0);

    usec_t before = reading_of(census, "tree", "1").cpu;
    assert_true(before < 8 * WORK);
    puppet_do(orphan, BURN, WORK);
    assert_true(reading_of(census, "tree", "1").cpu >= before + WORK - MSEC);

    assert_false(census_suspended(census, "tree", "1", true));
    kill(task.pid, SIGSTOP);
    wait_until(census_suspended(census, "tree", "1", true));
    kill(task.pid, SIGCONT);
    wait_until(!census_suspended(census, "tree", "1", true));
    set(slot, "cgroup.freeze", "1");
    bool frozen = census_suspended(census, "tree", "1", true);
    set(slot, "cgroup.freeze", "0");
    assert_true(frozen);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_v1_path_gives_job_and_uid, teardown),
        cmocka_unit_test_teardown(a_delegated_folder_proves_nothing, teardown),
        cmocka_unit_test_teardown(root_in_a_container_is_no_slurmstepd, teardown),
        cmocka_unit_test_teardown(a_sluid_is_translated_by_the_steps_slurmstepd, teardown),
        cmocka_unit_test_teardown(the_v2_counter_is_used, teardown),
        cmocka_unit_test_teardown(the_v1_counter_is_used, teardown),
        cmocka_unit_test_teardown(a_noted_job_takes_in_its_whole_tree, teardown),
        cmocka_unit_test_teardown(v1_memory_has_brief_peaks_and_no_cache, teardown),
        cmocka_unit_test(memory_that_is_taken_during_a_reading_counts_once),
        cmocka_unit_test_teardown(a_job_is_suspended_when_every_v1_step_is_frozen, teardown),
        cmocka_unit_test_teardown(a_job_is_suspended_when_every_v2_step_is_frozen, teardown),
        cmocka_unit_test_teardown(a_followed_tree_is_measured_by_its_schedulers_cgroup, teardown),
    };

    puppet_main(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
