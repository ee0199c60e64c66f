import asyncio
import shutil
import sqlite3
from contextlib import closing

import pytest

from hardware_mcp.journal.audit import verify
from hardware_mcp.model.errors import DeviceFault, OutcomeUnknown, Refused
from hardware_mcp.model.layout import journal_file
from tests.support.bench import Bench, code, eventually
from tests.support.labs import edit
from tests.support.stocked import make_stocked_lab, script

pytestmark = pytest.mark.anyio
UNMET = ("refused", "precondition_failed")
WELLS = [{"well": "a01", "volume_ul": 350, "substance": "dye", "lot": "L7", "sample": "S1"}]


@pytest.fixture
def lab(tmp_path):
    return make_stocked_lab(tmp_path / "lab")


@pytest.fixture
async def cell(bench):
    for params in (
        {"barcode": "P1", "kind": "plate_96", "slot": "deck/a", "wells": WELLS},
        {"barcode": "P2", "kind": "plate_96", "slot": "hotel/1", "seal": "foil"},
        {"barcode": "T1", "kind": "tips_300", "slot": "deck/tips"},
    ):
        assert "labware" in await bench.operator("inventory_add", **params)
    assert code(await bench.agent.invoke("deck", "tip")) == "succeeded"
    return bench


async def pipette(cell, action, well, ul, at="P1", device="deck", **options):
    return await cell.agent.invoke(device, action, {"at": at, "well": well, "ul": ul}, **options)


async def well(cell, name, **options):
    return (await cell.agent("inventory", labware="P1", well=name, **options))["wells"][0]


def fail_with(error):
    async def act():
        raise error

    script.then.append(act)


async def hanging(cell, device, action, args):
    script.then.append(asyncio.Event().wait)
    record = await cell.agent.invoke(device, action, args, wait_s=0)
    await eventually(lambda: not script.then)
    return record["action_id"]


async def test_three_thirds_empty_a_tip_and_an_overdraw_is_refused(cell):
    await pipette(cell, "take", "A1", 3.3)
    assert code(await cell.agent.invoke("deck", "drop")) == UNMET
    assert code(await pipette(cell, "give", "B1", 3.3001)) == UNMET
    for name in ("B1", "b1", "B01"):
        assert code(await pipette(cell, "give", name, 1.1)) == "succeeded"
    assert code(await cell.agent.invoke("deck", "drop")) == "succeeded"
    await cell.restart()
    dye = {"substance": "dye", "lot": "L7", "volume_ul": 3.3, "mass_mg": 0}
    wanted = {"well": "B1", "volume_ul": 3.3, "sample": "S1", "samples": ["S1"], "contents": [dye]}
    assert (await well(cell, "B1")).items() >= wanted.items()
    assert (await well(cell, "A1"))["volume_ul"] == 346.7
    assert verify(cell.root, None).valid


@pytest.mark.parametrize("dry_run", [True, False])
async def test_what_the_books_forbid_is_refused_and_not_sent(cell, dry_run):
    await cell.operator("inventory_set", barcode="P1", wells=[{"well": "B1", "volume_ul": 355}])
    await pipette(cell, "take", "A1", 10)
    await cell.agent.invoke("arm", "move", {"at": "p2", "to": "deck/b"})
    await cell.operator("inventory_add", barcode="P3", kind="plate_96", slot="arm/a", seal="foil")
    sent = len(script.seen)
    for device, action, args, wanted, said in (
        ("deck", "take", {"at": "a", "well": "A1", "ul": 291}, "precondition_failed", "at most 300"),
        ("deck", "take", {"at": "a", "well": "C1", "ul": 1}, "precondition_failed", "holds 0 uL"),
        ("deck", "give", {"at": "a", "well": "B1", "ul": 6}, "precondition_failed", "overfill"),
        ("deck", "give", {"at": "b", "well": "B1", "ul": 6}, "precondition_failed", "sealed (foil)"),
        ("deck", "give", {"at": "a", "well": "I1", "ul": 9999}, "invalid_argument", "A1 to H12"),
        ("deck", "give", {"at": "P9", "well": "A1", "ul": 1}, "not_found", "P1, P2"),
        ("arm", "peel", {"seal": "film"}, "precondition_failed", "foil, not film"),
        ("arm", "move", {"at": "P1", "to": "deck/b"}, "precondition_failed", "occupied by P2"),
        ("arm", "move", {"at": "P1", "to": "hotel/3"}, "precondition_failed", "does not reach"),
        ("arm", "move", {"at": "P1", "to": "hotel/9"}, "invalid_argument", "hotel/2"),
        ("arm", "move", {"at": "P1", "to": "tips"}, "precondition_failed", "only: tip_rack"),
    ):
        record = await cell.agent.invoke(device, action, args, dry_run=dry_run)
        assert code(record) == ("refused", wanted)
        assert said in str(record["error"])
    await cell.operator("inventory_set", barcode="P1", lid=True)
    assert "lid" in (await pipette(cell, "give", "C1", 1, dry_run=dry_run))["error"]["message"]
    assert len(script.seen) == sent


