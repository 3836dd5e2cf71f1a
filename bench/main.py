"""Runs the parts that bench/run names, and prints their table."""

import importlib
import os
import signal
import sys
import tempfile
from pathlib import Path
from typing import List, Optional

import churn
import cost
import disk
import figures
import leases
import ledgers
import policy
import watching


def main(build: Path, condor: Optional[Path], parts: List[str]) -> int:
    found: List[figures.Figure] = []
    notes = ["Machine: {}; load average {:.1f} before the run.".format(figures.machine(),
                                                                       os.getloadavg()[0])]
    # Under /tmp, as a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="gputally.", dir="/tmp") as scratch:
        if "watching" in parts:
            print("watching simulated nodes, for 4.5 minutes", file=sys.stderr)
            found, note = watching.measure(build, Path(scratch), condor)
            notes.append(note)
        if "cost" in parts and condor:
            print("watching through NVIDIA's library, for 2.5 minutes", file=sys.stderr)
            found += cost.measure(build, Path(scratch), condor)
        if "ledgers" in parts:
            print("living through two months", file=sys.stderr)
            found += ledgers.measure(build, Path(scratch))
        if "leases" in parts:
            found += leases.measure(build, Path(scratch))
        if "disk" in parts:
            found += disk.measure(build, Path(scratch))
        if "churn" in parts:
            print("running 12,000 short jobs, for about 5 minutes", file=sys.stderr)
            found += churn.measure(build, Path(scratch))
        if "policy" in parts:
            more, note = policy.measure(build, Path(scratch))
            found += more
            notes.append(note)
        # These need pytest, which the other parts do not.
        if "arrays" in parts:
            found += importlib.import_module("arrays").measure(build, Path(scratch))
        if "amd" in parts:
            found += importlib.import_module("amd").measure(build, Path(scratch))
        if "reports" in parts:
            print("making a month and a year of a million jobs, for about 15 minutes",
                  file=sys.stderr)
            more, note = importlib.import_module("reports").measure(build, Path(scratch))
            found += more
            notes.append(note)
        if "hub" in parts:
            print("running a hub on each store, for about 20 minutes", file=sys.stderr)
            more, note = importlib.import_module("hub").measure(build, Path(scratch))
            found += more
            notes.append(note)
    print(figures.table(found), "", *notes, sep="\n")
    return int(any(figure.met is False for figure in found))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2] else None, sys.argv[3:]))
