"""Real Slurm judges each stop. The scenes run side by side in one cluster, under one hub.

GPUTALLY_SCENES_SEED gives other scenes.
"""

import collections
import os
import re
import subprocess

import slurm_scenes
from harness import wait_for
from namespaces import PATH
from policy_rig import entries, head_of, ids, open_to_hub
from slurm_site_rig import Site

SEED = int(os.environ.get("GPUTALLY_SCENES_SEED", "1"))
PATIENCE = 300
# The others' jobs do no work either, which is cheaper than a load on each of their GPUs.
POLICY = """\
[policy]
scheduler = slurm
mode = enforce
interval = 2s
idle_warn = 2s
idle_stop = 4s
max_stops_per_hour = 1000
notify_command = /bin/true
exempt_users = bob, cy, dan
"""
Job = collections.namedtuple("Job", "scene user state gpus")


def site_for(scenes):
    lines = ["PartitionName={} Nodes={} {}".format(s.name, ",".join(s.nodes), s.partition)
             for s in scenes]
    lines.append(",".join(["Licenses=spare", *(licence for s in scenes for licence in s.licences)]))
    return Site([machine for s in scenes for machine in s.machines], "\n".join(lines) + "\n")


def shell(site, lines):
    return subprocess.run(site.argv("sh", "-e", user=None), env=dict(site.env, PATH=PATH),
                          input="\n".join(lines), stdout=subprocess.PIPE, encoding="utf-8",
                          check=True).stdout.split()


def submit(site, scenes, which):
    """Sets each scene's `ids`."""
    made = shell(site, [
        "setpriv --reuid {0} --regid {0} --init-groups sbatch --parsable -D {1} -p {2} {3} "
        "--wrap 'exec sleep 9999'".format(user, site.home(user), s.name,
                                          options.format(*getattr(s, "ids", ())))
        for s in scenes for user, options in getattr(s, which)])
    for scene in scenes:
        scene.ids = [made.pop(0) for _ in getattr(scene, which)]


def numbers(text):
    """Those in "1-3,7"."""
    ends = [[int(end) for end in part.split("-")] for part in text.split(",")]
    return [number for pair in ends for number in range(pair[0], pair[-1] + 1)]


def jobs(site):
    found = {}
    for line in site.run("scontrol", "-do", "show", "job", user=None).splitlines():
        field = dict(re.findall(r"(\w+)=(\S*)", line))
        found[field["JobId"]] = Job(
            field["Partition"], field["UserId"].split("(")[0], field["JobState"],
            {(node, gpu) for nodes, gpus in re.findall(
                r" Nodes=n\[?([\d,-]+)\]? CPU_IDs=\S+ Mem=\d+ GRES=\S*?IDX:([\d,-]+)", line)
             for node in numbers(nodes) for gpu in numbers(gpus)})
    return found


def taken(site, before, stopped):
    """Those of the stopped jobs on whose GPUs another user's job now runs."""
    others = {gpu for job in jobs(site).values() if job.state == "RUNNING" and job.user != "ada"
              for gpu in job.gpus}
    return {job_id for job_id in stopped if before[job_id].gpus & others}


def await_changes(read, count, what):
    seen = set()
    wait_for(lambda: seen.add(read()) or len(seen) > count, what, PATIENCE, 1)


def await_scheduler(site):
    """Until it has started all that it is going to."""
    wait_for(lambda: all(job.state != "COMPLETING" for job in jobs(site).values()), "jobs to end",
             PATIENCE, 1)
    # Backfill skips its turn when nothing has changed.
    await_changes(lambda: shell(site, [
        "scontrol update partition=s0 state=up", "sdiag | grep -A1 'Total cycles' | tail -2"])[2],
        3, "backfill")


def await_hub(hub, idle):
    """Until each idle job is stopped or spared, and some rounds have changed nothing."""
    wait_for(lambda: ids(hub, "stop,spare") >= idle, "each idle job's turn", PATIENCE, 2)
    before = None
    while before != entries(hub, "stop,result"):
        before = entries(hub, "stop,result")
        await_changes(lambda: hub.json("policy", "log", "--limit", "1")["last_round"], 5, "rounds")


def test_every_stop_starts_another_users_job(folder):
    scenes = slurm_scenes.make(SEED)
    assert len(scenes) >= 40
    with site_for(scenes) as site:
        open_to_hub(site, "[slurm]\nreport = no\n[hub]\nuser = nobody\n")
        site.install()
        site.start()
        site.manage(["add account all", "add user ada,bob,cy,dan account=all",
                     *(line for scene in scenes for line in scene.accounts)])
        # The controller hears of them a little later, and in order.
        site.manage(["add qos last"])
        wait_for(lambda: "QOS=last" in site.run("scontrol", "show", "assoc_mgr", "flags=qos",
                                                user=None), "the limits")
        submit(site, scenes, "running")
        # Of an array, the first task runs.
        started = sum(len(scene.running) for scene in scenes)
        wait_for(lambda: sum(job.state == "RUNNING" for job in jobs(site).values()) >= started,
                 "the nodes to fill", PATIENCE, 1)
        shell(site, [command for scene in scenes for command in scene.commands])
        submit(site, scenes, "pending")
        await_scheduler(site)
        before = jobs(site)
        idle = {job_id for job_id, job in before.items()
                if job.user == "ada" and job.state == "RUNNING"}

        with head_of(site, folder, interval="5s", config=POLICY) as hub:
            await_hub(hub.start(), idle)
            await_scheduler(site)
            stopped = ids(hub, "stop")
            helped = taken(site, before, stopped)
            wait_for(lambda: ids(hub, "result") >= helped, "the results", PATIENCE, 1)
            results = {entry["reason"] for entry in entries(hub, "result")}

        # Where nothing was stopped, see what would have come of it.
        served = {before[job_id].scene for job_id in stopped}
        rest = {job_id for job_id in idle if before[job_id].scene not in served}
        shell(site, ["scancel -u ada -t PD", "scancel " + " ".join(rest)])
        await_scheduler(site)
        missed = {before[job_id].scene for job_id in taken(site, before, rest)}

        wrong = {before[job_id].scene for job_id in stopped - helped}
        summary = "{} scenes, {} stops, {} of them for nothing; {} of {} chances taken\n".format(
            len(scenes), len(stopped), len(stopped - helped), len(served), len(served | missed))
        summary += "".join("{:4}{:36}{:8}{}\n".format(
            s.name, s.title, "WRONG" if s.name in wrong else "stop" if s.name in served
            else "MISSED" if s.name in missed else "-",
            (s.machines, s.running, s.pending) if s.name in wrong | missed else "")
            for s in scenes)
        print(summary)
        assert not wrong and results == {"started"}, summary
        assert len(served) >= max(0.9 * len(served | missed), len(scenes) / 3), summary
