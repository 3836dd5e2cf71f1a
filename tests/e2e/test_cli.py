"""The verbs as a person or a script sees them: fields, exit statuses, filters and formats."""

import csv
import io
import json
import re
import signal
import subprocess

import pytest

import wire
from harness import ALICE, BOB, GIB, GPUTALLY, Daemon, Job, environment, run

VERBS = "status job jobs report run begin end hook setup doctor".split()
USAGE = {"allocated_seconds", "busy_seconds", "utilization", "peak_memory_bytes", "energy_joules",
         "coverage", "method"}
JOB = USAGE | {"id", "scheduler", "user", "state", "final", "start", "end", "verdict",
               "cpu_seconds", "gpus"}
RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$")
MARCH = 1709251200  # 2024-03-01T00:00Z
HOUR, DAY = 3600, 86400


def read_csv(daemon, *words):
    return list(csv.DictReader(io.StringIO(daemon.cli(*words, "--csv").stdout)))


def ids(daemon, *words, **options):
    return [job["id"] for job in
            json.loads(daemon.cli("jobs", "--json", *words, **options).stdout)["jobs"]]


def test_help_covers_every_verb(folder):
    daemon = Daemon(folder)
    for verb in VERBS:
        assert "\n  " + verb + " " in daemon.cli("--help").stdout
        text = daemon.cli(verb, "--help").stdout
        assert text.startswith("Usage: gputally " + verb)
        assert daemon.cli("help", verb).stdout == text
    assert daemon.cli("jobs", "--all", "-help").stdout == daemon.cli("help", "jobs").stdout
    assert re.match(r"gputally \d+\.\d+", daemon.cli("--version").stdout)


def test_wrong_usage_exits_with_2_and_quotes_the_word(folder):
    daemon = Daemon(folder)
    for words, reason in [
        (["stauts"], "'stauts'"), (["--jsno"], "'--jsno'"), (["status", "-x"], "'-x'"),
        (["stauts"], "`gputally status`?"), (["--user", "x", "jobs"], "--user goes after the verb"),
        (["jobs", "--all", "-json"], "'-json'"), (["lsf", "elim", "-hh"], "'-hh'"),
        (["status", "now"], "'now'"), (["status", "--socket", "s"], "before the verb"),
        (["jobs", "--config", "c"], "before the verb"), (["--socket"], "needs a value"),
        (["--socket=", "status"], "needs a value"),
        (["job"], "id"), (["job", "1", "2"], "id"), (["job", "x" * 999], "at most"),
        (["jobs", "--user"], "needs a value"), (["jobs", "--limit", "0"], "--limit"),
        (["report", "--since", "1h", "--until", "2h"], "--until 2h is before --since 1h"),
        (["report", "--since", "2199-01-01"], "--since 2199-01-01 is in the future"),
        (["run"], "command"), (["run", "--"], "command"), (["doctor", "who"], "'who'"),
        (["begin", "--user", ALICE, "--gpus", "0"], "--id"),
        (["begin", "--id", "1", "--gpus", "0"], "--user"),
        (["begin", "--id", "1", "--user", ALICE], "--gpus"),
        (["begin", "--id", "a\nb"], "control character"), (["end"], "--id"),
    ]:
        done = daemon.cli(*words, check=False)
        assert (done.returncode, done.stdout) == (2, "") and reason in done.stderr, words


def test_without_a_daemon_each_reading_verb_says_so(folder):
    daemon = Daemon(folder)
    for words in [], ["--user", "top"], ["job", "1"], ["jobs", "--json"], ["report", "--csv"]:
        done = daemon.cli(*words, check=False)
        assert (done.returncode, done.stdout) == (1, "")
        assert "not running" in done.stderr and daemon.socket in done.stderr


def test_the_socket_comes_from_the_flag_the_environment_or_the_file(folder):
    daemon = Daemon(folder, config="[node]\nsocket = {}/file\n".format(folder))
    argv = [GPUTALLY, "--config", daemon.config]
    env = {"GPUTALLY_SOCKET": str(folder / "environment")}
    assert str(folder / "file") in run(argv).stderr
    assert str(folder / "environment") in run(argv, env).stderr
    assert str(folder / "flag") in run(argv + ["--socket=flag"], env, cwd=str(folder)).stderr


