"""AMD's GPUs, on sysfs and procfs trees that change while the real daemon reads them."""

import json

import pytest

from amdnode import MI300X, RADEON, RESERVE, AmdNode
from gridengine_rig import GPUS, Cell
from diagnosis import Diagnosis
from harness import BOB, GIB, Daemon, check_near, run, wait_for
from openlava_rig import Lava
from simnode import SimNode

VARIABLES = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES",
             "GPU_DEVICE_ORDINAL")
SHOW = "echo " + "/".join("${%s-unset}" % name for name in VARIABLES)
STALE = dict.fromkeys(VARIABLES, "5")


@pytest.fixture
def amd(folder):
    """An AmdNode. Its start() gives a daemon, with simulated NVIDIA GPUs if it is given some."""
    daemons = []

    def start(sim=None, ready=True):
        config = "[slurm]\nconf = {}/none\n".format(folder)
        daemons.append(Daemon(folder / "d", sim and sim.env, config, prefix=node.prefix).start())
        return daemons[-1].ready() if ready else daemons[-1]

    with AmdNode() as node:
        node.start = start
        yield node
        for daemon in daemons:
            print(daemon.log())
            daemon.stop()


def begin(daemon, job_id, gpus, process, **options):
    daemon.begin(job_id, gpus, process.pid, **options)
    return process


def covered(daemon, job_id, seconds):
    """Wait until that much of a running job has been booked."""
    return daemon.wait_for_job(job_id, lambda job: (job["allocated_seconds"] or 0) >= seconds,
                               interval=0.5)


def sees(daemon, *options):
    return daemon.cli("run", *options, "--", "sh", "-c", SHOW, env=STALE).stdout.strip()


def test_a_rocm_process_whose_fdinfo_stays_flat_is_found_and_is_not_idle(amd, uids):
    """The ROCm row of the driver cases."""
    _, card = amd.add(), amd.add()
    daemon = amd.start()
    process = begin(daemon, "7", card.uuid, amd.process(uids[0], drm=True)).open_kfd()
    process.compute(card, 20 * GIB).draw(card, 20 * GIB, 0, client=1)
    card.watts = 250
    card.work(100)
    drawn = card.joules
    covered(daemon, "7", 5)
    assert daemon.gpu(1)["memory_used_bytes"] == 20 * GIB + RESERVE
    assert daemon.gpu(0)["state"] == "free"
    card.work(0)
    drawn = card.joules - drawn
    process.exit()
    job = daemon.end("7")

    assert (job["method"], job["peak_memory_bytes"]) == ("exclusive", 20 * GIB)
    assert job["coverage"] > 0.8
    check_near(job["busy_seconds"] / job["coverage"], card.busy_seconds, 1.2, "busy time")
    check_near(job["energy_joules"], drawn, 500, "energy")
    assert daemon.books(1)["job_busy_seconds"] == job["busy_seconds"]
    assert daemon.stays() == []


def test_outsiders_are_found_through_kfd_and_through_fdinfo(amd, uids):
    first, second, third = amd.add(), amd.add(), amd.add()
    rocm = amd.process(uids[0]).open_kfd().compute(first, 0)  # a queue, and no memory yet
    amd.process(uids[0]).open_kfd()
    amd.process(uids[0], drm=True).draw(third, 12 << 10, 0)  # it only asked what the GPU is
    vulkan = amd.process(uids[1], drm=True).draw(second, 3 * GIB, 10)
    amd.process(uids[1], drm=True).draw(second, 3 * GIB, 10, client=vulkan.pid)  # inherited
    daemon = amd.start()

    assert [gpu["state"] for gpu in daemon.json("status")["gpus"]] == ["outsider"] * 2 + ["free"]
    stay = daemon.wait_for_stay(1, lambda stay: True)
    assert (stay["user"], stay["peak_memory_bytes"]) == (BOB, 3 * GIB)
    assert sees(daemon, "--gpus", 1).startswith(third.uuid)
    rocm.exit()
    assert sees(daemon, "--gpus", 2).startswith(first.uuid + "," + third.uuid)


