"""Runs a dispatched job under its deadline and its interlocks, and says how it ended."""

import asyncio
import contextlib
import logging
from dataclasses import replace

from hardware_mcp.driver.interface import Driver, LinkError, Result
from hardware_mcp.kernel.devices import interlocks
from hardware_mcp.kernel.devices.connection import explain
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.devices.driver_call import DriverCall, Halted
from hardware_mcp.kernel.devices.halt import (
    abandon_work,
    alarm_outcome,
    deliver_pending_halt,
    halt,
    why_unstoppable,
)
from hardware_mcp.kernel.devices.registry import Devices
from hardware_mcp.kernel.job import Job, Outcome
from hardware_mcp.model.actions import ActionStatus
from hardware_mcp.model.errors import DeviceFault, OutcomeUnknown, Refused
from hardware_mcp.model.events import EventKind
from hardware_mcp.safety.preconditions import Checks, effects

_log = logging.getLogger(__name__)


async def execute(devices: Devices, device: Device, driver: Driver, job: Job, checks: Checks) -> Outcome:
    action = checks.action
    call = DriverCall(device, driver, action, checks.args, job)
    began = device.clock.monotonic()
    job.work = work = asyncio.create_task(call.perform())
    work.add_done_callback(lambda _: job.work_ended.set())
    device.refresh()
    guards = [
        asyncio.create_task(interlocks.guard(devices, device, each, checks.args)) for each in checks.guards
    ]
    limit_s = device.clock.real_limit_s(action.timeout_s)
    deadline = asyncio.get_running_loop().call_later(limit_s, _on_timeout, device, job, action.timeout_s)
    try:
        await job.work_ended.wait()
    finally:
        deadline.cancel()
        for guard in guards:
            guard.cancel()
        finished = work.done() and not work.cancelled() and job.halt is None
        abandon_work(job)
    outcome = _outcome_of_call(job, work) if finished else await _outcome_of_interruption(job)
    outcome = await _account_for_alarm(device, job, outcome)
    job.record.halted = job.halt is not None
    job.record.duration_s = round(device.clock.monotonic() - began, 4)
    await _take_final_readings(device, job, checks, call.properties_read, outcome)
    return outcome


def interrupt(device: Device, job: Job, why: Outcome) -> None:
    """End one job. Only a concurrent one can end without halting the device."""
    if not job.working:
        job.interruption = job.interruption or why
    elif job.concurrent:
        job.end_work(why)
    else:
        device.note(EventKind.HALT, action_id=job.action_id, message=why.error and why.error.message)
        halt(device, why)


def _on_timeout(device: Device, job: Job, timeout_s: float) -> None:
    message = f"{job.record.action} did not finish within {timeout_s:g} s."
    obstacle = None if job.concurrent else why_unstoppable(device, job)
    if obstacle:
        error = OutcomeUnknown(f"{message} {obstacle}", code="timeout", origin=None)
        job.end_work(Outcome(ActionStatus.UNKNOWN, error))
    else:
        hint = "It was halted part of the way. Read its state before you go on."
        interrupt(device, job, Outcome(ActionStatus.FAILED, DeviceFault(message, hint=hint, code="timeout")))


def _outcome_of_call(job: Job, work: asyncio.Task[Result]) -> Outcome:
    try:
        result = work.result()
        return Outcome(
            ActionStatus.SUCCEEDED, confirmed_by=str(result.confirmed_by), result=dict(result.data)
        )
    except Halted:
        return job.interruption or Outcome(ActionStatus.CANCELLED)
    except Refused as error:
        return Outcome(ActionStatus.REFUSED, error)
    except DeviceFault as error:
        codes = {"device_codes": error.device_codes} if error.device_codes else {}
        return Outcome(ActionStatus.FAILED, error, result=codes)
    except OutcomeUnknown as error:
        return Outcome(ActionStatus.UNKNOWN, error)
    except Exception as error:
        on_link = isinstance(error, LinkError | OSError)
        unknown = OutcomeUnknown(explain(error), origin="link" if on_link else "software")
        return Outcome(ActionStatus.UNKNOWN, unknown)


async def _outcome_of_interruption(job: Job) -> Outcome:
    outcome = job.interruption or Outcome(
        ActionStatus.UNKNOWN, OutcomeUnknown("Its driver gave up.", origin="software")
    )
    halt_problem = await asyncio.shield(job.halt) if job.halt else None
    cause = outcome.error
    if halt_problem is None or cause is None:
        return outcome
    # The cause stays the main error; that the halt failed too is what makes the outcome unknown.
    message = f"{cause.message} The halt was not confirmed: {halt_problem}"
    error = OutcomeUnknown(message, code=cause.code, origin=cause.origin)
    return replace(outcome, status=ActionStatus.UNKNOWN, error=error)


async def _account_for_alarm(device: Device, job: Job, outcome: Outcome) -> Outcome:
    """A fault alarm that came during the action turns a success into a failure, once the device is safe."""
    failure = alarm_outcome(device, device.faults[0]) if device.faults else job.interruption
    if not (failure and failure.error and failure.error.code == "device_fault"):
        return outcome
    if making_safe := deliver_pending_halt(device):
        await asyncio.shield(making_safe)
    return replace(failure, result=outcome.result) if outcome.status is ActionStatus.SUCCEEDED else outcome


async def _take_final_readings(
    device: Device, job: Job, checks: Checks, already_read: set[str], outcome: Outcome
) -> None:
    """The readings that confirmed the action, and fresh ones of what it was meant to change or reach."""
    action, connection = checks.action, device.connection
    affected = {*effects(action, checks.args), *(spec.measured_by for spec in action.parameters.values())}
    names = {name for name in device.policy.type.properties if name in affected}
    names = names - already_read if outcome.status is ActionStatus.SUCCEEDED else names | already_read
    job.record.readings = connection.last_known(already_read)
    if names and connection.driver and outcome.status is not ActionStatus.UNKNOWN:
        with contextlib.suppress(Refused):
            job.record.readings |= await connection.read(names)


def after_internal_error(job: Job, error: Exception) -> Outcome:
    _log.error("The pipeline failed", exc_info=error)
    message = f"The daemon failed with {type(error).__name__}."
    if job.work:
        return Outcome(ActionStatus.UNKNOWN, OutcomeUnknown(message, origin="software"))
    refusal = Refused("unavailable", message, hint="See .hwmcp/daemon.log, and report it.")
    return Outcome(ActionStatus.REFUSED, refusal)
