"""The whole solubility screen on the simulators: `python -m benchmarks.screen [SPEED]`, from the repository.

It runs on each make of heater, and then with no hold, with and without the thermal allowance. The simulated
world says how warm each sample really was. It fails if one is out of tolerance with the allowance, or if
none is without it.
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

from tests.support.chemistry import HOTPLATE, SHAKER, UNITS, open_chemistry, screen

TOLERANCE_K = 1
TRIALS = {
    "hotplate": (HOTPLATE, {}),
    "heater-shaker": (SHAKER, {}),
    "hotplate, no hold": (HOTPLATE, {"duration_s": 0}),
    "hotplate, no hold, no allowance": (HOTPLATE, {"duration_s": 0, "allowance_s": 0}),
}


async def trial(name, heater, heating, speed):
    units = [each for each in UNITS if each == heater or each not in (HOTPLATE, SHAKER)]
    with tempfile.TemporaryDirectory() as folder:
        async with open_chemistry(Path(folder).resolve(), speed, units) as bench:
            await bench.stock()
            began = time.monotonic()
            steps = await bench.run(screen(heat_equilibrate=heating))
            took_s, misses_k = time.monotonic() - began, bench.misses_k(steps)
            accidents = bench.world["accidents"]
    outside = sum(each > TOLERANCE_K for each in misses_k)
    print(
        f"{name}: {len(steps)} steps in {took_s:.0f} s, {len(accidents)} accidents; {outside} of "
        f"{len(misses_k)} samples out of tolerance, the worst by {max(misses_k):.2f} K from its target"
    )
    return not accidents and bool(outside) == ("allowance_s" in heating)


async def main(speed):
    return 0 if all([await trial(name, *each, speed) for name, each in TRIALS.items()]) else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main(float(sys.argv[1]) if sys.argv[1:] else 300)))
