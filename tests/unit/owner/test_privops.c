/* What the root helper and its sampler refuse. */
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gpu/sampler.h"
#include "node/privops.h"
#include "unit.h"
#include "util/command.h"
#include "util/text.h"

static struct config config;

static int serve(struct privop request)
{
    struct privop_reply reply;

    privops_serve(&(struct privops){&config, NULL, getpid(), 0}, &request, &reply);
    for (int i = 0; i < 2 && reply.fds[i] >= 0; i++)
        close(reply.fds[i]);
    return reply.result;
}

static struct proc_id start_sleeper(uid_t uid)
{
    struct proc proc;
    pid_t pid = command_fork((int[]){-1, -1, -1});

    if (pid == 0)
        _exit(setuid(uid) < 0 || poll(NULL, 0, 60000) < 0);
    while (proc_uid(pid) != uid)
        usleep(1000);
    assert_int_equal(proc_read(pid, &proc), 0);
    return proc.id;
}

static int send_signal(struct proc_id process, int number)
{
    return serve((struct privop){.kind = PRIVOP_SIGNAL, .number = number, .process = process});
}

static void signals_only_as_the_configuration_allows(void **state)
{
    struct proc_id user = start_sleeper(geteuid() ? geteuid() : 1);
    int status;

    (void)state;
    config_defaults(&config);
    assert_int_equal(send_signal(user, SIGTERM), -1);
    config.leases.intruder_signal = SIGUSR1;
    assert_int_equal(send_signal(user, SIGKILL), -1);
    assert_int_equal(send_signal((struct proc_id){user.pid, user.start + SECOND}, SIGUSR1), -1);
    config.policy.mode = POLICY_MODE_ENFORCE;
    assert_int_equal(send_signal(user, SIGHUP), -1);
    assert_int_equal(send_signal(user, SIGUSR1), 0);
    assert_int_equal(waitpid(user.pid, &status, 0), user.pid);
    assert_int_equal(command_status(status), 128 + SIGUSR1);
}

static void opens_only_the_files_that_anyone_may_read(void **state)
{
    static const char *const others[] = {"environ", "mem", "maps", "fd/0", "stat/../environ", ""};
    struct privop request = {
        .kind = PRIVOP_PROCESS, .number = PROC_OPEN, .process.pid = getpid(), .text = "stat"};

    (void)state;
    assert_true(serve(request) >= 0);
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        TEXT_COPY(request.text, others[i]);
        assert_int_equal(serve(request), -1);
    }
    assert_int_equal(serve((struct privop){.kind = 99}), -1);
}

static void ends_only_its_own_children(void **state)
{
    (void)state;
    assert_int_equal(serve((struct privop){.kind = PRIVOP_END_CHILD, .process.pid = getpid()}), -1);
}

static void the_sampler_exits_at_a_request_out_of_range(void **state)
{
    static const struct gpu_request open = {GPU_OPEN, GPU_NO_DEVICE, 0};
    const struct gpu_request wrong[] = {open,
                                        {GPU_CALLS + 1, 0, 0},
                                        {GPU_ATTACH, GPU_NO_DEVICE, 0},
                                        {GPU_ATTACH, GPU_MAX_DEVICES, 0},
                                        {GPU_MEMORY, 0, GPU_MAX_INSTANCES + 1}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        struct sampler *sampler = sampler_start(NULL);
        int status;

        assert_int_equal(sampler_send(sampler, &open, 1), 0);
        assert_int_equal(sampler_await(sampler, clock_boot() + MINUTE), 1);
        assert_int_equal(sampler_send(sampler, &wrong[i], 1), 0);
        assert_int_equal(sampler_await(sampler, clock_boot() + MINUTE), -1);
        assert_true(waitpid(sampler_stop(sampler), &status, 0) > 0);
        assert_int_equal(command_status(status), 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(signals_only_as_the_configuration_allows),
        cmocka_unit_test(opens_only_the_files_that_anyone_may_read),
        cmocka_unit_test(ends_only_its_own_children),
        cmocka_unit_test(the_sampler_exits_at_a_request_out_of_range),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
