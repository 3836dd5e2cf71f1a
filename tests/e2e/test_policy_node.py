"""Policy on a node, for its own leases and for outsiders."""

import contextlib
import email
import email.policy
import http.server
import json
import os
import pty
import select
import signal
import sqlite3
import subprocess
import threading
from pathlib import Path

import pytest

import parts
from harness import ALICE, BOB, as_user, environment, run, wait_for

EXAMPLES = Path(__file__).resolve().parents[2] / "packaging" / "notify"
QUICK = "[policy]\ninterval = 500ms\nidle_warn = 2s\nidle_stop = 5s\n"
IDLE, WORK = "mem=1G,for=forever", "util=90,mem=1G,for=forever"


def script(path, text):
    path.write_text("#!/bin/sh\n" + text + "\n")
    path.chmod(0o755)
    return path


def entries(daemon, action, *more):
    return daemon.json("policy", "log", "--action", action, *more)["entries"]


def await_entries(daemon, action, count=1):
    def settled():
        found = [entry for entry in entries(daemon, action) if entry["outcome"] != "begun"]
        return found if len(found) >= count else None
    return wait_for(settled, "{} of {}".format(count, action), interval=0.5)


def lease_load(sim, lessees, phase, uid):
    """Start a load on a leased GPU. Its stderr is a file of its user's."""
    path = lessees.daemon.folder / "out{}".format(len(lessees.processes))
    path.touch()
    os.chown(str(path), uid, uid)
    with path.open("a") as output:
        process = lessees.start("--gpus", 1, command=sim.load_argv(phase, ready=True), uid=uid,
                                stdout=subprocess.PIPE, stderr=output)
    assert process.stdout.readline() == "ready\n", path.read_text()
    process.output = path
    process.lease = next(lease["id"] for lease in lessees.table()["leases"]
                         if lease["pid"] == process.pid)
    return process


def test_one_idle_lease_makes_way_and_the_hog_waits(leasing, uids, folder):
    alice, bob = uids
    mail = script(folder / "mail", '{{ echo "== $GPUTALLY_USER $GPUTALLY_SUBJECT"; cat; }} >>{}'
                  .format(folder / "mailbox"))
    sim, daemon, lessees = leasing(
        4, QUICK + "mode = off\nmax_gpus_per_user = 50%\nmax_snooze = 1h\n"
        "notify_command = {}\n".format(mail))
    working, snoozed, *others = [lease_load(sim, lessees, phase, alice)
                                 for phase in (WORK, IDLE, IDLE, IDLE)]
    # Until it is seen at work, a slow start would rightly be warned of.
    wait_for(lambda: daemon.gpu(0)["tenants"][0]["evidence"]["used"], "the working job")
    daemon.config.write_text(daemon.config.read_text().replace("mode = off", "mode = enforce"))
    daemon.process.send_signal(signal.SIGHUP)
    queued = lessees.queue("--gpus", 1, uid=alice)

    def snooze(length, uid):
        return daemon.cli("snooze", snoozed.lease, "--for", length, "--reason", "a slow disk",
                          uid=uid, check=False)
    assert "permission denied" in snooze("1m", bob).stderr
    await_entries(daemon, "warn", 3)
    assert "20m00s more" in snooze("40m", alice).stdout
    assert "can have 20m00s more" in snooze("21m", alice).stderr

    # Alone, she is past every deadline and keeps everything.
    wait_for(lambda: {e["id"]: e["reason"] for e in reversed(entries(daemon, "spare"))} == {
        snoozed.lease: "snoozed", **{other.lease: "not_needed" for other in others}},
        "three jobs to be spared", interval=0.5)
    assert entries(daemon, "stop,hold") == [] and len(lessees.ids()) == 4
    for other in others:
        assert "may be stopped at any time after" in other.output.read_text()
        assert " snooze " + other.lease in other.output.read_text()
    assert working.output.read_text() == ""

    newcomer = lessees.hold("--gpus", 1, uid=bob)
    stop, = await_entries(daemon, "stop")
    # The two began within one sample of each other, so either may have been idle longer.
    first, second = others if stop["id"] == others[0].lease else others[::-1]
    assert (stop["id"], stop["outcome"], stop["waiting_user"]) == (first.lease, "done", BOB)
    assert first.wait(60) == -signal.SIGTERM and "is stopped after" in first.output.read_text()
    assert daemon.wait_for_job(first.lease)["end_reason"] == "policy"
    assert newcomer.gpus == str(2 + others.index(first))
    release, = await_entries(daemon, "release")
    hold, = entries(daemon, "hold")
    assert hold["id"] == release["id"] == "request-{}".format(queued.pid)
    assert "more than 2 GPUs" in daemon.cli("policy", "log", hold["id"], uid=alice).stdout
    lessees.finish(newcomer)
    assert lessees.granted(queued).gpus == newcomer.gpus
    assert [p.poll() for p in (working, snoozed, second)] == [None] * 3

    wait_for(lambda: "is stopped after" in (folder / "mailbox").read_text(), "the last mail")
    letters = (folder / "mailbox").read_text().split("== ")[1:]
    assert all(letter.startswith(ALICE) for letter in letters)
    assert sum(letter.count("may be stopped") for letter in letters) >= 3
    assert "a slow disk" in entries(daemon, "snooze")[0]["text"]
    assert len(entries(daemon, "stop")) == 1


