"""The simulator of an instrument that has no interface but its panel, and of the person who works it."""

from __future__ import annotations

import asyncio
import base64
import io
import json
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from hardware_mcp.driver import Args, LinkError, Value
from hardware_mcp.model.errors import Refused
from hardware_mcp.sim.simulator import Simulator, fault

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_MESSAGE = 32 * 2**20
_TIMEOUT_S = 30


class PanelReply(NamedTuple):
    """To any request. Each fills in only what it asked for."""

    dialog: str | None = None
    covered: bool = False
    focused: bool = True
    png: str = ""
    """In Base64."""
    readings: Mapping[str, Value] = {}
    declined: str | None = None


def ask_simulator(port: int, do: str, /, **arguments: object) -> PanelReply:
    """A line of JSON there, and one back. It blocks, and the simulator may share the caller's event loop."""
    try:
        with socket.create_connection(("127.0.0.1", port), _TIMEOUT_S) as link, link.makefile("rb") as lines:
            link.sendall(json.dumps({"do": do, **arguments}).encode() + b"\n")
            return PanelReply(**json.loads(lines.readline(MAX_MESSAGE)))
    except (OSError, ValueError) as error:
        raise LinkError(f"Its simulator did not answer: {error}", lost=True) from None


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

    def by_hand(self, action: str, args: Args, task: str | None) -> Mapping[str, Value]:
        """An instruction is carried out. Give the readings that a person would take."""
        return {}

    @fault
    def open_dialog(self, title: str = "Error") -> None:
        self.dialog = title

    async def start(self) -> Mapping[str, Any]:
        return {"simulator_port": await self.serve_tcp(self._serve), "stand_in": self.stand_in}

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError):
            if line := await reader.readline():
                writer.write(json.dumps(self._answer(**json.loads(line))._asdict()).encode() + b"\n")
                await writer.drain()

    def _answer(self, do: str, **arguments: Any) -> PanelReply:
        if do == "look":
            return PanelReply(self.dialog, self.covered, self.focused)
        if do == "picture":
            self.render().save(picture := io.BytesIO(), "PNG", compress_level=1)
            return PanelReply(png=base64.b64encode(picture.getvalue()).decode())
        if do == "raise":
            self.covered, self.focused = False, True
        elif do == "click":
            self.click(**arguments)
        elif do == "key":
            self.key(**arguments)
        elif do == "hand":
            self.received.append(f"by hand: {arguments['task'] or arguments['action']}")
            try:
                return PanelReply(readings=self.by_hand(**arguments))
            except Refused as refusal:
                return PanelReply(declined=refusal.message)
        return PanelReply()
