"""Faults from the field, through the whole pipeline, judged by what the instrument received."""

import asyncio
import contextlib

import pytest

from tests.driver.rig import DISCOVERY, Peer, until
from tests.support.bench import Bench, code

pytestmark = pytest.mark.anyio

FILES = {
    "HardwareType/Stage/type.md": "---\nname: Stage\nclass: stage\n---\n",
    "HardwareType/Stage/capabilities.yaml": """
properties:
  z_um: {access: get_set, type: number, unit: um, resolution: 1, tolerance: 1, settle_ms: 30}
  busy: {access: get, type: boolean}
actions:
  park: {timeout_ms: 300}
  focus: {effects: {z_um: 50}}
  capture: {}
""",
    "HardwareType/Stage/safety.yaml": "hard_limits: {z_um: {min: 0, max: 100}}\ne_stop: {timeout_ms: 500}",
    "HardwareType/Stage/protocol.yaml": f"""
driver: line
{DISCOVERY}
line:
  timeout_ms: 20000
  error: "E{{code}}"
  error_codes: {{7: The stage is not homed. Invoke home first.}}
  halt: {{send: STOP, expect: OK}}
  get:
    z_um: {{send: "Z?", expect: "{{value}}"}}
    busy: {{send: "BUSY?", expect: "{{value:d}}"}}
  set:
    z_um: {{send: "Z {{value:d}}", expect: OK}}
  actions:
    park: {{send: PARK, expect: OK, until: "!busy"}}
    focus: {{send: FOCUS, expect: OK, until: "!busy && z_um >= 49 && z_um <= 51", stable_ms: 30}}
    capture: {{send: SNAP, expect: OK}}
""",
    "HardwareInstance/stage/instance.md": "---\ntype: Stage\nserial: SN1\n---\n",
}
SCRIPT = {"Z?": "0", "BUSY?": "0"} | dict.fromkeys(["STOP", "PARK", "FOCUS", "SNAP", "Z 50"], "OK")


@pytest.fixture(params=["tcp", "serial"])
async def lab(request, tmp_path):
    async with contextlib.AsyncExitStack() as stack:
        peer = await stack.enter_async_context(Peer(SCRIPT))
        address = peer.address(request.param) | {"startup_ms": 1}
        connection = {"HardwareInstance/stage/connection.yaml": str(address)}
        for name, text in (FILES | connection).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
        yield await stack.enter_async_context(Bench(tmp_path)), peer


async def test_a_move_that_outlasts_its_deadline_keeps_the_capture_from_starting(lab):
    bench, peer = lab
    peer.script["BUSY?"] = "1"
    assert (await bench.agent.invoke("stage", "park"))["status"] == "unknown"
    assert code(await bench.agent.invoke("stage", "capture")) == ("refused", "needs_attention")
    await peer.got("STOP")
    assert "SNAP" not in peer.received


@pytest.mark.parametrize("how", ["set", "invoke"])
async def test_a_drive_that_claims_to_be_idle_is_done_only_once_it_has_settled(lab, how):
    bench, peer = lab
    peer.script["Z?"] = ["0", "20", "50", "58", "53", "50"]
    agent = bench.agent
    record = await (agent.set("stage", "z_um", 50) if how == "set" else agent.invoke("stage", "focus"))
    assert code(record) == "succeeded"
    assert peer.received.count("Z?") >= 7


async def test_an_unhomed_stage_fails_and_reports_where_it_really_is(lab):
    bench, peer = lab
    peer.script["Z 50"] = "E7"
    record = await bench.agent.set("stage", "z_um", 50)
    assert code(record) == ("failed", "device_fault")
    assert "Invoke home" in record["error"]["message"]
    assert record["result"]["device_codes"] == ["7"]
    assert await bench.agent.get("stage", "z_um") == 0


async def test_a_stop_in_the_middle_of_a_poll_is_written_at_once_and_once(lab):
    bench, peer = lab
    focus = asyncio.create_task(bench.agent.invoke("stage", "focus"))
    await peer.got("FOCUS")
    peer.stall_at("Z?")
    await peer.got("Z?", peer.received.count("Z?") + 1)
    stop = asyncio.create_task(bench.agent("stop", device="stage"))
    await peer.got("STOP")
    peer.release()
    assert (await stop)["confirmed"]
    assert (await focus)["status"] == "cancelled"
    assert [line for line in peer.received if not line.endswith("?")] == ["FOCUS", "STOP"]


async def test_the_port_opens_at_first_use_and_nothing_cached_outlives_it(lab):
    bench, peer = lab
    await bench.agent("discover")
    assert peer.connections == 0
    assert [await bench.agent.get("stage", "z_um") for _ in range(2)] == [0, 0]
    assert peer.connections == 1
    peer.script["Z?"] = "9"
    await peer.hang_up()
    await until(lambda: peer.connections == 2)
    answer = await bench.agent("get", device="stage", names=["z_um"], max_age_ms=600_000)
    assert answer["readings"]["z_um"]["value"] == 9
