"""`gputally setup node` and `setup hub` on a site's own files, and on a real Slurm of two nodes.

test_setup_page.py has them with the packages and systemd.
"""

import json
import shutil
import signal

import pytest

from harness import GPUTALLY, run, wait_for
from hub_rig import free_port
from policy_rig import Head
from slurm_rig import Cluster

HUB = "localhost:{}".format(free_port())  # no hub runs there
NO_SCHEDULER = ("--scheduler", "leases")
TRUSTING = "[hub]\nauth = none\n"
NOTHING = "Nothing needed to change.\n"


def set_up(config, *words, program=GPUTALLY, status=0):
    done = run([program, "--config", config, "setup", *words, *NO_SCHEDULER])
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


@pytest.mark.parametrize("ending, start", [("\n", ""), ("\r\n", "\ufeff")])
def test_the_sites_lines_stay_and_a_second_run_changes_nothing(folder, ending, start):
    config, real = folder / "link", folder / "real"
    lines = [start + "[Node]  # ours", "#listen = 1.2.3.4:5", "keep_minutes = 7d", "[hub]",
             "auth = none"]
    real.write_bytes(ending.join(lines).encode())
    real.chmod(0o640)
    config.symlink_to(real)
    before = real.read_bytes()

    tried = set_up(config, "node", "--hub", HUB, "--dry-run")
    assert real.read_bytes() == before
    said = set_up(config, "node", "--hub", HUB)
    assert tried == "This is a dry run: nothing below is done.\n" + said
    assert said.splitlines()[:2] == ["{}: set [client] hub = {}".format(config, HUB),
                                     "{}: set [node] listen = 0.0.0.0:9840".format(config)]
    after = ending.join([lines[0], "listen = 0.0.0.0:9840", *lines[1:], "", "[client]",
                         "hub = " + HUB, ""]).encode()
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (after, 0o640)
    assert set_up(config, "node", "--hub", HUB) == set_up(config, "node") == NOTHING
    assert config.is_symlink() and real.read_bytes() == after


def test_only_an_option_replaces_a_value_of_the_sites(folder):
    config = folder / "conf"
    config.write_text("hub = old\n[node]\nlisten = 127.0.0.1:9\n"
                      + TRUSTING + "nodes = a\nlisten =\t10.0.0.1:9\n")
    said = set_up(config, "node", "--hub", HUB) + set_up(config, "hub")
    for words in ("keep your [node] listen = 127.0.0.1:9", "no other machine can reach gputallyd",
                  "keep your [hub] nodes = a", "keep your [hub] listen = 10.0.0.1:9"):
        assert words in said
    set_up(config, "hub", "--nodes", "b[1-2]")
    assert config.read_text() == (
        "#hub = old\nhub = " + HUB + "\n[node]\nlisten = 127.0.0.1:9\n" + TRUSTING
        + "#nodes = a\nnodes = b[1-2]\nlisten =\t10.0.0.1:9\n\n[policy]\nscheduler = leases\n")


def test_a_login_node_gets_the_hubs_address_and_opens_no_port(folder):
    config = folder / "conf"
    config.write_text(TRUSTING)
    said = set_up(config, "node", "--hub", HUB, program=shutil.copy(GPUTALLY, folder))
    assert "is not measured" in said
    assert config.read_text() == TRUSTING + "\n[client]\nhub = {}\n".format(HUB)


@pytest.mark.parametrize("text, words, status, reason", [
    (TRUSTING, ["node"], 2, "--hub head"),
    (TRUSTING, ["node", "--hub", "a\n[hub]"], 2, "--hub needs a value"),
    (TRUSTING, ["node", "--hub", "https://localhost"], 1, "no TLS"),
    (TRUSTING, ["hub"], 1, "--nodes"),
    (TRUSTING, ["hub", "--nodes", "gpu[1-"], 2, "--nodes: "),
    ("[munge]\nsocket = {}/none\n", ["node", "--hub", HUB], 1, "needs munged"),
    ("[node]\nlisen = 1\n", ["node", "--hub", HUB], 1, "did you mean listen"),
])
def test_a_mistake_changes_nothing(folder, text, words, status, reason):
    config = folder / "conf"
    config.write_text(text.format(folder))
    assert reason in set_up(config, *words, status=status)
    assert config.read_text() == text.format(folder)


