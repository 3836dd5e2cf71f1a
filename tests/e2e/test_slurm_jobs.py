"""Each kind of job, on two nodes of real Slurm that run the hook with no script around it."""

import os
import shutil

import pytest

import namespaces
from harness import GPUTALLY
from slurm_rig import LAB_GID, Cluster, wait_for_report

pytestmark = pytest.mark.xdist_group("slurm-jobs")


@pytest.fixture(scope="module")
def cluster():
    with Cluster(nodes=2) as cluster:
        cluster.install()
        cluster.start()
        yield cluster
        assert "drain" not in " ".join(cluster.node_states())


@pytest.fixture
def n1(cluster):
    return cluster.nodes[0]


def batch(cluster, script, *options, **who):
    """Run a job with one GPU on n1 to its end, and return its id."""
    job_id = cluster.submit(script, "-w", "n1", "--gres=gpu:1", *options, **who)
    cluster.wait(job_id)
    return job_id


def test_a_batch_job_gets_its_report(cluster, n1):
    load = cluster.load("batch", "util=80,mem=6G,cpu=0.5,for=4s")
    job_id = batch(cluster, "echo $SLURM_JOB_GPUS; " + load + "; times",
                   "-J", "train", "-A", "physics", "-p", "short", "-c", "3", "-t", "10")
    gpu, _, used, report = cluster.reported(job_id).split("\n", 3)
    job = n1.check_busy(job_id, "batch")

    assert report == "\n" + n1.gputally("job", job_id).stdout
    assert [part["uuid"] for part in job["gpus"]] == [n1.sim.uuid(int(gpu))]
    assert (job["scheduler"], job["user"], job["method"]) == ("slurm", "ada", "exclusive")
    assert (job["name"], job["account"], job["partition"]) == ("train", "physics", "short")
    assert job["cpus"] == 3
    assert (job["end_reason"], job["suspended_seconds"]) == ("completed", 0)
    assert (job["time_limit_seconds"], job["host_memory_peak_bytes"]) == (600, None)
    assert job["submit"] <= job["start"] and job["wait_seconds"] >= 0
    assert job["peak_memory_bytes"] == 6 << 30
    assert job["allocated_seconds"] >= 4
    # Without a cgroup, what a process used after the last reading is lost with it.
    true_cpu = sum(float(word[2:-1]) for word in used.split())
    assert 0.5 * true_cpu <= job["cpu_seconds"] <= true_cpu + 0.3


def test_a_job_that_ends_at_once_gets_its_report(cluster, n1):
    job_id = batch(cluster, "printf done", "-J", "blink")
    assert cluster.reported(job_id) == "done\n" + n1.gputally("job", job_id).stdout
    assert n1.ask("job", job_id)["name"] == "blink"


def test_how_a_job_ended_is_known_without_asking(cluster, n1):
    def begin(script, *options):
        return cluster.begin(script, "-w", "n1", "--gres=gpu:1", *options)

    jobs = {"failed": begin("exit 3"), "killed": begin("kill -SEGV $$"),
            "cancelled": begin("sleep 999", "-e", "errors-%j"),
            None: begin("sleep 999", "--comment=gputally:off")}
    cluster.run("scancel", jobs["cancelled"], jobs[None])
    assert {n1.job(job_id, final=True, end_reason=reason)["end_reason"]
            for reason, job_id in jobs.items()} == set(jobs)


def test_srun(cluster, n1):
    script = "echo $SLURM_JOB_ID; " + cluster.load("srun", "util=50,for=2s")
    job_id = cluster.run("srun", "-w", "n1", "--gpus=2", "sh", "-c", script, user="bob")
    job = n1.check_busy(job_id, "srun")
    assert (job["user"], len(job["gpus"])) == ("bob", 2)


def test_an_idle_salloc_holds_its_gpu(cluster, n1):
    cluster.run("salloc", "--no-shell", "-w", "n1", "--gres=gpu:1", "-J", "idle")
    job_id = cluster.run("squeue", "-h", "-n", "idle", "-o", "%i")
    n1.job(job_id, state="running")
    held = [gpu["state"] for gpu in n1.ask("status")["gpus"] if gpu["jobs"] == [job_id]]
    assert held == ["held"]
    cluster.run("scancel", job_id)
    job = n1.job(job_id, final=True)
    assert job["busy_seconds"] == 0
    assert job["allocated_seconds"] > 0


