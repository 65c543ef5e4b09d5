"""A sandbox's page in Chromium: its life, plots, terminal, files and network."""

import re
import tarfile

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
from support.lab_policy import credential, destination, policy
from support.lab_world import ADDRESSES
from support.teams import organisations

pytestmark = pytest.mark.slow

PAGE = b"<script>document.title = 'ran'</script>\r\n<h1>\x1b[31mred</h1>\r\n"


def visit(console, sandbox, tab="overview"):
    return console.log_in(sandbox.api, f"/sandboxes/{sandbox.id}?tab={tab}")


def test_each_state_offers_its_own_actions(console, lab):
    sandbox = lab.api.create()
    page = visit(console, sandbox)
    for action, reached, offered in [
        ("Pause", "paused", ["Wake", "Suspend", "Stop"]),
        ("Suspend", "suspended", ["Wake", "Stop"]),
        ("Wake", "running", ["Pause", "Suspend", "Stop"]),
        ("Stop", "stopped", ["Start"]),
        ("Start", "running", ["Pause", "Suspend", "Stop"]),
    ]:
        press(page, action)
        if action == "Stop":
            confirm(page, "Stop")
        expect(state(page)).to_have_text(reached)
        expect(actions(page)).to_have_text([*offered, "Fork", "Checkpoint", "Delete"])
        assert sandbox.state == reached

    press(page, "Delete")
    confirm(page, "Cancel")
    assert sandbox.state == "running"
    sandbox.delete()
    expect(page.get_by_text("This sandbox has been deleted")).to_be_visible()
    expect(actions(page)).to_have_count(0)


def test_a_checkpoint_is_taken_rolled_back_to_and_deleted(console, lab):
    sandbox = lab.api.create()
    page = visit(console, sandbox)
    open_shell(page)
    run(page, "word=earl; echo ${word}y", "early")
    press(page, "Checkpoint")
    page.get_by_label("Name", exact=True).fill("clean")
    confirm(page, "Take checkpoint")
    run(page, "word=lat; echo ${word}er", "later")
    open_tab(page, "Overview")
    press(page, "Roll back to clean")
    confirm(page, "Roll back")
    open_tab(page, "Terminal")
    expect(connection(page)).to_have_text("Connected")
    run(page, "echo ${word}iest", "earliest")
    open_tab(page, "Overview")
    press(page, "Delete clean")
    confirm(page, "Delete")
    assert sandbox.snapshots() == []


def test_the_lineage_shows_ancestors_and_children(console, lab):
    root = lab.api.create(name="root")
    (child,) = root.fork()
    page = visit(console, child)
    press(page, "Fork")
    page.get_by_label("Copies").fill("2")
    confirm(page, "Fork")
    lineage = page.get_by_role("region", name="Lineage")
    expect(lineage.locator("li li li a")).to_have_count(2)
    lineage.locator("li li li a").first.click()
    expect(lineage.get_by_role("link")).to_have_text(["root", child.id[-12:]])
    root.delete()
    expect(lineage).to_contain_text(f"{root.id[-12:]} (deleted)")


def test_the_plots_follow_the_guest(console, lab):
    sandbox = lab.api.create()
    page = visit(console, sandbox)
    cpu, memory = (page.get_by_role("figure", name=name) for name in ("CPU", "Memory"))
    expect(cpu).to_contain_text(re.compile(r"CPU[0-2]?\d% of 1 vCPU"))
    open_shell(page)
    run(
        page,
        'python3 -c \'held = b"x" * (250 << 20); print(6 * 7, "held")\nwhile 1: 0\'',
        "42 held",
    )
    expect(cpu).to_contain_text(re.compile(r"([6-9]\d|100)%"))
    expect(memory).to_contain_text(re.compile(r"Memory(2[5-9]|3\d)\d MiB"))
    for plot in (cpu, memory):
        points = plot.locator("polyline").last.get_attribute("points").split()
        depth = float(points[-1].split(",")[1])
        assert 0 <= depth < 50