class Site(Cluster):
    """Each node has an address and a copy of slurm.conf of its own."""

    def __init__(self):
        super().__init__(nodes=2)
        self.config.write_text("[munge]\nsocket = {}/munge/socket\n".format(self.folder))
        self.own = self.folder / "own-prolog"
        self.own.write_text('#!/bin/sh\n: >"{}/ran-$SLURM_JOB_ID"\n'.format(self.folder))
        self.own.chmod(0o755)
        text = self.conf.read_text() + "Prolog={} # ours\n".format(self.own)
        for number, node in enumerate(self.nodes, 11):
            text = text.replace("NodeAddr=127.0.0.1 ", "NodeAddr=127.0.0.{} ".format(number), 1)
            node.listen = "127.0.0.{}:9840".format(number)
        self.conf.write_text(text)
        for node in self.nodes:
            node.conf = node.folder / "etc/slurm.conf"
            for name in ("slurm.conf", "gres.conf", "cgroup.conf"):
                shutil.copy(str(self.folder / name), str(node.conf.parent))

    def spawn(self, name, namespaces, argv, env):
        if name.endswith("-slurmd"):
            env = {"SLURM_CONF": str(self.folder / name.split("-")[0] / "etc/slurm.conf")}
        process = super().spawn(name, namespaces, argv, env)
        self.controller = process if name == "slurmctld" else getattr(self, "controller", None)
        return process

    def set_up(self, node, *words, status=0):
        """On that node, or with None on the head."""
        done = run([*(node or self).namespaces.enter, GPUTALLY, "--config", self.config, "setup",
                    *words], {"SLURM_CONF": str((node or self).conf), "PATH": "/usr/bin:/bin"})
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def stop_controller(self):
        self.controller.terminate()
        self.controller.wait()

    def start_controller(self):
        self.spawn("slurmctld", self.namespaces, ["slurmctld", "-D", "-c"], self.env)


def test_slurm_gets_the_hooks_only_once_every_node_is_ready():
    with Site() as site:
        first, second = site.nodes
        site.start(daemons=False)
        original = site.conf.read_text()
        site.set_up(first, "node", "--hub", "localhost")
        first.start_daemon()
        assert "Epilog=" in first.conf.read_text() and "PrologFlags" not in first.conf.read_text()
        assert "left for `gputally setup hub`" in site.set_up(None, "node")

        said = site.set_up(None, "hub", status=1)
        assert "does not answer on port 9840 of: n2." in said and "--force" in said
        assert "run: scontrol reconfigure" in site.set_up(None, "hub", "--force", "--dry-run")
        assert site.conf.read_text() == original

        plain = site.config.read_text()
        site.config.write_text(plain.replace("scheduler = slurm", "mode = enforce"))
        assert "add --scheduler slurm" in site.set_up(None, "hub", status=1)
        assert "scheduler" not in site.config.read_text()
        site.config.write_text(plain)

        second.start_daemon()
        assert "run: scontrol reconfigure" in site.set_up(None, "hub")
        lines = site.conf.read_text().splitlines()
        assert [line.replace("# replaced by gputally setup: ", "") for line in lines[:-3]] == (
            original.splitlines())
        assert NOTHING in site.set_up(None, "hub")

        job_id = site.submit("true", "--gres=gpu:1", "-w", first.name)
        site.wait(job_id)
        assert (site.folder / ("ran-" + job_id)).exists()
        assert site.reported(job_id).endswith(first.gputally("job", job_id).stdout)

        site.set_up(first, "node")
        assert first.conf.read_text() == site.conf.read_text()

        # A node that comes later has the site's slurm.conf, but not yet the script that it names.
        wrapper = site.folder / "slurm-prolog"
        script = wrapper.read_text()
        wrapper.unlink()
        shutil.copy(str(site.conf), str(second.conf))
        site.set_up(second, "node")
        assert (wrapper.read_text(), second.conf.read_text()) == (script, site.conf.read_text())


