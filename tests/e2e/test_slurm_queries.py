"""What a node asks of the controller, as sdiag counts it. So these tests wait on the books and on
files, and never on squeue."""

import os
import shutil

import pytest

from namespaces import run, wait_for, write_script
from slurm_rig import Cluster, single_queries

ANSWERS = "run/gputally.sock.slurm"


@pytest.fixture
def cluster():
    """With its hooks installed, and not yet started."""
    with Cluster(nodes=2, own_names=True) as cluster:
        cluster.config.write_text("[slurm]\nconf = {}\n".format(cluster.conf))
        cluster.install("--config", cluster.config)
        yield cluster


def lose_epilog(cluster, job_id):
    epilog = cluster.folder / "hooks/slurm-epilog"
    write_script(epilog, "[ $SLURM_JOB_ID != {} ] || exit 0\n".format(job_id) + epilog.read_text())


def replace_squeue(cluster, script):
    squeue = write_script(cluster.folder / "bin/squeue", script)
    cluster.config.write_text(cluster.config.read_text() + "bin_dir = {}\n".format(squeue.parent))
    return squeue


def allocate(cluster, *options):
    """An allocation with no process, and the id that salloc gives for it."""
    done = run(cluster.argv("salloc", "--no-shell", *options), cluster.env)
    return done.stderr.split("Granted job allocation ")[1].split()[0]


def check_report(cluster, node, job_id):
    node.job(job_id, final=True)
    assert cluster.reported(job_id).endswith(node.gputally("job", job_id).stdout)


def answers(node):
    return list((node.folder / ANSWERS).glob("[0-9]*"))


def test_each_job_costs_one_query_a_node_and_a_start_none(cluster):
    cluster.start(daemons=False)
    n1, n2 = cluster.nodes
    before = cluster.queries()
    for node in cluster.nodes:
        node.start_daemon()
    cluster.begin(cluster.until("end"))
    array = cluster.submit(cluster.until("end"), "-w", n1.name, "-G1", "--array=1-3",
                           "-e", "/dev/null")
    wide = cluster.submit(cluster.until("end"), "-N2", "--gres=gpu:1")
    names = [array + "_1", array + "_2", array + "_3", wide]
    for name in names:
        n1.job(name, name="wrap")
    n2.job(wide, name="wrap")
    n1.stop_daemon()
    n1.start_daemon()
    cluster.release("end")
    for name in names:
        check_report(cluster, n1, name)
    n2.job(wide, final=True)
    assert cluster.queries() - before == single_queries(5)
    wait_for(lambda: answers(n1) + answers(n2) == [], "the saved answers to be removed")


def test_a_second_try_is_a_single_query_too(cluster):
    broken = replace_squeue(cluster, "exit 1")
    cluster.start()
    n1 = cluster.nodes[0]
    before = cluster.queries()
    jobs = [cluster.begin(cluster.until("end"), "-w", n1.name, "-G1", "-A", "physics")
            for _ in range(3)]
    wait_for(lambda: "will keep trying" in cluster.logs(), "a query to fail")
    for job in map(n1.job, jobs):
        assert (job["name"], job["account"]) == (None, "physics")
    broken.unlink()
    for job_id in jobs:
        n1.job(job_id, name="wrap")
    assert cluster.queries() - before == single_queries(3)


def start_and_hold_queries(cluster):
    """They wait for release("query")."""
    replace_squeue(cluster, '{}; exec {} "$@"'.format(
        cluster.until("query"), shutil.which("squeue")))
    cluster.start()


def test_a_job_that_is_over_before_slurm_answers_gets_its_report(cluster):
    """The wide job is then still completing, but no longer on the node that writes its report."""
    n1, n2 = cluster.nodes
    epilog = cluster.folder / "hooks/slurm-epilog"
    write_script(epilog, "[ $SLURMD_NODENAME != {} ] || {}\n{}".format(
        n2.name, cluster.until("epilog"), epilog.read_text()))
    start_and_hold_queries(cluster)
    plain, wide = (cluster.submit("true", "--gres=gpu:1", "-Jbrief", *options)
                   for options in (["-w", n1.name], ["-N2"]))
    cluster.wait(plain)
    wait_for(lambda: cluster.field(wide, "NodeList") == n2.name, "the first node's Epilog")
    before = cluster.queries()
    cluster.release("query")
    for job_id in (plain, wide):
        assert '"brief"' in cluster.reported(job_id)
        check_report(cluster, n1, job_id)
    n2.job(wide, name="brief")
    assert cluster.queries() - before == single_queries(3)
    cluster.release("epilog")
    wait_for(lambda: answers(n1) + answers(n2) == [], "the saved answers to be removed")


def submit_and_hold_query(cluster, script):
    """A job with `%x` in its output's name, whose query is held."""
    start_and_hold_queries(cluster)
    job_id = cluster.submit(script + "; echo $$ >pid.new; mv pid.new pid; " + cluster.until("end"),
                            "-w", cluster.nodes[0].name, "-G1", "-Jslurm", "-o", "%x-%j.out")
    wait_for((cluster.home() / "pid").exists, "the job's script")
    return job_id


