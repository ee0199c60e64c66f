"""The reference solid doser. Its scatter is made up, and the same in every run."""

import asyncio
import random

from hardware_mcp.sim import Contents, LineSimulator, fault

TARE_S, MG_PER_S = 10, 10


class SolidDoser(LineSimulator):
    substance: str = "isatoic anhydride"
    lot: str = "SIM-1"
    stock_mg: float = 20_000.0
    extraction_on: bool = True
    scatter: float = 0.01
    """The relative standard deviation of a dose."""
    doses: int = 0
    _work: asyncio.Task[None] | None = None
    _result = "none 0"
    _flows = 1.0

    @fault
    def bridge(self, share: float = 0) -> None:
        """The powder stops flowing once that share of the next dose is out."""
        self._flows = share

    def handle(self, line: str) -> str:
        busy = self._work is not None and not self._work.done()
        answers = {
            "SUBSTANCE?": self.substance,
            "LOT?": self.lot,
            "STOCK?": f"{self.stock_mg:.2f}",
            "BUSY?": int(busy),
            "EXTRACTION?": int(self.extraction_on),
            "RESULT?": self._result,
        }
        match line.split():
            case ["*IDN?"]:
                return f"REFERENCE,SOLIDDOSER,{self.serial or 'SIM'}"
            case [question] if question in answers:
                return f"{question[:-1]} {answers[question]}"
            case ["STOP"]:
                if self._work:
                    self._work.cancel()
                return "STOPPED"
            case ["DOSE", well, mass_mg] if not busy:
                self._result = "aborted 0"
                self._work = self.spawn(self._dose(well, float(mass_mg)))
                return "OK"
        return "ERR busy" if busy else "ERR command"

    async def _dose(self, well: str, wanted_mg: float) -> None:
        share, self._flows = self._flows, 1.0
        self.doses += 1
        missed = random.Random(self.doses).gauss(1, self.scatter)
        mass_mg = round(min(wanted_mg * share * missed, self.stock_mg), 2)
        await self.clock.sleep(TARE_S)
        for _ in range(2 if mass_mg else 0):  # In halves, so that a stop can leave part of a dose.
            await self.clock.sleep(mass_mg / 2 / MG_PER_S)
            self.stock_mg -= mass_mg / 2
            if self.world.labware:
                powder = Contents(solids_mg={self.substance: mass_mg / 2})
                self.world.pour(f"{self.name}/pan", well, powder, by=self.name)
        self._result = f"{'done' if share == 1 else 'stalled' if mass_mg else 'no_flow'} {mass_mg:.2f}"
