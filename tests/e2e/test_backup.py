"""gputally backup, and each restore in docs/admins/backup.md as it is written there."""

import contextlib
import os
import re
import resource
import shlex
import shutil
import signal
import sqlite3
import stat
import subprocess
import tarfile

import pytest

import parts
from harness import ALICE, GPUTALLY, environment, run, wait_for
from mounts import Mounts
from namespaces import PATH, write_script

pytestmark = pytest.mark.usefixtures("uids")  # which needs root


def restore(daemon, heading, file, env=None):
    """Follow that section of the page, with this daemon's folder for the usual one."""
    page = (parts.REPO / "docs/admins/backup.md").read_text()
    lines = re.search(r"(?s)# {}\n.*?```sh\n(.*?)```".format(re.escape(heading)), page)[1]
    for line in lines.splitlines():
        if line.startswith("systemctl "):
            {"stop": daemon.stop, "start": daemon.start}[line.split()[1]]()
            continue
        line = re.sub(r"/var/lib/gputally(-hub)?", str(daemon.state), line)
        line = re.sub(r"/var/backups/\S+", str(file), line)
        done = run(["bash", "-o", "pipefail", "-c", line], env)
        assert (done.returncode, done.stderr) == (0, ""), line


def snooze(daemon, job_id):
    daemon.cli("snooze", job_id, "--for", "1m", "--reason", "a line for the journal")


def book(node, job_id, snoozed=False):
    node.begin(job_id, "0")
    if snoozed:
        snooze(node, job_id)
    node.end(job_id)


def book_on_hub(node, hub, job_id):
    """A hub takes a snooze only for a job of its scheduler."""
    def hook(stage):
        node.cli("hook", "slurm", env={
            "SLURM_SCRIPT_CONTEXT": stage + "_slurmd", "SLURM_JOB_ID": job_id, "SLURM_JOB_UID": "1",
            "SLURM_JOB_USER": ALICE, "SLURM_JOB_GPUS": "0"})
    hook("prolog")
    wait_for(lambda: any(job_id in gpu["jobs"] for gpu in hub.json("status")["gpus"]), "the job")
    snooze(hub, job_id)
    hook("epilog")
    hub.wait_for_job(job_id)


def jobs(daemon):
    return sorted(job["id"] for job in daemon.json("jobs", "--all")["jobs"])


def snoozed(daemon):
    return sorted(it["id"] for it in daemon.json("policy", "log", "--action", "snooze")["entries"])


def members(file):
    with tarfile.open(str(file)) as archive:
        assert {(it.uid, it.mode, it.isreg()) for it in archive} == {(0, 0o600, True)}
        return {it.name: it.size for it in archive}


def check_private(*files):
    for file in files:
        assert stat.S_IMODE(file.stat().st_mode) == 0o600, file
        assert file.stat().st_uid == file.parent.stat().st_uid, file


def refusal(daemon, *words, **options):
    done = daemon.cli("backup", *words, check=False, **options)
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    return done.stderr


@pytest.fixture
def vault(folder):
    """A folder that the daemons' accounts cannot enter."""
    (folder / "vault").mkdir(mode=0o700)
    return folder / "vault"


@pytest.fixture
def slurm(folder):
    """Settings for node and hub, with a Slurm whose commands fail at once."""
    for name in ("squeue", "scontrol", "sinfo"):
        write_script(folder / "slurm" / name, "exit 1")
    (folder / "slurm/slurm.conf").write_text("")
    return ("[slurm]\nconf = {0}/slurm.conf\nbin_dir = {0}\nreport = no\n[privacy]\nprivate = no\n"
            "[policy]\nscheduler = slurm\n".format(folder / "slurm"))


