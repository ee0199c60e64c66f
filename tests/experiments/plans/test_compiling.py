"""What operations compile to."""

import json
from importlib.resources import files

import pytest

from hardware_mcp.model.shipped_labware import shipped_kinds
from hardware_mcp.plans import check as checking
from hardware_mcp.plans.compiled import CompiledPlan
from hardware_mcp.sim.labware import Labware
from tests.support.planning import DEVICES, found, invoke, plan, planning_bench, pour, setting

pytestmark = pytest.mark.anyio
SCREEN = (files("hardware_mcp.demo") / "plans" / "solubility.yaml").read_text(encoding="utf-8")
PREPARE = {"step": "prepare_vials", "solvents": ["water"], "volume_ul": 300}
HEAT = {"step": "heat_equilibrate", "duration_s": 60}
SAMPLE, INJECT = {"step": "sample"}, {"step": "inject"}


async def compiled(bench, source, **options):
    report = await checking.check(bench.kernel, bench.agent.identify(), source, **options)
    assert report.plan, report.errors
    return report.plan


async def carry_out(bench, steps):
    for step in steps:
        if step.kind == "set":
            record = await bench.agent.set(step.device, step.name, step.args["value"])
        elif step.kind == "invoke":
            record = await bench.agent.invoke(step.device, step.name, step.args)
        else:
            continue
        assert record["status"] == "succeeded", (step, record)


def actions(report):
    return [f"{each['device']} {each['name']}" for each in report["steps"] if "name" in each]


async def test_the_solubility_screen_compiles_to_steps_that_the_pipeline_accepts(tmp_path):
    async with planning_bench(tmp_path) as bench:
        report = await bench.agent("check_plan", plan=SCREEN)
        screen = await compiled(bench, SCREEN)
        assert not (await bench.agent("check_plan", plan=SCREEN.replace("sealed: true", "sealed: false")))[
            "valid"
        ]
        await carry_out(bench, screen.steps)
        wells = (await bench.agent("inventory", labware="SEALED"))["wells"]
        assert await bench.agent.get("heater", "heater_on") is False
    assert [each["volume_ul"] for each in wells] == [2000 - 8 * 50] * 4
    assert report["consumption"] == {
        "liquids_ul": {"methanol": 4000, "丙酮": 4000},
        "solids_mg": {"isatoic anhydride": 600},
        "tips": 28,
        "wells": 36,
    }
    assert report["duration_s"] > 8 * 20 * 60
    injected = [
        (each.sample, each.condition["temperature_c"]) for each in screen.steps if each.name == "inject"
    ]
    vials = ["methanol-1", "methanol-2", "acetone-1", "acetone-2"]
    assert injected == [(vial, degrees) for degrees in range(25, 61, 5) for vial in vials]
    assert len({each.portion for each in screen.steps if each.name == "inject"}) == 32
    assert screen.leases == dict.fromkeys(["pipettor", "doser", "heater", "sampler", "hplc"], "run") | {
        "arm": "step"
    }
    stored = CompiledPlan.model_validate(json.loads(json.dumps(screen.to_json())))
    assert (stored, stored.digest()) == (screen, screen.digest())


async def test_a_plate_is_peeled_only_when_it_must_be_open(tmp_path):
    steps = plan(
        {"step": "shake", "labware": "P1", "speed_rpm": 300, "duration_s": 5},
        {"step": "image"},
        pour("A3", "P1", "a01", 50),
        {"step": "read_plate", "wavelength_nm": 450},
        {"step": "read_plate", "labware": "P2", "wavelength_nm": "0.45 um"},
    )
    async with planning_bench(tmp_path) as bench:
        report = await bench.agent("check_plan", plan=steps)
        await carry_out(bench, (await compiled(bench, steps)).steps)
        assert (await bench.agent("inventory", labware="P1"))["slot"] == "hotel/3"
    assert [each for each in actions(report) if not each.startswith("heater")] == [
        *("arm home", "arm transfer"),
        *("arm transfer", "scope acquire_image"),
        *("arm transfer", "peeler peel", "arm transfer", "pipettor transfer"),
        *("reader open_tray", "arm transfer", "reader read_absorbance"),
        *("arm transfer", "arm transfer", "reader read_absorbance"),
    ]
    assert report["consumption"]["consumables"] == {"peeler/tape": 1}


