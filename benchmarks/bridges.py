"""A read at the driver interface against the bare library's, for each of the seven bridges.

    python -m benchmarks.bridges [BRIDGE...]

The two take turns on the counterpart that the bridge's tests use. Figures are medians. A bridge may cost
1.5 times the bare read and, if it runs in a worker, one echo to a worker more. Exits 1 past that.
It needs the counterparts that tests/interop/install*.sh provide.
"""

import asyncio
import contextlib
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# It fails to import after anything else that uses protobuf.
from sila2.client import SilaClient

from hardware_mcp.bridges.sila2.driver import lock_identifier
from hardware_mcp.catalog import load_lab
from hardware_mcp.driver import Setup
from hardware_mcp.driver.loading import create_driver
from hardware_mcp.driver.worker import WorkerDriver
from hardware_mcp.model.clock import Clock
from tests.bridges.howto import lab_from
from tests.bridges.standards import Server, lads_server, shaker_server
from tests.bridges.test_ros2 import Carousel, ros_script
from tests.driver.rig import Reports, opened

LIMIT = 1.5
ROUNDS = 20
ECHO = "class Echo:\n    def read(self, names):\n        return dict.fromkeys(names, 21.5)\n"
MODBUS_SERVER = """
import asyncio, sys
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice
async def serve():
    unit = SimDevice(1, [SimData(0, count=20, values=0, datatype=DataType.REGISTERS)])
    await ModbusTcpServer(unit, address=("127.0.0.1", int(sys.argv[2]))).serve_forever(background=True)
    print("ready", flush=True)
    await asyncio.to_thread(sys.stdin.read)
asyncio.run(serve())
"""
# A simulator says everything to all who are connected, so each client has its own.
METERS = """
import asyncio, pathlib, sys
from tests.support.units import own_simulator
async def serve():
    ports = [(await own_simulator("Keysight34465A").start())["port"] for _ in range(2)]
    pathlib.Path(sys.argv[1], "wire.jsonl").write_text(f"{ports}\\n")
    print("ready", flush=True)
    await asyncio.to_thread(sys.stdin.read)
asyncio.run(serve())
"""
ROS_READER = """
import statistics, time, rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Temperature
rclpy.init()
node, executor, heard, times = rclpy.create_node("reader"), SingleThreadedExecutor(), [], []
node.create_subscription(Temperature, "/carousel/temperature", heard.append, qos_profile_sensor_data)
executor.add_node(node)
while len(times) < 50:
    time.sleep(0.06)
    began = time.perf_counter()
    executor.spin_once(0)
    times += [time.perf_counter() - began] * len(heard)
    heard.clear()
print(statistics.median(times))
"""


def setup_of(page, root, **connection):
    (device,) = load_lab(lab_from(page, root)).devices.values()
    where = device.connection.model_copy(update=connection)
    return device, Setup("unit", None, device.type.files, where, root, Clock(), Reports())


