"""A sandbox in the lab, and the clients that tests run in it."""

import base64
import contextlib
import io
import json
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

import websockets

from .client import Sandbox
from .waiting import guard

# Whom curl trusts. One root loads far sooner than the guest's whole bundle, and shows who answered.
GATEWAY = "/etc/airlock/root.crt"
ORIGIN = "/var/tmp/origin.crt"
EITHER = "/var/tmp/either.crt"

CURL_TIMED_OUT = 28
CURL_RESET = 56
CURL_UNTRUSTED = 60
HEAD = re.compile(rb"HTTP/(\S+) (\d+).*?\r\n(.*?)(?<=\n)\r\n", re.DOTALL)

# Prints what comes back, once that ends in the message or the connection ends.
TALK = """
exec 3<>"/dev/tcp/$1/$2" || exit
if [ "$3" = listen ]; then read -r -u 3 line && echo "$line" || exit; fi
echo hello >&3 && read -r -u 3 line && echo "$line"
"""


@dataclass
class Fetched:
    """The last response that curl got. `output` also has every head and trailer."""

    exit_code: int
    error: str
    output: bytes
    version: str = ""
    status: int = 0
    head: str = ""
    body: bytes = b""

    def __post_init__(self):
        self.body = self.output
        while head := HEAD.match(self.body):
            self.version, self.status, self.head = head[1].decode(), int(head[2]), head[3].decode()
            self.body = self.body[head.end() :]

    @property
    def text(self):
        """The body of a whole 200."""
        assert (self.exit_code, self.status) == (0, 200), self
        return self.body.decode()

    @property
    def refused(self):
        """Told no, by a 403 or a broken connection, rather than left waiting."""
        return self.status == 403 or self.exit_code not in (0, CURL_TIMED_OUT, CURL_UNTRUSTED)


def exit_code_of(events):
    return next(event["exit_code"] for event in events if event["type"] == "process_exited")


class Guest(Sandbox):
    has_websockets = False

    def install_roots(self, origin_root):
        self.sh(f"tee {ORIGIN} | cat - {GATEWAY} >{EITHER}", input=origin_root.decode())

    def try_policy(self, policy):
        change = {"network_policy": {"mode": "set", "policy": policy}}
        return self.api.request("PATCH", self.path, change, key=True)

    def set_policy(self, policy):
        self.api.succeed(self.try_policy(policy).expect(202))

    def decisions(self, after=0):
        entries = []
        while page := self.api.get(f"{self.path}/network-log?after={after}").expect(200)["data"]:
            entries += page
            after = page[-1]["seq"]
        return entries

    @staticmethod
    def _curl(arguments, trust, seconds=60):
        roots = ("--cacert", trust, "--capath", "/nonexistent") if trust else ()
        return ("curl", "-sS", "--max-time", str(guard(seconds)), *roots, *arguments)

    def curl(self, *arguments, trust=EITHER, data=b""):
        """`trust=None` leaves curl to the guest's own roots. `data` is its standard input."""
        command = self._curl(("--include", *arguments), trust)
        result = self.exec(*command, input_base64=base64.b64encode(data).decode())
        return Fetched(result.exit_code, result.stderr.decode(), result.stdout)

    def reaches(self, *urls):
        """Those of the URLs that answer 200. All others must be refused, and not left waiting."""
        each = [word for url in urls for word in ("--output", "/dev/null", url)]
        options = ("--write-out", "%{exitcode} %{http_code}\n", "--path-as-is")
        lines = self.exec(*self._curl((*options, *each), EITHER)).stdout.decode().splitlines()
        reached = []
        for url, line in zip(urls, lines, strict=True):
            exit_code, status = map(int, line.split())
            if (exit_code, status) == (0, 200):
                reached.append(url)
            else:
                assert Fetched(exit_code, "", b"", status=status).refused, (url, line)
        return reached

    @contextlib.contextmanager
    def download(self, *arguments, seconds=60):
        """The event stream of a curl that prints the body as it comes."""
        command = self.command(*self._curl(("--no-buffer", *arguments), EITHER, seconds))
        with command.attach() as events:
            yield events

    def talk(self, host, port, listen_first=False):
        """The lines that a raw TCP host sends in return for "hello"."""
        arguments = (host, str(port), "listen" if listen_first else "speak")
        result = self.exec("timeout", str(guard()), "bash", "-c", TALK, "talk", *arguments)
        assert result.exit_code != 124, "neither answered nor refused"
        return result.stdout.decode().splitlines()

    def resolve(self, name, options=""):
        script = 'RES_OPTIONS=$2 getent ahostsv4 "$1"'
        lines = self.exec("sh", "-c", script, "resolve", name, options).stdout.decode().splitlines()
        return {line.split()[0] for line in lines}

    def python(self, script, *arguments):
        """What the script prints, as JSON."""
        return self._json(self.exec("python3", "-c", script, *arguments))

    def node(self, script, *arguments):
        return self._json(self.exec("node", "-e", script, *arguments))

    @staticmethod
    def _json(result):
        assert result.exit_code == 0, result.stderr.decode()
        return json.loads(result.stdout)

    def install_websockets(self):
        """Copies the host's, compiled: the guest has the same Python."""
        if not self.has_websockets:
            packed = io.BytesIO()
            with zipfile.PyZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writepy(Path(websockets.__file__).parent)
            script = 'site=$(python3 -m site --user-site); mkdir -p "$site" && cd "$site" && '
            script += "cat >websockets.zip && echo websockets.zip >websockets.pth"
            self.sh(script, input_base64=base64.b64encode(packed.getvalue()).decode())
            self.has_websockets = True