def test_a_forgotten_reservation_is_signalled_and_then_ended(leasing, uids):
    alice, bob = uids
    sim, daemon, lessees = leasing(
        1, QUICK + "mode = enforce\ncheckpoint_signal = USR1\ncheckpoint_grace = 1s\n"
        "notify_command = /bin/true\n")
    name = json.loads(daemon.cli("reserve", "--gpus", 1, "--for", "1h", "--json",
                                 uid=alice).stdout)["id"]
    stubborn = subprocess.Popen(
        ["sh", "-c", 'trap "" USR1; exec "$@"', "sh", *sim.load_argv(IDLE, gpu=0, ready=True)],
        env=environment(sim.env), preexec_fn=as_user(alice), stdout=subprocess.PIPE)
    sim.adopt(stubborn)
    assert stubborn.stdout.readline() == b"ready\n"
    assert lessees.hold("--gpus", 1, uid=bob).gpus == "0"
    assert stubborn.wait(60) == -signal.SIGTERM
    await_entries(daemon, "stop")
    latest = [(e["action"], e["id"], e["outcome"]) for e in entries(daemon, "warn,signal,stop")]
    assert latest[:3] == [(action, name, "done") for action in ("stop", "signal", "warn")]


def test_by_default_it_only_logs_and_replay_tells_what_would_be(leasing, uids, folder):
    alice, bob = uids
    sim, daemon, lessees = leasing(2, QUICK + "max_gpus_per_user = 1\n[privacy]\nprivate = yes\n")
    both = {load.lease: load for load in [lease_load(sim, lessees, IDLE, alice) for _ in range(2)]}
    await_entries(daemon, "warn", 2)
    lessees.queue("--gpus", 1, uid=alice)
    lessees.queue("--gpus", 1, uid=bob)
    stop, = await_entries(daemon, "stop")
    idle = both[stop["id"]]
    assert stop["outcome"] == "observed"
    assert [e["outcome"] for e in entries(daemon, "hold")] == ["observed"]
    assert idle.poll() is None and idle.output.read_text() == ""
    assert "would stop " + idle.lease in daemon.cli("policy", "log").stdout

    own = daemon.cli("policy", "log", "--json", uid=alice).stdout
    assert idle.lease in own and BOB not in own
    assert json.loads(daemon.cli("policy", "log", "--json", uid=bob).stdout)["entries"] == []
    assert "private" in daemon.cli("policy", "replay", "--since", "1h", uid=bob, check=False).stderr
    assert "of yours" in daemon.cli("snooze", idle.lease, "--for", "1m", "--reason", "x", uid=bob,
                                    check=False).stderr

    def replay(settings, *more):
        (folder / "trial.conf").write_text(settings)
        return daemon.json("policy", "replay", "--since", "1h", "--config", folder / "trial.conf",
                           *more)
    # A replay sees CPUs less finely, and so may give a job that could be loading its double time.
    wait_for(lambda: replay(QUICK, "--assume-waiting")["stopped"] == 2, "both stops", interval=0.5)
    same = replay(QUICK)
    assert (same["warned"], same["stopped"], same["stopped_and_resumed"]) == (2, 1, 0)
    assert same["jobs"][0]["id"] in both and same["won_back_seconds"] > 0
    assert replay(QUICK + "exempt_users = x, " + ALICE)["warned"] == 0
    assert replay("")["warned"] == 0
    assert "stopped   1 job" in daemon.cli("policy", "replay", "--since", "1h").stdout
    digest = daemon.cli("policy", "digest").stdout
    assert ALICE in digest and "Only observed: warnings 2, stops 1, holds 1" in digest
    assert [load.poll() for load in both.values()] == [None] * 2


