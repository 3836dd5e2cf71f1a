"""What only some drivers tell: GPM's counters, accounting mode; and parts with unified memory."""

import json
import signal

import parts
from harness import GIB, Job, check_near, wait_for


def test_sm_and_tensor_activity(node):
    sim, daemon = node(gpus=3, start=False)
    sim.set(gpu="0,1", model="h100")
    daemon.start().ready()
    Job(daemon, sim, "before", "util=100,sm=100,tensor=100,mem=1G,for=1s").finish()
    phase = "util=80,sm=50,tensor=25,mem=1G,for=4s"
    sole, older = Job(daemon, sim, "sole", phase), Job(daemon, sim, "older", phase, gpus="2")
    sharers = [Job(daemon, sim, name, phase, gpus="1") for name in ("one", "two")]

    gpu, = sole.check_exact("a GPU with GPM")["gpus"]
    check_near(gpu["sm_activity"], 0.5 * gpu["utilization"], 0.04, "SM activity")
    check_near(gpu["tensor_activity"], 0.25 * gpu["utilization"], 0.03, "tensor activity")
    assert gpu["activity_seconds"] > 0.9 * gpu["allocated_seconds"]
    assert "SMs  Tensor" in daemon.cli("job", "sole").stdout
    assert older.finish()["gpus"][0]["sm_activity"] is None
    assert "Tensor" not in daemon.cli("job", "older").stdout
    # The counters are the device's, so neither sharer can be given them. The second is never alone.
    assert sharers[1].finish()["gpus"][0]["sm_activity"] is None


def test_accounting_mode_gives_true_peaks_and_brief_processes(node, folder):
    sim, daemon = node(gpus=4, start=False)
    sim.set(gpu="0,1,2", accounting=True)
    sim.load("mem=70G,for=10ms", gpu=1).wait(60)
    daemon.start().ready()
    daemon.begin("script", 1, user="root")
    daemon.process.send_signal(signal.SIGSTOP)  # so that they fall between two looks
    for size in 3, 7, 5:
        sim.load("mem={}G,for=1ms".format(size), gpu=1).wait(60)
    daemon.process.send_signal(signal.SIGCONT)
    # The spike lasts 1 ms, and the daemon reads memory twice a second at most.
    spike = "util=50,mem=2G,for=1200ms", "mem=40G,for=1ms", "util=50,mem=2G,for=1s"
    on, off = Job(daemon, sim, "on", *spike), Job(daemon, sim, "off", *spike, gpus="3")
    assert on.check_exact("accounting mode")["peak_memory_bytes"] == 40 * GIB
    assert off.finish()["peak_memory_bytes"] in (2 * GIB, 40 * GIB)

    # A new child gives each record again.
    daemon.cli("gpu", "attach")
    wait_for(lambda: daemon.job("script")["peak_memory_bytes"] == 7 * GIB, "the records")
    counted = daemon.job("script")["gpus"][0]["brief_processes"]
    daemon.cli("gpu", "attach")
    daemon.ready().stop()
    daemon.start().ready()
    gpu, = daemon.end("script")["gpus"]
    assert gpu["brief_processes"] == counted and counted in (2, 3)
    assert "came and went" in daemon.cli("job", "script").stdout
    assert Job(daemon, sim, "next", "mem=1G,for=1s").finish()["peak_memory_bytes"] == GIB

    daemon.cli("run", "--report", folder / "run.json", "--",
               *sim.load_argv("context=no,for=100ms", "mem=6G,for=1ms", gpu=2), env=sim.env)
    gpu, = json.loads((folder / "run.json").read_text())["gpus"]
    assert (gpu["index"], gpu["peak_memory_bytes"]) == (2, 6 * GIB)


def test_unified_memory(leasing):
    """A GB10 has no figure for its memory. A GH200 counts pages that the system merely keeps."""
    parts.need_host_pids("memory in use is taken for a hidden process")
    sim, daemon, lessees = leasing(gpus=2, start=False)
    sim.set(gpu=0, memory_call="unsupported", model="rtx4090")
    sim.set(gpu=1, extra_memory="30G", model="h100")
    daemon.start().ready()
    sim.set(gpu=1, extra_memory="50G")
    for index in 0, 1:
        done = daemon.cli("run", "--gpus", 1, "--ids", index, "--no-wait", "--quiet", "--report",
                          "/dev/stdout", "--", *sim.load_argv("util=60,mem=8G,for=2s"), env=sim.env)
        job = json.loads(done.stdout)
        assert (job["peak_memory_bytes"], job["method"]) == (8 * GIB, "exclusive")
        assert job["energy_joules"] > 0 and job["utilization"] > 0.3

    guest = sim.load("mem=3G,for=forever", gpu=0)
    assert lessees.try_now("--gpus", 2).returncode == 75
    gpu = daemon.gpu(0)
    assert (gpu["memory_used_bytes"], gpu["tenants"][0]["memory_bytes"]) == (None, 3 * GIB)
    guest.kill()
    guest.wait()
    done = lessees.try_now("--gpus", 2)
    assert done.stdout == "0,1\n", done.stderr + daemon.cli("status").stdout
    assert "DetectedGPUs=\"GPU-" in daemon.cli("condor", "discover", "-extra", env=sim.env).stdout
