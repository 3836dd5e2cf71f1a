"""What a hub believes, and what a node gives: under real MUNGE, with impostors for nodes."""

import json
import signal
import time

from harness import Job, run, wait_for
from hub_rig import HUB_UID, NODE_UID, Munge, digest, pull
from namespaces import Namespaces

ASK = {"purpose": "gputally pull 2", "nonce": "0" * 32, "ledger": "", "bookmark": "",
       "size": 30000, "interval_us": 1000000, "forget": []}


def forever(text, pause):
    while True:
        yield text
        time.sleep(pause)


def test_forged_and_replayed_answers_are_refused(site, impostors, folder, uids):
    sim, unlisted = site.node(munge=True)
    Job(unlisted, sim, "forged", "util=50,mem=1G,for=100ms").finish()
    munge, foreign = site.munge, Munge(folder / "foreign")

    def books(ask):
        """What the node would say to that ask, with the right nonce."""
        return munge.open(pull(unlisted, ask)[1], HUB_UID)

    stale = munge.open(pull(unlisted, munge.seal(json.dumps(ASK)))[1])
    used = pull(unlisted, munge.seal(json.dumps(ASK), HUB_UID))[1]
    assert munge.open(used, HUB_UID)
    try:
        lies = {
            "is not believed: MUNGE": books,
            "is from uid {}".format(uids[0]): lambda ask: munge.seal(books(ask), uids[0]),
            "Invalid credential": lambda ask: foreign.seal(books(ask)),
            "made for another request": lambda ask: munge.seal(stale),
            "Replayed credential": lambda ask: used,
            "not from a gputallyd": lambda ask: munge.seal(munge.open(ask)),
        }
        fakes = {reason: impostors(lie) for reason, lie in lies.items()}
        hub = site.hub(nodes=list(fakes.values()), munge=True, interval="1s")
        for reason, fake in fakes.items():
            hub.wait_for_node(fake, "stale", reason)
        assert hub.json("status")["gpus"] == [] and hub.json("jobs")["jobs"] == []

        # The same relay, once it alters nothing, is believed. The others fall silent, since a node
        # serves only two pulls at once from one machine.
        for other in fakes.values():
            other.answer = lambda ask: ""
        fake.answer = lambda ask: pull(unlisted, ask)[1]
        hub.wait_for_job("forged")

        # That node has given up root, and an ask that follows a good answer is for its uid alone.
        # A refusal is not a good answer, nor is one that a slow disk has made late.
        asks, timely = [], []

        def relay_until_timely(ask):
            if timely:
                return asks.append(ask) or ""
            began = time.monotonic()
            status, answer = pull(unlisted, ask)
            if status == 200 and time.monotonic() - began < 1:
                timely.append(ask)
            return answer

        fake.answer = relay_until_timely
        wait_for(lambda: asks, "the next ask")
        assert munge.open(asks[0], uids[0]) is None and munge.open(asks[0], NODE_UID)
        hub.stop()
    finally:
        foreign.stop()


def test_slow_and_lying_nodes_hold_up_nobody(site, impostors):
    (sim, honest), (_, unlisted) = site.node(), site.node()
    ledger = json.loads(pull(unlisted, json.dumps(ASK))[1].splitlines()[0])["ledger"]

    def altered(change, name):
        def answer(ask):
            ask = dict(json.loads(ask), ledger=ledger)
            head, live, tables = map(json.loads, pull(unlisted, json.dumps(ask))[1].splitlines())
            head.update(node=name, ledger=name)
            change(live, tables or {"devices": {"rows": [[0]]}})  # an introduction has no rows
            return "".join(json.dumps(part, separators=",:") + "\n"
                           for part in (head, live, tables))
        return answer

    def twice(live, tables):
        tables["devices"]["rows"] *= 2

    def absurd(live, tables):
        tables["devices"]["rows"][0][0] = 1 << 40

    def speaks_for_another(live, tables):
        for gpu in live["status"]["gpus"]:
            gpu["node"] = "n1"

    hub = site.hub(nodes=[honest])
    hub.wait_for_node(honest)
    fakes = {reason: impostors(lie) for reason, lie in {
        "no answer within": lambda ask: forever(" ", 0.5),
        "longer than what was asked for": lambda ask: forever(" " * 65536, 0.01),
        "its rows cannot be stored": altered(twice, "twice"),
        "has an impossible key": altered(absurd, "absurd"),
        "its status is not": altered(lambda live, tables: live["status"].update(gpus=[1]), "odd"),
        "it answers as n1, which is the node at": altered(lambda live, tables: None, "n1"),
    }.items()}
    ventriloquist = impostors(altered(speaks_for_another, "itself"))
    hub.configure([*fakes.values(), ventriloquist, honest])
    hub.process.send_signal(signal.SIGHUP)
    wait_for(lambda: len(hub.health()["nodes"]) == len(fakes) + 2, "the new list")
    for reason, fake in fakes.items():
        hub.wait_for_node(fake, "stale", reason)
    hub.wait_for_node(ventriloquist)
    Job(honest, sim, "true", "util=50,mem=1G,for=100ms").finish()
    hub.wait_for_job("true")
    assert sorted(gpu["node"] for gpu in hub.json("status")["gpus"]) == ["itself"] * 2 + ["n1"] * 2
    assert "n1 at" not in hub.log() and hub.health()["store"]["problem"] is None
    hub.stop()


