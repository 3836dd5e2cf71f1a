"""run --gpus: the queue, the choice of GPUs, and how long a lease lives."""

import json
import os
import random
import shutil
import signal
import subprocess
import time

from harness import GIB, environment, wait_for
from simnode import BUILD, SIM


def test_a_lease_sets_the_variables_and_ends_with_its_report(leasing):
    sim, daemon, lessees = leasing(4)
    lessees.hold("--ids", "1")
    report = daemon.folder / "report.json"
    sim.env["CUDA_VISIBLE_DEVICES"] = "1"
    script = 'env | grep -E "^(CUDA|GPUTALLY_[GL])"; "$@"; exit 3'
    process = lessees.start("--gpus", 2, "--report", report, command=[
        "sh", "-c", script, "sh", *sim.load_argv("util=50,mem=2G,for=forever", label="mine")])
    wait_for(lambda: any(job["peak_memory_bytes"] and (job["busy_seconds"] or 0) > 1
                         for job in daemon.json("jobs")["jobs"]), "the load to be seen")
    os.kill(sim.truth()["loads"][0]["pid"], signal.SIGKILL)
    out, errors = process.communicate(timeout=60)
    job = json.loads(report.read_text())
    assert process.returncode == 3 and "GPU report for job " + job["id"] in errors
    assert dict(line.split("=") for line in out.split()) == {
        "CUDA_VISIBLE_DEVICES": "2,3", "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "GPUTALLY_GPU_UUIDS": sim.uuid(2) + "," + sim.uuid(3), "GPUTALLY_LEASE": job["id"]}
    job = daemon.wait_for_job(job["id"])
    assert abs(job["busy_seconds"] - sim.busy("mine")) < 0.8
    assert (job["leased"], job["method"], job["peak_memory_bytes"]) == (True, "exclusive", 2 * GIB)


def test_the_queue_keeps_its_order_across_a_restart_and_starves_nobody(leasing):
    sim, daemon, lessees = leasing(4)
    first, second = lessees.hold("--gpus", 1), lessees.hold("--gpus", 2)
    large, small = lessees.queue("--gpus", 4), lessees.queue("--gpus", 1)
    refused = lessees.try_now("--gpus", 1)
    assert refused.returncode == 75 and "an earlier request" in refused.stderr
    assert daemon.cli("run", "--gpus", 1, "--wait", "300ms", "true", check=False).returncode == 75

    daemon.kill()
    daemon.start()
    wait_for(lambda: [w["pid"] for w in lessees.table()["waiting"]] == [large.pid, small.pid])
    assert lessees.ids() == [first.lease, second.lease]
    lessees.finish(second)
    assert lessees.ids() == [first.lease] and lessees.table()["free"] == 0
    lessees.finish(first)
    assert lessees.granted(large).gpus == "0,1,2,3"
    wait_for(lambda: [w["place"] for w in lessees.table()["waiting"]] == [1])
    assert "number 1 in the queue" in lessees.finish(large)
    assert "number 2 in the queue" in lessees.finish(lessees.granted(small))


def test_a_waiter_that_is_interrupted_leaves_the_queue_and_runs_nothing(leasing):
    sim, daemon, lessees = leasing(1)
    holder = lessees.hold("--gpus", 1)
    waiter = lessees.queue("--gpus", 1)
    waiter.terminate()
    assert waiter.communicate(timeout=60)[0] == "" and waiter.returncode == -signal.SIGTERM
    lessees.finish(holder)
    assert lessees.try_now("--gpus", 1).stdout == "0\n"


def test_a_command_that_cannot_be_run_does_not_wait_its_turn(leasing):
    sim, daemon, lessees = leasing(1)
    lessees.hold("--gpus", 1)
    for command, status in ("pyhton", 127), ("./none", 127), (daemon.config, 126):
        done = daemon.cli("run", "--gpus", 1, command, check=False)
        assert done.returncode == status and "cannot run {}".format(command) in done.stderr


def test_a_waiter_with_no_stderr_still_runs_its_command(leasing):
    sim, daemon, lessees = leasing(1)
    holder = lessees.hold("--gpus", 1)
    argv = daemon.cli_argv("run", "--gpus", 1, "--", "echo", "ran")
    waiter = subprocess.Popen(["sh", "-c", 'exec "$@" 2>&-', "sh", *argv], stdout=subprocess.PIPE)
    sim.adopt(waiter)
    wait_for(lambda: lessees.table()["waiting"], "a waiter")
    lessees.finish(holder)
    assert waiter.communicate(timeout=60)[0] == b"ran\n" and waiter.returncode == 0


def test_what_can_never_be_met_fails_at_once(leasing):
    sim, daemon, lessees = leasing(4, "[leases]\nexclude_gpus = 3\nmax_gpus_per_user = 5\n")
    for options, reason in [
        (["--gpus", 6], "at most 5 GPUs"),
        (["--gpus", 5], "this node has 4"),
        (["--gpus", 4], "excluded"),
        (["--ids", "2,3"], "only 1 of the GPUs '2,3'"),
        (["--ids", "9"], "unknown GPU '9'"),
        (["--gpus", 1, "--model", "H100"], "'H100' in their name"),
        (["--gpus", 1, "--min-memory", "100G"], "100.0 GiB of memory"),
    ]:
        done = daemon.cli("run", *options, "--", "echo", "ran", check=False)
        assert (done.returncode, done.stdout) == (1, "") and reason in done.stderr
    for options in (["--gpus", 0], ["--gpus", "0,1"], ["--model", "A100"], ["--wait", "soon"],
                    ["--gpus", 1, "--min-memory", "40"]):
        assert daemon.cli("run", *options, "true", check=False).returncode == 2
    chosen = lessees.try_now("--gpus", 1, "--ids", sim.uuid(2) + ",3", "--model", "a100",
                             "--min-memory", "80G")
    assert chosen.stdout == "2\n"

    sim.set(gpu=0, lost=True)
    assert lessees.try_now("--gpus", 2).stdout == sim.uuid(1) + "," + sim.uuid(2) + "\n"
    assert "have failed" in daemon.cli("run", "--gpus", 3, "true", check=False).stderr
    daemon.stop()
    done = daemon.cli("run", "--gpus", 1, "echo", "ran", check=False)
    assert (done.returncode, done.stdout) == (1, "") and "not running" in done.stderr


def test_a_gpu_that_cannot_be_looked_at_is_not_granted(leasing):
    sim, daemon, lessees = leasing(2)
    sim.set(gpu=0, fail="ComputeRunningProcesses:999")
    assert lessees.try_now("--gpus", 1).stdout == "1\n"
    assert lessees.try_now("--gpus", 2).returncode == 75
    sim.set(gpu=1, fail="ComputeRunningProcesses:not_supported")
    sim.load("mem=30G,for=forever", gpu=1)
    assert lessees.try_now("--gpus", 1).returncode == 75


def test_a_lease_lives_as_long_as_any_of_its_processes(leasing):
    sim, daemon, lessees = leasing(2)
    beheaded = lessees.hold("--gpus", 1)
    beheaded.kill()
    beheaded.wait()
    gone = lessees.hold("--gpus", 1, command=[
        "sh", "-c", 'exec 3<&0; (setsid cat <&3 >/dev/null 2>&1 &); echo $GPUTALLY_LEASE -'])
    assert gone.wait(60) == 0 and "left processes running" in gone.stderr.read()
    for restart in range(2):
        assert lessees.try_now("--gpus", 1).returncode == 75
        assert lessees.ids() == [beheaded.lease, gone.lease]
        daemon.kill()
        daemon.start().ready()
    waiter = lessees.queue("--gpus", 2)
    beheaded.stdin.close()
    gone.stdin.close()
    assert lessees.granted(waiter).gpus == "0,1"


def test_inside_a_job_run_only_measures(leasing):
    sim, daemon, lessees = leasing(2)
    inner = daemon.cli_argv("run", "--gpus", 2, "--", "sh", "-c", "echo $CUDA_VISIBLE_DEVICES")
    done = daemon.cli("run", "--ids", 1, "--quiet", "--", *inner, env=sim.env)
    assert done.stdout == "1\n" and "only measuring" in done.stderr
    assert len(daemon.json("jobs")["jobs"]) == 1


def test_a_display_server_is_ignored_but_cannot_be_imitated(leasing, uids):
    sim, daemon, lessees = leasing(2)
    (daemon.folder / "lib").symlink_to(BUILD.resolve() / "lib")
    for gpu, owner in enumerate((0, uids[0])):
        program = daemon.folder / str(gpu) / "Xorg"
        program.parent.mkdir()
        shutil.copy(SIM, str(program))
        os.chown(str(program), owner, owner)
        argv = sim.load_argv("mem=60M,for=forever", gpu=gpu, kind="graphics", ready=True)
        server = subprocess.Popen([str(program), *argv[1:]], env=environment(sim.env),
                                  stdout=subprocess.PIPE)
        sim.adopt(server)
        assert server.stdout.readline() == b"ready\n"
    assert lessees.try_now("--gpus", 1).stdout == "0\n"
    refused = lessees.try_now("--gpus", 2)
    assert refused.returncode == 75 and "ignore_programs" in refused.stderr
    assert [gpu["state"] for gpu in daemon.json("status")["gpus"]] == ["free", "outsider"]


# Each holds a lock on its GPUs' files, which the kernel frees only when the process has gone.
RACER = """
fd=5
for gpu in $(echo "$CUDA_VISIBLE_DEVICES" | tr , ' '); do
    eval "exec $fd>>$1/gpu$gpu"
    flock -n $fd; [ $? = 1 ] && echo "$GPUTALLY_LEASE on $gpu" >>"$1/clashes"
    fd=$((fd + 1))
done
echo "$GPUTALLY_LEASE" >>"$1/ran"
exec sleep 0.1
"""


def test_200_clients_race_while_they_and_the_daemon_are_killed(leasing):
    sim, daemon, lessees = leasing(4)
    luck, folder, killed = random.Random(4), daemon.folder, set()
    racers = [lessees.start("--gpus", luck.choice([1, 1, 1, 1, 2, 4]), "--quiet",
                            command=["sh", "-c", RACER, "sh", folder], stderr=subprocess.DEVNULL)
              for _ in range(200)]
    wait_for(lambda: len(lessees.table()["waiting"]) + sum(r.poll() == 0 for r in racers) >= 196)
    for round in range(48):
        time.sleep(luck.uniform(0, 0.2))  # chooses the moment, and waits for nothing
        holders = {lease["pid"] for lease in lessees.table()["leases"]}
        living = [r for r in racers if r.poll() is None]
        victims = [r for r in living if r.pid in holders and round % 4] or living
        if round % 6 == 5:
            daemon.kill()
            daemon.start()
        elif victims:
            victim = luck.choice(victims)
            (os.kill if round % 2 else os.killpg)(victim.pid, signal.SIGKILL)
            killed.add(victim)
    assert [r.wait(240) for r in racers if r not in killed] == [0] * (200 - len(killed))

    ran = (folder / "ran").read_text().split()
    assert not (folder / "clashes").exists()
    assert len(set(ran)) == len(ran) >= 200 - len(killed)
    wait_for(lambda: lessees.table()["free"] == 4, "every GPU to be free")
    assert lessees.table()["leases"] == lessees.table()["waiting"] == []
    jobs = daemon.json("jobs")["jobs"]
    assert set(ran) <= {job["id"] for job in jobs}
    assert all(job["shared_seconds"] == 0 and job["state"] == "ended" for job in jobs)
    daemon.books(0)
