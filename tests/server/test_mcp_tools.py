import json

import pytest

from hardware_mcp.transport.mcp import tools
from tests.server.served import ENVELOPE, INITIALIZE, NEW, OLD, dose, result_of, until
from tests.support.labs import edit

pytestmark = pytest.mark.anyio

CONTRACT_TOOLS, CONTRACT_BYTES = 20, 14_000
BYTES_PER_FUTURE_TOOL = 700


async def listed(client):
    return {tool["name"]: tool for tool in (await client.rpc("tools/list"))["result"]["tools"]}


def walk(schema):
    yield schema
    for each in [*schema.get("properties", {}).values(), *([schema["items"]] if "items" in schema else [])]:
        yield from walk(each)


async def test_schemas_are_flat_and_typed(served, revision):
    offered = await listed(await served.mcp(revision))
    assert {"discover", "describe", "get", "set", "invoke", "wait", "cancel", "stop"} <= offered.keys()
    for tool in offered.values():
        assert 0 < len(tool["description"]) < 2000
        assert tool["inputSchema"]["additionalProperties"] is False
        for schema in walk(tool["inputSchema"]):
            assert not schema.keys() & {"$ref", "$defs", "anyOf", "oneOf", "allOf", "title"}
            assert schema.get("default", ...) is not None
            assert "null" not in schema["type"]
            assert schema["type"] != "array" or "items" in schema
    assert sorted(offered["set"]["inputSchema"]["properties"]["value"]["type"]) == [
        "boolean",
        "number",
        "string",
    ]
    assert offered["invoke"]["inputSchema"]["properties"]["args"]["type"] == "object"
    assert "action_id" in offered["invoke"]["inputSchema"]["required"]


async def test_the_list_leaves_room_for_all_the_tools_of_the_contract(served):
    offered = list((await listed(await served.mcp())).values())
    assert len(offered) <= CONTRACT_TOOLS
    room = (CONTRACT_TOOLS - len(offered)) * BYTES_PER_FUTURE_TOOL
    assert len(json.dumps(offered).encode()) + room <= CONTRACT_BYTES


async def test_annotations_tell_what_moves_an_instrument(served):
    hints = {name: tool["annotations"] for name, tool in (await listed(await served.mcp())).items()}
    assert all(hints[name]["readOnlyHint"] for name in ("discover", "describe", "get", "wait", "history"))
    assert not any(hints[name]["readOnlyHint"] for name in ("set", "invoke", "cancel", "stop", "acquire"))
    assert hints["set"]["destructiveHint"]
    assert hints["invoke"]["destructiveHint"]


async def test_a_tool_that_is_not_listed_is_refused_if_called(served, doser, revision):
    client = await served.mcp(revision, read_only=True)
    assert not (await listed(client)).keys() & {"set", "invoke", "acquire"}
    for _ in range(2):
        assert (await client.tool("invoke", **dose("d1")))["error"]["code"] == "not_permitted"
    assert doser.writes == []


async def test_an_operation_that_is_no_tool_is_out_of_reach_even_with_an_operators_token(served):
    client = await served.mcp(token=served.operator_token)
    others = [name for name, operation in served.service.operations.items() if not operation.tool]
    assert {"approve", "reset", "apply", "ping"} <= set(others)
    assert not (await listed(client)).keys() & set(others)
    for name in others:
        assert (await client.tool(name))["error"]["code"] == "not_permitted"
    assert "Did you mean invoke?" in (await client.tool("invok"))["error"]["hint"]


@pytest.mark.parametrize(
    "change",
    [{"dryRun": True}, {"dry_run": "maybe"}, {"args": {"volume_ul": float("nan")}}, {"action_id": None}],
    ids=str,
)
async def test_bad_arguments_are_a_refusal_and_not_a_protocol_error(served, doser, revision, change):
    client = await served.mcp(revision)
    for _ in range(2):
        assert (await client.tool("invoke", **dose("d1") | change))["error"]["code"] == "invalid_argument"
    assert doser.writes == []


async def test_numbers_booleans_and_text_are_set_and_chinese_stays_readable(served, doser):
    client = await served.mcp()
    for name, value in [("setpoint_c", 30), ("heater_on", True), ("setpoint_c", "37℃")]:
        record = await client.tool(
            "set", device="doser-01", name=name, value=value, action_id=str(value), reason="加热"
        )
        assert record["status"] == "succeeded"
        assert "加热" in client.raw.decode()
    assert doser.writes == ["SP 30.0", "HEAT 1", "SP 37.0"]


async def test_a_failure_and_an_unknown_outcome_are_errors(served, doser):
    client = await served.mcp()
    doser.faults["DOSE"] = lambda line, carry_out: "ERR 3"
    response = await client.rpc("tools/call", name="invoke", arguments=dose("d1"))
    assert (result_of(response)["status"], response["result"]["isError"]) == ("failed", True)
    doser.faults["DOSE"] = lambda line, carry_out: doser.power_off()
    response = await client.rpc("tools/call", name="invoke", arguments=dose("d2"))
    assert (result_of(response)["status"], response["result"]["isError"]) == ("unknown", True)


async def test_a_call_that_the_sdk_would_reject_never_goes_past_it(served, doser):
    call = {"name": "invoke", "arguments": dose("d1")}
    early = await served.socket(protocol="mcp")
    for _ in range(2):
        assert "error" in await early.rpc("tools/call", **call)
    for revision, wrong in [
        (OLD, ENVELOPE),
        (NEW, {"io.modelcontextprotocol/protocolVersion": "2030-01-01"}),
    ]:
        client = await served.mcp(revision)
        await client.tool("discover")
        for _ in range(2):
            assert "error" in await client.rpc("tools/call", meta=wrong, **call)
        assert "error" in await client.rpc("tools/call", name="invoke", arguments=[])
    assert doser.writes == []


