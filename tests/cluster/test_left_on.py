"""Owners, reservations and rules hold through a gateway as they do on a bench."""

import pytest

from hardware_mcp.demo.workcell import ARM
from tests.cluster.test_across import EAST, WEST, begin, two_benches
from tests.gateway.benches import eventually, linked
from tests.server.served import until
from tests.support.bench import code
from tests.support.labs import edit
from tests.support.planning import invoke
from tests.support.runs import hold, put
from tests.support.workcell import SMALL, make_workcell

pytestmark = pytest.mark.anyio


async def in_step(lab, number):
    run = lab.service.runs.live["r"]
    await until(lambda: run.state.status_of(number) == "running")


async def inbox(lab):
    return [(each["kind"], each["device"]) for each in (await lab.operator("inbox"))["items"]]


async def test_a_cancelled_run_cleans_up_and_makes_safe_on_each_bench(tmp_path):
    async with two_benches(tmp_path) as lab:
        steps = put("heater_on", True), put("heater_on", True, device=WEST), hold(600)
        await begin(lab, *steps, cleanup=[put("setpoint_c", 20)], leave_on=[WEST])
        await in_step(lab, 3)
        assert (await lab.call("cancel", run_id="r"))["status"] == "cancelled"
        assert (lab.east.writes, lab.west.writes) == (["HEAT 1", "SP 20.0", "STOP", "HEAT 0"], ["HEAT 1"])
        assert await eventually(lambda: inbox(lab)) == [("left_on", WEST)]


async def test_an_agent_that_vanishes_from_the_gateway_sets_off_the_benchs_rule(tmp_path):
    def prepare(east, west):
        edit(
            east / "HardwareType/Doser/safety.yaml", "audit:", "lease_end: {set: {heater_on: false}}\naudit:"
        )

    async with two_benches(tmp_path, prepare) as lab:
        client = await lab.served.mcp(agent="ada")
        await client.tool("set", device=EAST, name="heater_on", value=True, action_id="on")
        client.close()
        await until(lambda: lab.east.writes == ["HEAT 1", "HEAT 0"])


async def test_the_gateways_rules_bind_a_single_call_on_a_bench(tmp_path):
    rules = [{"name": "little", "require": "step.volume_ul < 100"}]
    async with two_benches(tmp_path, settings={"rules": rules}) as lab:
        for volume_ul, ending in ((500, ("refused", "lab_rule")), (50, "succeeded")):
            asked = {"action": "dispense", "args": {"volume_ul": volume_ul}, "action_id": str(volume_ul)}
            assert code(await lab.call("invoke", device=EAST, **asked)) == ending
        assert lab.east.writes == ["DOSE 50.0"]


async def test_a_gateways_run_reserves_its_labware_on_the_bench(tmp_path):
    async with linked(tmp_path, {"cell": make_workcell(tmp_path / "cell", units=SMALL)}) as lab:
        cell = lab.hosts["cell"]
        await cell.operator("inventory_add", barcode="P", kind="plate_96", slot="hotel/1")
        await begin(
            lab, invoke(ARM, "home"), hold(10**6), invoke(ARM, "transfer", source="P", destination="hotel/2")
        )
        await in_step(lab, 2)
        move = {"device": ARM, "action": "transfer", "args": {"source": "P", "destination": "hotel/3"}}
        assert code(await cell.call("invoke", **move, action_id="early")) == ("refused", "leased")
        assert code(await cell.operator("inventory_move", barcode="P", slot="hotel/4")) == (
            "refused",
            "leased",
        )
        await lab.call("control_run", run_id="r", action="pause")
        await eventually(lambda: cell.operator("inventory_move", barcode="P", slot="hotel/4"), "labware")
        await lab.call("cancel", run_id="r")
        assert code(await cell.call("invoke", **move, action_id="late")) == "succeeded"
