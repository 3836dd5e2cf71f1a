"""A model of OpenLava on one host: lim, mbatchd and sbatchd as one process, res, and the commands.

It is not OpenLava. It keeps the behaviour that gputally depends on, as seen in versions 2.2 and
4.0: the elim protocol, the arithmetic of rusage, the job file and its starter, requeueing,
dependencies, the tree of processes, and the text of the commands. Each message is one that the
real program has printed. openlava_rig.py installs it.
"""

import json
import os
import pwd
import re
import shlex
import signal
import socket
import struct
import subprocess
import sys
import threading
import time

CYCLE = 0.2  # 10 s in life
KILL_STEP = 1  # 10 s in life
HOST = "n1"
OVER = ("DONE", "EXIT")
PENDING = ("PEND", "PSUSP")
KILLING = [signal.SIGINT, signal.SIGTERM, signal.SIGKILL]
NO_RESOURCE = "Job's requirements for reserving resource (gpu) not satisfied"
NOT_YET = "Job dependency condition not satisfied"
NEW = "New job is waiting for scheduling"
HELD = "The job was suspended by the user while pending"  # also when root did it
SLOTS, MEMORY = 16, 20000
NEVER = "Dependency condition invalid or never satisfied"


class Refusal(Exception):
    pass


def sections(path, name):
    """The lines of each Begin NAME ... End NAME."""
    with open(path) as file:
        text = re.sub(r"#.*", "", file.read())
    return [[line.strip() for line in body.splitlines() if line.strip()]
            for body in re.findall(r"Begin {0}\n(.*?)End {0}\n".format(name), text, re.S)]


def settings(lines):
    return dict(re.split(r"\s*=\s*", line, 1) for line in lines)


def rows(path, name):
    """By their first cell. lim drops one that does not fit its heading."""
    found = {}
    for section in sections(path, name):
        heading, *lines = (re.findall(r"\(.*?\)|\S+", line) for line in section)
        found.update((row[0], dict(zip(heading, row))) for row in lines if len(row) == len(heading))
    return found


def amount_in(requirement, name):
    found = re.search(r"rusage\[(?:[^]]*[:,] ?)?{}=([0-9.]+)".format(name), requirement)
    return float(found.group(1)) if found else None


def selects(requirement, host):
    found = re.search(r"select\[(.*?)]", requirement)
    try:
        return not found or eval(found.group(1).replace("&&", " and ").replace("||", " or "),
                                 {"__builtins__": {}}, host)
    except NameError:
        raise Refusal("Bad resource requirement syntax")


def fold(line):
    """As bjobs -l does: at 79 columns, in mid-word. A space at the break is dropped."""
    folded, rest = line[:79], line[79:]
    while rest:
        rest = rest[rest[0] == " ":]
        folded, rest = folded + "\n" + " " * 21 + rest[:58], rest[58:]
    return folded


class Lim(threading.Thread):
    """Runs the one elim, and takes one report from it at each poll, word by word."""

    def __init__(self, top, name):
        super().__init__(daemon=True)
        self.values, self.reports, self.paused, self.resource = {}, 0, False, name
        self.poll = float(settings(sections(top + "/etc/lsf.cluster.lab", "Parameters")[0])
                          ["ELIM_POLL_INTERVAL"])
        self.elim = subprocess.Popen(
            [top + "/sbin/elim"], cwd="/tmp", stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
            env=dict(os.environ, LSF_MASTER="Y", LSF_RESOURCES=name + " "),
            preexec_fn=lambda: os.close(2), universal_newlines=True)

    def run(self):
        words = (word for line in self.elim.stdout for word in line.split())
        try:
            while True:
                report = {}
                for _ in range(int(next(words))):
                    name = next(words)
                    report[name] = next(words)
                if not self.paused:
                    self.values = dict(self.values, **report)
                    self.reports += 1
                time.sleep(self.poll)
        except (StopIteration, ValueError):
            self.elim.kill()
            self.values = {}

    def gpus(self):
        return float(self.values.get(self.resource, 0))


