"""A driver that blocks, crashes or exits affects its own device only."""

import json

import pytest

from hardware_mcp import catalog
from hardware_mcp.client import local
from hardware_mcp.daemon.wiring import initialise
from tests.assurance.crashing import running
from tests.assurance.unruly import add_unruly
from tests.support.bench import Bench, code
from tests.support.daemon import until

pytestmark = pytest.mark.anyio

IN_PROCESS = """
import sys, time
from hardware_mcp.driver import Instrument

def step(name):
    if name == {fatal!r}:
        sys.exit(1)

step("import")

class Unruly(Instrument):
    async def open(self): step("open")
    async def get_level(self): step("read"); return 1
    async def do_work(self, ctx, text): step("act")
    async def halt(self): step("halt")
    async def close(self): step("close")
"""


@pytest.mark.parametrize("fatal", ["import", "open", "read", "act", "halt", "close"])
async def test_a_driver_that_exits_ends_nothing_else(lab, doser, fatal):
    add_unruly(lab, IN_PROCESS.format(fatal=fatal), worker=False)
    async with Bench(lab) as bench:
        await bench.agent("get", device="unruly")
        await bench.agent.invoke("unruly", "work")
        await bench.agent("stop", device="unruly")
        assert code(await bench.agent.invoke("doser-01", "dispense", {"volume_ul": 5})) == "succeeded"
    assert doser.writes == ["DOSE 5.0"]


def test_check_rejects_a_driver_that_would_block_the_daemon(lab):
    add_unruly(lab, IN_PROCESS.format(fatal="").replace('step("act")', "time.sleep(30)"), worker=False)
    (mistake,) = catalog.check(lab)
    assert "time.sleep (line 14) would block every device" in mistake.message


async def test_a_token_in_an_argument_is_neither_sent_nor_logged(lab):
    add_unruly(lab, IN_PROCESS.format(fatal=""), worker=False)
    async with Bench(lab) as bench:
        record = await bench.agent.invoke("unruly", "work", {"text": f"use {bench.operator_token}"})
        assert code(record) == ("refused", "invalid_argument")
    files = (each for each in lab.rglob("*") if each.is_file())
    assert not any(bench.operator_token.encode() in each.read_bytes() for each in files)


def test_stop_and_status_are_answered_on_the_session_of_a_blocked_call(lab, doser):
    add_unruly(lab)
    initialise(lab)
    with running(lab):
        session = local.attach(lab, {"protocol": "mcp", "agent": "a"})

        def send(method, **message):
            session.socket.sendall(
                json.dumps({"jsonrpc": "2.0", "method": method, **message}).encode() + b"\n"
            )

        def tool(name, **arguments):
            send("tools/call", id=name, params={"name": name, "arguments": arguments})

        def answer():
            message = json.loads(session.read())
            return message["id"], json.loads(message["result"]["content"][0]["text"])

        try:
            about = {"protocolVersion": "2025-11-25", "capabilities": {}}
            send("initialize", id=0, params=about | {"clientInfo": {"name": "test", "version": "0"}})
            session.read()
            send("notifications/initialized")
            tool("invoke", device="unruly", action="work", args={"text": str(lab / "begun")}, action_id="w")
            until((lab / "begun").exists)
            tool("discover")
            assert "EXECUTING" in [each["state"] for each in answer()[1]["devices"]]
            tool("stop")
            answers = dict([answer(), answer()])
        finally:
            session.close()
    confirmed = {each["device"]: each["confirmed"] for each in answers["stop"]["devices"]}
    assert confirmed == {"doser-01": True, "unruly": False}
    assert answers["invoke"]["status"] == "unknown"
    assert doser.writes == ["STOP", "HEAT 0"]
