"""A node with AMD GPUs, as far as the kernel's files show one.

The trees are put over /sys in a private mount namespace, and follow Linux 6.12. Processes are real;
each that has a DRM client gets a folder of ours over its /proc/PID/fdinfo.
"""

import os
import shutil
import struct
import subprocess
import threading
import time

from harness import GIB, as_user
from mounts import Mounts

MI210, MI300X, RADEON = 90010, 90402, 110000  # KFD's gfx_target_version
# Revision of gpu_metrics: its size, and the offsets of activity and energy.
METRICS = {3: (120, 16, 24), 5: (360, 12, 88), 7: (2208, 12, 24), 99: (64, 12, 24)}
RESERVE = 12 << 20
TICK = 0.1


def put(path, value):
    """A reader sees all of the old text or all of the new, as in sysfs. The files that are kept
    open are so short that they can be overwritten."""
    if path.name in ("gpu_busy_percent", "runtime_status") and path.is_file():
        with path.open("r+b", buffering=0) as file:
            file.truncate(file.write("{}\n".format(value).encode()))
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    new = path.with_name(".new")
    new.write_bytes(value if isinstance(value, bytes) else "{}\n".format(value).encode())
    new.rename(path)


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


class Card:
    def __init__(self, node, bus, serial, target, revision, partitions, kfd, integrated):
        self.node, self.revision, self.integrated = node, revision, integrated
        self.address = "0000:{:02x}:00.0".format(bus)
        self.uuid = "GPU-{:016x}".format(serial) if serial else "AMD-" + self.address
        self.folder = node.plug(self.address, "0x1002", "amdgpu")
        self.percent, self.watts, self.frozen = 0, 100, False
        self.joules, self.busy_seconds, self.since = 1000.0, 0.0, time.monotonic()
        self.used, self.gpu_ids, self.minor = RESERVE, [], node.next_minor
        files = {"device": "0x740f", "power/runtime_status": "active", "gpu_busy_percent": 0,
                 "mem_info_vram_total": 64 * GIB, "mem_info_vram_used": self.used,
                 "mem_info_gtt_total": 8 * GIB, "mem_info_gtt_used": 0,
                 "hwmon/hwmon3/power1_average": 100 * 10**6, "hwmon/hwmon3/power1_cap": 300 * 10**6}
        if not integrated:
            files["mem_busy_percent"] = 0
        if serial:
            files["unique_id"] = "{:016x}".format(serial)
        if target == MI210:
            files["product_name"] = "Instinct MI210"
        for name, value in files.items():
            put(self.folder / name, value)
        for part in range(partitions):
            link(node.sys / "class/drm/renderD{}/device".format(node.next_minor),
                 "../../../amdgpu_xcp_{}".format(part) if part else "../../../" + self.address)
            if kfd:
                self.gpu_ids.append(node.add_kfd_node(
                    drm_render_minor=node.next_minor, location_id=bus << 8 | part, domain=0,
                    unique_id=serial, gfx_target_version=target, bank=64 * GIB // partitions))
            node.next_minor += 1
        self.tick()

    def tick(self):
        now = time.monotonic()
        self.busy_seconds += (now - self.since) * self.percent / 100
        self.joules += 0 if self.frozen else (now - self.since) * self.watts
        self.since = now
        size, activity, energy = METRICS[self.revision]
        table = bytearray(size)
        struct.pack_into("HBB", table, 0, size, 2 if self.integrated else 1, self.revision)
        struct.pack_into("H", table, activity, self.percent)
        struct.pack_into("Q", table, energy, int(self.joules * 65536))
        put(self.folder / "gpu_metrics", bytes(table))

    def write(self, name, value):
        with self.node.lock:
            put(self.folder / name, value)

    def work(self, percent, gauge=True):
        with self.node.lock:
            self.tick()
            self.percent = percent
            self.tick()
            if gauge:
                put(self.folder / "gpu_busy_percent", percent)

    def allocate(self, size):
        self.used += size
        self.write("mem_info_vram_used", self.used)

    def hang(self):
        """Make every read of the gauge block. Returns the function that lets them go."""
        gauge, pipe = self.folder / "gpu_busy_percent", self.folder / "pipe"
        os.mkfifo(str(pipe))
        os.link(str(pipe), str(pipe) + "2")
        os.rename(str(pipe) + "2", str(gauge))

        def release():
            self.write(gauge.name, self.percent)
            os.close(os.open(str(pipe), os.O_RDWR))
        return release

    def unbind(self):
        (self.folder / "driver").unlink()
        (self.folder / "gpu_busy_percent").unlink()


class Process:
    """It does nothing itself: the test says what the kernel shows of it."""

    # The link in /proc/PID/fd is all that is looked at, so a plain file serves as the node.
    OPEN_NODE = ("mount -t tmpfs dev /dev; mkdir /dev/dri; exec 3>/dev/dri/renderD128 4>&3; "
                 'exec setpriv --reuid "$0" sh -c "echo; read end"')

    def __init__(self, node, uid, drm):
        self.node, self.held, self.clients = node, [], []
        argv = ["unshare", "--mount", "sh", "-c", self.OPEN_NODE, str(uid)] if drm else [
            "sh", "-c", "echo; read end"]
        self.child = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                      preexec_fn=None if drm else as_user(uid))
        assert self.child.stdout.readline() == b"\n"
        self.pid = self.child.pid
        self.kfd = node.sys / "class/kfd/kfd/proc" / str(self.pid)
        self.fdinfo = node.mounts.tmpfs("/proc/{}/fdinfo".format(self.pid)) if drm else None

    def open_kfd(self):
        for card in self.node.cards:
            for gpu_id in card.gpu_ids:
                put(self.kfd / "vram_{}".format(gpu_id), 0)
        return self

    def compute(self, card, size, partition=0):
        """Take memory and a queue through KFD."""
        gpu_id = card.gpu_ids[partition]
        put(self.kfd / "vram_{}".format(gpu_id), size)
        put(self.kfd / "queues/{}/gpuid".format(len(self.held)), str(gpu_id).encode())
        self._hold(card, size)
        return self

    def draw(self, card, size, percent, client=None, engine="gfx"):
        """Be a DRM client on descriptors 3 and 4, with that share of the engine."""
        with self.node.lock:
            self.clients.append((card, client or self.pid, size, percent, engine, time.monotonic()))
            self.tick()
        self._hold(card, 0 if client else size)
        return self

    def _hold(self, card, size):
        self.held.append((card, size))
        card.allocate(size)

    def tick(self):
        for card, client, size, percent, engine, since in self.clients:
            ns = int((time.monotonic() - since) * percent * 10**7)
            text = ("pos:\t0\ndrm-driver:\tamdgpu\ndrm-client-id:\t{}\ndrm-pdev:\t{}\n"
                    "drm-memory-vram:\t{} KiB{}".format(
                        client, card.address, size >> 10,
                        "\ndrm-engine-{}:\t{} ns".format(engine, ns) if ns else ""))
            for fd in "34":
                put(self.fdinfo / fd, text)

    def exit(self):
        with self.node.lock:
            self.clients = []
        if self.child.returncode is None:
            self.child.communicate()
        shutil.rmtree(str(self.kfd), ignore_errors=True)
        while self.held:
            card, size = self.held.pop()
            card.allocate(-size)


class AmdNode:
    """A command sees it if `prefix` comes first."""

    def __init__(self, within=None):
        self.mounts = Mounts(within)
        self.prefix = self.mounts.prefix
        for part in ("bus", "class", "devices", "module"):
            self.mounts.tmpfs("/sys/" + part, "8m")
        self.sys = self.mounts.path("/sys")
        self.cards, self.processes, self.next_minor, self._nodes = [], [], 128, 0
        self.lock, self._done = threading.Lock(), threading.Event()
        self.add_kfd_node()  # the CPU's
        (self.sys / "class/kfd/kfd/proc").mkdir()
        self._ticker = threading.Thread(target=self._tick)
        self._ticker.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._done.set()
        self._ticker.join()
        for process in self.processes:
            process.exit()
        self.mounts.__exit__()

    def _tick(self):
        while not self._done.wait(TICK):
            with self.lock:
                for each in self.cards + self.processes:
                    each.tick()

    def plug(self, address, vendor, driver):
        """Put a GPU of any vendor on the bus, and return its folder."""
        folder = self.sys / "devices/pci0000:00" / address
        for name, value in (("vendor", vendor), ("class", "0x038000"), ("numa_node", 0)):
            put(folder / name, value)
        link(self.sys / "bus/pci/devices" / address, "../../../devices/pci0000:00/" + address)
        if driver:
            link(folder / "driver", "../../../bus/pci/drivers/" + driver)
        return folder

    def add_kfd_node(self, bank=0, **properties):
        folder = self.sys / "class/kfd/kfd/topology/nodes" / str(self._nodes)
        gpu_id = 50000 - 977 * self._nodes if properties else 0
        put(folder / "properties", "cpu_cores_count 0\n" + "\n".join(
            "{} {}".format(*pair) for pair in properties.items()))
        put(folder / "mem_banks/0/properties", "heap_type 1\nsize_in_bytes {}".format(bank))
        put(folder / "gpu_id", gpu_id)
        self._nodes += 1
        return gpu_id

    def add(self, serial=None, target=MI210, revision=3, partitions=1, kfd=True, integrated=False):
        """Buses fall as cards are added, since KFD's order need not be the bus's."""
        count = len(self.cards)
        with self.lock:
            self.cards.append(Card(self, 0xc0 - 0x10 * count,
                                   0x0fedcba987654320 + count if serial is None else serial,
                                   target, revision, partitions, kfd, integrated))
        return self.cards[-1]

    def process(self, uid=0, drm=False):
        self.processes.append(Process(self, uid, drm))
        return self.processes[-1]
