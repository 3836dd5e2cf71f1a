"""The real hub, and the real MUNGE and PostgreSQL that it needs, each from a private folder."""

import contextlib
import glob
import http.server
import json
import os
import pwd
import shutil
import signal
import socket
import socketserver
import sqlite3
import subprocess
import threading
from pathlib import Path

import parts
import wire
from harness import BIN, GPUTALLY, Daemon, as_user, run, wait_for
from simnode import SimNode

GPUTALLY_HUB = str(BIN / "gputally-hub")
NODE_UID, HUB_UID = 2100009840, 2100009850
PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"
_taken = []


def free_port():
    """One that stays ours while its server is down: no other test is given it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    _taken.append(holder)
    return holder.getsockname()[1]


def digest(name):
    """What an order to forget has in the place of the name."""
    value = 0xcbf29ce484222325
    for byte in name.encode():
        value = (value ^ byte) * 0x100000001b3 % 2 ** 64
    return "{:016x}".format(value)


class Munge:
    def __init__(self, folder):
        munged = shutil.which("munged", path=PATH) or parts.missing("munged (Debian: munge)")
        self.folder = Path(str(folder))
        self.folder.mkdir(mode=0o755)
        self.socket = str(self.folder / "socket")
        self.config = "[munge]\nsocket = {}\n".format(self.socket)
        key = self.folder / "key"
        key.write_bytes(os.urandom(128))
        key.chmod(0o600)
        self.argv = [munged, "--foreground", "--force", "--key-file", str(key), "--socket",
                     self.socket, "--pid-file", str(self.folder / "pid"), "--seed-file",
                     str(self.folder / "seed"), "--group-update-time", "-1"]
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.argv, stderr=subprocess.DEVNULL)
        wait_for(lambda: run(["munge", "-n", "-S", self.socket]).returncode == 0, "munged",
                 interval=0.05)

    def seal(self, text, uid=None, reader=None):
        done = run(["munge", "-S", self.socket, *([] if reader is None else ["-u", reader])],
                   input=text, uid=uid)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def open(self, credential, uid=None):
        """The payload, or None."""
        done = run(["unmunge", "-S", self.socket, "-m", "/dev/null"], input=credential, uid=uid)
        return done.stdout if done.returncode == 0 else None

    def stop(self):
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        self.process.wait()


class Postgres:
    """It listens only on a socket in its folder, and trusts whoever connects there."""

    def __init__(self, folder, settings=("fsync=off",)):
        found = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb")) or [shutil.which("initdb")]
        if not found[-1]:
            parts.missing("initdb (Debian: postgresql)")
        self.bin, self.folder = Path(found[-1]).parent, Path(str(folder))
        self.uid = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None
        self.folder.mkdir(mode=0o755)
        if self.uid:
            os.chown(str(self.folder), self.uid, -1)
        done = run([self.bin / "initdb", "--no-sync", "-A", "trust", "-U", "admin", "-E", "UTF8",
                    "--no-locale", self.folder / "data"], uid=self.uid, cwd="/", timeout=300)
        assert done.returncode == 0, done.stderr
        self.argv = [str(self.bin / "postgres"), "-D", str(self.folder / "data"), "-k",
                     str(self.folder), "-h", "", *("--" + setting for setting in settings)]
        self.databases = 0
        self.start()

    def start(self):
        def answers():
            # After a kill, the old server's children hold its memory for a moment.
            if not self.process or self.process.poll() is not None:
                with open(str(self.folder / "log"), "a") as log:
                    self.process = subprocess.Popen(self.argv, stderr=log, cwd="/",
                                                    preexec_fn=as_user(self.uid))
            return self._psql(self.url("postgres"), "SELECT 1").returncode == 0
        self.process = None
        wait_for(answers, "PostgreSQL", interval=0.1)

    def url(self, name):
        return "postgresql://admin@/{}?host={}".format(name, self.folder)

    def _psql(self, url, sql):
        return run([self.bin / "psql", "-XAtq", "-F", "|", "-c", sql, url], timeout=600)

    def sql(self, url, sql):
        done = self._psql(url, sql)
        assert done.returncode == 0, done.stderr
        return [tuple(line.split("|")) for line in done.stdout.splitlines()]

    def new_database(self):
        self.databases += 1
        self.sql(self.url("postgres"), "CREATE DATABASE books{}".format(self.databases))
        return self.url("books{}".format(self.databases))

    def children(self):
        return [int(pid) for pid in run(["pgrep", "-P", self.process.pid]).stdout.split()]

    def kill(self):
        self.process.send_signal(signal.SIGSTOP)
        for pid in self.children():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()


class Hub(Daemon):
    """It is asked as a Daemon is. `settings` go under [hub], and `config` after them.

    Without a Munge, auth is none. With a Postgres, it keeps its books in a new database there.
    """

    def __init__(self, folder, nodes, munge=None, postgres=None, interval="500ms", settings="",
                 config="", prefix=(), env=None):
        super().__init__(folder, env)
        self.munge, self.postgres, self.interval = munge, postgres, interval
        self.settings, self.rest = settings, config
        self.database = postgres.new_database() if postgres else "sqlite"
        self.ledger = self.state / "books" / "hub.db"
        self.port = free_port()
        self.url = "http://127.0.0.1:{}".format(self.port)
        self.argv = [*prefix, GPUTALLY_HUB, "--config", str(self.config), "--state-dir",
                     str(self.state), "--socket", self.socket, "--listen", self.url[7:]]
        self.configure(nodes)

    def configure(self, nodes):
        """`nodes` are addresses, or things that have one."""
        self.config.write_text(
            "[hub]\nnodes = {}\ninterval = {}\nauth = {}\ndatabase = {}\n{}\n{}{}".format(
                ", ".join(getattr(node, "address", node) for node in nodes), self.interval,
                "munge" if self.munge else "none", self.database, self.settings,
                self.munge.config if self.munge else "", self.rest))

    def cli_argv(self, *words):
        return [GPUTALLY, "--hub", self.socket, "--config", str(self.config),
                *(str(word) for word in words)]

    def get(self, target):
        """The status and the JSON of a GET on its socket."""
        with socket.socket(socket.AF_UNIX) as line:
            line.settimeout(60)
            line.connect(self.socket)
            line.sendall("GET {} HTTP/1.0\r\n\r\n".format(target).encode())
            with line.makefile("rb") as answer:
                head, body = answer.read().split(b"\r\n\r\n", 1)
        return int(head.split()[1]), json.loads(body.decode())

    def node(self, address):
        address = getattr(address, "address", address)
        return next(node for node in self.health()["nodes"] if node["address"] == address)

    def wait_for_node(self, address, state="ok", problem=""):
        def reached():
            node = self.node(address)
            return node["state"] == state and problem in (node["problem"] or "") and node
        try:
            return wait_for(reached, "a node to be {} {}".format(state, problem), interval=0.1)
        except AssertionError as error:
            raise AssertionError("{}: {}".format(error, self.node(address))) from None

    def sql(self, sql):
        """Rows of text, from either store."""
        if self.postgres:
            return self.postgres.sql(self.database, sql)
        with contextlib.closing(sqlite3.connect(
                "file:{}?mode=ro".format(self.ledger), uri=True)) as books:
            return [tuple("" if cell is None else str(cell) for cell in row)
                    for row in books.execute(sql)]


def pull(node, body):
    """The status, and the body as text."""
    host, port = node.address.split(":")
    answer = wire.exchange((host, int(port)), wire.pull_message(body))
    head, _, text = answer.partition(b"\r\n\r\n")
    return int(head.split()[1]), text.decode()


class Impostor(socketserver.ThreadingMixIn, http.server.HTTPServer):
    """It answers each pull with `head`, and then answer(body): text, or a generator of it."""
    daemon_threads = True

    def __init__(self, answer, head="HTTP/1.0 200 OK\r\n\r\n"):
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(handler):
                body = handler.rfile.read(int(handler.headers["Content-Length"])).decode()
                said = self.answer(body)
                with contextlib.suppress(OSError):
                    handler.wfile.write(head.encode())
                    for part in [said] if isinstance(said, str) else said:
                        handler.wfile.write(part.encode())

        super().__init__(("127.0.0.1", 0), Handler)
        self.answer, self.address = answer, "127.0.0.1:{}".format(self.server_address[1])
        threading.Thread(target=self.serve_forever, daemon=True).start()


TRUSTING = "[hub]\nauth = none\n"


class Site:
    """Simulated nodes and their hubs, all of which close() stops."""

    def __init__(self, folder):
        self.folder = Path(str(folder))
        self.sims, self.nodes, self.hubs, self._munge = [], [], [], None

    @property
    def munge(self):
        self._munge = self._munge or Munge(self.folder / "munge")
        return self._munge

    def node(self, gpus=2, config="", munge=False, start=True, name=None, **options):
        """Gives a SimNode and its Daemon, which has an `address`. Unless its driver is given
        `options`, it has seen its GPUs."""
        place = self.folder / "n{}".format(len(self.nodes) + 1)
        sim = SimNode(place, gpus, **options)
        address = "127.0.0.1:{}".format(free_port())
        daemon = Daemon(place, sim.env, config + (self.munge.config if munge else TRUSTING),
                        name=name or place.name, listen=address)
        daemon.address = address
        self.sims.append(sim)
        self.nodes.append(daemon)
        if start:
            daemon.start()
        return sim, daemon.ready() if start and not options else daemon

    def hub(self, nodes=None, munge=False, start=True, **options):
        hub = Hub(self.folder / "hub{}".format(len(self.hubs)),
                  self.nodes if nodes is None else nodes, self.munge if munge else None, **options)
        self.hubs.append(hub)
        return hub.start() if start else hub

    def close(self):
        with contextlib.ExitStack() as stack:
            if self._munge:
                stack.callback(self._munge.stop)
            for daemon in self.hubs + self.nodes:
                if daemon.process:
                    print(daemon.log())
                stack.callback(daemon.stop)
            for sim in self.sims:
                sim.close()
