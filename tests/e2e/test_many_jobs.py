"""The limit on a node's jobs counts those that run, and none that has ended."""

import os

import wire


def event(kind, number):
    return wire.event(kind, str(number), gpus="0", gpus_known=True, uid=os.geteuid(), user="me")


def test_ended_jobs_block_neither_a_lease_nor_a_job(leasing):
    _, daemon, lessees = leasing(start=False)
    wire.spool(daemon, (event(kind, number) for number in range(4200) for kind in ("begin", "end")))
    daemon.start().ready().wait_for_job("4199")
    assert lessees.hold("--gpus", 2).gpus == "0,1"
    assert wire.request(daemon.socket, "/api/v1/begin", event("begin", 4200))[0] == 200
    assert daemon.job("0")["final"]
