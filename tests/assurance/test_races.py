"""What happens when two things meet: each test holds one of them at the awkward moment."""

import asyncio

import pytest

from hardware_mcp.driver.link import Link
from hardware_mcp.driver.synchroniser import Synchroniser
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel.action_files import ActionFiles
from hardware_mcp.kernel.actions.unknown_outcomes import UnknownOutcomes
from tests.support.bench import Bench, code, eventually
from tests.support.labs import edit, make_lab

pytestmark = pytest.mark.anyio

D, TYPE = "doser-01", "HardwareType/Doser"


def hold(monkeypatch, owner, name, when=lambda *_: True):
    """Keeps the next such call back. Gives the signals that it has arrived, and that it may go on."""
    original, arrived, go = getattr(owner, name), asyncio.Event(), asyncio.Event()

    async def held(*args, **options):
        if not arrived.is_set() and when(*args):
            arrived.set()
            await go.wait()
        return await original(*args, **options)

    monkeypatch.setattr(owner, name, held)
    return arrived, go


async def test_with_no_remote_stop_a_stop_holds_back_a_write_that_waits_for_its_link(lab, doser, monkeypatch):
    edit(lab / TYPE / "safety.yaml", "safe_state: {heater_on: false}", "remote: false")
    edit(lab / TYPE / "protocol.yaml", "  halt: {send: STOP, expect: OK}\n", "")
    async with Bench(lab) as bench:
        arrived, go = hold(
            monkeypatch,
            Synchroniser,
            "wait_until_ready",
            lambda _: any(j.work for _, j in bench.kernel.work()),
        )
        dose = asyncio.create_task(bench.agent.invoke(D, "dispense", {"volume_ul": 5}))
        await eventually(arrived.is_set)
        await bench.agent("stop")
        go.set()
        assert code(await dose) == ("cancelled", "stopped")
    assert doser.writes == ["HEAT 0"]


async def test_a_request_from_before_a_stop_is_not_sent_after_the_reset(lab, doser, monkeypatch):
    async with Bench(lab) as bench:
        arrived, go = hold(monkeypatch, ActionFiles, "verify")
        dose = asyncio.create_task(bench.agent.invoke(D, "dispense", {"volume_ul": 5}))
        await eventually(arrived.is_set)
        await bench.agent("stop")
        await bench.operator("reset")
        go.set()
        assert code(await dose) == ("refused", "stopped")
    assert doser.writes == ["STOP", "HEAT 0"]


async def test_a_stop_is_written_before_work_that_was_ready_first(lab, doser, monkeypatch):
    order, halt = [], Link.halt
    monkeypatch.setattr(Link, "halt", lambda *args, **options: order.append("halt") or halt(*args, **options))
    async with Bench(lab) as bench:
        await bench.agent.get(D, "primed")
        asyncio.get_running_loop().call_soon(order.append, "other work")
        await bench.agent("stop")
    assert order == ["halt", "other work"]


async def test_a_stop_is_not_refused_for_its_reason(lab, doser):
    async with Bench(lab) as bench:
        assert (await bench.agent("stop", reason="smoke " * 1000))["confirmed"]
    assert doser.writes == ["STOP", "HEAT 0"]


async def test_a_stop_during_a_ramp_ends_it(lab, doser):
    edit(
        lab / TYPE / "capabilities.yaml",
        "resolution: 0.1, description: The h",
        "resolution: 0.1, settle_ms: 1, description: The h",
    )
    doser.heater_on, doser.faults["SP?"] = True, lambda *_: "26.0"
    async with Bench(lab) as bench:
        await bench.agent.set(D, "setpoint_c", 60, action_id="ramp", wait_s=0)
        await eventually(lambda: "SP?" in doser.received)
        await bench.caller("other")("stop")
        assert code(await bench.agent("wait", action_id="ramp")) == ("cancelled", "stopped")
    assert doser.writes == ["SP 60.0", "STOP", "HEAT 0"]


