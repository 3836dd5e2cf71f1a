"""gputally run measures a command as `time` does, and otherwise stays out of its way."""

import contextlib
import fcntl
import json
import os
import select
import signal
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from harness import ALICE, GIB, as_user, environment, run, wait_for

LOAD = "util=70,mem=2G,for=forever"
# Runs its arguments, and ends well however they do.
TOLERANT = ["sh", "-c", '"$@"; true', "sh"]


class Runner:
    """Every process that it starts, and their descendants, carry a mark in their environment."""

    def __init__(self, sim, daemon):
        self.sim, self.daemon = sim, daemon
        self.env = {**sim.env, "RUN_TEST": str(daemon.folder)}
        self.report_path = daemon.folder / "report.json"
        self.report_path.touch()
        self.report_path.chmod(0o666)

    def argv(self, *command):
        return self.daemon.cli_argv("run", "--report", self.report_path, "--", *command)

    def run(self, *command, **options):
        return run(self.argv(*command), self.env, **options)

    def start(self, *command):
        """Returns once the command has printed a line."""
        process = subprocess.Popen(self.argv(*command), env=environment(self.env),
                                   stdout=subprocess.PIPE, preexec_fn=default_signals)
        self.sim.adopt(process)
        assert process.stdout.readline()
        return process

    def load_argv(self):
        return self.sim.load_argv(LOAD, gpu=1, label="load")

    def measure(self, argv, uid=None, once_started=lambda process: None, watchers=1):
        """Run a command that has the load in it, and end the load once it has worked and each
        watcher has seen it. Returns the exit status, stdout and stderr."""
        process = subprocess.Popen(argv, env=environment(self.env), stdin=subprocess.PIPE,
                                   stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                   preexec_fn=as_user(uid), universal_newlines=True)
        self.sim.adopt(process)
        once_started(process)
        load, = wait_for(lambda: [load for load in self.sim.truth()["loads"]
                                  if load["busy_seconds"] > 1], "the load to work")
        # A watcher's second drain follows all that it did about its first.
        drains = self.drains()
        wait_for(lambda: self.drains() >= drains + 2 * watchers, "the load to be seen")
        os.kill(load["pid"], signal.SIGPIPE)  # of which a shell says nothing
        out, errors = process.communicate(timeout=60)
        return process.returncode, out, errors

    def drains(self):
        return self.sim.truth()["gpus"][1]["calls"].get("nvmlDeviceGetSamples", 0)

    def report(self):
        return json.loads(self.report_path.read_text())

    def processes(self):
        mark, found = "RUN_TEST={}\0".format(self.daemon.folder).encode(), []
        for path in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if mark in (path / "environ").read_bytes():
                    found.append(int(path.name))
        return found


def default_signals():
    """A shell starts background commands, and so perhaps the tests, with some ignored."""
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
        signal.signal(number, signal.SIG_DFL)


def make_runner(node, **options):
    runner = Runner(*node(**options))
    yield runner
    try:
        wait_for(lambda: not runner.processes(), "every process of the run to end")
    finally:
        for pid in runner.processes():
            os.kill(pid, signal.SIGKILL)


@pytest.fixture
def alone(node):
    yield from make_runner(node, start=False)


@pytest.fixture
def booked(node):
    yield from make_runner(node)


@pytest.fixture(params=["alone", "booked"])
def either(request):
    return request.getfixturevalue(request.param)


def check_load(runner, job):
    assert (job["scheduler"], job["state"]) == ("run", "ended")
    assert [gpu["uuid"] for gpu in job["gpus"]] == [runner.sim.uuid(1)]
    assert job["busy_seconds"] == pytest.approx(runner.sim.busy("load"), abs=0.4)
    assert job["peak_memory_bytes"] == 2 * GIB


def test_an_ordinary_user_gets_a_report_on_stderr(either, uids):
    status, out, errors = either.measure(either.argv(*TOLERANT, *either.load_argv()), uids[0])
    assert (status, out) == (0, "")
    assert errors.startswith("GPU report for job") and "Verdict" in errors
    job = either.report()
    assert (job["user"], job["end_reason"]) == (ALICE, "completed")
    if either.daemon.process:
        job = either.daemon.wait_for_job(job["id"])
        assert either.daemon.stays() == []
    else:
        assert not either.daemon.state.exists()
    check_load(either, job)


