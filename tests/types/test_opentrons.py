"""The Opentrons type against labmcp-opentrons's fake robot, and on reports from the vendor's analyser."""

import json
import subprocess
from base64 import b64encode
from urllib.parse import parse_qsl

import pytest
from labmcp_opentrons.simulator import FakeOpentronsRobot

from hardware_mcp import catalog
from tests.support.bench import code, eventually
from tests.support.units import UNIT, own_simulator, serving, vendor_python

pytestmark = pytest.mark.anyio
TRANSFER = (catalog.load_type("Opentrons", None).source / "simulation" / "transfer.py").read_bytes()


@pytest.fixture
def robot():
    """Its commands do not end until a test shortens them."""
    return FakeOpentronsRobot(command_duration_s=1e9, analysis_duration_s=0.05)


@pytest.fixture
def front(robot):
    """The fake has no socket, so our simulator takes the requests off the wire for it."""

    def answer(method, target, body):
        path, _, query = target.partition("?")
        given = {"files": [("files", (*body, ""))]} if isinstance(body, tuple) else {"json": body}
        status, payload = vars(robot.request(method, path, params=dict(parse_qsl(query)), **given)).values()
        return status, payload

    front = own_simulator("Opentrons")
    front.answer = answer
    return front


@pytest.fixture
async def bench(tmp_path, front):
    async with serving(tmp_path / "lab", "Opentrons", front) as bench:
        made = await bench.operator(
            "token_create", name="coder", role="agent", categories=["operate", "shell"]
        )
        bench.coder = bench.caller(token=made["token"])
        yield bench


async def put(bench, content):
    return {
        "protocol": (await bench.agent("artifact_write", name="移液", data=b64encode(content).decode()))["id"]
    }


async def until(bench, condition):
    assert (await bench.agent("wait", device=UNIT, until=condition))["met"]


async def start(bench, content=TRANSFER):
    args = await put(bench, content)
    assert code(await bench.coder.invoke(UNIT, "analyze_protocol", args)) == "succeeded"
    record = await bench.coder.invoke(UNIT, "run_protocol", args)
    assert (record["status"], await bench.agent.get(UNIT, "run_status")) == ("awaiting_approval", "none")
    assert (await bench.operator("approvals"))["approvals"][0]["args"] == args
    await bench.operator("approve", id=record["action_id"])
    await until(bench, "run_status == 'running'")
    return record["action_id"]


async def test_only_a_granted_agent_uploads_and_only_the_analysed_file_runs(bench, robot):
    args = await put(bench, TRANSFER)
    assert code(await bench.agent.invoke(UNIT, "analyze_protocol", args)) == ("refused", "not_permitted")
    assert not robot.protocols
    result = (await bench.coder.invoke(UNIT, "analyze_protocol", args))["result"]
    assert result["pipettes"] == [{"name": "flex_1channel_1000", "mount": "left"}]
    changed = await put(bench, TRANSFER.replace(b"100,", b"200,"))
    assert code(await bench.coder.invoke(UNIT, "run_protocol", changed)) == ("refused", "precondition_failed")


async def test_an_approved_run_reports_pauses_resumes_and_ends(bench, robot):
    action_id = await start(bench)
    assert await bench.agent.get(UNIT, "current_command") == "1 loadLabware"
    assert code(await bench.coder.invoke(UNIT, "pause")) == "succeeded"
    await until(bench, "run_status == 'paused' && elapsed_s > 20")
    record = await bench.coder("wait", action_id=action_id, wait_s=0)
    assert "1 loadLabware of 9" in record["progress"]["message"]
    robot.command_duration_s = 0
    assert code(await bench.coder.invoke(UNIT, "resume")) == "succeeded"
    record = await bench.coder("wait", action_id=action_id)
    assert (code(record), record["result"]["commands"], len(robot.runs)) == ("succeeded", 9, 1)


@pytest.mark.parametrize("how", ["cancel", "stop"])
async def test_a_run_can_be_ended(bench, robot, how):
    action_id = await start(bench)
    await bench.coder(how, **({"action_id": action_id} if how == "cancel" else {"device": UNIT}))
    assert (await bench.coder("wait", action_id=action_id))["status"] == "cancelled"
    assert [run.status for run in robot.runs.values()] == ["stopped"]


async def test_a_run_that_awaits_recovery_calls_for_a_person(bench, robot):
    await start(bench, TRANSFER + b"# SIMULATE_RECOVERABLE_ERROR\n")
    robot.command_duration_s = 0
    await eventually(lambda: "run_held" in bench.kernel.devices.real(UNIT).alarms)
    assert "No tip detected" in await bench.agent.get(UNIT, "run_errors")
    assert code(await bench.coder.invoke(UNIT, "resume")) == ("refused", "precondition_failed")


async def test_a_failed_run_gives_the_robots_error(bench, robot):
    action_id = await start(bench, TRANSFER + b"# SIMULATE_FATAL_ERROR\n")
    robot.command_duration_s = 0
    record = await bench.coder("wait", action_id=action_id)
    assert code(record) == ("failed", "device_fault")
    assert "6 aspirate. Overpressure" in record["error"]["message"]


async def test_the_vendors_analysis_is_understood(bench, robot, tmp_path):
    python, env = vendor_python(tmp_path / "settings")
    (tmp_path / "transfer.py").write_bytes(TRANSFER)
    command = [
        python,
        "-m",
        "opentrons.cli",
        "analyze",
        "--check",
        "--json-output",
        "out.json",
        "transfer.py",
    ]
    subprocess.run(command, env=env, cwd=tmp_path, check=True, capture_output=True)
    args = await put(bench, TRANSFER)
    await bench.coder.invoke(UNIT, "analyze_protocol", args)
    (protocol,) = robot.protocols.values()
    protocol.analysis |= json.loads((tmp_path / "out.json").read_bytes())
    result = (await bench.coder.invoke(UNIT, "analyze_protocol", args))["result"]
    assert result["commands"] == 10
    assert result["pipettes"] == [{"name": "p1000_single_flex", "mount": "left"}]
    assert result["labware"][2] == {"name": "corning_96_wellplate_360ul_flat", "at": "D3"}
