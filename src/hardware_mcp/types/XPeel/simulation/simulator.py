"""An XPeel on the wire. Its timings are guesses; where the sources disagree, its state picks the variant."""

import asyncio
import re
from typing import Literal

from hardware_mcp.sim import Labware, LineSimulator, fault

MOVES = ("*movein", "*moveout", "*moveup", "*movedown", "*movespool")
SEALED_READING, BARE_READING = 720, 180


class XPeelSimulator(LineSimulator):
    plate: bool = True
    sealed: bool = True
    """These two follow the world, if that has any labware."""
    needs_adhere_s: float = 2.5
    """The seal stays on if the tape is given less time than this."""
    peels: int = 0
    supply: int = 500
    takeup: int = 400
    tape_known: bool = True
    threshold: int = 450
    mode: Literal["higher", "lower"] = "higher"
    plate_check: bool = True
    codes: list[int] = []
    held: bool = False
    """While true, a motion does not end."""
    moving: bool = False

    newest_first: bool = False
    queries_ack: bool = False
    ack: Literal["*ack", "*ack:"] = "*ack"
    reset_says_homing: bool = True
    reset_keeps_codes: bool = False
    restart_omits_lf: bool = False
    above_is_never_sealed: bool = False
    sealstat_is_live: bool = False
    when_busy: Literal["ignore", "error"] = "ignore"
    error_lines: bool = False
    tape_known_after: Literal["motion", "peel"] = "motion"

    _failure: tuple[int, ...] = ()
    _motion: asyncio.Task[None] | None = None

    @fault
    def fail(self, codes: list[int]) -> None:
        """The next motion achieves nothing and ends with these codes. Code 8 hits the next setting."""
        self._failure = tuple(codes)

    @fault
    def power_cycle(self) -> None:
        if self._motion:
            self._motion.cancel()
        self.send("*poweron")
        self._begin("*restart")

    @fault
    def front_panel(self) -> None:
        """Someone peels by hand."""
        self.send("*manual")
        self.send("*xpeel")
        self._begin("*xpeel:41")

    @fault
    def setup_menu(self, ready: bool = False) -> None:
        self.send("*setup")
        if ready:
            self.send(self._ready())

    def handle(self, line: str) -> str | None:
        self._look()
        if self.moving:
            return "*error:09" if self.when_busy == "error" else None
        if line in (*MOVES, "*reset", "*restart", "*sealcheck") or re.fullmatch(r"\*xpeel:[1-9][1-4]", line):
            self.send(self.ack, end="\r" if line == "*restart" and self.restart_omits_lf else None)
            if line == "*restart":
                self.send("*poweron")
            self._begin(line)
            return None
        if line == "*version":
            self.send("*1.0")
        elif line == "*tapeleft":
            counts = [min(each // 10, 98) if self.tape_known else 99 for each in (self.supply, self.takeup)]
            self._data("*tape:{:02d},{:02d}".format(*counts))
        elif line == "*sealstat":
            self._data(f"*seal:{self._reading() if self.sealstat_is_live else self.threshold:03d}")
        elif setting := re.fullmatch(r"\*(?:seal(higher|lower):(\d{3})|platecheck:[yn])", line):
            self._configure(setting)
        elif line != "*stat":
            self.codes = [*self.codes, 5][-3:]
        return self._ready()

    def _look(self) -> Labware | None:
        plate = self.world.at(f"{self.name}/nest")
        if self.world.labware:
            self.plate, self.sealed = plate is not None, bool(plate and plate.seal)
        self.supply = self.world.stock.get(self._tape, self.supply)
        return plate

    @property
    def _tape(self) -> str:
        return f"{self.name}/tape".casefold()

    def _data(self, line: str) -> None:
        if self.queries_ack:
            self.send(self.ack)
        self.send(line)

    def _configure(self, setting: re.Match[str]) -> None:
        if self._failure == (8,):
            self.codes, self._failure = [*self.codes, 8][-3:], ()
        elif setting[1]:
            self.mode, self.threshold = "higher" if setting[1] == "higher" else "lower", int(setting[2])
            self._data(f"*seal:{self.threshold:03d}")
        else:
            self.plate_check = setting[0].endswith("y")
            self.send(self.ack)

    def _ready(self) -> str:
        slots = self.codes[:3][:: -1 if self.newest_first else 1]
        return "*ready:" + ",".join(f"{code:02d}" for code in [*slots, 0, 0, 0][:3])

    def _reading(self) -> int:
        bright = (self.plate and self.sealed) == (not self.above_is_never_sealed)
        return SEALED_READING if bright else BARE_READING

    def _sees_seal(self) -> bool:
        if self.mode == "higher" and not self.above_is_never_sealed:
            return self._reading() > self.threshold
        return self._reading() < self.threshold

    def _begin(self, command: str) -> None:
        self.moving = True
        if command == "*restart" or (command == "*reset" and self.reset_says_homing):
            self.send("*homing")
        self._motion = self.spawn(self._run(command))

    async def _run(self, command: str) -> None:
        adhere_s = 2.5 * int(command[-1]) if command.startswith("*xpeel") else 0
        await self.clock.sleep(12 + adhere_s if adhere_s else 3)
        while self.held:
            await asyncio.sleep(0.01)
        failure, self._failure = list(self._failure), ()
        self.codes = failure or self._outcome(command, adhere_s)
        self.tape_known |= bool(adhere_s) or self.tape_known_after == "motion"
        self.tape_known &= command != "*restart"
        self.moving = False
        if failure and self.error_lines:
            self.send(f"*error:{failure[0]:02d}")
        self.send(self._ready())

    def _outcome(self, command: str, adhere_s: float) -> list[int]:
        plate = self._look()
        if command == "*reset" and self.reset_keeps_codes:
            return self.codes
        if not adhere_s and command != "*sealcheck":
            return []
        if self.plate_check and not self.plate:
            return [6]
        if not adhere_s:
            return [4] * self._sees_seal()
        if self.supply <= 0:
            return [7]
        self.peels, self.supply, self.takeup = self.peels + 1, self.supply - 1, max(0, self.takeup - 1)
        if self._tape in self.world.stock:
            self.world.stock[self._tape] = self.supply
        if plate and plate.lid:
            self.world.accident("closed", self.name, f"The tape met the lid of {plate.barcode}.")
        elif adhere_s >= self.needs_adhere_s:
            self.sealed = False
            if plate:
                plate.seal = None
        return [4] * self._sees_seal() + [20] * (self.supply < 30) + [21] * (self.takeup < 30)
