"""The settings for old versions, a job that runs again, a pool with no PostCmd, and a pilot."""

import os
import pwd
import re

import pytest

import parts
from condor_rig import (ADA, BEN, FALSE_USAGE, GATE, JOB_ATTRIBUTES, PARTITIONABLE, PATIENCE, Pool,
                        running_pool)
from harness import BIN, GPUTALLY, wait_for

BUSY = "GPUsBusySecondsUsage"
old_group = pytest.mark.xdist_group("condor_old")


def old_site(pool):
    """With HTCondor's own intervals. GPUTALLY_CONDOR may name a version that is really old."""
    pretence = "CONDOR_VERSION = 9.0.17\n" if (23, 2) <= pool.version < (24,) else ""
    return PARTITIONABLE + "CLAIM_WORKLIFE = 0\n" + pretence


@pytest.fixture(scope="module")
def pool():
    with running_pool(gpus=3, site=old_site) as started:
        yield started


def endless(pool, label, phase):
    return "{} &\n{}\nkill $!".format(pool.load(label, phase + ",for=forever"), GATE)


@old_group
def test_condor_status_has_each_jobs_own_figures_and_other_slots_have_none(pool):
    busy = pool.submit(endless(pool, "busy", "util=50,mem=700M"), gpus=2)
    idle = pool.submit(GATE, user=BEN, more=FALSE_USAGE)

    def from_collector():
        ads = {ad.get("JobId"): ad for ad in pool.ads("condor_status")}
        return (ads.get(busy.id, {}).get("GPUsBusySecondsUsage", 0) > 4
                and "GPUsAverageUsage" in ads.get(idle.id, {}) and ads)

    ads = wait_for(from_collector, "the collector to have figures", PATIENCE, 1)
    assert 0.5 < ads[busy.id]["GPUsAverageUsage"] == ads[busy.id]["GPUsUsage"] <= 1.05
    assert (ads[busy.id]["GPUsMemoryUsage"], ads[idle.id]["GPUsMemoryUsage"]) == (700, 0)
    assert ads[idle.id]["GPUsAverageUsage"] == 0
    assert not set(ads[None]) & {"GPUsUsage", *JOB_ATTRIBUTES}
    assert ads[None]["CUDACapability" if pool.version < (24,) else "GPUs_Capability"] == 8
    busy.release()
    idle.release()
    busy.check("busy", 700)
    assert 12345 not in idle.history().values()
    assert (idle.books()["user"], busy.books()["end_reason"]) == (BEN, "completed")
    assert list(pool.doctor()) == ["hooks"]


@old_group
def test_a_job_that_runs_again_has_no_final_figures_of_its_earlier_run(pool):
    job = pool.submit("if [ -e ran ]; then {}; else touch ran; {}; fi".format(
        GATE, pool.load("evicted", "util=90,mem=5000M,for=forever")))

    def queued(*names):
        return pool.tool("condor_q", "-allusers", job.id, "-af", *names).split()

    pool.daemon.wait_for_job(job.id, lambda books: (books["busy_seconds"] or 0) > 0)
    pool.tool("condor_qedit", job.id, "Requirements", "false")
    pool.tool("condor_vacate_job", job.id)
    wait_for(lambda: queued("JobStatus", "GPUsFinalUsage", "GPUsMemoryUsage") == ["1", "1", "5000"],
             "the first run's figures", PATIENCE, 0.5)
    pool.tool("condor_qedit", job.id, "Requirements", "true")
    wait_for(lambda: queued("JobStatus") == ["2"], "the second run", PATIENCE, 0.5)
    assert queued("GPUsFinalUsage") == ["0"]
    job.release()
    ad = job.history(starts=2)
    assert (ad["GPUsFinalUsage"], ad["GPUsMemoryUsage"], ad["GPUsBusySecondsUsage"]) == (1, 0, 0)


def test_with_no_post_command_the_last_periodic_figures_arrive_and_doctor_says_so():
    def refuses(pool):
        return pool.version >= (25, 11)

    def site(pool):
        # To the starter, a PostCmd that it no longer knows is the same as none.
        script = pool.script("no-post", '"{}" --socket {} condor hook prepare | grep -v ^PostCmd'
                             .format(GPUTALLY, pool.daemon.socket))
        pool.configure("60-gone", "STARTER_ALLOW_JOB_PRE_AND_POST_CMD = false\n" if refuses(pool)
                       else "STARTER.GPUTALLY_HOOK_PREPARE_JOB = {}\n".format(script))
        return PARTITIONABLE + "STARTER_JOB_HOOK_KEYWORD = GPUTALLY\n"

    with running_pool(site=site) as pool:
        job = pool.submit(endless(pool, "cut", "util=50,mem=700M"))
        brief = pool.submit("true", more=FALSE_USAGE).history()
        assert 12345 not in brief.values() and brief["GPUsFinalUsage"] == 0
        seen, = wait_for(lambda: pool.ads("condor_status", "-constraint", BUSY + " > 1"),
                         "periodic figures", PATIENCE, 1)
        job.release()
        ad = job.history()
        assert (ad["GPUsFinalUsage"], ad["GPUsMemoryUsage"]) == (0, 700)
        assert seen[BUSY] <= ad[BUSY] <= pool.sim.busy("cut") + 0.4
        assert abs(job.books()["busy_seconds"] - pool.sim.busy("cut")) <= 0.4
        code = "post_refused" if refuses(pool) else "post_missed"
        assert "last periodic figures" in pool.doctor()[code]


def pilot_recipe():
    page = next(parts.REPO.glob("docs/**/htcondor.md")).read_text()
    return re.search(r"^#+ Pilots.*?```sh\n(.*?)```", page, re.DOTALL | re.MULTILINE).group(1)


@old_group
def test_a_pilot_without_root_has_all_of_a_jobs_busy_seconds(pool):
    pilot = Pool(gpus=1, account=ADA)
    try:
        os.chown(str(pilot.folder), pwd.getpwnam(ADA).pw_uid, -1)
        pilot.sim = pool.sim
        # HTCondor takes such variables for settings.
        host = pool.submit("\n".join([
            "unset $(env | grep -o '^_CONDOR_[A-Za-z_]*')",
            "export CONDOR_CONFIG={CONDOR_CONFIG} PATH={0}:{PATH}".format(BIN, **pilot.env),
            pilot_recipe()]))
        pilot.wait_until_up()
        job = pilot.submit(pilot.load("piloted", "util=100,mem=900M,for=5s"))
        job.check("piloted", 900)
        pilot.tool("condor_off", "-fast", "-master", user=ADA)
        assert abs(host.history()["GPUsBusySecondsUsage"] - pool.sim.busy("piloted")) <= 0.4
        assert "FIX THIS" not in (pilot.folder / "config.d" / "99-gputally").read_text()
    finally:
        pool.tool("condor_rm", "-all", check=False)
        pilot.close()
