"""Waste that is not plain idleness: what is said of it, and where it is listed."""

import signal

from harness import ALICE, Job, wait_for
from page_rig import url
from terminal import Terminal
from test_policy_node import await_entries, entries, lease_load
from test_top import matches, top

KEEP_ALIVE, HANG = "util=3,mem=1G,for=forever", "util=100,watts=70,mem=1G,for=forever"
IDLE, WORK = "mem=1G,for=forever", "util=90,mem=1G,for=forever"
VERDICT = "[verdict]\nmin_duration = 5s\nstalled_after = 5s\nidle_after = 3s\n"
POLICY = "[policy]\ninterval = 1s\nidle_warn = 6s\nidle_stop = 12s\n"


def wasteful(server):
    return {job["id"]: job["wasteful"] for job in server.json("jobs", "--wasteful")["jobs"]}


def idle(server):
    return {job["id"] for job in server.json("jobs", "--idle", "1s")["jobs"]}


def test_a_keep_alive_and_a_hang_are_advised_and_then_by_choice_stopped(leasing, uids, folder):
    alice, bob = uids
    sim, daemon, lessees = leasing(2, VERDICT + POLICY + "mode = enforce\nwarn_below = 10%\n")
    sim.set(0, floor=3)  # a queued kernel does not wait for its process to get a CPU
    sim.set(1, floor=100)
    alive, hung = [lease_load(sim, lessees, phase, alice) for phase in (KEEP_ALIVE, HANG)]
    waiters = [lessees.queue("--gpus", 1, uid=bob) for _ in range(2)]
    reasons = {alive.lease: "low_use", hung.lease: "stalled"}
    assert {e["id"]: e["reason"] for e in await_entries(daemon, "advise", 2)} == reasons
    assert "of its GPUs: its GPU has been busy for " in alive.output.read_text()
    assert "seems to hang" in hung.output.read_text()
    wait_for(lambda: wasteful(daemon) == reasons, "both to be listed")
    assert all(reason in daemon.cli(verb).stdout
               for verb in ("status", "jobs") for reason in reasons.values())
    with Terminal(folder) as terminal:
        terminal.start(top(daemon))
        terminal.wait_for(matches(r"^. +0 +low_use "), matches(r"^. +1 +stalled "))
        terminal.press("2")
        terminal.wait_for("VERDICT", "low_use", "stalled")
    assert entries(daemon, "warn,stop") == []

    daemon.config.write_text(daemon.config.read_text().replace(
        "warn_below", "stop_stalled = yes\nstop_below"))
    daemon.process.send_signal(signal.SIGHUP)
    assert {e["id"]: e["reason"] for e in await_entries(daemon, "stop", 2)} == reasons
    assert all("may be stopped" in job.output.read_text() for job in (alive, hung))
    assert {lessees.granted(waiter).gpus for waiter in waiters} == {"0", "1"}

    def idle_leases():
        return [lease["idle_seconds"] is not None for lease in lessees.table()["leases"]]
    wait_for(lambda: idle_leases() == [True, True], "both leases to be measured")
    sim.set(0, lost=True)
    daemon.wait_for_state(0, "failed")
    assert sorted(idle_leases()) == [False, True]


def test_a_hub_lists_by_its_own_policy_and_nothing_unmeasured_is_idle(site, browser):
    sim, daemon = site.node(4, VERDICT)
    hub = site.hub(config=VERDICT + POLICY + "warn_below = 10%\n")
    sim.set(0, floor=3)
    sim.set(3, floor=90)
    for gpu, (name, phase) in enumerate(
            [("alive", KEEP_ALIVE), ("lost", IDLE), ("idle", IDLE), ("works", WORK)]):
        Job(daemon, sim, name, phase, gpus=str(gpu))
    # The node has the usual times. A question makes it store its books, which the hub then pulls.
    wait_for(lambda: wasteful(daemon) == {} and wasteful(hub) == {
        "alive": "low_use", "lost": "idle", "idle": "idle"}, "three wasteful jobs", interval=1)
    assert idle(daemon) == idle(hub) == {"lost", "idle"}
    assert hub.get("/api/v1/summary")[1]["gpus"]["wasteful"] == 1

    sim.set(1, lost=True)
    hub.wait_for_state(1, "failed")
    for server in (daemon, hub):
        assert idle(server) == {"idle"} and server.job("lost")["idle_for_seconds"] is None

    browser.open(url(hub) + "#/user/" + ALICE + "?jobs=wasteful")
    browser.wait(lambda: "Wasteful: low use" in browser.text(".tile.wasteful"), "its tile")
    browser.wait(lambda: len(browser.texts("article.job")) == 1, "the job that is not idle")
    assert "Wasteful: low use" in browser.texts("article.job .flag")

    browser.driver.get("about:blank")
    daemon.stop()
    hub.wait_for_node(daemon, "stale")
    assert idle(hub) == set() and wasteful(hub) == {}
