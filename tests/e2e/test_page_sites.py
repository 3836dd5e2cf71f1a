"""The web page as things change, on a hub, and behind a proxy."""

import base64
import json
import re

import pytest

from harness import ALICE, BOB, Daemon, wait_for
from hub_rig import free_port
from nginx_rig import PASSWORD, Nginx, printed
from page_rig import ODD_ID, QUICK, fetch, url
from simnode import SimNode

pytestmark = pytest.mark.xdist_group("page-sites")


def test_a_page_left_open_follows_the_node_and_keeps_its_place(node, browser):
    sim, daemon = node(config=QUICK, listen="127.0.0.1:0")
    address = url(daemon.ready())
    browser.emulate((800, 400))
    browser.open(address)
    assert browser.text("h1") == "No held GPU is known to be idle. Nobody waits for a lease."
    assert browser.texts("#ranking .empty, #history .empty") == [
        "Nobody held a GPU in the last 24 hours.", "No GPU was held in the last 24 hours."]

    browser.script("document.querySelector('.grid').focus()")
    browser.press("END")
    top = browser.script("return document.querySelector('.grid').getBoundingClientRect().top")
    daemon.begin("1", "1")
    browser.wait(lambda: browser.tiles() == ["free", "idle"], "the tile to turn idle")
    assert browser.texts(".grid:focus [aria-selected] small")[0] == "GPU 1"
    assert abs(browser.each(".grid", "it.getBoundingClientRect().top")[0] - top) < 2

    daemon.stop()
    browser.wait(lambda: "does not answer" in browser.text("#outage"), "the outage")
    assert browser.tiles() == ["free", "idle"] and browser.texts("main.outdated")
    daemon.argv[daemon.argv.index("--listen") + 1] = address.split("/")[2]
    daemon.start()
    browser.wait(lambda: not browser.text("#outage"), "the outage to pass")


def test_a_link_takes_any_period_and_a_wrong_one_is_not_replaced(node, browser):
    address = url(node(listen="127.0.0.1:0")[1].ready())
    for since, said in [("3mo", "Nobody held a GPU in the last 3mo."),
                        ("today", "in the time since today."), ("3M", "3mo for months")]:
        browser.open(address + "#/?since=" + since)
        browser.wait(lambda: said in browser.text("#ranking"), said)


def test_a_link_names_one_run_of_an_id_that_repeats(node, browser):
    sim, daemon = node(listen="127.0.0.1:0")
    daemon.ready().begin("5", "0", more=["--name", "first"])
    browser.open(url(daemon)).find(".tile").click()
    link = wait_for(lambda: "key=" in browser.driver.current_url and browser.driver.current_url)
    daemon.end("5")
    daemon.begin("5", "0", more=["--name", "second"])
    assert browser.open(link).text("h1") == "Job 5 first"
    assert browser.open(url(daemon) + "#/job/5").text("h1") == "Job 5 second"


def test_a_hub_shows_one_job_on_two_nodes_and_a_stale_node_as_stale(site, browser):
    nodes = [site.node(config=QUICK)[1] for _ in range(2)]
    for daemon in nodes:
        daemon.ready().begin("9", "0", user=BOB, more=["--cluster", "c"])
    absent = "127.0.0.1:{}".format(free_port())
    site.node(init_error="driver_not_loaded")
    hub = site.hub(site.nodes + [absent],
                   config=QUICK + "[prices]\ngpu_hour = 3600\ncurrency = EUR\n")
    hub.wait_for_job("9", lambda job: len(job["gpus"]) == 2 and job["verdict"] == "never_used")
    wait_for(lambda: hub.get("/api/v1/summary")[1]["gpus"]["idle"] == 2, "both to be idle")
    wait_for(lambda: hub.wait_for_node(site.nodes[2])["problem"], "the driver's problem")
    browser.open(url(hub))
    assert browser.text("h1").startswith(BOB + " has held 2 GPUs idle for up to ")
    assert browser.ranking() == [BOB] and "EUR" in browser.text("#ranking tbody")
    assert browser.text("#stale summary") == "1 stale node: " + absent
    assert browser.text("#troubled summary") == "1 troubled node: n3"

    nodes[1].kill()
    browser.wait(lambda: browser.tiles() == ["idle", "free", "stale", "stale"], "stale tiles")
    browser.wait(lambda: "2 stale nodes" in browser.text("#stale"), "the notice")
    assert browser.text("h1").startswith(BOB + " has held 1 GPU idle for ")
    browser.find(".tile.stale").click()
    browser.wait(lambda: browser.texts(".timeline h3 bdi") == ["n1 GPU 0", "n2 GPU 0"], "the job")
    assert "does not answer" in browser.text("main .notice")


