"""Stops and alarms as latches of their own, halts that stay pending, and what confirms a stop."""

import asyncio

import pytest

from hardware_mcp import catalog
from hardware_mcp.journal import audit
from hardware_mcp.journal import journal as journals
from hardware_mcp.journal.events import Event
from hardware_mcp.kernel import stop
from hardware_mcp.kernel.devices import halt as halting
from hardware_mcp.kernel.job import Outcome
from hardware_mcp.model.actions import ActionStatus
from hardware_mcp.model.errors import DeviceFault, Refused
from tests.kernel.test_stop import D, dosing
from tests.support.bench import Bench, code, eventually
from tests.support.doser import Doser
from tests.support.labs import edit, make_lab

pytestmark = pytest.mark.anyio
TYPE = "HardwareType/Doser"
HALT, SAFE_STATE = "halt: {send: STOP, expect: OK}", "safe_state: {heater_on: false}"


async def operator(bench, name):
    return bench.caller(token=(await bench.operator("token_create", name=name, role="operator"))["token"])


async def inbox(bench):
    return {item["kind"]: item for item in (await bench.operator("inbox"))["items"]}


def authors(answer, key):
    return [(each["kind"], each["by"]) for line in answer["devices"] for each in line[key]]


def with_alarm(lab):
    alarm = '\n  alarms: [{code: HOT, when: "temperature_c > 50", message: Overheated.}]\n  get:'
    edit(lab / TYPE / "protocol.yaml", "\n  get:", alarm)


async def overheat(bench, doser):
    doser.temperature_c = 60.0
    await bench.agent.get(D, "temperature_c")


async def test_a_stop_of_the_lab_and_its_reset_leave_anothers_stop_standing(bench, doser):
    ann, bob = await operator(bench, "ann"), await operator(bench, "bob")
    await bob("stop", device=D, reason="Hand inside.")
    await ann("stop", reason="Drill.")
    await bench.restart()
    stops = (await inbox(bench))["stop"]["devices"]
    assert [(each["by"], each["reason"]) for each in stops] == [("bob", "Hand inside."), ("ann", "Drill.")]

    answer = await ann("reset")
    assert (authors(answer, "lifted"), authors(answer, "standing")) == ([("stop", "ann")], [("stop", "bob")])
    await bench.restart()
    refused = await bench.agent.invoke(D, "prime")
    assert "Hand inside." in refused["error"]["message"]
    assert "PRIME" not in doser.writes

    await ann("reset", latches=[stops[0]["id"]])
    assert code(await bench.agent.invoke(D, "prime")) == "succeeded"
    assert [[each["by"] for each in e.data["lifted"]] for e in await bench.events("reset")] == [
        ["ann"],
        ["bob"],
    ]
    assert audit.verify(bench.root).errors == []


@pytest.mark.parametrize("cause", ["interlock", "alarm"])
async def test_the_reset_of_a_trip_or_an_alarm_lifts_nobody_elses_stop(lab, doser, cause):
    with_alarm(lab)
    async with Bench(lab) as bench:
        dose = await dosing(bench, doser)
        if cause == "alarm":
            await overheat(bench, doser)
        else:
            doser.lid_closed = False
        await bench.agent("wait", action_id=dose)
        doser.temperature_c = 25.0
        await bench.caller("bob")("stop", device=D, reason="Hand inside.")
        answer = await bench.operator("reset", device=D)
        assert (authors(answer, "lifted"), authors(answer, "standing")) == ([(cause, D)], [("stop", "bob")])
        assert code(await bench.agent.invoke(D, "prime")) == ("refused", "stopped")
    assert "PRIME" not in doser.writes


async def test_several_peoples_stops_must_be_named(bench):
    await bench.caller("bob")("stop", device=D, reason="Hand inside.")
    await bench.agent("stop")
    refused = await bench.operator("reset")
    assert code(refused) == ("refused", "invalid_argument")
    assert "Hand inside." in refused["error"]["message"]
    assert code(await bench.operator("reset", latches=["0badf00d"])) == ("refused", "not_found")
    assert await bench.state() == "STOPPED"
    assert authors(await bench.operator("reset", all=True), "lifted") == [
        ("stop", "bob"),
        ("stop", "agent-a"),
    ]
    assert await bench.state() == "READY"


async def test_pressing_again_and_again_piles_nothing_up_and_keeps_the_first_reason(bench):
    for reason in ["Smoke.", *["Again."] * 3, *map(str, range(15))]:
        await bench.agent("stop", reason=reason)
    await bench.restart()
    reasons = [each["reason"] for each in (await inbox(bench))["stop"]["devices"]]
    assert (len(reasons), reasons[:2], reasons[-1]) == (10, ["Smoke.", "Again."], "14")


