"""Fills a plate from a trough on simulated robots: `python -m benchmarks.pipetting`.

The reference is one channel with a new tip for each well. Time is the simulators', as the actions record it.
"""

import asyncio
import tempfile
from pathlib import Path

from tests.support.pipetting import ONE, TWO, open_robots, transfer, trough

SPEED = 20
WAYS = {
    "One channel, a new tip for each well": (ONE, {}),
    "Eight channels, new tips for each column": (TWO, {}),
    "Eight channels, new_tip: once": (TWO, {"new_tip": "once"}),
    "Eight channels, multi_dispense": (TWO, {"multi_dispense": True}),
}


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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
