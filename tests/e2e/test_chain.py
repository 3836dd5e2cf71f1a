"""`gputally chain`: here, on the model of OpenLava, and on real Slurm."""

import shlex
import shutil
import signal
import subprocess

import pytest

import namespaces
import slurm_rig
from harness import GPUTALLY, environment, wait_for
from openlava_rig import Lava, write

NOTE = 'echo "{} ${{CUDA_VISIBLE_DEVICES:-none}}" >>log'
TEXT = """it's "$HOME" `id` %J ; # \\n é"""
GOOD = """\
[prepare]
command = sleep 0.5; {}; printf %s {} >text  # for the shell
[train]
gpus = 2
cpus = 3
command = {}
[score]
command = {}
""".format(NOTE.format("prepare"), shlex.quote(TEXT), NOTE.format("train"), NOTE.format("score"))
FAILING = """\
[first]
command = echo first >>log
[second]
gpus = 1
command = exit 3
[third]
command = echo third >>log
[fourth]
command = echo fourth >>log
[tidy]
always = yes
command = echo tidy >>log
"""
REFUSED = """\
[first]
command = sleep 1000
[second]
command = true
[third]
command = true
lsf = -q nowhere
slurm = -p nowhere
"""


def save(folder, text):
    (folder / "chain").write_bytes(text.encode())
    return folder / "chain"


def check_good(folder):
    assert (folder / "log").read_text() == "prepare none\ntrain 0,1\nscore none\n"
    assert (folder / "text").read_bytes() == TEXT.encode()
    (folder / "log").unlink()


def here(daemon, text, *options, **more):
    return daemon.cli("chain", save(daemon.folder, text), "--via", "here", *options, check=False,
                      cwd=str(daemon.folder), **more)


def test_here_in_order_with_a_lease_only_in_gpu_stages(node):
    _, daemon = node(gpus=2)
    count = "[count]\ncommand = {} >leases\n".format(" ".join(daemon.cli_argv("leases", "--json")))
    done = here(daemon, GOOD + count, env={"CUDA_VISIBLE_DEVICES": "7"})
    assert done.returncode == 0, done.stderr
    check_good(daemon.folder)
    assert [len(job["gpus"]) for job in daemon.json("jobs")["jobs"]] == [2]
    assert '"leases": []' in (daemon.folder / "leases").read_text()

    done = here(daemon, FAILING)
    assert done.returncode == 3 and "stage second failed with status 3" in done.stderr
    assert (daemon.folder / "log").read_text() == "first\ntidy\n"


def test_here_the_stages_of_one_run_are_one_array(node):
    _, daemon = node(gpus=1)
    for _ in range(2):
        here(daemon, "[a]\ngpus = 1\ncommand = true\n[b]\ngpus = 1\ncommand = true\n")
    ids = [job["id"] for job in daemon.json("jobs")["jobs"]]
    chain = daemon.json("job", "--array", ids[0])
    assert len(ids) == 4 and chain["tasks"] == 2
    assert [job["id"] for job in daemon.json("jobs", "--array", chain["id"])["jobs"]] == ids[:2]


