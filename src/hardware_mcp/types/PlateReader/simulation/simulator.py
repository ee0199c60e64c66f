"""A plate reader that looks at the world's wells. Its protocol is our own, and its dyes are made up."""

import json
import math
from collections.abc import Mapping
from typing import Any

from hardware_mcp.model.labware import ROWS
from hardware_mcp.sim import Contents, LineSimulator, fault

BLANK_OD, MAX_OD = 0.04, 4.0
BAND_NM = 40
FULL_WELL_CM = 1.1
RFU_PER_OD = 20_000


class PlateReaderSimulator(LineSimulator):
    tray_out: bool = False
    reads: int = 0
    dyes: dict[str, list[float]] = {"tartrazine": [427, 3.0], "fluorescein": [490, 1.0, 515]}
    """By substance: the peak in nm, the undiluted OD per cm there, and the peak of any emission."""

    _failing: bool = False

    @fault
    def lamp_failure(self) -> None:
        """The next reading fails."""
        self._failing = True

    async def start(self) -> Mapping[str, Any]:
        self._move(self.tray_out)
        return await super().start()

    def handle(self, line: str) -> None:
        self.spawn(self._answer(*line.split()))

    async def _answer(self, command: str, *words: str) -> None:
        answer: tuple[str, Any] = ("ok", None)
        if command in ("open", "close"):
            self._move(out=False)
            await self.clock.sleep(3)
            self._move(out=command == "open")
        elif self._failing or self.tray_out:
            answer = ("error", "The tray is out." if self.tray_out else "The lamp does not light.")
            self._failing = False
        else:
            await self.clock.sleep(20)
            answer = ("ok", self._read(*map(int, words)))
        self.send(json.dumps(answer))

    def _move(self, out: bool) -> None:
        self.tray_out = out
        (self.world.shut.discard if out else self.world.shut.add)(f"{self.name}/tray")

    def _read(self, *numbers: int) -> list[list[float]]:
        *wavelengths, rows, columns = numbers
        plate = self.world.at(f"{self.name}/tray")
        wells, full_ul = (plate.wells, plate.kind.capacity_ul) if plate else ({}, 1)
        self.reads += 1
        return [
            [
                self._signal(wells.get(f"{row}{column + 1}", Contents()), full_ul, *wavelengths)
                for column in range(columns)
            ]
            for row in ROWS[:rows]
        ]

    def _signal(self, well: Contents, full_ul: float, nm: int, emission_nm: int | None = None) -> float:
        """Beer and Lambert: diluting a dye lengthens the path by as much, so only its amount counts."""
        total = 0.0
        for substance, volume_ul in well.liquids_ul.items():
            peak_nm, od_per_cm, *emits = self.dyes.get(substance.casefold(), [0, 0])
            od = od_per_cm * FULL_WELL_CM * volume_ul / full_ul * _band(nm, peak_nm)
            total += od if emission_nm is None else sum(od * _band(emission_nm, each) for each in emits)
        return round(min(MAX_OD, BLANK_OD + total), 4) if emission_nm is None else round(RFU_PER_OD * total)


def _band(nm: float, peak_nm: float) -> float:
    return math.exp(-(((nm - peak_nm) / BAND_NM) ** 2))
