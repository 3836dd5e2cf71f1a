"""The driver's ring and rows when the clock steps, when they are of no use, and when it is slow."""

import json

import pytest

from faults import LIBRARY as FAULTS, open_plan
from harness import Job, check_near, wait_for
from nvidia_rig import on_every_library

PULSES = "util=100,mem=2G,for=1s", "mem=2G,for=1s"
LEASES = "[leases]\nenabled = yes\n"


def warnings(daemon, sim):
    done = daemon.cli("doctor", "--json", check=False, env=sim.env)
    return " ".join(it["text"] for it in json.loads(done.stdout)["findings"]
                    if it["level"] == "warning")


def wait_for_work(job, seconds):
    wait_for(lambda: job.id in [load["label"] for load in job.sim.truth()["loads"]] and
             job.truth() > seconds, "work", interval=0.3)


@on_every_library
def test_the_wall_clock_steps(node, folder):
    """Each step has a daemon to itself. One is down as its clock steps."""
    steps, nodes = [3600, -3600, 90, -2, 1, 86400], []
    for step in steps:
        plan = folder / "plan{}".format(step)
        sim, daemon = node(gpus=1, start=False, preload=[FAULTS])
        daemon.env = {**daemon.env, "FAULTS_PLAN": str(plan)}
        nodes.append((open_plan(plan), sim, daemon))
    # No step is a whole number of these cycles, or a shifted ring would look right.
    jobs = [Job(daemon.start().ready(), sim, "job", "util=100,mem=1G,for=1700ms",
                "mem=1G,for=1400ms", repeat=6) for _, sim, daemon in nodes]
    for step, (plan, _, daemon), job in zip(steps, nodes, jobs):
        wait_for_work(job, 2)
        if step == 86400:
            daemon.kill()
        plan.wall_offset += step
        if step == 86400:
            daemon.start()
    for step, job in zip(steps, jobs):
        report = job.finish()
        check_near(report["busy_seconds"], job.truth(), 0.5, "a step of {} s".format(step))
        assert report["coverage"] > 0.98


@on_every_library
def test_a_full_gpu_loses_nothing_to_the_missing_sample_or_to_rows_of_101(node):
    sim, daemon = node(gpus=2, fail="Samples:not_found")
    daemon.ready()
    sim.set(fail=False)
    sole = Job(daemon, sim, "sole", "util=100,mem=1G,for=37s")
    worker = Job(daemon, sim, "worker", "util=100,mem=1G,for=37s", gpus=1)
    idler = Job(daemon, sim, "idler", "mem=1G,for=37s", gpus=1)
    check_near(sole.finish()["busy_seconds"], sole.truth(), 0.4, "after an empty ring")
    report = worker.finish()
    check_near(report["busy_seconds"], worker.truth(), 0.6, "beside an idle sharer")
    assert report["coverage"] > 0.99 and idler.finish()["busy_seconds"] < 0.4


@on_every_library
def test_spot_readings_stand_in_for_a_ring(node):
    codes = "not_supported", "no_permission", "not_found", "999"
    faults = [{"fail": "Samples:" + code} for code in codes] + [{"frozen": True}]
    sim, daemon = node(gpus=len(faults), start=False)
    for index, keys in enumerate(faults):
        sim.set(gpu=index, **keys)
    daemon.start().ready()
    jobs = [Job(daemon, sim, "job{}".format(index), "util=100,mem=1G,for=700ms",
                "util=10,mem=1G,for=1300ms", gpus=index, repeat=30) for index in range(len(faults))]
    wait_for(lambda: "GPU 0,1,2,3,4: samples; busy time is estimated" in warnings(daemon, sim),
             "doctor to say so", interval=3)
    assert daemon.cli("gpu", "check").returncode == 0
    for job, keys in zip(jobs, faults):
        report = job.finish()
        assert report["method"] == "sampled" and report["coverage"] > 0.85, keys
        check_near(100 * report["utilization"], 100 * job.truth() / report["allocated_seconds"], 5,
                   "points, {}".format(keys))
        assert "spot readings" in daemon.cli("job", job.id).stdout
    assert daemon.json("gpu", "events")["events"] == []

    sim.set(fail=False, frozen=False)
    wait_for(lambda: "spot" not in warnings(daemon, sim), "the rings to be used again", interval=2)
    Job(daemon, sim, "after", *PULSES, repeat=2).check_exact("with the ring back")


