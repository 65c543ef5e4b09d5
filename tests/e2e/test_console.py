"""The console in Chromium: logins, the list, roles, themes and the keyboard."""

import re

import pytest
from playwright.sync_api import expect

from support import wait_until
from support.console_pages import (
    actions,
    confirm,
    connection,
    open_shell,
    open_tab,
    press,
    rows,
    run,
    screen,
    state,
)
from support.lab_guest import Guest
from support.teams import PASSWORD, acting_as, organisations

MARKUP = "<img src=x onerror=alert(1)>"
STORED_TOKEN = "localStorage.getItem('airlock.token')"
MAX_TAB_STOPS = 40
ABSENT = "sbx_00000000-0000-7000-8000-000000000000"


@pytest.fixture
def org(lab):
    with organisations(lab.api) as new_org:
        yield new_org()


def login_link(lab):
    return re.search(r"http\S+#login=\S+", lab.cli("console", "--no-open"))[0]


def test_from_a_login_link_to_an_allowed_host(console, lab):
    page = console.page
    page.goto(login_link(lab))
    press(page, "New sandbox")
    assert "login" not in page.url
    page.get_by_label("Name", exact=True).fill("story")
    page.get_by_label("Allowed hosts").fill("api.test")
    confirm(page, "Create")
    expect(state(page)).to_have_text("running")

    open_shell(page)
    page.keyboard.type("echo $((6 * 7))th\n")
    expect(screen(page)).to_contain_text("42th")
    fetch = "curl -so page -w 'status %{http_code}\\n' http://cdn.test/logo"
    run(page, fetch, "status 403")

    open_tab(page, "Network")
    requests = rows(page, "Network log", "cdn.test:80/logo")
    expect(requests).to_contain_text("refused")
    press(requests, "Allow this host: cdn.test")
    confirm(page, "Allow")
    expect(requests).to_contain_text("Now allowed")

    open_tab(page, "Terminal")
    run(page, fetch, "status 200")
    open_tab(page, "Network")
    expect(requests).to_contain_text(["allow domain cdn.test", "default deny"])
    egress = Guest(lab.api, re.search(r"sbx_[\w-]+", page.url)[0]).get()["network_policy"]["egress"]
    assert egress["allow"] == [{"domain": "api.test"}, {"domain": "cdn.test"}]
    assert egress["default_action"] == "deny"


@pytest.mark.slow
def test_a_link_works_once_and_logging_out_ends_its_token(console, lab):
    page, link = console.page, login_link(lab)
    page.goto(link)
    expect(page.get_by_role("heading", name="Sandboxes")).to_be_visible()
    token = page.evaluate(STORED_TOKEN)
    assert console.context.cookies() == []
    press(page, "Log out")
    expect(page.get_by_label("Password")).to_be_visible()
    assert page.evaluate(STORED_TOKEN) is None
    acting_as(lab.api, token).get("/auth/v1/me").expect(401)

    page.goto(link)
    expect(page.get_by_text("This link has been used or has expired")).to_be_visible()
    assert "login" not in page.url


@pytest.mark.slow
def test_anothers_link_replaces_a_login_only_after_asking(console, lab, org):
    def follow(maker):
        with page.expect_response("**/auth/v1/sessions") as answer:
            console.open(f"login={maker.post('/auth/v1/login-links').expect(201)['code']}")
        return answer.value.json()["token"]

    console.page.set_viewport_size({"width": 360, "height": 740})
    page = console.log_in()
    who = page.locator(".sidebar .identity")
    own = follow(lab.api)
    wait_until(lambda: page.evaluate(STORED_TOKEN) == own, "one's own link to log in unasked")

    declined = acting_as(lab.api, follow(org.admin))
    expect(page.get_by_role("dialog")).to_contain_text(org.name)
    confirm(page, "Cancel")
    wait_until(lambda: declined.get("/auth/v1/me").status == 401, "the declined login to end")
    assert page.evaluate(STORED_TOKEN) == own
    expect(who).to_contain_text("Organisation default")

    follow(org.admin)
    confirm(page, "Switch")
    expect(who).to_contain_text(f"Organisation {org.name}")
    expect(who).to_be_in_viewport()
    console.screenshot("identity")


