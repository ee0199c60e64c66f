"""PyLabRobot as a second client of our arm, and its own backends behind our two types that use it."""

import pytest
from pylabrobot.arms.precise_flex.coords import PreciseFlexCartesianCoords
from pylabrobot.arms.precise_flex.pf_400 import PreciseFlex400Backend
from pylabrobot.arms.precise_flex.precise_flex_backend import PreciseFlexError
from pylabrobot.resources import Coordinate, Rotation

from tests.support.bench import Bench, code
from tests.support.units import UNIT, own_simulator, write_lab

pytestmark = pytest.mark.anyio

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
            ["Aspirating:", "deck1_well_A1", "deck1_well_C2", "12.5"],
        ),
        # The firmware's commands to take a tip, aspirate 12.5 uL, dispense, and discard the tip.
        (STAR, ["C0TP", "C0AS", "av00125", "C0DS", "C0TR"]),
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
        await bench.operator("inventory_add", barcode="P2", kind="plate_24", slot=f"{UNIT}/deck3")
        assert await bench.agent.get(UNIT, "initialised") is False
        assert code(await bench.agent.invoke(UNIT, "initialise", wait_s=50)) == "succeeded"
        args = {"source": "P1", "source_well": "A1", "destination_well": "B2:C2", "volume_ul": 12.5}
        record = await bench.agent.invoke(UNIT, "transfer", args | {"destination": "P1"}, wait_s=50)
        assert (record["error"], record["result"]) == (None, {"wells": ["B2", "C2"]})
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
