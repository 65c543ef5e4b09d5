"""How the console's files are served, and its terminal under their policy."""

import pytest
from playwright.sync_api import expect

from support import ROOT, wait_until

BROWSER = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}
TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}


def fetch(api, path, method="GET", **options):
    return api.request(method, path, token=None, **options)


def policy_of(answer):
    directives = [part.split() for part in answer.headers["content-security-policy"].split(";")]
    assert len({name for name, *_ in directives}) == len(directives)
    return {name: sources for name, *sources in directives}


def test_every_file_is_built_in(api):
    web = ROOT / "web"
    files = [path for path in web.rglob("*.*") if path.name != "tsconfig.json"]
    assert len(files) > 10
    for path in files:
        answer = fetch(api, f"/console/{path.relative_to(web)}")
        assert (answer.status, answer.body) == (200, path.read_bytes()), path
        assert answer.headers.get_content_type() == TYPES[path.suffix]
    assert fetch(api, "/console/?x=1").body == (web / "index.html").read_bytes()
    assert b"MIT" in fetch(api, "/console/xterm/copyright.txt").body.replace(b"Expat", b"MIT")
    for path in ("tsconfig.json", "lib", "lib/", "../v1/info", "%2e%2e/llms.txt", "main.js/"):
        assert fetch(api, f"/console/{path}").status == 404, path


def test_a_browser_is_led_there_and_other_clients_are_not(api):
    for path in ("/", "/console"):
        answer = fetch(api, path, headers=BROWSER)
        assert (answer.status, answer.headers["location"]) == (302, "/console/")
    fetch(api, "/").expect_error(401, "unauthorized")
    api.get("/", headers=BROWSER).expect_error(404, "not_found")
    fetch(api, "/console/", "POST").expect_error(401, "unauthorized")


def test_files_are_revalidated(api):
    whole, head = fetch(api, "/console/main.js"), fetch(api, "/console/main.js", "HEAD")
    tag = whole.headers["etag"]
    assert whole.headers["cache-control"] == "no-cache"
    assert (head.headers["etag"], head.headers["content-length"]) == (tag, str(len(whole.body)))
    for held in (tag, f'"other", W/{tag}'):
        again = fetch(api, "/console/main.js", headers={"If-None-Match": held})
        assert (again.status, again.body, policy_of(again)) == (304, b"", policy_of(whole))
    assert fetch(api, "/console/", headers={"If-None-Match": tag}).status == 200


@pytest.mark.parametrize("path", ["/console/", "/console/icon.svg", "/console/missing"])
def test_the_policy_is_strict(api, path):
    answer = fetch(api, path)
    own, none = ["'self'"], ["'none'"]
    assert policy_of(answer) == {
        "default-src": none,
        **dict.fromkeys(["script-src", "style-src", "img-src"], own),
        **dict.fromkeys(["base-uri", "form-action", "frame-ancestors", "trusted-types"], none),
        "require-trusted-types-for": ["'script'"],
        "connect-src": [*own, api.data_url, api.data_url.replace("http", "ws")],
    }
    assert answer.headers.get_all("x-content-type-options") == ["nosniff"]
    assert answer.headers["referrer-policy"] == "no-referrer"
    assert answer.headers["cross-origin-opener-policy"] == "same-origin"
    assert answer.headers["cross-origin-resource-policy"] == "same-origin"
    assert "access-control-allow-origin" not in answer.headers


@pytest.mark.parametrize(
    ("header", "host"),
    [
        ("Airlock.Example.Test:9", "airlock.example.test"),
        ("[::1]:8080", "*"),
        ("a.test; script-src *", None),
        ("a.test 'unsafe-inline'", None),
        ("a.test,b.test", None),
        ("*", None),
    ],
)
def test_the_data_plane_is_on_the_host_that_was_asked_for(api, header, host):
    port = api.info()["data_plane_port"]
    policy = policy_of(fetch(api, "/console/", headers={"Host": header}))
    sources = [f"{scheme}://{host}:{port}" for scheme in ("http", "ws") if host]
    assert policy == policy_of(fetch(api, "/console/")) | {"connect-src": ["'self'", *sources]}


@pytest.mark.slow
def test_a_configured_data_plane_is_named_instead(new_server):
    api = new_server("--pool", 0, "--data-url", "https://sandbox.example.test").api
    sources = ["'self'", "https://sandbox.example.test", "wss://sandbox.example.test"]
    assert policy_of(fetch(api, "/console/"))["connect-src"] == sources


