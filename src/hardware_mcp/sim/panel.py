"""The simulator of an instrument that has no interface but its panel, and the hands that work it."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import io
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.sim.simulator import Simulator, fault

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_MESSAGE = 32 * 2**20


class PanelSimulator(Simulator):
    """For the drivers `screen` and `manual`. It stands in for the window, and for the person."""

    stand_in: bool = True
    """False leaves each instruction to a real operator. It is read when the simulator starts."""
    dialog: str | None = None
    """The title of a dialog that the program has open."""
    covered: bool = False
    focused: bool = True

    def render(self) -> Image:
        """What the window shows now."""
        raise Refused("unavailable", "This simulator draws no window.", hint="Give it a method `render`.")

    def click(self, x: int, y: int) -> None:
        """At a pixel of what `render` gives."""

    def key(self, name: str) -> None:
        """One character, or a key's name such as `enter` or `ctrl+a`."""

    def by_hand(self, action: str, args: Json, task: str | None) -> Json:
        """An instruction is carried out. Give the readings that a person would take."""
        return {}

    @fault
    def open_dialog(self, title: str = "Error") -> None:
        self.dialog = title

    async def start(self) -> Mapping[str, Any]:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        return {"simulator_port": self._server.sockets[0].getsockname()[1], "stand_in": self.stand_in}

    async def stop(self) -> None:
        if server := getattr(self, "_server", None):
            server.close()
        await super().stop()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.spawn(self._serve(reader, writer)).add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(ConnectionError):
            if line := await reader.readline():
                writer.write(json.dumps(self._answer(**json.loads(line))).encode() + b"\n")
                await writer.drain()

    def _answer(self, do: str, **given: Any) -> Json:
        if do == "look":
            return {"dialog": self.dialog, "covered": self.covered, "focused": self.focused}
        if do == "picture":
            self.render().save(picture := io.BytesIO(), "PNG", compress_level=1)
            return {"png": base64.b64encode(picture.getvalue()).decode()}
        if do == "raise":
            self.covered, self.focused = False, True
        elif do == "click":
            self.click(**given)
        elif do == "key":
            self.key(**given)
        elif do == "hand":
            self.received.append(f"by hand: {given['task'] or given['action']}")
            try:
                return {"readings": self.by_hand(**given)}
            except Refused as refusal:
                return {"declined": refusal.message}
        return {}
