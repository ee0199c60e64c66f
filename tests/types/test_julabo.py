"""The Julabo type against lewis, a simulator written elsewhere. It is GPL, so only ever a process."""

import socket
import subprocess
import sys
import time

import pytest

from tests.support.bench import Bench, code

pytestmark = pytest.mark.anyio


@pytest.fixture
def lewis_port():
    """One for each test, since lewis crashes when a connection ends after a newer one has."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    adapter = f"julabo-version-1: {{bind_address: 127.0.0.1, port: {port}}}"
    command = [
        sys.executable,
        "-m",
        "lewis",
        "julabo",
        "-p",
        adapter,
        "-e",
        "1000",
        "-c",
        "0.01",
        "-o",
        "none",
    ]
    with subprocess.Popen(command) as lewis:
        try:
            deadline = time.monotonic() + 60
            while not listens(port):
                assert lewis.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.05)
            yield port
        finally:
            lewis.kill()


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def ask_lewis(port, question):
    with socket.create_connection(("127.0.0.1", port), 30) as client, client.makefile("rb") as replies:
        client.sendall(question.encode() + b"\r")
        return float(replies.readline())


@pytest.fixture
async def bench(tmp_path, lewis_port):
    unit = tmp_path / "HardwareInstance" / "bath"
    unit.mkdir(parents=True)
    (unit / "instance.md").write_text("---\ntype: Julabo\n---\n", encoding="utf-8")
    connection = f"{{kind: tcp, host: 127.0.0.1, port: {lewis_port}, simulated: external}}"
    (unit / "connection.yaml").write_text(connection, encoding="utf-8")
    async with Bench(tmp_path) as bench:
        yield bench


async def test_the_bath_is_heated_and_then_stopped(bench, lewis_port):
    record = await bench.agent.set("bath", "setpoint_c", "98.6 degF")
    assert (code(record), record["confirmed_by"]) == ("succeeded", "readback")
    assert code(await bench.agent.set("bath", "circulating", True)) == "succeeded"
    assert (await bench.agent("wait", device="bath", until="temperature_c > 36.9"))["met"]
    assert [ask_lewis(lewis_port, each) for each in ("IN_SP_00", "IN_MODE_05")] == [37, 1]
    assert (await bench.agent("stop", device="bath"))["confirmed"]
    assert ask_lewis(lewis_port, "IN_MODE_05") == 0


@pytest.mark.parametrize("value", [120, -5], ids=["an empty line comes back", "nothing comes back"])
async def test_a_setpoint_that_the_unit_ignores_fails_by_read_back(bench, lewis_port, value):
    before = ask_lewis(lewis_port, "IN_SP_00")
    assert code(await bench.operator.set("bath", "setpoint_c", value)) == ("failed", "not_confirmed")
    assert ask_lewis(lewis_port, "IN_SP_00") == before
    assert await bench.state("bath") == "READY"