def beside_slurm(folder, text, name="slurm.conf"):
    """A node whose controller is out of reach. It gives slurm.conf, and a function that sets up."""
    conf, config = folder / name, folder / "conf"
    conf.parent.mkdir(exist_ok=True)
    conf.write_text(text)
    config.write_text(TRUSTING + "[slurm]\nconf = {}\nbin_dir = {}\n".format(conf, folder))
    (folder / "scontrol").symlink_to("/bin/false")
    return conf, lambda: run([GPUTALLY, "--config", config, "setup", "node", "--hub", HUB,
                              "--scheduler", "slurm"])


@pytest.mark.parametrize("line", ["Epilog=/a Prolog=/b", "Prolog=\\\n/b"])
def test_a_line_that_cannot_become_a_comment_is_refused(folder, line):
    conf, set_up_node = beside_slurm(folder, "ClusterName=lab\n{}\n".format(line))
    before = conf.read_text(), (folder / "conf").read_text()
    done = set_up_node()
    assert done.returncode == 1 and "slurm.conf:2 must change" in done.stderr
    assert (conf.read_text(), (folder / "conf").read_text()) == before


def test_a_script_of_an_included_file_is_kept(folder):
    conf, set_up_node = beside_slurm(folder, "Include more.conf\r\nClusterName=lab")
    (folder / "more.conf").write_text('# ours\nepilog = "/opt/my scripts/*"\n')
    assert set_up_node().returncode == 0
    assert (folder / "more.conf").read_text().splitlines() == [
        "# ours",
        "Epilog={}/slurm-epilog  # added by gputally setup  # Keeps: /opt/my scripts/*".format(
            folder),
        '# replaced by gputally setup: epilog = "/opt/my scripts/*"']
    assert conf.read_text().splitlines()[:2] == ["Include more.conf", "ClusterName=lab"]
    assert "kept='/opt/my scripts/*'" in (folder / "slurm-epilog").read_text()
    assert set_up_node().stdout == NOTHING


def test_a_node_without_a_file_of_its_own_gets_only_the_scripts(folder):
    conf, set_up_node = beside_slurm(folder, "Prolog=/ours\n", "conf-cache/slurm.conf")
    assert "left for `gputally setup hub`" in set_up_node().stdout
    assert conf.read_text() == "Prolog=/ours\n" and "/ours" in (folder / "slurm-prolog").read_text()


def test_the_hub_follows_slurms_nodes():
    with Site() as site:
        first, second = site.nodes
        whole = site.conf.read_text() + (
            "PrivateData=nodes\nNodeName=cpu1 NodeAddr=127.0.0.13 Port=16829 Gres=\"\"\n")
        site.conf.write_text(whole.replace("NodeName=n2 ", "#"))
        site.start_munge()
        site.start_controller()
        for node in site.nodes:
            node.start_daemon()

        def restart_with(text):
            site.stop_controller()
            site.conf.write_text(text)
            site.start_controller()

        def await_nodes(*nodes):
            wait_for(lambda: [(each["address"], each["state"]) for each in hub.health()["nodes"]]
                     == [(node.listen, "ok") for node in nodes], "the hub's nodes")

        with Head(site.folder / "hub", ["auto"], prefix=site.namespaces.enter,
                  env={**site.env, "PATH": "/usr/bin:/bin"},
                  config=site.config.read_text() + "[policy]\ninterval = 1s\n") as hub:
            hub.config.write_text(hub.config.read_text().replace("auth = none", ""))
            hub.start()
            await_nodes(first)
            assert hub.get("/api/v1/queue")[1]["scheduler"] == "slurm"
            restart_with(whole)
            await_nodes(first, second)

            wait_for(lambda: "127.0.0.12" in (hub.state / "books/nodes").read_text(), "the file")
            hub.stop()
            site.stop_controller()
            hub.start()
            await_nodes(first, second)
            site.conf.write_text(whole.replace("NodeName=n1 ", "#"))
            site.start_controller()
            await_nodes(second)

            site.conf.write_text("nonsense\n")
            hub.process.send_signal(signal.SIGHUP)
            wait_for(lambda: "scontrol failed" in (hub.health()["nodes_problem"] or ""), "failure")
            await_nodes(second)
            assert "cannot take its nodes" in json.dumps(hub.get("/api/v1/summary")[1])
            assert "nodes_unread" in hub.findings()
