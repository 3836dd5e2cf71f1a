"""With `private = yes`, nobody learns of another user's jobs by any route."""

import contextlib
import grp
import json
import os
import pwd
import signal
import socket
import sqlite3
import subprocess

import pytest

import wire
from harness import ALICE, BOB, GPUTALLY, Daemon, Job, run, wait_for
from lessees import Lessees
from mounts import Mounts
from wire import ask

pytestmark = pytest.mark.xdist_group("privacy")

ADMIN, PROXY = "bin", "sys"
SECRET = "a secret of thirty characters."
ROUTES = ["status", "summary", "queue", "leases", "jobs?outsiders=1", "report?by=user",
          "report?by=account", "report?by=gpu", "history", "health"]


def uid_of(name):
    return pwd.getpwnam(name).pw_uid


def private(folder, more=""):
    secret = folder / "secret"
    secret.write_bytes(b"\xef\xbb\xbf" + SECRET.encode() + b"\r\n")
    secret.chmod(0o600)
    return ("[node]\nprivate = yes\n[privacy]\nadmin_group = no such group, {}\nproxy_user = {}\n"
            "proxy_secret_file = {}\n{}".format(
                grp.getgrgid(pwd.getpwnam(ADMIN).pw_gid).gr_name, PROXY, secret, more))


def by_proxy(user):
    return ["X-Gputally-Secret: " + SECRET, "X-Remote-User: " + user]


@pytest.mark.parametrize("role", ["node", "hub"])
def test_no_route_or_verb_names_another_users_job(site, uids, folder, role):
    alice, bob = uids
    sim, daemon = site.node(3, private(folder), munge=True)
    server = site.hub(munge=True, config=private(folder)) if role == "hub" else daemon
    tcp = wire.tcp_address(server.ready())
    with contextlib.closing(Lessees(sim, daemon)) as lessees:
        own = Job(daemon, sim, "own-job", "util=50,mem=1G,for=forever", uid=alice)
        daemon.begin("hidden-job", "1", user=BOB, more=["--cluster", "hidden-cluster"])
        # Ids repeat, so both have an array 12, and a run of its first task.
        for task, user in ("12.0", ALICE), ("12.0", BOB), ("12.1", BOB), ("13.0", BOB):
            daemon.begin(task, "1", user=user, more=["--name", "hidden" if user == BOB else "hers"])
            daemon.cli("end", "--id", task, "--quiet")
        lease = lessees.hold("--gpus", 1, uid=bob)
        waiter = lessees.queue("--gpus", 2, uid=bob)
        intruder = sim.load("util=20,mem=1G,for=forever", gpu=0, user=bob)
        server.wait_for_job("own-job", lambda job: job["events"])
        wait_for(lambda: len(server.json("report")["rows"]) == 2, "both users to be booked")
        secrets = [BOB, "hidden", lease.lease, "outsider-",
                   *('id":{}{}'.format(number, end) for number in (bob, waiter.pid, lease.pid)
                     for end in ",}"), "[{}]".format(intruder.pid)]

        def check(text):
            said = text.replace("nobody else", "")
            assert [secret for secret in secrets if secret in said] == [], text
            return text

        hidden = server.job("hidden-job")["key"]
        server.wait_for_job("13.0")
        for address, headers, uid in [(server.socket, [], alice), (tcp, by_proxy(ALICE), 0),
                                      (server.socket, by_proxy(ALICE)[1:], uid_of(PROXY))]:
            for target in [*ROUTES, "jobs/own-job", "jobs/own-job?since=1h",
                           "jobs/own-job?format=csv", "/metrics", "arrays/12", "jobs/12.0",
                           "jobs?array=12&sort=cost", "jobs?name=hidden",
                           "report?by=user,qos,gpu,day&format=csv"]:
                status, text = ask(address, target, headers, uid)
                assert status == 200, (target, text)
                check(text)
                assert "own-job" in text or target not in ("status", "jobs?outsiders=1", "/metrics")
            for route in "status", "jobs", "report", "history", "arrays/12":
                assert ask(address, route + "?user=" + BOB, headers, uid)[0] == 403
            for target in ["jobs/hidden-job", "jobs/hidden-job?key={}".format(hidden),
                           "jobs/hidden-job?format=csv", "jobs/hidden-job?until=2001-01-01",
                           "jobs/own-job?format=csv&key={}".format(hidden)]:
                assert ask(address, target, headers, uid)[0] == 404
            for target in "arrays/13", "arrays/13.0", "arrays/hidden-job", "jobs/13":
                status, text = ask(address, target, headers, uid)
                assert status == 404 and "no record of it among your jobs" in text, target
            array, task = (json.loads(ask(address, target, headers, uid)[1])
                           for target in ("arrays/12", "jobs/12.0"))
            assert (array["runs"], task["other_runs"], task["array_tasks"]) == (1, 0, 1)
            assert json.loads(ask(address, "jobs?id=hidden-job", headers, uid)[1])["jobs"] == []
        assert "own-job" not in check(ask(tcp, "status", by_proxy("has no job"))[1])
        for words in (["status"], ["jobs"], ["leases"], ["report"], ["job", "own-job"],
                      ["job", "--array", "12"]):
            check(server.cli(*words, uid=alice).stdout)
            check(run([GPUTALLY, "--config", server.config, "--hub", "http://{}:{}".format(*tcp),
                       *words], uid=alice, check=True).stdout)
        check(daemon.cli("policy", "log", uid=alice).stdout)
        assert "private" in daemon.cli("policy", "replay", "--since", "1h", uid=alice,
                                       check=False).stderr
        assert "another user's" in daemon.cli("release", lease.lease, uid=alice, check=False).stderr
        check(lessees.try_now("--gpus", 1, uid=alice).stderr)
        assert {ask(tcp, target)[0] for target in ROUTES if target != "health"} == {401}
        assert "user=" not in check(ask(tcp, "/metrics")[1])

        summary = json.loads(ask(server.socket, "summary", uid=alice)[1])
        assert summary["viewer"] == {"user": ALICE, "admin": False}
        assert summary["private"] and summary["gpus"]["held"] == 3
        assert {user["user"]: user["waiting_gpus"] for user in summary["users"]} == {
            ALICE: 0, None: 2}

        for address, headers, uid in [(server.socket, [], 0), (server.socket, [], uid_of(ADMIN)),
                                      (tcp, by_proxy(ADMIN), 0)]:
            for target in [*ROUTES[:6], "jobs/own-job", "/metrics"]:
                assert BOB in ask(address, target, headers, uid)[1], target

        # An epilog, as root, writes this report into the job's output.
        own.process.kill()
        check(daemon.cli("end", "--id", "own-job").stdout)
    assert server.ledger.stat().st_mode & 0o077 == 0 or server.ledger.parent.stat().st_mode & 1 == 0


