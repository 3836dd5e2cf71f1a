"""Wrong settings, unknown names, a full disk and a bad ledger are reported, and harm nothing."""

import contextlib
import errno
import json
import os
import sqlite3
import time

import pytest

import wire
from harness import ALICE, BOB, GPUTALLYD, Daemon, Job, run, wait_for
from mounts import Mounts


def test_a_wrong_config_line_gives_its_file_line_and_reason(folder):
    for text, line, reason in [
        ("[node]\n\nsokcet = /x\n", 3, "unknown key 'sokcet' in [node]; did you mean socket?"),
        ("socket = /x\n", 1, "belongs under [node] or [hub] or [munge]"),
        ("[nodes]\nlisten = off\n", 2, "unknown section [nodes]; this key belongs under [node]"),
        ("# ours\r\n[nod]\r\ncolour = a\r\n", 3, "unknown section [nod]"),
        ("name = a\n", 1, "belongs under [node]"),
        ("[node]\nname a\n", 2, "expected [section] or key = value"),
        ("[node\n", 1, "expected [section]"),
        ("[node]\nname = a\nname = b\n", 3, "already set on line 2"),
        ("[node]\nkeep_minutes = 14 fortnights\n", 2, "14 fortnights"),
        ("[node]\nkeep_jobs = 120M\n", 2, "120min for minutes, or 120mo for months"),
        ("[hub]\nkeep_jobs = 120m\n", 2, "120min for minutes, or 120mo for months"),
        ("[hub]\nkeep_jobs = 3.650d\n", 2, "a thousands separator"),
        ("[hub]\nkeep_jobs = UNLIMITED\n", 2, "is not forever"),
        ("[policy]\nidle_stop = 02:00\n", 2, "write 2h00m or 2m00s"),
        ("[node]\nstate_dir = books\n", 2, "not an absolute path"),
        ("[node]\nlisten = 9840\n", 2, "'9840' is not"),
        ("[node]\nlisten = gpu001:9840\n", 2, "not a numeric address"),
        ("[node]\nname = " + "a" * 5000 + "\n", 2, "longer than the limit"),
        ("[verdict]\nefficient = 0.6\n", 2, "with its % sign"),
        ("[slurm]\nreport = perhaps\n", 2, "not yes or no"),
    ]:
        daemon = Daemon(folder, config=text)
        for done in run(daemon.argv), daemon.cli("status", check=False):
            assert done.returncode == 1 and done.stderr.count("\n") == 1
            assert "{}:{}: ".format(daemon.config, line) in done.stderr and reason in done.stderr
    assert not daemon.state.exists()


@pytest.mark.parametrize("section", ["node", "hub"])
def test_swapped_keys_do_not_cut_the_books_short(folder, section):
    for jobs, minutes, swapped in [("14d", "forever", True), ("14d", "24mo", True),
                                   ("7d", "14d", False), ("24mo", "24mo", False)]:
        daemon = Daemon(folder, config="[{}]\nkeep_jobs = {}\nkeep_minutes = {}\n".format(
            section, jobs, minutes))
        done = run(daemon.argv + ["--check-config"])
        assert (done.returncode, "swapped" in done.stderr) == (swapped, swapped)


def test_options_parameters_and_keys_take_the_same_durations(node):
    _, daemon = node(config="[node]\nkeep_jobs = 120mo\nkeep_minutes = 14-00:00:00\n", start=False)
    now, day = time.time(), 86400
    wire.spool_history(daemon, [(str(days), now - days * day - 60, now - days * day, {"user": BOB})
                                for days in (100, 80, 0.5)])
    daemon.start().wait_for_job("0.5")
    for since, ids in [("4mo", ["0.5", "80", "100"]), ("3mo", ["0.5", "80"]),
                       ("1-00:00:00", ["0.5"]), ("02:00:00", [])]:
        for answer in (daemon.json("jobs", "--since", since),
                       wire.request(daemon.socket, "/api/v1/jobs?since=" + since)[1]):
            assert [job["id"] for job in answer["jobs"]] == ids
    for name in "since", "idle":
        done = daemon.cli("jobs", "--" + name, "3M", check=False)
        status, answer = wire.request(daemon.socket, "/api/v1/jobs?{}=3M".format(name))
        assert (done.returncode, status) == (2, 400)
        assert all("3min for minutes, or 3mo" in text for text in (done.stderr, answer["error"]))


