"""The real STAR and Vantage backends on a stubbed wire, against PyLabRobot used directly."""

import re
from itertools import product

import pytest
from pylabrobot import resources
from pylabrobot.liquid_handling.backends import STARBackend, VantageBackend
from pylabrobot.liquid_handling.liquid_classes.hamilton import star, vantage
from pylabrobot.liquid_handling.standard import Mix

from hardware_mcp.model.labware import TIP_CLEARANCE_MM
from hardware_mcp.model.pipettes import LIQUID_CLASSES
from hardware_mcp.model.shipped_labware import shipped_kinds
from hardware_mcp.types.LiquidHandler.hamilton_classes import Mode, classes_for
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
        "tips_10": "hamilton_96_tiprack_10uL_filter",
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

    def without_timing(commands):
        """On a Vantage, PyLabRobot alone ignores the class's swap speed and settling time."""
        return commands if is_star else [re.sub(r"(de|wt)[\d ]+", "", each) for each in commands]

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
    assert without_timing(ours) == without_timing(theirs)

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
    water = star.StandardVolume_Water_DispenseSurfaceEmpty96Head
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
        drawn = field(sent, "C0AS", "av")[0][0]
        assert drawn == pytest.approx(10 * star.StandardVolume_Water_DispenseSurface_Part.curve[100], abs=2.5)
        assert [each[0] for each in field(sent, "C0DS", "dv")] == [drawn / 5] * 5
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

        for slot, kind, said, in_passing in (
            ("deck6", "plate_96", "may stand higher or lower", None),
            ("deck7", "plate_96", "lack the slot deck7", "how high its labware stands"),
            ("deck2", "plate_24", "does not know the measurements of plate_24", None),
            ("deck2", "trough", "19 by 90 mm, and its holder 127 by 86 mm", "reach 252 mm"),
            ("deck5", "plate_96", "whole carrier", "how high its labware stands"),
        ):
            await unit.put(slot, "X", kind)
            assert said in await unit.refused("transfer", **args | {"destination": "X"})
            if in_passing:
                assert in_passing in await unit.refused("transfer", **args)
            else:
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


async def test_after_a_restart_booked_tips_are_not_trusted(tmp_path, monkeypatch):
    async with usb_robot(tmp_path, monkeypatch, STAR, KINDS, pipettes=[EIGHT]) as unit:
        await load(unit)
        await unit.do("pick_up_tip", channels=8)
        await unit.bench.restart()
        await unit.do("initialise")
        record, sent = await unit.invoke("aspirate", source="R", volume_ul=50)
        assert ("cannot confirm" in record["error"]["message"], sent) == (True, [])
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


@pytest.mark.parametrize("settings", [STAR, VANTAGE], ids=["STAR", "Vantage"])
async def test_equal_parts_are_equal_and_a_class_sets_the_timing(tmp_path, monkeypatch, settings):
    draw, give, per_ul = ("C0AS", "C0DS", 10) if settings is STAR else ("A1PMDA", "A1PMDD", 100)
    async with usb_robot(tmp_path, monkeypatch, settings, KINDS, pipettes=[EIGHT]) as unit:
        await unit.put("deck1", "P", "plate_96", 200, ["H12"])
        args = {"source": "P", "source_well": "H12", "destination": "P"}
        # Hamilton's curves have 10 at 10 uL with a filter, and about 65 at 60 uL.
        for tips, wells, volume_ul, parts in (
            ("tips_10", "A1:A5", 2, [2] * 5),
            ("tips_300", "B1:B12", 5, [5.5] * 12),
        ):
            await unit.put("deck4", "T", tips)
            sent = await unit.do(
                "transfer", **args, destination_well=wells, volume_ul=volume_ul, multi_dispense=True
            )
            given = [each[0] for each in field(sent, give, "dv")]
            assert [each / per_ul for each in given] == pytest.approx(parts, abs=0.05)
            assert (len(set(given)), sum(given)) == (1, field(sent, draw, "av")[0][0])
            await unit.bench.operator("inventory_remove", barcode="T")

        await unit.put("deck4", "T", "tips_50")
        sent = await unit.do("transfer", **args, destination_well="C1", volume_ul=20, liquid_class="glycerol")
    thick = star.Tip_50ul_Glycerin80_DispenseSurface_Empty
    assert [field(sent, verb, name)[0][0] / 10 for verb in (draw, give) for name in ("wt", "de")] == [
        thick.aspiration_settling_time,
        thick.aspiration_swap_speed,
        thick.dispense_settling_time,
        thick.dispense_swap_speed,
    ]


