"""The experience loop's figures. From the repository's root: python -m benchmarks.experience PART

faults     the share of planted faults that are found, and of clean logs that give a finding
search     search time at 1,000 and at 10,000 entries
analysis   time and peak memory of analysis and export at 100,000 and at 1,000,000 actions
"""

import argparse
import json
import random
import resource
import shutil
import tempfile
import time
from collections import Counter, deque
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from itertools import accumulate
from multiprocessing import get_context
from pathlib import Path
from statistics import median

from hardware_mcp import catalog
from hardware_mcp.experience.analysis.log_scan import analyse
from hardware_mcp.experience.entries import PARTS, Entry, render
from hardware_mcp.experience.export import actions
from hardware_mcp.experience.files import LessonStore
from hardware_mcp.experience.search import Index
from hardware_mcp.experience.sources import sources
from hardware_mcp.journal.reader import reading
from tests.experience.simulated_logs import DEVICE, FAULTS, make_pipettor_lab, simulate

# The thresholds were tuned on the first, and the docs report the second.
TUNING = {"seeds": range(10), "sizes": (200, 600)}
HELD_OUT = {"seeds": range(1000, 1015), "sizes": (150, 400, 1500)}


def findings_in(lab, device):
    with reading(lab) as reader:
        return analyse(reader, device)[1]


def faults(lab, args):
    device, chosen = catalog.load_lab(lab).devices[DEVICE], TUNING if args.tuning else HELD_OUT
    found, tried = Counter(), Counter()
    for size in chosen["sizes"]:
        for seed in chosen["seeds"]:
            for fault, own_seed in [
                *((each, seed) for each in FAULTS),
                *((None, f"{seed}.{n}") for n in range(5)),
            ]:
                is_planted = simulate(lab, own_seed, size, fault)
                findings = findings_in(lab, device)
                hit = any(map(is_planted, findings)) if fault else bool(findings)
                for key in (
                    fault or "clean",
                    f"{'planted' if fault else 'clean'} at {size}",
                    fault and "planted",
                ):
                    found[key] += hit
                    tried[key] += 1
                if args.tuning and hit != bool(fault):
                    print(fault, own_seed, size, [(each.kind, each.numbers) for each in findings])
    return {key: f"{found[key]}/{tried[key]}" for key in sorted(filter(None, tried))}


def search(lab, _):
    """Words follow Zipf's law, so the queries range from one hit to nearly every entry."""
    rng, policy = random.Random(1), catalog.load_lab(lab)
    vocabulary = ["dose", "needle", "温度", *(f"w{n}" for n in range(5000))]
    vocabulary[40], vocabulary[60] = "pH", "甲醇"
    weights = list(accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))
    queries = ["甲醇", "pH", "dose", "needle 温度", "why is the dose w900 short", "w4000", "absent"]
    labs = {}
    for count in (1000, 10_000):
        root = shutil.copytree(lab, lab.with_name(f"lab{count}"))
        (root / ".hwmcp").mkdir(exist_ok=True)
        texts = (
            {part: " ".join(rng.choices(vocabulary, cum_weights=weights, k=12)) for part in ("title", *PARTS)}
            for _ in range(count)
        )
        file = root / "HardwareInstance" / DEVICE / "experience.md"
        file.write_text("\n".join(render(Entry(**each)) for each in texts), encoding="utf-8")
        policy = catalog.load_lab(root)
        labs[count] = Index(root), LessonStore(root), list(policy.devices.values())
    times = {(count, query): [] for count in labs for query in queries}
    for _round in range(41):
        for (count, query), taken in times.items():
            index, store, devices = labs[count]
            started = time.process_time()
            index.search(query, list(sources(store, devices)), 5)
            taken.append(time.process_time() - started)
    for index, _, _ in labs.values():
        index.close()
    ms = {key: 1000 * median(taken[1:]) for key, taken in times.items()}
    total = {count: sum(ms[count, query] for query in queries) for count in labs}
    return {
        "ms": {query: [round(ms[count, query], 2) for count in labs] for query in queries},
        "ratio": round(total[10_000] / total[1000], 2),
        "first_indexing_s": [round(times[count, queries[0]][0], 2) for count in labs],
    }


def _measured(job, lab):
    device, started = catalog.load_lab(lab).devices[DEVICE], time.process_time()
    if job == "export":
        with reading(lab) as reader, closing(actions(reader)) as rows:
            deque(rows, maxlen=0)
    else:
        assert any(each.kind == "gap" for each in findings_in(lab, device))
    return round(time.process_time() - started, 1), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def analysis(lab, args):
    """Processor seconds and peak MiB (Linux), each in a fresh process."""
    figures = {}
    for size in (args.actions // 10, args.actions):
        simulate(lab, 1, size, "channel_gap")
        for job in ("analysis", "export"):
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                figures[f"{job} of {size}"] = figure = fresh.submit(_measured, job, lab).result()
            print(job, size, figure, flush=True)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["faults", "search", "analysis"])
    parser.add_argument("--tuning", action="store_true", help="use the seeds that thresholds may be tuned on")
    parser.add_argument("--actions", type=int, default=1_000_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        part = {"faults": faults, "search": search, "analysis": analysis}[given.part]
        print(json.dumps(part(make_pipettor_lab(Path(folder) / "lab"), given), ensure_ascii=False, indent=1))
