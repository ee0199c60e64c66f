"""How fast an agent is served, beside openmhp 0.9.0 in the same run.

    python benchmarks/speed.py [--lab DIR] [--instrument "COMMAND"] [--peer-venv DIR]

One raw JSON-RPC client drives both servers over stdio, turn by turn. Ours is `hwmcp mcp` with the daemon
already running, and it reads an instrument on loopback TCP in another process. The peer reads a simulator
inside its own process and opens no socket. Figures are medians. Exits 1 if a ratio is over its limit.

The lab is copied and never changed. Its one device is pointed at the instrument, whose command prints its
port as the last word of its first line.
"""

import argparse
import contextlib
import itertools
import json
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

from ruamel.yaml import YAML

REPO = Path(__file__).resolve().parents[1]
HWMCP = shutil.which("hwmcp", path=sysconfig.get_path("scripts"))
PEER = "openmhp==0.9.0"
PEER_DEVICE = "cycler=local:openmhp.devices.sim_thermocycler:SimThermocycler"
DOSER = (
    f"import sys; sys.path.insert(0, {str(REPO)!r}); from tests.support.doser import Doser; "
    "print(Doser().port, flush=True); sys.stdin.read()"
)
WARM_UP = 50
# A caller may make 1,000 requests a second. Turns of this many, with a pause, stay below that.
TURN, PAUSE_S = 20, 0.03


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
    """Gives the first line that the process prints, and ends it afterwards."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline()
        finally:
            process.terminate()


def copy_lab(source, lab, port):
    shutil.copytree(source, lab, ignore=shutil.ignore_patterns(".hwmcp", "log"))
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


def call_ms(calls, count):
    samples = {name: [] for name in calls}
    for first in range(0, WARM_UP + count, TURN):
        for name, call in calls.items():
            for number in range(first, first + TURN):
                start = time.perf_counter()
                call(number)
                samples[name].append(time.perf_counter() - start)
        time.sleep(PAUSE_S)
    return {name: 1000 * statistics.median(each[WARM_UP:]) for name, each in samples.items()}


def measure(options, scratch, lab, device):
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
        calls = {
            "peer": lambda n: peer.tool("mhp_read", peer_read, "block_temperature"),
            "read": lambda n: ours.tool("get", read, options.read),
            "set": lambda n: ours.tool(
                "set", {**write, "value": 30 + n % 2, "action_id": f"s{n}"}, "succeeded"
            ),
        }
        call = call_ms(calls, options.calls)
    return [
        ("Spawn to tool list", spawn["ours"], spawn["peer"], 0.5),
        ("Read over TCP", call["read"], call["peer"], 2.2),
        ("Durable set, against the peer's read", call["set"], call["peer"], None),
    ]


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
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, running(options.instrument) as greeting:
        lab = Path(folder) / "lab"
        device = copy_lab(options.lab, lab, int(greeting.split()[-1]))
        with running([sys.executable, "-m", "hardware_mcp.server", "--lab", lab, "--port", "0"]) as started:
            assert json.loads(started).get("running"), started
            rows = measure(options, Path(folder), lab, device)
    print(f"{'':38}{'ours, ms':>10}{'peer, ms':>10}{'ratio':>8}{'limit':>8}")
    for name, ours, peer, limit in rows:
        print(f"{name:38}{ours:10.2f}{peer:10.2f}{ours / peer:8.2f}{limit or '':>8}")
    return int(any(limit and ours / peer > limit for _, ours, peer, limit in rows))


if __name__ == "__main__":
    sys.exit(main())
