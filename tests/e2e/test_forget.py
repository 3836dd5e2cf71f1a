"""A user who has been forgotten stays so, whatever is restored."""

import contextlib
import shutil
import sqlite3
import subprocess
import time

import pytest

import wire
from faults import LIBRARY
from harness import ALICE, GPUTALLY, run, wait_for
from hub_rig import digest
from test_formats import LEDGERS, restore
from test_retention import HOUR, restart

ENGINES = ["sqlite", pytest.param("postgres", marks=pytest.mark.xdist_group("pg"))]


def begin(daemon, job_id, user="zelda"):
    """She has a line in policy's log too."""
    event = wire.event("begin", job_id, user=user, uid=4242, name=user + "s-thesis", account=user,
                       gpus="0", gpus_known=True)
    assert wire.request(daemon.socket, "/api/v1/begin", event)[0] == 200
    daemon.cli("snooze", job_id, "--for", "1h", "--reason", user + " is away")


def run_job(daemon, job_id, user="zelda"):
    begin(daemon, job_id, user)
    daemon.end(job_id)


def user_of(server, job_id):
    return server.job(job_id)["user"]


def wait_for_user(server, job_id, user):
    server.wait_for_job(job_id, lambda job: job["user"] == user)


def wait_until_in_no_file(server, name=b"zelda"):
    def has_it(path):
        with contextlib.suppress(FileNotFoundError):
            return path.is_file() and name in path.read_bytes()
    wait_for(lambda: not any(map(has_it, server.state.rglob("*"))),
             "the name to be in none of {}".format(server.state))


def back_up(server, *options):
    """Returns a function that restores it as the manual says, and starts the server again."""
    file = server.folder / "backup.tar"
    done = run([GPUTALLY, "--config", server.config, "backup", "--state-dir", server.state,
                *options, file])
    assert done.returncode == 0, done.stderr

    def put_back(into_empty_folder=False):
        server.stop()
        if into_empty_folder:
            shutil.rmtree(str(server.state))
            server.state.mkdir(mode=0o755)
        subprocess.run(["tar", "-xf", str(file), "-C", str(server.state)], check=True)
        server.start()
    return put_back


def forget(server, user="zelda"):
    return server.json("forget", "--yes", user)["user"]


def test_a_restored_node_forgets_again_and_a_user_who_is_back_keeps_new_jobs(node):
    _, daemon = node(1)
    run_job(daemon, "ended")
    run_job(daemon, "another's", "yann")
    begin(daemon, "open")
    put_back = back_up(daemon)
    daemon.end("open")
    pseudonym = forget(daemon)
    assert (daemon.state / "forgotten").stat().st_mode & 0o777 == 0o600

    put_back()
    assert user_of(daemon, "ended") == pseudonym and user_of(daemon, "another's") == "yann"
    daemon.end("open")
    wait_for_user(daemon, "open", pseudonym)
    wait_until_in_no_file(daemon)

    run_job(daemon, "new")
    daemon.stop()
    (daemon.state / "forgotten").unlink()
    daemon.start()
    wait_for((daemon.state / "forgotten").exists, "the file to be written anew")
    # This waits for the journal to have been seen to.
    assert daemon.cli("forget", "--yes", "yann").returncode == 0
    assert user_of(daemon, "new") == "zelda"
    log = {entry["id"]: entry["user"] for entry in daemon.json("policy", "log")["entries"]}
    assert (log["ended"], log["new"]) == (pseudonym, "zelda")


def test_a_running_job_is_forgotten_when_it_ends(node):
    _, daemon = node(1, "[policy]\ninterval = 500ms\n")
    begin(daemon, "1")
    assert "1 running job will follow" in daemon.cli("forget", "--yes", "zelda").stdout
    daemon.cli("snooze", "1", "--for", "1h", "--reason", "zelda is still away")
    assert user_of(daemon, "1") == "zelda"
    daemon.end("1")
    wait_until_in_no_file(daemon)
    assert user_of(daemon, "1").startswith("forgotten-")


def test_a_name_with_no_records_exits_1(site):
    _, daemon = site.node(1)
    hub = site.hub()
    run_job(daemon, "1")
    hub.wait_for_job("1")
    for server in hub, daemon:
        assert [server.cli("forget", "--yes", name, check=False).returncode
                for name in ("zedla", "zelda")] == [1, 0]
        again = server.cli("forget", "--yes", "zelda", check=False)
        assert (again.returncode, again.stdout) == (1, "")
        assert "no such user is in" in again.stderr
        assert ("nodes that are down" in again.stderr) == (server is hub)


def test_a_file_of_orders_that_cannot_be_read_is_reported_and_kept(node):
    _, daemon = node(1, start=False)
    daemon.state.mkdir()
    (daemon.state / "forgotten").write_text("zelda\n")
    assert daemon.launch().process.wait(60) == 1
    daemon.process = None
    assert "forgotten:1: this line is not a valid request" in daemon.log()
    assert (daemon.state / "forgotten").read_text() == "zelda\n"


