"""The meter as on its raw socket. It knows only the spellings that protocol.yaml uses."""

import math
import random
import statistics

from hardware_mcp.sim import LineSimulator

MAINS_HZ = 50
OVERLOAD = 9.9e37
_FIXED = ('SENSe:FUNCtion "VOLT"', "TRIGger:SOURce IMM", "TRIGger:COUNt 1", "CALC:AVER:STAT ON")


class Keysight34465A(LineSimulator):
    terminator = "\n"
    input_v: float = 1.5
    noise_v: float = 0.0
    null_v: float = 0.0
    gain: float = 1.0
    """These two are set at the front panel."""
    range_v: float = 10.0
    autorange: bool = True
    nplc: float = 10.0
    samples: int = 1
    errors: list[str] = []
    """The error queue."""
    rejects: str = ""
    """Commands that start so meet a settings conflict."""
    _busy_until = 0.0
    _watching = _asked = False
    _readings: tuple[float, ...] = ()

    @property
    def measuring(self) -> bool:
        return self.clock.monotonic() < self._busy_until

    def handle(self, line: str) -> str | None:
        self._answer_if_complete()
        if self.rejects and line.startswith(self.rejects):
            self.errors.append('-221,"Settings conflict"')
        elif line.endswith("?"):
            return self._answer(line)
        elif line not in _FIXED:
            self._obey(line)
        return None

    def _answer(self, query: str) -> str | None:
        match query:
            case "*IDN?":
                return f"Keysight Technologies,34465A,{self.serial or 'SIMULATED'},A.02.16"
            case "SYSTem:ERRor?":
                return self.errors.pop(0) if self.errors else '+0,"No error"'
            case "*OPC?" if not self.measuring:
                return "1"
            case "*OPC?":
                self._asked = True
                self.spawn(self._answer_when_complete())
            case "*ESR?":
                complete = self._watching and not self.measuring
                self._watching &= not complete
                return f"{complete:+d}"
            case "SENSe:VOLTage:DC:RANGe?":
                return f"{self.range_v:+.8E}"
            case "SENSe:VOLT:RANGe:AUTO?":
                return f"{self.autorange:d}"
            case "SENSe:VOLT:NPLC?":
                return f"{self.nplc:+.8E}"
            case "CALC:AVER:AVER?;SDEV?;MIN?;MAX?":
                taken = self._readings or (0.0,)
                figures = statistics.fmean(taken), statistics.pstdev(taken), min(taken), max(taken)
                return ";".join(f"{each:+.8E}" for each in figures)
            case _:
                self.errors.append('-113,"Undefined header"')
        return None

    def _obey(self, command: str) -> None:
        match command.split():
            case ["*OPC"]:
                self._watching = True
            case ["*RST"]:
                self.autorange, self.nplc, self.samples, self._busy_until = True, 10.0, 1, 0.0
            case ["ABORt"]:
                self._busy_until = 0.0
            case ["INIT"] if self.measuring:
                self.errors.append('-213,"Init ignored"')
            case ["INIT"]:
                self._measure()
            case ["SENSe:VOLTage:DC:RANGe", value]:
                self.range_v, self.autorange = float(value), False
            case ["SENSe:VOLT:RANGe:AUTO", value]:
                self.autorange = value == "1"
            case ["SENSe:VOLT:NPLC", value]:
                self.nplc = float(value)
            case ["VOLT:DC:NULL:STAT", "OFF"]:
                self.null_v = 0.0
            case ["CALC:SCAL:STAT", "OFF"]:
                self.gain = 1.0
            case ["SAMPle:COUNt", value]:
                self.samples = int(value)
            case _:
                self.errors.append('-113,"Undefined header"')

    def _measure(self) -> None:
        if self.autorange:
            self.range_v = next((r for r in (0.1, 1.0, 10.0, 100.0) if abs(self.input_v) <= 1.2 * r), 1000.0)
        noise, most_v = random.Random(0), min(1.2 * self.range_v, 1000)
        volts = (
            self.gain * noise.gauss(self.input_v - self.null_v, self.noise_v) for _ in range(self.samples)
        )
        self._readings = tuple(v if abs(v) <= most_v else math.copysign(OVERLOAD, v) for v in volts)
        self._busy_until = self.clock.monotonic() + self.samples * 2 * self.nplc / MAINS_HZ

    async def _answer_when_complete(self) -> None:
        while self.measuring:
            await self.clock.sleep(0.1)
        self._answer_if_complete()

    def _answer_if_complete(self) -> None:
        if self._asked and not self.measuring:
            self._asked = False
            self.send("1")
