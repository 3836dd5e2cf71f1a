"""gputally doctor tells each cause of "no numbers" from the others, and gives its fix."""

import ctypes.util
import os
import shutil
import signal
import subprocess

import pytest

import parts
import wire
from diagnosis import Diagnosis
from harness import ALICE, GPUTALLY, Daemon, environment, run, wait_for
from mounts import Mounts

OWN_PIDS = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]


@pytest.fixture
def plain(node, folder):
    """As `node`, but a slurm.conf of this machine's is not seen, and a sound node is measured."""
    def make(**options):
        sim, daemon = node(config="[slurm]\nconf = {}/slurm.conf\n".format(folder), **options)
        return sim, daemon if options else daemon.ready()
    return make


@pytest.fixture
def machine():
    """Mounts with no kernel module and no PCI device."""
    with Mounts() as mounts:
        mounts.modules = mounts.tmpfs("/sys/module")
        mounts.bus = mounts.tmpfs("/sys/bus")
        mounts.tmpfs("/proc/driver")
        if os.path.exists("/proc/modules"):
            mounts.mount("--bind", "/dev/null", "/proc/modules")
        yield mounts


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n")


def add_card(machine, vendor="0x10de", driver=None):
    card = machine.bus / "pci/devices/0000:3b:00.0"
    put(card / "vendor", vendor)
    put(card / "class", "0x030200")
    if driver:
        (card / "driver").symlink_to("../../drivers/" + driver)


def need_pid_namespace():
    if run([*OWN_PIDS, "true"]).returncode != 0:
        parts.missing("root, with the right to make a PID namespace")


def test_a_healthy_node_has_no_fault_and_shows_its_cost(plain):
    sim, daemon = plain()
    seen = Diagnosis(daemon, sim.env)
    assert seen.faults == set() and seen.json["seen_by"] == "daemon"
    assert not seen.all("unsupported") and not seen.all("environment_differs")
    cost = seen.json["cost"]
    assert 0 < cost["driver_cpu_share"] <= cost["cpu_share"]
    assert cost["calls_per_gpu_minute"] > 0 and cost["call_seconds_per_gpu_minute"] > 0
    # It is unknown while the daemon's child is in the driver.
    assert wait_for(lambda: Diagnosis(daemon).json["cost"]["pss_bytes"]) > 100000
    assert seen.json["unchecked"] == len(seen.all("slurm_conf")) == 1
    daemon.config = "/dev/null"
    text = daemon.cli("doctor", env=sim.env).stdout
    assert "driver calls per GPU-minute" in text and "\nNo fault" in text


def test_time_spent_in_the_driver_is_counted(plain):
    _, daemon = plain(gpus=1, delay="Samples:100ms")
    wait_for(lambda: Diagnosis(daemon).json["cost"]["longest_call_seconds"] >= 0.1)


def test_another_environment_than_the_daemons_is_only_a_note(plain):
    sim, daemon = plain()
    seen = Diagnosis(daemon, sim.stub_env())
    assert seen.faults == set()
    assert "stub" in seen["environment_differs"]["text"]


def test_the_daemons_view_decides(plain):
    sim, daemon = plain(start=False)
    daemon.env = sim.stub_env()
    seen = Diagnosis(daemon.start(), sim.env)
    assert "stub" in seen.faults
    assert "LD_LIBRARY_PATH" in seen["environment_differs"]["fix"]


def test_a_stopped_daemon_and_its_spool(plain):
    sim, daemon = plain()
    daemon.stop()
    daemon.begin("1", "0")
    seen = Diagnosis(daemon, sim.env)
    assert seen.faults == {"daemon_stopped"} and seen.json["cost"] is None
    assert seen.json["seen_by"] == "doctor" and seen["gpus"]["text"] == "2 of 2 answer"
    assert seen["spool_waiting"]["text"].startswith("1 event ")
    put(daemon.state / "spool/1.event", "nonsense")
    daemon.start().wait_for_state(0, "held")
    seen = Diagnosis(daemon, sim.env)
    assert seen.faults == set() and seen["spool_bad"] and not seen.all("spool_waiting")


