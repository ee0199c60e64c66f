"""Transfers and dilutions, from the written step to what the simulated robots have really done."""

import pytest

from tests.support.bench import code, eventually
from tests.support.pipetting import (
    DILUTION,
    HEAD,
    ONE,
    TWO,
    block,
    open_robots,
    said,
    samples,
    succeeds,
    transfer,
    trough,
)
from tests.support.runs import outcome

pytestmark = pytest.mark.anyio
ROWS = "ABCDEFGH"


@pytest.fixture(scope="module")
async def shared(tmp_path_factory):
    async with open_robots(tmp_path_factory.mktemp("robots")) as robots:
        yield robots


@pytest.fixture
async def robots(shared):
    yield shared
    assert shared.mismatches() == []


async def test_a_plate_is_filled_from_a_trough_with_eight_tips(robots):
    await robots.deck(TWO, R=trough(), P="plate_96", T="tips_300")
    fill = transfer("R", "P", "A1:H12", 100, new_tip="once")
    report = await robots.check(fill)
    assert (report["step_count"], report["consumption"]["tips"], report["warnings"]) == (1, 8, [])
    await succeeds(robots, fill)
    assert robots.held("P") == {key: {"buffer": 100} for key in block(ROWS, 12)}
    assert (robots.tips_used(), len(robots.sent())) == (8, 1 + 2 * 12 + 1)
    assert (await robots.agent("describe", device=TWO))["pipettes"][0]["channels"] == 8


async def test_one_draw_fills_as_many_wells_as_the_tip_holds(robots):
    await robots.deck(TWO, R=trough(), P="plate_96", S="tips_20", T="tips_300")
    await succeeds(robots, transfer("R", "P", "A1:H7", 90, multi_dispense=True))
    assert [line.split()[3] for line in robots.sent("aspirate")] == ["270.0", "270.0", "90.0"]
    assert robots.held("P") == {key: {"buffer": 90} for key in block(ROWS, 7)}


async def test_by_default_each_well_gets_a_new_tip(robots):
    await robots.deck(ONE, S=samples(["A1", "B1"]), P="plate_96", T="tips_300")
    await succeeds(robots, transfer("S", "P", "A1:B2", 50, source_well="A1:B1", replicates=2))
    assert robots.held("P") == {"A1": {"A1": 50}, "A2": {"A1": 50}, "B1": {"B1": 50}, "B2": {"B1": 50}}
    assert robots.tips_used() == 4


@pytest.mark.parametrize(
    ("device", "volume_ul", "small", "large"),
    [(ONE, 2, 1, 0), (ONE, 200, 0, 1), (ONE, 700, 0, 3), (TWO, 2, 1, 0), (TWO, 200, 0, 1)],
)
@pytest.mark.parametrize("racks", [("S", "T"), ("T", "S")])
async def test_the_tip_suits_the_volume(robots, racks, device, volume_ul, small, large):
    tips = {barcode: {"S": "tips_20", "T": "tips_300"}[barcode] for barcode in racks}
    await robots.deck(device, R=trough(), P="plate_96_deep", **tips)
    await succeeds(robots, transfer("R", "P", "A1", volume_ul))
    assert (robots.tips_used("S"), robots.tips_used("T")) == (small, large)
    assert robots.held("P") == {"A1": {"buffer": volume_ul}}


async def test_a_volume_that_no_tip_or_pipette_suits_is_refused(robots):
    await robots.deck(ONE, R=trough(), P="plate_96", T="tips_300")
    record = await robots.do(
        ONE, "transfer", source="R", destination="P", destination_well="A1", volume_ul=0.1
    )
    assert (code(record), robots.sent()) == (("refused", "precondition_failed"), [])
    assert said(await robots.check(transfer("R", "P", "A1", 0.1))) == [record["error"]["message"]]
    await robots.must(ONE, "pick_up_tip")
    assert (
        "no less than 1 uL"
        in (await robots.do(ONE, "aspirate", source="R", volume_ul=0.1))["error"]["message"]
    )
    await robots.deck(HEAD, R=trough(), P="plate_96", T="tips_300")
    assert "needs all of its channels" in said(await robots.check(transfer("R", "P", "A1:C1", 50)))[0]


async def test_partial_columns_and_wells_in_any_order_share_strokes(robots):
    wells = block("BCD", 2)
    await robots.deck(TWO, S=samples(wells), P="plate_96", T="tips_300")
    by_row = sorted(wells, reverse=True)
    await succeeds(robots, transfer("S", "P", by_row, 50, source_well=by_row))
    assert [line.split()[2] for line in robots.sent("dispense")] == ["B2,C2,D2", "B1,C1,D1"]
    assert robots.held("P") == {well: {well: 50} for well in wells}


