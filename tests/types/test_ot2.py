"""The real OT-2 backend on a stubbed HTTP server, against PyLabRobot used directly."""

import json
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from pylabrobot import resources
from pylabrobot.liquid_handling import LiquidHandler
from pylabrobot.liquid_handling.backends import OpentronsOT2Backend
from pylabrobot.liquid_handling.standard import Mix
from pylabrobot.resources.opentrons import load

from hardware_mcp.model.labware import TIP_CLEARANCE_MM
from tests.support.robot_wires import ot2_server
from tests.support.robots import robot
from tests.support.units import UNIT, vendor_python

pytestmark = pytest.mark.anyio

SINGLE = {"channels": 1, "min_ul": 20, "max_ul": 300}
MULTI = SINGLE | {"channels": 8, "partial": False}


def kind(form, rows, columns, capacity_ul, height, a1, pitch, well, **more):
    geometry = {"length_mm": 127.76, "width_mm": 85.48, "height_mm": height}
    geometry |= dict(zip(("a1_x_mm", "a1_y_mm", "a1_z_mm"), a1, strict=True))
    geometry |= dict(zip(("well_length_mm", "well_width_mm", "well_depth_mm"), well, strict=True))
    geometry |= {"column_pitch_mm": pitch, "row_pitch_mm": pitch * (rows > 1)}
    geometry["well_shape"] = "round" if well[0] == well[1] else "rectangular"
    return {
        "form": form,
        "rows": rows,
        "columns": columns,
        "capacity_ul": capacity_ul,
        "geometry": geometry,
        **more,
    }


TIPS = (64.49, (14.38, 74.24, 5.39), 9, (5.23, 5.23, 59.3))
KINDS = {
    "ot_300": kind("tip_rack", 8, 12, 300, *TIPS, tip_overlap_mm=7.47),
    "ot_200": kind("tip_rack", 8, 12, 200, *TIPS, tip_overlap_mm=7.47, filtered=True),
    "ot_20": kind(
        "tip_rack", 8, 12, 20, 64.69, (14.38, 74.24, 25.49), 9, (3.27, 3.27, 39.2), tip_overlap_mm=8.25
    ),
    "unknown": {"form": "tube_rack", "rows": 2, "columns": 3, "capacity_ul": 50000},
    "troughs": kind("reservoir", 1, 12, 15000, 31.4, (14.38, 42.78, 4.55), 9, (8.2, 71.2, 26.85)),
    "falcons": kind("tube_rack", 3, 5, 15000, 124.35, (13.88, 67.74, 6.85), 25, (14.9, 14.9, 117.5)),
}


@asynccontextmanager
async def ot2(root, left, right, pipettes=(), **more):
    with ot2_server(left, right) as (port, received):
        settings = {
            "backend": "OpentronsOT2Backend",
            "options": {"host": "127.0.0.1", "port": port},
            "deck": "OTDeck",
            "slots": {"deck1": 1, "deck2": 2, "deck3": 6, "deck4": 8},
            "labware": {"plate_96": "cor_96_wellplate_360uL_Fb", "tips_300": "opentrons_96_tiprack_300ul"},
        }
        async with robot(root, settings | more, received.copy, KINDS, pipettes=list(pipettes)) as unit:
            await unit.put("deck1", "P", "plate_96", 200, ["A1"])
            await unit.put("deck2", "R", "troughs", 10000, ["A2"])
            await unit.put("deck4", "T", "ot_300")
            yield unit


def motions(commands):
    """Without PyLabRobot's random names. That of a tip gives way to its place."""
    wells = {
        name: well for each in commands if each["do"] == "define" for name, well in each["wells"].items()
    }
    found = []
    for each in commands:
        if each["do"] == "define":
            each = {key: each[key] for key in ("do", "dimensions", "cornerOffsetFromSlot")} | {
                key: each["parameters"][key] for key in ("tipLength", "tipOverlap")
            }
        elif each["do"] == "pickUpTip":
            each = each | {"wellName": [round(wells[each["wellName"]][axis], 2) for axis in "xyz"]}
        found.append({key: value for key, value in each.items() if key not in ("labwareId", "displayName")})
    return found


def of(commands, name, key):
    return [each[key] for each in commands if each["do"] == name]