def test_a_job_that_renames_itself_before_the_query_gets_its_report(cluster):
    n1 = cluster.nodes[0]
    job_id = submit_and_hold_query(cluster, "scontrol update job=$SLURM_JOB_ID name=renamed")
    cluster.release("query")
    n1.job(job_id, name="renamed")
    output, answer = "/slurm-{}.out".format(job_id), n1.folder / ANSWERS / job_id
    wait_for(lambda: output.encode() in answer.read_bytes(), "its first name to be found")
    cluster.release("end")
    check_report(cluster, n1, job_id)


def test_the_answer_does_not_wait_for_the_search_for_a_first_name(cluster):
    """That is slow on a busy node. Here it sticks at a FIFO, in place of the job's environment."""
    n1 = cluster.nodes[0]
    job_id = submit_and_hold_query(cluster, "true")
    fifo, environ = cluster.folder / "fifo", "/proc/{}/environ".format(
        int((cluster.home() / "pid").read_text()))
    os.mkfifo(str(fifo))
    run([*n1.namespaces.enter, "mount", "--bind", fifo, environ])
    saved = run(["sh", "-c", ': >go-query; exec 3>fifo; ls "$0"', n1.folder / ANSWERS],
                cwd=str(cluster.folder))
    assert job_id in saved.stdout.split()
    cluster.release("end")
    check_report(cluster, n1, job_id)


@pytest.mark.parametrize("down_from", ["before the job", "its middle"])
def test_a_job_that_slurm_has_forgotten_keeps_its_account(cluster, down_from):
    cluster.conf.write_text(cluster.conf.read_text() + "MinJobAge=2\n")
    cluster.start()
    n1 = cluster.nodes[0]
    before = cluster.queries()
    if down_from == "before the job":
        n1.stop_daemon()
    job_id = cluster.begin(cluster.until("end"), "-w", n1.name, "-G1", "-Aphysics", "-Jlost")
    if down_from == "its middle":
        n1.job(job_id, name="lost")
        n1.stop_daemon()
    cluster.release("end")
    wait_for(lambda: not answers(n1), "the Epilog")
    assert cluster.queries() - before == single_queries(1)
    wait_for(lambda: job_id not in cluster.run("squeue", "-t", "all"), "Slurm to forget it", 120)

    before = cluster.queries()
    n1.start_daemon()
    job = n1.job(job_id, final=True)
    assert (job["name"], job["account"]) == ("lost", "physics")
    assert [row["account"] for row in n1.ask("report", "--by", "account")["rows"]] == ["physics"]
    assert cluster.queries() == before


def test_only_a_job_whose_epilog_is_lost_is_asked_about_again(cluster):
    cluster.start()
    n1, n2 = cluster.nodes
    before = cluster.queries()
    idle = allocate(cluster, "-w", n1.name, "-G1")
    replaced = allocate(cluster, "-w", n2.name, "-G4")
    script = cluster.begin(cluster.until("end"), "-w", n1.name, "-G1")
    for node, job_id in ((n1, idle), (n2, replaced), (n1, script)):
        wait_for(lambda: node.job(job_id)["name"], "the answer about " + job_id)
    for job_id in (replaced, script):
        lose_epilog(cluster, job_id)
    cluster.release("end")
    cluster.run("scancel", replaced)
    cluster.begin("sleep 999", "-w", n2.name, "-G1")

    n1.job(script, final=True)
    n2.job(replaced, final=True)
    assert n1.job(idle)["state"] == "running"
    assert cluster.queries() - before == single_queries(4 + 2)


def test_an_adopted_job_cannot_claim_more_gpus_than_slurm_gave_it():
    with Cluster() as cluster:
        node = cluster.nodes[0]
        cluster.config.write_text("[slurm]\nconf = {}\n".format(cluster.conf))
        cluster.start(daemons=False)
        claim = "exec env SLURM_JOB_GPUS=0,1,2,3 sh -c 'touch claimed-$SLURM_JOB_ID; sleep 999'"
        liars = [cluster.begin(claim, *options) for options in ([], ["-G1"])]
        step = cluster.begin("exec env -u SLURM_JOB_GPUS srun sh -c 'touch claimed-$SLURM_JOB_ID; "
                             "sleep 999'", "-G1")
        wait_for(lambda: len(list(cluster.home().glob("claimed-*"))) == 3, "their claims")
        node.start_daemon()
        node.job(step, state="running")
        assert [node.ask("job", job_id) for job_id in liars] == [None, None]
        assert [gpu["jobs"] for gpu in node.ask("status")["gpus"]] == [[], [step], [], []]

        cluster.install()
        cluster.run("scancel", liars[1])
        assert [gpu["index"] for gpu in node.job(liars[1], final=True)["gpus"]] == [0]
