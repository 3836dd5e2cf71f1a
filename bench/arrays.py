"""Rounds of policy on real Slurm, while the cap lowers and restores an array of 10,000 tasks."""

import contextlib
import os
import time
from pathlib import Path
from typing import Callable, List

from figures import Figure, bounded
from rig import from_tests

TASKS, MOST_SECONDS = 10000, 2
ONE = "--gres=gpu:1"
POLICY = """\
[policy]
scheduler = slurm
mode = enforce
interval = 3s
idle_stop = never
max_gpus_per_user = 6
"""
PRIORITIES = {"multifactor": "PriorityWeightJobSize=10000\n", "basic": ""}


def children(pid: int) -> List[str]:
    return Path("/proc/{0}/task/{0}/children".format(pid)).read_text().split()


def time_round(actor: int) -> float:
    """Each round is a child of the actor."""
    def wait_until(working: bool) -> float:
        while bool(children(actor)) != working:
            time.sleep(0.005)
        return time.monotonic()
    start = wait_until(True)
    return wait_until(False) - start


def slowest_until(actor: int, done: Callable[[], bool]) -> float:
    times = [time_round(actor)]
    while not done():
        assert len(times) < 20, "the cap does nothing"
        times.append(time_round(actor))
    return max(times)


def measure_one(priority: str, folder: Path) -> List[Figure]:
    policy_rig, slurm_rig = from_tests("policy_rig"), from_tests("slurm_rig")
    with slurm_rig.Cluster() as cluster:
        cluster.conf.write_text(cluster.conf.read_text() + PRIORITIES[priority] + (
            "PriorityType=priority/{}\nMaxArraySize=10001\nMaxJobCount=20000\n".format(priority)))
        policy_rig.open_to_hub(cluster)
        cluster.install()
        cluster.start()
        for _ in range(slurm_rig.GPUS):
            cluster.begin("sleep 999", ONE)
        last = "{}_{}".format(cluster.submit("true", ONE, "--array=1-{}".format(TASKS)), TASKS)

        def is_lowered() -> bool:
            return "gputally-lowered" in cluster.field(last, "admin_comment")
        with policy_rig.head_of(cluster, folder, config=POLICY) as hub:
            actor = int(children(hub.start().process.pid)[0])
            time_round(actor)
            waiter = cluster.submit("true", ONE, user="bob")
            times = {"lowers": slowest_until(actor, is_lowered),
                     "only lists": max(time_round(actor) for _ in range(3))}
            cluster.run("scancel", waiter, user="bob")
            times["restores"] = slowest_until(actor, lambda: not is_lowered())
    return [bounded("A round that {} {:,} tasks, priority/{}".format(what, TASKS, priority),
                    seconds, MOST_SECONDS, "{:.2f} s") for what, seconds in times.items()]


def measure(build: Path, scratch: Path) -> List[Figure]:
    os.environ["GPUTALLY_BUILD"] = str(build)
    scratch.chmod(0o755)
    found = []
    with open(os.devnull, "w") as logs, contextlib.redirect_stdout(logs):
        for priority in PRIORITIES:
            (scratch / priority).mkdir()
            found += measure_one(priority, scratch / priority)
    return found