@pytest.mark.parametrize("error", [DeviceFault("Clogged."), Refused("device_offline", "Gone.", hint="")])
async def test_a_dispense_that_fails_before_motion_changes_nothing(cell, error):
    await pipette(cell, "take", "A1", 50)
    before = await cell.agent("inventory"), await well(cell, "B1")
    fail_with(error)
    assert (await pipette(cell, "give", "B1", 50))["error"]["message"] == error.message
    assert (await cell.agent("inventory"), await well(cell, "B1")) == before


@pytest.mark.parametrize(
    ("outcome", "volume", "sure"), [("done", 50, 1), ("not-done", 0, 1), ("partial", 0, 0)]
)
async def test_a_lost_reply_is_uncertain_until_resolved(cell, outcome, volume, sure):
    await pipette(cell, "take", "A1", 50)
    fail_with(OutcomeUnknown("No reply."))
    await pipette(cell, "give", "B1", 50, action_id="lost")
    await cell.restart()
    assert (await well(cell, "B1"))["uncertain"] == "lost"
    assert "uncertain" not in await well(cell, "A1")
    await cell.operator("resolve", action_id="lost", outcome=outcome)
    await cell.restart()
    assert (await well(cell, "B1"))["volume_ul"] == volume
    assert code(await pipette(cell, "take", "B1", 0)) == ("succeeded" if sure else UNMET)


async def test_resolve_does_not_write_over_a_correction(cell):
    await pipette(cell, "take", "A1", 50)
    fail_with(OutcomeUnknown("No reply."))
    await pipette(cell, "give", "B1", 50, action_id="lost")
    await cell.operator("inventory_set", barcode="P1", wells=[{"well": "B1", "volume_ul": 42}])
    await cell.operator("resolve", action_id="lost", outcome="done")
    assert (await well(cell, "B1"))["volume_ul"] == 42
    assert [each["name"] for each in (await cell.agent("inventory"))["uncertain"]] == ["deck/tip"]
    assert (await cell.operator("inventory_stock", name="deck/tip", count=0))["still_uncertain"] == 0


async def test_a_fault_part_of_the_way_is_uncertain_until_confirmed(cell):
    fail_with(DeviceFault("Jammed.", partial=True))
    await pipette(cell, "take", "A1", 50, action_id="jam")
    assert code(await pipette(cell, "take", "A1", 5)) == UNMET
    assert code(await cell.agent("inventory_confirm", name="jam")) == ("refused", "not_permitted")
    await cell.operator("inventory_confirm", name="jam")
    assert code(await pipette(cell, "take", "A1", 5)) == "succeeded"


async def test_a_move_locks_both_ends_and_a_halt_loses_the_plate_until_it_is_found(cell):
    moving = await hanging(cell, "arm", "move", {"at": "hotel/1", "to": "deck/b"})
    for answer in (
        await pipette(cell, "take", "A1", 5),
        await cell.agent.invoke("arm2", "move", {"at": "deck/a", "to": "hotel/2"}),
        await cell.agent.invoke("arm2", "move", {"at": "P2", "to": "hotel/2"}),
        await cell.operator("inventory_remove", barcode="P2"),
    ):
        assert code(answer) == ("refused", "device_busy")
    await cell.agent("cancel", action_id=moving)
    assert (await cell.agent("wait", action_id=moving))["status"] == "cancelled"
    doubted = {each["name"] for each in (await cell.agent("inventory"))["uncertain"]}
    assert doubted == {"P2", "hotel/1", "deck/b", "arm/grip"}
    last = (await cell.agent("inventory", labware="P2", history=True))["history"][0]
    assert [last[key] for key in ("labware", "slot", "to", "status")] == [
        "P2",
        "hotel/1",
        "deck/b",
        "uncertain",
    ]
    assert (await cell.operator("inventory_move", barcode="P2", slot="arm/grip"))["still_uncertain"] == 0
    assert code(await cell.agent.invoke("arm", "move", {"at": "grip", "to": "deck/b"})) == "succeeded"


