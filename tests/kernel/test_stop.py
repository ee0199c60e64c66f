import asyncio
import threading

import pytest

from tests.support.bench import Bench, code, eventually
from tests.support.doser import Doser
from tests.support.labs import edit, make_lab

pytestmark = pytest.mark.anyio
D = "doser-01"


async def dosing(bench, doser, device=D, caller=None):
    doser.primed = doser.hold = True
    record = await (caller or bench.agent).invoke(device, "dispense", {"volume_ul": 500}, wait_s=0)
    await eventually(lambda: doser.dosing)
    return record["action_id"]


async def test_a_stop_halts_makes_safe_and_latches_until_an_operator_resets(bench, doser):
    doser.heater_on = True
    dose = await dosing(bench, doser)
    report = await bench.caller("bystander")("stop", reason="smoke")
    assert report["confirmed"]
    record = await bench.agent("wait", action_id=dose)
    assert (code(record), record["state"]) == (("cancelled", "stopped"), "STOPPED")
    assert (doser.dosing, doser.heater_on) == (False, False)

    await bench.restart()
    await bench.apply()
    assert code(await bench.operator.set(D, "heater_on", True)) == ("refused", "stopped")
    assert code(await bench.agent("reset")) == ("refused", "not_permitted")
    await bench.operator("reset", device=D)
    assert set(doser.writes[1:]) == {"STOP", "HEAT 0"}
    await bench.restart()
    assert await bench.state() == "READY"


async def test_a_stop_is_accepted_whatever_the_lease(bench, doser):
    await bench.agent("acquire", devices=[D])
    await bench.agent.set(D, "heater_on", True)
    assert (await bench.caller("bystander")("stop", device=D))["confirmed"]
    assert doser.heater_on is False


async def test_a_stop_refuses_what_waits_for_approval_so_that_a_reset_restarts_nothing(bench, doser):
    await bench.agent.invoke(D, "purge", action_id="p")
    await bench.agent("stop")
    await bench.operator("reset")
    assert code(await bench.operator("approve", id="p")) == ("refused", "not_found")
    assert code(await bench.agent("wait", action_id="p")) == ("refused", "stopped")
    assert "PURGE" not in doser.writes


async def test_a_stop_that_comes_while_the_dispatch_is_committed_wins(bench, doser, monkeypatch):
    commit = bench.kernel.journal.commit

    async def commit_and_stop(event, *args, **kwargs):
        await commit(event, *args, **kwargs)
        if event.kind == "action_dispatched":
            await bench.agent("stop")
            await bench.operator("reset")

    monkeypatch.setattr(bench.kernel.journal, "commit", commit_and_stop)
    assert code(await bench.agent.invoke(D, "prime")) == ("refused", "stopped")
    assert "PRIME" not in doser.writes


async def test_one_dead_device_keeps_no_other_from_being_stopped_and_is_made_safe_on_its_return(
    tmp_path, doser
):
    with Doser() as dead:
        async with Bench(make_lab(tmp_path, {"a-dead": dead.port, D: doser.port})) as bench:
            dead.heater_on = doser.heater_on = True
            dead.power_off()
            report = await bench.agent("stop")
            assert report["confirmed"] is False
            assert {each["device"]: each["confirmed"] for each in report["devices"]} == {
                "a-dead": False,
                D: True,
            }
            dead.power_on()
            await eventually(lambda: not dead.heater_on)


async def test_a_stop_is_written_ahead_of_an_exchange_that_hangs(bench, doser):
    asked = threading.Event()
    doser.faults["SP?"] = lambda line, carry_out: asked.set()
    reads = [
        asyncio.create_task(bench.caller(f"reader-{n}")("get", device=D, names=["setpoint_c"]))
        for n in range(3)
    ]
    await eventually(asked.is_set)
    del doser.faults["SP?"]
    await bench.agent("stop")
    await asyncio.gather(*reads)
    assert doser.received[doser.received.index("SP?") + 1] == "STOP"


