"""The check carries state from step to step, and agrees with the pipeline."""

import asyncio
import json
import threading

import pytest

from hardware_mcp import catalog
from hardware_mcp.plans import check as checking
from tests.support.bench import code
from tests.support.planning import (
    DEVICES,
    found,
    invoke,
    make_planning_lab,
    plan,
    planning_bench,
    pour,
    setting,
)

pytestmark = pytest.mark.anyio
SPIN = invoke("spinner", "spin", speed_rpm=1000, duration_s=60)
PAUSE = {"step": "wait", "duration_s": 1}


def pipette(volume_ul, well="A1", source_well="A3"):
    ends = {"source": "STOCK", "source_well": source_well, "destination": "STOCK", "destination_well": well}
    return invoke("pipettor", "transfer", **ends, volume_ul=volume_ul)


async def test_opening_the_lid_and_then_spinning_does_not_pass(check):
    assert (await check(SPIN))["valid"]
    assert found(await check(invoke("spinner", "open_lid"), SPIN)) == [(2, "precondition_failed")]
    assert (await check(invoke("spinner", "open_lid"), invoke("spinner", "close_lid"), SPIN))["valid"]


async def test_the_check_and_the_pipeline_give_the_same_verdicts(tmp_path):
    steps = [
        pipette(300, "A7"),
        pipette(301, "A7"),  # More than the tip holds.
        pipette(1, "A7"),  # Less than the pipette gives.
        pipette(200, "A8", "A7"),
        pipette(200, "A8", "A7"),  # Only 100 uL are left.
        pipette(100, "Z1"),
    ]
    async with planning_bench(tmp_path) as bench:
        report = await bench.agent("check_plan", plan=plan(*steps))
        assert (await bench.agent("history"))["actions"] == []
        records = [await bench.agent.invoke("pipettor", "transfer", each["args"]) for each in steps]
    refused = [
        (n, each["error"]["code"]) for n, each in enumerate(records, 1) if each["status"] != "succeeded"
    ]
    assert found(report) == refused
    assert [number for number, _ in refused] == [2, 3, 5, 6]
    assert report["errors"][0]["message"] == records[1]["error"]["message"]


async def test_too_few_tips_and_too_little_stock_are_found(check):
    report = await check(*(pipette(2, "A7") for _ in range(97)))
    assert found(report) == [(97, "precondition_failed")]
    assert "tip" in report["errors"][0]["message"]
    report = await check({"step": "prepare_vials", "solvents": "water", "volume_ul": "3 mL"}, replicates=4)
    assert ["too little water" in each["message"] for each in report["errors"]] == [True]
    dose = {"step": "add_compound", "compound": "water", "mass_mg": 400}
    assert found(await check(dose, samples=[{}], replicates=3)) == [(1, "precondition_failed")]


async def test_a_slot_that_no_arm_reaches_is_found(check):
    report = await check(
        {"step": "read_plate", "labware": "FAR", "wavelength_nm": 450},
        invoke("arm", "home"),
        invoke("arm", "transfer", source="P2", destination="hplc/tray"),
        invoke("arm", "transfer", source="P2", destination="reader/tray"),
    )
    assert [each["step"] for each in report["errors"]] == [1, 3, 4]
    assert "hotel/6" in report["errors"][0]["message"]
    assert "tray_out" in report["errors"][2]["message"]


async def test_a_wait_promises_its_condition_and_no_more(check):
    def waited(above):
        wait = {"step": "wait", "device": "heater", "until": f"temperature_c > {above}"}
        return check(setting("heater", "setpoint_c", 80), wait, invoke("heater", "anneal"))

    assert found(await waited(40)) == [(3, "precondition_failed")]
    report = await waited(60)
    assert (report["valid"], report["warnings"]) == (True, [])
    assert report["steps"][1]["timeout_s"] == 600
    assert report["steps"][1]["maintain"] == "setpoint_c >= 79.5 && setpoint_c <= 80.5"


async def test_a_change_of_temperature_with_no_time_to_settle_is_a_warning(check):
    report = await check(setting("heater", "setpoint_c", 40), SPIN)
    assert (report["valid"], found(report, "warnings")) == (True, [(1, "no_settling")])
    assert (await check(setting("heater", "setpoint_c", 40), PAUSE, SPIN))["warnings"] == []


async def test_approvals_are_listed_but_not_on_twins(check):
    report = await check(PAUSE, setting("heater", "setpoint_c", 120))
    assert [(each["step"], "soft limit" in each["why"][0]) for each in report["approvals"]] == [(2, True)]
    report = await check(setting("HEATER@sim", "setpoint_c", 120))
    assert (report["approvals"], report["steps"][0]["device"]) == ([], "heater@sim")
    assert found(await check(setting("heater@sim", "setpoint_c", 30), SPIN)) == [(2, "invalid_argument")]


async def test_the_callers_grants_and_way_in_are_judged(bench):
    steps = plan(invoke("spinner", "service"), invoke("scope", "acquire_image"), SPIN)
    assert found(await bench.agent("check_plan", plan=steps)) == [(1, "not_permitted")]
    over_mcp = await bench.caller("agent-b", via="mcp")("check_plan", plan=steps)
    assert found(over_mcp) == [(1, "not_permitted"), (2, "not_permitted")]
    assert len((await bench.caller("agent-b", read_only=True)("check_plan", plan=steps))["errors"]) == 3


