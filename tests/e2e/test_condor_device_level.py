"""`gputally condor monitor --device-level`. It reports every 10 s, so each test checks much."""

import re
import signal
import subprocess

import pytest

from condor_rig import GATE, PARTITIONABLE, Pool
from harness import BIN, GPUTALLY, environment, run, wait_for
from parts import conda_prefix
from simnode import SimNode

VERB = [GPUTALLY, "condor", "monitor", "--device-level"]
PROGRAM = str(BIN.parent / "libexec/gputally/gputally-condor-monitor")
BLOCK = re.compile(r"(?P<constraint>SlotMergeConstraint = .*)\n"
                   r"(?:UptimeGPUsSeconds = (?P<seconds>\d+\.\d{6})\n)?"
                   r"(?:UptimeGPUsMemoryPeakUsage = (?P<mib>\d+)\n)?"
                   r"- GPUsSlot(?P<gpu>\d+)\n")


class Monitor:
    def __init__(self, argv, env, path):
        self._out, self._err = path.with_suffix(".out"), path.with_suffix(".err")
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(argv, env=environment(env), stdout=out, stderr=err)

    def blocks(self, gpu):
        text = self._out.read_text()
        assert BLOCK.sub("", text) == ""
        return [block for block in BLOCK.finditer(text) if block.group("gpu") == str(gpu)]

    def next_block(self, gpu, after=None):
        count = len(self.blocks(gpu)) if after is None else after
        return wait_for(lambda: self.blocks(gpu)[count:], "a report of GPU {}".format(gpu))[0]

    def seconds(self, gpu):
        return sum(float(block.group("seconds")) for block in self.blocks(gpu))

    def log(self):
        return self._err.read_text()


@pytest.fixture
def start(folder):
    started = []

    def launch(argv, env):
        started.append(Monitor(argv, env, folder / "monitor{}".format(len(started))))
        return started[-1]

    yield launch
    for monitor in started:
        monitor.process.kill()
        monitor.process.wait()


def calls(sim, gpu, name):
    return sim.truth()["gpus"][gpu]["calls"].get(name, 0)


def wait_for_first_look(sim, last_gpu):
    wait_for(lambda: calls(sim, last_gpu, "nvmlDeviceGetMemoryInfo_v2"), "the first look")


def test_it_tells_the_truth_in_the_stock_monitors_words(folder, start):
    stock = conda_prefix("htcondor", "htcondor-utils") / "libexec/condor/condor_gpu_utilization"
    with SimNode(folder, 4, ring_clock="boot") as sim:
        sim.set(gpu=1, unordered=True)
        sim.set(gpu=2, silent_idle=True)
        sim.load("util=90,for=1s", gpu=3, label="earlier").wait()
        ours, theirs = start(VERB, sim.env), start([str(stock)], sim.env)
        wait_for_first_look(sim, 3)
        ours.process.send_signal(signal.SIGHUP)
        loads = [sim.load("util={},mem=3000M,for=4s".format(util), "mem=3000M,for=4s", gpu=gpu,
                          label=str(gpu)) for gpu, util in enumerate((60, 35, 80))]
        for load in loads:
            load.wait()
        for gpu in range(4):
            ours.next_block(gpu, after=1)
            mine, stocks = ours.blocks(gpu)[0], theirs.next_block(gpu, after=0)
            assert mine.group("constraint") == stocks.group("constraint")
            assert int(mine.group("mib")) == int(stocks.group("mib")) - 512  # the reserve
        for gpu in range(3):
            assert ours.seconds(gpu) == pytest.approx(sim.busy(str(gpu)), abs=0.2)
            assert [block.group("mib") for block in ours.blocks(gpu)[:2]] == ["3001", "1"]
        assert ours.seconds(3) < 0.2
        ours.process.terminate()
        assert (ours.process.wait(30), ours.log()) == (-signal.SIGTERM, "")


