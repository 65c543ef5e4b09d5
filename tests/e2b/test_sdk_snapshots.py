"""Snapshots and forks, by E2B's Python SDK."""

from datetime import UTC, datetime, timedelta

import pytest

from support import new_key

pytestmark = pytest.mark.usefixtures("sweep")


def snapshot_ids(paginator):
    found = []
    while paginator.has_next:
        found += [item.snapshot_id for item in paginator.next_items()]
    return found


@pytest.mark.slow_repeats
def test_a_snapshot_outlives_its_source_and_is_deleted_once(sdk, new_box):
    source = new_box(envs={"COLOUR": "red"})
    source.files.write("note", "first")
    plain = source.create_snapshot()
    name = f"app-{new_key()}"
    named = sdk.Sandbox.create_snapshot(source.sandbox_id, name=name)
    source.files.write("note", "later")
    assert (plain.names, named.snapshot_id) == ([], f"airlock/{name}:default")
    both = [named.snapshot_id, plain.snapshot_id]
    assert snapshot_ids(source.list_snapshots(limit=1)) == both
    assert source.kill()
    assert snapshot_ids(sdk.Sandbox.list_snapshots(sandbox_id=source.sandbox_id)) == both
    assert snapshot_ids(sdk.Sandbox.list_snapshots(sandbox_id="nonsense")) == []

    copy = new_box(plain.snapshot_id)
    assert f"{copy.get_info().template_id}:default" == plain.snapshot_id
    for snapshot_id in both:
        assert sdk.Sandbox.delete_snapshot(snapshot_id)
        assert not sdk.Sandbox.delete_snapshot(snapshot_id)
        with pytest.raises(sdk.SandboxException, match=r"404: template .* not found"):
            new_box(snapshot_id)
    assert copy.commands.run("cat note; echo $COLOUR").stdout == "firstred\n"


@pytest.mark.once
def test_a_name_moves_to_the_newest_snapshot(sdk, new_box):
    source, name = new_box(), f"app-{new_key()}"
    for note, given in [("old", name), ("tagged", f"{name}:v1"), ("new", f"team/{name}")]:
        source.files.write("note", note)
        source.create_snapshot(given)
    default, tagged = f"airlock/{name}:default", f"airlock/{name}:v1"
    assert snapshot_ids(source.list_snapshots()) == [default, tagged]
    assert snapshot_ids(sdk.Sandbox.list_snapshots(name=f"{name}:v1")) == [tagged]
    copy = new_box(name)
    assert copy.files.read("note") == "new"
    (listed,) = sdk.Sandbox.list(sdk.SandboxQuery(template=name)).next_items()
    assert listed.sandbox_id == copy.sandbox_id
    assert sdk.Sandbox.delete_snapshot(name)
    assert snapshot_ids(source.list_snapshots()) == []


@pytest.mark.parametrize(
    ("name", "message"),
    [("base", "409: base is a template"), ("a b", "400: a snapshot's name"), ("a" * 32, "an id")],
)
def test_a_snapshot_is_refused_a_name_that_could_not_find_it(sdk, box, name, message):
    with pytest.raises(sdk.SandboxException, match=message):
        box.create_snapshot(name)


@pytest.mark.slow
@pytest.mark.once
def test_a_snapshot_without_memory_boots(new_box):
    source = new_box()
    source.commands.run("cat /proc/sys/kernel/random/boot_id > boot")
    copy = new_box(source.create_snapshot(mode="filesystem").snapshot_id)
    assert (
        len(set(copy.commands.run("cat boot /proc/sys/kernel/random/boot_id").stdout.split())) == 2
    )


@pytest.mark.newest
@pytest.mark.slow_repeats
def test_forks_are_independent_and_refuse_each_others_tokens(sdk, server, new_box):
    source = new_box(metadata={"job": "7"}, lifecycle={"on_timeout": "pause"})
    sleeper = source.commands.run("exec sleep 600", background=True, timeout=0)
    source.files.write("note", "shared")
    end = source.get_info().end_at
    first, second = source.fork(count=2, timeout=3600)
    first.files.write("note", "changed")
    assert (second.files.read("note"), source.files.read("note")) == ("shared", "shared")
    assert [process.pid for process in second.commands.list()] == [sleeper.pid]
    info = first.get_info()
    assert (info.metadata, info.lifecycle["on_timeout"]) == ({"job": "7"}, "pause")
    assert round((info.end_at - datetime.now(UTC)) / timedelta(hours=1)) == 1
    assert source.get_info().end_at == end

    def status(target, holder):
        token = server.api.get(f"/sandboxes/{holder.sandbox_id}").json["envdAccessToken"]
        headers = {
            "E2b-Sandbox-Id": target.sandbox_id,
            "E2b-Sandbox-Port": "49983",
            "X-Access-Token": token,
        }
        options = {"origin": server.api.data_url, "token": None, "headers": headers}
        return server.api.post("/process.Process/List", {}, **options).status

    assert [status(second, holder) for holder in (second, first, source)] == [200, 401, 401]