def test_sharers_are_split_where_the_kernel_counts_and_unknown_where_it_does_not(amd, uids):
    drawn, computed, both = cards = amd.add(), amd.add(), amd.add()
    daemon = amd.start()

    def start(job_id, card, drm):
        return begin(daemon, job_id, card.uuid, amd.process(uids[0], drm))

    start("a", drawn, True).draw(drawn, GIB, 60)
    start("b", drawn, True).draw(drawn, GIB, 20)
    start("c", computed, False).compute(computed, GIB)
    start("d", computed, False).compute(computed, 2 * GIB)
    start("e", both, False).compute(both, GIB)
    start("f", both, True).draw(both, GIB, 20)
    for card in cards:
        card.work(80)
    covered(daemon, "f", 9)
    jobs = {job_id: daemon.job(job_id) for job_id in "abcdef"}

    for big, small in ("ab", "ef"):
        assert jobs[big]["method"] == jobs[small]["method"] == "sampled"
        total = jobs[big]["busy_seconds"] + jobs[small]["busy_seconds"]
        check_near(jobs[big]["busy_seconds"] / total, 0.75, 0.12, "the share of " + big)
    assert [(jobs[it]["method"], jobs[it]["peak_memory_bytes"]) for it in "cd"] == [
        ("unknown", GIB), ("unknown", 2 * GIB)]
    assert jobs["c"]["utilization"] is None and daemon.books(1)["unattributed_busy_seconds"] > 4


def test_encoding_is_work_of_the_job_that_does_it(amd, uids):
    card = amd.add()
    daemon = amd.start()
    for job_id, percent in ("encodes", 80), ("sleeps", 0):
        process = begin(daemon, job_id, card.uuid, amd.process(uids[0], drm=True))
        process.draw(card, GIB, percent, engine="enc")
    early = covered(daemon, "encodes", 4)
    late = covered(daemon, "encodes", early["allocated_seconds"] + 5)
    gained = {name: late[name] - (early[name] or 0)
              for name in ("video_seconds", "allocated_seconds")}
    check_near(gained["video_seconds"] / gained["allocated_seconds"], 0.8, 0.2, "its share")
    assert (late["busy_seconds"], late["idle_for_seconds"]) == (0, 0)
    assert daemon.job("sleeps")["video_seconds"] == 0


def test_a_reading_that_fails_is_never_taken_for_idleness(amd):
    nonsense, sleeping, old, mute = (amd.add() for _ in range(4))
    nonsense.write("gpu_busy_percent", 65535)
    sleeping.write("power/runtime_status", "suspended")
    sleeping.hang()  # a read would wake it
    (old.folder / "gpu_busy_percent").unlink()
    old.work(40, gauge=False)
    (mute.folder / "gpu_busy_percent").unlink()
    mute.work(0xffff, gauge=False)
    daemon = amd.start()
    daemon.begin("7", "0,1,2,3")
    covered(daemon, "7", 2)

    gpus = daemon.end("7")["gpus"]
    assert [gpu["utilization"] for gpu in gpus] == [None, 0, pytest.approx(0.4, abs=0.01), None]
    assert daemon.books(0)["covered_seconds"] == daemon.books(3)["covered_seconds"] == 0


def test_energy_comes_from_power_where_the_counter_is_not_to_be_trusted(amd):
    cards = [amd.add(target=MI300X, revision=5), amd.add(target=MI300X, revision=7),
             amd.add(revision=99), amd.add(target=RADEON), amd.add()]
    cards[4].frozen = True
    for card in cards:
        card.watts = 400
    hwmon = cards[3].folder / "hwmon/hwmon3"
    (hwmon / "power1_average").rename(hwmon / "power1_input")
    daemon = amd.start()

    def watts():
        found = [gpu["power_watts"] for gpu in daemon.json("status")["gpus"]]
        return None not in found and found

    assert wait_for(watts, interval=0.5) == pytest.approx([400, 400, 100, 100, 100], rel=0.25)
    assert "1.99" in Diagnosis(daemon, prefix=amd.prefix)["amd_metrics"]["text"]


def test_a_gpu_that_hangs_or_goes_leaves_the_others_measured(amd):
    hanging, going, sound = amd.add(), amd.add(), amd.add()
    sound.work(50)
    daemon = amd.start()
    release = hanging.hang()
    going.unbind()
    daemon.wait_for_state(0, "stale", interval=0.5)
    gpus = {gpu["uuid"]: gpu for gpu in daemon.json("status")["gpus"]}
    assert gpus[sound.uuid]["state"] == "free"

    def state_of(card):
        return {gpu["uuid"]: gpu["state"] for gpu in daemon.json("status")["gpus"]}.get(card.uuid)

    wait_for(lambda: state_of(going) in ("failed", None), interval=0.5)
    assert len(daemon.health()["driver"]["stuck_pids"]) == 1
    release()
    wait_for(lambda: state_of(hanging) == "free", interval=0.5)
    row = next(row for row in daemon.json("report", "--by", "gpu")["rows"]
               if row["uuid"] == sound.uuid)
    assert row["gap_seconds"] <= 12
    assert row["busy_seconds"] == pytest.approx(row["covered_seconds"] / 2, abs=0.01)


