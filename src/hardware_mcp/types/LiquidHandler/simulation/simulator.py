"""A pipetting robot in the world. Its protocol is our own.

A line is `pick_up SLOT WELLS`, `aspirate SLOT WELLS UL`, `dispense SLOT WELLS UL`, `mix SLOT WELLS UL CYCLES`
or `drop`. It may end in the channels, such as `with 1-8`, each of which has one of the wells. The default is
the first channel.
"""

import asyncio

from hardware_mcp.sim import LineSimulator, Tip, fault

STEP_S = 2


class LiquidHandlerSimulator(LineSimulator):
    strokes: int = 0
    """Aspirations and dispenses that were carried out, however many channels took part."""
    held: bool = False
    """While true, an aspiration does not end."""

    _clog_after: int | None = None
    _jam_after: int | None = None
    _clogged: bool = False

    @fault
    def clog(self, after: int = 0) -> None:
        """After so many more strokes the tips clog, and let nothing through until they are replaced."""
        self._clog_after = after

    @fault
    def jam(self, after: int = 0) -> None:
        """After so many more strokes, one fails with half of its channels or half of its volume done."""
        self._jam_after = after

    def handle(self, line: str) -> str | None:
        if line == "tip?":
            return f"ok {sum(each.partition('#')[0] == self.name for each in self.world.tips)}"
        self.spawn(self._answer(line))
        return None

    async def _answer(self, line: str) -> None:
        command, _, span = line.partition(" with ")
        words = command.split()
        first, last = map(int, (span or "1-1").split("-"))
        channels = [self.name if n == 1 else f"{self.name}#{n}" for n in range(first, last + 1)]
        await self.clock.sleep(STEP_S * (2 * int(words[-1]) if words[0] == "mix" else 1))
        while self.held and words[0] == "aspirate":
            await asyncio.sleep(0.01)
        problem = self._do(words, channels)
        self.send(f"error {problem}" if problem else "ok")

    def _do(self, words: list[str], channels: list[str]) -> str | None:
        tips = [self.world.tips[each] for each in channels if each in self.world.tips]
        match words:
            case ["initialise"]:
                return None
            case ["pick_up", slot, wells]:
                return "has_tip" if tips else self._pick_up(channels, f"{self.name}/{slot}", wells.split(","))
            case _ if len(tips) < len(channels):
                return "no_tip"
            case ["drop"]:
                for each in channels:
                    del self.world.tips[each]
                return None
            case ["aspirate" | "dispense" | "mix" as verb, slot, wells, volume, *cycles]:
                verbs = ["aspirate", "dispense"] * int(cycles[0]) if cycles else [str(verb)]
                places = list(zip(tips, wells.split(","), strict=True))
                return self._pipette(verbs, f"{self.name}/{slot}", places, float(volume))
        return "unknown_command"

    def _pick_up(self, channels: list[str], slot: str, wells: list[str]) -> str | None:
        rack = self.world.at(slot)
        for channel, well in zip(channels, wells, strict=True):
            if rack is None or not rack.open or well not in rack.tips:
                self.world.accident("no_tip", self.name, f"There is no tip to take in {slot} {well}.")
                return "no_tip"
            rack.tips.remove(well)
            self.world.tips[channel], self._clogged = Tip(rack.kind.capacity_ul), False
        return None

    def _pipette(
        self, verbs: list[str], slot: str, places: list[tuple[Tip, str]], volume_ul: float
    ) -> str | None:
        self._clogged |= self._clog_after == 0
        self._clog_after = self._clog_after - 1 if self._clog_after else None
        if self._clogged:
            return "clogged"
        jammed = self._jam_after == 0
        self._jam_after = self._jam_after - 1 if self._jam_after else None
        if jammed and len(places) > 1:
            places = places[: len(places) // 2]
        elif jammed:
            volume_ul /= 2
        for verb in verbs[:1] if jammed else verbs:
            self.strokes += 1
            for tip, well in places:
                if verb == "aspirate":
                    self._aspirate(tip, slot, well, volume_ul)
                else:
                    self.world.pour(slot, well, tip.contents.take(volume_ul), self.name)
        return "jammed" if jammed else None

    def _aspirate(self, tip: Tip, slot: str, well: str, volume_ul: float) -> None:
        tip.contents.add(self.world.draw(slot, well, volume_ul, self.name))
        if (excess := tip.contents.volume_ul - tip.capacity_ul) > 1e-6:
            tip.contents.take(excess)
            self.world.accident("overflow", self.name, f"{excess:g} uL went past the tip into the pipette.")
