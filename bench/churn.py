"""The daemon's CPU time for each short job, as ended jobs pile up."""

# The figures include the cost of watching the node. The settling window gets shorter as jobs pile
# up, down to 15 s, so the cost of a job rises until that window is full and then levels off. It
# grows further while Slurm or the name service does not answer, since the jobs that wait for them
# stay in memory for five minutes.

import contextlib
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, List

import meter
from figures import Figure, bounded
from rig import GPUS, Node

BATCH = 300
JOBS = 6000
PACED = 60
WINDOW = 300  # seconds for which the daemon may keep an ended job
MOST_MS = 5
MOST_GROWTH = 1.25


def _run(node: Node, *words: str) -> None:
    done = subprocess.run(node.command(*words), stderr=subprocess.PIPE, universal_newlines=True)
    if done.returncode or done.stderr:
        raise RuntimeError("`gputally {}` failed: {}".format(" ".join(words), done.stderr))


def _lease(node: Node) -> None:
    _run(node, "run", "--gpus", "1", "--quiet", "--", "true")


def _leases(node: Node, first: int) -> None:
    for _ in range(BATCH):
        _lease(node)


def _hooks(node: Node, first: int) -> None:
    """`end` waits for the GPU's next sample, so each GPU has its own line of jobs."""
    def line(gpu: int) -> None:
        for number in range(first + gpu, first + BATCH, GPUS):
            _run(node, "begin", "--id", str(number), "--user", "root", "--gpus", str(gpu))
            _run(node, "end", "--id", str(number), "--quiet")

    with ThreadPoolExecutor(GPUS) as pool:
        list(pool.map(line, range(GPUS)))


def _name(pid: int) -> str:
    try:
        return Path("/proc/{}/comm".format(pid)).read_text().strip()
    except OSError:
        return ""


def _lasting(daemon: int) -> List[int]:
    """The daemon and its own processes. Other children are brief, and count once reaped."""
    return [pid for pid in meter.family(daemon, meter.children_by_parent())
            if pid == daemon or _name(pid) in ("gputally-root", "gputally-driver", "gputally-disk")]


def _ms_since(before: meter.Cpu, pids: List[int]) -> float:
    after = meter.cpu(pids)
    return 1000 * meter.core_share(before, after) * (after.at - before.at)


def _measure_paced(node: Node) -> Figure:
    """Here the cost of watching the node is shared among few jobs."""
    pids = _lasting(node.start_daemon())
    before = meter.cpu(pids)
    for second in range(PACED):
        _lease(node)
        time.sleep(max(before.at + second + 1 - time.monotonic(), 0))
    return bounded("CPU for each `run`, at one a second", _ms_since(before, pids) / PACED, MOST_MS,
                   "{:.1f} ms")


def _measure(node: Node, name: str, batch: Callable[[Node, int], None]) -> List[Figure]:
    pids = _lasting(node.start_daemon())
    began, costs = time.monotonic(), []
    for first in range(0, JOBS, BATCH):
        before = meter.cpu(pids)
        batch(node, first)
        costs.append(_ms_since(before, pids) / BATCH)
    took = time.monotonic() - began
    booked = sum(row["jobs"] for row in node.ask("report", "--by", "user")["rows"])
    if booked != JOBS:
        raise RuntimeError("{} jobs were booked, of {}".format(booked, JOBS))
    quarter = len(costs) // 4
    return [
        Figure("CPU for each {}: the first {}, and the last of {:,}".format(name, BATCH, JOBS),
               "{:.1f} and {:.1f} ms (dearest {} {:.1f})".format(costs[0], costs[-1], BATCH,
                                                                 max(costs)),
               "at most {} ms".format(MOST_MS), max(costs) <= MOST_MS),
        bounded("Its last quarter against its first", sum(costs[-quarter:]) / sum(costs[:quarter]),
                MOST_GROWTH, "{:.2f} times"),
        bounded("Time for all of them", took, WINDOW, "{:.0f} s"),
        Figure("PSS after them", "{:.1f} MiB".format(meter.memory(pids).pss / (1 << 20))),
    ]


def measure(build: Path, scratch: Path) -> List[Figure]:
    with contextlib.closing(Node(build, scratch / "paced")) as node:
        found = [_measure_paced(node)]
    for name, batch in (("`run --gpus 1 -- true`", _leases), ("`begin` and `end`", _hooks)):
        with contextlib.closing(Node(build, scratch / batch.__name__)) as node:
            found += _measure(node, name, batch)
    return found
