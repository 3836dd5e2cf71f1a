"""The daemon's HTTP API, byte by byte. An address is a socket's path, or (host, port)."""

import json
import os
import socket
import time
from pathlib import Path

CLOCK_BOOTTIME = 7  # which Python 3.6 does not name
BOOT_ID = Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def connect(address):
    line = socket.socket(socket.AF_UNIX if isinstance(address, str)
                         else socket.AF_INET6 if ":" in address[0] else socket.AF_INET)
    line.connect(address)  # with a timeout, it would not wait for room in a socket's backlog
    line.settimeout(60)
    return line


def read_all(line):
    """All that comes until the daemon closes the line or resets it."""
    chunks = []
    try:
        while not chunks or chunks[-1]:
            chunks.append(line.recv(65536))
    except ConnectionResetError:
        pass
    return b"".join(chunks)


def exchange(address, data):
    with connect(address) as line:
        try:
            line.sendall(data)
        except (BrokenPipeError, ConnectionResetError):
            pass
        return read_all(line)


def message(target, body=None):
    data = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
    return "{} {} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n".format(
        "GET" if body is None else "POST", target, len(data)).encode() + data


def pull_message(body):
    return ("POST /api/v1/pull HTTP/1.0\r\nContent-Type: application/octet-stream\r\n"
            "Content-Length: {}\r\n\r\n{}".format(len(body), body)).encode()


def parse(answer):
    """The status and the JSON."""
    head, _, body = answer.partition(b"\r\n\r\n")
    return int(head.split()[1]), json.loads(body.decode())


def request(address, target, body=None):
    return parse(exchange(address, message(target, body)))


def ask(address, target, headers=(), uid=0, body=None):
    """The status and the text. The kernel notes who connects, so we are that user for a moment."""
    if not target.startswith("/"):
        target = "/api/v1/" + target
    head, rest = message(target, body).split(b"\r\nHost: localhost", 1)
    os.seteuid(uid)
    try:
        line = connect(address)
    finally:
        os.seteuid(0)
    with line:
        line.sendall(b"\r\n".join([head, *(header.encode() for header in headers)]) + rest)
        head, _, text = read_all(line).partition(b"\r\n\r\n")
    return int(head.split()[1]), text.decode()


def health(daemon):
    return request(daemon.socket, "/api/v1/health")[1]


def tcp_address(daemon):
    host, port = health(daemon)["listen"].rsplit(":", 1)
    return host, int(port)


def event(kind, job_id, wall=None, **facts):
    """What `begin` or `end` sends now; or sent at the time `wall`, in an earlier boot."""
    return {"event": kind, "boot_id": BOOT_ID if wall is None else "an earlier boot",
            "boot_us": int(time.clock_gettime(CLOCK_BOOTTIME) * 1e6),
            "wall_us": int((wall or time.time()) * 1e6),
            "job": {"scheduler": "generic", "id": job_id, **facts}}


def spool(daemon, events):
    """Leave events for a daemon that is yet to start."""
    folder = daemon.state / "spool"
    os.makedirs(str(folder), 0o700, exist_ok=True)
    for number, one in enumerate(events):
        (folder / "{:020}-{:06}.event".format(one["wall_us"], number)).write_text(json.dumps(one))


def spool_history(daemon, jobs):
    """Spool (id, start, end, facts) of long-gone jobs."""
    spool(daemon, (event(kind, job_id, wall, gpus="0", gpus_known=True, **facts)
                   for job_id, start, end, facts in jobs
                   for kind, wall in (("begin", start), ("end", end))))
