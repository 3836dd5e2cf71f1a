"""Real Grid Engine, set up as `gputally setup gridengine` says. The tests share one cell."""

import json
import re
import shutil
import signal

import pytest

import wire
from gridengine_rig import HOST, NODE, Cell
from namespaces import PATH, USERS, wait_for, write_script
from policy_rig import Head, await_queue

pytestmark = pytest.mark.xdist_group("gridengine")

SHOW = 'echo "sees [${CUDA_VISIBLE_DEVICES-unset}]"'
ONE = ("-l", "gpu=1")
IDLE = "mem=1G,for=forever"


@pytest.fixture(scope="module")
def running_cell():
    with Cell() as cell:
        cell.start().install()
        yield cell


@pytest.fixture
def cell(running_cell):
    """The cell with nothing in it. No test may leave the queue in error, or a lease behind."""
    cell = running_cell
    wait_for(lambda: cell.available() == 4, "four free GPUs")
    yield cell
    print(cell.logs(), cell.run("qstat", "-f", "-u", "*"))
    cell.sim.close()
    if not cell.daemon.process:
        cell.daemon.start()
    cell.daemon.process.send_signal(signal.SIGCONT)
    cell.attempt("qdel", "-u", "*")
    wait_for(lambda: not cell.states(), "the jobs to go")
    assert cell.queue_state() == ""
    wait_for(lambda: not leases(cell), "the leases to end")


def leases(cell):
    return {lease["id"]: [gpu["index"] for gpu in lease["gpus"]]
            for lease in cell.daemon.json("leases")["leases"]}


def seen(cell, job_id):
    """What CUDA_VISIBLE_DEVICES was in each run or task of the job so far."""
    return re.findall(r"sees \[(.*)\]", cell.output(job_id))


def wait_for_output(cell, job_id, text):
    wait_for(lambda: text in cell.output(job_id), "'{}' from job {}".format(text, job_id))


def wait_for_started(cell, jobs, count):
    """Return the GPU of each job that has started, once `count` have."""
    def started():
        found = {job: seen(cell, job)[0] for job in jobs if seen(cell, job)}
        return found if len(found) >= count else None
    return wait_for(started, "{} jobs to start".format(count))


def wait_for_a_scheduling_run(cell):
    """A job with no GPU, submitted last, has run: so the scheduler has passed over the others."""
    cell.wait(cell.submit("true"))


def diagnosis(cell, *before):
    report = json.loads(cell.attempt(*before, *cell.daemon.cli_argv("doctor", "--json")).stdout)
    return [(it["code"], it["text"]) for it in report["findings"] if it["check"] == "gridengine"]


def test_it_fills_four_of_four_and_refills(cell):
    # They use no GPU, as in a CPU phase: only their leases keep them apart.
    jobs = [cell.submit(SHOW + "\n" + cell.until("$JOB_ID"), *ONE) for _ in range(5)]
    gpus = wait_for_started(cell, jobs, 4)
    assert sorted(gpus.values()) == ["0", "1", "2", "3"]
    assert leases(cell) == {job: [int(gpu)] for job, gpu in gpus.items()}

    (last,) = set(jobs) - set(gpus)
    first = min(gpus)
    cell.release(first)
    assert wait_for_started(cell, [last], 1) == {last: gpus[first]}


def test_the_books_have_its_submission_suspension_and_end(cell):
    job = cell.submit(SHOW + "\n" + cell.until("$JOB_ID") + "\nexit 3", "-l", "gpu=1,h_rt=0:20:0")
    wait_for_output(cell, job, "sees")
    cell.run("qmod", "-sj", job)
    cell.daemon.wait_for_job(job, lambda books: books["suspended"])
    cell.run("qmod", "-usj", job)
    cell.release(job)
    books = cell.daemon.wait_for_job(job)
    assert (books["end_reason"], books["time_limit_seconds"]) == ("failed", 1200)
    assert books["submit"] <= books["start"] and books["suspended_seconds"] > 0


def test_three_of_four_beside_an_ssh_user_who_is_idle(cell):
    outsider = cell.sim.load(IDLE, gpu=1)
    wait_for(lambda: cell.available() == 3, "the sensor to notice")
    jobs = [cell.submit(SHOW + "\n" + cell.until("never"), *ONE) for _ in range(4)]
    gpus = wait_for_started(cell, jobs, 3)
    assert sorted(gpus.values()) == ["0", "2", "3"]

    # The fourth may be sent while the sensor lags, but not for ever after.
    (last,) = set(jobs) - set(gpus)
    wait_for(lambda: cell.available() == 0, "the sensor to catch up")
    wait_for_a_scheduling_run(cell)
    wait_for(lambda: "q" in cell.states()[last], "the fourth to wait")
    before = cell.output(last)
    wait_for_a_scheduling_run(cell)
    assert cell.output(last) == before and not seen(cell, last)

    outsider.kill()
    assert wait_for_started(cell, [last], 1) == {last: "1"}


