"""Every speed target, each as a ratio within this one run. Exits 1 if one is past its limit.

    python benchmarks/speed.py [--lab DIR] [--instrument "COMMAND"] [--peer-venv DIR] [--only PART]

One raw JSON-RPC client drives our server and openmhp 0.9.0 over stdio. They take turns call by call, as an
agent sends calls. Bursts of 20 calls, as a script sends them, are reported beside that, with no limit. Ours
is `hwmcp mcp` with the daemon already running, and it reads an instrument on loopback TCP in another process.
The peer reads a simulator inside its own process and opens no socket. Figures are medians.
`speed_at_scale.py` has the large labs, which need 2 GB in the temporary folder. That folder's disk decides
what a durable set costs.

The lab is copied and never changed. Its one device is pointed at the instrument, whose command prints its
port as the last word of its first line.
"""

import argparse
import contextlib
import itertools
import json
import math
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import psutil
import speed_at_scale
from ruamel.yaml import YAML

REPO = Path(__file__).resolve().parents[1]
HWMCP = shutil.which("hwmcp", path=sysconfig.get_path("scripts"))
PEER = "openmhp==0.9.0"
PEER_DEVICE = "cycler=local:openmhp.devices.sim_thermocycler:SimThermocycler"
DOSER = (
    f"import sys; sys.path.insert(0, {str(REPO)!r}); from tests.support.doser import Doser; "
    "print(Doser().port, flush=True); sys.stdin.read()"
)
WARM_UP, AGENTS, IDLE_S = 50, 10, 10
BURST = 20
PAUSE_S = 0.0015
"""For each call of a turn. A caller may make 1,000 requests a second."""


