"""Reading templates."""

import json

import pytest

from support.shapes import seconds


def test_templates_are_listed_by_name_in_pages(api):
    pages = list(api.pages("/v1/templates", limit=1))
    assert [[template["name"] for template in page] for page in pages] == [["base"], ["seed"]]


def test_a_template_shows_its_release_and_its_booted_shapes(server, api, sandbox):
    template = api.get("/v1/templates/seed").expect(200)
    [variant] = template.pop("variants")
    assert (template["name"], template["description"]) == ("seed", None)
    assert template.keys() == {"name", "description", "created_at", "updated_at"}
    times = [template["created_at"], variant.pop("built_at"), template["updated_at"]]
    assert len({seconds(time) for time in times}) == 1

    data = server.state / "data"
    snapshots = variant.pop("snapshots")
    assert (1, 512) in [(each["vcpu"], each["memory_mib"]) for each in snapshots]
    bases = [data / "bases" / each["snapshot_hash"].removeprefix("sha256:") for each in snapshots]
    rootfs = json.loads((bases[0] / "manifest.json").read_text())["rootfs"]
    assert variant == {
        "reference": "seed:latest",
        "content_hash": sandbox.get()["template_digest"],
        "runtime": api.info()["runtime"],
        "arch": "x86_64",
        "artifact_size_bytes": (data / "blobs" / rootfs).stat().st_size,
        "has_base_snapshot": True,
        "base_snapshot_size_bytes": sum(
            file.stat().st_blocks * 512 for base in bases for file in base.iterdir()
        ),
        "resources": {"vcpu": 1, "memory_mib": 512, "disk_mib": 10240},
    }


@pytest.mark.parametrize(
    ("name", "status", "cause"),
    [
        ("see", 404, "no template named see"),
        ("zebra", 404, "no template named zebra"),
        ("seed:latest", 400, "without a tag"),
        ("two%20words", 400, "a template's name"),
        ("x" * 256, 400, "a template's name"),
    ],
)
def test_a_wrong_name_is_refused_with_its_cause(api, name, status, cause):
    assert cause in json.dumps(api.get(f"/v1/templates/{name}").expect(status))
