"""The reference HPLC. Retention times, responses and noise are made up, and the same in every run."""

import asyncio
import math
import random

from hardware_mcp.sim import Contents, LineSimulator, fault

RUN_MIN, STEP_MIN, INJECT_S = 2.0, 0.0025, 10
FRONT_MIN = 0.25
PUMP_BAR = 420
LIMIT_MAU, NOISE_MAU = 2500, 0.15
SCATTER = 0.003
"""The relative standard deviation of an injection's volume."""
SOLVENT_MAU_PER_UL = {"acetone": 300.0, "methanol": 4.0}
IMPURITY_SHARE, IMPURITY_AT = 0.008, 0.7


class Hplc(LineSimulator):
    substances: dict[str, list[float]] = {
        "isatoic anhydride": [1.2, 35.0],
        "paracetamol": [0.7, 30.0],
        "pyrazinamide": [0.55, 25.0],
    }
    """Those that it sees and has a stock of: the retention time in minutes, and the height in mAU per ug."""
    sensitivity: float = 1.0
    column_bar: float = 180.0
    eluent_ml: float = 2000.0
    leak: bool = False
    injections: int = 0
    _work: asyncio.Task[None] | None = None
    _result = "none"
    _trace: tuple[str, ...] = ()
    _lamp_fails = False
    _drifting, _drift = range(0), 1.0

    @fault
    def detector_drift(self, loss: float = 0.1, after: int = 0, over: int = 1) -> None:
        """After that many injections, the detector loses that share of its response over the next `over`."""
        first, over = self.injections + after + 1, max(over, 1)
        self._drifting, self._drift = range(first, first + over), max(0, 1 - loss) ** (1 / over)

    @fault
    def lamp_failure(self) -> None:
        """The next run takes its sample and records nothing."""
        self._lamp_fails = True

    def handle(self, line: str) -> str:
        busy = self._work is not None and not self._work.done()
        answers = {
            "BUSY?": int(busy),
            "PRESSURE?": self.column_bar * busy,
            "ELUENT?": self.eluent_ml,
            "LEAK?": int(self.leak),
            "RESULT?": self._result,
        }
        match line.split(maxsplit=3):
            case ["*IDN?"]:
                return f"REFERENCE,HPLC,{self.serial or 'SIM'}"
            case [question] if question in answers:
                return f"{question[:-1]} {answers[question]}"
            case ["TRACE?", first, count]:
                return " ".join(("TRACE", *self._trace[int(first) :][: int(count)]))
            case ["STOP"]:
                if self._work:
                    self._work.cancel()
                return "STOPPED"
            case _ if busy:
                return "ERR busy"
            case ["INJECT", volume_ul, slot, well]:
                sample = self.world.draw(slot, well, float(volume_ul), by=self.name, clear=True)
                self.world.pour(f"{self.name}/waste", None, sample, by=self.name)
            case ["STANDARD", volume_ul, mg_per_ml, substance] if substance.casefold() in self.substances:
                sample = Contents(solids_mg={substance: float(volume_ul) * float(mg_per_ml) / 1000})
            case [word, *_]:
                return "ERR no_stock" if word == "STANDARD" else "ERR command"
            case _:
                return "ERR command"
        self._result, self._trace = "aborted", ()
        self._work = self.spawn(self._run(sample))
        return "OK"

    async def _run(self, sample: Contents) -> None:
        self.injections += 1
        self.eluent_ml -= 1
        self.sensitivity *= self._drift if self.injections in self._drifting else 1
        while self.column_bar > PUMP_BAR:  # The pump never reaches its flow.
            await self.clock.sleep(INJECT_S)
        await self.clock.sleep(INJECT_S + RUN_MIN * 60)
        if self._lamp_fails:
            self._result, self._lamp_fails = "lamp", False
            return
        chance, peaks = random.Random(self.injections), self._peaks(sample)
        gain = self.sensitivity * chance.gauss(1, SCATTER)
        times = (index * STEP_MIN for index in range(round(RUN_MIN / STEP_MIN) + 1))
        signal = (
            _baseline(at) + chance.gauss(0, NOISE_MAU) + gain * sum(_peak(at, *each) for each in peaks)
            for at in times
        )
        self._trace = tuple(f"{min(each, LIMIT_MAU):.2f}" for each in signal)
        self._result = f"done {len(self._trace)} {STEP_MIN} {LIMIT_MAU}"

    def _peaks(self, sample: Contents) -> list[tuple[float, float]]:
        front = sum(SOLVENT_MAU_PER_UL.get(name.casefold(), 0) * ul for name, ul in sample.liquids_ul.items())
        peaks = [(FRONT_MIN, front)]
        for name, mass_mg in sample.solids_mg.items():
            retention_min, mau_per_ug = self.substances.get(name.casefold(), (0, 0))
            height = mau_per_ug * mass_mg * 1000
            peaks += [(retention_min, height), (retention_min * IMPURITY_AT, height * IMPURITY_SHARE)]
        return peaks


def _baseline(at_min: float) -> float:
    return 2 + 1.5 * at_min + 0.5 * at_min**2


def _peak(at_min: float, retention_min: float, height: float) -> float:
    """Later peaks are wider, and each tails a little."""
    sigma_min = (0.008 + 0.004 * retention_min) * (1.2 if at_min > retention_min else 1)
    return height * math.exp(-(((at_min - retention_min) / sigma_min) ** 2) / 2)
