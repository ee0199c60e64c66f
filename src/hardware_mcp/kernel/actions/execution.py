"""Runs a dispatched job under its deadline and its guards, and says how it ended."""

import asyncio
import contextlib
from dataclasses import replace

from hardware_mcp.driver.interface import Driver, LinkError, Result
from hardware_mcp.kernel.devices import interlocks
from hardware_mcp.kernel.devices.connection import explain
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.devices.driver_call import Act, Halted
from hardware_mcp.kernel.devices.halt import deliver, failure, give_up, halt, why_unstoppable
from hardware_mcp.kernel.devices.registry import Devices
from hardware_mcp.kernel.job import Job, Outcome
from hardware_mcp.model.errors import DeviceFault, OutcomeUnknown, Refused
from hardware_mcp.safety.gates import Gates, effects


async def execute(devices: Devices, device: Device, driver: Driver, job: Job, gates: Gates) -> Outcome:
    action = gates.action
    act = Act(device, driver, action, gates.args, job)
    began = device.clock.monotonic()
    job.work = work = asyncio.create_task(act.perform())
    work.add_done_callback(lambda _: job.woken.set())
    device.refresh()
    guards = [
        asyncio.create_task(interlocks.guard(devices, device, each, gates.args)) for each in gates.guards
    ]
    limit_s = device.clock.real_limit_s(action.timeout_s)
    deadline = asyncio.get_running_loop().call_later(limit_s, _overdue, device, job, action.timeout_s)
    try:
        await job.woken.wait()
    finally:
        deadline.cancel()
        for guard in guards:
            guard.cancel()
        finished = work.done() and not work.cancelled() and job.halt is None
        give_up(job)
    outcome = _of_work(job, work) if finished else await _of_interruption(job)
    outcome = await _despite_faults(device, job, outcome)
    job.record |= {"halted": job.halt is not None, "duration_s": round(device.clock.monotonic() - began, 4)}
    await _take_readings(device, job, gates, act.consulted, outcome)
    return outcome


def interrupt(device: Device, job: Job, why: Outcome) -> None:
    """End one job. Only a concurrent one can end without halting the device."""
    if job.work is None or job.woken.is_set():
        job.interruption = job.interruption or why
    elif job.concurrent:
        job.wake(why)
    else:
        device.note("halt", action_id=job.action_id, message=why.error and why.error.message)
        halt(device, why)


def _overdue(device: Device, job: Job, timeout_s: float) -> None:
    message = f"{job.record['action']} did not finish within {timeout_s:g} s."
    if obstacle := None if job.concurrent else why_unstoppable(device, job):
        job.wake(Outcome("unknown", OutcomeUnknown(f"{message} {obstacle}", code="timeout", origin=None)))
    else:
        hint = "It was halted part of the way. Read its state before you go on."
        interrupt(device, job, Outcome("failed", DeviceFault(message, hint=hint, code="timeout")))


def _of_work(job: Job, work: asyncio.Task[Result]) -> Outcome:
    try:
        result = work.result()
        return Outcome("succeeded", confirmed_by=result.confirmed_by, result=dict(result.data))
    except Halted:
        return job.interruption or Outcome("cancelled")
    except Refused as error:
        return Outcome("refused", error)
    except DeviceFault as error:
        return Outcome(
            "failed", error, result={"device_codes": error.device_codes} if error.device_codes else {}
        )
    except OutcomeUnknown as error:
        return Outcome("unknown", error)
    except Exception as error:
        on_link = isinstance(error, LinkError | OSError)
        return Outcome("unknown", OutcomeUnknown(explain(error), origin="link" if on_link else "software"))


async def _of_interruption(job: Job) -> Outcome:
    why = job.interruption or Outcome("unknown", OutcomeUnknown("Its driver gave up.", origin="software"))
    problem = await asyncio.shield(job.halt) if job.halt else None
    if problem is None or why.error is None:
        return why
    # The cause stays the main error; that the halt failed too is what makes the outcome unknown.
    message = f"{why.error.message} The halt was not confirmed: {problem}"
    return replace(
        why, status="unknown", error=OutcomeUnknown(message, code=why.error.code, origin=why.error.origin)
    )


async def _despite_faults(device: Device, job: Job, outcome: Outcome) -> Outcome:
    """No action starts under a fault alarm, so this one met it. It is answered once the device is safe."""
    alarmed = failure(device, device.faults[0]) if device.faults else job.interruption
    if not (alarmed and alarmed.error and alarmed.error.code == "device_fault"):
        return outcome
    if securing := deliver(device):
        await asyncio.shield(securing)
    return replace(alarmed, result=outcome.result) if outcome.status == "succeeded" else outcome


async def _take_readings(
    device: Device, job: Job, gates: Gates, consulted: set[str], outcome: Outcome
) -> None:
    """What confirmed it, and fresh values of what it was meant to change or reach."""
    action, connection = gates.action, device.connection
    wanted = {*effects(action, gates.args), *(spec.measured_by for spec in action.parameters.values())}
    names = {name for name in device.policy.type.properties if name in wanted}
    names = names - consulted if outcome.status == "succeeded" else names | consulted
    job.record["readings"] = connection.last_known(consulted)
    if names and connection.driver and outcome.status != "unknown":
        with contextlib.suppress(Refused):
            job.record["readings"] |= await connection.read(names)


def after_own_failure(job: Job, error: Exception) -> Outcome:
    message = f"The daemon failed with {type(error).__name__}."
    if job.work:
        return Outcome("unknown", OutcomeUnknown(message, origin="software"))
    return Outcome("refused", Refused("unavailable", message, hint="See .hwmcp/daemon.log, and report it."))
