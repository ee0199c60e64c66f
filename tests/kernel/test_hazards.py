"""Single calls and bookings meet the hazards and rules that a plan meets. The simulated world judges."""

import shutil
from importlib.resources import files

import pytest

from tests.support.bench import code
from tests.support.chemistry import HOTPLATE, Chemistry, make_chemistry, open_chemistry
from tests.support.labs import edit
from tests.support.planning import invoke, plan, setting

pytestmark = pytest.mark.anyio

ARM, PIPETTOR, TOP = "arm-01", "pipettor-01", f"{HOTPLATE}/top"
ACETONE, WATER, BLEACH, ACID, ETHER = "A1", "A2", "A3", "A4", "A5"
LIQUIDS = ("acetone", "water", "bleach", "hydrochloric acid", "乙醚")
RULES = [
    {"name": "cool methanol", "require": 'sample.solvent != "MeOH" || step.temperature_c <= 30'},
    {"name": "small", "require": 'step.operation != "transfer" || step.volume_ul <= 500'},
    {"name": "gentle", "require": "step.speed_rpm <= 400", "severity": "warning"},
]


def rack(slot, substance=None):
    wells = [{"well": "A1", "substance": substance, "volume_ul": 1000}] if substance else []
    return {"barcode": "RACK", "kind": "vial_rack", "slot": slot, "wells": wells}


DECK = [
    {"barcode": "TIPS", "kind": "tips_1000", "slot": f"{PIPETTOR}/deck6"},
    {
        "barcode": "STOCK",
        "kind": "reservoir_12",
        "slot": f"{PIPETTOR}/deck5",
        "wells": [
            {"well": f"A{n}", "substance": each, "volume_ul": 9000} for n, each in enumerate(LIQUIDS, 1)
        ],
    },
]


def pouring(source_well, volume_ul=100):
    ends = {"source": "STOCK", "source_well": source_well, "destination": "RACK", "destination_well": "A1"}
    return ends | {"volume_ul": volume_ul}


@pytest.fixture(scope="module")
async def served(tmp_path_factory):
    """Its hotplate's type says that it is an incubator."""
    root = make_chemistry(tmp_path_factory.mktemp("lab"), units=(ARM, PIPETTOR, HOTPLATE), rules=RULES)
    own = shutil.copytree(files("hardware_mcp.types") / "IkaHotplate", root / "HardwareType" / "IkaHotplate")
    edit(own / "type.md", "class: heater", "class: incubator")
    async with Chemistry(root) as bench:
        await bench.must(ARM, "home")
        await bench.must(PIPETTOR, "initialise")
        yield bench


@pytest.fixture
async def bench(served):
    yield served
    for name, value in (("heater_on", False), ("setpoint_c", 20)):
        assert code(await served.agent.set(HOTPLATE, name, value)) == "succeeded"


async def heat(bench, target_c):
    assert code(await bench.agent.set(HOTPLATE, "setpoint_c", target_c)) == "succeeded"
    return await bench.agent.set(HOTPLATE, "heater_on", True)


def in_the_rack(bench):
    return bench.world["labware"]["RACK"]["wells"].get("A1", {}).get("liquids_ul", {})


def said(error):
    return error["code"], error["message"]


async def test_bleach_is_not_poured_onto_acid(bench):
    await bench.stock([*DECK, rack(f"{PIPETTOR}/deck1", "hydrochloric acid")])
    report = await bench.agent("check_plan", plan=plan(invoke(PIPETTOR, "transfer", **pouring(BLEACH))))
    for dry_run in (True, False):
        record = await bench.agent.invoke(PIPETTOR, "transfer", pouring(BLEACH), dry_run=dry_run)
        assert (record["status"], said(record["error"])) == ("refused", said(report["errors"][0]))
    assert "chlorine" in record["error"]["message"]
    await bench.must(PIPETTOR, "transfer", **pouring(WATER))
    assert in_the_rack(bench) == {"hydrochloric acid": 1000, "water": 100}


async def test_open_acetone_is_not_heated_whatever_the_class_is_called(bench):
    await bench.stock([rack(TOP, "acetone")])
    steps = setting(HOTPLATE, "setpoint_c", 90), setting(HOTPLATE, "heater_on", True)
    await bench.agent.set(HOTPLATE, "heater_on", False)
    (error,) = (await bench.agent("check_plan", plan=plan(*steps)))["errors"]
    assert said((await heat(bench, 90))["error"]) == said(error)
    assert "boils at 56" in error["message"]
    assert not bench.simulator(HOTPLATE).state["heating"]
    assert (await heat(bench, 48))["warnings"][0]["code"] == "near_boiling"
    assert code(await bench.agent.set(HOTPLATE, "setpoint_c", 100)) == ("refused", "limit_exceeded")
    assert bench.simulator(HOTPLATE).state["setpoint_c"] == 48


