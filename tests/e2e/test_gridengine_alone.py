"""What the Grid Engine commands do with no Grid Engine."""

import json
import shutil
import signal
import subprocess

from harness import GPUTALLY, as_user, environment, run, wait_for
from namespaces import write_script


def test_the_sensor_answers_each_line_and_says_0_when_it_cannot_know(node):
    sim, daemon = node(gpus=3)
    with subprocess.Popen(daemon.cli_argv("gridengine", "sensor"), stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, env=environment({"HOST": "gpu7.example"}),
                          universal_newlines=True) as sensor:
        def report(line=""):
            print(line, file=sensor.stdin, flush=True)
            begin, value, end = (sensor.stdout.readline() for _ in range(3))
            assert (begin, end) == ("begin\n", "end\n") and value.startswith("gpu7.example:gpu:")
            return int(value.split(":")[2])

        wait_for(lambda: report() == 3)
        sim.load("mem=1G,for=forever", gpu=1)
        wait_for(lambda: report("x" * 1000) == 2)
        daemon.process.send_signal(signal.SIGSTOP)
        assert report() == 0
        daemon.kill()
        assert report() == 0
        assert sensor.communicate("quit\n\n")[0] == "" and sensor.returncode == 0


def test_hooks_run_by_anything_but_a_shepherd_do_nothing(node, folder):
    _, daemon = node()
    (folder / "environment").write_text("")
    env = {"JOB_ID": "7", "SGE_JOB_SPOOL_DIR": str(folder), "USER": "root"}
    for stage, status in (("prolog", 100), ("epilog", 0)):
        done = daemon.cli("gridengine", stage, check=False, env=env)
        assert done.returncode == status and "root@" in done.stderr
    assert (folder / "environment").read_text() == "" and daemon.json("jobs")["jobs"] == []


def test_a_users_own_shepherd_makes_no_job(node, folder, uids):
    sim, daemon = node()
    spool = folder / "active_jobs/7.1"
    spool.mkdir(parents=True)
    shepherd = shutil.copy("/bin/sh", str(folder / "sge_shepherd"))
    load = sim.load_argv("util=50,mem=1G,for=forever", gpu=0)
    load[0] = shutil.copy(load[0], str(folder))
    with subprocess.Popen([shepherd, "-c", '"$@" & read end; kill $!', "sh", *load],
                          cwd=str(spool), stdin=subprocess.PIPE, env=environment(sim.env),
                          preexec_fn=as_user(uids[0])):
        daemon.wait_for_state(0, "outsider")
        assert daemon.json("jobs")["jobs"] == []


def set_up(folder, *flags):
    (folder / "conf").write_text("")
    return run([GPUTALLY, "--config", folder / "conf", "--socket", folder / "sock", "setup",
                "gridengine", *flags], {"PATH": str(folder)})


def test_setup_keeps_the_global_sensors_and_scripts(folder):
    write_script(folder / "qconf", """[ "$2" = global ] || exit 1
        printf '%s\\n' '#global:' 'load_sensor  /site/disk,/site/heat' 'epilog  NONE' \\
            'prolog  ops@/site/check $job_id'""")
    lines = set_up(folder).stdout.splitlines()
    hook = "root@{0} --config {1}/conf --socket {1}/sock gridengine".format(GPUTALLY, folder)
    assert "load_sensor /site/disk,/site/heat,/etc/gputally/gridengine-sensor" in lines
    assert "prolog {} prolog -- ops@/site/check $job_id".format(hook) in lines
    assert "epilog {} epilog".format(hook) in lines


def test_doctor_names_each_setting_that_is_wrong(folder):
    def codes():
        done = run([GPUTALLY, "--config", "/dev/null", "--socket", folder / "sock", "doctor",
                    "--json"], {"PATH": str(folder)})
        return [it["code"] for it in json.loads(done.stdout)["findings"]
                if it["check"] == "gridengine"]

    assert codes() == []
    write_script(folder / "qconf", "exit 1")
    assert codes() == ["gridengine_conf"]
    write_script(folder / "qconf", """case $1 in
        -sc) echo 'gpu gpu INT <= YES NO 0 0' ;;
        -se) printf '%s\\n' 'load_values ngpu=2' 'complex_values slots=2,gpu=2' ;;
        *) printf '%s\\n' 'load_sensor /a/gridengine-sensor' 'prolog gputally gridengine prolog' \\
            'epilog root@gputally --socket /other gridengine epilog' ;;
        esac""")
    assert codes() == ["gridengine_resource", "gridengine_sensor_silent", "gridengine_no_hook",
                       "gridengine_other_socket"]


def test_setup_changes_nothing_that_it_could_not_read(folder):
    shown = set_up(folder, "--write", folder / "made")
    assert shown.returncode == 0 and "gridengine prolog" in shown.stdout
    done = run(["/bin/sh", "-c", shown.stdout], {"PATH": str(folder)})
    assert done.returncode == 1 and "where qconf works" in done.stderr

    refused = set_up(folder, "--write", folder / "two words")
    assert (refused.returncode, refused.stdout) == (1, "") and "two words" in refused.stderr
