"""A one-node Slurm site as sites run it today: Debian 13 under QEMU, with systemd, cgroup v2,
ConstrainDevices, slurmdbd, and our own Debian packages with their units. Only the driver is
simulated.

A boot is dear, so tests share one: they have the mark GROUP, and use the fixture `vm`. The image
has only Debian's PACKAGES, and is cached. FILES, SCRIPTS and our packages are laid over it at each
boot. A test must undo whatever it changes, beyond its jobs and stopping gputallyd.
"""

import contextlib
import json
import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest

import parts
from roots import Machine, Root, build_folder, must, need_tools

GROUP = pytest.mark.xdist_group("slurm-vm")
PACKAGES = """systemd-sysv dbus munge slurmd slurmctld slurm-client slurmdbd mariadb-server iproute2
    libjansson4 libinih1 libevent-extra-2.1-7t64 libsqlite3-0 libpq5 libncursesw6""".split()
SERVICES = "munge mariadb slurmdbd slurmctld slurmd"
MINORS = [1, 0, 3, 2]  # Slurm's GPU N is /dev/nvidiaN, which is the card MINORS.index(N)

FILES = {
    "etc/hosts": "127.0.0.1 localhost n1 head\n",
    "etc/slurm/slurm.conf": """\
ClusterName=lab
SlurmctldHost=n1(127.0.0.1)
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldPidFile=/run/slurmctld/slurmctld.pid
SlurmdParameters=config_overrides
ReturnToService=2
MinJobAge=2
MpiDefault=none
MailProg=/usr/share/gputally/slurm/mail
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
PrologFlags=Contain
Epilog=/usr/local/bin/note-end
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=256
PriorityType=priority/multifactor
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStorageTRES=gres/gpu
AccountingStorageEnforce=associations,qos
GresTypes=gpu,shard
NodeName=n1 NodeAddr=127.0.0.1 CPUs=16 RealMemory=64000 Gres=gpu:a100:4,shard:8
PartitionName=gpu Nodes=n1 Default=YES
""",
    "etc/slurm/gres.conf": "Name=gpu Type=a100 File=/dev/nvidia[0-3]\nName=shard Count=8\n",
    "etc/slurm/cgroup.conf": "ConstrainDevices=yes\nConstrainRAMSpace=yes\n",
    "etc/slurm/slurmdbd.conf": """\
DbdHost=localhost
DbdAddr=127.0.0.1
SlurmUser=slurm
PidFile=/run/slurmdbd/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageUser=slurm
""",
    # Debian 13's libmariadb3 11.8.9 ends slurmdbd at its first query. Debian 12's does not.
    "etc/systemd/system/slurmdbd.service.d/library.conf":
        "[Service]\nEnvironment=LD_LIBRARY_PATH=/opt/mariadb\n",
    "etc/systemd/system/gputallyd.service.d/sim.conf":
        "[Service]\nEnvironment=GPUTALLY_SIM=/srv/node.sim LD_LIBRARY_PATH=/usr/lib/gputally/sim\n",
}
SCRIPTS = {
    # The site's own Epilog, by which a test knows of a job's end without asking the controller.
    "note-end": ': >"/run/ended-$SLURM_JOB_ID"',
    # work LABEL PHASE...: as CUDA would, it uses the cards whose files it is permitted to open.
    "work": """
        card=0
        for minor in {}; do
            case $( (: </dev/nvidia$minor) 2>&1) in *permitted*) ;; *) cards=$cards,$card ;; esac
            card=$((card + 1))
        done
        GPUTALLY_SIM=/srv/node.sim exec gputally-sim load --gpu "${{cards#,}}" --label "$@"
        """.format(" ".join(map(str, MINORS))),
}


def page_commands():
    """Those that set a cluster up, and those that try it."""
    sections = (parts.REPO / "docs/start/cluster.md").read_text().split("\n## ")
    return [[line for block in re.findall(r"(?s)```sh\n(.*?)```", section)
             for line in block.splitlines()] for section in sections[:2]]


def _make_image(folder, packages):
    shutil.rmtree(str(folder), ignore_errors=True)
    folder.mkdir()
    root = Root(folder / "root").bootstrap("trixie")
    root.install(" ".join(packages))
    root.sh("systemctl disable " + SERVICES)
    root.make_image(folder)
    shutil.rmtree(str(root.folder))


def _make_overlay(folder, old_packages):
    overlay = Root(folder / "overlay")
    for name, text in FILES.items():
        overlay.write(name, text)
    for name, text in SCRIPTS.items():
        overlay.write("usr/local/bin/" + name, "#!/bin/sh\n{}\n".format(text), 0o755)
    overlay.put(parts.debian_tree("libmariadb", "libmariadb3").glob("usr/lib/*/libmariadb.so.3"),
                "opt/mariadb")
    must(parts.REPO / "packaging/build-deb", "--from", build_folder(), folder / "debs")
    overlay.put((folder / "debs").glob("*.deb"), "debs")
    overlay.put(old_packages, "old")
    return overlay.folder


@contextlib.contextmanager
def _ahead_of_other_tests():
    """The machine's tests cannot run side by side, so the whole run waits for them."""
    usual = os.getpriority(os.PRIO_PROCESS, 0)
    with contextlib.suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, 0, usual - 7)
    try:
        yield
    finally:
        os.setpriority(os.PRIO_PROCESS, 0, usual)


