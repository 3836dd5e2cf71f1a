"""The web page of a node with a past, whose days are not the browser's."""

import csv
import datetime
import io
import re
import types

import pytest

from harness import ALICE, BOB, Daemon, Job, run
from page_rig import LAPTOP, MARKUP, PHONE, QUICK, fetch, url
from simnode import BUILD, SimNode

pytestmark = pytest.mark.xdist_group("page-books")
ZONE, READERS_ZONE = "<+13>-13", "Pacific/Honolulu"
CONFIG = QUICK + "[privacy]\nprivate = no\n[prices]\ngpu_hour = 2\ncurrency = EUR\n"
# Most of the made-up jobs go to one user, and four of them become an array.
EDITS = ["UPDATE jobs SET user_name = 'carol', account = 'physics' WHERE key % 2 = 0",
         "UPDATE jobs SET account = '{}' WHERE key = 1".format(MARKUP.replace("'", "''")),
         "UPDATE jobs SET submit_us = start_us - key * 60000000",
         "UPDATE jobs SET alias = '900_' || (key / 2), array_id = '900' WHERE key IN (2, 4, 6, 8)"]


@pytest.fixture(scope="module")
def scene(module_folder):
    """GPUs 0 to 3 are H100s, and the rest T4s. BOB holds 0 and 1 idle, and 4 with ALICE, who works
    there. Her job has 5 as well, and leaves it idle. The id 7 has run twice."""
    with SimNode(module_folder, 8) as sim:
        for index in range(8):
            sim.set(index, model="h100" if index < 4 else "t4")
        daemon = Daemon(module_folder, dict(sim.env, TZ=ZONE), CONFIG, listen="127.0.0.1:0")
        daemon.state.mkdir(0o700)
        run([BUILD / "bench" / "bench-history", daemon.ledger, 1, 32, "1m", sim.uuid(0),
             sim.uuid(4)], env={"TZ": ZONE}, timeout=300, check=True)
        for edit in EDITS:
            daemon.edit_ledger(edit)
        try:
            daemon.start().ready()
            for name in "first", "second":
                daemon.begin("7", "2", more=["--name", name])
                daemon.end("7")
            Job(daemon, sim, "hers", "util=90,mem=1G,for=forever", gpus="4,5", on="4")
            daemon.begin("his", "0,1", user=BOB)
            daemon.begin("guest", "4", user=BOB)
            daemon.wait_for_job("guest", lambda job: (job["idle_for_seconds"] or 0) > 2)
            yield types.SimpleNamespace(url=url(daemon), daemon=daemon)
        finally:
            daemon.stop()


def test_the_worst_user_and_their_idle_time_are_on_the_first_screen(scene, browser):
    worst_first = [row["user"] for row in scene.daemon.json("report", "--by", "user")["rows"]]
    assert worst_first.index(BOB) > 6
    browser.open(scene.url)
    assert re.match(BOB + r" has held 3 GPUs idle for up to \d", browser.text("h1"))
    assert browser.ranking() == worst_first[:5] + [BOB]
    assert re.search(r"3 of 3\s+\d+[sm]", browser.text("#ranking tbody tr:last-child"))
    for size, part in (LAPTOP, "#ranking tbody"), (PHONE, "h1"):
        browser.emulate(size)
        assert browser.box(part)["bottom"] < size[1]


def test_a_filter_by_model_narrows_the_counts_and_tiles_name_their_model(scene, browser):
    browser.open(scene.url)
    assert re.search("n1 .*H100.*T4", browser.text(".node .name"))
    assert ["H100" in text for text in browser.texts(".tile")] == [True] * 4 + [False] * 4
    assert browser.text("#gpus [data-key=free]") == "Free 4"
    browser.find("#gpus input").send_keys("h100")
    browser.wait(lambda: browser.texts("#gpus .choice a")
                 == ["Found 4", "Held but idle 2", "Free 2"], "the counts of H100s")
    assert "2 with “h100”" in browser.text(".figure[data-key=Free]")


