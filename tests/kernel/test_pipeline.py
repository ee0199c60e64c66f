import asyncio
import json

import pytest

from tests.support.bench import Bench, code, eventually
from tests.support.doser import Doser
from tests.support.labs import edit, make_lab

pytestmark = pytest.mark.anyio
D = "doser-01"


async def test_an_action_succeeds_only_when_the_instrument_has_finished(bench, doser):
    doser.primed = doser.hold = True
    record = await bench.agent.invoke("DOSER-01", "dispense", {"volume_ul": "0.1 mL"}, wait_s=0)
    assert (record["status"], record["state"], record["device"]) == ("running", "EXECUTING", D)
    await eventually(lambda: doser.received.count("BUSY?") > 2)
    assert code(await bench.agent("wait", action_id=record["action_id"], wait_s=0)) == "running"
    doser.finish()
    record = await bench.agent("wait", action_id=record["action_id"])
    assert (record["status"], record["confirmed_by"], record["state"]) == ("succeeded", "signal", "READY")
    assert record["args"] == {"volume_ul": 100.0}
    assert record["readings"]["dosing"]["value"] is False
    assert doser.writes == ["DOSE 100.0"]
    states = [event.data["to"] for event in await bench.events("state_changed")]
    assert states == ["READY", "EXECUTING", "FINISHED", "READY"]


async def test_a_set_is_converted_rounded_and_read_back(bench, doser):
    record = await bench.agent.set(D, "setpoint_c", "98.65 degF")
    assert (record["status"], record["confirmed_by"]) == ("succeeded", "readback")
    assert (record["action"], record["args"]) == ("setpoint_c", {"value": 37.0})
    assert doser.writes == ["SP 37.0"]


async def test_a_set_that_the_instrument_ignores_fails_and_leaves_it_ready(bench, doser):
    doser.faults["SP"] = lambda line, carry_out: "OK"
    record = await bench.agent.set(D, "setpoint_c", 40)
    assert (code(record), record["state"]) == (("failed", "not_confirmed"), "READY")
    assert doser.writes == ["SP 40.0"]


async def test_an_instruments_error_is_a_failure_with_its_code(bench, doser):
    doser.primed = doser.dosing = True
    record = await bench.agent.invoke(D, "dispense", {"volume_ul": 5})
    assert code(record) == ("failed", "device_fault")
    assert record["result"]["device_codes"] == ["3"]


async def test_bad_requests_are_refused_with_a_hint_and_send_nothing(bench, doser):
    agent, dose = bench.agent, {"volume_ul": 5}
    cases = [
        (agent.invoke("doser-02", "prime"), "not_found"),
        (agent.invoke("../..", "prime"), "not_found"),
        (agent.invoke(D, "primo"), "not_found"),
        (agent.invoke(D, "heater_on"), "not_found"),
        (agent.set(D, "temperature_c", 30), "invalid_argument"),
        (agent.invoke(D, "dispense"), "invalid_argument"),
        (agent.invoke(D, "dispense", {**dose, "unit": "mL"}), "invalid_argument"),
        (agent.invoke(D, "dispense", dose, dryRun=True), "invalid_argument"),
        (agent.invoke(D, "dispense", '{"volume_ul": 5, "volume_ul": 50}'), "invalid_argument"),
        (agent.invoke(D, "prime", action_id="x" * 129), "invalid_argument"),
        (agent.invoke(D, "prime", action_id="\ud800"), "invalid_argument"),
        (agent.invoke(D, "prime", wait_s=-1), "invalid_argument"),
        *(
            (agent.set(D, "setpoint_c", bad), "invalid_argument")
            for bad in (True, None, [], "1\r\nPURGE", "\ud800")
        ),
        *((agent.set(D, "setpoint_c", bad), "invalid_argument") for bad in (float("nan"), "inf", 10**400)),
        (agent.set(D, "setpoint_c", 80.06), "limit_exceeded"),
        (bench.operator.set(D, "setpoint_c", 81), "limit_exceeded"),
        (agent.invoke(D, "dispense", {"volume_ul": 4001}), "limit_exceeded"),
        (agent.invoke(D, "dispense", dose), "precondition_failed"),
    ]
    for request, expected in cases:
        answer = await request
        assert code(answer) == ("refused", expected), answer
        assert answer["error"]["hint"]
        json.dumps(answer, allow_nan=False, ensure_ascii=False).encode()
    assert doser.writes == []


