"""scripts/layers.py finds each kind of fault in the shape of src/, and no other."""

import sys

import pytest

import parts
from harness import run

FOLDERS = "low sched engine high".split()
CALLS = "int {}(void)\n{{\n    return {};\n}}\n"
TREE = {
    "docs/developers/architecture.md": "".join("| `src/{}` | |\n".format(name) for name in FOLDERS),
    "src/low/b.h": "", "src/high/b.h": "", "src/sched/all.h": "SCHEDULER(lsf)\n",
    "src/sched/lsf/b.h": "", "src/engine/part/state.h": "",
    "src/low/b.c": CALLS.format("low_b", "low_c()"),
    "src/low/c.c": CALLS.format("low_c", "low_a()"),
    "src/engine/part/b.c": CALLS.format("part_b", "other_a()"),
}


@pytest.mark.parametrize("file, text, fault", [
    ("high/a.c", '#include "low/b.h"\n#include <stdio.h>\n', ""),
    ("low/a.c", '\n#include "high/b.h"\n', "src/low/a.c:2: src/low may not include high/b.h"),
    ("low/deep/a.h", "#  include <high/b.h>\n", "may not include"),
    ("low/a.c", '#include "../high/b.h"\n', "may not include"),
    ("new/a.c", "", "src/new is not in the table"),
    ("sched/lsf/a.c", '#include "high/b.h"\n/* For LSF. */\n', ""),
    ("high/a.c", '#include "sched/lsf/b.h"\n', "reached only through its table"),
    ("high/a.c", "\n/* For OpenLava. */\n", "a.c:2: only that scheduler's folder may say"),
    ("high/a.c", '#include "engine/part/state.h"\n', "which is private"),
    ("low/a.c", CALLS.format("low_a", "low_b()"), "src/low has a call cycle: a.c calls low_b()"),
    ("low/a.c", CALLS.format("low_a", "apply(low_b)"), "has a call cycle"),
    ("low/a.c", CALLS.format("low_a", 'table->low_b("low_b()") /* low_b() */'), ""),
    ("low/a.c", "static " + CALLS.format("low_a", "low_b()"), ""),
    ("engine/other/a.c", CALLS.format("other_a", "part_b()"), "src/engine has a call cycle"),
    ("engine/a.c", CALLS.format("engine_a", "low_b()"), "the engine may not call low_b()"),
    ("engine/a.c", CALLS.format("engine_a", "time(NULL)"), "the engine may not call time()"),
    ("engine/a.c", CALLS.format("engine_a", "engine->host.low_b()"), ""),
])
def test_the_check_of_layers(tmp_path, file, text, fault):
    for name, content in {**TREE, "src/" + file: text}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    done = run([sys.executable, parts.REPO / "scripts/layers.py", tmp_path])
    assert done.returncode == bool(fault) and fault in done.stderr
