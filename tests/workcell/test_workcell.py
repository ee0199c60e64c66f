"""The demo's workcell, whose books must agree with the simulated world or say that they are uncertain."""

import asyncio

import pytest

from hardware_mcp.demo.workcell import ARM, DYE, PEELER, PIPETTOR, PLATE, READER, STOCK, journey
from hardware_mcp.sim.control import ask
from tests.support.bench import code, eventually
from tests.support.workcell import SMALL, cross, open_workcell

pytestmark = pytest.mark.anyio
FAULT, UNMET = ("failed", "device_fault"), ("refused", "precondition_failed")
ON_DECK = [STOCK[1] | {"slot": f"{PIPETTOR}/deck1", "seal": None}, *STOCK[2:]]
DOSE = {"source": DYE, "destination": PLATE, "volume_ul": 50}


@pytest.fixture(scope="module")
async def shared(tmp_path_factory):
    async with open_workcell(tmp_path_factory.mktemp("workcell")) as cell:
        yield cell


@pytest.fixture
async def cell(shared):
    """Whatever a test does, the books are never sure of something that is not so."""
    await shared.stock()
    earlier = len(shared.world["accidents"])
    shared.accidents = lambda: [each["kind"] for each in shared.world["accidents"][earlier:]]
    yield shared
    assert await shared.disagreements() == {}


@pytest.fixture
async def deck(cell):
    await cell.stock(ON_DECK)
    await cell.must(PIPETTOR, "initialise")
    return cell


def slot_of(cell, barcode=PLATE):
    return cell.world["labware"][barcode]["slot"]


def volumes(cell):
    return {name: well["volume_ul"] for name, well in cell.world["labware"][PLATE]["wells"].items()}


async def carrying(cell, destination):
    """A transfer that hangs in mid-air."""
    cell.simulator().change(held=True)
    record = await cell.agent.invoke(ARM, "transfer", {"source": PLATE, "destination": destination}, wait_s=0)
    await eventually(lambda: slot_of(cell) == f"{ARM}/gripper")
    return record["action_id"]


async def test_a_sealed_plate_goes_all_the_way_and_the_books_agree_at_each_step(cell):
    visited = []

    async def call(tool, **arguments):
        answer = await cell.agent(tool, **arguments, **({"wait_s": 50} if tool == "invoke" else {}))
        assert (await cell.disagreements(), await cell.uncertain()) == ({}, set()), arguments
        visited.append(slot_of(cell).partition("/")[0])
        return answer

    results = await journey(call)
    assert list(dict.fromkeys(visited)) == ["hotel", PEELER, PIPETTOR, READER, "scope-01"]
    assert (slot_of(cell), volumes(cell)) == ("hotel/1", {"A1": 150, "B1": 200, "C1": 100})
    once, twice, blank = (results["reading"]["values"][well] for well in ("A1", "B1", "C1"))
    assert twice - blank == pytest.approx(2 * (once - blank), abs=0.001)
    assert once > blank + 0.1
    assert results["image"]["frame_id"]
    assert cell.accidents() == []


async def test_the_comparison_notices_a_plate_that_was_moved_behind_the_books(cell):
    ask(cell.root, "arrange", put=[{"barcode": PLATE, "slot": "hotel/5"}])
    assert (await cell.disagreements())[f"{PLATE} slot"] == ("hotel/1", "hotel/5")
    assert code(await cell.do(ARM, "transfer", source=PLATE, destination="hotel/2")) == FAULT
    assert PLATE in await cell.uncertain()
    await cell.edit("inventory_move", barcode=PLATE, slot="hotel/5")