def test_a_config_as_editors_and_web_pages_leave_it(node):
    _, daemon = node(start=False)
    del daemon.argv[-2:]  # --node-name
    daemon.config.write_bytes('\ufeff[ Node ]\r\n\tName\u00a0=\u00a0"gpu7" ; ours\r\n'.encode())
    assert daemon.start().json("status")["node"] == "gpu7"


def test_the_daemons_wrong_arguments_are_named(folder):
    argv = Daemon(folder).argv
    for more, status, reason in [
        (["--lisen", "off"], 2, "--lisen"),
        (["start"], 2, "'start'"),
        (["--listen", "127.0.0.1:99999"], 2, "127.0.0.1:99999"),
        (["--config", folder / "none"], 1, str(folder / "none")),
        (["--socket", folder / ("s" * 120)], 1, "longer than the limit"),
        (["--socket", folder / "gputally.conf"], 1, "is not a socket"),
        (["--state-dir", folder / "gputally.conf"], 1, "gputally.conf"),
    ]:
        done = run(argv + more)
        assert done.returncode == status and reason in done.stderr, done.stderr
    assert (folder / "gputally.conf").is_file()
    assert "--state-dir" in run([GPUTALLYD, "--help"]).stdout


def test_unknown_things_are_named(node):
    _, daemon = node()
    daemon.wait_for_state(1, "free")
    begin = ["begin", "--id", "1", "--user", ALICE, "--gpus"]
    for words, status, reason in [
        (["job", "404"], 1, "unknown job '404'"),
        (["end", "--id", "404"], 1, "unknown job '404'"),
        (begin + ["0,7"], 1, "'7'"),
        (begin + ["GPU-nonesuch"], 1, "GPU-nonesuch"),
        (begin + ["0", "--user", "nonesuch"], 1, "unknown user 'nonesuch'"),
        (begin + ["0", "--pid", "2000000000"], 1, "no process 2000000000"),
        (["jobs", "--user", "nonesuch", "--json"], 1, "unknown user 'nonesuch'"),
        (["jobs", "--since", "3 fortnights"], 2, "'3 fortnights'"),
        (["report", "--until", "2026-02-30"], 2, "'2026-02-30'"),
        (["report", "--by", "colour"], 2, "'colour'"),
    ]:
        done = daemon.cli(*words, check=False)
        assert (done.returncode, done.stdout) == (status, "") and reason in done.stderr, words
    assert daemon.json("jobs")["jobs"] == []


@pytest.mark.parametrize("shared, reason", [("--state-dir", "another gputallyd is using"),
                                            ("--socket", "another daemon is listening")])
def test_a_second_daemon_leaves_the_first_alone(node, folder, shared, reason):
    sim, first = node()
    first.begin("1", "0")
    done = run([*Daemon(folder / "second").argv, shared, first.argv[first.argv.index(shared) + 1]],
               sim.env)
    assert done.returncode == 1 and reason in done.stderr
    assert first.end("1")["state"] == "ended"
    assert os.readlink(first.socket + ".spool") == str(first.state / "spool")


def execute(path, script):
    with contextlib.closing(sqlite3.connect(str(path))) as database:
        database.executescript(script)


def spoil_a_page(path):
    with contextlib.closing(sqlite3.connect(str(path))) as database:
        (page, size), = database.execute("SELECT rootpage, page_size FROM sqlite_master, "
                                         "pragma_page_size WHERE name = 'jobs'")
    with open(str(path), "r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xa5" * size)


def make_foreign(path):
    path.unlink()
    execute(path, "CREATE TABLE recipes (name); INSERT INTO recipes VALUES ('soup')")