async def test_a_move_never_overtakes_one_whose_liquid_it_would_change(robots):
    await robots.deck(TWO, P=samples(["A1"], 100), T="tips_300")
    await succeeds(robots, transfer("P", "P", "B1:E1", 50, source_well="A1:D1"))
    assert robots.held("P") == {"A1": {"A1": 50}, "E1": {"A1": 50}}


@pytest.mark.parametrize(("device", "strokes", "tips"), [(HEAD, 4, 96), (TWO, 48, 96)])
async def test_96_wells_go_to_384_in_fours(robots, device, strokes, tips):
    await robots.deck(device, S=samples(block(ROWS, 12)), P="plate_384", T="tips_300")
    keys = {"source_well": "A1:H12", "replicates": 4, "new_tip": "per_source"}
    await succeeds(robots, transfer("S", "P", "A1:P24", 20, **keys))
    held = robots.held("P")
    assert [held[well] for well in ("A1", "B2", "C1", "A3", "P24")] == [
        {source: 20} for source in ("A1", "A1", "B1", "A2", "H12")
    ]
    assert (len(held), len(robots.sent("dispense")), robots.tips_used()) == (384, strokes, tips)


async def test_a_quadrant_is_a_block_of_every_second_well(robots):
    await robots.deck(HEAD, S=samples(block(ROWS, 12)), P="plate_384", T="tips_300")
    await succeeds(robots, transfer("S", "P", "B2:P24/2", 20, source_well="A1:H12"))
    assert (robots.held("P")["D4"], len(robots.sent("dispense"))) == ({"B2": 20}, 1)


async def test_single_strokes_are_booked_for_every_channel_that_has_a_tip(robots):
    await robots.deck(HEAD, R=trough(), P="plate_96", T="tips_300", U="tubes")
    await robots.must(HEAD, "pick_up_tip")
    await robots.must(HEAD, "aspirate", source="R", volume_ul=100)
    for labware, well in (("P", "B1"), ("U", "A1")):
        record = await robots.do(HEAD, "dispense", destination=labware, well=well, volume_ul=100)
        assert "no wells for 8 channels" in record["error"]["message"]
    await robots.must(HEAD, "dispense", destination="P", well="A3", volume_ul=100)
    await robots.must(HEAD, "drop_tip")
    assert robots.held("P") == {f"{row}3": {"buffer": 100} for row in ROWS}


async def test_each_well_has_its_own_volume_and_one_tip_serves_them_all(robots):
    await robots.deck(ONE, R=trough(), P="plate_96", T="tips_300")
    await succeeds(robots, transfer("R", "P", "A1:D1", [10, "0.02 mL", 0, 40], new_tip="once"))
    assert robots.held("P") == {"A1": {"buffer": 10}, "B1": {"buffer": 20}, "D1": {"buffer": 40}}
    assert (robots.tips_used(), robots.world["tips"]) == (1, {})


async def test_it_mixes_before_and_after(robots):
    await robots.deck(ONE, S=samples(["A1"]), P="plate_96", T="tips_300")
    mixing = {"mix_before": {"volume_ul": 150, "cycles": 2}, "mix_after": {"volume_ul": 40}}
    await succeeds(robots, transfer("S", "P", "B1", 50, source_well="A1", **mixing))
    assert robots.sent("mix") == ["mix deck1 A1 150.0 2", "mix deck2 B1 40.0 3"]
    mixing["mix_after"]["volume_ul"] = 60
    report = await robots.check(transfer("S", "P", "C1", 50, source_well="A1", **mixing))
    assert said(report) == ["P:C1 holds 50 uL, less than 60 uL."]


async def test_carry_over_is_named_in_a_plan_and_in_a_single_call(robots):
    await robots.deck(ONE, R=trough(), P=samples(["A1", "B1"], 100), T="tips_300")
    report = await robots.check(transfer("R", "P", "A1:B1", 50, new_tip="once"))
    warned = [each["message"] for each in report["warnings"] if each["code"] == "carry_over"]
    assert warned == [
        "Carry-over: a tip that has been in S-A1, A1 draws from R:A1.",
        "Carry-over: a tip that has been in S-A1, A1 dispenses into P:B1.",
    ]
    for harmless in (transfer("R", "P", "A1:B1", 50), transfer("R", "P", "A2:H2", 50, new_tip="once")):
        assert "carry_over" not in str(await robots.check(harmless))
    await robots.must(ONE, "pick_up_tip")
    await robots.must(ONE, "mix", labware="P", well="A1", volume_ul=50)
    record = await robots.do(ONE, "aspirate", source="R", volume_ul=50)
    assert [each["code"] for each in record["warnings"]] == ["carry_over"]


