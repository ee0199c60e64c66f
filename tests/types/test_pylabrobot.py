"""PyLabRobot as a second client of our arm, and its own backends behind our two types that use it."""

import json
import re
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest
from pylabrobot.arms.precise_flex.coords import PreciseFlexCartesianCoords
from pylabrobot.arms.precise_flex.pf_400 import PreciseFlex400Backend
from pylabrobot.arms.precise_flex.precise_flex_backend import PreciseFlexError
from pylabrobot.resources import Coordinate, Rotation
from ruamel.yaml import YAML

from hardware_mcp.catalog.labware.pylabrobot_library import read_product
from hardware_mcp.driver import Refused
from hardware_mcp.model.labware import TIP_CLEARANCE_MM, Kind
from hardware_mcp.model.pipettes import LIQUID_CLASSES
from hardware_mcp.types.LiquidHandler import strokes, tip_positions
from hardware_mcp.types.LiquidHandler.backends import connect
from hardware_mcp.types.PlateReader.driver import PlateReader
from tests.bridges.howto import DOCS
from tests.support.bench import Bench, code
from tests.support.units import UNIT, own_simulator, write_lab

pytestmark = pytest.mark.anyio

GREEN = {"excitation_nm": 490, "emission_nm": 515}
STAR = {
    "backend": "hamilton.STAR_chatterbox.STARChatterboxBackend",
    "deck": "STARLetDeck",
    "slots": {"deck1": [300, 100, 190], "deck2": [450, 100, 135]},
    "labware": {"plate_96": "cor_96_wellplate_360uL_Fb", "tips_300": "hamilton_96_tiprack_300uL"},
}
OT_DECK = STAR | {
    "backend": "LiquidHandlerChatterboxBackend",
    "deck": "OTDeck",
    "slots": {"deck1": 1, "deck2": 5},
}


async def test_pylabrobot_carries_a_plate_with_our_simulated_arm():
    simulator = own_simulator(
        "PreciseFlex", 500, places={"a/1": [500.0, 0.0, 100.0], "a/2": [500.0, 90.0, 100.0]}
    )
    plate = simulator.world.put("P1", "plate_96", slot="a/1")
    address = await simulator.start()
    theirs = PreciseFlex400Backend(address["host"], address["port"])

    async def go(x, y):
        await theirs.move_c(1, PreciseFlexCartesianCoords(Coordinate(x, y, 100), Rotation(180, 90, 0)))
        await theirs.wait_for_eom()

    try:
        await theirs.setup(skip_home=True)
        with pytest.raises(PreciseFlexError, match="Robot not homed"):
            await go(500, 0)
        await theirs.home()
        with pytest.raises(PreciseFlexError, match="Position too far"):
            await go(900, 0)
        assert await theirs._grasp_plate(123, 50, 10) == 0
        await theirs._release_plate(130, 50)
        await go(500, 0)
        assert await theirs._grasp_plate(123, 50, 10) == -1
        await go(500, 90)
        await theirs.halt()
        assert (await theirs.get_cartesian_position()).location == Coordinate(500, 90, 100)
        assert list((await theirs.get_joint_position()).values())[-1] == 123
        await theirs._release_plate(130, 50)
        await theirs.stop()
    finally:
        await simulator.stop()
    assert (plate.slot, list(simulator.world.accidents)) == ("a/2", [])


