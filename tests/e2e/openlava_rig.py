"""The model of OpenLava, set up as `gputally setup lsf` says, on a simulated node."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys

import openlava
import parts
from harness import environment, run, wait_for

PYTHON = os.path.realpath(sys.executable)
COMMAND = """#!{0} -BS
import sys
sys.path.insert(0, {1!r})
import openlava
openlava.command({1!r})
"""
COMMANDS = "bsub bjobs bqueues bhosts busers lsinfo lsload bkill bstop bresume brequeue".split()
SBATCHD = "import os, openlava; openlava.sbatchd(os.getcwd())"
# res is Python too, which takes `res -d FOLDER -m HOST FILE` as a folder to run, with arguments.
RES = """import os, sys
os.environ["LS_JOBPID"] = str(os.getpid())
child = os.fork()
if not child:
    os.setreuid(os.geteuid(), os.geteuid())
    os.execv("/bin/sh", ["/bin/sh", sys.argv[-1]])
status = os.waitpid(child, 0)[1]
os._exit(os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status))
"""
SHIPPED = """Begin Resource
RESOURCENAME  TYPE    INTERVAL INCREASING  DESCRIPTION
   fs         Boolean ()       ()          (File server)
   cs         Boolean ()       ()          (Compute server)
End Resource
"""


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


class Site:
    """The files of a site. `queues` gives each queue's own lines, by name."""

    def __init__(self, daemon, queues=None, location=None):
        self.daemon, self.top = daemon, daemon.folder / "lava"
        self.etc, self.elim = self.top / "etc", self.top / "sbin/elim"
        self.env = {"LSF_ENVDIR": str(self.etc)}
        write(self.etc / "lsf.conf",
              "LSF_CONFDIR={0}/etc\nLSF_SERVERDIR={0}/sbin\n".format(self.top))
        parameters = "Begin Parameters\nELIM_POLL_INTERVAL = 0.2\nEnd Parameters\n"
        write(self.etc / "lsf.cluster.lab", parameters)
        printed = self.set_up()
        if location:
            self._install(printed.replace("[default]", location), parameters, {})
            printed = self.set_up()
        self._install(printed, parameters, {"normal": "", **(queues or {})})
        self.elim.parent.mkdir()
        self.elim.symlink_to(re.search(r"ln -s (\S+) {}\n".format(self.elim), printed).group(1))

    def set_up(self):
        return self.daemon.cli("setup", "lsf", "--write", self.top / "hooks", env=self.env).stdout

    def _install(self, printed, parameters, queues):
        def section(name):
            return re.search(r"(?ms)^Begin {0}\n.*?^End {0}\n".format(name), printed).group()
        write(self.etc / "lsf.shared", SHIPPED + section("Resource"))
        write(self.etc / "lsf.cluster.lab", parameters + section("ResourceMap"))
        write(self.etc / "lsb.queues", "".join(
            section("Queue").replace("\n", "\nQUEUE_NAME = {}\n{}\n".format(name, lines), 1)
            for name, lines in queues.items()))

    def edit(self, name, old, new):
        text = (self.etc / name).read_text()
        assert old in text
        (self.etc / name).write_text(text.replace(old, new))

    def replace_elim(self, text):
        self.elim.unlink()
        write(self.elim, text, 0o755)


class Lava(Site):
    """Make it, adjust its files, and then enter it."""

    def __init__(self, sim, daemon, version="40", **options):
        if os.geteuid() != 0:
            parts.missing("root, to run sbatchd")
        super().__init__(daemon, **options)
        self.sim, self.version, self.home = sim, version, self.top / "home"
        self.env.update(sim.env, PATH="{}/bin:/usr/bin:/bin".format(self.top))
        self.sbatchd = None
        (self.home / ".lsbatch").mkdir(parents=True)
        self.home.chmod(0o777)
        shutil.copy(openlava.__file__, str(self.top))
        write(self.etc / "__main__.py", RES)
        # Who sbatchd is depends on its file, which sites often give to the scheduler's account.
        shutil.copy(PYTHON, str(self.top / "sbin/sbatchd"))
        os.chown(str(self.top / "sbin/sbatchd"), 61009, 61009)
        os.link(str(self.top / "sbin/sbatchd"), str(self.top / "sbin/res"))
        for name in COMMANDS:
            write(self.top / "bin" / name, COMMAND.format(PYTHON, str(self.top)), 0o755)

    def __enter__(self):
        self.sbatchd = subprocess.Popen(
            [str(self.top / "sbin/sbatchd"), "-Bc", SBATCHD],
            cwd=str(self.top), env=environment(self.env, {"OPENLAVA_VERSION": self.version}),
            start_new_session=True)
        wait_for((self.top / "socket").exists, "sbatchd", interval=0.05)
        return self

    def __exit__(self, *exception):
        for path in sorted(self.home.glob("*-*")):
            print("---", path.name, path.read_text(errors="replace")[-1500:], sep="\n")

        def none_left():
            found = [pid for pid, _, session in openlava.processes() if session == self.sbatchd.pid]
            for pid in found:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            return not found
        # Its session, which has every job, keeps its number until sbatchd is waited for.
        wait_for(none_left, "the jobs to stop", interval=0.05)
        self.sbatchd.wait()

    def run(self, *words, env=None, **who):
        return run(words, {**self.env, **(env or {})}, cwd=str(self.home), **who)

    def submit(self, *words, **who):
        done = self.run(self.top / "bin/bsub", "-o", "out-%J", *words, **who)
        assert done.returncode == 0, done.stderr
        return re.match(r"Job <(\d+)>", done.stdout).group(1)

    def submit_load(self, *phases, **who):
        """A job that asks for one GPU, and by default keeps it busy for ever."""
        load = self.sim.load_argv(*phases or ["util=90,mem=1G,for=forever"], label="job")
        return self.submit("-R", "rusage[gpu=1]", " ".join(map(shlex.quote, load)), **who)

    def inspect(self, *words):
        return json.loads(openlava.request(str(self.top), ["inspect", *words])[1])

    def job(self, job_id):
        return self.inspect()["jobs"][job_id]

    def wait(self, job_id, state="DONE"):
        def reached():
            job = self.job(job_id)
            assert job["state"] == state or job["state"] not in openlava.OVER, job
            return job["state"] == state and job
        return wait_for(reached, "job {} to be {}".format(job_id, state), interval=0.05)

    def wait_for_gpus(self, count):
        wait_for(lambda: self.inspect()["load"].get("gpu") == str(count),
                 "lim to show {} GPUs".format(count), interval=0.05)

    def settle(self):
        """Wait until the scheduler has had a report that was begun after now."""
        wanted = self.inspect()["reports"] + 3
        wait_for(lambda: self.inspect()["reports"] >= wanted, "further reports", interval=0.05)

    def states(self):
        return sorted(job["state"] for job in self.inspect()["jobs"].values())

    def output(self, job_id):
        path = self.home / "out-{}".format(job_id)
        return path.read_text() if path.exists() else ""

    def busy_gpus(self):
        """The GPU of each job's load that runs now."""
        return sorted(load["gpu"] for load in self.sim.truth()["loads"]
                      if load["label"] == "job" and load["running"])