async def test_a_shortage_gives_what_is_needed_and_what_is_there(robots):
    racks = dict.fromkeys(("T", "U", "V"), "tips_300")
    await robots.deck(ONE, R=trough(), S=samples(["A1"], 100), P="plate_384", **racks)
    draws = [transfer("S", "P", well, 40, source_well="A1") for well in ("A1:C1", "A1", "B1", "C1")]
    assert said(await robots.check(draws[0])) == ["S:A1 holds 100 uL, less than the 120 uL needed."]
    assert said(await robots.check(*draws[1:])) == [
        "S:A1 holds 100 uL, less than the 120 uL needed by this step."
    ]
    wanted = "It needs 384 tips, and the open racks of one have 288 that suit 20 uL."
    assert said(await robots.check(transfer("R", "P", "A1:P24", 20))) == [wanted]
    record = await robots.do(
        ONE, "transfer", source="R", destination="P", destination_well="A1:P24", volume_ul=20
    )
    assert (record["error"]["message"], robots.sent()) == (wanted, [])


async def test_a_dead_volume_is_kept_unless_the_liquid_is_thrown_away(robots):
    await robots.deck(ONE, U=samples(["A1"], 100, "tubes"), P=samples(["A1"], 50), W="waste", T="tips_300")
    assert (
        "with its dead volume of 20 uL"
        in said(await robots.check(transfer("U", "P", "B1", 90, source_well="A1")))[0]
    )
    report = await robots.check(transfer("P", "P", "B1", 50, source_well="A1"))
    assert (report["valid"], [each["code"] for each in report["warnings"]]) == (True, ["dead_volume"])
    await succeeds(robots, transfer("U", "W", None, 100, source_well="A1"))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"volume_ul": [10, 20]}, "2 volumes for 3 pairs"),
        ({"volume_ul": 0}, "0 for every well"),
        ({"volume_ul": [10, "3 mg", 10]}, "volume_ul"),
        ({"replicates": 2}, "2 replicates of 1 need 2 wells"),
        ({"destination_well": "A1:Z1"}, "no well 'I1'"),
        ({"multi_dispense": True, "new_tip": "always"}, "multi_dispense"),
        ({"mix_after": {"volume_ul": 5, "cycles": 50}}, "mix.cycles"),
        ({"liquid_class": "honey"}, "liquid_class"),
        ({"volume_ul": 400}, "would overfill"),
        ({"volume_ul": "900 L"}, "strokes"),
        ({"source": None}, "needs source"),
    ],
)
async def test_a_wrong_transfer_names_the_cause(robots, keys, words):
    await robots.deck(ONE, R=trough(), P="plate_96", T="tips_300")
    report = await robots.check(transfer("R", "P", "A1:C1", 10) | keys)
    assert words in said(report)[0]


@pytest.mark.parametrize(
    ("device", "keys", "series", "waste"),
    [
        (TWO, {"wells": "A1:H10", "factor": 2}, [[f"{row}{n}" for n in range(1, 11)] for row in ROWS], {}),
        (
            ONE,
            {"wells": "B2:E3", "factor": 5, "along": "columns"},
            [["B2", "C2", "D2", "E2"], ["B3", "C3", "D3", "E3"]],
            {"W": "waste"},
        ),
    ],
)
async def test_a_dilution_is_one_step(robots, device, keys, series, waste):
    dye = trough("dye", 10_000, concentration="512 uM")
    await robots.deck(device, R=trough(), D=dye, P="plate_96", T="tips_300", **waste)
    assert "carry_over" not in str(await robots.check(DILUTION | keys))
    await succeeds(robots, DILUTION | keys)
    held = robots.held("P")
    booked = {each["well"]: each for each in (await robots.agent("inventory", labware="P"))["wells"]}
    assert len(held) == sum(map(len, series))
    for wells in series:
        for step, well in enumerate(wells):
            share = keys["factor"] ** -step
            assert (sum(held[well].values()), held[well]["dye"]) == pytest.approx(
                (100, 100 * share), abs=1e-3
            )
            assert booked[well]["concentrations"]["dye"] == {
                "value": pytest.approx(512 * share),
                "unit": "uM",
            }
    assert len(robots.sent("mix")) == (len(series[0]) - 1) * (1 if device == TWO else len(series))


