"""Two agents cross transfers on one arm: `python -m benchmarks.crossing [TRANSFERS]`, from the repository.

It fails on a deadlock, a collision, a lost plate, or an inventory that differs from the simulated world.
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

from tests.support.workcell import SMALL, cross, open_workcell


async def main(transfers):
    with tempfile.TemporaryDirectory() as folder:
        async with open_workcell(Path(folder).resolve(), units=SMALL) as cell:
            began = time.monotonic()
            async with asyncio.timeout(60 + 5 * transfers):
                ends = await cross(cell, transfers)
            world = cell.world
            faults = {
                "accidents": world["accidents"],
                "lost plates": [name for name, each in world["labware"].items() if each["slot"] is None],
                "disagreements": await cell.disagreements(),
            }
    print(f"{transfers} transfers in {time.monotonic() - began:.0f} s")
    for end, count in ends.most_common():
        print(f"{count:>6}  {end if isinstance(end, str) else ' '.join(end)}")
    for name, found in faults.items():
        print(f"{len(found):>6}  {name} {found or ''}")
    return 1 if any(faults.values()) else 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 1000)))