@pytest.mark.parametrize("table", [star, vantage])
def test_every_class_that_can_be_chosen_is_named_for_its_tip_head_and_liquid(table):
    names = {id(each): name for name, each in vars(table).items()}
    sizes = {"10uL": "LowVolume", "50uL": "Tip_50ul", "300uL": "StandardVolume", "1000uL": "HighVolume"}
    liquids = {"ethanol": "etoh", "volatile": "etoh", "glycerol": "glycerin", "viscous": "glycerin"}
    modes = [Mode(*each) for each in product((False, True), repeat=2)]
    heads = (None, 300, 1000) if table is star else (None,)
    for size, filtered, head_ul, liquid in product(sizes, (False, True), heads, LIQUID_CLASSES):
        tip = getattr(resources, f"hamilton_96_tiprack_{size}{'_filter' * filtered}")("rack").get_tip("A1")
        found = list(classes_for(table, tip, head_ul, liquid, modes))
        assert found or liquid != "water" or (head_ul, size) == (300, "1000uL")
        for each, mode in found:
            name = names[id(each)]
            assert name.startswith(sizes[size])
            assert liquids.get(liquid, liquid) in name.lower()
            assert not re.search("Washer|384|Slim|Piercing|Needle|Rocket|Aliquot", name)
            assert ("Filter" in name, "96" in name, "1000ul" in name) == (
                filtered,
                bool(head_ul),
                head_ul == 1000,
            )
            # Hamilton's own numbers for jet empty, jet part, surface empty and surface part.
            assert (
                each.dispense_mode in ((3,), (0, 2), (5,), (1, 4))[2 * (not mode.jet) + (not mode.blow_out)]
            )
    slim = resources.hamilton_96_tiprack_300uL_filter_slim("rack").get_tip("A1")
    assert {names[id(each)][:13] for each, _ in classes_for(table, slim, None, "water", modes)} == {
        "SlimTipFilter"
    }
    wide = resources.hamilton_96_tiprack_1000uL_filter_wide("rack").get_tip("A1")
    assert not list(classes_for(table, wide, None, "water", modes))


async def test_a_refusal_names_the_rack_whose_tips_have_a_class(tmp_path, monkeypatch):
    slots = STAR["slots"] | {"deck7": {"carrier": "TIP_CAR_480_A00", "rails": 1, "site": 2}}
    labware = STAR["labware"] | {"tips_50": "hamilton_96_tiprack_50uL_filter"}
    async with usb_robot(tmp_path, monkeypatch, STAR | {"slots": slots, "labware": labware}, KINDS) as unit:
        await load(unit, "tips_50")
        args = {"source": "R", "destination": "P", "destination_well": "A1:B1", "volume_ul": 20}
        assert "Load other tips" in await unit.refused("transfer", **args, liquid_class="plasma")
        await unit.put("deck7", "LARGE", "tips_300")
        for more in ({"liquid_class": "plasma"}, {"multi_dispense": True, "tips": "T"}):
            assert "Name LARGE as `tips`" in await unit.refused("transfer", **args, **more)
            await unit.do("transfer", **args, **more | {"tips": "LARGE"})


