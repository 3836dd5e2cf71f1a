"""What the rigs of real schedulers share: private namespaces, and users who exist only there."""

import contextlib
import ctypes
import os
import signal
import subprocess
import time
from pathlib import Path

import parts
from mounts import covering

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
USERS = {"ada": 61001, "bob": 61002}
PATIENCE = 40


def wait_for(condition, what, patience=PATIENCE):
    """Return the first true value of condition()."""
    deadline = time.monotonic() + patience
    while True:
        value = condition()
        if value:
            return value
        assert time.monotonic() < deadline, "gave up waiting for " + what
        time.sleep(0.1)


def run(argv, env=None, check=True, **options):
    done = subprocess.run([str(word) for word in argv], env=dict(env or {}, PATH=PATH),
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          encoding="utf-8", timeout=PATIENCE, **options)
    assert done.returncode == 0 or not check, "{} failed: {}".format(argv, done.stderr)
    return done


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("#!/bin/sh\n" + body + "\n")
    path.chmod(0o755)
    return path


def need_namespaces():
    if os.geteuid() != 0:
        parts.missing("root, for private namespaces")
    if run(["unshare", "-n", "-m", "-u", "true"], check=False).returncode != 0:
        parts.missing("permission to make namespaces")


class Namespaces:
    """New namespaces in which `script` has run, held open by a process that waits."""

    def __init__(self, flags, script, within=()):
        # The first process among new PIDs must reap the orphans.
        wait = "cat; exit" if "-p" in flags else "exec cat"
        self._holder = subprocess.Popen(
            [*within, "unshare", *flags, "sh", "-ec", script + "\necho ready; " + wait],
            env={"PATH": PATH}, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout.readline() == b"ready\n"
        self.pid = self._holder.pid
        self.enter = ["nsenter", "-t", str(self.pid), "-n", "-m", "-u"]
        if "-p" in flags:
            self.enter.append("--pid=/proc/{}/ns/pid_for_children".format(self.pid))

    def close(self):
        self._holder.communicate()


@contextlib.contextmanager
def in_network(namespaces):
    """Meanwhile, this thread's new sockets and children are in the network of these Namespaces."""
    def enter(file):
        assert ctypes.CDLL(None).setns(file.fileno(), 0) == 0

    with open("/proc/thread-self/ns/net") as ours, \
            open("/proc/{}/ns/net".format(namespaces.pid)) as theirs:
        enter(theirs)
        try:
            yield
        finally:
            enter(ours)


def kill_network(spaces):
    """Kill the processes in the private network of these Namespaces, but for their holders."""
    holders = [namespaces.pid for namespaces in spaces]
    network = os.readlink("/proc/{}/ns/net".format(holders[0]))

    def none_left():
        found = False
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            try:
                if pid not in holders and os.readlink("/proc/%d/ns/net" % pid) == network:
                    os.kill(pid, signal.SIGKILL)
                    found = True
            except OSError:
                pass
        return not found
    wait_for(none_left, "the cluster to stop")


class HungMount:
    """A FUSE mount that nobody serves: whatever touches it waits, as on a dead file server."""

    def __init__(self, namespaces, path):
        if not os.path.exists("/dev/fuse"):
            parts.missing("/dev/fuse")
        options = "fd=3,rootmode=40000,user_id=0,group_id=0,allow_other"
        script = 'exec 3<>/dev/fuse; mount -i -t fuse -o {} hung "$0"; echo ready; exec cat'
        self._unmount = [*namespaces.enter, "umount", "-i", "-l", "-c", str(path)]
        self._holder = subprocess.Popen(
            [*namespaces.enter, "sh", "-ec", script.format(options), str(path)],
            env={"PATH": PATH}, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout.readline() == b"ready\n"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._holder.communicate()
        run(self._unmount)


def private_etc(folder):
    """A line of script that puts the files of folder/etc into /etc."""
    return " ".join(["mount", *covering(folder / "etc", "/etc")]) + "\n"


def write_users(folder, home, more_users="", more_groups=""):
    """Write the machine's passwd and group, with USERS added, into folder/etc. Make each home."""
    (folder / "etc").mkdir()
    passwd, group = Path("/etc/passwd").read_text(), Path("/etc/group").read_text()
    for name, uid in USERS.items():
        home(name).mkdir(parents=True)
        os.chown(str(home(name)), uid, uid)
        passwd += "{0}:x:{1}:{1}::{2}:/bin/sh\n".format(name, uid, home(name))
        group += "{}:x:{}:\n".format(name, uid)
    (folder / "etc/passwd").write_text(passwd + more_users)
    (folder / "etc/group").write_text(group + more_groups)
