"""A pool whose daemon, driver or GPUs go away: its ads say so, and its jobs run on."""

import os
import signal

import pytest

from condor_rig import (FALSE_USAGE, GATE, JOB_ATTRIBUTES, LIVE, PARTITIONABLE, PATIENCE,
                        running_pool)
from harness import GPUTALLY, run, wait_for

daemon_group = pytest.mark.xdist_group("condor_daemon")
driver_group = pytest.mark.xdist_group("condor_driver")


@pytest.fixture(scope="module")
def started():
    with running_pool(site=PARTITIONABLE + LIVE) as pool:
        yield pool


@pytest.fixture
def pool(started):
    machine(started, lambda ad: ad.get("GPUTallyOK"), "all to be well")
    return started


def machine(pool, condition, what):
    return pool.wait_for_slot(lambda ad: ad.get("PartitionableSlot") and condition(ad), what)


def complaint(pool, words):
    ad = machine(pool, lambda ad: words in ad.get("GPUTallyProblem", ""), "word of " + words)
    assert ad["GPUTallyOK"] is False
    return ad


def assert_unknown(job):
    ad = job.history()
    assert ad["ExitCode"] == 0 and 12345 not in ad.values()
    assert not {"GPUsAverageUsage", "GPUsBusySecondsUsage", "GPUsIdleSecondsUsage"} & set(ad)


@daemon_group
def test_device_figures_need_no_job_and_the_partitionable_slot_has_no_jobs(pool):
    job = pool.submit(pool.load("lent", "util=50,mem=100M,for=forever") + " &\n" + GATE
                      + "\nkill $!")
    child = job.slot(lambda ad: ad.get("GPUsBusySecondsUsage", 0) > 0)
    free = 1 if child["AssignedGPUs"] == pool.gpu_id(0) else 0
    name = pool.gpu_attribute(free, "")
    outsider = pool.sim.load("util=100,mem=20000M,for=forever", gpu=free)
    ad = machine(pool, lambda ad: ad.get(name + "RecentUsage", 0) > 0.2, "the outsider's load")
    assert not set(ad) & set(JOB_ATTRIBUTES)
    assert ad["DeviceGPUsRecentUsage"] > ad[name + "RecentUsage"] and ad[name + "Health"] == "good"
    assert 20000 <= ad["DeviceGPUsMemoryPeakUsage"] <= 20001
    assert job.slot()["DeviceGPUsMemoryPeakUsage"] <= 101
    outsider.kill()
    job.release()
    job.check("lent", 100)


@daemon_group
def test_jobs_run_without_the_daemon_and_are_booked_when_it_is_back(pool):
    across = pool.submit(pool.load("across", "util=50,mem=300M,for=forever") + " &\n" + GATE
                         + "\nkill $!")
    across.slot(lambda ad: ad.get("GPUsBusySecondsUsage", 0) > 0)
    pool.daemon.kill()
    assert "DeviceGPUsRecentUsage" not in complaint(pool, "gputallyd is not running")
    across.slot(lambda ad: "GPUsAverageUsage" not in ad)
    missed = pool.submit("sleep 2", more=FALSE_USAGE)
    assert_unknown(missed)
    pool.daemon.start()
    books = missed.books()
    began, ended = missed.stamps()
    assert books["user"] == "daemon" and len(books["gpus"]) == 1
    assert ended - began <= books["allocated_seconds"] <= ended - began + 5
    machine(pool, lambda ad: ad["GPUTallyOK"], "the daemon's return")
    across.slot(lambda ad: "GPUsAverageUsage" in ad)
    across.release()
    ad = across.history()
    assert ad["GPUsFinalUsage"] == 1 and 0.3 < ad["GPUsAverageUsage"] < 0.55
    assert [job["id"] for job in pool.daemon.json("jobs")["jobs"]].count(across.id) == 1


