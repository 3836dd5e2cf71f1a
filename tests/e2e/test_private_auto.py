"""`private = auto` follows Slurm's PrivateData, and is private where that cannot be learnt."""

import json
import os
import signal

import pytest

from harness import BOB, run, wait_for
from namespaces import USERS, write_script
from slurm_rig import Cluster
from wire import ask

WITH_DATABASE = "AccountingStorageType=accounting_storage/slurmdbd\n"
# A part of what sacctmgr 22.05 prints. The first PrivateData is slurm.conf's.
SACCTMGR = """cat <<END
AccountingStorageType  = accounting_storage/slurmdbd
PrivateData            = none

SlurmDBD configuration:
PluginDir              = /usr/lib/x86_64-linux-gnu/slurm-wlm
PrivateData            = {}
PurgeEventAfter        = NONE
END"""


def settled(daemon, private, reason, known=True):
    """Wait until the daemon has decided so, and for that reason."""
    def reached():
        it = daemon.health()["privacy"]
        return reason in it["reason"] and (it["private"], not it["problem"]) == (private, known)
    try:
        wait_for(reached, "private to be {}: {}".format(private, reason), interval=0.05)
    except AssertionError as error:
        raise AssertionError("{}; {}".format(error, daemon.health()["privacy"])) from None


def reload(daemon):
    daemon.process.send_signal(signal.SIGHUP)


def warnings(daemon):
    findings = json.loads(daemon.cli("doctor", "--json", check=False).stdout)["findings"]
    return {it["code"]: it["text"] for it in findings if it["level"] == "warning"}


@pytest.fixture(params=["node", "hub"])
def server(request, site, folder):
    """A node, or its hub, with a job of BOB's, and with folder/slurm.conf for Slurm's file."""
    (folder / "slurm.conf").write_text("")
    config = "[slurm]\nconf = {0}/slurm.conf\nbin_dir = {0}/bin\n".format(folder)
    write_script(folder / "bin" / "squeue", "exit 1")
    _, node = site.node(1, config if request.param == "node" else "")
    node.begin("1", "0", user=BOB)
    made = node if request.param == "node" else site.hub(config=config)
    made.wait_for_job("1", lambda job: True)
    return made


def test_it_follows_the_file_unless_the_site_has_chosen(server, folder, uids):
    (folder / "more.conf").write_text("PrivateData = Job # ours\n")
    for text, private, reason in [
        ("PrivateData=jobs", True, "=jobs"), ("#PrivateData=jobs", False, "=none"),
        ("Include more.conf", True, "=Job"), ("PrivateData=cloud,nodes", False, "=cloud"),
        ("privatedata=events,usage", True, "=events"), ("PrivateData=all", True, "=all"),
    ]:
        (folder / "slurm.conf").write_text(text + "\n")
        reload(server)
        settled(server, private, reason)
        assert (BOB in ask(server.socket, "jobs", uid=uids[0])[1]) != private
    usual = server.config.read_text()
    for setting, private, reason in ("no", False, "private = no"), ("auto", True, "=all"):
        server.config.write_text(usual + "[privacy]\nprivate = {}\n".format(setting))
        reload(server)
        settled(server, private, reason)


def test_slurmdbds_own_setting_counts(server, folder):
    (folder / "slurm.conf").write_text(WITH_DATABASE)
    for value, private, reason in [("jobs,usage", True, "slurmdbd has PrivateData=jobs"),
                                   ("none", False, "PrivateData=none")]:
        write_script(folder / "bin" / "sacctmgr", SACCTMGR.format(value))
        reload(server)
        settled(server, private, reason)


def test_a_file_that_cannot_be_read_means_private_until_it_can(server, folder, uids):
    (folder / "slurm.conf").chmod(0o600)
    reload(server)
    settled(server, True, "Permission denied", known=False)
    assert BOB not in ask(server.socket, "jobs", uid=uids[0])[1]
    assert "slurm.conf" in warnings(server)["privacy_unknown"]
    (folder / "slurm.conf").chmod(0o644)
    settled(server, False, "PrivateData=none")
    assert "privacy_unknown" not in warnings(server)


