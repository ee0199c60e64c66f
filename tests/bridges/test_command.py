import json
import sys
from pathlib import Path

import pytest

from tests.bridges.howto import conformance_of, lab_from
from tests.support.bench import Bench, code, eventually
from tests.support.labs import edit

pytestmark = pytest.mark.anyio
PUMP = "pump-01"
CONNECTION = "HardwareInstance/pump-01/connection.yaml"


def pump_lab(root):
    lab = lab_from("command-line-program.md", root)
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
