"""The reference sampler. It takes what is dissolved at the temperature that the world gives the vial."""

import asyncio

from hardware_mcp.sim import Contents, LineSimulator, fault

DRAW_S, DELIVER_S = 8, 12
MAX_DRAWN = 1000


class Sampler(LineSimulator):
    guard_closed: bool = True
    drawn: list[dict[str, object]] = []
    """The truth about the latest samples, which no command gives away."""
    _work: asyncio.Task[None] | None = None
    _result = "none"
    _clear_for = _clogs = 0

    @fault
    def clog(self, after: int = 0, times: int = 1) -> None:
        """After that many good samples, the tip is clogged so many times in a row."""
        self._clear_for, self._clogs = after, times

    def handle(self, line: str) -> str:
        busy = self._work is not None and not self._work.done()
        answers = {"BUSY?": int(busy), "GUARD?": int(self.guard_closed), "RESULT?": self._result}
        match line.split():
            case ["*IDN?"]:
                return f"REFERENCE,SAMPLER,{self.serial or 'SIM'}"
            case [question] if question in answers:
                return f"{question[:-1]} {answers[question]}"
            case ["STOP"]:
                if self._work:
                    self._work.cancel()
                return "STOPPED"
            case ["SAMPLE", slot, well, to, to_well, volume_ul, diluent_ul] if not busy:
                self._result = "aborted"
                self._work = self.spawn(
                    self._sample(slot, well, to, to_well, float(volume_ul), float(diluent_ul))
                )
                return "OK"
        return "ERR busy" if busy else "ERR command"

    async def _sample(
        self, slot: str, well: str, to: str, to_well: str, volume_ul: float, diluent_ul: float
    ) -> None:
        await self.clock.sleep(DRAW_S)
        if self._clogs and not self._clear_for:
            self._clogs -= 1
            self._result = "clogged"
            return
        self._clear_for = max(0, self._clear_for - 1)
        aliquot = self.world.draw(slot, well, volume_ul, by=self.name, clear=True)
        found = {solid: mass_mg * 1000 / volume_ul for solid, mass_mg in aliquot.solids_mg.items()}
        truth = {"slot": slot, "well": well, "temperature_c": aliquot.temperature_c, "mg_per_ml": found}
        self.drawn = [*self.drawn, truth][-MAX_DRAWN:]
        if self.world.stock.get(filters := f"{self.name}/filters".casefold()):
            self.world.stock[filters] -= 1
        await self.clock.sleep(DELIVER_S)
        aliquot.add(Contents({"acetonitrile": diluent_ul} if diluent_ul else {}))
        self.world.pour(to, to_well, aliquot, by=self.name)
        self._result = "done"