async def test_a_dilution_that_is_too_large_for_one_tip_carries_nothing_back(robots):
    await robots.deck(ONE, R=trough(), D=trough("dye"), P="plate_96_deep", T="tips_300")
    step = DILUTION | {"wells": "A1:A3", "factor": 2, "volume_ul": 500}
    assert "carry_over" not in str(await robots.check(step))
    await succeeds(robots, step)
    assert robots.held("P")["A3"] == {"dye": 125, "buffer": 375}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"factor": 1}, "factor"),
        ({"wells": "A2:H2"}, "at least two wells"),
        ({"wells": ["A2", "B3"]}, "must be a block"),
        ({"wells": "A1:B3"}, "P:A1 is not empty"),
        ({"volume_ul": 200}, "would overfill"),
        ({"factor": 1000}, "No pipette moves 0.1 uL"),
        ({"source": "P", "source_well": "A1:C1"}, "3 wells for 2 series"),
    ],
)
async def test_a_wrong_dilution_names_the_cause(robots, keys, words):
    await robots.deck(ONE, R=trough(), D=trough("dye"), P=samples(["A1"]), T="tips_300")
    assert words in said(await robots.check(DILUTION | {"wells": "A2:B4", "factor": 2} | keys))[0]


@pytest.mark.parametrize(
    ("fault", "after", "uncertain", "not_begun"),
    [("clog", 4, [], "CDEF"), ("jam", 4, ["R:A1"], "CDEF"), ("jam", 5, ["P:C1"], "DEF")],
)
async def test_a_failure_names_the_wells_done_uncertain_and_not_begun(
    robots, fault, after, uncertain, not_begun
):
    await robots.deck(ONE, R=trough(), P="plate_96", T="tips_300")
    robots.simulator(ONE).inject(fault, after=after)
    record = await robots.do(
        ONE, "transfer", source="R", destination="P", destination_well="A1:F1", volume_ul=50
    )
    wells = [record["result"][key] for key in ("done", "uncertain", "not_begun")]
    assert wells == [["P:A1", "P:B1"], uncertain, [f"P:{row}1" for row in not_begun]]
    assert "Done: P:A1, P:B1." in record["error"]["message"]
    assert await robots.uncertain() == ({*uncertain, f"{ONE}/tip"} if uncertain else set())


async def test_tips_that_are_loaded_meanwhile_do_not_change_what_is_booked_after_a_failure(robots):
    await robots.deck(ONE, R=trough(), P="plate_96", T="tips_300")
    robots.simulator(ONE).change(held=True)
    robots.simulator(ONE).inject("clog", after=2)
    args = {"source": "R", "destination": "P", "destination_well": "A1:C1", "volume_ul": 10}
    record = await robots.agent.invoke(ONE, "transfer", args, wait_s=0)
    await eventually(lambda: robots.sent("aspirate"))
    await robots.edit("inventory_add", barcode="S", kind="tips_20", slot=f"{ONE}/deck4")
    robots.simulator(ONE).change(held=False)
    assert (await robots.agent("wait", action_id=record["action_id"]))["result"]["done"] == ["P:A1"]
    assert (robots.tips_used("T"), await robots.uncertain()) == (2, set())


async def repeat(robots):
    assert (await robots.operator("run_resume", run_id=robots.run_id, failed_step="repeat"))["run_id"]


async def test_a_run_repeats_only_the_wells_that_were_not_begun(robots):
    await robots.deck(TWO, S=samples(block(ROWS, 4)), P="plate_96", T="tips_300")
    robots.simulator(TWO).inject("jam", after=3)
    run = await robots.run(transfer("S", "P", "A1:H4", 50, source_well="A1:H4"))
    assert (run["status"], len(await robots.uncertain())) == ("paused", 16)
    await repeat(robots)
    assert "is uncertain" in str((await outcome(robots, robots.run_id))["holds"])
    await robots.edit("inventory_stock", name=f"{TWO}/tip", count=0)
    await repeat(robots)
    run = await outcome(robots, robots.run_id)
    assert (run["status"], "wells_uncertain" in str(run)) == ("succeeded", True)
    assert robots.held("P") == {w: {w: 50} for w in block(ROWS, 4) if w not in ("E2", "F2", "G2", "H2")}