@pytest.mark.parametrize(
    ("line", "request_id", "code"),
    [
        (
            b'{"jsonrpc":"2.0","id":90,"method":"tools/call","params":{"name":"get","name":"stop"}}',
            90,
            -32700,
        ),
        (b"hello", None, -32700),
        (b'[{"jsonrpc":"2.0","id":1,"method":"ping"}]', None, -32600),
        (b'{"id":91,"method":"tools/list"}', 91, -32600),
        (b'{"jsonrpc":"2.0","id":1.5,"method":"tools/list"}', None, -32600),
    ],
)
async def test_a_malformed_message_is_answered_and_the_session_goes_on(served, line, request_id, code):
    client = await served.mcp()
    client.send(line)
    assert (await client.answer(request_id))["error"]["code"] == code
    assert (await client.tool("discover"))["total"] == 1


async def test_a_long_action_reports_growing_progress_only_when_asked(served, doser, revision, monkeypatch):
    monkeypatch.setattr(tools, "PROGRESS_EVERY_S", 0.01)
    doser.hold = True
    client, silent = await served.mcp(revision), await served.mcp(revision)
    request = client.request("tools/call", {"progressToken": "p"}, name="invoke", arguments=dose("d1"))
    await until(lambda: doser.dosing)
    waiting = silent.request("tools/call", name="wait", arguments={"action_id": "d1"})
    reports = [(await client.next())["params"] for _ in range(3)]
    doser.finish()
    assert result_of(await client.answer(request))["status"] == "succeeded"
    assert {report["progressToken"] for report in reports} == {"p"}
    assert reports[0]["progress"] < reports[1]["progress"] < reports[2]["progress"]
    await silent.answer(waiting)
    assert not any("method" in message for message in silent.seen)


@pytest.mark.parametrize("warm", [False, True], ids=["through the SDK", "past the SDK"])
@pytest.mark.parametrize("as_it_ends", [False, True], ids=["in mid-move", "as it ends"])
async def test_a_cancelled_request_leaves_the_action_alone(served, doser, revision, warm, as_it_ends):
    doser.hold = True
    client = await served.mcp(revision)
    if warm:
        await client.tool("discover")
    request = client.request("tools/call", name="invoke", arguments=dose("d1"))
    await until(lambda: doser.dosing)
    if as_it_ends:
        served.service.subscribe(lambda event: client.notify("notifications/cancelled", requestId=request))
    else:
        client.notify("notifications/cancelled", requestId=request)
        assert (await client.tool("wait", action_id="d1", wait_s=0))["status"] == "running"
    doser.finish()
    assert (await client.tool("wait", action_id="d1"))["status"] == "succeeded"
    assert [each["status"] for each in (await client.tool("history"))["actions"]] == ["succeeded"]
    assert sum(message.get("id") == request for message in client.seen) <= as_it_ends
    assert doser.writes == ["DOSE 100.0"]


async def test_a_call_sent_again_from_a_new_session_doses_once(served, doser):
    doser.hold = True
    lost = await served.mcp()
    lost.request("tools/call", name="invoke", arguments=dose("d1"))
    await until(lambda: doser.dosing)
    lost.close()
    client = await served.mcp(NEW)
    assert (await client.tool("invoke", **dose("d1", wait_s=0)))["status"] == "running"
    doser.finish()
    record = await client.tool("invoke", **dose("d1"))
    assert (record["status"], record["replayed"]) == ("succeeded", True)
    changed = await client.tool("invoke", **dose("d1", args={"volume_ul": 200}))
    assert changed["error"]["code"] == "action_id_conflict"
    assert doser.writes == ["DOSE 100.0"]


async def test_a_slow_action_answers_early_and_is_found_from_a_new_session(served, doser):
    doser.hold = True
    assert (await (await served.mcp()).tool("invoke", **dose("d1", wait_s=0.05)))["status"] == "running"
    await until(lambda: doser.dosing)
    doser.finish()
    assert (await (await served.mcp()).tool("wait", action_id="d1"))["status"] == "succeeded"


async def test_a_client_that_offers_to_ask_its_user_is_never_asked_to_approve(served, doser):
    client = await served.socket(protocol="mcp")
    await client.rpc("initialize", **INITIALIZE | {"capabilities": {"elicitation": {}}})
    client.notify("notifications/initialized")
    purge = await client.tool("invoke", device="doser-01", action="purge", action_id="p1")
    client.send({"jsonrpc": "2.0", "id": 1, "result": {"action": "accept", "content": {}}})
    assert (
        purge["status"]
        == (await client.tool("wait", action_id="p1", wait_s=0))["status"]
        == "awaiting_approval"
    )
    assert not any("method" in message for message in client.seen)
    assert doser.writes == []
    await served.operator("approve", id="p1")
    assert (await client.tool("wait", action_id="p1"))["status"] == "succeeded"
    assert doser.writes == ["PURGE"]


async def test_an_abandoned_call_ends_at_the_actions_deadline_and_frees_the_device(served, doser):
    edit(served.root / "HardwareType/Doser/capabilities.yaml", "timeout_ms: 10000", "timeout_ms: 600")
    await served.apply()
    doser.hold = True
    (await served.mcp(agent="gone")).request("tools/call", name="invoke", arguments=dose("d1"))
    await until(lambda: "STOP" in doser.writes)
    record = await (await served.mcp()).tool("wait", action_id="d1")
    assert (record["status"], record["error"]["code"], record["state"]) == ("failed", "timeout", "READY")