async def test_no_robot_reaches_into_a_device_that_is_leased_or_stopped(cell):
    await cell.caller("other")("acquire", devices=["deck"])
    assert code(await cell.agent.invoke("arm", "move", {"at": "P1", "to": "hotel/2"})) == (
        "refused",
        "leased",
    )
    await cell.agent("stop", device="deck")
    assert code(await cell.agent.invoke("arm", "move", {"at": "P1", "to": "hotel/2"})) == (
        "refused",
        "stopped",
    )


async def test_a_crash_in_mid_move_is_uncertain_and_done_applies_it(cell, tmp_path):
    moving = await hanging(cell, "arm", "move", {"at": "P2", "to": "hotel/2"})
    with (
        closing(sqlite3.connect(journal_file(cell.root))) as live,
        closing(sqlite3.connect(tmp_path / "j")) as copy,
    ):
        live.backup(copy)
    await cell.__aexit__()
    for leftover in journal_file(cell.root).parent.glob("journal.sqlite*"):
        leftover.unlink()
    shutil.copy(tmp_path / "j", journal_file(cell.root))
    for witness in ("journal.tail", "home"):  # Or the lab would notice that its journal was put back.
        (journal_file(cell.root).parent / witness).unlink()
    await cell.__aenter__()
    assert code(await cell.agent.invoke("arm2", "move", {"at": "P2", "to": "deck/b"})) == UNMET
    await cell.operator("resolve", action_id=moving, outcome="done")
    assert (await cell.agent("inventory", labware="hotel/2"))["barcode"] == "P2"
    assert (await cell.agent("inventory"))["uncertain"] == []


async def test_the_reported_amount_is_booked(cell):
    for reported in (4.9, "much"):
        script.then.append(lambda reported=reported: asyncio.sleep(0, {"mg": reported}))
        await cell.agent.invoke("deck", "dose")
        booked = await well(cell, "H1")
        assert (booked["contents"][0]["mass_mg"], "uncertain" in booked) == (4.9, reported == "much")


async def test_a_lab_with_no_labware_can_peel_but_not_move(bench):
    await bench.operator("inventory_stock", name="deck/tape", count=1)
    assert code(await bench.agent.invoke("deck", "peel", {"seal": "foil"})) == "succeeded"
    assert "0 left" in (await bench.agent.invoke("deck", "peel", {"seal": "foil"}))["error"]["message"]
    assert code(await bench.agent.invoke("arm", "move", {"at": "hotel/1", "to": "hotel/2"})) == UNMET


async def test_one_callers_twins_share_a_private_copy(cell):
    await cell.agent.invoke("arm@sim", "move", {"at": "P1", "to": "deck/b"})
    assert code(await pipette(cell, "take", "A1", 50, at="b", device="deck@sim")) == "succeeded"
    assert [(await well(cell, "A1", twin=twin))["volume_ul"] for twin in (True, False)] == [300, 350]
    other = await cell.caller("other").invoke("deck@sim", "take", {"at": "b", "well": "A1", "ul": 1})
    assert code(other) == UNMET
    assert len((await cell.agent("inventory", labware="P1", history=True))["history"]) == 2


async def test_history_follows_transfers_to_their_sources(cell):
    await cell.operator("inventory_add", barcode="V", kind="vial", slot="hotel/2", wells=[{"volume_ul": 99}])
    await cell.agent.invoke("arm", "move", {"at": "V", "to": "deck/b"})
    for at, source, target in (("V", "A1", "A1"), ("V", "A1", "G1"), ("P1", "A1", "B1")):
        await pipette(cell, "take", source, 5, at=at)
        await pipette(cell, "give", target, 5)
    await cell.operator("inventory_remove", barcode="P1")
    behind = "dispense P1 A1, move V, fill V A1, register V, fill P1 A1, register P1"
    for subject, wanted in (
        ({"labware": "P1", "well": "b01"}, f"remove P1, remove P1 B1, dispense P1 B1, {behind}"),
        ({"sample": "s1"}, f"remove P1 B1, remove P1 A1, dispense P1 B1, aspirate P1 A1, {behind}"),
    ):
        past = (await cell.agent("inventory", history=True, **subject))["history"]
        assert ", ".join(f"{e['do']} {e['labware']} {e.get('well', '')}".strip() for e in past) == wanted


