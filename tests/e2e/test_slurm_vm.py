"""Our packages on Slurm 24.11, under systemd and cgroup v2. Every test shares one boot."""

import pytest

import slurm_vm
from harness import GIB, check_near
from slurm_rig import count_queries, single_queries

pytestmark = slurm_vm.GROUP
ONE = "--gres=gpu:1"


def until(name):
    """A shell command that waits for release(vm, name)."""
    return "until [ -e /run/go-{} ]; do sleep 2; done".format(name)


def release(vm, name):
    vm.sh("touch /run/go-" + name)


def queries(vm):
    return count_queries(vm.sh("sdiag"))


def check_busy(vm, job_id, label):
    job = vm.job(job_id, final=True)
    assert vm.busy(label) > 0
    check_near(job["busy_seconds"], vm.busy(label), 0.4, label)
    return job


def check_report(vm, job_id):
    assert vm.reported(job_id).endswith(vm.sh("gputally job {} 2>/dev/null".format(job_id)))


def test_doctor_finds_no_fault(vm):
    findings = vm.ask("doctor")["findings"]
    assert [each for each in findings if each["level"] == "fault"] == []
    assert [each["code"] for each in findings if each["check"] == "slurm"] == ["hooks"]


def test_the_unit_starts_after_the_clock_is_set_and_the_gpus_are_reset(vm):
    after = vm.sh("systemctl show --value -p After gputallyd").split()
    assert {"time-sync.target", "nvidia-gpu-reset.target"} <= set(after)


def test_a_confined_job_is_booked_on_its_card_as_sacct_has_it(vm):
    job_id = vm.submit("echo $CUDA_VISIBLE_DEVICES $SLURM_JOB_GPUS; cat /proc/self/cgroup; "
                       "work batch util=60,mem=8G,for=5s", ONE, "-J", "train", "-q", "gold", "-c3")
    vm.wait(job_id)
    job = check_busy(vm, job_id, "batch")
    check_report(vm, job_id)
    assert vm.output(job_id).startswith("0 0\n0::/system.slice/")
    assert [(gpu["index"], gpu["uuid"]) for gpu in job["gpus"]] == [(1, vm.uuid(0))]
    assert (job["method"], job["peak_memory_bytes"]) == ("exclusive", 8 * GIB)

    *labels, elapsed = vm.wait_for(lambda: vm.sh(
        "sacct -nXP -s CD -S now-1hour -E now -j {} "
        "-o user,jobname,account,qos,partition,alloccpus,elapsedraw".format(job_id)),
        "slurmdbd to have its end").split("|")
    assert labels == ["ada", "train", "physics", "gold", "gpu", "3"]
    assert labels == [str(job[key]) for key in "user name account qos partition cpus".split()]
    check_near(job["allocated_seconds"], int(elapsed), 2, "the time allocated")


def test_an_idle_job_holds_the_card_of_its_device_file(vm):
    """Nothing runs on the cards, so only Slurm's files can say which they are."""
    vm.run("salloc", "--no-shell", "--gres=gpu:3", "-J", "idle", user="bob")
    job_id = vm.sh("squeue -h -n idle -o %i")
    job = vm.job(job_id, state="running", name="idle")
    assert {gpu["uuid"] for gpu in job["gpus"]} == {vm.uuid(number) for number in range(3)}
    vm.run("srun", "--jobid", job_id, ONE, "work", "salloc", "util=50,for=2s", user="bob")
    vm.sh("scancel " + job_id)
    assert check_busy(vm, job_id, "salloc")["user"] == "bob"


def test_steps_side_by_side_are_one_job(vm):
    step = "srun --exact -n1 --gres=gpu:1 work step{0} util={0},mem=1G,for=3s"
    job_id = vm.submit("{} & {}; wait".format(step.format(90), step.format(20)),
                       "-n2", "--gres=gpu:2")
    vm.wait(job_id)
    booked = sorted(gpu["busy_seconds"] for gpu in vm.job(job_id, final=True)["gpus"])
    truth = sorted([vm.busy("step20"), vm.busy("step90")])
    assert min(truth) > 0 and booked == pytest.approx(truth, abs=0.4)
    check_report(vm, job_id)


def test_cpu_time_comes_from_the_jobs_cgroup(vm):
    """Nobody waits for the orphan, so no process's own counter has its time at the end."""
    job_id = vm.submit("(setsid sh -c 'work cpu util=50,cpu=0.5,for=2s; touch worked' &); "
                       + until("cpu"), ONE)
    vm.wait_for_file("/home/ada/worked")
    counter = "sed -n 's/^usage_usec //p' /sys/fs/cgroup/*/*slurmstepd.scope/job_{}/cpu.stat"
    used = int(vm.sh(counter.format(job_id))) / 1e6
    assert used > 0.3
    vm.wait_for(lambda: (vm.job(job_id)["cpu_seconds"] or 0) >= used, "the counter to be read")
    booked = vm.job(job_id)["cpu_seconds"]
    assert booked <= int(vm.sh(counter.format(job_id))) / 1e6 + 0.001
    release(vm, "cpu")
    assert booked <= check_busy(vm, job_id, "cpu")["cpu_seconds"] < booked + 0.5