async def test_a_well_moves_with_the_commands_of_pylabrobot(tmp_path, monkeypatch):
    async with ot2(tmp_path, "p300_single_gen2", None) as unit:
        args = {"source": "P", "source_well": "A1", "destination": "P", "destination_well": "C5"}
        ours = await unit.do("transfer", **args, volume_ul=60, mix_after_ul=40)

    spots = {
        f"{row}{column + 1}": {
            "x": 14.38 + 9 * column,
            "y": 74.24 - 9 * index,
            "z": 5.39,
            "shape": "circular",
        }
        | {"diameter": 5.23, "totalLiquidVolume": 300}
        for column in range(12)
        for index, row in enumerate("ABCDEFGH")
    }
    definition = {
        "metadata": {"displayCategory": "tipRack", "displayName": "Tips"},
        "parameters": {"tipLength": 59.3, "tipOverlap": 7.47},
        "dimensions": {"xDimension": 127.76, "yDimension": 85.48, "zDimension": 64.49},
        "ordering": [list(spots)],
        "wells": spots,
    }
    monkeypatch.setattr(load, "_download_ot_resource_file", lambda **_: definition)
    deck, plate = resources.OTDeck(), resources.cor_96_wellplate_360uL_Fb("plate")
    rack = resources.opentrons_96_tiprack_300ul("rack")
    deck.assign_child_at_slot(plate, 1)
    deck.assign_child_at_slot(rack, 8)
    clear = {"liquid_height": [TIP_CLEARANCE_MM]}
    with ot2_server("p300_single_gen2", None) as (port, theirs):
        async with LiquidHandler(OpentronsOT2Backend("127.0.0.1", port), deck) as lh:
            theirs.clear()
            await lh.pick_up_tips(rack["A1"])
            await lh.aspirate(plate["A1"], [60], **clear)
            await lh.dispense(plate["C5"], [60], **clear)
            await lh.aspirate(plate["C5"], [40], mix=[Mix(40.0, 2, 46.43)], **clear)
            await lh.dispense(plate["C5"], [40], **clear)
            await lh.discard_tips()
    assert motions(ours) == motions(theirs)
    assert of(ours, "aspirateInPlace", "volume") == of(ours, "dispenseInPlace", "volume") == [60, 40, 40, 40]
    bottom = plate.get_item("A1").get_location_wrt(plate, z="cavity_bottom").z
    assert of(ours, "moveToCoordinates", "coordinates")[0]["z"] == pytest.approx(bottom + TIP_CLEARANCE_MM)


async def test_eight_channels_on_the_right_are_used_though_the_tips_fit_the_left_pipette_too(tmp_path):
    async with ot2(tmp_path, "p300_single_gen2", "p300_multi_gen2", [SINGLE, MULTI]) as unit:
        args = {"source": "R", "source_well": "A2", "destination": "P", "volume_ul": 50}
        sent = await unit.do("transfer", **args, destination_well="A2:H2")
        assert {each["pipetteId"] for each in sent if "pipetteId" in each} == {"right"}
        assert (await unit.volumes("R"), len(await unit.volumes("P"))) == ({"A2": 10000 - 8 * 50}, 1 + 8)
        # The robot is told where the rearmost channel goes.
        into_trough, _, into_plate, _ = of(sent, "moveToCoordinates", "coordinates")
        assert into_trough == pytest.approx({"x": 132.5 + 23.38, "y": 42.78 + 31.5, "z": 4.55 + 0.5})
        assert into_plate["y"] == pytest.approx(74.24, abs=0.1)
        sent = await unit.do("transfer", **args, destination_well="B3")
        assert {each["pipetteId"] for each in sent if "pipetteId" in each} == {"left"}


@pytest.mark.parametrize("settings", [{}, {"channel": 1}])
async def test_a_pipette_that_is_alone_on_the_right_works(tmp_path, settings):
    async with ot2(tmp_path, None, "p300_single_gen2", **settings) as unit:
        assert await unit.bench.agent.get(UNIT, "pipettes") == "p300_single_gen2 (right)"
        sent = await unit.do(
            "transfer", source="P", source_well="A1", destination="P", destination_well="A2", volume_ul=50
        )
        assert of(sent, "aspirateInPlace", "pipetteId") == ["right"]


@pytest.mark.parametrize(
    "pipettes", [[], [SINGLE], [MULTI | {"partial": True}], [MULTI | {"max_ul": 1000}], [MULTI] * 2]
)
async def test_pipettes_that_are_not_the_mounted_ones_are_refused(tmp_path, pipettes):
    async with ot2(tmp_path, "p300_multi_gen2", None, pipettes) as unit:
        assert "[{channels: 8, max_ul: 300, partial: false}]" in await unit.refused("pick_up_tip")


async def test_it_travels_above_tall_tubes_and_keeps_the_pipette_out_of_their_liquid(tmp_path):
    async with ot2(tmp_path, "p300_single_gen2", None, [SINGLE]) as unit:
        await unit.put("deck3", "F", "falcons", 14000, ["B2"])
        args = {"source": "F", "source_well": "B2", "destination": "P", "destination_well": "A2"}
        sent = await unit.do("transfer", **args, volume_ul=100)
        assert sent[0]["do"] == "moveToCoordinates", "It does not know the tubes on its way to the tips."
        assert min(of(sent, "moveToCoordinates", "minimumZHeight")) > 124.35
        # 14 mL stand at least 80 mm high, and at most at the rim. 52 mm of the tip are below the pipette.
        assert 117.5 - 52 - 6 < of(sent, "moveToCoordinates", "coordinates")[1]["z"] - 6.85 < 80 - 2