def test_every_answer_has_the_fields_of_the_contract(node):
    sim, daemon = node()
    load = Job(daemon, sim, "42", "util=70,mem=3G,for=forever", more=["--account", "physics"])
    running = daemon.wait_for_job("42", lambda job: job["busy_seconds"] and
                                  job["peak_memory_bytes"])
    assert (running["state"], running["final"], running["end"]) == ("running", False, None)

    held, free = json.loads(daemon.cli("--json").stdout)["gpus"]
    assert set(held) >= {"uuid", "node", "index", "name", "state", "utilization",
                         "memory_used_bytes", "jobs"}
    assert (held["uuid"], held["node"], held["index"]) == (sim.uuid(0), "n1", 0)
    assert [(gpu["state"], gpu["jobs"]) for gpu in (held, free)] == [("held", ["42"]), ("free", [])]
    assert re.search(r"^ +0 +held .* 42 +{} +{}\b".format(ALICE, load.process.pid),
                     daemon.cli().stdout, re.M)
    assert [(row["uuid"], row["jobs"]) for row in read_csv(daemon, "status")] == [
        (sim.uuid(0), "42"), (sim.uuid(1), "")]

    job = load.cancel()
    gpu, = job["gpus"]
    assert set(job) >= JOB and set(daemon.json("jobs")["jobs"][0]) >= JOB
    assert set(gpu) >= USAGE and (gpu["uuid"], gpu["node"]) == (sim.uuid(0), "n1")
    assert (job["id"], job["user"], job["state"], job["method"]) == ("42", ALICE, "ended",
                                                                     "exclusive")
    assert RFC_3339.match(job["start"]) and RFC_3339.match(job["end"])
    assert 0 < job["utilization"] <= 1 and 0 < job["coverage"] <= 1
    assert job["peak_memory_bytes"] == 3 * GIB

    assert set(daemon.books(0)) >= {
        "uuid", "node", "busy_seconds", "job_busy_seconds", "outsider_busy_seconds",
        "unattributed_busy_seconds", "elapsed_seconds", "covered_seconds", "gap_seconds"}
    row, = daemon.json("report", "--by", "user")["rows"]
    assert (row["user"], row["jobs"], row["outsider_busy_seconds"]) == (ALICE, 1, 0)
    for field in "allocated_seconds", "busy_seconds", "idle_seconds":
        assert row[field] == job[field] == float(read_csv(daemon, "jobs")[0][field])
    for by, first in ("user", ALICE), ("account", "physics"), ("node", "n1"), ("gpu", "1"):
        assert daemon.cli("report", "--by", by).stdout.splitlines()[2].split()[0] == first
        assert set(read_csv(daemon, "report", "--by", by)[0]) >= set(
            daemon.json("report", "--by", by)["rows"][0]) - {"findings"}
    text = daemon.cli("job", "42").stdout
    assert all(part in text for part in ("job 42 of " + ALICE, "3.0 GiB", job["verdict"], "Advice"))


def test_begin_and_end(node):
    sim, daemon = node()
    daemon.wait_for_state(1, "free")
    daemon.begin("7", sim.uuid(1) + ",0")
    daemon.begin("7", "0,1")  # a prolog may run twice
    again = daemon.cli("begin", "--id", "7", "--user", BOB, "--gpus", "0", check=False)
    assert again.returncode == 1 and "running already" in again.stderr
    assert "GPU report for job 7" in daemon.cli("end", "--id", "7").stdout
    first = daemon.wait_for_job("7")
    assert len(first["gpus"]) == 2 and daemon.json("end", "--id", "7")["end"] == first["end"]

    daemon.begin("7", "1", user=BOB, more=["--cluster", "east"])
    assert daemon.job("7")["user"] == BOB and ids(daemon) == ["7", "7"]
    daemon.begin("7", "0", more=["--cluster", "west"])
    unsure = daemon.cli("end", "--id", "7", check=False)
    assert unsure.returncode == 1 and "--cluster" in unsure.stderr
    assert daemon.json("end", "--id", "7", "--cluster", "east")["user"] == BOB


