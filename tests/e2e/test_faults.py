"""After any fault the ledger is sound, both identities hold, and no job or lease is missing.

GPUTALLY_FAULTS=full runs the long form, with its 1,000 kills. The seeds fix the deeds and the
counts of calls; what the daemon's own timers write in between is up to the machine.
"""

import contextlib
import errno
import itertools
import os
import signal
import socket

import pytest

import wire
from faults import IO, KILL, MEMORY, Boot, Victim
from harness import ALICE, Job, check_near, children, wait_for
from mounts import Mounts

FULL = os.environ.get("GPUTALLY_FAULTS") == "full"
HOUR = 3600


def rounds(short, full):
    return range(full if FULL else short)


def seeds(full):
    return pytest.mark.parametrize("seed", rounds(1, full))


@pytest.fixture
def victim(folder, seed):
    daemon = Victim(folder, seed)
    yield daemon
    daemon.close()


def start_loads(victim):
    victim.sim.load("util=40,mem=1G,for=forever", gpu=1)
    return Job(victim, victim.sim, "steady", "util=70,mem=8G,for=forever", gpus="0")


def check_steady(job):
    """Nothing of its work is booked twice, and what is missing is a gap."""
    report = job.cancel()
    unknown = (1 - report["coverage"]) * report["allocated_seconds"]
    assert report["coverage"] > 0.5 and report["method"] == "exclusive"
    assert job.truth() - unknown - 0.5 <= report["busy_seconds"] <= job.truth() + 0.5


@seeds(10)
def test_kills_at_random_writes(victim):
    steady = None
    for turn in rounds(20, 100):
        # Some strike as the daemon starts: it makes the ledger, or takes what was spooled.
        if turn % 4 == 0:
            if victim.process:
                victim.kill()
                victim.act()
            victim.arm(KILL, victim.chance.randrange(70))
            victim.launch().wait_until_up_or_dead()
        else:
            victim.arm(KILL, victim.chance.randrange(120))
        victim.act_until_struck()
        assert victim.process.wait(60) == -signal.SIGKILL and victim.plan.struck
        victim.restart_and_check()
        steady = steady or start_loads(victim)
    check_steady(steady)


@seeds(4)
@pytest.mark.parametrize("fault, calls", [(IO, 120), (MEMORY, 4000)], ids=["io", "memory"])
def test_calls_that_fail(victim, fault, calls):
    steady = start_loads(victim.start().ready())
    for turn in rounds(8, 75):
        starting = turn % 4 == 0
        if starting:
            victim.kill()
            victim.act()
        victim.arm(fault, victim.chance.randrange(calls), victim.chance.choice([1, 1, 5, 10 ** 9]))
        if starting:
            victim.launch().wait_until_up_or_dead()
        victim.act_until_struck()
        victim.act()
        victim.disarm()
        # It may refuse to start, with a message. Once it has started, it must get over it.
        wait_for(lambda: victim.process.poll() is not None or recovered(victim), "it to recover",
                 interval=0.05)
        assert "damaged" not in victim.log() and "set aside" not in victim.log()
        assert victim.process.poll() in ((None, 1) if starting else (None,))
        if victim.process.poll() is None:
            victim.check_answers()
        victim.restart_and_check()
    check_steady(steady)


