"""The reference centrifuge, which feels the weight of what the world has in its buckets."""

import asyncio
from collections.abc import Mapping
from typing import Any, Literal

from hardware_mcp.sim import LineSimulator

RAMP_S = 15
EMPTY_LABWARE_G = 50
BUCKETS = ("bucket1", "bucket2")


class Centrifuge(LineSimulator):
    lid_open: bool = False
    spinning: bool = False
    spin_state: Literal["idle", "running", "done", "imbalance"] = "idle"
    max_imbalance_g: float = 5.0
    unbooked_g: float = 0.0
    """What lies in the first bucket that nobody has booked."""
    _work: asyncio.Task[None] | None = None

    async def start(self) -> Mapping[str, Any]:
        self._move_lid(self.lid_open)
        return await super().start()

    def handle(self, line: str) -> str:
        answers = {
            "*IDN?": f"REFERENCE,CENTRIFUGE,{self.serial or 'SIM'}",
            "TURNING?": f"TURNING {self.spinning:d}",
            "LID?": f"LID {self.lid_open:d}",
            "RUN?": f"RUN {self.spin_state}",
            "IMBALANCE?": f"IMBALANCE {self.max_imbalance_g:.1f}",
        }
        return answers.get(line) or self._obey(line.split())

    def _obey(self, words: list[str]) -> str:
        match words:
            case ["STOP"]:
                if self._work and self.spin_state == "running":
                    self._work.cancel()
                    self.spawn(self._run_down())
                self.spin_state = "idle"
            case ["LID" | "SPIN", *_] if self.spinning:
                return "ERR 2"
            case ["LID", "0" | "1" as position]:
                self._move_lid(position == "1")
            case ["SPIN", _, _] if self.lid_open:
                return "ERR 3"
            case ["SPIN", _, seconds]:
                self.spinning, self.spin_state = True, "running"
                self._work = self.spawn(self._spin(int(seconds)))
            case _:
                return "ERR 1"
        return "OK"

    def _move_lid(self, opened: bool) -> None:
        self.lid_open = opened
        for bucket in BUCKETS:
            (self.world.shut.discard if opened else self.world.shut.add)(f"{self.name}/{bucket}")

    async def _spin(self, seconds: int) -> None:
        loads = (self.world.at(f"{self.name}/{bucket}") for bucket in BUCKETS)
        one_g, other_g = (EMPTY_LABWARE_G + each.mass_g if each else 0 for each in loads)
        await self.clock.sleep(RAMP_S)
        if abs(one_g + self.unbooked_g - other_g) > self.max_imbalance_g:
            self.spin_state = "imbalance"
            await self._run_down()
            return
        await self.clock.sleep(seconds)
        await self._run_down()
        self.spin_state = "done"

    async def _run_down(self) -> None:
        await self.clock.sleep(RAMP_S)
        self.spinning = False
