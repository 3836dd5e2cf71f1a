"""One job in detail, on a node and on a hub: its series, its zoom, and its page in Chromium."""

import contextlib
import csv
import datetime
import json
import re
import types
import urllib.parse

import pytest

from harness import Job, run
from hub_rig import Site
from page_rig import PHONE, QUICK, fetch
from simnode import BUILD

pytestmark = pytest.mark.xdist_group("job-page")

COLUMNS = "time,node,gpu,utilization,memory_bytes,power_watts,power_limit_watts,cpu_cores"
GPU = "#timelines .timeline:first-child "


@pytest.fixture(scope="module")
def scene(module_folder):
    """The node =n1 has a made-up day, with one long job. Job 7 has run there alone, and then on
    both nodes, where it left n2's GPU unused and unmetered."""
    with contextlib.closing(Site(module_folder)) as site:
        sim, first = site.node(1, QUICK + "[privacy]\nprivate = no\n", start=False, name="=n1")
        first.state.mkdir(0o700)
        run([BUILD / "bench" / "bench-history", first.ledger, 1, 1, "1m", sim.uuid(0)], check=True)
        first.start().ready()
        long_job = first.json("jobs")["jobs"][0]
        other_sim, second = site.node(1, QUICK)
        hub = site.hub(config=QUICK)
        first.begin("7", "0", more=["--name", "earlier"])
        first.end("7")
        other_sim.set(0, fail="TotalEnergyConsumption:3,PowerUsage:3")
        job = Job(first, sim, "7", "util=90,mem=20G,for=forever")
        second.begin("7", "0")
        other_sim.set(0, xid=31)
        second.wait_for_job("7", lambda it: it["events"] and it["verdict"] == "never_used")
        first.wait_for_job("7", lambda it: (it["busy_seconds"] or 0) > 3)
        job.cancel()
        second.end("7")
        hub.wait_for_job("7", lambda it: it["final"] and len(it["gpus"]) == 2)
        hub.wait_for_job(long_job["id"])
        yield types.SimpleNamespace(node=first, hub=hub, long=long_job["id"],
                                    page=hub.url + "/#/job/")


def seconds(stamp):
    return datetime.datetime.strptime(stamp, "%Y-%m-%dT%H:%M:%S.%f%z").timestamp()


def test_a_series_is_by_the_minute_and_is_judged_as_its_job(scene):
    job, text = scene.node.job(scene.long), scene.node.cli("job", scene.long, "--csv").stdout
    rows = list(csv.DictReader(text.splitlines()))
    times = [seconds(row["time"]) for row in rows]
    assert text.startswith(COLUMNS + "\n") and rows[0]["node"] == "'=n1"
    assert (rows[0]["time"], rows[-1]["time"]) == (job["start"], job["end"])
    assert {b - a for a, b in zip(times[10:-10], times[11:])} == {60}
    assert {row["cpu_cores"] for row in rows[10:-10]} == {"3"}
    judged = json.loads(scene.node.cli("judge", "--json", "-", input=text).stdout)
    assert judged["verdict"] == job["verdict"]
    assert judged["busy_seconds"] == pytest.approx(job["busy_seconds"], abs=0.1)

    assert scene.hub.cli("job", scene.long, "--csv").stdout == text
    status, headers, body = fetch("{}/api/v1/jobs/{}?format=csv".format(scene.hub.url, scene.long))
    assert (status, headers.get_content_type(), body.decode()) == (200, "text/csv", text)

    text = scene.hub.cli("job", "7", "--csv").stdout
    assert "partly_used" in scene.hub.cli("judge", "-", input=text).stdout


def test_since_and_until_zoom_the_text_and_the_series(scene):
    start = int(seconds(scene.node.job(scene.long)["start"])) // 60 * 60 + 3600
    window = ["--since", start, "--until", start + 600]
    for server in scene.node, scene.hub:
        text = server.cli("job", scene.long, *window).stdout
        assert re.search(r"Zoomed to .*\n  GPU 0 +\|[.1-9#]{10}\|\n", text), text
        assert "  CPU    |4444444444|\n" in text and "A mark is 1m00s" in text
        assert len(server.cli("job", scene.long, "--csv", *window).stdout.splitlines()) == 12
    for words, cause in [(["--until", start - 7200], "did not run in that time: it began at"),
                         (["--since", "now", "--csv"], "did not run in that time: it ended at"),
                         (["--since", start, "--until", start], "are the same time"),
                         (["--csv", "--json"], "not both")]:
        done = scene.node.cli("job", scene.long, *words, check=False)
        assert done.returncode != 0 and cause in done.stderr and not done.stdout
    assert scene.hub.get("/api/v1/jobs/7?format=xml") == (
        400, {"error": "format: 'xml' is not json or csv"})


