"""Sick GPUs: what is recorded, who is told, what is still given out, and what an admin can do."""

import contextlib
import json
import os
import subprocess

from harness import GPUTALLY, Job, environment, run, wait_for
from hub_rig import Site
from scraping import fetch

FOREVER = "util=50,mem=1G,for=forever"


def kinds(job):
    return [event["kind"] for event in job["events"]]


def healths(daemon):
    return [gpu["health"] for gpu in daemon.json("status")["gpus"]]


def discovered(daemon, sim):
    done = daemon.cli("condor", "discover", "-uuid", env=sim.env)
    return [index for index, gpu in enumerate(sim.truth()["gpus"]) if gpu["uuid"] in done.stdout]


def offered_to_lsf(daemon):
    with subprocess.Popen(daemon.cli_argv("lsf", "elim"), env=environment(),
                          stdout=subprocess.PIPE) as elim:
        line = elim.stdout.readline()
        elim.kill()
    return int(line.split()[-1])


def test_each_ailment_reaches_the_job_the_ledger_and_the_status(leasing):
    cases = [
        ({"ecc_error": "double"}, "unhealthy", ["uncorrected_errors"], "uncorrectable"),
        ({"bad_row": "failed"}, "unhealthy", ["ailing"], "needs replacing"),
        ({"recovery": "reset", "xid": 154}, "unhealthy", ["ailing", "xid"], "needs a reset"),
        ({"recovery": "reboot"}, "unhealthy", ["ailing"], "needs a reboot"),
        ({"model": "t4", "bad_row": "pending"}, "unhealthy", ["ailing"], "bad page"),
        ({"lost": True}, "failed", ["lost"], "lost"),
        ({"bad_row": "pending"}, "good", ["ailing", "remapped_rows"], "will be remapped"),
        ({"ecc_error": "single", "xid": 13}, "good", ["xid"], "Xid 13"),
        ({"unset_fields": True, "ecc_error": "double"}, "good", [], ""),
    ]
    sim, daemon, lessees = leasing(gpus=len(cases))
    daemon.ready()
    for index in range(len(cases)):
        daemon.begin("job{}".format(index), index)
    daemon.wait_for_job("job0", lambda job: job["allocated_seconds"] > 1)
    for index, (keys, *_) in enumerate(cases):
        sim.set(gpu=index, **keys)
    for index, (keys, health, events, words) in enumerate(cases):
        assert sorted(kinds(daemon.end("job{}".format(index)))) == events, keys
        assert words in daemon.cli("job", "job{}".format(index)).stdout
        gpu = daemon.gpu(index)
        assert (gpu["health"], gpu["state"]) == (health, "free" if health == "good" else "failed")
        assert words in gpu["problem"] if health != "good" else gpu["problem"] is None

    gpus = daemon.json("status")["gpus"]
    assert (gpus[0]["errors"]["uncorrected"], gpus[7]["errors"]["corrected"]) == (1, 1)
    assert (gpus[7]["errors"]["xids"], gpus[7]["errors"]["last_xid"]) == (1, 13)
    assert gpus[6]["errors"]["remapped_rows"] == 1 and "remapped" in gpus[6]["warning"]
    table = daemon.cli("status").stdout
    assert "0  unhealthy" in table and "GPU 6: a row of its memory" in table
    check = daemon.cli("gpu", "check", check=False)
    assert (check.returncode, len(check.stdout.splitlines())) == (1, 6)
    assert "gpu_unhealthy" in daemon.cli("doctor", "--json", check=False, env=sim.env).stdout

    assert lessees.try_now("--gpus", 3).stdout.count("GPU-") == 3
    assert "6 of the 9 GPUs" in lessees.try_now("--gpus", 4).stderr
    assert offered_to_lsf(daemon) == 3
    assert discovered(daemon, sim) == [6, 7, 8]

    # A scheduler that gives one out all the same has its job told. A restart tells nobody again.
    daemon.begin("late", 1)
    assert kinds(daemon.end("late")) == ["ailing"]
    events = daemon.json("gpu", "events")["events"]
    assert {(0, "uncorrected_errors"), (5, "lost"), (7, "corrected_errors")} <= {
        (event["index"], event["kind"]) for event in events}
    daemon.stop()
    assert discovered(daemon, sim) == [6, 7, 8]
    daemon.start()
    wait_for(lambda: healths(daemon) == [case[1] for case in cases], "the same health")
    assert daemon.json("gpu", "events")["events"] == events

    # An admin may accept memory errors, but not the next ones, nor what the driver insists on.
    assert daemon.cli("gpu", "restore", "0,2").stdout == (
        "GPU 0: in service\nGPU 2: the driver says that it needs a reset\n")
    assert discovered(daemon, sim) == [0, 6, 7, 8]
    sim.set(gpu=0, ecc_error="double")
    assert lessees.try_now("--gpus", 1, "--ids", 0).returncode != 0

    sim.set(reset=True)
    daemon.cli("gpu", "attach")
    assert healths(daemon) == ["good", "unhealthy"] + ["good"] * 7
    assert "GPU 5 was well again" in daemon.log()


