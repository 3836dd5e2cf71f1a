"""What another machine can read of a hub and a node, with a credential and without."""

import contextlib
import json
import signal

import pytest

import parts
from harness import ALICE, BOB, GPUTALLY, run, wait_for
from namespaces import Namespaces, in_network, need_namespaces
from terminal import Terminal
from wire import ask

OUTSIDE, OUTSIDE_6 = "192.0.2.1", "2001:db8::1"
SECRET = "a secret of thirty characters."
NAMING = ["status", "summary", "jobs", "jobs/thesis", "job/thesis", "report?by=user"]
BOOKS = [*NAMING, "queue", "leases", "history", "events", "policy/log", "policy/digest",
         "policy/replay?since=1h"]


@pytest.fixture
def network():
    """The test has a network of its own, with an address besides loopback."""
    need_namespaces()
    script = "ip link set lo up; ip address add {} dev lo".format(OUTSIDE)
    with contextlib.closing(Namespaces(["-n"], script)) as spaces, in_network(spaces):
        yield


@pytest.fixture
def cluster(network, site):
    """cluster(...) starts the manual's set-up, with a job of BOB's, and gives the node and hub."""
    def start(host="0.0.0.0", **options):
        _, node = site.node(1, munge=True, start=False)
        hub = site.hub(nodes=[OUTSIDE], munge=True, start=False, **options)
        for daemon, port in (node, 9840), (hub, 9850):
            daemon.argv[daemon.argv.index("--listen") + 1] = "{}:{}".format(host, port)
            daemon.start()
        node.ready().begin("thesis", "0", user=BOB)
        hub.wait_for_job("thesis", lambda job: job["allocated_seconds"])
        wait_for(lambda: BOB in ask(hub.socket, "status")[1], "the hub's status")
        return node, hub
    return start


def from_login_node(config, *words):
    return [GPUTALLY, "--config", config, "--hub", OUTSIDE, *words]


def findings(done):
    return {it["code"]: it["level"] for it in json.loads(done.stdout)["findings"]}


def test_a_stranger_gets_only_what_names_nobody(cluster):
    cluster()
    for target in BOOKS:
        status, text = ask((OUTSIDE, 9850), target)
        assert status == 401 and "public = yes" in text and "command line" in text, target
        status, text = ask((OUTSIDE, 9840), target)
        assert status == 403 and "ask the hub" in text, target
    for port, target in (9850, "/"), (9850, "health"), (9850, "/metrics"), (9840, "/metrics"):
        status, text = ask((OUTSIDE, port), target)
        assert status == 200 and BOB not in text and "thesis" not in text, target
        assert target != "/metrics" or "gputally_gpu_state{" in text
    for port in 9840, 9850:
        for target in "status", "/metrics":
            assert BOB in ask(("127.0.0.1", port), target)[1]
    assert ask((OUTSIDE, 9850), "status", ["X-Remote-User: " + BOB])[0] == 401


def test_loopback_is_known_in_both_families(network, cluster):
    if run(["ip", "address", "add", OUTSIDE_6, "dev", "lo", "nodad"]).returncode != 0:
        parts.missing("IPv6")
    cluster("[::]")
    for port, refusal in (9840, 403), (9850, 401):
        for host in "::1", "127.0.0.1", "::ffff:127.0.0.1":
            assert ask((host, port), "status")[0] == 200, host
        for host in OUTSIDE, OUTSIDE_6, "::ffff:" + OUTSIDE:
            assert ask((host, port), "status")[0] == refusal, host


def test_the_command_line_brings_its_own_credential(cluster, uids, folder):
    _, hub = cluster()
    for words in ["status", "--by", "user"], ["jobs", "--all"], ["job", "thesis"], ["report"]:
        assert BOB in run(from_login_node(hub.config, *words), uid=uids[0], check=True).stdout
    doctor = run(from_login_node(hub.config, "doctor", "--json"), uid=uids[0])
    assert "munge" in findings(doctor), doctor.stdout
    with Terminal(folder) as terminal:
        terminal.start(from_login_node(hub.config, "top"))
        terminal.wait_for(BOB)


def test_without_munge_the_command_line_says_so(cluster, folder):
    cluster()
    config = folder / "login.conf"
    config.write_text("[munge]\nsocket = {}/no-munged\n".format(folder))
    done = run(from_login_node(config, "status"))
    assert done.returncode == 1 and "no-munged" in done.stderr and "run munged" in done.stderr
    doctor = run(from_login_node(config, "doctor", "--json"))
    assert findings(doctor)["munge_failed"] == "fault" and "queue_unread" not in findings(doctor)
    with Terminal(folder) as terminal:
        terminal.start(from_login_node(config, "top"))
        terminal.wait_for("needs to know who")


def test_a_public_hub_is_open_unless_it_is_private(cluster):
    node, hub = cluster(settings="public = yes")
    assert [target for target in NAMING if BOB not in ask((OUTSIDE, 9850), target)[1]] == []
    assert BOB not in ask((OUTSIDE, 9850), "/metrics")[1]
    assert findings(hub.cli("doctor", "--json", check=False))["hub_public"] == "note"

    # One file may serve every machine.
    node.stop()
    node.config.write_text(hub.config.read_text())
    node.start()
    assert ask((OUTSIDE, 9840), "status")[0] == 403
    assert BOB not in ask((OUTSIDE, 9840), "/metrics")[1]

    hub.config.write_text(hub.config.read_text() + "[privacy]\nprivate = yes\n")
    hub.process.send_signal(signal.SIGHUP)
    wait_for(lambda: ask((OUTSIDE, 9850), "status")[0] == 401, "the reload")


def test_the_sites_proxy_and_its_scraper_need_no_credential(cluster, folder):
    (folder / "secret").write_text(SECRET)
    (folder / "secret").chmod(0o600)
    cluster(config="[privacy]\njob_metrics = yes\nproxy_secret_file = {}/secret\n".format(folder))
    relayed = ["X-Forwarded-For: 192.0.2.7", "X-Gputally-Secret: " + SECRET]
    for headers in relayed, relayed + ["X-Remote-User: " + ALICE]:
        assert BOB in ask((OUTSIDE, 9850), "status", headers)[1]
    assert ask((OUTSIDE, 9850), "status", ["X-Gputally-Secret: " + SECRET[1:]])[0] == 401
    assert BOB in ask((OUTSIDE, 9850), "/metrics")[1]


def test_an_unknown_proxy_lends_its_visitors_neither_its_address_nor_its_account(cluster):
    node, hub = cluster()
    for header in "Forwarded: for=a", "X-Forwarded-For: a", "x-real-ip: a", "Via: 1.1 a":
        for address, refusal in [(("127.0.0.1", 9850), 401), (hub.socket, 401),
                                 (("127.0.0.1", 9840), 403), (node.socket, 403)]:
            status, text = ask(address, "status", [header])
            assert status == refusal and "proxy_user" in text
            assert BOB not in ask(address, "/metrics", [header])[1]
            assert ask(address, "forget", [header], body={"user": BOB})[0] == 403
        assert ask(("127.0.0.1", 9840), "pull", [header], body={})[0] == 403
