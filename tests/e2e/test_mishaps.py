"""What sites do to their machines, done to real daemons. tests/unit/hub has many more histories."""

import datetime
import json
import shutil
import time

import pytest

from faults import LIBRARY as FAULTS, open_plan
from harness import Job, run, wait_for
from hub_rig import free_port

HOUR, YEAR = 3600, 365 * 86400
WORK = "util=100,mem=1G,for=1s"


def work(node, sim, hub, job_id, gpus="0"):
    """Runs a job, and gives it as the hub has it."""
    Job(node, sim, job_id, WORK, gpus=gpus).finish()
    return hub.wait_for_job(job_id)


def busy(daemon, by):
    return round(sum(row["job_busy_seconds" if by == "gpu" else "busy_seconds"] or 0
                     for row in daemon.json("report", "--by", by)["rows"]), 6)


def check_sums(hub, *jobs):
    expected = round(sum(job["busy_seconds"] for job in jobs), 6)
    wait_for(lambda: busy(hub, "user") == busy(hub, "gpu") == expected, "the hub's sums")
    assert sorted(job["id"] for job in hub.json("jobs", "--all")["jobs"]) == sorted(
        job["id"] for job in jobs)


def with_own_clock(site, folder, **options):
    sim, node = site.node(start=False, **options)
    plan = folder / "plan-{}".format(node.folder.name)
    node.argv[:0] = "env", "LD_PRELOAD={}".format(FAULTS), "FAULTS_PLAN={}".format(plan)
    return open_plan(plan), sim, node


def seconds(text):
    return datetime.datetime.strptime(text + "+0000", "%Y-%m-%dT%H:%M:%S.%fZ%z").timestamp()


def test_a_node_with_a_new_name_and_address_has_its_history_once(site):
    sim, node = site.node()
    hub = site.hub()
    before = work(node, sim, hub, "before")
    hub.stop()
    node.stop()
    node.address = "127.0.0.1:{}".format(free_port())
    node.argv[-3:] = node.address, "--node-name", "renamed"
    node.start().ready()
    hub.configure([node])
    check_sums(hub.start(), before, work(node, sim, hub, "after"))
    assert hub.job("before")["node_names"] == ["renamed"]
    assert hub.job("before")["key"] == before["key"]
    assert [row["node"] for row in hub.json("report", "--by", "node")["rows"]] == ["renamed"]
    assert node.job("before")["busy_seconds"] == before["busy_seconds"]


def test_a_clone_begins_its_own_books(site):
    sim, node = site.node()
    Job(node, sim, "image", WORK).finish()
    node.stop()
    node.begin("spooled", "0")
    event, = node.state.glob("spool/*.event")
    event.write_text(json.dumps({**json.loads(event.read_text()), "boot_id": "of the image"}))
    clones = [site.node(start=False, **options) for options in ({}, {"delay": "300ms"})]
    for _, clone in clones:
        assert run(["cp", "-a", node.state, clone.state]).returncode == 0
        clone.start().ready()
        assert clone.json("jobs", "--all")["jobs"] == [] and len(clone.json("status")["gpus"]) == 2
        assert "this machine is a clone" in clone.log() and "was removed" not in clone.log()
        assert len(list(clone.state.glob("cloned-*/ledger.db"))) == 1
    event.unlink()
    node.start()
    hub = site.hub()
    check_sums(hub, hub.wait_for_job("image"), work(clones[0][1], clones[0][0], hub, "own"))
    assert hub.job("image")["node"] == "n1"


@pytest.mark.parametrize("has_pid", [True, False])
def test_a_restored_node_takes_nothing_back_from_the_hub(site, folder, has_pid):
    sim, node = site.node()
    hub = site.hub()
    load = sim.load("mem=1G,for=forever", gpu=1)
    node.begin("job", "0", load.pid if has_pid else None)
    load.kill() if not has_pid else None
    sim.load(WORK, gpu=0).wait()
    node.cli("backup", folder / "backup.tar", "--state-dir", node.state)
    sim.load("util=100,mem=1G,for=2s", gpu=0).wait()
    node.end("job")
    load.kill()
    load.wait()
    known = hub.wait_for_job("job")
    node.stop()
    assert run(["tar", "-xf", folder / "backup.tar", "-C", node.state]).returncode == 0
    node.start().ready()

    work(node, sim, hub, "after")
    assert hub.job("job") == known and "is an old copy" in hub.log()
    ended = node.wait_for_job("job")
    assert has_pid or ended["end"] == known["end"]


