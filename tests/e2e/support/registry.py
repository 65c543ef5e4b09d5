"""Real registries and a mock, in a closed network like the lab's, and a server that can pull."""

import base64
import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from .images import Build, Layout
from .lab_http import Reply
from .lab_network import SERVICE_ADDRESS, Namespace, join
from .lab_world import ADDRESSES, World
from .server import ROOT, Server
from .waiting import wait_until

REGISTRY_PROGRAM = ROOT / "build/registry-root/usr/bin/docker-registry"
HOST = "api.test"
# Debian's docker-registry three times over, on the same images.
PLAIN, BASIC, BEARER = f"{HOST}:5000", f"{HOST}:5001", f"{HOST}:5002"
TOKEN_HOST = "a.api.test"
USERNAME, PASSWORD = "alice", "pass: wörd/42"
PASSWORD_FILE = "alice:$2y$04$lWf6rwum8k8qLVR5QA8Vhe/oLw08DgpS.DQOZn6tLc33hcUDE8JJi\n"
BASIC_HEADER = "Basic " + base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()
LOGIN = {"username": USERNAME, "password": PASSWORD}


def _url_safe(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


class TokenService:
    """Anyone may pull from below public/, and the user from everywhere."""

    def __init__(self, authority):
        issued = authority.issue_cert(TOKEN_HOST)
        certificate = x509.load_pem_x509_certificate(issued.cert_chain_pems[0].bytes())
        self.chain = [
            base64.b64encode(certificate.public_bytes(serialization.Encoding.DER)).decode()
        ]
        self.key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)

    def __call__(self, request):
        login = request.header("authorization")
        if login not in (None, BASIC_HEADER):
            return Reply(b'{"details": "incorrect username or password"}', 401)
        query = parse_qs(urlsplit(request.target).query)
        names = [scope.split(":")[1] for scope in query["scope"]]
        access = [
            {"type": "repository", "name": name, "actions": ["pull"]}
            for name in names
            if login or name.startswith("public/")
        ]
        claims = {"iss": TOKEN_HOST, "aud": query["service"][0], "exp": int(time.time()) + 3600}
        return Reply(json.dumps({"token": self._sign(claims | {"access": access})}).encode())

    def _sign(self, claims):
        head = {"typ": "JWT", "alg": "ES256", "x5c": self.chain}
        text = ".".join(_url_safe(json.dumps(part).encode()) for part in (head, claims))
        halves = utils.decode_dss_signature(self.key.sign(text.encode(), ec.ECDSA(hashes.SHA256())))
        return f"{text}.{_url_safe(b''.join(half.to_bytes(32) for half in halves))}"


def mock_registry(world, layout, image):
    """
    Serves an image as TAG:latest on each of the lab's hosts. Returns the paths of its manifest,
    its configuration and its layers, whose `world.routes` a test may then replace.
    """
    manifest, top = image.manifest, f"/v2/{image.tag}"
    blobs = [manifest["config"], *manifest["layers"]]
    parts = [(f"{top}/manifests/latest", image.descriptor)]
    parts += [(f"{top}/blobs/{blob['digest']}", blob) for blob in blobs]
    for path, descriptor in parts:
        world.routes[path] = Reply(layout.blob(descriptor).read_bytes())
    return [path for path, _ in parts]


class Registries:
    """Use it only from a thread that is in `network`. `flags` are more for `serve`."""

    def __init__(self, cleanup, *flags):
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        self.network = cleanup.enter_context(contextlib.closing(Namespace()))
        outside = cleanup.enter_context(contextlib.closing(Namespace()))
        join(self.network, outside, ADDRESSES.values())
        self.world = World(self.folder)
        cleanup.enter_context(self.world.running(outside))
        self.layout = Layout(self.folder)
        self.tokens = TokenService(self.world.authority)
        self.reset()
        self.roots = self.folder / "ca.pem"
        self.world.authority.cert_pem.write_to_path(self.roots)
        with outside.entered():
            self._start_registries(cleanup)

        self.server = Server()
        cleanup.callback(self._close_server)
        flags += ("--pool", 0, "--dns", SERVICE_ADDRESS, "--upstream-ca", self.roots)
        with self.network.entered():
            self.server.start(*flags, "--insecure-registry", PLAIN)
            for registry in (PLAIN, BASIC, BEARER):
                wait_until(lambda registry=registry: _listens(registry), registry)

    def _start_registries(self, cleanup):
        both, passwords = self.folder / "host.pem", self.folder / "htpasswd"
        self.world.authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(both)
        passwords.write_text(PASSWORD_FILE)
        token = {"realm": f"https://{TOKEN_HOST}/token", "service": HOST, "issuer": TOKEN_HOST}
        logins = {
            PLAIN: None,
            BASIC: {"htpasswd": {"realm": "lab", "path": str(passwords)}},
            BEARER: {"token": token | {"rootcertbundle": str(self.roots)}},
        }
        for registry, auth in logins.items():
            config = {
                "version": "0.1",
                "storage": {"filesystem": {"rootdirectory": str(self.folder / "stored")}},
                "http": {"addr": registry.removeprefix(HOST)},
            }
            if auth:
                config["auth"] = auth
                config["http"]["tls"] = {"certificate": str(both), "key": str(both)}
            path = self.folder / f"{registry}.yml"
            path.write_text(json.dumps(config))
            log = cleanup.enter_context(path.with_suffix(".log").open("w"))
            process = subprocess.Popen(
                [REGISTRY_PROGRAM, "serve", path],
                stdout=log,
                stderr=log,
                env={"PATH": os.environ["PATH"]},
            )
            cleanup.callback(process.wait)
            cleanup.callback(process.kill)

    def _close_server(self):
        with self.network.entered():
            self.server.close()

    def reset(self):
        self.world.reset()
        self.world.routes["/token"] = self.tokens

    def push(self, image, name, *flags):
        """To the real registries, as REPOSITORY:TAG."""
        address = PLAIN.replace(HOST, ADDRESSES[HOST])
        image.copy(f"docker://{address}/{name}", "--all", "--dest-tls-verify=false", *flags)

    def mock(self, image):
        return mock_registry(self.world, self.layout, image)

    def pull(self, reference, login=None, name="pulled"):
        """The Build, which has begun."""
        logins = {"registry_logins": {reference.partition("/")[0]: login}} if login else {}
        return Build(self.server, name, {"image": reference}, **logins)


def _listens(registry):
    with socket.socket() as probe:
        return probe.connect_ex((ADDRESSES[HOST], int(registry.partition(":")[2]))) == 0