def test_a_hub_that_shows_what_its_nodes_hide_says_so(site, folder):
    site.node(1, private(folder), munge=True)
    hub = site.hub(munge=True, config="[privacy]\nprivate = no\n").ready()
    problem, = hub.get("/api/v1/summary")[1]["problems"]
    assert "n1 is private and the hub is not" in problem


def test_a_forgotten_user_is_in_no_answer_and_no_file_and_the_totals_stay(site, uids):
    sim, daemon = site.node(1, munge=True)
    hub = site.hub(munge=True).ready()
    facts = dict(user="zelda", uid=4242, name="zeldas-thesis", account="zelda", gpus="0",
                 gpus_known=True)
    assert wire.request(daemon.socket, "/api/v1/begin", wire.event("begin", "1", **facts))[0] == 200
    sim.load("util=100,for=500ms", gpu=0).wait()
    daemon.end("1")
    hub.wait_for_job("1")
    before, = hub.json("report")["rows"]
    assert hub.cli("forget", "--yes", "zelda", uid=uids[0], check=False).returncode == 1
    hub.cli("forget", "--yes", "zelda")
    for server in hub, daemon:
        job = server.wait_for_job("1", lambda job: job["user"] != "zelda")
        assert job["user"].startswith("forgotten-") and job["uid"] is None
        assert server.json("report")["rows"] == [{**before, "user": job["user"]}]
        for target in [*ROUTES, "jobs/1", "/metrics"]:
            assert "zelda" not in ask(server.socket, target)[1], target
    for server in hub, daemon:
        wait_for(lambda: not [path for path in server.state.rglob("*")
                              if path.is_file() and b"zelda" in path.read_bytes()],
                 "the name to be in none of {}".format(server.state))


