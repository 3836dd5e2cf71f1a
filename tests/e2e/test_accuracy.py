"""The daemon's figures against true totals, on the simulator and on NVIDIA's real library."""

import time

from harness import ALICE, BOB, GIB, Job, check_near, wait_for
from nvidia_rig import on_every_library


@on_every_library
def test_a_sole_holder_is_measured_whatever_its_load(node):
    sim, daemon = node(gpus=7)
    daemon.ready()
    steady = Job(daemon, sim, "steady", "util=70,mem=8G,for=20s", gpus="0")
    pulsed = Job(daemon, sim, "pulsed", "util=100,mem=2G,for=1s", "mem=2G,for=1s", gpus="1",
                 repeat=10)
    half = Job(daemon, sim, "half", "util=80,mem=4G,for=20s", gpus="2,3", on="3")

    Job(daemon, sim, "brief", "util=100,mem=1G,for=3s", gpus="4").check_exact()
    # As if it came and went between two looks: only the ring shows it.
    sim.set(gpu=5, hide_pids=True)
    Job(daemon, sim, "blink", "util=100,for=900ms", gpus="5").check_exact()
    heavy = Job(daemon, sim, "heavy", "util=90,mem=40G,for=6s", gpus="6").check_exact()
    light = Job(daemon, sim, "light", "util=10,mem=1G,for=8s", gpus="6").check_exact()
    assert (heavy["peak_memory_bytes"], light["peak_memory_bytes"]) == (40 * GIB, GIB)

    assert steady.check_exact()["peak_memory_bytes"] == 8 * GIB
    assert pulsed.check_exact()["peak_memory_bytes"] == 2 * GIB
    job = half.check_exact()
    unused, used = sorted(job["gpus"], key=lambda gpu: gpu["index"])
    assert (unused["uuid"], used["uuid"]) == (sim.uuid(2), sim.uuid(3))
    assert (unused["busy_seconds"], unused["peak_memory_bytes"]) == (0, 0)
    check_near(used["busy_seconds"], half.truth(), 0.4, "one of two GPUs")
    check_near(job["allocated_seconds"], 2 * used["allocated_seconds"], 1e-5, "allocation")

    for gpu in sim.truth()["gpus"][:4]:
        row = daemon.books(gpu["index"])
        check_near(row["busy_seconds"], gpu["busy_seconds"], 0.4, "a device's total")
        assert row["outsider_busy_seconds"] == 0
    assert daemon.stays() == []


@on_every_library
def test_a_job_on_several_gpus_is_their_sum(node):
    sim, daemon = node(gpus=4, minors=[2, 3, 0, 1])
    daemon.ready()
    wide = Job(daemon, sim, "wide", "util=60,mem=3G,for=8s", gpus="0,1," + sim.uuid(2))
    job = wide.check_exact()
    assert [gpu["uuid"] for gpu in job["gpus"]] == [sim.uuid(index) for index in range(3)]
    for field in "allocated_seconds", "busy_seconds", "energy_joules":
        check_near(job[field], sum(gpu[field] for gpu in job["gpus"]), 0.01, "sum of " + field)
    assert job["peak_memory_bytes"] == 3 * GIB


def test_the_owners_process_from_outside_counts_for_the_job(node, uids):
    sim, daemon = node(gpus=1, config="[verdict]\nmin_duration = 2s\n")
    daemon.ready()
    shell = Job(daemon, sim, "shell", "context=no,for=forever", uid=uids[0])
    visitor = sim.load("util=90,mem=1G,for=forever", label="visitor", user=uids[0])
    wait_for(lambda: (daemon.job("shell")["busy_seconds"] or 0) > 3, "its work", interval=0.5)
    (tenant,) = daemon.gpu(0)["tenants"]
    assert (tenant["id"], tenant["pids"]) == ("shell", [visitor.pid])
    assert tenant["evidence"]["outside_process"]
    visitor.kill()
    visitor.wait()
    job = shell.cancel()
    check_near(job["busy_seconds"], sim.busy("visitor"), 0.4, "the visitor's work")
    assert "outside_process" in [finding["kind"] for finding in job["findings"]]
    assert daemon.stays() == [] and job["events"] == []


