"""The hub over real nodes, on each store."""

import contextlib
import json
import os
import random
import shutil
import signal
import sqlite3

import pytest

from harness import ALICE, BOB, Job, run, wait_for
from hub_rig import GPUTALLY_HUB, HUB_UID, Postgres, free_port
from mounts import Mounts
from parts import REPO
from simnode import BUILD

GROUPINGS = "user", "account", "node", "gpu"


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.xdist_group("pg"))])
def store(request):
    """Options for site.hub()."""
    return {"postgres": request.getfixturevalue("postgres")} if request.param == "postgres" else {}


def by(name, rows):
    return {row[name]: row for row in rows}


def test_the_hub_gives_each_nodes_answers(site, store):
    (sim1, n1), (sim2, n2) = site.node(munge=True), site.node(munge=True)
    hub = site.hub(munge=True, **store)
    jobs = [Job(n1, sim1, "busy", "util=80,mem=4G,for=3s", more=["--account", "lab"]),
            Job(n2, sim2, "idle", "mem=1G,for=3s", gpus="0,1", user=BOB)]
    held = wait_for(lambda: [gpu for gpu in hub.json("status")["gpus"] if gpu["jobs"] == ["idle"]])
    assert [(gpu["node"], gpu["state"]) for gpu in held] == [("n2", "held")] * 2

    for job in jobs:
        own = job.finish()
        seen = hub.wait_for_job(job.id)
        assert seen.pop("key") != own.pop("key")
        assert seen == own
    assert hub.get("/api/v1/jobs/idle?key={}".format(held[0]["tenants"][0]["key"]))[0] == 200
    assert hub.get("/api/v1/jobs/busy?key={}".format(held[0]["tenants"][0]["key"]))[0] == 404
    rows = hub.json("report", "--by", "user")["rows"]
    assert rows == [row for node in (n2, n1) for row in node.json("report", "--by", "user")["rows"]]
    assert [row["user"] for row in rows] == [BOB, ALICE]
    assert set(by("account", hub.json("report", "--by", "account")["rows"])) == {"lab", None}
    assert {row["node"]: row["gpus"] for row in hub.json("report", "--by", "node")["rows"]} == {
        "n1": 2, "n2": 2}
    manual = (REPO / "docs/reference/ledger.md").read_text().split("```sql")[1].split("```")[0]
    accounts, worst = (hub.sql(query) for query in manual.split(";")[:2])
    assert [row[0] for row in accounts] == ["", "lab"] and worst[0][:3] == ("idle", BOB, "1")
    history = hub.get("/api/v1/history?since=10m")[1]["rows"]
    assert sum(row["allocated_seconds"] for row in history) == pytest.approx(
        sum(row["allocated_seconds"] for row in rows))


@pytest.mark.xdist_group("pg-stores")
@pytest.mark.parametrize("name", ["arrays", "copying", "job_series", "mishaps", "reports",
                                  "searching", "windows"])
def test_the_stores_own_tests_pass_on_postgresql(postgres, name):
    done = run([BUILD / "tests" / ("test_" + name)],
               {"GPUTALLY_TEST_DATABASE": postgres.new_database(), "GPUTALLY_SEEDS": "1"},
               timeout=600)
    assert done.returncode == 0 and "PASSED" in done.stderr, done.stdout + done.stderr


def totals(*daemons, groupings=GROUPINGS, node=None):
    """Every sum in every report, in millionths."""
    sums = {}
    for daemon in daemons:
        for grouping in groupings:
            done = daemon.cli("report", "--by", grouping, "--json", check=False)
            if done.returncode != 0:
                return None
            for row in json.loads(done.stdout)["rows"]:
                for field, value in row.items():
                    if field.endswith(("_seconds", "_joules", "jobs")) and (
                            node in (None, row.get("node"))):
                        key = row["uuid" if grouping == "gpu" else grouping], field
                        sums[key] = sums.get(key, 0) + round((value or 0) * 1e6)
    return sums


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_totals_are_exact_after_kills_and_a_cut(site, folder, engine):
    chance = random.Random(engine)
    with contextlib.ExitStack() as stack:
        server = Postgres(folder / "pg") if engine == "postgres" else None
        if server:
            stack.callback(server.stop)
        pairs = [site.node(munge=True), site.node(munge=True)]
        hub = site.hub(munge=True, postgres=server, interval="100ms")
        stack.callback(hub.stop)
        cut = pairs[1][1]

        def kill_collector():
            for pid in run(["pgrep", "-x", "-P", hub.process.pid, "gputally-pull"]).stdout.split():
                os.kill(int(pid), signal.SIGKILL)

        def restart(victim):
            victim.kill()
            victim.start()

        mishaps = [lambda: restart(hub), lambda: restart(pairs[0][1]), kill_collector]
        mishaps += [lambda: restart(server)] if server else []
        for turn in range(12):
            if turn == 4:
                cut.process.send_signal(signal.SIGSTOP)
                hub.wait_for_node(cut, "stale", "no answer within")
            if turn == 8:
                cut.process.send_signal(signal.SIGCONT)
            jobs = [Job(daemon, sim, "j{}-{}".format(turn, number),
                        "util=70,mem=1G,for={}ms".format(chance.randrange(20, 400)),
                        gpus=chance.randrange(2), user=chance.choice([ALICE, BOB]))
                    for number, (sim, daemon) in enumerate(pairs[:1] if 4 <= turn < 8 else pairs)]
            jobs[-1].finish()
            mishaps[turn % len(mishaps)]()
            for job in jobs[:-1]:
                job.finish()
        # The devices' time goes on, so each pair of reports is taken close together.
        for name, node in zip(["n1", "n2"], site.nodes):
            for only in ["node"], ["gpu"]:
                wait_for(lambda: totals(hub, groupings=only, node=name) ==
                         totals(node, groupings=only), "the hub's totals to be those of " + name)
        only = "user", "account"
        wait_for(lambda: totals(hub, groupings=only) == totals(*site.nodes, groupings=only),
                 "the hub's totals to be the nodes'")
        sums = totals(hub)
        assert sums[ALICE, "jobs"] + sums[BOB, "jobs"] == 20e6 and sums["n1", "busy_seconds"] > 0