class Job:
    def __init__(self, number, index, caller, options, command):
        self.number, self.index, self.caller, self.command = number, index, caller, command
        self.id = "{}[{}]".format(number, index) if index else str(number)
        self.options = options
        self.slots, self.submitted = int(options.get("-n", 1)), int(time.time())
        self.name = re.sub(r"\[.*", "[{}]".format(index), options.get("-J", command))
        self.state, self.reason, self.status, self.starts = "PEND", NEW, None, 0
        self.res, self.signals, self.next_signal = None, [], 0
        self.user = pwd.getpwuid(caller["uid"]).pw_name
        self.started, self.requeue_as = None, None

    def send(self, number):
        """Signal its process group, and return whether there is one."""
        try:
            os.killpg(self.res.pid, number)
            return True
        except ProcessLookupError:
            return False


class Batch:
    def __init__(self, top):
        self.top, self.jobs, self.last_number, self.most_running = top, [], 100, 0
        self.version = os.environ["OPENLAVA_VERSION"]
        self.queues = {queue["QUEUE_NAME"]: queue
                       for queue in map(settings, sections(top + "/etc/lsb.queues", "Queue"))}
        self.resources = rows(top + "/etc/lsf.shared", "Resource")
        (self.name, mapped), = rows(top + "/etc/lsf.cluster.lab", "ResourceMap").items()
        self.releases = self.resources[self.name].get("RELEASE") != "N"
        self.per_slot = "default" in mapped["LOCATION"]
        self.lim = Lim(top, self.name)
        self.lim.start()

    def queue(self, job):
        return self.queues[job.options.get("-q", "normal")]

    def request(self, job):
        own = amount_in(job.options.get("-R", ""), self.name)
        usual = amount_in(self.queue(job).get("RES_REQ", ""), self.name)
        amount = own if own is not None else usual or 0
        return amount * (job.slots if self.per_slot else 1)

    def reserved(self):
        return sum(self.request(job) for job in self.jobs
                   if job.state == "RUN" or (job.state == "USUSP" and not self.releases))

    def used_slots(self):
        return sum(job.slots for job in self.jobs if job.state in ("RUN", "USUSP"))

    def host(self):
        """What select[] can test. Of the shipped resources, this host has cs and not fs."""
        return {self.name: max(0, self.lim.gpus() - self.reserved()), "mem": MEMORY, "tmp": 9999,
                "swp": 9999, "cs": True, "fs": False, "type": "any", "any": "any"}

    def obstacle(self, job):
        """The first of OpenLava's tests that the job fails, in its order."""
        own, queue = job.options.get("-R", ""), self.queue(job).get("RES_REQ", "")
        host = self.host()
        ready = "-w" not in job.options or self.dependency(job.options["-w"])
        lacks = self.request(job) > host[self.name]
        return next((reason for fails, reason in [
            (not ready, NOT_YET if ready is None else NEVER),
            (not selects(queue, host), "Queue's resource requirements not satisfied"),
            (not selects(own, host), "Job's resource requirements not satisfied"),
            ((amount_in(own, "mem") or 0) > MEMORY,
             "Job requirements for reserving resource (mem) not satisfied"),
            (lacks and amount_in(own, self.name), NO_RESOURCE.replace("gpu", self.name)),
            (lacks, "Queue requirements for reserving resource (%s) not satisfied" % self.name),
            (self.used_slots() + job.slots > SLOTS, "Not enough job slot(s)")] if fails), None)

    def find(self, word):
        return [job for job in self.jobs if word in (job.id, str(job.number))]

    def dependency(self, condition):
        """True, False, or None while it is open. && binds more tightly than ||."""
        def term(text):
            kind, word = re.fullmatch(r"\s*(done|exit|ended)\((\d+)\)\s*", text).groups()
            states = {job.state for job in self.find(word)}
            if not states:
                raise Refusal(word + ": No matching job found. Job not submitted.")
            return (kind == "ended" or states == {kind.upper()}) if states <= set(OVER) else None

        def settle(values, decisive):
            return decisive if decisive in values else None if None in values else not decisive
        return settle([settle([term(text) for text in choice.split("&&")], False)
                       for choice in condition.split("||")], True)

    def start(self, job):
        queue, user = self.queue(job), pwd.getpwuid(job.caller["uid"])
        path = "{}/home/.lsbatch/{}.{}".format(
            self.top, job.submitted, re.sub(r"\[(\d+)]", r".\1", job.id))
        starter = queue.get("JOB_STARTER", "")
        with open(path, "w") as file:
            file.write("#! /bin/sh\n{} {}\nExitStat=$?\nwait\nexit $ExitStat\n".format(
                "" if starter in job.command else starter, job.command))
        os.chmod(path, 0o755)
        env = dict(job.caller["env"], LSB_JOBID=str(job.number), LSB_JOBINDEX=str(job.index),
                   LSB_QUEUE=queue["QUEUE_NAME"], OPENLAVA_VERSION=self.version,
                   LSB_MCPU_HOSTS="{} {} ".format(HOST, job.slots), LSB_JOBFILENAME=path)
        if self.version != "22":
            env["LSB_EFFECTIVE_RSRCREQ"] = job.options.get("-R", "")
        if "REQUEUE_EXIT_VALUES" in queue:
            env["LSB_EXIT_REQUEUE"] = queue["REQUEUE_EXIT_VALUES"] + " "

        def become():
            os.setpgid(0, 0)
            os.setgroups([])
            os.setgid(user.pw_gid)
            keeps_root = "-Is" in job.options and self.version == "22"
            (os.seteuid if keeps_root else os.setuid)(user.pw_uid)
        name = job.options.get("-o", "mail-%J").replace("%J", job.id)
        with open(os.path.join(job.caller["cwd"], name), "a") as out:
            job.res = subprocess.Popen(
                [self.top + "/sbin/res", "-d", self.top + "/etc", "-m", HOST, path], env=env,
                cwd=job.caller["cwd"], stdin=subprocess.DEVNULL, stdout=out, stderr=out,
                preexec_fn=become)
        job.state, job.reason, job.started = "RUN", "", time.time()
        job.starts += 1

    def watch(self, job):
        if job.signals and time.monotonic() > job.next_signal:
            job.send(job.signals.pop(0) if len(job.signals) > 1 else job.signals[0])
            job.send(signal.SIGCONT)
            job.next_signal = time.monotonic() + KILL_STEP
        # An orphan in its group keeps a job running.
        if job.res.poll() is None or group_lives(job.res.pid):
            return
        job.status = job.res.returncode
        if job.requeue_as:
            job.state, job.reason = job.requeue_as, "The job has been requeued"
            job.signals, job.requeue_as = [], None
        elif str(job.status) in self.queue(job).get("REQUEUE_EXIT_VALUES", "").split():
            job.state, job.reason = "PEND", "Requeued job is waiting for rescheduling"
        else:
            job.state = "EXIT" if job.status else "DONE"

    def cycle(self):
        for job in self.jobs:
            if job.state == "PEND":
                job.reason = self.obstacle(job)
                if not job.reason:
                    self.start(job)
            elif job.state not in (*OVER, "PSUSP"):
                self.watch(job)
        self.most_running = max(self.most_running, sum(job.state == "RUN" for job in self.jobs))

    def do_bsub(self, caller, words):
        options = {}
        while words[0].startswith("-"):
            words[1:1] = [""] * (words[0] == "-Is")  # it returns at once, and gives no terminal
            if words[0] not in "-J -R -w -n -q -o -W -Is".split():
                raise Refusal("bsub: illegal option -- " + words[0])
            options[words[0]], words = words[1], words[2:]
        if options.get("-q", "normal") not in self.queues:
            raise Refusal(options["-q"] + ": No such queue. Job not submitted.")
        if "-w" in options:
            self.dependency(options["-w"])
        command = words[0] if len(words) == 1 else " ".join(map(shlex.quote, words))
        array = re.search(r"\[(\d+)-(\d+)]$", options.get("-J", ""))
        self.last_number += 1 + len(self.jobs) % 2
        for index in range(int(array.group(1)), int(array.group(2)) + 1) if array else [0]:
            self.jobs.append(Job(self.last_number, index, caller, options, command))
        return "Job <{}> is submitted to {}queue <{}>.\n".format(
            self.last_number, "" if "-q" in options else "default ", options.get("-q", "normal"))

    def control(self, caller, words, doing, act):
        said, faults = "", []
        for word in words:
            if not self.find(word):
                faults.append("Job <{}>: No matching job found".format(word))
            for job in self.find(word):
                if caller["uid"] not in (0, job.caller["uid"]):
                    faults.append("Job <{}>: User permission denied".format(job.id))
                elif job.state in OVER:
                    faults.append("Job <{}>: Job has already finished".format(job.id))
                else:
                    act(job)
                    said += "Job <{}> is being {}\n".format(job.id, doing)
        if faults:
            raise Refusal("\n".join(faults))
        return said

    def do_bkill(self, caller, words):
        def kill(job):
            job.signals = KILLING[:]
            job.state = "EXIT" if job.state in PENDING else job.state
        if words[0] == "-s":
            return self.control(caller, words[2:], "signaled", lambda job: job.send(int(words[1])))
        return self.control(caller, words, "terminated", kill)

    def do_brequeue(self, caller, words):
        def requeue(job):
            job.signals, job.requeue_as = KILLING[:], "PSUSP" if words[0] == "-H" else "PEND"
        return self.control(caller, words[words[0] == "-H":], "requeued", requeue)

    def do_bstop(self, caller, words):
        def stop(job):
            if job.state == "RUN":
                job.send(signal.SIGSTOP)
                job.state = "USUSP"
            elif job.state == "PEND":
                job.state = "PSUSP"
        return self.control(caller, words, "stopped", stop)

    def do_bresume(self, caller, words):
        def resume(job):
            if job.state == "USUSP":
                job.send(signal.SIGCONT)
                job.state = "RUN"
            elif job.state == "PSUSP":
                job.state, job.reason = "PEND", "Waiting for scheduling after resumed by user"
        return self.control(caller, words, "resumed", resume)

    def describe(self, job, hosts):
        wanted = job.options.get("-R")
        lines = [
            "",
            "Job {}<{}>, Job Name <{}>, User <{}>, Project <default>, Status <{}>, Queue <{}>, "
            "Command <{}>".format("" if self.version == "22" else "Id ", job.id, job.name, job.user,
                                  job.state, self.queue(job)["QUEUE_NAME"], job.command),
            "{}: Submitted from host <{}>, CWD <{}>{}{};".format(
                time.ctime(job.submitted)[:19], HOST, job.caller["cwd"],
                ", {} Processors Requested".format(job.slots) if job.slots > 1 else "",
                ", Requested Resources <{}>".format(wanted) if wanted else "")]
        if job.state in PENDING:
            lines += [" PENDING REASONS:", " {}: {};".format(
                HELD if job.state == "PSUSP" else job.reason, hosts)]
        elif job.started:
            event = "[{}] started".format(job.index) if job.index else "Started"
            lines.append("{}: {} on <{}>;".format(time.ctime(job.started)[:19], event, HOST))
        if job.state == "USUSP":
            lines += [" SUSPENDING REASONS:", " The job was suspended by user;"]
        return "".join(fold(line) + "\n" for line in lines)

    def do_bjobs(self, caller, words):
        ids = [word for word in words if word[0].isdigit()]
        jobs = [job for word in ids for job in self.find(word)] if ids else [
            job for job in self.jobs if ("-a" in words or job.state not in OVER)
            and ("all" in words or job.caller["uid"] == caller["uid"])]
        if not jobs:
            raise Refusal("Job <{}> is not found".format(ids[0]) if ids
                          else "No %s job found" % ("pending" if "-p" in words else "unfinished"))
        if "-l" in words:
            return "".join(self.describe(job, HOST if "-p" in words else "1 host") for job in jobs)
        row = "{:<7} {:<7} {:<5} {:<10} {:<11} {:<11} {:<10} {}\n".format
        return row(*"JOBID USER STAT QUEUE FROM_HOST EXEC_HOST JOB_NAME SUBMIT_TIME".split()) + \
            "".join(row(job.number, job.user, job.state,
                        self.queue(job)["QUEUE_NAME"], HOST,
                        "   -" if job.state in PENDING else HOST, job.name,
                        time.ctime(job.submitted)[4:16]) for job in jobs)

    def do_bqueues(self, caller, words):
        if words[-1] not in self.queues:
            raise Refusal(words[-1] + ": No such queue")
        queue = self.queues[words[-1]]
        return (
            "\nQUEUE: {}\n\nPARAMETERS/STATISTICS\n"
            "PRIO NICE STATUS          MAX JL/U JL/P JL/H NJOBS  PEND   RUN SSUSP USUSP  RSV \n"
            "  1    0  Open:Active       -    -    -    -     0     0     0     0     0    0\n\n"
        ).format(words[-1]) + "".join(
            "{}:  {}\n".format(key, queue[key])
            for key in ("REQUEUE_EXIT_VALUES", "RES_REQ", "JOB_STARTER") if key in queue)

    def do_bhosts(self, caller, words):
        if not selects(words[-1], self.host()):
            raise Refusal("Not enough host(s) currently eligible")
        return ("HOST_NAME          STATUS          JL/U    MAX  NJOBS    RUN  SSUSP  USUSP    "
                "RSV \n{0:<18} ok                 - {1:>6} {2:>6} {2:>6}      0      0      0\n"
                .format(HOST, SLOTS, self.used_slots()))

    def do_lsload(self, caller, words):
        if "-R" in words and "[{}>".format(self.name) not in words[-1]:
            raise Refusal("lsload: Unknown resource name")
        if "-R" in words and not (self.lim.values and float(self.lim.gpus()) > 0):
            raise Refusal("lsload: Not enough host(s) currently eligible")
        return "HOST_NAME       status    {}\n{:<19} ok {:>6}\n".format(
            self.name, HOST, self.lim.gpus() if self.lim.values else "-")

    def do_busers(self, caller, words):
        return ("USER/GROUP          JL/P    MAX  NJOBS   PEND    RUN  SSUSP  USUSP    RSV \n"
                "default                -      -      -      -      -      -      -      - \n")

    def do_lsinfo(self, caller, words):
        if words[-1] not in self.resources:
            return words[-1] + ": Resource name not found\n"
        return ("RESOURCE_NAME:  {}\nTYPE    ORDER   INTERVAL  BUILTIN  DYNAMIC  RELEASE\n"
                "Numeric   Dec         15       no      yes {:>8}\n"
                .format(words[-1], "yes" if self.releases else "no"))

    def do_inspect(self, caller, words):
        """Not one of OpenLava's. `pause` keeps lim at its last report, as between two polls."""
        self.lim.paused = words == ["pause"] or (self.lim.paused and words != ["resume"])
        return json.dumps({
            "load": self.lim.values, "reports": self.lim.reports, "reserved": self.reserved(),
            "most_running": self.most_running,
            "jobs": {job.id: {"state": job.state, "reason": job.reason, "starts": job.starts,
                              "status": job.status, "name": job.name,
                              "res": job.res and job.res.pid} for job in self.jobs}})

    def answer(self, line):
        with line, line.makefile("rw") as stream:
            caller = json.loads(stream.readline())
            caller["uid"] = struct.unpack(
                "3i", line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1]
            name, *words = caller["argv"]
            try:
                json.dump([0, getattr(self, "do_" + name)(caller, words), ""], stream)
            except Refusal as refusal:
                json.dump([255, "", "{}\n".format(refusal)], stream)


