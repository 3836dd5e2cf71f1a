"""A throwaway HTCondor pool, started as root, with a gputallyd and simulated GPUs.

It has its own folder and configuration, listens on loopback only, uses no cgroups, and reports to
no collector but its own.
"""

import contextlib
import json
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import parts
from condor_parts import condor_root
from harness import Daemon, environment, run, wait_for
from simnode import SimNode

# Accounts that every Linux has. The daemon is not told of HTCondor's, and must work that out.
ADA, BEN, CONDOR = "daemon", "games", "bin"
PARTITIONABLE = "use feature:PartitionableSlot\n"
STATIC = "NUM_SLOTS_TYPE_1 = 2\nSLOT_TYPE_1 = cpus=1, GPUs=1\nSLOT_TYPE_1_PARTITIONABLE = false\n"
LIVE = "UPDATE_INTERVAL = 3\nSTARTER_UPDATE_INTERVAL = 2\nSHADOW_QUEUE_UPDATE_INTERVAL = 2\n"
PATIENCE = 120
# The hooks give up after a second, and other tests compete for the same cores.
FAVOURED = ("nice", "-n", "-15")
# A line of shell that waits for CondorJob.release(), in a job that runs where it was submitted.
GATE = "until [ -e go ]; do sleep 0.2; done"
JOB_ATTRIBUTES = ("GPUsAverageUsage", "GPUsMemoryUsage", "GPUsBusySecondsUsage",
                  "GPUsIdleSecondsUsage", "GPUsEnergyJoulesUsage", "GPUsCoverageUsage",
                  "GPUsFinalUsage")
FALSE_USAGE = "".join("+{} = 12345\n".format(name) for name in (*JOB_ATTRIBUTES, "GPUsUsage"))

BASE = """\
RELEASE_DIR = {root}/usr
LIBEXEC = $(RELEASE_DIR)/libexec/condor
LOCAL_DIR = {folder}
LOCK = {folder}/lock
RUN = {folder}/run
FS_LOCAL_DIR = {folder}/run
LOCAL_CONFIG_DIR = {folder}/config.d
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
NETWORK_INTERFACE = 127.0.0.1
BIND_ALL_INTERFACES = false
NETWORK_HOSTNAME = localhost
CONDOR_HOST = 127.0.0.1
COLLECTOR_HOST = 127.0.0.1:0
COLLECTOR_ADDRESS_FILE = $(LOG)/.collector_address
USE_SHARED_PORT = false
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
CONDOR_IDS = {uid}.{gid}
UID_DOMAIN = localhost
FILESYSTEM_DOMAIN = localhost
TRUST_UID_DOMAIN = true
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
SEC_PASSWORD_DIRECTORY = {folder}/secrets
SEC_TOKEN_SYSTEM_DIRECTORY = {folder}/secrets
SEC_TOKEN_POOL_SIGNING_KEY_FILE = {folder}/secrets/POOL
TRUST_DOMAIN_CAFILE = {folder}/secrets/ca.pem
TRUST_DOMAIN_CAKEY = {folder}/secrets/ca.key
AUTH_SSL_AUTOGENERATE_CERTFILE = {folder}/secrets/host.pem
AUTH_SSL_AUTOGENERATE_KEYFILE = {folder}/secrets/host.key
ALLOW_READ = *
ALLOW_WRITE = *@localhost
ALLOW_DAEMON = root@* condor@* {condor}@*
ALLOW_NEGOTIATOR = $(ALLOW_DAEMON)
ALLOW_ADMINISTRATOR = $(ALLOW_DAEMON)
BASE_CGROUP =
ENABLE_KERNEL_TUNING = false
ENABLE_URL_TRANSFERS = false
DISCARD_SESSION_KEYRING_ON_STARTUP = false
CREATE_LOCKS_ON_LOCAL_DISK = false
MOUNT_UNDER_SCRATCH =
DOCKER =
SINGULARITY =
JAVA =
PREEN =
MAIL = /bin/true
RUNBENCHMARKS = false
NUM_CPUS = 16
MEMORY = 16384
NEGOTIATOR_INTERVAL = 1
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_MIN_INTERVAL = 1
SCHEDD_MIN_INTERVAL = 1
SCHEDD_INTERVAL = 2
"""


