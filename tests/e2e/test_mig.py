"""MIG instances as devices: their books, their leases, and changes while the daemon runs."""

import csv
import io
import signal
import subprocess

import wire
from harness import BOB, GIB, Job, check_near, environment, wait_for

FOREVER = "util=50,mem=1G,for=forever"


def divided(make, layouts, **options):
    """A node whose GPUs have these profiles from before the daemon's start; None is no MIG."""
    sim, daemon, *rest = make(gpus=len(layouts), start=False, **options)
    for index, profiles in enumerate(layouts):
        if profiles:
            sim.set(gpu=index, mig=True, profiles=profiles)
    return (sim, daemon.start().ready(), *rest)


def uuids(sim, index):
    return [instance["uuid"] for instance in sim.truth()["gpus"][index]["instances"]]


def listed(daemon):
    return [gpu["uuid"] for gpu in daemon.json("status")["gpus"]]


def test_hopper_instances_get_their_busy_time_from_gpm(node, uids):
    sim, daemon = divided(node, ["3,2,1,1", None], model="h100")
    big, middle, small, _ = parts = uuids(sim, 0)
    gpus = daemon.json("status")["gpus"]
    assert [(gpu["uuid"], gpu["index"], gpu["instance"], gpu["state"]) for gpu in gpus] == [
        *((uuid, 0, place, "free") for place, uuid in enumerate(parts)),
        (sim.uuid(1), 1, None, "free")]
    assert (gpus[0]["parent_uuid"], gpus[0]["memory_total_bytes"]) == (sim.uuid(0), 40 * GIB)
    assert "\n0:2  free" in daemon.cli("status").stdout

    steady = Job(daemon, sim, "steady", "util=62.5,mem=30G,sm=80,tensor=40,for=9s", gpus=big)
    pulsed = Job(daemon, sim, "pulsed", "util=100,mem=2G,for=1s", "mem=2G,for=1s", gpus="0:1",
                 repeat=4)
    daemon.begin("unused", "0:3")
    sim.load("util=40,mem=3G,for=8s", gpu=small, label="guest", user=uids[1])
    pulsed.check_exact("pulses on an instance")
    Job(daemon, sim, "next", "util=30,mem=1G,for=1s", gpus=middle).check_exact("the next job")
    job = steady.check_exact("an instance")
    gpu, = job["gpus"]
    assert (gpu["uuid"], gpu["instance"], gpu["peak_memory_bytes"]) == (big, 0, 30 * GIB)
    check_near(gpu["sm_activity"], 0.8 * gpu["utilization"], 0.02, "SM activity")
    assert job["energy_joules"] is None
    unused = daemon.end("unused")
    assert unused["busy_seconds"] == 0 and unused["coverage"] > 0.97

    stay = daemon.wait_for_stay(0)
    assert (stay["user"], stay["gpus"][0]["uuid"]) == (BOB, small)
    check_near(stay["busy_seconds"], sim.busy("guest"), 0.4, "an outsider on an instance")

    # No time passes on the GPU itself, which has the energy.
    daemon.cli("gpu", "attach")
    daemon.books(1)
    rows = {row["uuid"]: row for row in daemon.json("report", "--by", "gpu")["rows"]}
    assert rows[sim.uuid(0)]["elapsed_seconds"] == 0 and rows[sim.uuid(0)]["energy_joules"] > 500
    assert (rows[big]["instance"], rows[big]["energy_joules"]) == (0, None)
    assert daemon.json("report", "--by", "node")["rows"][0]["gpus"] == 5


def test_an_a100_instance_is_unknown_and_never_idle(node):
    """So are Hopper's instances that share a slice, and tenants that share an instance."""
    sim, daemon = node(gpus=2, start=False, mig=True, config="[verdict]\nmin_duration = 1s\n")
    sim.set(gpu=0, profiles="3,1")
    sim.set(gpu=1, profiles="2+2,3", model="h100")
    daemon.start().ready()
    places = ["0:0", "1:0", "1:1", "1:2", "1:2"]
    jobs = [Job(daemon, sim, "job{}".format(n), "util=40,mem={}G,for=8s".format(n + 1), gpus=place)
            for n, place in enumerate(places)]
    daemon.wait_for_job("job0", lambda job: job["allocated_seconds"] > 2)
    gpu = daemon.json("status")["gpus"][0]
    assert (gpu["state"], gpu["utilization"]) == ("held", None)
    assert gpu["tenants"][0]["idle_seconds"] is None
    for n, job in enumerate(jobs):
        report = job.finish()
        assert (report["verdict"], report["method"]) == ("unknown", "unknown"), report
        assert (report["busy_seconds"], report["idle_seconds"]) == (None, None)
        assert report["allocated_seconds"] >= 8 and report["peak_memory_bytes"] == (n + 1) * GIB


