"""A driver that is missing, broken, lost, hung or crashing."""

import collections
import ctypes.util
import os
import signal

import pytest

from harness import GIB, Daemon, Job, check_near, wait_for

FOREVER = "util=50,mem=1G,for=forever"


def warnings(daemon):
    return [line for line in daemon.log().splitlines() if "warning" in line or "error:" in line]


def inits(sim):
    return sim.truth()["calls"].get("nvmlInit_v2", 0)


def blocked(sim):
    """How many calls are held, by GPU; None stands for calls that name none."""
    return collections.Counter(call["gpu"] for call in sim.truth()["blocked"])


def wait_for_fault(daemon, fault):
    wait_for(lambda: daemon.health()["driver"]["fault"] == fault, "the fault " + fault)
    return daemon.json("status")["driver_problem"]


def check_recovered(daemon, sim, index):
    daemon.wait_for_state(index, "free", timeout=120)
    Job(daemon, sim, "after{}".format(index), "util=80,mem=1G,for=2s",
        gpus=index).check_exact("after a fault")


def test_with_no_library_jobs_are_still_booked(folder):
    # A file that is no library hides any real one, and fails to load as a missing one does.
    if ctypes.util.find_library("nvidia-ml"):
        (folder / "libnvidia-ml.so.1").write_text("none")
    daemon = Daemon(folder, {"LD_LIBRARY_PATH": str(folder)}).start()
    try:
        assert "libnvidia-ml.so.1" in wait_for_fault(daemon, "no_library")
        daemon.begin("blind", 0)
        job = daemon.end("blind")
        assert job["allocated_seconds"] > 0
        assert (job["busy_seconds"], job["peak_memory_bytes"], job["energy_joules"]) == (None,) * 3
        assert (job["verdict"], job["gpus"][0]["uuid"]) == ("unknown", None)
        assert len(warnings(daemon)) == 1
    finally:
        daemon.stop()


def test_the_toolkits_stub_is_named(node):
    sim, daemon = node(start=False)
    daemon.env = sim.stub_env()
    assert "stub" in wait_for_fault(daemon.start(), "stub")
    assert len(warnings(daemon)) == 1


@pytest.mark.parametrize("code, fault", [
    (9, "not_loaded"), (18, "version_mismatch"), (4, "no_permission"), (999, "other"),
    ("crash", "other")])
def test_a_failed_start_is_logged_once_and_tried_again(node, code, fault):
    sim, daemon = node(init_error=code)
    problem = wait_for_fault(daemon, fault)
    daemon.begin("early", 1)
    wait_for(lambda: inits(sim) >= 3, "two more tries")
    # Pauses of 1 s and 2 s.
    assert sim.truth()["elapsed_seconds"] > 2.9
    line, = warnings(daemon)
    assert problem in line

    sim.set(init_error="no")
    assert daemon.wait_for_state(1, "held")["uuid"] == sim.uuid(1)
    job = daemon.end("early")
    assert job["gpus"][0]["uuid"] == sim.uuid(1) and job["coverage"] < 0.9
    assert len(daemon.json("status")["gpus"]) == 2
    check_recovered(daemon, sim, 0)


def test_lost_gpus_fail_alone_and_come_back(node):
    sim, daemon = node(gpus=6, start=False)
    sim.set(gpu=3, lost=True)
    sim.set(gpu=4, fail="HandleByIndex:4")
    daemon.start().wait_for_state(0, "free")
    for index in 3, 4:
        gpu = daemon.gpu(index)
        assert (gpu["state"], gpu["uuid"], gpu["utilization"]) == ("failed", None, None)
    jobs = [Job(daemon, sim, "job{}".format(index), FOREVER, gpus=index) for index in range(3)]
    daemon.wait_for_job("job2", lambda job: job["busy_seconds"])
    sim.set(gpu=1, lost=True)
    sim.set(gpu=2, lost=999)
    sim.set(gpu=3, lost=False)
    sim.set(gpu=4, fail=False)

    for index in 1, 2:
        gpu = daemon.wait_for_state(index, "failed")
        assert (gpu["uuid"], gpu["jobs"]) == (sim.uuid(index), ["job{}".format(index)])
        assert (gpu["utilization"], gpu["memory_used_bytes"]) == (None, None)
    for job in jobs[1:]:
        report = job.cancel()
        assert report["coverage"] < 1 and report["busy_seconds"] < job.truth()
    sim.set(lost=False)
    for index in range(1, 5):
        check_recovered(daemon, sim, index)
        assert daemon.gpu(index)["uuid"] == sim.uuid(index)
        assert daemon.books(index)["gap_seconds"] > 0
    jobs[0].process.kill()
    jobs[0].check_exact("beside lost GPUs")
    assert len(daemon.json("status")["gpus"]) == 6
    assert len([line for line in warnings(daemon) if "has failed" in line]) == 4


