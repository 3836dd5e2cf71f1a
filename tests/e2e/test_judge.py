"""`gputally judge`, on made-up series. It needs no daemon."""

import json
import os
import subprocess
import time

import pytest
from harness import BIN

START = 1773480600  # 2026-03-14T09:30:00Z
OWN = "time,node,gpu,utilization,memory_bytes,power_watts,power_limit_watts,cpu_cores"
TOOL = "power.draw [W], timestamp, utilization.gpu [%], index, memory.used [MiB], power.limit [W]"


def judge(text, *options, zone="UTC"):
    return subprocess.run([str(BIN / "gputally"), "--config", os.devnull, "judge", *options, "-"],
                          input=text, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          encoding="utf-8", env={"TZ": zone}, check=False)


def report(text, *options, **more):
    done = judge(text, "--json", *options, **more)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def kinds(job):
    return [finding["kind"] for finding in job["findings"]]


def stamp(minute, form="%Y-%m-%dT%H:%M:%SZ"):
    return time.strftime(form, time.gmtime(START + 60 * minute))


def own(uses, node="n1", gpu=0):
    return "".join("{},{},{},{},,,,1.1\n".format(stamp(i + 1), node, gpu, use)
                   for i, use in enumerate(uses))


def tool_stamp(minute):
    return stamp(minute, "%Y/%m/%d %H:%M:%S")


def tool(minutes=90):
    """Two GPUs work for an hour, and then hang."""
    return "".join("{}.25 W, {}.00{}, 100 %, {}, [N/A], 300.00 W\n".format(
        280 if i < 60 else 118, tool_stamp(i + 1), gpu, gpu)
        for i in range(minutes) for gpu in (0, 1))


def test_a_series_on_two_nodes_in_any_order():
    rows = own([0] * 180 + [0.9] * 60) + own([0] * 240, "n2")
    job = report(OWN + "\n" + rows)
    assert job["verdict"] == "partly_used" and kinds(job) == ["unused_gpus", "idle_start"]
    assert [finding["gpu_seconds"] for finding in job["findings"]] == [4 * 3600, 3 * 3600]
    assert job["busy_seconds"] == 54 * 60 and job["cpu_cores_used"] == pytest.approx(2.2)
    assert job["peak_memory_bytes"] is None and job["energy_joules"] is None
    assert report(OWN + "\n" + "".join(sorted(rows.splitlines(True)))) == job
    assert report(OWN.title().replace("_", " ") + "\n" + rows.replace(",0,0", ",0.0,0")) == job


