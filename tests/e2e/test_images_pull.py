"""Templates from real registries, and from a mock that misbehaves."""

import contextlib
import json
import os
import random
import re
import signal
import uuid

import pytest

from support import wait_until
from support.images import Layer, busybox_layer, release_of, start_import
from support.jails import Process, launcher_of
from support.lab_http import Crash, Reply
from support.registry import (
    BASIC,
    BASIC_HEADER,
    BEARER,
    LOGIN,
    PASSWORD,
    PLAIN,
    TOKEN_HOST,
    Registries,
)

WRONG_LOGIN = LOGIN | {"password": "not the password"}


@pytest.fixture(scope="module")
def shared_registries():
    with contextlib.ExitStack() as cleanup:
        yield Registries(cleanup)


@pytest.fixture
def lab(shared_registries):
    with shared_registries.network.entered():
        shared_registries.reset()
        yield shared_registries
        assert shared_registries.world.faults == []


@pytest.fixture(scope="module")
def image(shared_registries):
    layout = shared_registries.layout
    made = layout.image("app", busybox_layer(), env=["FROM=registry"])
    with shared_registries.network.entered():
        shared_registries.push(made, "private/app:latest")
    return made


@pytest.fixture(scope="module")
def rootfs(shared_registries, image):
    with shared_registries.network.entered():
        return start_import(shared_registries.server, "imported", image.archive()).succeed()


class Mock:
    """An image whose one layer the server cannot have yet. All of them unpack to the same tree."""

    def __init__(self, lab):
        self.routes, self.world = lab.world.routes, lab.world
        layer = Layer().file("note", random.randbytes(200_000)).file("note", "pulled")
        self.image = lab.layout.image(uuid.uuid4().hex, layer)
        self.manifest, self.config, self.layer = self.paths = lab.mock(self.image)
        self.data = self.routes[self.layer].body
        self.name = f"api.test/{self.image.tag}"

    def script(self, path, *replies):
        """Each is a Reply or a function, and the last is repeated."""
        left = list(replies)

        def route(request):
            reply = left.pop(0) if len(left) > 1 else left[0]
            return reply if isinstance(reply, Reply) else reply(request)

        self.routes[path] = route

    def requests(self, path):
        return [request for request in self.world.requests if request.path == path]

    def demand(self, challenge, accept):
        """Refuses every request whose Authorization `accept` does not like."""
        refusal = Reply(status=401, headers={"www-authenticate": challenge})
        for path in self.paths:
            self.routes[path] = lambda request, inner=self.routes[path]: (
                inner if accept(request.header("authorization")) else refusal
            )


@pytest.fixture
def mock(lab):
    return Mock(lab)


def redirect(url):
    return Reply(b"moved", 307, {"location": url})


def cut_off(data, size):
    def pieces():
        yield data[:size]
        raise Crash

    return Reply(pieces(), headers={"content-length": str(len(data))})


def imager_of(server):
    for child in launcher_of(server).children:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if child.status["Name"] == "airlock-imager" and child.alive:
                return child
    return None


def pull_afresh(lab, reference, login):
    """The template's filesystem, and the short digest of the layer that was downloaded for it."""
    lab.server.api.post("/v1/templates:prune", {"cache": True}).expect(200)
    build = lab.pull(reference, login)
    return build.succeed(), re.search(r"pulling layer 1 of 1 \((\w+)", build.log)[1]


@pytest.mark.smoke
def test_a_pulled_image_is_the_imported_one(lab, image, rootfs):
    pulled, layer = pull_afresh(lab, f"{BEARER}/private/app", LOGIN)
    assert pulled == rootfs
    assert layer in image.manifest["layers"][0]["digest"]
    assert release_of(lab.server, "pulled")["config"]["env"] == {"FROM": "registry"}


def test_each_kind_of_registry_and_manifest_gives_the_same_template(lab, image, rootfs):
    arm = lab.layout.image("arm", Layer().file("note"), architecture="arm64")
    both = lab.layout.multi_platform("both", {"linux/arm64": arm, "linux/amd64": image})
    lab.push(both, "public/app:index")
    lab.push(both, "public/app:list", "--format", "v2s2")
    for reference, login in [
        (f"{BEARER}/public/app:list", None),
        (f"{BASIC}/public/app:index", LOGIN),
        (f"{BASIC}/public/app@{both.descriptor['digest']}", LOGIN),
    ]:
        assert pull_afresh(lab, reference, login)[0] == rootfs, reference


def test_zstd_layers_come_from_a_plain_registry(lab, image, rootfs):
    packed = image.with_zstd()
    lab.push(packed, "public/zstd:latest", "--preserve-digests")
    pulled, layer = pull_afresh(lab, f"{PLAIN}/public/zstd", None)
    assert pulled == rootfs
    assert layer in packed.manifest["layers"][0]["digest"]


