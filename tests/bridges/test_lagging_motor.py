"""Lewis's example motor says `idle` until its next cycle. Lewis is GPL, so only ever a process."""

import socket
import subprocess
import sys

import pytest

from tests.screen.labs import instance, write
from tests.support.bench import Bench, code, eventually
from tests.types.test_julabo import listens

pytestmark = pytest.mark.anyio
MOTOR = {
    "type.md": "---\nname: Motor\nclass: other\n---\n",
    "capabilities.yaml": """
properties:
  moving: {access: get, type: boolean}
actions:
  move: {parameters: {x_mm: {type: number, unit: mm, resolution: 0.1}}}
""",
    "protocol.yaml": """
driver: line
line:
  error: "err: {message}"
  halt: {send: H, expect: "T={},P={}"}
  get:
    moving: {send: "S?", expect: "{value}", map: {idle: false, moving: true}}
  actions:
    move: {send: "T={x_mm:.1f}", expect: "T={}", until: "!moving"}
""",
    "safety.yaml": "hard_limits:\n  move.x_mm: {min: 0, max: 250}\n",
}


@pytest.fixture
async def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        free = probe.getsockname()[1]
    adapter = f"stream: {{bind_address: 127.0.0.1, port: {free}}}"
    words = ["-k", "lewis.examples", "example_motor", "-p", adapter, "-o", "none"]
    with subprocess.Popen([sys.executable, "-m", "lewis", *words]) as lewis:
        try:
            await eventually(lambda: listens(free), 60)
            yield free
        finally:
            lewis.kill()


def position_mm(port):
    with socket.create_connection(("127.0.0.1", port), 30) as client, client.makefile("rb") as replies:
        client.sendall(b"P?\r\n")
        return float(replies.readline())


async def test_a_move_succeeds_only_once_the_motor_has_arrived(tmp_path, port):
    write(tmp_path / "HardwareType" / "Motor", MOTOR)
    instance(tmp_path, "motor", "Motor", {"host": "127.0.0.1", "port": port, "simulated": "external"})
    async with Bench(tmp_path) as bench:
        for x_mm in (0.6, 0, 0.6, 0, 0):
            record = await bench.agent.invoke("motor", "move", {"x_mm": x_mm})
            assert (code(record), position_mm(port)) == ("succeeded", x_mm)
        assert record["confirmed_by"] == "acknowledgement"
