"""A server that speaks TLS, with certificates from an authority of its own. Needs trustme."""

import socket
import ssl
from urllib.parse import urlsplit

import trustme

from .client import REQUEST_GUARD, Api
from .server import Server
from .waiting import guard

DOMAIN = "airlock.test"


def connect(context, address, timeout=REQUEST_GUARD):
    """A verified TLS socket to NAME:PORT. Every name leads to loopback, so no resolver is asked."""
    parts = urlsplit(f"//{address}")
    bare = socket.create_connection(("127.0.0.1", parts.port), guard(timeout))
    return context.wrap_socket(bare, server_hostname=parts.hostname)


class TlsApi(Api):
    def __init__(self, context):
        super().__init__(None, None, None)
        self.context = context

    def connect(self, address):
        connection = super().connect(address)
        connection.sock = connect(self.context, address)
        return connection


class TlsServer(Server):
    """
    Has a certificate for each of `hosts`. By default its URLs name 127.0.0.1, and guests' ports
    are below DOMAIN, on `data_port`. Clients trust it through `ca_file`, or `api.context`.
    """

    def __init__(self, *flags, hosts=("127.0.0.1", f"*.{DOMAIN}")):
        super().__init__()
        self.authority = trustme.CA()
        self.ca_file = self.folder / "ca.pem"
        self.authority.cert_pem.write_to_path(self.ca_file)
        self.api = TlsApi(ssl.create_default_context(cafile=self.ca_file))
        self.flags = (*flags, *(flag for host in hosts for flag in self._issue(host)))

    def _issue(self, host):
        """As a public authority would: through an intermediate, and for root's eyes alone."""
        issued = self.authority.create_child_ca().issue_cert(host)
        chain, key = self.folder / f"{host}.pem", self.folder / f"{host}.key"
        chain.write_bytes(b"".join(pem.bytes() for pem in issued.cert_chain_pems))
        key.touch(mode=0o600)
        key.write_bytes(issued.private_key_pem.bytes())
        return "--tls-cert", chain, "--tls-key", key

    @property
    def data_port(self):
        return urlsplit(self.api.data_url).port