@pytest.mark.slow
def test_a_password_logs_in_until_the_login_ends(console, org):
    user, page = org.user("member"), console.open()
    page.get_by_label("E-mail address").fill(f" {user['email'].upper()} ")
    page.get_by_label("Password").fill("not the password")
    press(page, "Log in")
    expect(page.get_by_role("alert")).to_contain_text("password")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Create your first sandbox")).to_be_visible()

    login = acting_as(org.operator, page.evaluate(STORED_TOKEN))
    assert login.delete("/auth/v1/session").status == 204
    expect(page.get_by_text("Your login has ended")).to_be_visible()


@pytest.mark.slow
def test_the_list_is_live_and_filters_and_pages(console, lab):
    wanted = lab.api.create(name="wanted", metadata={"run": 42})
    # Creates that fail leave records, and cost no VM.
    for _ in range(50):
        lab.api.fail(lab.api.begin_create(template="absent"), "not_found")
    page = console.log_in()
    listed = rows(page, "Sandboxes")
    expect(listed).to_have_count(50)
    press(page, "Next")
    expect(listed).to_have_count(2)

    for text in ("run=42", " wanted ", wanted.id[-12:]):
        page.get_by_role("searchbox").fill("nothing")
        expect(page.get_by_text("No sandbox fits")).to_be_visible()
        page.get_by_role("searchbox").fill(text)
        expect(listed).to_contain_text(["wanted"])
    page.get_by_role("link", name="wanted").focus()
    wanted.pause()
    expect(listed).to_contain_text("paused")
    expect(page.get_by_role("link", name="wanted")).to_be_focused()

    page.get_by_role("searchbox").fill("")
    page.get_by_label("State").select_option("paused")
    page.reload()
    expect(listed).to_have_text([re.compile("wanted")])


@pytest.mark.slow
def test_the_create_dialog_reads_hosts_as_people_write_them(console, lab):
    page = console.log_in()
    press(page, "New sandbox")
    for hosts, problem in {"git.test/team": "is not a host", "a..test": "allow[0]"}.items():
        page.get_by_label("Allowed hosts").fill(hosts)
        press(page, "Create")
        expect(page.get_by_role("alert")).to_contain_text(problem)
    assert len(lab.api.sandboxes()) == 1

    hosts = "HTTPS://API.test/\r\n\r\n *.other.test, db.test:5432 192.0.2.0/24\n203.0.113.16"
    page.get_by_label("Allowed hosts").fill(hosts)
    with page.expect_request(lambda request: request.method == "POST") as sent:
        confirm(page, "Create")
    assert sent.value.post_data_json["resources"] == {}
    assert lab.api.sandboxes()[0]["network_policy"]["egress"]["allow"] == [
        {"domain": "api.test"},
        {"wildcard_domain": "*.other.test"},
        {"domain": "db.test", "ports": [5432]},
        {"cidr": "192.0.2.0/24"},
        {"ip": "203.0.113.16"},
    ]


@pytest.mark.slow
def test_names_labels_and_logs_stay_text(console, lab):
    guest = lab.create(name=f"{MARKUP}\u202egpj.exe", metadata={MARKUP: "\u2066x"})
    guest.curl("--globoff", "http://cdn.test/<img/src=x>")
    shown = f"{MARKUP}\u2039U+202E\u203agpj.exe"
    page = console.log_in()
    page.get_by_role("link", name=shown).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(shown)
    expect(page).to_have_title(f"{shown} · Airlock")
    expect(page.get_by_text(f"{MARKUP}=\u2039U+2066\u203ax")).to_be_visible()
    open_tab(page, "Network")
    expect(rows(page, "Network log", "/<img/src=x>")).to_be_visible()
    press(page, "Delete")
    expect(page.get_by_role("dialog")).to_contain_text(shown)
    expect(page.locator("main img, dialog img")).to_have_count(0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "route", ["/nowhere", "/sandboxes/%2E%2E", "/sandboxes/%", f"/sandboxes/{ABSENT}"]
)
def test_an_address_that_leads_nowhere_says_so(console, route):
    page = console.log_in(route=route)
    expect(page.get_by_role("heading", name="Not found")).to_be_visible()