def test_looking_neither_keeps_a_sandbox_awake_nor_wakes_it(console, lab):
    sandbox = lab.api.create()
    page = visit(console, sandbox, "files")
    expect(rows(page, "Files", ".bashrc")).to_be_visible()
    stage = {"condition_set": "access_idle", "at": "6s", "action": "suspend"}
    idle = {
        "wake": {"on": ["access"]},
        "condition_sets": {"access_idle": {"kind": "inactivity", "activity_source": "access"}},
        "stages": [stage],
    }
    sandbox.update(auto_lifecycle={"mode": "set", "policy": idle})
    expect(state(page)).to_have_text("suspended")

    changed = sandbox.get()["updated_at"]
    page.reload()
    for tab, sign in {
        "Files": "browse its files",
        "Terminal": "open a shell",
        "Network": "No traffic yet",
        "Overview": "No checkpoints",
    }.items():
        open_tab(page, tab)
        expect(page.get_by_text(sign)).to_be_visible()
    assert (sandbox.state, sandbox.get()["updated_at"]) == ("suspended", changed)


def test_the_terminal_follows_the_window_and_rejoins_its_shell(console, lab):
    sandbox = lab.api.create(idle_timeout="1h")
    page = visit(console, sandbox)
    open_shell(page)
    run(page, r"kept=sti; echo wide=$(($(tput cols) > 100)) $'\303\251\342\202\254'", "wide=1 é€")
    page.set_viewport_size({"width": 500, "height": 800})
    run(page, "until (($(tput cols) < 80)); do sleep 1; done; echo narrow=$?", "narrow=0")

    # The sandbox wakes on access, which a shell that rejoined too eagerly would be.
    sandbox.suspend()
    expect(connection(page)).to_contain_text("suspended")
    press(page, "Wake")
    expect(connection(page)).to_have_text("Connected")
    run(page, "echo ${kept}ll", "still")

    page.reload()
    open_shell(page, "Rejoin your shell")
    run(page, "echo ${kept}ck", "stick")
    assert screen(page).text_content().count("still") == 1
    page.keyboard.type("exit 3\n")
    expect(page.get_by_text("The shell ended with status 3")).to_be_visible()

    open_shell(page)
    press(page, "End shell")
    expect(page.get_by_role("button", name="Open a shell")).to_be_visible()
    assert sandbox.processes() == []


def test_the_terminal_gives_up_on_a_lost_data_plane_and_on_a_revoked_session(console, lab):
    sandbox, sessions = lab.api.create(), []

    def mislead(route):
        session = route.fetch().json()
        sessions.append(session["id"])
        session["attach"]["url"] = "/nowhere"
        route.fulfill(json=session)

    def has_given_up():
        page.clock.fast_forward(10000)
        return page.get_by_text("Gave up after 8 attempts").is_visible()

    console.page.clock.install()
    page = visit(console, sandbox, "terminal")
    page.route("**/terminal-sessions", mislead)
    press(page, "Open a shell")
    wait_until(has_given_up, "the terminal to give up")
    expect(page.get_by_text("must forward that port too")).to_be_visible()
    assert sessions == [sessions[0]] * 8

    page.unroute("**/terminal-sessions")
    sandbox.api.delete(f"{sandbox.path}/sessions/{sessions[0]}").expect(200)
    press(page, "Rejoin your shell")
    expect(page.get_by_text("has ended")).to_be_visible()
    open_shell(page)


def test_the_page_and_its_shell_outlast_the_server(console, lab):
    page = visit(console, lab.api.create())
    open_shell(page)
    run(page, "kept=sti; echo ${kept}ll", "still")
    lost = page.get_by_text("The server does not answer, so")
    listen, data_listen = (url.removeprefix("http://") for url in (lab.api.url, lab.api.data_url))
    lab.server.stop()
    try:
        expect(lost).to_be_visible()
    finally:
        lab.server.start(*lab.flags, "--listen", listen, "--data-listen", data_listen)
    expect(lost).to_have_count(0)
    expect(connection(page)).to_have_text("Connected")
    run(page, "echo ${kept}ck", "stick")


