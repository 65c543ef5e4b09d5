"""Clients that know only a key and E2B_DOMAIN, in a network that holds just them and the server."""

import contextlib
import socket
import struct
import subprocess
import sys
import threading

import pytest

from harness.node import NODE, PACKAGES, TESTS, node_environment
from harness.releases import OLD_FOLDER
from support import guard
from support.lab_network import Namespace
from support.tls import DOMAIN, TlsServer

DNS_HEAD_SIZE = 12
DNS_QUESTION_A = struct.pack("!HH", 1, 1)
PYTHON_CLIENT = """
import urllib.request
from e2b import Sandbox

with Sandbox.create(allow_internet_access=False) as sandbox:
    sandbox.files.write("word", "hello")
    print(sandbox.commands.run("cat word").stdout)
    print(urllib.request.urlopen(sandbox.download_url("word")).read().decode())
"""


def answer_with_loopback(resolver):
    """A wildcard record. Returns when the socket is shut down."""
    while (received := resolver.recvfrom(512))[0]:
        query, peer = received
        question = query[DNS_HEAD_SIZE : query.index(0, DNS_HEAD_SIZE) + 1 + len(DNS_QUESTION_A)]
        record = b""
        if question.endswith(DNS_QUESTION_A):
            record = struct.pack("!HHHIH4B", 0xC00C, 1, 1, 0, 4, 127, 0, 0, 1)
        head = query[:2] + struct.pack("!5H", 0x8180, 1, bool(record), 0, 0)
        resolver.sendto(head + question + record, peer)


@contextlib.contextmanager
def wildcard_dns():
    with socket.socket(type=socket.SOCK_DGRAM) as resolver:
        resolver.bind(("127.0.0.1", 53))
        thread = threading.Thread(target=answer_with_loopback, args=(resolver,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # "not connected", but it wakes the reader
                resolver.shutdown(socket.SHUT_RD)
            thread.join()


@pytest.fixture(scope="module")
def run_client():
    """Runs a command beside a server that has one wildcard certificate, on HTTPS's own port."""
    network = Namespace()
    server = TlsServer("--pool", 0, "--data-listen", "127.0.0.1:443", hosts=[f"*.{DOMAIN}"])
    resolv_conf = server.folder / "resolv.conf"
    resolv_conf.write_text("nameserver 127.0.0.1\n")
    with_dns = ["unshare", "--mount", "sh", "-ec", 'mount --bind "$0" /etc/resolv.conf; exec "$@"']

    def run(*command, **more):
        variables = {"E2B_DOMAIN": DOMAIN, "E2B_API_KEY": server.env["E2B_API_KEY"]}
        variables |= dict.fromkeys(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"], server.ca_file)
        with network.entered():
            return subprocess.check_output(
                [*with_dns, resolv_conf, *command],
                env=node_environment(variables | more, server.folder),
                stdin=subprocess.DEVNULL,
                text=True,
                timeout=guard(120),
            )

    with contextlib.closing(network), contextlib.ExitStack() as cleanup:

        @cleanup.callback
        def close_server():
            with network.entered():
                server.close()

        with network.entered():
            cleanup.enter_context(wildcard_dns())
            server.start()
        yield run


@pytest.mark.parametrize("release", ["newest", pytest.param("old", marks=pytest.mark.slow)])
def test_python(run_client, release):
    more = {"PYTHONPATH": OLD_FOLDER} if release == "old" else {}
    assert run_client(sys.executable, "-Bc", PYTHON_CLIENT, **more) == "hello\nhello\n"


def test_javascript(run_client):
    assert run_client(NODE, TESTS / "domain.js").splitlines() == [DOMAIN, "hello", "hello"]


@pytest.mark.slow
def test_cli(run_client):
    cli = [NODE, PACKAGES / ".bin/e2b", "sandbox"]
    made = run_client(*cli, "create", "--detach").strip()
    assert run_client(*cli, "exec", made, "echo", "hello") == "hello\n"
    assert "has been killed" in run_client(*cli, "kill", made)
