"""Sections and lists of the configuration, in the programs that read them."""

import pytest

from harness import ALICE, GPUTALLY, run, wait_for
from slurm_rig import Cluster
from test_doctor import Diagnosis
from test_policy_node import IDLE, await_entries, lease_load
from test_service import reload

QUICK = "[policy model {}]\nidle_warn = 1s\nidle_stop = 3s\n"


def texts(seen, code):
    return [finding["text"] for finding in seen.all(code)]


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


def test_doctor_names_what_does_not_exist(node):
    _, daemon = node(config="[policy]\nexempt_users = Root {}, none such, \"0\"\n"
                     "exempt_qos = long\n"
                     "[privacy]\nadmin_group = root; no such group\n".format(ALICE)
                     + QUICK.format("NVIDIA") + QUICK.format("Z900"))
    seen = Diagnosis(daemon.ready())
    assert texts(seen, "unknown_name") == [
        "exempt_users has no effect for 'none such': no such user is known here",
        "exempt_users has no effect for '0': no such user is known here",
        "admin_group has no effect for 'no such group': no such group is known here",
        "[policy model Z900] has no effect: no GPU has 'Z900' in its name"]
    assert "qos names cannot be checked: long" in seen["names_unchecked"]["text"]


@pytest.mark.xdist_group("policy-rules-slurm")
def test_doctor_asks_slurm_for_its_partitions():
    with Cluster() as cluster:
        cluster.config.write_text("[policy]\nscheduler = slurm\nexempt_partitions = gpu, shrot\n"
                                  "[policy partition short]\n[policy partition debug]\n"
                                  "[policy account lab]\n")
        cluster.start(daemons=False)
        said = run(cluster.argv(GPUTALLY, "--config", cluster.config, "doctor", user=None),
                   cluster.env, check=False).stdout
    said = " ".join(said.split())
    assert said.count("has no effect") == 2
    assert "for 'shrot': no such partition" in said and "[policy partition debug] has no" in said
    assert "account names cannot be checked: lab" in said
