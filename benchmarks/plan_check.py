"""How the plan check scales, and what it costs a stop. Run it as `python -m benchmarks.plan_check`.

The lab is simulated, in this process. Times are medians of seven turns, in processor time.
"""

import asyncio
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hardware_mcp.model.errors import Json
from tests.support.planning import invoke, plan, planning_bench, setting

SMALL, LARGE, MOST_RATIO = 1_000, 10_000, 12


def plain(count: int) -> Json:
    there, back = (invoke("arm", "transfer", source="P2", destination=f"hotel/{slot}") for slot in (5, 4))
    cycle = [setting("heater", "speed_rpm", "300 rpm"), there, {"step": "wait", "duration_s": 1}, back]
    return plan(invoke("arm", "home"), *(cycle[index % 4] for index in range(count - 1)))


def sweep(count: int) -> Json:
    """Each temperature compiles to eight steps."""
    prepare = {"step": "prepare_vials", "solvents": ["water", "methanol"], "volume_ul": 300, "sealed": True}
    heat = {"step": "heat_equilibrate", "duration_s": 60, "speed_rpm": 300}
    look = {"step": "wait", "device": "heater", "until": "temperature_c > 20"}
    return plan(prepare, heat, look, replicates=2, temperatures=[30 + n % 40 for n in range(count // 8)])


async def timed(bench: Any, source: Json) -> float:
    began = time.process_time()
    report = await bench.agent("check_plan", plan=source)
    assert report["valid"], report["errors"][:3]
    return time.process_time() - began


async def stop_ms(bench: Any, going_on: Callable[[], bool]) -> float:
    times = []
    while going_on() or not times:
        began = time.perf_counter()
        await bench.agent("stop", device="scope")
        times.append(1000 * (time.perf_counter() - began))
        await bench.operator("reset", device="scope")
        await asyncio.sleep(0.01)
    return round(statistics.median(times), 1)


async def main() -> bool:
    figures: Json = {}
    with tempfile.TemporaryDirectory() as folder:
        async with planning_bench(Path(folder)) as bench:
            for make in (plain, sweep):
                turns = [[await timed(bench, make(n)) for n in (SMALL, LARGE)] for _ in range(7)]
                small_s, large_s = map(statistics.median, zip(*turns, strict=True))
                figures[make.__name__] = {
                    "seconds": [round(small_s, 3), round(large_s, 3)],
                    "ratio": round(large_s / small_s, 1),
                }
            met = all(each["ratio"] <= MOST_RATIO for each in figures.values())
            until = time.monotonic() + 1
            figures["median_stop_ms_idle"] = await stop_ms(bench, lambda: time.monotonic() < until)
            busy = asyncio.create_task(bench.agent("check_plan", plan=plain(LARGE)))
            figures["median_stop_ms_while_checking"] = await stop_ms(bench, lambda: not busy.done())
    print(json.dumps(figures, indent=2))
    return met


if __name__ == "__main__":
    raise SystemExit(0 if asyncio.run(main()) else 1)