def test_a_silent_daemon(plain):
    sim, daemon = plain()
    daemon.process.send_signal(signal.SIGSTOP)
    assert Diagnosis(daemon, sim.env).faults == {"daemon_silent"}


def test_a_broken_config_is_a_fault_and_the_rest_is_checked(plain):
    sim, daemon = plain()
    daemon.config.write_text("[node]\n\nsokcet = /x\n")
    seen = Diagnosis(daemon, sim.env)
    assert "bad_config" in seen.faults and seen["gpus"]["level"] == "ok"
    assert "{}:3: unknown key 'sokcet'".format(daemon.config) in seen["bad_config"]["text"]


@pytest.mark.parametrize("running", [False, True])
def test_no_library_says_where_the_loader_looked(plain, folder, running):
    if ctypes.util.find_library("nvidia-ml"):
        parts.missing("a machine without NVIDIA's library")
    _, daemon = plain(start=False)
    daemon.env = {"LD_LIBRARY_PATH": str(folder)}
    seen = Diagnosis(daemon.start()) if running else Diagnosis(daemon, daemon.env)
    assert "no_library" in seen.faults
    assert "looked in {}:".format(folder) in seen["no_library"]["text"]
    assert "/etc/ld.so.cache, which does not list it" in seen["no_library"]["text"]


def test_a_clusters_node_needs_a_driver_only_if_it_has_a_card(site, machine):
    (sim, daemon), (_, other) = site.node(), site.node()
    hub = site.hub(nodes=[other])
    hub.wait_for_node(other)
    daemon.stop()
    sim.set(init_error=9)
    daemon.start()
    config = daemon.folder / "client.conf"
    config.write_text("[node]\nsocket = {}\n[client]\nhub = {}\n".format(daemon.socket, hub.socket))
    argv = [GPUTALLY, "--config", config, "doctor"]
    seen = Diagnosis(daemon, sim.env, machine.prefix, argv)
    assert seen["cpu_node"]["level"] == "note" and "not_loaded" not in seen.faults
    add_card(machine)
    assert "not_loaded" in Diagnosis(daemon, sim.env, machine.prefix, argv).faults


def test_a_library_that_is_gone_but_still_in_the_cache(plain, folder, machine):
    sim, daemon = plain(start=False)
    library = folder / "lib/libnvidia-ml.so.1"
    library.parent.mkdir()
    shutil.copy(Diagnosis(daemon, sim.env).json["driver"]["library"], str(library))
    machine.tmpfs("/var/cache")
    cache = folder / "etc/ld.so.cache"
    cache.parent.mkdir()
    made = run([*machine.prefix, "/sbin/ldconfig", "-X", "-C", cache, library.parent])
    assert made.returncode == 0, made.stderr
    library.unlink()
    machine.cover(cache.parent, "/etc")
    finding = Diagnosis(daemon, prefix=machine.prefix)["no_library"]
    assert finding["text"].endswith("names {}".format(library)) and "gone" in finding["fix"]


@pytest.mark.parametrize("running", [False, True])
@pytest.mark.parametrize("options, code, fix", [
    ({"init_error": 9}, "not_loaded", "modprobe nvidia"),
    ({"init_error": 18}, "version_mismatch", "reboot"),
    ({"init_error": 4}, "no_permission", "/dev/nvidia"),
    ({"init_error": 999}, "driver_error", "nvidia-smi"),
    ({"gpus": 0}, "no_devices", "container"),
])
def test_a_driver_that_does_not_start(plain, machine, running, options, code, fix):
    sim, daemon = plain(start=running, **options)
    seen = Diagnosis(daemon, sim.env, machine.prefix)
    assert seen.faults - {"daemon_stopped"} == {code} and fix in seen[code]["fix"]


def test_the_stub_is_named_and_its_warning_stays_out_of_the_json(plain):
    sim, daemon = plain(start=False)
    finding = Diagnosis(daemon, sim.stub_env())["stub"]
    assert "/stubs/libnvidia-ml" in finding["text"] and "LD_LIBRARY_PATH" in finding["fix"]


