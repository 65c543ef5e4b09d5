"""An organisation's egress ceiling and private ranges, against a member who wants more."""

import contextlib
import uuid

import pytest

from support import AIRLOCK, output_of, wait_until
from support.images import Build, Layout, busybox_archive, busybox_layer, start_import
from support.jails import jail_of
from support.lab_guest import CURL_TIMED_OUT, Guest, exit_code_of
from support.lab_http import Reply
from support.lab_network import Namespace
from support.lab_policy import destination, policy
from support.lab_world import ADDRESSES, ECHO_PORT
from support.limits import limited
from support.plans import PlanBuild, on, run, start
from support.releases import serving_release

EVERYTHING = policy(default="allow")
INSIDE, OUTSIDE, INTRANET = "http://api.test/", "http://cdn.test/", "http://intranet.test/"
RANGE = "10.77.0.0/24"
BY_CEILING = "the organisation's egress ceiling: default deny"


@pytest.fixture
def org(lab):
    with limited(lab.server) as made:
        made.limit(egress_ceiling=policy("api.test"))
        yield made


def as_guest(lab, org, sandbox_id):
    guest = Guest(org.member, sandbox_id)
    guest.install_roots(lab.world.authority.cert_pem.bytes())
    return guest


def create(lab, org, **fields):
    return as_guest(lab, org, org.member.create(**fields).id)


@contextlib.contextmanager
def cut_by_the_end(guest, world, url):
    feed = world.feed()
    world.routes["/feed"] = Reply(feed)
    with guest.download(f"{url}feed") as events:
        feed.send(b"before")
        events.until_output(b"before")
        yield
        feed.send(b"after")
        feed.end()
        rest = events.rest()
    assert output_of(rest) == b""
    assert exit_code_of(rest) not in (0, CURL_TIMED_OUT)


def test_the_ceiling_and_the_ranges_hold_and_change_at_once(lab, world, org):
    guest = create(lab, org, network_policy=EVERYTHING)
    urls = [INSIDE, OUTSIDE, "https://cdn.test/", f"http://{ADDRESSES['cdn.test']}/", INTRANET]
    assert guest.reaches(*urls) == [INSIDE]
    denials = [entry for entry in guest.decisions() if entry["verdict"] == "deny"]
    assert {entry["protocol"] for entry in denials} == {"dns", "http", "tls"}
    assert {entry["reason"] for entry in denials} == {BY_CEILING}
    assert {each.host for each in world.connections} == {"api.test"}

    with cut_by_the_end(guest, world, INSIDE):
        org.limit(egress_ceiling=policy("intranet.test"), private_ranges=[RANGE])
    with cut_by_the_end(guest, world, INTRANET):
        org.limit()
    assert guest.reaches(OUTSIDE, INTRANET) == [OUTSIDE]


@pytest.mark.slow
def test_no_policy_gets_past_the_ceiling(lab, world, org):
    cdn, database = ADDRESSES["cdn.test"], ADDRESSES["db.test"]
    greedy = policy("cdn.test", "0.0.0.0/0", destination("db.test", ports=[ECHO_PORT]), "api.test")
    greedy["egress"]["precedence"] = "allow"
    guest = create(lab, org, network_policy=policy("api.test"), egress_profiles=["mirror"])
    assert guest.reaches(INSIDE, "http://pip.test/") == [INSIDE]
    guest.set_policy(greedy)
    assert "Only an operator" in guest.curl(OUTSIDE).body.decode()
    assert guest.talk("db.test", ECHO_PORT) == guest.talk(database, ECHO_PORT) == []
    for scheme, port in [("http", 80), ("https", 443)]:
        guest.curl("--resolve", f"api.test:{port}:{cdn}", f"{scheme}://api.test/")

    org.limit()
    snapshot = guest.checkpoint()
    guest.suspend()
    org.limit(egress_ceiling=policy("api.test"))
    made = org.member.post("/v2/sandboxes", {"templateID": "base"}).expect(201)
    for make in (
        lambda: f"sbx_{uuid.UUID(made['sandboxID'])}",
        lambda: guest.fork()[0].id,
        lambda: org.member.create(template=snapshot, network_policy=greedy).id,
        lambda: guest.wake() and guest.id,
    ):
        each = as_guest(lab, org, make())
        assert each.reaches(INSIDE, OUTSIDE) == [INSIDE]
        each.delete()
    assert {each.host for each in world.connections} == {"api.test"}


