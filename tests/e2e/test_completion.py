"""Pressing Tab in a real bash and a real zsh."""

import os
import pty
import select
import shutil
import subprocess

import pytest

import parts
from harness import BIN, environment
from test_manual import pages

pytestmark = pytest.mark.xdist_group("completion")

SCRIPTS = parts.REPO / "packaging/completion"
# In each shell, Ctrl-T prints the line between two bytes that nothing else has, and clears it.
BASH = r"""
. {0}/gputally.bash
bind 'set show-all-if-ambiguous on'; bind 'set page-completions off'
bind 'set completion-query-items 0'; bind 'set completion-display-width 0'
bind -x '"\C-t": printf "\35%s\36" "$READLINE_LINE"; READLINE_LINE='
"""
ZSH = r"""
fpath=({0} $fpath); autoload -Uz compinit; compinit -u -D
bindkey -e; unsetopt list_ambiguous; LISTMAX=999
show() {{ printf '\35%s\36' "$BUFFER"; BUFFER=; }}; zle -N show; bindkey '^T' show
"""
LIBRARY = "/usr/share/bash-completion/bash_completion"


class Shell:
    def __init__(self, kind, folder):
        program = kind.split("-")[0]
        if not shutil.which(program) or (kind == "bash-completion" and not os.path.exists(LIBRARY)):
            parts.missing(kind)
        self.folder = folder
        start = {"bash": BASH, "bash-completion": ". " + LIBRARY + BASH, "zsh": ZSH}[kind]
        (folder / ".zshrc").write_text(start.format(SCRIPTS) + "PS1='ready> '\n")
        self.terminal, theirs = pty.openpty()
        options = ["-d"] if kind == "zsh" else ["--rcfile", ".zshrc"]
        self.process = subprocess.Popen(
            ["setsid", "--ctty", program, *options, "-i"],
            stdin=theirs, stdout=theirs, stderr=theirs, cwd=str(folder),
            env=environment({"HOME": str(folder), "ZDOTDIR": str(folder), "TERM": "vt100",
                             "INPUTRC": "/dev/null", "COLUMNS": "200", "LINES": "200",
                             "PATH": "{}:/usr/bin:/bin".format(BIN)}))
        os.close(theirs)
        self.read_to("ready> ")

    def read_to(self, end):
        text = ""
        while end not in text:
            assert select.select([self.terminal], [], [], 60)[0], text
            text += os.read(self.terminal, 65536).decode(errors="replace")
        return text

    def tab(self, typed):
        """The line after one Tab, and all that was shown."""
        os.write(self.terminal, typed.encode() + b"\t\x14")
        shown, line = self.read_to("\x1e").split("\x1e")[0].split("\x1d")
        return line.rstrip(" =,"), shown

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)


@pytest.fixture(scope="module", params=["bash", "bash-completion", "zsh"])
def shell(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shell")
    (folder / "stages.ini").touch()
    (folder / "state").mkdir()
    made = Shell(request.param, folder)
    yield made
    made.close()


def test_a_word_is_completed(shell):
    """The bar is where Tab is pressed, and what follows it is added."""
    for case in [
        "gputally rep|ort", "gputally --lo|cal", "gputally help sno|oze", "gputally gpu wi|thdraw",
        "gputally --hub http://head:9850 policy rep|lay", "gputally --config=x --local sta|tus",
        "gputally condor hook pr|epare", "gputally setup gr|idengine",
        "gputally condor discover -repeat -prop|erties", "gputally policy replay --ass|ume-waiting",
        "gputally report --json --by ac|count", "gputally report --by=ac|count",
        "gputally top --view q|ueue", "gputally jobs --verdict too|_short",
        "gputally jobs --verdict stalled,nev|er_used", "gputally policy log --action sn|ooze",
        "gputally jobs --since y|esterday", "gputally jobs --user roo|t", "gputally forget roo|t",
        "gputally chain stag|es.ini", "gputally run --report stag|es.ini",
        "gputally setup slurm --write sta|te/", "gputally run --gpus 1 -- gputally-h|ub",
        "gputally run --quiet gputally-h|ub", "gputally run -- cat stag|es.ini",
        "gputally jobs --limit stag|", "gputally status --run|", "gputally run -- true --qui|",
        "gputallyd --che|ck-config", "gputallyd --state-dir sta|te/", "gputally-hub m|ove",
        "gputally-hub move --sta|te-dir",
    ]:
        assert shell.tab(case.split("|")[0])[0] == case.replace("|", "")


@pytest.mark.parametrize("shell", ["bash", "zsh"], indirect=True, scope="module")
def test_every_verb_and_option_is_offered(shell):
    for command, page in pages().items():
        for typed, wanted in [(" ", page.verbs), (" -", page.options)]:
            shown = "".join(shell.tab(command + typed)) if wanted else ""
            assert not [word for word in wanted if word not in shown], (command, shown)


def test_jobs_and_gpus_come_from_the_daemon_and_stay_text(shell, node):
    _, daemon = node(gpus=2)
    for gpu, name in enumerate(["4711", "4$(>made)"]):
        daemon.cli("begin", "--id", name, "--user", "root", "--gpus", str(gpu))
    start = "gputally --socket {} ".format(daemon.socket)
    assert shell.tab(start + "job 4")[0] == start + "job 4711"
    assert shell.tab(start + "gpu withdraw 0,1")[0] == start + "gpu withdraw 0,1"
    assert not (shell.folder / "made").exists()
