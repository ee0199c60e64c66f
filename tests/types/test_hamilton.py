"""The real STAR and Vantage backends on a stubbed wire, against PyLabRobot used directly."""

import pytest
from pylabrobot import resources
from pylabrobot.liquid_handling.backends import STARBackend, VantageBackend
from pylabrobot.liquid_handling.liquid_classes.hamilton import star, vantage
from pylabrobot.liquid_handling.standard import Mix

from hardware_mcp.model.labware import TIP_CLEARANCE_MM
from hardware_mcp.model.pipettes import LIQUID_CLASSES
from tests.support.bench import code
from tests.support.robots import directly, field, usb_robot
from tests.support.units import UNIT

pytestmark = pytest.mark.anyio

EIGHT = {"channels": 8, "min_ul": 0.5, "max_ul": 1000}
COLUMN = [f"{row}1" for row in "ABCDEFGH"]
KINDS = {
    "trough": {"form": "reservoir", "capacity_ul": 60000, "pylabrobot": "hamilton_1_trough_60mL_Vb"},
    "tubes": {"form": "tube_rack", "rows": 32, "capacity_ul": 1500},
    "tips_50": {"form": "tip_rack", "rows": 8, "columns": 12, "capacity_ul": 50},
}
STAR = {
    "backend": "STARBackend",
    "deck": "STARLetDeck",
    "slots": {
        "deck1": {"carrier": "PLT_CAR_L5AC_A00", "rails": 9, "site": 1},
        "deck2": {"carrier": "PLT_CAR_L5AC_A00", "rails": 9, "site": 2},
        "deck3": {"carrier": "Trough_CAR_5R60_A00", "rails": 16, "site": 1},
        "deck4": {"carrier": "TIP_CAR_480_A00", "rails": 1, "site": 1},
        "deck5": {"rails": 20},
        "deck6": [600, 200, 186],
    },
    "labware": {
        "plate_96": "cor_96_wellplate_360uL_Fb",
        "plate_96_deep": "cor_96_wellplate_2mL_Vb",
        "plate_384": "biorad_384_wellplate_50uL_Vb",
        "reservoir": "agenbio_1_troughplate_190mL_Fl",
        "tips_20": "hamilton_96_tiprack_10uL",
        "tips_50": "hamilton_96_tiprack_50uL",
        "tips_300": "hamilton_96_tiprack_300uL",
        "tubes": {
            "definition": "hamilton_tube_carrier_32_a00_insert_eppendorf_1_5mL",
            "tube": "eppendorf_tube_1500uL_Vb",
        },
    },
}
VANTAGE = STAR | {"backend": "VantageBackend", "deck": "VantageDeck"}


def their_deck(deck, plate=resources.cor_96_wellplate_360uL_Fb):
    plates, tips = resources.PLT_CAR_L5AC_A00("plates"), resources.TIP_CAR_480_A00("tips")
    troughs = resources.Trough_CAR_5R60_A00("troughs")
    tubes = resources.hamilton_tube_carrier_32_a00_insert_eppendorf_1_5mL("tubes")
    plates[1], plates[2] = plate("plate"), resources.agenbio_1_troughplate_190mL_Fl("reservoir")
    tips[1], troughs[1] = (
        resources.hamilton_96_tiprack_300uL("rack"),
        resources.hamilton_1_trough_60mL_Vb("trough"),
    )
    tubes[30] = resources.eppendorf_tube_1500uL_Vb("tube")
    for carrier, rails in ((plates, 9), (tips, 1), (troughs, 16), (tubes, 20)):
        deck.assign_child_resource(carrier, rails=rails)
    return deck, *map(deck.get_resource, ("rack", "plate", "trough", "tube"))


async def load(unit, tips="tips_300"):
    await unit.put("deck1", "P", "plate_96")
    await unit.put("deck3", "R", "trough", 20000)
    await unit.put("deck4", "T", tips)


