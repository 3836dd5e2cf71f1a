"""Puts a real daemon's answer to a pull into the seeds of the target `pull`. A hub refuses a page
whose columns are not its own, so run it whenever those or the answer's head change:
    python3 tests/fuzz/record_pull.py
"""

import json
import re
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "e2e"))

from harness import Job  # noqa: E402
from hub_rig import Site, pull  # noqa: E402

SEEDS = HERE / "seeds" / "pull"
PART = "\fanswer\n"


def real_answer():
    """Its head and its tables."""
    ask = dict(json.loads((SEEDS / "ask").read_text().split("\n", 1)[1]), forget=[])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        site = Site(folder)
        try:
            sim, node = site.node(1)
            job = Job(node, sim, "7", "util=60,mem=1G,for=2s")
            sim.set(gpu=0, xid=31)
            job.finish()
            head, _, tables = pull(node, json.dumps(ask))[1].splitlines()
        finally:
            site.close()
    return head, tables


def main():
    head, tables = real_answer()
    for seed in SEEDS.iterdir():
        query, found, _ = seed.read_text().partition(PART)
        rows = tables
        if seed.name == "huge-mean":
            rows = re.sub(r'"250:\d+', '"250:{}'.format(2**63 - 1), tables)
        if found:
            seed.write_text("{}{}{}\n{{}}\n{}\n".format(query, PART, head, rows))


main()
