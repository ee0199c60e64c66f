"""Through real processes: an MCP client, `hwmcp mcp` and the daemon."""

import hashlib
import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from hardware_mcp.demo import boards
from hardware_mcp.demo.runner import DemoLab
from tests.boards.rack import PLACE
from tests.support.daemon import HWMCP, Daemon, hwmcp, until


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


def test_a_killed_agents_board_is_switched_off_and_freed(daemon, rack, tmp_path):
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
    daemon.run("evidence", PLACE, "--junit", tmp_path / "e.xml")
    error = ElementTree.parse(tmp_path / "e.xml").find("testsuite/testcase[@name='release']/error")
    assert "its agent is gone" in error.get("message")


def test_a_ci_job_holds_a_board_while_it_runs_and_its_evidence_is_found_by_name(daemon, rack):
    job = [*HWMCP, "invoke", PLACE, "boot", "pattern=login: ", "delay_s=0"]
    process = daemon.spawn("acquire", "--agent", "job", "--match", "board=virtual", "--json", "--", *job)
    lease = json.loads(process.communicate()[0])
    assert (lease["exit_code"], lease["devices"], rack.board.power) == (0, [PLACE], False)
    for holder in ("job", lease["agent"]):
        found = daemon.run("evidence", PLACE, "--holder", holder)[1]
        assert (found["actions"][0]["action"], found["ended_because"]) == ("boot", "released")
    assert daemon.run("evidence", PLACE, "--holder", "jo")[1]["error"]["code"] == "not_found"


@pytest.mark.parametrize(("allow", "said"), [("power,flash", "hwmcp token create"), ("powr", "power")])
def test_labgrid_mcp_allow_stops_the_start(daemon, allow, said):
    server = daemon.spawn("mcp", env={"LABGRID_MCP_ALLOW": allow})
    assert server.wait(60) == 3
    assert said in server.stderr.read().decode()


def test_after_a_crash_what_we_held_is_freed_and_nothing_else(daemon, rack):
    assert rack.client("-p", "usb-place", "acquire")[0] == 0
    grant = ("token", "create", "alice", "--role", "agent", "--categories", "operate,flash")
    token = daemon.run(*grant, token=daemon.token)[1]["token"]
    daemon.run("acquire", PLACE, token=token)
    daemon.run("set", PLACE, "power", "on", token=token)
    rack.board.change(flash_stalls=True)
    flash = ("flash", "image=images/good.img", "method=bootstrap", "--action-id", "cut", "--wait-s", 0)
    daemon.run("invoke", PLACE, *flash, token=token)
    until(lambda: "flash" in rack.board.received)
    daemon.kill()
    daemon.start()
    assert daemon.run("wait", "cut", "--wait-s", 0)[1]["status"] == "unknown"
    # The flash goes on without the daemon, and the power stays until it has ended.
    until(lambda: daemon.run("describe", PLACE)[0] == 0)
    assert not daemon.run("stop", PLACE)[1]["confirmed"]
    assert (rack.board.power, released(daemon)) == (True, None)
    rack.board.change(flash_stalls=False)
    assert until(lambda: released(daemon))["ended_because"] == "the daemon was restarted"
    assert not rack.board.power
    who = rack.client("who")[1]
    assert ("usb-place" in who, PLACE in who) == (True, False)
    assert rack.client("-p", "usb-place", "release")[0] == 0
    assert daemon.run("resolve", "cut", "--outcome", "done", token=daemon.token)[1]["status"] == "succeeded"
    daemon.run("reset", token=daemon.token)


def test_the_demo_keeps_a_lab_in_which_labgrid_client_sees_the_agents_board(shared_rack, tmp_path):
    code, kept = hwmcp("demo", "--boards", "--keep", "--dir", tmp_path / "demo")
    assert code == 0, kept
    with Daemon(tmp_path / "demo") as daemon:
        daemon.run("acquire", PLACE, token=kept["agent_token"])
        flash = ("invoke", PLACE, "flash", "image=images/good.img", "method=bootstrap")
        assert daemon.run(*flash, token=kept["agent_token"])[1]["status"] == "succeeded"
        assert (
            "\n  | Written and verified: 100%\n"
            in daemon.text("invoke", PLACE, "flash_log", token=kept["agent_token"])[1]
        )
        assert kept["coordinator"].startswith("127.0.0.1:")
        who = [sys.executable, "-m", "labgrid.remote.client", "-x", kept["coordinator"], "who"]
        assert "firmware-agent" in subprocess.check_output(who, text=True)
