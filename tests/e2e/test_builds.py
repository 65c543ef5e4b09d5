"""What a build does whatever its front end: the cache, its network, its log and start commands."""

import pytest

from support import Sandbox, wait_until
from support.images import busybox_archive, release_of, start_import
from support.lab_http import Reply
from support.lab_policy import credential, policy
from support.plans import PlanBuild, on, run, start

SERVE = "mkdir -p /www; echo $GREETING >/www/index.html; httpd -f -p 8000 -h /www"
FETCH = "wget -qO- http://127.0.0.1:8000/"


@pytest.fixture(scope="module")
def tiny(shared_lab, tmp_path_factory):
    with shared_lab.network.entered():
        archive = busybox_archive(tmp_path_factory.mktemp("image"))
        start_import(shared_lab.server, "tiny", archive).succeed()
    return on("tiny")


def machines(server):
    return {path.name for path in (server.state / "data/machines").iterdir()}


def test_an_unchanged_rebuild_runs_no_step(lab, tiny):
    steps = [tiny, run("head -c 8 /dev/urandom >/a"), run("cp /a /b")]
    first = PlanBuild(lab.server, "twice", *steps)
    twin = PlanBuild(lab.server, "twin", *steps)
    assert sum(build.counts()[0] for build in (first, twin)) == 2
    digest = release_of(lab.server, "twice")["digest"]
    assert release_of(lab.server, "twin")["digest"] == digest

    relabelled = [step | {"label": "another", "line": 9} for step in steps]
    again = PlanBuild(lab.server, "twice", *relabelled)
    assert again.counts() == (0, 2)
    assert "starting a VM" not in again.log
    assert release_of(lab.server, "twice")["digest"] == digest


@pytest.mark.slow
def test_a_cached_step_is_used_only_on_the_files_that_it_ran_on(lab, tiny):
    draw, copy = run("head -c 8 /dev/urandom | od -x >/drawn"), run("cp /drawn /copied")
    assert PlanBuild(lab.server, "chain", tiny, draw, copy).counts() == (2, 0)
    assert PlanBuild(lab.server, "chain", tiny, draw | {"force": True}).counts() == (1, 0)
    assert PlanBuild(lab.server, "chain", tiny, draw, copy).counts() == (1, 1)
    lab.api.create(template="chain").sh("cmp /drawn /copied")

    for change in ({"do": "env", "vars": {"A": "1"}}, {"do": "arg", "name": "A", "value": "2"}):
        assert PlanBuild(lab.server, "chain", tiny, draw, change, copy).counts() == (1, 1)
    assert release_of(lab.server, "chain")["config"]["env"] == {}
    assert PlanBuild(lab.server, "chain", tiny, draw, copy, force=True).counts() == (2, 0)


def test_steps_have_their_policy_and_never_hold_its_secret(lab, world, tiny):
    secret = lab.secret()
    rules = policy("api.test", credentials=[credential(secret, "api.test")])
    script = "wget -qO- http://api.test/one; echo; wget -qO- http://cdn.test/two"
    build = PlanBuild(lab.server, "fenced", tiny, run(script, line=7), network_policy=rules)
    error = build.fail()
    assert error.startswith("step 2, line 7 (RUN wget") and error.endswith("ended with status 1")
    assert build.finish()["failed_step"] == 2
    assert "api.test /one" in build.log
    assert "the build's network refused cdn.test (default deny)" in build.log
    assert [request.host for request in world.requests] == ["api.test"]
    assert lab.api.get("/v1/templates/fenced").status == 404
    assert not any(
        secret.value.encode() in path.read_bytes()
        for path in (lab.server.state / "data").glob("airlock.db*")
    )


@pytest.mark.slow
def test_a_step_gets_a_secret_added_and_the_default_network_is_open(lab, world):
    secret = lab.secret()
    rules = policy("api.test", credentials=[credential(secret, "api.test")])
    fetch = run("curl -fsS https://api.test/private; curl -fsS http://cdn.test/public; true")
    PlanBuild(lab.server, "keyed", on("base"), fetch, network_policy=rules).succeed()
    (request,) = world.requests
    assert request.header("authorization") == f"Bearer {secret.value}"
    PlanBuild(lab.server, "open", on("base"), run("curl -fsS http://cdn.test/public")).succeed()
    assert world.requests_to("cdn.test")


def test_the_log_is_live_and_a_cancel_ends_the_build(lab, tiny):
    lab.api.await_full_pool()
    before = machines(lab.server)
    script = r"printf '\033[31mred\033[0m\n1%%\r99%%\n'; echo waiting >&2; sleep 600"
    build = PlanBuild(lab.server, "canceled", tiny, run(script))
    build.await_output("waiting")
    wait_until(lambda: "\nred\n" in build.log and "\n99%" in build.log, "the other lines")
    lab.api.post(f"{build.path}:cancel").expect(200)
    assert build.fail() == "the build was canceled"
    wait_until(lambda: machines(lab.server) == before, "the build's VM to go")


