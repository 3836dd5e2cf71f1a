"""A simulated GPU node for tests. docs/developers/simulator.md has the keys and the phases."""

import json
import os
import shlex
import subprocess
from pathlib import Path

BUILD = Path(os.environ.get("GPUTALLY_BUILD") or Path(__file__).resolve().parents[2] / "build")
SIM = str(BUILD.resolve() / "bin" / "gputally-sim")
INIT_OPTIONS = ("driver", "minors", "name", "memory", "ring", "period")


def _word(value):
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, (list, tuple)):
        return ",".join(_word(item) for item in value)
    return str(value)


def _keys(keys):
    return ["{}={}".format(key, _word(value)) for key, value in keys.items()]


def _options(**options):
    return ["--{}={}".format(name, _word(value))
            for name, value in options.items() if value is not None]


def _sim(*words):
    done = subprocess.run([SIM, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          universal_newlines=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr.strip())
    return done.stdout


def _become(uid):
    os.setgroups([])
    os.setgid(uid)
    os.setuid(uid)


class SimNode:
    """`options` are the options and keys of `gputally-sim init`; True and False mean yes and no.

    `env` holds only the variables that select the simulated driver: add it to a program's own.
    For a load or monitor to run as another user, that user must be able to reach `folder` and
    the build.
    """

    def __init__(self, folder, gpus=2, **options):
        Path(str(folder)).mkdir(parents=True, exist_ok=True)
        self.path = str(Path(str(folder)) / "node.sim")
        self._loads = []
        named = {name: options.pop(name, None) for name in INIT_OPTIONS}
        _sim("init", self.path, *_options(gpus=gpus, **named), *_keys(options))
        self.env = self._read_env()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def _read_env(self, *options):
        words = shlex.split(_sim("env", self.path, *options))
        return dict(word.split("=", 1) for word in words if word != "export")

    def stub_env(self):
        """Like `env`, but selecting the stand-in for the toolkit's stub library."""
        return self._read_env("--stub")

    def set(self, gpu=None, **keys):
        _sim("set", self.path, *_options(gpu=gpu), *_keys(keys))

    def load_argv(self, *phases, gpu=None, label=None, kind=None, repeat=None, ready=False):
        """The command of a load, for something else to run with `env`."""
        options = _options(gpu=gpu, label=label, kind=kind, repeat=repeat)
        return [SIM, "load", *options, *(["--ready"] if ready else []), *phases]

    def load(self, *phases, user=None, wait_ready=True, env=None, **options):
        """Start a load, as the uid `user` if given, and return its Popen."""
        inherited = {k: v for k, v in os.environ.items() if k != "CUDA_VISIBLE_DEVICES"}
        process = subprocess.Popen(
            self.load_argv(*phases, ready=wait_ready, **options),
            env={**inherited, **self.env, **(env or {})}, stdout=subprocess.PIPE,
            preexec_fn=None if user is None else lambda: _become(user))
        self._loads.append(process)
        if wait_ready and process.stdout.readline() != b"ready\n":
            raise RuntimeError("the load ended with status {}".format(process.wait()))
        return process

    def adopt(self, process):
        """Have close() kill a process that was started elsewhere."""
        self._loads.append(process)

    def truth(self):
        return json.loads(_sim("truth", self.path))

    def busy(self, label):
        """The true busy seconds of the loads with this label, over all their GPUs."""
        loads = [load for load in self.truth()["loads"] if load["label"] == label]
        if not loads:
            raise KeyError(label)
        return sum(load["busy_seconds"] for load in loads)

    def uuid(self, index):
        return self.truth()["gpus"][index]["uuid"]

    def close(self):
        """Kill the loads started here, and let blocked calls go."""
        while self._loads:
            process = self._loads.pop()
            process.kill()
            process.wait()
            if process.stdout:
                process.stdout.close()
        if os.path.exists(self.path):
            self.set(hang=False, delay=False)
