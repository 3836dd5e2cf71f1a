"""The real elim and job starter, run by the model of OpenLava."""

import os
import re
import shlex
import signal

import pytest

from harness import ALICE, BOB, wait_for
from openlava import NO_RESOURCE
from openlava_rig import Lava, write

SHOW = 'echo "gpus=$CUDA_VISIBLE_DEVICES."'
NAIVE_ELIM = """#!/bin/sh
while echo "1 gpu $({} | grep -c '"state": "free"')"; do sleep 0.4; done
"""


def gpus_shown(lava, job_id):
    lava.wait(job_id)
    line = next(line for line in lava.output(job_id).splitlines() if line.startswith("gpus="))
    return [int(word) for word in line[5:-1].split(",") if word]


def test_an_elim_that_counts_free_gpus_stalls_at_two(node):
    sim, daemon = node(gpus=4)
    lava = Lava(sim, daemon)
    lava.replace_elim(NAIVE_ELIM.format(" ".join(daemon.cli_argv("status", "--json"))))
    with lava:
        for free in (4, 3):
            lava.wait_for_gpus(free)
            lava.submit_load()
        lava.wait_for_gpus(2)
        late = [lava.submit_load() for _ in range(2)]
        lava.settle()

        assert lava.states() == ["PEND", "PEND", "RUN", "RUN"]
        assert [lava.job(job_id)["reason"] for job_id in late] == [NO_RESOURCE] * 2
        assert [gpu["state"] for gpu in daemon.json("status")["gpus"]].count("free") == 2


def test_ours_fills_four_of_four_and_refills(node, uids):
    sim, daemon = node(gpus=4)
    with Lava(sim, daemon) as lava:
        jobs = []
        for count in range(1, 5):
            jobs.append(lava.submit_load(uid=uids[0]))
            wait_for(lambda: len(lava.busy_gpus()) == count, "the next job")
        fifth = lava.submit_load(uid=uids[0])
        lava.settle()
        assert lava.busy_gpus() == [0, 1, 2, 3]
        assert (lava.inspect()["load"], lava.job(fifth)["starts"]) == ({"gpu": "4"}, 0)

        # A stopped job keeps both its reservation and its GPU.
        assert lava.run("bstop", jobs[1]).stdout == "Job <{}> is being stopped\n".format(jobs[1])
        lava.settle()
        assert lava.job(fifth)["starts"] == 0
        assert " USUSP " in lava.run("bjobs", "-u", "all", "-w").stdout

        books = daemon.wait_for_job(jobs[1], lambda job: job["suspended"])
        assert books["submit"] <= books["start"] and books["cpus"] == 1

        lava.run("bkill", jobs[1])
        lava.wait(jobs[1], "EXIT")
        daemon.wait_for_job(fifth, lambda job: job["busy_seconds"])
        assert lava.busy_gpus() == [0, 1, 2, 3]
        assert lava.inspect()["most_running"] == 4
        job = daemon.wait_for_job(jobs[1])
        assert (job["scheduler"], job["user"], job["method"]) == ("lsf", ALICE, "exclusive")
        assert daemon.stays() == []


def test_three_of_four_beside_an_idle_ssh_user(node, uids):
    sim, daemon = node(gpus=4)
    outsider = sim.load("mem=1G,for=forever", gpu=1, user=uids[1])
    with Lava(sim, daemon) as lava:
        lava.wait_for_gpus(3)
        jobs = [lava.submit_load(uid=uids[0]) for _ in range(5)]
        wait_for(lambda: len(lava.busy_gpus()) == 3, "three jobs")
        lava.settle()
        assert lava.busy_gpus() == [0, 2, 3]
        assert [lava.job(job_id)["starts"] for job_id in jobs[3:]] == [0, 0]

        outsider.kill()
        wait_for(lambda: lava.busy_gpus() == [0, 1, 2, 3], "a fourth job")