@daemon_group
def test_jobs_run_while_the_daemon_hangs(pool):
    pool.daemon.process.send_signal(signal.SIGSTOP)
    try:
        complaint(pool, "does not answer")
        job = pool.submit("sleep 1", more=FALSE_USAGE)
        assert_unknown(job)
    finally:
        pool.daemon.process.send_signal(signal.SIGCONT)
    assert job.books()["allocated_seconds"] >= 1


@driver_group
def test_jobs_run_without_the_driver_and_figures_resume(pool):
    pool.daemon.stop()
    pool.sim.set(init_error=9)
    pool.daemon.start()
    complaint(pool, pool.daemon.json("status")["driver_problem"][:20])
    job = pool.submit("sleep 1", more=FALSE_USAGE)
    assert_unknown(job)
    assert job.books()["busy_seconds"] is None
    pool.sim.set(fail=False)
    machine(pool, lambda ad: ad["GPUTallyOK"], "the driver's return")
    pool.submit(pool.load("after", "util=50,mem=100M,for=2s")).check("after", 100)


@driver_group
def test_a_job_outlives_the_monitor(pool):
    def child_of(parent, pattern):
        return int(run(["pgrep", "-P", parent, "-f", pattern]).stdout or 0)

    job = pool.submit(GATE + "\n" + pool.load("orphaned", "util=50,mem=100M,for=6s"))
    job.slot(lambda ad: "GPUsAverageUsage" in ad)
    startd = child_of(pool.master.pid, "^condor_startd")
    monitor = child_of(startd, "condor monitor")
    assert startd and monitor
    os.kill(monitor, signal.SIGKILL)
    wait_for(lambda: child_of(startd, "condor monitor") not in (0, monitor), "a new monitor")
    job.release()
    job.check("orphaned", 100)
    assert [each["id"] for each in pool.daemon.json("jobs")["jobs"]].count(job.id) == 1


@driver_group
def test_a_failed_gpu_is_published_gets_no_job_and_can_be_taken_offline(pool):
    pool.sim.set(gpu=1, lost=True)
    ad = complaint(pool, "GPU 1 {} has failed".format(pool.sim.uuid(1)[:12]))
    assert ad["GPUTallyFailedGPUs"] == pool.gpu_id(1)
    assert [ad[pool.gpu_attribute(i, "Health")] for i in (0, 1)] == ["good", "failed"]
    wait_for(lambda: pool.ads("condor_status", "-constraint", 'GPUTallyBarredGPUs != ""'),
             "the collector to hear of it", PATIENCE, 0.5)
    job = pool.submit(pool.load("rest", "util=50,mem=100M,for=2s"))
    job.await_refusal()
    pool.submit("true", gpus=0).history()
    pool.configure("60-offline", "OFFLINE_MACHINE_RESOURCE_GPUs = " + ad["GPUTallyFailedGPUs"])
    pool.tool("condor_reconfig" if pool.version >= (9,) else "condor_restart", "-daemon", "startd")
    machine(pool, lambda ad: ad["TotalGPUs"] == 1, "the GPU to go offline")
    assert job.check("rest", 100)["AssignedGPUs"] == pool.gpu_id(0)
    pool.sim.set(gpu=1, lost=False)
    wait_for(lambda: pool.slots()["slot1"]["GPUTallyFailedGPUs"] == "", "its return", PATIENCE, 1)


@pytest.mark.parametrize("hook", ["prepare", "exit"])
def test_a_hook_succeeds_with_nothing_to_work_with(folder, hook):
    (folder / "broken.conf").write_text("nonsense")
    done = run(["sh", "-c", '"$@" >/dev/full', "sh", GPUTALLY, "--socket", folder / "none",
                "--config", folder / "broken.conf", "condor", "hook", hook],
               {"_CONDOR_AssignedGPUs": "GPU-0", "_CONDOR_SCRATCH_DIR": str(folder / "gone")},
               input="\0 = \n" * 100000)
    assert (done.returncode, done.stderr) == (0, "")