@pytest.mark.parametrize("through_hub", [False, True])
def test_a_node_goes_on_answering_while_forget_waits_for_the_journal(site, through_hub):
    _, daemon = site.node(1, munge=through_hub)
    server = site.hub(munge=True).ready() if through_hub else daemon
    daemon.begin("1", "0", user=BOB)
    daemon.cli("snooze", "1", "--for", "1h", "--reason", "staging")
    daemon.end("1")
    server.wait_for_job("1")

    def logged():
        return {entry["user"] for entry in daemon.json("policy", "log")["entries"]}

    def a_child_has_the_journal_open():
        return any("policy.db" in run(["ls", "-l", "/proc/{}/fd".format(pid)]).stdout
                   for pid in run(["pgrep", "-P", daemon.process.pid]).stdout.split())
    assert logged() == {BOB}
    with contextlib.closing(sqlite3.connect(str(daemon.state / "policy.db"))) as journal:
        journal.execute("BEGIN IMMEDIATE")
        forget = subprocess.Popen(server.cli_argv("forget", "--yes", BOB))
        wait_for(a_child_has_the_journal_open, "a child to wait for it", interval=0.05)
        daemon.wait_for_job("1", lambda job: job["user"] != BOB)
    assert forget.wait() == 0
    wait_for(lambda: logged() == {daemon.job("1")["user"]}, "the journal to have the pseudonym")


def test_nobody_is_believed_but_the_kernel_and_the_proxy(node, uids, folder):
    _, daemon = node(1, private(folder), listen="127.0.0.1:0")
    tcp, proxy = wire.tcp_address(daemon.ready()), uid_of(PROXY)
    daemon.begin("hidden-job", "0", user=BOB)
    claim = "X-Remote-User: " + BOB
    for address, headers, uid, status in [
        (tcp, [], 0, 401),
        (tcp, [claim], 0, 403),
        (tcp, [claim], proxy, 403),
        (tcp, [claim, "X-Gputally-Secret: " + SECRET[:-1]], 0, 403),
        (tcp, [claim, "X-Gputally-Secret: "], 0, 403),
        (tcp, by_proxy(BOB)[:1], 0, 401),
        (tcp, [claim, *by_proxy(ALICE)], 0, 400),
        (tcp, by_proxy("x" * 64), 0, 400),
        (tcp, by_proxy("root"), 0, 200),
        (tcp, by_proxy("has no account"), 0, 200),
        (daemon.socket, [claim], uids[0], 403),
        (daemon.socket, [claim], 0, 403),
        (daemon.socket, [], proxy, 401),
    ]:
        for route in "status", "jobs":
            got, text = ask(address, route, headers, uid)
            assert (got, "hidden" in text) == (status, False), (headers, uid, text)
    status, text = ask(tcp, "/metrics")
    assert status == 200 and "gputally_gpu_state" in text and BOB not in text
    assert ask(tcp, "/")[0] == 200
    begin = wire.event("begin", "", scheduler="run")
    status, text = ask(daemon.socket, "begin", [claim], proxy, begin)
    assert status == 403 and "through the proxy" in text


def test_a_page_whose_name_leads_to_loopback_is_refused_and_a_proxy_is_not(node):
    _, daemon = node(1, "[privacy]\nhost_names = gpus.example.org\n", listen="127.0.0.1:0")
    tcp = wire.tcp_address(daemon)
    for host, status in [("rebound.example:9840", 403), ("127.0.0.1.example:9840", 403),
                         ("localhost:9840", 200), ("127.0.0.1:9840", 200), ("[::1]:9840", 200),
                         ("GPUs.example.org:8443", 200), ("behind-a-proxy.example", 200)]:
        answer = wire.exchange(tcp, "GET /api/v1/status HTTP/1.1\r\nHost: {}\r\n\r\n".format(
            host).encode())
        assert wire.parse(answer)[0] == status, host
        pull = wire.message("/api/v1/pull", {}).replace(b"localhost", host.encode())
        assert wire.parse(wire.exchange(tcp, pull))[0] == (403 if status == 403 else 400), host


def test_a_reload_makes_the_site_private(node, uids):
    _, daemon = node(1)
    daemon.begin("hidden-job", "0", user=BOB)
    assert BOB in daemon.cli("status", uid=uids[0]).stdout
    daemon.config.write_text("[hub]\nprivate = yes\n[privacy]\nprivate = no\n")
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: BOB not in daemon.cli("status", uid=uids[0]).stdout, "the reload")


