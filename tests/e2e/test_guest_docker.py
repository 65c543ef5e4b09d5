"""Debian's Docker engine in a sandbox, against a real registry in the lab."""

import json
import os
import socket
import subprocess

import pytest

from support import guard, output_of, wait_until
from support.files import Files, archive
from support.lab_guest import exit_code_of
from support.lab_policy import destination, policy
from support.lab_world import ADDRESSES
from support.registry import REGISTRY_PROGRAM

pytestmark = pytest.mark.slow

REGISTRY_HOST, REGISTRY_PORT = "cdn.test", 5000
REGISTRY = f"{REGISTRY_HOST}:{REGISTRY_PORT}"
IMAGE = f"{REGISTRY}/busybox:1"


def run(*command, **options):
    return subprocess.run(command, check=True, timeout=guard(300), **options)


@pytest.fixture
def packages(shared_lab, tmp_path):
    """The folder of what the stock template lacks for Docker, by the host's apt."""
    with shared_lab.network.entered():
        (tmp_path / "status").write_bytes(Files(shared_lab.shared).read("/var/lib/dpkg/status"))
    folder = tmp_path / "packages"
    (folder / "partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "-o", "Debug::NoLocking=1"]
    apt += ["-o", f"Dir::State::status={tmp_path}/status", "-o", f"Dir::Cache={tmp_path}"]
    apt += ["-o", f"Dir::Cache::archives={folder}", "--no-install-recommends"]
    # From Debian 13 on, the client is a package of its own.
    run(*apt, "install", "--download-only", "?name(^docker[.]io$) | ?name(^docker-cli$)")
    run(*apt, "download", "busybox-static", cwd=tmp_path)
    run("dpkg-deb", "--extract", *tmp_path.glob("busybox-static*.deb"), tmp_path / "busybox")
    return folder


@pytest.fixture
def registry(shared_lab, packages, tmp_path):
    """Serves IMAGE, which holds /busybox."""
    (program,) = (tmp_path / "busybox").glob("**/bin/busybox")
    layer = tmp_path / "layer.tar"
    layer.write_bytes(archive(("busybox", {"data": program.read_bytes(), "mode": 0o755})))
    key = tmp_path / "registry.pem"
    certificate = shared_lab.world.authority.issue_cert(REGISTRY_HOST)
    certificate.private_key_and_cert_chain_pem.write_to_path(key)
    address = f"{ADDRESSES[REGISTRY_HOST]}:{REGISTRY_PORT}"
    settings = {
        "version": "0.1",
        "storage": {"inmemory": {}},
        "http": {"addr": address, "tls": {"certificate": str(key), "key": str(key)}},
    }
    (tmp_path / "registry.yml").write_text(json.dumps(settings))

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex((ADDRESSES[REGISTRY_HOST], REGISTRY_PORT)) == 0

    with shared_lab.outside.entered():
        server = subprocess.Popen([REGISTRY_PROGRAM, "serve", tmp_path / "registry.yml"])
    try:
        with shared_lab.outside.entered():
            wait_until(listens, "the registry to listen")
            push = ("--dest-tls-verify=false", f"tarball:{layer}", f"docker://{address}/busybox:1")
            run("skopeo", "--insecure-policy", "copy", *push, env={"PATH": os.environ["PATH"]})
        yield
    finally:
        server.kill()
        server.wait()


def to_the_end(sandbox, script):
    """As `sh` for root, but for what may take minutes."""
    with sandbox.command("sh", "-ec", f"exec 2>&1; {script}", user="root").attach() as stream:
        events = stream.rest()
    assert exit_code_of(events) == 0, output_of(events).decode()
    return output_of(events).decode().strip()


def start_docker(guest, packages):
    debs = [(path.name, path.read_bytes()) for path in packages.glob("*.deb")]
    Files(guest).put("/tmp/debs.tar", archive(*debs)).expect(200)
    to_the_end(guest, "cd /tmp; tar xf debs.tar; dpkg --install *.deb")
    guest.sh("sudo /run/modprobe br_netfilter; sudo dockerd >/tmp/dockerd.log 2>&1 &")
    try:
        wait_until(lambda: "API listen on" in guest.sh("cat /tmp/dockerd.log"), "dockerd", 120)
    finally:
        print(guest.sh("cat /tmp/dockerd.log"))


def test_docker_pulls_through_the_gateway_and_runs_containers(packages, registry, lab):
    guest = lab.create(resources={"memory_mib": 1024})
    allowed = destination(REGISTRY_HOST, ports=[REGISTRY_PORT])
    guest.set_policy(policy(allowed, "api.test", intercept=True))
    start_docker(guest, packages)

    def container(options, command):
        return to_the_end(guest, f"docker run {options} {IMAGE} /busybox {command}")

    info = to_the_end(guest, "docker info")
    assert "Storage Driver: overlay2" in info and "WARNING" not in info
    to_the_end(guest, f"docker pull {IMAGE}")
    pulls = [entry for entry in guest.decisions() if "/blobs/" in entry.get("path", "")]
    assert {(entry["verdict"], entry["host"]) for entry in pulls} == {("allow", REGISTRY_HOST)}

    assert container("--rm", "wget -qO- http://api.test/hello") == "api.test /hello"
    assert container("--rm", "wget -qO- http://x.other.test/ || echo refused").endswith("refused")
    assert not lab.world.connections_to("x.other.test")
    limits = "--rm --memory 64m --cpuset-cpus 0 --volume /tmp:/tmp:rshared"
    assert container(limits, "cat /sys/fs/cgroup/memory.max") == str(64 << 20)

    to_the_end(guest, "docker network create own")
    container("--detach --name web --network own --publish 8000:80", "httpd -f -h /etc")
    name = container("--rm --network own", "wget -qO- http://web/hostname")
    guest.suspend()
    guest.wake()
    assert guest.sh("curl -sS 10.11.0.2:8000/hostname") == name
