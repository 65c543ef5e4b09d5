"""E2B's secrets: their routes, and their way into requests and nowhere else."""

import http.client
import secrets
import subprocess
from urllib.parse import urlsplit

import pytest

from harness.outbound import ALL_TRAFFIC, guest_of, new_name, start, transform
from support.lab_http import Reply

pytestmark = [pytest.mark.newest, pytest.mark.slow_repeats]

API, BELOW, CDN = "https://api.test/", "https://a.api.test/", "https://cdn.test/"


def test_a_secret_from_its_creation_to_its_end(lab_sdk):
    store, name = lab_sdk.Secret, new_name()
    made = store.create(name.upper(), "hunter2", {"team": "a b"})
    assert (made.name, made.version, made.metadata) == (name, 1, {"team": "a b"})
    assert made.secret_id.startswith("sec_")
    assert store.fill(made) == store.fill(name) == made.placeholder
    for reference in (made.secret_id, name, name.upper()):
        assert store.get_info(reference).secret_id == made.secret_id
    assert store.get_info(name, include_placeholder=False).placeholder is None

    second = store.update(name, "hunter3")
    assert (second.version, second.metadata) == (2, {"team": "a b"})
    assert second.created_at == made.created_at <= second.updated_at
    assert store.fill(second) == made.placeholder
    store.update(made.secret_id, "hunter4", {})
    assert (store.get_info(name).version, store.get_info(name).metadata) == (3, {})

    assert store.exists(name) and store.destroy(name)
    assert not store.exists(name) and not store.destroy(made.secret_id)
    with pytest.raises(lab_sdk.SecretNotFoundException):
        store.update(name, "hunter5")
    assert store.create(name, "hunter6").version == 1


def test_the_list_has_pages_and_native_secrets_too(lab_sdk, lab):
    names = [lab_sdk.Secret.create(new_name(), "hunter2").name for _ in range(3)]
    names.append(lab.secret().name)
    paginator, pages = lab_sdk.Secret.list(limit=2), []
    while paginator.has_next:
        pages.append([info.name for info in paginator.next_items()])
    assert {len(page) for page in pages[:-1]} == {2}
    assert [name for page in pages for name in page][-4:] == names


def test_refusals_name_the_cause_and_not_the_value(lab_sdk, lab):
    taken = lab_sdk.Secret.create(new_name(), "hunter2").name
    for options, words in (
        ({"name": taken.upper()}, "409.*already a secret"),
        ({"name": lab.secret().name}, "409.*already a secret"),
        ({"name": "sec_mine"}, "400.*must not start with sec_"),
        ({"name": "a b"}, "400.*a secret's name has"),
        ({"value": ""}, "400.*1 to 8192 bytes"),
        ({"value": "hunter2\r\nX-Other: 1"}, "400.*line break"),
        ({"metadata": {"a": "b" * 1025}}, "400.*metadata takes"),
        ({"randomized_placeholder": True}, "501.*not supported"),
    ):
        with pytest.raises(lab_sdk.SecretException, match=words) as refusal:
            lab_sdk.Secret.create(**{"name": new_name(), "value": "hunter2"} | options)
        assert "hunter2" not in str(refusal.value)
    with pytest.raises(lab_sdk.SecretException, match="metadata takes"):
        lab_sdk.Secret.update(taken, "hunter3", {str(key): "" for key in range(33)})
    assert lab_sdk.Secret.get_info(taken).version == 1


def test_broken_json_is_not_quoted(lab):
    connection = http.client.HTTPConnection(urlsplit(lab.server.env["E2B_API_URL"]).netloc)
    headers = {"X-API-Key": lab.server.env["E2B_API_KEY"], "Content-Type": "application/json"}
    connection.request("POST", "/secrets", '{"name": "a", "value": hunter}', headers)
    with connection.getresponse() as reply:
        assert reply.status == 400 and b"hunter" not in reply.read()
    connection.close()


def test_references_are_filled_in_outside_the_guest(lab_sdk, lab, world):
    name, native = new_name().upper(), lab.secret(hosts=["*.test"])
    lab_sdk.Secret.create(name, "first-value")
    mine, theirs = lab_sdk.Secret.fill(name), lab_sdk.Secret.fill(native.name)
    rules = {"api.test": transform({"X-Both": f"a={mine}; b={theirs}{mine}"})}
    box, guest = start(lab_sdk, lab, network={"rules": rules})
    world.routes["/"] = lambda request: Reply(request.header("x-both").encode())
    assert guest.curl(API).text == f"a={'*' * 11}; b={'*' * (len(native.value) + 11)}"

    lab_sdk.Secret.update(name, "second-value")
    assert box.commands.run(f"curl -sSf {API}").stdout.startswith(f"a={'*' * 12}; b=*")
    assert [request.header("x-both") for request in world.requests] == [
        f"a={value}; b={native.value}{value}" for value in ("first-value", "second-value")
    ]

    with pytest.raises(lab_sdk.SandboxException, match="bound to"):
        box.update_network({"rules": {"*.example.com": transform({"X-Key": theirs})}})
    with pytest.raises(lab_sdk.SecretException, match=r"409.*in use"):
        lab_sdk.Secret.destroy(name)
    box.update_network({})
    assert lab_sdk.Secret.destroy(name)


def files_with(server, since, *texts):
    """Records, logs, and guests' disks and saved memory."""
    grep = ("grep", "-lF", "-e", "\n".join(texts))
    newer = ("-type", "f", "-newer", since, "-exec", *grep, "{}", "+")
    found = subprocess.run(
        ["find", server.state, *newer], check=False, capture_output=True, text=True
    )
    return found.stdout.splitlines()


def test_rules_outlast_a_pause_and_a_fork_and_no_file_holds_a_value(lab_sdk, lab, world, tmp_path):
    (began := tmp_path / "began").touch()
    value, literal, variable = (secrets.token_hex(12) for _ in range(3))
    stored = lab_sdk.Secret.create(new_name(), value)
    rules = {"api.test": transform({"X-Key": literal, "X-Stored": stored.placeholder})}
    network = {"rules": rules, "allow_out": lambda ctx: list(ctx.rules), "deny_out": [ALL_TRAFFIC]}
    box, guest = start(lab_sdk, lab, network=network, envs={"CONTROL": variable})
    world.routes["/"] = lambda request: Reply(repr(request.headers).encode())
    guest.sh(f"(env; curl -sSf {API}) >/var/tmp/seen && sync")
    box.pause()

    control = files_with(lab.server, began, variable)
    assert any(".db" in file for file in control)
    assert any(".db" not in file for file in control), "a guest's own files were not searched"
    assert files_with(lab.server, began, value, literal) == []
    assert value not in lab.server.log and literal not in lab.server.log

    box.update_network(network | {"allow_out": ["api.test", "a.api.test"]})
    assert box.get_info().state == "paused"
    box.connect()
    assert guest.reaches(API, BELOW, CDN) == [API, BELOW]
    (child,) = box.fork()
    box.kill()
    assert guest_of(lab, child).reaches(API, CDN) == [API]
    assert child.get_info().network["rules"] == rules
    sent = [(r.header("x-key"), r.header("x-stored")) for r in world.requests_to("api.test")]
    assert sent == [(literal, value)] * 3

    with pytest.raises(lab_sdk.SecretException, match="in use"):
        lab_sdk.Secret.destroy(stored.name)
    child.kill()
    assert lab_sdk.Secret.destroy(stored.name)
