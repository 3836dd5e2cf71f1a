"""`gputally report` as a site uses it at the end of a month. tests/unit/hub/test_reports.c has the
arithmetic."""

import csv
import io

import pytest

import wire
from harness import ALICE, BOB, Job, wait_for

PRICES = "[prices]\ncurrency = EUR\n[prices model NVIDIA]\ngpu_hour = 3600\n"


def test_a_report_by_several_keys_as_a_table_and_as_csv(node):
    sim, daemon = node(2, PRICES)
    jobs = [Job(daemon, sim, "1", "util=60,mem=1G,for=forever", gpus="0",
                more=["--account", "=SUM(A1)", "--submit", "10m"]),
            Job(daemon, sim, "2", "mem=1G,for=forever", gpus="1", user=BOB)]
    wait_for(lambda: daemon.job("1")["busy_seconds"], "some work")
    billed = sum(job.cancel()["billed_seconds"] for job in jobs)

    words = ["report", "--by", "account,model,user"]
    report = daemon.json(*words)
    assert report["total"]["cost"] == pytest.approx(billed)
    lines = daemon.cli(*words).stdout.splitlines()
    assert lines[0].endswith("costs in EUR at each model's price")
    assert lines[1].split()[:3] == ["ACCOUNT", "MODEL", "USER"] and "WAIT: MEDIAN" in lines[1]
    assert lines[4].split()[:2] == ["TOTAL", "2"]
    assert "BILLED COST  ELAPSED COST" in daemon.cli("report", "--by", "node").stdout

    text = daemon.cli(*words, "--csv").stdout
    head, _, body = wire.exchange(daemon.socket, wire.message(
        "/api/v1/report?by=account,model,user&format=csv")).partition(b"\r\n\r\n")
    assert b"Content-Type: text/csv" in head and body.decode() == text
    row, = (row for row in csv.DictReader(io.StringIO(text)) if row["user"] == ALICE)
    assert (row["account"], row["rate"], row["currency"]) == ("'=SUM(A1)", "3600", "EUR")
    assert float(row["amount"]) == pytest.approx(float(row["billed_seconds"]), abs=0.0051)
    assert float(row["wait_median_seconds"]) > 599

    only, = daemon.json("report", "--by", "user,node", "--account", "=SUM(A1)")["rows"]
    assert (only["user"], only["node"]) == (ALICE, "n1")
    assert "Nothing is booked" in daemon.cli("report", "--period", "2020-02").stdout
    for wrong, why in ((["--period", "2020-13"], "'2020-13' is not a period"),
                       (["--period", "2199"], "is in the future"),
                       (["--period", "2020", "--since", "1d"], "cannot go with --since")):
        done = daemon.cli("report", *wrong, check=False)
        assert done.returncode == 2 and why in done.stderr
