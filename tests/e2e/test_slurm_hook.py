"""Whatever hangs, the hook returns 0 within 3 s, and lets go of slurmd's pipe. What it has not done
by then is done later."""

import fcntl
import os
import shutil
import signal
import time

import pytest

from namespaces import USERS, HungMount, run
from slurm_rig import GPUTALLY, LAB_GID, Cluster, wait_for_report

pytestmark = pytest.mark.xdist_group("slurm-hook")


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        cluster.install()
        cluster.start()
        yield cluster


@pytest.fixture
def node(cluster):
    return cluster.nodes[0]


@pytest.fixture
def job_id(cluster, node):
    """A running batch job, which the daemon has looked up.

    Its script has started, for a job that opens its output under a hung mount fails."""
    job_id = cluster.begin("echo started; sleep 1000", "-G1")
    node.job(job_id, state="running", name="wrap")
    yield job_id
    cluster.run("scancel", job_id)
    cluster.wait(job_id, "CANCELLED")


def hook(node, stage, job_id, *flags, before=(), **changes):
    """Run the hook as slurmd would, up to the end of its output, and return its complaints."""
    env = dict(SLURM_SCRIPT_CONTEXT=stage + "_slurmd", SLURM_JOB_ID=job_id, SLURM_JOB_GPUS="0",
               SLURM_JOB_USER="ada", SLURM_JOB_UID=str(USERS["ada"]), SLURM_CLUSTER_NAME="lab",
               SLURM_JOB_GID=str(USERS["ada"]), SLURMD_NODENAME="n1", **node.cluster.env)
    env.update(changes)
    done = run([*node.namespaces.enter, *before, "env", "-u", "PATH", GPUTALLY, "--socket",
                node.socket, *flags, "hook", "slurm"], env)
    assert done.stdout == ""
    return done.stderr


def test_with_the_daemon_down(cluster, node):
    node.stop_daemon()
    assert hook(node, "prolog", "9001")
    assert hook(node, "epilog", "9001")
    job_id = cluster.submit("echo done", "-G1")
    cluster.wait(job_id)
    assert cluster.output(job_id) == "done\n"
    assert cluster.node_states() == {"idle"}
    node.start_daemon()
    assert cluster.reported(job_id) == "done\n\n" + node.gputally("job", job_id).stdout
    assert node.job(job_id, final=True)["user"] == "ada"


def test_the_report_waits_for_a_slow_daemon(cluster, node):
    job_id = cluster.begin(cluster.until("slow"), "-G1")
    node.job(job_id, name="wrap")
    node.daemon.send_signal(signal.SIGSTOP)
    try:
        cluster.release("slow")
        cluster.wait(job_id)
    finally:
        node.daemon.send_signal(signal.SIGCONT)
    assert cluster.reported(job_id) == "\n" + node.gputally("job", job_id).stdout
    assert [job["id"] for job in node.ask("jobs")["jobs"]].count(job_id) == 1


def test_with_the_daemon_hung(node):
    node.daemon.send_signal(signal.SIGSTOP)
    began = time.monotonic()
    try:
        assert hook(node, "prolog", "9002")
        assert hook(node, "epilog", "9002")
        # The job ends when the Epilog begins to wait for the daemon.
        most = time.monotonic() - began - 1
    finally:
        node.daemon.send_signal(signal.SIGCONT)
    assert 1 < node.job("9002", final=True)["allocated_seconds"] < most
    assert [job["id"] for job in node.ask("jobs")["jobs"]].count("9002") == 1


def test_with_a_hung_home_directory(cluster, node, job_id):
    with HungMount(node.namespaces, cluster.home()):
        assert "cannot add the report" in hook(node, "epilog", job_id)
    assert node.ask("job", job_id)["state"] == "ended"


def test_with_a_hung_name_service(cluster, node, job_id):
    fifo = cluster.folder / "silent"
    os.mkfifo(str(fifo))
    hang = 'mount --bind {0} /etc/passwd; mount --bind {0} /etc/group; exec "$@"'.format(fifo)
    assert hook(node, "epilog", job_id, before=["unshare", "-m", "sh", "-ec", hang, "sh"]) == ""
    assert cluster.output(job_id).endswith(node.gputally("job", job_id).stdout)


def test_the_report_waits_for_the_groups_that_it_needs(cluster, node):
    """Nobody can open a file while another process has a lease on it."""
    lab, groups = cluster.folder / "lab", shutil.copy(cluster.folder / "etc/group", cluster.folder)
    lab.mkdir()
    lab.chmod(0o770)
    os.chown(str(lab), 0, LAB_GID)
    job_id = cluster.begin(cluster.until("groups"), "-G1", "-o", lab / "out")
    node.job(job_id, name="wrap")
    slow = 'mount --bind {} /etc/group; exec "$@"'.format(groups)
    with open(groups) as leased:
        fcntl.fcntl(leased, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        assert hook(node, "epilog", job_id, before=["unshare", "-m", "sh", "-ec", slow, "sh"])
        assert (lab / "out").read_text() == ""
    assert wait_for_report(lab / "out") == "\n" + node.gputally("job", job_id).stdout
    cluster.release("groups")
    cluster.wait(job_id)


def test_with_slurms_files_hung(cluster, node):
    hung = cluster.folder / "hung"
    hung.mkdir()
    with HungMount(node.namespaces, hung):
        for stage in ("prolog", "epilog"):
            assert hook(node, stage, "9003", SLURM_CONF=str(hung / "slurm.conf")) == ""
    assert [gpu["uuid"] for gpu in node.job("9003", final=True)["gpus"]] == [node.sim.uuid(0)]


def test_with_our_own_file_broken(cluster, node):
    broken = cluster.folder / "broken.conf"
    broken.write_text("[slurm]\nreport = perhaps\n")
    for stage in ("prolog", "epilog"):
        assert "broken.conf:2" in hook(node, stage, "9004", "--config", broken)
    assert node.job("9004", final=True)["user"] == "ada"


def test_with_nothing_to_book(node):
    assert hook(node, "prolog", "9005", SLURM_JOB_GPUS="") == ""
    assert hook(node, "prolog", "9005", SLURM_SCRIPT_CONTEXT="prolog_slurmctld") == ""
    assert node.ask("job", "9005") is None
    assert "not a job id" in hook(node, "prolog", "--help")


def test_by_hand_it_explains_itself(tmp_path):
    done = run([GPUTALLY, "--socket", tmp_path / "none", "hook", "slurm"], check=False)
    assert done.returncode == 2
    assert "gputally setup slurm" in done.stderr
