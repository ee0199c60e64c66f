import asyncio

import pytest

from hardware_mcp.api.operations.bench.labware import (
    LabwareInRequest,
    LabwareOutRequest,
    labware_in,
    labware_out,
)
from hardware_mcp.model.access import Caller
from tests.gateway.benches import code, eventually, linked, write_settings
from tests.server.served import until

pytestmark = pytest.mark.anyio

WELLS = [
    {"well": "A1", "volume_ul": 100.1, "substance": "water", "sample": "S1"},
    {"well": "A1", "mass_mg": 3.0, "substance": "咖啡因", "lot": "L7"},
    {"well": "B2", "volume_ul": 0.3, "substance": "ethanol"},
]


@pytest.fixture
async def lab(tmp_path):
    for name, storage in (("east", "fridge"), ("west", "oven")):
        write_settings(tmp_path / name, {"storage": {"hotel": {"slots": 2}, storage: {"slots": 2}}})
    async with linked(tmp_path, {name: tmp_path / name for name in ("east", "west")}) as gateway:
        plate = {"barcode": "P1", "kind": "plate_96", "slot": "fridge/1", "seal": "foil", "wells": WELLS}
        assert (await gateway.operator("inventory_add", **plate))["bench"] == "east"
        yield gateway


def books(lab, name):
    return lab.hosts[name].service.kernel.inventory.state


def places(lab):
    return [(name, each.slot) for name in lab.hosts for _, each in books(lab, name).all("labware")]


async def test_a_plate_is_handed_over_with_all_that_it_holds(lab):
    wells = dict(books(lab, "east").all("well"))
    assert (await lab.operator("inventory_move", barcode="p1", slot="west/hotel/2"))["wells"] == 2
    assert (places(lab), dict(books(lab, "west").all("well"))) == ([("west", "hotel/2")], wells)
    whole = await lab.call("inventory")
    assert [(row["slot"], row["seal"]) for row in whole["labware"]] == [("west/hotel/2", "foil")]
    assert {"fridge/1", "east/hotel/2"} <= set(whole["free_slots"])
    assert (await lab.call("inventory", labware="west/hotel/2"))["barcode"] == "P1"
    assert [row["bench"] for row in (await lab.call("inventory", sample="S1"))["wells"]] == ["west"]
    past = (await lab.call("inventory", labware="P1", history=True))["history"]
    whole_plate = [(each["do"], each["bench"]) for each in past if "well" not in each]
    assert whole_plate == [("hand_in", "west"), ("hand_out", "east"), ("register", "east")]
    await lab.operator("inventory_move", barcode="P1", slot="fridge/2")
    assert (places(lab), dict(books(lab, "east").all("well"))) == ([("east", "fridge/2")], wells)


async def test_a_move_that_cannot_be_leaves_the_plate_where_it_is(lab):
    await lab.operator("inventory_add", barcode="P2", kind="plate_96", slot="oven/1")
    for slot, why in (
        ("oven/1", "precondition_failed"),
        ("hotel/1", "invalid_argument"),
        ("x/1", "not_found"),
    ):
        assert code(await lab.operator("inventory_move", barcode="P1", slot=slot)) == why
    assert code(await lab.call("inventory_move", barcode="P1", slot="oven/2")) == "not_permitted"
    lab.wires["west"].set("cut")
    assert code(await lab.operator("inventory_move", barcode="P1", slot="oven/2")) == "device_offline"
    assert places(lab) == [("east", "fridge/1"), ("west", "oven/1")]
    assert await lab.service.federation.gateway.transfers.under_way.all() == {}


async def test_a_barcode_is_entered_on_one_bench_only(lab):
    new = {"barcode": "P2", "kind": "plate_96"}
    both = await asyncio.gather(
        *(lab.operator("inventory_add", **new, slot=s) for s in ("oven/1", "fridge/2"))
    )
    assert list(map(code, both)) == [None, "invalid_argument"]
    rows = [{"barcode": "P3", "kind": "plate_96", "slot": "oven/2"}, new | {"barcode": "east/P4"}]
    assert "east, west" in (await lab.operator("inventory_load", rows=rows))["error"]["message"]
    assert (await lab.operator("inventory_load", rows=rows[1:]))["labware"] == ["P4"]
    assert (await lab.operator("inventory_set", barcode="P2", lid=True))["bench"] == "west"
    await lab.hosts["west"].operator("inventory_add", barcode="P1", kind="plate_96")
    await lab.bench("west").refresh()
    assert "east/P1 and west/P1" in (await lab.call("inventory", labware="P1"))["error"]["message"]
    await lab.operator("inventory_remove", barcode="west/P1")
    lab.wires["east"].set("cut")
    await lab.online("east", False)
    refusal = await lab.operator("inventory_add", barcode="p1", kind="plate_96", slot="oven/2")
    assert "on the bench east already" in refusal["error"]["message"]