async def test_a_refusal_gives_the_value_and_the_range(bench):
    error = (await bench.agent.invoke(D, "dispense", {"volume_ul": "5 mL"}))["error"]
    assert "5000 uL" in error["message"]
    assert "1 to 4000 uL" in error["message"]


async def test_limits_judge_the_value_that_would_reach_the_wire(bench, doser):
    assert code(await bench.operator.set(D, "setpoint_c", 80.04)) == "succeeded"
    assert doser.writes == ["SP 80.0"]


@pytest.mark.parametrize("reply", ["0", "banana", None], ids=["open", "nonsense", "silent"])
async def test_an_interlock_that_is_not_known_to_be_closed_blocks_the_start(bench, doser, reply):
    doser.primed = True
    doser.faults["LID?"] = lambda line, carry_out: reply
    assert code(await bench.agent.invoke(D, "dispense", {"volume_ul": 5})) == ("refused", "interlock_open")
    assert doser.writes == []


async def test_a_temperature_that_is_not_a_number_is_no_reading(bench, doser):
    doser.primed, doser.temperature_c = True, float("nan")
    assert code(await bench.agent.invoke(D, "dispense", {"volume_ul": 5})) == ("refused", "interlock_open")


async def test_one_action_at_a_time(bench, doser):
    doser.primed = doser.hold = True
    callers = [bench.caller(f"agent-{n}") for n in range(5)]
    records = await asyncio.gather(
        *(each.invoke(D, "dispense", {"volume_ul": 5}, wait_s=0) for each in callers)
    )
    assert sorted(map(str, map(code, records))) == ["('refused', 'device_busy')"] * 4 + ["running"]
    described = await bench.agent("describe", device=D)
    assert (described["state"], described["available_actions"]) == ("EXECUTING", [])
    assert await bench.agent.get(D, "lid_closed") is True
    assert doser.writes == ["DOSE 5.0"]


async def test_a_dry_run_gives_the_verdict_sends_nothing_and_keeps_the_id_free(bench, doser):
    dose = {"volume_ul": 5}
    assert code(await bench.agent.invoke(D, "dispense", dose, dry_run=True)) == (
        "refused",
        "precondition_failed",
    )
    doser.primed = True
    assert code(await bench.agent.invoke(D, "dispense", dose, dry_run=True, action_id="a")) == "accepted"
    assert (await bench.agent.invoke(D, "purge", dry_run=True))["result"]["needs_approval"]
    assert doser.writes == []
    assert (await bench.agent.invoke(D, "dispense", dose, action_id="a"))["replayed"] is False
    assert doser.writes == ["DOSE 5.0"]


async def test_a_repeated_request_acts_once_also_at_the_same_moment_and_after_a_restart(bench, doser):
    doser.primed = True

    def dose(volume):
        return bench.agent.invoke(D, "dispense", {"volume_ul": volume}, action_id="dose-1")

    records = await asyncio.gather(dose(100), dose("100"), dose("0.1 mL"))
    assert [(each["status"], each["replayed"]) for each in records] == [
        ("succeeded", n > 0) for n in range(3)
    ]
    await bench.restart()
    assert await dose(100) == records[0] | {"replayed": True}
    assert doser.writes == ["DOSE 100.0"]


async def test_any_other_use_of_an_id_is_a_conflict_that_says_what_it_did(bench, doser):
    first = await bench.agent.set(D, "setpoint_c", 30, action_id="a")
    for again in (
        bench.agent.set(D, "setpoint_c", 31, action_id="a"),
        bench.agent.set("nowhere", "setpoint_c", 30, action_id="a"),
        bench.agent.set(D + "@sim", "setpoint_c", 30, action_id="a"),
        bench.caller("agent-b").set(D, "setpoint_c", 30, action_id="a"),
    ):
        refusal = await again
        assert code(refusal) == ("refused", "action_id_conflict")
        assert first["requested_at"] in refusal["error"]["message"]
    bench.advance(15 * 60 + 1)
    assert code(await bench.agent.set(D, "setpoint_c", 30, action_id="a")) == (
        "refused",
        "action_id_conflict",
    )
    assert await bench.agent("wait", action_id="a") == first
    assert doser.writes == ["SP 30.0"]