def test_memory_peaks_are_exact(node):
    """Each level comes twice, a whole number of looks apart, so one late look does no harm."""
    sim, daemon = node(gpus=8)
    daemon.ready()
    jobs = {}
    for index in range(5):
        high = "mem={}G,for=5s".format(20 + index)
        jobs[20 + index] = Job(daemon, sim, "late{}".format(index),
                               "mem=1G,for={}s".format(11 + index), high, "mem=1G,for=4600ms",
                               high, "mem=1G,for=1s", gpus=index)
    for index, wait in (5, 100), (6, 2250), (7, 4400):
        high = "mem={}G,for=1s".format(30 + index)
        jobs[30 + index] = Job(daemon, sim, "early{}".format(index),
                               "mem=1G,for={}ms".format(wait), high, "mem=1G,for=3s", high,
                               "mem=1G,for=3s", gpus=index)
    assert {size: job.finish()["peak_memory_bytes"] / GIB for size, job in jobs.items()} == {
        size: size for size in jobs}


def cpu_seconds(pid):
    with open("/proc/{}/schedstat".format(pid)) as figures:
        return int(figures.read().split()[0]) / 1e9


@on_every_library
def test_energy_and_cpu_time(node):
    sim, daemon = node(gpus=2)
    sim.set(gpu=1, fail="TotalEnergyConsumption:not_supported")
    daemon.ready()
    counted = Job(daemon, sim, "counted", "mem=1G,for=2s",
                  "util=90,watts=300,cpu=0.2,mem=1G,for=12s", "mem=1G,for=forever", gpus="0")
    # Its first power reading stands for the time before it, so the load is there already.
    load = sim.load("util=90,watts=200,mem=1G,for=forever", gpu=1)
    daemon.begin("polled", 1, load.pid)
    daemon.wait_for_job("counted", lambda job: job["allocated_seconds"] > 16)

    before = cpu_seconds(counted.process.pid)
    job = daemon.end("counted")
    assert before - 0.1 <= job["cpu_seconds"] <= cpu_seconds(counted.process.pid) + 0.1
    assert job["cpu_seconds"] > 0.1
    # The simulated GPU draws 60 W when idle, and 240 W more while this load works.
    check_near(job["energy_joules"], 60 * job["allocated_seconds"] + 240 * counted.truth() / 0.9,
               0.05 * job["energy_joules"], "energy from the counter")
    job = daemon.end("polled")
    assert job["energy_coverage"] > 0.9
    assert 60 < job["energy_joules"] / job["allocated_seconds"] < 205


@on_every_library
def test_a_sole_outsider_gets_a_stay_and_a_report(node, uids):
    sim, daemon = node(gpus=3, config="[verdict]\nmin_duration = 5s\nefficient = 30%\n")
    daemon.ready()
    notebook = sim.load("mem=70G,for=forever", gpu=2, user=uids[1])
    sim.load("util=90,mem=6G,for=14s", gpu=0, label="steady", user=uids[0])
    sim.load("context=no,for=2500ms", "util=100,mem=1G,for=1s", "mem=1G,for=1s",
             "util=100,mem=1G,for=7s", gpu=1, label="uneven", user=uids[0])

    stay = daemon.wait_for_stay(0)
    check_near(stay["busy_seconds"], sim.busy("steady"), 1, "a sole outsider")
    assert (stay["user"], stay["method"], stay["verdict"]) == (ALICE, "exclusive", "efficient")
    assert stay["peak_memory_bytes"] == 6 * GIB
    assert stay["allocated_seconds"] > 13
    check_near(daemon.wait_for_stay(1)["busy_seconds"], sim.busy("uneven"), 1, "a sole outsider")
    row = daemon.books(0)
    assert (row["outsider_busy_seconds"], row["job_busy_seconds"]) == (stay["busy_seconds"], 0)
    assert daemon.gpu(0)["state"] == "free"

    stay = daemon.wait_for_stay(2, lambda stay: stay["verdict"] == "never_used")
    assert (stay["state"], stay["peak_memory_bytes"]) == ("running", 70 * GIB)
    assert "Close it" in stay["advice"]
    gpu = daemon.gpu(2)
    tenant, = gpu["tenants"]
    assert (gpu["state"], gpu["jobs"], gpu["utilization"]) == ("outsider", [], 0)
    assert (tenant["user"], tenant["pids"]) == (BOB, [notebook.pid])
    assert tenant["idle_seconds"] > 5
    line = next(line for line in daemon.cli("status").stdout.splitlines() if BOB in line)
    assert str(notebook.pid) in line.split() and line.split()[-1] != "-"
    assert daemon.json("jobs")["jobs"] == []


