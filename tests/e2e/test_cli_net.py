"""`net`, `secret` and the network options. Guests only try hosts that are refused."""

import contextlib
import json
import os
import pty
import signal
import termios

import pytest
from test_cli import Cli, finish

from support import new_key
from support.policies import SECRETS, allowing, secret_body

CURL = ("curl", "--silent", "--fail")


@pytest.fixture
def cli(server):
    return Cli(server.state)


def policy_of(cli, sandbox_id):
    return json.loads(cli.text("net", "show", "--json", sandbox_id))


def rows(table):
    return [" ".join(line.split()) for line in table.splitlines()]


def test_a_policy_is_built_up_shown_saved_and_put_back(cli, new_sandbox, tmp_path):
    sandbox = new_sandbox().id
    cli.text("net", "allow", sandbox, "https://A.test/v1/,*.b.test.", "192.0.2.9/24")
    warning = cli.complaint("net", "deny", sandbox, "x.b.test", "[2001:db8::1]:22", status=0)
    assert "can still be reached at an allowed address" in warning
    assert rows(cli.text("net", "show", sandbox)) == [
        "default deny",
        "intercept on",
        "deny x.b.test",
        "deny [2001:db8::1]:22",
        "allow a.test:443/v1",
        "allow *.b.test",
        "allow 192.0.2.0/24",
    ]
    assert "still be refused" in cli.complaint("net", "allow", sandbox, "x.b.test:443", status=1)

    saved = policy_of(cli, sandbox)
    file = tmp_path / "policy.json"
    file.write_text(json.dumps(saved, indent=2), encoding="utf-16", newline="\r\n")
    cli.text("net", "deny", sandbox, "*")
    assert policy_of(cli, sandbox)["egress"]["allow"] == []
    cli.text("net", "set", sandbox, "--policy", file)
    assert policy_of(cli, sandbox) == saved
    assert "either" in cli.complaint("net", "set", sandbox, status=2)
    cli.text("net", "set", sandbox, "--default")
    assert policy_of(cli, sandbox) == allowing()


def test_rules_added_at_once_all_hold_and_interception_stays_off(cli, sweep):
    sandbox = cli.text("create", "--no-intercept").strip()
    hosts = [f"host{number}.test" for number in range(8)]
    with contextlib.ExitStack() as stack:
        for process in [stack.enter_context(cli.start("net", "allow", sandbox, h)) for h in hosts]:
            finish(process, 0)
    policy = policy_of(cli, sandbox)
    policy["egress"]["allow"].sort(key=lambda rule: rule["domain"])
    assert policy == allowing(*hosts)
    assert "--intercept" in cli.complaint("net", "allow", sandbox, "a.test/v1", status=1)


def test_the_log_is_followed_and_its_suggestion_can_be_fed_back(cli, new_sandbox):
    sandbox = new_sandbox()
    with cli.start("net", "log", "-f", "--json", sandbox.id) as follower:
        sandbox.exec(*CURL, "http://wanted.test/a")
        assert json.loads(follower.stdout.readline())["host"] == "wanted.test"
        assert "deny http GET wanted.test:80/a (default deny" in " ".join(
            rows(cli.text("net", "log", sandbox.id))
        )
        out, err = cli.run("net", "suggest", sandbox.id)
        assert json.loads(out) == allowing()
        assert b"refused wanted.test:80" in err

        wider = cli.text("net", "suggest", "--include-refused", sandbox.id)
        sandbox.pause()
        cli.text("net", "set", sandbox.id, "-", data=wider.encode())
        allowed = sandbox.get()["network_policy"]["egress"]["allow"]
        assert allowed == [{"domain": "wanted.test", "ports": [80]}]
        sandbox.delete()
        assert finish(follower, 0)[1] == b""


def test_a_failed_run_says_what_was_refused_and_how_to_allow_it(cli):
    script = "curl -sf http://denied.test; curl -sf https://wanted.test"
    said = cli.complaint("run", "--deny", "denied.test", "sh", "-c", script, status=22)
    assert "refused denied.test:80 (deny domain denied.test" in said
    assert said.endswith("add: --allow wanted.test:443\n")
    assert cli.text("run", "sh", "-c", f"{script}; true") == ""


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--allow", "a.test:http"], "a port is a number"),
        (["--allow", ""], "empty"),
        (["--secret", "KEY"], "NAME@HOST"),
        (["--secret", "KEY@a.test", "--no-intercept"], "interception"),
        (["--secret", "ABSENT@a.test"], "no secret with the name or id 'ABSENT'"),
        (["--profile", "absent"], "no egress profile named 'absent'"),
        (["--policy", "/absent.json"], "/absent.json"),
    ],
)
def test_wrong_options_name_their_cause(cli, options, cause):
    assert cause in cli.complaint("run", *options, "true", status=125)


def test_a_secret_is_set_used_rotated_and_removed(cli, sweep):
    name, value = f"KEY_{new_key()[:8]}", new_key()
    set_secret = ("secret", "set", name)
    data = f"\ufeff{value}\r\n".encode()
    assert cli.text(*set_secret, "--host", "https://Git.test/", data=data) == f"{name}\n"
    assert any(row.startswith(f"{name} git.test ") for row in rows(cli.text("secret", "ls")))
    assert "bound to git.test" in cli.complaint("create", "--secret", f"{name}@b.test", status=1)

    sandbox = cli.text("create", "--secret", f"{name}@git.test/team/repo").strip()
    assert cli.text("exec", sandbox, "printenv", name) == "airlock-placeholder\n"
    assert rows(cli.text("net", "show", sandbox))[2:] == [
        "allow git.test",
        f"secret git.test:443/team/repo.git gets {name} in Authorization",
        f"secret git.test:443/team/repo gets {name} in Authorization",
    ]
    rotated = json.loads(cli.text(*set_secret, "--json", data=b"second-value"))
    assert (rotated["version"], rotated["hosts"]) == (2, ["git.test"])
    assert "line break" in cli.complaint(*set_secret, data=b"one\ntwo\n", status=1)
    assert "empty" in cli.complaint(*set_secret, status=1)
    assert value not in cli.complaint(*set_secret, value, status=2)
    assert "in use" in cli.complaint("secret", "rm", name, status=1)
    cli.text("rm", sandbox)
    assert cli.text("secret", "rm", "-f", name, name) == f"{name}\n"


@pytest.mark.parametrize("interrupted", [False, True])
def test_the_prompt_hides_the_value_and_gives_the_terminal_back(api, cli, interrupted):
    name = f"KEY_{new_key()[:8]}"
    api.post(SECRETS, secret_body(name=name)).expect(201)
    keyboard, terminal = pty.openpty()
    try:
        with cli.start("secret", "set", name, stdin=terminal) as process:
            assert process.stderr.read(5) == b"Value"
            assert not termios.tcgetattr(terminal)[3] & termios.ECHO
            if interrupted:
                process.send_signal(signal.SIGINT)
            else:
                os.write(keyboard, b"typed-value\n")
            finish(process, 130 if interrupted else 0)
        assert termios.tcgetattr(terminal)[3] & termios.ECHO
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert api.get(f"{SECRETS}/{name}").expect(200)["version"] == (1 if interrupted else 2)