def test_inside_a_job_nothing_is_booked_twice(booked):
    daemon = booked.daemon

    def begin(shell):
        daemon.begin("outer", "1", shell.pid)
        daemon.wait_for_state(1, "held")
        print(file=shell.stdin, flush=True)
    booked.measure(["sh", "-c", 'read go; "$@"; true', "sh", *booked.argv(*booked.load_argv())],
                   once_started=begin, watchers=2)
    outer = daemon.end("outer")
    check_load(booked, booked.report())
    assert outer["busy_seconds"] == pytest.approx(booked.sim.busy("load"), abs=0.4)
    assert [job["id"] for job in daemon.json("jobs", "--outsiders")["jobs"]] == ["outer"]
    assert daemon.books(1)["job_busy_seconds"] == outer["busy_seconds"]


def test_an_orphan_stays_in_the_run(booked):
    # cat ends when the load, whose parent has gone, closes the pipe.
    status, _, _ = booked.measure(
        booked.argv("sh", "-c", '(setsid "$@" &) | cat', "sh", *booked.load_argv()))
    check_load(booked, booked.daemon.wait_for_job(booked.report()["id"]))
    assert status == 0 and booked.daemon.stays() == []


def test_it_does_not_wait_for_what_the_command_leaves_behind(either):
    done = either.run("sh", "-c", "sleep 300 >/dev/null 2>&1 & echo $!")
    os.kill(int(done.stdout), signal.SIGKILL)
    assert done.returncode == 0


def test_status_input_output_and_arguments_are_the_commands(either):
    done = either.run("sh", "-c", 'cat; echo "$@"; echo oops >&2; exit 75', "sh", "--help", "a  b",
                      input="in\n")
    assert (done.returncode, done.stdout) == (75, "in\n--help a  b\n")
    assert done.stderr.startswith("oops\nGPU report") and either.report()["gpus"] == []
    quiet = either.daemon.cli("run", "--quiet", "echo", "--quiet", env=either.env)
    assert (quiet.stdout, quiet.stderr) == ("--quiet\n", "")


def test_the_command_inherits_nothing_of_ours(alone):
    for command in ["ls", "/proc/self/fd"], ["grep", "^Sig[BI]", "/proc/self/status"]:
        assert alone.run(*command).stdout == run(command).stdout


def test_a_command_that_cannot_be_run(either, folder):
    for command, status in ("no-such-command", 127), (either.daemon.config, 126), (folder, 126):
        done = either.run(command)
        assert done.returncode == status and done.stderr.count("\n") == 1
        assert "cannot run {}".format(command) in done.stderr


@pytest.mark.parametrize("name", ["KILL", "SEGV", "PIPE"])
def test_it_dies_as_the_command_did_but_reports_first(alone, name):
    done = alone.run("sh", "-c", "ulimit -c 0; kill -{} $$".format(name))
    assert done.returncode == -getattr(signal, "SIG" + name) and "Verdict" in done.stderr


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "QUIT", "USR1", "USR2"])
def test_signals_are_passed_on(alone, name):
    process = alone.start("sh", "-c",
                          "trap 'exit 42' {}; echo; while :; do sleep 0.1; done".format(name))
    process.send_signal(getattr(signal, "SIG" + name))
    assert process.wait(60) == 42 and alone.report()["state"] == "ended"


