"""Scenes for test_stops_slurm.py. Each has nodes and a partition of its own. ada's jobs are idle,
cy's are exempt, and bob and dan wait.

A theme is given `easy`, and then aims at a scene in which a stop helps; otherwise at one just
beyond that. Only Slurm says whether it does.
"""

import random

from slurm_rig import GPUS
from slurm_site_rig import Machine

KINDS, FEATURES = ("a100", "v100"), ("fast", "roomy")


class Scene:
    """A job is its user and sbatch's options, in which {0} is the id of the first that runs."""

    def __init__(self, rng, number, first_node):
        self.rng, self.name, self.first_node = rng, "s{}".format(number), first_node
        self.machines, self.running, self.pending = [], [], []
        self.partition, self.licences, self.accounts, self.commands = "", [], [], []

    @property
    def nodes(self):
        return ["n{}".format(self.first_node + i) for i in range(len(self.machines))]

    def machine(self, **fixed):
        pick = self.rng.choice
        self.machines.append(Machine(pick(KINDS), pick((12, 16)), pick((1, 2)),
                                     pick((12000, 16000)), pick(FEATURES))._replace(**fixed))
        return self.machines[-1]

    def run(self, user, gpus, cpus=2, memory=1000, more=""):
        self.running.append((user, "-w {} --gres=gpu:{} -c{} --mem={} {}".format(
            self.nodes[-1], gpus, cpus, memory, more)))

    def full_node(self, idle=None, more="", **fixed):
        """Sets `gpus`, `cpus` and `memory` to what is free there once ada's jobs are gone."""
        machine, pick = self.machine(**fixed), self.rng.choice
        idle = pick(([1], [2], [1, 1])) if idle is None else idle
        cpus, memory = pick((2, 4, 6)), pick((2000, 4000, 6000))
        for gpus in idle:
            self.run("ada", gpus, pick((1, 2)), pick((500, 2000)), more)
        self.run("cy", GPUS - sum(idle), cpus, memory, more)
        self.gpus, self.cpus, self.memory = sum(idle), machine.cpus - cpus, machine.memory - memory
        return machine

    def wait(self, options, user="bob"):
        self.pending.append((user, options))

    def wait_behind(self, options):
        """Behind a job that waits for a whole node, so that its own reason is only Priority."""
        self.wait("--gres=gpu:1 --exclusive", "dan")
        self.wait(options)


def gpus(s, easy, _):
    s.full_node()
    s.wait("--gres=gpu:{}".format(s.gpus + (not easy)))


def free_gpu_without_memory(s, easy, _):
    machine = s.machine()
    s.run("cy", GPUS - 1, memory=machine.memory - 500)
    s.full_node([1])
    s.wait("--gres=gpu:1 --mem={}".format(s.memory + (not easy)))


def types(s, easy, _):
    s.full_node([], kind="v100")
    s.full_node(kind="a100")
    s.wait("--gpus={}:1".format("a100" if easy else "v100"))