@pytest.mark.parametrize("confirmed", [True, False])
async def test_a_stop_as_the_first_release_stored_it_stands_beside_new_ones(lab, doser, confirmed):
    bench = Bench(lab)
    stored = {"by": "bob", "reason": "Old.", "at": "2026-01-01T00:00:00.000+00:00", "confirmed": confirmed}
    journals.append(lab, Event(stored["at"], "stop"), {"stop": {D.upper(): stored}})
    async with bench:
        await eventually(
            lambda: bench.kernel.devices.real(D).stops and not bench.kernel.devices.real(D).pending_halt
        )
        await bench.restart()
        assert doser.writes == ([] if confirmed else ["STOP", "HEAT 0"])
        await bench.operator("stop")
        assert authors(await bench.operator("reset"), "standing") == [("stop", "bob")]
        await bench.operator("reset")
        await bench.restart()
        assert await bench.state() == "READY"


@pytest.mark.parametrize("cause", ["stop", "clean-up"])
@pytest.mark.parametrize("restart", [False, True])
async def test_an_undelivered_halt_outlives_a_reset_and_comes_before_any_action(bench, doser, cause, restart):
    doser.heater_on = True
    doser.power_off()
    if cause == "stop":
        assert (await bench.agent("stop"))["confirmed"] is False
    else:
        why = Outcome(ActionStatus.CANCELLED, Refused("stopped", "The run failed.", hint=""))
        assert await halting.make_safe(bench.kernel.devices.real(D), why)
    assert authors(await bench.operator("reset", all=True), "standing") == [("halt", D)]
    if restart:
        await bench.restart()
    assert list(await inbox(bench)) == ["halt_pending"]

    doser.power_on()
    while code(await bench.agent.invoke(D, "prime")) != "succeeded":
        await asyncio.sleep(0.01)
    assert doser.writes == ["STOP", "HEAT 0", "PRIME"]
    await bench.restart()
    assert (await inbox(bench), len(doser.writes)) == ({}, 3)


async def test_a_halt_is_tried_again_on_a_link_that_never_broke(bench, doser, monkeypatch):
    monkeypatch.setattr(halting, "_LONGEST_RETRY_S", 0.02)
    doser.heater_on, doser.faults["HEAT"] = True, lambda *_: "ERR 1"
    await bench.agent("stop")
    await bench.operator("reset")
    await eventually(lambda: doser.writes.count("HEAT 0") > 3)
    assert (await bench.agent.invoke(D, "prime"))["status"] == "refused"
    assert await bench.state() == "FAILED"
    doser.faults.clear()
    await eventually(lambda: bench.kernel.devices.real(D).state == "READY")
    assert (doser.heater_on, "PRIME" in doser.writes) == (False, False)
    assert len(await bench.events("stop_report", "halt_report")) == 2


async def test_an_operator_who_made_it_safe_by_hand_gives_the_halt_up_by_name(bench, doser):
    doser.faults["STOP"] = lambda *_: "ERR 1"
    await bench.agent("stop")
    await bench.operator("reset")
    await bench.operator("reset", latches=[(await inbox(bench))["halt_pending"]["latch"]])
    await bench.restart()
    assert code(await bench.agent.invoke(D, "prime")) == "succeeded"


async def test_a_fault_alarm_in_mid_dose_halts_makes_safe_and_fails(lab, doser):
    with_alarm(lab)
    async with Bench(lab) as bench:
        doser.heater_on = True
        dose = await dosing(bench, doser)
        await overheat(bench, doser)
        record = await bench.agent("wait", action_id=dose)
        assert (doser.dosing, doser.heater_on) == (False, False)
        assert (code(record), record["halted"], record["state"]) == (
            ("failed", "device_fault"),
            True,
            "FAILED",
        )
        assert "Overheated." in record["error"]["message"]


async def test_an_action_that_ran_to_its_end_under_a_fault_alarm_has_failed(lab, doser):
    with_alarm(lab)
    edit(lab / TYPE / "protocol.yaml", HALT, "")
    async with Bench(lab) as bench:
        doser.heater_on = True
        dose = await dosing(bench, doser)
        await overheat(bench, doser)
        doser.finish()
        assert code(await bench.agent("wait", action_id=dose)) == ("failed", "device_fault")
        assert doser.heater_on is False


async def test_a_fault_alarm_pauses_the_run_whose_heater_it_switches_off(lab, doser):
    with_alarm(lab)
    steps = [
        {"step": "set", "device": D, "name": "heater_on", "value": True},
        {"step": "wait", "duration_s": 600},
    ]
    async with Bench(lab) as bench:
        await bench.operator(
            "start_run", plan={"experiment_id": "hold", "operation_sequence": steps}, run_id="r"
        )
        await eventually(lambda: doser.heater_on and not bench.kernel.work())
        await overheat(bench, doser)
        await eventually(lambda: bench.service.runs.live["r"].status == "paused")
        assert doser.heater_on is False


