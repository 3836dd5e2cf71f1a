"""Real HTCondor judges each stop, on a machine that ada's jobs fill."""

import wire
from condor_rig import ADA, BEN, PARTITIONABLE, PATIENCE, STATIC, running_pool
from harness import wait_for
from policy_rig import Head, entries, ids

CAPPED, WORKER = "man", "lp"
POLICY = """\
[policy]
scheduler = condor
mode = enforce
interval = 2s
idle_warn = 2s
idle_stop = 4s
max_stops_per_hour = 100
notify_command = /bin/true
exempt_users = {}, {}, {}
""".format(BEN, CAPPED, WORKER)
FOREVER = "exec sleep 9999"


def size(cpus, memory, more=""):
    return "request_cpus = {}\nrequest_memory = {}\n{}".format(cpus, memory, more)


def running(pool):
    """The GPUs of each job that has a slot."""
    return {ad["JobId"]: set(ad["AssignedGPUs"].split(",")) for ad in pool.slots().values()
            if "JobId" in ad and ad["Activity"] == "Busy"}


def await_rounds(hub):
    seen = set()
    wait_for(lambda: seen.add(hub.json("policy", "log")["last_round"]) or len(seen) > 2, "rounds",
             PATIENCE, 1)


def test_every_stop_starts_another_users_job(folder):
    with running_pool(6, PARTITIONABLE + "ONE_LIMIT = 1\n", listen="127.0.0.1:0") as pool:
        # Of 16 cores and 16384 MiB, this leaves one core and 1024 MiB.
        kept = [pool.submit(FOREVER, WORKER, more=size(6, 6144, "concurrency_limits = one")),
                pool.submit(FOREVER, CAPPED, more=size(1, 1024))]
        small, much_memory, many_cores, double = (
            pool.submit(FOREVER, ADA, more=size(*sizes)).id
            for sizes in ((1, 1024), (1, 4096), (5, 1024), (1, 2048)))
        wait_for(lambda: len(running(pool)) == 6, "the slot to fill", PATIENCE, 1)
        before = running(pool)
        pool.tool("condor_userprio", "-setceiling", CAPPED + "@localhost", "1")
        hopeless = [pool.submit(FOREVER, BEN, more=more) for more in (
            size(1, 9217), size(10, 128), "concurrency_limits = one",
            "require_gpus = Capability > 99", "request_disk = 100T")]
        hopeless += [pool.submit(FOREVER, BEN, gpus=5), pool.submit(FOREVER, CAPPED)]
        pool.submit(FOREVER, ADA)
        wait_for(lambda: pool.ads("condor_status", "-any", "-constraint", "Ceiling == 1"),
                 "the ceiling", PATIENCE, 1)

        with Head(folder, ["{}:{}".format(*wire.tcp_address(pool.daemon))], env=pool.env,
                  config=POLICY) as hub:
            hub.start()
            wait_for(lambda: ids(hub, "spare") >= {small, much_memory, many_cores, double},
                     "her jobs to be spared", PATIENCE, 1)
            await_rounds(hub)
            assert entries(hub, "stop") == []

            stopped = set()
            for gpus, more, needed in ((1, size(1, 5120), {much_memory}),
                                       (1, size(6, 1024), {many_cores}),
                                       (2, size(2, 3072), {small, double})):
                waiter = pool.submit(FOREVER, BEN, gpus, more).id
                stopped |= needed
                wait_for(lambda: len(ids(hub, "result")) >= len(stopped), "a result", PATIENCE, 1)
                assert ids(hub, "stop") == stopped
                assert wait_for(lambda: running(pool).get(waiter), "its slot") == set().union(
                    *(before[job_id] for job_id in needed))
            assert {entry["reason"] for entry in entries(hub, "result")} == {"started"}
        assert not {job.id for job in hopeless} & set(running(pool))
        assert {job.id for job in kept} <= set(running(pool))


def test_a_waiter_must_fit_in_one_static_slot(folder):
    with running_pool(2, STATIC, listen="127.0.0.1:0") as pool:
        idle = {job.id for job in pool.submit(FOREVER, ADA, count=2)}
        wait_for(lambda: len(running(pool)) == 2, "the slots to fill", PATIENCE, 1)
        before = running(pool)
        pool.submit(FOREVER, BEN, gpus=2)
        pool.submit(FOREVER, BEN, more=size(2, 128))
        with Head(folder, ["{}:{}".format(*wire.tcp_address(pool.daemon))], env=pool.env,
                  config=POLICY + "stop_by = requeue\n") as hub:
            hub.start()
            wait_for(lambda: ids(hub, "spare") >= idle, "her jobs to be spared", PATIENCE, 1)
            await_rounds(hub)
            assert entries(hub, "stop") == []
            waiter = pool.submit(FOREVER, BEN).id
            gpus = wait_for(lambda: running(pool).get(waiter), "his job", PATIENCE, 1)
            assert [before[job_id] for job_id in ids(hub, "stop")] == [gpus]
            wait_for(lambda: hub.json("policy", "log")["holds"] == 0, "the release", PATIENCE, 1)
            assert {entry["id"] for entry in entries(hub, "hold")} == ids(hub, "stop")
            assert pool.ads("condor_q", "-allusers", "-constraint", "JobStatus == 5") == []
