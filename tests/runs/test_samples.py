"""A plan with vials, on a bench of derived twins."""

import pytest

from hardware_mcp.kernel.devices.driver_call import DriverCall
from hardware_mcp.model.errors import DeviceFault
from tests.support.planning import planning_bench
from tests.support.runs import begin, outcome, shown

pytestmark = pytest.mark.anyio


async def test_a_failed_sample_is_skipped_and_the_others_are_measured(tmp_path, monkeypatch):
    perform = DriverCall.perform

    async def jam_on_the_first_vial(act):
        if act._action.name == "dose" and act._args["destination_well"] == "A1":
            raise DeviceFault("The powder is caked.")
        return await perform(act)

    monkeypatch.setattr(DriverCall, "perform", jam_on_the_first_vial)
    steps = [
        {"step": "prepare_vials", "volume_ul": 200, "sealed": True},
        {"step": "add_compound", "compound": "urea", "mass_mg": 10, "on_failure": "skip_sample"},
        {"step": "heat_equilibrate", "temperature_c": 30, "duration_s": 10, "allowance_s": 10},
        {"step": "sample", "volume_ul": 20},
        {"step": "inject", "volume_ul": 5},
    ]
    async with planning_bench(tmp_path) as bench:
        await begin(bench, *steps, samples=[{"solvent": "water"}], replicates=2)
        run = await outcome(bench)
        assert (run["status"], run["still_on"]) == ("succeeded", []), run
        assert [each["vials"] for each in run["flags"] if each["flag"] == "sample_skipped"] == [["water-1"]]
        records = (await shown(bench))["steps"]
        sent = (await bench.agent("history", action="inject"))["actions"]
    assert len(sent) == 1
    assert [each["state"] for each in records if each["state"]] == ["probe at temperature", "sample ready"]
    taken = [each for each in records if each["name"] == "sample"]
    assert [(each["sample"]["replicate"], each["status"]) for each in taken] == [
        (1, "skipped"),
        (2, "succeeded"),
    ]
    assert (taken[1]["key"]["actual"], taken[1]["key"]["within"]) == (30, True)
