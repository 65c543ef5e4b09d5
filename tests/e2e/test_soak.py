"""
Clients of all kinds side by side for AIRLOCK_SOAK_SECONDS: first with kills, and then without, as a
restart would hide a leak. docs/testing.md says what a round does and what is judged.
"""

import collections
import contextlib
import functools
import itertools
import os
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from soak import chores
from soak.notes import Notes
from soak.outages import Outages
from soak.usage import Meter
from support import output_of, wait_until
from support.audit import audit, delete_all
from support.contents import read_marks, write_marks
from support.jails import Process, dialler_of, jail_of, launcher_of
from support.lab_guest import Guest
from support.model import Model
from support.walk import SEED, Walk

SECONDS = float(os.environ.get("AIRLOCK_SOAK_SECONDS") or 1200)
SHARE_WITH_KILLS = 0.4
# Of the rest. The first only warms up, and a reading ends each.
STRETCHES = 4
CLIENTS = 3
VICTIMS = ("server", "gateway", "server", "dialler", "server", "server")
TICKS = 100
# Unlike a sleep, a read that times out starts no program.
TICKER = f"exec 3<> <(:); for n in {{1..{TICKS}}}; do echo $n; read -t .05 -u 3; done"


class SoakWalk(Walk):
    """Its sandboxes come from the pool, and have a way out and a port."""

    def __init__(self, lab, secret, outages):
        super().__init__(lab.server, SEED, boots=False)
        self.lab, self.secret = lab, secret
        self.bystanders = {lab.shared.id}
        self.kill_server, self.start_server = outages.kill_server, outages.start_server

    def create(self):
        guest = self.lab.create(network_policy=chores.usual_policy(self.secret))
        chores.furnish(guest)
        return guest, write_marks(guest)

    def clear(self):
        self.look_into_all()
        delete_all(self.api, but=self.bystanders)
        self.model = Model()


