"""
A real PostgreSQL and a real S3 server (SeaweedFS). Each listens in a network namespace with no way
out: the one that it is given, or else its own. Clients run inside `engine.network.entered()`.
"""

import contextlib
import itertools
import json
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

from .lab_network import Namespace
from .server import LOG_TAIL_SIZE, ROOT
from .waiting import guard, wait_until

TOOLS = ROOT / "build" / "cluster-tools" / "bin"
CURL = ["curl", "--disable", "--silent", "--noproxy", "*"]
S3_XML = {"": "http://s3.amazonaws.com/doc/2006-03-01/"}


def postgres_program(name):
    """Of the newest PostgreSQL that Debian's packages have installed."""
    servers = list(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    assert servers, "PostgreSQL is missing: use ./check cluster"
    return max(servers, key=lambda path: float(path.parts[-3])).with_name(name)


class Engine:
    """Made stopped. It keeps its address and its data across a restart. Always close it."""

    user = "root"

    def __init__(self, network=None, address="127.0.0.1"):
        self.address = address
        self.process = None
        self.numbers = itertools.count(1)
        self.cleanup = contextlib.ExitStack()
        self.network = network or self.cleanup.enter_context(contextlib.closing(Namespace()))
        self.folder = Path(tempfile.mkdtemp(prefix="airlock-test-", dir="/var/tmp"))
        self.cleanup.callback(shutil.rmtree, self.folder)
        shutil.chown(self.folder, self.user)
        self.log_path = self.folder / "engine.log"

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def _launch(self, command, ready, last_signal):
        """`last_signal` ends the engine if the tests' own process is killed."""
        assert not self.process
        wrapper = ["setpriv", "--reuid", self.user, "--regid", self.user, "--clear-groups"]
        with self.log_path.open("ab") as log, self.network.entered():
            self.process = subprocess.Popen(
                [*wrapper, "--pdeathsig", last_signal, *command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env={"PATH": os.defpath, "HOME": str(self.folder)},
                start_new_session=True,
            )

        def started():
            assert self.process.poll() is None, f"{command[0]} ended:\n{self.log[-LOG_TAIL_SIZE:]}"
            return ready()

        wait_until(started, f"{command[0]} to start")

    def _end(self, number):
        self.process.send_signal(number)
        self.process.wait(guard())
        self.process = None

    def _client(self, command, text=None):
        with self.network.entered():
            return subprocess.run(
                command, input=text or b"", capture_output=True, timeout=guard(), check=False
            )

    def close(self):
        with self.cleanup:
            if self.process:
                self.crash()


class Postgres(Engine):
    """Its text sorts as English does, not by bytes, and `login` is no superuser."""

    user = "postgres"
    port = 5432
    login = "airlock"

    def __init__(self, network=None, address="127.0.0.1"):
        super().__init__(network, address)
        self.password = secrets.token_hex(12)
        self.data = self.folder / "data"
        # What is not synced outlives a crash of the process, which is all that tests inflict.
        self.settings = {"fsync": "off"}

    def start(self):
        is_new = not self.data.exists()
        if is_new:
            self._initialize()
        command = [postgres_program("postgres"), "-D", self.data, "-k", self.folder]
        command += ["-h", self.address, "-c", "max_connections=200"]
        command += [f"--{name}={value}" for name, value in self.settings.items()]
        probe = [postgres_program("pg_isready"), "--host", self.folder]
        self._launch(command, lambda: self._client(probe).returncode == 0, "QUIT")
        if is_new:
            self.sql(f"CREATE ROLE {self.login} LOGIN PASSWORD '{self.password}'")

    def _initialize(self):
        command = [postgres_program("initdb"), "--pgdata", self.data, "--no-sync"]
        command += ["--encoding", "UTF8", "--locale", "C.UTF-8"]
        command += ["--locale-provider", "icu", "--icu-locale", "en-US", "--auth", "reject"]
        subprocess.run(command, user=self.user, cwd="/", stdout=subprocess.PIPE, check=True)
        rules = "local all postgres trust\nhost all all all scram-sha-256\n"
        (self.data / "pg_hba.conf").write_text(rules)

    def stop(self):
        """A clean stop, which ends the clients' sessions."""
        self._end(signal.SIGINT)

    def crash(self):
        """No checkpoint is written, so the next start replays the log."""
        self._end(signal.SIGQUIT)

    def sql(self, statements, database="postgres"):
        """Rows of text, as the superuser. Works from any namespace."""
        command = [postgres_program("psql"), "--host", self.folder, "--username", self.user]
        command += ["--no-psqlrc", "--quiet", "--no-align", "--tuples-only"]
        command += ["--field-separator=\x1f", "--record-separator-zero"]
        done = self._client([*command, "--set", "ON_ERROR_STOP=1", database], statements.encode())
        assert done.returncode == 0, done.stderr.decode()
        return [tuple(row.split("\x1f")) for row in done.stdout.decode().split("\0")[:-1]]

    def new_database(self):
        """The name of an empty one."""
        name = f"airlock_{next(self.numbers)}"
        self.sql(f"CREATE DATABASE {name} OWNER {self.login}")
        return name

    def url(self, database):
        """For --database."""
        return f"postgres://{self.login}:{self.password}@{self.address}:{self.port}/{database}"


class Weed(Engine):
    def _launch_weed(self, word, flags, ready):
        assert (TOOLS / "weed").exists(), "SeaweedFS is missing: use ./check cluster"
        # It listens at fixed paths in /tmp, which two instances would share.
        command = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmp /tmp && exec "$@"', "-"]
        command += [TOOLS / "weed", word, *(f"-{name}={value}" for name, value in flags.items())]
        self._launch(command, ready, "KILL")

    def crash(self):
        self._end(signal.SIGKILL)

    # A clean stop takes many seconds, and looks the same to a client.
    stop = crash


class SeaweedStorage(Weed):
    filer = "127.0.0.1:8888"

    def start(self):
        flags = {
            "dir": self.folder,
            "ip": "127.0.0.1",
            "filer": "true",
            "master.telemetry": "false",
            "master.peers": "none",
            "volume.max": 1000,  # each bucket takes several
            "volume.minFreeSpace": "100MiB",
        }
        probe = [*CURL, "--fail", f"http://{self.filer}/"]
        self._launch_weed("server", flags, lambda: self._client(probe).returncode == 0)


class Seaweed(Weed):
    """
    Refuses whatever is not signed with the login in `variables`. The storage holds back writes for
    its first 15 s, so it runs on while the S3 server in front of it is stopped.
    """

    port = 8333
    region = "us-east-1"

    def __init__(self, network=None, address="127.0.0.1"):
        super().__init__(network, address)
        self.storage = self.cleanup.enter_context(contextlib.closing(SeaweedStorage(self.network)))
        self.endpoint = f"http://{address}:{self.port}"
        self.key_id, self.secret = secrets.token_hex(10).upper(), secrets.token_urlsafe(30)
        self.variables = {"AWS_ACCESS_KEY_ID": self.key_id, "AWS_SECRET_ACCESS_KEY": self.secret}

    def start(self):
        if not self.storage.process:
            self.storage.start()
        login = {"accessKey": self.key_id, "secretKey": self.secret}
        identity = {"name": "airlock", "credentials": [login], "actions": ["Admin"]}
        (self.folder / "logins.json").write_text(json.dumps({"identities": [identity]}))
        flags = {
            "filer": self.storage.filer,
            "config": self.folder / "logins.json",
            "ip.bind": self.address,
            "port.iceberg": 0,
        }
        self._launch_weed("s3", flags, lambda: self.request("GET", "/")[0] == 200)

    def request(self, method, path, body=None, **query):
        """The status, which is 0 if nothing answers, and the body. Works from any namespace."""
        # Debian 12's curl signs the address as it is given, so that must be in canonical form.
        url = self.endpoint + quote(path)
        url += f"?{urlencode(sorted(query.items()), quote_via=quote)}" if query else ""
        command = [*CURL, "--request", method, url, "--aws-sigv4", f"aws:amz:{self.region}:s3"]
        command += ["--user", f"{self.key_id}:{self.secret}", "--write-out", "%{http_code}"]
        command += ["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        if body is not None:
            command += ["--header", "Content-Type: application/octet-stream", "--data-binary", "@-"]
        printed = self._client(command, body).stdout
        return int(printed[-3:]), printed[:-3]

    def _expect(self, wanted, *arguments, **query):
        status, body = self.request(*arguments, **query)
        assert status == wanted, f"wanted {wanted}, got {status}: {body[:500]}"
        return body

    def new_bucket(self):
        """The name of an empty one."""
        name = f"airlock-{next(self.numbers)}"
        self._expect(200, "PUT", f"/{name}")
        return name

    def url(self, bucket):
        """For --blobs. `bucket` may go on with /PREFIX."""
        return f"s3://{bucket}?endpoint={self.endpoint}&region={self.region}"

    def objects(self, bucket, prefix=""):
        """Each key's size."""
        sizes, query = {}, {"list-type": 2, "prefix": prefix}
        while True:
            page = ElementTree.fromstring(self._expect(200, "GET", f"/{bucket}", **query))
            for item in page.iterfind("Contents", S3_XML):
                sizes[item.findtext("Key", "", S3_XML)] = int(item.findtext("Size", "", S3_XML))
            if page.findtext("IsTruncated", "", S3_XML) != "true":
                return sizes
            query["continuation-token"] = page.findtext("NextContinuationToken", "", S3_XML)

    def read(self, bucket, key):
        return self._expect(200, "GET", f"/{bucket}/{key}")

    def write(self, bucket, key, content):
        self._expect(200, "PUT", f"/{bucket}/{key}", content)

    def delete(self, bucket, key):
        self._expect(204, "DELETE", f"/{bucket}/{key}")


@contextlib.contextmanager
def running(engine):
    """As in `with running(Postgres()) as postgres`."""
    with contextlib.closing(engine):
        engine.start()
        yield engine
