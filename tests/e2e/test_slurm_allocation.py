"""What real Slurm gives a job, and takes from it, on a node that judges even short jobs."""

import pytest

from harness import GIB
from namespaces import wait_for
from slurm_rig import Cluster, single_queries

WORK = "util=90,mem=1G,for=forever"


@pytest.mark.parametrize("freezer", [False, True])
def test_a_suspended_job_is_not_idle_and_exclusive_is_named(freezer):
    with Cluster(freezer=freezer, own_names=True) as cluster:
        cluster.config.write_text("[verdict]\nmin_duration = 2s\nabandoned_after = 3s\n")
        cluster.conf.write_text(cluster.conf.read_text().replace("CR_CPU", "CR_CPU_Memory")
                                .replace("CPUs=16", "CPUs=16 RealMemory=64000"))
        cluster.install()
        cluster.start()
        node, before = cluster.nodes[0], cluster.queries()
        job_id = cluster.begin("CUDA_VISIBLE_DEVICES=0 " + cluster.load("work", WORK),
                               "--gres=gpu:1", "--exclusive", "--mem=1536M")
        node.job(job_id, verdict="partly_used", host_memory_allocated_bytes=1.5 * GIB)
        assert cluster.queries() - before == single_queries(1)

        cluster.run("scontrol", "suspend", job_id, user=None)
        job = node.job(job_id, suspended=True)
        assert job["verdict"] != "abandoned"
        assert job_id + " (suspended)" in node.gputally("status").stdout
        assert {gpu["tenants"][0]["idle_seconds"] for gpu in node.ask("status")["gpus"]} == {None}

        cluster.run("scontrol", "resume", job_id, user=None)
        node.job(job_id, suspended=False)
        cluster.run("scancel", job_id)
        job = node.job(job_id, final=True, end_reason="cancelled")
        found = {finding["kind"]: finding["text"] for finding in job["findings"]}
        assert "It asked for 1, but `--exclusive` gave it all 4" in found["unused_gpus"]
        assert "suspended" in found and job["suspended_seconds"] > 0

        row, = wait_for(lambda: node.ask("report")["rows"], "the report")
        assert row["suspended_seconds"] >= job["suspended_seconds"]
        assert (row["busy_seconds"] + row["idle_seconds"] + row["suspended_seconds"]
                <= row["allocated_seconds"] + 0.01)
