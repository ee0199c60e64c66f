"""Whatever is on has an owner, is made safe, or is announced. The instrument says which."""

import asyncio

import pytest

from hardware_mcp.model.access import Delegation, Grant
from tests.support.bench import Bench, code, eventually
from tests.support.labs import edit

pytestmark = pytest.mark.anyio

D = "doser-01"


def safety(lab):
    return lab / "HardwareType/Doser/safety.yaml"


def instance(lab, line):
    edit(lab / f"HardwareInstance/{D}/instance.md", "type: Doser\n", f"type: Doser\n{line}\n")


def with_rule(lab):
    edit(safety(lab), "audit:", "lease_end: {set: {heater_on: false}}\naudit:")


def waiting(bench):
    return [each.kind for each in bench.service.alerts()]


async def switch_on_and_vanish(bench):
    agent = bench.caller("chat", via="mcp")
    with bench.service.attached(agent.identify()):
        assert code(await agent.set(D, "heater_on", True)) == "succeeded"
        bench.advance(3600)
        assert (await agent.get(D, "heater_on"), waiting(bench)) == (True, [])
    bench.advance(4)


async def test_an_agent_that_vanishes_sets_off_the_rule_without_a_lease(lab, doser):
    with_rule(lab)
    async with Bench(lab) as bench:
        await switch_on_and_vanish(bench)
        await eventually(lambda: not doser.heater_on and not list(bench.kernel.owners))
        assert (doser.writes, waiting(bench)) == (["HEAT 1", "HEAT 0"], [])


async def test_a_script_that_polls_under_its_name_does_not_stand_in_for_it(lab, doser):
    with_rule(lab)
    async with Bench(lab) as bench:
        agent, script = bench.caller("ann", via="mcp"), bench.caller("ann")
        with bench.service.attached(agent.identify()):
            await agent.set(D, "heater_on", True)
        async with asyncio.timeout(30):
            while await script.get(D, "heater_on"):
                bench.advance(1)
        assert doser.writes == ["HEAT 1", "HEAT 0"]


async def test_the_rule_is_followed_also_by_a_device_that_waits_for_a_person(lab, doser):
    with_rule(lab)
    edit(lab / "HardwareType/Doser/protocol.yaml", "timeout_ms: 1000", "timeout_ms: 300")
    doser.primed = True
    async with Bench(lab) as bench:
        agent = bench.caller("chat", via="mcp")
        with bench.service.attached(agent.identify()):
            await agent.set(D, "heater_on", True)
            doser.lose_reply("DOSE")
            assert (await agent.invoke(D, "dispense", {"volume_ul": 5}))["status"] == "unknown"
        bench.advance(4)
        await eventually(lambda: not doser.heater_on)


async def test_an_agent_over_http_has_vanished_after_ten_silent_minutes(lab, doser):
    with_rule(lab)
    async with Bench(lab) as bench:
        token = (await bench.operator("token_create", name="far", role="agent"))["token"]
        agent = bench.caller(via="mcp", local=False, token=token)
        await agent.set(D, "heater_on", True)
        for _ in range(3):
            bench.advance(500)
            assert await agent.get(D, "heater_on") is True
        bench.advance(601)
        await eventually(lambda: not doser.heater_on)


async def test_an_agent_whose_token_is_revoked_has_gone(lab, doser):
    with_rule(lab)
    async with Bench(lab) as bench:
        token = (await bench.operator("token_create", name="far", role="agent"))["token"]
        await bench.caller(token=token).set(D, "heater_on", True)
        told = (await bench.agent("describe", device=D))["on"]
        assert told == {"values": {"heater_on": True}, "owner": "far", "left": None}
        await bench.operator("token_revoke", name="far")
        await eventually(lambda: not doser.heater_on)


@pytest.mark.parametrize("kept", [False, True])
async def test_what_no_rule_switches_off_is_announced_until_somebody_takes_charge(lab, doser, kept):
    if kept:
        with_rule(lab)
        instance(lab, "keep_running: true")
    async with Bench(lab) as bench:
        await switch_on_and_vanish(bench)
        await eventually(lambda: waiting(bench))
        (item,) = (await bench.operator("inbox"))["items"]
        assert (item["kind"], item["device"], doser.writes) == ("left_on", D, ["HEAT 1"])
        assert "heater_on = true" in item["message"]
        assert "chat has gone" in item["message"]
        assert [each.repeats for each in bench.service.alerts()] == [not kept]
        await bench.operator.set(D, "setpoint_c", 37)
        assert waiting(bench) == []


async def test_an_announcement_outlives_a_restart_and_ends_when_the_panel_is_used(lab, doser):
    async with Bench(lab) as bench:
        await switch_on_and_vanish(bench)
        await eventually(lambda: waiting(bench))
        await bench.operator("shutdown", leave_on=True)
        await bench.restart()
        assert (doser.heater_on, waiting(bench)) == (True, ["left_on"])
        doser.heater_on = False
        await eventually(lambda: not waiting(bench))


