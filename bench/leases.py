"""How long a lease takes to get, and to pass from one holder to the next."""

# Each figure includes the fresh look at the devices and the wait for the disk. A real driver adds a
# memory call and a process list for each GPU that is not held.

import statistics
import subprocess
import time
from pathlib import Path
from typing import List

from figures import Figure
from rig import GPUS, Node

RUNS = 41
NOW = "date +%s.%N"


def _figure(name: str, seconds: List[float], limit_ms: int) -> Figure:
    median = 1000 * statistics.median(seconds)
    return Figure(name, "{:.1f} ms (slowest {:.1f})".format(median, 1000 * max(seconds)),
                  "at most {} ms".format(limit_ms), median <= limit_ms)


def _round_trip(node: Node) -> float:
    start = time.monotonic()
    subprocess.run(node.command("run", "--gpus", "1", "--", "true"), stderr=subprocess.DEVNULL,
                   check=True)
    return time.monotonic() - start


def _handover(node: Node, killed: bool) -> float:
    """From the last act of the holder's command to the first of the waiter's."""
    run = node.command("run", "--gpus", str(GPUS), "--quiet", "--", "sh", "-c")
    ending = "; kill -9 $PPID" if killed else ""
    with subprocess.Popen([*run, "echo; read go; " + NOW + ending], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as holder:
        assert holder.stdout
        holder.stdout.readline()
        with subprocess.Popen([*run, NOW], stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE) as waiter:
            assert waiter.stderr
            if b"waiting" not in waiter.stderr.readline():
                raise RuntimeError("the second command did not have to wait")
            released = float(holder.communicate(b"\n")[0])
            return float(waiter.communicate()[0]) - released


def measure(build: Path, scratch: Path) -> List[Figure]:
    node = Node(build, scratch / "leases")
    try:
        node.start_daemon()
        return [
            _figure("`gputally run --gpus 1 -- true`",
                    [_round_trip(node) for _ in range(RUNS)], 50),
            _figure("From a release to the waiter's start",
                    [_handover(node, False) for _ in range(RUNS)], 100),
            _figure("The same, when the holder's `run` is killed",
                    [_handover(node, True) for _ in range(RUNS)], 100),
        ]
    finally:
        node.close()
