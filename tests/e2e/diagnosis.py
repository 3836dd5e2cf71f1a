"""What `gputally doctor --json` has found."""

import json

from harness import run


class Diagnosis:
    """`server` has cli_argv(). It checks the exit status, and that each fault has a fix."""

    def __init__(self, server, env=None, prefix=(), argv=None, **options):
        done = run([*prefix, *(argv or server.cli_argv("doctor")), "--json"], env, **options)
        assert done.stderr == ""
        self.json = json.loads(done.stdout)
        self.findings = self.json["findings"]
        faults = [it for it in self.findings if it["level"] == "fault"]
        assert done.returncode == (1 if faults else 0)
        assert self.json["faults"] == len(faults)
        assert all(it["fix"] for it in self.findings if it["level"] in ("fault", "warning"))
        self.faults = {it["code"] for it in faults}
        self.warnings = {it["code"] for it in self.findings if it["level"] == "warning"}

    def all(self, code):
        return [it for it in self.findings if it["code"] == code]

    def __getitem__(self, code):
        assert len(self.all(code)) == 1, self.findings
        return self.all(code)[0]
