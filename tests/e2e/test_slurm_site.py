"""Real Slurm as different sites set it up."""

import os
import re
from datetime import datetime, timezone
from pathlib import Path

import pytest

from namespaces import wait_for, write_script
from slurm_rig import GPUTALLY, Cluster, single_queries


def seconds(stamp):
    moment = datetime.strptime(stamp, "%Y-%m-%dT%H:%M:%S.%fZ")
    return moment.replace(tzinfo=timezone.utc).timestamp()


def test_jobs_that_share_a_gpu_get_their_own_shares():
    with Cluster() as cluster:
        cluster.install()
        cluster.start()
        node = cluster.nodes[0]
        jobs = {share: cluster.submit(cluster.load(share, "util={},mem=1G,for=30s".format(share)),
                                      "--gres=shard:1", user=user)
                for share, user in (("60", "ada"), ("10", "bob"))}
        parts = []
        for share, job_id in jobs.items():
            cluster.wait(job_id)
            job = node.job(job_id, final=True)
            assert job["method"] == "sampled"
            truth = node.sim.busy(share) / job["allocated_seconds"]
            assert job["utilization"] == pytest.approx(truth, abs=0.05)
            parts += [gpu["uuid"] for gpu in job["gpus"]]
        assert parts == [node.sim.uuid(0)] * 2


def test_a_sites_own_scripts_run_as_before():
    with Cluster() as cluster:
        trace, fail = cluster.folder / "trace", cluster.folder / "fail"
        for name in ("prolog.d/1 a", "prolog.d/2", "prolog.d/3", "epilog"):
            write_script(cluster.folder / name, 'echo "$SLURM_JOB_ID {}" >>{}'.format(name, trace))
        with open(str(cluster.folder / "prolog.d/2"), "a") as script:
            script.write("[ ! -e {} ] || exit 7\n".format(fail))
        with open(str(cluster.conf), "a") as conf:
            conf.write("Prolog={0}/prolog.d/*\nEpilog={0}/epilog\n".format(cluster.folder))
        cluster.start()

        def scripts_of(job_id):
            lines = [line.split(" ", 1) for line in trace.read_text().splitlines()]
            return [name for job, name in lines if job == job_id]

        before = cluster.submit("true", "-G1")
        cluster.wait(before)
        cluster.install("--socket", cluster.nodes[0].socket)
        after = cluster.submit("true", "-G1")
        cluster.wait(after)
        assert scripts_of(before) == ["prolog.d/3", "prolog.d/2", "prolog.d/1 a", "epilog"]
        assert scripts_of(after) == scripts_of(before)
        assert cluster.reported(after) == "\n" + cluster.nodes[0].gputally("job", after).stdout

        fail.touch()
        refused = cluster.submit("true", "-G1")
        wait_for(lambda: cluster.node_states() == {"drained"}, "the Prolog to drain the node")
        assert scripts_of(refused)[:2] == ["prolog.d/3", "prolog.d/2"]
        assert "prolog.d/1 a" not in scripts_of(refused)
        assert "rc:7" in cluster.logs()


def test_the_manuals_health_check_drains_for_a_sick_gpu_alone():
    manual = (Path(__file__).resolve().parents[2] / "docs/start/slurm.md").read_text()
    with Cluster() as cluster:
        node, runs = cluster.nodes[0], cluster.folder / "runs"
        runs.touch()
        check = write_script(cluster.folder / "check", "\n".join([
            "export PATH={}:$PATH SLURM_CONF={}".format(Path(GPUTALLY).parent, cluster.conf),
            re.search(r"(?s)## Faulty GPUs.*?```sh\n(.*?)```", manual).group(1),
            "echo >>{}".format(runs)]))
        cluster.start()
        with open(str(cluster.conf), "a") as conf:
            conf.write("HealthCheckProgram={}\nHealthCheckInterval=1\n".format(check))
        cluster.run("scontrol", "reconfigure", user=None)

        def state():
            return cluster.run("sinfo", "-hN", "-p", "gpu", "-o", "%T %E", user=None)

        def state_after_a_check():
            before = runs.stat().st_size
            wait_for(lambda: runs.stat().st_size >= before + 2, "a whole check")
            return state()

        node.gputally("gpu", "withdraw", "1", "--reason", "fan")
        wait_for(lambda: re.fullmatch("drained gputally: GPU 1.*fan", state()), "the drain")
        node.gputally("gpu", "restore", "1")
        wait_for(lambda: state() == "idle none", "the node to be resumed")
        node.stop_daemon()
        assert state_after_a_check() == "idle none"

        cluster.run("scontrol", "update", "nodename=n1", "state=drain", "reason=disk", user=None)
        node.start_daemon()
        node.gputally("gpu", "withdraw", "1")
        assert state_after_a_check() == "drained disk"