def test_each_task_of_an_array_is_a_job(cluster, n1):
    script = "case $SLURM_ARRAY_TASK_ID in 1) {};; 2) {};; esac".format(
        cluster.load("task1", "util=20,for=2s"), cluster.load("task2", "util=90,for=2s"))
    array = batch(cluster, script, "--array=1-2")
    for task in "12":
        name = "{}_{}".format(array, task)
        n1.check_busy(name, "task" + task)
        assert cluster.reported(name) == "\n" + n1.gputally("job", name).stdout
    assert "one of 2 tasks of array " + array in n1.gputally("job", array).stdout
    summary = n1.ask("job", "--array", array)
    assert [task["alias"] for task in summary["worst"]] == [array + "_1", array + "_2"]


def test_a_pending_job_says_so_and_a_chain_is_summed_up(cluster, n1):
    (cluster.home() / "chain").write_text(
        "slurm = -w n1 --comment 'my own'\n[a]\ncommand = true\ngpus = 1\nslurm = --hold\n"
        "[b]\ncommand = true\ngpus = 1\n")
    n1.job(batch(cluster, "true"))

    def gputally(*words):
        return namespaces.run(cluster.argv(
            shutil.copy(GPUTALLY, str(cluster.folder / "client")), "--config", cluster.config,
            "--socket", n1.socket, *words), cluster.env, check=False)

    first, second = gputally("chain", "chain", "--via", "slurm").stdout.split()[::2]
    done = gputally("job", first)
    assert done.returncode == 1 and "is pending" in done.stderr and "JobHeldUser" in done.stderr
    assert "unknown job" in gputally("job", "99999").stderr
    assert cluster.field(second, "Comment") == "my own gputally:chain=" + first
    cluster.run("scontrol", "release", first)
    n1.job(second, final=True, array=first)
    assert n1.ask("job", "--array", second)["tasks"] == 2


def test_each_component_of_a_heterogeneous_job_is_a_job(cluster):
    script = 'srun --het-group=1 sh -c \'{}\' & {}; wait'.format(
        cluster.load("het1", "util=90,for=2s"), cluster.load("het0", "util=20,for=2s"))
    leader = cluster.submit(script, "-w", "n1", "-G1", ":", "-w", "n2", "-G2")
    cluster.wait(leader)
    for offset, node in enumerate(cluster.nodes):
        job = node.check_busy("{}+{}".format(leader, offset), "het{}".format(offset))
        assert len(job["gpus"]) == 1 + offset
    assert cluster.reported(leader).endswith(cluster.nodes[0].gputally("job", leader + "+0").stdout)


def test_a_heterogeneous_job_gets_one_report_though_its_script_has_no_gpu(cluster):
    script = "srun --het-group=1 sh -c '{}'".format(cluster.load("later", "util=90,for=2s"))
    leader = cluster.submit(script, "-w", "n1", ":", "-w", "n2", "-G1")
    cluster.wait(leader)
    n2 = cluster.nodes[1]
    n2.check_busy(leader + "+1", "later")
    assert cluster.reported(leader) == "\n" + n2.gputally("job", leader + "+1").stdout


def test_a_requeued_job_has_two_runs(cluster, n1):
    script = 'if [ -z "$SLURM_RESTART_COUNT" ]; then {}; else {}; fi'.format(
        cluster.load("run1", "util=90,for=forever"), cluster.load("run2", "util=30,for=2s"))
    job_id = cluster.submit(script, "-w", "n1", "--gres=gpu:1")
    n1.wait_for_load("run1")
    cluster.run("scontrol", "requeue", job_id)
    cluster.wait(job_id, "PENDING")
    first = n1.check_busy(job_id, "run1")
    # Slurm would wait two minutes, and slurmd mistakes a run in the same second for the old one.
    cluster.run("scontrol", "update", "job=" + job_id, "StartTime=now+2")
    cluster.wait(job_id)
    second = n1.check_busy(job_id, "run2")
    runs = [job["start"] for job in n1.ask("jobs")["jobs"] if job["id"] == job_id]
    assert sorted(runs) == [first["start"], second["start"]]
    assert first["end"] <= second["start"]


