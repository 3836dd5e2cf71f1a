"""/metrics on a node and on a hub, and the shipped alert rules."""

import re
import shutil
import time
from pathlib import Path

import pytest

import parts
import wire
from harness import ALICE, Job, run, wait_for
from scraping import fetch, lint, need, samples

pytestmark = pytest.mark.xdist_group("metrics")

COUNTERS = {
    "gpu_busy_seconds_total": "busy_seconds", "gpu_job_busy_seconds_total": "job_busy_seconds",
    "gpu_allocated_seconds_total": "held_seconds", "gpu_energy_joules_total": "energy_joules",
    "gpu_covered_seconds_total": "covered_seconds", "gpu_gap_seconds_total": "gap_seconds"}


def counters(daemon):
    text = fetch(daemon.socket)
    return {name: samples(text, name, gpu="0")[0] for name in COUNTERS}


def check_against_books(daemon):
    """A drain may come between two requests, so they are made until none has."""
    def at_one_moment():
        before, books = counters(daemon), daemon.books(0)
        return before == counters(daemon) and (before, books)
    shown, books = wait_for(at_one_moment)
    for name, field in COUNTERS.items():
        assert shown[name] == pytest.approx(books[field], abs=1e-6), name
    return shown


def test_counters_equal_the_books_and_lose_nothing_between_scrapes_or_in_a_crash(node):
    sim, daemon = node(1)
    daemon.ready()
    Job(daemon, sim, "1", "util=100,for=1s").finish()
    first = check_against_books(daemon)
    assert first["gpu_busy_seconds_total"] > 0.5 and first["gpu_energy_joules_total"] > 0

    Job(daemon, sim, "2", "util=100,for=1s").finish()
    daemon.kill()
    daemon.start().ready()
    assert check_against_books(daemon)["gpu_busy_seconds_total"] > first["gpu_busy_seconds_total"]


def test_an_end_that_is_learnt_late_lowers_the_books_and_no_counter(node):
    _, daemon = node(1)
    daemon.ready()
    began = time.monotonic()
    daemon.begin("1", "0")
    end = wire.event("end", "1")
    most = time.monotonic() - began
    name = "gpu_allocated_seconds_total"
    wait_for(lambda: samples(fetch(daemon.socket), name)[0] > most + 1, "the hold to be booked")
    high = counters(daemon)[name]
    assert wire.request(daemon.socket, "/api/v1/end", end)[0] == 200
    assert daemon.books(0)["held_seconds"] < high - 0.5
    high = max(high, counters(daemon)[name])
    daemon.kill()
    assert counters(daemon.start().ready())[name] == high


def test_the_hubs_counters_hold_across_its_restart_and_a_nodes_outage_and_wipe(site):
    sim, daemon = site.node(1)
    hub = site.hub().ready()
    seen, name = [0], "gpu_busy_seconds_total"

    def scrape():
        seen.extend(samples(fetch(hub.socket), name))
        assert seen == sorted(seen)
        return seen[-1]

    def work(job_id):
        return Job(daemon, sim, job_id, "util=100,for=700ms").finish()["busy_seconds"]

    def wait_for_sum(total):
        wait_for(lambda: abs(scrape() - total) < 0.2, "the counter to reach the jobs' sum")

    total = work("1")
    wait_for_sum(total)
    hub.kill()
    total += work("2")
    hub.start()
    wait_for_sum(total)
    daemon.crash()
    hub.wait_for_node(daemon, "stale")
    assert samples(fetch(hub.socket), name)[0] >= seen[-1]
    shutil.rmtree(str(daemon.state))
    daemon.start().ready()
    wait_for_sum(total + work("3"))


def test_unknown_is_absent_and_users_text_stays_text_and_off_the_devices(node):
    sim, daemon = node(2, start=False, listen="127.0.0.1:0")
    sim.set(gpu=1, lost=True)
    daemon.start().wait_for_state(0, "free")
    hostile = '=a"} 1 \\ <b>{x="y'
    begin = wire.event("begin", hostile, gpus="0", gpus_known=True, user='o"brien\\')
    assert wire.request(daemon.socket, "/api/v1/begin", begin)[0] == 200
    daemon.wait_for_state(1, "failed")
    text = fetch(wire.tcp_address(daemon))
    lint(text)
    assert samples(text, "job_holds", job_id='=a\\"} 1 \\\\ <b>{x=\\"y',
                   user='o\\"brien\\\\', gpu="0") == [1]
    assert not re.search(r"^gputally_gpu_.*(job_id|user)=", text, re.MULTILINE)
    assert samples(text, "gpu_state", gpu="1", state="failed") == [1]
    for name in "gpu_utilization_ratio", "gpu_memory_used_bytes", "gpu_busy_seconds_total":
        assert samples(text, name, gpu="1") == []
    assert samples(text, "gpu_memory_used_bytes", gpu="0")[0] > 0
    assert sum(samples(text, "driver_calls_total")) > 0
    assert samples(text, "cpu_seconds_total", process="daemon")[0] > 0
    documented = (parts.REPO / "docs/admins/metrics.md").read_text()
    assert [name for name in re.findall(r"# TYPE gputally_(\w+)", text)
            if "`{}`".format(name) not in documented] == []


@pytest.mark.parametrize("config, named", [
    ("", False), ("[privacy]\njob_metrics = yes\n", True),
    ("[privacy]\njob_metrics = yes\nprivate = yes\n", False)])
def test_another_machine_gets_only_metrics_and_users_only_if_the_site_says(node, config, named):
    """The daemon and its caller have a network of their own, with an address besides loopback."""
    if run(["unshare", "--net", "true"]).returncode != 0:
        parts.missing("the right to make a network namespace")
    _, daemon = node(1, config, start=False, listen="0.0.0.0:9840")
    daemon.argv[:0] = ["unshare", "--net", "sh", "-ec",
                       'ip link set lo up; ip address add 192.0.2.1 dev lo; exec "$@"', "sh"]
    daemon.start().ready().begin("1", "0")

    def get(target):
        return run(["nsenter", "--net", "--target", daemon.process.pid, "bash", "-c",
                    "exec 3<>/dev/tcp/192.0.2.1/9840; cat >&3; cat <&3"],
                   input="GET {} HTTP/1.0\n\n".format(target)).stdout

    text = get("/metrics")
    assert "gputally_gpu_state{" in text
    assert ('user="{}"'.format(ALICE) in text, 'job_id="1"' in text) == (named, named)
    for target in "/api/v1/status", "/api/v1/summary", "/api/v1/jobs", "/":
        assert get(target).split()[1] == "403"


def test_each_alert_fires_when_it_should_and_not_otherwise():
    tests = Path(__file__).with_name("gputally.rules.test.yml")
    done = run([need("promtool"), "test", "rules", tests])
    assert done.returncode == 0, done.stdout + done.stderr
    rules = (parts.REPO / "packaging/prometheus/gputally.rules.yml").read_text()
    for alert in re.findall(r"alert: (\w+)", rules):
        assert 'alertname="{}"'.format(alert) in tests.read_text()
