"""Help, the manuals, the docs and the code say the same."""

import collections
import functools
import re
import shlex
import shutil

import pytest

import parts
from harness import BIN, run

pytestmark = pytest.mark.xdist_group("manual")

PROGRAMS = ("gputally", "gputallyd", "gputally-hub")
MANUALS = {"gputally": 1, "gputallyd": 8, "gputally-hub": 8, "gputally.conf": 5}
Page = collections.namedtuple("Page", "text verbs options examples")
# The files of src/cli that hold the options of other verbs than the one in their name.
SERVES = {"begin.c": ("begin", "end"), "lease_client.h": ("run", "reserve"),
          "table.h": ("status",), "cli.c": ()}
# These verbs do nothing but ask a server, so their examples can be run where there is none.
ASKING = ("status job jobs report forget reserve release leases gpu snooze "
          "log replay digest").split()


def source(name):
    return (parts.REPO / name).read_text()


def sources(*patterns):
    return [file for pattern in patterns for file in (parts.REPO / "src").glob(pattern)]


def call(command, *words):
    """Run it with no configuration and no server."""
    program, *verbs = command.split()
    nowhere = ["--config", "/dev/null", "--socket", BIN / "none"] if program == "gputally" else []
    return run([BIN / program, *nowhere, *verbs, *words], input="")


def section(text, title):
    found = re.search(r"(?m)^{}:\n((?:  .*\n)*)".format(title), text)
    return found.group(1) if found else ""


@functools.lru_cache(maxsize=None)
def pages():
    """Each page that a user can reach from a program's --help, by its command."""
    found, commands = {}, list(PROGRAMS)
    for command in commands:
        done = call(command, "--help")
        assert (done.returncode, done.stderr) == (0, ""), command
        found[command] = Page(
            done.stdout, re.findall(r"(?m)^  (\S+)", section(done.stdout, "Verbs")),
            dict(re.findall(r"(?m)^  (-\S+) ?(\S*)  ", section(done.stdout, "Options"))),
            section(done.stdout, "Example.*").splitlines())
        commands += [command + " " + verb for verb in found[command].verbs]
    return found


def options_under(command):
    return {option for name, page in pages().items() if (name + " ").startswith(command + " ")
            for option in page.options}


def long_options(text):
    return {"--" + name for name in re.findall(r'"([a-z-]+)",\s+\w+_argument,', text)}


def mandoc(name, *options):
    if not shutil.which("mandoc"):
        parts.missing("mandoc")
    page = BIN.parent / "share/man/man{0}/{1}.{0}".format(MANUALS[name], name)
    return run(["mandoc", *options, page])


def manual(name):
    """Its words as a reader sees them."""
    printed = mandoc(name, "-T", "ascii", "-O", "width=999").stdout
    return " ".join(re.sub(".\b", "", printed).split())


def test_every_page_is_reached_and_has_usage_and_an_example():
    assert set(pages()) == set(re.findall(r"(?m)^== (.*?):", source("man/help.txt")))
    for command, page in pages().items():
        assert page.text.startswith("Usage: " + command), command
        assert max(map(len, page.text.splitlines())) <= 80, command
        assert any(command in line for line in page.examples), command
        assert len(page.options) == len(re.findall(r"(?m)^  -", page.text)), command


def test_help_has_the_verbs_of_the_code():
    part = r'\{"([a-z-]+)", \.run = '
    for command, files, pattern in [
        ("gputally", ("cli/main.c", "sched/*/*.c"), r'\{"([a-z-]+)", verb_'),
        ("gputally gpu", ("cli/gpu.c",), r'\{"([a-z-]+)", \w+, (?:true|false)'),
        ("gputally policy", ("cli/policy.c",), r'\{"([a-z-]+)", \w+\}'),
        ("gputally setup", ("sched/*/*.c", "cli/setup.c"),
         r"(?:\.setup = |\.run = setup_)([a-z]+)"),
        ("gputally condor", ("sched/condor/cli.c",), part),
        ("gputally lsf", ("sched/lsf/cli.c",), part),
        ("gputally gridengine", ("sched/gridengine/cli.c",), part),
    ]:
        code = "".join(file.read_text() for file in sources(*files))
        assert set(pages()[command].verbs) == set(re.findall(pattern, code))
    documented = re.findall(r"`(\w+)", source("docs/reference/commands.md"))
    assert set(pages()["gputally"].verbs) <= set(documented)