@pytest.mark.parametrize("fate", ["runs", "crashes", "loses its disk"])
def test_a_node_is_restored(site, vault, fate):
    _, node = site.node()
    book(node, "1", snoozed=True)
    said = node.cli("backup", "n1.tar", cwd=str(vault)).stdout
    assert "the ledger and policy's journal of the node in {} ".format(node.state) in said
    assert os.listdir(str(vault)) == ["n1.tar"]
    check_private(vault / "n1.tar")
    book(node, "2", snoozed=True)
    (node.state / "newer").write_text("kept")
    if fate != "runs":
        node.crash()
        assert (node.state / "ledger.db-wal").stat().st_size > 0
    if fate == "loses its disk":
        shutil.rmtree(str(node.state))

    restore(node, "A node", vault / "n1.tar")
    assert (jobs(node), snoozed(node)) == (["1"], ["1"])
    assert (node.state / "newer").exists() == (fate != "loses its disk")
    check_private(node.ledger, node.state / "policy.db")
    book(node.ready(), "3", snoozed=True)
    assert (jobs(node), snoozed(node)) == (["1", "3"], ["1", "3"])


def test_a_restore_can_keep_the_journal(site, vault):
    _, node = site.node()
    book(node, "1", snoozed=True)
    node.cli("backup", vault / "n1.tar")
    book(node, "2", snoozed=True)
    page = (parts.REPO / "docs/admins/backup.md").read_text()
    option = re.search(r"add\s`(--exclude .*?)`", page)[1]
    restore(node, "A node", vault / "n1.tar", {"TAR_OPTIONS": option})
    assert (jobs(node), snoozed(node)) == (["1"], ["1", "2"])


def check_hub_is_restored(node, hub, file, heading, harm=lambda: None, env=None):
    book_on_hub(node, hub, "1")
    hub.cli("backup", file, env=env)
    book_on_hub(node, hub, "2")
    (hub.state / "warned").write_bytes(bytes(288))
    node.stop()
    harm()

    restore(hub, heading, file, env)
    wait_for(lambda: hub.cli("jobs", check=False).returncode == 0, "the store")
    assert (jobs(hub), snoozed(hub)) == (["1"], ["1"])
    assert (hub.state / "warned").read_bytes() == b""
    assert hub.state.stat().st_uid == 0 != (hub.state / "books").stat().st_uid
    check_private(hub.state / "warned", hub.state / "books/policy.db")
    book_on_hub(node.start().ready(), hub, "3")
    assert (jobs(hub), snoozed(hub)) == (["1", "2", "3"], ["1", "3"])


@pytest.mark.parametrize("fate", ["runs", "crashes", "loses its disk"])
def test_a_hub_is_restored(site, vault, slurm, fate):
    def harm():
        if fate != "runs":
            hub.crash()
            assert (hub.state / "books/hub.db-wal").stat().st_size > 0
        if fate == "loses its disk":
            shutil.rmtree(str(hub.state))

    _, node = site.node(config=slurm)
    hub = site.hub(config=slurm)
    check_hub_is_restored(node, hub, vault / "hub.tar", "A hub", harm)
    check_private(hub.ledger)


@pytest.mark.xdist_group("pg")
def test_a_hub_on_postgresql_is_restored(site, vault, slurm, folder, postgres):
    postgres.sql(postgres.url("postgres"), 'CREATE ROLE "gputally-hub" LOGIN')
    postgres.sql(postgres.url("postgres"), 'CREATE DATABASE gputally OWNER "gputally-hub"')
    # The server knows its callers by PGUSER, and its superuser is admin.
    sudo = write_script(folder / "bin/sudo", 'export PGUSER=$2; shift 2\n'
                        '[ $PGUSER != postgres ] || PGUSER=admin; exec "$@"')
    env = {"PATH": "{}:{}:{}".format(sudo.parent, postgres.bin, PATH),
           "PGHOST": str(postgres.folder), "PGDATABASE": "postgres"}
    _, node = site.node(config=slurm)
    hub = site.hub(config=slurm, start=False)
    hub.database = postgres.url("gputally").replace("admin@", "gputally-hub@")
    hub.configure([node])
    check_hub_is_restored(node, hub.start(), vault / "hub.tar", "PostgreSQL", env=env)
    assert postgres.sql(postgres.url("gputally_old"), "SELECT count(*) FROM jobs") == [("2",)]

    said = refusal(hub, vault / "second.tar", env={"PATH": str(sudo.parent)})
    assert "cannot run pg_dump" in said and "--journal-only" in said
    assert "pg_dump" in hub.cli("backup", "--journal-only", vault / "second.tar").stdout
    assert {name for name, size in members(vault / "second.tar").items() if size} == {
        "books/policy.db"}


