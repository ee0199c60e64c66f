"""Types from SiLA 2, OPC UA, MCP and Python, which after their review operate the real thing."""

import asyncio
import json
import shutil
import sys

import pytest

from tests.bridges.standards import INTEROP, connected, lads_server, shaker_server, sila_interop_server
from tests.onboarding.generator.support import (
    SAMPLES,
    add_instance,
    be_patient,
    generate,
    hwmcp,
    part,
    refusal,
    review,
)
from tests.support.bench import Bench, code

TOO_MUCH = ("refused", "limit_exceeded")


def operate(lab, work):
    async def run():
        async with Bench(lab) as bench:
            await connected(bench, "unit")
            await work(bench.agent)

    be_patient(lab)
    asyncio.run(run())


def written(lab, name, text):
    (file := lab.parent / name).write_text(text, encoding="utf-8")
    return file


def test_a_type_from_the_sila_interoperability_server_operates_it(lab, tmp_path):
    async def work(agent):
        assert await agent.get("unit", "answer_to_everything") == 42
        assert await agent.get("unit", "deep_structure_value_middle_integer_type_value") == 2222
        assert code(await agent.invoke("unit", "set_value", {"value": 17}, wait_s=60)) == "succeeded"
        assert await agent.get("unit", "editable") == 17
        counted = await agent.invoke("unit", "count", {"n": 2, "delay": 0.1}, wait_s=60)
        assert (counted["confirmed_by"], counted["result"]) == ("signal", {"IterationResponse": 1})
        assert code(await agent.invoke("unit", "count", {"n": 11, "delay": 0.1})) == TOO_MUCH
        deep = part(lab, "capabilities")["actions"]["echo_deep_structure_value"]["parameters"]
        args = {name: 5 if spec["type"] == "integer" else "五" for name, spec in deep.items()}
        echoed = await agent.invoke("unit", "echo_deep_structure_value", args, wait_s=60)
        assert echoed["result"]["ReceivedValues"]["OuterStringTypeValue"] == "五"

    with sila_interop_server(tmp_path) as server:
        address = f"sila2://127.0.0.1:{server.port}"
        assert "--with" in refusal(lab, address)
        made = generate(lab, address, "--with", "tls=false")
        assert "EchoBinaryValue (takes Binary)" in made["questions"]["left_out"]
        assert made["limits"] == {}
        add_instance(lab, {"host": "127.0.0.1", "tls": False})
        assert hwmcp(lab, "check")[1]["errors"][0]["code"] == "draft_type"
        review(lab, limits={"count.n": "1 .. 10"})
        operate(lab, work)


def test_a_sila_server_with_tls_gives_its_setting_its_one_bound_and_its_halt(lab, tmp_path):
    with shaker_server(tmp_path) as server:
        address = f"sila2://127.0.0.1:{server.port}"
        assert server.fingerprint in refusal(lab, address)
        generate(lab, address, "--with", f"server_fingerprint={server.fingerprint}", "--part", "Shaker")
        assert server.received() == []
    assert part(lab, "protocol")["sila2"]["halt"] == {"command": "CancelController/CancelAll"}
    assert part(lab, "safety")["hard_limits"]["speed"] == {
        "max": 1500,
        "unlimited": "Open: the source gives no min.",
    }


