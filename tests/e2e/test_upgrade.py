"""Upgrading from release 0.1.0, by what was recorded of its real programs: their books are migrated
whole, and a hub and a node of different releases say so. tests/packages runs the programs too."""

import contextlib
import itertools
import json
import shutil
import sqlite3
import subprocess

import pytest

import faults
import parts
import releases
import wire
from harness import GPUTALLY, Job, check_near, run, wait_for
from hub_rig import GPUTALLY_HUB, pull
from releases import DIFFERENT, assert_kept

ANSWERS, WIRE = releases.recorded("answers"), releases.recorded("wire")
KEEP_LOG = "[policy]\nkeep_log = 36500d\n"
STORES = pytest.mark.parametrize(
    "store", ["hub", pytest.param("hub-postgresql", marks=pytest.mark.xdist_group("pg"))])


def old_node(site):
    """The first is n1, and the second n2."""
    sim, daemon = site.node(2, KEEP_LOG, start=False)
    releases.restore(daemon.folder.name, daemon.ledger)
    return daemon


@pytest.fixture
def old_hub(site, request):
    def make(store, nodes=()):
        postgres = request.getfixturevalue("postgres") if store != "hub" else None
        hub = site.hub(nodes=nodes, start=False, postgres=postgres)
        edits = ["UPDATE ledgers SET address = '{}' WHERE node = '{}'".format(
            node.address, node.folder.name) for node in nodes]
        if postgres:
            for sql in [(releases.RECORDED / (store + ".sql")).read_text(), *edits]:
                postgres.sql(hub.database, sql)
        else:
            releases.restore(store, hub.ledger)
            for sql in edits:
                hub.edit_ledger(sql)
        return hub
    return make


def idle_jobs(server):
    return [job["id"] for job in server.json("jobs", "--all", "--idle", "5s")["jobs"]]


def check_groupings(server):
    """Old jobs have no waits or findings, which must not pass for none."""
    reports = [server.json("report", "--by", by) for by in ("user", "model,day,partition", "gpu")]
    for report in reports:
        assert report["total"]["findings"] is None and report["total"]["wait_seconds"] is None
        assert sum(row["billed_seconds"] for row in report["rows"]) == pytest.approx(
            reports[0]["total"]["billed_seconds"], abs=1e-7)
    assert reports[1]["rows"][0]["model"] and reports[0]["total"]["billed_seconds"] > 0


def check_hub(hub, store):
    """On PostgreSQL it answers before its books are migrated."""
    then = ANSWERS[store]
    for job in then["jobs"]:
        assert_kept(job, hub.wait_for_job(job["id"]), job["id"])
    for report in then["reports"]:
        assert_kept(report, hub.json("report", "--by", report["by"]))
    assert idle_jobs(hub) == then["idle"] and len(then["idle"]) == 2
    check_groupings(hub)


def check_node(daemon):
    for job in ANSWERS["n1"]["jobs"]:
        assert_kept(job, daemon.job(job["id"]), job["id"])
    assert idle_jobs(daemon) == ["ends-idle"]
    daemon.books(0)
    check_groupings(daemon)


@STORES
def test_a_hubs_books_give_the_same_answers_and_so_do_the_sql_examples(old_hub, store):
    hub = old_hub(store).start()
    check_hub(hub, store)
    assert "from format 1 to" in hub.log()
    for sql, rows in ANSWERS[store]["examples"]:
        assert [list(row) for row in hub.sql(sql)] == rows != [], sql
    for sql in releases.sql_examples(parts.REPO / "docs/reference/ledger.md"):
        assert hub.sql(sql), sql


@pytest.mark.xdist_group("pg")
def test_a_hubs_old_file_is_moved_to_postgresql(old_hub, postgres):
    hub = old_hub("hub")
    hub.database = postgres.new_database()
    hub.configure([])
    done = run([GPUTALLY_HUB, "move", "--config", hub.config, "--state-dir", hub.state])
    assert done.returncode == 0, done.stderr
    check_hub(hub.start(), "hub")


@STORES
def test_an_upgraded_cluster_catches_up_and_counts_nothing_twice(site, old_hub, store):
    nodes = [old_node(site).start().ready() for _ in range(2)]
    hub = old_hub(store, nodes).start()

    missed = hub.wait_for_job("unpulled")
    assert missed["busy_seconds"] == ANSWERS["n1"]["jobs"][-1]["busy_seconds"]
    for node in nodes:
        hub.wait_for_node(node)
    for job in ANSWERS[store]["jobs"]:
        assert_kept(job, hub.job(job["id"]), job["id"])
    assert len(hub.json("jobs", "--all")["jobs"]) == 4

    def total(servers, by, field):
        return sum(round(1e6 * row[field]) for server in servers
                   for row in server.json("report", "--by", by)["rows"])
    for by, field in (("user", "allocated_seconds"), ("user", "busy_seconds"),
                      ("gpu", "held_seconds")):
        wait_for(lambda: total([hub], by, field) == total(nodes, by, field) > 0, "equal " + field)
    assert "new ledger" not in hub.log() and hub.sql("SELECT count(*) FROM ledgers") == [("2",)]


