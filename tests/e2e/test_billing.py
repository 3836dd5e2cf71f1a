"""Billed time, prices by model and arrays, through the real programs."""

import contextlib
import csv
import io
import sqlite3

import pytest

import releases
from harness import ALICE, Job, wait_for

PRICES = "[prices]\ngpu_hour = 3600\ncurrency = EUR\n[prices model h100]\ngpu_hour = 7200\n"
HOUR, START, LEDGER = 3600 * 10 ** 6, 1798621200 * 10 ** 6, 2 ** 32
USAGE = ("allocated_us, covered_us, busy_us, unheld_busy_us, shared_us, sampled_us, unsplit_us, "
         "metered_us, energy_mj")


def test_instances_and_sharers_pay_their_part(node):
    sim, daemon = node(gpus=2, config=PRICES, start=False, model="h100")
    sim.set(gpu=0, mig=True, profiles="3,1")
    daemon.start().ready()
    places = {"big": "0:0", "small": "0:1", "first": "1", "second": "1"}
    for name, place in places.items():
        daemon.begin(name, place, more=["--cpus", "4"])
    wait_for(lambda: daemon.job("second")["allocated_seconds"] > 1)
    jobs = {name: daemon.end(name) for name in reversed(list(places))}
    paid = {name: job["billed_seconds"] / job["allocated_seconds"] for name, job in jobs.items()}
    assert [paid[name] for name in ("big", "small", "second")] == pytest.approx(
        [3 / 7, 1 / 7, 1 / 2], abs=1e-4)
    assert jobs["first"]["billed_seconds"] + jobs["second"]["billed_seconds"] == pytest.approx(
        jobs["first"]["allocated_seconds"])
    assert "Cost      {:.2f} EUR".format(jobs["big"]["cost"]) in daemon.cli("job", "big").stdout

    rows = list(csv.DictReader(io.StringIO(daemon.cli("jobs", "--csv", "--sort", "cost").stdout)))
    assert [row["id"] for row in rows] == sorted(jobs, key=lambda name: -jobs[name]["cost"])
    for row in rows:
        job = jobs[row["id"]]
        assert job["cost"] == pytest.approx(2 * job["billed_seconds"])
        assert float(row["cost"]) == pytest.approx(job["cost"], abs=0.0051)
        assert (row["model"], row["gpu_count"], row["cpus"], row["currency"]) == (
            job["gpus"][0]["name"], "1", "4", "EUR")


def test_an_array_on_a_node_and_on_its_hub(site):
    sim, daemon = site.node(3, PRICES)
    hub = site.hub(config=PRICES)
    name = ["--name", "=sweep\x1b[2J"]
    tasks = [Job(daemon, sim, "12.{}".format(i), "util={},mem=2G,for=2s".format(use), gpus=str(i),
                 more=name) for i, use in enumerate((90, 0, 50))]
    for task in tasks:
        task.finish()
    daemon.begin("12.0", "0", more=name)
    last = daemon.end("12.0")
    hub.wait_for_job("12.0", lambda job: job["start"] == last["start"] and job["final"])
    for server in daemon, hub:
        array = server.json("job", "--array", "12")
        assert (array["tasks"], array["runs"], array["user"]) == (3, 4, ALICE)
        text = server.cli("job", "--array=12").stdout
        assert "3 on record, in 4 runs" in text and " EUR, for " in text and "\x1b" not in text
        assert all(part in text for part in ("Median", "Worst tasks", "12.1"))

        done = server.cli("job", "12", check=False)
        assert done.returncode == 1 and "`gputally job --array 12`" in done.stderr
        done = server.cli("job", "12.0")
        assert "1 other run on record" in done.stdout and "one of 3 tasks" in done.stderr

        rows = csv.DictReader(io.StringIO(server.cli("jobs", "--array", "12", "--csv").stdout))
        assert [row["key"] for row in rows] == [
            str(job["key"]) for job in server.json("jobs", "--array", "12")["jobs"]]

        table = server.cli("jobs", "--array", "12", "--name", name[1], "--sort", "busy",
                           "--limit", "2").stdout.splitlines()
        assert table[0].endswith("BUSY TIME") and table[3].startswith("These are the first 2")
        assert [line.split()[0] for line in table[1:3]] == ["12.0", "12.2"]
    for words in ("jobs", "--sort", "size"), ("jobs", "--finding", "slow"), ("job", "--array", ""):
        done = daemon.cli(*words, check=False)
        assert done.returncode == 2 and words[1] in done.stderr


