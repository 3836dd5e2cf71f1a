"""A hub over 1,000 simulated nodes, with a million jobs behind it, on each store."""

# A round lasts at least the 4 s for which a silent node is waited for. A query's own process is not
# counted in the hub's CPU and memory. The history has no minutes, phases or jobs on several nodes,
# so a real one takes more room. Growth with minutes is measured on a few nodes, and overstates a
# large site's, where jobs share rows by user.

import os
import pwd
import shutil
import signal
import sqlite3
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, List, Optional, Tuple

import meter
from figures import MIB, Figure, bounded
from rig import GPUS, Node, Word, from_tests, output

wire = from_tests("wire")
rig = from_tests("hub_rig")

NODES, SILENT, DAYS, JOBS = 1000, 10, 30, 1000000
FEW_NODES = 4
INTERVAL = 15
WATCHED = 120  # seconds: whole minutes, as nodes store once in each
RUNS = 7


def real_state(build: Path, scratch: Path) -> Path:
    """What a real daemon with a job on each GPU tells a hub."""
    with closing(Node(build, scratch / "model")) as node:
        node.start_daemon()
        for gpu in range(GPUS):
            output(*node.command("begin", "--id", str(gpu), "--user", "nobody", "--gpus", str(gpu),
                                 "--account", "group00", "--cluster", "bench",
                                 "--pid", str(node.start_load(gpu))))
        while not all(gpu["utilization"] for gpu in node.ask("status")["gpus"]):
            time.sleep(0.5)
        answer = wire.exchange(str(node.folder / "socket"), wire.message("/api/v1/pull", {
            "purpose": "gputally pull 2", "nonce": "", "ledger": "", "bookmark": "", "size": 0,
            "interval_us": 0, "forget": []}))
    (scratch / "live.json").write_bytes(answer.partition(b"\r\n\r\n")[2].splitlines()[1])
    return scratch / "live.json"


def start(stack: ExitStack, log: Path, *argv: Word) -> "subprocess.Popen[bytes]":
    with log.open("ab") as errors:
        process = subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=errors)
    stack.callback(process.wait)
    stack.callback(process.terminate)
    return process