@pytest.mark.parametrize(
    ("settings", "printed"),
    [
        (
            OT_DECK,
            ["Aspirating:", "_well_A1", "_well_C2", "12.5"],
        ),
        # It takes a tip, aspirates 12.5 uL as corrected by its class, dispenses, and discards the tip.
        (STAR, ["C0TP", "C0AS", "av00147", "C0DS", "C0TR"]),
    ],
    ids=["plain", "STAR"],
)
async def test_the_liquid_handler_drives_a_chatterbox_whose_prints_stay_off_stdout(
    tmp_path, capfd, monkeypatch, settings, printed
):
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    # The STAR's chatterbox logs its commands at a level that no configuration file can select.
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (tmp_path / "sitecustomize.py").write_text(
        "import pylabrobot\npylabrobot.verbose(True, 5)", encoding="utf-8"
    )
    async with Bench(
        write_lab(tmp_path, "LiquidHandler", {"simulated": "external", "settings": settings})
    ) as bench:
        wells = [{"well": "A1", "volume_ul": 100}]
        await bench.operator(
            "inventory_add", barcode="P1", kind="plate_96", slot=f"{UNIT}/deck1", wells=wells
        )
        await bench.operator("inventory_add", barcode="T1", kind="tips_300", slot=f"{UNIT}/deck2")
        assert await bench.agent.get(UNIT, "initialised") is False
        assert code(await bench.agent.invoke(UNIT, "initialise", wait_s=50)) == "succeeded"
        args = {"source": "P1", "source_well": "A1", "destination_well": "B2:C2", "volume_ul": 12.5}
        record = await bench.agent.invoke(UNIT, "transfer", args | {"destination": "P1"}, wait_s=50)
        assert (record["error"], record["result"]) == (None, {"wells": ["B2", "C2"]})
        await bench.operator("inventory_add", barcode="P2", kind="plate_24", slot=f"{UNIT}/deck3")
        record = await bench.agent.invoke(UNIT, "transfer", args | {"destination": "P2"})
        assert code(record) == ("refused", "precondition_failed"), "Its geometry must not be guessed."
    out, log = capfd.readouterr()
    assert out == ""
    assert [each for each in printed if each not in log] == []


async def test_the_plate_reader_drives_the_chatterbox_in_a_lab_with_no_inventory(tmp_path):
    connection = {"simulated": "external", "settings": {"backend": "PlateReaderChatterboxBackend"}}
    async with Bench(write_lab(tmp_path, "PlateReader", connection)) as bench:
        assert await bench.agent.get(UNIT, "backend") == "PlateReaderChatterboxBackend"
        record = await bench.agent.invoke(UNIT, "read_absorbance", {"wavelength_nm": 600}, wait_s=50)
    assert (len(record["result"]["values"]), record["result"]["values"]["H12"]) == (96, 0)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"deck": "OTDeck", "slots": {}}, "no deck of STARChatterboxBackend"),
        ({"slots": {"deck1": 1}}, "On this deck, give {carrier, rails, site}"),
        ({"slots": {"deck1": [1, 2, 3], "deck2": {"at": [1, 2, 3]}}}, "deck1 and deck2 are the same place"),
        (
            {"slots": {"deck1": {"carrier": "PLT_CAR_L5AC_A00", "rails": 9, "site": 5}}},
            "[0, 1, 2, 3, 4], not 5",
        ),
        (
            {"slots": {"deck1": {"carrier": "PLT_CAR_L5AC_A00", "rails": 31, "site": 0}}},
            "does not fit at rails 31",
        ),
        ({"slots": {"deck1": {"carrier": "PLT_CAR", "rails": 9, "site": 0}}}, "not in pylabrobot.resources"),
        ({"labware": {"plate_96": "corning"}}, "settings.labware.plate_96 is 'corning'"),
        ({"labware": {"plate_96": {"z_max": 2000}}}, "all or none of z_start"),
        ({"labware": {"tips_50": {"tip_offset_mm": 3}}}, "or of tip_offset_mm, pick_up_mm"),
        ({"labware": {"tips_50": {"tip_offset_mm": 3, "pick_up_mm": 80}}}, "a height for each slot"),
        ({"labware": {"tubes": {"entry_mm": "5 cm"}}}, "'5 cm' in the place of a number"),
        ({"slots": {"deck1": {"corner": [1, 2, 3]}}}, "{corner: [x, y, z], kind}"),
        ({"trash": {"at": [1, 2, 3]}}, "Only an EVO"),
        ({"backend": "EVOBackend", "deck": "EVO150Deck"}, "diti_count"),
        ({"backend": "EVOBackend", "deck": "EVO150Deck", "options": {"diti_count": 8}}, "where tips go"),
        ({"channel": -1}, "numbered from 0"),
    ],
)
def test_a_mistake_in_the_settings_of_a_liquid_handler_is_named(settings, said):
    with pytest.raises(ValueError, match=re.escape(said)):
        connect(STAR | settings)