@pytest.mark.parametrize(
    ("reference", "login", "words"),
    [
        (f"{BASIC}/private/app", None, "needs a login"),
        (f"{BEARER}/private/app", None, "needs a login"),
        (f"{BASIC}/private/app", WRONG_LOGIN, "the login is wrong"),
        (f"{BEARER}/private/app", WRONG_LOGIN, "the login is wrong"),
        (f"{BEARER}/private/app:absent", LOGIN, "not found"),
        ("unsigned.test/app", None, "serve --upstream-ca"),
        ("misnamed.test/app", None, "certificate is not trusted"),
        ("expired.test/app", None, "certificate has expired"),
        ("cdn.test:5000/app", None, "serve --insecure-registry cdn.test:5000"),
        ("intranet.test/app", None, "--allow-private"),
        ("nowhere.test/app", None, "nowhere.test"),
    ],
)
def test_an_error_says_what_to_do(lab, rootfs, reference, login, words):
    build = lab.pull(reference, login)
    error = build.fail()
    assert words in error
    assert not login or login["password"] not in error + build.log + lab.server.log


def test_a_login_that_has_pulled_an_image_does_not_open_it_to_others(lab, rootfs):
    lab.pull(f"{BASIC}/private/app", LOGIN).succeed()
    assert "needs a login" in lab.pull(f"{BASIC}/private/app").fail()


def test_a_redirect_to_another_origin_carries_no_login(lab, mock):
    mock.routes["/stored"] = mock.routes[mock.layer]
    mock.routes[mock.layer] = redirect("/nearby")
    mock.routes["/nearby"] = redirect("https://api.test:8443/other-port")
    mock.routes["/by-address"] = redirect("https://cdn.test/stored?signature=a%2Fb")
    mock.routes["/other-port"] = redirect("https://203.0.113.10/by-address")
    mock.demand("Basic", lambda header: header == BASIC_HEADER)
    lab.pull(mock.name, LOGIN).succeed()
    hops = [mock.requests(path)[0] for path in ("/nearby", "/other-port", "/by-address", "/stored")]
    assert [hop.header("authorization") for hop in hops] == [BASIC_HEADER, None, None, None]
    assert (hops[-1].host, hops[-1].target) == ("cdn.test", "/stored?signature=a%2Fb")


