import json
import random
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from hardware_mcp.catalog.drivers import installed
from hardware_mcp.catalog.folders import SHIPPED
from hardware_mcp.sim import conformance
from tests.bridges.howto import DOCS, section
from tests.support.labs import DOSER_LAB, edit

PROBE = {
    "type.md": "---\nname: AcmeProbe\nclass: thermometer\n---\n",
    "protocol.yaml": "driver: acme\nacme: {room_c: 21.5}\n",
    "capabilities.yaml": "properties: {temperature_c: {access: get, type: number, unit: degC}}\n",
    "safety.yaml": "e_stop: {remote: false}\n",
}
READ = """
import asyncio, pathlib, sys
from tests.support.bench import Bench
async def main():
    async with Bench(pathlib.Path(sys.argv[1])) as bench:
        print(await bench.agent.get("probe", "temperature_c"))
asyncio.run(main())
"""


def write(folder, files):
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")


def test_a_package_adds_a_driver_and_types_by_entry_point(tmp_path, monkeypatch):
    page = section("extend.md", "Ship types or a driver")
    toml, bridge, _ = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    points = toml.replace("project.entry-points.", "").replace('"', "")
    write(tmp_path / "acme-1.dist-info", {"METADATA": "Name: acme\nVersion: 1\n", "entry_points.txt": points})
    write(tmp_path / "acme_lab", {"bridge.py": bridge})
    write(tmp_path / "acme_lab/types/AcmeProbe", PROBE)
    shutil.copytree(SHIPPED / "Julabo", tmp_path / "acme_lab/types/AcmeBath")
    edit(tmp_path / "acme_lab/types/AcmeBath/type.md", "name: Julabo", "name: AcmeBath")
    write(
        tmp_path / "lab/HardwareInstance/probe",
        {"instance.md": "---\ntype: AcmeProbe\n---\n", "connection.yaml": "{}"},
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    assert (
        subprocess.check_output([sys.executable, "-c", READ, tmp_path / "lab"], cwd=DOCS.parent).strip()
        == b"21.5"
    )
    assert conformance("AcmeBath") == []


def test_a_type_whose_driver_never_ran_does_not_conform():
    (problem,) = conformance(DOSER_LAB / "HardwareType" / "Doser")
    assert "did not run" in problem


@pytest.mark.parametrize("step", [1, -1])
def test_every_bridge_and_the_libraries_that_share_the_daemon_import_in_any_order(step):
    """An order and its reverse put each pair both ways round. sila2 and rclpy only ever meet a worker."""
    names = [
        f"hardware_mcp.bridges.{name}" for name in installed() if find_spec(f"hardware_mcp.bridges.{name}")
    ]
    names += ["hardware_mcp.bridges.opcua.driver", "hardware_mcp.model.conditions", "mcp", "pymodbus.framer"]
    names += ["pyvisa_py", "labgrid.remote.generated.labgrid_coordinator_pb2_grpc", "zeroconf"]
    random.Random(0).shuffle(names)
    subprocess.run([sys.executable, "-c", "import " + ", ".join(names[::step])], check=True)


def test_every_bridge_loads_in_either_order_and_brings_in_no_heavy_library():
    script = """
import json, sys
from hardware_mcp.catalog.drivers import find
for name in sys.argv[1:]:
    find(name)
print(json.dumps(sorted({name.partition(".")[0] for name in sys.modules})))
"""
    heavy = {"asyncua", "grpc", "labgrid", "mcp", "numpy", "pymodbus", "pyvisa", "rclpy", "sila2"}
    for names in (sorted(installed()), sorted(installed(), reverse=True)):
        assert heavy.isdisjoint(json.loads(subprocess.check_output([sys.executable, "-c", script, *names])))