async def test_what_a_driver_says_of_its_fault_is_kept_beside_the_alarm(bench, doser, monkeypatch):
    monkeypatch.setattr(halting, "_DRIVER_GRACE_S", 60)
    driver = bench.kernel.devices.real(D).connection.driver

    async def jam(*_):
        del driver.act
        driver.setup.report.alarm("52", "Jammed.")
        await bench.kernel.devices.real(D).connection.read(["dosing"])
        raise DeviceFault("It jammed at the third well.", device_codes=["52"])

    driver.act = jam
    record = await bench.agent.invoke(D, "prime")
    assert (record["error"]["message"], record["result"]) == (
        "It jammed at the third well.",
        {"device_codes": ["52"]},
    )
    assert doser.writes == ["STOP", "HEAT 0"]


async def test_the_stop_of_a_type_with_no_halt_and_no_safe_state_is_not_confirmed(lab, doser):
    edit(lab / TYPE / "protocol.yaml", HALT, "")
    edit(lab / TYPE / "protocol.yaml", ', until: "!dosing"', "")
    edit(lab / TYPE / "safety.yaml", SAFE_STATE, "note: Pull its plug.")
    async with Bench(lab) as bench:
        doser.heater_on = True
        await bench.agent("wait", action_id=await dosing(bench, doser))
        assert ((await bench.agent("stop"))["confirmed"], doser.dosing, doser.heater_on) == (
            False,
            True,
            False,
        )
        await bench.restart()
        assert "NOT CONFIRMED" in (await inbox(bench))["stop"]["message"]
        await eventually(lambda: not bench.kernel.devices.real(D).internal_operations)
        # Nothing more could ever be delivered, so the reset is the operator's word for it.
        await bench.operator("reset")
        await bench.restart()
        assert (await inbox(bench), await bench.state()) == ({}, "READY")


async def test_a_halt_with_nothing_to_send_is_not_confirmed_and_holds_nothing_up_after_a_reset(bench, doser):
    async def empty():
        raise DeviceFault("Its halt sends nothing.", code="no_halt")

    bench.kernel.devices.real(D).connection.driver.halt = empty
    assert (await bench.agent("stop"))["confirmed"] is False
    await bench.operator("reset")
    assert code(await bench.agent.invoke(D, "prime")) == "succeeded"
    assert doser.writes == ["HEAT 0", "PRIME"]


async def test_a_type_with_nothing_lasting_confirms_unless_an_action_may_still_run(lab, doser):
    edit(lab / TYPE / "protocol.yaml", HALT, "")
    edit(lab / TYPE / "protocol.yaml", "timeout_ms: 1000", "timeout_ms: 300")
    edit(lab / TYPE / "protocol.yaml", "port: 5025", "port: 5025, startup_ms: 1")
    edit(lab / TYPE / "safety.yaml", SAFE_STATE, "safe_state: {}")
    async with Bench(lab) as bench:
        assert (await bench.agent("stop"))["confirmed"] is True
        await bench.operator("reset")
        doser.primed = doser.hold = True
        doser.faults["DOSE"] = lambda line, carry_out: carry_out(line) and "garbled"
        assert (await bench.agent.invoke(D, "dispense", {"volume_ul": 5}))["status"] == "unknown"
        assert ((await bench.agent("stop"))["confirmed"], doser.dosing) == (False, True)


async def test_a_device_that_brakes_does_not_hold_back_the_news_of_one_that_failed(
    tmp_path, doser, monkeypatch
):
    monkeypatch.setattr(stop, "_ANSWER_S", 0.01)
    with Doser() as other:
        lab = make_lab(tmp_path, {"other": other.port, D: doser.port})
        edit(lab / TYPE / "safety.yaml", "e_stop:", "e_stop:\n  timeout_ms: 600000")
        async with Bench(lab) as bench:
            await dosing(bench, doser)
            doser.faults["STOP"], other.faults["STOP"] = (lambda *_: "OK"), (lambda *_: "ERR 1")
            report = await bench.agent("stop")
            assert [each["confirmed"] for each in report["devices"]] == [False, False]
            doser.finish()
            await eventually(
                lambda: bench.kernel.devices.real(D).stops and not bench.kernel.devices.real(D).pending_halt
            )


@pytest.mark.parametrize(
    ("halt", "e_stop", "warned"),
    [
        (HALT, SAFE_STATE, []),
        ("", SAFE_STATE, []),
        ("", "safe_state: {}", []),
        ("", "note: Pull its plug.", ["no_stop"]),
        (HALT, "remote: false", ["no_stop"]),
        (HALT, "note: It stays warm.", ["no_safe_state"]),
    ],
)
def test_check_warns_of_what_a_stop_would_leave_running(lab, halt, e_stop, warned):
    edit(lab / TYPE / "protocol.yaml", HALT, halt)
    edit(lab / TYPE / "safety.yaml", SAFE_STATE, e_stop)
    assert catalog.check(lab) == []
    assert [each.code for each in catalog.warnings(lab)] == warned