def test_help_has_the_options_of_the_code():
    seen = set()
    for file in sources("cli/*.[ch]", "cli/doctor/*.c", "sched/*/*.c"):
        options = long_options(file.read_text())
        verbs = [file.parent.name]
        if verbs == ["cli"]:
            verbs = SERVES.get(file.name, re.split("[_.]", file.name)[:1])
        if options and verbs:
            assert options <= set().union(*(options_under("gputally " + v) for v in verbs)), file
            seen |= options
    assert len(seen) > 30
    assert set(pages()["gputally"].options) == set(re.findall(
        r'(?:take_value\(|take_flag\(|text_equal\(word, )"(--\w+)"', source("src/cli/main.c")))
    service = long_options(source("src/util/service.c")) - {"--help"}
    assert set(pages()["gputallyd"].options) == service
    assert set(pages()["gputally-hub"].options) == service - {"--node-name"}


def test_each_verb_takes_the_options_in_its_help():
    def sample(value):
        known = {"DUR": "1m", "FILE": "/dev/null", "SIZE": "1G", "TIME": "today",
                 "REASON": "failed", "TYPE": "leases"}
        return value.split("|")[0] if "|" in value else known.get(value, "2")

    for command, page in pages().items():
        # HTCondor's hooks are past asking for help once they have an option.
        if command.startswith("gputally ") and page.options and "condor hook" not in command:
            words = [word for option, value in page.options.items() if option != "--device-level"
                     for word in [option, sample(value)][:1 + bool(value)]]
            done = call(command, *words, "--help")
            assert done.stdout == page.text, (command, done.stderr)


def test_choices_are_those_of_the_code():
    def listed(command):
        words = re.search(r"any of:(.*?)\n  -", pages()[command].text, re.S)[1]
        return set(re.findall(r"\w+", words))

    verdicts = re.search(r"names\[\] = \{(.*?)\}", source("src/core/verdict.c"), re.S)[1]
    actions = re.search(r'define ACTIONS[\s\\]+"(.*)"', source("src/api/policy_routes.c"))[1]
    assert listed("gputally jobs") == set(re.findall(r"\w+", verdicts))
    assert listed("gputally policy log") == set(actions.split())


def test_examples_are_right():
    ran = 0
    for page in pages().values():
        for line in page.examples:
            found = re.search(r"\bgputally(d|-hub)? [^>)|&]*", line)
            words = shlex.split(found[0].split(" -- ")[0]) if found else []
            if not words:
                continue
            command, known = words[0], set(pages()[words[0]].options)
            for word in words[1:]:
                if word in pages()[command].verbs:
                    command += " " + word
                    known = set(pages()[command].options)
                assert word in known or not word.startswith("-"), line
            if command.split()[-1] in ASKING or command.startswith("gputally gpu "):
                done = call("gputally", *words[words.index(command.split()[1]):])
                assert done.returncode == 1 and "none" in done.stderr, (line, done.stderr)
                ran += 1
    assert ran > 15


def test_help_needs_no_good_configuration_and_mistakes_lead_to_it(tmp_path):
    (tmp_path / "wrong").write_text("nonsense\n")
    text = pages()["gputally policy log"].text
    for words in (["policy", "log", "--help"], ["policy", "log", "-h"], ["help", "policy", "log"]):
        assert run([BIN / "gputally", "--config", tmp_path / "wrong", *words]).stdout == text
    for words, hint in [(["policy", "log", "--nope"], "policy log"),
                        (["help", "policy", "x"], "policy")]:
        done = call("gputally", *words)
        assert done.returncode == 2 and "see `gputally {} --help`".format(hint) in done.stderr


