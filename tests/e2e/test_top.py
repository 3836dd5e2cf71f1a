"""`gputally top`, in a real terminal."""

import os
import re
import signal
import subprocess

import pytest

from harness import ALICE, BOB, Daemon, Job, children, run, wait_for
from terminal import Terminal

CONFIG = "[verdict]\nidle_after = 1s\n[leases]\nenabled = yes\n"
UTF_8 = {"LC_ALL": "C.UTF-8"}


def top(daemon, *words):
    return daemon.cli_argv("top", "--interval", "500ms", *words)


def first_column(screen):
    """Of the rows, which lie between the titles and the line of keys."""
    return [line[1:].split()[0] for line in screen.splitlines()[6:-1] if line]


def rows_are(*names):
    return lambda screen: first_column(screen) == list(names)


def matches(pattern):
    return re.compile(pattern, re.M).search


def test_a_node_at_80_by_24(node, folder):
    sim, daemon = node(gpus=4, config=CONFIG)
    daemon.ready()
    Job(daemon, sim, "busy", "util=80,mem=30G,for=forever", gpus="0")
    Job(daemon, sim, "lazy", "mem=3G,for=forever", gpus="1,2", user=BOB,
        more=["--name", "\u6a21\u578b"])
    sim.adopt(subprocess.Popen(daemon.cli_argv("run", "--gpus", 3, "--", "true")))
    with Terminal(folder) as terminal:
        terminal.start(top(daemon), **UTF_8)
        terminal.wait_for("4 GPUs: 1 in use, 2 held idle, 1 free", "[1 GPUs]",
                          "Idle:    {} 2 GPUs".format(BOB), "Waiting: root 3 GPUs (1 job)",
                          matches(r"^> +0 +held +\d+% +\u25a0+\u00b7* +30.0 GiB .* busy "),
                          matches(r"^ +1 +idle +0% .* lazy +{} +[\d.m]+s".format(BOB)))
        assert "\x1b[33m" in terminal.screen("-e")

        terminal.press("r")
        terminal.wait_for(rows_are("3", "2", "1", "0"))
        terminal.press("s", "s")
        terminal.wait_for("BUSY\u25bc", rows_are("0", "1", "2", "3"))
        terminal.press("i")
        terminal.wait_for("only idle", rows_are("1", "2"))
        terminal.press("i", "/", "B", "U", "x", "BSpace", "Enter")
        terminal.wait_for(rows_are("0"))
        terminal.press("Escape")
        terminal.wait_for(rows_are("0", "1", "2", "3"))

        terminal.press("2")
        terminal.wait_for(rows_are("lazy", "busy"), "\u6a21\u578b")
        terminal.press("Down", "Enter")
        terminal.wait_for("GPU report for job busy of " + ALICE, "Mem 0 ")
        terminal.press("End")
        terminal.wait_for("Advice")
        terminal.press("Escape")
        terminal.wait_for(">busy")

        terminal.press("Tab")
        terminal.wait_for("[3 Users]", rows_are(BOB, ALICE, "root"))
        terminal.press("Enter")
        terminal.wait_for("[2 Jobs]", "user " + BOB, rows_are("lazy"))
        terminal.press("Escape")
        terminal.wait_for("[3 Users]")
        terminal.press("5")
        terminal.wait_for("GPUS WANTED", rows_are("root"))
        terminal.press("?")
        terminal.wait_for("keep the rows that have all the words")

        terminal.press("1")
        terminal.resize(140, 30)
        terminal.wait_for("MODEL", "(simulated)")
        terminal.resize(3, 2)
        terminal.press("End", "Enter", "Escape")
        terminal.resize(40, 8)
        terminal.wait_for("STATE", BOB, without="MEMORY")
        terminal.resize(80, 24)
        terminal.wait_for("MEMORY", "? help")
        terminal.press("q")
        terminal.wait_for("status=0", without="GPUs")


@pytest.mark.parametrize("env", [{"TERM": "vt100"}, {"NO_COLOR": "1"}])
def test_without_colour_or_utf_8(node, folder, env):
    _, daemon = node()
    daemon.ready().begin("7", "1", more=["--name", "caf\u00e9 " + "x" * 99])
    with Terminal(folder) as terminal:
        terminal.start(top(daemon, "--view", "jobs"), LC_ALL="C", **env)
        terminal.wait_for("IDLEv", "caf? xxx", "x~", ">7 ")
        terminal.press("1")
        screen = terminal.wait_for("GPU^", "held", "free")
        assert screen.isascii() and not re.search(r"\x1b\[[\d;]*3[0-7]m", terminal.screen("-e"))


def test_the_keys_work_while_the_daemon_is_slow_or_away(node, folder):
    _, daemon = node(start=False)
    with Terminal(folder) as terminal:
        terminal.start(top(daemon), **UTF_8)
        terminal.wait_for("! gputallyd is not running")
        daemon.start()
        terminal.wait_for("2 free", rows_are("0", "1"), without="!")
        daemon.process.send_signal(signal.SIGSTOP)
        terminal.wait_for("! waiting for gputallyd", "OLD: as of")
        terminal.press("r")
        terminal.wait_for(matches("! (waiting for gputallyd|gputallyd did not answer)"),
                          rows_are("1", "0"))
        daemon.process.send_signal(signal.SIGCONT)
        terminal.wait_for("2 free", without="OLD")
        daemon.kill()
        terminal.wait_for("! gputallyd is not running", "OLD: as of", rows_are("1", "0"))


def test_however_it_ends_the_terminal_is_as_it_was(node, folder):
    _, daemon = node()
    with Terminal(folder) as terminal:
        def modes():
            return run(["stty", "-g", "-F", terminal.state("pane_tty")]).stdout, \
                terminal.state("alternate_on"), terminal.state("cursor_flag")

        before, shell = modes(), int(terminal.state("pane_pid"))
        for end, status in ("q", 0), ("C-c", 0), (signal.SIGTERM, 143):
            terminal.start(top(daemon))
            terminal.wait_for("2 GPUs")
            assert modes() != before
            if isinstance(end, str):
                terminal.press(end)
            else:
                os.kill(children(shell)[0], end)
            terminal.wait_for("status={}".format(status))
            assert modes() == before
        terminal.start(top(daemon))
        terminal.wait_for("2 GPUs")
        pid, = children(shell)
    wait_for(lambda: not os.path.exists("/proc/{}/exe".format(pid)), "it to go with its terminal")


def test_where_it_cannot_draw_it_says_so(folder):
    daemon = Daemon(folder)
    done = daemon.cli("top", check=False)
    assert (done.returncode, done.stdout) == (1, "") and "needs a terminal" in done.stderr
    for words in ["--view", "disks"], ["--interval", "1ms"], ["now"]:
        assert daemon.cli("top", *words, check=False).returncode == 2
    with Terminal(folder, width=120) as terminal:
        for name, reason in ("dumb", "cannot move its cursor"), ("no-such", "is unknown here"):
            terminal.start(top(daemon), TERM=name)
            terminal.wait_for(reason, "status=1")
