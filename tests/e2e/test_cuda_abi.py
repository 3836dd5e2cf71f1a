"""Our CUDA declarations against NVIDIA's own header, and our kernel against its assembler."""

import os
import subprocess

import pytest

from parts import REPO, conda_prefix

CC = os.environ.get("CC", "cc")
HEADER = (REPO / "src/gpu/nvidia/cuda_abi.h").read_text()

# With NVIDIA's types in place of ours, each call must have just the type that we give it.
CHECK = """
#include <cuda.h>
#define CU_TYPES
typedef CUresult cu_result;
typedef CUcontext cu_context;
typedef CUmodule cu_module;
typedef CUfunction cu_function;
typedef CUstream cu_stream;
typedef CUuuid cu_uuid;
{}
#define SAME(a, b) _Static_assert((a) == (b), #a);
SAME(sizeof(CUresult), sizeof(unsigned)) SAME(sizeof(CUuuid), 16)
SAME(sizeof(CUcontext) + sizeof(CUmodule) + sizeof(CUfunction) + sizeof(CUstream),
     4 * sizeof(void *))
SAME(CU_OK, CUDA_SUCCESS) SAME(CU_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY)
SAME(CU_DEVICE_UNAVAILABLE, CUDA_ERROR_DEVICE_UNAVAILABLE) SAME(CU_NO_DEVICE, CUDA_ERROR_NO_DEVICE)
SAME(CU_INVALID_DEVICE, CUDA_ERROR_INVALID_DEVICE)
#define TYPED(name, parameters) \\
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), cu_result parameters), #name);
CU_CALLS(TYPED)
"""


@pytest.fixture(scope="module")
def toolkit():
    """The last release that assembles for both Maxwell and Blackwell."""
    return conda_prefix("cuda", "cuda-cudart-dev=12.9", "cuda-nvcc-tools=12.9")


def run(argv, text=""):
    return subprocess.run([str(word) for word in argv], input=text, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, universal_newlines=True)


def check(toolkit, header):
    return run([CC, "-fsyntax-only", "-w", "-isystem", next(toolkit.rglob("cuda.h")).parent, "-xc",
                "-"], CHECK.format(header))


def test_declarations_match_the_vendors(toolkit):
    done = check(toolkit, HEADER)
    assert done.returncode == 0, done.stdout
    assert "cuMemAlloc_v2" in check(toolkit, HEADER.replace("size_t size", "unsigned size")).stdout


def test_the_kernel_assembles_for_old_and_new_gpus(toolkit, tmp_path):
    program = HEADER + "#include <stdio.h>\nint main(void) { fputs(CU_PTX, stdout); }"
    assert run([CC, "-xc", "-", "-o", tmp_path / "print"], program).returncode == 0
    (tmp_path / "spin.ptx").write_text(run([tmp_path / "print"]).stdout)
    for target in (50, 60, 70, 75, 80, 90, 100, 120):
        done = run([toolkit / "bin/ptxas", "-v", "-arch=sm_{}".format(target), "-o",
                    tmp_path / "spin.cubin", tmp_path / "spin.ptx"])
        assert done.returncode == 0 and "'spin'" in done.stdout, done.stdout
