"""One-time login links, and `airlock console`. None of it needs a VM."""

import contextlib
import html
import re
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from test_cli import Cli

from support import wait_until
from support.teams import acting_as, log_in, organisations

pytestmark = pytest.mark.core

LINKS, ME, SESSION = "/auth/v1/login-links", "/auth/v1/me", "/auth/v1/session"
KEPT_OF_EACH = 20


@pytest.fixture
def org(api):
    with organisations(api) as make:
        yield make()


def new_code(maker):
    return maker.post(LINKS).expect(201)["code"]


def trade(api, code):
    return api.post("/auth/v1/sessions", {"code": code}, token=None)


def by_link(maker):
    return acting_as(maker, trade(maker, new_code(maker)).expect(200)["token"])


def time_left(answer):
    return datetime.fromisoformat(answer["expires_at"]) - datetime.now(UTC)


def test_a_code_gives_one_login_as_its_maker(org):
    user = org.user("read_only")
    maker = log_in(org.admin, user["email"])
    link = maker.post(LINKS).expect(201)
    assert timedelta() < time_left(link) <= timedelta(minutes=2)
    assert maker.get(ME, token=link["code"]).status == 401

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: trade(maker, link["code"]), range(8)))
    assert sorted(answer.status for answer in answers) == [200] + [401] * 7
    (login,) = [answer.json for answer in answers if answer.status == 200]
    assert (login["user"], login["org"]["id"]) == (user, org.id)
    assert timedelta(hours=11) < time_left(login) <= timedelta(hours=12)
    assert trade(maker, login["token"]).status == trade(maker, maker.token).status == 401

    linked = acting_as(maker, login["token"])
    assert linked.get(ME).json == maker.get(ME).json | {"expires_at": login["expires_at"]}
    linked.get(f"{org.path}/audit").expect_error(403, "forbidden")
    org.admin.request("PATCH", f"{org.path}/users/{user['id']}", {"role": "member"}).expect(200)
    key = org.key("member", by=linked)
    assert key["created_by"] == user["email"]
    assert linked.delete(SESSION).status == 204
    assert (linked.get(ME).status, maker.get(ME).status) == (401, 200)

    entries = org.audit(f"actor={link['id']}&outcome=succeeded")
    assert [entry["action"].split("/")[-1] for entry in entries] == [
        "session",
        "api-keys",
        "sessions",
    ]
    assert {entry["actor"]["name"] for entry in entries} == {user["email"]}
    assert org.audit(f"target={link['id']}&action=login-links")[0]["actor"]["id"] == user["id"]


def test_it_ends_with_its_maker(org):
    def user(end):
        made = org.user("member")
        return log_in(org.admin, made["email"]), lambda: end(f"{org.path}/users/{made['id']}")

    key, leaver = org.key("member"), log_in(org.admin, org.user("member")["email"])
    for maker, end in [
        (leaver, lambda: leaver.delete(SESSION)),
        (
            acting_as(leaver, key["token"]),
            lambda: org.admin.delete(f"{org.path}/api-keys/{key['id']}"),
        ),
        user(org.admin.delete),
        user(lambda path: org.admin.request("PATCH", path, {"password": "another one"})),
    ]:
        linked, unused = by_link(maker), new_code(maker)
        linked.get(ME).expect(200)
        assert end().status < 300
        assert (linked.get(ME).status, trade(maker, unused).status) == (401, 401)

    brief = org.client("member", expires_in="1h")
    assert by_link(brief).get(ME).json["expires_at"] == brief.get(ME).json["expires_at"]


