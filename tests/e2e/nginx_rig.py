"""nginx on loopback, with the configuration that docs/admins/privacy.md prints."""

import os
import re
import shutil
import socket
import subprocess

import parts
from harness import run, wait_for

PASSWORD = "secret"
FRAME = """
user {worker};
daemon off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    {temporary}
    {server}
}}
"""


def printed(language):
    """The block of docs/admins/privacy.md that is in that language."""
    manual = (parts.REPO / "docs/admins/privacy.md").read_text()
    manual = manual.split("## Give users the web page")[1]
    return re.search(r"```{}\n(.*?)```".format(language), manual, re.S).group(1)


class Nginx:
    """It passes `users` on to the Unix socket `upstream`. `folder` is one that all can read."""

    def __init__(self, folder, upstream, users):
        program = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
        if not program or not shutil.which("openssl") or os.geteuid() != 0:
            parts.missing("nginx, openssl, and root to give the workers their account")
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        run(["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt",
             "ec_paramgen_curve:P-256", "-subj", "/CN=localhost", "-keyout", "gputally.key",
             "-out", "gputally.crt"], cwd=str(folder), check=True)
        (folder / "gputally.htpasswd").write_text(
            "".join("{}:{{PLAIN}}{}\n".format(user, PASSWORD) for user in users))
        (folder / "nginx.conf").write_text(FRAME.format(
            worker=re.search(r"proxy_user = (\S+)", printed("ini")).group(1),
            temporary="".join("{0}_temp_path {0};".format(name) for name in
                              ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")),
            server=printed("nginx").replace("443", "127.0.0.1:{}".format(self.port))
            .replace("/etc/nginx", str(folder)).replace("/run/gputally/hub.sock", upstream)))
        self.process = subprocess.Popen(
            [program, "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"])
        wait_for(lambda: (folder / "nginx.pid").exists() or self.process.poll(), "nginx")
        assert self.process.poll() is None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.terminate()
        self.process.wait()

    def url(self):
        return "https://127.0.0.1:{}/gpus/".format(self.port)
