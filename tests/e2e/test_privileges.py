"""What of a node is root, and what the daemon's account can bring about."""

import contextlib
import http.server
import json
import os
import pwd
import signal
import socketserver
import subprocess
import threading
from pathlib import Path

import pytest

import wire
from harness import ALICE, GPUTALLY, Job, as_user, family, has_ended, run, wait_for
from namespaces import USERS, need_namespaces
from policy_rig import IDLE, WORK
from slurm_rig import Cluster, single_queries
from test_hub_privileges import describe, listening_sockets
from test_privacy import ask
from test_service import reload

pytestmark = pytest.mark.usefixtures("uids")  # which needs root

NODE_UID = 2100009840


def usual_uid():
    try:
        return pwd.getpwnam("gputally").pw_uid
    except KeyError:
        return NODE_UID


def processes(daemon):
    return {it["Name"][0]: it for it in map(describe, family(daemon.process.pid))}


def test_only_the_helper_and_the_sampler_are_root(node):
    _, daemon = node(listen="127.0.0.1:0")
    ours, listening = processes(daemon.ready()), listening_sockets()
    assert set(ours) == {"gputallyd", "gputally-disk", "gputally-root", "gputally-driver"}
    assert len(listening.intersection(ours["gputallyd"]["files"])) == 2
    for name in "gputallyd", "gputally-disk":
        it = ours[name]
        assert it["Uid"] == [str(uid) for uid in (usual_uid(), usual_uid(), NODE_UID, usual_uid())]
        assert "0" not in it["Gid"] + it["Groups"] and it["NoNewPrivs"] == ["1"]
        assert [int(it[key][0], 16) for key in ("CapPrm", "CapEff", "CapInh", "CapAmb")] == [0] * 4
    for name in "gputally-root", "gputally-driver":
        assert ours[name]["Uid"] == ["0"] * 4 and not listening.intersection(ours[name]["files"])
        assert not [file for file in ours[name]["files"] if str(daemon.state) in file]

    health = daemon.health()
    assert (health["uid"], health["account_uid"]) == (0, usual_uid())
    assert [str(health["helper_pid"])] == ours["gputally-root"]["Pid"]
    wait_for(lambda: daemon.health()["cost"]["driver_pss_bytes"], "the sampler's memory")
    daemon.kill()
    wait_for(lambda: all(has_ended(it["Pid"][0]) for it in ours.values()), "all of them to end")


def test_an_ordinary_users_daemon_has_no_helper(node, uids):
    _, daemon = node(start=False)
    os.chown(str(daemon.folder), uids[0], uids[0])
    ours = processes(daemon.start(uids[0]).ready())
    assert set(ours) == {"gputallyd", "gputally-disk", "gputally-driver"}
    assert {uid for it in ours.values() for uid in it["Uid"]} == {str(uids[0])}


def test_the_daemon_does_not_go_on_without_its_helper(node):
    _, daemon = node()
    os.kill(daemon.health()["helper_pid"], signal.SIGKILL)
    process, daemon.process = daemon.process, None
    assert process.wait(60) == 1 and "the root helper has died" in daemon.log()


def test_a_state_folder_of_roots_is_handed_over(node):
    _, daemon = node()
    daemon.ready().begin("old", 0)
    daemon.stop()
    run(["chown", "-R", "0:0", daemon.state])
    daemon.cli("end", "--id", "old", "--quiet", check=False)
    assert list(daemon.state.glob("spool/*.event"))
    assert daemon.start().wait_for_job("old")["user"] == ALICE
    wait_for(lambda: not list(daemon.state.glob("spool/*")), "the spool to be emptied")
    assert {path.stat().st_uid for path in [daemon.state, *daemon.state.iterdir()]} == {usual_uid()}


def test_a_state_folder_that_holds_the_configuration_is_not_given_away(node):
    _, daemon = node()
    daemon.stop()
    done = run([*daemon.argv, "--state-dir", daemon.config.parent])
    assert done.returncode == 1 and "lies in the state directory" in done.stderr
    assert daemon.config.stat().st_uid == daemon.config.parent.stat().st_uid == 0


def test_root_follows_no_link_that_the_account_has_put_in_the_spools_place(node, folder):
    _, daemon = node()
    daemon.stop()
    roots, spool = folder / "roots", daemon.state / "spool"
    roots.mkdir()
    spool.rmdir()
    assert run(["ln", "-s", roots, spool], uid=usual_uid()).returncode == 0
    for config in "", "[node]\nsocket = {}\nstate_dir = {}\n".format(daemon.socket, daemon.state):
        daemon.config.write_text(config)
        done = daemon.cli("begin", "--id", "1", "--user", ALICE, "--gpus", 0, check=False)
        assert done.returncode == 1 and "cannot open the spool" in done.stderr
        with contextlib.suppress(FileNotFoundError):
            os.unlink(daemon.socket + ".spool")
    done = run(daemon.argv, daemon.env)
    assert done.returncode == 1 and "a link that root does not own" in done.stderr
    assert (list(roots.iterdir()), roots.stat().st_uid) == ([], 0)