@pytest.mark.parametrize("model", ["STAR", "Vantage"])
async def test_a_trough_and_a_tube_go_into_a_plate_with_the_commands_of_pylabrobot(
    tmp_path, monkeypatch, model
):
    is_star = model == "STAR"
    async with usb_robot(
        tmp_path, monkeypatch, STAR if is_star else VANTAGE, KINDS, pipettes=[EIGHT]
    ) as unit:
        await load(unit)
        await unit.put("deck5", "S", "tubes", 1000, ["B1"])
        ours = await unit.do("transfer", source="R", destination="P", destination_well="A1:H1", volume_ul=100)
        args = {"source": "S", "source_well": "B1", "destination": "P", "destination_well": "C1"}
        ours += await unit.do("transfer", **args, volume_ul=20, liquid_class="dmso", mix_after_ul=50)
        assert await unit.volumes("P") == dict.fromkeys(COLUMN, 100) | {"C1": 120}

    deck, rack, plate, trough, tube = their_deck(
        resources.STARLetDeck() if is_star else resources.VantageDeck(1.3)
    )
    classes = star if is_star else vantage
    water = classes.StandardVolume_Water_DispenseSurface_Empty
    dmso = classes.StandardVolume_DMSO_DispenseSurface_Empty

    def how(liquid, n=1):
        named = "hamilton_liquid_classes" if is_star else "hlcs"
        return {named: [liquid] * n, "blow_out": [True] * n, "liquid_height": [TIP_CLEARANCE_MM] * n}

    async with directly(tmp_path, monkeypatch, STARBackend() if is_star else VantageBackend(), deck) as (
        lh,
        theirs,
    ):
        await lh.pick_up_tips(rack["A1:H1"])
        await lh.aspirate([trough] * 8, [100] * 8, **how(water, 8))
        await lh.dispense(plate["A1:H1"], [100] * 8, **how(water, 8))
        await lh.discard_tips()
        await lh.pick_up_tips(rack["A2"])
        await lh.aspirate([tube], [20], **how(dmso))
        await lh.dispense(plate["C1"], [20], **how(dmso))
        await lh.aspirate(plate["C1"], [50], mix=[Mix(50, 2, dmso.aspiration_mix_flow_rate)], **how(dmso))
        await lh.dispense(plate["C1"], [50], **how(dmso))
        await lh.discard_tips()
    assert ours == theirs

    aspirate, per_ul = ("C0AS", 10) if is_star else ("A1PMDA", 100)
    assert field(ours, aspirate, "av")[0][:8] == [round(water.curve[100] * per_ul)] * 8
    assert water.curve[100] > 105, "Without its class, the volume would be that much short."
    assert [sum(each) for each in field(ours, aspirate, "tm")] == [8, 1, 1]
    assert field(ours, aspirate, "zl")[2][0] - field(ours, aspirate, "zx")[2][0] in (5, 6), (
        "To a tenth of a millimetre."
    )


async def test_the_head_of_96_fills_a_quadrant_with_the_commands_of_pylabrobot(tmp_path, monkeypatch):
    head = {"channels": 96, "min_ul": 1, "max_ul": 300}
    quadrant = [f"{row}{column}" for column in range(2, 25, 2) for row in "BDFHJLNP"]
    async with usb_robot(tmp_path, monkeypatch, STAR, KINDS, pipettes=[EIGHT, head]) as unit:
        await unit.put("deck1", "P", "plate_384")
        await unit.put("deck2", "R", "reservoir", 50000)
        await unit.put("deck4", "T", "tips_300")
        args = {"source": "R", "destination": "P", "destination_well": ",".join(quadrant)}
        assert "made for" in await unit.refused("transfer", **args, volume_ul=100)
        ours = await unit.do("transfer", **args, volume_ul=40)
        assert await unit.volumes("R") == {"A1": 50000 - 96 * 40}

    deck, rack, plate, *_ = their_deck(resources.STARLetDeck(), resources.biorad_384_wellplate_50uL_Vb)
    water = star.get_star_liquid_class(
        300, True, True, False, resources.Liquid.WATER, jet=False, blow_out=True
    )
    how = {"hlc": water, "blow_out": True, "liquid_height": TIP_CLEARANCE_MM}
    how |= {"transport_air_volume": 0, "swap_speed": 0, "settling_time": 0}
    async with directly(tmp_path, monkeypatch, STARBackend(), deck) as (lh, theirs):
        await lh.pick_up_tips96(rack)
        await lh.aspirate96(deck.get_resource("reservoir"), 40, pre_wetting_volume=0, **how)
        await lh.dispense96(plate.get_items(quadrant), 40, **how)
        await lh.discard_tips96()
    assert ours == theirs
    assert field(ours, "C0EA", "af") == [[round(10 * water.compute_corrected_volume(40))]]