def test_a_cancelled_job_gets_its_report(cluster, n1):
    job_id = cluster.submit(cluster.load("cancel", "util=70,for=forever"), "-w", "n1", "-G1")
    n1.wait_for_load("cancel")
    cluster.run("scancel", job_id)
    cluster.wait(job_id, "CANCELLED")
    n1.check_busy(job_id, "cancel")
    assert cluster.reported(job_id).endswith(n1.gputally("job", job_id).stdout)


def test_a_job_on_two_nodes_has_a_part_on_each(cluster, n1):
    script = "srun sh -c 'case $SLURMD_NODENAME in n1) {};; n2) {};; esac'".format(
        cluster.load("n1", "util=90,for=2s"), cluster.load("n2", "util=10,for=2s"))
    job_id = cluster.submit(script, "-N2", "--gres=gpu:1")
    cluster.wait(job_id)
    for node in cluster.nodes:
        job = node.check_busy(job_id, node.name)
        assert (job["nodes"], job["cpus"], job["verdict"]) == (2, 1, "unknown")
        assert [gpu["node"] for gpu in job["gpus"]] == [node.name]
    report = cluster.reported(job_id)
    assert report == "\n" + n1.gputally("job", job_id).stdout
    assert "on n1" in report and "none for the whole job" in report


def test_a_job_cannot_pass_for_another(cluster, n1):
    victim = cluster.submit(cluster.until("victim"), "-w", "n1", "-G1", user="bob")
    n1.job(victim, state="running")
    forger = batch(cluster, "SLURM_JOB_ID={0} SLURM_JOBID={0} SLURM_JOB_USER=bob {1}".format(
        victim, cluster.load("forger", "util=90,mem=1G,for=3s")))
    cluster.release("victim")
    job = n1.check_busy(forger, "forger")
    assert (job["user"], job["peak_memory_bytes"]) == ("ada", 1 << 30)
    job = n1.job(victim, final=True)
    assert (job["busy_seconds"], job["unheld_busy_seconds"]) == (0, 0)


def test_a_name_is_only_text(cluster, n1):
    name = "a|0|root\n   Account=gold\n     Nodes=n1 CPU_IDs=0-9 Mem=0 GRES=gpu:4(IDX:0-3)\x1b[2J"
    job_id = batch(cluster, "true", "-J", name, "--comment", name, "-A", "tin", "-o", "%x.out")
    report = wait_for_report(cluster.home() / (name + ".out"))
    job = n1.job(job_id, final=True)
    assert (job["name"], job["account"], job["user"]) == (name, "tin", "ada")
    assert (len(job["gpus"]), job["cpus"]) == (1, 1)
    assert job_id in report
    assert "\x1b" not in report and "\n   Account=gold" not in report


def test_where_reports_go_and_do_not_go(cluster, n1):
    home, lab = cluster.home(), cluster.folder / "lab"
    lab.mkdir()
    lab.chmod(0o770)
    os.chown(str(lab), 0, LAB_GID)
    private = cluster.folder / "private"
    private.write_text("root's")
    jobs = {name: cluster.submit(script, "-w", "n1", "-o", *options) for name, script, *options in [
        ("pattern", "true", "%N-%9j-%J-%u-%x-%a-%A-%s-%n-%2t-%%.txt", "-G1"),
        ("escaped", "true", "plain\\%j.txt", "-G1"),
        ("group", "true", str(lab / "out"), "-G1"),
        ("cpu only", "true", "cpu.txt"),
        ("opted out", "true", "quiet.txt", "-G1", "--comment=mine gputally:off"),
        ("removed", "rm gone.txt", "gone.txt", "-G1"),
        ("fifo", "rm fifo; mkfifo fifo", "fifo", "-G1"),
        ("link", "ln -sf {} link".format(private), "link", "-G1"),
    ]}
    for job_id in jobs.values():
        cluster.wait(job_id)

    def report(name):
        return "\n" + n1.gputally("job", jobs[name]).stdout

    assert [wait_for_report(path) for path in home.glob("host-n1-*")] == [report("pattern")]
    assert wait_for_report(home / "plain%j.txt") == report("escaped")
    assert wait_for_report(lab / "out") == report("group")
    assert (home / "cpu.txt").read_text() == ""
    assert n1.ask("job", jobs["cpu only"]) is None
    assert (home / "quiet.txt").read_text() == ""
    assert n1.job(jobs["opted out"], final=True)["user"] == "ada"
    assert not (home / "gone.txt").exists()
    assert (home / "fifo").is_fifo()
    assert private.read_text() == "root's"