def test_a_signal_stops_the_stage_and_the_chain(node):
    _, daemon = node(gpus=1)
    file = save(daemon.folder, "[a]\ngpus=1\ncommand = trap 'exit 0' TERM; echo up; "
                               "while :; do sleep 0.1; done\n[b]\ncommand = echo b\n")
    with subprocess.Popen(daemon.cli_argv("chain", file, "--via", "here"), env=environment(),
                          stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"up\n"
        process.terminate()
        assert (process.stdout.read(), process.wait(60)) == (b"", -signal.SIGTERM)


def test_dry_runs_and_mistakes(node):
    _, daemon = node(start=False)
    file = save(daemon.folder, "lsf = -q gpuq -R 'rusage[mem=9]'\nslurm = -t 5\n[a]\ncommand = x\n"
                               "[b]\ncommand = y 1\ngpus = 1\ncpus = 4\n")
    env = {"PATH": str(daemon.folder), "LSF_ENVDIR": str(daemon.folder)}

    def lines(*options):
        printed = daemon.cli("chain", file, "--dry-run", *options, env=env).stdout
        return [shlex.split(line) for line in printed.splitlines()]

    assert lines("--via", "slurm")[1] == [
        "sbatch", "--parsable", "--job-name=b", "-t", "5", "--cpus-per-task=4", "--gres=gpu:1",
        "--dependency=afterok:<a>", "--kill-on-invalid-dep=yes", "--comment=gputally:chain=<a>",
        "--wrap=y 1"]
    assert lines()[1][-7:] == ["run", "--gpus", "1", "--", "/bin/sh", "-c", "y 1"]
    write(daemon.folder / "bsub", "", 0o755)
    assert lines()[1] == [
        "bsub", "-J", "b", "-q", "gpuq", "-o", "b-%J.out", "-n", "4", "-R",
        "rusage[gpu=0.25:mem=9] span[hosts=1]", "-w", "done(<a>)", "/bin/sh -c 'y 1'"]
    write(daemon.folder / "lsf.conf", "LSB_GPU_NEW_SYNTAX=extend\n")
    assert lines()[1][9:13] == ["-gpu", "num=1", "-R", "rusage[mem=9] span[hosts=1]"]
    write(daemon.folder / "sbatch", "", 0o755)
    assert "choose with --via" in daemon.cli("chain", file, env=env, check=False).stderr

    done = here(daemon, "[a]\ncommand = touch ran\n[b]\ngpus = many\n")
    assert done.returncode == 1 and "chain:4: gpus: 'many' is not a whole number" in done.stderr
    assert not (daemon.folder / "ran").exists()


def test_on_the_model_of_openlava(node, uids):
    sim, daemon = node(gpus=2)
    with Lava(sim, daemon) as lava:
        def submit(text):
            done = lava.run(*daemon.cli_argv("chain", save(lava.home, text), "--via", "lsf"),
                            uid=uids[0])
            wait_for(lambda: set(lava.states()) <= {"DONE", "EXIT"}, "no job to be left")
            return done, [lava.job(line.split()[0]) for line in done.stdout.splitlines()]

        done, jobs = submit(GOOD)
        assert [job["state"] for job in jobs] == ["DONE"] * 3, done.stderr
        check_good(lava.home)
        first, train = done.stdout.split()[:4:2]
        assert daemon.job(train)["array"] == first

        done, jobs = submit(FAILING)
        assert [job["state"] for job in jobs] == ["DONE", "EXIT", "EXIT", "EXIT", "DONE"]
        assert (lava.home / "log").read_text() == "first\ntidy\n"

        done, jobs = submit(REFUSED)
        assert (done.returncode, jobs) == (1, [])
        assert "cannot submit third" in done.stderr and "No such queue" in done.stderr
        assert "withdrew" in done.stderr


@pytest.mark.xdist_group("slurm-chain")
def test_on_slurm():
    with slurm_rig.Cluster() as cluster:
        cluster.start(daemons=False)
        home, program = cluster.home(), shutil.copy(GPUTALLY, str(cluster.folder))

        def submit(text):
            done = namespaces.run(
                cluster.argv(program, "--config", cluster.config, "--socket",
                             cluster.nodes[0].socket, "chain", save(home, text), "--via", "slurm"),
                cluster.env, check=False)
            wait_for(lambda: not cluster.run("squeue", "-h"), "no job to be left")
            return done, [cluster.field(line.split()[0], "State")
                          for line in done.stdout.splitlines()]

        done, states = submit(GOOD)
        assert states == ["COMPLETED"] * 3, done.stderr
        check_good(home)

        done, states = submit(FAILING)
        assert states == ["COMPLETED", "FAILED", "CANCELLED", "CANCELLED", "COMPLETED"]
        assert (home / "log").read_text() == "first\ntidy\n"

        done, states = submit(REFUSED)
        assert (done.returncode, states) == (1, [])
        assert "cannot submit third" in done.stderr and "withdrew" in done.stderr