def test_a_job_that_loses_the_race_is_requeued(node):
    sim, daemon = node(gpus=1)
    with Lava(sim, daemon) as lava:
        lava.wait_for_gpus(1)
        lava.inspect("pause")
        outsider = sim.load("mem=1G,for=forever", gpu=0)
        job_id = lava.submit("-R", "rusage[gpu=1]", SHOW)
        wait_for(lambda: lava.job(job_id)["starts"] >= 2, "a requeue")
        assert lava.job(job_id)["status"] == 75
        assert "goes back to its queue" in lava.output(job_id)
        assert "gpus=" not in lava.output(job_id)

        outsider.kill()
        assert gpus_shown(lava, job_id) == [0]


def test_without_the_daemon_gpu_jobs_wait_and_others_run(node):
    sim, daemon = node(gpus=1)
    with Lava(sim, daemon) as lava:
        lava.wait_for_gpus(1)
        lava.inspect("pause")
        daemon.kill()
        job_id = lava.submit("-R", "rusage[gpu=1]", SHOW)
        wait_for(lambda: lava.job(job_id)["status"] == 75, "a requeue")
        lava.inspect("resume")
        lava.wait_for_gpus(0)
        assert gpus_shown(lava, lava.submit(SHOW)) == []

        daemon.start()
        assert gpus_shown(lava, job_id) == [0]


def test_a_job_keeps_its_gpu_between_bursts_and_as_an_orphan(node, uids):
    sim, daemon = node(gpus=1)
    load = " ".join(sim.load_argv("util=99,mem=1G,for=2s", label="burst"))
    with Lava(sim, daemon) as lava:
        script = "{0}; (sh -c 'until [ -e go ]; do sleep 0.1; done; {0}' &); echo left".format(load)
        job_id = lava.submit("-R", "rusage[gpu=1]", script, uid=uids[0])
        res = wait_for(lambda: "left" in lava.output(job_id) and lava.job(job_id)["res"], "a pause")
        wait_for(lambda: not os.path.exists("/proc/{}".format(res)), "res to end")
        lava.settle()
        assert daemon.cli("run", "--gpus", 1, "--no-wait", "true", check=False).returncode == 75

        (lava.home / "go").touch()
        lava.wait(job_id)
        job = daemon.wait_for_job(job_id)
        assert job["busy_seconds"] == pytest.approx(sim.busy("burst"), abs=0.7)
        assert daemon.stays() == []
        assert daemon.json("leases")["leases"] == []


def test_a_job_outlives_its_sbatchd(node, uids):
    sim, daemon = node(gpus=1)
    load = " ".join(sim.load_argv("util=50,mem=1G,for=forever"))
    with Lava(sim, daemon) as lava:
        script = "echo up; until [ -e go ]; do sleep 0.1; done; " + load
        job_id = lava.submit("-R", "rusage[gpu=1]", script, uid=uids[0])
        wait_for(lambda: "up" in lava.output(job_id), "the job")
        os.kill(lava.sbatchd.pid, signal.SIGKILL)
        (lava.home / "go").touch()

        assert daemon.wait_for_job(job_id, lambda job: job["busy_seconds"])["state"] == "running"
        assert daemon.stays() == []


@pytest.mark.parametrize("version", ["22", "40"])
def test_the_starter_reads_each_kind_of_request(node, uids, version):
    sim, daemon = node(gpus=4)
    stale = {"CUDA_VISIBLE_DEVICES": "7", "LSB_EFFECTIVE_RSRCREQ": "rusage[gpu=4]",
             "GPUTALLY_SOCKET": str(daemon.folder / "elsewhere")}
    long = "select[type==any && mem>10 && tmp>10 && swp>10] span[hosts=1] rusage[mem=100:gpu=3]"
    with Lava(sim, daemon, version, queues={"gpuq": "RES_REQ = rusage[gpu=1]"}) as lava:
        cases = [([], 0), (["-R", long], 3), (["-n", "2", "-R", "rusage[gpu=1]"], 2),
                 (["-n", "4", "-R", "rusage[gpu=0.25]"], 1), (["-R", "rusage[gpu=0.5]"], 1),
                 (["-q", "gpuq"], 1), (["-q", "gpuq", "-R", "rusage[mem=5]"], 1),
                 (["-J", "Requested Resources <rusage[gpu=2]>;"], 0), (["-R", "select[gpu>0]"], 0)]
        jobs = [lava.submit(*options, SHOW, env=stale, uid=uids[0]) for options, _ in cases]
        array = lava.submit("-J", "a[1-2]", "-R", "rusage[gpu=2]", SHOW, uid=uids[0])

        assert [len(gpus_shown(lava, job_id)) for job_id in jobs] == [n for _, n in cases]
        assert "does not reserve one" in lava.output(jobs[-1])
        for task in (array + "[1]", array + "[2]"):
            assert len(gpus_shown(lava, task)) == len(daemon.job(task)["gpus"]) == 2
        assert daemon.json("job", "--array", array)["tasks"] == 2