@pytest.mark.parametrize(
    ("fault", "options", "status", "ends_in"),
    [
        ("miss_grip", {}, "failed", "hotel/1"),
        ("drop_labware", {}, "failed", None),
        ("collide", {}, "failed", f"{ARM}/gripper"),
        ("stall", {}, "failed", f"{ARM}/gripper"),
        ("disconnect", {"after": "GraspPlate"}, "unknown", f"{ARM}/gripper"),
        ("garble_reply", {"to": "GraspPlate"}, "unknown", f"{ARM}/gripper"),
    ],
)
async def test_a_fault_of_the_arm_leaves_the_plate_uncertain(cell, fault, options, status, ends_in):
    cell.simulator().inject(fault, **options)
    record = await cell.do(ARM, "transfer", source=PLATE, destination="hotel/2")
    assert record["status"] == status
    await eventually(lambda: slot_of(cell) == ends_in)
    assert {PLATE, "hotel/1", "hotel/2"} <= await cell.uncertain()
    assert await cell.disagreements() == {}
    if status == "unknown":
        assert cell.simulator().state["pose"][2] == 60, "It lifted although the grip was not confirmed."
        await cell.operator("resolve", action_id=record["action_id"], outcome="partial")
    assert (await cell.do(ARM, "transfer", source=PLATE, destination="hotel/3"))["status"] == "refused"

    await cell.edit("inventory_move", barcode=PLATE, slot="hotel/4")
    await cell.must(ARM, "home")
    await cell.must(ARM, "transfer", source=PLATE, destination="hotel/2")
    assert cell.accidents() == ["dropped"] * (ends_in is None)


async def test_a_stop_keeps_the_grip(cell):
    action_id = await carrying(cell, "hotel/2")
    assert (await cell.agent("stop", device=ARM))["confirmed"]
    assert (await cell.agent("wait", action_id=action_id))["status"] == "cancelled"
    cell.simulator().change(held=False)
    assert slot_of(cell) == f"{ARM}/gripper"
    assert (await cell.agent.get(ARM, "holding"), await cell.agent.get(ARM, "powered")) == (True, True)

    await cell.operator("reset", device=ARM)
    await cell.edit("inventory_move", barcode=PLATE, slot=f"{ARM}/gripper")
    await cell.must(ARM, "place", destination="hotel/3")
    assert (slot_of(cell), cell.accidents()) == ("hotel/3", [])


async def test_a_transfer_locks_the_device_at_its_end(cell):
    await cell.edit("inventory_remove", barcode="PLATE-0")
    action_id = await carrying(cell, f"{PEELER}/nest")
    assert code(await cell.do(PEELER, "move_in", cell.caller("other"))) == ("refused", "device_busy")
    cell.simulator().change(held=False)
    assert (await cell.agent("wait", action_id=action_id))["status"] == "succeeded"


async def test_the_arm_reaches_only_taught_slots_and_no_tray_that_is_in(cell):
    await cell.must(READER, "close_tray")
    for destination in ("hotel/8", f"{PIPETTOR}/deck5", f"{READER}/tray"):
        args = {"source": PLATE, "destination": destination}
        assert code(await cell.agent.invoke(ARM, "transfer", args, dry_run=True)) == UNMET
        assert code(await cell.do(ARM, "transfer", **args)) == UNMET
    assert (slot_of(cell), cell.accidents()) == ("hotel/1", [])


async def test_a_peel_that_fails_leaves_seal_and_tape_uncertain(cell):
    cell.simulator(PEELER).change(needs_adhere_s=10.0)
    assert code(await cell.do(PEELER, "peel")) == FAULT
    cell.simulator(PEELER).change(needs_adhere_s=2.5)
    assert await cell.uncertain() == {"PLATE-0", f"{PEELER}/tape"}


async def test_the_liquid_handler_reads_a_list_of_384_wells_and_refuses_a_longer_one(deck):
    async def refusal(count):
        args = DOSE | {"destination_well": ", ".join(["A01"] * count)}
        return (await deck.agent.invoke(PIPETTOR, "transfer", args, dry_run=True))["error"]

    assert (await refusal(384))["code"] == "precondition_failed"  # The deck has not enough for so many.
    assert "more than 384 wells" in (await refusal(385))["message"]


async def test_a_clog_books_the_wells_before_it_and_leaves_nothing_uncertain(deck):
    deck.simulator(PIPETTOR).inject("clog", after=2)
    record = await deck.do(PIPETTOR, "transfer", **DOSE, destination_well="A1:C1")
    assert (code(record), record["result"]["device_codes"]) == (FAULT, ["clogged"])
    assert volumes(deck) == {"A1": 150, "B1": 100, "C1": 100}
    assert (await deck.disagreements(), await deck.uncertain()) == ({}, set())
    await deck.must(PIPETTOR, "transfer", **DOSE, destination_well="B1, c01")
    assert volumes(deck) == dict.fromkeys(["A1", "B1", "C1"], 150)