def test_an_unreachable_node_is_stale_even_to_a_new_hub(site, store):
    (sim, away), (_, other) = site.node(), site.node()
    hub = site.hub(nodes=[away, other, "127.0.0.1:{}".format(free_port())], **store)
    Job(away, sim, "idle", "mem=1G,for=forever")
    hub.wait_for_job("idle", lambda job: job["idle_for_seconds"] and not job["stale"])
    wait_for(lambda: hub.json("status", "--user", ALICE)["gpus"], "the job to be in the status")
    away.kill()
    for restarted in False, True:
        hub.wait_for_node(away, "stale", "Connection refused")
        hub.wait_for_node(other)
        gpus = [gpu for gpu in hub.json("status")["gpus"] if gpu["node"] == "n1"]
        assert [(gpu["state"], gpu["utilization"]) for gpu in gpus] == [("stale", None)] * 2
        assert [(tenant["id"], tenant["idle_seconds"]) for tenant in gpus[0]["tenants"]] == (
            [] if restarted else [("idle", None)])
        counts = hub.get("/api/v1/summary")[1]["gpus"]
        assert (counts["total"], counts["free"], counts["idle"], counts["stale"]) == (4, 2, 0, 2)
        assert hub.job("idle")["stale"] and hub.job("idle")["state"] == "running"
        hub.stop()
        hub.start()
    away.start()
    hub.wait_for_job("idle", lambda job: not job["stale"])


def test_a_diskless_node_gives_a_last_pull_and_then_a_gap(site, store):
    sim, node = site.node(start=False)
    node.state.mkdir()
    with Mounts() as mounts:
        disk = mounts.tmpfs(node.state, "16m")
        node.argv[:0] = mounts.prefix
        node.start()
        hub = site.hub(interval="4s", **store)
        Job(node, sim, "cut-off", "util=50,mem=1G,for=forever")
        hub.wait_for_job("cut-off", lambda job: job["busy_seconds"])
        last = Job(node, sim, "last", "util=50,mem=1G,for=200ms", gpus="1").finish()
        node.stop()
        assert "the hub has had its last pull" in node.log()
        assert hub.job("last")["busy_seconds"] == last["busy_seconds"]
        before = hub.job("cut-off")
        assert before["state"] == "running"

        for entry in disk.iterdir():
            shutil.rmtree(str(entry)) if entry.is_dir() else entry.unlink()
        node.start()
        closed = hub.wait_for_job("cut-off")
        assert closed["busy_seconds"] == before["busy_seconds"]
        wait_for(lambda: hub.books(0)["gap_seconds"] > 0, "the gap")
        assert len(hub.json("report", "--by", "gpu")["rows"]) == 2
        assert "n1 has a new ledger" in hub.log()
        node.kill()


def test_a_ledger_on_a_small_tmpfs_sheds_old_minutes_and_keeps_its_jobs(site):
    sim, node = site.node()
    Job(node, sim, "kept", "util=50,mem=1G,for=200ms").finish()
    node.stop()
    node.edit_ledger("""
        INSERT INTO device_minutes WITH RECURSIVE n(i) AS (SELECT 300 UNION ALL SELECT i + 1 FROM n
            WHERE i < 18000)
        SELECT (strftime('%s') / 60 - i) * 60000000, key, 6e7, 6e7, 0, 6e7, 5e7, 5e7, 0, 0, 6e7,
               9e6, 1, 0 FROM n, devices""")
    size = node.ledger.stat().st_size
    with Mounts() as mounts:
        saved = node.ledger.read_bytes()
        disk = mounts.tmpfs(node.state, str(int(1.5 * size)))
        (disk / "ledger.db").write_bytes(saved)
        node.argv[:0] = mounts.prefix
        node.start()
        Job(node, sim, "next", "util=50,mem=1G,for=200ms").finish()
        assert node.job("kept")["final"] and node.json("status")["ledger_problem"] is None
        assert "half of its tmpfs" in node.log()
        node.stop()
        node.ledger.write_bytes((disk / "ledger.db").read_bytes())
    with contextlib.closing(sqlite3.connect(str(node.ledger))) as ledger:
        (left,), = ledger.execute("SELECT count(*) FROM device_minutes")
    assert 0.5 < left / (2 * 17700) < 0.8


