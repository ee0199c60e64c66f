"""Approval, leases and the ordinary course of a run."""

import asyncio

import pytest

from hardware_mcp.api.operations.runs import is_over
from hardware_mcp.plans.compiled import CompiledStep
from hardware_mcp.runs import control as controls
from tests.support.bench import code, eventually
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


async def test_one_approval_covers_what_the_plan_listed(bench, doser):
    steps = put("setpoint_c", 70), put("heater_on", True), prime(), dose(50), step("invoke", action="purge")
    started = await bench.agent("start_run", run_id="r", plan=plan(*steps), reason="to try it")
    assert (started["run_id"], started["status"]) == ("r", "awaiting_approval")
    (asked,) = (await bench.operator("approvals"))["approvals"]
    assert (asked["run_id"], asked["reason"], len(asked["steps"])) == ("r", "to try it", 5)
    assert [why[:6] for why in asked["why"]] == ["Step 1", "Step 5"]
    assert [each.kind for each in bench.service.alerts()] == ["approval"]
    assert code(await bench.agent("approve", id="r")) == ("refused", "not_permitted")
    assert code(await control(bench, "resume")) == ("refused", "not_permitted")
    assert doser.writes == []

    await bench.operator("approve", id="r")
    run = await outcome(bench)
    assert (run["status"], run["progress"]["fraction"]) == ("succeeded", 1)
    assert doser.writes == ["SP 70.0", "HEAT 1", "PRIME", "DOSE 50.0", "PURGE"]
    assert run["still_on"] == [{"device": "doser-01", "name": "heater_on", "value": True, "safe": False}]
    records = (await bench.agent("history"))["actions"][::-1]
    assert [(each["run_id"], each["step"], each["agent"], each["approved_by"]) for each in records] == [
        ("r", number, "agent-a", "operator" if number in (1, 5) else None) for number in range(1, 6)
    ]
    times = [each[key] for each in (await shown(bench))["steps"] for key in ("commanded_at", "finished_at")]
    assert times == sorted(times)
    # The approval was the run's alone, and anyone may switch off what it left on.
    assert code(await bench.agent.invoke("doser-01", "purge")) == "awaiting_approval"
    assert (await bench.caller("other")("stop", device="doser-01"))["confirmed"]
    assert not doser.heater_on


async def test_an_operators_own_run_needs_no_approval_except_over_mcp(bench, doser):
    over_mcp = bench.caller(token=bench.operator_token, via="mcp")
    assert code(await over_mcp("start_run", run_id="m", plan=plan(prime()))) == "awaiting_approval"
    assert code(await bench.operator("start_run", run_id="r", plan=plan(put("setpoint_c", 70)))) == "running"
    assert code(await outcome(bench)) == "succeeded"
    assert doser.writes == ["SP 70.0"]


async def test_a_repeated_start_starts_nothing(bench, doser):
    request = {"run_id": "r", "plan": plan(prime(), dose(5))}
    answers = await asyncio.gather(*(bench.operator("start_run", **request) for _ in range(3)))
    assert sorted(each["replayed"] for each in answers) == [False, True, True]
    await outcome(bench)
    await bench.restart()
    assert code(await bench.operator("start_run", **request)) == "succeeded"
    conflict = ("refused", "action_id_conflict")
    assert code(await bench.operator("start_run", run_id="r", plan=plan(prime()))) == conflict
    assert code(await bench.agent("start_run", **request)) == conflict
    bench.advance(3600)
    assert code(await bench.operator("start_run", **request)) == conflict
    assert doser.writes == ["PRIME", "DOSE 5.0"]


async def test_a_bad_request_makes_no_run(bench, doser):
    refusal = await bench.agent("start_run", run_id="r", plan=plan(dose(5), put("setpoint_c", 99)))
    assert [(each["step"], each["code"]) for each in refusal["errors"]] == [
        (1, "precondition_failed"),
        (2, "limit_exceeded"),
    ]
    for params in ({}, {"plan": plan(prime()), "procedure": "p"}, {"plan": plan(prime()), "run_id": "a\nb"}):
        assert code(await bench.agent("start_run", **{"run_id": "r"} | params)) == (
            "refused",
            "invalid_argument",
        )
    narrowed = bench.caller("narrow", allow=("flash",))
    assert code(await narrowed("start_run", run_id="r", plan=plan(prime()))) == ("refused", "not_permitted")
    assert code(await bench.agent("wait", run_id="r")) == ("refused", "not_found")
    assert code(await bench.agent("wait", run_id="r", cursor=0)) == ("refused", "invalid_argument")
    assert (await bench.agent("run_list"))["runs"] == []
    assert not (bench.root / ".hwmcp" / "runs.sqlite").exists()


