"""What of the hub is root, and what its account can bring about."""

import os
import pwd
import signal
import sys
from pathlib import Path

import pytest

import wire
from harness import BOB, family, run, wait_for
from hub_rig import HUB_UID
from namespaces import write_script
from openlava_rig import Lava
from policy_rig import ENFORCE, IDLE, WORK, Head, check_one_stop, entries

pytestmark = pytest.mark.usefixtures("uids")  # which needs root

FORGERY = """
import sqlite3, sys
with sqlite3.connect(sys.argv[1], timeout=60) as journal:
    print(journal.execute("UPDATE jobs SET told = 1, mailing = 0, warned_us = warned_us - 3600e6, "
                          "warned_idle_us = 0, deadline_us = 1 WHERE warned_us > 0").rowcount)
"""


def usual_uid():
    try:
        return pwd.getpwnam("gputally-hub").pw_uid
    except KeyError:
        return HUB_UID


def describe(pid):
    """Its lines of /proc/PID/status, and what it has open."""
    lines = Path("/proc/{}/status".format(pid)).read_text().splitlines()
    facts = {line.split(":")[0]: line.split(":")[1].split() for line in lines}
    facts["files"] = run(["find", "/proc/{}/fd".format(pid), "-printf", "%l\n"]).stdout.split()
    return facts


def listening_sockets():
    tcp = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    unix = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()[1:]]
    return {"socket:[{}]".format(inode) for inode in [row[9] for row in tcp if row[3] == "0A"]
            + [row[6] for row in unix if row[3] == "00010000"]}


def test_only_the_actor_and_its_helper_are_root(site, folder):
    _, node = site.node(munge=True)
    os.mkfifo(str(folder / "go"))
    write_script(folder / "bin" / "squeue",
                 "cd {}; id -u >asked; test -e go && read x <go; exit 1".format(folder))
    write_script(folder / "bin" / "scontrol", "echo PrivateData = none")
    hub = site.hub(munge=True, config="[policy]\nscheduler = slurm\n[slurm]\nbin_dir = {}\n".format(
        folder / "bin"))
    hub.wait_for_node(node)
    wait_for(lambda: (folder / "asked").exists() and (folder / "asked").read_text(), "a round")
    ours = [it for it in map(describe, family(hub.process.pid)) if "gputally" in it["Name"][0]]
    with open(str(folder / "go"), "w"):
        (folder / "go").unlink()

    uid, listening = str(usual_uid()), listening_sockets()
    assert (folder / "asked").read_text() == "0\n"
    assert listening & set(ours[0]["files"])
    assert sorted((it["Name"][0], it["Uid"][0]) for it in ours) == [
        ("gputally-actor", "0"), ("gputally-actor", "0"), ("gputally-hub", uid),
        ("gputally-pull", uid), ("gputally-round", uid)]
    for it in ours:
        if it["Uid"][0] == "0":
            assert not listening & set(it["files"]) and "books" not in " ".join(it["files"])
        else:
            assert "0" not in it["Uid"] + it["Gid"] + it["Groups"], it
            assert {int(it[key][0], 16) for key in ("CapPrm", "CapEff", "CapInh", "CapAmb")} == {0}
            assert it["NoNewPrivs"] == ["1"]
    hub.stop()
    assert not os.path.exists(hub.socket)


def test_roots_books_are_handed_over_and_links_are_not_followed(site, folder):
    hub = site.hub(nodes=[], settings="user = root")
    hub.stop()
    books, precious = hub.ledger.parent, folder / "precious"
    assert hub.ledger.stat().st_uid == 0 and "all of the hub runs as root" in hub.log()
    precious.mkdir()
    for name in "soft", "hard":
        (precious / name).touch()
    (books / "soft").symlink_to(precious / "soft")
    os.link(str(precious / "hard"), str(books / "hard"))
    hub.settings = ""
    hub.configure([])
    assert hub.start().json("jobs")["jobs"] == []
    hub.stop()
    assert {path.stat().st_uid for path in (books, hub.ledger)} == {usual_uid()}

    books.rename(hub.state / "away")
    books.symlink_to(precious)
    os.lchown(str(books), usual_uid(), -1)
    done = run(hub.argv)
    assert done.returncode == 1 and "a link that root does not own" in done.stderr, done.stderr
    assert {path.stat().st_uid for path in (precious, *precious.iterdir())} == {0}


def test_a_folder_that_the_account_cannot_reach_is_named(site):
    hub = site.hub(nodes=[], start=False)
    hub.folder.chmod(0o700)
    done = run(hub.argv)
    assert done.returncode == 1, done.stderr
    assert "must be able to enter each folder above {}".format(hub.ledger.parent) in done.stderr


def test_an_ordinary_user_and_a_lone_root_stay_who_they_are(site, uids):
    _, node = site.node(munge=True, config="[hub]\nuser = {}\n".format(BOB))
    hub = site.hub(munge=True, start=False)
    os.chown(str(hub.folder), uids[1], -1)
    hub.start(uids[1]).wait_for_node(node)
    assert hub.health()["uid"] == uids[1]
    contained = site.hub(munge=True, prefix=["unshare", "--map-root-user"])
    contained.wait_for_node(node)
    assert contained.health()["uid"] == 0


def test_a_reload_keeps_a_secret_that_only_root_can_read(site, folder):
    (folder / "secret").write_text("s" * 20)
    (folder / "secret").chmod(0o600)
    hub = site.hub(nodes=[], config="[privacy]\nprivate = yes\nproxy_secret_file = {}\n".format(
        folder / "secret"))
    _, node = site.node()
    hub.configure([node])
    hub.process.send_signal(signal.SIGHUP)
    wait_for(lambda: hub.health()["nodes"], "the new list")
    for secret, status in ("s" * 20, b"200"), ("t" * 20, b"403"):
        assert wire.exchange(("127.0.0.1", hub.port), (
            "GET /api/v1/jobs HTTP/1.0\r\nX-Gputally-Secret: {}\r\nX-Remote-User: ada\r\n\r\n"
        ).format(secret).encode()).split()[1] == status


def test_a_forged_journal_stops_no_job_that_was_not_warned(node, uids, folder):
    sim, daemon = node(gpus=1, listen="127.0.0.1:0")
    daemon.ready()
    write_script(folder / "notify", "test -e {}/mail-works".format(folder))
    with Lava(sim, daemon, "40") as lava, Head(
            folder, ["{}:{}".format(*wire.tcp_address(daemon))], env=lava.env,
            config=ENFORCE.format("lsf", "1s") + "notify_command = {}/notify\n".format(folder)
    ) as hub:
        idle = lava.submit_load(IDLE, uid=uids[0])
        lava.wait(idle, "RUN")
        lava.submit_load(WORK, uid=uids[1])
        hub.start()

        def forged_past_the_deadline():
            done = run([sys.executable, "-c", FORGERY, hub.state / "books" / "policy.db"],
                       uid=usual_uid(), cwd="/")
            assert done.returncode == 0, done.stderr
            return done.stdout == "1\n" and any(
                entry["idle_seconds"] > 12 for entry in entries(hub, "warn,stop"))
        wait_for(lambda: entries(hub, "message"), "the first warning to fail")
        wait_for(forged_past_the_deadline, "rounds on a forged journal", interval=0.3)
        assert entries(hub, "stop") == [] and lava.inspect()["jobs"][idle]["state"] == "RUN"
        assert run(["touch", hub.state / "warned"], uid=usual_uid()).returncode == 1

        (folder / "mail-works").touch()
        assert check_one_stop(hub, [idle], None) == idle