def test_host_memory_is_without_page_cache_and_suspension_is_seen(vm):
    """The holes of a file fill the cache. dd's buffer comes and goes between two looks."""
    job_id = vm.submit(
        "truncate -s 400M holes; cat holes >/dev/null; work memory util=90,for=4s; touch cached; "
        + until("spike") + "; dd if=/dev/zero of=/dev/null bs=150M count=1; " + until("memory"),
        ONE, "--mem=300M", "-t", "1-12")
    vm.wait_for_file("/home/ada/cached")
    vm.sh("scontrol suspend " + job_id)
    job = vm.job(job_id, suspended=True)
    assert (job["host_memory_allocated_bytes"], job["time_limit_seconds"]) == (300 << 20, 36 * 3600)
    assert 0 < job["host_memory_peak_bytes"] < 100 << 20

    vm.sh("scontrol resume " + job_id)
    release(vm, "spike")
    vm.wait_for(lambda: vm.job(job_id)["host_memory_peak_bytes"] > 145 << 20, "the peak")
    vm.job(job_id, suspended=False)
    release(vm, "memory")
    vm.wait(job_id)
    job = vm.job(job_id, final=True, end_reason="completed")
    assert job["suspended_seconds"] > 0 and job["host_memory_peak_bytes"] < 250 << 20


def test_how_a_job_ended(vm):
    cancelled = vm.submit("touch began; sleep 999", ONE)
    greedy = vm.submit("dd if=/dev/zero of=/dev/null bs=150M count=1", ONE, "--mem=50M")
    vm.wait_for_file("/home/ada/began")
    vm.sh("scancel " + cancelled)
    assert [vm.job(job_id, final=True)["end_reason"] for job_id in (cancelled, greedy)] == [
        "cancelled", "out_of_memory"]


def test_shards_of_one_card_get_their_own_shares(vm):
    jobs = {share: vm.submit("work shard{0} util={0},mem=1G,for=30s".format(share),
                             "--gres=shard:1", user=user)
            for share, user in ((60, "ada"), (10, "bob"))}
    for share, job_id in jobs.items():
        vm.wait(job_id)
        job = vm.job(job_id, final=True)
        assert (job["method"], [gpu["uuid"] for gpu in job["gpus"]]) == ("sampled", [vm.uuid(0)])
        check_near(job["utilization"], vm.busy("shard{}".format(share)) / job["allocated_seconds"],
                   0.05, "a shard's use")


def test_each_task_of_an_array_costs_the_controller_one_query(vm):
    before = queries(vm)
    array = vm.submit("work task$SLURM_ARRAY_TASK_ID util=${SLURM_ARRAY_TASK_ID}0,for=2s",
                      ONE, "--array=7-9")
    for task in "789":
        name = "{}_{}".format(array, task)
        vm.wait(check_busy(vm, name, "task" + task)["id"])
        check_report(vm, name)
    assert queries(vm) - before == single_queries(3)


def test_a_restart_of_the_daemon_costs_no_query(vm):
    before = queries(vm)
    job_id = vm.submit(until("restart") + "; work restart util=50,for=2s", ONE)
    vm.submit(until("restart"))
    vm.job(job_id, name="wrap")
    vm.sh("systemctl restart gputallyd")
    release(vm, "restart")
    vm.wait(job_id)
    check_busy(vm, job_id, "restart")
    check_report(vm, job_id)
    assert queries(vm) - before == single_queries(1)


def test_a_job_that_ends_during_a_restart_gets_its_report(vm):
    job_id = vm.submit(until("meanwhile"), ONE)
    vm.job(job_id, name="wrap")
    vm.sh("systemctl stop gputallyd")
    release(vm, "meanwhile")
    vm.wait(job_id)
    vm.wait_until_idle()
    vm.sh("systemctl start gputallyd")
    check_report(vm, job_id)


def test_a_job_from_before_the_installation_is_adopted_with_one_query(vm):
    """Meanwhile the hook is a program that does nothing."""
    vm.sh("systemctl stop gputallyd; mount --bind /usr/bin/true /usr/bin/gputally")
    try:
        before = queries(vm)
        jobs = [vm.submit("touch up-$SLURM_JOB_ID; " + until("adopt"), *options)
                for options in ([ONE], ["--gres=gpu:2"], [])]
        for job_id in jobs:
            vm.wait_for_file("/home/ada/up-" + job_id)
    finally:
        vm.sh("umount /usr/bin/gputally; systemctl start gputallyd")
    held = [{gpu["uuid"] for gpu in vm.job(job_id, account="physics")["gpus"]}
            for job_id in jobs[:2]]
    assert held == [{vm.uuid(0)}, {vm.uuid(1), vm.uuid(2)}]
    release(vm, "adopt")
    for job_id in jobs[:2]:
        vm.wait(job_id)
        check_report(vm, job_id)
    assert queries(vm) - before == single_queries(2)


def test_a_job_that_slurm_has_forgotten_is_billed_to_its_account(vm):
    vm.sh("systemctl stop gputallyd")
    before = queries(vm)
    job_id = vm.submit("true", ONE, "-J", "missed", "-q", "gold")
    vm.wait(job_id)
    assert queries(vm) - before == single_queries(1)
    vm.wait_for(lambda: "Invalid job id" in vm.sh("squeue -j " + job_id, None), "its purge")

    before = queries(vm)
    vm.sh("systemctl start gputallyd")
    job = vm.job(job_id, final=True)
    assert (job["name"], job["account"], job["qos"]) == ("missed", "physics", "gold")
    rows = vm.ask("report --by account")["rows"]
    assert [row["account"] for row in rows] == ["physics"]
    assert queries(vm) == before


def test_slurmdbds_private_data_makes_the_node_private(vm):
    def follows(edit, said):
        vm.sh(edit + " /etc/slurm/slurmdbd.conf; systemctl restart slurmdbd")
        vm.wait_for(lambda: vm.sh("ss -Hltn sport = 6819"), "slurmdbd")
        vm.sh("systemctl reload gputallyd")
        vm.wait_for(lambda: said in vm.sh("gputally doctor", None), said)

    try:
        follows("echo PrivateData=jobs >>", "only their own jobs: slurmdbd has PrivateData=jobs")
    finally:
        follows("sed -i /^PrivateData/d", "all jobs: Slurm has PrivateData=none")
