"""A driver that works, but oddly. Each quirk has a GPU to itself."""

import shutil
import subprocess

import pytest

from harness import BOB, GIB, Job, check_near, environment, wait_for

PULSES = "util=100,mem=2G,for=1s", "mem=2G,for=1s"


def quirky(node, quirks, **options):
    """A node whose GPUs have these settings from before the daemon's start."""
    sim, daemon = node(gpus=len(quirks), start=False, **options)
    for index, keys in enumerate(quirks):
        if keys:
            sim.set(gpu=index, **keys)
    return sim, daemon.start().ready()


def wait_for_allocation(daemon, job_id, seconds):
    return daemon.wait_for_job(job_id, lambda job: job["allocated_seconds"] > seconds)


def test_a_ring_that_is_silent_when_idle(node):
    sim, daemon = quirky(node, [{}, {"ring_clock": "boot", "unordered": True}, {}],
                         silent_idle=True)
    jobs = [Job(daemon, sim, "job{}".format(index), *PULSES, gpus=index, repeat=8)
            for index in (0, 1)]
    jobs.append(Job(daemon, sim, "asleep", "mem=2G,for=14s", "util=50,mem=2G,for=2s", gpus=2))
    for job in jobs:
        job.check_exact("a silent ring")


def test_a_longer_ring_with_a_clock_of_its_own(node):
    sim, daemon = quirky(node, [{}], ring=100, period="200ms", ring_clock="-3h")
    Job(daemon, sim, "job", *PULSES, repeat=5).check_exact("another ring")


def test_false_and_missing_samples(node):
    sim, daemon = quirky(node, [{"bad_value": 4294967295}, {"bad_value": 1000}, {"floor": 2},
                                {"floor": 2}, {}, {"mig": True}, {"init_spike": True}],
                         config="[verdict]\nmin_duration = 5s\nmin_busy = 200ms\n")
    bad = [Job(daemon, sim, "bad{}".format(index), "util=50,mem=1G,for=20s", gpus=index)
           for index in (0, 1)]
    daemon.begin("floor", 2)
    sim.set(gpu=4, frozen=True, fail="UtilizationRates:not_supported")
    frozen = Job(daemon, sim, "frozen", "util=80,mem=1G,for=20s", gpus="4")
    mig = Job(daemon, sim, "mig", "util=80,mem=5G,for=20s", gpus="5")

    wait_for_allocation(daemon, "mig", 5)
    gpu = daemon.gpu(5)
    assert (gpu["state"], gpu["utilization"]) == ("held", None)
    assert gpu["tenants"][0]["idle_seconds"] is None
    for job in bad:
        report = job.finish()
        assert 0.85 < report["coverage"] < 0.95
        check_near(report["busy_seconds"], 0.9 * job.truth(), 0.6, "values over 100")
    assert daemon.end("floor")["verdict"] == "never_used"

    job = frozen.finish()
    assert job["verdict"] == "unknown" and job["coverage"] < 0.5
    job = mig.finish()
    assert (job["verdict"], job["method"], job["coverage"]) == ("unknown", "unknown", 0)
    assert (job["busy_seconds"], job["idle_seconds"], job["utilization"]) == (None, None, None)
    assert job["allocated_seconds"] >= 20 and job["peak_memory_bytes"] == 5 * GIB
    assert daemon.books(5)["busy_seconds"] is None

    # Work with no holder and no process is billed to nobody.
    for index in 3, 6:
        row = daemon.books(index)
        assert row["busy_seconds"] == row["unattributed_busy_seconds"] < 2
        assert daemon.gpu(index)["state"] == "free"
    assert daemon.stays() == []


def test_a_ring_that_freezes_is_not_taken_for_idleness(node):
    sim, daemon = quirky(node, [{}])
    sim.set(frozen=True)
    job = Job(daemon, sim, "job", "util=80,mem=1G,for=forever")
    daemon.wait_for_job("job", lambda job: job["method"] == "sampled")
    report = job.cancel()
    check_near(report["utilization"], 0.8, 0.1, "by spot readings")


