"""A daemon that meets faults from outside, and a record of all that it has promised."""

import contextlib
import ctypes
import json
import mmap
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import time
import uuid
from pathlib import Path

import parts
from harness import ALICE, BOB, Daemon, children, environment, run, wait_for
from simnode import BUILD, SimNode

LIBRARY = BUILD.resolve() / "lib" / "libfaults.so"
NONE, KILL, IO, MEMORY = range(4)


class Plan(ctypes.Structure):
    """As in tests/faults/inject.c."""
    _fields_ = [(name, ctypes.c_int64) for name in
                "fault after length seen struck torn wall_offset keep_synced".split()]


def open_plan(path):
    """The plan of the programs that have LIBRARY preloaded, and `path` in FAULTS_PLAN."""
    if not LIBRARY.exists():
        parts.missing("libfaults.so, from a build with GPUTALLY_TESTS and no sanitizer")
    path.write_bytes(bytes(ctypes.sizeof(Plan)))
    with open(str(path), "r+b") as file:
        return Plan.from_buffer(mmap.mmap(file.fileno(), 0))


class Boot:
    """One life of a machine: its own PIDs, mounts, boot id, and a boot clock that starts now."""

    def __init__(self, folder):
        own = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--time",
               "--boottime=-{}".format(int(time.clock_gettime(time.CLOCK_BOOTTIME)) - 1)]
        if os.geteuid() != 0 or run([*own, "true"]).returncode != 0:
            parts.missing("root, with the right to make PID, mount and time namespaces")
        (folder / "boot_id").write_text(str(uuid.uuid4()) + "\n")
        self._holder = subprocess.Popen(
            [*own, "bash", "-c", 'mount --no-mtab --bind "$0" /proc/sys/kernel/random/boot_id && '
             "echo && read -r", str(folder / "boot_id")],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout.readline() == b"\n"
        init, = children(self._holder.pid)
        self.root = "/proc/{}/root".format(init)
        self.prefix = ["nsenter", "--pid", "--mount", "--time", "--target", str(init)]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        """Every process in it dies at once."""
        self._holder.communicate(timeout=60)

    def spawn(self, argv, env=None, pid=None):
        """Start a process, with that PID if one is given, and return its PID."""
        script = """last=/proc/sys/kernel/ns_last_pid
            [ -z "$0" ] || echo $(($0 - 1)) >$last
            "$@" >/dev/null 2>&1 &
            [ -z "$0" ] || echo $$ >$last
            echo $!"""
        return int(run([*self.prefix, "sh", "-c", script, pid or "", *argv], env).stdout)

    def kill(self, pid):
        run([*self.prefix, "kill", "-9", pid])
        wait_for(lambda: not Path("{}/proc/{}".format(self.root, pid)).exists(),
                 "the process to go", interval=0.01)


class Victim(Daemon):
    """GPUs 0 and 1 are for loads of the test's own, 2 and 3 for jobs, and 4 to 6 for leases."""

    def __init__(self, folder, seed):
        self.plan = open_plan(folder / "plan")
        self.sim = SimNode(folder, 7)
        self.preload = {"LD_PRELOAD": str(LIBRARY), "FAULTS_PLAN": str(folder / "plan")}
        super().__init__(folder, {**self.sim.env, **self.preload, "FAULTS_VICTIM": "1"},
                         "[leases]\nenabled = yes\nexclude_gpus = 0,1,2,3\n")
        self.chance = random.Random(seed)
        self.began = time.monotonic()
        # For the daemon and its clients to run in a Boot or in Mounts.
        self.prefix, self.ledger_folder = [], self.state
        # By id, the states that each may be in. One that is in doubt may be in either.
        self.jobs, self.leases, self.expiry = {}, {}, {}

    def launch(self, uid=None):
        """The library must go to the daemon alone, and not to what starts it."""
        words = ["env", *("{}={}".format(*pair) for pair in self.env.items())]
        with open(str(self.folder / "daemon.log"), "a") as log:
            self.process = subprocess.Popen([*self.prefix, *words, *self.argv], stderr=log,
                                            env=environment(), stdin=subprocess.DEVNULL)
        return self

    def signal(self, number):
        """In a Boot the daemon is the child of nsenter, which stops when it does."""
        if "--pid" in self.prefix:
            os.kill(children(self.process.pid)[0], number)
        if "--pid" not in self.prefix or number == signal.SIGCONT:
            self.process.send_signal(number)

    def kill(self):
        with contextlib.suppress(IndexError, OSError):  # it is dead already
            self.signal(signal.SIGKILL)
        self.process.wait()
        self.process = None

    def close(self):
        if self.process:
            self.kill()
        self.sim.close()
        print(self.log()[-4000:])

    def cli(self, *words, check=True):
        done = run([*self.prefix, *self.cli_argv(*words)], self.preload)
        assert not check or done.returncode == 0, done.stderr
        return done

    def arm(self, fault, after, length=1):
        plan = self.plan
        plan.fault = NONE
        plan.after, plan.length, plan.seen, plan.struck = after, length, 0, 0
        plan.torn = self.chance.choice([0, self.chance.randrange(4096)])
        plan.fault = fault

    def disarm(self):
        self.plan.fault = NONE

    def wait_until_up_or_dead(self):
        wait_for(lambda: self.process.poll() is not None or self.plan.struck or
                 self.cli("status", "--json", check=False).returncode == 0, interval=0.01)

    def _try(self, *words):
        done = self.cli(*words, check=False)
        assert done.returncode in (0, 1, 75), done.stderr
        return done if done.returncode == 0 else None

    def act(self):
        """One thing that a scheduler or a user does. Exit status 0 is a promise."""
        chance = self.chance
        jobs = [name for name, states in self.jobs.items() if states == {"running"}]
        leases = [name for name, states in self.leases.items() if states == {"running"}]
        deed = chance.choice(["job", "job", "lease"])
        if deed == "job" and len(jobs) > chance.randrange(4):
            name = chance.choice(jobs)
            told = self._try("end", "--id", name, "--quiet")
            self.jobs[name] = {"ended"} if told else {"running", "ended"}
        elif deed == "job":
            name = "j{}".format(len(self.jobs))
            told = self._try("begin", "--id", name, "--user", chance.choice([ALICE, BOB]),
                             "--gpus", chance.choice(["2", "3", "2,3"]))
            self.jobs[name] = {"running"} if told else {"running", None}
        elif len(leases) > chance.randrange(3):
            name = chance.choice(leases)
            self.leases[name] = {"ended"} if self._try("release", name) else {"running", "ended"}
        else:
            which = ["--extend", leases[0]] if leases and chance.random() < 0.3 else ["--gpus", 1]
            granted = self._try("reserve", *which, "--for", "20m", "--json")
            if granted:
                lease = json.loads(granted.stdout)
                assert which[0] == "--extend" or lease["id"] not in self.leases, "an id came twice"
                self.leases[lease["id"]] = {"running"}
                self.expiry[lease["id"]] = lease["expires"]

    def act_until_struck(self):
        for _ in range(200):
            if self.plan.struck or self.process.poll() is not None:
                return
            self.act()
        raise AssertionError("the fault never struck")

    def all_ended(self):
        """As after a reboot. What never was stays so."""
        for promised in self.jobs, self.leases:
            for name, states in promised.items():
                promised[name] = {state and "ended" for state in states}

    def check_file(self):
        """Of a daemon that is down. On a copy, so that the next one finds what this one left."""
        copy = self.folder / "copy"
        shutil.rmtree(str(copy), ignore_errors=True)
        copy.mkdir()
        for name in "ledger.db", "ledger.db-wal", "ledger.db-journal":
            if (self.ledger_folder / name).exists():
                shutil.copy(str(self.ledger_folder / name), str(copy))
        with contextlib.closing(sqlite3.connect(str(copy / "ledger.db"))) as ledger:
            def rows(sql):
                return ledger.execute(sql).fetchall()

            assert rows("PRAGMA integrity_check") == [("ok",)]
            if not rows("SELECT 1 FROM sqlite_master"):
                return
            for unit in "minutes", "hours":
                assert not rows(
                    "SELECT * FROM device_{} WHERE elapsed_us != covered_us + gap_us OR busy_us != "
                    "job_busy_us + outsider_busy_us + unattributed_busy_us".format(unit))
                # Those two could hold of a row that was booked twice, or of one that is lost.
                assert rows("SELECT total(job_busy_us + outsider_busy_us) FROM device_" + unit) == \
                    rows("SELECT total(busy_us + unheld_busy_us) FROM job_" + unit)
                assert rows("SELECT total(allocated_us) FROM job_" + unit) == \
                    rows("SELECT total(allocated_us) FROM job_gpus")

    def check_answers(self, same_clock=True):
        """Of a daemon that is up: it keeps every promise, and both identities hold."""
        wait_for(lambda: not list((self.ledger_folder / "spool").glob("*.event")),
                 "the spool to be taken", interval=0.02)
        listed = self.json("jobs")["jobs"]
        states = {job["id"]: job["state"] for job in listed}
        assert len(states) == len(listed), "a job is booked twice"
        for promised in self.jobs, self.leases:
            for name, allowed in promised.items():
                assert states.get(name) in allowed, (name, states.get(name), allowed)
                promised[name] = {states.get(name)}

        leases = self.json("leases")["leases"]
        indices = [gpu["index"] for lease in leases for gpu in lease["gpus"]]
        assert len(set(indices)) == len(indices), "a GPU is leased twice"
        for lease in leases:
            # A grant whose answer was lost is in force too.
            assert self.leases.setdefault(lease["id"], {"running"}) == {"running"}
            assert not same_clock or lease["expires"][:16] >= self.expiry.get(lease["id"], "")[:16]
        assert len(leases) == sum(states == {"running"} for states in self.leases.values())
        assert self.books(0)["elapsed_seconds"] <= time.monotonic() - self.began + 2

    def restart_and_check(self, **options):
        self.disarm()
        self.kill()
        self.check_file()
        self.start().ready().check_answers(**options)
