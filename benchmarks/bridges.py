"""A read at the driver interface against the bare library's, for Modbus, MCP and a command-line program.

    python -m benchmarks.bridges

The two take turns on one counterpart, in another process. Figures are medians. Exits 1 past the limit.
"""

import asyncio
import contextlib
import json
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mcp import Client, StdioServerParameters
from pymodbus.client import AsyncModbusTcpClient

from hardware_mcp.catalog import load_lab
from hardware_mcp.driver import Setup
from hardware_mcp.model.clock import Clock
from tests.bridges.howto import lab_from
from tests.driver.rig import Reports, opened

LIMIT = 1.5
MODBUS_SERVER = """
import sys
from pymodbus.server import StartTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice
registers = [SimData(0, count=20, values=0, datatype=DataType.REGISTERS)]
StartTcpServer(SimDevice(1, registers), address=("127.0.0.1", int(sys.argv[1])))
"""


def driver_of(page, root, **connection):
    (device,) = load_lab(lab_from(page, root)).devices.values()
    where = device.connection.model_copy(update=connection)
    return opened(
        device.type.driver.create(Setup("unit", None, device.type.files, where, root, Clock(), Reports()))
    )


async def in_turns(count, ours, bare):
    times = {ours: [], bare: []}
    for _ in range(count):
        for read, taken in times.items():
            began = time.perf_counter()
            await read()
            taken.append(time.perf_counter() - began)
    return [statistics.median(taken) for taken in times.values()]


async def modbus(root):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(subprocess.Popen([sys.executable, "-c", MODBUS_SERVER, str(port)]))
        stack.callback(server.kill)
        client = stack.enter_context(
            contextlib.closing(AsyncModbusTcpClient("127.0.0.1", port=port, retries=0))
        )
        async with asyncio.timeout(30):
            while not await client.connect():
                await asyncio.sleep(0.2)
        async with driver_of("modbus.md", root, port=port) as driver:
            return await in_turns(
                2000, lambda: driver.read(["temperature_c"]), lambda: client.read_input_registers(0)
            )


async def mcp(root):
    program = shutil.which("labmcp-ika", path=Path(sys.executable).parent)
    quiet = {"FASTMCP_CHECK_FOR_UPDATES": "off"}
    async with (
        driver_of("instrument-mcp-server.md", root, program=program, environment=quiet) as driver,
        Client(StdioServerParameters(command=program, args=["--simulate"], env=quiet)) as client,
    ):
        return await in_turns(
            200, lambda: driver.read(["temperature_c"]), lambda: client.call_tool("get_status")
        )


async def command(root):
    arguments = ["-S", str(Path(__file__).parents[1] / "tests/bridges/pumpctl.py"), "--port", "COM4"]

    async def bare():
        return json.loads(subprocess.check_output([sys.executable, *arguments, "status"], cwd=root))

    async with driver_of(
        "command-line-program.md", root, program=sys.executable, arguments=arguments
    ) as driver:
        return await in_turns(50, lambda: driver.read(["running"]), bare)


def main():
    ratios = []
    for bridge in (modbus, mcp, command):
        with tempfile.TemporaryDirectory() as folder:
            ours, bare = asyncio.run(bridge(Path(folder)))
        ratios.append(ours / bare)
        print(f"{bridge.__name__:<8} {ours * 1000:8.3f} ms against {bare * 1000:8.3f} ms: {ratios[-1]:.2f}")
    return max(ratios) > LIMIT


if __name__ == "__main__":
    sys.exit(main())
