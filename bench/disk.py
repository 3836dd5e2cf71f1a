"""A node whose syncs hang for a minute, while a lease waits for one."""

import struct
import subprocess
import time
from contextlib import closing
from pathlib import Path
from typing import List

from figures import Figure, bounded
from rig import Node, output

HANG = 60
HUNG_SYNC = 4  # as in tests/faults/inject.c


def _set_fault(plan: Path, fault: int) -> None:
    with plan.open("r+b") as file:
        file.write(struct.pack("q", fault))


def _gaps(node: Node) -> float:
    return sum(float(row["gap_seconds"]) for row in node.ask("report", "--by", "gpu")["rows"])


def measure(build: Path, scratch: Path) -> List[Figure]:
    with closing(Node(build, scratch / "disk")) as node:
        plan = node.folder / "plan"
        plan.write_bytes(bytes(4096))
        node.start_daemon("env", "LD_PRELOAD={}".format(node.folder / "lib" / "libfaults.so"),
                          "FAULTS_PLAN={}".format(plan), "FAULTS_VICTIM=1")
        before, seconds = _gaps(node), []
        _set_fault(plan, HUNG_SYNC)
        with subprocess.Popen(node.command("run", "--gpus", "1", "--quiet", "--", "true")) as run:
            until = time.monotonic() + HANG
            while time.monotonic() < until:
                start = time.monotonic()
                output(*node.command("status"))
                seconds.append(time.monotonic() - start)
                time.sleep(0.25)
            waited = run.poll() is None
            _set_fault(plan, 0)
        if not waited or run.returncode:
            raise RuntimeError("the lease did not wait for the disk, or was not granted after it")
        return [bounded("`gputally status` while syncs hang for 60 s, the slowest",
                        1000 * max(seconds), 100, "{:.1f} ms"),
                bounded("Gaps on all GPUs meanwhile", _gaps(node) - before, 0, "{:.1f} s")]
