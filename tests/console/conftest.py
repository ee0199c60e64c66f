import contextlib
import itertools

import pytest

from tests.console import browsing
from tests.screen.labs import manual_lab
from tests.support.daemon import Daemon, fresh
from tests.support.doser import Doser
from tests.support.labs import edit, make_lab
from tests.support.models import ChatServer


# Not for the session: while Playwright is open, no other test could run an event loop.
@pytest.fixture(scope="module")
def browser():
    if not (browsing.CHROMIUM and browsing.AXE.exists()):
        pytest.skip("Chromium or axe-core is missing. Run tests/interop/install-console.sh.")
    with browsing.chromium() as opened:
        yield opened


@pytest.fixture
def browse(browser):
    """Opens a console, and signs in if a token is given. No page may meet a fault."""
    opened = []

    def browse(url, token=None, at="", **settings):
        opened.append(console := browsing.Console(browser, url, **settings))
        console.go(at)
        if token:
            console.sign_in(token)
        return console

    yield browse
    for console in opened:
        console.context.close()
    assert [fault for console in opened for fault in console.faults] == []


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Two dosers on the wire, a scale that is worked by hand, a simulated laser, a hotel and a model."""
    root = tmp_path_factory.mktemp("console") / "lab"
    with Doser() as first, Doser() as second, ChatServer() as model, contextlib.ExitStack() as stack:
        manual_lab(make_lab(root, {"doser-01": first.port, "doser-02": second.port}))
        (capabilities,) = root.glob("HardwareType/*Doser*/capabilities.yaml")
        edit(capabilities, "description: At the syringe.", "poll_ms: 500")
        # A dose that is held must outlast the slowest browser.
        edit(capabilities, "timeout_ms: 10000", "timeout_ms: 280000")
        (laser := root / "HardwareInstance" / "laser-01").mkdir()
        (laser / "instance.md").write_text("---\ntype: LaserBench\n---\n", encoding="utf-8")
        (laser / "connection.yaml").write_text("simulated: true\n", encoding="utf-8")
        settings = (
            f"name: Wet lab\nstorage: {{hotel: {{slots: 4}}}}\nmodel: {{name: m, url: '{model.url}'}}\n"
        )
        (root / "lab.yaml").write_text(settings, encoding="utf-8")
        daemon = stack.enter_context(Daemon(root))
        daemon.first, daemon.second, daemon.model = first, second, model
        daemon.operator = stack.enter_context(daemon.connect(token=daemon.token)).call
        daemon.agent = stack.enter_context(daemon.connect("dosing-agent")).call
        daemon.viewer_token = daemon.operator("token_create", name="guest", role="viewer")["token"]
        daemon.ids = (f"id-{n}" for n in itertools.count())
        yield daemon


@pytest.fixture
def lab(served):
    """`served`, at rest and with an empty inbox."""
    for item in served.operator("inbox")["items"]:
        if asked := item.get("approval"):
            served.operator("deny", id=asked["action_id"] or asked["run_id"])
        elif item["kind"] == "lesson":
            served.operator("experience_reject", id=item["id"])
        elif item["kind"] == "instruction":
            served.operator("instruction_decline", id=item["instruction"]["id"])
    return fresh(served)
