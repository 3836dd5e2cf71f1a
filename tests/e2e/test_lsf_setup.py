"""The elim by itself, `setup lsf`, and what `doctor` says of an OpenLava or LSF site."""

import contextlib
import json
import os
import subprocess

import pytest

from harness import environment, has_ended, wait_for
from openlava_rig import Lava, Site, write

FAST = ("--interval", "100ms")


@contextlib.contextmanager
def elim(argv, env=None):
    """Started as lim does it. Every read() is checked to be whole reports."""
    process = subprocess.Popen([str(word) for word in argv], env=environment(env), bufsize=0,
                               stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                               preexec_fn=lambda: os.close(2))

    def until(wanted):
        def seen():
            text = process.stdout.read(1 << 16).decode()
            assert text.endswith("\n"), text
            for words in map(str.split, text.splitlines()):
                assert len(words) == 1 + 2 * int(words[0]), text
            return wanted in text.splitlines()
        wait_for(seen, repr(wanted), interval=0)
    process.until = until
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        process.stdout.close()


def test_the_elim_counts_what_batch_jobs_may_have_and_0_when_it_cannot_know(node):
    sim, daemon = node(gpus=4, start=False)
    with elim(daemon.cli_argv("lsf", "elim", *FAST)) as process:
        process.until("1 gpu 0")
        daemon.start()
        process.until("1 gpu 4")
        daemon.cli("reserve", "--gpus", 1, "--for", "1h", "--ids", 0)
        process.until("1 gpu 3")
        sim.set(gpu=3, lost=True)
        process.until("1 gpu 2")
        daemon.kill()
        process.until("1 gpu 0")
        process.stdout.close()
        assert process.wait(60) == 1


@pytest.mark.parametrize("script, report", [
    ("echo 2 lic 3 gpu 9; exec sleep 1000", "2 gpu 0 lic 3"),
    ("printf '2 a 1\\nb '; sleep 0.5; echo 2; echo 1 a 5; exec sleep 1000", "3 gpu 0 a 5 b 2"),
    ("echo 1 a 1; printf '2 a 7 b'; exec sleep 1000", "2 gpu 0 a 1"),
    ("[ -e $0.ran ] && exit; touch $0.ran; echo 1 a 1", "2 gpu 0 a -"),
    ("[ -e $0.ran ] || { touch $0.ran; echo Traceback; exec sleep 1000; }\n"
     "echo 1 again 1; exec sleep 1000", "2 gpu 0 again 1"),
    ("exec yes 1 flood 1", "2 gpu 0 flood 1"),
    ("exec sleep 1000", "1 gpu 0"),
], ids=["plain", "slow", "cut-short", "dies", "wrong", "floods", "silent"])
def test_a_sites_own_elim_is_merged(node, script, report):
    _, daemon = node(start=False)
    own = write(daemon.folder / "own", "#!/bin/sh\n" + script + "\n", 0o755)
    with elim(daemon.cli_argv("lsf", "elim", *FAST, "--", own)) as process:
        process.until(report)


def test_the_script_serves_as_either_kind_of_elim_and_stops_on_sigterm(node):
    _, daemon = node(gpus=2)
    site = Site(daemon)
    write(site.elim.with_suffix(".site"),
          '#!/bin/sh\nsleep 1000 & echo $! >$0.pid; echo 1 args "$1$2"; wait\n', 0o755)
    with elim([site.elim, "-a", "b"]) as process:
        process.until("2 gpu 2 args -ab")
        process.terminate()
        assert process.wait(60) == 0
        pid = int(site.elim.with_suffix(".site.pid").read_text())
        wait_for(lambda: has_ended(pid), "the site's elim to end")

    ibm = site.elim.with_suffix(".gputally")
    site.elim.rename(ibm)
    with elim([ibm], {"ELIM_ABORT_VALUE": "97", "LSF_RESOURCES": "lic gpu"}) as process:
        process.until("1 gpu 2")
    with elim([ibm], {"ELIM_ABORT_VALUE": "97", "LSF_RESOURCES": "lic"}) as process:
        assert (process.stdout.read(), process.wait(60)) == (b"", 97)


def test_setup_shows_its_scripts_and_guards_the_sites_files(node):
    _, daemon = node(start=False)
    env = {"LSF_ENVDIR": str(daemon.folder)}
    shown = daemon.cli("setup", "lsf", env=env).stdout
    assert "FIRST create" in shown and "No lsf.conf" in shown
    assert "--socket '{}' lsf elim --interval 15s".format(daemon.socket) in shown

    assert '/lsf-elim "${LSF_SERVERDIR:?}"/elim\n' in shown

    hooks = daemon.folder / "hooks"
    first = daemon.cli("setup", "lsf", "--write", hooks, env=env).stdout
    assert "JOB_STARTER = . {}/lsf-starter;\n".format(hooks) in first and "FIRST" not in first
    assert daemon.cli("setup", "lsf", "--write", hooks, env=env).stdout == first

    write(hooks / "lsf-starter", "mine\n")
    for place, why in ((hooks, "gputally did not write it"), (hooks / "a;b", "a plainer path")):
        done = daemon.cli("setup", "lsf", "--write", place, env=env, check=False)
        assert (done.returncode, done.stdout) == (1, "") and why in done.stderr
    assert (hooks / "lsf-starter").read_text() == "mine\n"


