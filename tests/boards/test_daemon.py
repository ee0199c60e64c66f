"""Through real processes: an MCP client, `hwmcp mcp` and the daemon."""

import hashlib
import json
from xml.etree import ElementTree

import pytest

from hardware_mcp.demo import boards
from hardware_mcp.demo.running import DemoLab
from tests.support.daemon import Daemon, until

PLACE = "demo-place"


@pytest.fixture(scope="module")
def daemon(shared_rack, tmp_path_factory):
    with Daemon(shared_rack.make_lab(tmp_path_factory.mktemp("lab"))) as daemon:
        until(lambda: holders(daemon).keys() >= {PLACE, "usb-place"})
        yield daemon


def holders(daemon):
    devices = daemon.run("discover")[1]["devices"]
    return {each["name"]: each["holder"] for each in devices if each["state"] == "READY"}


def released(daemon):
    found = daemon.run("evidence", PLACE)[1]
    return found.get("released_at") and found


def test_an_mcp_client_does_the_whole_job_and_the_evidence_explains_the_bad_image(daemon, rack, tmp_path):
    with daemon.connect(token=daemon.token) as operator:
        lab = DemoLab(daemon.root, daemon.token, operator, daemon.url)
        boards.tour(lab, boards.flashing_token(lab), lambda *_: None)
    code, found = daemon.run("evidence", PLACE, "-o", tmp_path / "e.json", "--junit", tmp_path / "e.xml")
    assert (code, json.loads((tmp_path / "e.json").read_text())) == (0, found)
    bad, good = (hashlib.sha256(each).hexdigest() for each in (b"no firmware", b"HWMCP-FIRMWARE 2.0"))
    flashes = [(each["status"], each["sha256"]) for each in found["flashes"]]
    assert flashes == [("succeeded", bad), ("refused", None), ("succeeded", good)]
    assert (found["request"]["agent"], found["request"]["reason"]) == ("firmware-agent", "Try two images")
    assert (found["board"]["place"], found["power"]) == (PLACE, {"before": False, "after": False})
    assert found["released_at"] > found["request"]["at"]
    assert found["console"]["trouble"] == [
        "Bad magic number",
        "Kernel panic - not syncing: no valid firmware",
    ]
    suite = ElementTree.parse(tmp_path / "e.xml").find("testsuite")
    assert (suite.get("failures"), suite.get("errors"), suite.get("skipped")) == ("1", "0", "1")
    assert "Kernel panic" in suite.find("testcase/failure").get("message")
    assert bad in suite.find("properties/property[@name='flash.1']").get("value")
    assert "Bad magic number" in daemon.text("evidence", PLACE)[1]


def test_a_killed_agents_board_is_switched_off_and_freed(daemon, rack):
    agent = daemon.spawn("mcp", "--agent", "doomed")
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    power = {"device": PLACE, "name": "power", "value": True, "action_id": "doomed-on"}
    for message in [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "acquire", "arguments": {"devices": [PLACE]}}},
        {"id": 3, "method": "tools/call", "params": {"name": "set", "arguments": power}},
    ]:
        agent.stdin.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
        agent.stdin.flush()
        if "id" in message:
            assert not json.loads(agent.stdout.readline())["result"].get("isError")
    assert rack.board.power
    agent.kill()
    assert until(lambda: released(daemon))["ended_because"] == "its agent is gone"
    assert (rack.board.power, holders(daemon)[PLACE]) == (False, None)
    until(lambda: not rack.board._consoles)


def test_after_a_crash_what_we_held_is_freed_and_nothing_else(daemon, rack):
    assert rack.client("-p", "usb-place", "acquire")[0] == 0
    daemon.run("acquire", PLACE, "--agent", "alice")
    daemon.run("set", PLACE, "power", "on", "--agent", "alice")
    daemon.kill()
    assert rack.board.power
    daemon.start()
    assert until(lambda: released(daemon))["ended_because"] == "the daemon was restarted"
    assert not rack.board.power
    assert holders(daemon) == {"rack": None, PLACE: None, "usb-place": "desk/alice"}
    assert rack.client("-p", "usb-place", "release")[0] == 0