@on_every_library
def test_tenants_of_one_gpu_are_told_apart(node, uids):
    sim, daemon = node(gpus=4)
    daemon.ready()
    # The rows' stamps may follow the ring's clock or not.
    sim.set(gpu=1, ring_clock="boot")
    sim.set(gpu=2, ring_clock="boot", rows_clock="ring")
    pairs = [[Job(daemon, sim, "{}-{}".format(share, index),
                  "util={},mem={}G,for=30s".format(share, share // 10), gpus=index)
              for share in (60, 10)] for index in range(3)]
    holder = Job(daemon, sim, "holder", "util=60,mem=6G,for=30s", gpus="3")
    sim.load("context=no,for=8s", "util=30,mem=1G,for=15s", gpu=3, label="guest", user=uids[1])
    assert daemon.gpu(0)["jobs"] == ["60-0", "10-0"]

    for index, pair in enumerate(pairs):
        reports = [job.finish() for job in pair]
        for job, report, size in zip(pair, reports, (6, 1)):
            check_near(100 * report["utilization"], 100 * job.truth() / report["allocated_seconds"],
                       5, "points, sharing")
            assert (report["method"], report["peak_memory_bytes"]) == ("sampled", size * GIB)
        check_near(sum(report["busy_seconds"] for report in reports),
                   sum(job.truth() for job in pair), 0.4, "the sum of the shares")
        assert daemon.books(index)["unattributed_busy_seconds"] < 0.4

    job, stay = holder.finish(), daemon.wait_for_stay(3)
    check_near(job["busy_seconds"], holder.truth(), 1.5, "a holder with a guest")
    check_near(stay["busy_seconds"], sim.busy("guest"), 1.5, "a guest")
    assert (job["method"], job["peak_memory_bytes"]) == ("sampled", 6 * GIB)
    assert (stay["user"], stay["peak_memory_bytes"]) == (BOB, GIB)
    assert 14 < job["shared_seconds"] < job["allocated_seconds"]


@on_every_library
def test_a_sharer_that_ends_before_its_process_keeps_its_last_seconds(node):
    sim, daemon = node(gpus=1)
    larger = Job(daemon.ready(), sim, "larger", "util=60,mem=1G,for=forever")
    Job(daemon, sim, "smaller", "util=20,mem=1G,for=forever")
    wait_for(lambda: any(load["busy_seconds"] > 2 for load in sim.truth()["loads"]))
    before = larger.truth()
    assert daemon.end("larger")["busy_seconds"] > before * 0.6


def test_driver_calls_stay_within_the_budget(node):
    sim, daemon = node(gpus=8)
    daemon.ready()
    for index in range(4):
        Job(daemon, sim, "job{}".format(index), "util=80,mem=8G,for=forever", gpus=index)
    steady = time.monotonic() + 11

    def drains(truth):
        return truth["gpus"][7]["calls"]["nvmlDeviceGetSamples"]

    def after_drain(count):
        wait_for(lambda: drains(sim.truth()) >= count, "a drain", timeout=180, interval=0.5)
        time.sleep(1)
        return sim.truth()

    wait_for(lambda: time.monotonic() > steady, "the jobs' first seconds to pass")
    # From one drain to the twentieth after it is a whole cycle of the daemon's plan.
    first = after_drain(drains(sim.truth()) + 1)
    last = after_drain(drains(first) + 20)
    # A busy machine can make the second look late, and memory has a beat of its own meanwhile.
    seconds = last["elapsed_seconds"] - first["elapsed_seconds"]
    minutes = max(2, seconds / 60)
    assert seconds > 110

    def rate(field, index=None):
        return (field(last if index is None else last["gpus"][index])
                - field(first if index is None else first["gpus"][index])) / minutes

    def lists(gpu):
        return sum(count for name, count in gpu["calls"].items() if "RunningProcesses" in name)

    own = [rate(lambda gpu: gpu["total_calls"], index) for index in range(8)]
    common = (rate(lambda truth: truth["total_calls"]) - sum(own)) / 8
    print("calls per GPU-minute:", own, "and", common)
    assert max(own[:4]) + common <= 30
    assert max(own[4:]) + common <= 15
    assert max(rate(lists, index) for index in range(8)) <= 4
