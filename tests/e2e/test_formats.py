"""A ledger that any release stored opens whole, and gives the answers that it gave then."""

import contextlib
import json
import sqlite3
from pathlib import Path

import pytest

from harness import run, wait_for
from hub_rig import GPUTALLY_HUB
from releases import assert_kept

LEDGERS = Path(__file__).resolve().parents[1] / "ledgers"


def each(kind):
    return pytest.mark.parametrize("dump", sorted(LEDGERS.glob(kind + "-*.sql")),
                                   ids=lambda path: path.stem)


def restore(dump, path):
    """Returns the answers that it gave."""
    path.parent.mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(str(path))) as database:
        database.executescript(dump.read_text())
    return json.loads(dump.with_suffix(".json").read_text())


@each("format")
def test_a_stored_ledger_opens_whole(node, dump):
    sim, daemon = node(1, start=False)
    answers = restore(dump, daemon.ledger)
    daemon.start()

    for job in answers["jobs"]:
        assert_kept(job, daemon.job(job["id"]), job["id"])
    cut_off = daemon.wait_for_job("running")
    assert cut_off["start"] == answers["running"]["start"]
    assert 0 <= cut_off["busy_seconds"] - answers["running"]["busy_seconds"] < 3
    rows = {row["uuid"]: row for row in daemon.json("report", "--by", "gpu")["rows"]}
    for row in answers["gpus"]:
        assert 0 <= rows[row["uuid"]]["busy_seconds"] - row["busy_seconds"] < 3
    daemon.books(0)
    daemon.stop()
    with contextlib.closing(sqlite3.connect(str(daemon.ledger))) as ledger:
        assert ledger.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.xdist_group("pg")
@each("hub-format")
def test_a_hubs_books_open_whole_in_both_stores(site, postgres, dump):
    hub = site.hub(nodes=[], start=False)
    answers = restore(dump, hub.ledger)
    for moved in False, True:
        if moved:
            hub.database = postgres.new_database()
            hub.configure([])
            done = run([GPUTALLY_HUB, "move", "--config", hub.config, "--state-dir", hub.state])
            assert done.returncode == 0, done.stderr
        hub.start()
        for job in answers["jobs"]:
            assert_kept(job, hub.job(job["id"]), job["id"])
        for report in answers["reports"]:
            # Users who shared a GPU are now ranked by their part of its idle time.
            now = hub.json("report", "--by", report["by"])
            for rows in report["rows"], now["rows"]:
                rows.sort(key=lambda row: row.get("user", ""))
            assert_kept(report, now)
        hub.stop()


@each("journal-format")
def test_a_stored_policy_journal_opens_whole(node, dump):
    sim, daemon = node(1, "[policy]\nkeep_log = 36500d\n", start=False)
    log = restore(dump, daemon.state / "policy.db")
    assert log["entries"]
    assert_kept(log["entries"], daemon.start().json("policy", "log")["entries"])


def test_the_present_formats_are_among_them_and_have_not_been_edited(site):
    def tables(database):
        return sorted(database.execute("SELECT name, sql FROM sqlite_master"))

    sim, daemon = site.node(1, "[policy]\ninterval = 200ms\nidle_warn = 200ms\n", start=False)
    sim.load("mem=1G,for=forever", gpu=0)
    daemon.start()
    hub = site.hub()
    wait_for(lambda: daemon.json("policy", "log")["entries"], "a journal")
    daemon.stop()
    hub.stop()
    for kind, path in (("format", daemon.ledger), ("hub-format", hub.ledger),
                       ("journal-format", daemon.state / "policy.db")):
        with contextlib.closing(sqlite3.connect(str(path))) as new, \
                contextlib.closing(sqlite3.connect(":memory:")) as stored:
            version = new.execute("PRAGMA user_version").fetchone()[0]
            stored.executescript((LEDGERS / "{}-{}.sql".format(kind, version)).read_text())
            assert tables(new) == tables(stored)
