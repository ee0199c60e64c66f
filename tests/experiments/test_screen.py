"""The solubility screen through the real check and run, judged by the simulated world."""

import pytest

from hardware_mcp.demo.chemistry import SAMPLER, STOCK
from hardware_mcp.sim.solubility import solubility_mg_per_ml
from tests.support.chemistry import HOTPLATE, SHAKER, SOLID, of, open_chemistry, screen
from tests.support.labs import edit

pytestmark = pytest.mark.anyio
# Slow enough that a sample taken too early is still cold after a stall of some real seconds.
THICK = {"form": "vial_rack", "rows": 2, "capacity_ul": 4000, "time_constant_s": 1200}
FILLED = [
    {"well": "A1", "substance": "methanol", "volume_ul": 2000},
    {"well": "A1", "substance": SOLID, "mass_mg": 150},
]


@pytest.fixture(scope="module")
async def shared(tmp_path_factory):
    async with open_chemistry(tmp_path_factory.mktemp("chemistry"), labware={"thick": THICK}) as bench:
        yield bench


@pytest.fixture
async def bench(shared):
    await shared.stock()
    yield shared
    assert shared.world["accidents"] == []


def brief(temperatures, **changes):
    """One vial of methanol, and no hold."""
    changes = {"heat_equilibrate": {"duration_s": 0}} | changes
    plan = screen(samples=[{"solvent": "methanol"}], replicates=1, temperatures=temperatures, **changes)
    return plan | {"operation_sequence": plan["operation_sequence"][:-1]}


async def test_the_screen_is_refused_in_open_vials_and_accepted_in_sealed_ones(bench):
    refused = await bench.agent("start_run", run_id="open", plan=screen(prepare_vials={"sealed": False}))
    assert (refused["status"], refused["error"]["code"]) == ("refused", "limit_exceeded")
    assert "acetone" in refused["error"]["message"]
    assert bench.world["labware"]["VIALS-OPEN"]["slot"] == "racks/2"
    report = await bench.agent("check_plan", plan=screen())
    assert report["errors"] == []
    assert report["consumption"]["consumables"] == {f"{SAMPLER}/filters": 2 * 2 * 8}


@pytest.mark.parametrize("compound", ["Isatoic Anhydride", "isatoic_anhydride", "靛红酸酐"])
async def test_another_name_of_the_compound_is_sent_as_the_doser_spells_it(bench, compound):
    calibration = {"standards_mg_ml": [1], "compound": compound}
    plan = brief([25], add_compound={"compound": compound})
    plan["operation_sequence"].append({"step": "inject", "calibration": calibration})
    report = await bench.agent("check_plan", plan=plan)
    named = [each["args"]["substance"] for each in report["steps"] if "substance" in each.get("args", ())]
    assert (report["errors"], named) == ([], [SOLID] * 3)


async def test_a_plate_goes_to_the_shaker_and_vials_to_the_hotplate(bench):
    for labware, device in (("ALIQUOTS-1", SHAKER), ("VIALS-OPEN", HOTPLATE)):
        shake = {"step": "shake", "labware": labware, "speed_rpm": 500, "duration_s": 5}
        report = await bench.agent("check_plan", plan={"experiment_id": "x", "operation_sequence": [shake]})
        assert (report["errors"], report["steps"][-1]["device"]) == ([], device)


async def test_a_plan_cannot_move_relative_to_the_tool(bench):
    args = {"frame": "tool", "x_mm": 0, "y_mm": 0, "z_mm": 5, "yaw_deg": 0}
    move = {"step": "invoke", "device": "arm-01", "action": "move_to", "args": args}
    report = await bench.agent("check_plan", plan={"experiment_id": "x", "operation_sequence": [move]})
    assert [each["code"] for each in report["errors"]] == ["invalid_argument"]


async def test_a_sample_can_depend_on_the_temperature_at_the_end_of_the_hold(bench):
    heat, gate = {"id": "heat", "duration_s": 0}, {"require": "heat.temperature_c > 24"}
    [taken] = of(await bench.run(brief([25], heat_equilibrate=heat, sample=gate)), "sample")
    assert taken["status"] == "succeeded"


