"""gputally doctor says "No fault" of a hub only if all GPUs are counted, and policy can act."""

import signal

import pytest

from diagnosis import Diagnosis
from faults import LIBRARY, open_plan
from harness import GPUTALLY, run, wait_for
from hub_rig import GPUTALLY_HUB, free_port
from openlava_rig import Lava
from policy_rig import Head, head_of, open_to_hub
from slurm_rig import Cluster
from test_service import reload

ENFORCE = "[policy]\nmode = enforce\n"


def settled(hub):
    """Doctor waits for this too, but not for as long as a busy machine may take."""
    def has_asked():
        nodes = hub.health()["nodes"]
        return not nodes or (all("not been asked" not in (it["problem"] or "") for it in nodes)
                             and hub.get("/api/v1/queue")[1]["time"])
    wait_for(has_asked, "the hub to ask its nodes and its scheduler")
    return hub


def restart(hub, nodes, config):
    hub.stop()
    hub.rest = config
    hub.configure(nodes)
    return settled(hub.start())


def test_a_gpu_or_a_driver_that_has_failed_on_a_node(site):
    sim, node = site.node()
    hub = settled(site.hub())
    seen = Diagnosis(hub)
    assert (seen.faults, seen.warnings) == (set(), {"hub_no_auth"}) and seen["queue_leases"]
    assert hub.cli("doctor").stdout.endswith("\nNo fault, 1 warning.\n")
    sim.set(gpu=1, lost=True)
    hub.wait_for_state(1, "failed")
    seen = Diagnosis(hub)
    assert seen.faults == {"node_sick"}
    assert seen["node_sick"]["text"].startswith("n1 has 1 bad GPU; GPU 1 is failed: ")

    _, driverless = site.node(init_error=9)
    restart(hub, [driverless], "").wait_for_node(driverless, "ok", "not loaded")
    assert "not loaded" in Diagnosis(hub)["node_sick"]["text"]


def test_a_hub_with_no_nodes_or_many_that_do_not_answer(site, folder):
    hub = site.hub([], config="[policy]\nscheduler = leases\n", env={"PATH": str(folder)})
    assert Diagnosis(hub).faults == {"no_nodes"}
    restart(hub, ["auto"], "[policy]\nscheduler = lsf\n")
    wait_for(lambda: hub.health()["nodes_problem"], "the hub to look for its nodes")
    assert "nodes_unread" in Diagnosis(hub, hub.env).faults
    restart(hub, ["127.0.0.1:{}".format(free_port()) for _ in range(22)], "")
    seen = Diagnosis(hub)
    assert len(seen.all("node_stale")) == 20 and "22 nodes" in seen["more_nodes"]["text"]


def test_a_hub_that_cannot_be_asked_or_cannot_store(site):
    _, node = site.node()
    hub = site.hub(start=False)
    assert Diagnosis(hub).faults == {"hub_stopped"}
    assert Diagnosis(hub, argv=[GPUTALLY, "--hub", node.address, "doctor"]).faults == {
        "hub_unreachable"}
    hub.database = "postgresql://me@[oops"
    restart(hub, [node], "")
    wait_for(lambda: hub.health()["store"]["problem"], "the store to fail")
    assert "hub_store" in Diagnosis(hub).faults
    hub.process.send_signal(signal.SIGSTOP)
    assert Diagnosis(hub).faults == {"hub_silent"}
    node.kill()  # or it would wait for this hub to store its books


def test_a_node_that_is_also_the_head_and_is_not_listed(site, folder):
    _, listed = site.node()
    sim, own = site.node(start=False)
    hub = site.hub([listed], start=False)
    own.config = hub.config
    hub.settings = "socket = {}\nstate_dir = {}".format(hub.socket, hub.state)
    restart(hub, [listed], "[node]\nsocket = {}\n".format(own.socket))
    own.start().ready()
    plain = [GPUTALLY, "--config", hub.config, "doctor"]
    seen = Diagnosis(None, sim.env, argv=plain)
    assert seen.faults == {"node_missing"} and seen["node_missing"]["text"].endswith(": n2")
    hub.stop()
    assert Diagnosis(None, sim.env, argv=plain).faults == {"hub_stopped"}


def test_enforce_with_no_scheduler_even_after_a_reload(site):
    site.node()
    hub = settled(site.hub(config=ENFORCE))
    assert Diagnosis(hub).faults == {"no_scheduler"}
    reload(hub, hub.config.read_text() + "scheduler = leases\n")
    assert Diagnosis(hub).faults == {"no_scheduler", "config_not_applied"}
    hub.stop()
    assert Diagnosis(settled(hub.start())).faults == set()


@pytest.mark.parametrize("settings, faults", [
    ("scheduler = condor\n", {"no_warnings"}),
    ("scheduler = condor\nnotify_command = /gone\n", {"bad_notify_command"}),
    ("scheduler = condor\nnotify_command = /bin/true\ncheckpoint_signal = USR1\n", {"cannot_stop"}),
    ("scheduler = gridengine\nnotify_command = /bin/true\n", {"cannot_stop"}),
    ("scheduler = condor\nidle_stop = never\nexempt_qos = long\n", {"unknown_name"})])
