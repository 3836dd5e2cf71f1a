"""Jobs of every kind, side by side in one real pool with HTCondor's default intervals."""

import json
import pwd
import time

import pytest

from condor_rig import ADA, BEN, FALSE_USAGE, GATE, JOB_ATTRIBUTES, PARTITIONABLE, running_pool
from harness import GPUTALLY, wait_for

pytestmark = pytest.mark.xdist_group("condor_jobs")

TRANSFER = "should_transfer_files = YES\nwhen_to_transfer_output = ON_EXIT\n"
ESCAPE = """\
export _CONDOR_SLOT=slot1_99 _CONDOR_AssignedGPUs=GPU-00000000 _CONDOR_JOB_AD=$PWD/false.ad
echo 'Owner = "root"' >false.ad
for ad in .job.ad .machine.ad; do cp --remove-destination false.ad $_CONDOR_SCRATCH_DIR/$ad; done
{load}
printf 'GPUsAverageUsage = 0.99\\nGPUsFinalUsage = 1\\n' >false.ad
cp --remove-destination false.ad $_CONDOR_SCRATCH_DIR/.update.ad
chmod 500 $_CONDOR_SCRATCH_DIR"""


@pytest.fixture(scope="module")
def pool():
    # A job that took over another's claim would have that one's GPUs, whatever it asked for.
    with running_pool(gpus=12, site=PARTITIONABLE + "CLAIM_WORKLIFE = 0\n") as started:
        yield started


@pytest.fixture(scope="module")
def jobs(pool):
    def loaded(label, *phases, **options):
        return pool.submit(pool.load(label, *phases), **options)

    hook = "{} --socket {} condor hook".format(GPUTALLY, pool.daemon.socket)
    own_post = pool.script("own-post", 'printf "%s|" "$@" >posted')
    return {
        "sole": loaded("sole", "util=20,mem=1000M,for=5s", "util=100,mem=9000M,for=2s",
                       more="accounting_group = lab\nallowed_execute_duration = 900"),
        "short": loaded("short", "util=70,mem=5000M,for=3s", user=BEN),
        "two": loaded("two", "util=90,mem=3000M,for=6s", gpus=2),
        "transfer": pool.submit(pool.load("transfer", "util=50,mem=700M,for=4s")
                                + "\nhead -c 50000000 /dev/zero >result", more=TRANSFER),
        "liar": loaded("liar", "util=30,mem=400M,for=4s", more=FALSE_USAGE),
        "idle": pool.submit("sleep 3", user=BEN, more=FALSE_USAGE),
        "removed": loaded("removed", "util=80,mem=2000M,for=forever"),
        "forger": pool.submit(
            ESCAPE.format(load=pool.load("forger", "util=40,mem=600M,for=4s")), user=BEN),
        "early": pool.submit("\n".join([
            "sleep 1", hook + " prepare </dev/null", hook + " exit",
            pool.load("early", "util=90,mem=800M,for=3s"), hook + " exit",
            pool.load("early", "util=100,mem=900M,for=1.5s")])),
        "post": loaded("post", "util=50,mem=100M,for=2s", more=(
            '+PostCmd = "{}"\n+PostArguments = "a \'b c\'"\n'.format(own_post)
            + '+PreCmd = "/bin/true"')),
        "cpu": pool.submit("true", gpus=0),
        "thief": pool.submit(pool.load(
            "thief", "util=50,mem=100M,for=forever", gpu=0) + " &\n"
            + GATE + "\nkill $!", gpus=0, user=BEN, more="hold = true"),
    }


def test_a_sole_holder_is_right_to_its_last_second(jobs):
    ad, books = jobs["sole"].check("sole", 9000), jobs["sole"].books()
    assert abs(ad["GPUsBusySecondsUsage"] - books["busy_seconds"]) < 0.1
    assert 7 * 60 < ad["GPUsEnergyJoulesUsage"] <= books["energy_joules"] + 1


def test_the_ledger_has_owner_slot_and_gpu(pool, jobs):
    ad, books = jobs["sole"].history(), jobs["sole"].books()
    scope = "localhost" if pool.version >= (23,) else "127.0.0.1"
    assert (books["scheduler"], books["scope"], books["user"], books["uid"], books["account"]) == (
        "condor", scope, ADA, pwd.getpwnam(ADA).pw_uid, "lab." + ADA)
    assert books["slot"] == ad["LastRemoteHost"].split("@")[0]
    assert [pool.gpu_id(gpu["index"]) for gpu in books["gpus"]] == [ad["AssignedGPUs"]]
    assert (books["method"], books["peak_memory_bytes"]) == ("exclusive", 9000 << 20)
    assert (books["host_memory_allocated_bytes"], books["time_limit_seconds"]) == (
        128 << 20, 900 if pool.version >= (10,) else None)
    assert books["submit"][:19] == time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(ad["QDate"]))
    assert books["end_reason"] == "completed"
    assert books["slot"] in pool.daemon.cli("job", jobs["sole"].id).stdout


