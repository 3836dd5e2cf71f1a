"""Our NVML declarations against NVIDIA's own header."""

import os
import re
import subprocess

import pytest

from parts import REPO, conda_prefix

HEADER = REPO / "src/gpu/nvidia/nvml_abi.h"
CHECK = REPO / "tests/e2e/nvml_abi_check.c"


def compile_check(sources):
    vendor = next(conda_prefix("nvml", "cuda-nvml-dev").rglob("nvml.h")).parent
    return subprocess.run(
        [os.environ.get("CC", "cc"), "-std=c11", "-fsyntax-only", "-DGPUTALLY_ABI_REQUIRED",
         "-I", str(sources), "-isystem", str(vendor), str(CHECK)],
        stderr=subprocess.PIPE, universal_newlines=True)


def test_declarations_match_the_vendors():
    done = compile_check(REPO / "src")
    assert done.returncode == 0, done.stderr


def test_every_declaration_is_checked():
    header, check = HEADER.read_text(), CHECK.read_text()
    for name in re.findall(r"\bNV_(\w+)", header):
        assert "SAME({})".format(name) in check or "VALUE(NV_{},".format(name) in check
    for name, body in re.findall(r"^(\w+ nvml_\w+) \{(.*?)^\};", header, re.M | re.S):
        assert "SIZE({},".format(name) in check
        for member in re.findall(r"(\w+)(?:\[\w+\])?;", body):
            assert "MEMBER({}, {},".format(name, member) in check


@pytest.mark.parametrize("right, wrong, named", [
    ("0x02000028u", "2u", "NV_MEMORY_V2_VERSION"),
    ("uint32_t sm;", "uint64_t sm;", "nvml_process_row.sm"),
    ("free;\n    uint64_t used;", "used;\n    uint64_t free;", "nvml_memory_v1.free"),
])
def test_a_wrong_declaration_is_caught(tmp_path, right, wrong, named):
    (tmp_path / "gpu/nvidia").mkdir(parents=True)
    (tmp_path / "gpu/nvidia/nvml_abi.h").write_text(HEADER.read_text().replace(right, wrong))
    done = compile_check(tmp_path)
    assert done.returncode != 0 and named in done.stderr