@pytest.mark.slow
def test_a_read_only_user_sees_no_control_that_changes_anything(console, org):
    guest = Guest(org.admin, org.admin.create(name="theirs").id)
    guest.exec("curl", "http://cdn.test/")
    guest.checkpoint(name="kept")
    page = console.log_in(org.client("read_only"))
    controls = page.get_by_role("main").get_by_role("button")
    expect(rows(page, "Sandboxes")).to_have_count(1)
    expect(controls).to_have_count(0)

    console.open(f"/sandboxes/{guest.id}?tab=terminal")
    expect(page.get_by_role("tab")).to_have_text(["Overview", "Network"])
    expect(rows(page, "Checkpoints", "kept")).to_be_visible()
    expect(page.get_by_role("figure", name="Memory")).to_contain_text("MiB")
    expect(controls).to_have_count(0)
    open_tab(page, "Network")
    expect(rows(page, "Network log", "HTTP")).to_contain_text("refused")
    expect(controls).to_have_count(0)


@pytest.mark.slow
def test_the_theme_follows_the_system_until_it_is_switched(console):
    page = console.log_in()
    body = page.locator("body")
    light, dark = re.compile(r"rgb\(2\d\d,"), re.compile(r"rgb\(\d\d,")
    expect(body).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", dark)
    press(page, "Switch theme")
    page.reload()
    expect(body).to_have_css("background-color", light)


@pytest.mark.slow
def test_a_narrow_window_never_scrolls_sideways(console, lab):
    guest = lab.create(name="n" * 200)
    guest.curl(f"http://cdn.test/{'p' * 200}")
    console.page.set_viewport_size({"width": 360, "height": 740})
    page = console.log_in()
    overflow = "document.documentElement.scrollWidth - innerWidth"
    expect(rows(page, "Sandboxes")).to_have_count(2)
    assert page.evaluate(overflow) <= 0
    console.open(f"/sandboxes/{guest.id}")
    for tab, sign in {"Overview": "No checkpoints", "Files": ".bashrc", "Network": "ppp"}.items():
        open_tab(page, tab)
        expect(page.get_by_text(sign)).to_be_visible()
        assert page.evaluate(overflow) <= 0, tab


def tab_to(page, control, key="Tab"):
    expect(control).to_be_visible()
    for _ in range(MAX_TAB_STOPS):
        if control.evaluate("control => control === document.activeElement"):
            expect(control).to_have_css("outline-style", "solid")
            return
        page.keyboard.press(key)
    pytest.fail(f"the keyboard does not reach {control}")


@pytest.mark.slow
def test_the_keyboard_alone_is_enough(console):
    page = console.log_in()
    keys = page.keyboard
    new = page.get_by_role("button", name="New sandbox")
    expect(new).to_be_visible()
    keys.press("Tab")
    expect(page.get_by_role("button", name="Skip to the content")).to_be_in_viewport()
    for key in ("Enter", "Tab", "Enter"):
        keys.press(key)
    expect(page.get_by_label("Name", exact=True)).to_be_focused()
    keys.press("Escape")
    expect(new).to_be_focused()
    expect(new).to_be_enabled()
    keys.press("Enter")
    expect(page.get_by_label("Name", exact=True)).to_be_focused()
    keys.type("keyed\n")

    tab_to(page, page.get_by_role("button", name="Pause"))
    keys.press("Enter")
    expect(page.get_by_role("button", name="Wake", exact=True)).to_be_focused()
    keys.press("Enter")
    expect(actions(page).first).to_have_text("Pause")

    tab_to(page, page.get_by_role("tab", name="Overview"))
    keys.press("ArrowRight")
    tab_to(page, page.get_by_role("button", name="Open a shell"))
    keys.press("Enter")
    expect(connection(page)).to_have_text("Connected")
    expect(screen(page)).to_contain_text("$")
    keys.type("ls -d /us")
    keys.press("Tab")
    expect(screen(page)).to_contain_text("/usr/")
    keys.press("Shift+Escape")
    expect(page.get_by_role("button", name="End shell")).to_be_focused()

    tab_to(page, page.get_by_role("button", name="Delete"), "Shift+Tab")
    keys.press("Enter")
    expect(page.get_by_role("button", name="Cancel")).to_be_focused()
    keys.press("Tab")
    keys.press("Enter")
    expect(rows(page, "Sandboxes")).to_have_count(1)