async def test_what_is_in_the_way_goes_home_or_else_to_the_first_free_slot(check):
    def move(labware, to):
        return {"step": "move_plate", "labware": labware, "to": to}

    def destinations(report):
        return [each["args"]["destination"] for each in report["steps"] if each.get("name") == "transfer"]

    start = move("OPEN", "doser"), move("P2", "heater")
    home = await check(*start, move("P1", "heater"))
    assert destinations(home) == ["doser/pan", "heater/top", "hotel/4", "heater/top"]
    taken = await check(*start, move("SEALED", "hotel/4"), move("P1", "heater"))
    assert destinations(taken)[2:] == ["hotel/4", "hotel/1", "heater/top"]


async def test_the_hold_starts_once_the_sample_has_followed_the_probe(bench):
    async def heating(volume_ul, target_c):
        steps = plan(PREPARE | {"volume_ul": volume_ul}, HEAT | {"temperature_c": target_c})
        return [each for each in (await compiled(bench, steps)).steps if each.kind in ("wait", "hold")]

    probe, follow, hold = await heating(3000, 80)
    assert [each.state for each in (probe, follow, hold)] == ["probe at temperature", "sample ready", None]
    assert (hold.duration_s, hold.key.target, hold.key.tolerance) == (60, 80, 1)
    assert probe.timeout_s > probe.duration_s
    assert (await heating(300, 80))[1].duration_s < follow.duration_s
    assert (await heating(3000, 30))[1].duration_s < follow.duration_s

    def sample_after(seconds):
        """In the simulated world, on a block at the cold edge of what the probe may read."""
        rack = Labware("R", shipped_kinds()["vial_rack"])
        rack.well("A1").liquids_ul["water"] = 3000
        rack.follow(79.5, seconds)
        return rack.well("A1").temperature_c

    assert hold.key.within(sample_after(follow.duration_s))
    assert not hold.key.within(sample_after(follow.duration_s * 0.8))


async def test_no_allowance_is_a_warning_and_an_unreachable_tolerance_an_error(check):
    report = await check(PREPARE, HEAT | {"temperature_c": 50, "allowance_s": 0}, SAMPLE, INJECT)
    assert found(report, "warnings") == [(2, "no_settling")]
    report = await check(PREPARE, HEAT | {"temperature_c": 50.4, "tolerance_c": 0.2})
    assert found(report) == [(2, "invalid_argument")]


async def test_each_sample_is_taken_at_its_own_temperatures(bench):
    samples = [{"name": "a", "temperatures": [40, 30]}, {"name": "b", "temperatures": ["35 degC"]}]
    screen = await compiled(bench, plan(PREPARE, HEAT | {"temperature_c": 90}, SAMPLE, samples=samples))
    assert [each.args["value"] for each in screen.steps if each.name == "setpoint_c"] == [30, 35, 40]
    taken = [(each.sample, each.key.target) for each in screen.steps if each.name == "sample"]
    assert taken == [("a-1", 30), ("b-1", 35), ("a-1", 40)]


async def test_an_unused_solvent_and_an_unmeasured_sample_are_warnings(check):
    report = await check(PREPARE | {"solvents": ["water", "ethanol"]}, samples=[{"solvent": "水"}])
    assert (report["valid"], found(report, "warnings")) == (
        True,
        [(1, "unused_solvent"), (1, "not_measured")],
    )


async def test_steps_run_in_order_unless_told_otherwise_or_they_share_a_device(check):
    stir = setting("heater", "speed_rpm", 100)
    report = await check(
        stir,
        {"step": "wait", "duration_s": 100, "id": "long"},
        {"step": "wait", "duration_s": 70, "after": []},
        stir | {"after": []},
        {"step": "wait", "duration_s": 5, "after": ["long", 3]},
    )
    assert [each.get("after") for each in report["steps"]] == [None, [1], None, [1], [2, 3]]
    assert report["duration_s"] == 105


async def test_conditions_and_delays_refer_to_the_same_vials_earlier_step(bench):
    dose = {"step": "add_compound", "id": "dose", "compound": "urea", "mass_mg": 20}
    guarded = SAMPLE | {"require": "dose.mass_mg > 19", "on_failure": "skip_sample"}
    steps = (
        await compiled(bench, plan(PREPARE, dose, guarded, INJECT | {"max_delay_s": "5 min"}, replicates=2))
    ).steps
    number = {(each.name, each.sample): each.number for each in steps}
    by_number = {each.number: each for each in steps}
    for vial in ("water-1", "water-2"):
        step, dosed = by_number[number["sample", vial]], number["dose", vial]
        assert step.on_failure == "skip_sample"
        assert step.require.reads == {"dose.mass_mg": dosed}
        assert [step.require.is_met({"dose.mass_mg": mg}) for mg in (19.5, 18, None)] == [True, False, False]
        assert by_number[number["inject", vial]].delay.after == step.number
    assert (by_number[dosed].key.target, by_number[dosed].key.tolerance) == (20, 1)
    moves = [each for each in steps if each.device == "arm"]
    assert {(each.sample, each.require, each.on_failure) for each in moves} == {(None, None, "ask")}
    assert {tuple(each.retry_on) for each in steps if each.device == "pipettor"} == {("clogged_tip",)}


