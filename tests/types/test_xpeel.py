"""What the XPeel's standard cases cannot say: things that happen in mid-action, and the variants."""

import asyncio

import pytest

from hardware_mcp import catalog
from hardware_mcp.conformance.type_test import open_units
from hardware_mcp.model.devices import values_of
from tests.support.bench import code
from tests.support.units import UNIT, own_simulator, serving

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
async def units():
    async with open_units(catalog.load_type("XPeel"), 24) as opened:
        yield opened


@pytest.fixture
def unit(units):
    return units.pop()


def peels(unit):
    return [line for line in unit.simulator.received if line.startswith("*xpeel")]


async def begin(unit, action="peel"):
    unit.simulator.change(held=True)
    running = asyncio.create_task(unit.act("invoke", action=action))
    async with asyncio.timeout(20):
        while not unit.simulator.moving:
            await asyncio.sleep(0.002)
    return running


async def values(unit):
    return values_of((await unit.call("get")).readings)


async def test_ready_04_after_a_peel_is_a_failure(unit):
    unit.simulator.inject("fail", codes=[4])
    record = await unit.act("invoke", action="peel")
    assert (record.status, record.error.code) == ("failed", "device_fault")
    assert "seal is still on" in record.error.message
    assert peels(unit) == ["*xpeel:41"]


@pytest.mark.parametrize("variant", [{}, {"newest_first": True}])
async def test_the_slots_are_a_set(unit, variant):
    unit.simulator.change(**variant)
    unit.simulator.inject("fail", codes=[10, 77, 2])
    record = await unit.act("invoke", action="peel")
    assert list(record.result["device_codes"]) == ["02", "10", "77"]


async def test_an_error_line_fails_the_peel_and_its_ready_answers_nothing_else(unit):
    unit.simulator.change(error_lines=True)
    unit.simulator.inject("fail", codes=[7])
    assert list((await unit.act("invoke", action="peel")).result["device_codes"]) == ["07"]
    assert (await unit.act("invoke", action="seal_check")).result == {"sealed": True}


async def test_a_repeated_request_peels_once(unit):
    first, second = [await unit.call("invoke", action="peel", action_id="once") for _ in range(2)]
    assert (first.status, first.replayed, second.replayed) == ("succeeded", False, True)
    assert peels(unit) == ["*xpeel:41"]


async def test_an_ack_is_not_completion_and_reads_stay_off_the_wire(unit):
    running = await begin(unit)
    during = await values(unit)
    assert (during["busy"], during["supply_peels"], during["last_codes"]) == (True, 500, None)
    assert unit.simulator.received[-1] == "*xpeel:41"
    assert not running.done()
    unit.simulator.change(held=False)
    assert (await running).status == "succeeded"
    assert (await values(unit))["busy"] is False


async def test_the_ready_of_a_power_up_does_not_complete_a_peel(unit):
    running = await begin(unit)
    unit.simulator.change(held=False)
    unit.simulator.inject("power_cycle")
    record = await running
    assert record.status == "unknown"
    assert "restarted" in record.error.message
    assert (peels(unit), unit.simulator.peels) == (["*xpeel:41"], 0)


async def test_the_ready_of_the_front_panel_does_not_complete_a_peel(unit):
    running = await begin(unit)
    for line in ("*manual", "*xpeel", "*ready:00,00,00"):
        unit.simulator.inject("say", text=line)
    assert (await running).status == "unknown"


@pytest.mark.parametrize(
    "fault", [{"name": "drop_reply"}, {"name": "garble_reply", "text": "*ready:00,00,00"}]
)
async def test_a_peel_without_an_ack_is_unknown(unit, fault):
    options = {key: value for key, value in fault.items() if key != "name"}
    unit.simulator.inject(fault["name"], to="*xpeel", **options)
    assert (await unit.act("invoke", action="peel")).status == "unknown"
    assert peels(unit) == ["*xpeel:41"]


async def test_an_emergency_stop_in_a_peel_by_hand_raises_the_alarm(unit):
    unit.simulator.inject("fail", codes=[52])
    unit.simulator.inject("front_panel")
    assert (await unit.call("wait", until="last_codes == '52'")).met
    assert (await unit.call("get")).state == "FAILED"


async def test_the_setup_menu_keeps_commands_off_the_wire(unit):
    unit.simulator.inject("setup_menu")
    await unit.call("wait", until="panel_in_use")
    assert (await unit.act("invoke", action="peel")).status == "refused"
    assert peels(unit) == []


async def test_a_unit_that_says_it_is_running_is_not_asked_to_peel(unit):
    unit.simulator.change(moving=True, when_busy="error")
    assert (await unit.act("invoke", action="peel")).error.code == "device_busy"
    assert peels(unit) == []


async def test_a_stop_is_not_confirmed_and_keeps_further_commands_back(unit):
    running = await begin(unit, "calibrate_sensor")
    assert (await unit.call("stop")).confirmed is False
    unit.simulator.change(held=False)
    assert (await running).status == "cancelled"
    assert [line for line in unit.simulator.received if "higher" in line] == []


async def test_describe_says_that_it_has_no_remote_stop(unit):
    assert "no remote stop" in str(await unit.call("describe"))
    assert catalog.load_type("XPeel").remote_stop is False


@pytest.mark.parametrize(
    ("variant", "mode"),
    [({"sealstat_is_live": True}, "higher"), ({"above_is_never_sealed": True}, "higher")],
)
async def test_calibration_tells_a_seal_from_none_whichever_source_is_right(unit, variant, mode):
    unit.simulator.change(threshold=5, **variant)
    assert (await unit.act("invoke", action="calibrate_sensor", args={"mode": mode})).status == "succeeded"
    for sealed in (True, False):
        unit.simulator.change(sealed=sealed)
        assert (await unit.act("invoke", action="seal_check")).result == {"sealed": sealed}


async def test_nothing_is_peeled_by_the_threshold_that_a_failed_calibration_left(unit):
    failed = await unit.act("invoke", action="calibrate_sensor", args={"margin": 400, "mode": "lower"})
    assert failed.status == "failed"
    await unit.call("reset")
    assert (await unit.act("invoke", action="peel")).error.code == "precondition_failed"
    assert peels(unit) == []
    assert (await unit.act("set", name="seal_threshold", value=450)).status == "succeeded"
    assert (await unit.act("invoke", action="peel")).status == "succeeded"


async def test_a_trial_threshold_is_remembered_over_a_restart(tmp_path):
    peeler = own_simulator("XPeel")
    async with serving(tmp_path, "XPeel", peeler) as bench:
        failed = await bench.operator.invoke(UNIT, "calibrate_sensor", {"margin": 400, "mode": "lower"})
        assert failed["status"] == "failed"
        await bench.restart()
        assert code(await bench.agent.invoke(UNIT, "peel")) == ("refused", "precondition_failed")
        assert code(await bench.agent.invoke(f"{UNIT}@sim", "peel")) == "succeeded"
    assert not [line for line in peeler.received if line.startswith("*xpeel")]


async def test_calibration_without_a_plate_leaves_the_threshold_alone(unit):
    unit.simulator.change(plate=False)
    assert (await unit.act("invoke", action="calibrate_sensor")).status == "failed"
    assert unit.simulator.threshold == 450