COUNT_INTERRUPTS = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGUSR1])
print("got", input("name? "), os.isatty(1))
print("sender", signal.sigwaitinfo([signal.SIGINT]).si_pid)
signal.sigwait([signal.SIGUSR1])
print("again", signal.SIGINT in signal.sigpending())
"""


def test_on_a_terminal_it_reads_stdin_and_gets_ctrl_c_once(either):
    ours, theirs = os.openpty()
    screen = bytearray()

    def take_terminal():
        os.setsid()
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        default_signals()

    def expect(text):
        while text not in screen:
            assert select.select([ours], [], [], 60)[0], screen
            screen.extend(os.read(ours, 4096))

    process = subprocess.Popen(either.argv(sys.executable, "-c", COUNT_INTERRUPTS), stdin=theirs,
                               stdout=theirs, stderr=theirs, env=environment(either.env),
                               preexec_fn=take_terminal)
    either.sim.adopt(process)
    try:
        expect(b"name? ")
        os.write(ours, b"ada\n")
        expect(b"got ada True")
        os.write(ours, b"\x03")
        expect(b"sender 0")
        process.send_signal(signal.SIGUSR1)
        expect(b"again False")
        expect(b"Verdict")
        assert process.wait(60) == 0
    finally:
        os.close(ours)
        os.close(theirs)


def test_a_killed_wrapper_leaves_only_its_command_and_its_job_ends(either):
    process = either.start("sh", "-c", "echo; exec sleep 300")
    process.kill()
    command, = wait_for(lambda: len(either.processes()) == 1 and either.processes())
    assert Path("/proc/{}/comm".format(command)).read_text() in ("sh\n", "sleep\n")
    os.kill(command, signal.SIGKILL)
    if either.daemon.process:
        job, = either.daemon.json("jobs")["jobs"]
        assert either.daemon.wait_for_job(job["id"])["state"] == "ended"


def test_a_daemon_that_restarts_meanwhile_still_reports(booked):
    process = booked.start("sh", "-c", "echo; exec sleep 300")
    booked.daemon.kill()
    booked.daemon.start()
    process.terminate()
    assert process.wait(60) == -signal.SIGTERM
    assert booked.report()["id"] == booked.daemon.json("jobs")["jobs"][0]["id"]


def test_a_silent_daemon_is_done_without(booked):
    booked.daemon.process.send_signal(signal.SIGSTOP)
    assert booked.run("sh", "-c", "exit 3").returncode == 3
    assert booked.report()["state"] == "ended"


@pytest.mark.parametrize("keys, reason", [({"init_error": 9}, "not loaded"),
                                          ({"hang": "Init:forever"}, "driver")])
def test_without_a_driver_the_command_runs_and_nothing_is_claimed(alone, keys, reason):
    alone.sim.set(**keys)
    done = alone.run("sh", "-c", "exit 3")
    assert done.returncode == 3 and reason in done.stderr.split("no GPU could be measured")[1]
    assert (alone.report()["verdict"], alone.report()["busy_seconds"]) == ("unknown", None)


def test_a_broken_config_does_not_stop_the_command(alone):
    alone.daemon.config.write_text("nonsense\n")
    done = alone.run("echo", "ran")
    assert (done.returncode, done.stdout) == (0, "ran\n") and "gputally.conf:1" in done.stderr


def test_a_bad_report_path_is_found_before_the_command_runs(alone):
    alone.report_path = alone.daemon.folder / "none/report.json"
    done = alone.run("echo", "ran")
    assert (done.returncode, done.stdout) == (1, "") and str(alone.report_path) in done.stderr


def test_an_old_report_is_never_left_to_pass_for_a_new_one(alone):
    alone.report_path.write_text('{"verdict": "efficient"}')
    assert alone.run("no-such-command").returncode == 127
    assert alone.report_path.read_text() == ""


@pytest.mark.parametrize("name", ["/dev/stdout", "-"])
def test_a_report_to_stdout_follows_the_commands_output(alone, name):
    log, alone.report_path = alone.report_path, name
    with open(str(log), "w") as out:
        subprocess.run(alone.argv("echo", "result"), stdout=out, env=environment(alone.env))
    first, rest = log.read_text().split("\n", 1)
    assert first == "result" and json.loads(rest)["scheduler"] == "run"


def test_with_stderr_closed_the_report_file_holds_only_json(either):
    done = run(["sh", "-c", '"$@" <&- 2>&-', "sh", *either.argv("echo", "ran")], either.env)
    assert (done.returncode, done.stdout) == (0, "ran\n") and either.report()["state"] == "ended"
