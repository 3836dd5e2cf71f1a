"""Whom the command line asks, and what it makes of answers that no sound hub gives.

The server here is a stand-in that answers what it is told to. test_cli_hub.py has the real hub.
"""

import json
import socket
import socketserver
import threading

import pytest

from harness import GPUTALLY, Daemon, run


def answer(body, status=200, length=None):
    data = body if isinstance(body, bytes) else json.dumps(
        body, ensure_ascii=False, separators=(",", ":")).encode()
    return "HTTP/1.1 {} X\r\ncontent-length: {}\r\n\r\n".format(
        status, length or len(data)).encode() + data


class Canned(socketserver.StreamRequestHandler):
    def handle(self):
        head = [line.decode().strip() for line in iter(self.rfile.readline, b"\r\n")]
        self.server.heads.append(head)
        self.wfile.write(self.server.answer)


@pytest.fixture
def server():
    with socketserver.TCPServer(("127.0.0.1", 0), Canned) as made:
        made.heads, made.answer = [], answer({"gpus": []})
        made.port = made.server_address[1]
        made.address = "127.0.0.1:{}".format(made.port)
        threading.Thread(target=made.serve_forever, args=[0.02]).start()
        yield made
        made.shutdown()


def ask(hub, *words):
    return run([GPUTALLY, "--config", "/dev/null", "--hub", hub, *(words or ["status", "--json"])])


def test_every_form_of_address(server):
    for form, path in [("{}", ""), ("http://{}/", ""), ("HTTP://{}/gpu/tally//", "/gpu/tally")]:
        assert ask(form.format(server.address)).returncode == 0
        assert server.heads[-1][:2] == ["GET {}/api/v1/status HTTP/1.0".format(path),
                                        "Host: " + server.address]
    assert ask("localhost:{}".format(server.port)).returncode == 0
    for wrong, reason in [
        ("https://{}", "no TLS"), ("ftp://{}", "only http://"), ("http://me:pw@{}", "password"),
        ("{}0000", "port"), ("{}/a b", "a space"), ("{}/?x=1", "? or #"), ("http://", "HOST:PORT"),
        ("a b:1", "HOST:PORT"), ("[::1", "HOST:PORT"), ("x" * 300, "limit"),
    ]:
        done = ask(wrong.format(server.address))
        assert done.returncode == 2 and reason in done.stderr, wrong


def test_a_flag_outranks_the_environment_and_that_the_file(folder):
    daemon = Daemon(folder, config="hub = {0}/file-hub\n[node]\nsocket = {0}/file-socket\n"
                    "[hub]\nsocket = {0}/own-hub\n".format(folder))
    hub, local = ({"GPUTALLY_" + name.upper(): "{}/env-{}".format(folder, name)}
                  for name in ("hub", "socket"))

    def asked(env, *words):
        return run([GPUTALLY, "--config", daemon.config, *words], env).stderr

    for env, words, place in [
        ({}, [], "file-hub"), (hub, [], "env-hub"), (local, [], "env-socket"),
        ({**hub, **local}, [], "env-hub"), (local, ["--hub", folder / "flag"], "flag"),
        (hub, ["--socket", folder / "flag"], "flag"), (hub, ["--local"], "file-socket"),
        (hub, ["release", "1"], "file-socket"),
        ({}, ["reserve", "--gpus=1", "--for=1h"], "file-socket"),
        ({"GPUTALLY_HUB": "https://"}, ["release", "1"], "file-socket"),
    ]:
        assert "nothing listens on {}/{}".format(folder, place) in asked(env, *words), words
    assert "GPUTALLY_HUB: 'https://'" in asked({"GPUTALLY_HUB": "https://"})
    assert "not both" in asked({}, "--hub", folder, "--socket", folder)
    assert "not to a hub" in asked({}, "--hub", folder, "release", "1")

    daemon.config.write_text(daemon.config.read_text().split("\n", 1)[1])
    (folder / "own-hub").touch()
    assert "own-hub" in asked({})


