"""What a run leaves behind, however it ends."""

import asyncio

import pytest

from hardware_mcp.model.layout import state_dir
from tests.support.bench import Bench, code, eventually
from tests.support.labs import edit
from tests.support.runs import (
    at_step,
    begin,
    control,
    dose,
    hold,
    outcome,
    plan,
    prime,
    put,
    reasons,
    shown,
    step,
)

pytestmark = pytest.mark.anyio

D, OTHER = "doser-01", "doser-02"
HEAT = put("setpoint_c", 60), put("heater_on", True)
SAFE = ["STOP", "HEAT 0"]


def waiting(bench):
    return [each.kind for each in bench.service.alerts()]


async def cancelled_in_a_hold(bench, *steps, **keys):
    await begin(bench, *steps, hold(600), **keys)
    await shown(bench, at_step(len(steps) + 1))
    return await control(bench, "cancel")


def flags(run):
    return [each["flag"] for each in run["flags"]]


async def test_a_cancelled_run_makes_safe_what_it_switched_on(bench, doser, second):
    await bench.agent.set(OTHER, "heater_on", True)
    run = await cancelled_in_a_hold(bench, *HEAT, prime(device=OTHER))
    assert (run["status"], doser.writes) == ("cancelled", ["SP 60.0", "HEAT 1", *SAFE])
    assert second.writes == ["HEAT 1", "PRIME"], "That heater is somebody else's."
    assert ([each["device"] for each in run["still_on"]], waiting(bench)) == ([OTHER], [])


async def test_a_run_that_fails_makes_safe_what_it_changed(bench, doser):
    await bench.agent.set(D, "heater_on", True)
    doser.faults["PRIME"] = lambda *_: "ERR 1"
    await begin(bench, put("setpoint_c", 60), prime(), on_failure="end")
    run = await outcome(bench)
    assert (run["status"], run["still_on"], doser.heater_on) == ("failed", [], False)


async def test_what_a_run_that_succeeds_leaves_on_is_announced(bench, doser):
    await begin(bench, *HEAT)
    assert (code(await outcome(bench)), doser.heater_on, waiting(bench)) == ("succeeded", True, ["left_on"])


@pytest.mark.parametrize("by", ["leave_on", "keep_running"])
async def test_what_is_meant_to_stay_on_does_and_is_announced(lab, doser, by):
    kept = "keep_running: true\n" * (by == "keep_running")
    edit(
        lab / "HardwareType/Doser/safety.yaml",
        "audit:",
        f"{kept}lease_end: {{set: {{heater_on: false}}}}\naudit:",
    )
    async with Bench(lab) as bench:
        run = await cancelled_in_a_hold(bench, *HEAT, leave_on=[D] * (by == "leave_on"))
        assert (doser.writes, waiting(bench)) == (["SP 60.0", "HEAT 1"], ["left_on"])
        assert [each["name"] for each in run["still_on"]] == ["heater_on"]


async def test_the_approval_shows_the_cleanup_and_what_is_left_on(bench):
    await bench.agent("start_run", run_id="r", plan=plan(*HEAT, cleanup=[put("setpoint_c", 70)], leave_on=D))
    (asked,) = (await bench.operator("approvals"))["approvals"]
    assert (asked["steps"][-1]["summary"], asked["leave_on"]) == ("Clean-up: Set setpoint_c to 70", [D])
    assert ["soft limit" in asked["why"][0], "leaves doser-01 on" in asked["why"][1]] == [True, True]


@pytest.mark.parametrize(
    ("keys", "step_number", "cause"),
    [
        ({"cleanup": [put("setpoint_c", 99)]}, 2, "limit_exceeded"),
        ({"cleanup": [prime(after=1)]}, 2, "invalid_argument"),
        ({"cleanup": prime()}, None, "invalid_argument"),
        ({"leave_on": ["doser-1"]}, None, "not_found"),
        ({"leave_on": [OTHER]}, None, "invalid_argument"),
    ],
)
async def test_both_are_checked_with_the_plan(bench, keys, step_number, cause):
    report = await bench.agent("check_plan", plan=plan(prime(), **keys))
    assert [(each["step"], each["code"]) for each in report["errors"]] == [(step_number, cause)]


async def test_the_cleanup_runs_once_however_the_run_ends(bench, doser):
    cleanup = [step("invoke", action="purge"), put("setpoint_c", 20)]
    await begin(bench, prime(), run_id="good", cleanup=cleanup)
    assert (code(await outcome(bench, "good")), doser.writes) == ("succeeded", ["PRIME", "PURGE", "SP 20.0"])
    doser.received.clear()
    run = await cancelled_in_a_hold(bench, prime(), put("heater_on", True), cleanup=cleanup)
    assert (flags(run), doser.writes) == ([], ["PRIME", "HEAT 1", "PURGE", "SP 20.0", *SAFE])


async def test_a_step_of_the_cleanup_that_fails_keeps_nothing_on(bench, doser, second):
    await begin(bench, *HEAT, hold(600), cleanup=[prime(device=OTHER), put("setpoint_c", 20)])
    await shown(bench, at_step(3))
    second.power_off()
    run = await control(bench, "cancel")
    assert (run["status"], flags(run)) == ("cancelled", ["cleanup_failed"])
    assert doser.writes == ["SP 60.0", "HEAT 1", "SP 20.0", *SAFE]