def test_the_page_names_nodes_capacities_and_what_is_partial(scene, browser):
    browser.open(scene.page + "7")
    assert re.search(r"Ran for \d+(m\d\d)?s, from \w+ \d+, 20\d\d, [\d:]{8} to .*[\d:]{8}, on ",
                     browser.text(".lead"))
    assert "GPU 0 on n2 " in browser.text("#events")
    assert re.search(r"20 GiB\sof 80 GiB", browser.text("[data-key='Peak memory']"))
    assert re.search(r"for only the \d+% of the time", browser.text("[data-key=Energy]"))
    marked = ["Unused GPUs: " in label for label in browser.each(".canvas", "it.ariaLabel")]
    assert marked[:2] == [False, True]

    text = scene.hub.cli("job", "7").stdout
    assert re.search(r"Ran for .* from 20[-\d: ]{17} to 20[-\d: ]{17}\n", text), text
    assert "GPU n2:0 " in text and "of the time that was metered" in text

    browser.find("#runs tbody a").click()
    browser.wait(lambda: browser.text("h1") == "Job 7 earlier", "the id's other run")
    assert re.search(r"1 other run.*the latest one", browser.settle().text(".lead"))


def shown(browser):
    """The times in the link, once the timelines show them."""
    options = urllib.parse.parse_qs(browser.driver.current_url.partition("?")[2])
    browser.wait(lambda: browser.texts("#timelines [aria-busy=false]") and (
        "whole job" in browser.text("#timelines h2")) != ("from" in options), "the timelines")
    return [datetime.datetime.strptime(options[name][0][:19] + "Z", "%Y-%m-%dT%H:%M:%S%z")
            .timestamp() for name in ("from", "to") if name in options]


def after(browser, action):
    link = browser.driver.current_url
    action()
    browser.wait(lambda: browser.driver.current_url != link, "the link to change")
    return shown(browser)


def drag(browser, first, last, touch=False):
    """Between those shares of the first chart's width."""
    browser.script("document.querySelector(arguments[0]).scrollIntoView({block: 'center'})", GPU)
    box = browser.box(GPU + ".u-over")
    for n, share in enumerate([first, (first + last) / 2, last, last]):
        point = {"x": box["left"] + share * box["width"], "y": box["top"] + 20}
        if touch:
            browser.driver.execute_cdp_cmd("Input.dispatchTouchEvent", {
                "type": ["touchStart", "touchMove", "touchMove", "touchEnd"][n],
                "touchPoints": [point] if n < 3 else []})
        else:
            browser.driver.execute_cdp_cmd("Input.dispatchMouseEvent", {
                "type": ["mousePressed", "mouseMoved", "mouseMoved", "mouseReleased"][n],
                "button": "left", "buttons": int(n < 3), "clickCount": 1, **point})


def test_dragging_zooms_into_a_link_with_a_way_back(scene, browser):
    job = scene.hub.job(scene.long)
    start, step = seconds(job["start"]), job["timeline_step_seconds"]
    length = step * len(job["cpu_cores_timeline"])
    browser.open(scene.page + scene.long)
    assert re.search(r"Cores in use 3 of 8\sHost memory 24 GiB", browser.text(".host .legend"))

    first, last = after(browser, lambda: drag(browser, 0.5, 0.25))
    assert first == pytest.approx(start + length / 4, abs=step + 1)
    assert last == pytest.approx(start + length / 2, abs=step + 1)
    heading = browser.text("#timelines h2")
    assert re.search(r"in steps of [4-7]m$", heading)
    assert shown(browser.open(browser.driver.current_url)) == [first, last]
    assert browser.text("#timelines h2") == heading
    assert len(fetch(browser.find(".zoom [download]").get_property("href"))[2].splitlines()) == \
        pytest.approx((last - first) / 60, abs=5)

    assert after(browser, browser.find(".zoom [data-key=later]").click)[0] > first
    assert after(browser, browser.driver.back) == [first, last]
    assert after(browser, browser.find(".zoom [data-key=whole]").click) == []

    browser.open(scene.page + scene.long + "?from=2001-01-01&to=2001-01-02")
    browser.wait(lambda: "did not run in that time" in browser.text("#timelines .notice"), "why")
    assert after(browser, browser.find(".zoom [data-key=whole]").click) == []


def test_the_keyboard_and_a_finger_zoom_too(scene, browser):
    job = scene.hub.job(scene.long)
    start, step = seconds(job["start"]), job["timeline_step_seconds"]
    browser.open(scene.page + scene.long).script(
        "document.querySelector(arguments[0]).focus()", GPU + ".canvas")
    browser.press("HOME", "ARROW_RIGHT")
    browser.press("ARROW_RIGHT", "ARROW_RIGHT", holding="SHIFT")
    assert browser.text(GPU + ".when").endswith(browser.texts(".host .when")[0])
    assert after(browser, lambda: browser.press("ENTER")) == pytest.approx(
        [start + step, start + 4 * step], abs=1)
    assert browser.texts(GPU + ".canvas:focus")

    browser.emulate(PHONE)
    browser.open(scene.page + scene.long)
    first, last = after(browser, lambda: drag(browser, 0.1, 0.6, touch=True))
    assert last - first == pytest.approx(job["elapsed_seconds"] / 2, abs=3 * step)
    inner = after(browser, browser.find(".zoom [data-key=in]").click)
    assert first < inner[0] < inner[1] < last
    assert max(browser.each("body *", "it.getBoundingClientRect().right")) <= PHONE[0]
