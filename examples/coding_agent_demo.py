#!/usr/bin/env python3
"""
Runs coding_agent.py against a private git host on this machine, and shows the commit that arrived.

    python3 examples/coding_agent_demo.py [OPTIONS OF coding_agent.py]

A usual server lets no sandbox reach loopback, and trusts no home-made certificate. So this starts
a server of its own, through sudo, and removes it afterwards. It needs git and openssl.
"""

import base64
import contextlib
import http.server
import json
import os
import secrets
import shutil
import socketserver
import ssl
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from sandboxes import exit_on_signals

EXAMPLES = Path(__file__).resolve().parent
AIRLOCK = shutil.which("airlock") or EXAMPLES.parent / "build/airlock"
HOST = "git.test"
TOKEN = secrets.token_hex(20)
SUDO = ["sudo"] if os.geteuid() else []
GIT_ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}


def run(*command: str | Path, env: dict[str, str] | None = None) -> str:
    if not shutil.which(command[0]):
        sys.exit(f"{command[0]} is missing")
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    return sys.exit(done.stderr) if done.returncode else done.stdout


class GitHost(http.server.BaseHTTPRequestHandler):
    """`git http-backend`, for those who have the token. It takes pushes of up to 1 MiB."""

    def do_POST(self) -> None:
        login = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
        if self.headers["Authorization"] != f"Basic {login}":
            self.send_error(401)
            return
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": os.getcwd(),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "agent",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = subprocess.check_output(
            ["git", "http-backend"], input=body, env=GIT_ENV | variables
        )
        length = len(reply.partition(b"\r\n\r\n")[2])
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n%b" % (length, reply))

    do_GET = do_POST

    def log_message(self, *_: object) -> None:
        pass


class Proxy(socketserver.StreamRequestHandler):
    """Leads every CONNECT to the git host, which therefore needs no address and no name server."""

    def handle(self) -> None:
        while self.rfile.readline().strip():
            pass
        self.wfile.write(b"HTTP/1.1 200 Connected\r\n\r\n")
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain("cert.pem", "key.pem")
        with tls.wrap_socket(self.connection, server_side=True) as connection:
            GitHost(connection, self.client_address, self.server)


def git(*arguments: str) -> str:
    author = ["-c", "user.name=Demo", "-c", "user.email=demo@example.com"]
    return run("git", "-C", "project", *author, *arguments, env=GIT_ENV)


def start_git_host() -> str:
    """Serves samples/project, from the working folder. Returns the URL of the proxy before it."""
    shutil.copytree(EXAMPLES / "samples/project", "project")
    git("init", "--initial-branch=main")
    git("add", "*.py")
    git("commit", "-m", "Start")
    names = ["-subj", f"/CN={HOST}", "-addext", f"subjectAltName=DNS:{HOST}"]
    run("openssl", "req", "-x509", "-noenc", *names, "-keyout", "key.pem", "-out", "cert.pem")
    proxy = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{proxy.server_port}"


@contextlib.contextmanager
def airlock_server(proxy: str) -> Iterator[dict[str, str]]:
    """The variables of a server whose only way out is that proxy."""
    state = f"/var/tmp/airlock-demo-{secrets.token_hex(8)}"
    flags = ["--config", "none", "--pool", "0"]
    flags += ["--listen", "127.0.0.1:0", "--data-listen", "127.0.0.1:0"]
    flags += ["--upstream-proxy", proxy, "--upstream-proxy-resolves"]
    flags += ["--upstream-ca", os.path.abspath("cert.pem")]
    print(f"starting a server in {state}", flush=True)
    try:
        run(*SUDO, AIRLOCK, "serve", "--state", state, "--detach", *flags)
        yield json.loads(run(AIRLOCK, "env", "--state", state, "--json"))
    finally:
        if os.path.exists(state):
            run(*SUDO, AIRLOCK, "serve", "--config", "none", "--state", state, "--stop", "--purge")
            run(*SUDO, "rm", "-r", state)


def main() -> int:
    exit_on_signals()
    origin = os.getcwd()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        agent = [sys.executable, str(EXAMPLES / "coding_agent.py"), f"https://{HOST}/project"]
        with airlock_server(start_git_host()) as variables:
            env = os.environ | variables | {"GIT_TOKEN": TOKEN}
            status = subprocess.call(agent + sys.argv[1:], env=env, cwd=origin)
        print(git("log", "--patch", "--decorate", "--all", "--not", "main"), end="")
        return status


if __name__ == "__main__":
    sys.exit(main())