def test_a_search_finds_what_is_on_record_and_makes_up_nothing(scene, browser):
    browser.open(scene.url)
    for text, heading in [("hers", "Job hers"), ("carol", "carol"), ("n1", "Node n1"),
                          ("900", "Array 900 train.sbatch"),
                          ("run-99", "No job, array, user or node “run-99” is on record."),
                          (MARKUP, "No job, array, user or node “{}” is on record.".format(MARKUP)),
                          ("Carl", "No job, array, user or node “Carl” is on record.")]:
        browser.find("#search input").send_keys(text + "\n")
        browser.wait(lambda: browser.text("h1").strip() == heading, heading)
    assert browser.settle().text("#alike") == "Did you mean carol?"
    assert browser.texts(".figure") == []

    browser.go("#/user/carl")
    assert browser.text("h1") == "No GPU user “carl” is on record." and not browser.texts(".figure")
    browser.go("#/search/7")
    assert browser.texts("#runs tbody th")[:2] == ["Job 7 second", "Job 7 first"]
    assert browser.go("#/search/second").texts("#named tbody th") == ["Job 7 second"]


def test_lists_give_a_jobs_start_and_end_with_the_year(scene, browser):
    moment = r"\w{3} \d+, \d{4}, \d\d:\d\d"
    browser.open(scene.url + "#/node/n1")
    assert len(browser.tiles()) == 8
    rows = browser.texts("#jobs tbody tr")
    assert re.search(moment + r"\s+running$", rows[0])
    assert re.search(moment + r"\s+" + moment + "$", rows[-1])
    browser.go("#/user/carol")
    assert re.search(moment + r" to .*\d\d:\d\d", browser.texts(".job > p")[0])


def test_on_a_users_page_a_shared_tile_is_theirs(scene, browser):
    for user, kinds, tile, job in [(BOB, ["idle"] * 3, 3, "guest"),
                                   (ALICE, ["busy", "idle"], 1, "hers")]:
        browser.open(scene.url + "#/user/" + user)
        assert browser.tiles() == kinds
        browser.find(".tile:nth-child({})".format(tile)).click()
        browser.wait(lambda: browser.text("h1").strip() == "Job " + job, "their own job")


def test_a_users_figures_are_those_of_the_list_and_the_chart(scene, browser):
    browser.open(scene.url + "#/user/{}?jobs=idle".format(ALICE))
    assert browser.texts(".figure b")[0] == "1"
    assert browser.texts(".job > h3 a") == ["Job hers"]
    assert "1 of its 2 GPUs idle" in browser.texts(".job .flag")
    # Her figures grow by the second, and the report may be of a later moment than the chart.
    assert browser.texts(".figure b")[1:3] == browser.texts("#history .legend b")[1::-1]


def test_back_returns_to_the_same_place_and_a_new_list_shows_its_top(scene, browser):
    browser.emulate(LAPTOP)
    browser.open(scene.url + "#/user/carol?since=7d")
    browser.script("document.querySelectorAll('.job')[6].scrollIntoView()")
    place, first = browser.script("return scrollY"), browser.texts(".job > h3")[0]
    browser.find(".job:nth-of-type(7) h3 a").click()
    browser.wait(lambda: browser.texts("#advice"), "the job")
    assert place > 1000 and browser.script("return scrollY") == 0
    browser.driver.back()
    browser.wait(lambda: browser.texts(".job"), "the user's page")
    assert browser.settle().script("return scrollY") == place

    browser.find("#jobs [data-key=pages] a").click()
    browser.wait(lambda: browser.texts(".job > h3")[:1] not in ([], [first]), "earlier jobs")
    assert 0 <= browser.settle().box("#jobs")["top"] < 20


def long_date(day):
    return "{0:%b} {0.day}, {0.year}".format(datetime.datetime.strptime(day, "%Y-%m-%d"))


def shows(text, seconds):
    """Whether a sum of GPU time, such as "3.2 h", is those seconds as the page rounds them."""
    number, name = text.split()
    return abs(float(number) - seconds / {"h": 3600, "min": 60, "s": 1}[name]) <= 0.051


def carols_days(scene):
    """Her jobs have all ended, so these figures stand still."""
    return scene.daemon.json("report", "--by", "day", "--user", "carol")


def test_a_chart_of_days_has_the_servers_days(scene, browser):
    first = carols_days(scene)["rows"][0]
    browser.emulate(zone=READERS_ZONE)
    for link, card in [("#/user/carol?since=30d", "#history"),
                       ("#/reports?user=carol&from=" + first["day"], "#course")]:
        browser.open(scene.url + link)
        assert "days are the server's, UTC+13:00" in browser.text(card + " h2")
        browser.script("document.querySelector(arguments[0]).focus()", card + " .canvas")
        browser.press("END")
        for _ in range(2):
            if browser.text(card + " .when") != long_date(first["day"]):
                browser.press("ARROW_LEFT")
        assert browser.text(card + " .when") == long_date(first["day"])
        assert shows(browser.texts(card + " .legend b")[0], first["busy_seconds"])


