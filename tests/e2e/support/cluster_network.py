"""A bridge in a network namespace, with a namespace for each host on it, and no way out."""

import contextlib
import os
import subprocess

from .lab_network import Namespace

# On the bridge's own namespace. Guests may dial it, like the lab's hosts.
OUTSIDE_ADDRESS = "203.0.113.10"

FILTER = """
table ip cuts {
    set unheard { type ipv4_addr; }
    chain input { type filter hook input priority 0; ip saddr @unheard drop; }
}
"""


class Host(Namespace):
    def __init__(self, number):
        super().__init__()
        self.number = number
        self.address = f"10.88.0.{number}"
        self.outside_address = f"198.51.100.{4 * number + 1}"
        self.nft(FILTER)

    def nft(self, script):
        with self.entered():
            subprocess.run(["nft", "--file", "-"], input=script, text=True, check=True)


class Switch:
    def __init__(self):
        self.cleanup = contextlib.ExitStack()
        self.network = self.cleanup.enter_context(contextlib.closing(Namespace()))
        self.network.ip(
            "link add name switch type bridge",
            "link set switch up",
            f"address add {OUTSIDE_ADDRESS}/32 dev lo",
        )
        self.hosts = []
        self._deaf = set()

    def _wire(self, host, name):
        """Returns the name of our end."""
        ours, where = f"{name}{host.number}", f"/proc/{os.getpid()}/fd/{host.fd}"
        self.network.ip(
            f"link add name {ours} type veth peer name {name} netns {where}", f"link set {ours} up"
        )
        host.ip(f"link set {name} up")
        return ours

    def add_host(self):
        host = self.cleanup.enter_context(contextlib.closing(Host(len(self.hosts) + 1)))
        self.hosts.append(host)
        self.network.ip(f"link set {self._wire(host, 'inside')} master switch")
        host.ip(f"address add {host.address}/24 dev inside")
        return host

    def give_uplink(self, host):
        """A link of its own to OUTSIDE_ADDRESS, which no cut touches."""
        router = f"198.51.100.{4 * host.number + 2}"
        self.network.ip(f"address add {router}/30 dev {self._wire(host, 'outside')}")
        host.ip(
            f"address add {host.outside_address}/30 dev outside",
            f"route add {OUTSIDE_ADDRESS}/32 via {router}",
        )

    def cut(self, host, others):
        """Packets between them are dropped on arrival, so the sender learns nothing."""
        for other in set(others) - {host}:
            for hearer, speaker in ((host, other), (other, host)):
                hearer.nft(f"add element ip cuts unheard {{ {speaker.address} }}")
                self._deaf.add((hearer, speaker))

    def heal(self, host, others):
        for pair in [
            pair for pair in self._deaf if host in pair and set(pair) - {host} <= {*others}
        ]:
            hearer, speaker = pair
            hearer.nft(f"delete element ip cuts unheard {{ {speaker.address} }}")
            self._deaf.remove(pair)

    def close(self):
        self.cleanup.close()