def test_a_feature_file_gives_its_constraints(lab):
    def typed(tag, name, kind):
        return f"<{tag}><Identifier>{name}</Identifier><DataType>{kind}</DataType></{tag}>"

    def constrained(basic, rules):
        base = f"<DataType><Basic>{basic}</Basic></DataType>"
        return f"<Constrained>{base}<Constraints>{rules}</Constraints></Constrained>"

    rules = "<MinimalExclusive>0</MinimalExclusive><MaximalInclusive>9e2</MaximalInclusive>"
    rules += "<Unit><Label>µL</Label></Unit>"
    parts = [
        typed("DataTypeDefinition", "Volume", constrained("Integer", rules)),
        typed("DataTypeDefinition", "Loop", "<DataTypeIdentifier>Loop</DataTypeIdentifier>"),
        typed("Property", "Endless", "<DataTypeIdentifier>Loop</DataTypeIdentifier>"),
        "<Command><Identifier>Dose</Identifier>",
        typed("Parameter", "Volume", "<DataTypeIdentifier>Volume</DataTypeIdentifier>"),
        typed("Parameter", "Reason", constrained("String", "<Set><Value>a</Value><Value>b</Value></Set>")),
        "</Command>",
    ]
    text = f'<Feature xmlns="http://www.sila-standard.org"><Identifier>Doser</Identifier>{"".join(parts)}</Feature>'
    made = generate(lab, written(lab, "Doser.sila.xml", text))
    assert made["limits"] == {"dose.volume": {"min": 1, "max": 900}}
    assert part(lab, "capabilities")["actions"]["dose"]["parameters"] == {
        "volume": {"type": "integer", "unit": "uL"},
        "reason_": {"type": "string", "enum": ["a", "b"]},
    }
    assert "Endless" in made["questions"]["left_out"]
    assert "no readable XML" in refusal(lab, written(lab, "cut.xml", text[:-5]))
    assert "DOCTYPE" in refusal(lab, written(lab, "odd.xml", '<!DOCTYPE Feature [<!ENTITY a "b">]>' + text))


def test_a_type_from_a_lads_server_operates_it(lab, tmp_path):
    async def work(agent):
        assert code(await agent.set("unit", "lid_target_value", 121)) == TOO_MUCH
        for name, value in (("lid_target_value", 105), ("lid_running", True)):
            assert code(await agent.set("unit", name, value, wait_s=60)) == "succeeded"
        assert await agent.get("unit", "lid_current_value") == 105
        ran = await agent.invoke("unit", "block_run_program", {"template": "PCR"}, wait_s=60)
        assert (code(ran), server.received("finished")) == ("succeeded", [["finished"]])
        moved = await agent.invoke("unit", "move_drawer", {"position": 40}, wait_s=60)
        assert moved["result"] == {"Reached": 40}
        await agent("stop", device="unit")
        while await agent.get("unit", "lid_state") != "Stopped":
            await asyncio.sleep(0.05)
        assert server.received("StopDrawer")

    with lads_server(tmp_path) as server:
        url = f"opc.tcp://127.0.0.1:{server.port}"
        assert "server_fingerprint" in refusal(lab, url)
        made = generate(lab, url, "--with", "security=none")
        assert server.received() == []
        assert made["limits"] == {"lid_target_value": {"min": 0, "max": 120}}
        assert "lid_current_value" not in part(lab, "protocol")["opcua"]["set"]
        review(lab, {"stop": "stop_drawer"}, {"broken": "remove"}, {"move_drawer.position": "0 .. 100"})
        add_instance(lab, {"url": url, "security": "none"})
        operate(lab, work)


@pytest.mark.filterwarnings("ignore:Testing an element's truth value:DeprecationWarning")
def test_a_nodeset_that_another_library_exports(lab):
    async def export(file):
        from asyncua import Server, ua

        await (server := Server()).init()
        space = await server.register_namespace("urn:example:oven")
        oven = await server.nodes.objects.add_object(space, "Oven")
        target = await oven.add_variable(space, "Target", 20.0)
        await target.set_writable()
        facts = {
            "EURange": ua.Range(-5, 250),
            "EngineeringUnits": ua.EUInformation(DisplayName=ua.LocalizedText("°C")),
        }
        nodes = [await target.add_property(space, name, value) for name, value in facts.items()]
        seconds = ua.Argument("Seconds", ua.NodeId(ua.ObjectIds.UInt32), -1)
        bake = await oven.add_method(space, "Bake", print, [seconds])
        nodes += [
            oven,
            target,
            bake,
            *await bake.get_children(),
            await oven.add_variable(space, "Door", True),
        ]
        await server.export_xml(nodes, str(file), export_values=True)

    asyncio.run(export(file := lab.parent / "Oven.NodeSet2.xml"))
    made = generate(lab, file, "--part", "/Oven")
    assert (made["limits"], made["open_limits"]) == ({"target": {"min": -5, "max": 250}}, ["bake.seconds"])
    assert part(lab, "capabilities")["properties"] == {
        "target": {"access": "get_set", "type": "number", "unit": "degC", "description": "Target"},
        "door": {"access": "get", "type": "boolean", "description": "Door"},
    }
    assert part(lab, "protocol")["transport"] == {"root": "/Oven"}


