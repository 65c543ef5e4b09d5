"""Chromium in the lab's closed network, and the console in it."""

import asyncio
import contextlib
import os
import shutil
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from .server import ROOT
from .waiting import guard

SCREENSHOTS = ROOT / "build" / "screenshots"
WAIT_SECONDS = 30
WINDOW = {"width": 1280, "height": 800}
FLAGS = ["--disable-gpu", "--disable-quic"]
REPORT_VIOLATIONS = """addEventListener("securitypolicyviolation", (event) =>
    reportViolation(`${event.violatedDirective} blocked ${event.blockedURI} ${event.sample}` +
                    ` at ${event.sourceFile}:${event.lineNumber}`))"""


class Browser:
    """Its processes stay in the network of the thread that makes it."""

    def __init__(self):
        program = shutil.which("chromium")
        assert program, "chromium is not on PATH: use ./check e2e"
        self.playwright = sync_playwright().start()
        self.loop = asyncio.get_running_loop()
        with self.driven():
            expect.set_options(timeout=guard(WAIT_SECONDS) * 1000)
            # Chromium's sandbox does not start as root.
            self.chromium = self.playwright.chromium.launch(
                executable_path=program, args=FLAGS, chromium_sandbox=os.geteuid() != 0
            )

    @contextlib.contextmanager
    def driven(self):
        """Playwright leaves its loop marked as running, which would break others' asyncio.run."""
        asyncio._set_running_loop(self.loop)
        try:
            yield
        finally:
            asyncio._set_running_loop(None)

    def close(self):
        with self.driven():
            self.chromium.close()
            self.playwright.stop()


class Console:
    """A browser profile of its own, with one tab in `page`. `faults` must be empty at the end."""

    def __init__(self, browser, api):
        self.api = api
        self.faults = []
        self.context = browser.chromium.new_context(viewport=WINDOW, locale="en-GB")
        self.context.set_default_timeout(guard(WAIT_SECONDS) * 1000)
        self.context.expose_function("reportViolation", self._note)
        self.context.add_init_script(REPORT_VIOLATIONS)
        self.context.on("weberror", lambda error: self._note(error.error.stack))
        self.context.on("request", self._check_origin)
        self.context.on("page", lambda page: page.on("websocket", self._check_origin))
        self.page = self.context.new_page()

    def _note(self, fault):
        self.faults.append(fault)

    def _check_origin(self, request):
        own = {urlsplit(url).netloc for url in (self.api.url, self.api.data_url)}
        if urlsplit(request.url.removeprefix("blob:")).netloc not in own:
            self._note(f"a request to {request.url}")

    def open(self, route="/"):
        """Such as "/keys". Returns `page`."""
        self.page.goto(f"{self.api.url}/console/#{route}")
        return self.page

    def log_in(self, api=None, route="/"):
        """By a link that a client makes, which may be for another server. Opens `route`."""
        self.api = api or self.api
        leave = self.page.get_by_role("button", name="Log out")
        if leave.count():
            leave.click()
            self.page.get_by_label("Password").wait_for()
        self.open(f"login={self.api.post('/auth/v1/login-links').expect(201)['code']}")
        leave.wait_for(state="attached")
        return self.open(route)

    def screenshot(self, name, **options):
        """Writes build/screenshots/NAME.png."""
        self.page.screenshot(path=SCREENSHOTS / f"{name}.png", animations="disabled", **options)

    def row(self, text):
        return self.page.get_by_role("row").filter(has_text=text)

    def answer(self, button, action, fields=None):
        """Opens a dialog by `button`, fills its fields by label, and sends it by `action`."""
        self.page.get_by_role("button", name=button, exact=True).press("Enter")
        dialog = self.page.get_by_role("dialog")
        for label, text in (fields or {}).items():
            dialog.get_by_label(label, exact=True).fill(text)
        dialog.get_by_role("button", name=action, exact=True).press("Enter")
        return dialog

    def close(self):
        self.context.close()
        assert self.faults == []
