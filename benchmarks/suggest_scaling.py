"""How a batch's time grows with the table, and the optimiser against chance on made-up problems.

python -m benchmarks.suggest_scaling
"""

import os
import random
import tempfile
import time
from pathlib import Path
from statistics import fmean

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import numpy as np

from hardware_mcp.analysis.optimiser.batches import suggest, suggest_within
from hardware_mcp.analysis.optimiser.space import Observation, Range
from hardware_mcp.analysis.optimiser.tables import read_study


def seconds_for(count, folder):
    """Reading both tables and choosing five, with 50 results. The fastest of five."""
    chance = random.Random(0)
    rows = [
        f"L{chance.randrange(20)},S{chance.randrange(6)},{chance.uniform(20, 120):.2f},{chance.random():.4f}"
        for _ in range(count)
    ]
    results = [f"{row},{float(row.split(',')[2]) + chance.gauss(0, 10):.1f}" for row in rows[:50]]
    (folder / "c.csv").write_text("\n".join(["ligand,solvent,temp,conc", *rows]), encoding="utf-8")
    (folder / "r.csv").write_text("\n".join(["ligand,solvent,temp,conc,y", *results]), encoding="utf-8")
    times = []
    for _ in range(5):
        start = time.process_time()
        study = read_study(folder / "c.csv", folder / "r.csv", "y")
        suggest(study.candidates, study.results, maximize=True, batch=5, seed=0)
        times.append(time.process_time() - start)
    return min(times)


def branin(x, y):
    return (y - 5.1 * x**2 / (4 * np.pi**2) + 5 * x / np.pi - 6) ** 2 + 9.6021 * np.cos(x) + 9.6021


def bowl(**point):
    return sum((value - 0.15 * (index + 1)) ** 2 for index, value in enumerate(point.values()))


def mixed(metal, base, t):
    """Each metal has its own best temperature and base."""
    return 0.1 * metal + ((t - 0.2 - 0.08 * metal) * 3) ** 2 + 0.4 * (base != metal % 4)


# Each has its minimum at zero. The last number is the noise of a measurement.
PROBLEMS = {
    "Branin, 2 numbers": (branin, {"x": Range(-5, 10), "y": Range(0, 15)}, 0),
    "noisy bowl, 6 numbers": (bowl, dict.fromkeys("abcdef", Range(0, 1)), 0.02),
    "noisy, 2 categories and a number": (
        lambda metal, base, t: mixed(int(metal), int(base), t),
        {"metal": list("01234567"), "base": list("0123"), "t": Range(0, 1)},
        0.02,
    ),
}


def regret(function, space, noise, seed, optimise):
    chance, results = random.Random(seed), []
    while len(results) < 40:
        if optimise:
            points = [
                each.point for each in suggest_within(space, results, maximize=False, batch=5, seed=seed)
            ]
        else:
            points = [{name: at_random(factor, chance) for name, factor in space.items()}]
        results += [Observation(point, function(**point) + chance.gauss(0, noise)) for point in points]
    return min(function(**each.point) for each in results)


def at_random(factor, chance):
    return factor.at(chance.random()) if isinstance(factor, Range) else chance.choice(factor)


def main():
    with tempfile.TemporaryDirectory() as folder:
        small, large = (seconds_for(count, Path(folder)) for count in (2000, 20_000))
    print(f"2,000 candidates {small:.3f} s, 20,000 {large:.3f} s: {large / small:.1f} times as long")
    for name, problem in PROBLEMS.items():
        ours, chance = (fmean(regret(*problem, seed, way) for seed in range(10)) for way in (True, False))
        print(f"{name}: {ours:.3f} above the minimum after 40, at random {chance:.3f}")
    return int(large > 12 * small)


if __name__ == "__main__":
    raise SystemExit(main())
