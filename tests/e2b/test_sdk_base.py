"""What E2B's clients expect of the template `base`, beyond tests/e2e/test_stock_template.py."""

import subprocess
import sys

import pytest

from harness.sdk import NO_DOMAIN, client_variables
from support import ROOT, guard

pytestmark = pytest.mark.once


@pytest.mark.parametrize(("user", "home"), [(None, "/home/user"), ("root", "/root")])
def test_a_login_shell_starts_silently_at_home_and_may_sudo(box, user, home):
    result = box.commands.run("echo $HOME $PWD $(sudo -n id -u)", user=user)
    assert (result.stdout, result.stderr) == (f"{home} {home} 0\n", "")


def test_the_sdk_s_ready_checks_work(sdk, box):
    checks = [
        sdk.wait_for_port(8123),
        sdk.wait_for_url("http://localhost:8123/"),
        sdk.wait_for_process("python3"),
        sdk.wait_for_file("/tmp/ready"),
    ]
    script = "; ".join(f"{check.get_cmd()} && echo ready || echo no" for check in checks)

    def verdicts():
        result = box.commands.run(script)
        assert result.stderr == ""
        return set(result.stdout.split())

    assert verdicts() == {"no"}
    box.files.write("/tmp/ready", "")
    web = box.commands.run("python3 -um http.server 8123 --bind 127.0.0.1", background=True)
    assert "Serving" in next(iter(web))[0]
    assert verdicts() == {"ready"}
    web.kill()


@pytest.mark.usefixtures("sweep")
def test_the_example(server):
    printed = subprocess.check_output(
        [sys.executable, "-B", ROOT / "examples/e2b_sdk.py"],
        env=NO_DOMAIN | client_variables(server),
        text=True,
        timeout=guard(120),
    )
    assert printed == "the original fails, and the copy passes\n"
