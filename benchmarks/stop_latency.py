"""How long a stop takes to reach a healthy device in a lab of 100, idle and under load.

    python benchmarks/stop_latency.py [--seconds 24] [--dose-ms 100]

The time runs from sending `stop` on the local socket to the arrival of STOP at a simulated doser. Under load,
one worker's driver hangs and 20 agents each dose and read their own device without a pause. With --dose-ms 0
the doses take no time, and the agents saturate the daemon. Idle and loaded turns alternate, so that both meet
the same machine. Exits 1 if the loaded 99th percentile is over 5 times the idle one.
"""

import argparse
import asyncio
import contextlib
import multiprocessing
import random
import socket
import statistics
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from hardware_mcp.server.wiring import initialise
from tests.assurance.crashing import calling, running
from tests.assurance.unruly import BLOCKING, add_unruly
from tests.support.doser import Doser
from tests.support.labs import make_lab

DEVICES, AGENTS, TURNS, LIMIT = 100, 20, 5, 5.0
REPLIES = {"*IDN?": "EXAMPLE,DOSER,SN001", "TEMP?": "25.0", "LID?": "1", "PRIMED?": "1"}


def other_dosers(pipe, count, dose_s):
    """All but the one that is stopped, in a process of their own."""

    class Line(asyncio.Protocol):
        ends = 0.0

        def connection_made(self, transport):
            self.transport = transport

        def data_received(self, data):
            for line in data.decode().splitlines():
                if line.startswith("DOSE"):
                    self.ends = time.monotonic() + dose_s
                busy = str(int(time.monotonic() < self.ends))
                reply = REPLIES.get(line, busy if line.endswith("?") else "OK")
                self.transport.write(reply.encode() + b"\r\n")

    async def serve():
        loop = asyncio.get_running_loop()
        servers = [
            await loop.create_server(Line, sock=socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        pipe.send([server.sockets[0].getsockname()[1] for server in servers])
        await asyncio.Event().wait()

    asyncio.run(serve())


def agents(root, busy, doses):
    def work(number):
        device = f"doser-{number}"
        with contextlib.suppress(OSError), calling(root, agent=f"agent-{number}") as call:
            while busy.wait():
                dose = {"action": "dispense", "args": {"volume_ul": 100}, "action_id": uuid.uuid4().hex}
                assert call("invoke", device=device, **dose)["status"] == "succeeded"
                call("get", device=device, names=["temperature_c"])
                with doses.get_lock():
                    doses.value += 1

    for number in range(1, AGENTS + 1):
        threading.Thread(target=work, args=(number,)).start()


@contextlib.contextmanager
def beside(processes, target, *args):
    process = processes.Process(target=target, args=args)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def stops(operator, doser, seconds, chance):
    """A device that is stopped already is halted again by the same path, so one reset a turn is enough."""
    operator("reset", device="healthy")
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        time.sleep(chance.uniform(0, 0.005))
        seen, sent = len(doser.received), time.monotonic()
        assert operator("stop", device="healthy")["confirmed"]
        yield 1000 * (doser.times[doser.received.index("STOP", seen)] - sent)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=24)
    parser.add_argument("--dose-ms", type=float, default=100)
    options = parser.parse_args()
    processes, chance = multiprocessing.get_context("spawn"), random.Random(1)
    (ours, theirs), busy, doses = processes.Pipe(), processes.Event(), processes.Value("i")
    times, loaded_s = {"idle": [], "loaded": []}, 0.0
    with contextlib.ExitStack() as stack:
        root, doser = Path(stack.enter_context(tempfile.TemporaryDirectory())), stack.enter_context(Doser())
        stack.enter_context(beside(processes, other_dosers, theirs, DEVICES - 2, options.dose_ms / 1000))
        ports = {f"doser-{number}": port for number, port in enumerate(ours.recv(), start=1)}
        add_unruly(make_lab(root, ports | {"healthy": doser.port}), BLOCKING.replace("(30)", "(3600)"))
        token = initialise(root)
        stack.enter_context(running(root))
        operator = stack.enter_context(calling(root, token=token))
        stack.enter_context(beside(processes, agents, root, busy, doses))
        for turn in range(TURNS):
            time.sleep(0.3 + options.dose_ms / 1000)
            times["idle"] += stops(operator, doser, options.seconds / TURNS / 2, chance)
            if not turn:
                hang = {"action": "work", "args": {"text": str(root / "begun")}, "action_id": "hang"}
                assert operator("invoke", device="unruly", **hang, wait_s=0)["status"] == "running"
            busy.set()
            began, before = time.monotonic(), doses.value
            while doses.value < before + AGENTS:
                assert time.monotonic() < began + 30, "the agents are not at work"
                time.sleep(0.01)
            times["loaded"] += stops(operator, doser, options.seconds / TURNS / 2, chance)
            busy.clear()
            loaded_s += time.monotonic() - began
    p99 = {name: statistics.quantiles(each, n=100, method="inclusive")[98] for name, each in times.items()}
    for name, each in times.items():
        print(f"{name}: {len(each)} stops, median {statistics.median(each):.2f} ms, p99 {p99[name]:.2f} ms")
    ratio = p99["loaded"] / p99["idle"]
    print(f"{doses.value / loaded_s:.0f} doses a second under load; ratio {ratio:.1f} (limit {LIMIT:g})")
    return int(ratio > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
