import asyncio

import pytest

from tests.support.bench import Bench, code, eventually
from tests.support.doser import Doser
from tests.support.labs import edit, make_lab

pytestmark = pytest.mark.anyio
D, E = "doser-01", "doser-02"
LEASED = ("refused", "leased")


@pytest.fixture
def lab(tmp_path, doser):
    with Doser() as second:
        root = make_lab(tmp_path, {D: doser.port, E: second.port})
        edit(
            root / "HardwareType/Doser/safety.yaml", "audit:", "lease_end: {set: {heater_on: false}}\naudit:"
        )
        edit(
            root / "HardwareInstance" / E / "instance.md",
            "limits:",
            "tags: {room: 东}\nlease: required\nlimits:",
        )
        yield root


async def holders(bench):
    return [each["holder"] for each in (await bench.agent("discover"))["devices"]]


async def test_a_lease_keeps_others_from_operating_but_not_from_reading(bench):
    other = bench.caller("agent-b")
    await bench.agent("acquire", devices=[D])
    for caller in (other, bench.operator):
        assert code(await caller.invoke(D, "prime")) == LEASED
        assert code(await caller("release", devices=[D])) == LEASED
    assert await other.get(D, "primed") is False
    assert (await other("describe", device=D))["available_actions"] == []
    await bench.agent("release", devices=[D])
    assert code(await other.invoke(D, "prime")) == "succeeded"


async def test_a_device_can_require_a_lease_and_be_found_by_its_tags(bench):
    assert code(await bench.agent.invoke(E, "prime")) == LEASED
    assert code(await bench.agent("acquire", match={"room": "西"})) == ("refused", "not_found")
    lease = await bench.agent("acquire", match={"class": "liquid_dispenser", "tags": {"room": "东"}})
    assert lease["devices"] == [E]
    assert code(await bench.agent.invoke(E, "prime")) == "succeeded"


async def test_all_or_none_are_held_also_after_a_restart(bench):
    await bench.caller("agent-b")("acquire", devices=[E])
    assert code(await bench.agent("acquire", devices=[D, E])) == LEASED
    assert code(await bench.agent("acquire", devices=[D, "nothing"])) == ("refused", "not_found")
    await bench.restart()
    assert await holders(bench) == [None, "agent-b"]


async def test_the_queue_is_first_come_first_served(bench):
    await bench.agent("acquire", devices=[D])
    both = asyncio.create_task(bench.caller("first")("acquire", devices=[D, E], wait_s=30))
    await asyncio.sleep(0)
    assert code(await bench.caller("jumper")("acquire", devices=[E])) == LEASED
    later = asyncio.create_task(bench.caller("second")("acquire", devices=[D], wait_s=30))
    await bench.agent("release", devices=[D])
    assert (await both)["devices"] == [D, E]
    await bench.caller("first")("release", devices=[D, E])
    assert (await later)["agent"] == "second"


async def test_a_caller_that_leaves_the_queue_holds_nobody_up(bench):
    await bench.agent("acquire", devices=[D])
    gone = asyncio.create_task(bench.caller("gone")("acquire", devices=[D, E], wait_s=30))
    await asyncio.sleep(0)
    gone.cancel()
    assert (await bench.caller("next")("acquire", devices=[E], wait_s=30))["devices"] == [E]


async def test_a_lease_is_renewed_or_expires_whatever_the_wall_clock_does(bench, doser):
    await bench.agent("acquire", devices=[D], ttl_s=60)
    await bench.agent.set(D, "heater_on", True)
    bench.clock.wall_ahead_s = 3600
    bench.advance(50)
    await bench.agent("acquire", devices=[D], ttl_s=60)
    bench.clock.wall_ahead_s = -3600
    bench.advance(50)
    assert (await holders(bench), doser.heater_on) == (["agent-a", None], True)
    bench.advance(11)
    assert "devices" in await bench.caller("next")("acquire", devices=[D], wait_s=30)
    assert doser.heater_on is False
    (ended,) = await bench.events("lease_ended")
    last = (await bench.agent("history"))["actions"][0]
    assert (ended.data["why"], last["agent"], last["args"]) == ("expired", "hwmcp", {"value": False})


async def test_a_lease_over_stdio_ends_with_its_agents_last_process(bench):
    agent = bench.caller("chat", via="mcp")
    with bench.service.attached(agent.identify()):
        with bench.service.attached(agent.identify()):
            await agent("acquire", devices=[D])
        bench.advance(10)
        assert await holders(bench) == ["chat", None]
    bench.advance(5)
    assert await holders(bench) == [None, None]


async def test_work_that_runs_is_finished_before_the_hand_over(bench, doser):
    doser.primed = doser.hold = True
    await bench.agent("acquire", devices=[D], ttl_s=60)
    await bench.agent.invoke(D, "dispense", {"volume_ul": 5}, action_id="a", wait_s=0)
    await eventually(lambda: doser.dosing)
    bench.advance(61)
    assert code(await bench.agent.invoke(D, "prime")) == LEASED
    assert code(await bench.caller("next")("acquire", devices=[D])) == LEASED
    doser.finish()
    await bench.caller("next")("acquire", devices=[D], wait_s=30)
    assert code(await bench.agent("wait", action_id="a")) == "succeeded"
    assert doser.writes == ["DOSE 5.0", "HEAT 0"]


async def test_an_operator_takes_over_and_the_old_holders_commands_end_at_once(bench, doser):
    doser.primed = doser.hold = True
    await bench.agent("acquire", devices=[D])
    await bench.agent.invoke(D, "purge", action_id="queued")
    await bench.agent.invoke(D, "dispense", {"volume_ul": 5}, action_id="a", wait_s=0)
    await eventually(lambda: doser.dosing)
    assert code(await bench.caller("b")("acquire", devices=[D], take_over=True)) == (
        "refused",
        "not_permitted",
    )
    assert (await bench.operator("acquire", devices=[D], take_over=True))["agent"] == "operator"
    assert code(await bench.agent("wait", action_id="a")) == ("cancelled", "leased")
    assert code(await bench.agent("wait", action_id="queued")) == LEASED
    assert code(await bench.agent.invoke(D, "prime")) == LEASED
    assert set(doser.writes) == {"DOSE 5.0", "STOP", "HEAT 0"}
    assert len(await bench.events("lease_taken_over")) == 1


async def test_a_hand_over_that_meets_a_shutdown_is_completed(lab, doser):
    doser.primed = doser.hold = doser.heater_on = True
    async with Bench(lab) as bench:
        await bench.agent("acquire", devices=[D], ttl_s=60)
        await bench.agent.invoke(D, "dispense", {"volume_ul": 5}, wait_s=0)
        await eventually(lambda: doser.dosing)
        bench.advance(61)
        await bench.restart()
        await bench.caller("next")("acquire", devices=[D], wait_s=30)
    assert doser.writes.count("HEAT 0") == 1


async def test_a_long_held_lease_needs_a_person(bench):
    await bench.agent("acquire", devices=[D], ttl_s=86_400)
    assert bench.service.alerts() == []
    bench.advance(4 * 3600)
    assert [each.kind for each in bench.service.alerts()] == ["long_lease"]
