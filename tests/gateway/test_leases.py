import asyncio

import pytest

from tests.gateway.benches import code, column, eventually
from tests.server.served import dose, until

pytestmark = pytest.mark.anyio

BOTH = ["doser-01", "doser-02"]


def held(lab):
    return {
        f"{name}/{device.name}": lease.agent
        for name, host in lab.hosts.items()
        for device, lease in host.service.kernel.leases.held.items()
    }


async def test_all_or_none(lab):
    other = lab.caller(agent="other")
    await lab.hosts["west"].call("acquire", lab.hosts["west"].caller(agent="local"), devices=["same"])
    assert code(await lab.call("acquire", devices=["doser-01", "west/same"])) == "leased"
    assert held(lab) == {"west/same": "local"}
    assert (await lab.call("acquire", devices=BOTH))["devices"] == BOTH
    assert [(await column(lab, "holder"))[name] for name in BOTH] == ["tester"] * 2
    assert code(await lab.call("invoke", other, **dose("a"))) == "leased"
    assert code(await lab.call("release", other, devices=BOTH)) == "leased"
    assert (await lab.call("release", devices=BOTH))["released"] == BOTH
    assert held(lab) == {"west/same": "local"}


async def test_a_refusal_takes_back_only_what_was_new(lab):
    narrow = lab.caller(await lab.token("narrow", devices=["doser-01", "east/same"]))
    await lab.call("acquire", narrow, devices=["doser-01"])
    assert code(await lab.call("acquire", narrow, devices=[*BOTH, "east/same"])) == "not_permitted"
    assert held(lab) == {"east/doser-01": "narrow"}


async def test_nothing_is_held_while_queueing(lab):
    other = lab.caller(agent="other")
    await lab.call("acquire", other, devices=["doser-02"])
    queueing = asyncio.create_task(lab.call("acquire", devices=BOTH, wait_s=60))
    await until(lambda: lab.hosts["west"].service.kernel.leases._queue)
    assert held(lab) == {"west/doser-02": "other"}
    await lab.call("release", other, devices=["doser-02"])
    assert (await queueing)["devices"] == BOTH


async def test_agents_that_want_the_same_devices_take_turns(lab):
    async def turn(name, devices):
        caller = lab.caller(agent=name)
        assert "error" not in await lab.call("acquire", caller, devices=devices, wait_s=120)
        assert held(lab) == {"east/doser-01": name, "west/doser-02": name}
        await lab.call("release", caller, devices=devices)

    await asyncio.gather(*(turn(f"agent-{n}", BOTH[:: (-1) ** n]) for n in range(4)))


async def test_a_lease_whose_answer_was_lost_is_given_back(lab, monkeypatch):
    monkeypatch.setattr("hardware_mcp.federation.gateway.follower._REFRESH_S", 0.1)
    lab.wires["west"].set("deaf")
    asking = asyncio.create_task(lab.call("acquire", devices=BOTH))
    await until(lambda: len(held(lab)) == 2)
    lab.wires["west"].set("cut")
    assert code(await asking) == "device_offline"
    assert held(lab) == {"west/doser-02": "tester"}
    await lab.online("west", False)
    lab.wires["west"].set("up")
    await lab.online("west")
    assert held(lab) == {}


async def test_a_match_looks_on_every_bench(lab):
    match = {"class": "liquid_dispenser"}
    callers = [lab.caller(agent=f"agent-{number}") for number in range(5)]
    got = [(await lab.call("acquire", each, match=match))["devices"] for each in callers[:4]]
    assert sorted(name for (name,) in got) == ["doser-01", "doser-02", "east/same", "west/same"]
    assert (await lab.call("acquire", callers[3], match=match))["devices"] == got[3]
    assert code(await lab.call("acquire", callers[4], match=match)) == "leased"
    assert code(await lab.call("acquire", match={"class": "oven"})) == "not_found"
    queueing = asyncio.create_task(lab.call("acquire", callers[4], match=match, wait_s=60))
    await lab.call("release", callers[2], devices=got[2])
    assert (await queueing)["devices"] == got[2]


async def test_a_lease_over_stdio_ends_with_its_agent(lab, monkeypatch):
    monkeypatch.setattr("hardware_mcp.federation.gateway.follower.HEARTBEAT_S", 0.1)
    client, leases = await lab.served.mcp(agent="ada"), lab.hosts["east"].service.kernel.leases
    await client.tool("acquire", devices=["doser-01"])
    await until(lambda: [lease.orphaned for lease in leases.held.values()] == [None])
    client.close()

    async def free():
        return (await column(lab, "holder"))["doser-01"] is None

    await eventually(free)