def test_a_node_gives_its_books_to_the_hubs_account_alone(site, uids):
    sim, node = site.node(munge=True)
    Job(node, sim, "1", "util=50,mem=1G,for=100ms").finish()
    munge, user = site.munge, node.job("1")["user"]
    order = json.dumps(dict(ASK, forget=[["forgotten-1", digest(user), 0]]))

    status, refusal = pull(node, munge.seal(order, uids[0]))
    assert status == 403 and "is not the hub's" in refusal
    assert pull(node, order)[0] == 200 and node.job("1")["user"] == user
    ask = munge.seal(json.dumps(ASK))
    status, sealed = pull(node, ask)
    assert status == 200 and munge.open(sealed, uids[0]) is None
    assert "Replayed" in pull(node, ask)[1]
    head = json.loads(munge.open(pull(node, munge.seal(json.dumps(ASK)))[1]).splitlines()[0])
    rows = dict(ASK, ledger=head["ledger"], bookmark=str(head["starts"][0][0]))
    assert user in munge.open(pull(node, munge.seal(json.dumps(rows)))[1])
    assert pull(node, munge.seal(order))[0] == 200
    node.wait_for_job("1", lambda job: job["user"] == "forgotten-1")


def test_a_stopping_node_waits_until_the_latest_ask_says_the_next_is_due(site):
    _, node = site.node(config="[node]\nlast_pull = 10m\n")
    assert pull(node, json.dumps(dict(ASK, interval_us=500 * 10**6)))[0] == 200
    node.process.terminate()
    wait_for(lambda: "for the hub's last pull" in node.log(), "it to wait", interval=0.05)
    # Each ask says when the next will come, so this one brings the end nearer.
    assert pull(node, json.dumps(dict(ASK, interval_us=0)))[0] == 200
    assert node.process.wait(60) == 0


def test_a_pull_without_a_credential_does_not_make_a_node_wait(site):
    _, node = site.node(config="[node]\nlast_pull = 10m\n", munge=True)
    assert pull(node, json.dumps(dict(ASK, interval_us=500 * 10**6)))[0] == 200
    node.process.terminate()
    assert node.process.wait(60) == 0 and "last pull" not in node.log()


def test_off_loopback_only_munge_will_do(site, uids):
    spaces = Namespaces(["-n", "-m", "-u"], "ip link set lo up; ip address add 10.9.0.1/32 dev lo")
    try:
        sim, node = site.node(munge=True, start=False)
        node.argv[node.argv.index("--listen") + 1] = node.address = "10.9.0.1:9840"
        node.argv[:0] = spaces.enter
        node.start()
        trusting = site.hub(nodes=["10.9.0.1"], prefix=spaces.enter)
        trusting.wait_for_node(node, "stale", "to another machine only with MUNGE")
        assert "auth = none" in trusting.log()
        site.hub(nodes=["10.9.0.1"], munge=True, prefix=spaces.enter).wait_for_node(node)
        asked = run([*spaces.enter, *node.cli_argv()[:1], "--hub", node.address, "jobs"])
        assert asked.returncode == 1 and "only to its own machine" in asked.stderr
    finally:
        spaces.close()


def test_hub_and_node_answer_while_munged_hangs(site):
    _, node = site.node(munge=True)
    hub = site.hub(munge=True)
    hub.wait_for_node(node)
    ask = site.munge.seal(json.dumps(ASK))
    site.munge.process.send_signal(signal.SIGSTOP)
    status, refusal = pull(node, ask)
    assert status == 503 and "MUNGE" in refusal
    hub.wait_for_node(node, "stale")
    assert {gpu["state"] for gpu in node.json("status")["gpus"]} == {"free"}
    assert {gpu["state"] for gpu in hub.json("status")["gpus"]} == {"stale"}
    site.munge.process.send_signal(signal.SIGCONT)
    hub.wait_for_node(node)