@pytest.mark.parametrize("name", MANUALS)
def test_mandoc_finds_no_fault_in_a_manual(name):
    done = mandoc(name, "-T", "lint")
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    assert not re.search(r"@[A-Z]+@|`|\]\(|\|-", manual(name))


def test_the_manuals_have_all_of_the_help():
    manuals = {name: manual(name) for name in PROGRAMS}
    for command, page in pages().items():
        text = re.sub(r"(?m)^Verbs:\n(  .*\n)*|^Usage:|^Options:|^Examples?:|`", "", page.text)
        for line in text.splitlines():
            assert " ".join(line.split()) in manuals[command.split()[0]], command


def sections(file, heading):
    return re.findall(r"(?ms)^{0}\[(\w+)\]`?$(.*?)(?=^{0}\[|\Z)".format(heading), source(file))


def documented_keys():
    """(section, key) -> its default, if that is a value, and its flag."""
    keys = {}
    for name, body in sections("docs/reference/configuration.md", "## `"):
        titles, _, *rows = [[cell.strip() for cell in line.split("|")[1:-1]]
                            for line in body.splitlines() if line.startswith("|")]
        for row in (dict(zip(titles, cells)) for cells in rows):
            names = re.findall(r"`(\w+)`", row["Key"])
            plain = re.fullmatch(r"`[^`]+`(, `[^`]+`)*", row["Default"])
            values = re.findall(r"`([^`]+)`", row["Default"]) if plain else [None]
            for key, value in zip(names, values * len(names)):
                keys[name, key] = value, row.get("Flag", "").strip("`")
    return keys


def test_the_docs_and_the_manual_have_the_keys_and_defaults_of_the_code():
    """test_install.py holds the default file to the code's keys and defaults."""
    shown = {(name, key): (remark.split(",")[0] or value.strip())
             for name, body in sections("packaging/gputally.conf", "")
             for key, value, remark in re.findall(
                 r"(?m)^#(\w+) = ([^;\n]*)(?:; default: (.*))?", body)}
    keys, text = documented_keys(), manual("gputally.conf")
    assert len(keys) > 50 and set(keys) == set(shown)
    for (name, key), (default, flag) in keys.items():
        assert default in (None, shown[name, key]), (name, key)
        assert re.search(r" {}\b".format(key), text) and "[{}]".format(name) in text
        if flag:
            page = pages()[{"node": "gputallyd", "hub": "gputally-hub", "client": "gputally"}[name]]
            assert flag in page.options and (default or "") in page.text, (name, key)


@pytest.mark.parametrize("program, folder", [("gputallyd", "node"), ("gputally-hub", "hub")])
def test_the_docs_name_the_keys_that_need_a_restart(program, folder):
    fixed = re.search(r"\.fixed =(.*?),", source("src/{}/main.c".format(folder)), re.S)[1]
    row = re.search(r"(?m)^\| `{}` \|(.*)".format(program),
                    source("docs/reference/configuration.md"))[1]
    named = [re.findall(r"\w+", part) for part in row.split(";")]
    assert {name + "." + key for name, *keys in named for key in keys} == set(
        re.findall(r"\w+\.\w+", fixed))


def anchors(page):
    text = re.sub(r"(?s)```.*?```", "", page.read_text())
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
            for title in re.findall(r"(?m)^#+ (.*)", text)}


def test_every_link_of_the_manual_leads_somewhere_and_every_page_is_in_its_index():
    docs = sorted((parts.REPO / "docs").rglob("*.md"))
    broken, indexed = [], {parts.REPO / "docs/README.md"}
    for page in docs + sorted(parts.REPO.glob("*.md")):
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
            name, _, anchor = link.partition("#")
            target = (page.parent / name).resolve() if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, link))
            if page == parts.REPO / "docs/README.md":
                indexed.add(target)
    assert broken == [] and set(docs) <= indexed
