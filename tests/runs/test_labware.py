"""A run owns the labware that it was checked with, and prepares its devices again after a restart."""

import csv

import pytest

from hardware_mcp.demo.workcell import ARM, DYE, PIPETTOR, PLATE, READER, STOCK
from tests.support.bench import code
from tests.support.chemistry import HOTPLATE, open_chemistry
from tests.support.planning import invoke, setting
from tests.support.runs import at_step, begin, control, hold, outcome, shown
from tests.support.workcell import open_workcell

pytestmark = pytest.mark.anyio

TOP = f"{HOTPLATE}/top"
ACETONE = [{"well": "A1", "substance": "acetone", "volume_ul": 1000}]
LABWARE = [
    {"barcode": "RACK", "kind": "vial_rack", "slot": TOP},
    {"barcode": "TIPS", "kind": "tips_1000", "slot": f"{PIPETTOR}/deck6"},
    {"barcode": "STOCK", "kind": "reservoir_12", "slot": f"{PIPETTOR}/deck5", "wells": ACETONE},
]
HEAT = setting(HOTPLATE, "setpoint_c", 90), setting(HOTPLATE, "heater_on", True)


async def test_another_run_queues_and_other_calls_are_refused(tmp_path):
    async with open_chemistry(tmp_path, units=(ARM, PIPETTOR, HOTPLATE)) as bench:
        await bench.stock([LABWARE[0] | {"slot": f"{PIPETTOR}/deck1"}, *LABWARE[1:]])
        await bench.must(ARM, "home")
        await bench.must(PIPETTOR, "initialise")
        onto = invoke(ARM, "transfer", source="RACK", destination=TOP)
        back = invoke(ARM, "transfer", source="RACK", destination=f"{PIPETTOR}/deck1")
        await begin(bench, hold(10**6), onto, *HEAT, setting(HOTPLATE, "heater_on", False), back)
        await shown(bench, at_step(1))
        fill = {"source": "STOCK", "source_well": "A1", "destination": "RACK", "destination_well": "A1"}
        await begin(bench, invoke(PIPETTOR, "transfer", **fill, volume_ul=500), run_id="B")
        (queued,) = (await shown(bench, lambda run: "reserved" in str(run["waiting"]), "B"))["waiting"]
        assert (queued["reason"], queued["message"]) == (
            "queued",
            "RACK is reserved for the run 'r' of agent-a.",
        )

        single = await bench.do(PIPETTOR, "transfer", **fill, volume_ul=500)
        booked = await bench.operator("inventory_set", barcode="RACK", wells=ACETONE)
        assert [code(single), code(booked)] == [("refused", "leased")] * 2
        await bench.must(
            PIPETTOR, "transfer", **fill | {"destination": "STOCK", "destination_well": "A2"}, volume_ul=5
        )
        assert bench.world["labware"]["RACK"]["wells"] == {}

        bench.advance(1000)
        assert [code(await outcome(bench, each)) for each in ("r", "B")] == ["succeeded"] * 2
        rack = bench.world["labware"]["RACK"]
        assert (rack["slot"], rack["wells"]["A1"]["liquids_ul"]) == (
            f"{PIPETTOR}/deck1",
            {"acetone": pytest.approx(500)},
        )


async def test_a_paused_run_may_be_refilled_and_is_judged_by_what_is_there_then(tmp_path):
    async with open_chemistry(tmp_path, units=(HOTPLATE,)) as bench:
        await bench.stock(LABWARE[:1])
        await begin(bench, hold(10**6), *HEAT)
        await shown(bench, at_step(1))
        await bench.restart()
        await control(bench, "pause")
        await bench.edit("inventory_set", barcode="RACK", wells=ACETONE)
        await control(bench, "resume")
        assert code(await bench.operator("inventory_remove", barcode="RACK")) == ("refused", "leased")
        bench.advance(1000)
        assert "acetone boils" in (await outcome(bench))["holds"][0]["message"]
        assert not bench.simulator(HOTPLATE).state["heating"]


async def test_after_a_restart_a_run_prepares_its_devices_again(tmp_path):
    async with open_workcell(tmp_path, units=(ARM, "peeler-01", PIPETTOR, READER)) as cell:
        await cell.stock([each | {"seal": None} if each["barcode"] == PLATE else each for each in STOCK])
        pour = {
            "step": "transfer",
            "source": DYE,
            "destination": PLATE,
            "destination_well": "A1",
            "volume_ul": 20,
        }
        read = {"step": "read_plate", "labware": PLATE, "wavelength_nm": 430}
        await begin(cell, pour, read, hold(300_000), pour, read)
        await shown(cell, lambda run: [each for each in run["current"] if "Wait" in each["summary"]])
        await cell.restart()
        await shown(cell)
        cell.advance(1000)
        run = await outcome(cell)
        assert code(run) == "succeeded", run["holds"]
        assert cell.world["labware"][PLATE]["wells"]["A1"]["liquids_ul"]["tartrazine"] == pytest.approx(40)
        done = (await cell.agent("history", run_id="r"))["actions"]
        assert {"initialise", "open_tray"} <= {each["action"] for each in done if ".p" in each["action_id"]}


async def test_a_measurement_says_what_its_well_held_when_it_was_read(tmp_path):
    standard = {"well": "A1", "volume_ul": 100, "sample": "S1", "role": "standard", "concentration": "8 uM"}
    wells = [standard | {"columns": {"Donor": "=D7", "value": "high"}}, {"well": "B1", "volume_ul": 50}]
    plate = {"barcode": PLATE, "kind": "plate_96", "slot": "hotel/1", "wells": wells}
    read = {"step": "read_plate", "labware": PLATE, "wavelength_nm": 450}
    dilute = {
        "step": "transfer",
        "source": DYE,
        "destination": PLATE,
        "destination_well": "A1",
        "volume_ul": 100,
    }
    async with open_workcell(tmp_path, units=(ARM, PIPETTOR, READER)) as cell:
        for each in (plate, *STOCK[2:]):
            await cell.edit("inventory_add", **each)
        await begin(cell, read, dilute, read)
        assert code(await outcome(cell)) == "succeeded"
        await cell.edit("inventory_set", barcode=PLATE, wells=[{"well": "A1", "sample": "later"}])
        await cell.restart()
        first, second = (await cell.agent("results", run_id="r"))["measurements"][:2]
        text = (await cell.agent("results_export", run_id="r", format="csv"))["text"]
    assert (first["sample"], first["role"], first["columns"]["Donor"]) == ("S1", "standard", "=D7")
    assert (second["sample"], second["role"]) == (None, None)
    rows = [row for row in csv.DictReader(text[1:].splitlines()) if row["well"] == "A1"]
    shown_as = ("sample", "concentration of S1 (uM)", "dilution", "Donor", "map.value")
    assert [[row[key] for key in shown_as] for row in rows] == [
        ["S1", "8.0", "1.0", "'=D7", "high"],
        ["S1", "4.0", "2.0", "'=D7", "high"],
    ]