def test_behind_the_manuals_proxy_a_visitor_sees_only_their_own(site, folder, browser):
    sim, daemon = site.node(config=QUICK)
    hub = site.hub(config=QUICK + printed("ini"))
    daemon.ready().begin(ODD_ID, "0", user=BOB)
    for task, user in ("12.0", BOB), ("12.1", ALICE), ("13.0", ALICE):
        daemon.begin(task, "1", user=user)
        daemon.cli("end", "--id", task, "--quiet")
    daemon.begin("hers", "1", user=ALICE)
    hub.wait_for_job("hers", lambda job: job["verdict"] == "never_used")
    wait_for(lambda: hub.get("/api/v1/summary")[1]["gpus"]["idle"] == 2, "both to be idle")
    with Nginx(folder, hub.socket, [BOB]) as nginx:
        assert fetch(nginx.url())[0] == 401
        login = "Basic " + base64.b64encode("{}:{}".format(BOB, PASSWORD).encode()).decode()
        claim = fetch(nginx.url() + "api/v1/summary", Authorization=login,
                      **{"X-Remote-User": ALICE})
        assert json.loads(claim[2].decode())["viewer"] == {"user": BOB, "admin": False}
        tag = fetch(nginx.url(), Authorization=login, **{"Accept-Encoding": "gzip"})[1]["ETag"]
        assert fetch(nginx.url(), Authorization=login, **{"If-None-Match": tag})[0] == 304

        # As after the browser's own prompt, it remembers the login for the plain address.
        browser.driver.get(nginx.url().replace("//", "//{}:{}@".format(BOB, PASSWORD)) + "icon.svg")
        browser.open(nginx.url())
        assert re.match(BOB + r" has held 1 GPU idle for \w+, and others hold 1\.",
                        browser.text("h1"))
        assert "Private. You are " + BOB in browser.text("main")
        assert browser.ranking() == [BOB] and browser.tiles() == ["idle", "idle"]
        assert ALICE not in browser.driver.page_source and "hers" not in browser.text("#gpus")

        browser.find(".tile").click()
        browser.wait(lambda: browser.text(".verdict b") == "Never used", "their own job")
        for link, words in [("#/job/hers", "Not available"), ("#/search/hers", "Only your own"),
                            ("#/user/" + ALICE, "are private"), ("#/search/" + ALICE, "Only your"),
                            ("#/array/13", "Not available"), ("#/search/13", "Only your own")]:
            browser.script("location.hash = arguments[0]", link)
            browser.wait(lambda: words in browser.text("main"), link)
            assert browser.texts(".figure") == []
        assert browser.go("#/array/12").texts("#jobs tbody th a") == ["Job 12.0"]
        assert ALICE not in browser.driver.page_source
        assert browser.go("#/reports?from=2020-01-01").texts("#rows tbody th") == [BOB, "Total"]
        assert "is private" in browser.go("#/reports?user=" + ALICE).text("main")
        assert "hers" not in browser.go("#/node/n1").text("main")

    assert browser.open(url(hub)).text("h1") == "This site is private."


def test_a_hub_with_no_nodes_and_one_behind_an_unknown_proxy_say_what_to_set(site, browser):
    address = url(site.hub(nodes=[]))
    assert browser.open(address).text("h1") == "This hub has no nodes."
    assert browser.text("main pre").startswith("[hub]\nnodes = ")

    command = browser.driver.execute_cdp_cmd
    command("Network.enable", {})
    command("Network.setExtraHTTPHeaders", {"headers": {"X-Forwarded-For": "192.0.2.7"}})
    try:
        text = browser.open(address).text("main")
    finally:
        command("Network.setExtraHTTPHeaders", {"headers": {}})
    assert all(words in text for words in ("site's login", "public = yes", "proxy_user")), text


def test_a_node_with_no_driver_says_so(folder, browser):
    with SimNode(folder, init_error="driver_not_loaded") as sim:
        daemon = Daemon(folder, sim.env, listen="127.0.0.1:0").start()
        try:
            problem = wait_for(lambda: daemon.json("status")["driver_problem"])
            browser.open(url(daemon))
        finally:
            daemon.stop()
    assert browser.text("h1").startswith("No GPU has been seen yet.")
    assert problem in browser.text("main .notice")
    assert browser.texts(".figure b")[:3] == ["–"] * 3