def test_the_text_fits_a_screen_and_agrees_with_its_verdict():
    text = judge(OWN + "\n" + own([0.595] * 60)).stdout
    assert "low_use" in text and "59%" in text and "60%" not in text
    text = judge(OWN + "\n" + own([0] * 60 + [0.3, 0.4] * 60 + [0] * 90)).stdout
    assert "3. idle_start, 1h00m of GPU time" in text
    assert sum(len(line) // 80 + 1 for line in text.splitlines()) <= 24


def test_a_log_from_the_tool_in_its_forms():
    log = TOOL + "\n" + tool()
    job = report(log)
    assert job["verdict"] == "stalled" and len(job["gpus"]) == 2
    assert job["findings"][0]["gpu_seconds"] == pytest.approx(3600, abs=1)
    for same in (log.replace(" W", "").replace(" %", ""), log.replace("\n", "\r\n"),
                 log.replace("W\n", "W\n" + TOOL + "\n"), log + "118.25 W, 2026/03/1",
                 log.replace(", ", ";").replace(".25", ",25"), "\ufeffOur log\n\n" + log,
                 log.replace("W\n", "W\n280.25 W, 2026/0" + TOOL + "\n", 1),
                 log.replace("index", "fan.speed [%]")):
        assert report(same) == job
    assert report(tool(), "--columns", TOOL) == job


@pytest.mark.parametrize("uses, found", [([100, 100, 0, 100, 100, 100, 0, 0, 100, 100], []),
                                         ([100] * 14 + [0] * 6, ["bursts"])])
def test_a_few_idle_readings_are_no_pause(uses, found):
    job = report("timestamp, utilization.gpu [%]\n" + "".join(
        "{}, {} %\n".format(tool_stamp(i), use) for i, use in enumerate(uses * 20)))
    assert job["verdict"] == "efficient" and kinds(job) == found


def test_many_gpus_that_did_the_same_share_a_line():
    uses = [90, 93, 88, 40, 90, 91, 0, 0]
    text = judge("timestamp, index, utilization.gpu [%], memory.used, memory.total\n" + "".join(
        "{}, {}, {}, 500, 1000\n".format(tool_stamp(i), gpu, use)
        for i in range(60) for gpu, use in enumerate(uses))).stdout
    assert [line[:13] for line in text.splitlines() if line.endswith("|")] == [
        "  GPU 0-2 |99", "  GPU 3   |44", "  GPU 4-5 |99", "  GPU 6-7 |..", "  Mem max |55"]


def test_missed_readings_are_unknown_and_video_is_work():
    head = "timestamp, utilization.gpu [%], utilization.encoder [%]\n"
    rows = ["{}, 1 %, 90 %\n".format(tool_stamp(i)) for i in range(100)]
    job = report(head + "".join(rows))
    assert job["verdict"] == "efficient" and job["video_seconds"] == 90 * 60
    job = report(head + "".join(rows[:20] + rows[70:]))
    assert job["verdict"] == "unknown" and job["coverage"] == 0.5


@pytest.mark.parametrize("zone", ["UTC", "CET-1CEST,M3.5.0,M10.5.0/3"])
def test_a_log_through_the_end_of_summer_time(zone):
    rows = "".join("2026/10/25 0{}:{:02}:00.000, 90 %\n".format(hour, minute)
                   for hour in (1, 2, 2, 3) for minute in range(60))
    job = report("timestamp, utilization.gpu [%]\n" + rows, zone=zone)
    assert job["allocated_seconds"] == 4 * 3600 and job["coverage"] == 1


@pytest.mark.parametrize("text, cause", [
    ("", "it is empty"),
    (OWN + "\n", "no rows"),
    (tool(2), "no header"),
    ("index, utilization.gpu [%]\n0, 5 %\n", "no column of time"),
    ("timestamp, utilization.memory [%]\n", "no column of GPU utilization"),
    (TOOL + "\n" + tool(2).replace("100 %", "[N/A]"), "none of its rows gives a utilization"),
    (OWN + "\n" + own([0.5, 45]), "line 3: utilization is '45', which is not"),
    (OWN + "\n" + own([0.5, 0.5]) + own([0.5]), "line 4 is earlier"),
    (OWN + "\n03/04/2026 09:30,n1,0,0.5,,,,\n", "line 2: '03/04/2026 09:30' is not a time"),
    (OWN + "\n" + "".join(own([0.5], gpu=gpu) for gpu in range(1025)), "more than 1024 GPUs"),
    ("x" * 20000, "longer than 16383 bytes"),
], ids=lambda value: value[:20])
def test_refusals_name_their_cause(text, cause):
    done = judge(text)
    assert done.returncode == 1 and cause in done.stderr and not done.stdout


def test_memory_does_not_grow_with_the_file():
    def peak(rows):
        """Its highest RSS in KiB, read while it still waits for the end of its input."""
        with subprocess.Popen([str(BIN / "gputally"), "--config", os.devnull, "judge", "-"],
                              stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, encoding="utf-8",
                              env={"ASAN_OPTIONS": "quarantine_size_mb=0"}) as process:
            process.stdin.write(OWN + "\n" + own([0.9, 0, 0.4, 0] * (rows // 4)))
            process.stdin.flush()
            with open("/proc/{}/status".format(process.pid), encoding="utf-8") as status:
                kib = int(status.read().split("VmHWM:")[1].split()[0])
        assert process.returncode == 0
        return kib

    assert peak(200000) < peak(10000) + 1024
