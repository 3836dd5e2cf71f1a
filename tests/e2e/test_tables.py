"""A scheduler and a vendor that the product has never heard of: see tests/toy."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from harness import ALICE, BIN, BOB, Daemon, check_near, environment, run
from hub_rig import free_port
from policy_rig import WORK, Head, await_queue
from simnode import SimNode

TOY = BIN.parent / "lib/toy"


def with_toy(argv):
    """The same command, with the copy of the program that has the extra rows."""
    return [str(TOY / os.path.basename(argv[0])), *argv[1:]]


class ToyDaemon(Daemon):
    def cli_argv(self, *words):
        return with_toy(super().cli_argv(*words))


class ToyHead(Head):
    def cli_argv(self, *words):
        return with_toy(super().cli_argv(*words))


@pytest.fixture
def toy(folder):
    """toy(config) gives a SimNode of two GPUs, and a daemon that has the toy's as its third."""
    made = []
    (folder / "load").write_text("0")
    with SimNode(folder, 2) as sim:
        def make(config=""):
            daemon = ToyDaemon(folder, {**sim.env, "TOY_LOAD": str(folder / "load")}, config)
            daemon.argv = with_toy(daemon.argv)
            made.append(daemon)
            return sim, daemon.start().ready()
        yield make
    for daemon in made:
        print(daemon.log())
        daemon.stop()


def findings(daemon, env):
    done = daemon.cli("doctor", "--json", env=env, check=False)
    return {it["code"]: it["level"] for it in json.loads(done.stdout)["findings"]
            if it["check"] == "toy"}


def test_the_schedulers_processes_are_booked_to_its_job(toy, folder, uids):
    sim, daemon = toy()
    root = shutil.copy("/bin/sh", str(folder / "toy-17"))
    job = subprocess.Popen(
        [root, "-c", '"$@"; true', "sh", "setpriv", "--reuid", str(uids[0]),
         *sim.load_argv(WORK, gpu=1)], env=environment(sim.env), preexec_fn=os.setpgrp)
    try:
        seen = daemon.wait_for_job("17", lambda it: (it["busy_seconds"] or 0) > 1)
    finally:
        os.killpg(job.pid, signal.SIGKILL)
        job.wait()
    assert (seen["scheduler"], seen["user"]) == ("toy", ALICE)
    assert [gpu["index"] for gpu in seen["gpus"]] == [1]
    assert daemon.wait_for_job("17")["end"] and daemon.stays() == []


def test_setup_and_doctor_reach_both(toy, folder):
    _, daemon = toy()
    assert daemon.cli("setup", "toy").stdout.startswith("prolog = '{}'".format(TOY / "gputally"))
    assert run([BIN / "gputally", "--config", daemon.config, "setup", "toy"]).returncode == 2
    env = {**daemon.env, "TOY_QUEUE": str(folder / "queue")}
    assert findings(daemon, env) == {"toy_gpu": "ok", "toy_no_queue": "fault"}
    (folder / "queue").touch()
    assert findings(daemon, env) == {"toy_gpu": "ok", "toy_queue": "ok"}


def test_the_hub_reads_the_schedulers_queue(folder):
    (folder / "queue").write_text("1 {0} 2\n2 {0} 1\n3 {1} 4\n".format(ALICE, BOB))
    with ToyHead(folder / "hub", ["127.0.0.1:{}".format(free_port())],
                 config="[policy]\nscheduler = toy\ninterval = 1s\n",
                 env={"TOY_QUEUE": str(folder / "queue")}) as hub:
        hub.argv = with_toy(hub.argv)
        await_queue(hub.start(), {ALICE: (2, 3, 0), BOB: (1, 4, 0)})
        assert hub.get("/api/v1/queue")[1]["scheduler"] == "toy"


def test_the_vendors_gpu_is_measured(toy, folder):
    (folder / "load").write_text("40")
    _, daemon = toy()
    assert [gpu["uuid"][:4] for gpu in daemon.json("status")["gpus"]] == ["GPU-", "GPU-", "TOY-"]
    daemon.begin("1", "2")
    daemon.wait_for_job("1", lambda it: (it["busy_seconds"] or 0) > 1)
    check_near(daemon.end("1")["utilization"], 0.4, 0.02, "the toy GPU's load")
    assert daemon.books(0)["busy_seconds"] == 0


def test_the_vendors_gpu_is_leased_with_its_own_variable(toy, folder):
    show = 'echo "[$CUDA_VISIBLE_DEVICES] [${TOY_VISIBLE_DEVICES-unset}]"'

    def sees(*options):
        return daemon.cli("run", *options, "--quiet", "--", "sh", "-c", show).stdout
    _, daemon = toy()
    assert sees("--gpus", 1, "--model", "toy") == "[] [TOY-0001]\n"
    assert sees("--ids", 1) == "[1] []\n"
    (folder / "chain").write_text("[cpu]\ncommand = {}\n".format(show))
    assert daemon.cli("chain", folder / "chain", "--via", "here").stdout == "[] []\n"


def test_the_vendors_gpu_can_be_kept_from_leases(toy):
    _, daemon = toy("[leases]\nexclude_gpus = TOY-0001\n")
    table = daemon.json("leases")
    assert (table["gpus"], table["free"]) == (3, 2)


def test_a_uuid_of_no_vendor_is_refused(folder):
    (folder / "conf").write_text("[leases]\nexclude_gpus = GPU-1, amd-2, GUP-3\n")
    done = run([BIN / "gputallyd", "--config", folder / "conf", "--check-config"])
    assert done.returncode == 1 and "'GUP-3' is not a GPU's index or UUID" in done.stderr
