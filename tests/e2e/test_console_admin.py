"""The console's pages for templates, secrets, pools, nodes, keys and the audit log."""

import base64

import pytest
from playwright.sync_api import expect

from support.images import Layout, busybox_layer
from support.lab_http import Reply
from support.registry import mock_registry
from support.teams import acting_as, log_in, organisations

SECRETS = "/v1/credential-references"
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def org(lab):
    with organisations(lab.api) as make:
        yield make()


def go(page, title):
    page.get_by_role("navigation", name="Main").get_by_role("link", name=title).press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(title)


def held_by(page):
    """All the text that the page holds, shown or not."""
    fields = "[...document.querySelectorAll('input')].map((input) => input.value)"
    return page.content() + page.evaluate(f"JSON.stringify([{fields}, localStorage, location])")


def test_a_secret_and_a_key_from_their_making_to_the_audit_log(console, org):
    page = console.log_in(org.admin, "/secrets")
    expect(page.get_by_text("No secrets yet")).to_be_visible()
    fields = {"Name": "GIT_TOKEN", "Value": " first-value ", "Hosts": "a.test, *.b.test"}
    console.answer("New secret", "Store", fields)
    expect(console.row("GIT_TOKEN")).to_contain_text("a.test")
    expect(console.answer("Replace GIT_TOKEN", "Replace", {"Value": "second-value"})).to_be_hidden()
    (secret,) = org.admin.items(SECRETS)
    assert (sorted(secret["hosts"]), secret["version"]) == (["*.b.test", "a.test"], 2)
    assert "first-value" not in held_by(page)
    assert "second-value" not in held_by(page)
    console.answer("Delete GIT_TOKEN", "Delete")
    expect(page.get_by_text("No secrets yet")).to_be_visible()

    go(page, "Keys")
    dialog = console.answer("New key", "Create", {"Name": MARKUP})
    made = acting_as(org.admin, dialog.locator("code").inner_text())
    me = made.get("/auth/v1/me").expect(200)
    assert (me["role"], me["key"]["name"], bool(me["expires_at"])) == ("member", MARKUP, True)
    page.keyboard.press("Escape")
    expect(dialog).to_be_hidden()
    assert made.token not in held_by(page)
    console.answer(f"Revoke {MARKUP}", "Revoke")
    expect(console.row(MARKUP)).to_contain_text("revoked")
    assert made.get("/auth/v1/me").status == 401

    go(page, "Audit log")
    page.get_by_label("Target").fill(me["key"]["id"])
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_contain_text(["DELETE", "POST"])
    expect(page.locator("tbody tr")).to_have_count(2)
    expect(console.row(MARKUP)).to_have_count(2)


@pytest.mark.slow
def test_a_key_is_shown_though_its_dialog_was_hidden(console, org):
    page, held = console.log_in(org.admin, "/keys"), []

    def hold(route):
        held.append(route)

    page.route("**/api-keys", hold)
    dialog = console.answer("New key", "Create", {"Name": "late"})
    dialog.get_by_role("button", name="Hide").click()
    expect(dialog).to_have_count(0)
    (making,) = held
    making.continue_()
    made = acting_as(org.admin, dialog.locator("code").inner_text())
    assert made.get("/auth/v1/me").expect(200)["key"]["name"] == "late"


@pytest.mark.slow
def test_the_audit_log_has_pages_and_keeps_its_filters(console, org):
    reader = org.client("read_only")
    for _ in range(60):
        reader.delete(f"{SECRETS}/missing").expect(403)
    org.admin.delete(f"{SECRETS}/missing").expect(404)
    page = console.log_in(org.admin, "/audit")
    rows = page.locator("tbody tr")
    page.get_by_label("Outcome").select_option("denied")
    page.get_by_label("Time").select_option("1")
    page.get_by_role("button", name="Search").click()
    expect(rows.filter(has_text="denied 403")).to_have_count(50)
    page.reload()
    expect(rows.filter(has_text="denied 403")).to_have_count(50)
    page.get_by_role("button", name="Next").click()
    expect(rows).to_have_count(10)
    page.get_by_label("Actor").fill("nobody")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No entries match")).to_be_visible()


