"""The caller's side of the control channel to a lab's simulator process."""

import json
import os
import socket
from pathlib import Path
from typing import Any, NamedTuple

from hardware_mcp.model import layout
from hardware_mcp.model.errors import Json, Refused

TIMEOUT_S = 30


class Address(NamedTuple):
    pid: int
    port: int
    secret: str


class Recipe(NamedTuple):
    """All that makes a simulator what it is. A changed limit is not in it, and so resets nothing."""

    code: str
    """The hash of its simulator.py."""
    serial: str | None
    speed: float
    settings: Json


class NotRunning(Refused):
    def __init__(self) -> None:
        super().__init__(
            "unavailable",
            "The lab's simulators are not running.",
            hint="They start when a device with `simulated: true` is first used.",
        )


def address_file(lab: Path) -> Path:
    """It holds the `Address`. The process ends itself once this file is gone or another's."""
    return layout.state_dir(lab) / "simulators.json"


def ask(lab: Path, operation: str, **params: Any) -> Any:
    try:
        address = Address(**json.loads(address_file(lab).read_bytes()))
        request = json.dumps({"secret": address.secret, "operation": operation, "params": params})
        with socket.create_connection(("127.0.0.1", address.port), TIMEOUT_S) as link:
            link.sendall(request.encode() + b"\n")
            with link.makefile("rb") as lines:
                answer = json.loads(lines.readline())
        if "result" in answer:
            return answer["result"]
        refusal = Refused(**answer["refused"])
    except (OSError, ValueError, KeyError, TypeError):
        raise NotRunning from None
    raise refusal


class RemoteSimulator:
    """The simulator behind one `simulated: true` device of a lab, with the same members as `Simulator`."""

    def __init__(self, lab: str | os.PathLike[str], device: str) -> None:
        self._lab = Path(lab)
        self._device = device

    @property
    def received(self) -> list[str]:
        return list(ask(self._lab, "received", device=self._device))

    @property
    def state(self) -> Json:
        return dict(ask(self._lab, "state", device=self._device))

    @property
    def world(self) -> Json:
        """The world that the lab's simulators share, as `World.to_json` gives it."""
        return dict(ask(self._lab, "world"))

    def change(self, /, **state: Any) -> None:
        ask(self._lab, "change", device=self._device, state=state)

    def inject(self, name: str, /, **options: Any) -> None:
        ask(self._lab, "inject", device=self._device, name=name, options=options)
