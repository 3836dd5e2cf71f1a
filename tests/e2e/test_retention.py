"""Nothing is dropped on the word of the wall clock alone."""

import contextlib
import os
import sqlite3

import pytest

import parts
from faults import LIBRARY, open_plan
from harness import run, wait_for
from test_formats import LEDGERS, restore

HOUR = 3600
TEN_YEARS = 10 * 365 * 24 * HOUR
KEEP = "keep_minutes = 2h\nkeep_jobs = 2h\n"


def restart(daemon, wall, uptime=0):
    """With its wall clock and its boot clock that many seconds ahead."""
    daemon.stop()
    open_plan(daemon.folder / "plan").wall_offset = wall
    prefix = ["unshare", "--time", "--boottime={}".format(uptime)] if uptime else []
    if prefix and (os.geteuid() != 0 or run([*prefix, "true"]).returncode != 0):
        parts.missing("root, with the right to make a time namespace")
    usual = daemon.argv
    daemon.argv = [*prefix, "env", "LD_PRELOAD={}".format(LIBRARY),
                   "FAULTS_PLAN={}".format(daemon.folder / "plan"), *usual]
    daemon.start()
    daemon.argv = usual


def ask(path, sql):
    with contextlib.closing(sqlite3.connect("file:{}?mode=ro".format(path), uri=True,
                                            timeout=60)) as database:
        return database.execute(sql).fetchone()[0]


def ids(server):
    return [job["id"] for job in server.json("jobs", "--all")["jobs"]]


def run_job(daemon, name):
    daemon.begin(name, "0")
    daemon.end(name)


@pytest.mark.parametrize("ahead", [6 * HOUR, TEN_YEARS])
def test_a_node_drops_a_job_only_when_it_has_been_up_for_that_long(node, ahead):
    _, daemon = node(1, "[node]\n" + KEEP)
    run_job(daemon, "old")
    first_minute = "SELECT min(start_us) FROM device_minutes"
    minute = ask(daemon.ledger, first_minute)
    for wall in ahead, 0:
        restart(daemon, wall)
        assert ids(daemon) == ["old"] and ask(daemon.ledger, first_minute) == minute
    restart(daemon, 6 * HOUR, uptime=6 * HOUR)
    assert ids(daemon) == [] and (ask(daemon.ledger, first_minute) or minute + 1) > minute


def test_a_ledger_of_format_1_is_as_old_as_its_last_commit_says(node):
    _, daemon = node(1, "[node]\nkeep_jobs = 730d\n", start=False)
    answers = restore(LEDGERS / "format-1.sql", daemon.ledger)
    restart(daemon, TEN_YEARS)
    assert {job["id"] for job in answers["jobs"] if job["scheduler"] != "outsider"} <= \
        set(ids(daemon))


@pytest.mark.parametrize(
    "engine", ["sqlite", pytest.param("postgres", marks=pytest.mark.xdist_group("pg"))])
def test_a_hub_keeps_its_jobs_though_its_nodes_share_its_wrong_clock(site, request, engine):
    _, daemon = site.node(1)
    hub = site.hub(settings=KEEP,
                   postgres=request.getfixturevalue("postgres") if engine == "postgres" else None)
    for name, wall in ("ancient", -72 * HOUR), ("old", 0), ("new", 72 * HOUR):
        restart(daemon, wall)
        run_job(daemon, name)
    hub.wait_for_job("new")
    restart(hub, 72 * HOUR)
    wait_for(lambda: ("ancient",) not in hub.sql("SELECT id FROM jobs"), "the hub to drop a job")
    assert sorted(hub.sql("SELECT id FROM jobs")) == [("new",), ("old",)]
    restart(hub, 72 * HOUR, uptime=72 * HOUR)
    wait_for(lambda: hub.sql("SELECT id FROM jobs") == [("new",)], "the old job to go")


def test_policys_log_outlives_a_wrong_clock_from_format_1_on(node):
    _, daemon = node(1, "[policy]\nkeep_log = 30d\ninterval = 200ms\n", start=False)
    journal = daemon.state / "policy.db"
    entries = len(restore(LEDGERS / "journal-format-1.sql", journal)["entries"])
    for wall, uptime, kept in (TEN_YEARS, 0, entries), (TEN_YEARS + 800 * HOUR, 800 * HOUR, 0):
        pruned = ask(journal, "SELECT pruned_us FROM state")
        restart(daemon, wall, uptime)
        wait_for(lambda: ask(journal, "SELECT pruned_us FROM state") != pruned, "a round")
        assert ask(journal, "SELECT count(*) FROM log") == kept
