"""The real EVO backend on a stubbed wire, against PyLabRobot used directly."""

import pytest
from pylabrobot import resources
from pylabrobot.liquid_handling.backends import EVOBackend
from pylabrobot.liquid_handling.liquid_classes.tecan import get_liquid_class

from tests.support.robots import directly, usb_robot
from tests.support.units import UNIT

pytestmark = pytest.mark.anyio

EIGHT = {"channels": 8, "min_ul": 1, "max_ul": 200}
TROUGH = {"length_mm": 24, "width_mm": 84, "height_mm": 70, "a1_x_mm": 12, "a1_y_mm": 42, "a1_z_mm": 3}
TROUGH |= {"well_length_mm": 20, "well_width_mm": 80, "well_depth_mm": 67, "well_shape": "rectangular"}
KINDS = {
    name: {"form": "reservoir", "capacity_ul": 100000, "geometry": TROUGH} for name in ("trough", "untaught")
}
EVO = {
    "backend": "EVOBackend",
    "options": {"diti_count": 8},
    "deck": "EVO150Deck",
    "trash": {"carrier": "DiTi_2Pos___Waste", "rails": 10, "site": 0},
    "slots": {
        "deck1": {"carrier": "MP_3Pos", "rails": 17, "site": 0},
        "deck2": {"carrier": "MP_3Pos", "rails": 17, "site": 1},
        "deck3": {"carrier": "DiTi_Waste_station_6_Trough", "rails": 25, "site": 2},
        "deck4": {"carrier": "DiTi_2Pos___Waste", "rails": 10, "site": 1},
    },
    "labware": {
        "plate_96": "Microplate_96_Well",
        "plate_96_deep": "DeepWell_96_Well",
        "plate_384": "Plate_384_Well",
        # The heights at which PyLabRobot alone comes out, so that the commands can be compared.
        "tips_300": {"definition": "DiTi_200ul_SBS_LiHa", "tip_offset_mm": 21, "pick_up_mm": {"deck4": 66.3}},
        "tips_50": {"definition": "DiTi_50ul_LiHa", "tip_offset_mm": -4, "pick_up_mm": {"deck4": 80}},
        "tips_1000": "DiTi_1000ul_LiHa",
        "trough": {"z_start": 1380, "z_dispense": 1400, "z_max": 2050},
    },
}


def numbers(commands, name):
    return [[int(n) if n else None for n in each[5:].split(",")] for each in commands if each[2:5] == name]


async def test_a_column_and_a_well_move_with_the_commands_of_pylabrobot(tmp_path, monkeypatch):
    async with usb_robot(tmp_path, monkeypatch, EVO, KINDS, pipettes=[EIGHT]) as unit:
        await unit.put("deck1", "P", "plate_96")
        await unit.put("deck2", "D", "plate_96_deep", 1000, [f"{row}1" for row in "ABCDEFGH"])
        await unit.put("deck4", "T", "tips_300")
        args = {"source": "D", "destination": "P"}
        ours = await unit.do("transfer", **args, source_well="A1:H1", destination_well="A3:H3", volume_ul=100)
        ours += await unit.do("transfer", **args, source_well="B1", destination_well="G7", volume_ul=10)

    deck, plates, tips = (
        resources.EVO150Deck(),
        resources.MP_3Pos("plates"),
        resources.DiTi_2Pos___Waste("tips"),
    )
    plates[0] = plate = resources.Microplate_96_Well("plate")
    plates[1] = deep = resources.DeepWell_96_Well("deep")
    tips[1] = rack = resources.DiTi_200ul_SBS_LiHa("rack")
    deck.assign_child_resource(plates, rails=17)
    deck.assign_child_resource(tips, rails=10)
    async with directly(tmp_path, monkeypatch, EVOBackend(diti_count=8), deck) as (lh, theirs):
        for spots, source, target, volume_ul in (("A1:H1", "A1:H1", "A3:H3", 100), ("A2", "B1", "G7", 10)):
            volumes = [volume_ul] * len(rack[spots])
            await lh.pick_up_tips(rack[spots])
            await lh.aspirate(deep[source], volumes)
            await lh.dispense(plate[target], volumes)
            await lh.return_tips()

    # PyLabRobot itself leaves the plungers where they are, and can only put tips back.
    for index in reversed([index for index, each in enumerate(ours) if each.startswith("C5AST")]):
        assert [each[2:5] for each in ours[index + 1 : index + 4]] == ["PVL", "SEP", "PPR"]
        del ours[index + 1 : index + 4]
    drops = [index - 1 for index, each in enumerate(ours) if each.startswith("C5AST")]
    assert [index for index, pair in enumerate(zip(ours, theirs, strict=True)) if pair[0] != pair[1]] == drops
    waste = tips[0].get_location_wrt(deck, "c", "c")
    x, y = round(10 * (waste.x - 100)), round(10 * (346.5 - waste.y))
    places = [numbers([ours[index]], "PAA")[0][:4] for index in drops]
    assert places == [pytest.approx([x, y - 315, 90, 2100], abs=1), pytest.approx([x, y, 90, 2100], abs=1)]
    assert (
        [each[0] for each in numbers(ours, "AGT")] == [each[0] for each in numbers(ours, "AST")] == [255, 1]
    )
    water = get_liquid_class(100, resources.Liquid.WATER, rack.get_tip("A1").tip_type)
    assert numbers(ours, "MTR")[0] == [round(3 * water.compute_corrected_volume(100))] * 8


