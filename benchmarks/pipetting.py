"""Fills a plate from a trough on simulated robots: `python -m benchmarks.pipetting`.

The reference is one channel with a new tip for each well. Time is the simulators', as the actions record it.
"""

import asyncio
import tempfile
import time
from pathlib import Path

from tests.support.pipetting import ONE, TWO, open_robots, transfer, trough

SPEED = 20
WAYS = {
    "One channel, a new tip for each well": (ONE, {}),
    "Eight channels, new tips for each column": (TWO, {}),
    "Eight channels, new_tip: once": (TWO, {"new_tip": "once"}),
    "Eight channels, multi_dispense": (TWO, {"multi_dispense": True}),
}


async def longest_wait_ms(robots, kind, wells):
    """For how long at most one transfer keeps the daemon from other work, such as a stop."""
    await robots.deck(TWO, R=trough(), P=kind, **dict.fromkeys("TUVW", "tips_300"))
    args = {"source": "R", "destination": "P", "destination_well": wells, "volume_ul": 20}
    work, waits = asyncio.create_task(robots.must(TWO, "transfer", **args)), []
    while not work.done():
        began = time.perf_counter()
        await asyncio.sleep(0.001)
        waits.append(time.perf_counter() - began)
    await work
    return 1000 * max(waits)


async def main(root):
    async with open_robots(root, SPEED) as robots:
        reference_s = None
        for name, (device, keys) in WAYS.items():
            await robots.deck(device, R=trough(), P="plate_96", T="tips_300")
            run = await robots.run(transfer("R", "P", "A1:H12", 100, **keys))
            assert (run["status"], len(robots.held("P")), robots.mismatches()) == ("succeeded", 96, [])
            took_s = (await robots.agent("history", device=device, limit=1))["actions"][0]["duration_s"]
            reference_s = reference_s or took_s
            print(f"{name}: {robots.tips_used()} tips, {took_s:.0f} s, 1/{reference_s / took_s:.1f}")
        for kind, wells in (("plate_96", "A1:H12"), ("plate_384", "A1:P24")):
            print(f"{kind}: other work waits up to {await longest_wait_ms(robots, kind, wells):.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
