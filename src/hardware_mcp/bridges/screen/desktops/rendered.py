"""A desktop with one window on it, which a `PanelSimulator` draws."""

import base64
import io

from PIL import Image

from hardware_mcp.bridges.screen.desktops import Pane
from hardware_mcp.bridges.screen.ocr import Box
from hardware_mcp.sim.panel import ask_simulator

TITLE = "simulator"
_OWN, _DIALOG, _STRANGER = 1, 2, 3


class RenderedDesktop:
    def __init__(self, port: int, size: list[int]) -> None:
        self._port, self._box = port, (0, 0, size[0], size[1])

    def bounds(self) -> Box:
        return self._box

    def panes(self) -> list[Pane]:
        state, box = ask_simulator(self._port, "look"), self._box
        panes = [Pane(_STRANGER, "Another program", _STRANGER, box, box)] if state.covered else []
        panes += [Pane(_DIALOG, state.dialog, _OWN, box, box)] if state.dialog else []
        return [*panes, Pane(_OWN, TITLE, _OWN, box, box)]

    def focused(self) -> int | None:
        state = ask_simulator(self._port, "look")
        return (_DIALOG if state.dialog else _OWN) if state.focused else None

    def bring_forward(self, pane: Pane) -> None:
        ask_simulator(self._port, "raise")

    def grab(self, box: Box) -> Image.Image:
        png = base64.b64decode(ask_simulator(self._port, "picture").png)
        return Image.open(io.BytesIO(png)).convert("RGB")

    def click(self, x: int, y: int) -> None:
        ask_simulator(self._port, "click", x=x, y=y)

    def press(self, key: str) -> None:
        ask_simulator(self._port, "key", name=key)

    def close(self) -> None:
        """Each request has a connection of its own."""
