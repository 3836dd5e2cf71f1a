"""The Debian packages, with the real dpkg, apt and systemd."""

import json
import re

from roots import Machine, must

SIMULATE = 'eval "$(gputally-sim env /srv/node.sim)"; '
# The simulated driver is all that is added to the unit.
PREPARE = SIMULATE.replace("eval", "gputally-sim init /srv/node.sim; eval") + """
    mkdir -p /etc/systemd/system/gputallyd.service.d
    printf '[Service]\\nEnvironment=%s %s\\n' "GPUTALLY_SIM=$GPUTALLY_SIM" \\
        "LD_LIBRARY_PATH=$LD_LIBRARY_PATH" >/etc/systemd/system/gputallyd.service.d/sim.conf"""
UNITS = ("gputallyd", "gputally-hub")
AS_USER = "setsid setpriv --reuid nobody --regid nogroup --clear-groups "


def test_lintian_finds_no_error(debs):
    print(must("lintian", "--allow-root", "--fail-on", "error", *debs.glob("*.changes")))


def test_run_gives_a_report_in_a_fresh_root(debs, root):
    root.put(debs.glob("*.deb"), "debs")
    root.install("/debs/gputally_*.deb")
    assert "GPU report" in root.sh("cd /tmp; gputally run -- true 2>&1")
    root.install("/debs/gputally-sim_*.deb")
    said = root.sh("cd /tmp; gputally-sim init /srv/node.sim; " + SIMULATE + AS_USER + "-- "
                   "gputally run --report job.json -- gputally-sim load util=80,mem=2G,for=3s 2>&1")
    assert "GPU report" in said and "2.0 GiB" in said
    assert 2 < json.loads((root.folder / "tmp/job.json").read_text())["busy_seconds"] < 2.8


def next_version(debs, folder):
    """The same packages under a later number."""
    for deb in debs.glob("*.deb"):
        name, version, _ = deb.name.split("_")
        if name.endswith("dbgsym"):
            continue
        must("dpkg-deb", "--raw-extract", deb, folder / name)
        control = folder / name / "DEBIAN/control"
        control.write_text(re.sub(r"(Version: |= ){}".format(re.escape(version)),
                                  r"\g<0>+next", control.read_text()))
        must("dpkg-deb", "-Znone", "--build", folder / name, folder / (name + ".deb"))
        yield folder / (name + ".deb")


def main_pid(machine, unit):
    return int(machine.sh("systemctl show --value -p MainPID " + unit))


def check_confinement(machine):
    """The hardening holds, and still the daemon knows whose a process is, and can signal it."""
    pid = main_pid(machine, "gputallyd")
    status = machine.sh("cat /proc/{}/status".format(pid))
    assert "NoNewPrivs:\t1" in status and "Seccomp:\t2" in status
    assert "Read-only" in machine.sh("touch /proc/{}/root/etc/x".format(pid), status=1)
    machine.sh("test -b /proc/{}/root/dev/nvme0n1".format(pid))
    assert [finding["level"] for finding in json.loads(machine.sh(
        "gputally doctor --json", status=None))["findings"] if finding["check"] == "pids"] == ["ok"]

    machine.sh("printf '[leases]\\nintruder_signal = KILL\\n' >/etc/gputally/gputally.conf; "
               "systemctl reload gputallyd")
    lease = machine.ask("reserve --gpus 1 --ids 1 --for 1h")["id"]
    machine.sh(SIMULATE + AS_USER + "gputally-sim load --gpu 1 util=5,mem=1G,for=forever", 137)
    machine.sh("gputally release " + lease)


def check_reload(machine):
    pid = main_pid(machine, "gputallyd")
    machine.sh("echo 'nonsense = 1' >/etc/gputally/gputally.conf; systemctl reload gputallyd", 1)
    assert main_pid(machine, "gputallyd") == pid


def test_the_life_of_an_installation_under_systemd(debs, root, tmp_path):
    root.put((deb for deb in debs.glob("*.deb") if "dbgsym" not in deb.name), "debs")
    root.put(next_version(debs, tmp_path), "next")
    # Only what they depend on, since the machine has no network.
    root.install("systemd-sysv munge /debs/gputally_*.deb /debs/gputally-sim_*.deb libpq5")
    root.sh(PREPARE)
    with Machine(root.make_image(tmp_path)) as machine:
        machine.sh("rm /srv/node.sim; gputally-sim init /srv/node.sim; dpkg -i /debs/*-node_*.deb "
                   "/debs/*-hub_*.deb")
        assert machine.sh("systemctl is-active gputallyd gputally-hub", None).split() == [
            "active", "inactive"]
        machine.wait_for(lambda: [gpu["state"] for gpu in machine.ask("status")["gpus"]]
                         == ["free"] * 2, "the GPUs")
        check_confinement(machine)
        check_reload(machine)

        machine.sh("printf '[hub]\\nnodes = 127.0.0.1\\ninterval = 2s\\n' "
                   ">/etc/gputally/gputally.conf; systemctl reload gputallyd; "
                   "systemctl enable --now gputally-hub; systemctl reload gputally-hub")
        machine.sh(SIMULATE + AS_USER + "gputally run --gpus 1 -- gputally-sim load "
                   "util=50,mem=1G,for=forever >/dev/null 2>&1 &")
        lease = machine.wait_for(lambda: machine.ask("leases")["leases"], "the lease")[0]["id"]
        hub = "--socket /run/gputally/hub.sock "
        machine.wait_for(lambda: lease in [job["id"] for job in machine.ask(hub + "jobs")["jobs"]],
                         "the hub to pull it")

        before = [main_pid(machine, unit) for unit in UNITS]
        jobs = {job["id"] for job in machine.ask("jobs")["jobs"]}
        machine.sh("dpkg -i /next/*.deb; grep -q nodes /etc/gputally/gputally.conf")
        assert not {0, *before} & {main_pid(machine, unit) for unit in UNITS}
        assert [each["id"] for each in machine.ask("leases")["leases"]] == [lease]
        assert machine.ask("job " + lease)["state"] == "running"
        assert len(jobs) == 2 and {job["id"] for job in machine.ask("jobs")["jobs"]} == jobs

        machine.sh("dpkg --purge gputally-hub gputally-node gputally")
        assert main_pid(machine, "gputallyd") == main_pid(machine, "gputally-hub") == 0
        machine.sh("test -s /var/lib/gputally/ledger.db; ls /var/lib/gputally-hub/books/hub.db; "
                   "dpkg -i /next/gputally.deb /next/gputally-node.deb")
        assert {job["id"] for job in machine.ask("jobs")["jobs"]} == jobs
        print(machine.sh("journalctl -o cat -u gputallyd -u gputally-hub"))
