"""The hub's queue and policy on the model of OpenLava."""

import shlex

import pytest

import wire
from harness import ALICE, BOB, wait_for
from openlava_rig import Lava
from policy_rig import (ENFORCE, IDLE, WORK, Head, await_queue, await_spared, check_one_stop,
                        entries, ids)

ONE = ("-R", "rusage[gpu=1]")
MAIL = "notify_command = /bin/true\n"


def command(sim, phase):
    return " ".join(map(shlex.quote, sim.load_argv(phase)))


def is_seen_at_work(daemon, job_id):
    """Until then, a slow start would rightly be warned of."""
    return any(tenant["id"] == job_id and tenant["evidence"]["used"]
               and tenant["evidence"]["verdict"] != "unknown"
               for gpu in daemon.json("status")["gpus"] for tenant in gpu["tenants"])


@pytest.mark.parametrize("version, settings, state", [
    ("40", "", "EXIT"),
    ("22", "stop_by = hold\ncheckpoint_signal = USR1\ncheckpoint_grace = 2s\n", "PSUSP")],
    ids=["cancel", "signal-and-hold"])
def test_one_idle_job_makes_way_and_the_hog_waits(node, uids, folder, version, settings, state):
    alice, bob = uids
    sim, daemon = node(gpus=2, listen="127.0.0.1:0")
    daemon.ready()
    with Lava(sim, daemon, version) as lava, Head(
            folder, ["{}:{}".format(*wire.tcp_address(daemon))], env=lava.env,
            config=ENFORCE.format("lsf", "2s") + MAIL + settings) as hub:
        working = lava.submit_load(WORK, uid=alice)
        load = command(sim, IDLE)
        script = "trap 'echo saved' USR1; (trap '' USR1; exec {}) & wait; wait; exit 1".format(load)
        idle = lava.submit("-J", "x>, User <nobody>, Status <PEND", *ONE, script, uid=alice)
        array = lava.submit("-J", "more[1-2]", *ONE, "sleep 999", uid=alice)
        more = {array + "[1]", array + "[2]"}
        own, admins = (lava.submit_load(uid=alice) for _ in range(2))
        lava.run("bstop", own, uid=alice)
        lava.run("bstop", admins)
        blocked = lava.submit("-w", "done({})".format(working), *ONE, "true", uid=bob)
        wait_for(lambda: is_seen_at_work(daemon, working), "the working job")
        await_queue(hub.start(), {ALICE: (2, 2, 2), BOB: (0, 0, 1)})
        await_spared(hub, [idle])

        newcomer = lava.submit("-R", "select[gpu>0] rusage[gpu=1]", command(sim, WORK), uid=bob)
        assert check_one_stop(hub, [idle], working) == idle
        lava.wait(newcomer, "RUN")
        wait_for(lambda: ids(hub, "release") == more, "the holds to be lifted", interval=1)

        assert {job_id: job["state"] for job_id, job in lava.inspect()["jobs"].items()} == {
            working: "RUN", newcomer: "RUN", idle: state, own: "PSUSP", admins: "PSUSP",
            blocked: "PEND", **dict.fromkeys(more, "PEND")}
        assert ids(hub, "hold") == more and len(entries(hub, "stop")) == 1
        assert ("saved" in lava.output(idle)) == bool(settings)


def test_no_job_is_stopped_for_one_that_lacks_more_than_gpus(node, uids, folder):
    """The scheduler gives all but one of these a reason that a job which waits could have too."""
    alice, bob = uids
    sim, daemon = node(gpus=1, listen="127.0.0.1:0")
    daemon.ready()
    queues = {"gpuq": "RES_REQ = select[gpu>0] rusage[gpu=1]"}
    with Lava(sim, daemon, queues=queues) as lava, Head(
            folder, ["{}:{}".format(*wire.tcp_address(daemon))], env=lava.env,
            config=ENFORCE.format("lsf", "2s") + MAIL) as hub:
        idle = lava.submit("-n", "2", "-R", "rusage[gpu=0.5]", command(sim, IDLE), uid=alice)
        lava.wait(idle, "RUN")
        blocked = [lava.submit(*options, "true", uid=bob) for options in [
            ("-R", "select[gpu>0 && fs] rusage[gpu=1]"), ("-R", "select[gpu>1] rusage[gpu=1]"),
            ("-R", "select[gpu>0] rusage[gpu=1:mem=9999999]"), ("-R", "rusage[gpu=1:mem=9999999]"),
            ("-q", "gpuq", "-R", "select[fs]"), ("-n", "16", "-R", "rusage[gpu=0.0625]")]]
        wait_for(lambda: "New job" not in lava.job(blocked[-1])["reason"], "a reason")
        await_queue(hub.start(), {BOB: (0, 0, len(blocked))})
        await_spared(hub, [idle])

        waiter = lava.submit("-q", "gpuq", "-R", "select[cs] rusage[mem=10]", "true", uid=bob)
        assert check_one_stop(hub, [idle], None) == idle
        lava.wait(waiter)