class Pool:
    """`site` is what the site had configured before, or a function of the pool that returns it.
    `gpu_config` replaces what setup prints.
    """

    def __init__(self, gpus=2, site=PARTITIONABLE, gpu_config=None, listen="off", account=CONDOR):
        if os.geteuid() != 0:
            parts.missing("root, to start HTCondor as a site does")
        self.root = condor_root()
        self.folder = Path(tempfile.mkdtemp(prefix="gt."))
        self.folder.chmod(0o755)
        self.master = None
        self.sim = SimNode(self.folder, gpus)
        self.daemon = Daemon(self.folder, self.sim.env, listen=listen)
        self.env = {"CONDOR_CONFIG": str(self.folder / "condor_config"),
                    "PATH": "{0}/usr/bin:{0}/usr/sbin:/usr/bin:/bin".format(self.root)}
        self._gpu_config = gpu_config
        self._make_folders(account)
        words = self.tool("condor_version").split()
        self.version = tuple(int(number) for number in words[1].split("."))
        self.configure("10-site", site(self) if callable(site) else site)

    def _make_folders(self, user):
        account = pwd.getpwnam(user)
        for name in ("log", "spool", "execute", "lock", "run", "config.d", "secrets", "jobs"):
            (self.folder / name).mkdir()
            os.chown(str(self.folder / name), account.pw_uid, account.pw_gid)
        (self.folder / "run").chmod(0o1777)
        (self.folder / "condor_config").write_text(BASE.format(
            root=self.root, folder=self.folder, uid=account.pw_uid, gid=account.pw_gid,
            condor=user))

    def configure(self, name, text):
        (self.folder / "config.d" / name).write_text(text)

    def script(self, name, body):
        path = self.folder / name
        path.write_text("#!/bin/sh\n" + body + "\n")
        path.chmod(0o755)
        return path

    def doctor(self):
        """Its findings about HTCondor, as a text for each code."""
        done = self.daemon.cli("doctor", "--json", check=False, env=dict(self.env, **self.sim.env))
        return {finding["code"]: finding["text"] for finding in json.loads(done.stdout)["findings"]
                if finding["check"] == "condor"}

    def setup(self, write=True):
        words = ("--write", self.folder / "scripts") if write else ()
        return self.daemon.cli("setup", "condor", *words, env=self.env).stdout

    def start(self):
        self.daemon.start()
        self.configure("50-gpus", self.setup() if self._gpu_config is None else self._gpu_config)
        # It stops by itself after 20 minutes, should the tests be killed.
        self.master = subprocess.Popen(
            [*FAVOURED, str(self.root / "usr/sbin/condor_master"), "-f", "-runfor", "20"],
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
            env=environment(self.env, self.sim.env))
        return self.wait_until_up()

    def wait_until_up(self):
        wait_for(lambda: self.slots() and self.tool("condor_q", check=False), "the pool", PATIENCE)
        return self

    def close(self):
        try:
            self.sim.close()
            if self.master:
                self.master.send_signal(signal.SIGQUIT)
                try:
                    self.master.wait(PATIENCE)
                finally:
                    self.master.kill()
            self.daemon.stop()
        finally:
            shutil.rmtree(str(self.folder), ignore_errors=True)

    def logs(self):
        paths = [self.folder / "daemon.log", *sorted((self.folder / "log").glob("Start*"))]
        return "".join("== {}\n{}".format(path.name, path.read_text(errors="replace")[-3000:])
                       for path in paths if path.exists())

    def tool(self, *argv, user=None, check=True, **options):
        done = run(argv, self.env, user and pwd.getpwnam(user).pw_uid, PATIENCE, **options)
        assert done.returncode == 0 or not check, "{}: {}".format(argv, done.stderr)
        return done.stdout if done.returncode == 0 else ""

    def ads(self, *argv):
        """An attribute that is undefined is left out."""
        text = self.tool(*argv, "-json", check=False)
        # condor_q -global says this until the collector has heard of a job.
        ads = json.loads(text) if text.strip() not in ("", "All queues are empty") else []
        return [{name: value for name, value in ad.items() if value is not None} for ad in ads]

    def slots(self):
        """The slots' ads by their short names, from the startd itself."""
        address = self.folder / "log" / ".startd_address"
        lines = address.read_text().splitlines() if address.exists() else []
        ads = self.ads("condor_status", "-direct", lines[0]) if lines else []
        return {ad["Name"].split("@")[0]: ad for ad in ads}

    def wait_for_slot(self, condition, what):
        return wait_for(lambda: next(filter(condition, self.slots().values()), None), what,
                        PATIENCE, 0.5)

    def gpu_id(self, index):
        return "CUDA{}".format(index) if self.version < (9,) else self.sim.uuid(index)[:12]

    def gpu_attribute(self, index, name):
        return self.sim.uuid(index)[:12].replace("-", "_") + name

    def load(self, label, *phases, **options):
        """A line of shell that loads the GPUs that the job was given."""
        return " ".join(self.sim.load_argv(*phases, label=label, **options))

    def submit(self, script, user=ADA, gpus=1, more="", count=1):
        """Returns the jobs, or the job if there is one. `script` has the ProcId as $1."""
        account = pwd.getpwnam(user)
        folder = Path(tempfile.mkdtemp(dir=str(self.folder / "jobs")))
        folder.chmod(0o755)
        os.chown(str(folder), account.pw_uid, account.pw_gid)
        exports = "".join("export {}={}\n".format(*item) for item in self.sim.env.items())
        (folder / "job.sh").write_text("#!/bin/sh\n{0}{1}\n{2}\n{1}\n".format(
            exports, "date '+stamp %s.%N' >&2", script))
        (folder / "job.sh").chmod(0o755)
        (folder / "job.sub").write_text(
            "executable = job.sh\narguments = $(ProcId)\noutput = out.$(ProcId)\n"
            "error = err.$(ProcId)\nrequest_GPUs = {}\nrequest_memory = 128\nrequest_disk = 1024\n"
            "{}\nqueue {}\n".format(gpus, more, count))
        first = self.tool("condor_submit", "-terse", "job.sub", user=user, cwd=str(folder))
        jobs = [CondorJob(self, "{}.{}".format(first.split(".")[0], proc), folder)
                for proc in range(count)]
        return jobs if count > 1 else jobs[0]