async def compare(unit, name, count, bare, *, worker=False):
    """The median seconds of each way to read. `bare` gives the same reading, by the library alone."""
    device, setup = unit
    async with contextlib.AsyncExitStack() as stack:
        made = await create_driver(device, setup.connection, setup.lab, setup.clock, setup.report)
        driver = await stack.enter_async_context(opened(made))
        assert (await driver.read([name]))[name] is not None
        ways = {"bridge": lambda: driver.read([name]), "bare": bare}
        if worker:
            (setup.lab / "echo.py").write_text(ECHO, encoding="utf-8")
            echo = await stack.enter_async_context(opened(WorkerDriver(setup, setup.lab / "echo.py", "Echo")))
            ways["echo"] = lambda: echo.read([name])
        ways = {way: read for way, read in ways.items() if read}
        times = {way: [] for way in ways}
        for _ in range(ROUNDS):
            for way, read in ways.items():
                for _ in range(count // ROUNDS):
                    began = time.perf_counter()
                    await read()
                    times[way].append(time.perf_counter() - began)
    return {way: statistics.median(each) for way, each in times.items()}


async def modbus(root):
    from pymodbus.client import AsyncModbusTcpClient

    with Server(root, sys.executable, "-c", MODBUS_SERVER) as server:
        async with AsyncModbusTcpClient("127.0.0.1", port=server.port, retries=0) as client:
            unit = setup_of("modbus", root, port=server.port)
            return await compare(unit, "temperature_c", 2000, lambda: client.read_input_registers(0))


async def opcua(root):
    from asyncua import Client

    with lads_server(root) as server:
        url = f"opc.tcp://127.0.0.1:{server.port}"
        unit = setup_of("opcua", root, url=url, security="none", username=None, password=None)
        async with Client(url) as client:
            node = client.nodes.objects
            for step in (
                "DeviceSet",
                "Cycler",
                "FunctionalUnitSet",
                "Block",
                "FunctionSet",
                "Lid",
                "TargetValue",
            ):
                below = await node.get_children_descriptions()
                node = client.get_node(next(each.NodeId for each in below if each.BrowseName.Name == step))
            return await compare(unit, "lid_target_c", 2000, node.read_value)


async def sila2(root):
    with shaker_server(root) as server:
        client = SilaClient("127.0.0.1", server.port, root_certs=(root / "certificate.pem").read_bytes())

        lock = [client.LockController.LockIdentifier(lock_identifier(root))]

        async def bare():
            return client.Shaker.Speed.get(metadata=lock)

        unit = setup_of("sila2", root, port=server.port, server_fingerprint=server.fingerprint)
        return await compare(unit, "speed_rpm", 1000, bare, worker=True)


async def visa(root):
    import pyvisa

    with Server(root, sys.executable, "-c", METERS) as server:
        ours, theirs = (f"TCPIP::127.0.0.1::{port}::SOCKET" for port in server.received()[0])
        ends = {"read_termination": "\n", "write_termination": "\n"}
        with pyvisa.ResourceManager("@py").open_resource(theirs, **ends) as meter:

            async def bare():
                return float(meter.query("SENSe:VOLTage:DC:RANGe?"))

            unit = setup_of("visa", root, resource=ours, library="@py")
            return await compare(unit, "range_v", 2000, bare, worker=True)


async def ros2(root):
    """rclpy is in another Python, so it times itself: taking one message that has already arrived."""
    with ros_script(root) as python:
        carousel = Carousel(python)
        try:
            taken = await compare(setup_of("ros2", root), "temperature_c", 2000, None, worker=True)
            return taken | {"bare": float(subprocess.check_output([python, "-c", ROS_READER]))}
        finally:
            carousel.kill()


async def mcp(root):
    from mcp import Client, StdioServerParameters

    program = shutil.which("labmcp-ika", path=Path(sys.executable).parent)
    quiet = {"FASTMCP_CHECK_FOR_UPDATES": "off"}
    unit = setup_of("mcp", root, program=program, environment=quiet)
    async with Client(StdioServerParameters(command=program, args=["--simulate"], env=quiet)) as client:
        return await compare(unit, "temperature_c", 200, lambda: client.call_tool("get_status"))


async def command(root):
    arguments = ["-S", str(Path(__file__).parents[1] / "tests/bridges/pumpctl.py"), "--port", "COM4"]

    async def bare():
        return json.loads(subprocess.check_output([sys.executable, *arguments, "status"], cwd=root))

    unit = setup_of("command", root, program=sys.executable, arguments=arguments)
    return await compare(unit, "running", 60, bare)


BRIDGES = {each.__name__: each for each in (modbus, opcua, sila2, visa, ros2, mcp, command)}


def measure(name):
    with tempfile.TemporaryDirectory() as folder:
        taken = asyncio.run(BRIDGES[name](Path(folder)))
    allowed = LIMIT * taken["bare"] + taken.get("echo", 0)
    figures = ", ".join(f"{way} {1e6 * seconds:.0f} µs" for way, seconds in taken.items())
    print(f"{name:<8} {taken['bridge'] / allowed:.2f} of what is allowed: {figures}", flush=True)
    return taken["bridge"] > allowed


if __name__ == "__main__":
    sys.exit(max(map(measure, sys.argv[1:] or BRIDGES)))