async def test_an_alarm_that_comes_during_a_reset_stands(lab, doser, monkeypatch):
    async with Bench(lab) as bench:
        device = bench.kernel.devices.real(D)
        device.on_alarm("old", "Seen to.", True)
        arrived, go = hold(monkeypatch, Journal, "commit")
        reset = asyncio.create_task(bench.operator("reset"))
        await eventually(arrived.is_set)
        device.on_alarm("new", "Nobody has seen this.", True)
        go.set()
        await reset
        assert list(device.alarms) == ["new"]
        assert code(await bench.agent.invoke(D, "prime")) == ("refused", "needs_attention")
    assert "PRIME" not in doser.writes


async def test_interlocks_are_watched_during_a_proof_and_their_halt_proves_nothing(lab, doser, monkeypatch):
    edit(lab / TYPE / "capabilities.yaml", "duration_ms: 500", 'duration_ms: 5000\n    proof: "!dosing"')
    doser.hold, doser.faults["DOSE"] = True, lambda line, carry_out: carry_out(line) and "garbled"
    async with Bench(lab) as bench:
        arrived, go = hold(monkeypatch, UnknownOutcomes, "prove")
        dose = asyncio.create_task(bench.agent.invoke(D, "dispense", {"volume_ul": 5}))
        await eventually(arrived.is_set)
        doser.lid_closed = False
        go.set()
        record = await dose
        assert (record["status"], record["halted"], doser.writes[:2]) == (
            "unknown",
            True,
            ["DOSE 5.0", "STOP"],
        )


async def test_a_halt_by_an_earlier_daemon_proves_nothing_either(lab, doser):
    edit(lab / TYPE / "capabilities.yaml", "duration_ms: 500", 'duration_ms: 1\n    proof: "!dosing"')
    edit(lab / TYPE / "protocol.yaml", "timeout_ms: 1000", "timeout_ms: 500")
    doser.hold, doser.faults["DOSE"] = True, lambda line, carry_out: carry_out(line) and "garbled"
    async with Bench(lab) as bench:
        record = await bench.agent.invoke(D, "dispense", {"volume_ul": 5})
        await bench.agent("stop")
        await bench.operator("reset")
        await bench.restart()
        await bench.kernel.unknown_outcomes.reconcile(bench.kernel.devices.real(D))
        assert (await bench.agent("wait", action_id=record["action_id"]))["status"] == "unknown"


async def test_a_token_that_is_revoked_in_the_queue_gets_no_lease(lab):
    async with Bench(lab) as bench:
        ci = bench.caller(token=(await bench.operator("token_create", name="ci", role="agent"))["token"])
        await bench.agent("acquire", devices=[D])
        queued = asyncio.create_task(ci("acquire", devices=[D], wait_s=30))
        await asyncio.sleep(0)
        await bench.operator("token_revoke", name="ci")
        await bench.agent("release", devices=[D])
        assert code(await queued) == ("refused", "not_permitted")
        assert (await bench.agent("acquire", devices=[D], wait_s=30))["devices"] == [D]


async def test_an_approved_request_meets_an_interlock_that_another_device_has_gained(tmp_path, doser):
    with type(doser)() as other:
        make_lab(tmp_path, {D: doser.port, "other": other.port})
        other.heater_on = doser.primed = True
        async with Bench(tmp_path) as bench:
            assert code(await bench.agent.invoke(D, "purge", action_id="p")) == "awaiting_approval"
            rule = "interlocks: [{name: wet, while: heater_on, require: doser-01.primed}]\nlimits:"
            edit(tmp_path / "HardwareInstance/other/instance.md", "limits:", rule)
            assert (await bench.apply())["applied"]
            await bench.operator("approve", id="p")
            assert code(await bench.agent("wait", action_id="p")) == ("refused", "interlock_open")
    assert doser.writes == []
