"""The cap on real Slurm under priority/multifactor, where ada has all four GPUs."""

import contextlib

import pytest

from harness import wait_for
from policy_rig import await_queue, entries, head_of, ids, open_to_hub
from slurm_rig import Cluster

pytestmark = pytest.mark.xdist_group("policy-lowering")

ONE = "--gres=gpu:1"
LOWERED = "-1000000000"
POLICY = """\
[policy]
scheduler = slurm
mode = enforce
interval = 1s
idle_stop = never
max_gpus_per_user = {}
"""


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        cluster.conf.write_text(cluster.conf.read_text() + "PriorityType=priority/multifactor\n"
                                "PriorityWeightJobSize=10000\n")
        open_to_hub(cluster)
        cluster.install()
        cluster.start()
        for _ in range(4):
            cluster.begin("sleep 999", ONE)
        yield cluster


@pytest.fixture
def capped(cluster, folder):
    """capped(gpus) starts a hub with that cap."""
    with contextlib.ExitStack() as stack:
        yield lambda gpus: stack.enter_context(
            head_of(cluster, folder, config=POLICY.format(gpus))).start()
    cluster.run("scancel", "--state=PENDING", user=None)


def admin(cluster, *words):
    return cluster.run("scontrol", *words, user=None)


def factors(cluster, job_id):
    """The SiteFactor of each of that job's or array's records."""
    records = ",".join(set(cluster.run("squeue", "-hr", "-j", job_id, "-o", "%A").split()))
    return sorted(cluster.run("sprio", "-h", "-o", "%S", "-j", records, user=None).split())


def comment(cluster, job_id):
    return cluster.field(job_id, "admin_comment").replace("(null)", "")


def test_what_the_site_and_its_admins_have_set_is_kept(cluster, capped):
    array = cluster.submit("sleep 999", ONE, "--array=1-1000")
    favoured, held, raised = (cluster.submit("sleep 999", ONE) for _ in range(3))
    admin(cluster, "update", "job=" + favoured, "SiteFactor=7", "AdminComment=a ticket")
    waiter = cluster.submit("true", ONE, user="bob")
    age = wait_for(lambda: cluster.field(array, "AccrueTime").replace("N/A", ""), "its age")
    hub = capped(2)
    wait_for(lambda: ids(hub, "hold") >= {array + "_1000", favoured, held, raised}, "the lowering",
             interval=1)
    assert [factors(cluster, job) for job in (array, favoured)] == [[LOWERED]] * 2
    assert comment(cluster, favoured).startswith("a ticket gputally-lowered{SiteFactor=7; ")
    await_queue(hub, {"ada": (1003, 1003, 0), "bob": (1, 1, 0)})

    admin(cluster, "hold", held)
    admin(cluster, "update", "job=" + raised, "SiteFactor=99")
    cluster.run("scancel", waiter, user="bob")
    wait_for(lambda: not any(comment(cluster, job) for job in (array, held, raised))
             and comment(cluster, favoured) == "a ticket", "the restoring", interval=1)
    assert [factors(cluster, job) for job in (array, favoured, raised)] == [["0"], ["7"], ["99"]]
    assert cluster.field(held, "Reason") == "JobHeldAdmin"
    assert cluster.field(array, "AccrueTime") == age
    assert admin(cluster, "-o", "show", "job", array).count("ArrayJobId=") == 1
    admin(cluster, "release", held)
    wait_for(lambda: factors(cluster, held) == ["0"], "its own factor to show")


@pytest.mark.parametrize("tasks", ["1-1000", "1-999:2%5"])
def test_only_the_tasks_within_the_cap_are_split_off(cluster, capped, tasks):
    array = cluster.submit("sleep 999", ONE, "--array=" + tasks)
    wait_for(lambda: cluster.field(array, "Reason") != "None", "Slurm to look at it")
    cluster.submit("true", ONE, user="bob")
    hub = capped(6)
    wait_for(lambda: array + "_997" in ids(hub, "hold"), "the lowering", interval=1)
    assert factors(cluster, array) == [LOWERED, "0", "0"]
    assert entries(hub, "release") == []
    hub.stop()
    assert factors(cluster, array) == ["0"] * 3


def test_doctor_says_where_lowering_cannot_work(cluster, capped):
    def about_slurm():
        return {code for code in hub.findings() if code.startswith("slurm_")}
    hub = capped(2)
    assert about_slurm() == {"slurm_lowering"}
    usual = cluster.conf.read_text()
    cluster.conf.write_text(usual.replace("JobSize=10000", "JobSize=0").replace(
        "PartitionName=short", "PartitionName=short PriorityTier=5"))
    try:
        admin(cluster, "reconfigure")
        wait_for(lambda: about_slurm() == {"slurm_no_weights", "slurm_tiers"}, "both", interval=1)
    finally:
        cluster.conf.write_text(usual)
        admin(cluster, "reconfigure")
