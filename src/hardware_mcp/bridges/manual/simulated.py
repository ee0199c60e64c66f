"""The way to a `PanelSimulator`: one line of JSON there, and one back."""

import json
import socket

from hardware_mcp.driver import LinkError
from hardware_mcp.sim.panel import MAX_MESSAGE, PanelReply

_TIMEOUT_S = 30


def ask_simulator(port: int, do: str, /, **arguments: object) -> PanelReply:
    """It blocks, and the simulator may share the caller's event loop."""
    try:
        with socket.create_connection(("127.0.0.1", port), _TIMEOUT_S) as link, link.makefile("rb") as lines:
            link.sendall(json.dumps({"do": do, **arguments}).encode() + b"\n")
            return PanelReply(**json.loads(lines.readline(MAX_MESSAGE)))
    except (OSError, ValueError) as error:
        raise LinkError(f"Its simulator did not answer: {error}", lost=True) from None
