"""What people see in Slurm 24.11's own places: sacct, the mail, and the terminal of an srun. These
come after test_slurm_vm.py in its boot, and so sacct also has the jobs of that file."""

import collections
import re
from datetime import datetime

import pytest

import slurm_vm
from harness import check_near

pytestmark = slurm_vm.GROUP
ONE = "--gres=gpu:1"
CONFIG = "/etc/gputally/gputally.conf"
HUB = """
[hub]
nodes = 127.0.0.1
interval = 2s
[policy]
interval = 5s
[slurm]
admin_comment = yes
[client]
hub = 127.0.0.1:9850
"""
GPUS = r"gres/gpu=(\d+)"
Run = collections.namedtuple("Run", "id account start end gpus")
# The machine has no mail system.
MAILER = """#!/bin/sh
{ printf '%s\\n' "$@"; /bin/cat; } >/tmp/mail-$$ && /bin/mv /tmp/mail-$$ /tmp/mail-to-$3
"""


@pytest.fixture(scope="module")
def hub(booted_vm):
    booted_vm.sh("""
        sacctmgr -i add account chemistry; sacctmgr -i add user bob account=chemistry
        cp {0} /run/saved.conf; printf '{1}' >{0}
        dpkg -i /debs/gputally-hub_*.deb; systemctl start gputally-hub""".format(CONFIG, HUB))
    yield
    booted_vm.sh("dpkg --purge gputally-hub; rm -r /var/lib/gputally-hub; "
                 "cp /run/saved.conf " + CONFIG)


def sacct(vm, fields, options):
    return [line.split("|") for line in vm.sh(
        "SLURM_TIME_FORMAT=%s sacct -aDXnP -o {} {}".format(fields, options)).splitlines()]


def test_a_jobs_mail_has_its_report_and_sacct_its_summary(vm, hub):
    vm.sh("cat >/usr/bin/mail <<'END'\n{}END\nchmod 755 /usr/bin/mail".format(MAILER))
    job_id = vm.submit("work mail util=60,mem=8G,for=3s; until [ -e /run/go-mail ]; do sleep 1; "
                       "done", ONE, "-A", "chemistry", "-J", "é\n~!id",
                       "--mail-type=END", "--mail-user=gpus", user="bob")
    vm.submit("true", "--mail-type=END", "--mail-user=none", user="bob")
    vm.sh("scontrol update job={} 'AdminComment=Ticket 7'".format(job_id))
    vm.job(job_id, peak_memory_bytes=8 << 30)
    vm.sh("touch /run/go-mail")

    vm.wait_for_file("/tmp/mail-to-gpus")
    heading, report = vm.sh("cat /tmp/mail-to-gpus").split("\ngpus\n")
    assert heading.startswith("-s\nSlurm Job_id=" + job_id)
    assert report.startswith(
        'GPU report for job {} "???~!id" of bob on n1\n  Ran for '.format(job_id))
    assert "8.0 GiB" in report and "Verdict" in report
    vm.wait_for_file("/tmp/mail-to-none")
    assert vm.sh("cat /tmp/mail-to-none").endswith("\nnone")

    job = vm.job(job_id, final=True)
    vm.wait_for(lambda: "{" in sacct(vm, "AdminComment", "-j " + job_id)[0][0], "the summary")
    assert sacct(vm, "AdminComment", "-j " + job_id) == [[
        "Ticket 7 gputally{{verdict={verdict} gpus=1 allocated_seconds={allocated_seconds:.0f} "
        "utilization={utilization:.2f} peak_memory_bytes={peak_memory_bytes}{0}}}".format(
            "".join(" finding=" + each["kind"] for each in job["findings"][:1]), **job)]]


def test_srun_and_the_shell_of_salloc_end_with_one_report(vm, hub):
    """These settings are read by the commands alone. Each job ends once the hub knows of it."""
    vm.sh("""cp -r /etc/slurm /run/client; cat >>/run/client/slurm.conf <<END
SrunEpilog=/usr/share/gputally/slurm/srun-epilog
LaunchParameters=use_interactive_step
InteractiveStepOptions="--interactive --preserve-env sh /run/client/shell"
END
echo 'until gputally job $SLURM_JOB_ID >/dev/null 2>&1; do sleep 1; done' >/run/client/known
echo 'srun sh /run/client/known; echo after the step >&2' >/run/client/shell""")

    def errors(command):
        return vm.run("sh", "-c", "SLURM_CONF=/run/client/slurm.conf {} 2>&1 >out; "
                      "echo status $?; cat out".format(command))

    said = errors("srun -Q {} sh -c '. /run/client/known; echo mine; exit 3'".format(ONE))
    assert said.count("GPU report for job") == 1 and said.endswith("\nstatus 3\nmine")
    said = errors("salloc -Q " + ONE)
    assert said.startswith("after the step\nGPU report for job") and said.count("GPU report") == 1


def seconds(stamp):
    return datetime.fromisoformat(stamp.replace("Z", "+00:00")).timestamp()


def ended_runs(vm):
    """sacct's rows, once it has the end of each job."""
    rows = sacct(vm, "JobIDRaw,Account,Start,End,AllocTRES", "-S 2020-01-01")
    return all(row[3].isdigit() for row in rows) and [
        Run(job_id, account, int(start), int(end), sum(map(int, re.findall(GPUS, tres))))
        for job_id, account, start, end, tres in rows if start.isdigit()]


def test_allocated_time_by_account_is_that_of_sacct(vm, hub):
    """In all, and in two periods that meet among the jobs. sacct counts no GPU for a shard."""
    last = vm.submit("true", ONE)
    vm.job(last, final=True)
    runs = vm.wait_for(lambda: ended_runs(vm), "slurmdbd")
    without_gpus = {run.id for run in runs if not run.gpus}
    shards = [job for job in vm.ask("jobs --all")["jobs"] if job["id"] in without_gpus]
    first, middle = (run.start // 60 * 60 for run in (runs[0], runs[len(runs) // 2]))
    now = int(vm.sh("date +%s"))

    def within(start, end):
        return min(end, until) - max(start, since)

    for since, until in ((first - 60, now), (first - 60, middle), (middle, now)):
        theirs, jobs = collections.Counter(), collections.Counter()
        for run in runs:
            if run.gpus and within(run.start, run.end) >= -2:
                theirs[run.account] += run.gpus * max(within(run.start, run.end), 0)
                jobs[run.account] += 1
        rows = vm.ask("report --by account --since {} --until {}".format(since, until))["rows"]
        ours = collections.Counter({row["account"]: row["allocated_seconds"] for row in rows})
        for job in shards:
            ours[job["account"]] -= max(within(seconds(job["start"]), seconds(job["end"])), 0)
        for account in {*ours, *theirs}:
            check_near(ours[account], theirs[account], 2 * jobs[account] + 0.01,
                       "{} s in {} jobs of {}".format(theirs[account], jobs[account], account))
    assert last in {run.id for run in runs if run.gpus} and ours["physics"] > 0
