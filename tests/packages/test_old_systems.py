"""GCC 8, SQLite 3.26, libevent 2.1.8 and glibc 2.17."""

import json
import re
import sys

import parts
from roots import build, must

# Between them, these make every kind of statement and of request.
OLDEST_TESTS = ("api", "cli", "crash", "hub", "leases", "service")


def test_everything_builds_and_works_with_the_oldest_tools():
    built = build("build-oldest", "build-tarball", "--oldest")
    for program in ("gputallyd", "gputally-hub"):
        content = (built / "bin" / program).read_bytes()
        assert re.search(rb"GCC: \(.*?\) 8\.", content) and b"3.26.0" in content
        assert b"2.1.8-stable" in content
    # That toolchain has no cmocka, and so builds none of the C tests.
    must(sys.executable, "-m", "pytest", "-n", "8", "--dist", "loadgroup", "-k", "not own_tests",
         *("tests/e2e/test_{}.py".format(name) for name in OLDEST_TESTS),
         env={"GPUTALLY_BUILD": str(built)}, cwd=str(parts.REPO))


def test_the_tarball_runs_with_nothing_but_glibc_2_17(tmp_path):
    built = build("build-tarball")
    root = tmp_path / "root"
    for name in ("usr/local", "lib64", "proc", "dev", "tmp"):
        (root / name).mkdir(parents=True)
    must("tar", "-C", root / "usr/local", "-xf", next(built.glob("*.tar.gz")))
    programs = [path for path in root.rglob("*")
                if path.is_file() and path.read_bytes()[:4] == b"\x7fELF"]
    assert len(programs) == 3
    for program in programs:
        headers = must("objdump", "-p", program)
        assert "RPATH" not in headers and "RUNPATH" not in headers
        assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", headers)) <= 17
    daemon = (root / "usr/local/sbin/gputallyd").read_bytes()
    assert b"3.26.0" not in daemon and b"2.1.8-stable" not in daemon, "they lack security fixes"
    assert "ExecStart=/usr/local/sbin/gputallyd\n" in (
        root / "usr/local/lib/systemd/system/gputallyd.service").read_text()

    glibc = parts.cache() / "gcc8/x86_64-conda-linux-gnu/sysroot/lib64"
    for name in ("ld-linux-x86-64.so.2", "libc.so.6", "libm.so.6", "libdl.so.2", "librt.so.1",
                 "libpthread.so.0"):
        must("cp", "-L", glibc / name, root / "lib64")
    must("cp", built / "bin/gputally-sim", root / "usr/local/bin")
    must("cp", "-L", built / "lib/gputally/sim/libnvidia-ml.so.1", root / "lib64")
    must("cp", "-a", "/dev/null", "/dev/urandom", root / "dev")
    said = must("unshare", "--pid", "--fork", "--kill-child", "--mount-proc={}/proc".format(root),
                "sh", "-ec", """
        inside="chroot $1"
        export GPUTALLY_SIM=/tmp/node.sim PATH=/usr/local/sbin:/usr/local/bin:$PATH
        $inside gputally-sim init $GPUTALLY_SIM
        $inside gputallyd --listen off &
        until $inside gputally status 2>/dev/null | grep -q free; do kill -0 $!; sleep 0.1; done
        $inside gputally run --gpus 1 -- gputally-sim load util=80,mem=2G,for=3s
        $inside gputally jobs --json""", "sh", root)
    assert 2 < json.loads(said)["jobs"][0]["busy_seconds"] < 2.8