def test_a_withdrawn_gpu_stays_out_until_it_is_restored(leasing, uids):
    sim, daemon, lessees = leasing(gpus=2)
    daemon.ready()
    holder = lessees.hold("--gpus", 1, "--ids", 1)
    for words, cause in [(("withdraw", "1,7"), "unknown GPU '7'"),
                         (("withdraw", "1", "--reason", "x" * 200), "at most 199")]:
        done = daemon.cli("gpu", *words, check=False)
        assert done.returncode == 1 and cause in done.stderr
    for words in ("withdraw", 1), ("restore", 1), ("detach",), ("attach",):
        assert "permission denied" in daemon.cli("gpu", *words, check=False, uid=uids[0]).stderr
    for words in (), ("mend",), ("withdraw",), ("check", "--reason", "x"), ("detach", "--for", "x"):
        assert daemon.cli("gpu", *words, check=False).returncode == 2
    assert healths(daemon) == ["good", "good"] and daemon.cli("gpu", "check").stdout == ""

    assert "still in use" in daemon.cli("gpu", "withdraw", 1, "--reason", "fan\x1b[2J").stdout
    gpu = daemon.gpu(1)
    assert (gpu["state"], gpu["health"]) == ("held", "withdrawn")
    assert gpu["withdrawn"]["reason"] == "fan?[2J"
    lessees.finish(holder)
    daemon.kill()
    daemon.start().wait_for_state(0, "free")
    assert daemon.wait_for_state(1, "failed")["problem"] == "taken out of service: fan?[2J"
    assert "1  withdrawn" in daemon.cli("status").stdout
    assert (offered_to_lsf(daemon), discovered(daemon, sim)) == (1, [0])
    Job(daemon, sim, "test", "util=50,mem=1G,for=1s", gpus="1").check_exact("still measured")

    assert lessees.hold("--gpus", 1).gpus == "0"
    waiter = lessees.queue("--gpus", 1)
    daemon.cli("gpu", "restore", sim.uuid(1))
    assert lessees.granted(waiter).gpus == "1"
    assert kinds(daemon.json("gpu", "events")) == ["restored", "withdrawn"]
    assert "was taken out of service" in daemon.cli("gpu", "events", uid=uids[0]).stdout


def test_detaching_lets_go_of_the_driver(leasing):
    sim, daemon, lessees = leasing(gpus=2)
    daemon.ready()
    job = Job(daemon, sim, "job", FOREVER)
    sim.set(gpu=1, hang="forever")
    daemon.wait_for_state(1, "stale")
    driver = daemon.health()["driver"]
    assert "Detached" in daemon.cli("gpu", "detach").stdout
    assert not any(os.path.exists("/proc/{}".format(pid))
                   for pid in [driver["pid"], *driver["stuck_pids"]])
    sim.set(hang=False, reset=True)

    # As an upgrade may, restart the daemon meanwhile.
    calls = sim.truth()["total_calls"]
    daemon.stop()
    daemon.start()
    daemon.begin("blind", 1)
    assert daemon.end("blind")["verdict"] == "unknown"
    assert healths(daemon) == ["detached"] * 2
    assert "detached" in lessees.try_now("--gpus", 1).stderr
    assert "detached" in daemon.cli("gpu", "check", check=False).stdout
    assert sim.truth()["total_calls"] == calls

    assert daemon.cli("gpu", "attach").stdout == "Attached, with 2 GPUs.\n"
    assert lessees.try_now("--gpus", 1).stdout == "1\n"
    daemon.cli("gpu", "detach", "--for", "1s")
    daemon.ready()
    report = job.cancel()
    assert report["events"] == [] and report["busy_seconds"] < job.truth() + 0.4
    daemon.books(0)


def test_only_some_recovery_actions_ask_for_a_reset(node):
    actions = {"drain_p2p": "good", "drain_and_reset": "unhealthy", "imex": "good"}
    sim, daemon = node(gpus=len(actions), start=False)
    for index, action in enumerate(actions):
        sim.set(gpu=index, recovery=action)
    daemon.start()
    wait_for(lambda: all(gpu["errors"]["corrected"] == 0 for gpu in daemon.json("status")["gpus"])
             and healths(daemon) == list(actions.values()), "each GPU's health")


