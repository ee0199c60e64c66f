import asyncio
import os
import sqlite3

import pytest

from hardware_mcp.api.messages import MAX_REQUEST_BYTES
from hardware_mcp.api.operation import Request, operation
from hardware_mcp.driver.link import Link
from hardware_mcp.model.record import Result
from hardware_mcp.transport.lines import MAX_IN_FLIGHT
from tests.server.served import NEW, OLD, dose, result_of, until

pytestmark = pytest.mark.anyio

ENDLESS = {"cursor": 10**9, "wait_s": 50}


async def test_the_greeting_says_who_the_caller_is(served):
    assert (await served.socket()).greeting == {"agent": "tester", "role": "agent", "pid": os.getpid()}
    assert (await served.socket(token=served.operator_token)).greeting["role"] == "operator"


async def test_the_mcp_protocol_is_never_more_than_an_agent_whatever_way_in_it_claims(served):
    connection = await served.socket(protocol="mcp", via="cli", token=served.operator_token)
    assert connection.greeting["role"] == "agent"


@pytest.mark.parametrize(
    ("hello", "code"),
    [
        ({"secret": "错"}, "not_permitted"),
        ({"token": "hwmcp_wrong"}, "not_permitted"),
        ({"readonly": True}, "invalid_argument"),
        ({"read_only": "on"}, "invalid_argument"),
        ({"allow": ["opperate"]}, "invalid_argument"),
        ({"protocol": "ftp"}, "invalid_argument"),
    ],
)
async def test_a_wrong_first_line_is_refused_and_closes_the_connection(served, hello, code):
    connection = await served.socket(**hello)
    assert connection.greeting["error"]["code"] == code
    assert await connection.next() is None


async def test_answers_overtake_a_call_that_waits(served, doser):
    doser.hold = True
    connection = await served.socket()
    slow = connection.ask("invoke", **dose("d1"))
    await until(lambda: doser.dosing)
    assert (await connection.call("get", device="doser-01"))["state"] == "EXECUTING"
    doser.finish()
    assert (await connection.answer(slow))["result"]["status"] == "succeeded"


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        (b'"params": {"device": "doser-01", "device": "x"}}', "twice"),
        (b'"params": {', "not JSON"),
        (b'"params": []}', "wrong form"),
        (b'"parameters": {"device": "doser-01"}}', "wrong form"),
        (b'"params": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "nested"),
        (b'"params": "' + b"x" * 5 * MAX_REQUEST_BYTES + b'"}', "larger"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_line_is_answered_and_the_connection_goes_on(served, doser, rest, words):
    connection = await served.socket()
    connection.send(b'{"id": "bad", "operation": "stop", ' + rest)
    assert words in (await connection.answer("bad"))["result"]["error"]["message"]
    assert (await connection.call("ping"))["agent"] == "tester"
    assert doser.writes == []


async def test_a_full_connection_is_refused_but_its_stop_is_served(served, doser):
    connection = await served.socket()
    for _ in range(MAX_IN_FLIGHT):
        connection.ask("wait", **ENDLESS)
    assert "This connection has" in (await connection.call("ping"))["error"]["message"]
    assert (await (await served.socket(agent="other")).call("ping"))["agent"] == "other"
    assert (await connection.call("stop", device="doser-01"))["confirmed"]
    assert "STOP" in doser.writes


async def test_a_full_mcp_connection_is_refused_but_its_stop_is_served(served, doser, revision):
    client = await served.mcp(revision)
    await client.tool("discover")
    for token in range(MAX_IN_FLIGHT):
        client.request(
            "tools/call", {"progressToken": token} if token % 2 else None, name="wait", arguments=ENDLESS
        )
    assert (await client.rpc("tools/list"))["error"]["data"]["error"]["code"] == "rate_limited"
    assert result_of(await client.rpc("tools/call", name="stop", arguments={}))["confirmed"]
    assert "STOP" in doser.writes


async def test_cancelled_requests_do_not_fill_a_connection(served, doser):
    client = await served.mcp()
    await client.tool("discover")
    for token in range(2 * MAX_IN_FLIGHT + 20):
        meta = {"progressToken": token} if token % 2 else None
        client.notify(
            "notifications/cancelled",
            requestId=client.request("tools/call", meta, name="wait", arguments=ENDLESS),
        )
    assert "result" in await client.rpc("tools/list")
    assert not any("error" in message for message in client.seen)


async def test_a_client_that_reads_no_answers_is_no_longer_read_and_others_are_served(served):
    flood, other = await served.socket(agent="flood"), await served.socket()
    line = b'{"id": "' + b"x" * 100_000 + b'", "operation": "ping"}'
    for _ in range(2000):
        flood.send(line)
        try:
            await asyncio.wait_for(flood.writer.drain(), 0.5)
        except TimeoutError:
            break
    else:
        pytest.fail("The daemon took 200 MB of requests whose answers nobody read.")
    assert (await other.call("ping"))["agent"] == "tester"


async def test_a_closed_connection_leaves_the_queue_for_a_lease(served):
    holder, waiter = await served.socket(agent="holder"), await served.socket(agent="waiter")
    await holder.call("acquire", devices=["doser-01"])
    waiter.ask("acquire", devices=["doser-01"], wait_s=50)
    await waiter.call("ping")
    waiter.writer.write_eof()
    assert await waiter.next() is None
    await holder.call("release", devices=["doser-01"])
    assert (await holder.call("acquire", devices=["doser-01"]))["agent"] == "holder"


@pytest.mark.parametrize("protocol", ["api", OLD, NEW])
async def test_no_other_work_has_a_turn_between_a_stop_and_its_halt(served, monkeypatch, protocol):
    client = await served.socket() if protocol == "api" else await served.mcp(protocol)
    call = client.call if protocol == "api" else client.tool
    await call("get", device="doser-01")
    order, feed, halt = [], asyncio.StreamReader.feed_data, Link.halt

    def arrive(reader, data):
        if b'"stop"' in data:
            order.append("stop")
        feed(reader, data)

    async def work():
        while "halt" not in order:
            order.append("other work")
            await asyncio.sleep(0)

    monkeypatch.setattr(asyncio.StreamReader, "feed_data", arrive)
    monkeypatch.setattr(Link, "halt", lambda *args, **options: order.append("halt") or halt(*args, **options))
    await asyncio.gather(work(), call("stop"))
    assert order[order.index("stop") + 1] == "halt"


async def test_a_request_that_a_shutdown_overtakes_does_not_blame_the_journal(served):
    class Nothing(Request):
        pass

    @operation("viewer")
    async def late(service, caller, request: Nothing) -> Result:
        await service.kernel.close()
        raise sqlite3.ProgrammingError("Cannot operate on a closed database.")

    served.service.operations["late"] = late
    client = await served.socket(protocol="api")
    assert (await client.call("late"))["error"]["message"] == "The daemon has shut down."
