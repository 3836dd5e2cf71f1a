"""A throwaway cluster of real Slurm daemons, with a gputallyd and simulated GPUs on each node.

The cluster has a network, users and host names of its own, and each node has its own /run and
/var/lib, so nothing here can reach a Slurm or a gputallyd that the machine really runs.
"""

import collections
import json
import os
import random
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import parts
from namespaces import (PATH, PATIENCE, Namespaces, kill_network, need_namespaces, private_etc, run,
                        wait_for, write_users)
from simnode import BUILD, SIM, SimNode

GPUTALLY = str(BUILD.resolve() / "bin" / "gputally")
GPUTALLYD = str(BUILD.resolve() / "bin" / "gputallyd")
LAB_GID = 61010  # ada's other group
GPUS = 4
FREEZER = Path("/sys/fs/cgroup/freezer")

SLURM_CONF = """\
ClusterName=lab
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=16817
SlurmUser=root
FirstJobId={first_job}
AuthInfo=socket={folder}/munge/socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n/slurmd
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n/slurmd.pid
ProctrackType=proctrack/{proctrack}
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
GresTypes=gpu,shard
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0,bf_interval=1
NodeName=DEFAULT CPUs=16 Gres=gpu:a100:{gpus},shard:{shards}
{nodes}
PartitionName=gpu Nodes=ALL Default=YES
PartitionName=short Nodes=ALL
"""
NODE_LINE = "NodeName={0} NodeHostname=host-{0} NodeAddr=127.0.0.1 Port={1}"


def count_queries(sdiag):
    """From sdiag's output, how often the controller has been asked for each kind of information."""
    found = re.findall(r"(REQUEST_\w*(?:INFO|STATE)\w*) +\( *\d+\) count:(\d+)", sdiag)
    return collections.Counter({name: int(count) for name, count in found
                                if name != "REQUEST_STATS_INFO"})  # sdiag's own


def single_queries(count):
    """What so many runs of `squeue --local -j ID` count as. It always reads the partitions too."""
    return {"REQUEST_JOB_INFO_SINGLE": count, "REQUEST_PARTITION_INFO": count}


def wait_for_report(path):
    """The file's text, once it has a report. On a slow machine that is after the job's end."""
    wait_for(lambda: "GPU report for job" in path.read_text(), "the report in " + path.name)
    return path.read_text()


class Node:
    def __init__(self, cluster, name, minors):
        self.cluster, self.name = cluster, name
        self.folder = cluster.folder / name
        for part in ("run", "state", "etc"):
            (self.folder / part).mkdir(parents=True)
        self.socket = self.folder / "run" / "gputally.sock"
        self.sim = SimNode(self.folder, gpus=GPUS, minors=minors)
        self.daemon, self.listen = None, "off"
        # The default folders lead to this node's own, and a real site's file is hidden.
        self.namespaces = Namespaces(["-m", "-u", *cluster.node_flags], """
            hostname host-{name}
            mount -t tmpfs -o mode=755 none /run
            mount -t tmpfs -o mode=755 none /var/lib
            ln -s {folder}/run /run/gputally
            ln -s {folder}/state /var/lib/gputally
            [ ! -d /etc/gputally ] || mount --bind {folder}/etc /etc/gputally
            """.format(name=name, folder=self.folder), cluster.namespaces.enter)

    def start_daemon(self):
        self.daemon = self.cluster.spawn(
            self.name + "-gputallyd", self.namespaces,
            [GPUTALLYD, "--config", self.cluster.config, "--socket", self.socket, "--state-dir",
             self.folder / "state", "--listen", self.listen, "--node-name", self.name],
            self.sim.env)
        wait_for(lambda: len((self.ask("status") or {}).get("gpus", ())) == GPUS, "gputallyd")

    def stop_daemon(self):
        self.daemon.kill()
        self.daemon.wait()

    def gputally(self, *words, check=True):
        return run([GPUTALLY, "--config", self.cluster.config, "--socket", self.socket, *words],
                   check=check)

    def ask(self, *words):
        """The verb's JSON, or None if it fails."""
        done = self.gputally(*words, "--json", check=False)
        return json.loads(done.stdout) if done.returncode == 0 else None

    def job(self, job_id, **wanted):
        """Wait until the job is on the books with these values, and return it."""
        def ready():
            job = self.ask("job", job_id)
            return job and all(job.get(key) == value for key, value in wanted.items()) and job
        try:
            return wait_for(ready, "job {} with {} on {}".format(job_id, wanted, self.name),
                            3 * PATIENCE)
        except AssertionError as error:
            raise AssertionError("{}; the books have {}, and Slurm has {}".format(
                error, self.ask("job", job_id),
                self.cluster.run("scontrol", "-d", "show", "job", user=None))) from None

    def check_busy(self, job_id, label):
        """Wait until the job is final, compare it with the truth about a load, and return it."""
        job = self.job(job_id, final=True)
        truth = self.sim.busy(label)
        assert truth > 0
        assert abs(job["busy_seconds"] - truth) <= 0.4, (truth, job)
        return job

    def wait_for_load(self, label):
        wait_for(lambda: any(load["label"] == label and load["busy_seconds"] > 1
                             for load in self.sim.truth()["loads"]), "the load " + label)


