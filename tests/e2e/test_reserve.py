"""Reservations, limits, and people on GPUs that are someone else's."""

import json
import os
import pty
import select
import shlex
import signal
import subprocess
from datetime import datetime, timedelta

import pytest

import parts
from harness import ALICE, BOB, GIB, as_user, environment, run, wait_for
from slurm_rig import Cluster


def expiry(lease):
    return datetime.strptime(lease["expires"], "%Y-%m-%dT%H:%M:%S.%fZ")


def reserve(daemon, *options, **who):
    return json.loads(daemon.cli("reserve", *options, "--json", **who).stdout)


def test_a_reservation_is_its_users_until_released(leasing, uids):
    sim, daemon, lessees = leasing(2, "[leases]\nmax_duration = 3h\n")
    alice, bob = uids
    script = 'eval "$("$@")" && echo "$GPUTALLY_LEASE $CUDA_VISIBLE_DEVICES"'
    argv = daemon.cli_argv("reserve", "--ids", 1, "--for", "2h")
    name, gpus = run(["sh", "-c", script, "sh", *argv], uid=alice).stdout.split()
    assert gpus == "1"
    assert daemon.cli("reserve", "--gpus", 2, "--for", "1h", check=False).returncode == 75

    daemon.kill()
    daemon.start()
    work = sim.load("util=80,mem=3G,for=forever", gpu=1, user=alice, label="work")
    daemon.wait_for_job(name,
                        lambda job: job["peak_memory_bytes"] and (job["busy_seconds"] or 0) > 1)
    work.kill()
    lease = wait_for(lambda: next(
        (one for one in lessees.table()["leases"] if (one["idle_seconds"] or 0) >= 2), None))
    assert (lease["id"], lease["user"]) == (name, ALICE) and name in daemon.cli("leases").stdout

    for words in (["release", name], ["reserve", "--extend", name, "--for", "1m"]):
        done = daemon.cli(*words, uid=bob, check=False)
        assert done.returncode == 1 and "permission denied" in done.stderr
    longer = reserve(daemon, "--extend", name, "--for", "30m", uid=alice)
    assert abs(expiry(longer) - expiry(lease) - timedelta(minutes=30)) < timedelta(seconds=1)
    for words in (["--extend", name, "--for", "31m"], ["--gpus", 1, "--for", "4h"]):
        done = daemon.cli("reserve", *words, uid=alice, check=False)
        assert done.returncode == 1 and "3h00m" in done.stderr

    daemon.cli("release", name, uid=alice)
    job = daemon.wait_for_job(name)
    assert abs(job["busy_seconds"] - sim.busy("work")) < 0.4 and daemon.stays() == []
    assert (job["scheduler"], job["peak_memory_bytes"]) == ("reserve", 3 * GIB)
    assert "no active lease '{}'".format(name) in daemon.cli("release", name, check=False).stderr


def test_adoption_expiry_and_the_stray_that_keeps_a_gpu(leasing, uids):
    sim, daemon, lessees = leasing(2)
    alice, bob = uids
    notebook = sim.load("mem=9G,for=forever", gpu=1, user=alice)
    assert daemon.cli("reserve", "--ids", 1, "--for", "1h", uid=bob, check=False).returncode == 75
    for duration in ("2s", "1h"):
        lease = reserve(daemon, "--gpus", 1, "--adopt", "--for", duration, uid=alice)
        assert [gpu["index"] for gpu in lease["gpus"]] == [1]
        if duration == "1h":
            wait_for(lambda: [(t["id"], t["pids"]) for t in daemon.gpu(1)["tenants"]]
                     == [(lease["id"], [notebook.pid])], "the notebook to be the lease's")
            daemon.cli("release", lease["id"])
        job = daemon.wait_for_job(lease["id"])
        assert duration == "1h" or job["allocated_seconds"] == 2
        daemon.wait_for_state(1, "outsider")
        assert lessees.try_now("--gpus", 2).returncode == 75
    assert notebook.poll() is None