def test_hidepid_hides_nothing_from_the_daemon(node, uids):
    need_namespaces()
    if tuple(map(int, os.uname().release.split(".")[:2])) < (5, 8):
        pytest.skip("before Linux 5.8, hidepid on one mount of /proc changes them all")
    sim, daemon = node(start=False)
    daemon.argv[:0] = ["unshare", "--mount", "sh", "-ec",
                       'mount -t proc -o hidepid=2 proc /proc; exec "$@"', "sh"]
    early = sim.load(IDLE, gpu=1, user=uids[0])
    daemon.start().ready()
    inside = ["nsenter", "--mount", "--target", daemon.process.pid, "--setuid", usual_uid(),
              "--setgid", usual_uid()]
    assert run([*inside, "test", "!", "-e", "/proc/{}".format(early.pid)]).returncode == 0
    tenant, = wait_for(lambda: daemon.gpu(1)["tenants"], "the outsider")
    assert (tenant["user"], tenant["pids"]) == (ALICE, [early.pid])
    job = Job(daemon, sim, "7", "util=50,mem=1G,cpu=0.5,for=3s", uid=uids[0]).check_exact()
    assert job["cpu_seconds"] > 0


def test_a_secret_that_only_root_can_read_is_changed_by_a_reload(node, folder):
    secret = folder / "secret"
    secret.touch(0o600)
    secret.write_text("the first of two secrets")
    config = "[privacy]\nprivate = yes\nproxy_secret_file = {}\n".format(secret)
    _, daemon = node(config=config, listen="127.0.0.1:0")
    daemon.ready().begin("1", 0)

    def opens(word):
        return '"1"' in ask(wire.tcp_address(daemon), "jobs", [
            "X-Gputally-Secret: the {} of two secrets".format(word), "X-Remote-User: " + ALICE])[1]
    assert (opens("first"), opens("second")) == (True, False)
    secret.write_text("the second of two secrets")
    assert "reloaded" in reload(daemon, config)
    assert (opens("first"), opens("second")) == (False, True)
    secret.write_text("short")
    assert "must hold one line" in reload(daemon, config) and opens("second")


def test_policy_stops_no_process_of_roots(leasing, uids):
    sim, daemon, lessees = leasing(
        1, "[policy]\ninterval = 500ms\nidle_warn = 1s\nidle_stop = 2s\nmode = enforce\n"
        "notify_command = /bin/true\n")
    roots = lessees.start("--gpus", 1, command=sim.load_argv(IDLE, ready=True))
    assert roots.stdout.readline() == "ready\n"
    lessees.queue("--gpus", 1, uid=uids[0], command=sim.load_argv(WORK))
    wait_for(lambda: "may not signal" in daemon.cli("policy", "log", "--action", "stop").stdout,
             "the stop to be refused", interval=0.5)
    assert roots.poll() is None


@contextlib.contextmanager
def stand_in(path, answer):
    """Something on the daemon's socket that gives one answer to every request."""
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            body = json.dumps(answer).encode()
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    with socketserver.UnixStreamServer(str(path), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield
        server.shutdown()


def test_a_grant_sets_no_variable_but_a_leases_own(folder):
    """Grid Engine's prolog, `run` and LSF's starter take a grant's variables in the same way."""
    variables = {"CUDA_VISIBLE_DEVICES": "3", "BASH_ENV": "/chosen", "X; id; Y": "", "PATH": None}
    with stand_in(folder / "sock", {"id": "lease-1", "gpus": [], "environment": variables}):
        done = run([GPUTALLY, "--socket", folder / "sock", "reserve", "--gpus", 1, "--for", "1h"])
    assert done.stdout == "export CUDA_VISIBLE_DEVICES='3'\n", done.stderr


def test_the_report_goes_where_slurm_has_told_root():
    with Cluster(own_names=True) as cluster:
        cluster.conf.write_text(cluster.conf.read_text() + "PrivateData=jobs\n")
        cluster.install()
        cluster.start()
        node, chosen = cluster.nodes[0], cluster.home() / "chosen"
        subprocess.run(["touch", str(chosen)], preexec_fn=as_user(USERS["ada"]), check=True)
        before = cluster.queries()
        job_id = cluster.begin(cluster.until("end"), "-G1", "-Jprivate")
        node.job(job_id, name="private")
        node.gputally("end", "--id", job_id)
        job = node.job(job_id, final=True)
        records = Path(str(node.socket) + ".slurm")
        assert run(["test", "-r", records, "-o", "-w", records], uid=usual_uid()).returncode == 1

        node.stop_daemon()
        node.socket.unlink()
        with stand_in(node.socket, dict(job, output=str(chosen))):
            cluster.release("end")
            assert job_id in cluster.reported(job_id)
        assert chosen.read_text() == ""
        assert cluster.queries() - before == single_queries(1)