def test_settings_with_which_policy_cannot_act(site, folder, settings, faults):
    """The hub's own file counts, whichever one doctor is given. No scheduler is on this PATH."""
    site.node()
    hub = settled(site.hub(config=ENFORCE + settings, env={"PATH": str(folder)}))
    argv = [GPUTALLY, "--config", "/dev/null", "--hub", hub.socket, "doctor"]
    assert Diagnosis(hub, hub.env, argv=argv).faults == faults | {"queue_unread"}


def test_what_cannot_be_checked_is_said(site, folder, uids):
    site.node(munge=True)
    hub = site.hub(munge=True, config=ENFORCE + "scheduler = condor\n", env={"PATH": str(folder)})
    elsewhere = ["unshare", "--uts", "sh", "-c", 'hostname elsewhere && exec "$@"', "sh"]
    seen = Diagnosis(hub, prefix=elsewhere,
                     argv=[GPUTALLY, "--config", hub.config, "--hub", hub.url, "doctor"])
    assert "Run doctor on " in seen["policy_unchecked"]["fix"] and seen.json["unchecked"] == 1

    hub = site.hub(start=False, config=ENFORCE + "scheduler = condor\n", env=hub.env)
    hub.folder.chmod(0o777)
    seen = Diagnosis(hub.start(uids[0]), hub.env)
    assert "an admin of condor" in seen["policy_unchecked"]["text"]


def test_openlava_from_the_hub(site, folder):
    sim, node = site.node()
    settings = ENFORCE + "scheduler = lsf\nnotify_command = /bin/true\n"
    with Lava(sim, node) as lava, Head(folder / "head", [node], env=lava.env,
                                       config=settings + "[policy partition gone]\n") as hub:
        wait_for(lambda: lava.inspect()["reports"], "the elim")
        seen = Diagnosis(settled(hub.start()), lava.env)
        assert seen.faults == {"unknown_name"} and seen["nodes_listed"]
        assert seen["lsf"]["level"] == "ok" and "snooze_local" in seen.warnings
        hub.state.chmod(0o777)
        assert "other users can write" in Diagnosis(hub, lava.env)["cannot_stop"]["text"]
        assert "nodes_unchecked" in Diagnosis(hub, {"PATH": str(folder)}).warnings
        assert "node_missing" in Diagnosis(restart(hub, [], settings), lava.env).faults


@pytest.mark.xdist_group("doctor-slurm")
def test_slurm_from_the_hub_step_by_step(folder):
    with Cluster(nodes=2, own_names=True) as cluster:
        first, second = cluster.nodes
        open_to_hub(cluster)
        cluster.start()
        plan = open_plan(folder / "plan")

        def on_head():
            prefix = hub.argv[:hub.argv.index(GPUTALLY_HUB)]
            return Diagnosis(hub, cluster.env, [*prefix, "env", "LD_PRELOAD={}".format(LIBRARY),
                                                "FAULTS_PLAN={}/plan".format(folder)])

        def on_node():
            return Diagnosis(None, dict(cluster.env, **first.sim.env), first.namespaces.enter,
                             [GPUTALLY, "--config", cluster.config, "doctor"])

        # The hub has seen no job of Slurm's, and has not been told of it.
        with head_of(cluster, folder) as hub:
            restart(hub, [first.listen], "")
            seen = on_head()
            assert seen.faults == {"node_missing"}
            assert seen["node_missing"]["text"].endswith(": " + second.name)

            both = [first.listen, second.listen]
            restart(hub, both, ENFORCE + "scheduler = slurm\nexempt_partitions = shrot\n"
                    "[slurm]\nadmin_comment = yes\n")
            seen = on_head()
            assert seen.faults == {"hooks_missing", "unknown_name", "no_summaries"}
            assert len(seen.all("no_summaries")) == 1
            assert seen["warnings_in_output"]["level"] == "note"
            unhooked = cluster.begin("sleep 999", "--gres=gpu:1")
            assert "jobs_unseen" not in on_head().faults
            plan.wall_offset = 600
            assert unhooked in on_head()["jobs_unseen"]["text"]
            cluster.run("scancel", unhooked)
            cluster.wait(unhooked, "CANCELLED")

            printed = run([*first.namespaces.enter, GPUTALLY, "setup", "slurm"], cluster.env).stdout
            cluster.conf.write_text(cluster.conf.read_text() + printed)
            assert on_node().faults == {"slurm_not_applied"}
            cluster.run("scontrol", "reconfigure", user=None)
            wait_for(lambda: on_node().faults == set(), "Slurm to have the hooks")

            hooked = cluster.begin("sleep 999", "--gres=gpu:1")
            hub.wait_for_job(hooked, lambda job: True)
            restart(hub, both, ENFORCE + "scheduler = leases\n")
            wait_for(lambda: any(gpu["jobs"] for gpu in hub.json("status")["gpus"]), "the job")
            assert "jobs of slurm" in on_head()["other_scheduler"]["text"]
            restart(hub, both, ENFORCE + "scheduler = slurm\nexempt_partitions = short\n")
            assert on_head().faults == set()