async def test_other_tips_replace_a_rack_and_tips_taken_off_by_hand_are_dropped(tmp_path):
    async with ot2(tmp_path, "p300_single_gen2", None, [SINGLE]) as unit:
        await unit.do("pick_up_tip")
        await unit.bench.operator("inventory_stock", name=f"{UNIT}/tip", count=0)
        await unit.bench.operator("inventory_remove", barcode="T")
        await unit.put("deck4", "T", "tips_300")
        assert "would download opentrons_96_tiprack_300ul" in await unit.refused("pick_up_tip")
        await unit.bench.operator("inventory_remove", barcode="T")
        await unit.put("deck4", "T", "ot_200")
        sent = [each["do"] for each in await unit.do("pick_up_tip")]
        assert sent[1:] == ["dropTipInPlace", "moveLabware", "define", "loadLabware", "pickUpTip"]


async def test_opentrons_own_engine_takes_the_commands_and_goes_where_the_labware_is(tmp_path):
    python, environment = vendor_python(tmp_path / "opentrons")
    async with ot2(tmp_path / "lab", "p300_single_gen2", "p300_multi_gen2", [SINGLE, MULTI]) as unit:
        await unit.put("deck3", "F", "falcons", 14000, ["B2"])
        args = {"source": "R", "source_well": "A2", "destination": "P", "destination_well": "A2:H3"}
        await unit.do("transfer", **args, volume_ul=50, multi_dispense=True)
        await unit.do("pick_up_tip")
        await unit.bench.operator("inventory_stock", name=f"{UNIT}/tip", count=0)
        await unit.bench.operator("inventory_remove", barcode="T")
        await unit.put("deck4", "T", "ot_200")
        args = {"source": "F", "source_well": "B2", "destination": "P", "destination_well": "A5,B5"}
        await unit.do("transfer", **args, volume_ul=100, mix_after_ul=50, new_tip="once")
        sent = unit.sent()
    script = Path(__file__).parents[1] / "support" / "ot2_engine.py"
    ran = subprocess.run(
        [python, script], input=json.dumps(sent), env=environment, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
    answers = json.loads(ran.stdout)
    assert [each for each in answers if each["error"]] == []
    # The top of the tip A1 in slot 8. PyLabRobot has the rack against the back of that slot of 86 mm.
    top = {"x": 132.5 + 14.38, "y": 181 + 74.24 + 86 - 85.48, "z": 5.39 + 59.3}
    assert of(answers, "pickUpTip", "at")[0] == pytest.approx(top)
    assert len(of(answers, "dispenseInPlace", "at")) == 2 + 2 * (1 + 3)


async def test_a_kind_that_is_corrected_is_used_at_once(tmp_path):
    async with ot2(tmp_path, "p300_single_gen2", None, [SINGLE]) as unit:
        args = {
            "source": "R",
            "source_well": "A2",
            "destination": "P",
            "destination_well": "A2",
            "volume_ul": 50,
        }
        await unit.do("transfer", **args)
        file = tmp_path / "lab.yaml"
        file.write_text(file.read_text(encoding="utf-8").replace("4.55", "5.55"), encoding="utf-8")
        await unit.bench.apply()
        await unit.do("initialise")
        sent = await unit.do("transfer", **args)
        assert of(sent, "moveToCoordinates", "coordinates")[0]["z"] == pytest.approx(5.55 + TIP_CLEARANCE_MM)


async def test_it_passes_well_over_a_typical_rack_and_not_over_one_of_unknown_height(tmp_path):
    async with ot2(tmp_path, "p300_single_gen2", None, [SINGLE]) as unit:
        args = {
            "source": "P",
            "source_well": "A1",
            "destination": "P",
            "destination_well": "A2",
            "volume_ul": 50,
        }
        await unit.put("deck3", "X", "unknown")
        assert "height of unknown is not known" in await unit.refused("transfer", **args)
        await unit.bench.operator("inventory_remove", barcode="X")
        await unit.put("deck3", "X", "tube_rack_50ml")
        assert min(of(await unit.do("transfer", **args), "moveToCoordinates", "minimumZHeight")) >= 120 + 10


@pytest.mark.parametrize("entry_mm", [0, 60])
async def test_the_pipette_itself_enters_a_tube_only_as_far_as_the_lab_says(tmp_path, entry_mm):
    labware = {"plate_96": "cor_96_wellplate_360uL_Fb"} | (
        {"falcons": {"entry_mm": entry_mm}} if entry_mm else {}
    )
    both = [{"channels": 1, "min_ul": 1, "max_ul": 19, "tips": ["ot_20"]}, SINGLE | {"tips": ["ot_300"]}]
    async with ot2(tmp_path, "p20_single_gen2", "p300_single_gen2", both, labware=labware) as unit:
        await unit.bench.operator("inventory_remove", barcode="R")
        await unit.put("deck2", "SMALL", "ot_20")
        into = {"source": "P", "source_well": "A1", "destination": "F", "destination_well": "B2"}
        for held_ul in (0, 100, 1000):
            await unit.put("deck3", "F", "falcons", held_ul, ["B2"])
            assert "39.2 mm is too short" in await unit.refused("transfer", **into, volume_ul=10)
            if entry_mm:
                await unit.do("transfer", **into, volume_ul=20)
            else:
                assert "entry_mm" in await unit.refused("transfer", **into, volume_ul=20)
            await unit.bench.operator("inventory_remove", barcode="F")