class Client:
    def __init__(self, command, env):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(command, env=env, **pipes)
        self.ids = itertools.count(1)
        about = {"name": "speed", "version": "0"}
        self.ask("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": about})
        self.send({"method": "notifications/initialized"})
        assert self.ask("tools/list", {})["tools"]

    def send(self, message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def ask(self, method, params):
        self.send({"id": (request_id := next(self.ids)), "method": method, "params": params})
        while (answer := json.loads(self.process.stdout.readline())).get("id") != request_id:
            pass
        return answer["result"]

    def tool(self, name, arguments, expected):
        result = self.ask("tools/call", {"name": name, "arguments": arguments})
        assert not result.get("isError"), result
        assert expected in result["content"][0]["text"], result

    def close(self):
        self.process.communicate(timeout=30)


def install_peer(venv):
    python = venv / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    if not shutil.which("mhp-mcp", path=python.parent):
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run(
            [python, "-m", "pip", "install", "-q", "--disable-pip-version-check", PEER], check=True
        )
    return shutil.which("mhp-mcp", path=python.parent)


@contextlib.contextmanager
def running(command):
    """Gives the process's id and the first line that it prints, and ends it afterwards."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.pid, process.stdout.readline()
        finally:
            process.terminate()


def copy_lab(source, lab, port):
    shutil.copytree(
        source, lab, copy_function=shutil.copyfile, ignore=shutil.ignore_patterns(".hwmcp", "log")
    )
    (file,) = lab.glob("HardwareInstance/*/connection.yaml")
    YAML().dump({**YAML().load(file), "host": "127.0.0.1", "port": port}, file)
    subprocess.run([HWMCP, "init", "--lab", lab, "--json"], check=True, stdout=subprocess.DEVNULL)
    return file.parent.name


def spawn_ms(commands, env, rounds):
    samples = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, command in commands.items():
            start = time.perf_counter()
            client = Client(command, env)
            samples[name].append(time.perf_counter() - start)
            client.close()
    return {name: 1000 * statistics.median(each[1:]) for name, each in samples.items()}


def call_ms(calls, count, turn):
    samples = {name: [] for name in calls}
    for first in range(0, WARM_UP + count, turn):
        for name, call in calls.items():
            for number in range(first, first + turn):
                start = time.perf_counter()
                call(number)
                samples[name].append(time.perf_counter() - start)
        time.sleep(PAUSE_S * turn)
    return {name: 1000 * statistics.median(each[WARM_UP:]) for name, each in samples.items()}


def agent_mb(command, env, daemon=None):
    """What one more agent costs: its process's resident memory, and the daemon's growth."""
    before = daemon.memory_info().rss if daemon else 0
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(contextlib.closing(Client(command, env))) for _ in range(AGENTS)]
        own = sum(psutil.Process(each.process.pid).memory_info().rss for each in clients)
        return (own + (daemon.memory_info().rss if daemon else 0) - before) / AGENTS / 1e6


def process_ms(commands, env, rounds):
    samples = {name: [] for name in commands}
    for _, (name, command) in itertools.product(range(rounds + 1), commands.items()):
        start = time.perf_counter()
        subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)
        samples[name].append(time.perf_counter() - start)
    return {name: 1000 * statistics.median(each[1:]) for name, each in samples.items()}


def idle_percent(daemon):
    time.sleep(1)
    return daemon.cpu_percent(IDLE_S)


def sync_ms(folder):
    """What the disk takes to make one page durable."""
    samples = []
    with (folder / "sync").open("wb", buffering=0) as file:
        for _ in range(200):
            start = time.perf_counter()
            file.seek(0)
            file.write(os.urandom(4096))
            os.fsync(file.fileno())
            samples.append(time.perf_counter() - start)
    return 1000 * statistics.median(samples)


def measure(options, scratch, lab, device, daemon):
    env = {key: value for key, value in os.environ.items() if not key.startswith(("OPENMHP_", "HWMCP_"))}
    env["OPENMHP_HOME"] = str(scratch / "peer-home")
    # Both start from compiled code, as after an install, however each was installed.
    env |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(scratch / "compiled")}
    commands = {
        "ours": [HWMCP, "mcp", "--lab", lab, "--agent", "speed"],
        "peer": [install_peer(options.peer_venv or scratch / "peer"), PEER_DEVICE],
    }
    spawn = spawn_ms(commands, env, options.spawns)
    with (
        contextlib.closing(Client(commands["ours"], env)) as ours,
        contextlib.closing(Client(commands["peer"], env)) as peer,
    ):
        read = {"device": device, "names": [options.read]}
        write = {"device": device, "name": options.set}
        peer_read = {"device": "cycler", "names": ["block_temperature"]}
        ids = (f"s{number}" for number in itertools.count())
        calls = {
            "peer": lambda n: peer.tool("mhp_read", peer_read, "block_temperature"),
            "read": lambda n: ours.tool("get", read, options.read),
            "set": lambda n: ours.tool(
                "set", {**write, "value": 30 + n % 2, "action_id": next(ids)}, "succeeded"
            ),
        }
        bursts, single = call_ms(calls, options.calls, BURST), call_ms(calls, options.calls, 1)
    get = [HWMCP, "get", device, options.read, "--lab", lab]
    whole = process_ms({"get": get, "bare": [sys.executable, "-c", "pass"]}, env, options.spawns)
    memory = agent_mb(commands["ours"], env, daemon), agent_mb(commands["peer"], env)
    print(
        f"The daemon holds {daemon.memory_info().rss / 1e6:.0f} MB. An fsync takes {sync_ms(scratch):.2f} ms."
    )
    return [
        ("Spawn to tool list, ms", spawn["ours"], spawn["peer"], 0.5),
        ("Memory per further agent, MB", *memory, 0.5),
        ("Read over TCP, call by call, ms", single["read"], single["peer"], 2.2),
        ("The same in bursts, ms", bursts["read"], bursts["peer"], math.inf),
        ("Durable set beside the peer's read, call by call, ms", single["set"], single["peer"], 5.4),
        ("The same in bursts, ms", bursts["set"], bursts["peer"], math.inf),
        ("hwmcp get beside python -c pass, ms", whole["get"], whole["bare"], 10),
        ("The idle daemon, % of a core", idle_percent(daemon), 100, 0.01),
    ]


def beside_the_peer(options):
    with tempfile.TemporaryDirectory() as folder, running(options.instrument) as (_, greeting):
        lab = Path(folder) / "lab"
        device = copy_lab(options.lab, lab, int(greeting.split()[-1]))
        start = time.perf_counter()
        with running([sys.executable, "-m", "hardware_mcp.daemon", "--lab", lab, "--port", "0"]) as (
            pid,
            said,
        ):
            assert json.loads(said).get("running"), said
            print(f"The daemon starts in {time.perf_counter() - start:.2f} s.")
            return measure(options, Path(folder), lab, device, psutil.Process(pid))


PARTS = {"peer": beside_the_peer} | {
    name: getattr(speed_at_scale, name) for name in ("size", "crowd", "polling")
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--lab", type=Path, default=REPO / "tests" / "labs" / "doser")
    parser.add_argument("--instrument", type=shlex.split, default=[sys.executable, "-c", DOSER])
    parser.add_argument("--read", default="temperature_c", help="the property to read")
    parser.add_argument("--set", default="setpoint_c", help="the property to set to 30 and 31")
    parser.add_argument("--peer-venv", type=Path, help="keep the peer here between runs")
    parser.add_argument("--spawns", type=int, default=20)
    parser.add_argument("--calls", type=int, default=1000)
    parser.add_argument("--only", choices=PARTS)
    options = parser.parse_args()
    rows = [row for name, part in PARTS.items() if options.only in (None, name) for row in part(options)]
    print(f"{'':56}{'ours':>10}{'beside':>10}{'ratio':>8}{'limit':>8}")
    for name, ours, beside, limit in rows:
        verdict = "  MISSED" if ours / beside > limit else ""
        print(f"{name:56}{ours:10.2f}{beside:10.2f}{ours / beside:8.3f}{limit:8.3g}{verdict}")
    return int(any(ours / beside > limit for _, ours, beside, limit in rows))


if __name__ == "__main__":
    sys.exit(main())
