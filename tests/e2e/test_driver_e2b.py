"""The conformance suite: a short pass of E2B's Python SDK. The whole of it is in tests/e2b."""

import pytest

from harness.sdk import VARIANTS, Sdk, client_environment, client_variables
from support import guard


@pytest.mark.smoke
@pytest.mark.usefixtures("sweep")
def test_a_sandbox_from_create_to_kill(server):
    sdk = Sdk(VARIANTS[0])
    with client_environment(client_variables(server)):
        patience = {"timeout": int(guard(600)), "request_timeout": guard(120)}
        parent = sdk.Sandbox.create(allow_internet_access=False, **patience)
        parent.files.write("/dev/shm/word", "parent")
        waiting = parent.commands.run(
            "read -r line; echo $line $(</dev/shm/word)", background=True, stdin=True, timeout=0
        )
        waiting.disconnect()

        assert parent.pause()
        assert not parent.is_running()
        parent = sdk.Sandbox.connect(parent.sandbox_id, **patience)
        (child,) = parent.fork(**patience)
        child.files.write("/dev/shm/word", "child")

        for member, word in [(parent, "parent"), (child, "child")]:
            assert member.files.read("/dev/shm/word") == word
            joined = member.commands.connect(waiting.pid, timeout=guard())
            member.commands.send_stdin(waiting.pid, "hello\n")
            assert joined.wait().stdout == f"hello {word}\n"
            assert member.kill()
            assert not member.is_running()