async def test_unfiltered_tips_get_a_class_and_parts_add_up_to_what_was_drawn(tmp_path, monkeypatch):
    async with usb_robot(tmp_path, monkeypatch, STAR, KINDS, pipettes=[EIGHT]) as unit:
        await load(unit)
        assert set((await unit.bench.agent.get(UNIT, "liquid_classes")).split(", ")) == set(LIQUID_CLASSES)
        args = {"source": "R", "destination": "P", "destination_well": "A1:H5"}
        sent = await unit.do("transfer", **args, volume_ul=20, multi_dispense=True)
        parts = [each[0] for each in field(sent, "C0DS", "dv")]
        drawn = star.StandardVolume_Water_DispenseSurface_Part.curve[100]
        assert (len(parts), sum(parts), field(sent, "C0AS", "av")[0][0]) == (5, drawn * 10, drawn * 10)
        assert {each[0] for each in field(sent, "C0DS", "dm")} == {2}

        # Ethanol has a class only from 20 uL, and blood has none for these tips.
        assert "5 uL of ethanol" in await unit.refused(
            "transfer", **args, volume_ul=5, liquid_class="ethanol"
        )
        assert "of blood" in await unit.refused("transfer", **args, volume_ul=50, liquid_class="blood")

        # A later action dispenses with the class that the liquid was drawn with.
        await unit.do("pick_up_tip")
        sent = await unit.do("aspirate", source="R", volume_ul=50, liquid_class="glycerol")
        sent += await unit.do("dispense", destination="P", well="A9", volume_ul=50)
        assert field(sent, "C0AS", "av") == field(sent, "C0DS", "dv")
        await unit.do("drop_tip")

        for kind, volume_ul, curve in (
            ("tips_50", 10, star.Tip_50ul_Water_DispenseSurface_Empty.curve),
            ("tips_20", 5, star.LowVolume_Water_DispenseSurface_Empty.curve),
        ):
            await unit.bench.operator("inventory_remove", barcode="T")
            await unit.put("deck4", "T", kind)
            one = {"source": "P", "source_well": "A1", "destination": "P", "destination_well": "A12"}
            sent = await unit.do("transfer", **one, volume_ul=volume_ul)
            assert field(sent, "C0AS", "av")[0][0] == round(10 * curve[volume_ul]) > 10 * volume_ul

        # A tip of 30 mm cannot get to the bottom of a deep well, and stays near the surface of a full trough.
        await unit.put("deck2", "D", "plate_96_deep", 50)
        assert "too short" in await unit.refused("transfer", **one | {"source": "D"}, volume_ul=5)
        await unit.bench.operator("inventory_remove", barcode="R")
        await unit.put("deck3", "R", "trough", 60000)
        sent = await unit.do("transfer", **one | {"source": "R"}, volume_ul=5)
        surface_mm = resources.hamilton_1_trough_60mL_Vb("trough").compute_height_from_volume(60000)
        assert 2 < surface_mm - (field(sent, "C0AS", "zl")[0][0] - field(sent, "C0AS", "zx")[0][0]) / 10 < 22