def memory(s, easy, way):
    s.full_node([2], threads=2)
    need = s.memory + (0 if easy else 400)
    s.wait("--gres=gpu:2 " + ("--mem={}".format(need),
                              "-c3 --mem-per-cpu={}".format(need // 4),
                              "--mem-per-gpu={}".format(need // 2),
                              "--cpus-per-gpu=2 --mem-per-cpu={}".format(need // 4))[way])


def cores(s, easy, way):
    s.full_node([2], threads=2)
    need = s.cpus + (0 if easy else 2)
    s.partition = "DefCpuPerGPU={}".format(need // 2) if way == 2 else ""
    s.wait("--gres=gpu:2 " + ("-c{}".format(need), "-c{} --hint=nomultithread".format(need // 2),
                              "")[way])


def features(s, easy, way):
    s.full_node([], features="fast")
    s.full_node(features="roomy")
    s.wait("--gres=gpu:1 " + ("-C " + FEATURES[easy], "-x " + s.nodes[not easy])[way])


def whole_node(s, easy, way):
    s.machine()
    s.run("ada", 2)
    s.run("ada" if easy else "cy", 2 if way else 1)
    s.wait(("--gres=gpu:1 --exclusive", "--gres=gpu:4 --mem=0" if easy else "--gres=gpu:1 --mem=0"
            )[way])


def several_nodes(s, easy, way):
    s.full_node([2])
    s.full_node([1] if easy else [])
    s.wait(("-N2 --gres=gpu:1", "-N2 --gpus={}".format(3 if easy else 2))[way])


def wide_idle_job(s, easy, _):
    for _ in range(2):
        s.machine(cpus=12, memory=12000)
        s.run("cy", 3, 4, 4000)
    s.running.append(("ada", "-N2 --gres=gpu:1 --ntasks-per-node=4 --mem-per-cpu=1000"))
    s.wait("-N2 --gres=gpu:1 -c8 --mem={}".format(8000 + (not easy)))


def arrays(s, easy, _):
    s.machine()
    s.run("bob", 1, more="--array=1-4%{}".format(2 if easy else 1))
    s.run("ada", 1)
    s.run("cy", 2)
    s.running.reverse()


def dependencies(s, easy, _):
    s.full_node([1])
    s.wait("--gres=gpu:1 -d " + ("after:{1}" if easy else "afterok:{1}"))


def own_next_job(s, easy, way):
    s.full_node([1])
    s.wait("--gres=gpu:1 " + ("", "--array=1-30", "-d afterany:{0}")[way], "ada")
    s.wait("--gres=gpu:{}".format(1 if easy else 2))


def limits(s, easy, way):
    s.machine()
    s.run("ada", 1)
    most = "gres/gpu={}".format(2 if easy else 1)
    if way == 1:
        s.accounts = ["add account {0} GrpTRES={1}".format(s.name, most),
                      "add account {0}sub parent={0}".format(s.name),
                      "add user bob,cy account={}sub".format(s.name)]
    elif way == 0:
        s.accounts = ["add qos {} MaxTRESPerUser={}".format(s.name, most),
                      "modify user bob set qos+=" + s.name]
    else:
        s.accounts = ["modify qos {} set MaxJobsPerUser={}".format(s.name, 2 if easy else 1)]
    s.partition = "QoS=" + s.name if way == 2 else ""
    under = ("-q " + s.name, "-A {}sub".format(s.name), "")[way]
    s.run("cy" if way == 1 else "bob", 1, more=under)
    s.run("cy", 2)
    s.wait_behind("--gres=gpu:1 " + under)


def licences(s, easy, _):
    s.full_node([1])
    s.licences = ["{}:{}".format(s.name, 2 if easy else 1)]
    s.running[-1] = ("cy", s.running[-1][1] + " -L " + s.name)
    s.wait_behind("--gres=gpu:1 -L " + s.name)


def other_resources(s, easy, _):
    s.machine()
    s.run("ada", 1)
    s.run("cy", "3" if easy else "3,nic:1")
    s.wait("--gres=gpu:1,nic:1")


def reservations(s, easy, _):
    s.full_node([1])
    s.commands = ["scontrol create reservation starttime=now+3hours duration=60 users=root "
                  "flags=maint,ignore_jobs nodes=" + s.nodes[0]]
    s.wait("--gres=gpu:1 -t " + ("60" if easy else "300"))


def backfill(s, easy, _):
    s.full_node([1], "-t 180")
    s.wait("--gres=gpu:1 --exclusive -t 600", "dan")
    s.wait("--gres=gpu:1 -t " + ("60" if easy else "300"))


def job_without_gpus_ahead(s, easy, _):
    s.full_node([1])
    s.wait("-c{}".format(s.cpus + 2 * easy), "dan")
    s.wait("--gres=gpu:1")


def anything(s, _easy, _way):
    """One or two nodes, and up to three waiters, with no aim at all."""
    pick = s.rng.choice
    for _ in range(pick((1, 1, 2))):
        s.full_node(pick(([1], [2], [1, 1], [1, 2], [1, 1, 1])), pick(("", "-t 180")))
    for user in s.rng.sample(("ada", "bob", "dan"), pick((1, 2, 3))):
        s.wait(" ".join((
            pick(("--gres=gpu:1", "--gres=gpu:2", "--gpus=1", "--gpus=2", "--gpus=3",
                  "-n2 --gpus-per-task=1", "-N{} --gres=gpu:1".format(len(s.machines)))),
            pick(("", "", "-c2", "-c3", "-c5", "--cpus-per-gpu=3", "-c2 --hint=nomultithread")),
            pick(("", "--mem=3000", "--mem=7000", "--mem-per-cpu=900", "--mem-per-gpu=3000")),
            pick(("", "-t 60", "-t 300")), pick(("", "", "", "--array=1-2")))), user)


# With the number of ways in which each can be played.
THEMES = {gpus: 1, free_gpu_without_memory: 1, types: 1, memory: 4, cores: 3, features: 2,
          whole_node: 2, several_nodes: 2, wide_idle_job: 1, arrays: 1, dependencies: 1,
          own_next_job: 3, limits: 3, licences: 1, other_resources: 1, reservations: 1, backfill: 1,
          job_without_gpus_ahead: 1, anything: 5}


def make(seed):
    """Each theme on both sides of its line, and each further way on one."""
    rng, scenes = random.Random(seed), []
    for theme, ways in THEMES.items():
        order = rng.sample(range(ways), ways)
        for way, easy in [(order[0], False), (order[0], True),
                          *((way, rng.random() < 0.6) for way in order[1:])]:
            scene = Scene(rng, len(scenes), 1 + sum(len(other.machines) for other in scenes))
            scene.title = "{} {} {}".format(theme.__name__, way, "easy" if easy else "hard")
            theme(scene, easy, way)
            scenes.append(scene)
    return scenes