def copy_by_sqlite(daemon, file):
    """What `sqlite3 LEDGER '.backup FILE'` does."""
    with contextlib.closing(sqlite3.connect(str(daemon.ledger))) as ledger, \
            contextlib.closing(sqlite3.connect(str(file))) as copy:
        ledger.backup(copy)
    file.chmod(0o644)


def test_a_copy_by_sqlite_is_restored_after_a_crash(site, vault):
    _, node = site.node()
    book(node, "1")
    copy_by_sqlite(node, vault / "copy.db")
    book(node, "2")
    node.kill()
    restore(node, "A copy made by `sqlite3`", vault / "copy.db")
    assert jobs(node) == ["1"]


def test_root_may_simply_copy_such_a_file_back(site, vault):
    _, node = site.node()
    hub = site.hub()
    book(node, "1")
    hub.wait_for_job("1")
    for daemon in (node, hub):
        copy_by_sqlite(daemon, vault / daemon.ledger.name)
    book(node, "2")
    hub.wait_for_job("2")
    for daemon in (node, hub):
        daemon.stop()
        daemon.ledger.unlink()
        shutil.copy(str(vault / daemon.ledger.name), str(daemon.ledger))
    book(node.start().ready(), "3")
    hub.start().wait_for_job("3")
    assert jobs(node) == jobs(hub) == ["1", "3"]
    check_private(node.ledger, hub.ledger)


@pytest.mark.parametrize("end", ["stop", "crash"])
def test_it_needs_no_daemon(site, vault, end):
    _, node = site.node()
    hub = site.hub()
    book(node, "1")
    hub.wait_for_job("1")
    for daemon, heading in ((node, "A node"), (hub, "A hub")):
        getattr(daemon, end)()
        file = vault / (daemon.folder.name + ".tar")
        daemon.cli("backup", file)
        shutil.rmtree(str(daemon.state))
        restore(daemon, heading, file)
        daemon.wait_for_job("1")
        daemon.stop()


def test_a_backup_that_is_held_up_holds_up_nothing_and_keeps_its_moment(site, vault):
    _, node = site.node()
    book(node, "1", snoozed=True)

    def hold_up(name):
        """Start a backup, and stop its reader where it has the ledger and waits for the journal."""
        def reader():
            pid = run(["pgrep", "-P", backup.pid]).stdout.strip()
            files = pid and run(["find", "/proc/{}/fd".format(pid), "-printf", "%l\n"]).stdout
            return "policy.db" in files and int(pid)
        backup = subprocess.Popen(node.cli_argv("backup", vault / name), env=environment())
        pid = wait_for(reader, "the reader", interval=0.05)
        os.kill(pid, signal.SIGSTOP)
        held.callback(os.kill, pid, signal.SIGCONT)
        return backup, pid

    with contextlib.ExitStack() as held, \
            contextlib.closing(sqlite3.connect(str(node.state / "policy.db"), 60)) as journal:
        journal.execute("BEGIN EXCLUSIVE")
        first, pid = hold_up("n1.tar")
        with open("/proc/{}/status".format(pid)) as status:
            facts = dict(line.split(":", 1) for line in status)
        assert set(facts["Uid"].split()) == {str(node.state.stat().st_uid)} != {"0"}
        assert int(facts["CapPrm"], 16) == 0
        node.begin("2", "0")  # which is answered once it is on the disk
        assert os.listdir(str(vault)) == []
        (vault / "n1.tar").write_text("came first")
        late, _ = hold_up("late.tar")
        node.begin("3", "1")
    assert (first.wait(60), late.wait(60)) == (1, 0)
    assert (vault / "n1.tar").read_text() == "came first"
    assert sorted(os.listdir(str(vault))) == ["late.tar", "n1.tar"]
    restore(node, "A node", vault / "late.tar")
    assert jobs(node) == ["1", "2"]