@pytest.mark.parametrize("how", ["denied", "in time", "policy changed", "stopped", "cancelled"])
async def test_a_run_that_loses_its_chance_of_approval_ends(bench, doser, how):
    await bench.agent("start_run", run_id="r", plan=plan(prime()))
    if how == "denied":
        await bench.operator("deny", id="r", reason="not today")
    elif how == "in time":
        bench.advance(1000)
    elif how == "policy changed":
        edit(bench.root / "HardwareType" / "Doser" / "safety.yaml", "max: 65", "max: 66")
        await bench.apply()
    else:
        await (bench.agent("stop") if how == "stopped" else bench.agent("cancel", run_id="r"))
        await bench.operator("reset")
    assert code(await bench.operator("approve", id="r")) == ("refused", "not_found")
    run = await outcome(bench)
    assert run["status"] == "cancelled"
    assert how in run["error"]["message"]
    assert "PRIME" not in doser.writes


async def test_it_is_checked_again_at_the_start(bench, doser):
    doser.primed = True
    await bench.agent("start_run", run_id="r", plan=plan(put("setpoint_c", 30), dose(5)))
    doser.primed = False
    await bench.operator("approve", id="r")
    assert code(await outcome(bench)) == ("failed", "precondition_failed")
    assert doser.writes == []


async def test_an_approval_does_not_outlast_the_policy_that_it_was_given_under(bench, doser):
    await begin(bench, hold(100), put("setpoint_c", 70))
    await shown(bench, at_step(1))
    edit(bench.root / "HardwareType" / "Doser" / "safety.yaml", "max: 5000", "max: 4000")
    await bench.apply()
    bench.advance(100)
    assert "does not cover" in (await outcome(bench))["holds"][0]["message"]
    assert doser.writes == []


async def test_a_revoked_token_ends_its_runs_steps(bench, doser):
    bot = bench.caller(token=(await bench.operator("token_create", name="bot", role="agent"))["token"])
    await begin(bench, hold(100), prime(), caller=bot)
    await shown(bench, at_step(1))
    await bench.operator("token_revoke", name="bot")
    bench.advance(100)
    assert "revoked" in (await outcome(bench))["holds"][0]["message"]
    assert doser.writes == []


async def test_independent_steps_run_side_by_side(bench, doser, second):
    doser.hold = second.hold = doser.primed = second.primed = True
    await begin(bench, dose(1), dose(2, device="doser-02", after=[]), put("setpoint_c", 30, after=[1, 2]))
    await eventually(lambda: doser.dosing and second.dosing)
    part = (await bench.agent("describe", device="doser-01"))["run"]
    assert (part["run_id"], part["lease"], part["steps_left"]) == ("r", "run", 2)
    assert [each["status"] for each in part["next"]] == ["running", "pending"]
    doser.finish()
    await shown(bench, lambda run: run["progress"]["done"] == 1)
    assert doser.writes == ["DOSE 1.0"]
    second.finish()
    assert code(await outcome(bench)) == "succeeded"


async def test_runs_queue_in_turn_and_keep_everyone_else_out(bench, doser):
    doser.hold = doser.primed = True
    for number in (1, 2, 3):
        await begin(bench, dose(number), dose(10 * number), run_id=f"r{number}")
        await shown(bench, lambda run: run["current"] or run["waiting"], f"r{number}")
    assert (await shown(bench, run_id="r3"))["waiting"][0]["reason"] == "queued"
    assert code(await bench.agent.set("doser-01", "setpoint_c", 30)) == ("refused", "leased")
    assert code(await control(bench, "cancel", "r1", bench.caller("other"))) == ("refused", "not_permitted")
    doser.hold = doser.dosing = False
    assert code(await outcome(bench, "r3")) == "succeeded"
    assert [float(line[5:]) for line in doser.writes] == [1, 10, 2, 20, 3, 30]
    assert code(await bench.agent.set("doser-01", "setpoint_c", 30)) == "succeeded"


async def test_a_shared_device_is_leased_for_a_step_at_a_time(bench, doser):
    await begin(bench, prime(), hold(100), dose(1), shared=["doser-01"])
    await shown(bench, at_step(2))
    await begin(bench, dose(2), run_id="other", shared=["doser-01"])
    assert code(await outcome(bench, "other")) == "succeeded"
    bench.advance(100)
    assert code(await outcome(bench)) == "succeeded"
    assert doser.writes == ["PRIME", "DOSE 2.0", "DOSE 1.0"]


async def test_a_lease_that_is_taken_over_pauses_the_run(bench, doser):
    await begin(bench, hold(100), prime())
    await shown(bench, at_step(1))
    await bench.operator("acquire", devices=["doser-01"], take_over=True)
    await bench.operator("release", devices=["doser-01"])
    bench.advance(100)
    assert reasons(await shown(bench, lambda run: run["progress"]["done"])) == ["lease"]
    assert doser.writes == []
    await control(bench, "resume")
    assert code(await outcome(bench)) == "succeeded"


