"""What `cmake --install` puts where, the units, and the default configuration.

tests/packages builds the packages themselves, and runs the units under systemd.
"""

import re
import shutil
import tempfile
from pathlib import Path

import pytest

import parts
from harness import run
from roots import build_folder
from test_service import reload

DEFAULTS = parts.REPO / "packaging/gputally.conf"
UNITS = ("gputallyd", "gputally-hub")
pytestmark = pytest.mark.xdist_group("install")


@pytest.fixture(scope="module")
def prefix():
    """It has a space in it, and is given only now, long after the build."""
    with tempfile.TemporaryDirectory(prefix="gt.") as folder:
        made = Path(folder) / "gpu tools"
        done = run(["cmake", "--install", build_folder(), "--prefix", made])
        assert done.returncode == 0, done.stderr
        written = re.findall(r"(?m)^-- Installing: (.*)", done.stdout)
        assert written and all(path.startswith(str(made) + "/") for path in written)
        yield made


def files_of(prefix, package):
    return run([parts.REPO / "packaging/list-files", prefix, package]).stdout.splitlines()


def test_each_package_gets_its_own_files(prefix):
    assert {"/bin/gputally", "/libexec/gputally/gputally-condor-monitor",
            "/share/gputally/gputally.conf", "/share/gputally/prometheus/gputally.rules.yml",
            "/share/gputally/grafana/gputally.json", "/share/doc/gputally/docs/start/install.md",
            "/share/man/man1/gputally.1", "/share/man/man5/gputally.conf.5",
            "/share/bash-completion/completions/gputally", "/share/zsh/site-functions/_gputally",
            "/share/gputally/notify/mail"} <= set(files_of(prefix, "gputally"))
    for program, package in zip(UNITS, ("gputally-node", "gputally-hub")):
        assert {"/sbin/" + program, "/lib/systemd/system/{}.service".format(program),
                "/share/man/man8/{}.8".format(program),
                "/share/bash-completion/completions/" + program} <= set(files_of(prefix, package))
    # Where the loader looks, it would pass for the real driver.
    assert all(name.startswith(("/lib/gputally/sim/", "/bin/gputally-sim", "/share/"))
               for name in files_of(prefix, "gputally-sim"))
    assert not [name for name in files_of(prefix, "gputally") if ".so" in name]


@pytest.mark.parametrize("program", UNITS)
def test_systemd_finds_no_fault_in_a_unit(prefix, program):
    if not shutil.which("systemd-analyze"):
        parts.missing("systemd-analyze")
    unit = prefix / "lib/systemd/system" / (program + ".service")
    done = run(["systemd-analyze", "verify", "--man=no", unit])
    assert done.returncode == 0 and "gputally" not in done.stdout + done.stderr, done
    assert 'ExecStart="{}/sbin/{}"\n'.format(prefix, program) in unit.read_text()


def test_the_nodes_unit_leaves_it_the_gpus_and_the_processes(prefix):
    text = (prefix / "lib/systemd/system/gputallyd.service").read_text()
    assert not re.findall(r"(?m)^(?:Private\w+|Device\w+|Protect(?:Clock|Proc|Home)|ProcSubset|"
                          r"DynamicUser|User|RuntimeDirectory)=.*", text)
    after = " ".join(re.findall(r"(?m)^After=(.*)", text)).split()
    assert {"network.target", "munge.service", "time-sync.target",
            "nvidia-gpu-reset.target"} <= set(after)


def test_every_package_has_the_programs_version(prefix):
    version = run([prefix / "bin/gputally", "--version"]).stdout.split()[1]
    assert (parts.REPO / "debian/changelog").read_text().startswith("gputally (" + version + ")")
    assert re.search(r"(?m)^Version: +(.*)", (parts.REPO / "packaging/gputally.spec").read_text()
                     ).group(1) == version


def test_the_default_configuration_has_every_key():
    source = (parts.REPO / "src/util/config_keys.c").read_text()
    table = set(re.findall(r"\{KEY\((\w+), (\w+)\)", source))
    table.add(("privacy", "private"))  # whose member has another name
    shown = {(section, key)
             for section, body in re.findall(r"(?m)^\[(\w+)\]\n((?:[^\[\n].*\n|\n)*)",
                                             DEFAULTS.read_text())
             for key in re.findall(r"(?m)^#(\w+) =", body)}
    assert len(table) > 50 and shown == table


def test_the_default_configuration_shows_true_defaults_and_valid_examples(node):
    _, daemon = node()
    text = DEFAULTS.read_text()
    assert reload(daemon, text).endswith(": no change\n")
    said = reload(daemon, re.sub(r"(?m)^#(\w+ = [^;\n]*)$", r"\1", text))
    assert said.endswith(": no change\n") and "restart" not in said
    # The secret's file would have to exist.
    daemon.config.write_text(re.sub(r"(?m)^#(?!proxy_secret_file)(\w+ = )", r"\1", text))
    assert run([*daemon.argv, "--check-config"]).stdout.endswith(" is valid\n")