@pytest.mark.parametrize(
    "condition", ["later.x > 1", "nobody.x > 1", "mass > 1", "first.x >", "first.x", "first.temprature_c > 1"]
)
async def test_a_condition_that_cannot_be_judged_is_an_error(check, condition):
    look = {"step": "wait", "device": "heater"}
    report = await check(look | {"id": "first"}, look | {"require": condition}, look | {"id": "later"})
    assert [each["step"] for each in report["errors"]] == [2]


async def test_alternatives_are_devices_on_which_the_same_request_passes(tmp_path):
    devices = DEVICES | {"spinner2": "centrifuge", "spinner3": "centrifuge"}
    async with planning_bench(tmp_path, devices=devices) as bench:
        await bench.agent.invoke("spinner2", "open_lid")
        spin = invoke("spinner", "spin", speed_rpm=500, duration_s=5)
        [step] = (await compiled(bench, plan(spin, on_failure="other_device"))).steps
    assert (step.on_failure, step.alternatives) == ("other_device", ["spinner3"])


async def test_replacing_steps_goes_on_with_the_earlier_vials(tmp_path):
    async with planning_bench(tmp_path) as bench:
        first = await compiled(bench, plan(PREPARE, HEAT | {"temperature_c": 40}, SAMPLE, INJECT))
        done = first.steps[: next(each.number for each in first.steps if each.name == "sample")]
        await carry_out(bench, done)
        rest = await compiled(bench, plan(INJECT, SAMPLE), earlier=first, done=[each.number for each in done])
        await carry_out(bench, rest.steps)
    injecting, sampling = rest.steps
    assert (injecting.number, injecting.portion) == (len(first.steps) + 1, done[-1].portion)
    assert (sampling.portion.well, sampling.key.target, rest.samples) == ("B1", 40, first.samples)


@pytest.mark.parametrize(
    ("sources", "targets", "pairs"),
    [
        ("A1", "A1:B2", ["A1>A1", "A1>B1", "A1>A2", "A1>B2"]),
        ("a01, A3", ["C1", "c2"], ["A1>C1", "A3>C2"]),
        (["A1", "A3"], "H12", ["A1>H12", "A3>H12"]),
    ],
)
async def test_a_transfer_takes_wells_as_the_pipettor_does(check, sources, targets, pairs):
    report = await check(pour(sources, "P2", targets, 20))
    poured = [each["args"] for each in report["steps"] if each["device"] == "pipettor"]
    assert [f"{each['source_well']}>{each['destination_well']}" for each in poured] == pairs
    assert report["valid"]


async def test_wells_that_do_not_pair_up_are_an_error(check):
    assert found(await check(pour(["A1", "A3"], "P2", "A1:C1", 20))) == [(1, "invalid_argument")]


async def test_a_slot_stands_for_what_is_in_it_by_then(check):
    report = await check(*[{"step": "image", "labware": "Hotel/4"}] * 2)
    assert [each["args"]["source"] for each in report["steps"] if each["name"] == "transfer"] == ["P2"]
    assert found(report) == [(2, "precondition_failed")]


async def test_counts_and_flags_may_be_clear_text(bench, check):
    screen = await compiled(bench, plan(PREPARE | {"sealed": "yes"}, replicates="2"))
    assert [each.place.labware for each in screen.samples] == ["SEALED"] * 2
    assert found(await check(PREPARE, replicates="2.5")) == [(1, "invalid_argument")]


async def test_a_missing_solvent_is_one_error_that_suggests_no_other_chemical(check):
    report = await check(PREPARE | {"solvents": ["ethanol"]}, SAMPLE | {"volume_ul": 900}, INJECT)
    assert found(report) == [(1, "precondition_failed"), (2, "limit_exceeded")]
    assert report["errors"][0]["hint"].startswith("It has 1 m hcl, acetone, methanol")


async def test_a_heater_is_not_expected_to_cool(check):
    for target_c, warnings in ((4, [(1, "cannot_cool")]), (20, [])):
        report = await check(HEAT | {"labware": "P2", "temperature_c": target_c})
        assert found(report, "warnings") == warnings
