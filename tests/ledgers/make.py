"""Adds a node's ledger, a hub's and a policy journal to this folder, with their answers.

Run it once for each new format. It leaves those of formats that are here already:
    python3 tests/ledgers/make.py
"""

import json
import sqlite3
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "e2e"))

from harness import BOB, Job, wait_for  # noqa: E402
from hub_rig import Site  # noqa: E402
from releases import dump  # noqa: E402

POLICY = "[policy]\ninterval = 1s\nidle_warn = 1s\n"


def live(sim, daemon):
    """Some of everything that a ledger holds, and a job that is running at the end."""
    Job(daemon, sim, "running", "util=40,mem=3G,for=forever", gpus="2")
    jobs = [
        Job(daemon, sim, "1", "util=60,mem=8G,cpu=0.2,for=32s", gpus="0,1", on="0",
            more=["--name", "it's \"one\"", "--account", "lab", "--cpus", "4", "--cluster", "c"]),
        Job(daemon, sim, "2", "util=10,mem=1G,for=8s", user=BOB),
    ]
    sim.set(gpu=1, xid=31)
    sim.load("mem=2G,for=20s", gpu=1).wait()
    for job in reversed(jobs):
        job.finish()
    daemon.cli("run", "--gpus", 1, "--", *sim.load_argv("util=90,mem=5G,for=2s"), env=sim.env)
    wait_for(lambda: all(stay["final"] for stay in daemon.stays()))
    ended = [job["id"] for job in daemon.json("jobs", "--outsiders")["jobs"] if job["final"]]
    return {"jobs": [daemon.job(name) for name in ended], "running": daemon.job("running"),
            "gpus": daemon.json("report", "--by", "gpu")["rows"]}


def keep(path, kind, answers):
    version = sqlite3.connect(str(path)).execute("PRAGMA user_version").fetchone()[0]
    stem = HERE / "{}-{}".format(kind, version)
    if not stem.with_suffix(".sql").exists():
        stem.with_suffix(".sql").write_text(dump(path))
        stem.with_suffix(".json").write_text(json.dumps(answers) + "\n")


def main():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        site = Site(folder)
        try:
            sim, daemon = site.node(3, POLICY)
            hub = site.hub()
            answers = live(sim, daemon)
            log = daemon.json("policy", "log")
            on_hub = {"jobs": [hub.wait_for_job(job["id"]) for job in answers["jobs"]]}
            daemon.kill()
            hub.wait_for_node(daemon, "stale")
            on_hub["reports"] = [hub.json("report", "--by", by) for by in ("user", "gpu")]
        finally:
            site.close()
        daemon.edit_ledger("UPDATE ledger SET boot_id = 'an earlier boot'")
        keep(daemon.ledger, "format", answers)
        keep(hub.ledger, "hub-format", on_hub)
        keep(daemon.state / "policy.db", "journal-format", log)


main()
