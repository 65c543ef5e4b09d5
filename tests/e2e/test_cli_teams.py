"""`login`, `logout`, `whoami`, `org`, `key` and `audit`."""

import json
import os
import pty
import stat

import pytest
from test_cli import Cli, finish

from support.teams import PASSWORD, organisations, unique


@pytest.fixture
def org(api):
    with organisations(api) as make:
        yield make()


@pytest.fixture
def owner(server):
    return Cli(server.state)


@pytest.fixture
def person(server, tmp_path):
    """Somebody with a config folder of their own, and no variable that names a server."""
    cli = Cli(server.state)
    del cli.env["AIRLOCK_STATE"]
    cli.env["XDG_CONFIG_HOME"] = str(tmp_path / "config")
    cli.login_file = tmp_path / "config" / "airlock" / "login.json"
    return cli


def test_from_a_login_to_a_revoked_key(api, owner, person, org):
    email, typed = f"{unique('ada')}@example.test", f"\ufeff{PASSWORD}\r\n".encode()
    add = ("org", "users", "add", "--org", org.name, email)
    assert "--password-stdin" in owner.complaint(*add, status=1)
    owner.text(*add, "--role", "Admin", "--password-stdin", data=typed)
    person.run("login", f"{api.url}/", "-u", email.upper(), "--password-stdin", data=typed)
    assert stat.S_IMODE(person.login_file.stat().st_mode) == 0o600
    assert person.text("whoami") == f"{email}, administrator of {org.name} at {api.url}\n"
    assert person.text("org", "ls", "-q") == f"{org.id}\n"
    assert "operator" in person.complaint("org", "create", "mine", status=1)

    token = person.text("key", "create", "c i", "--role", "read-only", "--expires", "1d").strip()
    as_key = {"AIRLOCK_URL": api.url, "AIRLOCK_TOKEN": token}
    assert person.text("whoami", env=as_key).startswith("the key c i, read_only")
    assert f"...{token[-4:]}" in person.text("key", "ls")
    key_id = person.text("key", "revoke", "c i").strip()
    assert "refused the token" in person.complaint("ls", env=as_key, status=1)
    entries = json.loads(person.text("audit", "--target", key_id, "--since", "1h", "--json"))
    assert [entry["action"].split()[0] for entry in entries] == ["DELETE", "POST"]
    assert "/orgs" in person.text("audit", "--outcome", "denied")

    saved = json.loads(person.login_file.read_text())["token"]
    person.run("logout")
    assert not person.login_file.exists()
    api.get("/auth/v1/me", token=saved).expect(401)


@pytest.mark.slow
def test_a_local_login_on_a_terminal_and_a_change_of_password(server, owner, person, org):
    email = org.user("member")["email"]
    ours, theirs = pty.openpty()
    try:
        with person.start("login", "--state", server.state, stdin=theirs) as process:
            for prompt, answer in [(b"E-mail: ", email), (b"Password: ", PASSWORD)]:
                assert process.stderr.read(len(prompt)) == prompt
                os.write(ours, f"{answer}\n".encode())
            finish(process, 0)
        assert os.read(ours, 4096).split() == [email.encode()]
    finally:
        os.close(ours)
        os.close(theirs)
    assert person.text("whoami").startswith(f"{email}, member")
    assert person.text("whoami", "--state", server.state).startswith("the host's owner")

    both = f"{PASSWORD}\nanother password\n".encode()
    person.run("org", "users", "password", "--password-stdin", data=both)
    assert "airlock login" in person.complaint("ls", status=1)
    again = ("login", "--email", email, "--password-stdin")
    assert "is wrong" in person.complaint(*again, data=PASSWORD.encode(), status=1)
    person.run(*again, data=b"another password")
    owner.text("org", "users", "role", "--org", org.id, email, "read-only")
    assert "read_only" in owner.text("org", "users", "ls", "--org", org.id)
    assert "still has users" in owner.complaint("org", "rm", org.name, status=1)
    owner.text("org", "users", "rm", "--org", org.id, email)
    person.run("logout")


def test_organisations_come_and_go(owner):
    name = unique("team")
    org_id = owner.text("org", "create", name.upper()).strip()
    owner.text("org", "rate", name, "50")
    assert [org_id, name, "50/s"] in [
        row.split()[:3] for row in owner.text("org", "ls").split("\n")
    ]
    assert "nothing is called" in owner.complaint("org", "rm", "..", status=1)
    assert owner.text("org", "rm", name) == f"{name}\n"
