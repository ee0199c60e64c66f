"""A one-channel pipetting robot in the world. Its protocol is our own, and so is the backend for it."""

import asyncio

from hardware_mcp.sim import LineSimulator, Tip, fault

STEP_S = 2


class LiquidHandlerSimulator(LineSimulator):
    strokes: int = 0
    """Aspirations and dispenses that were carried out."""
    held: bool = False
    """While true, an aspiration does not end."""

    _clog_after: int | None = None
    _clogged: bool = False

    @fault
    def clog(self, after: int = 0) -> None:
        """After so many more strokes the tip clogs, and lets nothing through until it is replaced."""
        self._clog_after = after

    def handle(self, line: str) -> str | None:
        if line == "tip?":
            return f"ok {self.name in self.world.tips:d}"
        self.spawn(self._answer(line.split()))
        return None

    async def _answer(self, words: list[str]) -> None:
        await self.clock.sleep(STEP_S)
        while self.held and words[0] == "aspirate":
            await asyncio.sleep(0.01)
        problem = self._do(words)
        self.send(f"error {problem}" if problem else "ok")

    def _do(self, words: list[str]) -> str | None:
        tip = self.world.tips.get(self.name)
        match words:
            case ["initialise"]:
                pass
            case ["pick_up", slot, well]:
                return "has_tip" if tip else self._pick_up(f"{self.name}/{slot}", well)
            case _ if tip is None:
                return "no_tip"
            case ["drop"]:
                del self.world.tips[self.name]
            case ["aspirate" | "dispense", *_] if self._clogs():
                return "clogged"
            case ["aspirate", slot, well, volume] if tip:
                self._aspirate(tip, f"{self.name}/{slot}", well, float(volume))
            case ["dispense", slot, well, volume] if tip:
                self.strokes += 1
                self.world.pour(f"{self.name}/{slot}", well, tip.contents.take(float(volume)), self.name)
            case _:
                return "unknown_command"
        return None

    def _pick_up(self, slot: str, well: str) -> str | None:
        rack = self.world.at(slot)
        if rack is None or not rack.open or well not in rack.tips:
            self.world.accident("no_tip", self.name, f"There is no tip to take in {slot} {well}.")
            return "no_tip"
        rack.tips.remove(well)
        self.world.tips[self.name], self._clogged = Tip(rack.kind.capacity_ul), False
        return None

    def _clogs(self) -> bool:
        self._clogged |= self._clog_after == 0
        self._clog_after = self._clog_after - 1 if self._clog_after else None
        return self._clogged

    def _aspirate(self, tip: Tip, slot: str, well: str, volume_ul: float) -> None:
        self.strokes += 1
        tip.contents.add(self.world.draw(slot, well, volume_ul, self.name))
        if (excess := tip.contents.volume_ul - tip.capacity_ul) > 1e-6:
            tip.contents.take(excess)
            self.world.accident("overflow", self.name, f"{excess:g} uL went past the tip into the pipette.")