def test_the_hub_orders_again_a_node_that_was_away_or_has_lost_everything(site):
    _, daemon = site.node(1, munge=True)
    hub = site.hub(munge=True, start=False)
    # More orders than one ask holds come first.
    hub.ledger.parent.mkdir(parents=True)
    (hub.ledger.parent / "forgotten").write_text("".join(
        "forgotten-{0} {1} {0}\n".format(n, digest("user{}".format(n))) for n in range(1, 200)))
    run_job(daemon, "1")
    put_back = back_up(daemon)
    daemon.stop()
    hub.start()
    assert hub.cli("forget", "--yes", "zelda", check=False).returncode == 1
    daemon.start()
    pseudonym = hub.wait_for_job("1")["user"]
    assert pseudonym.startswith("forgotten-")
    wait_for_user(daemon, "1", pseudonym)

    put_back(into_empty_folder=True)
    wait_for_user(daemon, "1", pseudonym)
    for server in daemon, hub:
        wait_until_in_no_file(server)
    assert len((daemon.state / "forgotten").read_text().splitlines()) == 200


@pytest.mark.parametrize("wrong", [6 * HOUR, -6 * HOUR])
def test_an_order_means_the_same_on_a_node_whose_clock_is_wrong(site, wrong):
    _, daemon = site.node(1, munge=True, start=False)
    restart(daemon, wrong)
    hub = site.hub(munge=True)

    def run_there(job_id):
        """Its hooks have its clock."""
        env = {"LD_PRELOAD": str(LIBRARY), "FAULTS_PLAN": str(daemon.folder / "plan")}
        daemon.cli("begin", "--id", job_id, "--user", ALICE, "--gpus", "0", env=env)
        daemon.cli("end", "--id", job_id, "--quiet", env=env)
        hub.wait_for_job(job_id)

    run_there("old")
    pseudonym = forget(hub, ALICE)
    assert user_of(hub, "old") == pseudonym
    wait_for_user(daemon, "old", pseudonym)
    run_there("new")
    assert user_of(daemon, "new") == ALICE


@pytest.mark.parametrize("engine", ENGINES)
def test_a_hub_that_is_restored_or_rebuilt_forgets_again(site, request, engine):
    """Without MUNGE its node never gets the order, and goes on sending the name."""
    postgres = request.getfixturevalue("postgres") if engine == "postgres" else None
    _, daemon = site.node(1)
    hub = site.hub(postgres=postgres, start=False)
    restore(LEDGERS / "journal-format-1.sql", hub.ledger.parent / "policy.db")
    with contextlib.closing(sqlite3.connect(str(hub.ledger.parent / "policy.db"))) as old, old:
        old.execute("UPDATE log SET user = 'zelda', at_us = 1")
    run_job(daemon, "1")
    hub.start().wait_for_job("1")
    put_back = back_up(hub, *(["--journal-only"] if postgres else []))
    if postgres:
        copy = postgres.new_database()
        dump = run([postgres.bin / "pg_dump", hub.database]).stdout
        assert run([postgres.bin / "psql", "-X", copy], input=dump).returncode == 0
    pseudonym = forget(hub)

    def check():
        wait_for_user(hub, "1", pseudonym)
        wait_until_in_no_file(hub)
        for table in "jobs", "user_minutes", "user_hours", "user_days":
            assert hub.sql("SELECT DISTINCT user_name FROM " + table) == [(pseudonym,)]
        assert hub.sql("SELECT pseudonym, digest FROM forgotten") == [(pseudonym, digest("zelda"))]

    if postgres:
        hub.database = copy
        hub.configure([daemon])
    put_back()
    assert postgres or user_of(hub, "1") == pseudonym
    check()

    hub.stop()
    for path in hub.ledger.parent.glob("hub.db*"):
        path.unlink()
    if postgres:
        hub.database = postgres.new_database()
        hub.configure([daemon])
    hub.start()
    check()
    assert user_of(daemon, "1") == "zelda"


@pytest.mark.parametrize("engine", ENGINES)
def test_an_order_that_a_hub_of_format_1_had_not_passed_on_still_arrives(site, request, engine):
    postgres = request.getfixturevalue("postgres") if engine == "postgres" else None
    _, daemon = site.node(1, munge=True)
    run_job(daemon, "away")
    hub = site.hub(munge=True, postgres=postgres, start=False)
    pending = "INSERT INTO forgotten VALUES ('forgotten-3fa9c21e', 'zelda', {})".format(
        int(time.time() * 1e6))
    dump = LEDGERS / "hub-format-1.sql"
    if postgres:
        postgres.sql(hub.database, ";".join(
            line.replace(" INTEGER", " BIGINT").replace(" WITHOUT ROWID", "")
            for line in dump.read_text().splitlines() if line.startswith("CREATE")))
        postgres.sql(hub.database, "INSERT INTO ledger (id, change) VALUES ('1', 0); CREATE TABLE "
                     "gputally_format AS SELECT 1::bigint AS version; " + pending)
    else:
        restore(dump, hub.ledger)
        hub.edit_ledger(pending)
    hub.start()
    for server in hub, daemon:
        wait_for_user(server, "away", "forgotten-3fa9c21e")
        wait_until_in_no_file(server)
    assert hub.sql("SELECT digest FROM forgotten") == [(digest("zelda"),)]