async def test_the_last_channels_draw_from_a_trough_into_384_wells(tmp_path, monkeypatch):
    four = EVO | {"options": {"diti_count": 4}}
    async with usb_robot(tmp_path, monkeypatch, four, KINDS, pipettes=[EIGHT | {"channels": 4}]) as unit:
        await unit.put("deck1", "P", "plate_384")
        await unit.put("deck3", "R", "trough", 50000)
        await unit.put("deck4", "T", "tips_300")
        args = {"source": "R", "destination": "P", "destination_well": "A1,C1,E1,G1", "volume_ul": 50}
        sent = await unit.do("transfer", **args, mix_after_ul=20, mix_after_cycles=2)
        assert {each[2] for each in numbers(sent, "PAA")} == {90}, "Not the 4.5 mm of a well."
        assert (numbers(sent, "AGT")[0][0], len(numbers(sent, "MTR"))) == (0b11110000, 2 + 2 * 2)
        assert numbers(sent, "STL")[0][4] - numbers(sent, "SML")[0][4] == 2050 - 1380

        assert "no Tecan liquid class" in await unit.refused("transfer", **args | {"volume_ul": 2.5})
        assert await unit.check(**args) == []
        for more, said in (
            ({"liquid_class": "dmso"}, "liquid_classes"),
            ({"multi_dispense": True}, "can_multi"),
        ):
            assert said in await unit.refused("transfer", **args, **more)
            assert said in (await unit.check(**args, **more))[0]
        await unit.do("pick_up_tip")
        await unit.do("aspirate", source="R", volume_ul=100)
        assert "all of that at once" in await unit.refused(
            "dispense", destination="P", well="A2", volume_ul=50
        )
        await unit.do("discard_tip")

        await unit.bench.operator("inventory_remove", barcode="R")
        await unit.put("deck3", "R", "untaught", 50000)
        assert "z_start, z_dispense, z_max" in await unit.refused("transfer", **args)


def plungers(commands):
    """Where each of them stands after these commands."""
    moves = numbers(commands, "PPR") + numbers(commands, "MTR")
    return [sum(each or 0 for each in channel) for channel in zip(*moves, strict=True)]


async def test_each_tip_leaves_its_plunger_where_it_found_it(tmp_path, monkeypatch):
    async with usb_robot(tmp_path, monkeypatch, EVO, KINDS, pipettes=[EIGHT]) as unit:
        await unit.put("deck1", "P", "plate_96")
        await unit.put("deck3", "R", "trough", 50000)
        await unit.put("deck4", "T", "tips_300")
        args = {"source": "R", "destination": "P", "new_tip": "always"}
        for wells, volume_ul in (("A1:H2", 100), ("A3", 200), ("A4:C4", 7.3)):
            sent = await unit.do("transfer", **args, destination_well=wells, volume_ul=volume_ul)
            assert plungers(sent) == [0] * 8
            assert min(each[0] for each in numbers(sent, "SSZ")) >= 1

        # Liquid that leaves with its tip is never dispensed, whether the robot or a person takes that off.
        sent = await unit.do("pick_up_tip") + await unit.do("aspirate", source="R", volume_ul=100)
        assert plungers(sent)[0] > 300
        sent += await unit.do("discard_tip")
        assert plungers(sent) == [0] * 8
        assert [each[2:5] for each in sent if each[2:5] in ("AST", "PPR")][-2:] == ["AST", "PPR"]
        sent = await unit.do("pick_up_tip") + await unit.do("aspirate", source="R", volume_ul=100)
        await unit.bench.operator("inventory_stock", name=f"{UNIT}/tip", count=0)
        sent += await unit.do("pick_up_tip") + await unit.do("drop_tip")
        assert plungers(sent) == [0] * 8


async def test_the_heights_come_from_what_the_lab_has_measured(tmp_path, monkeypatch):
    async with usb_robot(tmp_path, monkeypatch, EVO, KINDS, pipettes=[EIGHT]) as unit:
        await unit.put("deck1", "P", "plate_96", 200)
        await unit.put("deck4", "T", "tips_1000")
        args = {
            "source": "P",
            "source_well": "A1",
            "destination": "P",
            "destination_well": "A2",
            "volume_ul": 20,
        }
        assert "tip_offset_mm and pick_up_mm" in await unit.refused("transfer", **args)
        await unit.bench.operator("inventory_remove", barcode="T")
        await unit.put("deck4", "T", "tips_50")
        sent = await unit.do("transfer", **args)
    _, start, search, _ = numbers(sent, "AGT")[0]
    assert start - search / 2 == pytest.approx(800, abs=1)
    # The site is at 62.5 mm, the plate's z_max is 9.5 mm above it, and the tips' offset is -4 mm.
    assert numbers(sent, "SML")[0][0] == pytest.approx(625 + 95 - 40, abs=1)


async def test_a_command_out_of_range_is_refused_before_the_first_tip(tmp_path, monkeypatch):
    far = {"deck2": {"carrier": "MP_3Pos", "rails": 17, "site": 2}}
    far["deck5"] = {"carrier": "MP_3Pos", "rails": 40, "site": 0}
    settings = EVO | {"options": {"diti_count": 4}, "slots": EVO["slots"] | far}
    async with usb_robot(tmp_path, monkeypatch, settings, KINDS, pipettes=[EIGHT | {"channels": 4}]) as unit:
        await unit.put("deck1", "P", "plate_96", 300)
        await unit.put("deck2", "BACK", "plate_96")
        await unit.put("deck5", "RIGHT", "plate_96")
        await unit.put("deck4", "T", "tips_300")
        for plate, volume_ul, said in (
            ("BACK", 50, "y would be -"),
            ("RIGHT", 50, "in PAA, and its range is 0 to 9000"),
            ("P", 200, "60 in MDT, and its range is 0 to 48"),
        ):
            args = {"source": "P", "source_well": "A1", "destination": plate, "destination_well": "A12"}
            assert said in await unit.refused("transfer", **args, volume_ul=volume_ul)