class Soak:
    def __init__(self, lab):
        self.lab, self.server, self.api = lab, lab.server, lab.api
        self.random = random.Random(SEED)
        self.secret = lab.secret()
        self.outages = Outages(lab.server)
        self.walk = SoakWalk(lab, self.secret, self.outages)
        self.counts = collections.Counter()
        self.pace = 1  # how long the last round's chores took, in seconds
        lab.world.routes |= chores.ROUTES
        # The sandbox that stays, and with it its warden and gateway.
        self.resident = lab.shared
        self.resident.set_policy(chores.usual_policy(self.secret))
        chores.furnish(self.resident)
        self.marks = write_marks(self.resident)
        self.chores = chores.Chores(self.resident, lab.world, self.secret)

    def new_draw(self):
        return random.Random(self.random.random())

    def deal(self):
        """Each chore once, as (action, whether it needs a way out)."""
        cards = [
            (functools.partial(chore, self.new_draw()), chore in self.chores.outbound)
            for chore in self.chores.local + self.chores.outbound
        ]
        cards += [(functools.partial(visit, self.lab), True) for visit in chores.VISITS]
        self.random.shuffle(cards)
        return cards

    def follow_ticks(self, ticker, draw):
        """Hangs up now and then, and is cut off by kills. No line may be lost or doubled."""
        events = []

        def read_some():
            last_id = next((event.id for event in reversed(events) if event.id is not None), None)
            with ticker.attach(last_id) as stream:
                for event in itertools.islice(stream, draw.randint(3, 30)):
                    events.append(event)  # one by one, as the next may not come

        def has_ended():
            self.outages.attempt(read_some)
            return any(event.name == "process_exited" for event in events)

        wait_until(has_ended, "the last tick", 180)
        assert output_of(events).split() == [b"%d" % (tick + 1) for tick in range(TICKS)]

    def meddle(self, ids, draw, is_over):
        """Chores in sandboxes that are being changed. Any may fail, but none with a 500."""
        faults = []
        while not is_over():
            guest = Guest(chores.ImpatientApi(self.api, faults), draw.choice(ids))
            there = chores.Chores(guest, self.lab.world, self.secret)
            with contextlib.suppress(Exception):
                draw.choice(there.local + there.outbound)(draw)
                self.counts["chores in changing sandboxes"] += 1
            time.sleep(0.1)
        assert faults == []

    def disturb(self, victim, delay):
        time.sleep(delay)
        if victim == "gateway":
            self.outages.kill_gateway(self.resident)
        elif victim == "dialler":
            self.outages.kill_dialler()
        self.walk.step(share_of_kills=victim == "server")

    def crowd(self, victim):
        """All that happens side by side."""
        started = time.monotonic()
        ticker = self.resident.command("bash", "-c", TICKER)
        ids = list(self.walk.model.sandboxes)
        with ThreadPoolExecutor(3) as others, ThreadPoolExecutor(CLIENTS) as clients:
            walked = others.submit(self.disturb, victim, self.random.uniform(0, self.pace / 2))
            meddled = others.submit(self.meddle, ids, self.new_draw(), walked.done)
            followed = others.submit(self.follow_ticks, ticker, self.new_draw())
            for done in clients.map(lambda card: self.outages.attempt(*card), self.deal()):
                self.counts["chores" if done else "chores cut off by a kill"] += 1
            self.pace = time.monotonic() - started
            for task in (walked, meddled, followed):
                task.result()

    def await_network(self):
        wait_until(
            lambda: self.outages.attempt(lambda: self.chores.send_a_secret(None), True),
            "the way out to be mended",
        )
        self.outages.network_is_cut = False

    def copy_resident(self):
        """Work for its warden, which a suspend would end."""
        self.resident.pause()
        self.resident.wake()
        (child,) = self.resident.fork()
        assert read_marks(child) == read_marks(self.resident) == self.marks
        child.delete()
        self.marks = write_marks(self.resident)

    def round(self, victim=None):
        self.counts["rounds"] += 1
        print(f"round {self.counts['rounds']}, killing {victim or 'nothing'}")
        self.walk.keep_few()
        self.crowd(victim)
        if self.outages.network_is_cut:
            self.await_network()
        if victim:
            visitors = self.api.items("/v1/sandboxes?label=visitor=yes")
            self.api.delete_sandboxes([item["id"] for item in visitors])
        self.walk.compare()
        self.chores.assert_nothing_lost()
        self.copy_resident()
        assert self.lab.world.faults == []
        self.lab.world.reset()
        self.lab.world.routes |= chores.ROUTES

    def run_until(self, deadline, victims):
        """At least one round."""
        for victim in itertools.cycle(victims):
            self.round(victim)
            if time.monotonic() >= deadline:
                return

    def come_to_rest(self):
        """To the same state each time: the resident under its first policy, and a full pool."""
        self.walk.clear()
        # A gateway's caches go with its policy, so this leaves the same in them each time.
        for host in reversed(chores.SPARE_HOSTS):
            self.chores.allow_spare(host)
        self.chores.send_a_secret(None)
        audit(self.server)

    def lasting_processes(self):
        jail = jail_of(self.server, self.resident)
        return {
            "server": Process(self.server.process.pid),
            "launcher": launcher_of(self.server),
            "dialler": dialler_of(self.server),
            "warden": jail.warden,
            "gateway": jail.gateway,
        }


@pytest.mark.soak
def test_nothing_is_reported_or_lost_and_nothing_grows(lab, capsys):
    server = lab.server
    server.restart(*lab.flags, "--pool", 2, "--overcommit", 4)
    with contextlib.closing(Notes(server)):
        soak, started = Soak(lab), time.monotonic()
        soak.run_until(started + SECONDS * SHARE_WITH_KILLS, VICTIMS)

        meter, rounds = Meter(soak.lasting_processes()), []
        for left in range(STRETCHES, 0, -1):
            now = time.monotonic()
            soak.run_until(now + (started + SECONDS - now) / left, [None])
            soak.come_to_rest()
            meter.read()
            rounds.append(soak.counts["rounds"])
        assert soak.lasting_processes() == meter.processes

        with capsys.disabled():
            print(f"\nseed {SEED}, {time.monotonic() - started:.0f} s: {dict(soak.counts)}")
            print(f"kills: {dict(soak.outages.kills)}; readings after rounds {rounds}")
            print(meter.table())
        database_size = sum(path.stat().st_size for path in server.state.glob("data/airlock.db*"))
        growth = list(meter.growth(rounds[-1] - rounds[0], database_size))
        try:
            assert not growth, "\n".join(growth)
        finally:
            # Only at a clean stop does LeakSanitizer look.
            server.restart(*lab.flags)
    assert re.findall(r"^\S+ error .*", server.log, re.MULTILINE) == []
