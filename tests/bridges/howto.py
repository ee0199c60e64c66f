"""Makes a lab of the files that an example in the manual shows."""

import asyncio
import re
from pathlib import Path

from hardware_mcp.catalog import load_lab
from hardware_mcp.sim import conformance

DOCS = Path(__file__).parents[2] / "docs"
_EXAMPLES = {
    "modbus": ("protocols.md", "Modbus"),
    "visa": ("protocols.md", "SCPI over VISA"),
    "sila2": ("protocols.md", "SiLA 2"),
    "opcua": ("protocols.md", "OPC UA"),
    "ros2": ("protocols.md", "ROS 2"),
    "mcp": ("protocols.md", "An MCP server"),
    "command": ("protocols.md", "A command-line program"),
    "manual": ("screens-and-hands.md", "Have a person work it"),
    "limits": ("safety.md", "Set a limit"),
    "rules": ("safety.md", "Write your own rules"),
    "class": ("extend.md", "Add a class"),
    "scan": ("generate-a-type.md", "Find what is connected"),
}
_FILE = re.compile(
    r"^```\w*\n(?:# |<!-- )(Hardware\S+|Classes/\S+|lab\.yaml)(?: -->)?\n(.*?)^```", re.MULTILINE | re.DOTALL
)
_SIMULATOR = """
from hardware_mcp.sim import Simulator

class Elsewhere(Simulator):
    async def start(self):
        return {!r}
"""


def section(page, heading):
    text = (DOCS / page).read_text(encoding="utf-8")
    return text.split(f"\n## {heading}\n")[1].split("\n## ")[0]


def lab_from(example, root):
    """Write each fenced block of the example whose first line is a comment with a path. Gives `root`.

    Where the example leaves type.md or instance.md to the reader, the shortest one is written.
    """
    files = dict(_FILE.findall(section(*_EXAMPLES[example])))
    assert files, f"The example {example} shows no file"
    for kind in {path.split("/")[1] for path in files if path.startswith("HardwareType/")}:
        units = [path.split("/")[1] for path in files if path.startswith("HardwareInstance/")]
        files.setdefault(f"HardwareType/{kind}/type.md", f"---\nname: {kind}\nclass: other\n---\n")
        files.setdefault(f"HardwareInstance/{units[0]}/instance.md", f"---\ntype: {kind}\n---\n")
    for path, text in files.items():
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
