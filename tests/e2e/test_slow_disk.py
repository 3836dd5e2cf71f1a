"""A disk whose syncs hang stops nothing but what must be on it."""

import contextlib
import os
import signal
import sqlite3
import subprocess

import pytest

from faults import Victim
from harness import BOB, children, environment, wait_for

HUNG_SYNC = 4  # as in tests/faults/inject.c
LONGER_THAN_A_RING = 20


@pytest.fixture
def victim(folder):
    daemon = Victim(folder, 0)
    try:
        daemon.start().ready()
        daemon.begin("steady", "0")
        daemon.wait_for_job("steady", lambda job: job["coverage"])
        yield daemon
    finally:
        daemon.disarm()
        daemon.close()


def outlast_the_ring(victim):
    def watched():
        assert victim.job("steady")["state"] == "running"
        gpu = victim.gpu(0)
        assert gpu["state"] == "held"
        return gpu["tenants"][0]["idle_seconds"]

    before = watched()
    wait_for(lambda: watched() > before + LONGER_THAN_A_RING, "the GPU to be measured", interval=1)
    assert "is slow to sync" in victim.log()


def check_recovery(victim, gap_before):
    victim.disarm()
    wait_for(lambda: "the disk has answered after" in victim.log(), "the disk to answer")
    assert victim.end("steady")["coverage"] == pytest.approx(1, abs=0.01)
    assert victim.books(0)["gap_seconds"] == gap_before
    victim.kill()
    victim.check_file()


def test_a_lease_waits_for_the_disk_and_measuring_does_not(victim, folder):
    gap = victim.books(0)["gap_seconds"]
    victim.arm(HUNG_SYNC, 0)
    with subprocess.Popen(victim.cli_argv("run", "--gpus", "1", "--", "touch", folder / "ran"),
                          env=environment(), stderr=subprocess.PIPE) as lessee:
        try:
            wait_for(lambda: victim.plan.struck, "the lease's sync")
            outlast_the_ring(victim)
            assert b"waiting for its disk" in lessee.stderr.readline()
            assert not (folder / "ran").exists()
            victim.disarm()
            assert lessee.wait(60) == 0 and (folder / "ran").exists()
        finally:
            lessee.kill()
    check_recovery(victim, gap)


def test_the_books_stay_in_memory_while_a_checkpoint_hangs(victim):
    gap = victim.books(0)["gap_seconds"]
    victim.arm(HUNG_SYNC, 0)
    # These wait for no sync, and so only the log that they fill can cause one.
    wait_for(lambda: victim.cli("run", "--", "true") and victim.plan.struck, "a checkpoint",
             timeout=120, interval=0)
    outlast_the_ring(victim)
    check_recovery(victim, gap)


def test_a_signal_to_all_its_processes_is_the_daemons_alone(victim):
    for pid in children(victim.process.pid):
        with contextlib.suppress(OSError), open("/proc/{}/comm".format(pid)) as name:
            if name.read() == "gputally-disk\n":
                os.kill(pid, signal.SIGHUP)
                break
    else:
        pytest.fail("no process waits for the disk")
    assert victim.end("steady")["state"] == "ended"


def test_a_name_is_not_called_forgotten_while_a_query_keeps_it(victim):
    def on_disk():
        return any(BOB.encode() in path.read_bytes() for path in victim.state.glob("ledger.db*"))

    victim.begin("old", "1", user=BOB)
    victim.end("old")
    with contextlib.closing(sqlite3.connect(str(victim.state / "ledger.db"))) as query:
        query.execute("BEGIN").execute("SELECT count(*) FROM jobs").fetchall()
        for _ in range(2):
            assert "try again" in victim.cli("forget", "--yes", BOB, check=False).stderr
    assert on_disk()
    wait_for(lambda: not on_disk(), "the name to go")
