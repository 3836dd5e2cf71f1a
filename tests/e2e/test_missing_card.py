"""Cards that are on the PCI bus, and that the driver does not show."""

import json
import os
import stat

import pytest

from harness import Job, wait_for
from mounts import Mounts
from nvidia_rig import on_every_library

A100, OLD_DISPLAY_CARD = "0x20b2", "0x0a65"


class Bus:
    """A PCI bus that has a SimNode's cards, for a daemon that has not started."""

    def __init__(self, mounts, daemon, cards):
        self.mounts, self.root = mounts, mounts.tmpfs("/sys/bus")
        self.proc = mounts.tmpfs("/proc/driver")
        daemon.argv[:0] = mounts.prefix if daemon.argv[0] != "nsenter" else []
        for index in range(cards):
            self.add(0x1a + 4 * index)

    def add(self, bus, driver="nvidia", **files):
        card = self.root / "pci/devices/0000:{:02x}:00.0".format(bus)
        card.mkdir(parents=True)
        for name, text in {"vendor": "0x10de", "device": A100, "class": "0x030200",
                           "driver_override": "(null)", **files}.items():
            (card / name).write_text(text + "\n")
        if driver:
            (card / "driver").symlink_to("../../drivers/" + driver)

    def describe(self, bus, minor, excluded="No"):
        """As the kernel module does."""
        folder = self.proc / "nvidia/gpus/0000:{:02x}:00.0".format(bus)
        folder.mkdir(parents=True)
        (folder / "information").write_text(
            "Bus Location: \t {}\nDevice Minor: \t {}\nGPU Excluded:\t {}\n".format(
                folder.name, minor, excluded))


@pytest.fixture
def mounts(library):
    if library:
        yield library
    else:
        with Mounts() as made:
            yield made


def healths(daemon):
    return [gpu["health"] for gpu in daemon.json("status")["gpus"]]


@on_every_library
def test_a_card_that_failed_at_boot_is_failed(node, mounts):
    sim, daemon = node(gpus=3, start=False)
    Bus(mounts, daemon, 3)
    sim.set(gpu=1, dead=True)
    daemon.start()
    wait_for(lambda: sorted(healths(daemon)) == ["failed", "good", "good"], "one failed GPU")
    assert daemon.cli("gpu", "check", check=False).returncode == 1
    findings = json.loads(daemon.cli("doctor", "--json", check=False, env=sim.env).stdout)
    assert [it["code"] for it in findings["findings"]].count("gpu_failed") == 1
    Job(daemon, sim, "job", "util=50,mem=1G,for=2s", gpus=sim.uuid(2)).check_exact()

    sim.set(gpu=1, dead=False)
    daemon.cli("gpu", "attach")
    wait_for(lambda: healths(daemon) == ["good"] * 3, "the mended card")


def test_a_known_card_keeps_its_name(node, mounts):
    sim, daemon = node(gpus=3, start=False)
    Bus(mounts, daemon, 3)
    daemon.start().ready().stop()
    sim.set(gpu=0, dead=True)
    daemon.start()
    wait_for(lambda: healths(daemon) == ["good", "good", "failed"], "one failed GPU")
    assert daemon.gpu(2)["uuid"] == sim.uuid(0) and "0000:1a:00.0" in daemon.gpu(2)["problem"]


def test_cards_that_are_not_meant_for_us_are_no_faults(node, mounts):
    sim, daemon = node(gpus=1, start=False)
    bus, dev = Bus(mounts, daemon, 1), mounts.tmpfs("/dev")
    for name, minor in ("null", 3), ("urandom", 9):
        os.mknod(str(dev / name), stat.S_IFCHR | 0o666, os.makedev(1, minor))
        (dev / name).chmod(0o666)  # whatever the umask
    bus.add(0x40, "vfio-pci")
    bus.add(0x41, None, driver_override="vfio-pci")
    bus.add(0x42, None, device=OLD_DISPLAY_CARD, **{"class": "0x030000"})
    bus.add(0x43, None, physfn="")
    for minor in range(4, 9):
        bus.add(0x40 + minor)
    bus.describe(0x44, 4, excluded="Yes")
    bus.describe(0x45, 5)  # with no device node
    bus.describe(0x46, 6)
    bus.describe(0x48, 8)  # and 0x47 is hidden from this container
    for minor, major in (4, 195), (6, 1), (8, 195):
        os.mknod(str(dev / "nvidia{}".format(minor)), stat.S_IFCHR | 0o666,
                 os.makedev(major, minor))
    bus.add(0x49, None)
    daemon.start()
    wait_for(lambda: healths(daemon) == ["good", "failed", "failed"], "two failed GPUs")
    assert "0000:48:" in daemon.gpu(1)["problem"] and "0000:49:" in daemon.gpu(2)["problem"]
