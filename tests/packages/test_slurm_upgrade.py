"""The packages of 0.1.0 on Slurm 24.11, set up by that release's manual, are upgraded under running
jobs by the steps in CHANGELOG.md."""

import pytest

import releases
import slurm_vm
from harness import check_near

ONE = "--gres=gpu:1"
CONFIG = "/etc/gputally/gputally.conf"
OLD_SETTINGS = """\
[node]
listen = 0.0.0.0:9840
[hub]
nodes = 127.0.0.1
user = gputally
listen = 0.0.0.0:9850
interval = 2s
[client]
hub = n1:9850
[policy]
scheduler = slurm
mode = enforce
interval = 5s
max_gpus_per_user = 2
"""


@pytest.fixture
def vm():
    with slurm_vm.boot(old_packages=releases.old_packages()) as site:
        yield site
        print(site.journal())


def submit(vm, label, *options, user="ada"):
    """A job that works a little, waits for /run/go, and works again."""
    work = "work {} util=60,mem=2G,for=3s".format(label)
    return vm.submit("{0}; touch /tmp/began-{1}; until [ -e /run/go ]; do sleep 2; done; {0}"
                     .format(work, label), *options, "-J", label, user=user)


def reasons(vm):
    return dict(line.split(None, 1) for line in vm.sh("squeue -h -t PD -o '%i %r'").splitlines())


def totals(vm, where):
    return [(row["account"], row["jobs"], row["allocated_seconds"], row["busy_seconds"])
            for row in vm.ask(where + " report --by account")["rows"]]


def test_nothing_is_lost_and_running_jobs_get_their_reports(vm):
    assert vm.sh("gputally --version") == "gputally " + releases.OLD
    vm.sh("""
        useradd --system --uid 984 --create-home --home-dir /var/lib/gputally-home \\
            --shell /usr/sbin/nologin gputally
        dpkg -i /old/gputally-hub_*.deb; printf '{}' >{}
        systemctl restart gputallyd; systemctl enable --now gputally-hub
        """.format(OLD_SETTINGS, CONFIG))
    early = vm.submit("work early util=80,mem=1G,for=2s", ONE)
    running = {"one": submit(vm, "one", ONE, "-q", "gold"),
               "two": submit(vm, "two", "--gres=gpu:2"),
               "bobs": submit(vm, "bobs", ONE, user="bob")}
    vm.wait_for_file("/tmp/began-bobs")
    held = vm.submit("work held util=50,for=2s", ONE)
    waiter = vm.submit("work waiter util=50,for=2s", "--gres=gpu:4", user="bob")
    vm.wait_for(lambda: reasons(vm)[held] == "JobHeldAdmin", "the cap's hold")
    begun = {label: vm.job(job_id, peak_memory_bytes=2 << 30) for label, job_id in running.items()}
    before = {where: vm.ask(where + " job " + early) for where in ("--local", "")}
    log = vm.ask("policy log")["entries"]
    assert log and before[""]["final"]

    vm.sh("sed -i '/^user = gputally/d' " + CONFIG)
    vm.sh("echo PriorityWeightJobSize=1000 >>/etc/slurm/slurm.conf; scontrol reconfigure")
    print(vm.sh("dpkg -i --force-confold /debs/gputally_*.deb /debs/gputally-node_*.deb "
                "/debs/gputally-hub_*.deb"))
    assert vm.sh("gputallyd --check-config; systemctl is-active gputallyd gputally-hub").split()[
        -2:] == ["active", "active"]
    assert "gputally-hold" not in vm.sh("squeue -hr -O JobArrayID:30,admin_comment:200")
    assert reasons(vm)[held] != "JobHeldAdmin"

    vm.sh("touch /run/go")
    for label, job_id in running.items():
        vm.wait(job_id)
        job = vm.job(job_id, final=True)
        releases.assert_kept({name: begun[label][name] for name in (
            "key", "start", "user", "name", "account", "qos")}, job)
        assert [gpu["uuid"] for gpu in job["gpus"]] == [
            gpu["uuid"] for gpu in begun[label]["gpus"]]
        check_near(job["busy_seconds"], vm.busy(label), 0.8, label)
        print(label, job["coverage"], job["allocated_seconds"], job["busy_seconds"], vm.busy(label))
        assert vm.reported(job_id, job["user"]).endswith(vm.sh("gputally --local job " + job_id))
    for job_id in (held, waiter):
        vm.wait(job_id)
        vm.reported(job_id, vm.job(job_id, final=True)["user"])

    for where, job in before.items():
        releases.assert_kept(job, vm.ask(where + " job " + early))
    releases.assert_kept(log, vm.ask("policy log")["entries"][-len(log):])
    vm.wait_for(lambda: totals(vm, "") == totals(vm, "--local"), "the same totals")
    assert totals(vm, "")[0][:2] == ("physics", 6)
    assert "No fault" in vm.sh("gputally doctor")
