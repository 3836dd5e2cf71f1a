"""A throwaway Grid Engine cell of one host, with a gputallyd and four simulated GPUs.

Debian's packages are unpacked, never installed. The cell has a network, users and a host name of
its own, so nothing here can reach a Grid Engine or a gputallyd that the machine really runs.
"""

import os
import random
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import parts
from harness import Daemon
from namespaces import (PATH, Namespaces, kill_network, need_namespaces, private_etc, run, wait_for,
                        write_users)
from simnode import SIM, SimNode

PACKAGES = ("gridengine-master", "gridengine-exec", "gridengine-client", "gridengine-common",
            "libjemalloc2", "libhwloc15", "libmunge2")
PROGRAMS = "/usr/lib/gridengine"
HOST = "ge1.example"
NODE = "127.0.0.1:9840"
GPUS = 4

PE = """\
pe_name smp
slots 99
user_lists NONE
xuser_lists NONE
start_proc_args NONE
stop_proc_args NONE
allocation_rule $pe_slots
control_slaves FALSE
job_is_first_task TRUE
urgency_slots min
accounting_summary FALSE
qsort_args NONE
"""


def with_values(text, **values):
    """One of Grid Engine's files of "name value" lines, with these values changed."""
    for name, value in values.items():
        text, count = re.subn(r"(?m)^{}\s.*$".format(name), "{} {}".format(name, value), text)
        assert count == 1, name
    return text


