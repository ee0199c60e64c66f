"""Makes a lab of the files that a how-to shows."""

import asyncio
import re
from pathlib import Path

from hardware_mcp.catalog import load_lab
from hardware_mcp.sim import conformance

HOW_TO = Path(__file__).parents[2] / "docs" / "how-to"
_FILE = re.compile(
    r"^```\w*\n(?:# |<!-- )(Hardware\S+|lab\.yaml)(?: -->)?\n(.*?)^```", re.MULTILINE | re.DOTALL
)
_SIMULATOR = """
from hardware_mcp.sim import Simulator

class Elsewhere(Simulator):
    async def start(self):
        return {!r}
"""


def lab_from(page, root):
    """Write each fenced block of the page whose first line is a comment with a path. Gives `root`."""
    files = _FILE.findall((HOW_TO / page).read_text(encoding="utf-8"))
    assert files, f"{page} shows no file"
    for path, text in files:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text, encoding="utf-8")
    return root


async def conformance_of(lab):
    """Puts the lab's one type through the conformance checks, on the server that its instance names.

    That server keeps its own record, so the caller checks that no value past a limit reached it.
    """
    (device,) = load_lab(lab).devices.values()
    keys = device.connection.model_dump(mode="json", exclude_unset=True)
    folder = lab / "HardwareType" / device.type.name
    (folder / "simulation").mkdir()
    (folder / "simulation/simulator.py").write_text(_SIMULATOR.format(keys), encoding="utf-8")
    return await asyncio.to_thread(conformance, folder)