def challenge(realm):
    return Reply(status=401, headers={"www-authenticate": f'Bearer realm="{realm}"'})


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (redirect("http://xapi.test/"), "from HTTPS to plain HTTP"),
        (redirect("https://intranet.test/"), "blocked address"),
        (redirect("https://10.77.0.10/"), "blocked address"),
        (redirect("ftp://xapi.test/"), "neither HTTP nor HTTPS"),
        (redirect("latest"), "more than 8 times"),
        (redirect("https://cdn.test/asks"), "to cdn.test, which answered 401"),
        (challenge("http://xapi.test/token"), "plain HTTP"),
        (challenge("https://intranet.test/token"), "blocked address"),
        (challenge("https://cdn.test/bad-token"), "no token that a header can carry"),
        (Reply(status=429, headers={"retry-after": "3600"}), "asks to wait 3600 s"),
        (Reply(json.dumps({"errors": [{"message": PASSWORD}]}).encode(), 403), "answered 403"),
        (Reply(b'{"schemaVersion": 1}'), "schema 1"),
        (Reply(b" " * (5 << 20)), "more than the 4194304 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_registry_cannot_lead_a_pull_astray(lab, reply, words):
    lab.world.routes |= {
        "/v2/app/manifests/latest": reply,
        "/asks": challenge("https://xapi.test/token"),
        "/bad-token": Reply(b'{"token": "a\\r\\nb: c"}'),
    }
    error = lab.pull("api.test/app", LOGIN).fail()
    assert words in error
    assert PASSWORD not in error
    assert not lab.world.connections_to("xapi.test") + lab.world.connections_to("intranet.test")


def test_a_token_that_expires_is_renewed(lab, mock):
    issued, used = [], set()

    def issue(_):
        issued.append(uuid.uuid4().hex)
        return Reply(json.dumps({"access_token": issued[-1]}).encode())

    def good_once(header):
        fresh = issued and header == f"Bearer {issued[-1]}" and header not in used
        used.add(header)
        return fresh

    mock.routes["/token"] = issue
    mock.demand(f'Bearer realm="https://{TOKEN_HOST}/token?own=1",service="a b"', good_once)
    lab.pull(mock.name).succeed()
    wanted = f"/token?own=1&service=a%20b&scope=repository%3A{mock.image.tag}%3Apull"
    assert [request.target for request in mock.requests("/token")] == [wanted] * 3


def test_a_pull_outlasts_failures_and_resumes_where_it_was_cut(lab, mock):
    def rest(request):
        start = int(request.header("range").removeprefix("bytes=").rstrip("-"))
        span = f"bytes {start}-{len(mock.data) - 1}/{len(mock.data)}"
        return Reply(mock.data[start:], 206, {"content-range": span})

    busy = Reply(status=429, headers={"retry-after": "1"})
    mock.script(mock.manifest, Reply(status=503), busy, mock.routes[mock.manifest])
    # The second answer ignores the range.
    mock.script(mock.layer, cut_off(mock.data, 5000), cut_off(mock.data, 9000), rest)
    build = lab.pull(mock.name)
    build.succeed()
    ranges = [request.header("range") for request in mock.requests(mock.layer)]
    assert ranges == [None, "bytes=5000-", "bytes=9000-"]
    assert "answered 429; trying again in 1 s" in build.log


@pytest.mark.slow
def test_retries_come_to_an_end(lab, mock):
    mock.routes[mock.layer] = Reply(status=502)
    assert "answered 502" in lab.pull(mock.name).fail()
    assert len(mock.requests(mock.layer)) == 6


@pytest.mark.slow
def test_a_stalled_download_is_tried_again(lab, mock):
    mock.script(mock.layer, Reply(lab.world.feed()), Reply(mock.data))
    build = lab.pull(mock.name)
    build.succeed()
    assert "too slow" in build.log


def test_what_does_not_match_its_digest_is_refused_and_not_kept(lab, mock):
    def endless():
        while True:
            yield mock.data

    pinned = mock.manifest.replace("latest", mock.image.descriptor["digest"])
    mock.routes[pinned] = mock.routes[mock.manifest]
    name = f"{mock.name}@{mock.image.descriptor['digest']}"
    for path in (pinned, mock.config, mock.layer):
        good = mock.routes[path]
        mock.routes[path] = Reply(good.body[:-1] + b" ")
        assert "damaged: its digest is" in lab.pull(name).fail(), path
        mock.routes[path] = good
    mock.script(mock.layer, Reply(mock.data[:-1]), Reply(endless()), Reply(mock.data))
    assert "bytes instead of" in lab.pull(name).fail()
    assert f"more than the {len(mock.data)} bytes" in lab.pull(name).fail()
    lab.pull(name).succeed()


def test_pulls_at_the_same_time_fetch_a_layer_once(lab, mock):
    feed = lab.world.feed()
    mock.routes[mock.layer] = Reply(feed)
    builds = [lab.pull(mock.name, name=f"together-{number}") for number in range(3)]
    wait_until(lambda: len(mock.requests(mock.config)) == 3, "all to have found the image")
    feed.send(mock.data)
    feed.end()
    assert len({build.succeed() for build in builds}) == 1
    assert len(mock.requests(mock.layer)) == 1


@pytest.fixture
def held(lab, mock):
    """A Build that waits for its layer, and its imager."""
    mock.routes[mock.layer] = Reply(lab.world.feed())
    build = lab.pull(mock.name)
    wait_until(lambda: mock.requests(mock.layer), "the pull to reach the layer")
    return build, imager_of(lab.server)


@pytest.mark.smoke
def test_the_imager_is_confined_and_ends_with_its_build(lab, held):
    build, imager = held
    status = imager.status
    assert imager.uids == {0x70000000 + 5 * (1 << 22) + imager.pid}
    assert [int(value, 16) for name, value in status.items() if name.startswith("Cap")] == [0] * 5
    assert (status["NoNewPrivs"], status["Seccomp"], status["Groups"]) == ("1", "2", "")
    for kind in ("mnt", "pid", "ipc", "net", "uts", "cgroup"):
        assert imager.namespace(kind) != Process(lab.server.process.pid).namespace(kind), kind
    assert os.listdir(imager.path / "root") == []
    assert (imager.path / "net/route").read_text().splitlines()[1:] == []
    assert not [target for target in imager.descriptors.values() if os.path.isdir(target)]
    limits = [line.split() for line in (imager.path / "limits").read_text().splitlines()]
    assert ["Max", "open", "files", "64", "64", "files"] in limits

    lab.server.api.post(f"{build.path}:cancel").expect(200)
    build.fail()
    wait_until(lambda: not imager.alive, "the imager to end")


@pytest.mark.smoke
def test_an_imager_that_crashes_fails_its_build_alone(lab, mock, held):
    build, imager = held
    os.kill(imager.pid, signal.SIGABRT)
    assert "imager.log" in build.fail()
    assert "crashed with signal 06" in (lab.server.state / "data/imager.log").read_text()
    mock.routes[mock.layer] = Reply(mock.data)
    lab.pull(mock.name).succeed()


@pytest.mark.slow
def test_an_imager_without_a_heartbeat_is_given_up(held):
    build, imager = held
    os.kill(imager.pid, signal.SIGSTOP)
    try:
        wait_until(lambda: build.api.get(build.path).json["state"] == "failed", "a failure", 300)
    finally:
        os.kill(imager.pid, signal.SIGCONT)
    assert "did nothing for 180 s" in build.fail()
    wait_until(lambda: not imager.alive, "the imager to end")


@pytest.mark.slow
def test_the_imager_dies_with_the_server(lab, held):
    _, imager = held
    lab.server.kill()
    wait_until(lambda: not imager.alive, "the imager to end")
    lab.reset()
    lab.server.start()