def test_a_gpu_means_all_of_its_instances(node):
    sim, daemon = divided(node, ["4,3", "7"], model="h100")
    for name in "0", sim.uuid(0), "minor:0":
        daemon.begin(name, name)
        assert [gpu["uuid"] for gpu in daemon.end(name)["gpus"]] == uuids(sim, 0)
    for name, cause in ("0:5", "unknown GPU '0:5'"), ("MIG-8", "more than one"):
        done = daemon.cli("begin", "--id", "x", "--user", "root", "--gpus", name, check=False)
        assert done.returncode == 1 and cause in done.stderr


def test_instances_change_while_the_daemon_runs(node):
    sim, daemon = divided(node, ["1,1,2", None], model="h100")
    kept, held, idle = uuids(sim, 0)
    keeper = Job(daemon, sim, "keeper", FOREVER, gpus=kept)
    daemon.begin("holder", held)

    # The handles of the last two now mean other instances. A prolog may name one at once.
    sim.set(gpu=0, profiles="1,2,3")
    _, second, third = uuids(sim, 0)
    new = Job(daemon, sim, "new", "util=80,mem=5G,for=3s", gpus=second).finish()
    assert new["gpus"][0]["uuid"] == second and new["coverage"] > 0.8
    check_near(new["busy_seconds"], sim.busy("new"), 0.4, "a new instance")
    gone = daemon.json("status")["gpus"][1]
    assert (gone["uuid"], gone["state"], gone["jobs"]) == (held, "failed", ["holder"])
    job = daemon.end("holder")
    assert not job["busy_seconds"] and [event["kind"] for event in job["events"]] == ["lost"]
    assert listed(daemon) == [kept, second, third, sim.uuid(1)]

    # Work on an instance that nobody has announced is not booked to the one that was there.
    sim.set(gpu=0, profiles="1,2,2")
    assert uuids(sim, 0)[2] == idle
    guest = sim.load(FOREVER, gpu=idle)
    assert daemon.wait_for_stay(0, lambda stay: True)["gpus"][0]["uuid"] == idle
    assert len(daemon.stays()) == 1
    guest.kill()

    sim.set(gpu=1, mig=True)
    gpu = daemon.wait_for_state(1, "failed")
    assert (gpu["health"], gpu["uuid"]) == ("unhealthy", sim.uuid(1)) and "MIG" in gpu["problem"]
    sim.set(gpu=1, profiles="7")
    wait_for(lambda: listed(daemon) == [kept, second, idle, *uuids(sim, 1)], "the second GPU's")
    keeper.process.kill()
    keeper.check_exact("beside changing instances")

    sim.set(mig=False)
    wait_for(lambda: listed(daemon) == [sim.uuid(0), sim.uuid(1)], "whole GPUs")
    Job(daemon.ready(), sim, "whole", "util=80,mem=1G,for=1s").check_exact("after MIG")
    # Neither the GPU nor an instance has a gap for the time in which it was no device.
    assert all(row["gap_seconds"] < 3 for row in daemon.json("report", "--by", "gpu")["rows"]
               if row["uuid"] in (sim.uuid(0), idle))
    daemon.books(0)
    events = [(event["kind"], event["uuid"]) for event in daemon.json("gpu", "events")["events"]]
    assert {("added", second), ("removed", third), ("removed", held)} <= set(events)


def test_instances_outlast_a_restart_and_the_loss_of_their_gpu(node):
    sim, daemon = divided(node, ["4,3", None], model="h100")
    before = listed(daemon)
    job = Job(daemon, sim, "job", FOREVER, gpus="0:1")
    daemon.wait_for_job("job", lambda job: job["busy_seconds"])
    daemon.kill()
    daemon.begin("spooled", before[0])
    sim.set(gpu=0, lost=999)
    daemon.start().wait_for_state(0, "failed")
    assert listed(daemon) == before
    sim.set(lost=False)
    daemon.ready()
    assert [gpu["jobs"] for gpu in daemon.json("status")["gpus"]] == [["spooled"], ["job"], []]

    sim.set(gpu=0, xid_instance=1, xid=43)
    assert "xid" not in [event["kind"] for event in daemon.end("spooled")["events"]]
    report = job.cancel()
    assert [event["kind"] for event in report["events"]] == ["lost", "xid"]
    assert report["coverage"] < 1 and report["busy_seconds"] < job.truth() + 0.2
    check_near(report["utilization"], 0.5, 0.15, "around a gap")


