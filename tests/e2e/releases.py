"""An earlier release: its real programs, and what tests/ledgers/record.py has kept of them."""

import contextlib
import json
import re
import shutil
import sqlite3
from pathlib import Path

import parts
from harness import BIN, run

OLD, OLD_COMMIT = "0.1.0", "03e3330"
RECORDED = parts.REPO / "tests" / "ledgers" / OLD
DIFFERENT = "the hub and the node are of different releases: the "


def _git(*words):
    done = run(["git", "-c", "safe.directory=*", "-C", parts.REPO, *words])
    if done.returncode != 0:
        parts.missing("the repository's history, back to release " + OLD)


def _built(name, commands):
    def build(prefix, commits):
        shutil.rmtree(str(prefix), ignore_errors=True)
        prefix.mkdir()
        _git("archive", "--output", prefix / "source.tar", *commits)
        done = run(["sh", "-ec", "tar xf source.tar; " + commands], cwd=str(prefix), timeout=1800)
        assert done.returncode == 0, done.stdout + done.stderr
    return parts.cached(name + "-" + OLD, [OLD_COMMIT], build)


def old_source():
    """A folder with its source, and its programs in build/bin."""
    return _built("gputally", "cmake -B build -DCMAKE_BUILD_TYPE=None; cmake --build build -j2")


def old_packages():
    """Its Debian packages, as its own script builds them."""
    script = "DEB_BUILD_OPTIONS='noopt noautodbgsym' packaging/build-deb build-deb"
    return list((_built("gputally-debs", script) / "build-deb").glob("*.deb"))


def install(daemon, programs=BIN):
    """A Daemon's or a Hub's next start is of the programs in that folder, and so is its client."""
    daemon.argv[0] = str(programs / Path(daemon.argv[0]).name)
    daemon.cli_argv = lambda *words: [str(programs / "gputally"),
                                      *type(daemon).cli_argv(daemon, *words)[1:]]
    return daemon


def sql_examples(page):
    """The statements that a page of a manual shows."""
    blocks = re.findall(r"```sql\n(.*?)```", page.read_text(), re.S)
    return [text.strip() for block in blocks for text in block.split(";") if text.strip()]


def recorded(name):
    return json.loads((RECORDED / (name + ".json")).read_text())


def dump(path):
    """An SQLite file as SQL."""
    with contextlib.closing(sqlite3.connect(str(path))) as database:
        marks = ["PRAGMA {} = {};".format(name, database.execute("PRAGMA " + name).fetchone()[0])
                 for name in ("application_id", "user_version")]
        return "\n".join([*database.iterdump(), *marks]) + "\n"


def restore(name, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(str(path))) as database:
        database.executescript((RECORDED / (name + ".sql")).read_text())
        if name != "journal":
            database.execute("PRAGMA journal_mode = WAL")


def assert_kept(then, now, where=""):
    """Later releases may add fields."""
    if isinstance(then, dict):
        for name, value in then.items():
            assert_kept(value, now[name], where + "." + name)
    elif isinstance(then, list):
        assert len(then) == len(now), where
        for old, new in zip(then, now):
            assert_kept(old, new, where)
    else:
        assert then == now, where