async def test_a_single_call_says_which_liquid_it_could_not_judge(bench):
    await bench.stock([rack(TOP, "solvent 7")])
    (warning,) = (await heat(bench, 90))["warnings"]
    assert warning["code"] == "unknown_chemical"
    assert "solvent 7" in warning["message"]


@pytest.mark.parametrize(("substance", "cause"), [("acetone", "limit_exceeded"), ("methanol", "lab_rule")])
async def test_the_liquid_does_not_come_to_the_heat_by_arm_or_by_hand(bench, substance, cause):
    await bench.stock([rack("racks/1", substance)])
    assert code(await heat(bench, 55)) == "succeeded"
    assert code(await bench.do(ARM, "transfer", source="RACK", destination=TOP)) == ("refused", cause)
    assert code(await bench.operator("inventory_move", barcode="RACK", slot=TOP)) == ("refused", cause)
    assert bench.world["labware"]["RACK"]["slot"] == "racks/1"
    await bench.edit("inventory_remove", barcode="RACK")
    assert code(await bench.operator("inventory_add", **rack(TOP, substance))) == ("refused", cause)
    await bench.edit("inventory_add", **rack(TOP))
    filled = await bench.operator("inventory_set", barcode="RACK", wells=rack(TOP, substance)["wells"])
    assert (code(filled), in_the_rack(bench)) == (("refused", cause), {})


@pytest.mark.parametrize("by_hand", [False, True])
async def test_no_acetone_goes_into_a_rack_that_has_just_left_the_heat(tmp_path, by_hand):
    async with open_chemistry(tmp_path, speed=50, units=(ARM, PIPETTOR, HOTPLATE)) as bench:
        await bench.stock([*DECK, rack(TOP)])
        await bench.must(ARM, "home")
        await bench.must(PIPETTOR, "initialise")
        assert code(await bench.agent.set(HOTPLATE, "heater_on", False)) == "succeeded"
        onto, pour = f"{PIPETTOR}/deck1", invoke(PIPETTOR, "transfer", **pouring(ACETONE))
        move = invoke(ARM, "transfer", source="RACK", destination=onto)
        for wait_s, valid in ((60, False), (1200, True)):
            bench.simulator(HOTPLATE).change(temperature_c=140.0)
            steps = move, {"step": "wait", "duration_s": wait_s}, pour
            assert (await bench.agent("check_plan", plan=plan(*steps)))["valid"] == valid
        bench.simulator(HOTPLATE).change(temperature_c=140.0)
        if by_hand:
            await bench.edit("inventory_move", barcode="RACK", slot=onto)
        else:
            await bench.must(ARM, "transfer", source="RACK", destination=onto)
        bench.clock.wall_ahead_s = -3600  # However slow the test is, no time has passed.
        await bench.restart()
        await bench.must(PIPETTOR, "initialise")
        refused = await bench.do(PIPETTOR, "transfer", **pouring(ACETONE))
        assert (code(refused), in_the_rack(bench)) == (("refused", "limit_exceeded"), {})
        assert "Let it cool" in refused["error"]["hint"]
        bench.clock.wall_ahead_s = 1200
        await bench.must(PIPETTOR, "transfer", **pouring(ACETONE))
        assert list(in_the_rack(bench)) == ["acetone"]


async def test_a_heater_that_cannot_say_whether_it_is_on_is_switched_off_first(tmp_path):
    async with open_chemistry(tmp_path, units=(HOTPLATE,)) as bench:
        assert code(await bench.agent.set(HOTPLATE, "setpoint_c", 90)) == "succeeded"
        refused = await bench.operator("inventory_add", **rack(TOP, "acetone"))
        assert "Set its heater_on to false first" in refused["error"]["hint"]
        assert code(await bench.agent.set(HOTPLATE, "heater_on", False)) == "succeeded"
        await bench.edit("inventory_add", **rack(TOP, "acetone"))


async def test_a_mixture_that_reacts_is_not_booked(bench):
    await bench.stock([])
    wells = [{"well": "A1", "substance": each, "volume_ul": 100} for each in ("漂白剂", "HCl")]
    assert code(await bench.operator("inventory_add", **rack("racks/1") | {"wells": wells}))[0] == "refused"
    assert bench.world["labware"] == {}


async def test_a_rule_about_an_operation_binds_the_call_that_does_the_same(bench):
    await bench.stock([*DECK, rack(f"{PIPETTOR}/deck1")])
    assert code(await bench.do(PIPETTOR, "transfer", **pouring(WATER, 600))) == ("refused", "lab_rule")
    assert in_the_rack(bench) == {}
    record = await bench.agent.set(HOTPLATE, "speed_rpm", 500)
    assert (record["status"], [each["code"] for each in record["warnings"]]) == ("succeeded", ["lab_rule"])
