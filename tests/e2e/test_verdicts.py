"""Verdicts and advice, with thresholds of seconds. The one for idle CPUs is low, since a busy
machine gives a load less than it asks for."""

import json

from harness import BOB, Job

THRESHOLDS = """[verdict]
min_duration = 8s
min_busy = 500ms
efficient = 40%
abandoned_after = 10s
cycle_pause = 3s
stalled_after = 10s
cpu_idle_cores = 0.03
"""


def check_series(daemon, job_id, verdict):
    series = daemon.cli("job", job_id, "--csv").stdout
    judged = json.loads(daemon.cli("judge", "--json", "-", input=series).stdout)
    assert judged["verdict"] == verdict, series


def check(job, verdict, words):
    """It comes to have that verdict and advice as it runs, and keeps them when it ends."""
    def says(report):
        return report["verdict"] == verdict and words in report["advice"]

    assert job.daemon.wait_for_job(job.id, says)["state"] == "running"
    report = job.cancel()
    assert says(report), report
    assert words in " ".join(job.daemon.cli("job", job.id).stdout.split())
    check_series(job.daemon, job.id, verdict)


def test_every_verdict(node):
    sim, daemon = node(gpus=10, config=THRESHOLDS)
    daemon.ready()
    sim.set(gpu=9, mig=True)
    sim.set(gpu="0,5", floor=100)  # a queued kernel does not wait for its process to get a CPU
    cases = [
        ("efficient", "Nothing to change", ["util=95,mem=1G,for=forever"], {"gpus": 0}),
        ("low_use", "waited for files", ["util=20,mem=1G,for=forever"], {"gpus": 1}),
        ("never_used", "CPUs were idle too", ["mem=1G,for=forever"], {"gpus": 2}),
        ("partly_used", "GPU 4 did no work", ["util=95,mem=1G,for=forever"],
         {"gpus": "3,4", "on": 3}),
        ("unknown", "no utilization", ["util=95,mem=1G,for=forever"], {"gpus": 9}),
        ("stalled", "spinning", ["util=100,watts=70,mem=1G,for=forever"], {"gpus": 5}),
        ("abandoned", "both idle", ["util=95,mem=1G,for=5s", "mem=1G,for=forever"], {"gpus": 7}),
        ("cycling", "phases alternate",
         ["util=95,cpu=0.15,mem=1G,for=3s", "cpu=0.15,mem=1G,for=5s"],
         {"gpus": 6, "repeat": "forever"}),
    ]
    jobs = [Job(daemon, sim, verdict, *phases, **options) for verdict, _, phases, options in cases]
    brief = Job(daemon, sim, "brief", "util=95,mem=1G,for=1s", gpus=8).finish()
    assert brief["verdict"] == "too_short" and "too short" in brief["advice"]
    check_series(daemon, "brief", "too_short")
    for job, (verdict, words, _, _) in zip(jobs, cases):
        if verdict == "cycling":
            # A moment's work at a job's very end is no phase, so let its third one end.
            daemon.wait_for_job(job.id, lambda report: report["allocated_seconds"] > 20)
        check(job, verdict, words)


def test_advice_names_the_cause(node):
    sim, daemon = node(gpus=4, config=THRESHOLDS)
    daemon.ready()
    sim.set(gpu="1,3", floor=95)
    sim.set(gpu=3, throttle="thermal")
    shared = Job(daemon, sim, "shared", "util=20,mem=1G,for=forever", gpus=0)
    Job(daemon, sim, "other", "util=60,mem=1G,for=forever", gpus=0, user=BOB)
    lagging = Job(daemon, sim, "lagging", "util=20,mem=1G,for=forever", gpus="1,2")
    hot = Job(daemon, sim, "hot", "util=95,mem=1G,for=forever", gpus=3)

    check(shared, "low_use", "waited its turn")
    check(lagging, "efficient", "GPU 2 lags")
    check(hot, "efficient", "throttled (too hot)")


def test_advice_about_busy_cpus(node):
    """No load is sure of a whole core here, so the jobs are given a past in which they had one."""
    sim, daemon = node(gpus=3, config=THRESHOLDS)
    daemon.ready()
    cases = [("bound", 20, 1, "low_use", "Ask for more cores"),
             ("serial", 20, 8, "low_use", "one thread probably limits it"),
             ("misplaced", 0, 1, "never_used", "CPU partition")]
    jobs = [Job(daemon, sim, name, "util={},mem=1G,for=forever".format(util), gpus=index,
                more=["--cpus", cpus]) for index, (name, util, cpus, _, _) in enumerate(cases)]
    daemon.stop()
    daemon.edit_ledger("UPDATE jobs SET cpu_us = 1000000000, cpu_measured_us = 1000000000")
    daemon.start()
    for job, (_, _, _, verdict, words) in zip(jobs, cases):
        check(job, verdict, words)
