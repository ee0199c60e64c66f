import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.bridges.howto import conformance_of, lab_from
from tests.bridges.test_modbus import OVEN, ovens
from tests.support.bench import Bench, code, eventually
from tests.support.labs import edit

pytestmark = pytest.mark.anyio
PUMP = "pump-01"
CONNECTION = "HardwareInstance/pump-01/connection.yaml"
PROTOCOL = "HardwareType/Pump/protocol.yaml"

MBPOLL = """
driver: command
command:
  get:
    temperature_c: {args: [-t, "3", -r, "0"], expect: "[0]: {} ({value})"}
    setpoint_c: {args: [-t, "4:float", -r, "10"], expect: "[10]: {value}"}
    baking: {args: [-t, "0", -r, "0"], expect: "[0]: {value}"}
  set:
    setpoint_c: {args: [-t, "4:float", -r, "10", "{value:.1f}"]}
  actions:
    bake: {args: [-t, "0", -r, "0", "1"], expect: "Written 1 references.", waits: false, until: "!baking"}
  halt: {args: [-t, "0", -r, "0", "0"]}
"""


def pump_lab(root):
    lab = lab_from("command", root)
    edit(lab / "HardwareType/Pump/safety.yaml", "hard_limits:", "e_stop: {timeout_ms: 30000}\nhard_limits:")
    edit(lab / CONNECTION, "pumpctl", json.dumps(sys.executable))
    edit(
        lab / CONNECTION, "[--port", f"[-S, {json.dumps(str(Path(__file__).with_name('pumpctl.py')))}, --port"
    )
    return lab


@pytest.fixture
def lab(tmp_path):
    return pump_lab(tmp_path)


def received(lab):
    return [json.loads(line) for line in (lab / "received").read_text(encoding="utf-8").splitlines()]


def dose(bench, label, **options):
    return bench.agent.invoke(PUMP, "dose", {"volume_ul": 50, "label": label}, **options)


async def test_it_reads_writes_and_parses_the_output_and_text_stays_one_argument(lab):
    label = "a b; touch hacked $(touch hacked) \"'&|"
    async with Bench(lab) as bench:
        assert code(await bench.agent.set(PUMP, "rate_ul_s", 12.5)) == "succeeded"
        record = await dose(bench, label)
        assert (record["status"], record["result"]) == ("succeeded", {"actual_ul": 49.8})
        assert code(await dose(bench, "--purge")) == ("refused", "invalid_argument")
    assert received(lab) == [["rate", "12.5"], ["dose", "50.0", label]]
    assert not (lab / "hacked").exists()


@pytest.mark.parametrize(
    ("output", "encoding", "query", "value"),
    [
        ('{"rate": 12.5}\r\n'.encode("utf-8-sig"), "utf-8", "field: rate", 12.5),
        (b'{"rate": true}', "utf-8", "field: rate, map: {true: 5}", 5),
        ("12.5\r\n \r\n".encode("utf-8-sig"), "utf-8", "expect: '{value}'", 12.5),
        ("流速 12.5\r\n".encode("gbk"), "gbk", "expect: '流速 {value}'", 12.5),
        ("流速 12.5\r\n".encode("utf-16"), "utf-16", "expect: '流速 {value}'", 12.5),
        (b"rate 12.5\n".ljust(2**20), "utf-8", "expect: 'rate {value}'", 12.5),
        (b"rate 12.5\n".ljust(2**20 + 1), "utf-8", "expect: 'rate {value}'", None),
        (b"Speed: 912.5\n".ljust(2**20 + 8), "utf-8", "expect: '{value}'", None),
    ],
    ids=["json with a bom", "boolean", "bom", "gbk", "utf-16", "largest", "too large", "cut in a number"],
)
async def test_output_is_read_as_programs_print_it(lab, output, encoding, query, value):
    (lab / "output").write_bytes(output)
    edit(lab / PROTOCOL, "field: rate", query)
    edit(lab / PROTOCOL, "command:\n", f"command:\n  encoding: {encoding}\n")
    async with Bench(lab) as bench:
        assert await bench.agent.get(PUMP, "rate_ul_s") == value


async def test_output_in_another_encoding_is_named(lab):
    (lab / "output").write_bytes("delivered 49.8 微升".encode("gbk"))
    edit(lab / PROTOCOL, '} uL"', '} 微升"')
    async with Bench(lab) as bench:
        assert "set `encoding`" in (await dose(bench, "x"))["error"]["message"]


async def test_a_stop_kills_the_program_and_then_halts_the_instrument(lab):
    async with Bench(lab) as bench:
        await dose(bench, "long", action_id="a", wait_s=0)
        await eventually((lab / "running").exists)
        assert (await bench.agent("stop"))["confirmed"]
        assert (await bench.agent("wait", action_id="a"))["status"] == "cancelled"
    assert received(lab)[1:] == [["stop"]]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends only the program itself.")