def start_fleet(stack: ExitStack, build: Path, live: Path, munge: Any, nodes: int, silent: int,
                age: str) -> str:
    """Returns the list of its addresses."""
    port = rig.free_port()
    fleet = start(stack, live.with_name("fleet.log"), build / "bench" / "bench-fleet", live,
                  str(nodes), str(silent), age, str(port), munge.socket)
    if not fleet.stdout or fleet.stdout.readline() != b"ready\n":
        raise RuntimeError(live.with_name("fleet.log").read_text())
    return ", ".join("127.1.{}.[1-{}]:{}".format(first // 250, min(250, nodes - first), port)
                     for first in range(0, nodes, 250))


class Hub:
    def __init__(self, build: Path, state: Path, nodes: str, munge: Any, database: str) -> None:
        state.mkdir(exist_ok=True)
        self.build, self.state, self.socket = build, state, str(state / "socket")
        self.config = state / "gputally.conf"
        self.config.write_text(
            "[hub]\nnodes = {}\ndatabase = {}\n{}".format(nodes, database, munge.config))
        self.options: List[Word] = ["--config", self.config, "--state-dir", state]
        # For another user to run.
        shutil.copy(str(build / "bin" / "gputally"), str(state))
        for path in state, state / "gputally", self.config:
            path.chmod(0o755)

    def launch(self, stack: ExitStack) -> int:
        return start(stack, self.state / "log", self.build / "bin" / "gputally-hub", *self.options,
                     "--socket", self.socket, "--listen", "off").pid

    def start(self, stack: ExitStack) -> int:
        pid = self.launch(stack)
        self.next_round(None)
        return pid

    def get(self, target: str) -> Any:
        status, answer = wire.request(self.socket, "/api/v1/" + target)
        if status != 200:
            raise RuntimeError(answer)
        return answer

    def next_round(self, last: Optional[str], pause: float = 2) -> Any:
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            time.sleep(pause)
            found = self.get("health")["round"] if os.path.exists(self.socket) else None
            if found and found["time"] != last:
                return found
        raise RuntimeError("no round has ended: " + (self.state / "log").read_text())

    def time_of(self, case: str, limit: Optional[int], *words: str,
                uid: Optional[int] = None) -> Figure:
        times = []
        for _ in range(RUNS):
            began = time.perf_counter()
            subprocess.check_call([str(self.state / "gputally"), "--config", str(self.config),
                                   "--hub", self.socket, *words], stdout=subprocess.DEVNULL,
                                  stderr=subprocess.DEVNULL, preexec_fn=rig.as_user(uid))
            times.append(1000 * (time.perf_counter() - began))
        median = statistics.median(times)
        return Figure("`gputally {}`{}".format(" ".join(words), case),
                      "{:.0f} ms (slowest {:.0f})".format(median, max(times)),
                      "at most {} ms".format(limit) if limit else "",
                      median <= limit if limit else None)


def steady_figures(hub: Hub, pid: int, case: str) -> List[Figure]:
    latest = hub.next_round(hub.next_round(None)["time"])
    pids = meter.family(pid, meter.children_by_parent())
    before, rounds, memory = meter.cpu(pids), [], 0
    while time.monotonic() < before.at + WATCHED - 5:
        latest = hub.next_round(latest["time"], INTERVAL)
        rounds.append(latest["seconds"])
        memory = max(memory, meter.memory(pids).pss)
    share = meter.core_share(before, meter.cpu(pids))
    states = [node["state"] for node in hub.get("health")["nodes"]]
    jobs = sum(row["jobs"] for row in hub.get("report?by=user")["rows"])
    if states.count("stale") != SILENT or len(states) != NODES or jobs < JOBS:
        raise RuntimeError("{} nodes are stale; {} jobs".format(states.count("stale"), jobs))
    since = "{}d".format(DAYS)
    return [
        bounded("Longest round" + case, max(rounds), 5, "{:.2f} s"),
        bounded("The hub's CPU, of a core" + case, share, 0.15, "{:.1%}"),
        bounded("The hub's memory (PSS)" + case, memory / MIB, 150, "{:.0f} MiB"),
        hub.time_of(case, 200, "status"),
        hub.time_of(case, 200, "status", "--json"),
        *(hub.time_of(case, 1000, "report", "--by", by, "--since", since)
          for by in ("user", "account", "node", "gpu")),
        hub.time_of(case, 1000, "report", "--by", "gpu", "--since", since, "--json"),
        hub.time_of(case, None, "job", str(JOBS // 2)),
        hub.time_of(case, None, "jobs", "--user", "user007"),
        hub.time_of(case, None, "jobs", "--verdict", "stalled"),
        *(hub.time_of(case, 1000, "jobs", "--all", *words.split())
          for words in ("--idle 30m", "--idle 5m", "--account none")),
    ]


def private_figures(hub: Hub, pid: int, case: str) -> List[Figure]:
    """Whoever runs the hub is an admin, so it takes root to be someone else."""
    if os.geteuid() != 0:
        return [Figure("`gputally status` on a private site" + case, "not measured: needs root")]
    last = hub.get("health")["round"]["time"]
    hub.config.write_text(hub.config.read_text() + "[privacy]\nprivate = yes\n")
    os.kill(pid, signal.SIGHUP)
    hub.next_round(last)
    if not hub.get("summary")["private"]:
        raise RuntimeError("the hub has not become private")
    return [hub.time_of(" on a private site, by a user" + case, 200, *words.split(),
                        uid=pwd.getpwnam("nobody").pw_uid) for words in ("status", "status --json")]


def size_of(hub: Hub, postgres: Any, database: str) -> int:
    if database == "sqlite":
        # Not the file's size: some pages may still be in its log.
        with closing(sqlite3.connect(str(hub.state / "books" / "hub.db"))) as books:
            return int(books.execute("SELECT page_count * page_size "
                                     "FROM pragma_page_count, pragma_page_size").fetchone()[0])
    return int(postgres.sql(database, "SELECT sum(pg_total_relation_size(relid)) "
                                      "FROM pg_stat_user_tables WHERE schemaname = 'public'")[0][0])


def day_of_minutes(hub: Hub, postgres: Any, database: str) -> float:
    """Bytes for a GPU-day while its minutes are kept."""
    with ExitStack() as stack:
        hub.start(stack)
        while sum(row["elapsed_seconds"] for row in hub.get("report?by=gpu")["rows"]) < (
                FEW_NODES * GPUS * 86000):
            time.sleep(1)
        hub.next_round(hub.next_round(None)["time"])
    return size_of(hub, postgres, database) / (FEW_NODES * GPUS)


def start_archive(stack: ExitStack, build: Path, archive: Path) -> "subprocess.Popen[bytes]":
    """$BENCH_ARCHIVE may name a file that bench-archive has made within the day."""
    made = os.environ.get("BENCH_ARCHIVE")
    log = archive.parents[2] / "archive.log"
    archive.parent.mkdir(parents=True)
    if made:
        return start(stack, log, "cp", made, archive)
    return start(stack, log, build / "bench" / "bench-archive", archive, str(NODES), str(DAYS),
                 str(JOBS))


def measure(build: Path, scratch: Path) -> Tuple[List[Figure], str]:
    found: List[Figure] = []
    scratch.chmod(0o755)
    state = scratch / "hub"
    with ExitStack() as stack:
        # What is not timed is done while the history is made.
        archiver = start_archive(stack, build, state / "books" / "hub.db")
        live = real_state(build, scratch)
        munge = rig.Munge(scratch / "munge")
        stack.callback(munge.stop)
        postgres = rig.Postgres(scratch / "pg", ["max_wal_size=4GB"])
        stack.callback(postgres.stop)
        databases = {"SQLite": "sqlite", "PostgreSQL": postgres.new_database()}
        fresh = {}
        with ExitStack() as running:
            few = start_fleet(running, build, live, munge, FEW_NODES, 0, "1d")
            for name, small in ("SQLite", "sqlite"), ("PostgreSQL", postgres.new_database()):
                fresh[name] = day_of_minutes(Hub(build, scratch / name, few, munge, small),
                                             postgres, small)
        if archiver.wait() != 0:
            raise RuntimeError((scratch / "archive.log").read_text())
        print("moving the history to PostgreSQL", file=sys.stderr)
        began = time.monotonic()
        output(build / "bin" / "gputally-hub", "move",
               *Hub(build, state, "", munge, databases["PostgreSQL"]).options)
        found.append(Figure("`gputally-hub move`", "{:.0f} s".format(time.monotonic() - began),
                            simulated=False))
        # As the server soon would, in the middle of a figure.
        postgres.sql(databases["PostgreSQL"], "VACUUM")
        postgres.sql(databases["PostgreSQL"], "CHECKPOINT")
        for name, database in databases.items():
            lasting = size_of(Hub(build, state, "", munge, database), postgres, database)
            found.append(Figure("Growth per GPU-day, while minutes are kept and after, " + name,
                                "{:.0f} and {:.1f} KiB".format(
                                    fresh[name] / 1024, lasting / (NODES * GPUS * DAYS) / 1024),
                                simulated=False))
        many = start_fleet(stack, build, live, munge, NODES, SILENT, "1m")
        for name, database in databases.items():
            print("watching the hub on", name, file=sys.stderr)
            hub = Hub(build, state, many, munge, database)
            with ExitStack() as running:
                pid = hub.start(running)
                found += steady_figures(hub, pid, ", " + name)
                found += private_figures(hub, pid, ", " + name)
    return found, "Hub: {:,} nodes of {} GPUs, {} of them silent, and {:,} jobs in {} days.".format(
        NODES, GPUS, SILENT, JOBS, DAYS)