def test_sick_gpus_are_silent_and_come_back(folder, start):
    with SimNode(folder, 5) as sim:
        sim.set(gpu=3, mig=True)
        sim.set(gpu=4, memory_call="unsupported")
        monitor = start([PROGRAM], sim.env)
        wait_for_first_look(sim, 4)
        sim.set(gpu=0, hang="Samples:forever")
        sim.set(gpu=1, lost=True)
        load = sim.load("util=50,for=8s", gpu=2, label="healthy")
        assert monitor.next_block(4, after=0).group("seconds", "mib") == ("0.000000", None)
        assert monitor.next_block(3, after=0).group("seconds", "mib") == (None, "1")
        assert not monitor.blocks(0) and not monitor.blocks(1)
        assert [call["gpu"] for call in sim.truth()["blocked"]] == [0]

        sim.set(hang=False, lost=False)
        sim.load("util=100,for=2s", gpu=(0, 1), label="mended").wait()
        load.wait()
        monitor.next_block(4)
        assert monitor.seconds(0) + monitor.seconds(1) == pytest.approx(sim.busy("mended"), abs=0.4)
        assert monitor.seconds(2) == pytest.approx(sim.busy("healthy"), abs=0.2)
        assert re.fullmatch(".*GPU 0 is not reported.* hangs.*\n.*GPU 1 is not reported.* lost.*\n"
                            "(.*GPU [01] answers again\n){2}", monitor.log())

        sim.set(gpu=2, hang="Samples:forever")
        wait_for(lambda: sim.truth()["blocked"], "a call to hang")
        monitor.process.terminate()
        assert monitor.process.wait(30) == -signal.SIGTERM
        wait_for(lambda: not sim.truth()["blocked"], "the stuck child to die with it")


def test_it_waits_for_a_driver(folder, start):
    with SimNode(folder, 1, init_error=9) as sim:
        monitor = start(VERB, sim.env)
        wait_for(lambda: sim.truth()["calls"].get("nvmlInit_v2", 0) >= 3, "three tries")
        assert sim.truth()["elapsed_seconds"] >= 3
        assert re.fullmatch(".*not loaded; will keep trying\n", monitor.log())
        assert not monitor.blocks(0)
        sim.set(init_error=False)
        assert monitor.next_block(0).group("seconds", "mib") == ("0.000000", "1")


@pytest.mark.parametrize("fault", [{}, {"init_error": 9}], ids=str)
def test_it_ends_when_nobody_reads(folder, fault):
    sim = SimNode(folder, 1, **fault)
    process = subprocess.Popen(VERB, env=environment(sim.env), stdout=subprocess.PIPE)
    try:
        wait_for(lambda: sim.truth()["total_calls"], "the first call")
        process.stdout.close()
        assert process.wait(30) == 0
    finally:
        process.kill()


def test_the_program_takes_no_arguments():
    done = run([PROGRAM, "--help"])
    assert done.returncode == 2 and "--device-level" in done.stderr


def test_a_site_that_sets_only_two_lines():
    """Those of the manual, with no gputallyd, and a GPU that is lost throughout."""
    pool = Pool(2, PARTITIONABLE + "UPDATE_INTERVAL = 2\n", gpu_config=(
        "use feature:GPUs\n"
        "GPU_MONITOR = {}\n"
        "MACHINE_RESOURCE_INVENTORY_GPUs = {} condor discover -properties $(GPU_DISCOVERY_EXTRA)\n"
    ).format(PROGRAM, GPUTALLY))
    try:
        pool.sim.set(gpu=0, lost=True)
        pool.start().daemon.stop()
        job = pool.submit(pool.load("job", "util=60,mem=5000M,for=forever") + " &\n" + GATE,
                          more="require_gpus = Capability >= 8.0 && GlobalMemoryMb > 80000")
        slot = job.slot(lambda ad: ad.get("DeviceGPUsAverageUsage", 0) > 0
                        and ad.get("DeviceGPUsMemoryPeakUsage") == 5001)
        assert slot["AssignedGPUs"] == pool.gpu_id(1)
        assert slot["DeviceGPUsAverageUsage"] < 0.7
        assert pool.slots()["slot1"]["TotalGPUs"] == 1
    except AssertionError:
        print(pool.logs())
        raise
    finally:
        pool.close()