async def test_it_starts_from_the_lab_as_it_is_and_avoids_a_stopped_device(tmp_path):
    async with planning_bench(tmp_path, devices=DEVICES | {"heater2": "heater"}) as bench:
        await bench.agent.invoke("spinner", "open_lid")
        await bench.agent("stop", device="heater")
        heat = {"step": "heat_equilibrate", "temperature_c": 30}
        report = await bench.agent("check_plan", plan=plan(SPIN, setting("heater", "speed_rpm", 100), heat))
    assert found(report) == [(1, "precondition_failed"), (2, "stopped")]
    assert {each["device"] for each in report["steps"][2:]} == {"heater2"}


async def test_a_missing_class_is_found_even_if_no_vials_could_be_prepared(tmp_path):
    devices = {name: kind for name, kind in DEVICES.items() if kind != "solid_doser" and name != "arm"}
    steps = plan({"step": "prepare_vials", "solvents": "water", "replicates": 25}, {"step": "add_compound"})
    async with planning_bench(tmp_path, devices=devices) as bench:
        report = await bench.agent("check_plan", plan=steps)
    assert found(report) == [(1, "precondition_failed"), (2, "not_found")]


async def test_a_tool_result_is_one_page(bench):
    steps = plan(*[setting("heater", "speed_rpm", 9999)] * 90)
    agent = bench.caller("agent-b", via="mcp")
    first, last = await agent("check_plan", plan=steps), await agent("check_plan", plan=steps, page=3)
    assert (first["error_count"], first["step_count"], first["next_page"]) == (90, 90, 2)
    assert len(json.dumps(first)) < 25_000
    assert (last["errors"][-1]["step"], last["next_page"]) == (90, None)


async def test_a_stop_is_answered_while_a_plan_is_being_compiled(tmp_path, monkeypatch):
    begun, stopped, compile_plan = threading.Event(), threading.Event(), checking.compile_plan

    def slowly(*args):
        begun.set()
        assert stopped.wait(60)
        compile_plan(*args)

    monkeypatch.setattr(checking, "compile_plan", slowly)
    async with planning_bench(tmp_path) as bench:
        report = asyncio.create_task(bench.agent("check_plan", plan=plan(SPIN)))
        assert await asyncio.to_thread(begun.wait, 60)
        assert (await bench.agent("stop", device="heater"))["confirmed"]
        stopped.set()
        assert (await report)["valid"]
        assert code(await bench.agent.set("heater", "speed_rpm", 100)) == ("refused", "stopped")


RULES = [
    {
        "name": "cool methanol",
        "require": "sample.solvent != 'methanol' || step.temperature_c <= 35",
        "hint": "Use the fume hood.",
    },
    {"name": "gentle spins", "require": "args.speed_rpm < 500", "severity": "warning"},
]


async def test_a_labs_own_rules_judge_operations_and_plain_steps(tmp_path):
    def heated(source_well, *steps):
        place = {"step": "move_plate", "to": "heater"}
        return bench.agent("check_plan", plan=plan(pour(source_well, "P2", "A1", 100), place, *steps))

    heat = {"step": "heat_equilibrate", "temperature_c": 40}
    async with planning_bench(tmp_path, rules=RULES) as bench:
        report = await heated("A1", heat, SPIN)
        assert (found(report), found(report, "warnings")) == ([(3, "lab_rule")], [(4, "lab_rule")])
        assert report["errors"][0]["hint"] == "Use the fume hood."
        assert found(await heated("A1", setting("heater", "setpoint_c", 40))) == [(3, "lab_rule")]
        assert (await heated("A3", heat))["valid"]
        assert (await heated("A1", heat | {"temperature_c": 35}))["valid"]


async def test_a_rule_is_judged_at_each_step_on_what_the_plate_then_holds(tmp_path):
    place, warm = {"step": "move_plate", "to": "heater"}, setting("heater", "setpoint_c", 40)
    water, methanol = pour("A3", "P2", "A1", 100), pour("A1", "P2", "H12", 100)
    steps = plan(water, place, warm, methanol, place, warm, setting("heater", "setpoint_c", 30), warm)
    async with planning_bench(tmp_path, rules=RULES) as bench:
        assert found(await bench.agent("check_plan", plan=steps)) == [(6, "lab_rule"), (8, "lab_rule")]


async def test_a_rule_sees_that_a_plate_has_been_peeled(tmp_path):
    rules = [{"name": "no splashes", "require": "sample.sealed || step.speed_rpm < 200"}]
    place = {"step": "move_plate", "labware": "P1", "to": "heater"}
    shake = setting("heater", "speed_rpm", 300)
    async with planning_bench(tmp_path, rules=rules) as bench:
        await bench.operator("inventory_set", barcode="P1", wells=[{"well": "A1", "volume_ul": 50}])
        report = await bench.agent("check_plan", plan=plan(place, shake, {"step": "peel"}, place, shake))
    assert found(report) == [(5, "lab_rule")]


def test_a_misspelt_rule_fails_the_labs_check(tmp_path):
    make_planning_lab(tmp_path, rules=[{"name": "typo", "require": "step.temprature_c < 50"}])
    [mistake] = catalog.check(tmp_path)
    assert (mistake.file, mistake.code) == ("lab.yaml", "invalid_condition")
    assert "step.temperature_c" in mistake.message
