import asyncio

import pytest

from tests.support.bench import Bench, code, eventually
from tests.support.labs import edit

pytestmark = pytest.mark.anyio
D = "doser-01"


async def test_describe_tells_an_agent_what_it_needs(bench):
    told = await bench.agent("describe", device=D)
    dispense = told["actions"]["dispense"]
    assert "unprimed" in told["know_how"]
    assert told["experience"][0]["title"] == "Cold reagent doses short"
    assert told["properties"]["setpoint_c"]["soft_limits"] == {"max": 65}
    assert dispense["parameters"]["volume_ul"]["limits"] == {"min": 1, "max": 4000}
    assert dispense["parameters"]["volume_ul"]["unit"] == "uL"
    assert dispense["preconditions"] == [{"require": "primed", "hint": "Invoke prime first."}]
    assert (dispense["duration_ms"], dispense["reversible"], dispense["require_operator"]) == (
        500,
        False,
        False,
    )


async def test_discover_finds_by_words_and_asks_no_instrument(bench, doser):
    heard = list(doser.received)
    assert (await bench.agent("discover", query="BENCH dispense"))["total"] == 1
    assert (await bench.agent("discover", query="laser"))["devices"] == []
    assert doser.received == heard


async def test_get_asks_the_instrument_unless_an_age_is_allowed(bench, doser):
    await bench.agent("get", device=D)
    doser.temperature_c = 30.0
    cached = await bench.agent("get", device=D, names=["temperature_c"], max_age_ms=60_000)
    assert cached["readings"]["temperature_c"]["value"] == 25.0
    assert await bench.agent.get(D, "temperature_c") == 30.0
    assert code(await bench.agent("get", device=D, names=["temp"])) == ("refused", "not_found")


async def test_what_was_cached_is_dropped_when_the_link_is_opened_again(bench, doser):
    await bench.agent("get", device=D)
    doser.power_off()
    doser.temperature_c = 30.0
    doser.power_on()
    await eventually(lambda: doser.received.count("*IDN?") == 2)
    answer = await bench.agent("get", device=D, max_age_ms=60_000)
    assert answer["readings"]["temperature_c"]["value"] == 30.0


async def test_wait_until_a_condition_holds(bench, doser):
    hot = {"device": D, "until": "temperature_c > 36"}
    assert (await bench.agent("wait", **hot, wait_s=0))["met"] is False
    waiting = asyncio.create_task(bench.agent("wait", **hot, stable_s=0.02))
    doser.temperature_c = 37.0
    assert (await waiting)["met"] is True
    assert code(await bench.agent("wait", device=D, until="temp > 1")) == ("refused", "invalid_argument")
    assert code(await bench.agent("wait", device=D)) == ("refused", "invalid_argument")


async def test_wait_gives_the_events_after_a_cursor_but_not_those_of_anothers_twin(bench):
    cursor = (await bench.agent("wait", cursor=0))["cursor"]
    waiting = asyncio.create_task(bench.agent("wait", cursor=cursor))
    await bench.caller("agent-b").invoke(D + "@sim", "prime")
    await bench.agent("get", device=D)
    await bench.agent.invoke(D, "prime")
    first = (await waiting)["events"][0]
    assert (first["kind"], first["device"]) == ("action_dispatched", D)


async def test_history_is_paged_newest_first_and_filtered(bench):
    for value in (10, 20, 99, 30):
        await bench.agent.set(D, "setpoint_c", value)
    first = await bench.agent("history", device=D, limit=3)
    rest = await bench.agent("history", device=D, limit=3, before=first["next_before"])
    assert [each["args"]["value"] for each in first["actions"] + rest["actions"]] == [30, 99, 20, 10]
    assert rest["next_before"] is None
    assert len((await bench.agent("history", status="refused"))["actions"]) == 1
    assert (await bench.agent("history", until="2001-01-01"))["actions"] == []
    assert code(await bench.agent("history", since="yesterday")) == ("refused", "invalid_argument")


async def test_a_polled_property_is_kept_as_a_series(lab, doser):
    edit(
        lab / "HardwareType/Doser/capabilities.yaml",
        "description: At the",
        "poll_ms: 10, description: At the",
    )
    async with Bench(lab) as bench:
        await eventually(lambda: doser.received.count("TEMP?") > 3)
        answer = await bench.agent("history", device=D, property="temperature_c", limit=2)
    assert (answer["unit"], [each["value"] for each in answer["series"]]) == ("degC", [25.0, 25.0])


async def test_an_alarm_fails_the_device_until_it_is_reset(bench):
    device = bench.kernel.devices.real(D)
    device.on_alarm("20", "Little tape left.", False)
    assert (await bench.agent.invoke(D, "prime"))["alarms"][0]["code"] == "20"
    device.on_alarm("52", "Circuit fault.", True)
    await bench.restart()
    assert await bench.state() == "FAILED"
    assert code(await bench.agent.invoke(D, "prime")) == ("refused", "needs_attention")
    await bench.operator("reset", device=D)
    assert code(await bench.agent.invoke(D, "prime")) == "succeeded"