@pytest.mark.xdist_group("pg")
def test_moving_to_postgresql_keeps_every_answer(site, postgres):
    sim, node = site.node()
    hub = site.hub()
    name = 'a\\N\t"b"\n\u00e9'
    Job(node, sim, "before", "util=50,mem=1G,for=300ms", more=["--name", name]).finish()
    job = hub.wait_for_job("before")
    node.kill()
    hub.wait_for_node(node, "stale")
    sums = totals(hub)
    move = [GPUTALLY_HUB, "move", "--config", hub.config, "--state-dir", hub.state]
    assert "first set [hub] database" in run(move).stderr

    hub.postgres, hub.database = postgres, postgres.new_database()
    hub.configure([node])
    assert "another gputally-hub is using" in run(move).stderr
    hub.stop()
    done = run(move)
    assert done.returncode == 0 and "Copied" in done.stdout, done.stderr
    again = run(move)
    assert again.returncode == 1 and "PostgreSQL" in again.stderr
    hub.ledger.unlink()
    hub.start()
    assert hub.job("before") == job and totals(hub) == sums and job["name"] == name

    node.start()
    Job(node, sim, "after", "util=50,mem=1G,for=300ms").finish()
    hub.wait_for_job("after")
    assert hub.sql("SELECT count(*) FROM ledgers") == [("1",)]


@pytest.mark.xdist_group("pg")
def test_a_database_that_is_newer_taken_or_misnamed_is_left_alone(site, postgres):
    (_, node), (_, away) = site.node(), site.node()
    hub = site.hub(postgres=postgres)
    wait_for(lambda: hub.cli("report", "--by", "gpu", "--json", check=False).stdout.count(
        '"uuid"') == 4, "both nodes' devices to be stored")
    away.kill()

    def problem(database, stale=0):
        second = site.hub(start=False)
        second.database = database
        second.configure([node, away])
        second.start().wait_for_node(node)
        assert [gpu["node"] for gpu in second.json("status")["gpus"]].count("n2") == stale
        said = second.health()["store"]["problem"]
        assert "secret" not in second.log() + said + second.cli("jobs", check=False).stderr
        second.stop()
        return said
    assert "another gputally-hub is keeping" in problem(hub.database, stale=2)
    assert "cannot read the URL" in problem("postgresql://me:secret@[oops")
    hub.stop()
    hub.sql("UPDATE gputally_format SET version = 99")
    assert "format 99, from a newer gputally" in problem(hub.database)
    assert hub.sql("SELECT version FROM gputally_format") == [("99",)]


def test_a_file_that_is_damaged_or_a_nodes_stops_the_hub_untouched(site):
    _, node = site.node()
    node.stop()
    hub = site.hub(start=False)
    hub.ledger.parent.mkdir(parents=True)
    for content, reason in (b"x" * 5000, "is damaged"), (node.ledger.read_bytes(), "of a node"):
        hub.ledger.write_bytes(content)
        done = run(hub.argv)
        assert done.returncode == 1 and reason in done.stderr, done.stderr
        assert hub.ledger.read_bytes() == content


def test_the_hub_drops_root_and_follows_its_list(site, uids):
    (_, first), (_, second) = site.node(munge=True), site.node(munge=True)
    hub = site.hub(nodes=[first], munge=True)
    hub.wait_for_node(first)
    hub.stop()
    hub.settings = "user = " + BOB
    hub.configure([first])
    hub.start().wait_for_node(first)
    collector = run(["pgrep", "-x", "-P", hub.process.pid, "gputally-pull"]).stdout.strip()
    for pid in hub.process.pid, collector:
        assert run(["ps", "-o", "ruid=,suid=", "-p", pid]).stdout.split() == [
            str(uids[1]), str(HUB_UID)]
    assert hub.json("jobs")["jobs"] == [] and hub.state.stat().st_uid == 0

    hub.configure(["localhost" + first.address[len("127.0.0.1"):], second])
    hub.process.send_signal(signal.SIGHUP)
    wait_for(lambda: len(hub.health()["nodes"]) == 2, "the new list")
    hub.wait_for_node(second)
    wait_for(lambda: hub.health()["nodes"][0]["state"] == "ok", "the node under its host name")
    assert hub.sql("SELECT count(*) FROM ledgers") == [("2",)]
