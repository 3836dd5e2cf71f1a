"""Records a small cluster of the real programs of an earlier release, for test_upgrade.py: its
books, their answers, and what its hub and its nodes say to a later release. Run it as root:
    python3 tests/ledgers/record.py
"""

import json
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import releases  # noqa: E402
import wire  # noqa: E402
from harness import ALICE, BOB, Job, run, wait_for  # noqa: E402
from hub_rig import HUB_UID, Impostor, Postgres, Site  # noqa: E402

SOURCE = releases.old_source()
POLICY = "[policy]\ninterval = 1s\nidle_warn = 1s\n"


def old(daemon):
    return releases.install(daemon, SOURCE / "build" / "bin").start()


def keep(name, text):
    releases.RECORDED.mkdir(exist_ok=True)
    (releases.RECORDED / name).write_text(text)


def live(nodes):
    """A job on both nodes, one that ends idle, and one that never works."""
    (sim1, n1), (sim2, n2) = nodes
    both = ["--cluster", "c", "--account", "lab"]
    jobs = [Job(n1, sim1, "both", "util=60,mem=8G,for=8s", more=both),
            Job(n2, sim2, "both", "util=30,mem=8G,for=8s", more=both),
            Job(n1, sim1, "ends-idle", "util=80,mem=2G,for=2s", "mem=2G,for=12s", gpus="1",
                user=BOB, more=["--account", "other"]),
            Job(n2, sim2, "unused", "mem=1G,for=14s", gpus="1")]
    for job in jobs:
        job.finish()


def answers_of_hub(hub):
    return {"jobs": [hub.job(name) for name in ("both", "ends-idle", "unused")],
            "idle": [job["id"] for job in hub.json("jobs", "--all", "--idle", "5s")["jobs"]],
            "reports": [hub.json("report", "--by", by) for by in ("user", "account", "gpu")],
            "examples": [[sql, hub.sql(sql)]
                         for sql in releases.sql_examples(SOURCE / "docs/ledger.md")]}


def record_books(site, postgres):
    nodes = [site.node(2, POLICY, start=False) for _ in range(2)]
    for _, daemon in nodes:
        old(daemon).ready()
    hubs = {"hub": old(site.hub(start=False)),
            "hub-postgresql": old(site.hub(start=False, postgres=postgres))}
    live(nodes)
    answers = {}
    for name, hub in hubs.items():
        for job in "both", "ends-idle", "unused":
            hub.wait_for_job(job, lambda job: job["final"] and (
                job["id"] != "both" or len(job["node_names"]) == 2))
        hub.stop()
        hub.configure([])
        answers[name] = answers_of_hub(hub.start())
        hub.stop()

    sim, n1 = nodes[0]
    Job(n1, sim, "unpulled", "util=50,mem=1G,for=2s").finish()
    answers["n1"] = {"jobs": [n1.job(name) for name in ("both", "ends-idle", "unpulled")],
                     "log": n1.json("policy", "log")}
    for _, daemon in nodes:
        daemon.kill()
        daemon.edit_ledger("UPDATE ledger SET boot_id = 'an earlier boot'")
        keep(daemon.folder.name + ".sql", releases.dump(daemon.ledger))
    keep("journal.sql", releases.dump(n1.state / "policy.db"))
    keep("hub.sql", releases.dump(hubs["hub"].ledger))
    lines = run([postgres.bin / "pg_dump", "--inserts", "--no-owner",
                 hubs["hub-postgresql"].database], check=True).stdout.splitlines(True)
    keep("hub-postgresql.sql", "".join(line for line in lines
                                       if line.strip() and not line.startswith(("--", "\\"))))
    keep("answers.json", json.dumps(answers) + "\n")


def first_ask(site, start, **options):
    asks = []
    with Impostor(lambda ask: asks.append(ask) or "") as node:
        hub = start(site.hub([node], start=False, **options))
        wait_for(lambda: asks, "an ask")
        hub.stop()
        node.shutdown()
    return asks[0]


def refusal(site, munge):
    """What an old node says to a hub of this tree."""
    _, node = site.node(1, munge=munge, start=False)
    host, port = old(node).address.split(":")
    ask = first_ask(site, lambda hub: hub.start(), munge=munge)
    return wire.exchange((host, int(port)), wire.pull_message(ask)).decode()


def record_wire(site):
    sealed = first_ask(site, old, munge=True, settings="user = " + ALICE)
    said = {"ask": first_ask(site, old), "sealed_ask": site.munge.open(sealed),
            "refusal": refusal(site, False), "sealed_refusal": refusal(site, True)}
    assert str(HUB_UID) in said["sealed_refusal"], "it must be run as root"
    keep("wire.json", json.dumps(said, indent=1) + "\n")


def main():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        site, postgres = Site(folder), Postgres(Path(folder) / "pg")
        try:
            record_books(site, postgres)
            record_wire(site)
        finally:
            site.close()
            postgres.stop()


main()
