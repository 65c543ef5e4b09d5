"""
Three proxies with the same two jobs. Each listens in one sandbox's network, behind its firewall,
and connects from the caller's. A client's choice of address picks the proxy.
"""

import contextlib
import os
import re
import subprocess
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gateway_origin as origin
from gateway_origin import INTERCEPTED, PASSED, TOKEN
from gateway_tools import run, running, running_nginx
from server import Airlock
from support.jails import Process
from support.lab_network import Namespace, inside

# As in src/wire/machine.h and src/node/vmm/vmm.h.
TAP, HOST_ADDRESS, GUEST_ADDRESS = "egress0", "10.11.0.1", "10.11.0.2"
# The address that a client connects to, and the port that it is redirected to.
DOORS = {
    "haproxy": {PASSED: ("203.0.113.1", 4001), INTERCEPTED: ("203.0.113.2", 4002)},
    "nginx": {PASSED: ("203.0.113.3", 4003), INTERCEPTED: ("203.0.113.4", 4004)},
}
BLOCKED = (
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.168.0.0/16"
)
CPU_CLOCK = 2  # of a whole process, as clock_getcpuclockid makes it


@dataclass
class Proxy:
    addresses: dict[str, str]  # by server name
    pids: list[int]

    def cpu_s(self) -> float:
        family = [*self.pids, *(child.pid for pid in self.pids for child in Process(pid).children)]
        return sum(time.clock_gettime(~pid << 3 | CPU_CLOCK) for pid in family)


def policy(airlock: Airlock) -> dict[str, Any]:
    secret = {"provider": "local", "request_id": str(uuid.uuid4()), "name": "TOKEN", "value": TOKEN}
    stored = airlock.call("POST", "/v1/credential-references", secret)["credential_reference_id"]
    header = {"header_name": "Authorization", "credential_reference_id": stored, "scheme": "bearer"}
    rule = {
        "rule_id": "token",
        "destination": {"exact_host": INTERCEPTED},
        "supported_http_methods": ["*"],
        "credential_header_bindings": [header],
    }
    return {
        "egress": {
            "default_action": "deny",
            "allow": [{"domain": PASSED}, {"domain": INTERCEPTED}],
        },
        "tls_interception": "on",
        "tls_interception_exemptions": [PASSED],
        "network_credential_rules": [rule],
    }


def gateway(airlock: Airlock) -> Proxy:
    roles = airlock.processes()
    addresses = dict.fromkeys((PASSED, INTERCEPTED), origin.ADDRESS)
    return Proxy(addresses, roles["gateway"] + roles["dialler"])


def replace_guest(jail_network: int, client: Namespace) -> None:
    """A link to `client` takes the TAP's name and address, so that the jail's own rules apply."""
    commands = [
        f"link set {TAP} down",
        f"address flush dev {TAP}",
        f"link set {TAP} name unplugged",
        f"link add {TAP} type veth peer name eth0 netns /proc/{os.getpid()}/fd/{client.fd}",
        f"address add {HOST_ADDRESS}/30 dev {TAP}",
        f"link set {TAP} up",
    ]
    doors = [door for each in DOORS.values() for door in each.values()]
    rules = "".join(f"ip daddr {to} tcp dport 443 redirect to :{port};" for to, port in doors)
    chain = f"chain rivals {{ type nat hook prerouting priority -101; {rules} }}"
    with inside(jail_network):
        subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)
        run("nft", "--file", "-", stdin=f"table inet rivals {{\n{chain}\n}}\n")
    client.ip(
        f"address add {GUEST_ADDRESS}/30 dev eth0",
        "link set eth0 up",
        f"route add default via {HOST_ADDRESS}",
    )


