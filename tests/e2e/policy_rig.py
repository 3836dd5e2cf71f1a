"""A hub that applies policy to a scheduler, and the story that each scheduler is put through."""

import json
import types

from harness import GPUTALLY, run, wait_for
from hub_rig import GPUTALLY_HUB, Hub

IDLE, WORK = "mem=1G,for=forever", "util=90,mem=1G,for=forever"
ENFORCE = """\
[policy]
scheduler = {}
mode = enforce
interval = {}
idle_warn = 3s
idle_stop = 7s
max_gpus_per_user = 50%
"""


class Head(Hub):
    """A hub beside a scheduler. It shows its log, and stops, at the end of a `with`."""

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        print(self.log())
        self.stop()

    def beside(self, *words):
        """Run gputally where the scheduler can be reached."""
        prefix = self.argv[:self.argv.index(GPUTALLY_HUB)]
        return run([*prefix, GPUTALLY, "--config", self.config, *words], self.env)

    def release_all(self):
        return self.beside("policy", "release-all", "--state-dir", self.state)

    def findings(self):
        """The codes of what doctor finds."""
        found = json.loads(self.beside("--hub", self.url, "doctor", "--json").stdout)["findings"]
        return {each["code"] for each in found}


def open_to_hub(cluster, config=""):
    """Before a Slurm cluster is installed: its nodes will answer a hub, under its MUNGE."""
    cluster.config.write_text("[munge]\nsocket = {}/munge/socket\n".format(cluster.folder) + config)
    for number, node in enumerate(cluster.nodes):
        node.listen = "127.0.0.1:{}".format(9841 + number)


def head_of(cluster, folder, **options):
    """A hub for such a cluster, not yet started."""
    return Head(folder, [node.listen for node in cluster.nodes],
                types.SimpleNamespace(config=cluster.config.read_text()),
                prefix=cluster.namespaces.enter, env=cluster.env, **options)


def entries(hub, action):
    """The log's entries for these actions, oldest first."""
    return hub.json("policy", "log", "--action", action)["entries"][::-1]


def ids(hub, action):
    return {entry["id"] for entry in entries(hub, action) if entry["outcome"] == "done"}


def queue(hub):
    """For each user, the jobs and GPUs that wait, and the jobs that are blocked."""
    users = hub.get("/api/v1/queue")[1]["users"]
    return users and {row["user"]: (row["jobs"], row["gpus"], row["blocked_jobs"]) for row in users}


def await_queue(hub, wanted):
    try:
        wait_for(lambda: queue(hub) == wanted, interval=0.5)
    except AssertionError:
        assert queue(hub) == wanted, hub.get("/api/v1/queue")


def await_spared(hub, idle):
    """Wait until these jobs are past their deadlines, and check that nothing came of that."""
    wait_for(lambda: ids(hub, "spare") >= set(idle), "the idle jobs to be spared", interval=1)
    assert entries(hub, "signal,stop,hold") == []


def check_one_stop(hub, idle, working):
    """Return the id of the one job that was stopped, after its warning."""
    wait_for(lambda: ids(hub, "stop"), "a stop", interval=1)
    stop, = (entry for entry in entries(hub, "stop") if entry["outcome"] == "done")
    warning = next(entry for entry in entries(hub, "warn") if entry["id"] == stop["id"])
    assert stop["id"] in idle and warning["time"] < warning["deadline"] <= stop["time"]
    scope = ("--cluster", stop["scope"]) if stop["scope"] else ()
    about_it = [entry for entry in entries(hub, "warn,advise,spare") if entry["id"] == working]
    assert not about_it, about_it
    wait_for(lambda: hub.json("job", stop["id"], *scope)["end_reason"] == "policy",
             "the stopped job's end", interval=1)
    return stop["id"]
