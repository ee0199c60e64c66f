"""The optimiser on a table of measured yields: python -m benchmarks.arylation YIELDS.csv

The table is the direct arylation of Shields et al., Nature 590, 89 (2021), from b-shields/edbo.
The optimiser sees a yield only after it has asked for that row.
"""

import argparse
import csv
import os
from pathlib import Path
from statistics import fmean, stdev

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

from hardware_mcp.analysis.optimiser.batches import suggest
from hardware_mcp.analysis.optimiser.space import Observation


def load(path):
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    factors = [name for name in rows[0] if name not in ("entry", "yield")]
    points = [{name: row[name] if "SMILES" in name else float(row[name]) for name in factors} for row in rows]
    return points, {
        tuple(point.values()): float(row["yield"]) for point, row in zip(points, rows, strict=True)
    }


def campaign(points, yields, seed):
    results = []
    while len(results) < 50:
        batch = suggest(points, results, maximize=True, batch=5, seed=seed)
        results += [Observation(each.point, yields[tuple(each.point.values())]) for each in batch]
    return [each.value for each in results]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("yields", type=Path)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    points, yields = load(args.yields)
    runs = [campaign(points, yields, args.first_seed + each) for each in range(args.seeds)]
    for count in (15, 30, 50):
        best = [max(run[:count]) for run in runs]
        error, top = stdev(best) / len(best) ** 0.5, fmean(each >= 99 for each in best)
        print(f"after {count}: {fmean(best):.2f} ± {error:.2f} (s.e.); {top:.0%} of runs at 99 or more")


if __name__ == "__main__":
    main()