def test_it_is_no_way_around_the_rules_for_keys(org):
    member = by_link(org.client("member"))
    member.post(f"{org.path}/api-keys", {"name": "heir"}).expect_error(403, "forbidden")
    assert "another link" in member.post(LINKS).expect_error(403, "forbidden")["message"]

    trusted = org.client("administrator", trusted=True)
    acting = {
        "X-Space-Federated-Org-Id": org.id,
        "X-Space-Federated-User-Id": org.user("read_only")["id"],
    }
    trusted.get(ME, headers=acting).expect(200)
    trusted.post(LINKS, headers=acting).expect_error(403, "forbidden")
    by_link(trusted).get(ME, headers=acting).expect_error(403, "forbidden")
    heir = by_link(org.operator).post(f"{org.path}/api-keys", {"name": "heir", "trusted": True})
    assert "trusted key" in heir.expect_error(403, "forbidden")["message"]


def test_a_token_keeps_only_its_newest_codes_and_logins(org):
    maker = org.client("read_only")
    logins = [by_link(maker) for _ in range(KEPT_OF_EACH + 1)]
    codes = [new_code(maker) for _ in range(KEPT_OF_EACH + 1)]
    expected = [200] * KEPT_OF_EACH + [401]
    assert sorted(login.get(ME).status for login in logins) == expected
    assert sorted(trade(maker, code).status for code in codes) == expected


@pytest.mark.one_machine
def test_expiry_and_guessing(new_server):
    server = new_server("--pool", 0)
    api = server.api
    code, linked = new_code(api), by_link(api)
    assert linked.get(ME).json["role"] == "operator"
    with contextlib.closing(sqlite3.connect(server.state / "data" / "airlock.db")) as database:
        stored = "".join(database.iterdump())
        assert code not in stored
        assert linked.token not in stored
        # Links cost nothing to make, so they must not push logins by password out of the log.
        shelves = database.execute("SELECT DISTINCT shelf FROM audit WHERE target LIKE '%link_%'")
        assert shelves.fetchall() == [("requests",)]
        database.executescript("UPDATE passes SET expires_at = expires_at - 12 * 3600000")
    assert (trade(api, code).status, linked.get(ME).status) == (401, 401)

    answers = []
    while not answers or answers[-1].status == 401:
        assert len(answers) < 1000
        answers.append(trade(api, "0" * 40))
    assert len(answers) >= 60
    answers[-1].expect_error(429, "rate_limited")


@pytest.mark.one_machine
def test_the_command_prints_a_link_and_keeps_it_off_command_lines(server, org, tmp_path):
    api, opened = server.api, tmp_path / "opened"
    opener = tmp_path / "xdg-open"
    opener.write_text(f'#!/bin/sh\necho "$@" >{opened}.new && mv {opened}.new {opened}\n')
    opener.chmod(0o755)
    cli = Cli(server.state)
    cli.env |= {"PATH": f"{tmp_path}:{cli.env['PATH']}", "XDG_RUNTIME_DIR": str(tmp_path)}
    cli.env |= {"DISPLAY": ":9", "WAYLAND_DISPLAY": "", "SUDO_USER": ""}

    def run(*arguments, **env):
        out, err = cli.run("console", *arguments, env=env)
        link, code = re.fullmatch(rf"({api.url}/console/#login=(\w+))\n", out.decode()).groups()
        return link, trade(api, code).expect(200)["org"]["name"], err.decode()

    ports = [url.rpartition(":")[2] for url in (api.url, api.data_url)]
    tunnel = " ".join(f"-L 127.0.0.1:{port}:127.0.0.1:{port}" for port in ports)
    assert tunnel in run("--no-open")[2]
    _, name, advice = run(DISPLAY="", AIRLOCK_URL=api.url, AIRLOCK_TOKEN=org.admin.token)
    assert (name, tunnel in advice) == (org.name, True)
    assert "as root" in run(SUDO_USER="ada")[2]
    assert not list(tmp_path.glob("*.html"))

    link, name, _ = run()
    wait_until(opened.exists, "the browser to be started")
    (detour,) = tmp_path.glob("*.html")
    assert (name, opened.read_text()) == ("default", f"{detour}\n")
    assert stat.S_IMODE(detour.stat().st_mode) == 0o600
    assert f'url={link}"' in html.unescape(detour.read_text())