@contextlib.contextmanager
def boot(old_packages=()):
    """A running Site, set up as the manual says. Its users are ada and bob, of the account physics,
    who may use the QOS gold. All our packages are in /debs, and all but the hub's are installed.
    With `old_packages`, which go to /old, those are installed in their place."""
    need_tools()
    with tempfile.TemporaryDirectory(prefix="gt.") as folder:
        with _ahead_of_other_tests():
            image = parts.cached("debian13-slurm", PACKAGES, _make_image)
            site = Site(image, _make_overlay(Path(folder), old_packages))
        with site:
            try:
                site.start_slurm()
                site.install_driver()
                (site.install_old if old_packages else site.install)()
            except AssertionError:
                print(site.journal())
                raise
            yield site


class Site(Machine):
    def start_slurm(self):
        # With only 127.0.0.1, getaddrinfo() finds no address that Slurm may use.
        self.sh("""
            hostname n1; ip addr add 127.0.0.2/8 dev lo
            for minor in 0 1 2 3; do mknod -m 666 /dev/nvidia$minor c 195 $minor; done
            useradd -m ada; useradd -m bob
            chown slurm: /etc/slurm/slurmdbd.conf; chmod 600 /etc/slurm/slurmdbd.conf
            systemctl start munge mariadb
            mariadb -e 'create user slurm@localhost; grant all on *.* to slurm@localhost'
            systemctl start slurmdbd""")
        self.wait_for(lambda: self.sh("ss -Hltn sport = 6819"), "slurmdbd")
        self.sh("""
            sacctmgr -i add cluster lab; sacctmgr -i add qos gold
            sacctmgr -i add account physics qos=normal,gold defaultqos=normal
            sacctmgr -i add user ada,bob account=physics
            systemctl start slurmctld slurmd""")
        self.wait_until_idle()

    def install_driver(self):
        self.sh("dpkg -i /debs/gputally-sim_*.deb; gputally-sim init /srv/node.sim --gpus 4 "
                "--minors " + ",".join(map(str, MINORS)))

    def install_old(self):
        self.sh("""
            dpkg -i /old/gputally_*.deb /old/gputally-node_*.deb
            gputally setup slurm --write /etc/gputally >/run/lines
            sed -i '/^Prolog/d; /^Epilog/d' /etc/slurm/slurm.conf
            cat /run/lines >>/etc/slurm/slurm.conf
            scontrol reconfigure""")
        self.wait_until_idle()

    def install(self):
        """Every command of the page but the first, the build, which has made /debs."""
        self.sh("ln -s debs /build-deb")
        self.said = [self.sh("cd /; " + command) for command in page_commands()[0][1:]]
        self.remove_hub()
        self.wait_until_idle()

    def remove_hub(self):
        """A hub would spoil the counts of the controller's queries. A daemon that is stopped
        in the usual way would wait for its last pull."""
        self.sh("""
            systemctl disable --now gputally-hub; dpkg --purge gputally-hub
            rm -rf /var/lib/gputally-hub
            sed -i '/^[a-z]/d' /etc/gputally/gputally.conf
            systemctl kill -s KILL gputallyd; systemctl restart gputallyd""")

    def reset(self):
        self.sh("systemctl start gputallyd; scancel -p gpu")
        self.wait_until_idle()

    def wait_until_idle(self):
        self.wait_for(lambda: self.sh("sinfo -h -o %T", None) == "idle", "the node to be idle")

    def journal(self):
        return self.sh("journalctl -n 80 -o short-monotonic -u 'gputally*' -u 'slurm*'")

    def run(self, *words, user="ada"):
        return self.sh("cd /home/{0}; setpriv --reuid {0} --regid {0} --init-groups {1}".format(
            user, " ".join(map(shlex.quote, words))))

    def submit(self, script, *options, user="ada"):
        return self.run("sbatch", "--parsable", *options, "--wrap", script, user=user)

    def wait_for_file(self, path):
        self.wait_for(lambda: self.sh("[ ! -e {} ] || echo there".format(path)), path)

    def wait(self, job_id):
        """Wait until our Epilog has run for that raw id. It costs the controller nothing."""
        self.wait_for_file("/run/ended-" + job_id)

    def output(self, job_id, user="ada"):
        return self.sh("cat /home/{}/slurm-{}.out".format(user, job_id))

    def reported(self, job_id, user="ada"):
        """The job's output, once it has the report. On a slow machine that is after its end."""
        self.wait_for(lambda: "GPU report for job" in self.output(job_id, user), "the report")
        return self.output(job_id, user)

    def job(self, job_id, **wanted):
        """Wait until the job is on the books with these values, and return it."""
        def ready():
            said = self.sh("gputally job {} --json 2>/dev/null".format(job_id), None)
            job = said and json.loads(said)
            return job and all(job.get(key) == value for key, value in wanted.items()) and job
        return self.wait_for(ready, "job {} with {}".format(job_id, wanted))

    def truth(self):
        return json.loads(self.sh("gputally-sim truth /srv/node.sim"))

    def busy(self, label):
        """The true busy seconds of the loads with this label."""
        return sum(load["busy_seconds"] for load in self.truth()["loads"] if load["label"] == label)

    def uuid(self, number):
        """Of the card that is Slurm's GPU of that number."""
        return self.truth()["gpus"][MINORS.index(number)]["uuid"]
