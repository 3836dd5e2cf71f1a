"""docs/start/cluster.md, word for word. slurm_vm.py has run its commands on the fresh machine."""

import slurm_vm

pytestmark = slurm_vm.GROUP
CONF = "/etc/gputally/gputally.conf: "
FILES = "cat /etc/gputally/gputally.conf /etc/slurm/slurm.conf"
VARIABLE = "SLURM_CONF=/etc/slurm/slurm.conf"
STARTS = "systemctl show -p MainPID gputallyd gputally-hub"


def test_five_commands_make_a_cluster(vm):
    commands, trials = slurm_vm.page_commands()
    assert len(commands) <= 5 and commands[0] == "packaging/build-deb"
    assert vm.said[1].splitlines() == [
        CONF + "set [client] hub = head",
        CONF + "set [node] listen = 0.0.0.0:9840",
        "run: systemctl restart gputallyd",
        "/etc/slurm/slurm.conf is left for `gputally setup hub`, since other machines may read it."]
    assert vm.said[3].splitlines() == [
        CONF + "set [hub] nodes = auto",
        CONF + "set [hub] listen = 0.0.0.0:9850",
        CONF + "set [policy] scheduler = slurm",
        "run: systemctl enable gputally-hub",
        "run: systemctl start gputally-hub",
        "run: systemctl reload gputallyd",
        "Nodes with GPUs in slurm: 1 of 1.",
        "/etc/slurm/slurm.conf: add Epilog=/usr/bin/gputally",
        "/etc/slurm/slurm.conf: add Prolog=/usr/bin/gputally",
        "run: scontrol reconfigure"]

    try:
        said = vm.sh("; ".join(["cd /", "export " + VARIABLE, *commands[2:]]))
        assert "slurm.conf:" not in said and "reconfigure" not in said
        assert vm.sh("systemctl show --value -p Environment gputally-hub") == VARIABLE
        again = "{}; {}".format(commands[2], commands[4])
        before = vm.sh(FILES), vm.sh(STARTS)
        assert vm.sh(again).count("Nothing needed to change.") == 2
        assert (vm.sh(FILES), vm.sh(STARTS)) == before

        job_id = vm.submit("until gputally snooze $SLURM_JOB_ID --for 1h --reason test; "
                           "do sleep 3; done", "--gres=gpu:1")
        vm.wait(job_id)
        assert "Job {} will not be stopped before".format(job_id) in vm.output(job_id)
        assert vm.reported(job_id).endswith(vm.sh("gputally --local job " + job_id))
        assert vm.ask("job " + job_id)["user"] == "ada"
        for command in trials:
            assert vm.run(*command.split(), user="bob")
    finally:
        vm.sh("rm -rf /etc/systemd/system/gputally-hub.service.d")
        vm.remove_hub()