async def test_the_results_of_a_run_with_no_injection_say_where_its_data_is(bench):
    home = {"step": "invoke", "device": "arm-01", "action": "home"}
    [step] = await bench.run({"experiment_id": "x", "operation_sequence": [home]})
    results = await bench.agent("results", run_id=step["action_id"].rpartition("/")[0])
    assert (results["rows"], ["`history`" in each for each in results["notes"]]) == ([], [True])


@pytest.mark.parametrize(
    ("tips", "portions"), [("small", 7), ("deck4", 7), ("pipettor-01/deck4", 7), ("TIPS-2", 2)]
)
async def test_portions_fit_the_tips_that_are_named(bench, tips, portions):
    await bench.edit("inventory_add", barcode="SMALL", kind="tips_300", slot="pipettor-01/deck4")
    report = await bench.agent("check_plan", plan=brief([25], prepare_vials={"args": {"tips": tips}}))
    assert (report["errors"], report["consumption"]["tips"]) == ([], portions)


async def test_the_ends_of_the_screen_give_saturated_samples_in_spite_of_a_clog(bench):
    """benchmarks/screen.py runs all eight temperatures."""
    bench.simulator(SAMPLER).inject("clog", after=2)
    steps = await bench.run(screen(temperatures=[25, 60]))
    samples = of(steps, "sample")
    assert [len(step["earlier_attempts"]) for step in samples] == [0, 0, 1, 0, 0, 0, 0, 0]
    assert max(bench.misses_k(steps)) <= 1
    for step, truth in zip(samples, bench.drawn, strict=True):
        expected = solubility_mg_per_ml(SOLID, step["sample"]["solvent"], step["key"]["target"])
        assert truth["mg_per_ml"][SOLID] == pytest.approx(expected, rel=0.04)
    assert len({step["result"]["chromatogram"] for step in of(steps, "inject")}) == 8
    doses = [step["key"] for step in of(steps, "dose")]
    assert all(each["within"] and each["actual"] != 150 for each in doses)
    books = await bench.agent("inventory", labware="VIALS-SEALED")
    true = bench.world["labware"]["VIALS-SEALED"]["wells"]
    assert {each["well"]: each["volume_ul"] for each in books["wells"]} == dict.fromkeys(true, 1900)
    assert [each["volume_ul"] for each in true.values()] == [1900] * 4


@pytest.mark.parametrize(("allowance", "within"), [({}, True), ({"allowance_s": 0}, False)])
async def test_a_sample_is_within_tolerance_only_after_its_allowance(bench, allowance, within):
    await bench.stock([{"barcode": "THICK", "kind": "thick", "slot": "racks/1"}, *STOCK[2:]])
    heating = {"duration_s": 0, **allowance}
    steps = await bench.run(brief([50], prepare_vials={"sealed": False}, heat_equilibrate=heating))
    assert of(steps, "sample")[0]["key"]["within"], "The probe is at temperature either way."
    assert [miss_k <= 1 for miss_k in bench.misses_k(steps)] == [within]


async def test_a_rack_is_spun_against_a_counterweight_and_never_alone(bench):
    spare = {"barcode": "SPARE", "kind": "vial_rack", "slot": "racks/3", "wells": FILLED}
    await bench.edit("inventory_add", **spare)
    spin = {"step": "centrifuge", "labware": "SPARE", "speed_rpm": 2000, "duration_s": "1 min"}
    alone = await bench.agent("check_plan", plan={"experiment_id": "spin", "operation_sequence": [spin]})
    assert ["unbalanced" in each["message"] for each in alone["errors"]] == [True]
    await bench.run({"experiment_id": "spin", "operation_sequence": [spin | {"counterweight": "VIALS-OPEN"}]})
    assert bench.simulator("centrifuge-01").state["spin_state"] == "done"


async def test_one_plan_runs_unchanged_on_two_makes_of_heater(bench):
    plan, card = brief([45]), bench.root / "HardwareInstance" / HOTPLATE / "instance.md"

    async def heated_in():
        assert max(bench.misses_k(await bench.run(plan))) <= 1
        return [each["slot"] for each in bench.drawn]

    assert await heated_in() == [f"{HOTPLATE}/top"]
    await bench.stock()
    edit(card, "location:", "status: maintenance\nlocation:")
    try:
        assert (await bench.apply())["applied"]
        assert await heated_in() == [f"{SHAKER}/nest"]
    finally:
        edit(card, "status: maintenance\n", "")
        await bench.apply()
