"""Lab folders for tests."""

import json
import shutil
from pathlib import Path

from hardware_mcp.catalog import load_lab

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


def unit_of_type(root, type_, name="unit", **connection):
    """The policy of the one device in a new lab at `root`."""
    (folder := root / "HardwareInstance" / name).mkdir(parents=True)
    (folder / "instance.md").write_text(f"---\ntype: {type_}\n---\n", encoding="utf-8")
    (folder / "connection.yaml").write_text(json.dumps(connection), encoding="utf-8")
    return load_lab(root).devices[name]


def edit(file, old, new):
    text = file.read_text(encoding="utf-8")
    assert old in text, f"{old!r} is not in {file}"
    file.write_text(text.replace(old, new), encoding="utf-8")