def test_begin_and_end_pass_on_what_the_scheduler_knows(node):
    _, daemon = node()
    daemon.begin("7", "0", more=["--memory", "16G", "--submit", "2h", "--time-limit", "1-12"])
    wrong = daemon.cli("end", "--id", "7", "--reason", "bored", check=False)
    assert wrong.returncode == 2 and "'bored' is not one of completed, failed" in wrong.stderr
    job = daemon.json("end", "--id", "7", "--reason", "preempted")
    assert (job["host_memory_allocated_bytes"], job["time_limit_seconds"], job["end_reason"]) == (
        16 << 30, 36 * 3600, "preempted")
    assert round(job["wait_seconds"] / 3600) == 2
    assert (job["host_memory_peak_bytes"], job["suspended_seconds"]) == (None, None)


def test_end_returns_though_the_driver_or_the_daemon_hangs(node):
    sim, daemon = node()
    daemon.begin("1", "0")
    daemon.begin("2", "1")
    sim.set(hang="forever")
    daemon.cli("end", "--id", "1")
    daemon.process.send_signal(signal.SIGSTOP)
    assert "it will be told" in daemon.cli("end", "--id", "2").stderr
    daemon.process.send_signal(signal.SIGCONT)
    for job_id in "1", "2":
        daemon.wait_for_job(job_id, lambda job: job["state"] == "ended")
    assert ids(daemon) == ["2", "1"]


@pytest.fixture
def history(node):
    """Three jobs of early March 2024, and one that runs now."""
    _, daemon = node(start=False)
    wire.spool_history(daemon, [
        ("a", MARCH + HOUR, MARCH + 2 * HOUR, {"user": ALICE, "uid": 1, "account": "x"}),
        ("b", MARCH + 23 * HOUR, MARCH + DAY + 3 * HOUR, {"user": "departed", "uid": 4242}),
        ("c", MARCH + 2 * DAY + HOUR, MARCH + 2 * DAY + 3 * HOUR, {"user": ALICE, "uid": 1}),
    ])
    daemon.start().wait_for_job("c")
    daemon.begin("now", "1", user=BOB)
    return daemon


def test_jobs_filters(history):
    utc = {"TZ": "UTC"}
    assert ids(history) == ["now", "c", "b", "a"]
    assert ids(history, "--running") == ids(history, "--since", "1h") == ["now"]
    assert ids(history, "--user", ALICE) == ids(history, "--user", "1") == ["c", "a"]
    assert ids(history, "--user", "departed") == ["b"]
    assert ids(history, "--user", "root") == ids(history, "--user", ALICE, "--running") == []
    assert ids(history, "--since", "2024-03-02", "--until", "2024-03-03", env=utc) == ["b"]
    assert ids(history, "--until", "2024-03-01", env=utc) == []
    assert ids(history, "--until", "2024-03-01", env={"TZ": "EST5"}) == ["a"]
    assert ids(history, "--since", "1960-01-01", "--limit", "2") == ["now", "c"]
    assert history.cli("jobs", "--user", "root").stdout == "No job matches.\n"
    assert "--limit" in history.cli("jobs", "--limit", "3").stdout
    assert "--limit" not in history.cli("jobs", "--limit", "4").stdout


def test_a_report_cuts_jobs_at_its_window(history):
    def hours(by, since, until):
        rows = history.json("report", "--by", by, "--since", since, "--until", until)["rows"]
        return {row[by]: round(row["allocated_seconds"] / HOUR, 2) for row in rows}

    assert hours("user", MARCH, MARCH + 9 * DAY) == {ALICE: 3, "departed": 4}
    assert hours("user", MARCH, MARCH + DAY) == {ALICE: 1, "departed": 1}
    assert hours("account", MARCH, MARCH + DAY) == {"x": 1, None: 1}
    assert hours("user", "2024-03-02T02:00+01:00", "2024-03-03T02:00Z") == {ALICE: 1, "departed": 2}
    assert "Nothing is booked" in history.cli("report", "--until", MARCH).stdout


