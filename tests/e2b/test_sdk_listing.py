"""Lists of sandboxes, by E2B's Python SDK."""

import pytest

from support import new_key

AWKWARD = {"a b": "c&d", "é=%20": "1+1=2 100%"}


@pytest.fixture(scope="module")
def trio(server):
    """A label, and the ids of three sandboxes that have it, oldest first. The second is paused."""
    label = {"run": new_key()}
    ids = []
    try:
        for template, metadata in [("base", AWKWARD), ("base", {"a b": "c"}), ("seed", {})]:
            body = {"templateID": template, "timeout": 3600, "metadata": label | metadata}
            ids.append(server.api.post("/v2/sandboxes", body).expect(201)["sandboxID"])
        assert server.api.post(f"/sandboxes/{ids[1]}/pause").status == 204
        yield label, ids
    finally:
        for sandbox_id in ids:
            server.api.delete(f"/sandboxes/{sandbox_id}")


def pages(paginator):
    found = []
    while paginator.has_next:
        found.append([item.sandbox_id for item in paginator.next_items()])
    return found


def test_filters_and_pages(sdk, trio):
    label, (first, second, third) = trio

    def listed(metadata=None, state=None, **options):
        query = sdk.SandboxQuery(metadata=label | (metadata or {}), state=state)
        return pages(sdk.Sandbox.list(query, **options))

    running, paused = sdk.SandboxState.RUNNING, sdk.SandboxState.PAUSED
    assert listed() == listed(state=[running, paused]) == [[third, second, first]]
    assert listed(state=[running]) == [[third, first]]
    assert listed(state=[paused]) == [[second]]
    assert listed(AWKWARD) == [[first]]
    assert listed({"a b": "d"}) == [[]]
    assert listed(limit=3) == [[third, second, first]]
    assert listed(limit=2) == [[third, second], [first]]

    paginator = sdk.Sandbox.list(sdk.SandboxQuery(metadata=label), limit=1)
    assert paginator.next_items()[0].metadata == label
    assert listed(next_token=paginator.next_token) == [[second, first]]
    with pytest.raises(sdk.SandboxException, match="400: nextToken"):
        listed(next_token="made-up")


@pytest.mark.newest
def test_order_start_and_template(sdk, trio):
    label, (first, second, third) = trio

    def listed(**fields):
        query = sdk.SandboxQuery(metadata=label, **fields)
        return pages(sdk.Sandbox.list(query, limit=2, order="asc"))

    assert listed() == [[first, second], [third]]
    assert listed(started_after=sdk.Sandbox.get_info(second).started_at) == [[second, third]]
    assert listed(template="seed") == [[third]]
    assert listed(template="base:default") == listed(template="base:latest") == [[first, second]]
    assert listed(template="no-such") == listed(template="base:no-such") == [[]]


@pytest.mark.newest
def test_templates_can_be_read(sdk):
    assert sdk.Template.exists("base")
    assert sdk.Template.exists("base:default")
    assert not sdk.Template.exists("no-such")
    assert not sdk.Template.exists("base:no-such")
    paginator = sdk.Template.list(limit=1)
    assert [paginator.next_items()[0].template_id for _ in range(2)] == ["base", "seed"]
