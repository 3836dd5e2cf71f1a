"""The steady cost of watching 8 AMD GPUs, on made-up trees of the kernel's files."""

# A real card's files ask its firmware, and will cost more than these plain ones. So will a node
# with many open files, since DRM clients are found by looking through them.

import time
from contextlib import closing
from pathlib import Path
from typing import List

import meter
from figures import MIB, Figure, bounded
from rig import GPUS, Node, from_tests, output
from watching import BUSY, IDLE, MOST_CORE_PERCENT, MOST_PSS_MIB, SETTLE, check_watching

amdnode = from_tests("amdnode")

WINDOW = 60


def cost(pid: int, load: str) -> List[Figure]:
    time.sleep(SETTLE)
    pids = meter.family(pid, meter.children_by_parent())
    before = meter.cpu(pids)
    time.sleep(WINDOW)
    share = meter.core_share(before, meter.cpu(pids))
    return [bounded("CPU on AMD, " + load, 100 * share, MOST_CORE_PERCENT, "{:.3f}% of a core"),
            bounded("PSS on AMD, " + load, meter.memory(pids).pss / MIB, MOST_PSS_MIB,
                    "{:.2f} MiB")]


def measure(build: Path, scratch: Path) -> List[Figure]:
    with amdnode.AmdNode() as trees, closing(Node(build, scratch / "amd", nvidia=False)) as node:
        cards = [trees.add() for _ in range(GPUS)]
        pid = node.start_daemon(*trees.prefix)
        found = cost(pid, IDLE)
        for number, card in enumerate(cards):
            process = trees.process()
            output(*node.command("begin", "--id", str(number), "--user", "root",
                                 "--gpus", card.uuid, "--pid", str(process.pid)))
            process.open_kfd().compute(card, 20 << 30)
            card.work(70)
        found += cost(pid, BUSY)
        check_watching(node)
    return found
