"""Sections and lists of the configuration, in the programs that read them."""

import pytest

from harness import ALICE, wait_for
from policy_rig import head_of, ids, open_to_hub
from slurm_rig import Cluster
from test_policy_node import IDLE, await_entries, lease_load
from test_service import reload

QUICK = "[policy model {}]\nidle_warn = 1s\nidle_stop = 3s\n"


def test_a_section_is_reloaded_obeyed_and_replayed(leasing, uids, folder):
    plain = "[policy]\ninterval = 500ms\n"
    sim, daemon, lessees = leasing(1, plain)
    model = daemon.json("status")["gpus"][0]["name"]
    idle = lease_load(sim, lessees, IDLE, uids[0])
    assert "changed the sections with a name" in reload(daemon, plain + QUICK.format(model))
    assert await_entries(daemon, "warn")[0]["id"] == idle.lease

    def replay(settings):
        (folder / "trial.conf").write_text(plain + settings)
        return daemon.json("policy", "replay", "--since", "1h", "--assume-waiting",
                           "--config", folder / "trial.conf")["stopped"]
    wait_for(lambda: replay(QUICK.format(model.lower())) == 1, "the stop", interval=0.5)
    assert replay("") == replay(QUICK.format("another")) == 0
    assert replay("exempt_users = [x; {}]\n".format(ALICE) + QUICK.format(model)) == 0


SLURM = """\
[policy]
scheduler = slurm
mode = enforce
interval = 1s
idle_stop = never
max_gpus_per_user = 16
exempt_partitions = short, shrot
[policy model H100]
max_gpus_per_user = 2
[policy model T4]
[policy partition debug]
[policy account lab]
"""


@pytest.mark.xdist_group("policy-rules-slurm")
def test_one_user_cannot_keep_all_four_h100s(folder):
    with Cluster() as cluster:
        open_to_hub(cluster)
        node, = cluster.nodes
        node.sim.set(gpu="0,1,2,3", model="h100")
        cluster.install()
        cluster.start()
        first = [cluster.begin("sleep 999", "--gres=gpu:1") for _ in range(4)]
        more = {cluster.submit("sleep 999", "--gres=gpu:1") for _ in range(4)}
        for _ in range(2):
            cluster.submit("sleep 999", "--gres=gpu:1", user="bob")
        with head_of(cluster, folder, config=SLURM) as hub:
            hub.start()
            wait_for(lambda: ids(hub, "hold") == more, "her waiting jobs to give way", interval=1)
            cluster.run("scancel", *first)

            def owners():
                rows = cluster.run("squeue", "-h", "-t", "RUNNING", "-o", "%u", user=None).split()
                return len(rows) == 4 and sorted(rows)
            assert wait_for(owners, "four jobs", interval=1) == ["ada", "ada", "bob", "bob"]

            said = " ".join(hub.beside("--hub", hub.url, "doctor").stdout.split())
    assert said.count("has no effect") == 3, said
    assert "for 'shrot': no such partition" in said and "[policy partition debug] has no" in said
    assert "[policy model T4] has no" in said and "account names cannot be checked: lab" in said
