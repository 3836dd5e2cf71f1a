"""Fixtures for every end-to-end test."""

import contextlib
import os
import pwd
import shutil
import tempfile
from pathlib import Path

import pytest

import parts
import slurm_vm
from harness import ALICE, BOB, Daemon
from hub_rig import Impostor, Postgres, Site
from lessees import Lessees
from nvidia_rig import RealLibrary
from page_rig import Browser
from simnode import SimNode


def pytest_collection_modifyitems(items):
    """The virtual machine's tests take longest, so they begin first."""
    items.sort(key=lambda item: "booted_vm" not in item.fixturenames)


def make_folder():
    """A folder that other users can reach, with a path short enough for a socket."""
    path = Path(tempfile.mkdtemp(prefix="gt."))
    path.chmod(0o755)
    yield path
    shutil.rmtree(str(path), ignore_errors=True)


folder = pytest.fixture(make_folder, name="folder")
module_folder = pytest.fixture(make_folder, name="module_folder", scope="module")


@pytest.fixture
def library(request, folder):
    """None, unless a mark from nvidia_rig.py gives the test a RealLibrary."""
    version = getattr(request, "param", None)
    with RealLibrary(version, folder / "dev") if version else contextlib.ExitStack() as made:
        yield version and made


@pytest.fixture
def node(folder, library):
    """node(gpus=2, config="", **simulator's options) gives a SimNode and a running Daemon."""
    made = []

    def make(gpus=2, config="", start=True, listen="off", preload=(), **options):
        place = folder / str(len(made))
        sim = SimNode(place, gpus, **options)
        prefix = library.command(sim, *preload) if library else (
            ["env", "LD_PRELOAD=" + ":".join(map(str, preload))] if preload else [])
        daemon = Daemon(place, sim.env, config, listen=listen, prefix=prefix)
        made.append((sim, daemon))
        return sim, daemon.start() if start else daemon

    yield make
    for sim, _ in made:
        sim.close()
    for _, daemon in made:
        if daemon.process:
            print(daemon.log())
        daemon.stop()


@pytest.fixture
def leasing(node):
    """leasing(...) takes what node() does, and gives a SimNode, a Daemon and their Lessees."""
    made = []

    def make(*arguments, **options):
        sim, daemon = node(*arguments, **options)
        if daemon.process:
            daemon.ready()
        made.append(Lessees(sim, daemon))
        return sim, daemon, made[-1]

    yield make
    for lessees in made:
        lessees.close()


@pytest.fixture(scope="module")
def chromium():
    with Browser() as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    """A script's error, or a breach of the content security policy, fails the test."""
    chromium.emulate()
    yield chromium
    errors = chromium.errors()
    chromium.driver.get("about:blank")
    assert errors == []


@pytest.fixture
def uids():
    """The uids of ALICE and BOB, for a test that runs processes as them."""
    if os.geteuid() != 0:
        parts.missing("root, to run processes as other users")
    return pwd.getpwnam(ALICE).pw_uid, pwd.getpwnam(BOB).pw_uid


@pytest.fixture
def site(folder):
    """site.node() and site.hub() start those; see hub_rig.py."""
    made = Site(folder)
    yield made
    made.close()


@pytest.fixture
def impostors():
    """impostors(...) takes what an Impostor does, and gives one."""
    made = []
    yield lambda *arguments, **options: made.append(Impostor(*arguments, **options)) or made[-1]
    for impostor in made:
        impostor.shutdown()
        impostor.server_close()


@pytest.fixture(scope="session")
def postgres():
    """One server for a worker. Put its tests in an xdist_group, so that few are started."""
    path = Path(tempfile.mkdtemp(prefix="gt."))
    path.chmod(0o755)
    server = Postgres(path / "pg")
    yield server
    server.stop()
    shutil.rmtree(str(path), ignore_errors=True)


@pytest.fixture(scope="session")
def booted_vm():
    with slurm_vm.boot() as site:
        yield site


@pytest.fixture
def vm(booted_vm):
    """A slurm_vm.Site with no job. Its tests need the mark slurm_vm.GROUP, to share a boot."""
    yield booted_vm
    print(booted_vm.journal())
    booted_vm.reset()