def processes():
    """The PID, group and session of each living process."""
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open("/proc/{}/stat".format(pid), errors="replace") as file:
                state, _, group, session = file.read().rsplit(")", 1)[1].split()[:4]
        except (OSError, IndexError):
            continue
        if state != "Z":
            yield int(pid), int(group), int(session)


def group_lives(wanted):
    return any(group == wanted for _, group, _ in processes())


def sbatchd(top):
    batch = Batch(top)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(top + "/socket.new")
    os.chmod(top + "/socket.new", 0o666)
    listener.listen(64)
    os.rename(top + "/socket.new", top + "/socket")
    next_cycle = 0
    while True:
        if time.monotonic() >= next_cycle:
            batch.cycle()
            next_cycle = time.monotonic() + CYCLE
        listener.settimeout(max(next_cycle - time.monotonic(), 0.001))
        try:
            batch.answer(listener.accept()[0])
        except (socket.timeout, ConnectionError, ValueError):
            pass


def request(top, argv):
    """A command's status, stdout and stderr."""
    with socket.socket(socket.AF_UNIX) as line:
        line.connect(top + "/socket")
        line.sendall(json.dumps({"argv": argv, "cwd": os.getcwd(),
                                 "env": dict(os.environ)}).encode() + b"\n")
        return json.load(line.makefile())


def command(top):
    status, out, errors = request(top, [os.path.basename(sys.argv[0])] + sys.argv[1:])
    sys.stdout.write(out)
    sys.stderr.write(errors)
    sys.exit(status)
