"""The simulator's answers against those of NVIDIA's real library, given the same ring."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from faults import LIBRARY as FAULTS, open_plan
from harness import environment, wait_for
from nvidia_rig import on_real_libraries
from simnode import SimNode

pytestmark = on_real_libraries
HALF_PERIOD = 83000


class Both:
    def __init__(self, library, folder):
        self.sim = SimNode(folder, 3, driver={"535": "535.261.03", "550": "550.163.01"}[
            library.version])
        self.plan = open_plan(folder / "plan")
        self._process = subprocess.Popen(
            [*library.command(self.sim, FAULTS), sys.executable, "-S",
             str(Path(__file__).with_name("both_libraries.py"))],
            env=environment({"FAULTS_PLAN": str(folder / "plan")}), stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, universal_newlines=True, bufsize=1)

    def close(self):
        self._process.communicate()
        self.sim.close()

    def ask(self, expression):
        print("nvml." + expression, file=self._process.stdin)
        return json.loads(self._process.stdout.readline())

    def same(self, expression, slack=1000):
        """The real library's answer, if the simulator's is the same. The first figure of each item
        is a stamp, which may differ by `slack`."""
        real, simulated = self.ask(expression)
        if isinstance(real, list) and isinstance(simulated, list):
            assert [item[1:] for item in simulated] == [item[1:] for item in real], expression
            assert [item[0] for item in simulated] == pytest.approx([item[0] for item in real],
                                                                    abs=slack, rel=0), expression
        else:
            assert simulated == real, expression
        return real


@pytest.fixture
def both(library, folder):
    made = Both(library, folder)
    yield made
    made.close()


def test_cards_and_refusals(both, library):
    both.sim.set(gpu=1, dead=True)
    assert (both.same("start()"), both.same("handle(1)")) == {"535": (3, -999), "550": (2, 0)}[
        library.version]
    assert both.same("text('nvmlDeviceGetUUID')") == both.sim.uuid(0)
    assert both.same("text('nvmlDeviceGetName')").endswith("(simulated)")
    both.same("has('nvmlDeviceGetProcessesUtilizationInfo')")
    assert both.same("rows()") == -6
    assert both.same("rows(room=71)") == -7
    for code in 3, 4, 6, 999:
        both.sim.set(fail="Samples:{}".format(code))
        assert both.same("samples()") == -code


@pytest.mark.parametrize("loads", [
    ["util=100,for=13s"],
    ["util=61,for=13s", "util=39,for=13s"],
    ["util=33,for=2s for=1s util=1,for=1s", "for=3s util=90,for=150ms for=850ms"],
    ["util=20,enc=61,for=2s", "enc=30,for=3s", "dec=33,for=1s"],
], ids=["full", "sharing", "uneven", "video"])
def test_samples_and_rows_for_every_window(both, library, loads):
    both.same("start()")
    both.sim.set(owner="random")
    for load in [both.sim.load(*phases.split()) for phases in loads]:
        load.wait(120)
    both.sim.set(frozen=True)

    samples = both.same("samples()")
    assert len(samples) == 71 and any(percent for _, percent in samples)
    assert both.same("rows()") != -6
    for engine in 3, 4:
        both.same("samples(0, {})".format(engine))
    for stamp, _ in samples:
        for call in ["samples", "rows"] + ["infos"] * (library.version == "550"):
            both.same("{}({})".format(call, stamp + HALF_PERIOD))


def test_a_step_of_the_wall_clock_stretches_the_stamps(both):
    def periods():
        """Each library's, in seconds."""
        stamps = [sorted(stamp for stamp, _ in ring) for ring in both.ask("samples()")]
        return [min(b - a for a, b in zip(each, each[1:])) / 1e6 for each in stamps]

    both.same("start()")
    assert periods() == pytest.approx([1 / 6] * 2, rel=0.01)
    both.plan.wall_offset += 3600
    wait_for(lambda: min(periods()) > 1, "both to stretch")
    real, simulated = periods()
    # Each draws its line anew every 5 s, and they need not do so at the same moment.
    assert 1 / 3 < simulated / real < 3