def test_an_idle_outsider_is_warned_on_its_terminal_in_the_sites_words(node, uids, folder):
    parts.need_host_pids("no outsider is written to")
    (folder / "outsider.txt").write_bytes(b"\xef\xbb\xbfPlease free\r\nthe GPU on {NODE}.\r\n")
    sim, daemon = node(1, QUICK + "mode = enforce\ntexts_dir = {}\n".format(folder))
    ours, theirs = pty.openpty()
    os.fchown(theirs, uids[0], -1)
    notebook = subprocess.Popen(sim.load_argv(IDLE, gpu=0), env=environment(sim.env), stderr=theirs,
                                preexec_fn=as_user(uids[0]), start_new_session=True)
    sim.adopt(notebook)
    assert select.select([ours], [], [], 60)[0]
    assert b"gputally: Please free the GPU on n1.\r" in os.read(ours, 1000)
    warning, = await_entries(daemon, "warn")
    assert (warning["scheduler"], warning["deadline"]) == ("outsider", None)
    assert notebook.poll() is None
    os.close(ours)
    os.close(theirs)

    (folder / "idle.txt").write_text("{jobb} is idle")
    done = daemon.cli("policy", "texts", check=False)
    assert done.returncode == 1 and "idle.txt: {jobb} is not one of" in done.stderr


def test_the_digest_is_sent_when_a_week_has_ended(node, folder):
    mail = script(folder / "mail", 'echo "$GPUTALLY_USER: $GPUTALLY_SUBJECT" >>"${0%/*}/box"')
    sim, daemon = node(1, QUICK + "mode = warn\nnotify_command = {}\n".format(mail))

    def go_back_a_week():
        with contextlib.closing(sqlite3.connect(str(daemon.state / "policy.db"))) as db, db:
            with contextlib.suppress(sqlite3.OperationalError):
                return db.execute("UPDATE state SET digest_us = digest_us - 604800000000 "
                                  "WHERE digest_us > 0").rowcount
    wait_for(lambda: (daemon.state / "policy.db").exists() and go_back_a_week(), "the journal")
    daemon.stop()
    daemon.start()
    assert [entry["reason"] for entry in await_entries(daemon, "message")] == ["digest"]
    assert (folder / "box").read_text().startswith("root: GPU use from ")


def test_wrong_requests_are_refused_with_their_cause(node):
    sim, daemon = node(1)
    for words, status, cause in [
        ("policy", 2, "give one of"),
        ("policy log --action stpo", 1, "an action is one of"),
        ("policy log --limit 0", 2, "--limit"),
        ("policy replay", 2, "--since"),
        ("policy replay --since 1h --config /none", 1, "/none"),
        ("policy release-all", 1, "names no scheduler"),
        ("snooze 7 --for 1h", 2, "--reason"),
        ("snooze 7 --for soon --reason x", 2, "soon"),
        ("snooze 7 --for 1h --reason x", 1, "no job '7'"),
        ("snooze 7 --for 1h --reason " + "x" * 256, 1, "255 bytes"),
    ]:
        done = daemon.cli(*words.split(), check=False)
        assert done.returncode == status and cause in done.stderr, (words, done.stderr)
    assert "No decision is recorded" in daemon.cli("policy", "log").stdout
    assert not (daemon.state / "policy.db").exists()


def notify(example, user, subject, text, **env):
    return run([EXAMPLES / example], input=text,
               env=dict(env, GPUTALLY_USER=user, GPUTALLY_KIND="jobs", GPUTALLY_SUBJECT=subject))


def test_the_mail_example_keeps_text_out_of_the_headers(folder):
    sendmail = script(folder / "sendmail", 'echo "$@" >{0}/args; cat >{0}/mail'.format(folder))
    env = dict(SENDMAIL=str(sendmail), MAIL_DOMAIN="example.org")
    for user in ("-oQ/tmp", "a,b", "alice\nBcc: bob", "|cat"):
        assert notify("mail", user, "s", "t", **env).returncode == 1
    assert not (folder / "mail").exists()
    assert notify("mail", "alice", "Größe\nBcc: bob", "Cc: bob\n.\n", **env).returncode == 0
    mail = email.message_from_bytes((folder / "mail").read_bytes(), policy=email.policy.default)
    assert (mail["To"], mail["Subject"]) == ("alice@example.org", "GrößeBcc: bob")
    assert (mail["Bcc"], mail["Cc"], mail.get_content()) == (None, None, "Cc: bob\n.\n")
    assert (folder / "args").read_text() == "-i -- alice@example.org\n"


@pytest.mark.parametrize("status", [200, 500])
def test_the_webhook_example_posts_json_and_reports_failure(folder, status):
    if run(["sh", "-c", "command -v curl"]).returncode != 0:
        parts.missing("curl")
    posts = []

    class Chat(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            self.send_response(status)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Chat) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        (folder / "url").write_text("http://127.0.0.1:{}/hook\r\n".format(server.server_port))
        done = notify("webhook", "alice", "Idle", '- job "a\\b" <!all> @all\n- é\n',
                      WEBHOOK_URL_FILE=str(folder / "url"), no_proxy="*")
    assert (done.returncode == 0) == (status == 200), done.stderr
    assert posts == [{"text": 'alice: Idle\n- job "a\\b" &lt;!all&gt; @\u200ball\n- é\n'}]
