"""Slots that need the other elbow, or another grip."""

import json
from contextlib import asynccontextmanager

import pytest

from tests.support.bench import Bench, code
from tests.support.units import UNIT, own_simulator, write_lab

pytestmark = pytest.mark.anyio

STATIONS = {
    "a/1": {"elbow": "right"},
    "a/2": {"elbow": "left"},
    "a/3": {"grip_width_mm": 85},
    "a/4": {"grip_width_mm": 85},
}
PLACES = {slot: [500.0, 0.0, 100.0 * index] for index, slot in enumerate(STATIONS, 1)}


@asynccontextmanager
async def arm(root, slot, **settings):
    simulator = own_simulator("PreciseFlex", 500, places=PLACES)
    plate = simulator.world.put("P1", "plate_96", slot=slot)
    write_lab(root, "PreciseFlex", {**await simulator.start(), "simulated": "external", "settings": settings})
    approach = {"frame": "tool", "x_mm": -100, "z_mm": 10}
    reaches = {
        name: {"pose": {"frame": "base", "x_mm": 500, "z_mm": PLACES[name][2]}, "approach": approach, **more}
        for name, more in STATIONS.items()
    }
    relations = root / "HardwareInstance" / UNIT / "relations.yaml"
    relations.write_text(json.dumps({"reaches": reaches}), encoding="utf-8")
    (root / "lab.yaml").write_text("{simulation: {speed: 500}, storage: {a: {slots: 4}}}", encoding="utf-8")

    async def invoke(action, **args):
        """Gives the outcome, and the commands that move something."""
        simulator.received.clear()
        outcome = code(await bench.agent.invoke(UNIT, action, args, wait_s=100))
        return outcome, [
            each for each in simulator.received if each.startswith(("move", "Cha", "Gra", "Rel"))
        ]

    try:
        async with Bench(root) as bench:
            await bench.operator("inventory_add", barcode="P1", kind="plate_96", slot=slot)
            await invoke("home")
            yield invoke, plate
    finally:
        await simulator.stop()


async def test_a_slot_with_the_other_elbow_is_refused_before_the_plate_is_fetched(tmp_path):
    async with arm(tmp_path, "a/1") as (invoke, _):
        assert await invoke("transfer", source="P1", destination="a/2") == (
            ("refused", "precondition_failed"),
            [],
        )


async def test_the_elbow_changes_between_the_slots_if_the_lab_allows_it(tmp_path):
    async with arm(tmp_path, "a/1", change_elbow=True) as (invoke, plate):
        outcome, sent = await invoke("transfer", source="P1", destination="a/2")
    change = sent.index("ChangeConfig 0")
    assert (outcome, plate.slot) == ("succeeded", "a/2")
    assert sent[change - 1] == "moveC 1 400.000 0.000 110.000 0.000 90 180 1", (
        "It is out of the slot by then."
    )
    assert {each.split()[-1] for each in sent[change:] if each.startswith("moveC")} == {"2"}


async def test_a_portrait_nest_has_its_own_grip_and_no_plate_goes_from_it_to_a_landscape_one(tmp_path):
    async with arm(tmp_path, "a/3") as (invoke, plate):
        refused = (("refused", "precondition_failed"), [])
        assert await invoke("transfer", source="P1", destination="a/1") == refused
        _, picked = await invoke("pick", source="P1")
        assert await invoke("place", destination="a/1") == refused
        outcome, placed = await invoke("place", destination="a/4")
    assert (outcome, plate.slot) == ("succeeded", "a/4")
    assert {each for each in picked + placed if "Plate" in each} == {
        "GraspPlate 85 50 10",
        "ReleasePlate 92 50",
    }