@pytest.mark.parametrize("harm, reason", [
    (lambda path: path.write_bytes(b"not a ledger\n" * 1000), "damaged"),
    (lambda path: os.truncate(str(path), 7), "damaged"),
    (lambda path: os.truncate(str(path), path.stat().st_size // 2 + 1), "damaged"),
    (spoil_a_page, "damaged"),
    (make_foreign, "no gputally ledger"),
    (lambda path: execute(path, "PRAGMA user_version = 9999"), "newer gputally"),
], ids=["garbage", "stump", "half", "page", "foreign", "newer"])
def test_a_ledger_that_cannot_be_used_is_reported_and_untouched(node, harm, reason):
    sim, daemon = node()
    daemon.begin("1", "0")
    daemon.stop()
    harm(daemon.ledger)
    before = daemon.ledger.read_bytes()
    done = run(daemon.argv, sim.env)
    assert done.returncode == 1 and reason in done.stderr and str(daemon.ledger) in done.stderr
    doctor = json.loads(daemon.cli("doctor", "--json", check=False, env=sim.env).stdout)
    finding, = [it for it in doctor["findings"] if it["check"] == "ledger"]
    assert finding["level"] == "fault" and reason in finding["text"]
    daemon.cli("end", "--id", "1")  # which waits in the spool
    assert daemon.ledger.read_bytes() == before


def fill(path):
    with open(str(path), "wb", buffering=0) as file, pytest.raises(OSError) as full:
        for _ in range(10000):
            file.write(bytes(4096))
    assert full.value.errno == errno.ENOSPC


def test_a_full_disk_is_reported_and_nothing_is_lost(node):
    sim, daemon = node(start=False)
    daemon.state.mkdir()
    with Mounts() as mounts:
        filler = mounts.tmpfs(daemon.state, "4m") / "filler"
        daemon.argv[:0] = mounts.prefix

        def cli(*words):
            return run([*mounts.prefix, *daemon.cli_argv(*words)])

        job = Job(daemon.start(), sim, "before", "util=80,mem=2G,for=3s")
        fill(filler)
        done = cli("begin", "--id", "during", "--user", ALICE, "--gpus", "1")
        assert "is full" in done.stderr
        job.process.wait(60)
        assert "is full" in cli("end", "--id", "before").stderr
        for words in ["status"], ["doctor"], ["jobs"], ["report"], ["job", "before"]:
            done = cli(*words)
            assert "is full" in done.stdout + done.stderr, words
        assert daemon.log().count("is full") == 1

        filler.unlink()
        wait_for(lambda: not daemon.json("status")["ledger_problem"], "the ledger to be written")
        daemon.wait_for_job("before")
        daemon.kill()
        stored = daemon.start().job("before")
        assert stored["busy_seconds"] == pytest.approx(job.truth(), abs=0.4)
        assert daemon.job("during")["state"] == "running"
        assert daemon.books(0)["job_busy_seconds"] == stored["busy_seconds"]
        daemon.stop()


def test_a_disk_that_is_full_at_the_first_start(node):
    sim, daemon = node(start=False)
    (daemon.state / "spool").mkdir(parents=True)
    with Mounts() as mounts:
        filler = mounts.tmpfs(daemon.state) / "filler"
        daemon.argv[:0] = mounts.prefix
        fill(filler)
        done = run(daemon.argv, sim.env)
        assert done.returncode == 1 and "is full" in done.stderr
        filler.unlink()
        assert daemon.start().json("jobs")["jobs"] == []
        daemon.stop()


def test_a_hung_name_service_holds_up_neither_begin_nor_the_daemon(node, folder):
    _, daemon = node(start=False)
    getent = folder / "bin/getent"
    getent.parent.mkdir()
    getent.write_text("#!/bin/sh\nwhile [ ! -e {}/back ]; do sleep 0.2; done\n"
                      "[ $3 = carol ] && echo carol:x:4242:1::/:\n".format(folder))
    getent.chmod(0o755)
    with Mounts() as mounts:
        mounts.cover(getent.parent, "/usr/bin")
        daemon.argv[:0] = mounts.prefix
        daemon.start()
        done = run([*mounts.prefix,
                    *daemon.cli_argv("begin", "--id", "1", "--user", "carol", "--gpus", "0")])
        assert done.returncode == 0 and "name service did not answer" in done.stderr
        job = daemon.wait_for_job("1", lambda job: job["state"] == "running")
        assert (job["user"], job["uid"]) == ("carol", None)
        assert wire.request(daemon.socket, "/api/v1/report")[1]["rows"][0]["user"] == "carol"
        (folder / "back").touch()
        daemon.wait_for_job("1", lambda job: job["uid"] == 4242)