class CondorJob:
    def __init__(self, pool, job_id, folder):
        self.pool, self.id, self.folder = pool, job_id, folder

    def queued(self):
        return next(iter(self.pool.ads("condor_q", "-allusers", self.id)), {})

    def slot(self, condition=lambda ad: True):
        return self.pool.wait_for_slot(lambda ad: ad.get("JobId") == self.id and condition(ad),
                                       "the slot of job " + self.id)

    def await_refusal(self):
        """Wait until the negotiator has found no slot for it, and check that it never started."""
        ad = wait_for(lambda: next((ad for ad in [self.queued()] if "LastRejMatchTime" in ad),
                                   None), "job {} to be refused".format(self.id), PATIENCE, 0.5)
        assert (ad["JobStatus"], ad.get("NumShadowStarts", 0)) == (1, 0)

    def release(self):
        """Let a script go on that waits at GATE."""
        (self.folder / "go").touch()

    def history(self, starts=1):
        """Wait for the job to leave the queue, having started so often and never been held."""
        path = self.pool.folder / "spool" / "history"
        mark = "ClusterId = {} ProcId = {} ".format(*self.id.split("."))
        try:
            wait_for(lambda: path.exists() and mark in path.read_text(errors="replace"),
                     "job {} to end".format(self.id), PATIENCE)
        except AssertionError:
            print(self.queued(), self.pool.logs())
            raise
        ad, = self.pool.ads("condor_history", "-file", path, self.id)
        assert (ad["NumShadowStarts"], ad.get("NumHolds", 0)) == (starts, 0), self.pool.logs()
        if isinstance(ad.get("GPUsFinalUsage"), str):
            ad["GPUsFinalUsage"] = int(self.pool.tool("condor_history", "-file", path, self.id,
                                                      "-af", "GPUsFinalUsage"))
        return ad

    def books(self):
        return self.pool.daemon.wait_for_job(self.id)

    def stamps(self):
        """The wall-clock times at which its script began and ended."""
        text = (self.folder / "err.{}".format(self.id.split(".")[1])).read_text()
        return [float(line.split()[1]) for line in text.splitlines() if line.startswith("stamp ")]

    def check(self, label, mib):
        """Compare its history with the truth about a sole holder, and return that ad."""
        ad = self.history()
        busy, (began, ended) = self.pool.sim.busy(label), self.stamps()
        print(label, "truth", busy, ended - began, {name: ad.get(name) for name in JOB_ATTRIBUTES})
        assert (ad["GPUsFinalUsage"], ad["GPUsCoverageUsage"]) == (1, 1)
        assert abs(ad["GPUsBusySecondsUsage"] - busy) <= 0.4
        assert ad["GPUsMemoryUsage"] == mib
        # The starter takes a moment to start the job, and another to see that it has ended.
        span = ad["GPUsBusySecondsUsage"] / ad["GPUsAverageUsage"]
        assert ended - began - 0.05 <= span <= ended - began + 2.5
        # On a reused claim it may have more GPUs than it asked for.
        assert abs(ad["GPUsIdleSecondsUsage"] + ad["GPUsBusySecondsUsage"]
                   - span * len(ad["AssignedGPUs"].split(","))) <= 0.05
        return ad


def divided(pool):
    """The settings of a site whose first GPU takes two jobs at once."""
    if not (10,) <= pool.version < (24,):
        return PARTITIONABLE + "GPU_DISCOVERY_EXTRA = -divide 2"
    # This version drops a repeated id, but not a second spelling of one.
    ids = pool.script("ids", "echo 'DetectedGPUs=\"{}, {}\"'".format(pool.gpu_id(0),
                                                                     pool.sim.uuid(0)))
    pool.configure("60-ids", "MACHINE_RESOURCE_INVENTORY_GPUs = {}".format(ids))
    return PARTITIONABLE


@contextlib.contextmanager
def running_pool(*arguments, **options):
    pool = Pool(*arguments, **options)
    try:
        yield pool.start()
    finally:
        pool.close()