def test_the_child_of_a_reservations_process_can_lease_more(leasing):
    sim, daemon, lessees = leasing(2)
    lease = reserve(daemon, "--ids", 0, "--for", "1h")
    inner = daemon.cli_argv("run", "--gpus", 1, "--", "sh", "-c", "echo $CUDA_VISIBLE_DEVICES")
    script = 'exec 3<&0; (read go <&3 && {}) & exec "$@" >/dev/null'.format(
        " ".join(map(shlex.quote, inner)))
    notebook = subprocess.Popen(
        ["sh", "-c", script, "sh", *sim.load_argv("mem=1G,for=forever", gpu=0)],
        env=environment(sim.env), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    sim.adopt(notebook)
    wait_for(lambda: [(t["id"], t["pids"]) for t in daemon.gpu(0)["tenants"]]
             == [(lease["id"], [notebook.pid])], "the notebook to be the lease's")
    notebook.stdin.write(b"\n")
    notebook.stdin.close()
    assert notebook.stdout.read() == b"1\n"


def on_a_terminal(argv, env, uid):
    """Start a process whose only tie to its terminal is that it is its controlling one."""
    master, slave = pty.openpty()

    def prepare():
        os.close(os.open(os.ttyname(slave), os.O_RDWR))
        as_user(uid)()
    process = subprocess.Popen(argv, env=environment(env), start_new_session=True,
                               preexec_fn=prepare, stdin=subprocess.DEVNULL,
                               stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return process, master, slave


@pytest.mark.parametrize("stop", [False, True], ids=["told", "signalled"])
def test_an_intruder_is_shown_told_and_maybe_stopped(leasing, uids, stop):
    if stop:
        parts.need_host_pids("no signal is sent")
    sim, daemon, lessees = leasing(2, "[leases]\nintruder_signal = TERM\n" if stop else "")
    alice, bob = uids
    holder = lessees.hold("--gpus", 2, uid=alice)
    own = sim.load("mem=1G,for=forever", gpu=1, user=alice)
    intruder, master, slave = on_a_terminal(
        sim.load_argv("util=50,mem=1G,for=forever", gpu=0), sim.env, bob)
    sim.adopt(intruder)
    assert select.select([master], [], [], 60)[0], "the intruder was not told"
    told = os.read(master, 1000).decode()
    assert "process {} is on GPU 0".format(intruder.pid) in told and holder.lease in told
    if stop:
        assert intruder.wait(60) == -signal.SIGTERM
    else:
        assert [(t["user"], t["intrudes"]) for t in daemon.gpu(0)["tenants"]] == [
            (ALICE, False), (BOB, True)]
        assert "(intruder)" in daemon.cli("status").stdout and intruder.poll() is None
    os.close(master)
    os.close(slave)

    stay, = wait_for(lambda: [it for it in daemon.stays() if it["user"] == BOB and it["events"]])
    assert [(e["kind"], e["job"], e["user"]) for e in stay["events"]] == [
        ("intrusion", holder.lease, ALICE)]
    assert "{} held".format(ALICE) in daemon.cli("job", stay["id"]).stdout
    assert "{} ({}) came on to its GPU 0".format(BOB, stay["id"]) in lessees.finish(holder)
    assert own.poll() is None


def test_no_signal_is_sent_where_the_drivers_pids_may_mean_others(node, uids):
    own_pids = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    if run([*own_pids, "true"]).returncode != 0:
        parts.missing("permission to make namespaces")
    sim, daemon = node(1, "[leases]\nintruder_signal = KILL\n", start=False)
    script = """
        {0} 2>log &
        until {1}; do sleep 0.1; done
        setpriv --reuid {2} {3} &
        until grep "which is leased to root" log; do sleep 0.1; done
        # A signal would have gone before this answer, and decided how the load ends.
        until {4}; do sleep 0.1; done
        kill -TERM $!; wait $!""".format(
        " ".join(map(shlex.quote, daemon.argv)),
        " ".join(map(shlex.quote, daemon.cli_argv("reserve", "--gpus", 1, "--for", "1h"))),
        uids[1], " ".join(map(shlex.quote, sim.load_argv("mem=1G,for=forever", gpu=0))),
        " ".join(map(shlex.quote, daemon.cli_argv("status"))))
    done = run([*own_pids, "sh", "-c", script], sim.env, cwd=str(daemon.folder))
    assert done.returncode == 128 + signal.SIGTERM, done.stderr


def test_where_slurm_assigns_the_gpus_leases_are_refused():
    with Cluster() as cluster:
        cluster.install()
        cluster.start()
        node = cluster.nodes[0]
        cluster.wait(cluster.submit("true", "--gres=gpu:1"))
        for words in (["run", "--gpus", "1", "true"], ["reserve", "--gpus", "1", "--for", "1h"]):
            done = node.gputally(*words, check=False)
            assert done.returncode == 1 and "srun --gpus" in done.stderr