@pytest.mark.parametrize("place, text", [
    ("/sys/module/nvidia/version", "535.104.05"),
    ("/proc/driver/nvidia/version",
     "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.104.05  Sat Aug 19 01:15:15 UTC 2023\n"
     "GCC version:  gcc version 12.2.0"),
])
def test_a_mismatch_gives_both_versions(plain, folder, machine, place, text):
    sim, daemon = plain(start=False, init_error=18)
    real = folder / "libnvidia-ml.so.550.54.15"
    shutil.copy(Diagnosis(daemon, sim.env).json["driver"]["library"], str(real))
    (folder / "libnvidia-ml.so.1").symlink_to(real)
    put(machine.path(place), text)
    seen = Diagnosis(daemon, {**sim.env, "LD_LIBRARY_PATH": str(folder)}, machine.prefix)
    assert seen["version_mismatch"]["text"].endswith(
        "is 550.54.15, and the loaded kernel module is 535.104.05")


def test_a_loaded_module_is_not_said_to_be_missing(plain, machine):
    sim, daemon = plain(start=False, init_error=9)
    put(machine.modules / "nvidia/version", "550.54.15")
    assert Diagnosis(daemon, sim.env, machine.prefix).faults == {"daemon_stopped",
                                                                 "no_device_nodes"}


@pytest.mark.parametrize("rival, code", [("nouveau", "nouveau_loaded"),
                                         ("vfio-pci", "other_driver")])
def test_another_kernel_driver_is_a_fault_only_if_nvidias_fails(plain, machine, rival, code):
    sim, daemon = plain(start=False, init_error=9)
    add_card(machine, driver=rival)
    assert code in Diagnosis(daemon, sim.env, machine.prefix).faults
    sim.set(fail=False)
    seen = Diagnosis(daemon, sim.env, machine.prefix)
    assert seen.faults == {"daemon_stopped"} and rival in seen["other_driver"]["text"]


def test_nouveau_that_is_only_installed_is_harmless(plain, folder, machine):
    sim, daemon = plain()
    lib = os.path.realpath("/lib")
    put(folder / "lib/modules" / os.uname().release / "modules.dep",
        "kernel/drivers/gpu/drm/nouveau/nouveau.ko.xz: kernel/drivers/gpu/drm/drm.ko.xz")
    if os.path.isdir("/lib/modules"):
        machine.mount("--bind", folder / "lib/modules", "/lib/modules")
    else:
        machine.cover(folder / "lib", lib)
    seen = Diagnosis(daemon, sim.env, machine.prefix)
    assert seen.faults == set() and "harmless" in seen["nouveau_harmless"]["text"]


@pytest.mark.parametrize("running", [False, True])
def test_unsupported_calls_are_named_with_their_gpu_and_what_is_lost(plain, running):
    sim, daemon = plain(gpus=3, start=False)
    sim.set(gpu=1, fail="ProcessUtilization:3,TotalEnergyConsumption:3")
    sim.set(gpu=2, mig=True)
    seen = Diagnosis(daemon.start() if running else daemon, sim.env)
    levels = {it["text"].split(";")[0]: it["level"] for it in seen.all("unsupported")}
    assert levels == {"unsupported on GPU 2: samples and utilization": "fault",
                      "unsupported on GPU 1,2: process_utilization": "warning",
                      "unsupported on GPU 1: energy": "note"}


def test_missing_lists_and_events_are_only_notes(plain):
    sim, daemon = plain(driver="384.81", fail="GraphicsRunningProcesses:3,EventSetCreate:3")
    seen = Diagnosis(daemon, sim.env)
    assert seen.faults == set()
    assert [it["level"] for it in seen.all("unsupported")] == ["note"] * 3


@pytest.mark.parametrize("running", [False, True])
def test_a_lost_gpu(plain, running):
    sim, daemon = plain(start=False)
    sim.set(gpu=1, lost=True)
    if running:
        daemon.start().wait_for_state(1, "failed")
        daemon.wait_for_state(0, "free")
    seen = Diagnosis(daemon, sim.env)
    assert seen["gpu_failed"]["text"].startswith("GPU 1 ") and "lost" in seen["gpu_failed"]["text"]
    assert seen["gpus"]["text"] == "1 of 2 answer"


