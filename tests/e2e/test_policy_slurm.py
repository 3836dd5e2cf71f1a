"""The hub's queue and policy on two nodes of real Slurm. In the cluster that the tests share,
ada has all eight GPUs and works on one."""

import contextlib
import ctypes
import os
import signal
import types

import pytest

from harness import has_ended, wait_for
from namespaces import USERS, run, write_script
from page_rig import Browser
from policy_rig import (ENFORCE, IDLE, WORK, await_queue, await_spared, check_one_stop, entries,
                        head_of, ids, open_to_hub)
from slurm_rig import Cluster

sharing = pytest.mark.xdist_group("policy-slurm")

ONE = "--gres=gpu:1"
POLICY = ENFORCE.format("slurm", "1s")
# It stands in for a command, and the first time that it sees each step it kills the hub, the actor
# and its own caller: once before the step is taken, and once after.
TRAP = """
case "${0##*/} $*" in
*gputally-lowered*) step=hold ;;
*" Nice=0" | *" SiteFactor=0") step=release ;;
*" notify "*) step=tell ;;
scancel*) step=stop ;;
*) exec /usr/bin/${0##*/} "$@" ;;
esac
parent() { cut -d' ' -f4 /proc/$1/stat; }
die() {
    mkdir "${0%/*}/$1-$step" 2>/dev/null || return 0
    actor=$(parent $PPID)
    kill -KILL $actor $(parent $actor) $PPID
    exit
}
die before
echo "$step $*" >>"${0%/*}/taken"
/usr/bin/${0##*/} "$@" || exit
die after"""


@pytest.fixture(scope="module")
def cluster():
    with Cluster(nodes=2) as cluster:
        open_to_hub(cluster, "[verdict]\nidle_after = 2s\nmin_duration = 2s\n"
                             "[hub]\nuser = nobody\n")
        cluster.install()
        cluster.start()
        cluster.run("srun", ONE, "sleep", "1", user="bob")
        cluster.wide = cluster.begin("srun sh -c '{}'".format(cluster.load("wide", IDLE)),
                                     "-N2", ONE)
        cluster.working = cluster.begin(cluster.load("work", WORK), ONE)
        # Until the books have its work, it is as idle as the others, and a hub would warn it.
        wait_for(lambda: any((node.ask("job", cluster.working) or {}).get("busy_seconds")
                             for node in cluster.nodes), "the working job to work")
        yield cluster


def jobs(cluster, *options):
    """Each job's state, reason, AdminComment and Nice."""
    fields = "JobArrayID:|,State:|,Reason:|,admin_comment:|,Nice:"
    lines = cluster.run("squeue", "-hr", "-O", fields, *options, user=None).splitlines()
    rows = [line.replace("(null)", "").split("|") for line in lines]
    return {row[0]: tuple(row[1:]) for row in rows}


@pytest.fixture
def hog(cluster):
    """She has filled the cluster, and has three more jobs waiting and two that are held."""
    def running():
        return set(jobs(cluster, "-t", "RUNNING"))
    before = running()
    # A warning that comes before a job's script has started is lost.
    new = {cluster.begin(cluster.load("idle", IDLE), ONE) for _ in range(7 - len(before))}
    array = cluster.submit("sleep 999", ONE, "--array=1-2", "-J", "x|\n<y>", "-A", "a|\nb")
    single, own, admins = (cluster.submit("sleep 999", ONE) for _ in range(3))
    cluster.run("scontrol", "hold", own)
    cluster.run("scontrol", "hold", admins, user=None)
    cluster.run("scontrol", "update", "job=" + single, "AdminComment=ours", user=None)
    yield types.SimpleNamespace(idle=running() - {cluster.working}, single=single,
                                waiting={array + "_1", array + "_2", single})

    left = jobs(cluster)
    cluster.run("scancel", array, single, own, admins, user=None)
    cluster.run("scancel", "-u", "bob", user=None)
    wait_for(lambda: set(jobs(cluster)) <= before | new, "the queue to empty")
    assert (left[own][1], left[admins][1]) == ("JobHeldUser", "JobHeldAdmin")
    assert left[cluster.working][0] == "RUNNING" and cluster.output(cluster.working) == ""


