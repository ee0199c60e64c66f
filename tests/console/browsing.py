"""Debian's Chromium on the console of a lab that the test serves."""

import contextlib
import shutil
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

AXE = Path(__file__).parent / "node_modules" / "axe-core" / "axe.min.js"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PHONE, DESKTOP = {"width": 390, "height": 800}, {"width": 1360, "height": 860}
_PATIENCE_MS = 60_000
_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
expect.set_options(timeout=_PATIENCE_MS)


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield (browser := playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS))
        browser.close()


class Console:
    """One person's browser. `faults` has script errors, breaches of the policy and foreign requests."""

    def __init__(self, browser, url, **settings):
        self.url, self.faults, self.requested = url, [], []
        self.context = browser.new_context(**{"viewport": DESKTOP, "locale": "en-GB", **settings})
        self.context.set_default_timeout(_PATIENCE_MS)
        self.page = page = self.context.new_page()
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.dismiss()))
        page.on("console", self._logged)
        page.on("request", self._requested)

    def _logged(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def _requested(self, request):
        self.requested.append(request.url)
        if not request.url.removeprefix("blob:").startswith((self.url, "data:image/jpeg")):
            self.faults.append(request.url)

    def sign_in(self, token):
        self.page.locator("input[type=password]").fill(token)
        self.page.keyboard.press("Enter")
        expect(self.page.locator("button.stop")).to_be_visible()

    def go(self, address):
        self.page.goto(f"{self.url}/#/{address}")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.button(name).click()

    def field(self, label):
        return self.page.locator("label", has=self.page.get_by_text(label, exact=True)).locator(
            "input, select, textarea"
        )

    def shows(self, *texts, within="main"):
        for text in texts:
            expect(self.page.locator(within)).to_contain_text(text)

    def download(self, name):
        with self.page.expect_download() as started:
            self.press(name)
        return started.value.path().read_text(encoding="utf-8")

    def findings(self):
        """What axe calls serious or critical, and a page that is wider than its window."""
        expect(self.page.locator("[aria-disabled=true], .loading")).to_have_count(0)
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(AXE.read_text(encoding="utf-8") + ";0")
        found = self.page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")["violations"]
        serious = [each for each in found if each["impact"] in ("serious", "critical")]
        wide = self.page.evaluate("document.documentElement.scrollWidth > innerWidth")
        return [(each["id"], each["nodes"][0]["html"]) for each in serious] + ["too wide"] * wide