def haproxy_settings(certificates: Path, workers: int, passing: int, intercepting: int) -> str:
    return f"""
        global
            nbthread {workers}
            maxconn 1024
            log stdout format raw local0
            tune.bufsize 65536
            tune.pipesize 262144
            tune.ssl.cachesize 0
        resolvers dns
            nameserver origin {origin.ADDRESS}:53
            hold valid 60s
        defaults
            log global
            timeout connect 30s
            timeout client 10m
            timeout server 10m
        listen passing
            bind fd@{passing}
            mode tcp
            option tcplog
            option splice-auto
            tcp-request inspect-delay 5s
            tcp-request content reject unless {{ req.ssl_sni -i {PASSED} }}
            tcp-request content do-resolve(sess.address,dns,ipv4) req.ssl_sni
            tcp-request content reject if {{ var(sess.address) -m ip {BLOCKED} }}
            tcp-request content set-dst var(sess.address)
            server origin 0.0.0.0:443
        listen intercepting
            bind fd@{intercepting} ssl crt {certificates}/chain.pem alpn http/1.1 no-tls-tickets
            mode http
            option httplog
            http-request deny unless {{ ssl_fc_sni -i {INTERCEPTED} }}
            http-request deny unless {{ hdr(host) -i {INTERCEPTED} }}
            http-request do-resolve(txn.address,dns,ipv4) ssl_fc_sni
            http-request deny if {{ var(txn.address) -m ip {BLOCKED} }}
            http-request set-dst var(txn.address)
            http-request set-header Authorization "Bearer {TOKEN}"
            default-server ssl verify required ca-file {certificates}/root.pem
            server origin 0.0.0.0:443 sni ssl_fc_sni
"""


def nginx_passing() -> str:
    return f"""
        stream {{
            log_format line '$time_iso8601 $ssl_preread_server_name $upstream_addr $status';
            access_log passed.log line;
            resolver {origin.ADDRESS} ipv6=off;
            map $ssl_preread_server_name $allowed {{ {PASSED} $ssl_preread_server_name:443; }}
            server {{
                listen {HOST_ADDRESS}:{DOORS["nginx"][PASSED][1]} reuseport;
                ssl_preread on;
                proxy_buffer_size 256k;
                proxy_pass $allowed;
            }}
        }}"""


def nginx_intercepting(certificates: Path) -> str:
    """It keeps connections only to a named upstream, whose address is fixed at the start."""
    return f"""
        access_log intercepted.log;
        upstream origin {{
            server {origin.ADDRESS}:443;
            keepalive 64;
            keepalive_requests 1000000000;
        }}
        server {{
            listen {HOST_ADDRESS}:{DOORS["nginx"][INTERCEPTED][1]} ssl reuseport;
            ssl_certificate {certificates}/chain.pem;
            ssl_certificate_key {certificates}/chain.pem;
            if ($ssl_server_name != {INTERCEPTED}) {{ return 403; }}
            if ($host != {INTERCEPTED}) {{ return 403; }}
            location / {{
                proxy_pass https://origin;
                proxy_http_version 1.1;
                proxy_buffering off;
                proxy_buffer_size 64k;
                proxy_buffers 8 64k;
                proxy_set_header Host $host;
                proxy_set_header Connection "";
                proxy_set_header Authorization "Bearer {TOKEN}";
                proxy_ssl_protocols TLSv1.3;
                proxy_ssl_name $host;
                proxy_ssl_server_name on;
                proxy_ssl_verify on;
                proxy_ssl_trusted_certificate {certificates}/root.pem;
            }}
        }}"""


@contextlib.contextmanager
def rivals(
    folder: Path, certificates: Path, jail_network: int, workers: int
) -> Iterator[dict[str, Proxy]]:
    with contextlib.ExitStack() as stack:

        def listeners(name: str, count: int) -> list[int]:
            (folder / name).mkdir()
            ports = [port for _, port in DOORS[name].values()]
            with inside(jail_network):
                made = [one for port in ports for one in origin.listen(HOST_ADDRESS, port, count)]
            return [stack.enter_context(one).fileno() for one in made]

        fds = listeners("haproxy", 1)
        settings = folder / "haproxy" / "haproxy.cfg"
        settings.write_text(haproxy_settings(certificates, workers, *fds))
        haproxy = running(["haproxy", "-db", "-f", settings], folder / "haproxy" / "log", fds)
        jobs = nginx_passing(), nginx_intercepting(certificates)
        nginx = running_nginx(folder / "nginx", workers, *jobs, listeners("nginx", workers))
        yield {
            name: Proxy(
                {host: address for host, (address, _) in DOORS[name].items()},
                [stack.enter_context(process)],
            )
            for name, process in {"haproxy": haproxy, "nginx": nginx}.items()
        }


def versions() -> dict[str, str]:
    return {name: re.findall(r"\d+\.\d+\.\d+", run(name, "-v"))[0] for name in DOORS}
