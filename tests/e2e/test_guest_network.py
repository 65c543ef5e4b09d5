"""The guest's link, its trust store and the jail's firewall. Nothing is dialled or resolved."""

import json
import os
import signal

from support.jails import jail_of

GATEWAY = "10.11.0.1"
OUTSIDE = "192.0.2.1"
ROOT = "/etc/airlock/root.crt"

PRELUDE = """
import socket
def query(name):
    return b"\\0\\1\\1\\0\\0\\1" + bytes(6) + bytes([len(name)]) + name + b"\\4test\\0\\0\\1\\0\\1"
def udp(address, port, source=""):
    sock = socket.socket(type=socket.SOCK_DGRAM)
    sock.settimeout(60)
    sock.bind((source, 0))
    sock.connect((address, port))
    return sock
"""


def python(sandbox, program):
    result = sandbox.exec("python3", "-c", PRELUDE + program, user="root")
    assert result.stderr == b""
    return result.stdout.decode().split()


def test_the_guest_has_a_route_and_a_resolver(sandbox):
    assert sandbox.sh("ip route show default").split() == ["default", "via", GATEWAY, "dev", "eth0"]
    assert sandbox.sh("getent ahostsv4 refused.test").split()[0] == GATEWAY


def test_dns_to_any_address_is_answered_and_other_udp_is_rejected(sandbox):
    program = f"""
dns = udp("{OUTSIDE}", 53)
dns.send(query(b"any"))
print(socket.inet_ntoa(dns.recv(512)[-4:]))
for _ in range(20):
    other = udp("{OUTSIDE}", 443)
    other.send(b"hello")
    try:
        other.recv(1)
    except ConnectionRefusedError:
        print("refused")
"""
    assert python(sandbox, program) == [GATEWAY] + ["refused"] * 20


def test_the_agents_link_and_other_sources_lead_nowhere(api, new_sandbox):
    sandbox = new_sandbox()
    sandbox.sh("ip address add 10.11.0.9/32 dev eth0", user="root")
    program = f"""
udp("{GATEWAY}", 53, "10.11.0.9").send(query(b"forged"))
honest = udp("{GATEWAY}", 53)
honest.send(query(b"honest"))
honest.recv(512)
for address in ("10.12.0.1", "10.12.0.2"):
    try:
        link = socket.create_connection((address, 1024), 60)
        link.sendall(b"not a protocol that is known\\n")
        print(link.recv(1) or "ended")
    except ConnectionError:
        print("ended")
"""
    assert python(sandbox, program) == ["ended"] * 2
    log = api.get(f"{sandbox.path}/network-log").expect(200)["data"]
    assert {entry["verdict"] for entry in log} == {"deny"}
    assert [entry["host"] for entry in log if entry["protocol"] == "dns"] == ["honest.test"]
    assert {"10.12.0.1", "10.12.0.2"} <= {entry.get("address") for entry in log}


def test_a_wake_aborts_outside_connections_and_no_others(server, new_sandbox):
    sandbox = new_sandbox()
    # The kernel accepts for a stopped gateway, and nothing closes those connections.
    os.kill(jail_of(server, sandbox).gateway.pid, signal.SIGSTOP)
    program = f"""
import socket
inside = socket.create_server(("10.11.0.2", 0))
near = socket.create_connection(inside.getsockname())
far = [socket.create_connection((a, 443)) for a in ("{OUTSIDE}", "::ffff:{OUTSIDE}")]
print("ready", flush=True)
for sock in far:
    try:
        sock.recv(1)
    except ConnectionAbortedError:
        print("aborted")
near.send(b"alive!")
print(inside.accept()[0].recv(6).decode())
"""
    client = sandbox.command("python3", "-c", program)
    with client.attach() as stream:
        stream.until_output(b"ready")
    sandbox.suspend()
    sandbox.wake()
    with client.attach() as stream:
        assert stream.until_output(b"!").split() == [b"ready", b"aborted", b"aborted", b"alive!"]


def test_the_root_is_trusted_under_sudo_and_without_variables(server, sandbox):
    stored = json.loads((server.state / "data/authority.json").read_text())
    assert sandbox.sh(f"cat {ROOT}") == stored["certificate"].strip()
    assert sandbox.sh("sudo printenv NODE_EXTRA_CA_CERTS") == ROOT
    for store in ("-no-CApath", "-no-CAfile"):
        assert sandbox.sh(f"env -i openssl verify -no-CAstore {store} {ROOT}") == f"{ROOT}: OK"