def test_a_call_that_fails_is_not_taken_for_an_unsupported_one(plain):
    sim, daemon = plain(gpus=1, start=False, fail="Samples:999,UtilizationRates:999")
    assert Diagnosis(daemon, sim.env).faults == {"daemon_stopped", "gpu_failed"}


def test_a_hung_gpu_gets_no_second_stuck_process(plain):
    sim, daemon = plain(start=False)
    sim.set(gpu=1, hang="Samples:forever")
    daemon.start()
    stuck = wait_for(lambda: wire.health(daemon)["driver"]["stuck_pids"])
    calls = sim.truth()["gpus"][1]["total_calls"]
    seen = Diagnosis(daemon, sim.env)
    assert any(it["text"].startswith("GPU 1 ") for it in seen.all("gpu_hung"))
    assert str(stuck[0]) in seen["stuck_children"]["text"]
    assert sim.truth()["gpus"][1]["total_calls"] == calls


@pytest.mark.parametrize("hang, code", [("Init:forever", "hung"), ("Samples:forever", "gpu_hung")])
def test_a_hung_driver_does_not_hang_doctor(plain, hang, code):
    sim, daemon = plain(start=False, hang=hang)
    seen = Diagnosis(daemon, sim.env)
    assert code in seen.faults and bool(seen.all("gpu_untried")) == (code == "gpu_hung")
    wait_for(lambda: not sim.truth()["blocked"], "the probe to be gone")


def test_a_daemon_that_cannot_see_its_caller_is_in_the_wrong_namespace(folder, plain):
    need_pid_namespace()
    sim, like = plain(start=False)
    daemon = Daemon(folder / "inside", sim.env, like.config.read_text(), prefix=OWN_PIDS).start()
    try:
        seen = Diagnosis(daemon, sim.env)
        assert seen.faults == {"pid_namespace"} and "--pid=host" in seen["pid_namespace"]["fix"]
    finally:
        daemon.kill()
    # It was to die with its parent, and giving up root must not have undone that.
    wait_for(lambda: daemon.cli("status", check=False).returncode, "the daemon to go", timeout=10)


@pytest.mark.parametrize("options, evidence", [({"pid_offset": 100000}, "not in /proc"),
                                               ({"hide_pids": True}, "lists no process")])
def test_a_pid_namespace_is_a_fault_only_on_evidence(plain, options, evidence):
    need_pid_namespace()
    sim, daemon = plain(start=False, **options)
    seen = Diagnosis(daemon, sim.env, OWN_PIDS)
    assert seen.faults == {"daemon_stopped"} and seen["own_namespace"]["level"] == "warning"
    sim.load("util=100,mem=8G,for=forever")
    found = wait_for(lambda: Diagnosis(daemon, sim.env, OWN_PIDS).all("pid_namespace"))
    assert evidence in found[0]["text"]


def test_pids_that_the_daemon_cannot_see(plain, machine):
    sim, daemon = plain(start=False, pid_offset=5000000)
    sim.load("util=50,mem=8G,for=forever")
    # As on a kernel with no namespaces, even if the tests run in a container.
    daemon.argv[:0] = [*machine.prefix, "sh", "-c", 'mount -nt tmpfs none /proc/$$/ns && exec "$@"',
                       "sh"]
    daemon.start()
    found, = wait_for(lambda: Diagnosis(daemon).all("unseen_pids"))
    assert "1 of the 1 PIDs on GPU 0 are not in /proc" in found["text"]


def test_who_holds_the_device_nodes(plain, machine, uids):
    sim, daemon = plain(start=False)
    null = os.stat("/dev/null")
    dev = machine.tmpfs("/dev")
    os.mknod(str(dev / "null"), null.st_mode, null.st_rdev)
    (dev / "null").chmod(0o666)
    put(dev / "nvidia0", "")
    put(dev / "nvidiactl", "")
    holder = subprocess.Popen(
        [*machine.prefix, "--setuid", str(uids[0]), "sh", "-c",
         "exec 3</dev/nvidia0 4</dev/nvidiactl 5</dev/nvidia0; echo; read end"],
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment())
    sim.adopt(holder)
    holder.stdout.readline()
    assert {"pid": holder.pid, "uid": uids[0], "user": ALICE, "name": "sh",
            "devices": "/dev/nvidia0 /dev/nvidiactl"} in Diagnosis(daemon, sim.env).json["holders"]
    assert any(it["text"].startswith("PID {} ".format(holder.pid))
               for it in Diagnosis(daemon, sim.env).all("holder"))
    seen = Diagnosis(daemon, sim.env, uid=uids[1])
    assert seen.json["holders"] == [] and "only root" in seen["holders_unseen"]["text"]


