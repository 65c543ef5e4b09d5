"""Finding and deleting sandboxes by label, state, template and parent."""

from urllib.parse import quote

import pytest

from support import Sandbox, new_key
from support.shapes import UNUSED_UUID, brief

pytestmark = pytest.mark.usefixtures("sweep")


def without_vm(api, template="absent", **metadata):
    """The id of a sandbox whose create failed, which has labels like any other."""
    accepted = api.begin_create(template=template, metadata=metadata)
    api.finish(accepted)
    return accepted["sandbox_id"]


def find(api, query, limit=0):
    """Oldest first."""
    return [item["id"] for item in api.items(f"/v1/sandboxes?{query}", limit)][::-1]


@pytest.mark.core
def test_labels_are_compared_whole_and_as_text(api):
    odd = "a=b&c é%_'\"\\"
    number, text = without_vm(api, run=7, best=True), without_vm(api, run="7", best="no")
    longer, other = without_vm(api, run=77, note=odd), without_vm(api, walk=7, note="")
    assert find(api, "label=run=7") == find(api, "label=run%3D7") == [number, text]
    assert find(api, "label=run=7&label=best=true") == [number]
    assert find(api, f"label=note={quote(odd)}") == [longer]
    assert find(api, "label=note=") == [other]
    for miss in ("run=07", "run=%25", "run=_", "un=7", "best=1", "run=7&label=run=77"):
        assert find(api, f"label={miss}") == [], miss


def test_pages_of_a_filter_are_full_and_miss_nothing(api):
    made = [without_vm(api, third=number % 3) for number in range(15)]
    pages = list(api.pages("/v1/sandboxes?label=third=0", limit=2))
    assert [len(page) for page in pages] == [2, 2, 1]
    assert find(api, "label=third=0", limit=2) == made[::3]


def test_filters_on_state_template_and_parent_must_all_fit(api):
    run = new_key()
    parent = api.create(metadata={"run": run})
    (child,) = parent.fork()
    child.pause()
    failed = without_vm(api, "seedling:old", run=run)

    def within(query):
        return find(api, f"label=run={run}&{query}")

    assert within("state=running") == [parent.id]
    assert within("state=paused,failed") == within("state=Paused,%20FAILED") == [child.id, failed]
    assert within("state=suspended") == []
    assert within("template=seed") == within("template=seed:latest") == [parent.id, child.id]
    assert within("template=seedling") == within("template=seedling:old") == [failed]
    assert within("template=seedling:new") == within("template=see") == []
    assert within(f"parent_id={parent.id}") == [child.id]
    assert within(f"parent_id={parent.id}&state=running") == []
    assert within(f"parent_id=sbx_{UNUSED_UUID}") == []

    child.update(metadata={"run": "another"})
    assert within("template=seed") == [parent.id]


def test_a_delete_by_label_takes_what_fits_and_nothing_else(api, sandbox):
    run = new_key()
    parent = api.create(metadata={"run": run})
    (child,) = parent.fork()
    child.suspend()
    failed, bystander = without_vm(api, run=run), without_vm(api, run=run + "x")

    def delete(query):
        answer = api.delete(f"/v1/sandboxes?label=run={run}{query}").expect(202)
        assert answer["more"] is False
        for accepted in answer["data"]:
            assert api.succeed(accepted)["kind"] == "delete_sandbox"
        return {accepted["sandbox_id"] for accepted in answer["data"]}

    assert delete("&state=failed") == {failed}
    assert delete("") == {parent.id, child.id}
    assert delete("") == set()
    assert find(api, f"label=run={run}") == []
    assert (Sandbox(api, bystander).state, sandbox.state) == ("failed", "running")


@pytest.mark.slow
def test_a_delete_of_over_a_thousand_says_that_there_are_more(api):
    for _ in range(1001):
        without_vm(api, run="many")
    for count, more in [(1000, True), (1, False)]:
        answer = api.delete("/v1/sandboxes?label=run=many").expect(202)
        assert (len(answer["data"]), answer["more"]) == (count, more)
        for accepted in answer["data"]:
            api.succeed(accepted)


@pytest.mark.parametrize(
    "query",
    ["label=", "label=run", "state=asleep", "parent_id=sbx_1"],
    ids=brief,
)
def test_a_wrong_filter_is_refused_and_not_ignored(api, query):
    kept = without_vm(api, run=7)
    for method in ("GET", "DELETE"):
        answer = api.request(method, f"/v1/sandboxes?label=run=7&{query}")
        assert query.partition("=")[0] in answer.expect_error(400, "invalid_request")["message"]
    assert find(api, "label=run=7") == [kept]


@pytest.mark.parametrize("query", ["", "?state=failed", "?labels=run=7", "?template=absent"])
def test_a_delete_needs_a_label(api, query):
    kept = without_vm(api, run=7)
    refusal = api.delete(f"/v1/sandboxes{query}").expect_error(400, "invalid_request")
    assert "label" in refusal["message"]
    assert find(api, "label=run=7") == [kept]