@pytest.mark.slow
def test_the_ceiling_s_paths_hold_without_the_policy_s_interception(lab, org):
    rule = destination("api.test", methods=["GET"], path_prefixes=["/open"])
    org.limit(egress_ceiling=policy(rule, intercept=True))
    guest = create(lab, org, network_policy=EVERYTHING)
    allowed = "https://api.test/open/a"
    assert guest.reaches(allowed, "https://api.test/closed") == [allowed]
    assert guest.curl("-X", "DELETE", allowed).status == 403


@pytest.mark.slow
def test_ranges_are_one_organisation_s_own(lab, world, org, guest):
    org.limit(private_ranges=[RANGE])
    lab.api.await_full_pool()
    urls = [INTRANET, f"http://{ADDRESSES['intranet.test']}/"]
    own = create(lab, org, network_policy=EVERYTHING)
    assert own.reaches(*urls, "http://vault.test/") == urls
    own.set_policy(policy())
    assert own.reaches(*urls) == [], "a range lifts a block, and allows nothing"
    own.delete()
    world.reset()
    for stranger in (guest, lab.create()):
        stranger.set_policy(EVERYTHING)
        assert stranger.reaches(*urls) == []
    assert world.connections == []


@pytest.mark.slow
def test_steps_and_start_commands_are_bounded_while_they_run(lab, world, org, tmp_path):
    start_import(org.view, "tiny", busybox_archive(tmp_path)).succeed()
    closed = f"! wget -qO- {OUTSIDE} && while wget -qO- {INSIDE}poll; do sleep 0.2; done"
    for step in (run(closed), start(f"{closed} && touch /done", ready="test -e /done")):
        world.reset()
        org.limit(egress_ceiling=policy("api.test"))
        build = PlanBuild(org.view, "bounded", on("tiny"), step)
        wait_until(lambda: world.requests, "the command to reach its host", 120)
        org.limit(egress_ceiling=policy())
        build.succeed()
        assert {each.host for each in world.connections} == {"api.test"}
        assert "403" in build.log


@pytest.mark.slow
def test_pulls_are_bounded(lab, world, org, tmp_path):
    layout = Layout(tmp_path)
    image = layout.image("app", busybox_layer())
    manifest = "/v2/app/manifests/latest"
    world.routes[manifest] = Reply(layout.blob(image.descriptor).read_bytes())
    for blob in (image.manifest["config"], *image.manifest["layers"]):
        world.routes[f"/v2/app/blobs/{blob['digest']}"] = Reply(layout.blob(blob).read_bytes())
    elsewhere = {"location": f"https://cdn.test{manifest}"}
    world.routes["/v2/moved/manifests/latest"] = Reply(b"", 307, elsewhere)

    def pull(reference, server=org.view):
        return Build(server, "pulled", {"image": reference})

    for reference in ("cdn.test/app", f"{ADDRESSES['cdn.test']}/app", "api.test/moved"):
        assert BY_CEILING in pull(reference).fail()
    assert {each.host for each in world.connections} == {"api.test"}
    pull("api.test/app").succeed()

    org.limit(private_ranges=[RANGE])
    assert "blocked address" in pull("intranet.test/app", lab.server).fail()
    assert world.connections_to("intranet.test") == []
    pull("intranet.test/app").succeed()


@pytest.mark.slow
def test_a_gateway_from_before_ceilings_is_replaced():
    with (
        contextlib.closing(Namespace()) as nowhere,
        nowhere.entered(),
        serving_release("66ba631") as server,
    ):
        guest = Guest(server.api, server.api.create(network_policy=EVERYTHING).id)
        old = jail_of(server, guest).gateway
        server.stop()
        server.program = AIRLOCK
        server.start()
        assert old.alive
        org_id = server.api.get("/auth/v1/me").expect(200)["org"]["id"]
        limits = {"egress_ceiling": policy()}
        server.api.request("PUT", f"/admin/api/v1/orgs/{org_id}/limits", limits).expect(200)
        assert not old.alive
        assert BY_CEILING in guest.curl(OUTSIDE, trust=None).body.decode()
