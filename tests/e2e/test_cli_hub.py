"""The verbs through the real hub, over two simulated nodes."""

import csv
import io
import json
import re
import subprocess

import pytest

import wire
from harness import ALICE, BOB, GPUTALLY, Job, run, wait_for
from terminal import Terminal

QUICK = "[verdict]\nidle_after = 1s\nmin_duration = 1s\n[leases]\nenabled = yes\n"
NAMES = ["<img src=x onerror=alert(1)>", "\x1b]0;owned\x07\x1b[2J\x1b[31m", "two\nlines\r",
         "a \"b\", 'c'", "=1+1", "\x9b2J\u202e", "%s%n"]
STEERING = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


def ids(hub, *words):
    return sorted(job["id"] for job in hub.json("jobs", *words)["jobs"])


def lines(hub, *words):
    return [line.split() for line in hub.cli(*words).stdout.splitlines()]


def begin(daemon, job_id, gpus, **facts):
    assert wire.request(daemon.socket, "/api/v1/begin", wire.event(
        "begin", job_id, gpus=gpus, gpus_known=True, **facts))[0] == 200


def test_one_user_holds_gpus_idle_and_another_waits(site, uids, folder):
    (sim, first), (_, second) = site.node(3, QUICK), site.node(3, QUICK)
    hub = site.hub(config=QUICK + "[prices]\ncurrency = EUR\nkwh = 0.3\n")
    for node in first.ready(), second.ready():
        begin(node, "7", "0,1", user=ALICE, uid=uids[0], scope="east", nodes=2, account="physics")
    second.begin("8", "2", user="root", more=["--cluster", "west"])
    second.end("8")
    Job(first, sim, "8", "util=90,mem=40G,for=forever", gpus="2", user="root")
    second.cli("reserve", "--gpus", 1, "--for", "1h")
    sim.adopt(subprocess.Popen(first.cli_argv("run", "--gpus", 3, "--", "true"), user=uids[1]))
    wait_for(lambda: ids(hub, "--idle", "1s", "--verdict", "never_used", "--user", ALICE)
             and "8" in ids(hub, "--verdict", "efficient"), "the verdicts")

    def settled():
        status = lines(hub)
        return ([BOB, "1", "3", "0"] in status and status[3][:3] == [ALICE, "4", "4"] and
                "6 GPUs on 2 nodes: 1 in use" in " ".join(status[0]) and status)
    assert len(wait_for(settled, "the status to show who idles and who waits")) < 24
    assert [row[:2] for row in lines(hub, "status", "--node", "n[2-9]", "--user", ALICE)[1:]] == [
        ["n2", "0"], ["n2", "1"]]
    assert [row[:3] for row in lines(hub, "status", "--by", "node")[2:]] == [
        ["n1", "ok", "3"], ["n2", "ok", "3"]]
    assert hub.cli("status", "--by", "user", "--csv").stdout.splitlines()[1].startswith(
        ALICE + ",1,4,4,")

    report = lines(hub, "report", "--gpu-hour-price", "3600")
    assert "costs in EUR at 3600 a GPU-hour and 0.3 a kWh" in " ".join(report[0])
    assert report[2][0] == ALICE and [BOB, "1", "3"] in report
    row, = csv.DictReader(io.StringIO(
        hub.cli("report", "--gpu-hour-price", "3600", "--user", ALICE, "--csv").stdout))
    assert float(row["idle_cost"]) == pytest.approx(float(row["idle_seconds"]), abs=0.01)
    assert ["n2:1"] in [row[:1] for row in lines(hub, "report", "--by", "gpu")]

    text = hub.cli("job", "7").stdout
    assert "of {} on n1, n2\n".format(ALICE) in text and "never_used" in text
    assert all("{} n2:1 |".format(line) in text for line in ("GPU", "Mem"))
    assert re.search(r"^  n2 +1 ", text, re.M)
    assert "--cluster to see the one of west" in hub.cli("job", "8").stderr
    ended = hub.json("job", "8", "--cluster", "west")
    assert (ended["node"], ended["state"]) == ("n2", "ended")
    assert hub.json("job", "8", "--key", ended["key"])["scope"] == "west"

    assert ids(hub, "--account", "physics") == ids(hub, "--cluster", "east") == ["7"]
    assert ids(hub, "--node", "n1") == ["7", "8"] and ids(hub, "--idle", "1h") == []
    assert ["7", "east", ALICE, "n1", "+1"] in [row[:5] for row in lines(hub, "jobs")]
    assert re.findall(r"^n\d", hub.cli("leases").stdout, re.M) == ["n2", "n1"]

    # A login node: one line, and no flag.
    (folder / "login.conf").write_text("hub = {}\n".format(hub.url))
    login = [GPUTALLY, "--config", folder / "login.conf"]
    own = run([*login, "jobs"], uid=uids[0]).stdout.splitlines()
    assert len(own) == 3 and "Only {}'s jobs".format(ALICE) in own[2] and "--all" in own[2]
    own = run([*login, "jobs", "--json"], uid=uids[1])
    assert json.loads(own.stdout) == {"jobs": []} and "--all" in own.stderr
    assert len(run([*login, "jobs", "--all"], uid=uids[1]).stdout.splitlines()) == 5

    with Terminal(folder) as terminal:
        terminal.start([*login, "top", "--interval", "500ms"])
        terminal.wait_for("[3 Users]", ">" + ALICE, "Waiting: {} 3 GPUs".format(BOB))
        terminal.press("Enter")
        terminal.wait_for(re.compile(r">7 +{} +n1 \+1 +4 +4 .*never".format(ALICE)).search)
        terminal.press("Enter")
        terminal.wait_for("on n1, n2")
        second.kill()
        terminal.press("4")
        terminal.wait_for(">n1")
        terminal.press("Down", "Enter")
        terminal.wait_for("! 1 stale node, out of reach: n2", "node n2",
                          lambda screen: len(re.findall(r"n2 +\d +stale", screen)) == 3)
    assert "1 stale node, out of reach: n2" in hub.cli().stdout
    assert "out of reach" in hub.cli("job", "7").stdout


