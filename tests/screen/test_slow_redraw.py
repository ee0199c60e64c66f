"""A program that goes on showing its last state for a moment after a click."""

from importlib.util import find_spec

import pytest

from tests.screen.display import OLD
from tests.screen.labs import copied, instance
from tests.support.bench import Bench, code
from tests.support.labs import edit

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.skipif(not find_spec("rapidocr"), reason="It needs the extra `screen`."),
]
# The lid opens and shuts again. That shows only from the third picture after the click on.
BLINK = """
    _pictures: int = 99

    def press(self, button: str) -> None:
        self._receive(button)
        self._pictures = 0

    def render(self) -> Image.Image:
        self._pictures += 1
        self.lid_open = 3 <= self._pictures <= 8
        return _drawn(tuple(self.displays().items()), None, "", None)

    def click("""
STEP = '{click: {text: Close lid, within: [110, 214, 96, 36]}, until: "!lid_open"}]'


@pytest.mark.parametrize(
    "ends",
    [STEP, STEP.replace(', until: "!lid_open"', "") + '\n      until: "!lid_open"'],
    ids=["step", "write"],
)
async def test_a_check_that_was_true_before_the_click_waits_for_the_screen_to_change(tmp_path, ends):
    kind = copied(OLD, tmp_path)
    edit(kind / "simulation/simulator.py", "\n    def click(", BLINK)
    edit(kind / "protocol.yaml", STEP, ends + "\n      lag_ms: 5000000")
    instance(tmp_path, "old", "Mine", {"simulated": True})
    async with Bench(tmp_path) as bench:
        record = await bench.agent.invoke("old@sim", "close_lid", wait_s=60)
        assert (code(record), record["confirmed_by"]) == ("succeeded", "signal"), record["error"]
        assert bench.kernel.devices.find("agent-a", "old@sim").connection.source._twin.simulator._pictures > 8