async def test_the_end_of_a_lease_or_hours_of_silence_leave_nobody_in_charge(bench, doser):
    await bench.agent.set(D, "heater_on", True)
    bench.advance(3 * 3600)
    assert waiting(bench) == []
    bench.advance(2 * 3600)
    assert waiting(bench) == ["left_on"]
    await bench.agent("acquire", devices=[D], ttl_s=60)
    assert waiting(bench) == []
    bench.advance(61)
    await eventually(lambda: waiting(bench) == ["left_on"])


async def test_a_device_that_is_lost_while_on_is_announced(bench, doser):
    await bench.agent.set(D, "heater_on", True)
    doser.power_off()
    await eventually(lambda: waiting(bench) == ["device_lost"])
    doser.power_on()
    await eventually(lambda: not waiting(bench))


async def test_a_shutdown_makes_the_lab_safe_and_says_so(bench, doser):
    await bench.agent.set(D, "heater_on", True)
    answer = await bench.operator("shutdown")
    assert (answer["made_safe"], answer["left_on"], doser.heater_on) == ([D], [], False)


async def test_what_a_person_switched_on_at_the_panel_is_not_ours(lab, doser):
    doser.heater_on = True
    async with Bench(lab) as bench:
        await bench.agent.invoke(D, "prime")
    assert doser.writes == ["PRIME"]


async def test_what_an_action_switches_on_without_saying_so_is_ours(lab, doser):
    doser.faults["PRIME"] = lambda line, carry_out: carry_out("HEAT 1") and carry_out(line)
    async with Bench(lab) as bench:
        await bench.agent.invoke(D, "prime")
        assert doser.heater_on
    assert not doser.heater_on


@pytest.mark.parametrize("why", ["keep_running", "leave_on", "not_confirmed"])
async def test_a_shutdown_names_what_stays_on(lab, doser, why):
    if why == "keep_running":
        edit(safety(lab), "audit:", "keep_running: true\naudit:")
    async with Bench(lab) as bench:
        await bench.agent.set(D, "heater_on", True)
        if why == "not_confirmed":
            doser.power_off()
        answer = await bench.operator("shutdown", leave_on=why == "leave_on")
        assert answer["left_on"] == [{"device": D, "on": {"heater_on": True}, "why": why}]
        assert waiting(bench) == ["halt_pending" if why == "not_confirmed" else "left_on"]
    assert doser.writes == ["HEAT 1"]


async def test_a_stop_still_stops_what_is_to_keep_running(lab, doser):
    instance(lab, "keep_running: true")
    async with Bench(lab) as bench:
        await bench.agent.set(D, "heater_on", True)
        await bench.agent("stop")
        assert not doser.heater_on


async def test_an_apply_makes_safe_only_what_it_takes_out_of_service(lab, bench, doser):
    await bench.agent.set(D, "heater_on", True)
    edit(safety(lab), "max: 65", "max: 60")
    assert "made_safe" not in await bench.apply()
    assert doser.writes == ["HEAT 1"]
    instance(lab, "status: maintenance")
    assert ((await bench.apply())["made_safe"], doser.heater_on, waiting(bench)) == ([D], False, [])


async def test_a_replay_never_passes_an_old_reading_off_as_the_present(bench, doser):
    off = await bench.agent.set(D, "heater_on", False, action_id="X")
    assert await bench.agent.set(D, "heater_on", False, action_id="X") == off | {"replayed": True}
    await bench.caller("bob").set(D, "heater_on", True, action_id="Y")
    for reachable in (True, False):
        again = await bench.agent.set(D, "heater_on", False, action_id="X")
        assert code(again) == ("refused", "action_id_conflict")
        assert "heater_on of doser-01 is now true, after heater_on ('Y') of bob" in again["error"]["message"]
        if reachable:
            doser.power_off()
    assert doser.writes == ["HEAT 0", "HEAT 1"]


async def test_a_repeated_dose_gets_its_record_with_the_device_as_it_is_now(bench, doser):
    doser.primed = True
    first = await bench.agent.invoke(D, "dispense", {"volume_ul": 5}, action_id="X")
    await bench.agent("stop")
    doser.dosing = True
    again = await bench.agent.invoke(D, "dispense", {"volume_ul": 5}, action_id="X")
    assert (first["readings"]["dosing"]["value"], first["state"]) == (False, "READY")
    assert (again["readings"]["dosing"]["value"], again["state"]) == (True, "STOPPED")
    assert (again["status"], doser.writes.count("DOSE 5.0")) == ("succeeded", 1)


@pytest.mark.parametrize(("name", "run_id"), [("ada", None), ("ada#window-2", None), ("ada#run-r1", "r1")])
async def test_a_run_that_calls_through_a_gateway_is_known_as_a_run(bench, name, run_id):
    delegation = Delegation(name=name, role="agent", via="sdk", grants=[Grant()])
    caller = bench.caller(token=bench.operator_token, delegation=delegation)
    assert caller.identify().run_id == run_id
