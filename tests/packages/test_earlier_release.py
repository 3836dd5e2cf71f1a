"""A cluster of the real programs of an earlier release is upgraded under jobs and leases."""

import shutil
import tempfile
from pathlib import Path

import pytest

import releases
from harness import ALICE, Job, check_near, wait_for
from hub_rig import Postgres, Site
from lessees import Lessees
from releases import DIFFERENT

LEASES = "[leases]\nenabled = yes\nexclude_gpus = 0,1\n"


@pytest.fixture
def site():
    folder = Path(tempfile.mkdtemp(prefix="gt."))
    folder.chmod(0o755)
    made = Site(folder)
    made.postgres = Postgres(folder / "pg")
    yield made
    made.close()
    made.postgres.stop()
    shutil.rmtree(str(folder))


def upgrade(daemon):
    daemon.stop()
    releases.install(daemon).start()


def says(server, problem, *view):
    wait_for(lambda: problem in " ".join(server.cli("status", *view).stdout.split()), problem)
    assert problem in server.cli("doctor", "--json", check=False).stdout


@pytest.mark.parametrize("munge", [False, True], ids=["plain-sqlite", "munge-postgresql"])
@pytest.mark.parametrize("first", ["node", "hub"])
def test_a_cluster_is_upgraded_in_either_order_and_loses_nothing(site, request, first, munge):
    old = releases.old_source() / "build" / "bin"
    sim, node = site.node(4, LEASES, munge=munge, start=False)
    hub = site.hub(munge=munge, start=False, postgres=site.postgres if munge else None)
    lessees = Lessees(sim, node)
    request.addfinalizer(lessees.close)
    releases.install(node, old).start().ready()
    releases.install(hub, old).start()

    Job(node, sim, "before", "util=80,mem=1G,for=1s", gpus="1").finish()
    running = Job(node, sim, "running", "util=50,mem=1G,for=forever")
    holder = lessees.hold("--gpus", 1)
    node.cli("reserve", "--gpus", 1, "--for", "1h")
    leases = lessees.table()["leases"]
    before = hub.wait_for_job("before")
    begun = hub.wait_for_job("running", lambda job: job["busy_seconds"])

    upgrade(node if first == "node" else hub)
    problem = DIFFERENT + ("hub" if first == "node" else "node") + " is older"
    if first == "node":
        says(node, problem)
        says(hub, problem, "--json")
    else:
        says(hub, problem)
    assert problem in (node if first == "node" else hub).log()
    meanwhile = Job(node, sim, "meanwhile", "util=30,mem=1G,for=1s", gpus="1").finish()

    upgrade(hub if first == "node" else node)
    assert hub.wait_for_job("meanwhile")["busy_seconds"] == meanwhile["busy_seconds"]
    releases.assert_kept(before, hub.job("before"))
    assert [(lease["id"], lease["expires"]) for lease in lessees.table()["leases"]] == [
        (lease["id"], lease["expires"]) for lease in leases]
    assert len(leases) == 2 and lessees.try_now("--gpus", 1).returncode != 0
    lessees.finish(holder)
    assert lessees.try_now("--gpus", 1).returncode == 0

    running.cancel()
    ended = hub.wait_for_job("running")
    assert (ended["key"], ended["start"], ended["coverage"]) == (begun["key"], begun["start"], 1)
    check_near(ended["busy_seconds"], running.truth(), 0.4, "the job that ran through it")

    def row(server):
        found, = server.json("report", "--user", ALICE)["rows"]
        return found["jobs"], found["allocated_seconds"], found["busy_seconds"]
    wait_for(lambda: row(hub) == row(node), "the same totals")