def test_a_hub_that_is_away_or_silent():
    with socket.socket() as line:
        line.bind(("127.0.0.1", 0))
        address = "127.0.0.1:{}".format(line.getsockname()[1])
        for words in ["status"], ["job", "1"], ["jobs", "--json"], ["report"], ["leases", "--csv"]:
            done = ask(address, *words)
            assert (done.returncode, done.stdout) == (1, "")
            assert "the hub is not running there: nothing listens on " + address in done.stderr
        done = ask(address, "doctor", "--json")
        assert done.returncode == 1
        assert json.loads(done.stdout)["findings"][-1]["code"] == "hub_stopped"
        line.listen()
        assert "did not answer on {} within 5".format(address) in ask(address).stderr


def test_half_an_answer_is_never_printed(server):
    for server.answer, reason in [
        (answer(b'{"gpus":[{}', length=99), "no complete answer"), (b"", "no complete answer"),
        (b"SSH-2.0\r\n\r\n", "no complete answer"),
        (answer(b"<html>log in</html>"), "is not the hub"),
        (answer(b"<html>", 502), "HTTP status 502"), (answer(b"", 302), "HTTP status 302"),
        (answer({"error": "no\x1b[2J\nway"}, 403), "no?[2J?way"),
    ]:
        for words in ["status", "--json"], ["report"]:
            done = ask(server.address, *words)
            assert (done.returncode, done.stdout) == (1, "") and reason in done.stderr, reason


def test_json_that_is_passed_on_is_the_same_json_in_ascii(server):
    odd = {"gpus": [{"a": 'x\\", {[:]}\\', "b": "\x9b\x7f\u202e\u6a21\U0001f600\n"}, {}, []],
           "deep": [[1.5e-17]], "many": [None, True, "y" * 70000] * 3}
    server.answer = answer(odd)
    assert ask(server.address).stdout.lower() == (json.dumps(odd, indent=2) + "\n").lower()
    server.answer = answer(b'{\x1b"\x1b\xff\xe6\xa8":' + b"[" * 9999 + b"]" * 99999 + b"}")
    done = ask(server.address)
    assert (done.returncode, done.stdout) == (1, "") and "cannot be read as JSON" in done.stderr


def test_a_long_answer_is_passed_on_as_it_came_only_if_it_is_plain_ascii(server):
    for last, lines in ("z", 1), ("\x9b", 4):
        long = {"a": "y" * (1 << 20), "b": last}
        server.answer = answer(long)
        printed = ask(server.address).stdout
        assert json.loads(printed) == long and printed.count("\n") == lines
        assert all(" " <= c <= "~" or c == "\n" for c in printed)


def test_a_large_cluster_fits_one_screen_and_its_gpus_are_not_fetched(server):
    counts = dict(total=8000, free=0, held=7920, outsider=0, failed=0, stale=80, idle=4950)
    server.answer = answer({
        "role": "hub", "name": "head", "gpus": counts, "problems": ["p"] * 9,
        "nodes": [{"node": "gpu{:04}".format(n), "state": "stale" if n % 100 == 0 else "ok",
                   "gpus": {}} for n in range(1000)],
        "users": [{"user": "u{}".format(n), "gpus": 99, "idle_gpus": 99 - n, "waiting_jobs": n,
                   "waiting_gpus": 2 * n, "longest_idle_seconds": 4000} for n in range(100)]})
    lines = ask(server.address, "status").stdout.splitlines()
    assert len(lines) <= 23 and max(map(len, lines)) <= 80, "\n".join(lines)
    words = [line.split() for line in lines]
    assert words.index(["u0", "99", "99", "1h06m"]) < words.index(["u99", "99", "198", "99"])
    assert "10 stale nodes" in lines[1] and "gpu0100" in lines[1]
    assert [head[0] for head in server.heads] == ["GET /api/v1/summary HTTP/1.0"]
    assert len(ask(server.address, "status", "--by", "node", "--csv").stdout.splitlines()) == 1001