def test_the_report_is_in_the_output_file(cell):
    job_id = cell.submit(SHOW + "\n" + cell.load("pair", "util=70,mem=8G,for=3s"),
                         "-l", "gpu=2", "-N", "train")
    cell.wait(job_id)
    job = cell.daemon.wait_for_job(job_id)
    truth = cell.sim.busy("pair")
    print("busy", job["busy_seconds"], "truth", truth)
    assert truth > 0 and abs(job["busy_seconds"] - truth) <= 0.4
    assert (job["scheduler"], job["user"], job["name"]) == ("gridengine", "ada", "train")
    assert seen(cell, job_id) == [",".join(str(gpu["index"]) for gpu in job["gpus"])]
    assert len(job["gpus"]) == 2
    assert cell.daemon.cli("job", job_id).stdout.splitlines()[0] in cell.output(job_id)
    assert not [stay for stay in cell.daemon.stays() if stay["user"] == "ada"]


def test_array_tasks_and_parallel_slots_and_qdel(cell):
    script = SHOW + "\n" + cell.until("never")
    array = cell.submit(script, *ONE, "-t", "1-2")
    parallel = cell.submit(script, *ONE, "-pe", "smp", "2")
    wait_for(lambda: len(seen(cell, array)) == 2 and seen(cell, parallel), "the jobs to start")
    held = leases(cell)
    assert {job: len(gpus) for job, gpus in held.items()} == {
        array + ".1": 1, array + ".2": 1, parallel: 2}
    assert sorted(sum(held.values(), [])) == [0, 1, 2, 3]

    cell.run("qdel", array + ".1", user="ada")
    assert cell.daemon.wait_for_job(array + ".1")["state"] == "ended"
    assert set(leases(cell)) == {array + ".2", parallel}
    summary = cell.daemon.json("job", "--array", array)
    assert (summary["tasks"], summary["running"]) == (2, 1)
    wait_for_output(cell, array, array + ".1")


def test_the_submitters_variables_decide_nothing(cell):
    decoy = cell.folder / "decoy"
    decoy.mkdir()
    (decoy / "environment").write_text("")
    write_script(decoy / "qstat", "touch {}/ran".format(decoy))
    forged = ("-v", "CUDA_VISIBLE_DEVICES=3,GPUTALLY_SOCKET={0}/sock,SGE_JOB_SPOOL_DIR={0},"
              "PATH={0}:/usr/bin:/bin,SGE_ROOT={0},SGE_CELL=other,SGE_QMASTER_PORT=1,"
              "USER=bob,JOB_ID=9999,NSLOTS=4".format(decoy))
    gpu_job, cpu_job = cell.submit(SHOW, *ONE, *forged), cell.submit(SHOW, *forged)
    cell.wait(gpu_job)
    cell.wait(cpu_job)
    assert seen(cell, gpu_job) == ["0"] and cell.daemon.job(gpu_job)["user"] == "ada"
    assert cell.output(cpu_job) == "sees []\n"
    assert cell.daemon.cli("job", cpu_job, check=False).returncode == 1
    assert (decoy / "environment").read_text() == "" and not (decoy / "ran").exists()


def test_a_job_cannot_lease_more_than_it_asked_for(cell):
    order = {"kind": "job", "gpus": 2, "ids": "", "model": "", "min_memory_bytes": 0,
             "duration_us": 0, "adopt": False, "wait": False, "command": 0, "since_us": 0,
             "place": 0, "job": {}}
    client = shutil.copy(wire.__file__, str(cell.folder))
    with open(client, "a") as file:
        file.write("print(*parse(exchange({!r}, message('/api/v1/lease', {!r}))))".format(
            cell.daemon.socket, order))
    job_id = cell.submit("/usr/bin/python3 " + client)
    cell.wait(job_id)
    assert cell.output(job_id).startswith("403 ") and "qsub -l gpu" in cell.output(job_id)


def test_processes_are_traced_to_their_job(cell):
    # The first leaves its tree and session long before it is on a GPU. The second has no lease.
    stray = "(setsid sh -c '{}; {}' &)".format(cell.until("stray"), cell.load("stray", IDLE))
    leased = cell.submit("\n".join([stray, SHOW, cell.until("never")]), *ONE)
    unleased = cell.submit("CUDA_VISIBLE_DEVICES=3 " + cell.load("unleased", IDLE), "-t", "1",
                           user="bob")
    assert wait_for_started(cell, [leased], 1) == {leased: "0"}
    # A new daemon has never seen the stray's parents.
    cell.daemon.kill()
    cell.daemon.start()
    cell.release("stray")
    job = cell.daemon.wait_for_job(leased, lambda job: job["peak_memory_bytes"])
    assert job["peak_memory_bytes"] == 1 << 30
    job = cell.daemon.wait_for_job(unleased + ".1", lambda job: job["gpus"])
    assert (job["scheduler"], job["user"], job["gpus"][0]["index"]) == ("gridengine", "bob", 3)
    assert not [stay for stay in cell.daemon.stays() if stay["user"] in USERS]


