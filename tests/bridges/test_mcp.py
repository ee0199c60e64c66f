import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.bridges.howto import conformance_of, lab_from
from tests.support.bench import Bench, code, eventually
from tests.support.labs import edit

pytestmark = pytest.mark.anyio
STIRRER = "stirrer-01"
SERVER = shutil.which("labmcp-ika", path=Path(sys.executable).parent)
CONNECTION = "HardwareInstance/stirrer-01/connection.yaml"


@pytest.fixture
def lab(tmp_path):
    lab = lab_from("mcp", tmp_path)
    edit(lab / CONNECTION, "labmcp-ika", json.dumps(SERVER))
    edit(
        lab / CONNECTION,
        "[--simulate]",
        "[--simulate, --audit-log, wire.jsonl]\nenvironment: {FASTMCP_CHECK_FOR_UPDATES: 'off'}",
    )
    edit(
        lab / "HardwareType/Stirrer/safety.yaml", "hard_limits:", "e_stop: {timeout_ms: 30000}\nhard_limits:"
    )
    return lab


def wire(lab):
    return (lab / "wire.jsonl").read_text(encoding="utf-8")


async def connected(bench):
    await eventually(lambda: bench.kernel.devices.real(STIRRER).connection.driver, 90)


async def waiting(bench, action_id):
    asked = wire(bench.root).count("IN_PV_2")
    await bench.agent.invoke(STIRRER, "await_temperature", {"target_c": 120}, action_id=action_id, wait_s=0)
    await eventually(lambda: wire(bench.root).count("IN_PV_2") > asked)


async def test_it_reads_writes_runs_and_is_stopped_behind_our_limits(lab):
    async with Bench(lab) as bench:
        agent = bench.agent
        await connected(bench)
        assert code(await agent.set(STIRRER, "speed_rpm", 300)) == "succeeded"
        assert code(await agent.set(STIRRER, "speed_rpm", 900)) == ("refused", "limit_exceeded")
        assert code(await agent.invoke(STIRRER, "start_heating")) == ("refused", "not_found")
        assert (await agent.invoke(STIRRER, "stir"))["confirmed_by"] == "acknowledgement"
        room_c = await agent.get(STIRRER, "temperature_c")
        assert (await agent.invoke(STIRRER, "await_temperature", {"target_c": room_c}))[
            "confirmed_by"
        ] == "signal"
        await waiting(bench, "a")
        assert (await agent("stop"))["confirmed"]
        assert (await agent("wait", action_id="a"))["status"] == "cancelled"
    assert [wire(lab).count(each) for each in ("OUT_SP_4", "START_4", "START_1")] == [1, 1, 0]
    assert "STOP_4" in wire(lab)


async def test_over_http_a_lost_server_is_an_unknown_outcome_and_is_found_again(lab):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (lab / CONNECTION).write_text(f"url: http://127.0.0.1:{port}/mcp\n", encoding="utf-8")
    edit(
        lab / "HardwareType/Stirrer/protocol.yaml",
        "stable_for_s: 0}",
        "stable_for_s: 0, timeout_s: args.limit_s}",
    )
    edit(
        lab / "HardwareType/Stirrer/capabilities.yaml",
        "degC}}",
        "degC}, limit_s: {type: integer, enum: [1, 600], default: 600}}",
    )
    argv = [
        SERVER,
        "--simulate",
        "--audit-log",
        "wire.jsonl",
        "--transport",
        "http",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    servers = []

    def start():
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        servers.append(subprocess.Popen(argv, cwd=lab, env={"FASTMCP_CHECK_FOR_UPDATES": "off"}, **quiet))

    try:
        start()
        async with Bench(lab) as bench:
            await connected(bench)
            missed = await bench.agent.invoke(STIRRER, "await_temperature", {"target_c": 120, "limit_s": 1})
            assert code(missed) == ("failed", "not_confirmed")
            await waiting(bench, "a")
            servers[0].kill()
            assert (await bench.agent("wait", action_id="a"))["status"] == "unknown"
            await eventually(lambda: bench.kernel.devices.real(STIRRER).connection.driver is None)
            start()
            await connected(bench)
            assert await bench.agent.get(STIRRER, "temperature_c") < 50
            await bench.operator("resolve", action_id="a", outcome="not-done")
            servers[1].kill()
            servers[1].wait()
            assert code(await bench.agent.invoke(STIRRER, "stir")) == ("refused", "device_offline")
    finally:
        for server in servers:
            server.kill()
            server.wait()


async def test_it_conforms(lab):
    edit(lab / CONNECTION, "wire.jsonl", json.dumps(str(lab / "wire.jsonl")))
    assert await conformance_of(lab) == []
    assert ("STOP_4" in wire(lab), "OUT_SP" in wire(lab)) == (True, False)


async def test_a_tool_or_argument_that_the_server_lacks_is_named_on_connection(lab):
    edit(lab / "HardwareType/Stirrer/protocol.yaml", "start_stirring", "begin_stirring")
    edit(lab / "HardwareType/Stirrer/protocol.yaml", "{speed_rpm: args", "{rpm: args")
    async with Bench(lab) as bench:
        connection = bench.kernel.devices.real(STIRRER).connection
        await eventually(lambda: "server" in connection.problem, 90)
        assert "tool begin_stirring (for stir)" in connection.problem
        assert "argument rpm of set_speed (for speed_rpm)" in connection.problem


@pytest.mark.parametrize(("pages", "words"), [(100, "'value': None"), (101, "more than 100 pages")])
async def test_tools_are_found_on_100_pages_and_a_result_against_its_schema_is_no_reading(lab, pages, words):
    server = [str(Path(__file__).with_name("paging_server.py")), str(pages)]
    files = {
        CONNECTION: {"program": sys.executable, "arguments": server},
        "protocol.yaml": {
            "driver": "mcp",
            "mcp": {"timeout_ms": 30000, "get": {"level": {"tool": "status"}}},
        },
        "capabilities.yaml": {"properties": {"level": {"access": "get", "type": "number"}}},
        "safety.yaml": {},
    }
    for name, content in files.items():
        next(lab.rglob(name)).write_text(json.dumps(content), encoding="utf-8")
    async with Bench(lab) as bench:
        assert words in str(await bench.agent("get", device=STIRRER))
