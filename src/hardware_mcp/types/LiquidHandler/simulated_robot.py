"""The client of simulation/simulator.py."""

import socket
from collections.abc import Sequence

from hardware_mcp.driver import LinkError

from .strokes import LIQUID_CLASSES, Declined, Job, Stroke, unconfirmed_tips

REPLY_S = 15


class SimulatedRobot:
    backend = "SimulatorBackend"
    liquid_classes: Sequence[str] = LIQUID_CLASSES
    multi_dispense = True
    pipettes = "Those of instance.md."

    def __init__(self, host: str, port: int) -> None:
        self._socket = socket.create_connection((host, port), REPLY_S)
        self._lines = self._socket.makefile("r", encoding="ascii")
        self._first_channels = [1]
        self._took_tips = False
        self.initialised = False

    def initialise(self) -> None:
        self._ask("initialise")
        self.initialised = True

    def prepare(self, job: Job) -> None:
        self._first_channels = [1]
        for pipette in job.pipettes:
            self._first_channels.append(self._first_channels[-1] + pipette["channels"])
        if job.tips and not self._took_tips and int(self._ask("tip?")) < len(job.tips):
            raise unconfirmed_tips()

    def perform(self, stroke: Stroke) -> None:
        place = [stroke.slot, ",".join(stroke.wells)]
        commands: dict[str, list[object]] = {
            "take_tip": ["pick_up", *place],
            "drop_tip": ["drop"],
            "mix": ["mix", *place, stroke.volume_ul, stroke.cycles],
        }
        words = commands.get(stroke.do, [stroke.do, *place, stroke.volume_ul])
        first = self._first_channels[stroke.pipette or 0]
        if (first, stroke.channels) != (1, 1):
            words += ["with", f"{first}-{first + stroke.channels - 1}"]
        self._socket.settimeout(REPLY_S * stroke.cycles)
        self._ask(*words)
        self._took_tips |= stroke.do == "take_tip"

    def close(self) -> None:
        self._socket.close()

    def _ask(self, *words: object) -> str:
        try:
            self._socket.sendall(" ".join(map(str, words)).encode() + b"\n")
            verdict, _, rest = self._lines.readline().strip().partition(" ")
        except (OSError, ValueError):
            verdict = rest = ""
        if verdict == "error":
            raise Declined(rest)
        if verdict != "ok":
            raise LinkError(f"The simulator did not confirm {words[0]}.", lost=True)
        return rest