async def test_labware_that_is_only_passed_over_must_be_known_to_be_low_enough(tmp_path, monkeypatch):
    box = shipped_kinds()["reservoir"].model_dump(exclude_none=True)
    kinds = KINDS | {"unknown": {"form": "reservoir", "capacity_ul": 1000}}
    for height_mm in (58, 80):
        kinds[f"box_{height_mm}"] = box | {
            "geometry": box["geometry"] | {"height_mm": height_mm, "typical": False}
        }
    async with usb_robot(tmp_path, monkeypatch, STAR, kinds) as unit:
        await load(unit)
        args = {"source": "R", "destination": "P", "destination_well": "A1", "volume_ul": 50}
        # The site is at 186 mm. The last two have typical heights of 48 and 110 mm.
        for kind, said in (
            ("box_58", None),
            ("box_80", "reach 266 mm"),
            ("unknown", "height of unknown is not known"),
            ("vial_rack", None),
            ("waste", "reach 306 mm"),
        ):
            await unit.put("deck2", "X", kind)
            if said:
                assert said in await unit.refused("transfer", **args)
            else:
                await unit.do("transfer", **args)
            await unit.bench.operator("inventory_remove", barcode="X")


@pytest.mark.parametrize("carrier", [resources.PLT_CAR_L5AC_A00, resources.PLT_CAR_L5MD_A00])
async def test_a_corner_serves_the_kinds_that_it_is_known_to_be_right_for(tmp_path, monkeypatch, carrier):
    deck, plates = resources.STARLetDeck(), carrier("plates")
    plates[0], plates[1] = (
        resources.cor_96_wellplate_360uL_Fb("low"),
        resources.cor_96_wellplate_2mL_Vb("deep"),
    )
    deck.assign_child_resource(plates, rails=9)
    low, deep = (deck.get_resource(name).get_location_wrt(deck).vector() for name in ("low", "deep"))
    named = {"corner": [600, 200, 190], "kind": "plate_96"}
    slots = {"deck1": low, "deck2": deep, "deck3": named, "deck4": STAR["slots"]["deck4"]}
    async with usb_robot(tmp_path, monkeypatch, STAR | {"slots": slots}, KINDS) as unit:
        await unit.put("deck4", "T", "tips_300")
        args = {
            "source": "X",
            "source_well": "A1",
            "destination": "X",
            "destination_well": "A2",
            "volume_ul": 20,
        }
        # The deep wells begin 0.15 mm higher than those of 384, and 1.8 mm lower than those of 96.
        for slot, right in (("deck1", "plate_96"), ("deck2", "plate_384"), ("deck3", "plate_96")):
            for kind in ("plate_96", "plate_384"):
                await unit.put(slot, "X", kind, 40)
                if kind == right:
                    await unit.do("transfer", **args)
                else:
                    assert f"kind: {kind}}}" in await unit.refused("transfer", **args)
                await unit.bench.operator("inventory_remove", barcode="X")


@pytest.mark.parametrize("settings", [STAR, VANTAGE], ids=["STAR", "Vantage"])
async def test_each_usual_tip_takes_its_full_volume_of_water(tmp_path, monkeypatch, settings):
    racks = {
        f"hamilton_96_tiprack_{size}uL{end}": size for size in (10, 50, 300, 1000) for end in ("", "_filter")
    }
    kinds = {
        name: KINDS["tips_50"] | {"capacity_ul": size, "pylabrobot": name} for name, size in racks.items()
    }
    async with usb_robot(tmp_path, monkeypatch, settings, KINDS | kinds, pipettes=[EIGHT]) as unit:
        await unit.put("deck1", "P", "plate_96")
        await unit.put("deck2", "D", "plate_96_deep")
        await unit.put("deck3", "R", "trough", 20000)
        for well, (kind, volume_ul) in zip(COLUMN, racks.items(), strict=True):
            await unit.put("deck4", "T", kind)
            ends = {"source": "R", "destination": "D" if volume_ul > 10 else "P", "destination_well": well}
            await unit.do("transfer", **ends, volume_ul=volume_ul)
            await unit.bench.operator("inventory_remove", barcode="T")
        assert await unit.volumes("R") == {"A1": 20000 - 2 * 1360}
