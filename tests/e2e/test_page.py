"""The web page of one node with some of everything, in Chromium."""

import contextlib
import http.server
import json
import re
import threading
import types

import pytest

from harness import BOB, Daemon, Job
from lessees import Lessees
from page_rig import MARKUP, ODD_ID, PHONE, QUICK, fetch, url
from parts import REPO
from simnode import SimNode

pytestmark = pytest.mark.xdist_group("page")


@pytest.fixture(scope="module")
def scene(module_folder):
    """GPUs 0 to 2 are held idle, 3 works, 4 gives no utilization, 5 is free, 6 is lost, and 7
    has an outsider at work."""
    with SimNode(module_folder, 8) as sim:
        sim.set(4, fail="Samples:not_supported,UtilizationRates:not_supported,"
                        "ProcessUtilization:not_supported")
        daemon = Daemon(module_folder, sim.env, QUICK, listen="127.0.0.1:0").start()
        lessees = Lessees(sim, daemon)
        try:
            daemon.wait_for_state(6, "free")
            sim.set(6, lost=True)
            Job(daemon, sim, ODD_ID, "mem=20G,for=forever", gpus="0,1,2", user=BOB,
                more=["--name", MARKUP])
            Job(daemon, sim, "11", "util=90,mem=8G,for=forever", gpus="3")
            Job(daemon, sim, "12", "util=50,mem=1G,for=forever", gpus="4", user="bin")
            sim.load("util=40,mem=1G,for=forever", gpu=7)
            lessees.queue("--gpus", "4")
            daemon.wait_for_state(6, "failed")
            daemon.wait_for_state(7, "outsider")
            daemon.wait_for_job(ODD_ID, lambda job: job["verdict"] == "never_used")
            daemon.wait_for_job("11", lambda job: job["verdict"] == "efficient")
            yield types.SimpleNamespace(url=url(daemon), daemon=daemon)
        finally:
            lessees.close()
            daemon.stop()


def test_the_daemon_serves_each_file_with_a_policy_and_a_validator(scene):
    web = REPO / "web"
    files = [path for path in web.rglob("*") if path.suffix in (".html", ".css", ".js", ".svg")]
    tags = set()
    for path in files:
        address = scene.url + str(path.relative_to(web))
        status, headers, body = fetch(address)
        assert (status, body) == (200, path.read_bytes()), path
        assert "default-src 'none'" in headers["Content-Security-Policy"]
        assert "unsafe" not in headers["Content-Security-Policy"]
        assert fetch(address, **{"If-None-Match": '"x", W/' + headers["ETag"]})[::2] == (304, b"")
        assert fetch(address, **{"If-None-Match": '"0123456789abcdef"'})[0] == 200
        tags.add(headers["ETag"])
    assert len(tags) == len(files) > 10
    assert b"Leon Sorokin" in fetch(scene.url + "vendor/uplot/LICENSE")[2]
    assert fetch(scene.url, b"{}")[0] == 405
    assert fetch(scene.url + "tsconfig.json")[0] == 404


def test_the_overview_says_who_wastes_and_who_waits(scene, browser):
    browser.open(scene.url)
    assert re.fullmatch(BOB + r" has held 3 GPUs idle for up to \w+\. \w+ waits for 4 GPUs\.",
                        browser.text("h1"))
    assert browser.ranking()[0] == BOB and len(browser.waiting()) == 1
    assert browser.tiles() == ["idle"] * 3 + ["busy", "unknown", "free", "failed", "busy"]
    assert "Outsider stay-" in browser.text(".tile.outsider")
    assert re.search(r"Used \d.*Wasted \d.*use unknown \d", browser.text("#history .legend"), re.S)

    # With no colour, each kind still has a sign or a word of its own.
    signs = browser.each(".tile", "getComputedStyle(it, '::before').content")
    assert len({signs[0], signs[3], signs[4], signs[6]}) == 4
    assert [text.split()[0] for text in browser.texts(".tile b")][4:7] == ["Use", "Free", "Failed"]
    # The user whose GPU gives no utilization has neither wasted nothing nor used nothing.
    assert browser.texts("#ranking [data-key=bin] td")[:3] == ["–", "", "–"]

    loaded = browser.script("return performance.getEntriesByType('resource').map((it) => it.name)")
    assert loaded and all(name.startswith(scene.url) for name in loaded)


