"""Work on the video engines, on the simulator and on NVIDIA's real library."""

import pytest

from harness import Job, check_near, wait_for
from nvidia_rig import on_every_library
from test_mig import divided, uuids


def true_video(sim, label):
    return sum(load["video_seconds"] for load in sim.truth()["loads"] if load["label"] == label)


@on_every_library
def test_video_is_work_and_each_sharer_has_its_own(node, library):
    sim, daemon = node(gpus=4, config="[verdict]\nmin_duration = 5s\nefficient = 30%\n")
    daemon.ready()
    # The library of 535 has no ring for the JPEG engine.
    rare = "dec" if library and library.version == "535" else "jpeg"
    loads = {"encodes": (0, "util=1,enc=90"), "rare": (1, rare + "=70"), "sleeps": (2, "util=0"),
             "trains": (3, "util=80"), "decodes": (3, "dec=60")}
    jobs = {name: Job(daemon, sim, name, load + ",mem=1G,for=forever", gpus=gpu)
            for name, (gpu, load) in loads.items()}
    wait_for(lambda: true_video(sim, "decodes") > 8, "some work", interval=0.5)
    gpu = daemon.gpu(0)
    assert gpu["video_utilization"] > 0.3 and gpu["tenants"][0]["idle_seconds"] == 0
    assert "GPU 0: its video engines work" in daemon.cli("status").stdout
    reports = {name: job.cancel() for name, job in jobs.items()}

    for name in "encodes", "rare", "decodes":
        job = reports[name]
        check_near(job["video_seconds"], true_video(sim, name), 1.5, name)
        check_near(job["busy_seconds"], sim.busy(name), 0.5, name)
        check_near(job["busy_seconds"] + job["video_seconds"] + job["idle_seconds"],
                   job["allocated_seconds"] * job["coverage"], 0.01, name)
        assert job["verdict"] == "efficient"
    assert (reports["sleeps"]["verdict"], reports["sleeps"]["video_seconds"]) == ("never_used", 0)
    check_near(reports["trains"]["video_seconds"] or 0, 0, 1.5, "trains")
    assert "on the video engines" in daemon.cli("job", "encodes").stdout
    check_near(daemon.books(0)["video_seconds"], reports["encodes"]["video_seconds"], 1, "GPU 0")


def test_video_is_work_where_the_driver_keeps_no_samples(node):
    sim, daemon = node(gpus=3, fail="Samples:not_supported",
                       config="[verdict]\nmin_duration = 5s\n")
    daemon.ready()
    loads = {"encodes": "enc=90", "decodes": "dec=80", "sleeps": "util=0"}
    jobs = {name: Job(daemon, sim, name, load + ",mem=1G,for=forever", gpus=gpu)
            for gpu, (name, load) in enumerate(loads.items())}
    for name in "encodes", "decodes":
        daemon.wait_for_job(name, lambda job: (job["video_seconds"] or 0) > 8)
    reports = {name: job.cancel() for name, job in jobs.items()}
    assert {name: job["verdict"] == "never_used" for name, job in reports.items()} == {
        "encodes": False, "decodes": False, "sleeps": True}
    assert {job["method"] for job in reports.values()} == {"sampled"}


@pytest.mark.parametrize("engine, driver", [("dec", "550.54.15"), ("enc", "575.57.08")])
def test_an_instance_has_its_video_work_from_gpm(node, engine, driver):
    sim, daemon = divided(node, ["3,2"], model="h100", driver=driver)
    job = Job(daemon, sim, "video", engine + "=80,mem=1G,for=4s", gpus=uuids(sim, 0)[1]).finish()
    check_near(job["video_seconds"], true_video(sim, "video"), 0.5, engine)
    assert job["busy_seconds"] == 0
