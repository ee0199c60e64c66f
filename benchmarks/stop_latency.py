"""How long a stop takes to reach a healthy device in a lab of 100: idle, under load, and behind queries.

    python benchmarks/stop_latency.py [--seconds 24] [--dose-ms 100] [--only load|queries]

The time runs from sending `stop` on the local socket to the arrival of STOP at a simulated doser. Under load,
one worker's driver hangs and 20 agents each dose and read their own device without a pause. With --dose-ms 0
the doses take no time, and the agents saturate the daemon. Then each of the heaviest queries is asked without
a pause, of a lab with a long past (see `long_past.py`). Idle and busy turns alternate, so that both meet the
same machine. Exits 1 if a 99th percentile is over 5 times the idle one. It takes about four minutes, and
needs 400 MB in the temporary folder.
"""

import argparse
import asyncio
import contextlib
import functools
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

from benchmarks import long_past
from hardware_mcp.daemon.wiring import initialise
from tests.assurance.crashing import calling, running
from tests.assurance.unruly import BLOCKING, add_unruly
from tests.support.doser import Doser
from tests.support.labs import make_lab

DEVICES, AGENTS, TURNS, QUERY_TURNS, LIMIT = 100, 20, 5, 2, 5.0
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


def asker(root, token, chosen, answers):
    """Repeats the query with the chosen number, and rests while that is negative."""
    with contextlib.suppress(OSError), calling(root, token=token) as call:
        queries = list(long_past.QUERIES.values())
        while True:
            if (number := chosen.value) < 0:
                answers.value = -1
                time.sleep(0.02)
                continue
            answers.value = max(answers.value, 0)
            operation, params = queries[number]
            answer = call(operation, **params)
            assert "error" not in answer, answer
            answers.value += 1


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


def until(condition, what):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, what
        time.sleep(0.01)


def under_load(stack, processes, root, operator, measure, options):
    busy, doses = processes.Event(), processes.Value("i")
    times, loaded_s = {"idle": [], "loaded": []}, 0.0
    stack.enter_context(beside(processes, agents, root, busy, doses))
    for turn in range(TURNS):
        time.sleep(0.3 + options.dose_ms / 1000)
        times["idle"] += measure(options.seconds / TURNS / 2)
        if not turn:
            hang = {"action": "work", "args": {"text": str(root / "begun")}, "action_id": "hang"}
            assert operator("invoke", device="unruly", **hang, wait_s=0)["status"] == "running"
        busy.set()
        began, enough = time.monotonic(), doses.value + AGENTS
        until(lambda enough=enough: doses.value >= enough, "the agents are not at work")
        times["loaded"] += measure(options.seconds / TURNS / 2)
        busy.clear()
        loaded_s += time.monotonic() - began
    print(f"{doses.value / loaded_s:.0f} doses a second under load")
    return times


def behind_queries(stack, processes, root, token, measure, options):
    chosen, answers = processes.Value("i", -1), processes.Value("i", 0)
    times = {name: [] for name in ("idle", *long_past.QUERIES)}
    stack.enter_context(beside(processes, asker, root, token, chosen, answers))
    for _ in range(QUERY_TURNS):
        for number, name in enumerate(long_past.QUERIES):
            until(lambda: answers.value < 0, "a query failed or does not end")
            times["idle"] += measure(options.seconds / 48)
            chosen.value = number
            until(lambda: answers.value >= 0, "nothing is asked")
            times[name] += measure(options.seconds / 16)
            # Also to the end of a long one, whose answer has to be sent.
            while answers.value < 1:
                times[name] += measure(0.2)
                assert len(times[name]) < 100_000, f"{name} failed or does not end"
            chosen.value = -1
    return times


def report(times):
    """Gives the worst ratio."""
    p99 = {name: statistics.quantiles(each, n=100, method="inclusive")[98] for name, each in times.items()}
    for name, each in times.items():
        figures = f"median {statistics.median(each):.2f} ms, p99 {p99[name]:.2f} ms, most {max(each):.1f} ms"
        print(f"{name}: {len(each)} stops, {figures}, ratio {p99[name] / p99['idle']:.1f}")
    return max(p99.values()) / p99["idle"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=24)
    parser.add_argument("--dose-ms", type=float, default=100)
    parser.add_argument("--only", choices=["load", "queries"])
    options = parser.parse_args()
    ratio = max(run(part, options) for part in ([options.only] if options.only else ["load", "queries"]))
    print(f"The worst ratio is {ratio:.1f} (limit {LIMIT:g})")
    return int(ratio > LIMIT)


def run(part, options):
    processes, chance = multiprocessing.get_context("spawn"), random.Random(1)
    ours, theirs = processes.Pipe()
    with contextlib.ExitStack() as stack:
        root, doser = Path(stack.enter_context(tempfile.TemporaryDirectory())), stack.enter_context(Doser())
        stack.enter_context(beside(processes, other_dosers, theirs, DEVICES - 2, options.dose_ms / 1000))
        ports = {f"doser-{number}": port for number, port in enumerate(ours.recv(), start=1)}
        add_unruly(make_lab(root, ports | {"healthy": doser.port}), BLOCKING.replace("(30)", "(3600)"))
        token = initialise(root) if part == "load" else long_past.make(root)
        stack.enter_context(running(root))
        operator = stack.enter_context(calling(root, token=token))
        measure = functools.partial(stops, operator, doser, chance=chance)
        if part == "load":
            return report(under_load(stack, processes, root, operator, measure, options))
        return report(behind_queries(stack, processes, root, token, measure, options))


if __name__ == "__main__":
    sys.exit(main())