def test_a_command_that_hangs_does_not_stop_the_daemon(server, folder, uids):
    (folder / "slurm.conf").write_text(WITH_DATABASE)
    os.mkfifo(str(folder / "never"))
    write_script(folder / "bin" / "sacctmgr", "read x <{}/never".format(folder))
    server.stop()
    server.start()
    status, text = ask(server.socket, "jobs", uid=uids[0])
    assert status == 200 and BOB not in text and BOB in ask(server.socket, "jobs")[1]


def test_a_hub_without_slurm_follows_its_nodes_also_while_they_are_down(site, folder, uids):
    (folder / "slurm.conf").write_text("PrivateData=jobs\n")
    _, node = site.node(1, "[slurm]\nconf = {}/slurm.conf\n".format(folder), munge=True)
    node.begin("1", "0", user=BOB)
    hub = site.hub(munge=True)
    hub.wait_for_job("1", lambda job: True)
    settled(hub, True, "node n1 is private", known=False)
    wait_for((hub.ledger.parent / "was-private").exists, "the hub to note it")
    for daemon in hub, node:
        daemon.stop()
    hub.start()
    assert BOB not in ask(hub.socket, "jobs", uid=uids[0])[1]
    assert "was private" in warnings(hub)["privacy_unknown"]
    (folder / "slurm.conf").write_text("")
    node.start()
    settled(hub, False, "no scheduler")
    assert BOB in ask(hub.socket, "jobs", uid=uids[0])[1]


def test_with_real_slurm_a_user_sees_as_much_as_in_squeue(site):
    """The node learns of slurm.conf from the Prolog, and the hub has no file at all."""
    with Cluster(own_names=True) as cluster:
        cluster.conf.write_text(cluster.conf.read_text()
                                + "PrivateData=jobs\nSlurmctldParameters=enable_configless\n")
        cluster.install()
        cluster.start()
        node = cluster.nodes[0]
        job_id = cluster.begin(cluster.until("end"), "-G1", "-Jhers")
        node.job(job_id, name="hers")

        def sees(user):
            return "hers" in ask(str(node.socket), "jobs", uid=USERS[user])[1]

        def privacy():
            return json.loads(ask(str(node.socket), "health")[1])["privacy"]
        assert not sees("bob") and "hers" not in cluster.run("squeue", user="bob")
        wait_for(lambda: sees("ada") and privacy()["reason"] == "Slurm has PrivateData=jobs",
                 "the node to read slurm.conf")

        node.stop_daemon()
        node.start_daemon()
        assert not sees("bob") and privacy()["problem"]

        # Before it has a configuration, scontrol looks for munged in the usual place.
        run([*node.namespaces.enter, "sh", "-ec", "mkdir /run/munge; ln -s {}/munge/socket "
             "/run/munge/munge.socket.2".format(cluster.folder)], check=True)
        hub = site.hub(nodes=[], prefix=node.namespaces.enter,
                       env={"SLURM_CONF_SERVER": "127.0.0.1:16817"})
        settled(hub, True, "Slurm has PrivateData=jobs")

        cluster.conf.write_text(cluster.conf.read_text().replace("PrivateData=jobs", ""))
        cluster.run("scontrol", "reconfigure", user=None)
        wait_for(lambda: "hers" in cluster.run("squeue", user="bob"), "Slurm to show all jobs")
        reload(hub)
        settled(hub, False, "PrivateData=none")
        hub.stop()
        cluster.submit("true", "-G1")
        wait_for(lambda: sees("bob"), "the next Prolog to name slurm.conf")

        # No slurmdbd runs here.
        cluster.conf.write_text(cluster.conf.read_text() + WITH_DATABASE)
        node.daemon.send_signal(signal.SIGHUP)
        wait_for(lambda: "sacctmgr" in (privacy()["problem"] or ""), "sacctmgr to fail")
        assert not sees("bob")
