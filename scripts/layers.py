"""Usage: layers.py [ROOT]

Checks the shape of src/:
- The table under "Source" in docs/developers/architecture.md lists just the folders that there are.
- A folder includes only itself and the folders above it in that table.
- A scheduler's or a vendor's folder may include any of those, and no other folder includes it.
- The files of one folder do not call each other in a circle, and neither do the engine's parts.
- The engine calls nothing that reads a clock or does I/O, and each part's state.h is its own.
- Only a scheduler's own folder and the files in MAY_NAME_SCHEDULERS name it.
"""

import os
import re
import sys
from pathlib import Path
from typing import Dict, Iterator, List, Set

MAY_NAME_SCHEDULERS = {
    "sched/all.h",  # the table
    "util/config.h", "util/config_keys.c",  # the [slurm] section, and defaults
    "node/main.c",  # a key of that section that only a restart changes
}
assert len(MAY_NAME_SCHEDULERS) <= 8
OTHER_NAMES = {"lsf": "|openlava", "gridengine": r"|grid\s+engine"}
TABLES = ("sched", "gpu")  # each of their own folders is a row
WINDOWS = "windows"  # a program of its own, for one scheduler and one vendor

# What the engine may call, besides its own functions and plain computing in the C library.
PURE = ("core/*.c", "gpu/vendor.c", "util/array.c", "util/error.c", "util/names.c",
        "util/text.c", "util/units.c")
IMPURE_LIBC = {"open", "read", "write", "fopen", "printf", "fprintf", "stat", "time", "kill",
               "getpid", "geteuid", "getenv", "clock_gettime", "usleep", "rand", "random"}

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')
NOT_CODE = re.compile(r'/\*.*?\*/|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])*\'', re.S)
FUNCTION = re.compile(r"(?m)^(static )?[^\s#{}][^;{}()=]*?(\w+)\([^;{}]*\)\n\{")
WORD = re.compile(r"(?<![\w.>])[a-z]\w+")


def row_of(path: Path) -> str:
    """Such as "sched/slurm"; empty for a file outside the tables' folders."""
    return "/".join(path.parts[:2]) if len(path.parts) > 2 and path.parts[0] in TABLES else ""


def wrong_includes(src: Path, file: Path, order: List[str]) -> Iterator[str]:
    own = file.relative_to(src)
    for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
        found = INCLUDE.match(line)
        if not found:
            continue
        beside = file.parent / found.group(1)
        header = Path(os.path.relpath(beside if beside.exists() else src / found.group(1), src))
        where = "src/{}:{}: src/{} may not include {}".format(
            own, number, row_of(own) or own.parts[0], found.group(1))
        if header.name == "all.h":
            continue
        if not row_of(own) and header.parts[0] in order[order.index(own.parts[0]) + 1:]:
            yield where + ", which is below it"
        elif header.name == "state.h" and header.parent != own.parent:
            yield where + ", which is private"
        elif row_of(header) not in ("", row_of(own)) and own.parts[0] != WINDOWS:
            yield where + ", which is reached only through its table"


def wrong_names(src: Path, file: Path, schedulers: List[str]) -> Iterator[str]:
    own = file.relative_to(src)
    others = [name + OTHER_NAMES.get(name, "") for name in schedulers
              if row_of(own) != "sched/" + name]
    if not others or own.parts[0] == WINDOWS or str(own) in MAY_NAME_SCHEDULERS:
        return
    text = file.read_text(encoding="utf-8")
    found = re.search("(?i)" + "|".join(others), text)
    if found:
        yield "src/{}:{}: only that scheduler's folder may say '{}'".format(
            own, text.count("\n", 0, found.start()) + 1, found.group())


def code_of(file: Path) -> str:
    return NOT_CODE.sub("", file.read_text(encoding="utf-8")).replace("->", ".")


def calls_among(files: List[Path]) -> Dict[Path, Dict[Path, str]]:
    """For each file, the others whose functions it names, with one such function."""
    code = {file: code_of(file) for file in files}
    defined = {file: FUNCTION.findall(code[file]) for file in files}
    home = {name: file for file in files for static, name in defined[file]
            if not static and name != "main"}
    calls: Dict[Path, Dict[Path, str]] = {}
    for file in files:
        foreign = set(WORD.findall(code[file])) - {name for _, name in defined[file]}
        calls[file] = {home[name]: name for name in sorted(foreign) if name in home}
    return calls


def impure_calls(src: Path) -> Iterator[str]:
    engine = sorted(src.glob("engine/**/*.c"))
    pure = set(engine).union(*(src.glob(pattern) for pattern in PURE))
    impure = IMPURE_LIBC.union(*({name for static, name in FUNCTION.findall(code_of(file))
                                  if not static} for file in set(src.rglob("*.c")) - pure))
    for file in engine:
        code = code_of(file)
        called = set(re.findall(r"(?<![\w.])(\w+)\(", code))
        for name in sorted(called & impure - {own for _, own in FUNCTION.findall(code)}):
            yield "src/{}: the engine may not call {}()".format(file.relative_to(src), name)


def cycles(src: Path, folder: Path) -> Iterator[str]:
    calls = calls_among(sorted(folder.glob("**/*.c" if folder.name == "engine" else "*.c")))
    done: Set[Path] = set()

    def visit(path: List[Path]) -> Iterator[str]:
        for callee in calls[path[-1]]:
            if callee in path:
                ring = path[path.index(callee):] + [callee]
                yield "src/{} has a call cycle: {}".format(folder.relative_to(src), ", ".join(
                    "{} calls {}()".format(a.name, calls[a][b]) for a, b in zip(ring, ring[1:])))
            elif callee not in done:
                yield from visit(path + [callee])
        done.add(path[-1])

    for file in calls:
        if file not in done:
            yield from visit([file])


def faults(root: Path) -> Iterator[str]:
    src = root / "src"
    page = (root / "docs/developers/architecture.md").read_text(encoding="utf-8")
    order = re.findall(r"(?m)^\| `src/(\w+)` \|", page)
    present = {entry.name for entry in src.iterdir() if entry.is_dir()}
    schedulers = sorted(entry.name for entry in src.glob("sched/*") if entry.is_dir())
    for name in sorted(present - set(order)):
        yield "src/{} is not in the table of docs/developers/architecture.md".format(name)
    for name in order:
        if name not in present:
            yield "docs/developers/architecture.md lists src/{}, which does not exist".format(name)
        files = sorted((src / name).rglob("*.[ch]"))
        for file in files:
            yield from wrong_includes(src, file, order)
            yield from wrong_names(src, file, schedulers)
        for folder in sorted({src / name, *(file.parent for file in files)}):
            yield from cycles(src, folder)
    yield from impure_calls(src)


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1] if len(sys.argv) > 1 else "."))) or 0)
