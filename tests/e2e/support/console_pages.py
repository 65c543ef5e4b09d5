"""Short ways to find things on the console's sandbox pages."""

from playwright.sync_api import expect


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def confirm(page, action):
    """Presses the open dialog's button, and waits for the dialog to close."""
    press(page.get_by_role("dialog"), action)
    expect(page.get_by_role("dialog")).to_have_count(0)


def open_tab(page, title):
    page.get_by_role("tab", name=title).click()


def rows(page, table, text=None):
    return page.get_by_role("table", name=table).locator("tbody tr").filter(has_text=text)


def state(page):
    return page.get_by_role("status", name="State")


def actions(page):
    return page.get_by_role("group", name="Actions").get_by_role("button")


def connection(page):
    return page.get_by_role("status", name="Connection")


def screen(page):
    return page.locator(".xterm-text")


def open_shell(page, label="Open a shell"):
    open_tab(page, "Terminal")
    press(page, label)
    expect(screen(page)).to_contain_text("$")


def run(page, command, output):
    """Types into the terminal. `output` must not be part of `command`, which is echoed."""
    page.locator(".screen").click()
    page.keyboard.type(f"{command}\n")
    expect(screen(page)).to_contain_text(output)