def test_partitions_are_devices_with_allocation_and_memory(amd, uids):
    card = amd.add(target=MI300X, revision=5, partitions=4)
    daemon = amd.start()
    gpus = daemon.json("status")["gpus"]
    assert [gpu["uuid"] for gpu in gpus] == [
        "AMD-{}-{}of4".format(card.address, part) for part in (1, 2, 3, 4)]
    assert {gpu["memory_total_bytes"] for gpu in gpus} == {16 * GIB}

    card.work(100)
    begin(daemon, "7", "2", amd.process(uids[0])).open_kfd().compute(card, GIB, partition=2)
    daemon.wait_for_job("7", lambda job: job["peak_memory_bytes"] == GIB)
    assert sees(daemon, "--gpus", 3) == "0,1,3/unset/unset/unset"
    job = daemon.end("7")
    assert (job["busy_seconds"], job["verdict"]) == (None, "unknown")
    diagnosis = Diagnosis(daemon, prefix=amd.prefix)
    assert not diagnosis.faults and diagnosis["amd_partitioned"]


def test_a_lease_sets_one_variable_and_clears_those_that_would_stack(amd):
    amd.add(serial=0, target=RADEON, integrated=True)
    named, nameless, no_rocm = amd.add(), amd.add(serial=0, target=RADEON), amd.add(kfd=False)
    daemon = amd.start()

    assert [(gpu["uuid"], gpu["name"]) for gpu in daemon.json("status")["gpus"]] == [
        (named.uuid, "Instinct MI210"), (nameless.uuid, "AMD GPU 0x740f gfx1100"),
        (no_rocm.uuid, "Instinct MI210")]
    # ROCm counts the processor's own graphics, though we leave it out.
    assert sees(daemon, "--gpus", 2) == named.uuid + ",2/unset/unset/unset"
    assert "only 2" in daemon.cli("run", "--gpus", 3, "--", "true", check=False).stderr
    shell = run(["sh", "-c", 'eval "$("$@")" && ' + SHOW, "sh",
                 *daemon.cli_argv("reserve", "--ids", 0, "--for", "1h")], STALE)
    assert shell.stdout == named.uuid + "/unset/unset/unset\n" and named.uuid in shell.stderr

    diagnosis = Diagnosis(daemon, prefix=amd.prefix)
    assert not diagnosis.faults and diagnosis["amd_integrated"] and diagnosis["amd"]
    assert "renderD131" in diagnosis["amd_no_kfd"]["fix"]
    assert not any(word in json.dumps(diagnosis.findings) for word in ("NVML", "nvidia", "Xid"))


def test_integrated_graphics_is_measured_where_it_is_the_only_gpu(amd):
    amd.add(serial=0, target=RADEON, integrated=True).write("mem_info_gtt_used", GIB)
    gpu = amd.start().gpu(0)
    assert (gpu["memory_used_bytes"], gpu["memory_total_bytes"]) == (GIB + RESERVE, 72 * GIB)


def test_both_vendors_on_one_node(amd, folder, uids):
    first, second = amd.add(), amd.add()
    with SimNode(folder / "sim", 1) as sim:
        daemon = amd.start(sim)
        assert [gpu["uuid"] for gpu in daemon.json("status")["gpus"]] == [
            sim.uuid(0), first.uuid, second.uuid]
        assert sees(daemon, "--gpus", 1) == "/5/0/5"
        assert sees(daemon, "--gpus", 1, "--model", "amd") == first.uuid + "/0//unset"
        assert sees(daemon, "--gpus", 2) == "{},{}/0,1//unset".format(first.uuid, second.uuid)
        assert "one vendor" in daemon.cli("run", "--gpus", 3, "--", "true", check=False).stderr

        sim.load("util=100,mem=1G,for=forever", gpu=0)
        second.work(30)
        begin(daemon, "7", "minor:{}".format(second.minor), amd.process()).compute(second, GIB)
        covered(daemon, "7", 2)
        job = daemon.end("7")
        assert job["gpus"][0]["uuid"] == second.uuid
        assert job["utilization"] == pytest.approx(0.3, abs=0.01)
        daemon.wait_for_books(0, lambda row: (row["outsider_busy_seconds"] or 0) > 1)