@pytest.mark.parametrize(("label", "confirmed"), [("launcher", True), ("detached", False)])
async def test_a_child_of_the_program_is_ended_or_reported_and_never_holds_the_halt_back(
    lab, label, confirmed
):
    async with Bench(lab) as bench:
        try:
            await dose(bench, label, wait_s=0)
            await eventually((lab / "running").exists)
            assert (await bench.agent("stop"))["confirmed"] is confirmed
            assert ["stop"] in received(lab)
        finally:
            (lab / "leave").touch()
        await eventually(lambda: not bench.kernel.devices.real(PUMP).connection.driver._endings)


async def test_a_program_that_overruns_its_deadline_is_killed_and_the_instrument_halted(lab):
    edit(lab / "HardwareType/Pump/capabilities.yaml", "timeout_ms: 60000", "timeout_ms: 500")
    async with Bench(lab) as bench:
        assert code(await dose(bench, "long")) == ("failed", "timeout")
    assert (received(lab)[-1], (lab / "running").exists()) == (["stop"], False)


async def test_it_conforms(lab):
    edit(lab / CONNECTION, "arguments:", f"environment: {{PUMP: {json.dumps(str(lab))}}}\narguments:")
    assert await conformance_of(lab) == []
    assert received(lab) == [["stop"]]


async def test_not_sent_failed_and_unknown_are_told_apart(lab):
    async with Bench(lab) as bench:
        (lab / "unplugged").touch()
        assert code(await dose(bench, "x")) == ("refused", "device_offline")
        (lab / "unplugged").unlink()
        record = await dose(bench, "blocked")
        assert (record["status"], record["result"]["device_codes"]) == ("failed", ["3"])
        assert "The line is blocked." in record["error"]["message"]
        assert (await dose(bench, "crash"))["status"] == "unknown"
    assert len(received(lab)) == 2


@pytest.mark.parametrize(
    ("program", "words"), [("no-such-program", "not found"), ("./pump.BAT", "batch file")]
)
async def test_a_program_that_cannot_be_run_safely_is_named(lab, program, words):
    (lab / "pump.BAT").touch(mode=0o755)
    (lab / CONNECTION).write_text(f"program: {program}\n", encoding="utf-8")
    async with Bench(lab) as bench:
        assert words in (await dose(bench, "x"))["error"]["message"]


@pytest.mark.skipif(not shutil.which("mbpoll"), reason="Run tests/interop/install-modbus.sh for mbpoll.")
async def test_mbpoll_reads_writes_runs_is_stopped_and_loses_its_instrument(tmp_path):
    kind = lab_from("modbus", tmp_path) / "HardwareType/Oven"
    (kind / "protocol.yaml").write_text(MBPOLL, encoding="utf-8")
    edit(kind / "capabilities.yaml", "parameters: {time_s: {type: integer, unit: s}}", "description: Bake.")
    edit(kind / "safety.yaml", "  bake.time_s: {min: 1, max: 86400}", "e_stop: {timeout_ms: 30000}")
    async with ovens() as oven:
        keys = {"program": "mbpoll", "arguments": ["-0", "-1", "-o", "9", "-p", str(oven.port), "127.0.0.1"]}
        (tmp_path / "HardwareInstance" / OVEN / "connection.yaml").write_text(json.dumps(keys), "utf-8")
        async with Bench(tmp_path) as bench:
            agent = bench.agent
            assert await agent.get(OVEN, "temperature_c") == -125
            assert (await agent.set(OVEN, "setpoint_c", 37.5))["confirmed_by"] == "readback"

            async def bake(action_id):
                await agent.invoke(OVEN, "bake", action_id=action_id, wait_s=0)
                assert (await agent("wait", device=OVEN, until="baking"))["met"]

            await bake("whole")
            await oven.finish_bake()
            assert code(await agent("wait", action_id="whole")) == "succeeded"
            await bake("stopped")
            assert (await agent("stop"))["confirmed"]
            assert (await agent("wait", action_id="stopped"))["status"] == "cancelled"
            await bench.operator("reset")
            await bake("lost")
            await oven.server.shutdown()
            assert await agent.get(OVEN, "baking") is None
            assert (await agent("cancel", action_id="lost"))["status"] == "unknown"
            await oven.start()
            assert await agent.get(OVEN, "baking") is False


@pytest.mark.parametrize(("waits", "confirmed_by"), [("", "acknowledgement"), ("waits: true, ", "signal")])
async def test_the_end_of_a_program_is_a_signal_only_if_the_type_says_that_it_waits(lab, waits, confirmed_by):
    edit(lab / PROTOCOL, "waits: true, ", waits)
    async with Bench(lab) as bench:
        assert (await dose(bench, "x"))["confirmed_by"] == confirmed_by


@pytest.mark.parametrize("running", [True, False])
async def test_a_halt_that_only_kills_the_program_is_confirmed_only_if_there_was_one(lab, running):
    edit(lab / PROTOCOL, '{args: [stop], until: "!running"}', "{args: null}")
    async with Bench(lab) as bench:
        if running:
            await dose(bench, "long", wait_s=0)
            await eventually((lab / "running").exists)
        assert (await bench.agent("stop"))["confirmed"] is running
