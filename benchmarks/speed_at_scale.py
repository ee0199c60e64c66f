"""The parts of `speed.py` that need a large lab. Each gives rows of a name, two figures and their limit."""

import asyncio
import contextlib
import itertools
import json
import multiprocessing
import random
import socket
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from hardware_mcp.client import local
from hardware_mcp.daemon.wiring import initialise
from hardware_mcp.journal.database import connect
from hardware_mcp.model.layout import journal_file
from tests.assurance.crashing import calling, running
from tests.support.labs import edit, make_lab

REPLIES = {"*IDN?": "EXAMPLE,DOSER,SN001", "TEMP?": "25.0", "LID?": "1"}
ROUNDS, TURN_S, TURNS = 300, 3, 3


class _Doser(asyncio.Protocol):
    setpoint = "25.0"

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        for line in data.decode().splitlines():
            if line.startswith("SP "):
                self.setpoint = line[3:]
            reply = self.setpoint if line == "SP?" else REPLIES.get(line, "0" if "?" in line else "OK")
            self.transport.write(reply.encode() + b"\r\n")


def _serve_dosers(pipe, count):
    async def serve():
        listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
        servers = [await asyncio.get_running_loop().create_server(_Doser, sock=each) for each in listeners]
        pipe.send([each.getsockname()[1] for each in listeners])
        await servers[0].serve_forever()

    asyncio.run(serve())


@contextlib.contextmanager
def lab_of(count, poll_ms=None):
    """An initialised lab of that many dosers, which one other process serves."""
    processes = multiprocessing.get_context("spawn")
    ours, theirs = processes.Pipe()
    (process := processes.Process(target=_serve_dosers, args=(theirs, count))).start()
    try:
        with tempfile.TemporaryDirectory() as folder:
            root = make_lab(Path(folder), {f"doser-{n}": port for n, port in enumerate(ours.recv())})
            (root / "lab.yaml").write_text("access: {requests_per_s: 100000}\n")
            if poll_ms:
                (file,) = root.glob("HardwareType/*/capabilities.yaml")
                edit(file, "description: At the syringe.", f"poll_ms: {poll_ms}")
            initialise(root)
            yield root
    finally:
        process.kill()
        process.join()


def add_past(root, devices, actions):
    """One real action's rows, copied in bulk. They carry no hashes, which only `audit verify` reads."""
    with running(root), calling(root, agent="past") as call:
        call("set", device="doser-0", name="setpoint_c", value=30, action_id="model-id")
    with contextlib.closing(connect(journal_file(root))) as db:
        (last,) = db.execute("SELECT max(seq) FROM events").fetchone()
        db.executescript(f"""
            PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; PRAGMA cache_size = -500000; BEGIN;
            CREATE TEMP TABLE model AS SELECT * FROM events WHERE action_id = 'model-id';
            WITH RECURSIVE past(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM past WHERE n < {actions})
            INSERT INTO events SELECT NULL, at, kind, 'doser-' || (n % {devices}), agent, 'past-' || n, n,
                replace(replace(data, 'model-id', 'past-' || n), 'doser-0', 'doser-' || (n % {devices})),
                NULL, '' FROM past CROSS JOIN model;
            INSERT INTO actions SELECT number, action_id, device, agent, 'setpoint_c', 'succeeded', at, seq
                FROM events WHERE seq > {last} AND kind = 'action_finished';
            UPDATE log_files SET written_to = (SELECT max(seq) FROM events);
            COMMIT; PRAGMA journal_mode = WAL;
        """)


def polling(options):
    """It has no target. It gives what a deployment is sized by."""
    with lab_of(100, poll_ms=250) as root, running(root) as process:
        time.sleep(2)
        daemon = psutil.Process(process.pid)

        def spent():
            with contextlib.closing(connect(journal_file(root), "ro")) as db:
                query = "SELECT (SELECT count(*) FROM series), page_count * page_size FROM "
                row = db.execute(query + "pragma_page_count, pragma_page_size").fetchone()
            return *row, sum(daemon.cpu_times()[:2])

        before = spent()
        time.sleep(10)
        samples, size, cpu_s = (late - early for early, late in zip(before, spent(), strict=True))
    print(f"A polled sample takes {1000 * cpu_s / samples:.2f} ms of CPU and {size / samples:.0f} B of disk.")
    return []


def size(options):
    questions = {"get": {"names": ["temperature_c"]}, "describe": {}, "history": {}}
    samples, chance = {}, random.Random(1)
    with contextlib.ExitStack() as stack:
        labs = {}
        for devices in (1000, 100):
            root = stack.enter_context(lab_of(devices))
            add_past(root, devices, 1000 * devices)
            start = time.perf_counter()
            daemon = psutil.Process(stack.enter_context(running(root)).pid)
            labs[devices] = stack.enter_context(calling(root, agent="reader"))
            took_s, memory = time.perf_counter() - start, daemon.memory_info().rss / 1e6
            idle = (time.sleep(3), daemon.cpu_percent(5))[1]
            print(
                f"{devices} devices: ready in {took_s:.1f} s, {memory:.0f} MB, idle at {idle:.1f}% of a core."
            )
        for _, name, (devices, call) in itertools.product(range(ROUNDS), questions, labs.items()):
            device, start = f"doser-{chance.randrange(devices)}", time.perf_counter()
            answer = call(name, device=device, **questions[name])
            samples.setdefault((name, devices), []).append(time.perf_counter() - start)
            assert "error" not in answer, answer
    median = {key: 1000 * statistics.median(each) for key, each in samples.items()}
    title = "{} in 1,000 devices beside a tenth, ms"
    return [(title.format(name), median[name, 1000], median[name, 100], 1.5) for name in questions]


async def _ms_per_action(root, agents, ids):
    async def work(number):
        lines = local.attach(root, {"protocol": "api", "agent": f"agent-{number}"})
        reader, writer = await asyncio.open_connection(sock=lines.socket)
        await ready.wait()
        done, end = 0, time.monotonic() + TURN_S
        while time.monotonic() < end:
            write = {"device": f"doser-{number}", "name": "setpoint_c", "value": 30 + done % 2}
            request = {"id": 0, "operation": "set", "params": write | {"action_id": f"s{next(ids)}"}}
            writer.write(json.dumps(request).encode() + b"\n")
            answer = json.loads(await reader.readline())["result"]
            assert answer["status"] == "succeeded", answer
            done += 1
        writer.close()
        return done

    ready = asyncio.Barrier(agents + 1)
    working = asyncio.gather(*map(work, range(agents)))
    await ready.wait()
    start = time.perf_counter()
    done = sum(await working)
    return 1000 * (time.perf_counter() - start) / done


def crowd(options):
    """At least 1.5 times the actions a second is at most two thirds of the time for each."""
    samples, ids = {100: [], 1: []}, itertools.count()
    with lab_of(100) as root, running(root):
        for _, agents in itertools.product(range(TURNS), samples):
            samples[agents].append(asyncio.run(_ms_per_action(root, agents, ids)))
        stored = journal_file(root).stat().st_size, sum(each.stat().st_size for each in root.rglob("*.jsonl"))
    journal, log = (each / next(ids) / 1000 for each in stored)
    print(f"An action takes {journal:.1f} kB of the journal, and {log:.1f} kB of log/.")
    many, one = (statistics.median(each) for each in samples.values())
    return [("An action among 100 agents beside one alone, ms", many, one, 1 / 1.5)]
