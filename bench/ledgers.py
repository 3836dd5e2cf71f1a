"""A month of history: what it does to memory and disk, and how fast it is read."""

# Memory is bench-history's anonymous pages. A leak of the smallest block at each commit would show
# as 675 KiB in the last 15 days. The ledger's size leaves out its write-ahead log. Start-up lasts
# from exec until `status` shows every GPU, and must be short because the driver keeps only about 12
# s of samples. A query is timed as a whole command, with the ledger in the page cache.

import os
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import List, NamedTuple

from figures import MIB, Figure, bounded
from rig import GPUS, Node, output

DAYS = 30
MANY_JOBS = 100000
USUAL_JOBS = DAYS * GPUS * 6
KEPT_DAYS = 14  # the default of keep_minutes
RUNS = 21
HEAP_SLACK = 64 << 10  # its high-water mark moves with the mix of jobs


class Day(NamedTuple):
    memory: int
    ledger: int


def live_month(build: Path, node: Node, jobs: int, drain: str) -> List[Day]:
    uuids = [gpu["uuid"] for gpu in node.truth()["gpus"]]
    lines = output(build / "bench" / "bench-history", node.ledger, str(DAYS), str(jobs), drain,
                   *uuids).splitlines()
    return [Day(*map(int, line.split()[1:])) for line in lines]


def month_figures(days: List[Day], jobs: int) -> List[Figure]:
    def growth(first: int, last: int) -> float:
        return (days[last - 1].ledger - days[first - 1].ledger) / (last - first) / GPUS / 1024

    case = ", {:,} jobs".format(jobs)
    half, end = days[DAYS // 2 - 1].memory, days[-1].memory
    return [
        Figure("Memory of core and store on days 1, {} and {}".format(DAYS // 2, DAYS) + case,
               "{}, {} and {} KiB".format(days[0].memory >> 10, half >> 10, end >> 10),
               "at most {} KiB more in the second half".format(HEAP_SLACK >> 10),
               end - half <= HEAP_SLACK, simulated=False),
        Figure("Ledger after {} days".format(DAYS) + case,
               "{:.0f} MiB".format(days[-1].ledger / MIB), simulated=False),
        Figure("Its growth per GPU-day, up to day {} and after".format(KEPT_DAYS),
               "{:.0f} and {:.0f} KiB".format(growth(1, KEPT_DAYS), growth(KEPT_DAYS + 1, DAYS)),
               simulated=False),
    ]


def start_up_seconds(node: Node, cached: bool) -> float:
    node.close()
    with node.ledger.open("rb") as file:
        os.fsync(file.fileno())
        if cached:
            while file.read(MIB):
                pass
        else:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    began = time.perf_counter()
    node.start_daemon()
    return time.perf_counter() - began


def command_figure(node: Node, limit: int, *words: str) -> Figure:
    times = []
    for _ in range(RUNS):
        began = time.perf_counter()
        subprocess.check_call(node.command(*words), stdout=subprocess.DEVNULL)
        times.append(1000 * (time.perf_counter() - began))
    median = statistics.median(times)
    return Figure("`gputally {}`".format(" ".join(words)),
                  "{:.1f} ms (slowest {:.1f})".format(median, max(times)),
                  "at most {} ms".format(limit), median <= limit)


def reading_figures(node: Node) -> List[Figure]:
    figures = [bounded("Start-up on {:,} jobs, ledger {}in the page cache".format(MANY_JOBS, word),
                       start_up_seconds(node, not word), 2, "{:.2f} s") for word in ("not ", "")]
    jobs = sum(row["jobs"] for row in node.ask("report", "--by", "user")["rows"])
    if jobs != MANY_JOBS:
        raise RuntimeError("the ledger has {} jobs, not {}".format(jobs, MANY_JOBS))
    since = "{}d".format(DAYS)
    return figures + [command_figure(node, 20, "status"),
                      command_figure(node, 20, "job", str(MANY_JOBS // 2)),
                      command_figure(node, 300, "report", "--by", "user", "--since", since),
                      command_figure(node, 300, "report", "--by", "gpu", "--since", since)]


def measure(build: Path, scratch: Path) -> List[Figure]:
    with closing(Node(build, scratch / "usual")) as usual, \
            closing(Node(build, scratch / "many")) as many, ThreadPoolExecutor(2) as pool:
        usual_month = pool.submit(live_month, build, usual, USUAL_JOBS, "6s")
        many_month = pool.submit(live_month, build, many, MANY_JOBS, "1m")
        return (month_figures(usual_month.result(), USUAL_JOBS)
                + month_figures(many_month.result(), MANY_JOBS) + reading_figures(many))
