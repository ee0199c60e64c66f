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


@pytest.mark.parametrize("repeat", [None, "failed", "succeeded"])
async def test_a_step_that_failed_counts_only_if_a_person_repeated_it(bench, robot, front, repeat):
    action_id = await start(bench, TRANSFER + b"# SIMULATE_RECOVERABLE_ERROR\n")
    robot.command_duration_s = 0
    await until(bench, "run_status == 'awaiting-recovery'")
    (run,) = robot.runs.values()
    theirs, failed = front.answer, run.commands[-1]

    def answer(method, target, body):
        """The fake takes no commands during a recovery, so the repeat is added to its list."""
        status, page = theirs(method, target, body)
        if repeat and "cursor=0" in target:
            page["data"].append(
                failed | {"intent": "fixit", "status": repeat, "failedCommandId": failed["id"]}
            )
        return status, page

    front.answer = answer
    robot.request("POST", f"/runs/{run.id}/actions", json={"data": {"actionType": "resume-from-recovery"}})
    record = await bench.coder("wait", action_id=action_id)
    assert run.status == "succeeded"
    if repeat == "succeeded":
        assert code(record) == "succeeded"
    else:
        assert code(record) == ("failed", "device_fault")
        assert f"{failed['commandType']}: No tip detected" in record["error"]["message"]


async def test_a_run_gets_the_offsets_that_a_person_measured_for_that_file(bench, robot, front):
    await bench.coder.invoke(UNIT, "analyze_protocol", await put(bench, TRANSFER))
    (ours,), theirs, sent = robot.protocols, front.answer, []
    earlier = [
        {"protocolId": protocol, "labwareOffsets": [{"vector": {"x": 0, "y": 0, "z": z}}]}
        for protocol, z in ((ours, 0.1), (ours, 0.4), ("another", 2.0))
    ]

    def answer(method, target, body):
        """The fake keeps no offsets."""
        if (method, target) == ("POST", "/runs"):
            sent.append(body["data"])
        return (
            (200, {"data": earlier}) if (method, target) == ("GET", "/runs") else theirs(method, target, body)
        )

    front.answer = answer
    await start(bench)
    assert sent == [earlier[1]]


async def test_a_stop_ends_the_idle_run_through_which_another_client_moves_the_robot(bench, robot):
    robot.request("POST", "/runs", json={"data": {}})
    assert (await bench.agent("stop", device=UNIT))["confirmed"]
    assert [run.status for run in robot.runs.values()] == ["stopped"]


@pytest.mark.parametrize("moving", [True, False])
async def test_a_maintenance_run_is_ended_or_the_stop_is_not_confirmed(bench, front, moving):
    theirs, open_runs = front.answer, ["m1"]

    def answer(method, target, body):
        if target == "/maintenance_runs/current_run" and open_runs:
            return 200, {"data": {"id": "m1", "status": "idle"}}
        if (method, target) == ("DELETE", "/maintenance_runs/m1"):
            if moving:
                return 409, {"errors": [{"id": "RunNotIdle", "detail": "Run is currently active."}]}
            open_runs.clear()
            return 200, {}
        return theirs(method, target, body)

    front.answer = answer
    refused = await bench.coder.invoke(UNIT, "analyze_protocol", await put(bench, TRANSFER))
    assert code(refused) == ("refused", "precondition_failed")
    confirmed = (await bench.agent("stop", device=UNIT))["confirmed"]
    assert (confirmed, open_runs) == ((False, ["m1"]) if moving else (True, []))


async def test_a_stop_is_not_confirmed_while_another_clients_single_command_runs(bench, front):
    theirs, homing = front.answer, (200, {"data": [{"commandType": "home", "status": "running"}]})
    front.answer = lambda *request: homing if request[1].startswith("/commands") else theirs(*request)
    assert not (await bench.agent("stop", device=UNIT))["confirmed"]


async def test_a_stop_switches_off_every_module_that_is_on(bench, robot):
    block, shaker, cycler = robot.attached_modules[:3]
    block["target"], shaker["target"], cycler["target"], cycler["lid_target"] = 0, 80, 95, 105
    shaker["rpm"] = shaker["target_rpm"] = 1000
    assert await bench.agent.get(UNIT, "modules_on") is True
    assert code(await bench.agent.set(UNIT, "modules_on", True)) == ("refused", "limit_exceeded")
    assert (await bench.agent("stop", device=UNIT))["confirmed"]
    assert [each["target"] for each in (block, shaker, cycler)] == [None] * 3
    assert (shaker["rpm"], cycler["lid_target"]) == (0, None)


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