def old_rows():
    """An hour in format 1. Four tasks shared a GPU for half of it, and one of them then had it
    alone. Another job held an instance of three slices."""
    for key, name, parent in (8, "A100", "NULL"), (9, "A100 MIG 3g.40gb", "'GPU-7'"):
        yield ("INSERT INTO devices (key, uuid, name, gpu_index, present, parent_uuid, "
               "partitioned, ailments, accepted_errors, xids, settled_book_us, change) "
               "VALUES ({0}, 'GPU-{0}', '{1}', 8, 0, {2}, 0, 0, 0, 0, 0, 1)".format(
                   LEDGER + key, name, parent))
        yield "INSERT INTO device_hours VALUES ({0}, {1}, {2}, {2}, 0, {2}, {3}, 1)".format(
            START, LEDGER + key, HOUR, ", ".join("0" * 6))
    for i, (length, shared, device) in enumerate(
            [(HOUR, HOUR // 2, 8), *[(HOUR // 2, HOUR // 2, 8)] * 3, (HOUR, 0, 9)]):
        key, device = LEDGER + 100 + i, LEDGER + device
        busy = 0 if shared else HOUR // 2
        usage = "{0}, {0}, {1}, 0, {2}, 0, 0, 0, 0".format(length, busy, shared)
        yield ("INSERT INTO jobs (key, scheduler, id, alias, user_name, start_us, end_us, final, "
               "verdict, cpu_measured_us, cpu_idle_us, cpu_series, start_book_us, end_book_us, "
               "cpu_book_us, cores, holds_where_seen, leased, unsure, change, {0}) VALUES ({1}, "
               "'slurm', '7{2}', '70_{2}', 'carol', {3}, {4}, 1, 'unknown', 0, 0, '0:', {3}, {4}, "
               "0, 0, 0, 0, 0, 1, {5})".format(USAGE, key, i, START, START + length, usage))
        yield "INSERT INTO job_hours VALUES ({}, {}, {}, {}, 1)".format(key, START, device, usage)
        yield "INSERT INTO job_gpus VALUES ({}, {}, {}, 0, 1, 1, {}, '0:', '0:', '0:', 1)".format(
            key, device, usage, ", ".join("0" * 12))


@pytest.mark.parametrize("store", ["hub", pytest.param(
    "hub-postgresql", marks=pytest.mark.xdist_group("pg-stores"))])
def test_the_rows_of_the_first_release_get_billed_time_and_arrays(site, request, store):
    postgres = request.getfixturevalue("postgres") if store != "hub" else None
    hub = site.hub(nodes=(), start=False, postgres=postgres)
    if postgres:
        postgres.sql(hub.database, (releases.RECORDED / (store + ".sql")).read_text())
        postgres.sql(hub.database, ";".join(old_rows()))
    else:
        releases.restore(store, hub.ledger)
        with contextlib.closing(sqlite3.connect(str(hub.ledger))) as books:
            books.executescript(";".join(old_rows()))
    hub.start().wait_for_job("70_0")
    jobs = hub.json("jobs", "--array", "70", "--sort", "billed")["jobs"]
    assert [job["billed_seconds"] for job in jobs] == pytest.approx(
        [1800 + 450, 3600 * 3 / 7, 450, 450, 450])
    assert [job["billed_idle_seconds"] for job in jobs] == pytest.approx(
        [1800 + 450, 1800 * 3 / 7, 450, 450, 450])
    assert hub.json("job", "--array", "70")["allocated_seconds"] == 3600 * 3.5
    whole = hub.job("unused")
    assert (whole["billed_seconds"], whole["array"]) == (whole["allocated_seconds"], None)