def test_what_was_not_measured_is_never_zero(history):
    job = history.job("a")
    assert (job["verdict"], job["coverage"]) == ("unknown", 0)
    row, = read_csv(history, "jobs", "--user", "departed")
    for field in "busy_seconds", "utilization", "peak_memory_bytes", "energy_joules":
        assert job[field] is None and row[field] == ""
    assert history.cli("jobs").stdout.splitlines()[-1].split()[-3:] == ["-", "-", "unknown"]
    assert history.json("report", "--until", MARCH + DAY)["rows"][0]["busy_seconds"] is None


def test_outsiders_are_listed_only_when_asked_for(node):
    sim, daemon = node(start=False)
    sim.load("util=30,mem=1G,for=forever")
    assert daemon.start().wait_for_state(0, "outsider")["jobs"] == []
    stay, = ids(daemon, "--outsiders")
    assert ids(daemon) == [] and "in no job" in daemon.cli("job", stay).stdout


def test_long_lists_come_whole(node):
    _, daemon = node(start=False)
    names = [str(number) for number in range(520)]
    wire.spool_history(daemon, [(name, MARCH + 10 * int(name), MARCH + 10 * int(name) + 5,
                                 {"user": ALICE, "uid": 1}) for name in names])
    daemon.start().wait_for_job(names[-1])
    names.reverse()
    assert ids(daemon) == [row["id"] for row in read_csv(daemon, "jobs")] == names
    assert ids(daemon, "--limit", "501") == names[:501]
    table = daemon.cli("jobs").stdout.splitlines()
    assert len(table) == 102 and "latest 100" in table[-1]
    page = wire.request(daemon.socket, "/api/v1/jobs")[1]
    assert len(page["jobs"]) == 500 and page["next_before"]


def test_output_that_cannot_be_written_is_a_failure(node):
    _, daemon = node()
    with open("/dev/full", "w") as full:
        done = subprocess.run(daemon.cli_argv("status"), stdout=full, stderr=subprocess.PIPE,
                              env=environment())
    assert done.returncode == 1 and b"cannot write" in done.stderr


def test_users_text_stays_text(node):
    _, daemon = node(gpus=1)
    names = ["\x1b]0;x\x07\x1b[2J", "two\nlines\r", 'a "b", c', "=1+1", "\t@SUM(1)", "%s%n",
             "'); DROP TABLE jobs; --", "\x9b2J\u202e", "\u6a21\u578b"]
    for number, name in enumerate(names):
        facts = {"user": name, "uid": 4242, "name": name, "account": name, "gpus": "0",
                 "gpus_known": True}
        assert wire.request(daemon.socket, "/api/v1/begin",
                            wire.event("begin", "-{}".format(number), **facts))[0] == 200
    assert [job["name"] for job in daemon.json("jobs")["jobs"]] == names[::-1]

    rows = read_csv(daemon, "jobs")[::-1]
    assert [row["name"] for row in rows] == [
        "?]0;x??[2J", "two?lines?", 'a "b", c', "'=1+1", "?@SUM(1)", "%s%n", names[6], "?2J?",
        names[8]]
    assert rows[1]["id"] == "'-1"
    assert len(daemon.cli("jobs").stdout.splitlines()) == 1 + len(names)
    shown = [daemon.cli(*verb, *form).stdout for form in ([], ["--csv"], ["--json"])
             for verb in (["status"], ["jobs"], ["report"], ["report", "--by", "account"])]
    shown += [daemon.cli("job", "--", "-{}".format(n)).stdout for n in range(len(names))]
    shown += [daemon.cli("job", names[0], check=False).stderr]

    # The daemon logs the name of a spooled file that it cannot read.
    daemon.stop()
    (daemon.state / "spool" / (names[0] + "\nforged.event")).write_text(names[0])
    daemon.start().wait_for_state(0, "held")
    assert "?forged.event" in daemon.log()
    for text in shown + [daemon.log()]:
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", text), text
