"""The steady cost of watching 8 GPUs, beside that of HTCondor's monitor."""

# Four simulated nodes run at once, two under each monitor. One of each pair is idle, and on the
# other a job keeps each GPU 70% busy. The window is repeated beside 10,000 sleeping processes.
# HTCondor's monitor knows nothing of jobs and stores nothing; the targets for calls are half of its
# count when idle, and all of it with jobs. PSS divides a page among all who map it, so each monitor
# has private copies of its libraries. The daemon is under five minutes old, so its window of raw
# samples is not yet full.

import os
import subprocess
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional, Set, Tuple

import meter
from figures import MIB, Figure, bounded
from rig import GPUS, Node, output

SETTLE = 10
WINDOW = 120  # a whole number of each of the daemon's beats
CROWD = 10000
MOST_CORE_PERCENT, MOST_PSS_MIB = 0.05, 6
IDLE, BUSY = "idle", "a job on each GPU"


class Cost(NamedTuple):
    calls: float  # per GPU-minute, as are lists
    lists: float
    core_percent: float
    memory: meter.Memory
    shared: Set[str]


class Monitor:
    """gputallyd, or `condor` if given, on a node of its own."""

    def __init__(self, node: Node, condor: Optional[Path]) -> None:
        self.node, self._ours = node, condor is None
        if condor:
            self._pid = node.start_alone(condor)
        else:
            self._pid = node.start_daemon()

    def begin_jobs(self) -> None:
        for gpu in range(GPUS):
            pid = self.node.start_load(gpu)
            if self._ours:
                output(*self.node.command("begin", "--id", str(gpu + 1), "--user", str(os.getuid()),
                                          "--gpus", str(gpu), "--pid", str(pid)))

    def _counters(self, pids: List[int]) -> Tuple[meter.Cpu, int, int]:
        truth = self.node.truth()
        lists = sum(n for name, n in truth["calls"].items() if "RunningProcesses" in name)
        return meter.cpu(pids), truth["total_calls"], lists

    def open_window(self, children: Dict[int, List[int]]) -> None:
        self._before = self._counters(meter.family(self._pid, children))

    def close_window(self, children: Dict[int, List[int]]) -> Cost:
        cpu_before, calls_before, lists_before = self._before
        time.sleep(max(cpu_before.at + WINDOW - time.monotonic(), 0))
        pids = meter.family(self._pid, children)
        cpu, calls, lists = self._counters(pids)
        gpu_minutes = GPUS * (cpu.at - cpu_before.at) / 60
        if calls == calls_before:
            raise RuntimeError("a monitor made no call: " + (self.node.folder / "log").read_text())
        return Cost((calls - calls_before) / gpu_minutes, (lists - lists_before) / gpu_minutes,
                    100 * meter.core_share(cpu_before, cpu), meter.memory(pids),
                    meter.libraries_outside(self.node.folder, pids))


Key = Tuple[str, str]  # whose monitor, and the node's load


def observe(monitors: Dict[Key, Monitor], since: float) -> Dict[Key, Cost]:
    time.sleep(max(since + SETTLE - time.monotonic(), 0))
    children = meter.children_by_parent()
    for monitor in monitors.values():
        monitor.open_window(children)
    time.sleep(WINDOW - 3)
    children = meter.children_by_parent()
    return {key: monitor.close_window(children) for key, monitor in monitors.items()}


def check_watching(node: Node) -> None:
    """A daemon that had lost its jobs would be cheap too."""
    jobs = node.ask("jobs", "--running")["jobs"]
    if len(jobs) != GPUS or any(job["coverage"] < 0.9 or not job["busy_seconds"] for job in jobs):
        raise RuntimeError("gputallyd did not measure its jobs: {}".format(jobs))


def call_figures(costs: Dict[Key, Cost]) -> List[Figure]:
    figures = []
    for load, share in ((IDLE, 0.5), (BUSY, 1.0)):
        name = "Driver calls per GPU-minute, " + load
        ours, theirs = costs["ours", load], costs.get(("condor", load))
        if theirs:
            figures.append(bounded(name, ours.calls, share * theirs.calls, "{:.1f}",
                                   "{:.1f}".format(theirs.calls)))
        else:
            figures.append(Figure(name, "{:.1f}".format(ours.calls), baseline="not run"))
        figures.append(bounded("Process lists among them", ours.lists, 4, "{:.1f}",
                               "{:.1f}".format(theirs.lists) if theirs else ""))
    return figures


def resource_figures(ours: Cost, theirs: Optional[Cost], case: str) -> List[Figure]:
    def mib(cost: Cost) -> str:
        return "{:.2f} MiB (RSS {:.1f})".format(cost.memory.pss / MIB, cost.memory.rss / MIB)

    return [bounded("CPU, " + case, ours.core_percent, MOST_CORE_PERCENT, "{:.3f}% of a core",
                    "{:.3f}%".format(theirs.core_percent) if theirs else ""),
            Figure("PSS, " + case, mib(ours), "at most {} MiB".format(MOST_PSS_MIB),
                   ours.memory.pss <= MOST_PSS_MIB * MIB, mib(theirs) if theirs else "")]


def measure(build: Path, scratch: Path, condor: Optional[Path]) -> Tuple[List[Figure], str]:
    programs: Dict[str, Optional[Path]] = {"condor": condor} if condor else {}
    programs["ours"] = None
    monitors: Dict[Key, Monitor] = {}
    with ExitStack() as stack:
        for who, program in programs.items():
            for load in (IDLE, BUSY):
                node = stack.enter_context(closing(Node(build, scratch / str(len(monitors)))))
                monitors[who, load] = Monitor(node, program)
        for who in programs:
            monitors[who, BUSY].begin_jobs()
        alone = observe(monitors, time.monotonic())

        crowd = stack.enter_context(subprocess.Popen(
            [str(build / "bench" / "bench-crowd"), str(CROWD)], stdin=subprocess.PIPE,
            stdout=subprocess.PIPE))
        if not crowd.stdout or crowd.stdout.readline() != b"ready\n":
            raise RuntimeError("cannot start {} processes".format(CROWD))
        crowded = observe(monitors, time.monotonic())
        check_watching(monitors["ours", BUSY].node)

    figures = call_figures(alone)
    for costs, company in ((alone, ""), (crowded, ", {:,} other processes".format(CROWD))):
        for load in (IDLE, BUSY):
            figures += resource_figures(costs["ours", load], costs.get(("condor", load)),
                                        load + company)
    return figures, "Libraries that gputallyd shared with other processes: {}.".format(
        ", ".join(sorted(alone["ours", BUSY].shared)))
