"""How the check of a worklist scales. Run it as `python -m benchmarks.worklist`.

The lab is simulated, in this process. Its robot has a deck large enough for a new tip for every transfer. A
check is `check_plan` with the file's path, so it includes storing and reading the file. Times are medians of
five turns, in processor time.
"""

import asyncio
import json
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from hardware_mcp import types
from hardware_mcp.model.shipped_labware import shipped_kinds
from tests.support.bench import Bench

SMALL, LARGE, MOST_RATIO, TURNS = 1_536, 15_360, 12, 5
WELLS = shipped_kinds()["plate_1536"].wells()
PLATES = LARGE // len(WELLS)


def make_lab(root):
    shutil.copytree(Path(types.__file__).parent / "LiquidHandler", root / "HardwareType" / "LiquidHandler")
    file, last = root / "HardwareType" / "LiquidHandler" / "capabilities.yaml", "  deck8: *deck\n"
    more = "".join(f"  deck{number}: *deck\n" for number in range(9, 3 * PLATES + 1))
    file.write_text(file.read_text(encoding="utf-8").replace(last, last + more), encoding="utf-8")
    (unit := root / "HardwareInstance" / "robot").mkdir(parents=True)
    card = "type: LiquidHandler\npipettes: [{channels: 8, min_ul: 1, max_ul: 20}]"
    (unit / "instance.md").write_text(f"---\n{card}\n---\n", encoding="utf-8")
    (unit / "connection.yaml").write_text("simulated: true\n", encoding="utf-8")
    tips = shipped_kinds()["tips_20"].model_dump(exclude_none=True) | {"rows": 32, "columns": 48}
    (root / "lab.yaml").write_text(json.dumps({"labware": {"many_tips": tips}}), encoding="utf-8")
    return root


async def load(bench):
    for n in range(PLATES):
        wells = [
            {"well": well, "volume_ul": 11, "substance": "water", "sample": f"{n}{well}"} for well in WELLS
        ]
        source = {"barcode": f"S{n}", "kind": "plate_1536", "wells": wells}
        others = {"barcode": f"D{n}", "kind": "plate_1536"}, {"barcode": f"T{n}", "kind": "many_tips"}
        for place, labware in enumerate((source, *others), 3 * n + 1):
            answer = await bench.operator("inventory_add", slot=f"robot/deck{place}", **labware)
            assert "error" not in answer, answer


def regular(count):
    """Plate to plate, with one volume."""
    return [(f"S{n}", well, f"D{n}", well, 5) for n in range(count // len(WELLS)) for well in WELLS]


def shuffled(count):
    """From any well to any other, in no order, with 81 volumes."""
    chance, rows = random.Random(1), regular(count)
    sources, destinations = (chance.sample([row[at : at + 2] for row in rows], count) for at in (0, 2))
    return [(*a, *b, chance.randint(10, 90) / 10) for a, b in zip(sources, destinations, strict=True)]


async def timed(bench, rows):
    lines = [
        "Source,Source Well,Destination,Destination Well,Volume (uL)",
        *(",".join(map(str, r)) for r in rows),
    ]
    (bench.root / "list.csv").write_text("\n".join(lines), encoding="utf-8")
    plan = {"experiment_id": "scale", "operation_sequence": [{"step": "transfer", "worklist": "list.csv"}]}
    began = time.process_time()
    report = await bench.agent("check_plan", plan=plan, page=1)
    assert report["valid"], report["errors"][:3]
    assert report["consumption"]["tips"] == len(rows)
    return time.process_time() - began


async def main():
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        async with Bench(make_lab(Path(folder))) as bench:
            await load(bench)
            for make in (regular, shuffled):
                turns = [[await timed(bench, make(n)) for n in (SMALL, LARGE)] for _ in range(TURNS)]
                small_s, large_s = map(statistics.median, zip(*turns, strict=True))
                seconds = [round(small_s, 3), round(large_s, 3)]
                figures[make.__name__] = {"seconds": seconds, "ratio": round(large_s / small_s, 1)}
    print(json.dumps(figures, indent=2))
    return all(each["ratio"] <= MOST_RATIO for each in figures.values())


if __name__ == "__main__":
    raise SystemExit(0 if asyncio.run(main()) else 1)
