"""The hub's summaries in the AdminComment of a real slurmdbd, on Slurm 22.05; and the MailProg with
a gputally that fails. test_slurm_vm_records.py has these on 24.11."""

import re

import pytest

import parts
from harness import run, wait_for
from namespaces import USERS, write_script
from policy_rig import head_of, open_to_hub
from slurm_site_rig import Machine, Site

ONE = "--gres=gpu:1"
LINES = "PartitionName=gpu Nodes=ALL Default=YES\nAccountingStoreFlags=job_comment\n"
SETTINGS = "[policy]\ninterval = 1s\n[slurm]\nadmin_comment = {}\n[privacy]\nprivate = {}\n"
SUMMARY = r"gputally\{verdict=\w+ gpus=%d allocated_seconds=\d+[^{}]*\}"


def admin(site, *words):
    return site.run(*words, user=None)


def comments(site, job_id):
    """Of each run of each of its parts, in order."""
    rows = admin(site, "sacct", "-XDnp", "--delimiter=@", "-o", "AdminComment", "-j", job_id)
    return [text.lstrip("\n") for text in rows.split("@")[:-1]]


def await_comments(site, job_id, *patterns):
    def match():
        found = comments(site, job_id)
        return len(found) == len(patterns) and all(map(re.fullmatch, patterns, found))
    try:
        wait_for(match, interval=1)
    except AssertionError:
        assert comments(site, job_id) == list(patterns)


def changes(site):
    return len(admin(site, "sacctmgr", "-nP", "show", "transactions", "action=Modify Job",
                     "format=time").split())


def with_comment(site, job_id, comment):
    admin(site, "scontrol", "update", "job=" + job_id, "AdminComment=" + comment)
    return job_id


def mail(hub, subject, job_id, **changed):
    """The text of the mail about that job's end. The variables are those that 24.11 sets."""
    job = {"ID": job_id, "UID": str(USERS["ada"]), "USER": "ada", "MAIL_TYPE": "Ended",
           "START_TIME": "1", **changed}
    env = {"SLURM_JOB_" + name: value for name, value in job.items()}
    return run(hub.cli_argv("hook", "mail", "--", subject + job_id),
               {**env, "SLURM_ARRAY_JOB_ID": job_id, "SLURM_CLUSTER_NAME": "lab"}).stdout


def reconfigure(hub, *values):
    hub.stop()
    hub.config.write_text(hub.config.read_text().split("[policy]")[0] + SETTINGS.format(*values))
    hub.start()


def test_each_job_gets_its_own_summary_and_nothing_else_changes(folder):
    with Site([Machine("a100", 16, 1, 8000, "plain")] * 2, LINES) as site:
        open_to_hub(site)
        site.install()
        site.start()
        site.manage(["add account all", "add user ada account=all"])
        wait_for(lambda: "ada" in admin(site, "scontrol", "show", "assoc_mgr"), "the user")

        # Its first run must not be written to the row of its second.
        again = site.begin("[ -n \"$SLURM_RESTART_COUNT\" ] || sleep 999", ONE)
        admin(site, "scontrol", "requeue", again)
        site.wait(again, "PENDING")
        admin(site, "scontrol", "update", "job=" + again, "StartTime=now+2", "Gres=gpu:2")

        kept = {text: with_comment(site, site.submit("true", ONE, "-H"), text) for text in (
            "ticket 7; a\\b|c\nnext", 'gputally-stop{job 1 "Big" is stopped}', '{"a": 1}', "Mine")}
        array = site.submit("true", ONE, "--array=1-2", "-H")
        with_comment(site, array + "_1", "first")
        admin(site, "scontrol", "release", ",".join([array, *kept.values()]))
        mixed = site.run("sbatch", "--parsable", "--wrap", "true", ONE, ":", "-n1")
        plain = site.submit("true")
        for job_id in (again, *kept.values(), array, mixed, plain):
            site.wait(job_id)

        with head_of(site, folder, config=SETTINGS.format("yes", "yes")) as hub:
            hub.start()
            wait_for(lambda: "slurmdbd.conf lacks PrivateData=jobs" in hub.log(), "the refusal")
            assert "no_summaries" in hub.findings() and changes(site) == 0

            reconfigure(hub, "yes", "auto")
            lines, stopped, quoted, capital = kept.values()
            await_comments(site, again, "", SUMMARY % 2)
            await_comments(site, array, "first " + SUMMARY % 1, SUMMARY % 1)
            await_comments(site, mixed, SUMMARY % 1, "")
            await_comments(site, lines, re.escape("ticket 7; a\\b|c\nnext ") + SUMMARY % 1)
            await_comments(site, stopped, r"gputally-stop\{job 1 `big` is stopped\} " + SUMMARY % 1)
            for job_id, why in ((quoted, "quotes"), (capital, "capital letters"), (again, "run")):
                wait_for(lambda: re.search("job {} gets no summary: .* {}".format(job_id, why),
                                           hub.log()), why)
            assert [comments(site, job_id) for job_id in (quoted, capital, plain)] == [
                ['{"a": 1}'], ["Mine"], [""]]
            assert "summaries" in hub.findings() and changes(site) == 6

            assert mail(hub, "Slurm Array Summary Job_id=", array).startswith(
                'GPU report for array {} "wrap" of ada\n  Tasks     2 '.format(array))
            assert mail(hub, "Slurm Job_id=", lines) == hub.cli("job", lines).stdout
            for other in ({"UID": "1"}, {"MAIL_TYPE": "Began"}, {"COMMENT": "gputally:off"},
                          {"START_TIME": "4000000000"}):
                assert mail(hub, "Slurm Job_id=", lines, **other) == "", other

            # Without its list it looks at every job again, the latest first.
            hub.stop()
            (hub.state / "books/summaries.db").unlink()
            admin(site, "sacctmgr", "-i", "modify", "job", "jobid=" + lines, "set",
                  "AdminComment=before gputally{old} after")
            hub.start()
            await_comments(site, lines, "before " + SUMMARY % 1 + " after")
            assert changes(site) == 8


@pytest.mark.parametrize("gputally, body", [
    (None, ""), ("sleep 999 &", ""), ("kill -SEGV $$", ""),
    ('echo "$@" é', "hook mail -- -a 'b' $(c) ??\n")])
def test_the_mail_is_sent_whatever_gputally_does(folder, gputally, body):
    write_script(folder / "mailer", 'printf "%s\\n" "$@"; /bin/cat; exit 7')
    if gputally:
        write_script(folder / "gputally", gputally)
    done = run(["env", "-i", "MAILER={}/mailer".format(folder),
                "GPUTALLY={}/gputally".format(folder), parts.REPO / "packaging/slurm/mail",
                "-s", "-a 'b' $(c)", "ada@example.org"], input="")
    assert (done.returncode, done.stdout, done.stderr) == (
        7, "-s\n-a 'b' $(c)\nada@example.org\n" + body, "")