def test_gpus_come_and_go(node):
    sim, daemon = node(gpus=4, start=False)
    sim.set(gpu=0, removed=True)
    daemon.start().ready()
    cards = [gpu["uuid"] for gpu in sim.truth()["gpus"]]
    job = Job(daemon, sim, "job", FOREVER, gpus=cards[3])

    def places():
        return {gpu["uuid"]: (gpu["index"], gpu["state"]) for gpu in daemon.json("status")["gpus"]}
    sim.set(gpu=1, removed=True)
    wait_for(lambda: places() == {cards[1]: (2, "failed"), cards[2]: (0, "free"),
                                  cards[3]: (1, "held")}, "the others to be renumbered")
    daemon.cli("gpu", "withdraw", cards[1])
    assert cards[1] not in places()

    sim.set(gpu=0, removed=False)
    wait_for(lambda: places().get(cards[0]) == (0, "free"), "a new GPU", timeout=90, interval=1)
    job.process.kill()
    assert job.check_exact("across renumbering")["events"] == []
    assert [(event["kind"], event["uuid"]) for event in daemon.json("gpu", "events")["events"]] == [
        ("added", cards[0]), ("removed", cards[1]), ("withdrawn", cards[1]), ("lost", cards[1])]

    sim.set(gpu=1, removed=False)
    daemon.cli("gpu", "attach")
    assert healths(daemon) == ["good", "withdrawn", "good", "good"]


def test_a_card_that_is_swapped_leaves_every_list_and_stays_in_reports(site):
    sim, daemon = site.node(gpus=3, start=False)
    kept, old, new = (gpu["uuid"] for gpu in sim.truth()["gpus"])
    sim.set(gpu=2, removed=True)
    daemon.start().ready()
    hub = site.hub()
    busy = Job(daemon, sim, "job", "util=50,for=2s", gpus=old).finish()["busy_seconds"]

    def wait_for_list(*wanted):
        for server in (daemon, hub):
            wait_for(lambda: [(gpu["index"], gpu["uuid"], gpu["health"]) for gpu
                              in server.json("status")["gpus"]] == list(wanted), str(wanted))
    sim.set(gpu=1, removed=True)
    wait_for_list((0, kept, "good"), (1, old, "failed"))
    wait_for(lambda: "gpu withdraw " + old in daemon.cli("doctor", check=False).stdout, "advice")
    sim.set(gpu=2, removed=False)
    daemon.cli("gpu", "attach")
    wait_for_list((0, kept, "good"), (1, new, "good"))

    daemon.cli("gpu", "check")
    for server in (daemon, hub):
        findings = json.loads(server.cli("doctor", "--json", check=False).stdout)["findings"]
        assert not {"gpu_failed", "node_sick"} & {finding["code"] for finding in findings}
        assert server.json("leases")["gpus"] == 2
        metrics = fetch(server.socket)
        assert new in metrics and old not in metrics
        assert [gpu["uuid"] for gpu in server.wait_for_job("job")["gpus"]] == [old]
        wait_for(lambda: {row["uuid"]: row["job_busy_seconds"] for row
                          in server.json("report", "--by", "gpu")["rows"]}.get(old) == busy > 0,
                 "the old card's time")
    events = daemon.json("gpu", "events")["events"]
    assert sorted((event["kind"], event["uuid"]) for event in events) == [
        ("added", new), ("lost", old), ("removed", old)]


def test_a_hub_has_the_nodes_instances_and_events(folder):
    with contextlib.closing(Site(folder)) as site:
        sim, daemon = site.node(gpus=1, model="h100", mig=True, profiles="4,3")
        hub = site.hub()
        job = Job(daemon.ready(), sim, "job", "util=50,tensor=50,mem=1G,for=forever", gpus="0:1")
        daemon.wait_for_job("job", lambda job: job["peak_memory_bytes"])
        sim.set(xid=48, ecc_error="double")
        wait_for(lambda: job.truth() > 1, "work")
        ours = job.cancel()
        theirs = hub.wait_for_job("job", lambda job: job["final"] and len(job["events"]) == 2)
        assert theirs["events"] == ours["events"] and ours["gpus"][0]["tensor_activity"] > 0.1
        assert theirs["gpus"][0]["tensor_activity"] == ours["gpus"][0]["tensor_activity"]
        assert hub.json("gpu", "events") == daemon.json("gpu", "events")
        wait_for(lambda: healths(hub) == ["unhealthy"] * 2, "the hub to hear")

        daemon.stop()
        hub.wait_for_node(daemon, "stale")
        assert [(gpu["instance"], gpu["health"]) for gpu in hub.json("status")["gpus"]] == [
            (0, "stale"), (1, "stale")]


def test_orders_for_a_gpu_do_not_go_through_a_hub(folder):
    done = run([GPUTALLY, "--hub", folder / "hub.sock", "gpu", "withdraw", "0"])
    assert done.returncode == 2 and "on the GPU's node" in done.stderr
