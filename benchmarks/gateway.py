"""What a gateway costs, as ratios within one run. Exits 1 if one is past its limit.

    python benchmarks/gateway.py [--benches 10] [--devices 100] [--rounds 20]

Every bench and gateway is a daemon of its own on loopback, without TLS. Each device is a connection to its
bench's doser process. One gateway has all the benches and another only the first. The SDK calls their
HTTP API and the first bench's by turns, so that a change in the machine's load falls on all alike. Figures
are medians.
"""

import argparse
import contextlib
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

REPO = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPO))

from hardware_mcp import Lab  # noqa: E402
from tests.gateway.benches import spawned, write_settings  # noqa: E402
from tests.support.daemon import Daemon  # noqa: E402

DOSER = "from tests.support.doser import Doser; print(Doser().port, flush=True); input()"
TURN, IDLE_S, READY_S = 25, 10, 60
READ_LIMIT, DISCOVER_LIMIT = 2.5, 2.0


def medians(calls, rounds):
    """In milliseconds. The first round warms up."""
    times = {name: [] for name in calls}
    for _, (name, call), _ in itertools.product(range(rounds + 1), calls.items(), range(TURN)):
        began = time.perf_counter()
        call()
        times[name].append(time.perf_counter() - began)
    return {name: 1000 * statistics.median(each[TURN:]) for name, each in times.items()}


def await_ready(lab, count):
    deadline = time.monotonic() + READY_S
    while (states := Counter(each["state"] for each in lab.discover()["devices"])) != {"READY": count}:
        if time.monotonic() > deadline:
            away = [each["problem"] for each in lab.call("bench_list")["benches"] if each["problem"]]
            sys.exit(f"Not all {count} devices are ready: {dict(states)} {away}")
        time.sleep(1)


def start_doser(stack):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    doser = stack.enter_context(subprocess.Popen([sys.executable, "-c", DOSER], cwd=REPO, **pipes))
    stack.callback(doser.kill)
    return int(doser.stdout.readline())


def start(stack, root, args):
    ports = {
        f"b{bench}": dict.fromkeys((f"doser-{bench}-{n}" for n in range(args.devices)), start_doser(stack))
        for bench in range(args.benches)
    }
    many, benches = stack.enter_context(spawned(root, ports))
    token = {"secret_ref": f"file:{many.root / 'b0.token'}"}
    write_settings(root / "small", {"benches": [{"name": "b0", "url": benches["b0"].url, "token": token}]})
    return benches["b0"], stack.enter_context(Daemon(root / "small")), many


def measure(stack, daemons, args):
    direct, one, many = (stack.enter_context(Lab.connect(each.url, token=each.token)) for each in daemons)
    await_ready(one, args.devices)
    await_ready(many, args.benches * args.devices)
    names, ids = itertools.cycle(f"doser-0-{d}" for d in range(args.devices)), map(str, itertools.count())

    def read(lab):
        return lambda: lab.call("get", device=next(names), names=["temperature_c"])["readings"]

    def write(lab):
        return lambda: lab.call("set", device=next(names), name="setpoint_c", value=30, action_id=next(ids))

    calls = {
        "read, direct": read(direct),
        "read, through the gateway": read(many),
        "discover, one bench": lambda: one.call("discover"),
        "discover, all benches": lambda: many.call("discover"),
        "discover with a query, one bench": lambda: one.call("discover", query="dispense"),
        "discover with a query, all benches": lambda: many.call("discover", query="dispense"),
    }
    took = medians(calls, args.rounds)
    took |= medians({"set, direct": write(direct), "set, through the gateway": write(many)}, 4)
    process = psutil.Process(daemons[-1].pid)
    process.cpu_percent()
    time.sleep(IDLE_S)
    print(f"idle gateway: {process.cpu_percent():.1f} % of a core, {process.memory_info().rss / 1e6:.0f} MB")
    began = time.perf_counter()
    report = many.stop()
    print(
        f"stop of {len(report['devices'])} devices: {time.perf_counter() - began:.2f} s, {report.confirmed=}"
    )
    print("benches that it did not reach:", len(report.get("unreached", ())))
    return took


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("--benches", 10), ("--devices", 100), ("--rounds", 20)):
        parser.add_argument(name, type=int, default=default)
    args = parser.parse_args()
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        took = measure(stack, start(stack, root, args), args)
    rows, within = list(took.items()), True
    limits = (READ_LIMIT, DISCOVER_LIMIT, DISCOVER_LIMIT, None)
    for (base, base_ms), (name, ms), limit in zip(rows[::2], rows[1::2], limits, strict=True):
        print(f"{base}: {base_ms:.2f} ms; {name}: {ms:.2f} ms; ratio {ms / base_ms:.2f}, limit {limit}")
        within &= limit is None or ms / base_ms <= limit
    return 0 if within else 1


if __name__ == "__main__":
    sys.exit(main())