def kill_until_migrated(argv, env, path, folder, stride):
    """Kills the program at later and later writes, until that has not left the file as it was."""
    plan = faults.open_plan(folder / "plan")
    env = {"LD_PRELOAD": str(faults.LIBRARY), "FAULTS_PLAN": str(folder / "plan"),
           "FAULTS_VICTIM": "1", **env}
    before, begun = releases.dump(path), 0
    for number in itertools.count(0, stride):
        plan.fault, plan.after, plan.length, plan.seen, plan.torn = faults.KILL, number, 1, 0, 1000
        plan.struck = 0
        done = run(argv, env)
        begun += "from format 1 to" in done.stderr
        # To read the file itself would mend it, which is for the next start to do.
        copy = folder / "copy{}".format(number)
        copy.mkdir()
        for part in path.parent.glob(path.name + "*"):
            shutil.copy(str(part), str(copy))
        left = releases.dump(copy / path.name)
        if left != before:
            assert begun > 3 and "PRAGMA user_version = 1;" not in left, done.stderr
            return
        assert plan.struck and done.returncode != 0, done.stderr


@pytest.mark.parametrize("role", ["node", "hub"])
def test_a_migration_that_is_killed_leaves_the_old_books_or_the_new(site, old_hub, role):
    daemon = old_node(site) if role == "node" else old_hub("hub")
    kill_until_migrated(daemon.argv, daemon.env, daemon.ledger, daemon.folder, 3)
    daemon.start()
    if role == "node":
        check_node(daemon)
    else:
        check_hub(daemon, "hub")
    daemon.stop()
    with contextlib.closing(sqlite3.connect(str(daemon.ledger))) as books:
        assert books.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.xdist_group("pg")
@pytest.mark.parametrize("victim", ["hub", "server"])
def test_a_migration_on_postgresql_that_is_killed_is_made_again(old_hub, postgres, victim):
    hub = old_hub("hub-postgresql")

    def locks(granted):
        return hub.sql("SELECT 1 FROM pg_locks WHERE relation = 'gputally_format'::regclass AND "
                       "mode IN ('ShareLock', 'RowExclusiveLock') AND granted = " + granted)

    # It holds the migration up at its last statement.
    with subprocess.Popen([str(postgres.bin / "psql"), "-Xq", hub.database],
                          stdin=subprocess.PIPE) as session:
        session.stdin.write(b"BEGIN; LOCK gputally_format IN SHARE MODE;\n")
        session.stdin.flush()
        wait_for(lambda: locks("true"), "the lock")
        hub.start()
        wait_for(lambda: locks("false"), "the migration's end")
        assert "migrating" in hub.cli("jobs", "--all", check=False).stderr
        if victim == "hub":
            hub.kill()
        else:
            postgres.kill()
            postgres.start()
    if victim == "hub":
        assert hub.sql("SELECT version FROM gputally_format") == [("1",)]
        hub.start()
    check_hub(hub, "hub-postgresql")
    assert hub.log().count("from format 1 to") >= 2


def check_journal(server):
    entries = ANSWERS["n1"]["log"]["entries"]
    assert entries
    assert_kept(entries, server.json("policy", "log")["entries"])


def test_a_nodes_ledger_and_policys_journal_give_the_same_answers(site):
    daemon = old_node(site)
    releases.restore("journal", daemon.state / "policy.db")
    check_node(daemon.start())
    check_journal(daemon)


def test_a_migration_of_policys_journal_that_is_killed_loses_nothing(site):
    hub = site.hub(nodes=[], config=KEEP_LOG, start=False)
    journal, config = hub.ledger.with_name("policy.db"), hub.folder / "slurm.conf"
    releases.restore("journal", journal)
    # This command only opens the journal, in a child, since that records no hold.
    config.write_text("[policy]\nscheduler = slurm\n")
    kill_until_migrated(
        [GPUTALLY, "policy", "release-all", "--config", config, "--state-dir", hub.state],
        {"PATH": str(hub.folder), "FAULTS_VICTIM": "family"}, journal, hub.folder, 1)
    check_journal(hub.start())