def test_a_ring_of_no_use_is_not_believed_after_a_restart(node):
    """GPU 0's is empty, and GPU 1's freezes full of an earlier job's work."""
    sim, daemon = node(start=False)
    sim.set(gpu=0, fail="Samples:not_found")
    daemon.start().ready()
    busy, earlier = [Job(daemon, sim, "job{}".format(index), "util=100,mem=1G,for=forever",
                         gpus=index) for index in range(2)]
    wait_for_work(earlier, 12)
    sim.set(gpu=1, frozen=True)
    daemon.wait_for_job(earlier.id, lambda job: job["method"] == "sampled")
    earlier.cancel()
    daemon.begin("idle", 1)
    daemon.kill()
    wait_for_work(busy, busy.truth() + 8)
    busy.process.kill()
    daemon.start().ready()
    daemon.wait_for_job("idle", lambda job: job["allocated_seconds"] > 14)
    report = busy.finish()
    unknown = (1 - report["coverage"]) * report["allocated_seconds"]
    assert report["busy_seconds"] + unknown > busy.truth() - 1
    assert daemon.end("idle")["busy_seconds"] < 1


def test_spot_readings_from_a_slow_driver(node):
    sim, daemon = node(gpus=6, fail="Samples:not_supported")
    job = Job(daemon.ready(), sim, "job", "util=50,mem=1G,for=forever")
    sim.set(delay="UtilizationRates:400ms")
    report = daemon.wait_for_job(job.id, lambda job: job["allocated_seconds"] > 20)
    assert report["coverage"] > 0.95
    check_near(report["utilization"], 0.5, 0.05, "with slow spot readings")


@pytest.mark.parametrize("driver", ["550.54.15", "535.104.05"])
def test_rows_that_are_always_empty(node, driver):
    """Only 550 has the newer call, and on GPU 1 that gives nothing either."""
    sim, daemon = node(driver=driver, fail="ProcessUtilization:not_found")
    sim.set(gpu=1, fail="ProcessesUtilizationInfo:not_found")
    daemon.ready()
    pairs = [(Job(daemon, sim, "idler{}".format(index), "mem=1G,for=forever", gpus=index),
              Job(daemon, sim, "worker{}".format(index), "util=80,mem=1G,for=14s", gpus=index))
             for index in range(2)]
    unsplit = "1" if driver.startswith("550") else "0,1"
    wait_for(lambda: "GPU {}: process_utilization; busy time cannot be split".format(unsplit)
             in warnings(daemon, sim), "doctor to say so", interval=1)
    for index, (idler, worker) in enumerate(pairs):
        busy, idle = worker.finish(), idler.cancel()
        if str(index) in unsplit:
            assert [(job["method"], job["utilization"]) for job in (busy, idle)] == [
                ("unknown", None)] * 2
        else:
            check_near(busy["busy_seconds"], worker.truth(), 1, "by the newer call")
            assert idle["utilization"] < 0.02


def leased(daemon, count):
    return daemon.cli("run", "--no-wait", "--quiet", "--gpus", count, "--", "sh", "-c",
                      "echo $CUDA_VISIBLE_DEVICES").stdout.strip().split(",")


def slow_down(sim):
    sim.set(delay="50ms")
    sim.set(delay=",".join(kind + "RunningProcesses:500ms"
                           for kind in ("Compute", "Graphics", "MPSCompute")))


def test_a_slow_driver_leaves_no_gap(node):
    sim, daemon = node(gpus=16, start=False, config=LEASES)
    slow_down(sim)
    daemon.start().ready()
    jobs = [Job(daemon, sim, "job{}".format(index), "util=50,mem=1G,for=forever", gpus=index)
            for index in range(15)]
    assert leased(daemon, 1) == ["15"]

    def is_booked():
        assert daemon.cli("gpu", "check").returncode == 0
        return daemon.job("job14")["allocated_seconds"] > 40
    wait_for(is_booked, "40 s of books", timeout=90, interval=1)
    for job in jobs:
        job.cancel()
    for job in jobs:
        report = daemon.wait_for_job(job.id)
        assert report["coverage"] >= 0.99
        check_near(report["busy_seconds"], job.truth(), 0.5, "with a slow driver")