def test_a_report_is_asked_for_on_the_page_and_its_link_gives_it_again(scene, browser):
    report = carols_days(scene)
    first, last = report["rows"][0]["day"], report["rows"][-1]["day"]
    browser.open(scene.url).find("#views a:last-child").click()
    browser.wait(lambda: browser.texts("#rows tbody"), "this month's report")
    browser.find("#question [value=last-week]").click()
    browser.wait(lambda: "period=last-week" in browser.driver.current_url, "another period")
    browser.go("#/reports?from={}&to={}".format(first, last))
    assert browser.each("#question select", "it.value") == [""]
    browser.find("#question [name=account]").send_keys("physics\n")
    browser.wait(lambda: browser.texts("#rows tbody th") == ["carol", "Total"], "one account")
    browser.driver.back()
    browser.wait(lambda: browser.each("[name=account]", "it.value") == [""], "the field to follow")
    browser.driver.forward()
    browser.wait(lambda: "physics" in browser.text("h1"), "that account again")
    browser.find("#rows [data-key=day] .also").click()
    browser.wait(lambda: "by=user,day" in browser.driver.current_url, "a second key")

    browser.open(browser.driver.current_url)
    assert browser.text("h1").endswith(long_date(last) + " account physics")
    assert browser.texts("#rows td.label")[:-1] == [long_date(row["day"]) for row in report["rows"]]
    assert browser.texts("#rows td:last-child") == [
        "{:,.2f}".format(row["cost"]) for row in report["rows"] + [report["total"]]]
    assert shows(browser.text("[data-key=Billed] b"), report["total"]["billed_seconds"])
    assert browser.text("[data-key=Wasted] b") == browser.texts("#course .legend b")[1]

    sheet = fetch(browser.each("#csv", "it.href")[0])[2].decode("utf-8-sig")
    assert [(row["user"], row["day"]) for row in csv.DictReader(io.StringIO(sheet))
            if row["day"]] == [("carol", row["day"]) for row in report["rows"]]

    kind, cost = next(iter(report["total"]["findings"].items()))
    assert shows(browser.texts("#findings td b")[0], cost)
    browser.find("#findings tbody a").click()
    browser.wait(lambda: browser.texts("#jobs tbody"), "the jobs with that finding")
    assert len(browser.texts("#jobs tbody tr")) == report["total"]["finding_jobs"][kind]


def test_a_report_takes_every_key_keeps_text_as_text_and_names_what_is_wrong(scene, browser):
    browser.open(scene.url + "#/reports?from=2020-01-01&by=account,partition,qos,model,gpu,month")
    assert any(MARKUP in text for text in browser.texts("#rows tbody th"))
    assert browser.texts("main img") == []
    browser.emulate(PHONE)
    browser.wait(lambda: browser.script("return document.documentElement.scrollWidth") <= PHONE[0],
                 "the report to fit a phone")
    browser.emulate()
    assert "Cost of elapsed time" in browser.go("#/reports?by=node").text("#rows")
    assert "must be exact" in browser.go("#/reports?account=phisics").text("main .notice")
    assert browser.texts(".figure") == []
    for options, words in [("by=colour", "'colour' is not user"), ("period=soon", "'soon'"),
                           ("from=2026-02-30", "“2026-02-30” is not a date"),
                           ("from=2026-02-02&to=2026-02-01", "before the first")]:
        assert words in browser.go("#/reports?" + options).text("main .notice")
        assert browser.texts("#csv") == []


def test_an_array_has_its_totals_its_spread_and_its_worst_tasks_first(scene, browser):
    array = scene.daemon.json("job", "--array", "900")
    browser.open(scene.url + "#/job/900_2").find("main a[href^='#/array/']").click()
    browser.wait(lambda: browser.texts("#jobs tbody"), "the array's page")
    assert browser.text("[data-key=Tasks] b") == "4"
    assert shows(browser.text("[data-key=Wasted] b"), array["billed_idle_seconds"])
    assert browser.texts("#spread [data-key=wait_seconds] td")[0:5:2] == ["2m00s", "5m00s", "8m00s"]
    assert browser.texts("#jobs tbody th a") == ["Job " + task["alias"] for task in array["worst"]]
    assert array["findings"][0]["text"] in browser.text("#common")

    verdict, count = min(array["verdicts"].items(), key=lambda pair: pair[1])
    browser.find("#verdicts [data-key={}] a".format(verdict)).click()
    browser.wait(lambda: browser.texts("#jobs h2 a")
                 and len(browser.texts("#jobs tbody tr")) == count, "the tasks with that verdict")