@pytest.mark.parametrize("during", [False, True])
async def test_a_stop_ends_the_cleanup_but_not_the_making_safe(bench, doser, second, during):
    await begin(bench, *HEAT, prime(device=OTHER), hold(600), cleanup=[hold(600), put("setpoint_c", 20)])
    await shown(bench, at_step(4))
    if during:
        live = bench.service.runs.live["r"]
        live.conclude("cancelled")
        await shown(bench, at_step(5))
    await bench.agent("stop", device=OTHER)
    run = await control(bench, "cancel")
    assert (flags(run)[-1], doser.writes) == ("cleanup_skipped", ["SP 60.0", "HEAT 1", *SAFE])


@pytest.mark.parametrize("shut_down", [False, True])
async def test_a_cleanup_does_not_go_on_by_surprise_after_an_outage(bench, doser, shut_down):
    await begin(bench, *HEAT, hold(600), cleanup=[hold(600), prime()])
    await shown(bench, at_step(3))
    bench.service.runs.live["r"].conclude("cancelled")
    await shown(bench, at_step(4))
    if shut_down:
        await bench.__aexit__()
    bench.clock.ahead_s = 8 * 3600
    if shut_down:
        await bench.__aenter__()
    run = await outcome(bench)
    assert (run["status"], flags(run)[-1]) == ("cancelled", "cleanup_skipped")
    assert doser.writes == ["SP 60.0", "HEAT 1", *SAFE]


async def test_new_steps_keep_the_cleanup(bench, doser):
    await begin(bench, prime(), hold(600), cleanup=[put("setpoint_c", 20)])
    await shown(bench, at_step(2))
    await control(bench, "pause")
    await control(bench, "replace", caller=bench.operator, plan=plan(dose(5)))
    await shown(bench, lambda run: run["status"] == "succeeded")
    assert doser.writes == ["PRIME", "DOSE 5.0", "SP 20.0"]


@pytest.mark.parametrize("between_runs", [False, True])
async def test_a_cancelled_campaign_makes_safe_what_its_runs_switched_on(bench, doser, between_runs):
    steps = put("setpoint_c", "${t}"), put("heater_on", True), step("wait", id="look"), hold(600)
    campaign = {"factors": {"t": [30, 40]}, "maximize": "look.temperature_c", "max_runs": 2, "veto_s": 0}
    await begin(
        bench, *steps[:-1] if between_runs else steps, campaign=campaign | {"veto_s": 60 * between_runs}
    )
    if between_runs:
        await shown(bench, lambda run: run["waiting"])
        bench.advance(61)
        await shown(bench, lambda run: run["progress"]["done"] == 1)
    await eventually(lambda: doser.heater_on)
    run = await control(bench, "cancel")
    assert (run["status"], doser.heater_on, waiting(bench)) == ("cancelled", False, [])


async def test_a_campaign_that_is_cancelled_as_it_starts_a_run_leaves_none_waiting(bench, monkeypatch):
    runs, started = bench.service.runs, []
    start = runs.start

    async def slowly(caller, run_id, *args, **named):
        answer = await start(caller, run_id, *args, **named)
        if run_id != "r":
            started.append(run_id)
            campaign = await runs.find(caller, "r")
            await campaign.until(lambda: campaign.state.ending)
            for _ in range(20):  # So that the step has been cancelled by the time that this returns.
                await asyncio.sleep(0)
        return answer

    monkeypatch.setattr(runs, "start", slowly)
    campaign = {"factors": {"t": [30, 40]}, "maximize": "look.temperature_c", "max_runs": 2, "veto_s": 0}
    await begin(bench, put("setpoint_c", "${t}"), step("wait", id="look"), campaign=campaign)
    await eventually(lambda: started)
    assert ((await control(bench, "cancel"))["status"], waiting(bench)) == ("cancelled", [])


async def test_a_shutdown_in_a_heated_hold_switches_off_and_pauses_the_run(bench, doser):
    await begin(bench, *HEAT, hold(600), prime())
    await shown(bench, at_step(3))
    await bench.operator("shutdown", leave_on=True)
    await bench.restart()
    assert (doser.heater_on, (await shown(bench))["status"], waiting(bench)) == (True, "running", [])
    await bench.restart()
    assert (doser.heater_on, reasons(await outcome(bench))) == (False, ["interlock"])


@pytest.mark.parametrize("kept_bytes", [0, 5000])
async def test_a_run_whose_file_is_cut_short_frees_its_heater(lab, doser, kept_bytes):
    async with Bench(lab) as bench:
        await begin(bench, *HEAT, hold(600))
        await shown(bench, at_step(3))
        await bench.operator("shutdown", leave_on=True)
        await bench.__aexit__()
        for file in state_dir(lab).glob("runs.sqlite*"):
            file.write_bytes(file.read_bytes()[:kept_bytes])
        await bench.__aenter__()
        await eventually(lambda: not (doser.heater_on or bench.kernel.leases.held))
        await eventually(lambda: not bench.kernel.leases.holder(bench.kernel.devices.real(D)))
        assert code(await bench.operator.set(D, "heater_on", False)) == "succeeded"


@pytest.mark.parametrize("hand", ["ahead_s", "wall_ahead_s"])
async def test_a_machine_that_sleeps_in_a_hold_starts_nothing_when_it_wakes(bench, doser, hand):
    await begin(bench, hold(10), prime())
    await shown(bench, at_step(1))
    await bench.agent("start_run", run_id="waits", plan=plan(prime(device=OTHER)))
    setattr(bench.clock, hand, 8 * 3600)
    assert code(await bench.operator("approve", id="waits"))[0] == "refused"
    assert (reasons(await outcome(bench)), doser.writes) == (["outage"], [])