@pytest.mark.slow
def test_a_flood_of_output_keeps_its_start_and_its_end(lab, tiny):
    build = PlanBuild(lab.server, "loud", tiny, run("seq 100000; exit 3"))
    assert "status 3" in build.fail()
    lines = list(build.lines())
    printed = [int(line["text"]) for line in lines if line["kind"] == "output"]
    assert printed == [*range(1, 5001), *range(99961, 100001)]
    assert "94960 lines of output are left out here" in [line["text"] for line in lines]


@pytest.mark.slow
def test_start_commands_run_in_every_shape_in_a_pool_and_after_a_boot(lab, world, tiny):
    world.routes["/greeting"] = Reply(b"fetched")
    script = f"GREETING=$(wget -qO- http://api.test/greeting); echo run >>/runs; {SERVE}"
    shape = {"resources": {"memory_mib": 640, "disk_mib": 64}}
    steps = [tiny, start(script, FETCH)]
    PlanBuild(lab.server, "shaped", *steps, plan=shape, network_policy=policy("api.test")).succeed()
    pool = {"template": "shaped", "size": 1}
    assert lab.api.request("PUT", "/v1/pools", pool).expect(200)["resources"]["memory_mib"] == 640
    lab.api.await_full_pool()
    pooled = lab.api.create(template="shaped", network_policy=policy("api.test"))
    lab.api.request("PUT", "/v1/pools", pool | {"size": 0}).expect(200)
    assert pooled.get()["allocated"] == {"vcpu": 1, "memory_mib": 640, "disk_mib": 64}
    assert pooled.sh(f"{FETCH}; cat /runs") == "fetched\nrun"
    assert len(world.requests) == 1

    other = lab.api.create(template="shaped", resources={"memory_mib": 512, "disk_mib": 20000})
    assert other.sh(FETCH) == "fetched"
    assert other.exec("wget", "-qO-", "http://api.test/").exit_code == 1

    world.routes["/greeting"] = Reply(b"again")
    pooled.act("stop")
    pooled.act("start")
    assert pooled.sh(f"{FETCH}; cat /runs") == "again\nrun\nrun"
    # Its own policy holds for that, and a start command that fails does not keep it from booting.
    other.sh("rm -r /www; touch /www")
    other.act("stop")
    other.act("start")
    assert other.sh("cat /runs") == "run\nrun"
    assert len(world.requests) == 3

    PlanBuild(lab.server, "heir", on("shaped"), run("touch /more")).succeed()
    config = release_of(lab.server, "heir")["config"]
    assert config["start"] == release_of(lab.server, "shaped")["config"]["start"]
    assert config["resources"]["memory_mib"] == 640


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "ready", "cause"),
    [
        ("echo port taken; sleep 600", "false", "the ready command did not succeed within 3 s"),
        ("echo port taken; sleep 600", "sleep 600", "the ready command did not end within 3 s"),
        ("echo port taken; exit 7", "false", "the start command ended with status 7"),
    ],
)
def test_a_template_that_never_gets_ready_fails_with_its_output(lab, tiny, script, ready, cause):
    lab.api.await_full_pool()
    before = machines(lab.server)
    build = PlanBuild(lab.server, "unready", tiny, start(script, ready, timeout_ms=3000))
    assert build.fail().endswith(f"{cause}; the start command's output ends: port taken")
    assert "\nport taken\n" in build.log
    assert lab.api.get("/v1/templates/unready").status == 404
    assert machines(lab.server) == before


@pytest.mark.slow
def test_a_pool_follows_a_new_shape_and_force_starts_anew(lab, tiny):
    steps = [tiny, start("echo started; sleep 600", "true")]
    PlanBuild(lab.server, "grows", *steps).succeed()
    pool = {"template": "grows", "size": 1}
    lab.api.request("PUT", "/v1/pools", pool).expect(200)
    larger = {"resources": {"memory_mib": 576}}
    PlanBuild(lab.server, "grows", *steps, plan=larger).succeed()
    (kept,) = (item for item in lab.api.items("/v1/pools") if item["template"] == "grows:latest")
    assert kept["resources"]["memory_mib"] == 576
    lab.api.request("PUT", "/v1/pools", pool | {"size": 0}).expect(200)
    assert len(lab.api.items("/v1/pools")) == 1

    for force in (False, True):
        build = PlanBuild(lab.server, "grows", *steps, force=force)
        build.succeed()
        assert ("\nstarted" in build.log) == force


@pytest.mark.slow
def test_creates_that_wait_for_start_commands_hold_up_no_other(lab, world, tiny):
    gate = [tiny, start("true", "wget -q -O- http://api.test/gate")]
    PlanBuild(lab.server, "gated", *gate).succeed()
    world.routes["/gate"] = Reply(status=503)
    shape = {"memory_mib": 520}
    waiting = [lab.api.begin_create(template="gated", resources=shape) for _ in range(9)]
    assert lab.api.create().sh("echo through") == "through"
    assert {Sandbox(lab.api, each["sandbox_id"]).state for each in waiting} == {"creating"}
    del world.routes["/gate"]
    for accepted in waiting:
        lab.api.succeed(accepted)
