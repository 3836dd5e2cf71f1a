"""Reports on a hub with a million jobs behind it, in a month and in a year, on each store."""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import Any, List, NamedTuple, Optional, Tuple

from figures import Figure
from hub import Hub, rig, start
from rig import GPUS, from_tests, output

JOBS = int(os.environ.get("BENCH_JOBS", 1000000))
# Far from UTC, so that each local day is cut from many hours. Its clocks change twice a year.
ZONE = "PST8PDT,M3.2.0,M11.1.0"
ARRAY, TASKS = "99999999", min(JOBS, 10000)  # as in archive.c
PRICES = "[prices]\ngpu_hour = 1.50\n[prices model H100]\ngpu_hour = 4.00\n"


class History(NamedTuple):
    days: int
    nodes: int
    limits: List[Tuple[str, Optional[int]]]  # for each grouping, in milliseconds


HISTORIES = [
    History(30, max(JOBS // 1000, 1), [
        ("account,model", 1000), ("day,partition", 1000), ("user", 1000), ("node", 1000),
        ("gpu", 1000), ("day,user", None), ("node,account", None)]),
    History(365, max(JOBS // 10000, 1), [("month", 2000), ("month,account", None),
                                         ("month,user", None)]),
]


def time_array(hub: Hub, case: str) -> List[Figure]:
    array = hub.get("arrays/" + ARRAY)
    if array["tasks"] != TASKS or not array["findings"] or not array["cost"]:
        raise RuntimeError("the array is not whole: {}".format(array))
    return [hub.time_of(" of {:,} tasks{}".format(TASKS, case), 1000, "job", "--array", ARRAY),
            hub.time_of(case, None, "job", ARRAY + "_7"),
            hub.time_of(case, None, "jobs", "--array", ARRAY, "--sort", "idle"),
            hub.time_of(case, None, "jobs", "--all", "--since", "1d", "--sort", "cost"),
            hub.time_of(case, None, "jobs", "--all", "--sort", "idle"),
            hub.time_of(case, None, "jobs", "--all", "--name", "none")]


def time_reports(hub: Hub, history: History, case: str) -> List[Figure]:
    hub.config.write_text(hub.config.read_text() + PRICES)
    with ExitStack() as running:
        hub.launch(running)
        from_tests("harness").wait_for(lambda: os.path.exists(hub.socket), "the hub")
        total = hub.get("report?by=account")["total"]
        if total["jobs"] < JOBS - history.nodes * GPUS or not total["findings"]:
            raise RuntimeError("the history is not whole: {}".format(total))
        found = [hub.time_of(case, limit, "report", "--by", by, "--since",
                             "{}d".format(history.days)) for by, limit in history.limits]
        found += time_array(hub, case) if history is HISTORIES[0] else []
    return found


def measure_history(build: Path, state: Path, history: History, munge: Any,
                    postgres: Any) -> List[Figure]:
    database = postgres.new_database()
    output(build / "bin" / "gputally-hub", "move", *Hub(build, state, "", munge, database).options)
    # As the server soon would, in the middle of a figure.
    postgres.sql(database, "VACUUM")
    postgres.sql(database, "CHECKPOINT")
    # A hub with no node has no round to wait for, so it gets one that is down.
    down = "127.0.0.1:{}".format(rig.free_port())
    return [figure for name, where in (("SQLite", "sqlite"), ("PostgreSQL", database))
            for figure in time_reports(Hub(build, state, down, munge, where), history,
                                       ", " + name)]


def measure(build: Path, scratch: Path) -> Tuple[List[Figure], str]:
    found: List[Figure] = []
    states = [scratch / "{}d".format(history.days) for history in HISTORIES]
    os.environ["TZ"] = ZONE
    scratch.chmod(0o755)
    with ExitStack() as stack:
        archivers = []
        for state, history in zip(states, HISTORIES):
            (state / "books").mkdir(parents=True)
            archivers.append(start(stack, scratch / "archive.log",
                                   build / "bench" / "bench-archive",
                                   state / "books" / "hub.db", str(history.nodes),
                                   str(history.days), str(JOBS)))
        if any(archiver.wait() != 0 for archiver in archivers):
            raise RuntimeError((scratch / "archive.log").read_text())
        munge = rig.Munge(scratch / "reports-munge")
        stack.callback(munge.stop)
        for state, history in zip(states, HISTORIES):
            postgres = rig.Postgres(state / "pg", ["max_wal_size=2GB"])
            try:
                found += measure_history(build, state, history, munge, postgres)
            finally:
                postgres.stop()
            shutil.rmtree(str(state))
    return found, "Reports: {:,} jobs in the zone {}, on {}.".format(JOBS, ZONE, " and on ".join(
        "{:,} nodes in {} days".format(history.nodes, history.days) for history in HISTORIES))