def test_memory_that_is_reported_oddly(node):
    cases = [
        ({"memory_call": "unsupported"}, 8 * GIB),
        ({"memory_call": "zero"}, 8 * GIB),
        ({"fail": "MemoryInfo_v2:13", "reserve": "308M"}, 8 * GIB),
        ({"fail": "MemoryInfo_v2:25", "reserve": "869M", "unknown_bytes": True}, 8 * GIB),
        ({"unknown_bytes": True, "extra_memory": "40M"}, 8 * GIB),
        ({"extra_memory": "20G"}, 8 * GIB),
        ({"listed_percent": 25}, 2 * GIB),
        ({"unknown_bytes": True, "memory_call": "unsupported"}, None),
    ]
    sim, daemon = quirky(node, [keys for keys, _ in cases] + [{"unknown_bytes": True}])
    gpus = daemon.json("status")["gpus"]
    assert {gpu["state"] for gpu in gpus} == {"free"}
    assert [gpu["memory_used_bytes"] for gpu in gpus[:2]] == [None, None]

    jobs = [Job(daemon, sim, "job{}".format(index), "util=50,mem=1G,for=2s",
                "util=50,mem=8G,for=10s", gpus=index) for index in range(len(cases))]
    # With two tenants, the device's figure is neither's.
    loads = [sim.load("mem=4G,for=forever", gpu=len(cases)) for _ in range(2)]
    for load in loads:
        daemon.begin("shared{}".format(load.pid), len(cases), load.pid)
    for job, (keys, peak) in zip(jobs, cases):
        assert job.check_exact(str(keys))["peak_memory_bytes"] == peak, keys
    for load in loads:
        assert daemon.end("shared{}".format(load.pid))["peak_memory_bytes"] is None


@pytest.mark.parametrize("driver", ["384.81", "450.66", "535.54.03", "535.98"])
def test_every_form_of_process_list(node, driver):
    sim, daemon = quirky(node, [{}, {}], driver=driver, reserve="308M")
    assert daemon.gpu(0)["state"] == "free"
    sole = Job(daemon, sim, "sole", "util=60,mem=4G,for=5s", gpus="1")
    expected = {}
    for size, kind in enumerate(("compute", "compute", "compute", "graphics", "both"), 1):
        job = Job(daemon, sim, str(size), "util=10,mem={}G,for=forever".format(size), kind=kind)
        expected[job.id] = [job.process.pid], size * GIB
    wait_for(lambda: expected == {tenant["id"]: (tenant["pids"], tenant["memory_bytes"])
                                  for tenant in daemon.gpu(0)["tenants"]}, "five processes")
    job = sole.check_exact("driver " + driver)
    assert job["peak_memory_bytes"] == 4 * GIB and job["energy_joules"] > 0


def test_processes_that_cannot_be_seen(node):
    """As from another PID namespace: PIDs that are not ours, or no PIDs at all."""
    quirks = [{"pid_offset": 5000000}, {"hide_pids": True}, {"hide_pids": True},
              {"fail": "ComputeRunningProcesses:no_permission"}, {"hide_pids": True}]
    sim, daemon = quirky(node, quirks)
    jobs = [Job(daemon, sim, "job{}".format(index), "context=no,for=2s",
                "util={},mem=8G,for=10s".format(util), "context=no,for=6s", gpus=index)
            for index, util in enumerate((50, 50, 0, 0))]
    sim.load("util=50,mem=1G,for=8s", gpu=4, label="hidden")
    peaks = [job.check_exact("an unseen process")["peak_memory_bytes"] for job in jobs]
    assert peaks == [8 * GIB, None, None, None]
    check_near(daemon.books(4)["unattributed_busy_seconds"], sim.busy("hidden"), 0.4, "nobody's")
    assert daemon.stays() == []


def test_rows_that_are_wrong_or_missing(node):
    quirks = [{"garbage_rows": True}, {"exited_rows": False}, {"rows_probe": "not_found"},
              {"ring_clock": "3h"},
              {"fail": "ProcessUtilization:3,ProcessesUtilizationInfo:3"},
              {"garbage_rows": True}]
    sim, daemon = quirky(node, quirks)
    pairs = [[Job(daemon, sim, "{}-{}".format(share, index),
                  "util={},mem=1G,for=30s".format(share), gpus=index) for share in (60, 10)]
             for index in range(len(quirks))]
    wait_for(lambda: sim.truth()["gpus"][0]["calls"].get("nvmlDeviceGetProcessUtilization"),
             "the first rows")
    sim.set(gpu=0, garbage_rows=False)

    reports = [[job.finish() for job in pair] for pair in pairs]
    for pair, both, keys in list(zip(pairs, reports, quirks))[:4]:
        for job, report in zip(pair, both):
            check_near(100 * report["utilization"], 100 * job.truth() / report["allocated_seconds"],
                       5, "points, " + str(keys))
            assert report["method"] == "sampled" and report["coverage"] > 0.9
    for report in reports[4] + reports[5]:
        assert (report["verdict"], report["peak_memory_bytes"]) == ("unknown", GIB)
        assert (report["busy_seconds"], report["utilization"]) == (None, None)
    for gpu in sim.truth()["gpus"]:
        check_near(daemon.books(gpu["index"])["busy_seconds"], gpu["busy_seconds"], 0.4,
                   "a shared device's total")