async def test_a_dispense_that_fails_before_it_moves_leaves_the_liquid_booked_in_the_tip(deck):
    deck.simulator(PIPETTOR).inject("clog", after=1)
    assert code(await deck.do(PIPETTOR, "transfer", **DOSE, destination_well="A1")) == FAULT
    books = await deck.agent("inventory")
    assert code(await deck.do(PIPETTOR, "dispense", destination=PLATE, well="A1", volume_ul=50)) == FAULT
    assert await deck.agent("inventory") == books
    assert (books["tips"][0]["volume_ul"], books["uncertain"], volumes(deck)["A1"]) == (50, [], 100)
    assert await deck.disagreements() == {}
    await deck.must(PIPETTOR, "discard_tip")


async def test_a_stop_ends_a_transfer_after_the_present_stroke(deck):
    robot = deck.simulator(PIPETTOR)
    robot.change(held=True)
    record = await deck.agent.invoke(PIPETTOR, "transfer", DOSE | {"destination_well": "A1:C1"}, wait_s=0)
    await eventually(lambda: robot.received[-1].startswith("aspirate"))
    assert not (await deck.agent("stop", device=PIPETTOR))["confirmed"]
    robot.change(held=False)
    assert (await deck.agent("wait", action_id=record["action_id"]))["status"] == "cancelled"
    assert robot.received[-1].startswith("aspirate")
    assert (await deck.disagreements(), await deck.uncertain()) == ({}, set())
    await deck.operator("reset", device=PIPETTOR)
    await deck.must(PIPETTOR, "discard_tip")


async def test_a_dispense_whose_reply_is_lost_is_uncertain_until_it_is_resolved(deck):
    await deck.must(PIPETTOR, "pick_up_tip")
    await deck.must(PIPETTOR, "aspirate", source=DYE, volume_ul=50)
    deck.simulator(PIPETTOR).inject("disconnect", after="dispense")
    record = await deck.do(PIPETTOR, "dispense", destination=PLATE, well="A1", volume_ul=50)
    assert record["status"] == "unknown"
    assert await deck.uncertain() == {f"{PLATE}:A1", f"{PIPETTOR}/tip"}
    await eventually(lambda: volumes(deck)["A1"] == 150)
    await deck.operator("resolve", action_id=record["action_id"], outcome="done")
    assert (await deck.disagreements(), await deck.uncertain()) == ({}, set())

    # The new worker knows of the tip only from the books and the robot.
    await deck.must(PIPETTOR, "initialise")
    await deck.must(PIPETTOR, "drop_tip")


async def test_a_rehearsal_carries_the_plate_from_twin_to_twin_and_touches_nothing_else(cell):
    before = cell.world["labware"]
    await cell.must(f"{ARM}@sim", "home")
    await cell.must(f"{ARM}@sim", "transfer", source="PLATE-0", destination="hotel/2")
    await cell.must(f"{ARM}@sim", "transfer", source=PLATE, destination=f"{PEELER}/nest")
    assert await cell.must(f"{PEELER}@sim", "seal_check") == {"sealed": True}
    await cell.must(f"{PEELER}@sim", "peel", seal_type="adhesive_foil")
    assert await cell.must(f"{PEELER}@sim", "seal_check") == {"sealed": False}
    assert cell.world["labware"] == before


async def test_two_agents_crossing_transfers_lose_nothing(cell):
    async with asyncio.timeout(100):
        ends = await cross(cell, 24)
    assert ends["succeeded"] == 24
    assert ends["refused", "device_busy"] + ends["refused", "leased"] > 0
    assert cell.accidents() == []


async def test_after_a_restart_the_world_is_set_up_from_the_books(tmp_path):
    async with open_workcell(tmp_path, units=SMALL) as cell:
        await cell.stock(STOCK[:2])
        await cell.must(ARM, "transfer", source=PLATE, destination="hotel/3")
        await cell.restart()
        await cell.edit("inventory_set", barcode=PLATE, lid=True)
        assert await cell.agent.get(ARM, "homed") is False
        assert (slot_of(cell), await cell.disagreements()) == ("hotel/3", {})