class Cluster:
    """Make it, adjust its files, and then call install() and start() in either order.

    Clusters share /proc, so a daemon that starts asks about other clusters' jobs on a node of the
    same name. A test that counts queries therefore needs `own_names`, in place of n1, n2...
    """

    node_flags = ()  # for unshare

    def __init__(self, nodes=1, minors=None, freezer=False, own_names=False):
        need_namespaces()
        for program in ("slurmctld", "slurmd", "sbatch", "munged", "ip", "setpriv"):
            if not shutil.which(program, path=PATH):
                parts.missing(program + " (Debian: slurm-wlm munge iproute2)")
        if freezer and not os.access(str(FREEZER / "tasks"), os.W_OK):
            parts.missing("a cgroup v1 freezer hierarchy")
        # Not under pytest's folder, which other users cannot enter.
        self.folder = Path(tempfile.mkdtemp(prefix="gputally-slurm.", dir="/tmp"))
        self.folder.chmod(0o755)
        self.conf, self.config = self.folder / "slurm.conf", self.folder / "gputally.conf"
        self.env = {"SLURM_CONF": str(self.conf), "SLURM_TIME_FORMAT": "%s"}
        self.freezer = FREEZER / self.folder.name if freezer else None
        self._processes = []
        prefix = "n{}x".format(os.urandom(4).hex()) if own_names else "n"
        names = [prefix + str(number + 1) for number in range(nodes)]
        self._write_users(names)
        self._write_slurm_files(names)
        self.namespaces = Namespaces(["-n", "-m", "-u"], self._preparation())
        self.nodes = [Node(self, name, minors) for name in names]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        print(self.logs())  # pytest shows it after a failure
        spaces = [node.namespaces for node in self.nodes] + [self.namespaces]
        kill_network(spaces)
        for namespaces in spaces:
            namespaces.close()
        for process in self._processes:
            process.wait()
        if self.freezer:
            for folder, _, _ in os.walk(str(self.freezer), topdown=False):
                os.rmdir(folder)
        shutil.rmtree(str(self.folder))

    def _write_users(self, names):
        write_users(self.folder, self.home, more_groups="lab:x:{}:ada\n".format(LAB_GID))
        (self.folder / "etc/hosts").write_text(
            "127.0.0.1 localhost {}\n".format(" ".join("host-" + name for name in names)))
        # The build may lie where these users cannot go.
        self.sim = shutil.copy(SIM, str(self.folder))

    def _write_slurm_files(self, names):
        for part in ("state", "munge", "dev", "cgroup/freezer"):
            (self.folder / part).mkdir(parents=True)
        (self.folder / "munge/key").write_bytes(os.urandom(128))
        (self.folder / "munge/key").chmod(0o600)
        for minor in range(GPUS):
            (self.folder / "dev/nvidia{}".format(minor)).symlink_to("/dev/null")
        # Clusters share /proc, where a job's processes are known by its id alone.
        self.conf.write_text(SLURM_CONF.format(
            first_job=random.SystemRandom().randrange(100000, 60000000),
            folder=self.folder, gpus=GPUS, shards=2 * GPUS,
            proctrack="cgroup" if self.freezer else "linuxproc",
            nodes="\n".join(NODE_LINE.format(name, 16821 + i) for i, name in enumerate(names))))
        (self.folder / "gres.conf").write_text(
            "Name=gpu Type=a100 File={}/dev/nvidia[0-{}]\nName=shard Count={}\n".format(
                self.folder, GPUS - 1, 2 * GPUS))
        (self.folder / "cgroup.conf").write_text(
            "CgroupPlugin=cgroup/v1\nCgroupMountpoint={}/cgroup\n".format(self.folder))
        self.config.write_text("")

    def _preparation(self):
        # With only 127.0.0.1, getaddrinfo() finds no address that Slurm may use.
        script = "hostname localhost; ip link set lo up; ip addr add 127.0.0.2/8 dev lo\n"
        script += private_etc(self.folder)
        if self.freezer:
            self.freezer.mkdir()
            script += "mount --bind {} {}/cgroup/freezer\n".format(self.freezer, self.folder)
        return script

    def home(self, user="ada"):
        return self.folder / "home" / user

    def spawn(self, name, namespaces, argv, env):
        # With SLURM_CONF first in its environment, slurmstepd's title is cut short.
        # Linux may share the cores out by session, and each job has one; so has a real service.
        with open(str(self.folder / (name + ".log")), "a") as log:
            process = subprocess.Popen([*namespaces.enter, *map(str, argv)], stdout=log, stderr=log,
                                       stdin=subprocess.DEVNULL, env={**env, "PATH": PATH},
                                       start_new_session=True)
        self._processes.append(process)
        return process

    def logs(self):
        return "".join("--- {}\n{}".format(log.name, log.read_text(errors="replace")[-3000:])
                       for log in sorted(self.folder.glob("*.log")))

    def install(self, *flags):
        """Do as `gputally FLAGS setup slurm` says. Only with flags may it need scripts."""
        write = ["--write", self.folder / "hooks"] if flags else []
        printed = run([*self.nodes[0].namespaces.enter, GPUTALLY, *flags, "setup", "slurm", *write],
                      self.env).stdout
        kept = [line for line in self.conf.read_text().splitlines(True)
                if not line.startswith(("Prolog", "Epilog"))]
        self.conf.write_text("".join(kept) + printed)
        if self._processes:
            self.run("scontrol", "reconfigure", user=None)

    def start_munge(self):
        munge = self.folder / "munge"
        self.spawn("munged", self.namespaces, [
            "munged", "--foreground", "--key-file", munge / "key", "--socket", munge / "socket",
            "--pid-file", munge / "pid", "--seed-file", munge / "seed"], {})
        wait_for((munge / "socket").exists, "munged")

    def start(self, daemons=True):
        self.start_munge()
        self.spawn("slurmctld", self.namespaces, ["slurmctld", "-D", "-c"], self.env)
        wait_for(lambda: "Running as primary" in self.logs(), "slurmctld")
        for node in self.nodes:
            self.spawn(node.name + "-slurmd", node.namespaces, ["slurmd", "-D", "-N", node.name],
                       self.env)
            if daemons:
                node.start_daemon()
        wait_for(lambda: self.node_states() == {"idle"}, "the nodes")

    def argv(self, *words, user="ada"):
        become = ["setpriv", "--reuid", user, "--regid", user, "--init-groups"] if user else []
        return [*self.namespaces.enter, "env", "-C", self.home(user or "ada"), *become, *words]

    def run(self, *words, user="ada"):
        return run(self.argv(*words, user=user), self.env).stdout.strip()

    def load(self, label, *phases):
        """A shell command that puts load on the job's GPUs, on whichever node it runs."""
        return 'GPUTALLY_SIM={}/$SLURMD_NODENAME/node.sim {} load --label {} {}'.format(
            self.folder, self.sim, label, " ".join(map(shlex.quote, phases)))

    def submit(self, script, *options, user="ada"):
        return self.run("sbatch", "--parsable", *options, "--wrap", script, user=user)

    def begin(self, script, *options, user="ada"):
        """Submit a job and wait for its script to start. Slurm calls it RUNNING before that."""
        job_id = self.submit("touch began-$SLURM_JOB_ID; " + script, *options, user=user)
        wait_for((self.home(user) / ("began-" + job_id)).exists, "job {} to begin".format(job_id))
        return job_id

    def field(self, job_id, name):
        return self.run("squeue", "-h", "-t", "all", "-j", job_id, "-O", name + ":", user=None)

    def wait(self, job_id, state="COMPLETED"):
        """Wait for a state. A job reaches its last one only after its Epilog."""
        try:
            wait_for(lambda: set(self.field(job_id, "State").split()) == {state},
                     "job {} to be {}".format(job_id, state))
        except AssertionError as error:
            raise AssertionError("{}; it is {}, for the reason {}".format(
                error, self.field(job_id, "State"), self.field(job_id, "Reason"))) from None

    def queries(self):
        return count_queries(self.run("sdiag", user=None))

    def output(self, job_id, user="ada"):
        return (self.home(user) / "slurm-{}.out".format(job_id)).read_text()

    def reported(self, job_id, user="ada"):
        """The job's output, once it has the report."""
        return wait_for_report(self.home(user) / "slurm-{}.out".format(job_id))

    def node_states(self):
        return set(self.run("sinfo", "-h", "-N", "-o", "%T", user=None).split())

    def until(self, name):
        """A shell command that waits for release(name)."""
        return "until [ -e {}/go-{} ]; do sleep 0.1; done".format(self.folder, name)

    def release(self, name):
        (self.folder / ("go-" + name)).touch()