async def test_a_load_is_whole_or_nothing_and_paged(cell):
    rows = [
        {"barcode": "Q", "kind": "plate_384", "well": f"{row}{column}", "volume_ul": 9, "line": column}
        for row in "ABCDE"
        for column in range(1, 25)
    ]
    refused = await cell.operator("inventory_load", rows=[*rows, rows[0] | {"well": "Q1", "line": 77}])
    assert refused["error"]["message"].startswith("Line 77")
    assert code(await cell.agent("inventory", labware="Q")) == ("refused", "not_found")
    assert (await cell.operator("inventory_load", rows=rows))["wells"] == 120
    assert [len((await cell.agent("inventory", labware="Q", page=n))["wells"]) for n in (1, 2)] == [96, 24]
    assert "--replace" in (await cell.operator("inventory_load", rows=rows[:1]))["error"]["hint"]
    await cell.operator("inventory_load", rows=rows[:1], replace=True)
    assert len((await cell.agent("inventory", labware="Q"))["wells"]) == 1


async def test_relations_count_once_applied(cell):
    edit(cell.root / "HardwareInstance/arm/relations.yaml", "hotel/2", "hotel/3")
    assert code(await cell.agent.invoke("arm", "move", {"at": "P2", "to": "hotel/3"})) == UNMET
    assert "relations.reaches.hotel/3" in [each["what"] for each in (await cell.apply())["changes"]]
    assert code(await cell.agent.invoke("arm", "move", {"at": "P2", "to": "hotel/3"})) == "succeeded"
    assert script.seen[-1][1] == (await cell.agent("describe", device="arm"))["relations"] != {}


async def test_a_worker_is_told_its_labware_and_relations(lab):
    (lab / "HardwareType/Robot/protocol.yaml").write_text("driver: python\npython: {worker: true}", "utf-8")
    driver = """from hardware_mcp.driver import Instrument
class Robot(Instrument):
    def act(self, name, args, ctx):
        return {"kind": ctx.inventory["slots"]["a"]["kind"], "reaches": len(self.setup.relations["reaches"])}
"""
    (lab / "HardwareType/Robot/driver.py").write_text(driver, "utf-8")
    async with Bench(lab) as bench:
        await bench.operator("inventory_add", barcode="P1", kind="plate_6", slot="arm/a")
        record = await bench.agent.invoke("arm", "move", {"at": "a", "to": "b"})
    assert record["result"] == {"kind": "plate_6", "reaches": 4}


@pytest.mark.parametrize(("at", "to"), [("hotel/1", "deck/b"), ("deck/a", "hotel/2")])
async def test_stopping_either_end_of_a_move_halts_the_robot(cell, at, to):
    moving = await hanging(cell, "arm", "move", {"at": at, "to": to})
    assert [each["device"] for each in (await cell.agent("stop", device="arm2"))["devices"]] == ["arm2"]
    assert (await cell.agent("wait", action_id=moving, wait_s=0))["status"] == "running"
    report = await cell.agent("stop", device="deck")
    lines = [(each["device"], each["latched"], each["confirmed"]) for each in report["devices"]]
    assert lines == [("deck", True, True), ("arm", False, True)]
    record = await cell.agent("wait", action_id=moving)
    assert (*code(record), record["halted"]) == ("cancelled", "stopped", True)
    assert to in {each["name"] for each in (await cell.agent("inventory"))["uncertain"]}


async def test_a_plate_is_sealed_once_and_only_when_asked(cell):
    async def seal(really):
        record = await cell.agent.invoke("deck", "seal", {"really": really})
        labware = (await cell.agent("inventory"))["labware"]
        return code(record), next(each["seal"] for each in labware if each["barcode"] == "P1")

    assert await seal(False) == ("succeeded", None)
    assert await seal(True) == ("succeeded", "film")
    assert await seal(True) == (UNMET, "film")
    assert await seal("no") == ("succeeded", "film")
    assert code(await pipette(cell, "take", "A1", 5)) == UNMET