def findings(site, sim):
    done = site.daemon.cli("doctor", "--json", env={**site.env, **sim.env}, check=False)
    return sorted("{level} {code}".format(**it)
                  for it in json.loads(done.stdout)["findings"] if it["check"] == "lsf")


def test_doctor_spots_each_way_of_miscounting(node):
    sim, daemon = node()
    site = Site(daemon, queues={"gpuq": "RES_REQ = rusage[gpu=1]"})
    unasked = "warning lsf_conf"  # this site has files, and no commands

    assert findings(site, sim) == [unasked]
    for name, old, new, expected in [
            ("lsf.shared", "N           N", "N           Y", ["fault lsf_release"]),
            ("lsf.shared", "RELEASE", "CONSUMABLE", ["fault lsf_release"]),
            ("lsf.shared", "15", "()", [unasked, "warning lsf_fixed_count"]),
            ("lsf.shared", "gpu  ", "gpu4 ", ["fault lsf_resource_name"]),
            ("lsf.shared", "G  DESC", "G RELEASE DESC", ["fault lsf_dropped_row"]),
            ("lsf.cluster.lab", "gpu ", "#gpu ", ["fault lsf_resource"]),
            ("lsb.queues", "gpu=1", "gpu=1:duration=1", ["fault lsf_duration"]),
            ("lsb.queues", "gpu=1", "gpu=4", [unasked, "warning lsf_queue_amount"]),
            ("lsb.queues", "= 75", "= 175", ["fault lsf_no_requeue"] * 2),
            ("lsb.queues", "STARTER = . ", "STARTER = ", ["fault lsf_no_starter"] * 2)]:
        site.edit(name, old, new)
        assert findings(site, sim) == expected, new
        site.edit(name, new, old)

    ibm = site.elim.with_suffix(".gputally")
    site.elim.rename(ibm)
    assert findings(site, sim) == ["fault lsf_no_elim"]
    write(site.elim, "#!/bin/sh\n", 0o755)
    assert findings(site, sim) == ["fault lsf_double_count"]
    write(site.elim.with_name("melim"), "")
    assert findings(site, sim) == [unasked]

    (site.etc / "lsb.queues").unlink()
    assert findings(site, sim) == ["note lsf_conf", unasked]

    site.edit("lsf.shared", "gpu  ", "gpu4 ")
    assert findings(site, sim) == ["warning lsf_resource_name"]
    assert "`resource = gpu4` under [lsf]" in site.set_up()
    site.edit("lsf.shared", "gpu4 ", "fpga ")
    assert findings(site, sim) == ["note lsf_accounting"]


@pytest.mark.parametrize("edits", [
    [("lsf.shared", "gpu  ", "old  "), ("lsf.cluster.lab", "gpu  ", "old  ")],
    [("lsf.shared", "N           N", "N           Y")],
    [("lsb.queues", "JOB_STARTER", "#JOB_STARTER")],
    [("../hooks/lsf-elim", "exec ", "echo 1 gpu 2; exec sleep 1000; ")],
    []], ids=["resource", "release", "starter", "elim", "applied"])
def test_doctor_asks_the_scheduler_whether_it_has_read_its_files(node, edits):
    sim, daemon = node()
    lava = Lava(sim, daemon)
    for name, new, old in edits:
        lava.edit(name, new, old)
    with lava:
        wait_for(lambda: lava.inspect()["reports"], "the elim")
        for name, new, old in edits:
            lava.edit(name, old, new)
        assert findings(lava, sim) == ["fault lsf_not_applied" if edits else "ok lsf"]
    assert findings(lava, sim) == ["fault lsf_down"]


@pytest.mark.parametrize("params, resources, per_job", [
    ("", "", True), ("RESOURCE_RESERVE_PER_TASK=Y", "", False),
    ("", "gpu PER_TASK", False), ("RESOURCE_RESERVE_PER_TASK=Y", "gpu PER_HOST", True)])
def test_on_ibm_lsf_an_amount_is_for_each_host_by_default(node, params, resources, per_job):
    _, daemon = node(start=False)
    site = Site(daemon)
    write(site.elim.with_name("melim"), "")
    write(site.etc / "lab/configdir/lsb.params", params + "\n")
    write(site.etc / "lab/configdir/lsb.resources",
          "Begin ReservationUsage\nRESOURCE METHOD\n{}\nEnd ReservationUsage\n".format(resources))
    assert "{}.gputally\n".format(site.elim) in site.set_up()
    assert ("--per-job" in (site.top / "hooks/lsf-starter").read_text()) == per_job