def test_leases_of_instances(leasing):
    sim, daemon, lessees = divided(leasing, ["4,2,1", None], model="h100",
                                   config="[leases]\nexclude_gpus = 0:2\n")
    big, small, _ = uuids(sim, 0)
    assert lessees.try_now("--gpus", 1, "--model", "2g.20gb").stdout == small + "\n"
    assert lessees.try_now("--gpus", 1, "--min-memory", "70G").stdout == sim.uuid(1) + "\n"
    assert lessees.try_now("--gpus", 2, "--ids", 0).stdout == "{},{}\n".format(big, small)
    done = lessees.try_now("--gpus", 2)
    assert done.returncode == 1 and "only one MIG instance" in done.stderr

    holders = [lessees.hold("--gpus", 1) for _ in range(3)]
    assert [holder.gpus for holder in holders] == [big, small, sim.uuid(1)]
    assert lessees.try_now("--gpus", 1).returncode == 75
    assert " 0:1 " in daemon.cli("leases").stdout
    lessees.finish(holders[0])
    done = daemon.cli("run", "--gpus", 1, "--", *sim.load_argv("util=50,mem=9G,for=2s"),
                      env=sim.env)
    assert "  0:0  " in done.stderr and "9.0 GiB" in done.stderr.replace("9 GiB", "9.0 GiB")

    # What ails a GPU ails its instances, and one of them can be withdrawn alone.
    daemon.cli("gpu", "withdraw", "0:0")
    assert lessees.try_now("--gpus", 1).returncode == 75
    daemon.cli("gpu", "restore", "0")
    sim.set(gpu=0, recovery="reset")
    assert lessees.try_now("--gpus", 1).returncode == 75
    assert 'gputally_gpu_health{node="n1",gpu="0:1",uuid="%s",health="unhealthy"} 1' % small in (
        wire.exchange(daemon.socket, wire.message("/metrics")).decode())
    rows = list(csv.DictReader(io.StringIO(daemon.cli("status", "--csv").stdout)))
    assert [(row["instance"], row["state"], row["health"]) for row in rows] == [
        ("0", "failed", "unhealthy"), ("1", "held", "unhealthy"), ("2", "failed", "unhealthy"),
        ("", "held", "good")]


def test_slurm_counts_each_instance_as_a_gpu(node):
    """The variables that Slurm's own detection of MIG gives a Prolog."""
    sim, daemon = divided(node, ["4,3", None], model="h100")
    first, second = uuids(sim, 0)

    def hook(context, job_id, number, visible):
        daemon.cli("hook", "slurm", env={
            "SLURM_SCRIPT_CONTEXT": context, "SLURM_JOB_ID": job_id, "SLURM_JOB_UID": "0",
            "SLURM_JOB_USER": "root", "SLURM_JOB_GPUS": number, "CUDA_VISIBLE_DEVICES": visible,
            "SLURM_CONF": str(daemon.folder / "slurm.conf")})
    cases = [("1", second, [second]), ("2", "2", [sim.uuid(1)]),
             ("0,2", first + ",2", [first, sim.uuid(1)])]
    for job_id, (number, visible, held) in enumerate(cases, 1):
        hook("prolog_slurmd", str(job_id), number, visible)
        assert sorted(gpu["uuid"] for gpu in daemon.job(job_id)["gpus"]) == sorted(held)

    # Some sites list only each slice's file. Those of slices 2 and 1 of minor 0 are 21 and 12.
    (daemon.folder / "slurm.conf").touch()
    (daemon.folder / "gres.conf").write_bytes(
        b"name=gpu file=/dev/nvidia-caps/nvidia-cap[21,12]\r\nName=gpu File=/dev/nvidia1\r\n")
    for number, held in zip("012", [second, first, sim.uuid(1)]):
        hook("prolog_slurmd", "1" + number, number, number)
        assert [gpu["uuid"] for gpu in daemon.job("1" + number)["gpus"]] == [held]


def test_the_device_level_monitor_reports_instances(node):
    sim, daemon = node(gpus=1, start=False, model="h100", mig=True, profiles="4,3")
    busy = uuids(sim, 0)[1]
    sim.load("util=50,mem=2G,for=forever", gpu=busy)
    monitor = subprocess.Popen(daemon.cli_argv("condor", "monitor", "--device-level"),
                               env=environment(sim.env), stdout=subprocess.PIPE, encoding="utf-8")
    sim.adopt(monitor)
    blocks = [[monitor.stdout.readline() for _ in range(4)] for _ in range(2)]
    assert [busy in block[0] for block in blocks] == [False, True]
    idle, working = [[float(line.split(" = ")[1]) for line in block[1:3]] for block in blocks]
    assert idle == [0, 12] and working[1] == 2060
    assert 2 < working[0] <= sim.busy("")


def test_a_late_reading_gives_its_work_to_the_job_that_ended(node):
    sim, daemon = divided(node, ["4,3"], model="h100")
    job = Job(daemon, sim, "late", "util=90,mem=1G,for=3s", gpus="0:0")
    job.process.wait(120)
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        daemon.cli("end", "--id", "late", "--quiet", check=False)
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    check_near(daemon.wait_for_job("late")["busy_seconds"], job.truth(), 0.4, "read after its end")