def test_mps(node, folder, uids):
    sim, daemon = quirky(node, [{}, {}, {"hide_mps_clients": True}, {}])
    argv = sim.load_argv("mem=30M,for=forever", gpu="0,1,2,3", kind="mps-server")
    argv[0] = shutil.copy(argv[0], str(folder / "nvidia-cuda-mps-server"))

    def client(name, index):
        return Job(daemon, sim, name, "context=no,for=2s", "util=40,mem=2G,for=12s", gpus=index,
                   kind="mps-client")
    pair, sole, hidden = [client("one", 0), client("two", 0)], client("sole", 1), client("hid", 2)
    sim.adopt(subprocess.Popen(argv, env=environment(sim.env)))
    daemon.begin("wake", 3)
    daemon.wait_for_job("wake", lambda job: job["allocated_seconds"] > 1)
    daemon.end("wake")
    daemon.wait_for_state(3, "outsider")
    sim.load("util=40,mem=2G,for=7s", gpu=3, kind="mps-client", label="guest", user=uids[1])

    assert sole.check_exact("an MPS client")["peak_memory_bytes"] == 2 * GIB
    assert hidden.check_exact("a hidden MPS client")["peak_memory_bytes"] is None
    for job in pair:
        report = job.finish()
        assert (report["method"], report["verdict"]) == ("unknown", "unknown")
        assert (report["busy_seconds"], report["peak_memory_bytes"]) == (None, 2 * GIB)
        assert "MPS" in report["advice"]
    stay = daemon.wait_for_stay(3, lambda stay: stay["final"] and stay["user"] == BOB)
    check_near(stay["busy_seconds"], sim.busy("guest"), 1, "an outsider under MPS")


def test_roots_mps_server_is_not_the_job_of_one_gpus_holder(node, folder, uids):
    sim, daemon = quirky(node, [{}, {}])
    daemon.begin("bare", 0)
    job = Job(daemon, sim, "sole", "context=no,for=2s", "util=40,mem=2G,for=4s", gpus="1",
              kind="mps-client")
    argv = sim.load_argv("mem=30M,for=forever", gpu="0,1", kind="mps-server")
    argv[0] = shutil.copy(argv[0], str(folder / "nvidia-cuda-mps-server"))
    sim.adopt(subprocess.Popen(argv, env=environment(sim.env)))
    assert job.check_exact("an MPS client")["events"] == []


def test_an_xid_is_an_event_and_a_reset_counter_is_not_energy(node):
    sim, daemon = quirky(node, [{}, {}, {"event_types": False}])
    jobs = [Job(daemon, sim, "job{}".format(index), "util=50,mem=1G,for=forever", gpus=index)
            for index in range(3)]
    wait_for_allocation(daemon, "job2", 2)
    sim.set(gpu=0, xid=31)
    sim.set(gpu=1, energy_reset=True)
    hit, reset, plain = [job.cancel() for job in jobs]
    assert [(event["xid"], event["uuid"]) for event in hit["events"]] == [(31, sim.uuid(0))]
    assert reset["events"] == plain["events"] == []
    assert 0 <= (reset["energy_joules"] or 0) < 400 * reset["allocated_seconds"]
    assert daemon.gpu(0)["state"] == "free"
    assert Job(daemon, sim, "next", "util=50,mem=1G,for=2s").check_exact()["events"] == []


def test_a_confined_job_is_matched_by_uuid(node):
    sim, daemon = quirky(node, [{}] * 3, minors=[1, 2, 0])
    daemon.begin("confined", sim.uuid(2), user="root")
    sim.load("util=50,mem=1G,for=3s", gpu=0, label="confined",
             env={"GPUTALLY_SIM_VISIBLE": "2"}).wait(60)
    gpu, = daemon.end("confined")["gpus"]
    assert (gpu["uuid"], gpu["index"]) == (sim.uuid(2), 2)
    check_near(gpu["busy_seconds"], sim.busy("confined"), 0.4, "a confined job")