def test_a_site_names_its_own_resource(node, uids):
    sim, daemon = node(gpus=2, config="[lsf]\nresource = gpu4\n")
    with Lava(sim, daemon) as lava:
        assert gpus_shown(lava, lava.submit("-R", "rusage[gpu4=2]", SHOW, uid=uids[0])) == [0, 1]

        daemon.config.write_text("")
        job_id = lava.submit("-R", "rusage[gpu4=1]", SHOW, uid=uids[0])
        assert gpus_shown(lava, job_id) == []
        assert "set `resource = gpu4` under [lsf]" in lava.output(job_id)


@pytest.mark.parametrize("version", ["22", "40"])
def test_an_interactive_job_is_its_users(node, uids, version):
    sim, daemon = node(gpus=1)
    load = " ".join(sim.load_argv("util=50,mem=1G,for=forever"))
    with Lava(sim, daemon, version) as lava:
        job_id = lava.submit("-Is", "-R", "rusage[gpu=1]", load, uid=uids[0])
        job = daemon.wait_for_job(job_id, lambda job: job["busy_seconds"])
        assert (job["scheduler"], job["user"]) == ("lsf", ALICE)
        assert [lease["user"] for lease in daemon.json("leases")["leases"]] == [ALICE]


def test_lists_pipes_status_and_the_report(node, uids):
    sim, daemon = node(gpus=2)
    with Lava(sim, daemon, location="[n1]") as lava:
        script = "true; echo \"it's\" | A=1 sh -c {}; exit 3".format(shlex.quote("cat; " + SHOW))
        job_id = lava.submit("-n", "2", "-R", "rusage[gpu=1]", script, uid=uids[0])
        quiet = lava.submit("-R", "rusage[gpu=2]", SHOW, env={"GPUTALLY_QUIET": "1"})

        assert lava.wait(job_id, "EXIT")["status"] == 3
        own, report = lava.output(job_id).split(".\n", 1)
        assert own.endswith(("it's\ngpus=0", "it's\ngpus=1"))
        assert job_id in report.splitlines()[0] and ALICE in report
        lava.wait(quiet)
        assert lava.output(quiet).endswith("gpus=0,1.\n")


def test_a_short_jobs_own_report_has_its_work(node):
    sim, daemon = node(gpus=1)
    with Lava(sim, daemon) as lava:
        job_id = lava.submit_load("util=100,mem=1G,for=2s")
        lava.wait(job_id)
        assert re.search(r"^ +0 +\S+s +(1\.[5-9]|2(\.[0-4])?)s ", lava.output(job_id), re.M)
        assert "Ran for" in lava.output(job_id) and "so far" not in lava.output(job_id)


def test_a_request_that_can_never_be_met_fails_at_once(node):
    sim, daemon = node(gpus=2)
    lava = Lava(sim, daemon)
    lava.replace_elim("#!/bin/sh\necho 1 gpu 8; exec sleep 1000\n")
    with lava:
        job_id = lava.submit("-R", "rusage[gpu=3]", SHOW)
        assert lava.wait(job_id, "EXIT")["status"] == 1
        assert "3 GPUs were asked for, and this node has 2" in lava.output(job_id)
        assert "gpus=" not in lava.output(job_id)


def test_where_lsf_assigns_gpus_jobs_are_only_accounted_for(node, uids):
    sim, daemon = node(gpus=2)
    with Lava(sim, daemon) as lava:
        load = " ".join(sim.load_argv("util=50,mem=1G,for=forever", label="job"))
        job_id = lava.submit("-R", "rusage[ngpus_physical=1.00]", load, uid=uids[0],
                             env={"CUDA_VISIBLE_DEVICES": "1"})
        job = daemon.wait_for_job(job_id, lambda job: job["busy_seconds"])
        assert (job["scheduler"], job["user"]) == ("lsf", ALICE)
        assert [gpu["uuid"] for gpu in job["gpus"]] == [sim.uuid(1)]
        assert daemon.json("leases")["leases"] == []