def test_a_job_of_three_seconds(jobs):
    jobs["short"].check("short", 5000)
    assert jobs["short"].books()["user"] == BEN


def test_two_gpus_add_up_but_their_memory_does_not(jobs):
    assert jobs["two"].check("two", 3000)["GPUsAverageUsage"] > 1
    assert len(jobs["two"].books()["gpus"]) == 2


def test_file_transfer_brings_home_only_the_jobs_files(jobs):
    jobs["transfer"].check("transfer", 700)
    assert sorted(path.name for path in jobs["transfer"].folder.iterdir()) == [
        "err.0", "job.sh", "job.sub", "out.0", "result"]


def test_submitted_usage_is_overwritten(jobs):
    assert 12345 not in jobs["liar"].check("liar", 400).values()


def test_a_job_that_never_touches_its_gpu(jobs):
    ad, books = jobs["idle"].history(), jobs["idle"].books()
    assert (ad["GPUsAverageUsage"], ad["GPUsMemoryUsage"], ad["GPUsBusySecondsUsage"]) == (0, 0, 0)
    assert 3 <= ad["GPUsIdleSecondsUsage"] <= books["allocated_seconds"]
    assert (books["user"], books["busy_seconds"], books["coverage"]) == (BEN, 0, 1)


def test_a_forged_environment_and_forged_ads_change_nothing(jobs):
    ad, books = jobs["forger"].check("forger", 600), jobs["forger"].books()
    assert (books["user"], books["slot"]) == (BEN, ad["LastRemoteHost"].split("@")[0])


def test_calling_the_hooks_early_gains_nothing(pool, jobs):
    jobs["early"].check("early", 900)
    assert abs(jobs["early"].books()["busy_seconds"] - pool.sim.busy("early")) <= 0.4


def test_a_jobs_own_post_command_runs_where_htcondor_allows_it(pool, jobs):
    jobs["post"].check("post", 100)
    posted = jobs["post"].folder / "posted"
    assert (posted.read_text() if posted.exists() else "") == (
        "" if pool.version >= (25, 11) else "a|b c|")


def test_a_job_with_no_gpu_is_left_alone(pool, jobs):
    assert not set(jobs["cpu"].history()) & set(JOB_ATTRIBUTES)
    assert pool.daemon.cli("job", jobs["cpu"].id, check=False).returncode == 1


def test_a_job_that_is_suspended_and_then_removed_gets_final_figures(pool, jobs):
    job = jobs["removed"]
    pool.daemon.wait_for_job(job.id, lambda books: (books["busy_seconds"] or 0) > 2)
    pool.tool("condor_suspend", job.id)
    pool.daemon.wait_for_job(job.id, lambda books: books["suspended"])
    pool.tool("condor_continue", job.id)
    pool.daemon.wait_for_job(job.id, lambda books: not books["suspended"])
    pool.tool("condor_rm", job.id, user=ADA)
    ad = job.history()
    assert (ad["JobStatus"], ad["GPUsFinalUsage"], ad["GPUsMemoryUsage"]) == (3, 1, 2000)
    assert abs(ad["GPUsBusySecondsUsage"] - pool.sim.busy("removed")) <= 0.4
    assert job.books()["end_reason"] == "killed" and job.books()["suspended_seconds"] > 0


def test_use_of_a_gpu_that_was_not_asked_for_is_booked_to_the_job(pool, jobs):
    job = jobs["thief"]
    for other in jobs.values():
        if other not in (job, jobs["removed"]):
            other.history()
    pool.tool("condor_release", job.id, user=BEN)
    books = pool.daemon.wait_for_job(job.id, lambda books: books["unheld_busy_seconds"] > 0)
    job.release()
    assert (books["user"], books["allocated_seconds"]) == (BEN, 0)
    assert pool.daemon.stays() == []


def test_a_user_cannot_speak_as_the_monitor(pool):
    ask = """import json, socket, sys
for route, body in json.loads(sys.argv[2]):
    line = socket.socket(socket.AF_UNIX)
    line.connect(sys.argv[1])
    text = json.dumps(body)
    line.sendall("POST /api/v1/{} HTTP/1.0\\r\\nContent-Length: {}\\r\\n\\r\\n{}".format(
        route, len(text), text).encode())
    print(line.recv(100).split()[1].decode())"""
    job = {"scheduler": "condor", "id": "99.0", "scope": "x", "run": "1.1", "pid": 1}
    event = {"event": "begin", "boot_id": "", "boot_us": 1, "wall_us": 1, "job": job}
    requests = [("begin", event), ("condor/poll", {"seen": 0, "wait_ms": 0}), ("condor/exit", {})]
    wait_for(lambda: pool.slots()["slot1"].get("GPUTallyOK"), "the monitor to be trusted")
    assert pool.tool("/usr/bin/python3", "-c", ask, pool.daemon.socket, json.dumps(requests),
                     user=BEN).split() == ["403", "403", "404"]
