"""A pool with static slots, cron jobs and hooks of its own; and one that shares its GPUs."""

import pytest

from condor_rig import BEN, GATE, JOB_ATTRIBUTES, LIVE, PATIENCE, STATIC, divided, running_pool
from harness import wait_for

site_group = pytest.mark.xdist_group("condor_site")


def site(pool):
    hook = pool.script("site-hook", 'grep -q "^Refuse = true" && exit 3\nsleep 3\n'
                                    'printf \'Environment = "SITE=%s"\' "$1"')
    return STATIC + LIVE + """
GPU_DISCOVERY_EXTRA = -extra
STARTD_CRON_JOBLIST = WEATHER
STARTD_CRON_WEATHER_EXECUTABLE = {}
STARTD_CRON_WEATHER_MODE = OneShot
STARTER_JOB_HOOK_KEYWORD = SITE
SITE_HOOK_PREPARE_JOB = {}
SITE_HOOK_PREPARE_JOB_ARGS = here
""".format(pool.script("weather", "echo Raining = true"), hook)


@pytest.fixture(scope="module")
def pool():
    with running_pool(site=site) as started:
        yield started


@site_group
def test_the_sites_cron_job_and_discovery_flags_are_kept(pool):
    ad = pool.wait_for_slot(lambda ad: ad.get("Raining") and ad.get("GPUTallyOK"), "both cron jobs")
    assert ad["GPUs_ComputeUnits" if pool.version >= (10,) else "CUDAComputeUnits"] == 108
    assert (ad["GPUTallyProblem"], ad["GPUTallyFailedGPUs"]) == ("", "")


@site_group
def test_a_reused_claim_inherits_nothing_and_the_sites_hook_is_no_part_of_the_average(pool):
    script = 'echo $SITE\ncase $1 in 0) {};; 1) {};; 2) sleep 1;; esac'.format(
        pool.load("first", "util=90,mem=30000M,for=3s"),
        pool.load("second", "util=10,mem=1000M,for=3s"))
    jobs = pool.submit(script, count=3, more="requirements = SlotID == 1")
    jobs[0].check("first", 30000)
    jobs[1].check("second", 1000)
    last = jobs[2].history()
    assert (last["GPUsAverageUsage"], last["GPUsMemoryUsage"]) == (0, 0)
    assert (jobs[0].folder / "out.0").read_text() == ("here\n" if pool.version >= (23, 2) else "\n")
    assert [(job.books()["slot"], job.books()["shared_seconds"]) for job in jobs] == [
        ("slot1", 0)] * 3
    assert (pool.folder / "log" / "StartLog").read_text().count("Unclaimed -> Claimed") == 1


@site_group
def test_live_figures_reach_the_slot_and_the_queue_and_leave_with_the_job(pool):
    job = pool.submit(pool.load("live", "util=60,mem=8000M,for=forever") + " &\n" + GATE
                      + "\nkill $!", user=BEN, more="requirements = SlotID == 2")

    def has_settled(ad):
        return ad.get("GPUsBusySecondsUsage", 0) > 3 and abs(ad["GPUsAverageUsage"] - 0.6) <= 0.05

    for ad in job.slot(has_settled), wait_for(
            lambda: next(filter(has_settled, [job.queued()]), None), "condor_q", PATIENCE, 1):
        assert (ad["GPUsMemoryUsage"], ad["GPUsFinalUsage"]) == (8000, 0)
    assert not set(pool.slots()["slot1"]) & set(JOB_ATTRIBUTES)
    job.release()
    job.history()
    ad = pool.wait_for_slot(lambda ad: ad["SlotID"] == 2 and ad["State"] == "Unclaimed", "the slot")
    assert not set(ad) & set(JOB_ATTRIBUTES)
    assert 8000 <= ad["DeviceGPUsMemoryPeakUsage"] <= 8001
    assert 0 < ad["DeviceGPUsAverageUsage"] < 0.6


@site_group
def test_the_sites_hook_can_still_refuse_a_job(pool):
    job = pool.submit("true", more="+Refuse = true")
    ad = wait_for(lambda: next((ad for ad in [job.queued()] if "HoldReason" in ad), None), "a hold")
    assert "status 3" in ad["HoldReason"]


@site_group
def test_only_the_slot_of_a_withdrawn_gpu_refuses_jobs(pool):
    pool.daemon.cli("gpu", "withdraw", 0)
    barred = "GPUTallyBarredGPUs == AssignedGPUs"
    slot, = wait_for(lambda: pool.ads("condor_status", "-constraint", barred), "the bar", PATIENCE)
    waiting = pool.submit("true", more="requirements = SlotID == {}".format(slot["SlotID"]))
    waiting.await_refusal()
    other = pool.submit("true", user=BEN)
    assert other.history()["AssignedGPUs"] == pool.gpu_id(1)
    assert waiting.queued()["JobStatus"] == 1
    pool.daemon.cli("gpu", "restore", 0)
    wait_for(lambda: waiting.queued().get("JobStatus") != 1, "the job to start", PATIENCE, 0.5)


@site_group
def test_setting_up_again_changes_nothing_and_doctor_is_content(pool):
    assert pool.setup() == (pool.folder / "config.d" / "50-gpus").read_text()
    assert list(pool.doctor()) == ["hooks"]


@site_group
def test_leases_are_refused_with_the_command_to_use(pool):
    pool.wait_for_slot(lambda ad: ad.get("GPUTallyOK"), "the monitor")
    done = pool.daemon.cli("run", "--gpus", 1, "true", check=False)
    assert done.returncode == 1 and "condor_submit" in done.stderr


def test_two_jobs_on_one_gpu_get_their_own_figures():
    with running_pool(gpus=1, site=divided) as pool:
        loads = {"big": (60, 8000), "small": (10, 1000)}
        jobs = {label: pool.submit(pool.load(label, "util={},mem={}M,for=30s".format(*load)))
                for label, load in loads.items()}
        for label, job in jobs.items():
            ad = job.history()
            began, ended = job.stamps()
            print(label, "truth", pool.sim.busy(label) / (ended - began), ad["GPUsAverageUsage"])
            assert abs(ad["GPUsAverageUsage"] - pool.sim.busy(label) / (ended - began)) <= 0.05
            assert (ad["GPUsMemoryUsage"], ad["GPUsFinalUsage"]) == (loads[label][1], 1)
            assert job.books()["method"] == "sampled"