@pytest.mark.parametrize("verdict", ["partial", "not-done"])
async def test_a_lost_link_leaves_what_was_done_before_it_booked(robots, verdict):
    await robots.deck(ONE, R=trough(), P="plate_96", T="tips_300")
    robots.simulator(ONE).inject("disconnect", after="dispense deck2 B1")
    record = await robots.do(
        ONE, "transfer", source="R", destination="P", destination_well="A1:C1", volume_ul=50
    )
    assert (record["status"], record["result"]["done"]) == ("unknown", ["P:A1"])
    assert {"P:B1", "P:C1"} <= await robots.uncertain() - {"P:A1"}
    await eventually(lambda: "B1" in robots.held("P"))
    refused = await robots.operator("resolve", action_id=record["action_id"], outcome="done")
    assert "never begun: P:C1" in refused["error"]["message"]
    resolved = await robots.operator("resolve", action_id=record["action_id"], outcome=verdict)
    assert resolved["result"]["remaining"]["destination_well"] == ("C1" if verdict == "partial" else "B1:C1")
    assert await robots.uncertain() == ({"P:B1", f"{ONE}/tip"} if verdict == "partial" else set())
    wells = (await robots.agent("inventory", labware="P"))["wells"]
    assert {each["well"] for each in wells if each["volume_ul"]} == {"A1"}
    await robots.edit(
        "inventory_set", barcode="P", wells=[{"well": "B1", "volume_ul": 50, "substance": "buffer"}]
    )
    await robots.edit("inventory_stock", name=f"{ONE}/tip", count=0)
    await robots.must(ONE, "initialise")


@pytest.mark.parametrize(
    ("step", "fault", "after", "words"),
    [
        (transfer("R", "P", "A1:B1", [50, 60], mix_after={"volume_ul": 30}), "clog", 2, "Not mixed: P:A1."),
        (transfer("R", "P", "A1:B1", [100, 50]), "jam", 1, "Uncertain: P:A1."),
        (DILUTION | {"wells": "A1:A4", "factor": 2}, "jam", 9, "Uncertain: P:A2."),
        (DILUTION | {"wells": "A1:A4", "factor": 2}, "clog", 9, "still in the tips: P:A1."),
        (DILUTION | {"wells": "A1:A4", "factor": 2}, "jam", 17, "Uncertain: P:A4."),
    ],
)
async def test_a_run_repeats_nothing_that_would_spoil_a_well(robots, step, fault, after, words):
    await robots.deck(ONE, R=trough(), D=trough("dye"), P="plate_96", T="tips_300")
    robots.simulator(ONE).inject(fault, after=after)
    assert words in (await robots.run(step))["holds"][0]["message"]
    refused = await robots.operator("run_resume", run_id=robots.run_id, failed_step="repeat")
    assert "no well left that it can safely do" in refused["error"]["message"]
    await robots.agent("cancel", run_id=robots.run_id)
    assert (await outcome(robots, robots.run_id))["status"] == "cancelled"


async def test_a_broken_pool_names_its_samples_and_the_one_in_the_tip(robots):
    await robots.deck(ONE, S=samples(["A1", "B1", "C1"]), P="plate_96", T="tips_300")
    robots.simulator(ONE).inject("clog", after=3)
    ends = {"source": "S", "source_well": "A1:C1", "destination": "P", "destination_well": "A1"}
    result = (await robots.do(ONE, "transfer", **ends, volume_ul=50))["result"]
    assert (result["done"], result["in_tips"]) == (["P:A1 from S:A1"], ["S:B1"])
    assert result["remaining"] == {"source_well": "B1:C1", "destination_well": "A1,A1"}


async def test_replicates_follow_a_written_list_and_a_condition_guards_every_action(robots):
    await robots.deck(ONE, S=samples(["A1", "B1"]), P="plate_96", T="tips_300")
    step = transfer("S", "P", ["A1", "B1", "A2", "B2"], [10, 20], source_well="A1:B1", replicates=2)
    steps = (await robots.check(step | {"require": "1 > 2", "liquid_class": "DMSO"}))["steps"]
    assert [(each["args"]["destination_well"], "require" in each) for each in steps] == [
        ("A1:B1", True),
        ("A2:B2", True),
    ]


async def test_much_smaller_tips_do_not_stand_in_for_those_that_have_run_out(robots):
    await robots.deck(TWO, R=trough(), P="plate_96_deep", S="tips_20", T="tips_300")
    report = await robots.check(transfer("R", "P", "A1:H12", 100), transfer("R", "P", "A1:H1", 200))
    assert said(report) == [
        "It needs 104 tips by this step, and the open racks of two have 96 that suit 200 uL."
    ]
