"""gputally doctor finds the settings of a node that are valid, and yet cannot work."""

import subprocess

from diagnosis import Diagnosis
from harness import ALICE, GPUTALLY, run, wait_for
from test_policy_node import IDLE, await_entries, script
from test_service import reload


def texts(seen, code):
    return [finding["text"] for finding in seen.all(code)]


def test_a_file_that_has_changed_since_the_daemon_read_it(node, folder):
    sim, daemon = node()
    daemon.ready().config.write_text("; a comment\n[hub]\ninterval = 9s\n[client]\n")
    assert Diagnosis(daemon, sim.env).faults == set()
    changed = "[verdict]\nidle = 3%\n[policy model NVIDIA]\nidle_warn = 1h\n"
    daemon.config.write_text(changed)
    assert Diagnosis(daemon, sim.env)["config_not_applied"]["text"].endswith(
        "gputallyd still uses the old settings of [verdict], [a section with a name]")
    reload(daemon, changed)
    assert Diagnosis(daemon, sim.env).faults == set()
    reload(daemon, changed + "[node]\nlisten = 127.0.0.1:1\n")
    assert "restart gputallyd" in Diagnosis(daemon, sim.env)["config_not_applied"]["fix"]

    daemon.config = "/dev/null"
    seen = Diagnosis(daemon, sim.env)
    assert seen.faults == set() and str(folder) in seen["config_differs"]["text"]


def test_names_that_do_not_exist(node):
    _, daemon = node(config="[policy]\nexempt_users = Root {}, none such, \"0\"\n"
                     "exempt_accounts = physics, phisics\n"
                     "[privacy]\nadmin_group = root; no such group\n"
                     "[leases]\nexclude_gpus = 1, 2\n"
                     "[policy model NVIDIA]\n[policy model Z900]\n"
                     "[prices model Z901]\ngpu_hour = 2\n".format(ALICE))
    daemon.ready().begin("1", "0", more=["--account", "physics"])
    daemon.end("1")
    seen = Diagnosis(daemon)
    assert seen.faults == {"unknown_name", "no_price"} and texts(seen, "unknown_name") == [
        "exempt_users has no effect for 'none such': no such user is known here",
        "exempt_users has no effect for '0': no such user is known here",
        "admin_group has no effect for 'no such group': no such group is known here",
        "[policy model Z900] has no effect: no GPU has 'Z900' in its name",
        "[prices model Z901] has no effect: no GPU has 'Z901' in its name",
        "exclude_gpus has no effect for '2': this node has no such GPU"]
    assert seen["no_price"]["text"].endswith(": " + daemon.gpu(0)["name"])
    assert "account names cannot be checked: phisics (" in seen["names_unchecked"]["text"]

    reload(daemon, "[policy]\nexempt_accounts = phisics\n")
    assert daemon.cli("doctor").stdout.splitlines()[-1].startswith("Some checks could not be made")


def test_a_notify_command_that_cannot_be_run(node, folder, uids):
    command = folder / "private/notify"
    command.parent.mkdir()
    sim, daemon = node(start=False, config="[policy]\nnotify_command = {}\n".format(command))

    def reason():
        found = Diagnosis(daemon, sim.env).all("bad_notify_command")
        assert all(it["level"] == "fault" for it in found)
        return found and found[0]["text"].split(str(command) + ": ")[1]
    assert reason() == "No such file or directory"
    command.mkdir()
    assert reason() == "it is not a file"
    command.rmdir()
    command.write_text("")
    assert reason() == "it is not executable"
    command.chmod(0o755)
    for text, why in [(b"", "it is empty"), (b"#!/bin/sh\r\ncat\r\n", "Windows line endings"),
                      (b"#!/bin/gone -e\n", "the program /bin/gone: No such"),
                      (b"#!/usr/bin/env gone3\n", "the program gone3: No such")]:
        command.write_bytes(text)
        assert why in reason()
    command.write_text("#! /usr/bin/env sh\ntouch $0.ran\n")
    assert not reason() and [it.name for it in command.parent.iterdir()] == ["notify"]

    command.parent.chmod(0o700)
    assert "notify_unchecked" in Diagnosis(daemon, sim.env, uid=uids[0]).warnings
    daemon.folder.chmod(0o777)
    daemon.start(uids[0])
    assert reason() == "Permission denied"


def test_messages_and_warnings_that_have_failed(leasing, folder, uids):
    command = script(folder / "notify", "echo no mail system >&2; exit 3")
    (folder / "idle.txt").write_text("{nonsense}")
    sim, daemon, lessees = leasing(1, "[policy]\nmode = warn\ninterval = 300ms\nidle_warn = 1s\n"
                                   "texts_dir = {}\n".format(folder))
    lessees.start("--gpus", 1, command=sim.load_argv(IDLE), uid=uids[0], stdin=subprocess.DEVNULL,
                  stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    await_entries(daemon, "warn")
    seen = Diagnosis(daemon, sim.env)
    assert "could not warn" in seen["action_failed"]["text"]
    assert "{nonsense} is not one of" in seen["policy_problem"]["text"]

    reload(daemon, daemon.config.read_text() + "notify_command = {}\n".format(command))
    await_entries(daemon, "message")
    found = wait_for(lambda: Diagnosis(daemon, sim.env).all("notify_failed"))[0]
    assert found["level"] == "fault" and "no mail system" in found["text"]


def test_a_damaged_journal(node):
    sim, daemon = node(start=False)
    daemon.state.mkdir()
    (daemon.state / "policy.db").write_text("no journal\n" * 1000)
    assert Diagnosis(daemon.start().ready(), sim.env).faults == {"policy_journal"}


def test_policy_for_a_scheduler_needs_a_hub(site):
    sim, node = site.node(config="[policy]\nscheduler = condor\nmode = warn\n")
    assert Diagnosis(node, sim.env).faults == {"policy_no_hub"}
    site.hub().wait_for_node(node)
    assert Diagnosis(node, sim.env).faults == set()


def test_a_command_of_another_release(site, folder):
    sim, node = site.node()
    hub = site.hub()
    version = run([GPUTALLY, "--version"]).stdout.split()[1].encode()
    other = folder / "gputally"
    with open(GPUTALLY, "rb") as program:
        other.write_bytes(program.read().replace(version + b"\0", b"9" * len(version) + b"\0"))
    other.chmod(0o755)
    for server, code in (node, "daemon_version"), (hub, "hub_version"):
        argv = [other, *server.cli_argv("doctor")[1:]]
        assert code in Diagnosis(server, sim.env, argv=argv).warnings