def test_a_broken_nvidia_driver_neither_hides_behind_amd_nor_renumbers_it(amd, folder):
    card = amd.add()
    amd.plug("0000:3b:00.0", "0x10de", "nvidia")
    with SimNode(folder / "sim", 1, init_error=18) as sim:
        daemon = amd.start(sim, ready=False)
        assert daemon.wait_for_state(1, "free")["uuid"] == card.uuid
        assert "version mismatch" in daemon.wait_for_state(0, "failed")["problem"]
        sim.set(init_error=0)
        assert daemon.wait_for_state(0, "free")["uuid"] == sim.uuid(0)


def test_doctor_names_amdgpu_when_it_has_not_taken_the_cards(amd):
    amd.plug("0000:c0:00.0", "0x1002", None)
    daemon = amd.start(ready=False)
    diagnosis = Diagnosis(daemon, prefix=amd.prefix)
    assert diagnosis.faults == {"amdgpu_not_loaded"}
    assert "modprobe amdgpu" in diagnosis["amdgpu_not_loaded"]["fix"]


def test_doctor_says_what_is_missed_of_amds_gpus(amd, uids):
    amd.add()
    amd.plug("0000:0f:00.0", "0x1002", None)
    daemon = amd.start()
    daemon.stop()
    diagnosis = Diagnosis(daemon, prefix=[*amd.prefix, "--setuid", str(uids[0])])
    assert {"amd_untaken", "amd_not_root"} <= diagnosis.warnings


def test_an_lsf_job_is_steered_to_its_amd_gpu(amd, folder):
    card = amd.add()
    with SimNode(folder / "unused", 1) as sim, Lava(sim, amd.start()) as lava:
        lava.wait_for_gpus(1)
        for words, seen in ((("-R", "rusage[gpu=1]"), card.uuid + "/unset/unset/unset"),
                            ((), "/5//5")):
            job_id = lava.submit(*words, SHOW, env=STALE)
            lava.wait(job_id)
            assert seen in lava.output(job_id).splitlines()


def test_a_grid_engine_job_is_steered_to_its_amd_gpus():
    with Cell() as cell, AmdNode(cell.namespaces.pid) as node:
        cards = [node.add() for _ in range(GPUS)]
        cell.daemon.env = {}
        cell.start().install()
        stale = ",".join("{}={}".format(*pair) for pair in STALE.items())
        job_id = cell.submit(SHOW, "-l", "gpu=2", "-v", stale)
        cell.wait(job_id)
        assert "{},{}/0,1/0,1/0,1\n".format(cards[0].uuid, cards[1].uuid) in cell.output(job_id)


def test_slurms_number_means_the_render_node_in_gres_conf(amd, folder):
    _, card = amd.add(), amd.add()
    daemon = amd.start()
    for name, text in (("slurm", "TaskPlugin=task/cgroup"), ("cgroup", "ConstrainDevices=yes"),
                       ("gres", "Name=gpu File=/dev/dri/renderD{}".format(card.minor))):
        (folder / (name + ".conf")).write_text(text + "\n")
    daemon.config.write_text("")
    daemon.cli("hook", "slurm", env={
        "SLURM_SCRIPT_CONTEXT": "prolog_slurmd", "SLURM_CONF": str(folder / "slurm.conf"),
        "SLURM_JOB_ID": "7", "SLURM_JOB_UID": "0", "SLURM_JOB_GPUS": "0", "SLURMD_NODENAME": "n1"})
    assert [gpu["uuid"] for gpu in daemon.job("7")["gpus"]] == [card.uuid]


def test_a_memory_error_reaches_the_job_and_keeps_the_gpu_from_leases(amd):
    sick, sound = amd.add(), amd.add()
    sick.write("ras/umc_err_count", "ue: 0\nce: 3")
    daemon = amd.start()
    daemon.begin("7", "0")
    covered(daemon, "7", 0.1)
    sick.write("ras/umc_err_count", "ue: 1\nce: 3")
    daemon.end("7")
    assert "uncorrect" in daemon.cli("job", "7").stdout
    assert sees(daemon, "--gpus", 1).startswith(sound.uuid)
