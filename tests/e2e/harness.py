"""The real daemon and command line, on a private socket and state directory."""

import contextlib
import json
import os
import signal
import socket
import sqlite3
import subprocess
import time
from pathlib import Path

from simnode import BUILD

BIN = BUILD.resolve() / "bin"
GPUTALLY = str(BIN / "gputally")
GPUTALLYD = str(BIN / "gputallyd")
GIB = 1 << 30
# Accounts that every Linux has, for jobs and outsiders that are not root's.
ALICE, BOB = "daemon", "nobody"


def wait_for(condition, what="a condition", timeout=60, interval=0.2):
    """Return the first true value of condition()."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if value:
            return value
        if time.monotonic() > deadline:
            raise AssertionError("timed out waiting for " + what)
        time.sleep(interval)


def check_near(measured, truth, within, what):
    """It prints the error, so that `pytest -rP` shows how accurate a run was."""
    assert measured is not None, what + " is unknown"
    print("error {:+.3f} of {:.3g} allowed: {}".format(measured - truth, within, what))
    assert abs(measured - truth) <= within, "{}: {} against {}".format(what, measured, truth)


def environment(*extras):
    """This process's environment, less what would steer the product, and then `extras`."""
    env = {k: v for k, v in os.environ.items()
           if not k.startswith(("SLURM_", "GPUTALLY_S", "GPUTALLY_H", "CUDA_"))
           and k != "LD_LIBRARY_PATH"}
    for extra in extras:
        env.update(extra or {})
    return env


def as_user(uid):
    """A preexec_fn that becomes that uid, or None."""
    def become():
        os.setgroups([])
        os.setgid(uid)
        os.setuid(uid)
    return None if uid is None else become


def favoured(uid):
    """As as_user(), and with a high priority if we may have one.

    The product gives up on an answer after a second or two. Tests that run side by side ask for
    several times the machine's cores, and must not take that time from each other.
    """
    def become():
        with contextlib.suppress(PermissionError):
            os.setpriority(os.PRIO_PROCESS, 0, -15)
        if uid is not None:
            as_user(uid)()
    return become


def run(argv, env=None, uid=None, timeout=60, become=as_user, **options):
    return subprocess.run([str(word) for word in argv], env=environment(env), timeout=timeout,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8",
                          errors="replace", preexec_fn=become(uid), **options)


def children(pid, root=""):
    text = Path("{0}/proc/{1}/task/{1}/children".format(root, pid)).read_text()
    return [int(word) for word in text.split()]


def family(pid):
    """That process and all below it."""
    try:
        return [pid] + [found for child in children(pid) for found in family(child)]
    except OSError:
        return []


def has_ended(pid):
    try:
        return ") Z " in Path("/proc/{}/stat".format(pid)).read_text()
    except OSError:
        return True


