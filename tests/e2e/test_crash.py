"""The books across kills, outages, a stopped daemon and a reboot."""

import json
import random
import signal
import subprocess
import sys
import time

import pytest

from harness import BOB, GIB, Job, check_near, wait_for


def timed(action):
    """The earliest and the latest moment at which the action can have taken effect."""
    before = time.monotonic()
    action()
    return before, time.monotonic()


def check_span(job, began, ended):
    assert ended[0] - began[1] <= job["allocated_seconds"] <= ended[1] - began[0], job


def end_unanswered(daemon, job_id):
    assert "will be told" in daemon.cli("end", "--id", job_id).stderr


@pytest.mark.parametrize("seed", [1, 2])
def test_kills_lose_and_repeat_nothing(node, seed):
    chance = random.Random(seed)
    sim, daemon = node(gpus=5)
    daemon.ready()
    sim.set(gpu=1, ring_clock="-3h")
    steady = Job(daemon, sim, "steady", "util=70,mem=8G,for=forever", gpus="0")
    pulsed = Job(daemon, sim, "pulsed", "util=100,mem=2G,for=1s", "mem=2G,for=1s", gpus="1",
                 repeat="forever")
    pair = [Job(daemon, sim, str(share), "util={},mem=1G,for=forever".format(share), gpus="2")
            for share in (60, 10)]
    outsider = sim.load("util=40,mem=1G,for=forever", gpu=3, label="outsider")
    daemon.wait_for_state(3, "outsider")
    gaps = [daemon.books(index)["gap_seconds"] for index in range(5)]

    shorts = []
    for turn in range(7):
        shorts.append(Job(daemon, sim, "short{}".format(turn), "util=90,mem=1G,for=forever",
                          gpus="4"))
        # The moments are the test: these sleeps wait for nothing.
        time.sleep(chance.uniform(0, 4))
        daemon.kill()
        shorts[-1].process.kill()
        shorts[-1].process.wait()
        end_unanswered(daemon, shorts[-1].id)
        time.sleep(chance.uniform(0, 3))
        daemon.launch()
        time.sleep(chance.uniform(0, 0.04))
        daemon.kill()
        daemon.start().ready()

    outsider.kill()
    for job in [steady, pulsed, *pair]:
        job.process.kill()
    assert steady.check_exact("across kills")["peak_memory_bytes"] == 8 * GIB
    for job in [pulsed, *shorts]:
        job.check_exact("across kills")
    for job in pair:
        report = job.finish()
        check_near(100 * report["utilization"], 100 * job.truth() / report["allocated_seconds"], 5,
                   "points, sharing across kills")
        assert report["coverage"] == 1
    check_near(daemon.wait_for_stay(3)["busy_seconds"], sim.busy("outsider"), 1,
               "an outsider across kills")
    assert len(daemon.stays()) == 1
    assert len(daemon.json("jobs")["jobs"]) == 4 + len(shorts)
    for gpu in sim.truth()["gpus"]:
        row = daemon.books(gpu["index"])
        check_near(row["busy_seconds"], gpu["busy_seconds"], 0.4, "a device across kills")
        assert row["gap_seconds"] == gaps[gpu["index"]]


def test_a_long_outage_is_a_gap_and_jobs_keep_their_times(node):
    sim, daemon = node(gpus=4)
    daemon.ready()
    through = Job(daemon, sim, "through", "util=50,mem=2G,for=forever", gpus="0")
    times = {"ended": [timed(lambda: daemon.begin("ended", 1))]}
    daemon.wait_for_job("through", lambda job: job["busy_seconds"])
    daemon.kill()
    down = time.monotonic()

    times["within"] = [timed(lambda: daemon.begin("within", 2))]
    times["begun"] = [timed(lambda: daemon.begin("begun", 3, user=BOB))]
    time.sleep(3)
    for name in "ended", "within":
        times[name].append(timed(lambda: end_unanswered(daemon, name)))
    time.sleep(17)
    daemon.start().ready()
    outage = time.monotonic() - down

    times["begun"].append(timed(lambda: daemon.end("begun")))
    for name, (began, ended) in times.items():
        check_span(daemon.wait_for_job(name), began, ended)
    job = daemon.job("within")
    assert (job["coverage"], job["busy_seconds"], job["verdict"]) == (0, None, "unknown")
    assert daemon.job("begun")["user"] == BOB

    job = through.cancel()
    missed = (1 - job["coverage"]) * job["allocated_seconds"]
    # The ring still held the last 12 s, and the last drain was at most 6 s before the kill.
    assert 20 - 12.5 < missed < outage - 12 + 7
    assert job["busy_seconds"] < through.truth()
    assert 0.25 < job["utilization"] < 0.52
    assert daemon.books(0)["gap_seconds"] >= missed - 0.01


