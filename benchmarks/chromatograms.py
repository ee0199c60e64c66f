"""Linearity on measured chromatograms: python -m benchmarks.chromatograms FOLDER

The folder holds benzaldehyde at 250 nm from Haas et al., doi:10.1021/acscentsci.2c01042 (Bayer-Group/MOCCA).
"""

import argparse
import os
from pathlib import Path

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

from hardware_mcp.assays.solubility.calibration import Standard, calibrate
from hardware_mcp.assays.solubility.chromatogram import features
from hardware_mcp.assays.solubility.chromatogram_files import read_chromatogram

MILLIMOLAR = {"0.25": 0.2486, "0.50": 0.4841, "1.00": 0.9947}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    found = {
        name: features(read_chromatogram(folder / f"benzaldehyde_{name}.csv"))
        for name in [*MILLIMOLAR, "blank"]
    }
    standards = [
        Standard(amount, max(found[name].peaks, key=lambda peak: peak.area))
        for name, amount in MILLIMOLAR.items()
    ]
    for each in standards:
        print(f"{each.concentration} mM: area {each.peak.area:.3f} ± {each.peak.area_uncertainty:.3f}")
    line = calibrate(standards, "mM")
    in_blank = found["blank"].peak_at(line.retention_min)
    print(f"R² {line.r_squared:.5f}; in the blank at {line.retention_min:.3f} min: {in_blank or 'no peak'}")
    return int(line.r_squared < 0.995 or in_blank is not None)


if __name__ == "__main__":
    raise SystemExit(main())