class Daemon:
    """`env` selects the driver, as SimNode.env does. `config` is the text of its file."""

    def __init__(self, folder, env=None, config="", name="n1", listen="off", prefix=()):
        self.folder = Path(str(folder))
        self.folder.mkdir(parents=True, exist_ok=True)
        self.socket = str(self.folder / "sock")
        self.state = self.folder / "state"
        self.ledger = self.state / "ledger.db"
        self.config = self.folder / "gputally.conf"
        self.config.write_text(config)
        self.env = dict(env or {})
        self.argv = [*prefix, GPUTALLYD, "--config", str(self.config), "--state-dir",
                     str(self.state), "--socket", self.socket, "--listen", listen,
                     "--node-name", name]
        self.process = None

    def launch(self, uid=None):
        with open(str(self.folder / "daemon.log"), "a") as log:
            self.process = subprocess.Popen(self.argv, env=environment(self.env), stderr=log,
                                            stdin=subprocess.DEVNULL, preexec_fn=favoured(uid))
        return self

    def start(self, uid=None):
        """Launch it and wait until it answers."""
        def answers():
            assert self.process.poll() is None, self.log()
            return self.cli("status", check=False).returncode == 0
        self.launch(uid)
        wait_for(answers, "the daemon to answer", interval=0.03)
        return self

    def ready(self):
        """Wait until it measures every device: it answers before a slow driver has."""
        def measures():
            gpus = self.json("status")["gpus"]
            return gpus and all(gpu["state"] not in ("stale", "failed")
                                or gpu["health"] == "unhealthy" for gpu in gpus)
        wait_for(measures, "the first look at the devices", interval=0.05)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process = None

    def crash(self):
        """End all its processes at once, as a power cut would. After kill(), some may tidy up."""
        pids = family(self.process.pid)
        for number in signal.SIGSTOP, signal.SIGKILL:
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
        self.kill()
        wait_for(lambda: all(map(has_ended, pids)), "its processes to end", interval=0.01)

    def stop(self):
        """Stop it, and check that it ends well: under the sanitizers, that includes no leak."""
        process, self.process = self.process, None
        if process:
            process.send_signal(signal.SIGCONT)
            process.terminate()
            assert process.wait(60) == 0, self.log()

    def edit_ledger(self, sql):
        assert not self.process
        with contextlib.closing(sqlite3.connect(str(self.ledger))) as ledger, ledger:
            ledger.execute(sql)

    def log(self):
        path = self.folder / "daemon.log"
        return path.read_text(errors="replace") if path.exists() else ""

    def cli_argv(self, *words):
        return [GPUTALLY, "--socket", self.socket, "--config", str(self.config),
                *(str(word) for word in words)]

    def cli(self, *words, check=True, **options):
        done = run(self.cli_argv(*words), become=favoured, **options)
        assert not check or done.returncode == 0, done.stderr
        return done

    def json(self, *words):
        return json.loads(self.cli(*words, "--json").stdout)

    def health(self):
        with socket.socket(socket.AF_UNIX) as line:
            line.settimeout(60)
            line.connect(self.socket)
            line.sendall(b"GET /api/v1/health HTTP/1.0\r\n\r\n")
            with line.makefile("rb") as answer:
                return json.loads(answer.read().split(b"\r\n\r\n", 1)[1].decode())

    def gpu(self, index):
        return next(gpu for gpu in self.json("status")["gpus"] if gpu["index"] == index)

    def wait_for_state(self, index, state, **options):
        def reached():
            return next((gpu for gpu in self.json("status")["gpus"]
                         if gpu["index"] == index and gpu["state"] == state), None)
        return wait_for(reached, "GPU {} to be {}".format(index, state), **options)

    def job(self, job_id):
        return self.json("job", job_id)

    def wait_for_job(self, job_id, condition=lambda job: job["final"], **options):
        def reached():
            done = self.cli("job", job_id, "--json", check=False)
            job = json.loads(done.stdout) if done.returncode == 0 else None
            return job if job and condition(job) else None
        return wait_for(reached, "job {}".format(job_id), **options)

    def stays(self):
        return [job for job in self.json("jobs", "--outsiders")["jobs"]
                if job["scheduler"] == "outsider"]

    def wait_for_stay(self, index, condition=lambda stay: stay["final"], **options):
        """The report of an outsider's stay on that device, once it meets the condition."""
        def reached():
            return next((stay for stay in self.stays() if condition(stay)
                         and index in [gpu["index"] for gpu in stay["gpus"]]), None)
        return self.job(wait_for(reached, "a stay on GPU {}".format(index), **options)["id"])

    def wait_for_books(self, index, condition, **options):
        def reached():
            row = self.books(index)
            return row if condition(row) else None
        return wait_for(reached, "the books of GPU {}".format(index), interval=0.5, **options)

    def begin(self, job_id, gpus, pid=None, user=ALICE, more=()):
        self.cli("begin", "--id", job_id, "--user", user, "--gpus", gpus,
                 *(["--pid", pid] if pid else []), *more)

    def end(self, job_id):
        """End the job, and return it once it is final."""
        self.cli("end", "--id", job_id, "--quiet")
        return self.wait_for_job(job_id)

    def books(self, index):
        """The device's row of `report --by gpu`, having checked both identities in every row."""
        rows = self.json("report", "--by", "gpu")["rows"]
        for row in rows:
            us = {name: round((value or 0) * 1e6) for name, value in row.items()
                  if name.endswith("_seconds")}
            assert us["elapsed_seconds"] == us["covered_seconds"] + us["gap_seconds"], row
            assert us["busy_seconds"] == (us["job_busy_seconds"] + us["outsider_busy_seconds"]
                                          + us["unattributed_busy_seconds"]), row
        return next(row for row in rows if row["index"] == index)


class Job:
    """A load in a job of its own. The job is begun before the load starts, as by a prolog."""

    def __init__(self, daemon, sim, job_id, *phases, gpus="0", on=None, user=ALICE, uid=None,
                 more=(), **load):
        self.daemon, self.sim, self.id = daemon, sim, job_id
        argv = sim.load_argv(*phases, gpu=gpus if on is None else on, label=job_id, **load)
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", 'read go && exec "$@"', "sh", *argv], stdin=subprocess.PIPE,
            env=environment(sim.env), preexec_fn=as_user(uid))
        sim.adopt(self.process)
        daemon.begin(job_id, gpus, self.process.pid, user, more)
        self.process.stdin.write(b"\n")
        self.process.stdin.close()

    def finish(self):
        """Wait for the load, end the job, and return it."""
        self.process.wait(120)
        return self.daemon.end(self.id)

    def cancel(self):
        self.process.kill()
        return self.finish()

    def truth(self):
        return self.sim.busy(self.id)

    def check_exact(self, what=None):
        """Finish it, and check that it was measured in full as a sole holder."""
        job = self.finish()
        assert (job["method"], job["coverage"]) == ("exclusive", 1), job
        check_near(job["busy_seconds"], self.truth(), 0.4 * len(job["gpus"]), what or self.id)
        return job
