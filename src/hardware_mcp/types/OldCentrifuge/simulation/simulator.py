"""The old centrifuge and its program's window, drawn as an image. program.py shows the same one in Tk."""

import asyncio
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal

from PIL import Image, ImageDraw, ImageFont

from hardware_mcp.sim import PanelSimulator, fault

RAMP_S = 15
EMPTY_LABWARE_G = 50
BUCKETS = ("bucket1", "bucket2")

SIZE = (420, 260)
ROWS = {"Status": 26, "Rotor": 62, "Lid": 98, "Speed": 150, "Time": 186}
"""The middle of each row, by its label."""
FIELDS = {"Speed": (140, 136, 110, 28), "Time": (140, 172, 110, 28)}
BUTTONS = {
    name: (8 + 102 * place, 214, 96, 36)
    for place, name in enumerate(("Open lid", "Close lid", "Start", "Stop"))
}
_STATUS = {"idle": "READY", "running": "RUNNING", "done": "DONE", "imbalance": "IMBALANCE"}


class OldCentrifuge(PanelSimulator):
    lid_open: bool = False
    spinning: bool = False
    spin_state: Literal["idle", "running", "done", "imbalance"] = "idle"
    max_imbalance_g: float = 5.0
    unbooked_g: float = 0.0
    """What lies in the first bucket that nobody has booked."""
    speed_rpm: int = 1000
    duration_s: int = 60
    _work: asyncio.Task[None] | None = None
    _field: str | None = None
    _typed: str = ""
    _on_next: tuple[str, str] | None = None

    async def start(self) -> Mapping[str, Any]:
        self._move_lid(self.lid_open)
        return await super().start()

    @fault
    def upon(self, what: str, then: Literal["dialog", "cover", "lose_focus"]) -> None:
        """Disturb the window once it receives `what`, such as `Start` or `Speed 2000`."""
        self._on_next = what, then

    def displays(self) -> dict[str, str]:
        """What stands in each row."""
        return {
            "Status": _STATUS[self.spin_state],
            "Rotor": "TURNING" if self.spinning else "STOPPED",
            "Lid": "OPEN" if self.lid_open else "CLOSED",
            "Speed": f"{self.speed_rpm} rpm",
            "Time": f"{self.duration_s} sec",
        }

    def press(self, button: str) -> None:
        self._receive(button)
        if button == "Stop":
            if self._work and self.spin_state == "running":
                self._work.cancel()
                self.spawn(self._run_down())
            self.spin_state = "idle"
        elif self.spinning or (button == "Start" and self.lid_open):
            self.dialog = "Not now"
        elif button == "Start":
            self.spinning, self.spin_state = True, "running"
            self._work = self.spawn(self._spin())
        else:
            self._move_lid(button == "Open lid")

    def enter(self, field: str, text: str) -> None:
        self._receive(f"{field} {text}")
        if self.spinning or not (text.isascii() and text.isdigit()):
            self.dialog = "Invalid value"
            return
        self.spin_state = "idle"
        if field == "Speed":
            self.speed_rpm = min(int(text), 6000)
        else:
            self.duration_s = min(int(text), 9999)

    def render(self) -> Image.Image:
        return _drawn(tuple(self.displays().items()), self._field, self._typed, self.dialog)

    def click(self, x: int, y: int) -> None:
        for name, (left, top, width, height) in (FIELDS | BUTTONS).items():
            if left <= x < left + width and top <= y < top + height and not self.dialog:
                self._field, self._typed = name if name in FIELDS else None, ""
                if name in BUTTONS:
                    self.press(name)

    def key(self, name: str) -> None:
        if self._field and name == "enter":
            self.enter(self._field, self._typed)
        self._typed = self._typed + name if len(name) == 1 else ""

    def _receive(self, what: str) -> None:
        self.received.append(what)
        if self._on_next and self._on_next[0] == what:
            then, self._on_next = self._on_next[1], None
            self.dialog = "Service is due" if then == "dialog" else None
            self.covered, self.focused = then == "cover", then != "lose_focus"

    def _move_lid(self, opened: bool) -> None:
        self.lid_open = opened
        for bucket in BUCKETS:
            (self.world.shut.discard if opened else self.world.shut.add)(f"{self.name}/{bucket}")

    async def _spin(self) -> None:
        loads = (self.world.at(f"{self.name}/{bucket}") for bucket in BUCKETS)
        one_g, other_g = (EMPTY_LABWARE_G + each.mass_g if each else 0 for each in loads)
        await self.clock.sleep(RAMP_S)
        if abs(one_g + self.unbooked_g - other_g) > self.max_imbalance_g:
            self.spin_state = "imbalance"
            await self._run_down()
            return
        await self.clock.sleep(self.duration_s)
        await self._run_down()
        self.spin_state = "done"

    async def _run_down(self) -> None:
        await self.clock.sleep(RAMP_S)
        self.spinning = False


@lru_cache(maxsize=8)
def _drawn(
    displays: tuple[tuple[str, str], ...], field: str | None, typed: str, dialog: str | None
) -> Image.Image:
    image = Image.new("RGB", SIZE, "#d9d9d9")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(16)
    for label, shown in displays:
        draw.text((16, ROWS[label]), label, "black", font, "lm")
        draw.text((280 if label in FIELDS else 150, ROWS[label]), shown, "navy", font, "lm")
    for name, (x, y, width, height) in (FIELDS | BUTTONS).items():
        draw.rectangle(
            (x, y, x + width - 1, y + height - 1), "white" if name in FIELDS else "#e8e8e8", "gray"
        )
        words = name if name in BUTTONS else typed if name == field else ""
        draw.text((x + width // 2, y + height // 2), words, "black", font, "mm")
    if dialog:
        draw.rectangle((90, 70, 330, 160), "white", "black")
        draw.text((210, 115), dialog, "black", font, "mm")
    return image