def test_a_hung_name_service_holds_up_no_hook_and_makes_nobody_an_admin(node, uids, folder):
    _, daemon = node(1, private(folder), start=False)
    (folder / "etc").mkdir()
    os.mkfifo(str(folder / "etc/group"))
    with Mounts() as mounts:
        mounts.cover(folder / "etc", "/etc")
        daemon.argv[:0] = mounts.prefix
        daemon.start().ready().begin("hidden-job", "0", user=BOB)
        status, text = ask(daemon.socket, "status", uid=uid_of(ADMIN))
        assert status == 200 and "hidden" not in text
        daemon.cli("run", "--quiet", "--", "true", uid=uids[0])
        assert daemon.end("hidden-job")["final"]
        daemon.stop()


@pytest.mark.parametrize("text, mode, more, cause", [
    (SECRET, 0o644, "", "mode 600"), ("short\n", 0o600, "", "16 to 255"),
    (SECRET + "\n" + SECRET, 0o600, "", "one line"),
    (SECRET, 0o600, "proxy_user = root", "other than root"),
    (SECRET, 0o600, "proxy_user = nobody-at-all", "give its uid"),
    (SECRET, 0o600, "proxy_header = X-User: me", "not the name of a header")])
def test_unsafe_proxy_settings_stop_the_daemon(folder, text, mode, more, cause):
    (folder / "secret").write_text(text)
    (folder / "secret").chmod(mode)
    done = run(Daemon(folder, config="[privacy]\nproxy_secret_file = {}\n{}\n".format(
        folder / "secret", more)).argv)
    assert done.returncode == 1 and cause in done.stderr


def test_a_credential_is_good_for_its_own_request_and_server_once(site, uids, folder):
    munged = site.munge
    _, daemon = site.node(2, private(folder, "host_names = gpus.example\n"), munge=True)
    tcp = wire.tcp_address(daemon.ready())
    daemon.begin("own-job", "0", user=ALICE)
    daemon.begin("hidden-job", "1", user=BOB)

    def jobs(uid):
        done = run([GPUTALLY, "--config", daemon.config, "--hub", "http://{}:{}".format(*tcp),
                    "status", "--json"], uid=uid)
        assert done.returncode == 0, done.stderr
        return [job for gpu in json.loads(done.stdout)["gpus"] for job in gpu["jobs"]]

    assert jobs(uids[0]) == ["own-job"]
    assert jobs(0) == jobs(uid_of(ADMIN)) == ["own-job", "hidden-job"]

    def sealed(payload, server="127.0.0.1:{}"):
        return ["Authorization: Munge " + munged.seal("gputally request to {}\n{}".format(
            server.format(tcp[1]), payload)).strip()]

    get = "GET /api/v1/status\n"
    good = sealed(get)
    for headers in (good, sealed(get, "alias:{0} 127.0.0.1:{0}"), sealed(get, "GPUs.example:80"),
                    sealed(get, socket.gethostname() + ":{}")):
        assert ask(tcp, "status", headers)[0] == 200
    for headers, cause in [(good, "eplay"), (["Authorization: Munge MUNGE:AAAA:"], "refused"),
                           (sealed(get, "other.example:{0} 127.0.0.2:{0}"), "for other.example:"),
                           (sealed(get, "127.0.0.1:1"), "host_names"),
                           (sealed(get, socket.gethostname() + ":1"), "host_names"),
                           (sealed("GET /api/v1/status?user=x\n"), "another request"),
                           (sealed("GET /api/v1/statu\n"), "another request"),
                           (sealed("POST /api/v1/status\n"), "another request"),
                           (sealed("GET /api/v1/status\nmore"), "another request")]:
        status, text = ask(tcp, "status", headers)
        assert status == 403 and cause in text

    end = json.dumps(wire.event("end", "own-job"))
    assert ask(tcp, "end", sealed("POST /api/v1/end\n" + end), body=end.encode())[0] == 403

    waiting = sealed("GET /api/v1/status\n")
    munged.process.send_signal(signal.SIGSTOP)
    with wire.connect(tcp) as line:
        line.sendall("GET /api/v1/status HTTP/1.0\r\n{}\r\n\r\n".format(*waiting).encode())
        assert daemon.job("own-job")["state"] == "running"
        status, answer = wire.parse(wire.read_all(line))
    munged.process.send_signal(signal.SIGCONT)
    assert status == 503 and "munged did not answer" in answer["error"]