def test_one_hung_gpu_holds_up_no_other(node):
    sim, daemon = node(gpus=3)
    daemon.ready()
    jobs = [Job(daemon, sim, "job{}".format(index), FOREVER, gpus=index) for index in range(3)]
    daemon.wait_for_job("job1", lambda job: job["busy_seconds"])
    sim.set(gpu=1, hang="forever")
    gpu = daemon.wait_for_state(1, "stale")
    assert (gpu["utilization"], gpu["jobs"]) == (None, ["job1"])

    # The daemon answers before the job is final.
    jobs[1].process.kill()
    answer = daemon.json("end", "--id", "job1")
    assert (answer["state"], answer["final"]) == ("ended", False)
    job = daemon.wait_for_job("job1")
    assert job["coverage"] < 1 and job["utilization"] > 0.25
    assert daemon.books(1)["gap_seconds"] > 2
    assert blocked(sim) == {1: 1}
    assert len(daemon.health()["driver"]["stuck_pids"]) == 1

    sim.set(gpu=1, hang=False)
    check_recovered(daemon, sim, 1)
    for job in jobs[0], jobs[2]:
        job.process.kill()
        job.check_exact("beside a hung GPU")
    assert daemon.health()["driver"]["stuck_pids"] == []


@pytest.mark.parametrize("init_too", [False, True])
def test_every_call_blocks_for_45_seconds(node, init_too):
    sim, daemon = node(gpus=3)
    daemon.ready()
    job = Job(daemon, sim, "job", FOREVER)
    daemon.wait_for_job("job", lambda job: job["busy_seconds"])
    sim.set(gpu=None if init_too else "0,1,2", delay="45s")

    def gap_is_booked(row):
        assert max(blocked(sim).values(), default=0) <= 1
        return row["gap_seconds"] > 5
    daemon.wait_for_books(0, gap_is_booked)
    assert {gpu["state"] for gpu in daemon.json("status")["gpus"]} == {"stale"}
    assert "stale" in daemon.cli("status").stdout
    sim.set(delay=False)
    daemon.ready()
    report = job.cancel()
    assert report["coverage"] < 0.9 and report["utilization"] > 0.25
    for index in range(3):
        check_recovered(daemon, sim, index)


def test_a_start_that_hangs_is_waited_for(node):
    sim, daemon = node(hang="Init:forever")
    assert "does not return" in wait_for_fault(daemon, "hung")
    daemon.begin("blind", 0)
    assert daemon.end("blind")["verdict"] == "unknown"
    assert (blocked(sim), inits(sim)) == ({None: 1}, 1)
    sim.set(hang=False)
    check_recovered(daemon, sim, 0)


def test_a_gpu_that_is_slow_to_wake_is_measured(node):
    """With persistence off, each new process waits for the GPU again."""
    sim, daemon = node(start=False)
    sim.set(gpu=1, delay="HandleByIndex:6s")
    daemon.start().wait_for_state(1, "free", timeout=45)
    check_recovered(daemon, sim, 1)


def test_the_drivers_process_may_be_killed_or_crash(node):
    sim, daemon = node(gpus=3)
    daemon.ready()
    jobs = [Job(daemon, sim, "job{}".format(index), FOREVER, gpus=index) for index in (0, 2)]
    for killer in signal.SIGKILL, signal.SIGTERM:
        pid = wait_for(lambda: daemon.health()["driver"]["pid"], "the driver's process")
        booked = daemon.job("job0")["allocated_seconds"]
        os.kill(pid, killer)
        wait_for(lambda: daemon.health()["driver"]["pid"] not in (None, pid), "another process")
        daemon.wait_for_job("job0", lambda job: job["allocated_seconds"] > booked)

    sim.set(gpu=1, fail="Samples:crash")
    assert "crashed" in daemon.wait_for_state(1, "failed")["problem"]
    tries = inits(sim)
    wait_for(lambda: inits(sim) > tries, "another crash")
    sim.set(gpu=1, fail=False)
    check_recovered(daemon, sim, 1)
    for job in jobs:
        job.process.kill()
        assert job.check_exact("across crashes of the driver")["peak_memory_bytes"] == GIB
    check_near(daemon.books(0)["busy_seconds"], jobs[0].truth(), 0.4, "a device across crashes")


def test_a_gpu_that_hangs_for_ever_disturbs_the_others_once(node):
    """An instance has no ring, so it would show each new child as a gap."""
    sim, daemon = node(gpus=3, start=False, model="h100")
    sim.set(gpu=2, mig=True, profiles="7")
    daemon.start().ready()
    for index in range(3):
        daemon.begin("job{}".format(index), index)
    sim.set(gpu=1, hang="forever")
    daemon.wait_for_state(1, "stale")
    first = wait_for(lambda: daemon.health()["driver"]["stuck_pids"], "a stuck child")
    booked = daemon.books(2)["covered_seconds"]
    gap = daemon.wait_for_books(2, lambda row: row["covered_seconds"] > booked + 3)["gap_seconds"]
    active = daemon.health()["driver"]["pid"]

    # After a minute it is killed, and the call is tried again.
    def replaced():
        assert daemon.gpu(1)["state"] == "stale" and blocked(sim)[1] <= 1
        return daemon.health()["driver"]["stuck_pids"] not in ([], first)
    wait_for(replaced, "another try", timeout=90, interval=2)
    booked = daemon.books(2)["covered_seconds"]
    row = daemon.wait_for_books(2, lambda row: row["covered_seconds"] > booked + 3)
    assert row["gap_seconds"] == gap <= 12 and daemon.books(0)["gap_seconds"] < 1
    assert (daemon.health()["driver"]["pid"], inits(sim), blocked(sim)) == (active, 3, {1: 1})
    assert len(warnings(daemon)) == 1

    sim.set(hang=False)
    daemon.wait_for_state(1, "held")
    assert [event["kind"] for event in daemon.end("job1")["events"]] == ["hung"]
    assert daemon.end("job0")["events"] == [] and daemon.health()["driver"]["pid"] == active