@pytest.mark.parametrize("seed", [0])
def test_half_a_commit_is_not_kept_when_there_is_no_memory_to_roll_it_back(victim):
    """Memory runs out at each stage of a commit in turn, and the next to use the ledger reads."""
    start_loads(victim.start().ready())
    victim.arm(MEMORY, 10 ** 9)
    victim.begin("counted", 2)
    for after in range(0, victim.plan.seen, victim.plan.seen // (200 if FULL else 25)):
        victim.arm(MEMORY, after, 10 ** 9)
        victim.cli("begin", "--id", after, "--user", ALICE, "--gpus", 2, check=False)
        victim.disarm()
        victim.cli("job", "steady", check=False)
        victim.signal(signal.SIGSTOP)
        victim.check_file()
        victim.signal(signal.SIGCONT)
        wait_for(lambda: recovered(victim), "it to recover", interval=0.05)


@pytest.mark.parametrize("seed", [0])
def test_memory_runs_out_at_each_step_of_a_request(victim):
    victim.start().ready()
    for length in 1, 2, 10 ** 9:
        for after in range(100):
            victim.arm(MEMORY, after, length)
            with wire.connect(victim.socket) as line, contextlib.suppress(OSError):
                line.sendall(wire.message("/api/v1/leases?x=1"))
                line.shutdown(socket.SHUT_WR)
                line.recv(1)
            victim.disarm()
    assert victim.health()["pid"] == victim.process.pid


@pytest.mark.parametrize("seed", [0])
def test_a_brief_want_of_memory_does_not_cost_all_who_wait_their_answers(victim):
    victim.start().ready()
    for after, length in itertools.product(range(8), (2, 4, 8)):
        victim.signal(signal.SIGSTOP)
        with contextlib.ExitStack() as stack:
            lines = [stack.enter_context(wire.connect(victim.socket)) for _ in range(20)]
            for line in lines:
                line.sendall(wire.message("/api/v1/health"))
            victim.arm(MEMORY, after, length)
            victim.signal(signal.SIGCONT)
            answers = [wire.read_all(line) for line in lines]
        victim.disarm()
        assert answers.count(b"") <= length


def recovered(victim):
    """A job is a reason to write, which spares the wait for the next drain."""
    told = victim.cli("begin", "--id", "steady", "--user", ALICE, "--gpus", 0, check=False)
    return told.returncode == 0 and not told.stderr


@seeds(3)
def test_a_disk_that_fills(victim):
    victim.state.mkdir()
    with Mounts() as mounts:
        victim.ledger_folder = mounts.tmpfs(victim.state, "12m")
        filler = victim.ledger_folder / "filler"
        victim.prefix = mounts.prefix
        steady = start_loads(victim.start().ready())
        for turn in rounds(3, 20):
            # A clean stop empties the write-ahead log, so that it must grow again.
            victim.stop()
            victim.start().ready()
            with open(str(filler), "wb", buffering=0) as file:
                with pytest.raises(OSError) as full:
                    while True:
                        file.write(bytes(1 << 20))
                assert full.value.errno == errno.ENOSPC
                file.truncate(file.tell() - 4096 * victim.chance.randrange(30))
            wait_for(lambda: victim.act() or victim.json("status")["ledger_problem"], interval=0)
            victim.act()
            if turn % 2:
                filler.unlink()
                wait_for(lambda: recovered(victim), "it to recover")
                victim.check_answers()
            else:
                victim.kill()
                victim.act()
                filler.unlink()
                victim.launch()
            victim.restart_and_check()
        check_steady(steady)
        victim.stop()


@seeds(2)
def test_the_clock_steps_by_an_hour(victim):
    steady = start_loads(victim.start().ready())
    for turn in rounds(4, 24):
        step, down = (HOUR, -HOUR, -HOUR, HOUR)[turn % 4], turn % 8 in (1, 3, 4, 6)
        victim.act()
        if down:
            victim.kill()
            victim.act()
        victim.plan.wall_offset += step
        for _ in range(4):
            victim.act()
        if down:
            victim.start().ready()
        victim.check_answers(same_clock=False)
        victim.restart_and_check(same_clock=False)
    assert all(job["allocated_seconds"] < HOUR / 2 for job in victim.json("jobs")["jobs"])
    check_steady(steady)


def lose_what_was_not_synced(victim):
    """Each file has all that was written to it, or only what it had when it was last synced."""
    for name in "ledger.db", "ledger.db-wal":
        path, synced = victim.state / name, victim.state / (name + ".synced")
        if victim.chance.random() < 0.8:
            path.write_bytes(synced.read_bytes() if synced.exists() else b"")
        synced.write_bytes(path.read_bytes())


@seeds(2)
def test_power_cuts(victim):
    victim.plan.keep_synced = True
    for _ in rounds(4, 26):
        with Boot(victim.folder) as boot:
            victim.prefix = boot.prefix
            victim.start().ready().check_answers()
            boot.spawn(victim.sim.load_argv("util=40,mem=1G,for=forever", gpu=2), victim.sim.env)
            victim.arm(KILL, victim.chance.randrange(40, 250))
            victim.act_until_struck()
            victim.disarm()
        victim.kill()
        lose_what_was_not_synced(victim)
        victim.check_file()
        victim.all_ended()
        victim.began -= 2  # a boot clock starts at up to 2 s, and the books go on by at least that


@pytest.mark.parametrize("seed, away", [(0, False), (1, True)])
def test_a_pid_that_comes_again_is_someone_else(victim, away, uids):
    def load(gpu, uid):
        return ["setpriv", "--reuid", uid, "--regid", uid, "--clear-groups",
                *victim.sim.load_argv("util=50,mem=1G,for=forever", gpu=gpu)]

    def tenants(index):
        return [(it["scheduler"], it["user"], it["pids"])
                for it in victim.gpu(index)["tenants"]]

    env = victim.sim.env
    with Boot(victim.folder) as boot:
        victim.prefix = boot.prefix
        outsider = boot.spawn(load(1, uids[1]), env)
        victim.start().ready()
        leader = boot.spawn(["sleep", "600"])
        victim.begin("old", 2, leader)
        victim.jobs["old"] = {"running"}
        lessee = boot.spawn(victim.cli_argv("run", "--gpus", 1, "--", "sleep", "600"))
        lease, = wait_for(lambda: victim.json("leases")["leases"], "the lease", interval=0.05)
        first = victim.wait_for_stay(1, lambda stay: True)

        # Stopped, it can neither see a PID fall free nor take one for a child of its own.
        (command,), reused = children(lessee, boot.root), []
        victim.kill() if away else victim.signal(signal.SIGSTOP)
        for pid, argv in [(outsider, load(1, uids[0])), (leader, load(0, uids[0])),
                          (lessee, ["sleep", "600"]), (command, ["sleep", "600"])]:
            boot.kill(pid)
            reused.append(boot.spawn(argv, env, pid))
        victim.start() if away else victim.signal(signal.SIGCONT)
        assert reused == [outsider, leader, lessee, command]

        victim.wait_for_job(lease["id"])
        victim.leases[lease["id"]] = {"ended"}
        victim.wait_for_job(first["id"])
        for index, pid in (0, leader), (1, outsider):
            wait_for(lambda: tenants(index) == [("outsider", ALICE, [pid])], "the newcomer")
        check_near(victim.job("old")["unheld_busy_seconds"], 0, 0, "work of its PID's heir")
        victim.restart_and_check()
        victim.kill()
