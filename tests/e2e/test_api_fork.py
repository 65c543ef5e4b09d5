"""Forking a sandbox: what children inherit, and what is their own."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Sandbox, new_key, output_of, wait_until
from support.jails import jail_of
from support.lab_guest import CURL_RESET, Guest
from support.lab_http import Reply
from support.lab_policy import credential, policy
from support.marks import assert_marks, assert_only_disk_marks, mark, start_marks
from support.policies import SECRETS, allowing
from support.shapes import brief, is_id, seconds

RANDOM = ("od", "-An", "-tx1", "-N16", "/dev/urandom")


def children_of(sandbox):
    return [item["id"] for item in sandbox.api.items(f"/v1/sandboxes?parent_id={sandbox.id}")]


@pytest.mark.usefixtures("sweep")
@pytest.mark.core
def test_a_child_s_record_is_its_parent_s_with_an_identity_of_its_own(api):
    parent = api.create(
        name="parent",
        env={"KEPT": "yes"},
        metadata={"run": 42, "role": "parent"},
        resources={"disk_mib": 12000},
        network_policy=allowing("a.test"),
        idle_timeout="2h",
        max_lifetime="1d",
    )
    parent.act("enable_snapshots", interval="1h")
    before = parent.get()
    operation = parent.act("fork", count=2, metadata={"role": "child", "new": True})
    assert (operation["kind"], operation["target_id"]) == ("fork_sandbox", parent.id)
    ids = [result["sandbox_id"] for result in operation["result"]["results"]]
    assert operation["result"] == {"type": "fork", "results": [{"sandbox_id": id_} for id_ in ids]}
    assert sorted(ids) == sorted(children_of(parent)) and len(ids) == 2
    assert parent.get() | {"updated_at": 0, "expires_at": 0} == before | {
        "updated_at": 0,
        "expires_at": 0,
    }
    assert before["parent_id"] is None
    assert parent.snapshots() == []

    for child in (Sandbox(api, id_) for id_ in ids):
        assert is_id(child.id, "sbx_")
        shown = child.get()
        for field in (
            *("state", "template", "template_digest", "resources", "allocated", "runtime"),
            *("network_policy", "auto_lifecycle", "idle_timeout", "max_lifetime"),
        ):
            assert shown[field] == before[field], field
        assert shown["metadata"] == {"run": 42, "role": "child", "new": True}
        assert (shown["name"], shown["periodic_snapshots"]) == (None, None)
        assert shown["parent_id"] == parent.id
        assert seconds(shown["created_at"]) > seconds(before["created_at"])
        lifetime = seconds(shown["delete_at"]) - seconds(shown["created_at"])
        assert lifetime == pytest.approx(86400, abs=0.01)
        assert child.sh("echo $KEPT; uname -n").split() == ["yes", child.id[-12:]]
        assert int(child.sh("df -m --output=size / | tail -1")) > 11000


@pytest.mark.usefixtures("sweep")
@pytest.mark.core
def test_processes_are_inherited_and_sessions_and_tokens_are_not(api):
    parent = api.create()
    script = "trap 'echo signalled; exit 7' TERM; echo ready; while :; do sleep 0.2; done"
    inherited = parent.command("sh", "-c", script)
    with inherited.attach() as stream:
        before = stream.until("stdout")
        first, second = parent.fork(2)

        path = f"{first.path}/processes/{inherited.id}"
        assert api.get(path).expect(200) == inherited.process()
        api.post(f"{path}:signal", {"signal": 15}).expect(200)
        wait_until(lambda: api.get(path).json.get("exit_code") == 7, "the child's process to end")
        for member in (parent, second):
            assert inherited.id in [process["process_id"] for process in member.processes()]

        # The stream that was open across the fork is still the parent's.
        inherited.kill()
        events = before + stream.rest()
    assert output_of(events) == b"ready\n"
    assert [event["exit_code"] for event in events if event.name == "process_exited"] == [137]

    own, sibling_s = (child.command("uname", "-n") for child in (first, second))
    for token in (sibling_s.token, inherited.token):
        own.try_attach(token=token).expect_data_error(403, "forbidden")
    assert output_of(own.attach().rest()).decode().strip() == first.id[-12:]


@pytest.mark.usefixtures("sweep")
def test_an_exec_in_the_parent_goes_on_across_a_fork_and_a_checkpoint(api):
    parent = api.create()
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(parent.sh, "echo a; until [ -e go ]; do sleep 0.1; done; echo b")
        wait_until(parent.processes, "the command to start")
        try:
            (child,) = parent.fork()
            parent.checkpoint()
        finally:
            parent.sh("touch go")
        assert waiting.result() == "a\nb"
    assert len(child.processes()) == 1
    child.sh("touch go")
    wait_until(lambda: not child.processes(), "the child's copy to end with nobody reading it")


@pytest.mark.usefixtures("sweep")
def test_a_paused_parent_stays_paused_and_its_child_runs(api):
    parent = api.create()
    start_marks(parent, "parent")
    parent.pause()
    (child,) = parent.fork()
    assert (parent.state, child.state) == ("paused", "running")
    mark(child, "child")
    parent.wake()
    assert_marks(parent, "parent")
    assert_marks(child, "parent", "child")


@pytest.mark.slow
@pytest.mark.usefixtures("sweep")
def test_children_of_a_stopped_parent_boot_from_its_disk(api):
    parent = api.create()
    start_marks(parent, "parent")
    parent.act("stop")
    for child in parent.fork(2):
        assert_only_disk_marks(child, "parent")
        assert child.sh("uname -n") == child.id[-12:]
    assert parent.state == "stopped"


@pytest.mark.usefixtures("sweep")
def test_a_fork_takes_its_turn_among_the_parent_s_operations(api):
    parent = api.create()
    accepted = [parent.begin(verb) for verb in ("fork", "suspend", "fork")]
    parent.delete()
    for fork in accepted[::2]:
        (result,) = api.succeed(fork)["result"]["results"]
        assert Sandbox(api, result["sandbox_id"]).sh("echo alive") == "alive"


@pytest.mark.usefixtures("sweep")
@pytest.mark.core
def test_a_repeated_fork_makes_its_children_once(api):
    parent, key = api.create(), new_key()
    path = f"{parent.path}:fork"
    with ThreadPoolExecutor(4) as pool:
        bodies = [None, {}, {"count": 1}, {"count": None, "unknown": 1}]
        answers = list(pool.map(lambda body: api.post(path, body, key=key).expect(202), bodies))
    assert len({answer["operation_id"] for answer in answers}) == 1
    (result,) = api.succeed(answers[0])["result"]["results"]
    for other in ({"count": 2}, {"metadata": {"a": 1}}):
        api.post(path, other, key=key).expect_error(409, "idempotency_conflict")
    assert children_of(parent) == [result["sandbox_id"]]
    parent.delete()
    assert api.post(path, key=key).expect(202)["operation_id"] == answers[0]["operation_id"]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        *(({"count": count}, 400) for count in (0, -1, 101, 2**32 + 1)),
        *(({"count": count}, 422) for count in ("2", 1.5, True, [1])),
        ({"metadata": {"k": 1.5}}, 422),
        ({"metadata": {"k": "v" * 1025}}, 400),
        (b"{", 400),
        (b"[]", 422),
    ],
    ids=brief,
)
def test_a_wrong_fork_makes_no_child(api, sandbox, body, status):
    api.post(f"{sandbox.path}:fork", body, key=True).expect_error(status, "invalid_request")
    assert children_of(sandbox) == []


@pytest.mark.usefixtures("sweep")
def test_metadata_that_is_too_large_once_joined_makes_no_child(api):
    parent = api.create(metadata={f"k{number}": number for number in range(64)})
    answer = api.post(f"{parent.path}:fork", {"metadata": {"one more": 1}}, key=True)
    assert "metadata" in answer.expect_error(400, "invalid_request")["message"]
    assert children_of(parent) == []


def test_a_fork_that_does_not_fit_leaves_no_child(new_server):
    server = new_server("--vmm", "qemu", "--pool", 0, "--max-memory", 2800, "--max-sandboxes", 6)
    api = server.api
    parent = api.create()
    start_marks(parent, "parent")
    reserved = api.info()["memory"]["reserved_mib"]
    machines = jail_of(server, parent).folder.parent

    # Five could never fit. Three would on an empty host, so one starts before another fails.
    for count, cause in [(5, "--overcommit"), (3, "none is kept")]:
        refusal = api.fail(parent.begin("fork", count=count), "capacity_unavailable")
        assert cause in refusal["message"]
    assert [item["id"] for item in api.sandboxes()] == [parent.id]
    assert api.info()["memory"]["reserved_mib"] == reserved
    wait_until(lambda: len(list(machines.iterdir())) == 1, "the children's files to go")

    over_quota = api.post(f"{parent.path}:fork", {"count": 6}, key=True)
    over_quota.expect_error(429, "quota_exceeded")
    (child,) = parent.fork()
    for member in (parent, child):
        assert_marks(member, "parent")


@pytest.mark.slow
@pytest.mark.parametrize("count", [20, 100])
def test_many_children_each_read_randomness_of_their_own(new_server, count):
    parent = new_server("--pool", 0, "--overcommit", 16).api.create()
    parent.exec(*RANDOM)
    values = {child.exec(*RANDOM).stdout for child in parent.fork(count)}
    assert len(values) == count
    assert all(len(value.split()) == 16 for value in values)


def test_a_child_has_its_own_gateway_under_its_parent_s_policy_and_secrets(lab, world):
    secret = lab.secret()
    rules = [credential(secret, "api.test")]
    parent = lab.create(network_policy=policy("api.test", "cdn.test", credentials=rules))
    feed = world.feed()
    world.routes["/open"] = Reply(feed)
    download = parent.command("curl", "-sN", "http://cdn.test/open")
    with download.attach() as events:
        feed.send(b"before")
        events.until_output(b"before")
        child = Guest(lab.api, parent.fork()[0].id)
        feed.send(b"after")
        feed.end()
        assert output_of(events.rest()) == b"after"
    assert download.wait_for_exit()["exit_code"] == 0
    copy = f"{child.path}/processes/{download.id}"
    ended = wait_until(lambda: lab.api.get(copy).json.get("exit_code"), "the child's curl to end")
    assert ended == CURL_RESET

    assert jail_of(lab.server, child).gateway != jail_of(lab.server, parent).gateway
    mine = "https://api.test/child"
    assert child.reaches(mine, "https://xapi.test/") == [mine]
    assert world.requests[-1].header("authorization") == f"Bearer {secret.value}"
    paths = [{entry.get("path") for entry in each.decisions()} for each in (parent, child)]
    assert [each & {"/open", "/child"} for each in paths] == [{"/open"}, {"/child"}]

    parent.set_policy(policy())
    assert parent.reaches(mine) == []
    parent.delete()
    lab.api.delete(f"{SECRETS}/{secret.id}").expect_error(412, "failed_precondition")
    lab.rotate(secret)
    assert child.reaches(mine) == [mine]
    assert world.requests[-1].header("authorization") == f"Bearer {secret.value}"


@pytest.mark.parametrize("way", ["fork", pytest.param("checkpoint", marks=pytest.mark.slow)])
def test_the_first_fetch_works_in_each_of_eight_clones(lab, world, way):
    allowed = policy("api.test")
    parent = lab.create(network_policy=allowed)
    assert parent.curl("http://api.test/").status == 200
    with lab.api.sweeping(), ThreadPoolExecutor(8) as pool:
        if way == "fork":
            clones = parent.fork(8)
        else:
            fields = {"template": parent.checkpoint(), "network_policy": allowed}
            clones = list(pool.map(lambda _: lab.api.create(**fields), range(8)))

        def fetch(clone):
            return Guest(lab.api, clone.id).curl(f"http://api.test/{clone.id}").text

        assert list(pool.map(fetch, clones)) == [f"api.test /{clone.id}" for clone in clones]
    assert len(world.connections) == 9