@pytest.mark.slow
def test_each_role_is_offered_only_what_it_may_do(console, org):
    body = {"provider": "local", "request_id": "1", "name": "KEPT", "value": "v"}
    org.admin.post(SECRETS, body).expect(201)
    page = console.log_in(org.client("read_only"))
    links = page.get_by_role("navigation", name="Main").get_by_role("link")
    expect(links).to_have_text(["Sandboxes", "Templates", "Secrets", "Pools", "Keys"])
    seen = {"Templates": "seed", "Secrets": "KEPT", "Pools": "No pools", "Keys": "No keys of yours"}
    for title, text in seen.items():
        go(page, title)
        expect(page.get_by_role("main")).to_contain_text(text)
        expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)
    expect(console.open("/nodes").get_by_text("needs the role operator")).to_be_visible()

    console.log_in(org.client("member"), "/keys")
    expect(page.get_by_text("Ask an administrator")).to_be_visible()
    console.log_in(log_in(org.admin, org.user("member")["email"]), "/keys")
    page.get_by_role("button", name="New key").click()
    expect(page.get_by_label("Role").get_by_role("option")).to_have_text(["read-only", "member"])


@pytest.mark.slow
def test_a_dockerfile_is_built_watched_tagged_and_deleted(console, org):
    page = console.log_in(org.admin, "/templates")
    fields = {"Template name": "app:v1", "Dockerfile": "FROM template:base\nCOPY . /"}
    dialog = console.answer("Build a Dockerfile", "Build", fields)
    expect(dialog.get_by_role("alert")).to_contain_text("Dockerfile:2")
    shout = f"echo {base64.b64encode(MARKUP.encode()).decode()} | base64 -d; echo"
    dialog.get_by_label("Dockerfile").fill(f"FROM template:base\nRUN {shout}; sleep 600")
    dialog.get_by_role("button", name="Build").click()
    expect(page.get_by_role("log")).to_contain_text(MARKUP)
    expect(page.get_by_role("heading", level=1)).to_contain_text("running")
    console.answer("Cancel build", "Stop")
    expect(page.get_by_role("heading", level=1)).to_contain_text("failed")
    go(page, "Templates")
    expect(console.row("app:v1")).to_contain_text("failed")

    fields["Dockerfile"] = 'FROM template:base\nENV MARK=here\nCMD ["sleep", "600"]'
    console.answer("Build a Dockerfile", "Build", fields)
    expect(page.get_by_text("airlock create -t app:v1")).to_be_visible()
    assert org.admin.get("/v1/templates/app:v1/release").json["config"]["start"]
    page.get_by_role("link", name="app", exact=True).click()
    console.answer("Tag app:v1", "Tag", {"Tag": "stable"})
    page.get_by_role("button", name="Inspect app:stable").click()
    expect(page.get_by_role("dialog")).to_contain_text("MARK=here")
    page.keyboard.press("Escape")
    console.answer("Delete app:v1", "Delete")
    expect(page.get_by_role("table", name="Releases").locator("tbody tr")).to_contain_text(
        ["stable"]
    )
    expect(page.get_by_role("button", name="Delete app:v1")).to_be_hidden()
    console.answer("Delete", "Delete")
    expect(page.get_by_role("heading", level=1)).to_have_text("Templates")
    assert org.admin.get("/v1/templates/app").status == 404


@pytest.mark.slow
def test_a_private_image_is_pulled(console, org, world, tmp_path):
    layout = Layout(tmp_path)
    manifest, *_ = mock_registry(world, layout, layout.image("app", busybox_layer()))
    granted, login = world.routes[manifest], f"Basic {base64.b64encode(b'ada:pass').decode()}"
    refused = Reply(b"", status=401, headers={"www-authenticate": 'Basic realm="lab"'})
    world.routes[manifest] = lambda request: (
        granted if request.header("authorization") == login else refused
    )
    page = console.log_in(org.admin, "/templates")
    fields = {"Template name": "pulled", "Image": " cdn.test/app "}
    console.answer(
        "Pull an image", "Pull", fields | {"Registry user": "ada", "Password or token": "pass"}
    )
    expect(page.get_by_text("airlock create -t pulled:latest")).to_be_visible()
    go(page, "Templates")
    expect(page.get_by_role("table", name="Templates")).to_contain_text("pulled")


@pytest.mark.slow
def test_pools_and_the_single_machine(console, org):
    operator = org.client("operator")
    page = console.log_in(operator, "/pools")
    console.answer("Create your first pool", "Create", {"VMs to keep ready": "1"})
    expect(console.row("seed")).to_contain_text("1 of 1")
    dialog = console.answer("Resize seed:latest", "Resize", {"VMs to keep ready": "1024"})
    expect(dialog.get_by_role("alert")).to_contain_text("MiB")
    page.keyboard.press("Escape")
    console.answer("Resize seed:latest", "Resize", {"VMs to keep ready": "0"})
    expect(page.get_by_text("No pools")).to_be_visible()
    assert operator.items("/v1/pools") == []

    go(page, "Nodes")
    expect(page.get_by_role("region", name="This machine")).to_contain_text(
        operator.info()["runtime"]
    )
    expect(page.get_by_text("airlock cluster token")).to_be_visible()
