"""The reference laser's controller."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any, Literal

from hardware_mcp.sim import LineSimulator

SEQUENCES_S = {"single_pulse": 0.01, "pulse_train": 5.0, "long_exposure": 30.0}


class LaserBench(LineSimulator):
    power_mw: float = 0.0
    emission_on: bool = False
    enclosure_closed: bool = True
    curtain_clear: bool = True
    wired: bool = False
    """Whether the guards also cut the beam by wire. Without that, only the daemon does."""
    sequence_state: Literal["idle", "running", "done", "aborted"] = "idle"
    held: bool = False
    """While true, a sequence does not end."""
    watchdog_s: float = 0.0
    """Real seconds, like a link's timeouts, since a fast clock does not make the daemon faster."""
    _fed_at = 0.0
    _ends_at = 0.0

    async def start(self) -> Mapping[str, Any]:
        self.spawn(self._live())
        return await super().start()

    def handle(self, line: str) -> str | None:
        self._move()
        answers = {
            "*IDN?": f"REFERENCE,LASERBENCH,{self.serial or 'SIM'}",
            "POWER?": f"POWER {self.power_mw:.1f}",
            "EMIT?": f"EMIT {self.emission_on:d}",
            "GUARDS?": f"GUARDS {self.enclosure_closed:d} {self.curtain_clear:d}",
            "SEQUENCE?": f"SEQUENCE {self.sequence_state}",
        }
        return answers.get(line) or self._obey(line.split())

    def _obey(self, words: list[str]) -> str:
        match words:
            case ["WATCHDOG", seconds]:
                self.watchdog_s, self._fed_at = float(seconds), time.monotonic()
                return "FED"
            case ["EMIT", "0"]:
                self._cut()
            case ["POWER" | "EMIT" | "RUN", _] if self.sequence_state == "running":
                return "ERR 2"
            case ["EMIT" | "RUN", _] if self._barred:
                return "ERR 3"
            case ["POWER", value]:
                self.power_mw = float(value)
            case ["EMIT", "1"]:
                self.emission_on = True
            case ["RUN", name] if name in SEQUENCES_S:
                self.emission_on, self.sequence_state = True, "running"
                self._ends_at = self.clock.monotonic() + SEQUENCES_S[name]
            case _:
                return "ERR 1"
        return "OK"

    @property
    def _barred(self) -> bool:
        return self.wired and not (self.enclosure_closed and self.curtain_clear)

    def _cut(self) -> None:
        self.emission_on = False
        if self.sequence_state == "running":
            self.sequence_state = "aborted"

    async def _live(self) -> None:
        while True:
            await asyncio.sleep(0.1)
            self._move()

    def _move(self) -> None:
        if self._barred or 0 < self.watchdog_s < time.monotonic() - self._fed_at:
            self._cut()
        if self.sequence_state == "running" and not self.held and self.clock.monotonic() >= self._ends_at:
            self.emission_on, self.sequence_state = False, "done"
