"""The daemons as services: notices to systemd, SIGHUP and --check-config."""

import contextlib
import os
import signal
import socket
from pathlib import Path

import pytest

from harness import ALICE, BIN, GPUTALLYD, run, wait_for


@contextlib.contextmanager
def manager(name):
    """Stands in for systemd's socket, and gives a function that returns the next notice."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
        line.settimeout(60)
        line.bind(name.replace("@", "\0"))
        if name.startswith("/"):
            os.chmod(name, 0o777)  # as systemd's is, for daemons that have given up root
        yield lambda: line.recv(4096).decode()


def reload(daemon, text):
    """Change the file, send SIGHUP, and return what is logged about it."""
    before = len(daemon.log())
    daemon.config.write_text(text)
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: any(word in daemon.log()[before:] for word in ("reloaded", "settings stay")),
             "the reload", interval=0.02)
    return daemon.log()[before:]


@pytest.mark.parametrize("form", ["{}/notify", "@{}/notify"])
def test_a_node_is_ready_when_it_says_so(node, folder, form):
    _, daemon = node(start=False)
    daemon.env["NOTIFY_SOCKET"] = form.format(folder)
    with manager(form.format(folder)) as notice:
        daemon.launch()
        assert notice() == "READY=1"
        daemon.cli("status")
        reload(daemon, "[node]\nkeep_jobs = soon\n")
        assert notice().startswith("STATUS=Not reloaded: {}:2: keep_jobs".format(daemon.config))
        reload(daemon, "")
        assert notice() == "STATUS="
        daemon.stop()
        assert notice() == "STOPPING=1"


def test_a_node_that_cannot_start_is_never_ready(node, folder):
    _, daemon = node(start=False)
    daemon.state.mkdir()
    daemon.ledger.write_text("this is not a ledger\n" * 100)
    with manager(str(folder / "notify")) as notice:
        assert run(daemon.argv, {"NOTIFY_SOCKET": str(folder / "notify")}).returncode == 1
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
            line.sendto(b"the first", str(folder / "notify"))
        assert notice() == "the first"


def test_a_manager_that_has_gone_stops_nothing(node, folder):
    _, daemon = node(start=False)
    daemon.env["NOTIFY_SOCKET"] = str(folder / "absent")
    assert "cannot send a notice" in daemon.start().log()


def test_a_reload_changes_settings_and_keeps_leases(leasing):
    _, daemon, lessees = leasing(3, config="[leases]\nexclude_gpus = 1, 2\n")
    daemon.ready()
    lessees.hold("--gpus", "1")
    held = lessees.ids()
    assert daemon.json("leases")["free"] == 0

    said = reload(daemon, "[leases]\nexclude_gpus = 2\nmax_duration = 1h\n[node]\nlisten = off\n")
    assert "changed [leases] exclude_gpus, [leases] max_duration\n" in said
    assert "only at a restart: [node] listen\n" in said
    assert daemon.json("leases")["free"] == 1 and lessees.ids() == held
    assert daemon.json("status")["node"] == "n1"

    # Not even the lines above the wrong one are taken.
    said = reload(daemon, "[leases]\nmax_duration = 9h\nexclude_gpus = none of them\n")
    assert "gputally.conf:3: exclude_gpus" in said and "the old settings stay" in said
    daemon.config.write_text("")
    assert daemon.json("leases")["free"] == 1
    assert "1h" in daemon.cli("reserve", "--gpus", "1", "--for", "2h", check=False).stderr

    reload(daemon, "")
    assert daemon.json("leases")["free"] == 2 and lessees.ids() == held


def test_a_reload_changes_verdicts_and_who_may_begin_jobs(node, uids):
    _, daemon = node(config="[node]\nscheduler_users = {}\n".format(ALICE))

    def may_begin(job):
        return daemon.cli("begin", "--id", job, "--user", ALICE, "--gpus", "0", uid=uids[0],
                          check=False).returncode == 0

    assert daemon.ready() and may_begin("1")
    before = daemon.wait_for_job("1", lambda job: job["coverage"])["verdict"]
    reload(daemon, "[verdict]\nmin_duration = 0\nmin_coverage = 0%\n")
    assert not may_begin("2")
    assert daemon.end("1")["verdict"] != before


def test_a_hub_is_ready_when_it_says_so_and_takes_new_nodes(site, folder):
    with manager(str(folder / "notify")) as notice:
        first, second = site.node()[1], site.node()[1]
        hub = site.hub([first], start=False, env={"NOTIFY_SOCKET": str(folder / "notify")})
        hub.launch()
        assert notice() == "READY=1"
        hub.wait_for_node(first)

        text = hub.config.read_text()
        assert "the old settings stay" in reload(hub, text.replace(first.address, "gpu[9-"))
        assert [node["address"] for node in hub.health()["nodes"]] == [first.address]
        said = reload(hub, text.replace(first.address, second.address) + "[hub]\nlisten = off\n")
        assert "changed [hub] nodes\n" in said and "only at a restart: [hub] listen\n" in said
        hub.wait_for_node(second)


@pytest.mark.parametrize("program", [GPUTALLYD, BIN / "gputally-hub"])
def test_check_config_starts_nothing(folder, program):
    config = folder / "gputally.conf"
    argv = [program, "--check-config", "--config", config, "--state-dir", folder / "state",
            "--socket", folder / "sock"]
    assert "cannot read" in run(argv).stderr
    config.write_text("[hub]\nnodes = gpu[1-4]\n")
    done = run(argv)
    assert (done.returncode, done.stdout) == (0, "{} is valid\n".format(config))
    config.write_text("[hub]\nnodes = gpu[1-4]\n[node]\nlisten = everywhere\n")
    done = run(argv)
    assert done.returncode == 1 and "{}:4: listen".format(config) in done.stderr
    assert list(Path(folder).iterdir()) == [config]