def test_jobs_that_were_running_are_adopted():
    with Cluster(own_names=True) as cluster:
        node = cluster.nodes[0]
        cluster.config.write_text("[slurm]\nconf = {}\n".format(cluster.conf))
        cluster.start(daemons=False)
        forged = "x\n   Socks/Node=*\n     Nodes=n1 CPU_IDs=0 Mem=0 GRES=gpu:4(IDX:0-3)\n"
        odd = cluster.begin(cluster.until("work"), "-G1", "-J", forged, "--comment", forged)
        plain = cluster.begin(cluster.until("work"))
        worker = cluster.begin(
            cluster.until("work") + "; " + cluster.load("late", "util=60,for=2s"), "-G2",
            "-J", "slurm", "-o", "%x-%j.out", user="bob")
        # Its output keeps the first name, which Slurm no longer knows.
        cluster.run("scontrol", "update", "job=" + worker, "name=renamed", user="bob")
        started = int(cluster.field(worker, "StartTime"))

        before = cluster.queries()
        node.start_daemon()
        job = node.job(worker, state="running", user="bob")
        assert seconds(job["start"]) == pytest.approx(started, abs=1)
        node.job(odd, state="running")
        holders = [gpu["jobs"] for gpu in node.ask("status")["gpus"]]
        assert holders == [[odd], [worker], [worker], []]
        assert node.ask("job", plain) is None
        assert cluster.queries() - before == single_queries(2)

        cluster.install()
        cluster.release("work")
        cluster.wait(worker)
        node.check_busy(worker, "late")
        assert cluster.reported(worker, "bob") == "\n" + node.gputally("job", worker).stdout


@pytest.mark.parametrize("hooks", [True, False], ids=["spooled", "asked"])
def test_a_job_that_ends_while_the_daemon_is_down_gets_its_true_end(hooks):
    with Cluster() as cluster:
        node = cluster.nodes[0]
        cluster.config.write_text("[slurm]\nconf = {}\n".format(cluster.conf))
        if hooks:
            cluster.install()
        cluster.start(daemons=False)
        job_id = cluster.begin(cluster.until("end"), "-G1")
        node.start_daemon()
        node.job(job_id, state="running", name="wrap")
        node.stop_daemon()

        # Other jobs before and after set its end apart from both edges of the outage.
        cluster.run("srun", "sleep", "2")
        cluster.release("end")
        cluster.wait(job_id)
        cluster.run("srun", "sleep", "2")
        wait_for(lambda: cluster.node_states() == {"idle"}, "the node to be idle")
        node.start_daemon()
        ended = int(cluster.field(job_id, "EndTime"))
        assert ended <= seconds(node.job(job_id, final=True)["end"]) + 0.01 < ended + 2


def test_a_job_is_charged_for_the_card_that_it_ran_on():
    """Slurm's GPU 0 is /dev/nvidia0, which is NVML's card 2."""
    with Cluster(minors=[3, 1, 0, 2]) as cluster:
        node = cluster.nodes[0]
        cluster.install("--config", cluster.config, "--socket", node.socket)
        cluster.start()
        # What a device cgroup would do to the job, though Slurm's files do not show one.
        confined = "CUDA_VISIBLE_DEVICES={} ".format(node.sim.uuid(2))
        # It lasts until the next look at the cards that nobody holds.
        job_id = cluster.submit(confined + cluster.load("moved", "util=80,mem=1G,for=8s"), "-G1")
        cluster.wait(job_id)
        job = node.check_busy(job_id, "moved")
        assert [gpu["uuid"] for gpu in job["gpus"]] == [node.sim.uuid(2)]

        # Once the site says so, even a job that never touches its card holds the right one.
        cluster.config.write_text("[slurm]\ngpu_numbering = file\nreport = no\n")
        node.stop_daemon()
        node.start_daemon()
        job_id = cluster.submit("echo done", "-G1")
        cluster.wait(job_id)
        assert [gpu["uuid"] for gpu in node.job(job_id, final=True)["gpus"]] == [node.sim.uuid(2)]
        assert cluster.output(job_id) == "done\n"


def test_cgroups_keep_an_orphan_in_its_job():
    with Cluster(freezer=True) as cluster:
        node = cluster.nodes[0]
        cluster.install()
        cluster.start()
        load = cluster.load("orphan", "util=70,mem=2G,cpu=0.5,for=4s")
        script = "(setsid sh -c '{}; times >used' &); until [ -s used ]; do sleep 0.5; done"
        job_id = cluster.submit(script.format(load), "-G1")
        cluster.wait(job_id)
        job = node.check_busy(job_id, "orphan")
        assert (job["method"], job["peak_memory_bytes"]) == ("exclusive", 2 << 30)
        true_cpu = sum(float(word[2:-1]) for word in (cluster.home() / "used").read_text().split())
        assert 0.5 * true_cpu <= job["cpu_seconds"] <= true_cpu + 0.3
        assert [job["id"] for job in node.ask("jobs", "--outsiders")["jobs"]] == [job_id]
    assert not os.path.exists(str(cluster.freezer))
