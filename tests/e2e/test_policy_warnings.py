"""A job is stopped only after a warning that its owner can read: on a node, and on real Slurm."""

import contextlib
import os
import pty
import re
import select
import shlex
import shutil
import signal
import subprocess

from harness import GPUTALLY, wait_for
from namespaces import USERS
from policy_rig import IDLE, entries, head_of, ids, open_to_hub
from slurm_rig import Cluster

ONE = "--gres=gpu:1"
POLICY = """\
[policy]
mode = enforce
interval = 1s
idle_warn = 3s
idle_stop = 7s
stop_cpu_busy = yes
"""


def read_until(terminal, words):
    text = ""
    while words not in text:
        assert select.select([terminal], [], [], 120)[0], text
        text += os.read(terminal, 4096).decode()
    return text


def snooze_command(text):
    """The words of the command in a warning, as a shell would split them."""
    return shlex.split(re.search(r"To ask for more time: .*?(gputally .*TEXT)", text).group(1))


def untold(server):
    return {entry["id"] for entry in entries(server, "spare") if entry["reason"] == "untold"}


def await_outcomes(server, jobs):
    """Wait until each job is stopped, or is spared for lack of a warning. Return the stopped."""
    wait_for(lambda: ids(server, "stop") | untold(server) >= set(jobs), "every job's fate", 180, 1)
    return ids(server, "stop")


def test_a_lease_is_stopped_only_if_its_warning_can_be_read(leasing, uids, folder):
    alice, bob = uids
    sim, daemon, lessees = leasing(8, POLICY)
    logs = folder / "logs"
    logs.mkdir()
    os.chown(str(logs), alice, alice)
    leases = {}

    def start(name, stderr, after=""):
        load = " ".join(map(shlex.quote, map(str, sim.load_argv(IDLE))))
        process = lessees.start(
            "--gpus", 1, uid=alice, stdout=subprocess.PIPE, stderr=stderr,
            command=["sh", "-c", "echo $GPUTALLY_LEASE; {} & {} wait".format(load, after)])
        leases[name] = process.stdout.readline().strip()
        return process

    def log(name):
        """As a shell opens it for `> FILE`."""
        file = stack.enter_context((logs / name).open("w"))
        os.fchown(file.fileno(), alice, alice)
        return file

    def terminal():
        ours, theirs = pty.openpty()
        os.fchown(theirs, alice, -1)
        stack.callback(os.close, theirs)
        return ours, theirs

    with contextlib.ExitStack() as stack:
        plain = start("plain", log("plain"), "until [ -e {}/go ]; do sleep 1; done; seq 500 >&2;"
                      .format(logs))
        start("null", subprocess.DEVNULL)
        start("deleted", log("deleted"))
        (logs / "deleted").unlink()
        start("emptied", log("emptied"), "while sleep 1; do : >{}/emptied; done;".format(logs))
        unread = start("unread", subprocess.PIPE)
        os.fchown(unread.stderr.fileno(), alice, alice)
        screen, line = terminal()
        stack.callback(os.close, screen)
        start("terminal", line, "(trap 'sleep 1; exit' TERM; sleep 999 & wait) &")
        closed, line = terminal()
        start("closed", line)
        snoozed = log("snoozed")
        start("snoozed", snoozed)

        read_until(closed, "TEXT")
        os.close(closed)
        warning = wait_for(lambda: (logs / "snoozed").read_text(), "a warning")
        assert "job {} is idle".format(leases["snoozed"]) in warning
        command = [GPUTALLY, *snooze_command(warning)[1:]]
        assert subprocess.run(command, env={"GPUTALLY_HUB": str(folder / "none")}).returncode == 0
        wait_for(lambda: "TEXT" in (logs / "plain").read_text(), "a warning")
        (logs / "go").touch()
        wait_for(lambda: "500" in (logs / "plain").read_text().split(), "the job's own output")

        for _ in range(8):
            lessees.start("--gpus", 1, uid=bob)
        readable = {leases["plain"], leases["terminal"]}
        lost = {leases["emptied"], leases["unread"]}
        assert await_outcomes(daemon, set(leases.values()) - lost - {leases["snoozed"]}) == readable
        wait_for(lambda: lost <= {entry["id"] for entry in entries(daemon, "warn")
                                  if entry["outcome"] == "failed"}, "the lost warnings", interval=1)
        assert ids(daemon, "stop") == readable
        assert "may be stopped" in read_until(screen, "Stopped")

    plain.wait(60)
    text = (logs / "plain").read_text()
    assert re.search(r"(?s)may be stopped.*\n1\n.*\n500\n.*STOP: .*GPU report.*"
                     r"Stopped .*another user", text), text