def test_no_origin_of_a_guest_has_the_console(api, sandbox):
    guest = f"8000-{sandbox.id.removeprefix('sbx_').replace('-', '')}.localhost"
    asked = [(api.data_url, host) for host in ("localhost", "api.localhost", guest)]
    for origin, host in [*asked, (api.url, guest)]:
        for path in ("/", "/console/", "/console/main.js"):
            answer = fetch(api, path, origin=origin, headers=BROWSER | {"Host": host})
            assert answer.status >= 400, (origin, host, path)
            assert "trusted-types" not in answer.headers.get("content-security-policy", "")


def test_a_guests_page_is_only_ever_saved(api, sandbox):
    sandbox.sh("echo '<script>alert(1)</script>' >/tmp/page.html")
    answer = api.get(f"{sandbox.path}/files/content?path=/tmp/page.html", headers=BROWSER)
    assert answer.body.startswith(b"<script>")
    assert answer.headers.get_content_type() == "application/octet-stream"
    assert answer.headers["content-disposition"].startswith("attachment;")
    assert answer.headers.get_all("x-content-type-options") == ["nosniff"]
    assert "sandbox" in policy_of(answer)


OPEN_TERMINAL = """async () => {
    const { openTerminal } = await import("/console/xterm.js");
    const box = document.body.insertBefore(document.createElement("div"), document.body.firstChild);
    box.style.cssText = "width: 640px; height: 240px";
    const theme = { background: "#101820", foreground: "#e0e0e0", selectionBackground: "#446688" };
    const terminal = await openTerminal(box, { theme, filterKey: (event) => event.key !== "F2" });
    const heard = { typed: [], sizes: [] };
    terminal.onData((bytes) => heard.typed.push(...bytes));
    terminal.onResize((size) => heard.sizes.push(size));
    terminal.focus();
    Object.assign(window, { box, terminal, heard });
    return terminal.size;
}"""
OUTPUT = (
    "\x1b]0;new title\x07\x1b]52;c;c3RvbGVu\x07\x1b]8;;http://a.test/\x07link\x1b]8;;\x07 "
    "\x1b[38;2;255;128;0m<b>caf\u00e9</b>\x1b[0m \x1b[1;32mdone\x1b[0m\r\n$ "
)


def test_the_terminal_works_under_the_policy(console):
    page = console.open()
    expect(page).to_have_title("Log in · Airlock")
    size = page.evaluate(OPEN_TERMINAL)
    assert 60 < size["cols"] < 100
    assert 10 < size["rows"] < 24

    one_by_one = "bytes => bytes.forEach((byte) => terminal.write(Uint8Array.of(byte)))"
    page.evaluate(one_by_one, list(OUTPUT.encode()))
    expect(page.locator(".xterm-text")).to_have_text("link <b>café</b> done $")
    page.mouse.click(12, 8)
    assert (page.title(), len(console.context.pages)) == ("Log in · Airlock", 1)
    expect(page.locator(".xterm-cursor-pointer")).to_have_count(0)

    for key in ("a", "Space", "F2", "Control+c", "Enter"):
        page.keyboard.press(key)
    page.evaluate(
        "box.style.width = '320px'; terminal.fit(); terminal.setTheme({ red: '#ff0000' })"
    )
    heard = page.evaluate("heard")
    assert bytes(heard["typed"]) == b"a \x03\r"
    assert [(new["cols"] < size["cols"] / 2 + 1, new["rows"]) for new in heard["sizes"]] == [
        (True, size["rows"])
    ]
    console.screenshot("terminal")
    page.evaluate("terminal.dispose(); terminal.write('late')")
    expect(page.locator(".xterm")).to_have_count(0)


@pytest.mark.slow
def test_the_browser_enforces_the_policy_and_the_fixture_hears_of_it(console):
    page = console.open()
    page.evaluate("""() => {
        fetch("http://127.0.0.1:1/").catch(() => {});
        document.body.setAttribute("style", "color: red");
        setTimeout(() => (document.body.innerHTML = "<b>markup</b>"));
    }""")
    expected = ["connect-src", "style-src", "require-trusted-types-for", "TypeError"]

    def heard():
        assert page.locator("b").count() == 0
        return all(word in " ".join(console.faults) for word in expected)

    wait_until(heard, "the violations to be reported")
    console.faults.clear()