def test_the_hub_has_all_of_a_jobs_work_after_a_restore(site, folder):
    """The first reading of the new daemon begins in the time of the old one."""
    sim, node = site.node()
    hub = site.hub()
    node.begin("job", "0")
    node.cli("backup", folder / "backup.tar", "--state-dir", node.state)
    work(node, sim, hub, "lost", gpus="1")
    node.stop()
    assert run(["tar", "-xf", folder / "backup.tar", "-C", node.state]).returncode == 0
    node.start().ready()
    sim.load(WORK, gpu=0).wait()
    worked = node.end("job")["busy_seconds"]
    assert worked > 0.5
    hub.wait_for_job("job", lambda job: job["final"] and job["busy_seconds"] > worked - 0.2)


def test_links_work_after_the_hubs_store_is_rebuilt(site):
    pairs = site.node(), site.node()
    hub = site.hub()
    for _, node in pairs:
        node.cli("run", "--", "true")
    links = wait_for(lambda: [jobs for jobs in [hub.json("jobs", "--all")["jobs"]]
                              if len(jobs) == 2 and all(job["final"] for job in jobs)])[0]
    assert links[0]["id"] == links[1]["id"]
    for number, (sim, node) in enumerate(pairs):
        work(node, sim, hub, "later{}".format(number))
    hub.stop()
    shutil.rmtree(str(hub.state))
    hub.configure(reversed(site.nodes))
    hub.start()
    for job in links:
        link = "/api/v1/jobs/{id}?key={key}".format(**job)
        assert wait_for(lambda: hub.get(link)[1].get("node"), "the link") == job["node"]


@pytest.mark.parametrize("error", [10 * YEAR, 6 * HOUR, -6 * HOUR])
def test_the_books_are_right_once_the_clock_is(site, folder, error):
    plan, sim, node = with_own_clock(site, folder, config="[node]\nkeep_jobs = 730d\n")
    began = time.time()
    node.start().ready()
    hub = site.hub()
    jobs = [work(node, sim, hub, "before")]
    node.stop()
    node.edit_ledger("UPDATE ledger SET boot_id = 'an earlier boot'")
    plan.wall_offset = error
    node.start().ready()
    jobs.append(work(node, sim, hub, "during"))
    assert abs(seconds(jobs[1]["start"]) - error - began) < time.time() - began + 60
    plan.wall_offset = 0
    jobs.append(work(node, sim, hub, "after"))

    # The test's machine has not really booted, and a boot takes at least as long as it has been up.
    longest = time.clock_gettime(time.CLOCK_BOOTTIME) + 120
    for daemon in node, hub:
        daemon.wait_for_job("during", lambda job: began - 1 < seconds(job["start"]) < time.time())
        wait_for(lambda: all(row["elapsed_seconds"] < longest for row in daemon.json(
            "report", "--by", "gpu", "--since", "7d")["rows"]), "the false downtime to go")
    check_sums(hub, *jobs)


def test_a_job_is_one_though_a_clock_is_behind_and_doctor_names_the_node(site, folder):
    right = site.node()
    plan, *wrong = with_own_clock(site, folder)
    plan.wall_offset = -6 * HOUR
    wrong[1].start().ready()
    hub = site.hub()
    parts = [Job(node, sim, "both", WORK, more=["--cluster", "c"])
             for sim, node in (right, wrong)]
    start = [part.finish() for part in parts][0]["start"]

    job = hub.wait_for_job("both", lambda job: job["final"] and len(job["node_names"]) == 2)
    assert sorted(job["node_names"]) == ["n1", "n2"] and len(hub.json("jobs", "--all")["jobs"]) == 1
    assert abs(seconds(job["start"]) - seconds(start)) < 30
    done = hub.cli("doctor", "--json", check=False)
    found, = [it for it in json.loads(done.stdout)["findings"] if it["code"] == "node_clock"]
    assert "of n2 is 6h" in found["text"] and "behind" in found["text"] and done.returncode == 1