class Cell:
    def __init__(self):
        need_namespaces()
        self.packages = parts.debian_tree("gridengine", *PACKAGES)
        self.folder = Path(tempfile.mkdtemp(prefix="gputally-ge.", dir="/tmp"))
        self.folder.chmod(0o755)
        self.root = self.folder / "root"
        self.env = {"SGE_ROOT": str(self.root), "SGE_CELL": "default", "SGE_ND": "1",  # no forking
                    "SGE_QMASTER_PORT": "16444", "SGE_EXECD_PORT": "16445"}
        self._processes = []
        self._write_users()
        self._write_cell()
        self.namespaces = Namespaces(["-n", "-m", "-u"], self._preparation())
        self.sim = SimNode(self.folder / "node", GPUS)
        self.daemon = Daemon(self.folder / "node", self.sim.env, listen=NODE,
                             prefix=self.namespaces.enter)
        # The build may lie where the users cannot go.
        self._load_program = shutil.copy(SIM, str(self.folder))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        print(self.logs())  # pytest shows it after a failure
        try:
            self.sim.close()
            self.daemon.stop()
        finally:
            kill_network([self.namespaces])
            self.namespaces.close()
            for process in self._processes:
                process.wait()
            shutil.rmtree(str(self.folder))

    def _write_users(self):
        write_users(self.folder, self.home, "geadmin:x:61003:61003::/:/bin/false\n",
                    "geadmin:x:61003:\n")
        (self.folder / "etc/hosts").write_text(
            "127.0.0.1 localhost\n10.77.0.1 {} ge1\n".format(HOST))

    def _write_cell(self):
        share, spool = self.packages / "usr/share/gridengine", self.root / "spool"
        for part in ("default/common", "spool/db", "spool/qmaster/job_scripts", "spool/execd"):
            (self.root / part).mkdir(parents=True)
        for part in ("bin", "lib", "utilbin"):
            (self.root / part).mkdir()
            for arch in ("lx-amd64", "lx-arm64"):
                (self.root / part / arch).symlink_to(PROGRAMS)
        (self.root / "util").symlink_to("/usr/share/gridengine/util")
        (self.root / "default/common/act_qmaster").write_text(HOST + "\n")
        (self.root / "default/common/bootstrap").write_text(with_values(
            (share / "default-bootstrap").read_text(), admin_user="geadmin",
            spooling_params=spool / "db", binary_path=self.root / "bin",
            qmaster_spool_dir=spool / "qmaster"))
        # Cells share /proc, where a job's stray processes are known by one of these.
        gid = random.SystemRandom().randrange(1000, 3000) * 20
        (self.root / "configuration").write_text(with_values(
            (share / "default-configuration").read_text(), execd_spool_dir=spool / "execd",
            mailer="/bin/true", load_report_time="00:00:01", login_shells="none",
            gid_range="{}-{}".format(gid, gid + 19)))

    def _preparation(self):
        # The programs' folder is compiled into them.
        script = "mount -t overlay -o lowerdir={}/usr:/usr overlay /usr\n".format(self.packages)
        # The qmaster answers nobody while its database waits for a busy disk.
        script += "mount -t tmpfs tmpfs {}/spool/db\n".format(self.root)
        script += "hostname ge1; ip link set lo up; ip addr add 10.77.0.1/32 dev lo\n"
        return script + private_etc(self.folder)

    def _spawn(self, program):
        with open(str(self.folder / (program + ".log")), "a") as log:
            self._processes.append(subprocess.Popen(
                [*self.namespaces.enter, "{}/{}".format(PROGRAMS, program)], stdout=log,
                stderr=log, stdin=subprocess.DEVNULL, env=dict(self.env, PATH=PATH)))

    def give(self, option, text, name="object"):
        (self.folder / name).write_text(text)
        self.run("qconf", option, self.folder / name)

    def start(self):
        resources = self.root / "util/resources"
        self.run(PROGRAMS + "/spoolinit", "berkeleydb", "libspoolb", self.root / "spool/db", "init")
        for words in (("configuration", self.root / "configuration"),
                      ("managers", "root", "geadmin"),
                      ("complexes", resources / "centry"), ("usersets", resources / "usersets")):
            self.run("env", "LD_LIBRARY_PATH=" + PROGRAMS, PROGRAMS + "/spooldefaults.bin", *words)
        self.run("chown", "-hR", "geadmin", self.root)
        self._spawn("sge_qmaster")
        wait_for(lambda: self.attempt("qconf", "-sh").returncode == 0, "sge_qmaster")
        self.run("qconf", "-as", HOST)
        self.give("-Ap", PE)
        self.give("-Aq", with_values(
            self.run("qconf", "-sq"), qname="all.q", hostlist=HOST, slots=16, pe_list="smp",
            load_thresholds="NONE", shell="/bin/sh"))
        self.give("-Msconf", with_values(self.run("qconf", "-ssconf"), schedule_interval="0:0:1"))
        self._spawn("sge_execd")
        self.daemon.start()
        wait_for(lambda: self.queue_state() == "", "sge_execd")
        return self

    def home(self, user="ada"):
        return self.folder / "home" / user

    def attempt(self, *words, user=None):
        become = ["setpriv", "--reuid", user, "--regid", user, "--init-groups"] if user else []
        return run([*self.namespaces.enter, "env", "-C", self.home(user or "ada"), *become, *words],
                   self.env, check=False)

    def run(self, *words, user=None):
        done = self.attempt(*words, user=user)
        assert done.returncode == 0, (words, done.stdout, done.stderr)
        return done.stdout

    def logs(self):
        files = [*self.folder.glob("**/*.log"), *self.root.glob("spool/**/messages")]
        return "".join("--- {}\n{}".format(log, log.read_text(errors="replace")[-2000:])
                       for log in files)

    def install(self):
        """Run what `gputally setup gridengine` prints, and return that."""
        text = self.run(*self.daemon.cli_argv("setup", "gridengine", "--write", self.folder / "ge"))
        self.run("sh", "-c", text)
        wait_for(lambda: self.sensor() == GPUS, "sge_execd to take up the settings")
        return text

    def sensor(self):
        """The sensor's last value, or None."""
        values = self.run("env", "SGE_SINGLE_LINE=1", "qconf", "-se", HOST)
        found = re.search(r"(?m)^load_values.*\bgpu=(\d+)", values)
        return found and int(found.group(1))

    def queue_state(self):
        """The queue instance's state letters; None while there is no instance."""
        text = self.run("qstat", "-f", "-xml")
        state = re.search(r"<Queue-List>(?:(?!<job_list).)*?<state>(\w+)<", text, re.DOTALL)
        return state.group(1) if state else "" if "<Queue-List>" in text else None

    def available(self):
        """The GPUs that the scheduler would hand out now."""
        found = re.search(r":gpu=(\d+)", self.run("qhost", "-F", "gpu"))
        return found and int(found.group(1))

    def load(self, label, *phases):
        """A shell command that puts load on the job's GPUs."""
        return "GPUTALLY_SIM={} {} load --label {} {}".format(
            self.sim.path, self._load_program, label, " ".join(map(shlex.quote, phases)))

    def submit(self, script, *options, user="ada"):
        handle, path = tempfile.mkstemp(dir=str(self.folder))
        with open(handle, "w") as file:
            file.write(script + "\n")
        os.chmod(path, 0o644)
        return self.run("qsub", "-terse", "-cwd", "-j", "y", "-o", "$JOB_ID.out", *options, path,
                        user=user).strip().split(".")[0]

    def states(self):
        """The state letters of each job that has not finished."""
        rows = [line.split() for line in self.run("qstat", "-u", "*").splitlines()[2:]]
        return {row[0]: row[4] for row in rows}

    def wait(self, job_id, state=None):
        """Wait for a state, or until the job and its epilog are over."""
        wait_for(lambda: self.states().get(job_id) == state, "job {}: {}".format(job_id, state))

    def until(self, name):
        """A shell command that waits for release(name), which may hold the job's variables."""
        return "until [ -e {}/go-{} ]; do sleep 0.1; done".format(self.folder, name)

    def release(self, name):
        (self.folder / ("go-" + name)).touch()

    def output(self, job_id, user="ada"):
        path = self.home(user) / (job_id + ".out")
        return path.read_text() if path.exists() else ""