def test_jobs_wait_while_the_daemon_is_away(cell):
    running = cell.submit(SHOW + "\n" + cell.until("$JOB_ID"), *ONE)
    wait_for_started(cell, [running], 1)
    cell.daemon.kill()
    wait_for(lambda: cell.available() == 0, "the sensor to report 0")
    waiting = cell.submit(SHOW, *ONE)
    cell.release(running)
    wait_for_a_scheduling_run(cell)
    cell.wait(running)
    assert cell.states() == {waiting: "qw"} and "no GPU report" in cell.output(running)

    cell.daemon.start()
    assert cell.daemon.wait_for_job(running)["state"] == "ended"
    cell.wait(waiting)
    assert len(seen(cell, waiting)) == 1


def test_the_prolog_turns_jobs_away_when_the_sensor_is_wrong(cell):
    liar = write_script(cell.folder / "liar", "while read line; do printf '{}'; done".format(
        "begin\\n{}:gpu:8\\nend\\n".format(HOST)))
    settings = cell.run("qconf", "-sconf", HOST)
    cell.give("-Mconf", re.sub(r"(?m)^load_sensor(.*\\\n)*.*", "load_sensor {}".format(liar),
                               settings), HOST)
    cell.run("qconf", "-mattr", "exechost", "complex_values", "gpu=8", HOST)
    try:
        found = diagnosis(cell)
        assert [code for code, _ in found] == ["gridengine_no_sensor"], found
        outsider = cell.sim.load(IDLE, gpu="0,1,2,3")
        never, later = cell.submit(SHOW, "-l", "gpu=5"), cell.submit(SHOW, *ONE)
        cell.wait(never, "Eqw")
        assert "this node has 4" in cell.output(never)
        wait_for_output(cell, later, "goes back to the queue")

        cell.daemon.process.send_signal(signal.SIGSTOP)
        wait_for_output(cell, later, cell.daemon.socket)
        assert not seen(cell, later) and "no GPU report" not in cell.output(later)
        cell.daemon.process.send_signal(signal.SIGCONT)
        outsider.kill()
        cell.wait(later)
        assert len(seen(cell, later)) == 1 and not seen(cell, never)
    finally:
        cell.daemon.process.send_signal(signal.SIGCONT)
        cell.give("-Mconf", settings, HOST)
        cell.install()


def test_doctor_finishes_though_the_qmaster_is_slow(cell):
    """Its five questions take longer together than any one of them may."""
    slow = write_script(cell.folder / "slow/qconf", 'sleep 1.7; PATH={} qconf "$@"'.format(PATH))
    found = diagnosis(cell, "env", "PATH={}:{}".format(slow.parent, PATH))
    assert [code for code, _ in found] == ["gridengine"], found


def test_the_sites_own_scripts_are_kept(cell):
    own = write_script(cell.folder / "own", 'echo "own $1 of $2 as $(id -un)"')
    for stage, user in (("prolog", ""), ("epilog", "root@")):
        cell.run("qconf", "-mattr", "queue", stage, "{}{} {} $job_id".format(user, own, stage),
                 "all.q")
    cell.run("qconf", "-dattr", "exechost", "complex_values", "gpu", HOST)
    codes, texts = zip(*diagnosis(cell))
    assert codes == ("gridengine_resource", "gridengine_no_hook", "gridengine_no_hook")
    assert "prolog of all.q@" in texts[1] and "epilog of all.q@" in texts[2]
    first = cell.install()
    assert [code for code, _ in diagnosis(cell)] == ["gridengine"]
    assert cell.install() == first and first.count("gridengine-sensor") == 1

    job_id = cell.submit(SHOW, *ONE)
    cell.wait(job_id)
    lines = cell.output(job_id).splitlines()
    assert lines[:2] == ["own prolog of {} as ada".format(job_id), "sees [0]"]
    assert lines[-1] == "own epilog of {} as root".format(job_id)
    assert cell.daemon.cli("job", job_id).stdout.splitlines()[0] in lines


def test_the_hub_lists_the_queue(cell, folder):
    first = cell.submit(cell.load("all", IDLE), *ONE, "-pe", "smp", "4")
    cell.wait(first, "r")
    cell.submit("true", *ONE, "-t", "1-3", user="bob")
    cell.submit("true", *ONE, "-pe", "smp", "2", "-N", "<state>r")
    cell.submit("true", *ONE, "-hold_jid", first)
    cell.submit("true", *ONE, "-a", "203701010000")
    cell.submit("true", "-h")
    with Head(folder, [NODE], config="[policy]\ninterval = 1s\n", env=cell.env,
              prefix=cell.namespaces.enter) as hub:
        await_queue(hub.start(), {"ada": (1, 2, 2), "bob": (3, 3, 0)})
        assert hub.get("/api/v1/queue")[1]["scheduler"] == "gridengine"
