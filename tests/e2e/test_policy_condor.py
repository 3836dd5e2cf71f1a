"""The hub's queue and policy on a real HTCondor pool with two schedds."""

import pwd

import pytest

import wire
from condor_rig import ADA, BEN, CONDOR, PARTITIONABLE, PATIENCE, running_pool
from harness import wait_for
from policy_rig import (ENFORCE, IDLE, WORK, Head, await_queue, await_spared, check_one_stop,
                        entries, ids)

pytestmark = pytest.mark.xdist_group("policy-condor")

SECOND_SCHEDD = """\
SECOND = $(SCHEDD)
SECOND_ARGS = -f -local-name second
SECOND.SCHEDD_NAME = second@
SECOND.SCHEDD_LOG = $(LOG)/SecondLog
SECOND.SPOOL = {0}
SECOND.SCHEDD_ADDRESS_FILE = {0}/address
SECOND.SCHEDD_DAEMON_AD_FILE = {0}/ad
DAEMON_LIST = $(DAEMON_LIST) SECOND
DC_DAEMON_LIST = + SECOND
"""
IDLE_STATUS, RUNNING, HELD = 1, 2, 5


def two_schedds(pool):
    spool = pool.folder / "second"
    spool.mkdir()
    pool.tool("chown", CONDOR + ":", spool)
    return PARTITIONABLE + SECOND_SCHEDD.format(spool)


def submit_at_second(pool, script, **options):
    spool, usual = pool.folder / "second", pool.env
    wait_for((spool / "ad").exists, "the second schedd")
    pool.env = dict(usual, _CONDOR_SCHEDD_ADDRESS_FILE=str(spool / "address"),
                    _CONDOR_SCHEDD_DAEMON_AD_FILE=str(spool / "ad"))
    try:
        return pool.submit(script, user=BEN, **options)
    finally:
        pool.env = usual


def ads(pool, user):
    return {"{ClusterId}.{ProcId}".format(**ad): ad for ad in pool.ads(
        "condor_q", "-global", user, "-attributes",
        "ClusterId,ProcId,JobStatus,HoldReason,HoldReasonSubCode,NumShadowStarts")}


def states(pool, user=ADA):
    return {job_id: ad["JobStatus"] for job_id, ad in ads(pool, user).items()}


def test_one_idle_job_makes_way_and_the_hog_waits(folder):
    with running_pool(4, two_schedds, listen="127.0.0.1:0") as pool:
        working = pool.submit(pool.load("work", WORK))
        idle = {job.id for job in pool.submit(pool.load("idle", IDLE), count=3)}
        wait_for(lambda: list(states(pool).values()) == [RUNNING] * 4, "her jobs", PATIENCE, 1)
        # On a busy machine its start can take longer than idle_warn, and would earn a warning.
        pool.daemon.wait_for_job(working.id, lambda job: (job["busy_seconds"] or 0) > 1)
        *more, own, admins = (job.id for job in pool.submit(pool.load("more", WORK), count=4))
        pool.tool("condor_hold", own, user=ADA)
        pool.tool("condor_hold", admins)
        # No stop could help this one.
        unfit = submit_at_second(pool, "true", more="require_gpus = Capability > 99")
        assert unfit.id == working.id

        with Head(folder, ["{}:{}".format(*wire.tcp_address(pool.daemon))], env=pool.env,
                  config=ENFORCE.format("condor", "2s") + "notify_command = /bin/true\n") as hub:
            await_queue(hub.start(), {ADA: (2, 2, 2), BEN: (0, 0, 1)})
            await_spared(hub, idle)
            hub.cli("snooze", min(idle), "--for", "1h", "--reason", "loading",
                    uid=pwd.getpwnam(ADA).pw_uid)

            newcomer = submit_at_second(pool, pool.load("newcomer", WORK))
            stopped = check_one_stop(hub, idle - {min(idle)}, working.id)
            wait_for(lambda: ids(hub, "release") == set(more), "the releases", PATIENCE, 1)

            assert states(pool, BEN) == {unfit.id: IDLE_STATUS, newcomer.id: RUNNING}
            assert states(pool) == {working.id: RUNNING, **dict.fromkeys(idle, RUNNING),
                                    **dict.fromkeys(more, IDLE_STATUS),
                                    **dict.fromkeys((stopped, own, admins), HELD)}
            assert "Stopped " in hub.cli("job", stopped, "--cluster", "localhost").stdout
            assert " snooze {} --cluster localhost --for".format(stopped) in next(
                entry["text"] for entry in entries(hub, "warn") if entry["id"] == stopped)
            assert "is stopped after" in ads(pool, ADA)[stopped]["HoldReason"]
            assert ads(pool, ADA)[working.id]["NumShadowStarts"] == 1
            assert ids(hub, "hold") == set(more) and len(entries(hub, "stop")) == 1
            gpus = wait_for(lambda: [load["gpu"] for load in pool.sim.truth()["loads"]
                                     if load["label"] == "newcomer"], "his load")
            assert gpus == [gpu["index"] for gpu in hub.json(
                "job", stopped, "--cluster", "localhost")["gpus"]]
