"""A hub with `nodes = auto` finds each scheduler's nodes. test_setup.py has Slurm's."""

import signal

import openlava
import wire
from condor_rig import running_pool
from gridengine_rig import HOST, Cell
from harness import wait_for
from openlava_rig import Lava
from policy_rig import Head

POLICY = "[policy]\nscheduler = {}\ninterval = 1s\n"


def addresses(hub):
    return [node["address"] for node in hub.health()["nodes"]]


def await_none(hub):
    wait_for(lambda: "no node with GPUs" in (hub.health()["nodes_problem"] or ""), "an empty list")
    assert addresses(hub) == []


def test_htcondor(folder):
    with running_pool(listen="127.0.0.1:0") as pool:
        port = wire.tcp_address(pool.daemon)[1]
        with Head(folder, ["auto:{}".format(port)], env=pool.env,
                  config=POLICY.format("condor")) as hub:
            hub.start()
            wait_for(lambda: addresses(hub) == ["localhost:{}".format(port)], "the node")
            hub.wait_for_node("localhost:{}".format(port))


def test_grid_engine_has_a_node_once_it_is_set_up(folder):
    with Cell() as cell:
        cell.start()
        with Head(folder, ["auto"], prefix=cell.namespaces.enter,
                  env={**cell.env, "PATH": "/usr/bin:/bin"},
                  config=POLICY.format("gridengine")) as hub:
            hub.start()
            await_none(hub)
            cell.install()
            wait_for(lambda: addresses(hub) == [HOST + ":9840"], "the node")

        said = cell.run(*hub.cli_argv("setup", "hub", "--dry-run"))
        assert "Nodes with GPUs in gridengine: 1 of 1." in said
        assert "SGE_ROOT={} SGE_CELL=default".format(cell.root) in said


def test_an_lsf_host_stays_while_it_reports_no_gpu(node, folder):
    """In a network of its own, the hub cannot look up the name of the model's host."""
    sim, daemon = node(start=False)
    with Lava(sim, daemon) as lava, Head(folder / "hub", ["auto"], env=lava.env,
                                         prefix=["unshare", "-n"],
                                         config=POLICY.format("lsf")) as hub:
        hub.argv[-1] = "off"
        await_none(hub.start())
        daemon.start()
        wait_for(lambda: addresses(hub) == [openlava.HOST + ":9840"], "the node")
        daemon.stop()
        lava.wait_for_gpus(0)
        hub.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "reloaded" in hub.log(), "the reload")
        for _ in range(2):
            listed = hub.get("/api/v1/queue")[1]["time"]
            wait_for(lambda: hub.get("/api/v1/queue")[1]["time"] != listed, "the actor's work")
        assert addresses(hub) == [openlava.HOST + ":9840"]