def test_a_type_of_the_published_lads_nodeset(lab):
    file = INTEROP / ".venv-opcua/node_modules/published-nodesets/nodesets/Opc.Ua.LADS.NodeSet2.xml"
    if not file.exists():
        pytest.skip("The LADS nodeset is missing. Run tests/interop/install-opcua.sh.")
    assert "--part" in refusal(lab, file)
    made = generate(lab, file, "--part", "AnalogControlFunctionType")
    assert {"current_value", "target_value", "state"} <= {*made["properties"]}
    assert "target_value" in made["open_limits"]


def test_a_type_from_an_mcp_server_operates_it(lab):
    async def work(agent):
        assert code(await agent.invoke("unit", "set_speed", {"speed_rpm": 700})) == TOO_MUCH
        assert code(await agent.invoke("unit", "set_speed", {"speed_rpm": 300}, wait_s=60)) == "succeeded"
        assert await agent.get("unit", "speed_setpoint_rpm") == 300

    keys = {"arguments": ["--simulate"], "environment": {"FASTMCP_CHECK_FOR_UPDATES": "off"}}
    if not (program := shutil.which("labmcp-ika")):
        pytest.skip("labmcp-ika is not on the PATH.")
    made = generate(
        lab, f"mcp:{program}", *(f"--with={key}={json.dumps(each)}" for key, each in keys.items())
    )
    assert made["limits"]["set_speed.speed_rpm"] == {"min": 0, "max": 2000}
    assert part(lab, "protocol")["mcp"]["halt"] == {"tool": "stop_all"}
    review(lab, limits={"set_speed.speed_rpm": ".. 600", "enable_watchdog.safety_temperature_c": ".. 40"})
    add_instance(lab, {"program": program, **keys})
    operate(lab, work)


def test_a_tool_list_pairs_only_what_is_named_alike_and_reads_only_what_is_read_only(lab):
    number = {"properties": {"result": {"type": "number"}}}
    level = {"$defs": {"L": {"type": "number", "maximum": 5}}, "properties": {"level": {"$ref": "#/$defs/L"}}}
    tools = [
        {"name": "getLevel", "outputSchema": number, "annotations": {"readOnlyHint": True}},
        {"name": "set-level", "inputSchema": level},
        {"name": "get_sample", "outputSchema": number},
        {"name": "load", "inputSchema": {"properties": {"wells": {"type": "array"}}, "required": ["wells"]}},
    ]
    made = generate(lab, written(lab, "tools.json", json.dumps({"result": {"tools": tools}})))
    assert (made["properties"], made["actions"], made["open_limits"]) == (
        ["level"],
        ["get_sample"],
        ["level"],
    )
    assert part(lab, "protocol")["mcp"]["set"] == {
        "level": {"tool": "set-level", "arguments": {"level": "args.value"}}
    }
    assert "no list of MCP tools" in refusal(lab, written(lab, "other.json", "[1]"))
    assert "no readable JSON" in refusal(lab, written(lab, "deep.json", "[" * 100_000))
    assert "was not found" in refusal(lab, "mcp:no-such-program")


def test_a_schema_that_contains_itself_is_read_once(lab):
    node = {"properties": {"level": {"type": "number"}, "next": {"$ref": "#/$defs/Node"}}}
    output = {"$defs": {"Node": node}, "properties": {"tank": {"$ref": "#/$defs/Node"}}}
    tools = [{"name": "status", "outputSchema": output, "annotations": {"readOnlyHint": True}}]
    assert generate(lab, written(lab, "tools.json", json.dumps(tools)))["properties"] == ["tank_level"]


