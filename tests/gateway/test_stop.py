import asyncio

import pytest

from hardware_mcp.federation.gateway.outbox import MESSAGES
from tests.gateway.benches import code, column, eventually, last_stopper
from tests.server.served import dose

pytestmark = pytest.mark.anyio


def stopped(host):
    return [last_stopper(device) for device in host.service.kernel.devices]


async def test_one_stop_halts_every_bench_and_one_reset_clears_it(lab, dosers):
    for number, (name, doser) in enumerate(dosers.items()):
        doser.hold = True
        await lab.call("invoke", **dose(str(number), device=name, wait_s=0))
        await asyncio.to_thread(doser.wait_for, "DOSE")
    report = await lab.call("stop", reason="smoke")
    assert (report["confirmed"], report["recorded"]) == (True, True)
    assert {each["device"] for each in report["devices"]} == dosers.keys()
    assert not any(each.dosing for each in dosers.values())
    assert set((await column(lab, "state")).values()) == {"STOPPED"}
    assert len((await lab.operator("reset"))["devices"]) == 4
    assert set((await column(lab, "state")).values()) == {"READY"}


@pytest.mark.parametrize("fault", ["cut", "frozen"])
async def test_a_bench_that_was_not_reached_is_named_and_stopped_when_it_returns(lab, dosers, fault):
    lab.wires["east"].set(fault)
    report = await lab.call("stop")
    assert (report["confirmed"], [each["bench"] for each in report["unreached"]]) == (False, ["east"])
    lines = {each["device"]: each["confirmed"] for each in report["devices"]}
    assert lines == {"doser-01": False, "east/same": False, "doser-02": True, "west/same": True}
    assert [each["stop_owed"] for each in (await lab.call("bench_list"))["benches"]] == [True, False]
    assert (stopped(lab.hosts["east"]), stopped(lab.hosts["west"])) == ([None] * 2, ["tester"] * 2)

    assert (await lab.call("invoke", **dose("early")))["status"] == "refused"

    await lab.stop()
    lab.wires["east"].set("cut")
    await lab.start()
    assert (await lab.operator("reset"))["unreached"][0]["bench"] == "east"
    lab.wires["east"].set("up")
    async with asyncio.timeout(60):
        while (refusal := code(await lab.call("invoke", **dose("a")))) == "device_offline":
            await asyncio.sleep(0.005)
    assert (refusal, stopped(lab.hosts["east"])) == ("stopped", ["tester"] * 2)
    assert not any(line.startswith("DOSE") for line in dosers["doser-01"].writes)

    async def delivered():
        return not await lab.service.federation.gateway.store.collection(MESSAGES).all()

    await eventually(delivered)


async def test_the_stop_of_one_device_is_owed_too(lab):
    lab.wires["west"].set("cut")
    (line,) = (await lab.call("stop", device="west/same"))["devices"]
    assert (line["device"], line["confirmed"]) == ("west/same", False)
    await lab.online("west", False)
    lab.wires["west"].set("up")
    await lab.online("west")
    assert await column(lab, "state") == dict.fromkeys(["doser-01", "east/same", "doser-02"], "READY") | {
        "west/same": "STOPPED"
    }


async def test_a_stop_does_not_need_the_gateways_store(lab, dosers):
    await lab.service.federation.gateway.store.execute("DROP TABLE {state}")
    assert code(await lab.call("invoke", **dose("a"))) == "unavailable"
    assert (await lab.call("get", device="doser-01"))["state"] == "READY"
    lab.wires["east"].set("cut")
    report = await lab.call("stop")
    assert (report["recorded"], stopped(lab.hosts["west"])) == (False, ["tester"] * 2)
    await lab.online("east", False)
    lab.wires["east"].set("up")
    await lab.online("east")
    assert stopped(lab.hosts["east"]) == ["tester"] * 2