@pytest.mark.parametrize("lines, code", [
    ([], "hooks_missing"),
    (["Prolog={}", "PrologFlags=Alloc"], "hooks_missing"),
    (["Prolog={}", "Epilog={}"], "no_alloc_flag"),
    (["Prolog={}", "Epilog={}", "PrologFlags=Contain"], "hooks"),
])
def test_slurms_hooks(plain, folder, lines, code):
    sim, daemon = plain(start=False)
    put(folder / "slurm.conf", "\n".join(["ClusterName=c", *lines]).replace("{}", GPUTALLY))
    seen = Diagnosis(daemon, sim.env)
    # This file names no controller, so none can say whether it has read the hooks.
    assert [it["code"] for it in seen.findings if it["check"] == "slurm"] == (
        [code, "slurm_conf"] if code == "hooks" else [code])


def test_slurm_that_does_not_answer(node, folder):
    put(folder / "slurm.conf",
        "ClusterName=c\nNodeName=n1\nProlog={0}\nEpilog={0}\nPrologFlags=Alloc".format(GPUTALLY))
    put(folder / "squeue", "#!/bin/sh\necho 'Unable to contact slurm controller' >&2; exit 1")
    (folder / "squeue").chmod(0o755)
    sim, daemon = node(config="[slurm]\nconf = {0}/slurm.conf\nbin_dir = {0}\n".format(folder))
    run([GPUTALLY, "--socket", daemon.socket, "hook", "slurm"],
        {"SLURM_SCRIPT_CONTEXT": "prolog_slurmd", "SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "0"})
    wait_for(lambda: wire.health(daemon)["slurm_problem"], "the daemon to ask Slurm")
    seen = Diagnosis(daemon, sim.env)
    assert seen.faults == {"slurm_silent"} and "Unable to contact" in seen["slurm_silent"]["text"]


def test_a_check_that_hangs_is_given_up(plain, folder):
    sim, daemon = plain(start=False)
    os.mkfifo(str(folder / "slurm.conf"))
    with open(str(folder / "slurm.conf"), "r+b", buffering=0):
        seen = Diagnosis(daemon, sim.env)
    assert seen["unchecked"]["check"] == "slurm" and seen.findings[-1]["check"] == "holders"
    assert seen.json["unchecked"] == 1


def test_a_gpu_or_the_driver_that_an_admin_has_taken_away(plain):
    sim, daemon = plain()
    daemon.cli("gpu", "withdraw", "1")
    seen = Diagnosis(daemon, sim.env)
    assert seen.faults == set() and "gpu restore" in seen["gpu_withdrawn"]["fix"]
    daemon.cli("gpu", "detach")
    seen = Diagnosis(daemon, sim.env)
    assert seen.faults == {"driver_detached"} and "gpu attach" in seen["driver_detached"]["fix"]


def test_a_socket_and_a_spool_that_a_user_cannot_reach(plain, uids):
    sim, daemon = plain()
    daemon.stop()
    assert "only root" in Diagnosis(daemon, sim.env, uid=uids[0])["spool_unseen"]["text"]
    daemon.socket = str(daemon.state / "spool/sock")
    assert "daemon_unreachable" in Diagnosis(daemon, sim.env, uid=uids[0]).faults


def test_a_small_disk(plain, machine):
    sim, daemon = plain(start=False)
    daemon.state.mkdir()
    machine.tmpfs(daemon.state, "8m")
    daemon.argv[:0] = machine.prefix
    assert "little_room" in Diagnosis(daemon.start().ready(), sim.env, machine.prefix).warnings
