"""Numbered beats from guests, which show where each runs without asking the servers."""

import contextlib
import itertools
import selectors
import socket
import threading
from typing import NamedTuple

from .client import Sandbox
from .cluster_network import OUTSIDE_ADDRESS
from .contents import read_marks, write_marks
from .lab_policy import policy
from .waiting import wait_until

PORT = 7000
POLICY = policy(OUTSIDE_ADDRESS)

# Nothing is ever sent back: the read is a pause that starts no process, and sees a reset.
BEATER = f"""
trap '' PIPE
while :; do
    while echo "$NAME $((++count))" >&3; do
        read -r -t 0.2 -u 3
        (($? > 128)) || break
    done 3<>/dev/tcp/{OUTSIDE_ADDRESS}/{PORT}
    sleep 0.2
done
"""


class Beat(NamedTuple):
    worker: object
    number: int


class Recorder:
    """One thread reads every connection, so beats are kept in the order of their arrival."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.beats = {}
        with cluster.switch.network.entered():
            self.listener = socket.create_server((OUTSIDE_ADDRESS, PORT))
        self.selector = selectors.DefaultSelector()
        self.selector.register(self.listener, selectors.EVENT_READ)
        self.thread = threading.Thread(target=self._record, daemon=True)
        self.thread.start()

    def _record(self):
        while True:
            for key, _ in self.selector.select():
                if key.fileobj is not self.listener:
                    self._read(key.fileobj, *key.data)
                    continue
                try:
                    connection, (address, _) = self.listener.accept()
                except OSError:
                    return
                (worker,) = (w for w in self.cluster.workers if w.host.outside_address == address)
                self.selector.register(connection, selectors.EVENT_READ, (worker, bytearray()))

    def _read(self, connection, worker, pending):
        data = b""
        with contextlib.suppress(ConnectionError):
            data = connection.recv(4096)
        if not data:
            self.selector.unregister(connection)
            connection.close()
        *lines, pending[:] = (pending + data).split(b"\n")
        for line in lines:
            name, number = line.decode().split()
            self.beats[name].append(Beat(worker, int(number)))

    def start(self, sandbox):
        """The sandbox needs POLICY."""
        self.beats[sandbox.id] = []
        variables = {"BEATER": BEATER, "NAME": sandbox.id}
        sandbox.sh('bash -c "$BEATER" >/dev/null 2>&1 &', env=variables)
        return Pulse(self.beats[sandbox.id])

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.thread.join()
        for key in self.selector.get_map().values():
            key.fileobj.close()
        self.selector.close()


class Pulse:
    """One sandbox's beats, from all its copies."""

    def __init__(self, beats):
        self.beats = beats

    def await_on(self, worker, count=2):
        """Waits for so many new beats from there."""
        seen = len(self.beats)

        def heard():
            return sum(beat.worker is worker for beat in self.beats[seen:]) >= count

        wait_until(heard, f"beats from {worker.name}")

    def assert_ran_on(self, *workers, rewinds=0):
        """
        In this order, and never on two at once, whose beats would mingle. Its count went back at
        most `rewinds` times, each on a move: otherwise no moment of its life was lived twice. A
        rewind over less than a beat does not show.
        """
        beats = list(self.beats)
        stays = [worker.name for worker, _ in itertools.groupby(beat.worker for beat in beats)]
        assert stays == [worker.name for worker in workers]
        repeats = [pair for pair in itertools.pairwise(beats) if pair[1].number <= pair[0].number]
        assert len(repeats) <= rewinds
        assert all(first.worker is not then.worker for first, then in repeats)


class Watched(Sandbox):
    """A sandbox that beats, with marks in a process and on its disk."""

    def __init__(self, recorder, sandbox):
        super().__init__(sandbox.api, sandbox.id)
        self.cluster = recorder.cluster
        self.pulse = recorder.start(self)
        self.mark()

    def mark(self):
        self.marks = write_marks(self)
        return self.marks

    def await_state(self, state):
        wait_until(lambda: self.state == state, f"{self.id} to be {state}")

    def assert_alive_on(self, worker, marks=None):
        """Its processes run there, and hold these marks, or else the last."""
        assert (self.state, self.cluster.worker_of(self)) == ("running", worker)
        assert read_marks(self) == (marks or self.marks)
        self.pulse.await_on(worker)
