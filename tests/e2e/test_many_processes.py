"""Jobs of many processes, with no cgroup to count their CPU time."""

import json
import os
import subprocess
import sys

import pytest

from harness import GIB, check_near, environment

# Starts its workers. Once stdin has ended they use the CPU time in turn, so as to take one core.
# Other tests must leave it a twentieth of one, or its CPU time is read only at each drain.
CROWD = """
import os, sys, time
os.nice(-5 if os.geteuid() == 0 else 0)
count, seconds = int(sys.argv[1]), float(sys.argv[2])
turn, next_turn = os.pipe()
for _ in range(count):
    if os.fork() == 0:
        os.read(turn, 1)
        until = time.process_time() + seconds / count
        while time.process_time() < until:
            sum(range(1000))
        os.write(next_turn, b"x")
        os._exit(0)
sys.stdin.read()
os.write(next_turn, b"x")
for _ in range(count):
    os.wait()
"""
SECONDS = 8


def crowd(count):
    return [sys.executable, "-S", "-c", CROWD, str(count), str(SECONDS)]


def check_cpu(job, truth):
    check_near(job["cpu_seconds"], truth, 0.05 * truth, "CPU time")


def reap(process):
    """Wait for it, and return the CPU time of its whole tree."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0
    return usage.ru_utime + usage.ru_stime


@pytest.mark.parametrize("count", [64, 2000])
def test_a_command_gets_the_cpu_time_of_all_its_processes(node, count):
    sim, daemon = node(1)
    report = daemon.ready().folder / "report.json"
    process = subprocess.Popen(
        daemon.cli_argv("run", "--quiet", "--report", report, "--", *crowd(count)),
        env=environment(), stdin=subprocess.DEVNULL)
    sim.adopt(process)
    truth = reap(process)
    check_cpu(daemon.wait_for_job(json.loads(report.read_text())["id"]), truth)


@pytest.mark.parametrize("count", [64, 2000])
def test_so_does_a_job_whose_processes_have_gone_before_its_end(node, count):
    """It works only once the frequent readings of a job's first seconds are over."""
    sim, daemon = node(1)
    process = subprocess.Popen(["sh", "-c", 'read go; exec "$@"', "sh", *crowd(count)],
                               stdin=subprocess.PIPE)
    sim.adopt(process)
    daemon.ready().begin("crowd", 0, process.pid)
    process.stdin.write(b"\n")
    process.stdin.flush()
    daemon.wait_for_job("crowd", lambda job: job["allocated_seconds"] > 11)
    process.stdin.close()
    truth = reap(process)
    check_cpu(daemon.end("crowd"), truth)


def test_the_gpu_memory_of_many_processes_adds_up(node):
    sim, daemon = node(1)
    daemon.ready().begin("crowd", 0, user=str(os.geteuid()))
    for _ in range(64):
        sim.load("mem=256M,for=forever")
    daemon.wait_for_job("crowd", lambda job: job["peak_memory_bytes"] == 16 * GIB)


def test_cpus_are_not_called_idle_while_no_process_of_the_job_is_known(node):
    """Without --pid, only those on the GPU are."""
    sim, daemon = node(1, "[verdict]\nmin_duration = 2s\n")
    daemon.ready().begin("unseen", 0, user=str(os.geteuid()))
    load = sim.load("mem=1G,for=forever")
    daemon.wait_for_job("unseen", lambda job: job["cpu_cores_used"] is not None)
    load.kill()
    job = daemon.wait_for_job(
        "unseen", lambda job: job["verdict"] == "never_used" and "CPUs" not in job["advice"])
    assert job["cpu_cores_timeline"][-1] is None