def test_a_login_cannot_pass_for_a_job(node, uids):
    sim, daemon = node(gpus=1)
    lava = Lava(sim, daemon)
    job_file = write(lava.home / ".lsbatch/1798189515.118",
                     ". {}/hooks/lsf-starter; {}\n".format(lava.top, SHOW))
    res = [str(lava.top / "sbin/res"), "-d", str(lava.etc), "-m", "n1", str(job_file)]
    below_sbatchd = [lava.top / "sbin/sbatchd", "-c",
                     "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))", *res]
    env = {"LSB_JOBID": "118", "LSB_EFFECTIVE_RSRCREQ": "rusage[gpu=1]"}

    for argv in (res, below_sbatchd):
        done = lava.run(*argv, env=env, uid=uids[0])
        assert (done.returncode, done.stdout) == (1, "")
        assert "not in a scheduler's job" in done.stderr
    # The same tree is believed when root is behind it.
    assert lava.run(*below_sbatchd, env=env).stdout == "gpus=0.\n"


@pytest.mark.parametrize("restart", [False, True])
def test_a_job_cannot_take_the_id_of_another_users(node, uids, restart):
    sim, daemon = node(gpus=2)
    with Lava(sim, daemon) as lava:
        victim = lava.submit("-R", "rusage[gpu=1]", "echo up; sleep 1000", uid=uids[0])
        wait_for(lambda: "up" in lava.output(victim), "the first job")
        if restart:
            daemon.kill()
            daemon.start()
        # As a res whose user has rewritten its arguments.
        job_file = write(lava.home / ".lsbatch/1.{}".format(victim),
                         ". {}/hooks/lsf-starter; echo $GPUTALLY_LEASE\n".format(lava.top))
        done = lava.run(
            lava.top / "sbin/sbatchd", "-c", "import os, subprocess, sys; sys.exit(subprocess.call("
            "sys.argv[1:], preexec_fn=lambda: os.setuid({})))".format(uids[1]),
            lava.top / "sbin/res", "-d", lava.etc, "-m", "n1", job_file,
            env={"LSB_JOBID": victim, "LSB_EFFECTIVE_RSRCREQ": "rusage[gpu=1]"})

        if restart:
            assert done.returncode == 75 and "another user's job" in done.stderr, done.stdout
        else:
            assert done.stdout.startswith(victim + "-")
        job = daemon.job(victim)
        assert (job["user"], job["state"], len(job["gpus"])) == (ALICE, "running", 1)


def test_joining_the_group_of_another_users_job_does_not_bill_it(node, uids):
    sim, daemon = node(gpus=2)
    with Lava(sim, daemon) as lava:
        victim = lava.submit("-R", "rusage[gpu=1]", "echo up; sleep 1000", uid=uids[0])
        wait_for(lambda: "up" in lava.output(victim), "the first job")
        script = "import os; os.fork() and os._exit(0); os.setpgid(0, {}); os.execv({!r}, {!r})"
        load = sim.load_argv("util=50,mem=1G,for=forever", gpu=1)
        lava.submit("/usr/bin/python3", "-c", script.format(lava.job(victim)["res"], load[0], load),
                    uid=uids[1])

        users = wait_for(lambda: [job["user"] for job in daemon.json("jobs", "--outsiders")["jobs"]
                                  if sim.uuid(1) in [gpu["uuid"] for gpu in job["gpus"]]])
        assert users == [BOB]


def test_the_starter_outside_a_job_and_with_a_wrong_request(node):
    _, daemon = node(start=False)
    assert "JOB_STARTER" in daemon.cli("lsf", "start", check=False).stderr
    done = daemon.cli("lsf", "start", check=False,
                      env={"LSB_JOBID": "1", "LSB_EFFECTIVE_RSRCREQ": "rusage[gpu=two]"})
    assert (done.returncode, done.stdout) == (1, "")
    assert "'two' is not a number of GPUs" in done.stderr
    assert daemon.cli("lsf", "elm", check=False).returncode == 2
