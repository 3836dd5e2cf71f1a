"""A simulated node with programs and libraries of its own."""

import importlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Dict, List, Optional, Sequence, Union

GPUS = 8
Word = Union[str, Path]


def output(*argv: Word) -> str:
    return subprocess.check_output(argv, universal_newlines=True)


def from_tests(module: str) -> Any:
    """One of the end-to-end tests' rigs."""
    folder = str(Path(__file__).resolve().parents[1] / "tests" / "e2e")
    if folder not in sys.path:
        sys.path.append(folder)
    return importlib.import_module(module)


class Node:
    """Close it, to stop what it has started."""

    def __init__(self, build: Path, folder: Path, nvidia: bool = True) -> None:
        self.folder = folder
        self.ledger = folder / "state" / "ledger.db"
        self.library: Any = None  # a RealLibrary of the tests, for its monitor to have
        self._processes: List["subprocess.Popen[bytes]"] = []
        self._sim = folder / "bin" / "gputally-sim"
        self._file = folder / "node.sim"
        self._own = ["--config", str(folder / "gputally.conf"), "--socket", str(folder / "socket")]

        for part in ("bin", "lib"):
            shutil.copytree(str(build / part), str(folder / part), symlinks=True)
        self.ledger.parent.mkdir()
        folder.parent.chmod(0o755)  # for a daemon that gives up root
        (folder / "gputally.conf").touch()
        output(self._sim, "init", self._file, "--gpus", str(GPUS))
        self._env = {"PATH": os.defpath}
        for word in shlex.split(output(self._sim, "env", self._file)):
            name, equals, value = word.partition("=")
            if equals and nvidia:
                self._env[name] = value

    def start(self, *argv: Word, env: Optional[Dict[str, str]] = None) -> int:
        with (self.folder / "log").open("ab") as log:
            self._processes.append(subprocess.Popen(
                argv, env=env or self._env, stdin=subprocess.DEVNULL, stdout=log, stderr=log))
        return self._processes[-1].pid

    def start_alone(self, program: Path, *words: Word, prefix: Sequence[str] = ()) -> int:
        """A page that others map counts for less in PSS, so it gets copies of its libraries.

        Only the C library is left shared, as it is on any machine.
        """
        private = self.folder / "private"
        if not private.exists():
            private.mkdir()
            for name, path in re.findall(r"(\S+) => (/\S+)", output("ldd", program)):
                if not name.startswith("libc."):
                    shutil.copy(path, str(private / name))
        search = ":".join(filter(None, [self._env.get("LD_LIBRARY_PATH"), str(private)]))
        if self.library:
            prefix = self.library.command(SimpleNamespace(path=str(self._file),
                                                          env={"LD_LIBRARY_PATH": search}))
        return self.start(*prefix, program, *words, env=dict(self._env, LD_LIBRARY_PATH=search))

    def start_daemon(self, *prefix: str) -> int:
        """Returns once it has read every GPU."""
        pid = self.start_alone(self.folder / "bin" / "gputallyd", *self._own, "--listen", "off",
                               "--state-dir", self.ledger.parent, "--node-name", "bench",
                               prefix=prefix)
        deadline = time.monotonic() + 120
        while self.states() != ["free"] * GPUS:
            if time.monotonic() > deadline or self._processes[-1].poll() is not None:
                raise RuntimeError("gputallyd did not start: " + (self.folder / "log").read_text())
            time.sleep(0.01)
        return pid

    def start_load(self, gpu: int) -> int:
        return self.start(self._sim, "load", "--gpu", str(gpu), "util=70,mem=20G,for=forever")

    def command(self, *words: str) -> List[str]:
        return [str(self.folder / "bin" / "gputally"), *self._own, *words]

    def ask(self, *words: str) -> Any:
        return json.loads(output(*self.command(*words, "--json")))

    def states(self) -> List[str]:
        done = subprocess.run(self.command("status", "--json"), stdout=subprocess.PIPE,
                              stderr=subprocess.DEVNULL)
        return [] if done.returncode else [gpu["state"] for gpu in json.loads(done.stdout)["gpus"]]

    def truth(self) -> Any:
        return json.loads(output(self._sim, "truth", self._file))

    def close(self) -> None:
        while self._processes:
            process = self._processes.pop()
            process.terminate()
            process.wait()