def test_doctor_names_what_is_wrong_and_its_fix(site):
    site.node(munge=True)
    _, stopped = site.node(munge=True, start=False)
    hub = site.hub(munge=True)
    hub.wait_for_node(site.nodes[0])
    hub.wait_for_node(stopped, "stale", "refused")

    def findings(status):
        done = run([GPUTALLY, "--config", hub.config, "--hub", hub.url, "doctor", "--json"])
        assert done.returncode == status, done.stdout
        return {it["code"]: it for it in json.loads(done.stdout)["findings"]}

    found = findings(1)
    assert stopped.address in found["node_stale"]["text"]
    assert "Start gputallyd there" in found["node_stale"]["fix"]
    assert found["munge"]["text"].endswith("root") and "driver" not in found
    hub.wait_for_node(stopped.start())
    assert findings(0)["nodes"]["text"] == "2 of 2 answer"
    assert "2 of 2 answer" in run([GPUTALLY, "--socket", hub.socket, "doctor"]).stdout
    assert "not a hub" in run([GPUTALLY, "--hub", stopped.address, "doctor"]).stdout

    site.munge.stop()
    hub.wait_for_node(stopped, "stale")
    found = findings(1)
    site.munge.start()
    assert "munged" in found["node_stale"]["fix"] and "munged" in found["munge_failed"]["fix"]


def test_forget_asks_first(site, folder):
    _, node = site.node()
    hub = site.hub()
    node.begin("1", "0")
    node.end("1")
    hub.wait_for_job("1")
    assert "--yes" in hub.cli("forget", ALICE, check=False, stdin=subprocess.DEVNULL).stderr
    assert "own socket" in run([GPUTALLY, "--hub", hub.url, "forget", ALICE, "--yes"]).stderr
    with Terminal(folder, width=200) as terminal:
        for reply, outcome in ("y", "nothing was changed"), (ALICE, "in 1 job."):
            assert hub.job("1")["user"] == ALICE
            terminal.start(hub.cli_argv("forget", ALICE))
            terminal.wait_for("cannot be undone", without="status=")
            terminal.type(reply + "\n")
            terminal.wait_for(outcome, "status=")
    assert hub.job("1")["user"] != ALICE


def test_users_text_stays_text_in_every_output(site, folder):
    _, node = site.node(1)
    hub = site.hub()
    for number, name in enumerate(NAMES):
        begin(node, str(number), "0", user=name, uid=4242, name=name, account=name, scope=name)
    wait_for(lambda: len(ids(hub)) == len(NAMES) and hub.json("status")["gpus"] and
             len(hub.gpu(0)["jobs"]) == len(NAMES), "the hub to have them")

    for server in node, hub:
        assert sorted(job["name"] for job in server.json("jobs")["jobs"]) == sorted(NAMES)
        assert [it["user"] for it in server.gpu(0)["tenants"]] == NAMES
        assert len(server.cli("jobs").stdout.splitlines()) == 1 + len(NAMES)
        lists = [["status"], ["status", "--by", "user"], ["jobs"], ["report"],
                 ["report", "--by", "account"]]
        for words in lists:
            cells = [cell for row in csv.reader(io.StringIO(server.cli(*words, "--csv").stdout))
                     for cell in row]
            assert not any(cell.startswith("=") or STEERING.search(cell) for cell in cells)
            assert words == ["status"] or {"'=1+1", NAMES[0], NAMES[3], "two?lines?"} <= set(cells)
        for words in lists + [["job", number] for number in range(len(NAMES))]:
            for form in [], ["--json"]:
                done = server.cli(*words, *form)
                assert not STEERING.search(done.stdout + done.stderr), words

    with Terminal(folder, width=160) as terminal:
        for server in node, hub:
            terminal.start(server.cli_argv("top", "--view", "jobs"), LC_ALL="C.UTF-8")
            terminal.wait_for(NAMES[0], "?]0;owned??[2J?[31m", "two?lines?", "?2J?", "%s%n")
            terminal.press("/", "o", "w", "n", "Enter", "Enter")
            terminal.wait_for('"?]0;owned??[2J?[31m" of')
            terminal.press("q")
            terminal.wait_for("status=0")
        assert "owned" not in terminal.state("pane_title")