async def test_a_transfer_needs_no_tip_and_is_booked_whole_or_not_at_all(cell):
    await cell.agent.invoke("deck", "drop")
    await cell.operator("inventory_set", barcode="P1", wells=[{"well": "C1", "volume_ul": 355}])
    for source, target, ul, wanted in (
        ("a01", "B1", 50, "succeeded"),
        ("B1", "B1", 50, "succeeded"),
        ("B1", "D1", 51, UNMET),
        ("A1", "C1", 6, UNMET),
        ("A1", "Z1", 6, ("refused", "invalid_argument")),
    ):
        args = {"source": source, "target": target, "ul": ul}
        assert code(await cell.agent.invoke("deck", "shoot", args)) == wanted
    assert [(await well(cell, name))["volume_ul"] for name in ("A1", "B1", "C1")] == [300, 50, 355]
    assert (await well(cell, "B1"))["sample"] == "S1"


async def test_a_pool_names_all_its_samples_and_each_is_followed_both_ways(cell):
    wells = [
        {"well": "A2", "volume_ul": 50, "sample": "C1", "role": "positive control", "concentration": "51 nM"},
        {"well": "A3", "volume_ul": 200, "sample": "U3", "role": "sample"},
    ]
    await cell.operator("inventory_set", barcode="P1", wells=wells)
    for source, target, ul in (("A2", "B1", 2), ("A3", "B1", 100), ("B1", "C1", 102), ("C1", "D1", 10)):
        args = {"source": source, "target": target, "ul": ul}
        assert code(await cell.agent.invoke("deck", "shoot", args)) == "succeeded"
    await cell.restart()
    pooled = await well(cell, "D1")
    assert (pooled["samples"], pooled["sample"], pooled["role"]) == (["C1", "U3"], None, None)
    assert pooled["concentrations"] == {"C1": {"value": 1, "unit": "nM"}}
    assert [each["well"] for each in (await cell.agent("inventory", sample="u3"))["wells"]] == [
        "A3",
        "C1",
        "D1",
    ]
    past = (await cell.agent("inventory", sample="U3", history=True))["history"]
    assert [each.get("well") for each in past] == ["D1", "C1", "B1", "A3", None]
    assert verify(cell.root, None).valid


async def test_the_history_of_a_correction_has_before_and_after(cell):
    await pipette(cell, "take", "A1", 5)
    await pipette(cell, "give", "B1", 5)
    await cell.operator("inventory_set", barcode="P1", wells=[{"well": "B1", "lot": "L8", "sample": "S9"}])
    past = (await cell.agent("inventory", sample="S9", history=True))["history"]
    dye = {"substance": "dye", "volume_ul": 5, "mass_mg": 0}
    assert [(past[0][when]["sample"], past[0][when]["contents"]) for when in ("before", "after")] == [
        ("S1", [dye | {"lot": "L7"}]),
        ("S9", [dye | {"lot": "L8"}]),
    ]
    assert [(each["do"], each["well"]) for each in past[1:3]] == [("dispense", "B1"), ("fill", "A1")]


async def test_a_sample_without_a_volume_is_warned_of(cell):
    rows = [{"well": "A1", "sample": "S1", "volume_ul": 300}, {"well": "A2", "sample": "S2"}]
    loaded = await cell.operator(
        "inventory_load", rows=[r | {"barcode": "Q", "kind": "plate_96"} for r in rows]
    )
    assert loaded["warnings"][0].startswith("No volume was given for Q:A2, so")
    assert "warnings" not in await cell.operator(
        "inventory_set", barcode="Q", wells=[rows[1] | {"volume_ul": 9}]
    )


async def test_a_well_is_taken_as_it_is_shown_and_a_refusal_names_its_key(bench):
    async def add(**well):
        wells = [{"well": "A1", "sample": "S1", "volume_ul": 10, **well}]
        return await bench.operator("inventory_add", barcode="P1", kind="plate_96", wells=wells)

    for wrong, cause in (
        ({"concentration": {"value": 2}}, "wells[0].concentration: it must have a value and a unit"),
        ({"concentration": {"value": None, "unit": "uM"}}, "is no concentration"),
        ({"dilution": 0.1}, "wells[0].dilution: "),
        ({"dilution": "2:10"}, "'2:10' is no dilution"),
        ({"volume_ul": -1}, "wells[0].volume_ul: "),
        ({"mass_mg": 7e7}, "70,000,000 mg of a solid cannot fit into P1:A1"),
    ):
        assert cause in (await add(**wrong))["error"]["message"]
    await add(concentration={"value": 2e-7, "unit": "M"}, dilution="1:10")
    shown = await well(bench, "A1")
    assert (shown["concentrations"], shown["dilution"]) == ({"S1": {"value": 2e-7, "unit": "M"}}, 10)