def downloaded(page, name):
    with page.expect_download() as download:
        press(page, f"Download {name}")
    return download.value


def test_files_go_in_and_out_and_are_only_shown_as_text(console, lab):
    sandbox = lab.api.create()
    page = visit(console, sandbox, "files")
    expect(rows(page, "Files", ".bashrc")).to_be_visible()
    press(page, "New folder")
    page.get_by_label("Name", exact=True).fill("a+b #1")
    confirm(page, "Create")
    press(page, "a+b #1")
    expect(page.get_by_text("This folder is empty")).to_be_visible()

    picker, name = page.locator("input[type=file]"), "50% & more.html"
    picker.set_input_files({"name": name, "mimeType": "text/html", "buffer": b"old"})
    expect(rows(page, "Files", name)).to_contain_text("3 B")
    picker.set_input_files({"name": name, "mimeType": "text/html", "buffer": PAGE})
    confirm(page, "Replace")
    expect(rows(page, "Files", name)).to_contain_text(f"{len(PAGE)} B")
    press(page, name)
    text = page.get_by_role("region", name="Contents").text_content()
    assert text == "<script>document.title = 'ran'</script>\n<h1>\u2039U+001B\u203a[31mred</h1>\n"
    confirm(page, "Close")
    saved = downloaded(page, name)
    assert (saved.suggested_filename, saved.path().read_bytes()) == (name, PAGE)

    press(page, "user/")
    with tarfile.open(downloaded(page, "a+b #1").path()) as archive:
        assert archive.extractfile(f"./{name}").read() == PAGE
    press(page, "Delete a+b #1")
    confirm(page, "Delete")
    expect(rows(page, "Files", "a+b")).to_have_count(0)
    assert sandbox.exec("test", "-e", "a+b #1").exit_code == 1


def test_awkward_files_and_folders_meet_a_bound_or_an_explanation(console, lab):
    sandbox = lab.api.create()
    sandbox.sh(
        r"""touch '<b>bold' "$(printf 'two\nlines')" "$(printf 'bad\377')"; mkfifo pipe
        yes | head -c 300000 >long; head -c 9 /dev/zero >zeros; truncate -s 1G huge
        mkdir -m 0 locked; mkdir many; cd many; seq 600 | xargs touch"""
    )
    page = visit(console, sandbox, "files")
    expect(page.get_by_role("button", name="<b>bold", exact=True)).to_be_visible()
    for name in ("two\u2039U+000A\u203alines", "bad\ufffd"):
        expect(rows(page, "Files", name)).to_contain_text("Use the terminal")
    expect(rows(page, "Files", "pipe").get_by_role("button")).to_have_text(["Delete"])
    for name, remark in {"long": "the first 256 KiB", "zeros": "not text"}.items():
        press(page, name)
        expect(page.get_by_role("dialog")).to_contain_text(remark)
        confirm(page, "Close")
    press(page, "Download huge")
    expect(page.get_by_text("downloads at most 512 MiB")).to_be_visible()
    sandbox.sh("rm zeros; mkdir zeros; touch zeros/inside")
    press(page, "Refresh")
    expect(rows(page, "Files", "zeros")).not_to_contain_text("9 B")
    press(page, "Delete zeros")
    expect(page.get_by_role("dialog")).to_contain_text("The folder and all that it holds")
    confirm(page, "Delete")
    press(page, "locked")
    expect(page.get_by_role("alert")).to_contain_text("ermission denied")
    press(page, "many")
    expect(rows(page, "Files")).to_have_count(500)
    page.get_by_label("Filter by name").fill("99")
    expect(rows(page, "Files")).to_have_count(6)