@pytest.mark.parametrize(("bench", "after"), [("east", []), ("west", [("west", "oven/1")])])
async def test_a_lost_answer_and_a_restart_leave_the_plate_in_one_place(lab, bench, after):
    inventory = lab.hosts[bench].service.kernel.inventory

    async def go_deaf(edit):
        edits.append(edit)
        if len(edits) == 1:
            lab.wires[bench].set("deaf")

    edits, wells = [], dict(books(lab, "east").all("well"))
    inventory.on_edit(go_deaf)
    moving = asyncio.create_task(lab.operator("inventory_move", barcode="P1", slot="oven/1"))
    await until(lambda: lab.wires[bench].mode == "deaf")
    lab.wires[bench].set("cut")
    assert (code(await moving), places(lab)) == ("device_offline", after)
    await lab.stop()
    await lab.start()
    (row,) = (await lab.call("inventory"))["labware"]
    assert (row["slot"], row["on_its_way"]) == (None, {"from": "east", "to": "west"})
    assert code(await lab.operator("inventory_move", barcode="P1", slot="fridge/2")) == "device_busy"
    lab.wires[bench].set("up")
    await eventually(lambda: lab.call("inventory", labware="P1"), "slot")
    assert (places(lab), dict(books(lab, "west").all("well"))) == ([("west", "oven/1")], wells)
    past = (await lab.call("inventory", labware="P1", history=True))["history"]
    assert [each["do"] for each in past if "handover" in each] == ["hand_in", "hand_out"]


async def test_concentrations_roles_and_tubes_cross_benches(lab):
    tube = {"barcode": "P1", "volume_ul": 10, "sample": "S2", "columns": {"tube": "T-77"}}
    tube |= {"role": "standard", "concentration": "3 uM", "dilution": 4}
    registered = await lab.operator("inventory_register", **tube)
    assert (registered["well"], registered["bench"]) == ("B1", "east")
    wells = dict(books(lab, "east").all("well"))
    await lab.operator("inventory_move", barcode="P1", slot="west/hotel/2")
    assert dict(books(lab, "west").all("well")) == wells
    found = await lab.call("inventory", sample="t-77")
    assert (found["sample"], found["wells"][0]["concentrations"]) == (
        "S2",
        {"S2": {"value": 3, "unit": "uM"}},
    )
    await lab.operator("inventory_move", barcode="P1", slot="west/hotel/1")
    past = (await lab.call("inventory", sample="S2", history=True))["history"]
    assert (past[0]["slot"], past[0]["to"], past[-1]["bench"]) == ("west/hotel/2", "west/hotel/1", "east")


async def test_a_parcel_of_the_first_release_keeps_its_samples(lab):
    share = {"substance": "water", "lot": None, "volume_ul": 5.0, "mass_mg": 0}
    parcel = {
        "barcode": "OLD",
        "kind": "plate_96",
        "lid": False,
        "seal": None,
        "tips_taken": "0",
        "shape": {"form": "plate", "rows": 8, "columns": 12, "capacity_ul": 360},
        "wells": {"A1": {"volume_ul": "5", "sample": "S7", "contents": [share]}},
    }
    service, caller = lab.hosts["west"].service, Caller("operator", "operator", "cli")
    transfer = {"handover": "h1", "parcel": parcel, "bench": "east"}
    await labware_in.handler(service, caller, LabwareInRequest(**transfer))
    assert books(lab, "west").get(("well", "old:A1")).samples == ["S7"]
    await labware_out.handler(service, caller, LabwareOutRequest(**transfer | {"handover": "h2"}))
    assert books(lab, "west").labware("OLD") is None