async def test_unnamed_mcp_callers_count_as_one_agent_when_they_repeat(bench):
    await bench.caller("mcp-" + "a" * 12, via="mcp").invoke(D, "prime", action_id="a")
    assert (await bench.caller("mcp-" + "b" * 12, via="mcp").invoke(D, "prime", action_id="a"))["replayed"]
    assert code(await bench.caller("mcp-b").invoke(D, "prime", action_id="a")) == (
        "refused",
        "action_id_conflict",
    )


async def test_an_action_goes_on_when_its_caller_leaves(bench, doser):
    doser.primed = doser.hold = True
    call = asyncio.create_task(bench.agent.invoke(D, "dispense", {"volume_ul": 5}, action_id="a"))
    await eventually(lambda: doser.dosing)
    call.cancel()
    doser.finish()
    assert code(await bench.caller("later")("wait", action_id="a")) == "succeeded"


async def test_an_instrument_that_is_off_affects_no_other_and_comes_back_by_itself(tmp_path, doser):
    with Doser() as other:
        other.power_off()
        async with Bench(make_lab(tmp_path, {D: doser.port, "加液器 2": other.port})) as bench:
            states = {each["name"]: each["state"] for each in (await bench.agent("discover"))["devices"]}
            assert states == {D: "READY", "加液器 2": "OFFLINE"}
            assert code(await bench.agent.invoke("加液器 2", "prime")) == ("refused", "device_offline")
            assert code(await bench.agent.invoke(D, "prime")) == "succeeded"
            other.power_on()
            await eventually(lambda: bench.kernel.devices.real("加液器 2").state == "READY")
            assert other.writes == []


async def test_another_unit_on_the_port_is_not_operated(lab, doser):
    doser.serial = "SN999"
    async with Bench(lab) as bench:
        record = await bench.agent.invoke(D, "prime")
    assert code(record) == ("refused", "device_offline")
    assert "SN999" in record["error"]["message"]
    assert doser.writes == []


async def test_a_device_in_maintenance_is_not_opened(lab, doser):
    edit(lab / "HardwareInstance/doser-01/instance.md", "serial:", "status: maintenance\nserial:")
    async with Bench(lab) as bench:
        error = (await bench.agent.invoke(D, "prime"))["error"]
        assert "maintenance" in error["message"]
        assert "in_service" in error["hint"]
        assert code(await bench.agent.invoke(f"{D}@sim", "prime")) == "succeeded"
    assert doser.received == []


async def test_a_way_in_that_is_not_bound_can_only_stop(lab, doser):
    edit(lab / "HardwareType/Doser/protocol.yaml", "[mcp, cli, sdk]", "[cli]")
    async with Bench(lab) as bench:
        assert code(await bench.agent.invoke(D, "prime")) == ("refused", "not_permitted")
        assert code(await bench.agent("get", device=D)) == ("refused", "not_permitted")
        assert code(await bench.caller("person", via="cli").invoke(D, "prime")) == "succeeded"
        assert (await bench.agent("stop", device=D))["confirmed"]


async def test_a_twin_is_private_and_touches_neither_the_instrument_nor_its_log(bench, doser):
    twin, dose, heard = D + "@sim", {"volume_ul": 50}, list(doser.received)
    assert code(await bench.agent.invoke(twin, "prime")) == "succeeded"
    record = await bench.agent.invoke(twin, "dispense", dose)
    assert (record["status"], record["simulated"], record["device"]) == ("succeeded", True, twin)
    assert code(await bench.caller("agent-b").invoke(twin, "dispense", dose)) == (
        "refused",
        "precondition_failed",
    )
    assert len((await bench.agent("history", device=twin))["actions"]) == 2
    assert (await bench.agent("history"))["actions"] == []
    await bench.agent("release", devices=[twin])
    assert await bench.agent.get(twin, "primed") is False
    assert doser.received == heard
    assert not (bench.root / "HardwareInstance" / D / "log").exists()