def test_a_slurm_job_is_stopped_only_if_its_warning_can_be_read(folder):
    with Cluster(nodes=3) as cluster, contextlib.ExitStack() as stack:
        open_to_hub(cluster)
        cluster.install("--config", cluster.config)
        cluster.start()
        home, load, jobs = cluster.home(), cluster.load("idle", IDLE), {}

        def batch(name, *options, script=load):
            jobs[name] = cluster.begin(script, ONE, "-J", name, *options)

        def salloc(name, *options, stderr):
            process = subprocess.Popen(
                [*map(str, cluster.argv("salloc", ONE, "-J", name, *options))], stderr=stderr,
                env={**os.environ, **cluster.env}, stdin=subprocess.DEVNULL, start_new_session=True)
            stack.callback(process.wait)
            stack.callback(process.kill)
            jobs[name] = wait_for(lambda: cluster.run("squeue", "-h", "-tR", "-n", name, "-o%i"))

        batch("plain 5%s $(é)", "-o", "plain.out")
        batch("errors", "-o", "/dev/null", "-e", "errors-%N-%j.err", "--comment=gputally:off")
        batch("null", "-o", "/dev/null")
        batch("null errors", "-e", "/dev/null")
        batch("deleted", "-o", "deleted.out", script="rm deleted.out; " + load)
        batch("emptied", "-o", "emptied.out",
              script=load + " & while sleep 1; do : >emptied.out; done")
        batch("snoozed", "-o", "snoozed.out")
        salloc("no shell", "--no-shell", stderr=subprocess.DEVNULL)
        salloc("silent", "sleep", "999", stderr=subprocess.DEVNULL)
        screen, line = pty.openpty()
        stack.callback(os.close, screen)
        stack.callback(os.close, line)
        os.fchown(line, USERS["ada"], -1)
        salloc("terminal", "sleep", "999", stderr=line)
        cluster.begin("sleep 999", "--gres=gpu:2", "-A", "staff")

        hub = head_of(cluster, folder, settings="page_url = https://gpus.example.org/gpus/",
                      config=POLICY + "scheduler = slurm\nexempt_accounts = staff\n")
        hub.argv[-1] = "0.0.0.0:9850"  # in the cluster's own network
        stack.enter_context(hub).start()

        # She pastes the command on a node whose configuration names no hub.
        warning = wait_for(lambda: (home / "snoozed.out").read_text(), "a warning")
        assert "https://gpus.example.org/gpus/#/job/" + jobs["snoozed"] in warning
        subprocess.run([*map(str, cluster.nodes[0].namespaces.enter), "setpriv", "--reuid=ada",
                        "--regid=ada", "--init-groups", shutil.copy(GPUTALLY, str(cluster.folder)),
                        "--config", str(cluster.config), *snooze_command(warning)[1:]], check=True)

        cluster.submit("sleep 999", ONE, "--array=1-12", "-o", "/dev/null", "-A", "staff",
                       user="bob")
        readable = {jobs[name] for name in ("plain 5%s $(é)", "errors", "terminal")}
        unreadable = {jobs[name] for name in ("null", "null errors", "no shell", "silent")}
        assert await_outcomes(hub, readable | unreadable) == readable
        wait_for(lambda: {jobs["deleted"], jobs["emptied"]} <= {
            entry["id"] for entry in entries(hub, "warn") if entry["outcome"] == "failed"},
            "the lost warnings", interval=1)
        assert ids(hub, "stop") == readable
        assert "may be stopped" in read_until(screen, "STOP: ")

        text = (home / "plain.out").read_text()
        assert 'job {} "plain 5%s $(é)" is idle'.format(jobs["plain 5%s $(é)"]) in text
        for job_id in readable:
            wait_for(lambda: "Stopped " in hub.cli("job", job_id).stdout, "its end", interval=1)

        # With a command to send the warning, one whose errors are lost is stopped, and says so.
        cluster.run("scancel", *(jobs[name] for name in ("null", "deleted", "emptied")),
                    user=None)
        cluster.config.write_text(cluster.config.read_text() + "[client]\nhub = 127.0.0.1:9850\n")
        hub.config.write_text(hub.config.read_text() + "notify_command = /bin/true\n")
        hub.process.send_signal(signal.SIGHUP)
        wait_for(lambda: jobs["null errors"] in ids(hub, "stop"), "its stop", 180, 1)
        cluster.wait(jobs["null errors"], "CANCELLED")
        assert "Stopped " in cluster.reported(jobs["null errors"])
