"""What holds a run, and what follows a step that fails."""

import pytest

from tests.support.bench import Bench, code, eventually
from tests.support.labs import edit
from tests.support.runs import (
    at_step,
    begin,
    control,
    dose,
    held_by,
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


def fail(doser, word, *replies):
    """The next such commands are answered so, and not carried out."""
    left = list(replies)
    doser.faults[word] = lambda line, carry_out: left.pop(0) if left else carry_out(line)


def capabilities(lab):
    return lab / "HardwareType" / "Doser" / "capabilities.yaml"


async def test_after_a_cancel_only_halts_reach_the_instruments(bench, doser, second):
    doser.hold = second.hold = doser.primed = second.primed = True
    await begin(bench, dose(1), dose(2), dose(3, device="doser-02", after=[]), dose(4, device="doser-02"))
    await eventually(lambda: doser.dosing and second.dosing)
    run = await bench.agent("cancel", run_id="r")
    assert (run["status"], run["step_counts"]) == ("cancelled", {"cancelled": 2, "pending": 2})
    assert code(await control(bench, "resume")) == ("refused", "invalid_argument")
    await bench.restart()
    assert (doser.writes, second.writes) == (["DOSE 1.0", "STOP"], ["DOSE 3.0", "STOP"])
    assert (await bench.state(), bench.kernel.leases.held) == ("READY", {})


async def test_a_paused_run_can_be_cancelled(bench, doser):
    await begin(bench, hold(100), prime())
    await shown(bench, at_step(1))
    await control(bench, "pause", caller=bench.operator)
    bench.advance(100)
    await shown(bench, lambda run: run["progress"]["done"])
    assert code(await control(bench, "resume")) == ("refused", "not_permitted")
    assert code(await control(bench, "cancel")) == ("cancelled", "stopped")
    assert doser.writes == []


@pytest.mark.parametrize("first", ["lid", "resume"])
async def test_nothing_moves_until_every_hold_is_gone(bench, doser, second, first):
    doser.primed = True
    await begin(bench, hold(100), dose(1, max_delay_s=30), prime(device="doser-02"))
    await shown(bench, at_step(1))
    doser.lid_closed = False
    await control(bench, "pause")
    bench.advance(100)
    await shown(bench, held_by("interlock", "pause"))
    bench.advance(50)
    for each in [first, *{"lid", "resume"} - {first}]:
        assert doser.writes == []
        if each == "lid":
            doser.lid_closed = True
        else:
            await control(bench, "resume")
        if each == first:
            await shown(bench, held_by("pause" if each == "lid" else "interlock"))
    run = await outcome(bench)
    assert (run["status"], doser.writes) == ("succeeded", ["DOSE 1.0"])
    assert [(each["flag"], each["step"]) for each in run["flags"]] == [
        ("delay_missed", 2),
        ("hold_overran", 1),
    ]


async def test_an_interlock_blocks_before_the_run_and_in_mid_step(bench, doser):
    doser.primed = doser.hold = True
    doser.temperature_c = 75
    steps = put("setpoint_c", 30), dose(1, on_failure="end"), dose(2)
    assert code(await bench.agent("start_run", run_id="r", plan=plan(*steps))) == (
        "refused",
        "interlock_open",
    )
    doser.temperature_c = 25
    await bench.agent("start_run", run_id="r", plan=plan(*steps))
    doser.temperature_c = 75
    await bench.operator("approve", id="r")
    await shown(bench, held_by("interlock"))
    assert doser.writes == []
    doser.temperature_c = 25
    await eventually(lambda: doser.dosing)
    doser.temperature_c = 75
    assert reasons(await outcome(bench)) == ["failure"]
    doser.temperature_c, doser.hold = 25, False
    # Part of the dose is out, so only an operator can say what to do about it.
    assert code(await control(bench, "resume")) == ("refused", "needs_attention")
    assert code(await bench.agent("run_resume", run_id="r", failed_step="skip")) == (
        "refused",
        "not_permitted",
    )
    await bench.operator("run_resume", run_id="r", failed_step="skip")
    assert [each["flag"] for each in (await outcome(bench))["flags"]] == ["step_skipped"]
    assert doser.writes == ["SP 30.0", "DOSE 1.0", "STOP", "DOSE 2.0"]


async def test_a_stop_pauses_the_run_and_reset_restarts_nothing(bench, doser):
    await begin(bench, hold(100), prime())
    await shown(bench, at_step(1))
    await bench.caller("other")("stop")
    assert code(await control(bench, "resume")) == ("refused", "stopped")
    await bench.operator("reset")
    bench.advance(100)
    assert reasons(await shown(bench, lambda run: run["progress"]["done"])) == ["stop"]
    assert "run_paused" in [each.kind for each in bench.service.alerts()]
    assert "PRIME" not in doser.writes
    await control(bench, "resume")
    assert code(await outcome(bench)) == "succeeded"


async def test_a_device_that_goes_away_stalls_the_run_and_that_is_announced(bench, doser):
    await begin(bench, hold(10), prime())
    await shown(bench, at_step(1))
    doser.power_off()
    await eventually(lambda: bench.kernel.devices.real("doser-01").state == "OFFLINE")
    bench.advance(10)
    assert not (await shown(bench, held_by("offline")))["stalled"]
    bench.advance(61)
    await shown(bench, lambda run: run["stalled"])
    (event,) = await bench.events("run_stalled")
    assert (event.data["run_id"], event.data["reason"], event.data["step"]) == ("r", "offline", 2)
    assert "run_stalled" in [each.kind for each in bench.service.alerts()]
    doser.power_on()
    assert code(await outcome(bench)) == "succeeded"


async def test_a_wait_records_what_was_reached_and_reports_a_deadline_or_a_lost_setpoint(lab, doser):
    edit(
        capabilities(lab),
        "resolution: 0.1, description: The heater",
        "resolution: 0.1, measured_by: temperature_c, description: The heater",
    )
    steps = put("setpoint_c", 40), step("wait", until="temperature_c > 39", timeout_s=300), prime()
    async with Bench(lab) as bench:
        await begin(bench, *steps)
        await shown(bench, lambda run: run["progress"]["done"] and at_step(2)(run))
        bench.advance(301)
        assert "within 300 s" in (await outcome(bench))["holds"][0]["message"]
        await control(bench, "resume")
        doser.temperature_c = 39.4
        assert code(await outcome(bench)) == "succeeded"
        waited = (await shown(bench))["steps"][1]
        assert (waited["key"]["target"], waited["key"]["actual"]) == (40, 39.4)

        doser.temperature_c = 25
        await begin(bench, *steps, run_id="again")
        await shown(bench, lambda run: run["progress"]["done"] and at_step(2)(run), "again")
        doser.setpoint_c = 25
        assert "lost its setting" in (await outcome(bench, "again"))["holds"][0]["message"]
        assert code(await bench.agent("cancel", run_id="again")) == ("cancelled", "stopped")
    assert doser.writes == ["SP 40.0", "PRIME", "SP 40.0"]


async def test_the_wall_clock_has_no_say_in_a_hold_or_a_lease(bench, doser):
    await begin(bench, hold(600), prime(max_delay_s=60))
    await shown(bench, at_step(1))
    for shift_s, holds in ((3600, ["outage"]), (-3600, [])):
        bench.clock.wall_ahead_s = shift_s
        bench.advance(1)
        # A leap forward may have been a sleep, so somebody has to look.
        assert reasons(await bench.agent("wait", run_id="r", wait_s=30 if holds else 0.55)) == holds
        assert ((await control(bench, "resume"))["status"], doser.writes) == ("running", [])
    bench.advance(600)
    run = await outcome(bench)
    assert (run["status"], run["flags"]) == ("succeeded", [])


async def test_a_declared_safe_fault_is_tried_once_more_and_no_other(lab, doser):
    edit(capabilities(lab), "    timeout_ms: 10000\n", '    timeout_ms: 10000\n    retry_on: ["3"]\n')
    doser.primed = True
    async with Bench(lab) as bench:
        for run_id, replies, status, sent in [
            ("once", ["ERR 3"], "succeeded", 2),
            ("twice", ["ERR 3", "ERR 3"], "failed", 2),
            ("other", ["ERR 1"], "failed", 1),
        ]:
            doser.received.clear()
            fail(doser, "DOSE", *replies)
            await begin(bench, dose(1, on_failure="end"), run_id=run_id)
            assert ((await outcome(bench, run_id))["status"], doser.writes) == (status, sent * ["DOSE 1.0"])
        (record,) = (await shown(bench, run_id="once"))["steps"]
        assert (record["earlier_attempts"][0]["action_id"], record["action_id"]) == ("once/1", "once/1.2")


async def test_a_failed_step_moves_to_another_device_of_the_class(bench, doser, second):
    fail(doser, "PRIME", "ERR 1")
    await begin(bench, prime(on_failure="other_device"))
    assert code(await outcome(bench)) == "succeeded"
    assert (second.writes, (await shown(bench))["steps"][0]["device"]) == (["PRIME"], "doser-02")
    assert bench.kernel.leases.held == {}


async def test_a_quality_condition_that_fails_sends_nothing(bench, doser):
    await begin(bench, step("wait", id="look"), prime(require="look.temperature_c > 30", on_failure="end"))
    run = await outcome(bench)
    assert (run["status"], run["error"]["origin"], doser.writes) == ("failed", "experiment", [])
    assert "look.temperature_c = 25" in run["error"]["message"]


@pytest.mark.parametrize(("found", "doses"), [("done", [1, 2]), ("not-done", [1, 1, 2]), ("partial", [1])])
async def test_an_unknown_outcome_pauses_whatever_the_rule(bench, doser, found, doses):
    doser.primed = doser.hold = True
    await begin(bench, dose(1, on_failure="other_device"), dose(2))
    await eventually(lambda: doser.dosing)
    doser.power_off()
    (reason,) = (await outcome(bench))["holds"]
    assert reason["reason"] == "unknown"
    doser.hold = doser.dosing = False
    doser.power_on()
    assert code(await control(bench, "resume")) == ("refused", "needs_attention")
    await bench.operator("resolve", action_id=reason["action_id"], outcome=found)
    assert code(await outcome(bench)) == "paused"
    await control(bench, "resume")
    assert code(await outcome(bench)) == ("paused" if found == "partial" else "succeeded")
    assert doser.writes == [f"DOSE {each}.0" for each in doses]


async def test_the_remaining_steps_are_replaced_like_a_new_plan(bench, doser):
    await begin(bench, prime(), hold(100), dose(1))
    await shown(bench, at_step(2))
    new = plan(put("setpoint_c", 70), dose(9))
    assert code(await control(bench, "replace", plan=new)) == ("refused", "device_busy")
    await control(bench, "pause")
    bench.advance(100)
    await shown(bench, lambda run: run["progress"]["done"] == 2)
    assert code(await control(bench, "replace", plan=plan(dose(9999)))) == ("refused", "limit_exceeded")
    assert code(await control(bench, "replace", plan=plan(dose(8)))) == "awaiting_approval"
    await bench.operator("deny", id="r")
    run = await outcome(bench)
    assert (run["status"], run["replacement_error"]["code"]) == ("paused", "not_permitted")
    await control(bench, "replace", plan=new)
    assert doser.writes == ["PRIME"]
    await bench.operator("approve", id="r")
    run = await outcome(bench)
    assert (run["status"], run["step_counts"]) == ("succeeded", {"succeeded": 4, "replaced": 1})
    assert doser.writes == ["PRIME", "SP 70.0", "DOSE 9.0"]


@pytest.mark.parametrize("how", ["stop", "shutdown"])
async def test_a_dose_that_was_halted_is_repeated_only_if_an_operator_says_so(bench, doser, how):
    doser.primed = doser.hold = True
    await begin(bench, dose(1, on_failure="other_device"), dose(2))
    await eventually(lambda: doser.dosing)
    await (bench.agent("stop") if how == "stop" else bench.restart())
    await bench.operator("reset")
    doser.hold = False
    assert "failure" in reasons(await outcome(bench))
    assert code(await control(bench, "resume")) == ("refused", "needs_attention")
    assert doser.writes[:2] == ["DOSE 1.0", "STOP"]
    await bench.operator("run_resume", run_id="r", failed_step="repeat")
    assert code(await outcome(bench)) == "succeeded"
    assert [line for line in doser.writes if "DOSE" in line] == ["DOSE 1.0", "DOSE 1.0", "DOSE 2.0"]


@pytest.mark.parametrize("remedy", ["resume", "replace"])
async def test_replacement_steps_are_checked_again_once_approved(bench, doser, remedy):
    await begin(bench, prime(), hold(100), dose(1))
    await shown(bench, at_step(2))
    await control(bench, "pause")
    await control(bench, "replace", plan=plan(put("setpoint_c", 30), dose(9)))
    doser.primed = False
    await bench.operator("approve", id="r")
    await shown(bench, held_by("changed"))
    await bench.restart()
    assert "primed" in (await shown(bench, held_by("changed")))["holds"][0]["message"]
    assert doser.writes == ["PRIME"]
    if remedy == "resume":
        doser.primed = True
        await control(bench, "resume")
    else:
        await control(bench, "replace", plan=plan(prime(), dose(9)))
        await bench.operator("approve", id="r")
    assert code(await outcome(bench)) == "succeeded"
    assert doser.writes == ["PRIME", "SP 30.0" if remedy == "resume" else "PRIME", "DOSE 9.0"]