def test_events_that_come_twice_count_once(node):
    """A stopped daemon finds each event on its socket and in its spool."""
    sim, daemon = node(gpus=2)
    daemon.ready()
    daemon.process.send_signal(signal.SIGSTOP)
    late = Job(daemon, sim, "late", "util=50,mem=2G,for=forever", gpus="1")
    began = timed(lambda: daemon.begin("again", 0))
    ended = timed(lambda: end_unanswered(daemon, "again"))
    daemon.begin("again", 0, user=BOB)
    daemon.process.send_signal(signal.SIGCONT)

    daemon.wait_for_job("late", lambda job: job["peak_memory_bytes"])
    wait_for(lambda: not any((daemon.state / "spool").iterdir()), "the spool to be emptied")
    runs = [job for job in daemon.json("jobs")["jobs"] if job["id"] == "again"]
    assert sorted(job["state"] for job in runs) == ["ended", "running"]
    assert (daemon.job("again")["user"], daemon.gpu(0)["jobs"]) == (BOB, ["again"])
    first = wait_for(lambda: [job for job in daemon.json("jobs")["jobs"] if job["final"]], "a run")
    check_span(first[0], began, ended)
    job = late.cancel()
    assert (job["method"], job["shared_seconds"]) == ("exclusive", 0)
    assert daemon.stays() == []


def test_an_event_that_was_booked_before_a_reboot_is_not_booked_again(node):
    """A hook that got no answer has spooled it, and the next boot's wall clock is behind."""
    _, daemon = node(gpus=1)
    daemon.ready()
    daemon.process.send_signal(signal.SIGSTOP)
    daemon.begin("once", 0)
    spooled, = (daemon.state / "spool").iterdir()
    event = json.loads(spooled.read_text())
    daemon.process.send_signal(signal.SIGCONT)
    wait_for(lambda: not spooled.exists(), "the spool to be taken")
    daemon.stop()

    spooled.write_text(json.dumps({**event, "boot_id": "an earlier boot"}))
    daemon.edit_ledger("UPDATE ledger SET boot_id = 'an earlier boot'")
    daemon.start().ready()
    wait_for(lambda: not spooled.exists(), "the spool to be taken again")
    assert [(job["id"], job["state"]) for job in daemon.json("jobs")["jobs"]] == [("once", "ended")]


def test_a_reboot_ends_what_was_running(node):
    sim, daemon = node(gpus=2)
    daemon.ready()
    started = time.monotonic()
    victim = Job(daemon, sim, "victim", "util=50,mem=2G,for=forever", gpus="0")
    outsider = sim.load("util=50,mem=1G,for=forever", gpu=1)
    daemon.wait_for_state(1, "outsider")
    before = daemon.wait_for_job("victim", lambda job: job["busy_seconds"])
    daemon.kill()
    lived = time.monotonic() - started
    for process in victim.process, outsider:
        process.kill()
        process.wait()
    daemon.edit_ledger("UPDATE ledger SET boot_id = 'an earlier boot'")
    daemon.start().ready()

    job = daemon.wait_for_job("victim")
    assert before["allocated_seconds"] <= job["allocated_seconds"] <= lived
    assert job["busy_seconds"] >= before["busy_seconds"] and job["peak_memory_bytes"] == 2 * GIB
    assert daemon.wait_for_stay(1)["allocated_seconds"] <= lived
    assert [gpu["state"] for gpu in daemon.json("status")["gpus"]] == ["free", "free"]
    Job(daemon, sim, "after", "util=50,mem=1G,for=3s", gpus="0").check_exact("after a reboot")
    assert daemon.books(0)["gap_seconds"] > 0


def test_a_start_waits_for_a_killed_daemons_child_to_let_go_of_the_socket(node):
    _, daemon = node(1, start=False)
    # The child holds the socket until the new daemon has tried it.
    orphan = """
import os, socket, sys
line = socket.socket(socket.AF_UNIX)
line.bind(sys.argv[1])
line.listen(8)
if os.fork() == 0:
    line.settimeout(60)
    line.accept()
"""
    subprocess.check_call([sys.executable, "-c", orphan, daemon.socket])
    daemon.launch()
    wait_for(lambda: daemon.process.poll() is not None or "driver" in daemon.log(), "its start")
    assert daemon.cli("status").stdout