PAGED_SERVER = """
import json, sys
for request in map(json.loads, sys.stdin):
    params, answer = request.get("params") or {}, {"error": {"code": -32601, "message": "Not known."}}
    if request["method"] == "initialize":
        known = {"capabilities": {"tools": {}}, "serverInfo": {"name": "paged", "version": "1"}}
        answer = {"result": known | {"protocolVersion": params["protocolVersion"]}}
    elif request["method"] == "tools/list":
        page = int(params.get("cursor") or 1)
        more = {"nextCursor": str(page + 1)} if page < int(sys.argv[1]) else {}
        answer = {"result": more | {"tools": [{"name": f"t{page}", "inputSchema": {"type": "object"}}]}}
    if "id" in request:
        print(json.dumps(answer | {"jsonrpc": "2.0", "id": request["id"]}), flush=True)
"""


def test_a_tool_list_is_read_to_its_end_or_refused(lab):
    def server(pages):
        arguments = [str(written(lab, "paged.py", PAGED_SERVER)), str(pages)]
        return f"mcp:{sys.executable}", f"--with=arguments={json.dumps(arguments)}"

    assert len(generate(lab, *server(100))["actions"]) == 100
    assert refusal(lab, *server(101)).startswith("The server lists more than 100 pages")


def test_a_type_from_a_python_class_operates_it(lab, monkeypatch):
    async def work(agent):
        moved = await agent.invoke("unit", "move", {"x_um": "2 mm"}, wait_s=60)
        assert moved["result"] == {"returned": "COM9 fine True"}
        assert await agent.get("unit", "position_um") == 2000
        assert code(await agent.set("unit", "speed", 30, wait_s=60)) == "succeeded"
        assert code(await agent.set("unit", "speed", 81)) == TOO_MUCH
        assert code(await agent.invoke("unit", "erase_firmware")) == ("refused", "not_found")

    made = generate(lab, SAMPLES / "stage_sdk.py")
    assert made["limits"] == {"speed": {"min": 0.5, "max": 80}, "move.x_um": {"min": 0, "max": 25000}}
    assert made["open_limits"] == ["jog.distance_mm"]
    review(lab, writes={"erase_firmware": "remove"})
    add_instance(lab, {"settings": {"address": "COM9"}})
    monkeypatch.setenv("PYTHONPATH", str(SAMPLES))
    operate(lab, work)


def test_a_constant_that_the_class_replaces_is_no_limit(lab):
    text = """
TIME = 5
if SLOW:
    TIME = 2
class Large:
    SPEED = 3000
    HEAT = 100
    TILT = 30
    def run(self, speed: int, heat: int, tilt: int, time: int):
        assert 0 <= speed <= self.SPEED and 0 <= heat <= self.HEAT and 0 <= tilt <= self.TILT
        assert 0 <= time <= TIME
class Small(Large):
    SPEED = Large.SPEED // 2
    TILT = 10
    def __init__(self):
        self.HEAT = 40
"""
    made = generate(lab, written(lab, "shaker.py", text), "--part", "Small")
    assert made["limits"] == {"run.tilt": {"min": 0, "max": 10}}


def test_a_shutter_is_not_opened_by_connecting_to_it(lab):
    text = "class Shutter:\n    def open(self): ...\n    def close(self): ...\n"
    assert generate(lab, written(lab, "shutter.py", text))["actions"] == ["open", "close"]
    assert (lab / "HardwareType/Made/driver.py").read_text(encoding="utf-8").count("unit.open()") == 1


def test_an_sdk_is_never_run_and_its_text_never_becomes_code(lab):
    ran = lab.parent / "ran"
    run = f"open({str(ran)!r}, 'w')"
    text = f"{run}\nclass A:\n    def go(self, text={run}):\n        '''\"\"\"\n{run}\n'''\n"
    text += "class B:\n    def b(self): ...\n"
    assert "--part" in refusal(lab, file := written(lab, "it's.py", text))
    assert generate(lab, file, "--part", "A")["actions"] == ["go"]
    assert not ran.exists()
    assert "ran" not in (lab / "HardwareType/Made/driver.py").read_text(encoding="utf-8")
    assert "not valid Python" in refusal(lab, written(lab, "old.py", "print 1"))