async def test_cancel_halts_only_the_callers_own_work_and_latches_nothing(bench, doser):
    doser.heater_on = True
    dose = await dosing(bench, doser)
    assert code(await bench.caller("agent-b")("cancel", action_id=dose)) == ("refused", "not_permitted")
    assert doser.dosing
    record = await bench.agent("cancel", action_id=dose)
    assert (record["status"], record["state"], doser.dosing, doser.heater_on) == (
        "cancelled",
        "READY",
        False,
        True,
    )
    assert await bench.agent("cancel", action_id=dose) == record
    assert code(await bench.agent.invoke(D, "prime")) == "succeeded"


async def test_a_cancel_just_as_the_action_ends_records_one_final_state(bench, doser):
    for _ in range(10):
        dose = await dosing(bench, doser)
        doser.finish()
        assert (await bench.agent("cancel", action_id=dose))["status"] in ("cancelled", "succeeded")
    assert len(await bench.events("action_finished")) == 10


async def test_a_halt_that_is_not_confirmed_leaves_the_outcome_unknown(bench, doser):
    edit(bench.root / "HardwareType/Doser/safety.yaml", "e_stop:", "e_stop:\n  timeout_ms: 300")
    await bench.apply()
    doser.faults["STOP"] = lambda line, carry_out: "OK"
    record = await bench.agent("cancel", action_id=await dosing(bench, doser))
    assert (record["status"], record["state"]) == ("unknown", "PAUSED")


@pytest.mark.parametrize(("obeys", "status"), [(True, "failed"), (False, "unknown")])
async def test_a_deadline_halts_the_device_and_stays_the_main_error(lab, doser, obeys, status):
    edit(lab / "HardwareType/Doser/capabilities.yaml", "timeout_ms: 10000", "timeout_ms: 600")
    if not obeys:
        doser.faults["STOP"] = lambda line, carry_out: "ERR 1"
    async with Bench(lab) as bench:
        record = await bench.agent("wait", action_id=await dosing(bench, doser))
    assert code(record) == (status, "timeout")
    assert "STOP" in doser.writes


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("protocol.yaml", "halt: {send: STOP, expect: OK}", ""),
        ("capabilities.yaml", "timeout_ms: 10000", "interruptible: false"),
    ],
    ids=["no remote stop", "a halt would do harm"],
)
async def test_an_action_that_cannot_be_halted_says_so_and_stays_running(lab, doser, file, old, new):
    edit(lab / "HardwareType/Doser" / file, old, new)
    async with Bench(lab) as bench:
        assert (await bench.agent("describe", device=D))["actions"]["dispense"]["can_be_halted"] is False
        doser.heater_on = True
        dose = await dosing(bench, doser)
        assert code(await bench.agent("cancel", action_id=dose)) == "running"
        assert (await bench.agent("stop"))["confirmed"] is False
        assert code(await bench.agent("wait", action_id=dose, wait_s=0)) == "running"
        assert "STOP" not in doser.writes
        doser.finish()
        assert code(await bench.agent("wait", action_id=dose)) == "succeeded"
        await eventually(
            lambda: bench.kernel.devices.real(D).stops and not bench.kernel.devices.real(D).pending_halt
        )
        assert doser.heater_on is False


async def test_shutdown_is_refused_while_work_runs_and_halts_it_if_forced(lab, doser):
    async with Bench(lab) as bench:
        dose = await dosing(bench, doser)
        assert code(await bench.operator("shutdown")) == ("refused", "device_busy")
        await bench.operator("shutdown", force=True)
        assert bench.service.closing.is_set()
        ended = bench.service
        await bench.restart()
        assert doser.dosing is False
        assert (await bench.agent("wait", action_id=dose))["status"] == "cancelled"
        assert code(await ended.call(bench.agent.identify(), "stop", {})) == ("refused", "unavailable")