def rewrite_in_the_old_format(daemon):
    """A recorded ledger cannot name processes that are alive. This one keeps what 0.1.0 stored."""
    present = daemon.ledger.with_name("present.db")
    daemon.ledger.rename(present)
    releases.restore("n1", daemon.ledger)
    with contextlib.closing(sqlite3.connect(str(daemon.ledger))) as old, old:
        old.execute("ATTACH ? AS present", [str(present)])
        for table, in old.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            columns = [row[1] for row in old.execute("PRAGMA main.table_info({})".format(table))]
            old.execute("DELETE FROM main." + table)
            old.execute("INSERT INTO main.{0} SELECT {1} FROM present.{0}".format(
                table, ",".join(columns)))


def test_running_jobs_and_leases_outlive_the_migration(leasing):
    sim, daemon, lessees = leasing(2, "[leases]\nenabled = yes\nexclude_gpus = 0\n")
    job = Job(daemon, sim, "long", "util=50,mem=1G,for=forever")
    holder = lessees.hold("--gpus", 1)
    before = daemon.wait_for_job("long", lambda job: job["busy_seconds"])
    daemon.stop()
    rewrite_in_the_old_format(daemon)
    daemon.start().ready()

    assert "from format 1 to" in daemon.log()
    assert lessees.ids() == [holder.lease] and lessees.try_now("--gpus", 1).returncode != 0
    daemon.wait_for_job("long", lambda job: job["busy_seconds"] > before["busy_seconds"])
    after = job.cancel()
    assert (after["key"], after["start"]) == (before["key"], before["start"])
    unseen = after["allocated_seconds"] * (1 - after["coverage"])
    check_near(after["busy_seconds"], job.truth(), 0.4 + unseen, "the job's busy time")
    lessees.finish(holder)
    assert lessees.try_now("--gpus", 1).returncode == 0


def findings(server):
    return json.loads(server.cli("doctor", "--json", check=False).stdout)["findings"]


@pytest.mark.parametrize("munge", [False, True], ids=["plain", "munge"])
def test_a_hub_says_that_a_node_is_older(site, impostors, munge):
    old = impostors(lambda ask: "", head="")
    hub = site.hub([old], munge=munge)
    hub.wait_for_node(old, "stale", "closed the connection")

    old.answer = lambda ask: WIRE["sealed_refusal" if munge else "refusal"]
    problem = DIFFERENT + "node is older than the hub's"
    hub.wait_for_node(old, "stale", problem)
    assert problem in hub.log()
    wait_for(lambda: problem in hub.cli("status").stdout, "status to say so")
    wait_for(lambda: any(problem in found["text"] and "Upgrade the older" in found["fix"]
                         for found in findings(hub)), "doctor to say so")


def test_what_a_node_of_this_release_refuses_is_not_blamed_on_its_release(site):
    _, node = site.node(config="[privacy]\nprivate = yes\n")
    assert DIFFERENT not in site.hub().wait_for_node(node, "stale", "only with MUNGE")["problem"]


@pytest.mark.parametrize("munge, reader", [(False, None), (True, None), (True, 0)],
                         ids=["plain", "munge", "sealed-for-root"])
def test_a_node_says_that_the_hub_is_older_and_loses_nothing(site, uids, munge, reader):
    """A hub that has pulled the node before its upgrade seals its asks for root."""
    sim, node = site.node(munge=munge)
    problem = DIFFERENT + "hub is older than the node's"
    for _ in range(2):
        # Its uid is one that the node would refuse too.
        status, answer = pull(node, site.munge.seal(WIRE["sealed_ask"], uids[0], reader)
                              if munge else WIRE["ask"])
        assert status == 409 and problem in json.loads(answer)["error"]
    assert problem in node.json("status")["hub_problem"]
    assert problem in node.cli("status").stdout
    assert [problem in found["text"] for found in findings(node)
            if found["code"] == "hub_release"] == [True]
    assert node.log().count(problem) == 1

    Job(node, sim, "meanwhile", "util=50,mem=1G,for=100ms").finish()
    site.hub(munge=munge).wait_for_job("meanwhile")
    assert node.json("status")["hub_problem"] is None


def test_an_ask_for_another_uid_from_a_hub_of_this_release_is_not_blamed_on_that(site, uids):
    _, node = site.node(munge=True)
    host, port = node.address.split(":")
    ask = wire.pull_message(site.munge.seal("{}", reader=0))
    status, answer = wire.parse(wire.exchange(
        (host, int(port)), ask.replace(b"\r\n", b"\r\nUser-Agent: gputally\r\n", 1)))
    assert status == 403 and "Unauthorized credential" in answer["error"]
    assert node.json("status")["hub_problem"] is None


def test_a_node_says_that_the_hub_is_newer(site):
    _, node = site.node()
    status, answer = pull(node, json.dumps({"purpose": "gputally pull 10"}))
    assert status == 409 and DIFFERENT + "hub is newer" in answer