async def test_a_rehearsal_touches_only_its_owners_twins(bench, doser):
    steps = put("setpoint_c", 70), prime(), hold(20), dose(5)
    await bench.agent("start_run", run_id="r", plan=plan(*steps), rehearse=True)
    run = await outcome(bench)
    assert (run["status"], run["rehearsal"]) == ("succeeded", True)
    assert await bench.agent.get("doser-01@sim", "setpoint_c") == 70
    assert doser.writes == []
    other = bench.caller("other")
    assert code(await other("wait", run_id="r")) == ("refused", "not_found")
    assert not [
        e for e in (await other("wait", cursor=0, wait_s=0))["events"] if e["kind"].startswith("run_")
    ]


async def test_added_steps_go_first_and_have_no_approval(bench, doser):
    def extra(number, name, args, **keys):
        fields = {
            "kind": "invoke",
            "summary": name,
            "plan_step": 0,
            "operation": "standard",
            "device": "doser-01",
        }
        return CompiledStep(number=number, name=name, args=args, **fields, **keys)

    async def insert(run, ended, record):
        if ended.number == 2:
            purge = extra(5, "purge", {}, after=[4], approvals=["purge always needs an operator."])
            controls.add_steps(run, [extra(4, "dispense", {"volume_ul": 7.0}, after=[2]), purge], before=[3])

    bench.service.runs.executor.subscribe(insert)
    await begin(bench, prime(), dose(1), dose(2))
    assert "does not cover" in (await outcome(bench))["holds"][0]["message"]
    await bench.restart()
    await bench.operator("run_resume", run_id="r", failed_step="skip")
    assert code(await outcome(bench)) == "succeeded"
    assert doser.writes == ["PRIME", "DOSE 1.0", "DOSE 7.0", "DOSE 2.0"]


async def test_a_plan_goes_back_to_the_operator_if_it_changed_while_it_queued(bench, doser):
    await bench.caller("other")("acquire", devices=["doser-01"])
    await begin(bench, put("setpoint_c", 60))
    assert "other holds" in (await shown(bench, lambda run: run["waiting"]))["waiting"][0]["message"]
    edit(bench.root / "HardwareType" / "Doser" / "safety.yaml", "max: 65", "max: 55")
    await bench.apply()
    await bench.caller("other")("release", devices=["doser-01"])
    await shown(bench, lambda run: run["status"] == "awaiting_approval")
    assert "soft limit" in (await bench.operator("approvals"))["approvals"][0]["why"][0]
    assert doser.writes == []
    await bench.operator("approve", id="r")
    assert (code(await outcome(bench)), doser.writes) == ("succeeded", ["SP 60.0"])


async def test_a_plan_with_no_id_is_one_run_until_that_ends(bench, doser):
    steps = plan(prime(), dose(5))
    first, second = await asyncio.gather(*(bench.agent("start_run", plan=steps) for _ in range(2)))
    run_id = first["run_id"]
    assert (second["run_id"], first["replayed"], second["replayed"]) == (run_id, False, True)
    await bench.restart()
    assert (await bench.agent("start_run", plan=steps))["run_id"] == run_id
    assert (await bench.agent("start_run", plan=plan(prime())))["run_id"] != run_id
    assert (await bench.caller("other")("start_run", plan=steps))["run_id"] != run_id
    await bench.operator("approve", id=run_id)
    assert code(await outcome(bench, run_id)) == "succeeded"
    again = await bench.agent("start_run", plan=steps)
    assert (again["status"], again["replayed"]) == ("awaiting_approval", False)
    assert doser.writes == ["PRIME", "DOSE 5.0"]


async def test_history_gives_one_runs_steps_and_its_id_is_no_actions(bench):
    for run_id in ("r", "r/1"):
        await begin(bench, prime(), dose(5), run_id=run_id)
        await outcome(bench, run_id)
    await bench.agent.invoke("doser-01", "prime", action_id="r/9")
    found = (await bench.agent("history", run_id="r"))["actions"]
    assert [each["action_id"] for each in found] == ["r/2", "r/1"]
    for name in ("wait", "cancel"):
        assert "run_id" in (await bench.agent(name, action_id="r"))["error"]["hint"]


async def test_unfinished_runs_and_their_ids_are_limited(bench, monkeypatch):
    monkeypatch.setattr("hardware_mcp.runs.service.MAX_UNFINISHED", 2)
    ids = "a" * 65, "a" * 64, "b", "c"
    assert [code(await bench.agent("start_run", run_id=each, plan=plan(hold(0)))) for each in ids] == [
        ("refused", "invalid_argument"),
        "awaiting_approval",
        "awaiting_approval",
        ("refused", "not_permitted"),
    ]


async def test_a_wait_for_a_paused_run_ends_only_once_its_last_step_is_recorded(bench):
    observing, observed = asyncio.Event(), asyncio.Event()

    async def dawdle(run, step, progress):
        observing.set()
        await observed.wait()

    bench.service.runs.executor.subscribe(dawdle)
    await begin(bench, prime(), dose(1))
    await observing.wait()
    await control(bench, "pause")
    assert not is_over(bench.service.runs.live["r"])
    observed.set()
    run = await outcome(bench)
    assert (run["status"], run["progress"]["done"]) == ("paused", 1)