def test_the_manuals_settings_make_a_deck_for_each_robot():
    blocks = re.findall(r"(?ms)^```yaml\n(.*?)^```", (DOCS / "robots.md").read_text(encoding="utf-8"))
    files = [YAML(typ="safe").load(block) for block in blocks]
    robots = [connect(each["settings"]) for each in files if "settings" in each]
    assert Kind.model_validate(files[1]["labware"]["trough_100"]).geometry
    assert [each.backend for each in robots] == ["STARBackend", "EVOBackend", "OpentronsOT2Backend"]


def test_the_liquid_handlers_own_copies_of_constants_are_right():
    assert (tip_positions.TIP_CLEARANCE_MM, strokes.LIQUID_CLASSES) == (TIP_CLEARANCE_MM, LIQUID_CLASSES)


@pytest.mark.parametrize(
    ("backend", "args", "refusal"),
    [
        ("CLARIOstarBackend", GREEN, "precondition_failed"),
        ("ExperimentalSparkBackend", GREEN, "precondition_failed"),
        ("CytationBackend", GREEN | {"focal_height_mm": 2}, "limit_exceeded"),
    ],
)
async def test_what_a_reader_cannot_do_is_refused_before_it_is_even_started(tmp_path, backend, args, refusal):
    """There is no such reader here, so starting it would be a fault."""
    connection = {"simulated": "external", "settings": {"backend": backend}}
    async with Bench(write_lab(tmp_path, "PlateReader", connection)) as bench:
        assert await bench.agent.get(UNIT, "reads_absorbance") is True
        assert code(await bench.agent.invoke(UNIT, "read_fluorescence", args)) == ("refused", refusal)


async def test_a_reader_takes_a_low_product_from_the_library_or_on_a_usual_grid(tmp_path):
    connection = {"simulated": "external", "settings": {"backend": "PlateReaderChatterboxBackend"}}
    low, deep = (
        read_product(name).kind.model_dump(exclude_none=True)
        for name in ("cor_96_wellplate_360uL_Fb", "cor_96_wellplate_2mL_Vb")
    )
    measured = {key: value for key, value in low.items() if key != "pylabrobot"}
    shifted = measured | {"geometry": low["geometry"] | {"a1_x_mm": 12}}
    kinds = {"low": low, "measured": measured, "deep": deep, "shifted": shifted, "plate_96": deep}
    write_lab(tmp_path, "PlateReader", connection)
    (tmp_path / "lab.yaml").write_text(json.dumps({"labware": kinds}), encoding="utf-8")
    read = []
    async with Bench(tmp_path) as bench:
        for kind in kinds:
            await bench.operator("inventory_add", barcode="P", kind=kind, slot=f"{UNIT}/tray")
            read.append(
                (await bench.agent.invoke(UNIT, "read_absorbance", {"wavelength_nm": 600}, wait_s=50))[
                    "status"
                ]
            )
            await bench.operator("inventory_remove", barcode="P")
    assert read == ["succeeded", "succeeded", "refused", "refused", "refused"]


def reader(backend):
    return PlateReader(
        SimpleNamespace(settings={"backend": backend}, connection=SimpleNamespace(simulated=False))
    )


def test_an_infinite_refuses_a_wavelength_before_it_takes_the_plate():
    infinite = reader("ExperimentalTecanInfinite200ProBackend")
    with pytest.raises(Refused, match="from 230 to 1000, not 220"):
        infinite.do_read_absorbance(None, 220)
    with pytest.raises(Refused, match="from 230 to 850, not 860"):
        infinite.do_read_fluorescence(None, 490, 860, 7)


@pytest.mark.parametrize("kind", ["tall", "plate_96"])
def test_a_biotek_is_told_the_height_of_the_product(kind):
    product = read_product("cor_96_wellplate_360uL_Fb").kind.model_dump(exclude_none=True)
    del product["pylabrobot"]
    product["geometry"]["height_mm"] = 20
    synergy = reader("SynergyH1Backend")
    backend = synergy._reader.backend
    backend.setup, backend.send_command = AsyncMock(), AsyncMock()
    synergy.do_close_tray(Mock(inventory={"slots": {"tray": product | {"kind": kind}}}))
    synergy._loop.close()
    (told,) = (each.args[1] for each in backend.send_command.call_args_list if each.args[0] == "y")
    assert told.endswith("2000\x03")