def test_links_lead_to_the_user_and_the_job_and_text_stays_text(scene, browser):
    browser.open(scene.url).find("#ranking a").click()
    browser.wait(lambda: browser.text("h1") == BOB, "the user's page")
    browser.settle()
    assert browser.tiles() == ["idle"] * 3
    assert browser.texts(".job > h3") == ["Job {} {}".format(ODD_ID, MARKUP)]
    assert len(browser.texts(".job canvas")) == 3
    advice = scene.daemon.job(ODD_ID)["advice"]
    assert advice[:10] in browser.text(".job .verdict")

    browser.find(".job h3 a").click()
    browser.wait(lambda: browser.texts("#advice"), "the job's page")
    browser.open(browser.driver.current_url)
    assert browser.text("h1") == "Job {} {}".format(ODD_ID, MARKUP)
    assert browser.driver.title == "Job {} · gputally".format(ODD_ID)
    assert browser.texts("main img, h1 b, h1 i") == []
    assert browser.text(".verdict b") == "Never used"
    assert browser.texts(".findings b")[0] == "Unused GPUs"
    assert advice[:10] in browser.text(".findings p")
    assert len(browser.texts("#timelines .timeline:not(.host) .legend")) == 3
    assert re.search(r"Utilization 0%\sMemory 20 GiB of 80 GiB\sPower \d+ W",
                     browser.text(".legend"))


def test_unknown_use_is_a_gap_and_not_zero(scene, browser):
    browser.open(scene.url + "#/job/12")
    assert browser.texts(".figure b")[:2] == ["–", "–"]
    assert re.match(r"Utilization –\s.*Gap", browser.text("#timelines .legend"), re.S)


def test_the_keyboard_reaches_a_job_and_reads_its_timeline(scene, browser):
    browser.open(scene.url)
    for _ in range(30):
        browser.press("TAB")
        if browser.texts(".grid:focus"):
            break
    assert browser.text(".detail b") == "n1 GPU 0"
    browser.press("ARROW_DOWN")
    assert browser.text(".detail b") == "n1 GPU 4"
    browser.press("ARROW_LEFT", "ENTER")
    browser.wait(lambda: browser.texts("#timelines canvas"), "the job's page")
    assert browser.text("h1").strip() == "Job 11"

    browser.wait(lambda: browser.press("TAB") or browser.texts(".canvas:focus"), "a chart")
    browser.press("HOME", "ARROW_RIGHT", "END", "ARROW_LEFT", "ARROW_LEFT")
    assert re.search(r"Utilization (8|9|10)\d%.*\d\d:\d\d:\d\d$",
                     browser.texts("#timelines .legend")[0], re.S)


def test_themes_follow_the_system_until_the_reader_chooses(scene, browser):
    def dark():
        red = re.search(r"\d+", browser.each("body", "getComputedStyle(it).backgroundColor")[0])
        return int(red.group()) < 128

    browser.open(scene.url + "#/job/11")
    assert not dark()
    browser.emulate(theme="dark")
    browser.wait(dark, "the dark theme")
    browser.find("#theme").click()
    browser.open(scene.url + "#/job/11")
    assert not dark()
    browser.find("#theme").click()
    assert dark() and browser.script("return localStorage.length") == 0


def test_every_view_fits_a_phone(scene, browser):
    browser.open(scene.url)
    browser.emulate(PHONE)
    for link, sign in ("#/", "#history"), ("#/user/" + BOB, ".job"), ("#/job/11", "#timelines"):
        browser.script("location.hash = arguments[0]", link)
        browser.wait(lambda: browser.texts(sign + " canvas"), link)
        browser.wait(lambda: max(browser.each("body *", "it.getBoundingClientRect().right"))
                     <= PHONE[0], link + " to fit")


@contextlib.contextmanager
def repeated(address, times):
    """The address of a server that passes on a node's answers, with its GPUs on many nodes."""
    class Repeater(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = fetch(address + self.path[1:])
            if self.path == "/api/v1/status":
                gpus = json.loads(body.decode())["gpus"]
                body = json.dumps({"gpus": [dict(gpu, node="gpu{:03}".format(n))
                                            for n in range(times) for gpu in gpus]}).encode()
            self.send_response(status)
            self.send_header("Content-Type", headers["Content-Type"])
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *words):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Repeater) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield "http://127.0.0.1:{}/".format(server.server_port)
        server.shutdown()


def test_four_thousand_tiles_are_one_tab_stop_and_can_be_narrowed(scene, browser):
    with repeated(scene.url, 500) as address:
        tiles = browser.open(address).tiles()
        assert (len(tiles), tiles.count("idle")) == (4000, 1500)
        assert "A100" in browser.text(".grid .model")
        assert browser.each(".grid", "it.offsetHeight")[0] < 1200
        assert sum(browser.each("main *", "it.tabIndex >= 0")) < 30

        browser.find("#gpus [data-key=failed]").click()
        browser.wait(lambda: browser.texts("#gpus [aria-current]") == ["Failed 500"], "the filter")
        browser.script("document.querySelector('.grid').focus()")
        browser.press("END", "ARROW_LEFT")
        assert browser.text(".detail b") == "gpu498 GPU 6"

        browser.find("#gpus input").send_keys("GPU04")
        browser.wait(lambda: len(browser.tiles()) == 80, "ten nodes")
        assert browser.texts("#gpus input:focus") and "find=GPU04" in browser.driver.current_url
        assert browser.texts(".tile bdi")[0] == BOB
