"""What policy wins and what it breaks in a made-up month, and what a decision costs."""

import json
import subprocess
from pathlib import Path
from typing import Any, Callable, Dict, List, Tuple

from figures import Figure

Result = Dict[str, Any]

SEED = 1
DEMANDS = {"full": 100, "overloaded": 150}
WORKING = ("efficient", "partly_used", "abandoned", "kept_alive", "hung")
PLAIN, HIDDEN = ("never_used", "abandoned"), ("kept_alive", "hung")


def _sum(field: str, *kinds: str) -> Callable[[Result], int]:
    return lambda result: sum(result[field][kind] for kind in kinds)


ROWS: List[Tuple[str, Callable[[Result], Any]]] = [
    ("GPU-hours of work done", lambda r: r["worked_hours"]),
    ("GPU-hours won back", lambda r: r["won_hours"]),
    ("Of those, while another user waited", lambda r: r["won_while_waiting_hours"]),
    ("GPU-hours still wasted while another user waited", lambda r: r["wasted_while_waiting_hours"]),
    ("Mean wait, minutes", lambda r: round(r["mean_wait_minutes"])),
    ("95th percentile of waits, minutes", lambda r: r["p95_wait_minutes"]),
    ("Never-used and abandoned jobs stopped", _sum("stopped_rightly", *PLAIN)),
    ("Keep-alives and hangs stopped", _sum("stopped_rightly", *HIDDEN)),
    ("Keep-alives and hangs that lasted three hours", _sum("hidden_for_three_hours", *HIDDEN)),
    ("Of those, whose owner was told", _sum("told_of_waste", *HIDDEN)),
    ("Sparse servers told of low use", _sum("told_of_waste", "server")),
    ("Other working jobs told of it",
     _sum("told_of_waste", "efficient", "slow_loading", "cycling", "partly_used", "video")),
    ("Wrongly stopped: working", _sum("stopped_wrongly", *WORKING)),
    ("Wrongly stopped: cycling", _sum("stopped_wrongly", "cycling")),
    ("Wrongly stopped: video", _sum("stopped_wrongly", "video")),
    ("Wrongly stopped: sparse servers", _sum("stopped_wrongly", "server")),
    ("Wrongly stopped: unknown", _sum("stopped_wrongly", "unknown")),
    ("Wrongly stopped: slow-loading", _sum("stopped_wrongly", "slow_loading")),
]


def _run(program: Path, *arguments: object) -> List[Result]:
    output = subprocess.run([str(program), *map(str, arguments)], stdout=subprocess.PIPE,
                            check=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def _table(name: str, results: List[Result]) -> str:
    lines = ["| A month, {} ({:,} jobs) | No policy | Two-hour timeout | gputally | Strict | "
             "Strict, but not for servers |".format(name, results[0]["jobs"]), "|---" * 6 + "|"]
    for title, value in ROWS:
        lines.append("| {} | {} |".format(title, " | ".join("{:,}".format(value(r))
                                                            for r in results)))
    return "\n".join(lines)


def _judge(name: str, none: Result, timeout: Result, ours: Result) -> List[Figure]:
    wrong = sum(count for kind, count in ours["stopped_wrongly"].items() if kind != "slow_loading")
    share = ours["won_while_waiting_hours"] / timeout["won_while_waiting_hours"]
    before, plain, after = (r["wasted_while_waiting_hours"] for r in (none, timeout, ours))
    return [
        Figure("Jobs at work, or unknown, stopped, {}".format(name), str(wrong), "none",
               wrong == 0, simulated=False),
        Figure("Won back while others wait, of what a timeout wins, {}".format(name),
               "{:.0%}".format(share), "at least 90%", share >= 0.9, simulated=False),
        Figure("Fall in hours wasted while others wait, of a timeout's, {}".format(name),
               "{:.0%}".format((before - after) / (before - plain)), simulated=False),
    ]


def measure(build: Path, scratch: Path) -> Tuple[List[Figure], str]:
    cost, = _run(build / "bench" / "bench-policy-scale", scratch)
    found = [
        Figure("One decision over 10,000 running and 100,000 pending jobs",
               "{:.0f} ms".format(cost["decision_ms"]), "at most 200 ms",
               cost["decision_ms"] <= 200, simulated=False),
        Figure("A whole round at that size, with its journal", "{} ms".format(cost["round_ms"]),
               simulated=False),
    ]
    tables = []
    for name, demand in DEMANDS.items():
        results = _run(build / "bench" / "bench-policy-month", SEED, demand)
        found += _judge(name, *results[:3])
        tables.append(_table(name, results))
    return found, "\n" + "\n\n".join(tables)