def test_allowing_a_host_keeps_the_rest_and_anothers_change(console, lab):
    guest = lab.create()
    limited = destination("api.test", methods=["GET"])
    rest = {"deny": ["x.other.test"], "credentials": [credential(lab.secret(), "api.test")]}
    guest.set_policy(policy(limited, **rest))
    guest.curl("http://cdn.test:8080/")
    page = visit(console, guest, "network")
    meanwhile = []

    def change_first(route):
        if route.request.method == "PATCH" and not meanwhile:
            guest.set_policy(policy(limited, "git.test", **rest))
            meanwhile.append(guest.get()["network_policy"])
        route.continue_()

    def weaken(route):
        answer = route.fetch()
        route.fulfill(response=answer, headers={"etag": f"W/{answer.headers['etag']}"})

    page.route(f"**{guest.path}", change_first)
    page.route("**/network-policy", weaken)
    press(page, "Allow this host: cdn.test:8080")
    confirm(page, "Allow")
    (expected,) = meanwhile
    expected["egress"]["allow"].append({"domain": "cdn.test", "ports": [8080]})
    assert guest.get()["network_policy"] == expected

    press(page, "Remove git.test")
    confirm(page, "Remove rule")
    expected["egress"]["allow"].remove({"domain": "git.test"})
    assert guest.get()["network_policy"] == expected


def test_allowing_a_host_lifts_no_limit_of_another_rule(console, lab):
    guest = lab.create()
    guest.curl("http://cdn.test/before")
    limited = [
        destination("api.test", ports=[443], methods=["GET"]),
        destination("cdn.test", methods=["GET"]),
    ]
    guest.set_policy(policy(*limited, intercept=True))
    guest.curl("http://api.test/plain")
    page = visit(console, guest, "network")
    expect(rows(page, "Network log", "/before").get_by_role("button")).to_have_text(["Why?"])
    press(rows(page, "Network log", "/plain"), "Allow this host: api.test:80")
    confirm(page, "Allow")
    expect(rows(page, "Network log", "/plain")).to_contain_text("Now allowed")
    allowed = guest.get()["network_policy"]["egress"]["allow"]
    assert allowed == [*limited, destination("api.test", ports=[80])]


def test_the_log_says_why_a_rule_would_not_help(console, lab):
    private = ADDRESSES["vault.test"]
    with organisations(lab.api) as new_org:
        org = new_org()
        ceiling = policy(deny=["cdn.test"], default="allow")
        lab.api.request("PUT", f"{org.path}/limits", {"egress_ceiling": ceiling}).expect(200)
        own = policy("intranet.test", deny=["git.test"])
        guest = Guest(org.admin, org.admin.create(network_policy=own).id)
        page = visit(console, guest, "network")
        for host, why in {
            "cdn.test": "Only an operator can change the ceiling",
            "intranet.test": "blocked whatever a policy says",
            "git.test": "names this destination on purpose",
        }.items():
            guest.exec("curl", f"http://{host}/")
            entries = rows(page, "Network log", host)
            entries.get_by_role("button", name="Why?").first.click()
            expect(page.get_by_role("dialog")).to_contain_text(why)
            confirm(page, "Close")
            expect(entries.get_by_role("button", name="Allow")).to_have_count(0)

        guest.exec("curl", f"http://{private}/")
        press(page, f"Allow this host: {private}:80")
        expect(page.get_by_role("dialog")).to_contain_text("This rule alone will not let it pass")
        expect(page.get_by_role("dialog")).to_contain_text("outranks the rules for names")


def test_the_log_is_bounded_and_keeps_refusals_in_reach(console, lab):
    guest = lab.create(network_policy=policy("api.test"))
    page = visit(console, guest, "network")
    guest.curl("http://cdn.test/early")
    allow = rows(page, "Network log", "/early").get_by_role("button")
    allow.focus()
    guest.curl("http://api.test/one")
    expect(rows(page, "Network log", "/one")).to_be_visible()
    expect(allow).to_be_focused()

    guest.exec("curl", "-s", "http://api.test/[1-250]")
    expect(rows(page, "Network log").first).to_contain_text("/250")
    expect(rows(page, "Network log")).to_have_count(200)
    page.get_by_label("Only refused").check()
    expect(rows(page, "Network log").first).to_contain_text("/early")