@pytest.fixture
def head(cluster, folder):
    """head(config) gives a hub that is not yet started."""
    with contextlib.ExitStack() as stack:
        yield lambda config: stack.enter_context(head_of(cluster, folder, config=config))


def held_by_us(cluster):
    return {job_id for job_id, (_, _, comment, nice) in jobs(cluster).items()
            if nice == "1000000000" and "gputally-lowered{Nice=0; " in comment}


def are_lifted(cluster, hog):
    """No hold of ours is left, and each comment is as it was."""
    left = jobs(cluster)
    return all(left[job_id][3] == "0"
               and left[job_id][2] == ("ours" if job_id == hog.single else "")
               for job_id in hog.waiting)


def actor_of(hub):
    return int(run(["pgrep", "-P", hub.process.pid, "gputally-actor"]).stdout)


@contextlib.contextmanager
def in_network(namespaces):
    """This thread, and what it starts, can reach the cluster's loopback."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as own, open("/proc/%d/ns/net" % namespaces.pid) as other:
        assert libc.setns(other.fileno(), 0) == 0
        try:
            yield
        finally:
            assert libc.setns(own.fileno(), 0) == 0


@sharing
def test_the_hog_comes_first_and_the_queue_is_found_unasked(cluster, hog, head):
    hub = head("[policy]\ninterval = 1s\n").start()
    cluster.submit("true", "--gpus=2", user="bob")
    array = cluster.submit("true", ONE, "--array=1-5%2", user="bob")
    cluster.submit("true", ONE, "-d", "afterok:" + cluster.working, user="bob")
    cluster.submit("true", "-H", user="bob")
    held = next(job for job, row in jobs(cluster, "-u", "ada").items() if row[1] == "JobHeldUser")
    await_queue(hub, {"ada": (3, 3, 2), "bob": (3, 4, 4)})
    status, answer = hub.get("/api/v1/jobs/" + held)
    assert status == 404 and answer["pending"] and "JobHeldUser" in answer["error"]
    assert "pending" not in hub.get("/api/v1/jobs/999999")[1]
    assert "is pending (5 tasks)" in hub.get("/api/v1/arrays/" + array)[1]["error"]

    def wide():
        status, job = hub.get("/api/v1/jobs/" + cluster.wide)
        return status == 200 and len(job["gpus"]) == 2 and job["verdict"] == "never_used" and job
    assert sorted(wait_for(wide, "both parts of the wide job")["node_names"]) == ["n1", "n2"]
    assert [job["id"] for job in hub.json("jobs", "--user", "ada")["jobs"]].count(cluster.wide) == 1

    # Her jobs have only just begun, and the hub may have less of them than of his one second.
    wait_for(lambda: [row["user"] for row in hub.json("report", "--by", "user")["rows"]]
             == ["ada", "bob"], "ada to come first")
    words = hub.cli("report", "--by", "user").stdout.split()
    assert words.index("ada") < words.index("bob")
    with in_network(cluster.namespaces), Browser() as browser:
        browser.open(hub.url + "/")
        browser.wait(lambda: browser.ranking()[:1] == ["ada"] and "bob" in browser.waiting()
                     and browser.tiles().count("idle") == 7, "ada to be first, and bob waiting")
        assert "JobHeldUser" in browser.go("#/search/" + held).text("main .notice")
    assert entries(hub, "warn,hold,stop") == []


@sharing
def test_one_idle_job_makes_way_though_there_is_no_cap(cluster, hog, head):
    hub = head(POLICY.replace("max_gpus_per_user = 50%", "")).start()
    await_spared(hub, hog.idle)
    snooze = ("snooze", cluster.wide, "--for", "1h", "--reason", "loading")
    assert "permission denied" in hub.cli(*snooze, uid=USERS["bob"], check=False).stderr
    hub.cli(*snooze, uid=USERS["ada"])

    newcomer = cluster.submit("echo $SLURMD_NODENAME $SLURM_JOB_GPUS; " + cluster.load("bob", WORK),
                              ONE, user="bob")
    cluster.wait(newcomer, "RUNNING")
    stopped = check_one_stop(hub, hog.idle - {cluster.wide}, cluster.working)
    assert cluster.field(stopped, "State") == "CANCELLED"
    assert "is stopped after" in cluster.field(stopped, "admin_comment")
    assert " snooze " + stopped in cluster.output(stopped)
    gpu, = hub.json("job", stopped)["gpus"]
    wait_for(lambda: "ended: stopped by policy" in cluster.output(stopped), "its report")
    wait_for((cluster.home("bob") / "slurm-{}.out".format(newcomer)).exists, "his output")
    given = wait_for(lambda: cluster.output(newcomer, "bob")).split()
    assert given == [gpu["node"], str(gpu["index"])]

    wait_for(lambda: ids(hub, "release") == hog.waiting, "the holds to be lifted", interval=1)
    assert ids(hub, "hold") == hog.waiting and are_lifted(cluster, hog)
    assert len(entries(hub, "stop")) == 1
    assert set(jobs(cluster, "-t", "RUNNING")) == hog.idle - {stopped} | {cluster.working, newcomer}
    # Any other job that was slow to start is warned too.
    wait_for(lambda: hog.idle <= {job["id"] for job in hub.json(
        "policy", "replay", "--since", "1h")["jobs"]}, "the replay to warn them", interval=1)


@sharing
def test_every_way_of_ending_lifts_the_holds(cluster, hog, head):
    hub = head(POLICY.replace("idle_stop = 7s", "idle_stop = never"))
    cluster.submit("true", ONE, user="bob")

    def start():
        hub.start()
        wait_for(lambda: held_by_us(cluster) == hog.waiting, "the holds", interval=0.5)
    start()
    hub.stop()
    assert are_lifted(cluster, hog)

    start()
    actor = actor_of(hub)
    hub.kill()
    wait_for(lambda: has_ended(actor), "the actor to release them and end")
    assert are_lifted(cluster, hog)

    start()
    hub.crash()
    assert held_by_us(cluster) == hog.waiting
    assert "Released 3 jobs" in hub.release_all().stdout and are_lifted(cluster, hog)

    start()
    actor = actor_of(hub)
    assert (os.stat("/proc/%d" % actor).st_uid, hub.health()["uid"]) == (0, 65534)
    os.kill(actor, signal.SIGKILL)
    assert hub.process.wait(60) == 1 and "actor has died" in hub.log()

    start()
    hub.config.write_text(hub.config.read_text().replace("enforce", "off"))
    hub.process.send_signal(signal.SIGHUP)
    wait_for(lambda: are_lifted(cluster, hog), "the new mode to release them", interval=0.5)
    assert entries(hub, "stop") == []


@sharing
def test_nothing_is_done_on_a_queue_that_is_not_understood(cluster, hog, head, folder):
    squeue = write_script(folder / "bin/squeue", 'exec /usr/bin/squeue "$@"')
    hub = head(POLICY.replace("idle_stop = 7s", "idle_stop = never")
               + "[slurm]\nbin_dir = {}\n".format(squeue.parent)).start()
    waiter = cluster.submit("true", ONE, user="bob")
    wait_for(lambda: ids(hub, "hold") == hog.waiting, "the holds", interval=0.5)

    write_script(folder / "garbage", "echo JOBID PARTITION").rename(squeue)
    wait_for(lambda: entries(hub, "brake"), "the brake", interval=0.5)
    cluster.run("scancel", waiter, user="bob")
    listed = hub.get("/api/v1/queue")[1]
    assert listed["users"] is None and "squeue did not print" in listed["problem"]
    assert {entry["waiting_user"] for entry in entries(hub, "hold")} == {"bob"}
    hub.cli("forget", "bob", "--yes")
    assert "bob" not in {entry["waiting_user"] for entry in entries(hub, "hold")}

    hub.process.terminate()
    assert hub.process.wait(60) == 1 and "policy release-all" in hub.log()
    assert held_by_us(cluster) == hog.waiting
    squeue.unlink()
    hub.start()
    wait_for(lambda: are_lifted(cluster, hog), "the next hub to release them", interval=0.5)


@sharing
def test_a_queue_that_is_old_is_shown_as_old(cluster, hog, head, folder):
    squeue = write_script(folder / "bin/squeue", """
        while [ -e "$0-hangs" ]; do sleep 0.2; done; exec /usr/bin/squeue "$@" """)
    hub = head("[policy]\nscheduler = slurm\ninterval = 1s\n[slurm]\nbin_dir = {}\n".format(
        squeue.parent)).start()
    await_queue(hub, {"ada": (3, 3, 2)})
    (folder / "bin/squeue-hangs").touch()
    wait_for(lambda: hub.get("/api/v1/queue")[1]["stale"], "the queue to age", interval=1)
    assert "the queue is old" in hub.cli("status").stdout
    assert {"queue_old", "slurm_by_nice"} <= hub.findings()
    (folder / "bin/squeue-hangs").unlink()
    wait_for(lambda: hub.get("/api/v1/queue")[1]["problem"] is None, "a new listing", interval=0.5)
    assert hub.get("/api/v1/queue")[1]["stale"] is False


@sharing
def test_a_hold_on_a_job_with_our_nice_stays(cluster, hog, head):
    hub = head(POLICY.replace("idle_stop = 7s", "idle_stop = never")).start()
    waiter = cluster.submit("true", ONE, user="bob")
    wait_for(lambda: ids(hub, "hold") == hog.waiting, "the holds", interval=0.5)
    cluster.run("scontrol", "hold", hog.single, user=None)
    cluster.run("scancel", waiter, user="bob")
    wait_for(lambda: ids(hub, "release") == hog.waiting - {hog.single}, "the rest", interval=0.5)
    assert "keeps our Nice while it is held" in hub.release_all().stderr
    assert cluster.field(hog.single, "PriorityLong") == "0"
    cluster.run("scontrol", "release", hog.single, user=None)
    wait_for(lambda: are_lifted(cluster, hog), "its own Nice", interval=0.5)


@sharing
def test_a_job_that_slurm_will_not_requeue_keeps_its_comment(cluster, hog, head):
    for job_id in hog.idle:
        cluster.run("scontrol", "update", "job=" + job_id, "Requeue=0", "AdminComment=kept",
                    user=None)
    hub = head(POLICY + "stop_by = requeue\n").start()
    cluster.submit("true", ONE, user="bob")
    wait_for(lambda: any(entry["outcome"] == "failed" for entry in entries(hub, "stop")),
             "a stop to be refused", interval=1)
    hub.stop()
    left = jobs(cluster)
    assert {left[job_id][:3] for job_id in hog.idle} == {("RUNNING", "None", "kept")}


def test_killed_at_every_step(cluster, hog, head, folder):
    traps = folder / "traps"
    for name in ("scontrol", "scancel"):
        write_script(traps / name, TRAP)
    hub = head(POLICY + "[slurm]\nbin_dir = {}\n".format(traps)).start()
    newcomer = cluster.submit("sleep 999", ONE, user="bob")

    def keep_it_running_until(condition, what):
        def reached():
            if hub.process.poll() is not None:
                hub.launch()
            return condition()
        wait_for(reached, what, interval=0.5)
    for kills in range(1, 9):
        keep_it_running_until(lambda: len(list(traps.glob("*-*"))) >= kills, "kill %d" % kills)
    keep_it_running_until(lambda: are_lifted(cluster, hog), "the story to end")

    stop, = [line for line in (traps / "taken").read_text().splitlines() if line.startswith("stop")]
    cluster.wait(newcomer, "RUNNING")
    cluster.wait(stop.split()[-1], "CANCELLED")  # a job on two nodes may have left only one
    assert hog.idle - set(jobs(cluster)) == {stop.split()[-1]}
    hub.crash()
    assert check_one_stop(hub.start(), hog.idle, cluster.working) == stop.split()[-1]
