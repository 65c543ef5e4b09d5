"""The conformance suite, continued: a guest's port is reached over the agent's link."""

import os

from support.ports import Site, change_port, start_server


def test_a_server_on_the_guests_loopback_is_reached(new_sandbox):
    sandbox = new_sandbox()
    start_server(sandbox)
    change_port(sandbox, "open", visibility="public")
    data = os.urandom(100000)
    assert Site(sandbox).request("POST", "/echo", data).body == data
