"""A cluster of slurm_rig.py as a site has it: unlike nodes, memory and cores that are counted, and
slurmdbd with limits that are enforced."""

import collections
import re
import shutil
import subprocess

import parts
from namespaces import PATH, run, wait_for, write_users
from slurm_rig import GPUS, NODE_LINE, Cluster

MORE_USERS = {"cy": 61003, "dan": 61004}
# Every node has GPUS GPUs. `memory` is in MiB.
Machine = collections.namedtuple("Machine", "kind cpus threads memory features")

SETTINGS = """\
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
GresTypes=gpu,nic
PriorityType=priority/multifactor
PriorityWeightPartition=10000
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=localhost
AccountingStoragePass={folder}/munge/socket
AccountingStorageTRES=gres/gpu,gres/gpu:a100,gres/gpu:v100
AccountingStorageEnforce=limits,qos
SchedulerParameters=batch_sched_delay=0,sched_interval=2,bf_interval=2,default_queue_depth=1000
MessageTimeout=60
TreeWidth=1000
"""
DATABASE = """\
AuthInfo=socket={folder}/munge/socket
DbdHost=localhost
SlurmUser=root
PidFile={folder}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""
SMALL = ("--innodb-buffer-pool-size=32M", "--innodb-log-file-size=4M",
         "--innodb-flush-log-at-trx-commit=0", "--debug-no-sync")


class Site(Cluster):
    """The nodes are n1, n2... `lines` end slurm.conf, and have the partitions."""

    # Or each of many daemons would go through the processes of all the nodes.
    node_flags = ("-p", "--fork", "--mount-proc")

    def __init__(self, machines, lines):
        for program in ("slurmdbd", "mariadbd"):
            if not shutil.which(program, path=PATH):
                parts.missing(program + " (Debian: slurmdbd mariadb-server-core)")
        self.machines, self.lines = machines, lines
        super().__init__(nodes=len(machines))
        # So many daemons would otherwise spend their time waiting for one disk.
        (self.folder / "database").mkdir()
        for owner, name in [(self, "state"), (self, "database"),
                            *((node, "state") for node in self.nodes)]:
            run([*owner.namespaces.enter, "mount", "-t", "tmpfs", "-o", "mode=755", "none",
                 owner.folder / name])

    def _write_users(self, names):
        write_users(self.folder, self.home,
                    "".join("{0}:x:{1}:{1}::/tmp:/bin/sh\n".format(*user)
                            for user in MORE_USERS.items()),
                    "".join("{}:x:{}:\n".format(*user) for user in MORE_USERS.items()))
        for user in MORE_USERS:
            self.home(user).mkdir()
            self.home(user).chmod(0o777)
        (self.folder / "etc/hosts").write_text(
            "".join("127.0.0.1 {}\n".format(name)
                    for name in ("localhost", *("host-" + name for name in names))))

    def _write_slurm_files(self, names):
        super()._write_slurm_files(names)
        settings = SETTINGS.format(folder=self.folder)
        replaced = ("NodeName", "PartitionName", *re.findall(r"^\w+", settings, re.M))
        kept = [line for line in self.conf.read_text().splitlines(True)
                if line.split("=")[0] not in replaced]
        nodes, gres = "", ""
        for number, (name, machine) in enumerate(zip(names, self.machines)):
            nodes += ("{0} Sockets=1 CoresPerSocket={1} ThreadsPerCore={2.threads} RealMemory="
                      "{2.memory} Features={2.features} Gres=gpu:{2.kind}:{3},nic:1\n"
                      ).format(NODE_LINE.format(name, 16821 + number),
                               machine.cpus // machine.threads, machine, GPUS)
            gres += "NodeName={0} Name=gpu Type={1} File={2}/dev/nvidia[0-{3}]\n".format(
                name, machine.kind, self.folder, GPUS - 1)
            gres += "NodeName={} Name=nic Count=1 Flags=CountOnly\n".format(name)
        self.conf.write_text("".join(kept) + settings + nodes + self.lines)
        (self.folder / "gres.conf").write_text(gres)
        (self.folder / "slurmdbd.conf").write_text(DATABASE.format(folder=self.folder))
        (self.folder / "slurmdbd.conf").chmod(0o600)

    def start_munge(self):
        """And then the database, which the controller needs from its start."""
        super().start_munge()
        data = self.folder / "database"
        subprocess.run([*self.namespaces.enter, "mariadb-install-db", "--no-defaults",
                        "--user=root", "--skip-test-db", "--skip-name-resolve",
                        "--datadir={}".format(data), *SMALL],
                       env={"PATH": PATH}, stdout=subprocess.DEVNULL, check=True)
        self.spawn("mariadbd", self.namespaces, [
            "mariadbd", "--no-defaults", "--user=root", "--skip-grant-tables",
            "--bind-address=127.0.0.1", "--datadir={}".format(data),
            "--socket={}/mariadb".format(self.folder), *SMALL], {})
        wait_for((self.folder / "mariadb").exists, "mariadbd", 120)
        self.spawn("slurmdbd", self.namespaces, ["slurmdbd", "-D"], self.env)
        wait_for(lambda: run(self.argv("sacctmgr", "-i", "add", "cluster", "lab", user=None),
                             self.env, check=False).returncode == 0, "slurmdbd", 120)
        self.manage("add qos " + name for name in re.findall(r"QoS=(\w+)", self.lines))

    def manage(self, commands):
        """Run these in one sacctmgr. It knows of GPUs only once the controller has started."""
        subprocess.run(self.argv("sacctmgr", "-i", user=None), env=dict(self.env, PATH=PATH),
                       input="\n".join([*commands, "quit\n"]).encode(),
                       stdout=subprocess.DEVNULL, check=True)
