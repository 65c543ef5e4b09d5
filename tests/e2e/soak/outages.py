"""Kills, and which failures of a client they excuse."""

import collections
import threading

from support import guard
from support.jails import dialler_of, jail_of, kill_and_wait


class Outages:
    def __init__(self, server):
        self.server = server
        self.kills = collections.Counter()
        self.network_is_cut = False  # until the caller has seen it mended
        self._up = threading.Event()
        self._up.set()

    def kill_server(self):
        self._up.clear()
        self.kills["server"] += 1
        self.server.kill()

    def start_server(self):
        self.server.start()
        self._up.set()

    def kill_gateway(self, sandbox):
        self._cut_network("gateway", jail_of(self.server, sandbox).gateway)

    def kill_dialler(self):
        self._cut_network("dialler", dialler_of(self.server))

    def _cut_network(self, name, process):
        self.network_is_cut = True
        self.kills[name] += 1
        kill_and_wait(process)

    def attempt(self, action, uses_network=False):
        """Waits for the server. False if the action failed and a kill came in its way."""
        while True:
            assert self._up.wait(guard(180)), "the server did not come back"
            kills = self.kills["server"]
            if self._up.is_set():
                break
        try:
            action()
        except Exception:
            if self.kills["server"] == kills and not (uses_network and self.network_is_cut):
                raise
            return False
        return True
