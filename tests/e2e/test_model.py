"""Random operations, sent side by side, must end as a model of docs/state.md says."""

import contextlib

import pytest

from support import Server
from support.audit import empty_and_audit
from support.contents import SMALL_SERVER
from support.walk import SEED, Walk


@pytest.fixture
def server():
    with contextlib.closing(Server(*SMALL_SERVER, "--overcommit", 4)) as private:
        private.start()
        yield private


def test_concurrent_operations_agree_with_the_model(server):
    Walk(server, SEED, boots=False).run(rounds=4, share_of_kills=0)
    empty_and_audit(server)


@pytest.mark.slow
def test_they_agree_for_long_and_while_the_server_is_killed(server):
    Walk(server, SEED + 1, boots=True).run(rounds=40, share_of_kills=0.6)
    empty_and_audit(server)