async def test_each_plate_has_its_own_height_and_a_wrong_place_is_refused(tmp_path, monkeypatch):
    async with usb_robot(tmp_path, monkeypatch, STAR, KINDS) as unit:
        await load(unit)
        args = {"source": "R", "destination": "P", "destination_well": "A1", "volume_ul": 50}
        for kind in ("plate_96", "plate_96_deep"):
            await unit.bench.operator("inventory_remove", barcode="P")
            await unit.put("deck1", "P", kind)
            deck, _, plate, *_ = their_deck(
                resources.STARLetDeck(), getattr(resources, STAR["labware"][kind])
            )
            bottom = plate.get_item("A1").get_location_wrt(deck, z="cavity_bottom").z
            assert field(await unit.do("transfer", **args), "C0DS", "zl")[0][0] == round(10 * bottom + 5)

        for slot, kind, said in (
            ("deck6", "plate_96", "one height for all labware"),
            ("deck7", "plate_96", "lack the slot deck7"),
            ("deck2", "plate_24", "does not know the measurements of plate_24"),
            ("deck2", "trough", "19 by 90 mm, and its holder 127 by 86 mm"),
            ("deck5", "plate_96", "whole carrier"),
        ):
            await unit.put(slot, "X", kind)
            assert said in await unit.refused("transfer", **args | {"destination": "X"})
            await unit.do("transfer", **args)
            await unit.bench.operator("inventory_remove", barcode="X")


async def test_what_the_backend_would_reject_in_the_middle_is_refused_before_the_first_tip(
    tmp_path, monkeypatch
):
    filtered = STAR | {"labware": STAR["labware"] | {"tips_20": "hamilton_96_tiprack_10uL_filter"}}
    async with usb_robot(tmp_path, monkeypatch, filtered, KINDS) as unit:
        await load(unit, "tips_20")
        args = {"source": "R", "destination": "P", "destination_well": "A1"}
        await unit.do("transfer", **args, volume_ul=8)
        # With the air that keeps it from dripping, that is more than fits below the filter.
        said = await unit.refused("transfer", **args, volume_ul=9, liquid_class="ethanol")
        assert "exceed tip capacity" in said
        assert "less than their kind says" in await unit.refused("transfer", **args, volume_ul=15)


async def test_a_firmware_error_leaves_only_its_stroke_uncertain(tmp_path, monkeypatch):
    async with usb_robot(tmp_path, monkeypatch, STAR, KINDS, pipettes=[EIGHT]) as unit:
        await load(unit)
        (tmp_path / "site" / "fail").write_text("C0DS", encoding="utf-8")
        record, sent = await unit.invoke(
            "transfer", source="R", destination="P", destination_well="A1:H2", volume_ul=50
        )
        assert (code(record), sent[-1][:4]) == (("failed", "device_fault"), "C0DS")
        assert "dispense at P A1 to H1" in record["error"]["message"]
        assert await unit.volumes("R") == {"A1": 20000 - 8 * 50}


async def test_after_a_restart_tips_that_the_robot_does_not_feel_are_not_trusted(tmp_path, monkeypatch):
    async with usb_robot(tmp_path, monkeypatch, STAR, KINDS, pipettes=[EIGHT]) as unit:
        await load(unit)
        await unit.do("pick_up_tip", channels=8)
        await unit.bench.restart()
        await unit.do("initialise")
        record, sent = await unit.invoke("aspirate", source="R", volume_ul=50)
        assert ("cannot confirm" in record["error"]["message"], sent) == (True, ["C0RT"])
        await unit.bench.operator("inventory_stock", name=f"{UNIT}/tip", count=0)
        await unit.do("pick_up_tip")


async def test_a_vantage_refuses_a_head_of_96(tmp_path, monkeypatch):
    head = {"channels": 96, "min_ul": 1, "max_ul": 300}
    async with usb_robot(tmp_path, monkeypatch, VANTAGE, KINDS, pipettes=[head]) as unit:
        await load(unit)
        assert "It has 8 channels" in await unit.refused("pick_up_tip")
        assert (
            "| Vantage | Up to 8, but no head of 96 |"
            in (await unit.bench.agent("describe", device=UNIT))["know_how"]
        )