def test_a_commit_to_the_journal_that_a_crash_cut_short_is_left_out(site, vault):
    _, node = site.node()
    book(node, "1", snoozed=True)
    node.stop()
    crash = ("import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); "
             "db.execute('PRAGMA cache_size = 1'); "
             "db.execute('UPDATE log SET id = 9, text = hex(zeroblob(99999))'); os._exit(0)")
    assert run(["python3", "-c", crash, node.state / "policy.db"]).returncode == 0
    assert (node.state / "policy.db-journal").stat().st_size > 0
    node.cli("backup", vault / "n1.tar")
    restore(node, "A node", vault / "n1.tar")
    assert snoozed(node) == ["1"]


def test_what_is_refused_leaves_nothing(site, vault, folder, uids):
    _, node = site.node()
    book(node, "1", snoozed=True)
    (vault / "old").write_text("old")
    (vault / "link").symlink_to("nowhere")
    for name in ("old", "link"):
        assert "never replaces" in refusal(node, vault / name)
    assert "No such file" in refusal(node, vault / "no/new")
    assert "account owns" in refusal(node, node.state / "new")
    assert "cannot use the state directory" in refusal(node, "--state-dir", folder / "no", "new")
    assert "ledger.db: No such file" in refusal(node, "--state-dir", vault, vault / "new")
    done = run(["sh", "-c", "ulimit -f 16; exec " + " ".join(
        map(shlex.quote, node.cli_argv("backup", vault / "new")))])
    assert done.returncode == 1 and "File too large" in done.stderr
    program = shutil.copy(GPUTALLY, str(folder))
    done = run([program, *node.cli_argv("backup", folder / "new")[1:]], uid=uids[0])
    assert done.returncode == 1 and "only root and the owner" in done.stderr
    for words in ([], ["a", "b"], ["-"]):
        assert node.cli("backup", *words, check=False, cwd=str(vault)).returncode == 2

    node.stop()
    with contextlib.closing(sqlite3.connect(str(node.ledger))) as ledger:
        (place,), = ledger.execute("SELECT (rootpage - 1) * page_size FROM sqlite_master, "
                                   "pragma_page_size WHERE name = 'jobs'")
    with open(str(node.ledger), "r+b") as file:
        file.seek(place)
        file.write(b"\xff" * 64)
    damaged = node.ledger.read_bytes()
    assert "is damaged" in refusal(node, vault / "new")
    assert node.ledger.read_bytes() == damaged
    assert sorted(os.listdir(str(vault))) == ["link", "old"]
    assert (vault / "old").read_text() == "old"


@pytest.mark.parametrize("room", [0.5, 1.5])
def test_a_full_disk_leaves_nothing(site, vault, room):
    """It fills while the ledger is copied, or while the copy is packed."""
    _, node = site.node()
    node.stop()
    with Mounts() as mounts:
        size = int(room * node.ledger.stat().st_size) + resource.getpagesize()
        small = mounts.tmpfs(vault, str(size))
        assert "No space left" in refusal(node, small / "new")
        assert os.listdir(str(small)) == []


def test_it_finds_the_books_of_this_machine(site, vault, folder):
    def backup(name, *flags):
        return run([GPUTALLY, "--config", config, *flags, "backup", vault / name])

    _, node = site.node(start=False)
    hub = site.hub(start=False)
    config = folder / "shared.conf"
    config.write_text(
        "[node]\nstate_dir = {}\nsocket = {}/a\n[hub]\nstate_dir = {}\nsocket = {}/b\n"
        "[client]\nhub = {}\n".format(node.state, folder, hub.state, folder, hub.url))
    assert "neither" in backup("none").stderr
    hub.start().wait_for_node(node, "stale", "refused")
    assert backup("hub").returncode == 0 and members(vault / "hub")["books/hub.db"] > 0
    node.start()
    assert "both" in backup("both").stderr
    assert "its own machine" in backup("url", "--hub", hub.url).stderr
    assert "no daemon or hub has used" in backup("other", "--socket", folder / "c").stderr
    assert backup("local", "--local").returncode == 0
    shutil.move(str(hub.state), str(folder / "moved"))
    assert backup("node").returncode == 0
    for name in ("node", "local"):
        assert set(members(vault / name)) == {"ledger.db", "ledger.db-wal"}
    assert sorted(os.listdir(str(vault))) == ["hub", "local", "node"]
