"""Lab folders for tests."""

import shutil
from pathlib import Path

DOSER_LAB = Path(__file__).parents[1] / "labs" / "doser"


def make_lab(root, ports=None):
    """A copy of the doser lab at `root`, not yet initialised. `ports` maps each device's name to its port."""
    shutil.copytree(DOSER_LAB / "HardwareType", root / "HardwareType")
    for name, port in (ports or {"doser-01": 5025}).items():
        folder = shutil.copytree(
            DOSER_LAB / "HardwareInstance" / "doser-01", root / "HardwareInstance" / name
        )
        edit(folder / "connection.yaml", "5025", str(port))
    return root


def edit(file, old, new):
    text = file.read_text(encoding="utf-8")
    assert old in text, f"{old!r} is not in {file}"
    file.write_text(text.replace(old, new), encoding="utf-8")
