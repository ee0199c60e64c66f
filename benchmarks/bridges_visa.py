"""A read through the VISA bridge, beside the bare library's and an echo to a worker, in one run.

The meter is the shipped simulator in a process of its own, on a loopback socket. It exits 1 if the bridge
costs more than both 1.5 times the bare read, and that read plus the echo.
"""

import asyncio
import multiprocessing
import statistics
import sys
import tempfile
import time
from pathlib import Path

import pyvisa

from hardware_mcp import catalog
from hardware_mcp.driver import Setup
from hardware_mcp.driver.worker import WorkerDriver
from hardware_mcp.model.clock import Clock
from hardware_mcp.sim.loading import connection_to, make_simulator

KIND, QUERY = "Keysight34465A", "SENSe:VOLT:NPLC?"
ROUNDS, READS = 30, 100
ECHO = "class Echo:\n    def read(self, names):\n        return dict.fromkeys(names, '+1.00000000E+01')\n"


def serve(addresses):
    async def run():
        addresses.put(await make_simulator(catalog.load_type(KIND).source, "dmm", None, Clock(), {}).start())
        await asyncio.Event().wait()

    asyncio.run(run())


async def measure(addresses, folder):
    kind = catalog.load_type(KIND)
    setup = Setup("dmm", None, kind.files, connection_to(kind, addresses[0]), folder, Clock(), None)
    (folder / "echo.py").write_text(ECHO, encoding="utf-8")
    bridge, echo = kind.driver.create(setup), WorkerDriver(setup, folder / "echo.py", "Echo")
    address = connection_to(kind, addresses[1]).address
    bare = pyvisa.ResourceManager("@py").open_resource(address, read_termination="\n", write_termination="\n")

    async def read_bare():
        return float(bare.query(QUERY))

    ways = {"bare": read_bare, "echo": lambda: echo.read([QUERY]), "bridge": lambda: bridge.read(["nplc"])}
    times = {name: [] for name in ways}
    try:
        await bridge.open()
        await echo.open()
        assert await bridge.read(["nplc"]) == {"nplc": await read_bare()}
        for _ in range(ROUNDS):
            for name, read in ways.items():
                for _ in range(READS):
                    start = time.perf_counter()
                    await read()
                    times[name].append(time.perf_counter() - start)
    finally:
        await bridge.close()
        await echo.close()
    return {name: 1e6 * statistics.median(each) for name, each in times.items()}


def main():
    queue = multiprocessing.Queue()
    for _ in range(2):  # A simulator says everything to all who are connected, so each client has its own.
        multiprocessing.Process(target=serve, args=(queue,), daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        us = asyncio.run(measure([queue.get(), queue.get()], Path(folder)))
    allowed = max(1.5 * us["bare"], us["bare"] + us["echo"])
    print(", ".join(f"{name} {each:.0f} µs" for name, each in us.items()))
    print(f"bridge / bare: {us['bridge'] / us['bare']:.2f}; bridge / allowed: {us['bridge'] / allowed:.2f}")
    return int(us["bridge"] > allowed)


if __name__ == "__main__":
    sys.exit(main())
