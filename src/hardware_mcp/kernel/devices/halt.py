"""Bringing a device to rest and into its safe state, outside every queue and lock.

Both ways give a task whose result is None if the instrument confirmed it, and otherwise what went wrong.
"""

import asyncio
from collections.abc import Awaitable, Callable

from hardware_mcp.driver.interface import Driver
from hardware_mcp.kernel.devices.connection import explain
from hardware_mcp.kernel.devices.device import MAKING_SAFE, Device, PendingHalt
from hardware_mcp.kernel.devices.driver_call import DriverCall
from hardware_mcp.kernel.event_loop import urgently
from hardware_mcp.kernel.job import Job, Outcome
from hardware_mcp.kernel.results import DeviceStopReport
from hardware_mcp.kernel.tasks import abandon, within
from hardware_mcp.model.actions import ActionStatus
from hardware_mcp.model.devices import Alarm
from hardware_mcp.model.errors import DeviceFault, OutcomeUnknown, Refused
from hardware_mcp.model.events import EventKind, SafetyResponse

HaltTask = asyncio.Task[str | None]
_FIRST_RETRY_S, _LONGEST_RETRY_S = 1.0, 30.0
# A driver that raises an alarm and then fails the action knows best what had been done by then.
_DRIVER_GRACE_S = 0.1


class _NoHalt(str):
    """The problem of a halt that had nothing to send, and so would gain nothing by another try."""


def halt(device: Device, why: Outcome) -> HaltTask:
    """Interrupt everything that runs on the device, and halt it."""
    running = [job for job in device.jobs if job.work and not job.work.done() and not job.work_ended.is_set()]
    obstacle = next(filter(None, (why_unstoppable(device, job) for job in running)), None)
    for job in device.jobs:
        job.interruption = job.interruption or why
    if obstacle or not device.policy.type.remote_stop:
        for job in filter(_awaited_helper, running):
            message = f"{why.error.message if why.error else ''} {obstacle}".strip()
            error = OutcomeUnknown(message, code="stopped", origin="request")
            job.end_work(Outcome(ActionStatus.UNKNOWN, error))
        return asyncio.create_task(asyncio.sleep(0, obstacle))
    # The work is cancelled first, or a write that waits for the link could follow the halt.
    with urgently():
        for job in running:
            abandon_work(job)
    if device.halting is None or device.halting.done():
        attempt = _attempt(device, lambda driver: driver.halt())
        device.halting = _start_operation(device, "being halted", attempt)
    for job in running:
        job.halt = device.halting
    return device.halting


def make_safe(device: Device, why: Outcome) -> HaltTask:
    """Halt the device, then set its safe state.

    What it does not confirm stays pending, also over a reset and a restart. It is tried again, no action
    starts before it, and meanwhile it is in the inbox.
    """
    halted = halt(device, why)
    _mark_halt_pending(device, why)
    if device.making_safe is None or device.making_safe.done():
        device.making_safe = _start_operation(device, MAKING_SAFE, _secure_and_report(device, halted))
    return device.making_safe


def deliver_pending_halt(device: Device) -> HaltTask | None:
    """Try a pending halt now, unless a try is under way. None if there is nothing to wait for."""
    if device.making_safe and not device.making_safe.done():
        return device.making_safe
    if device.pending_halt is None or device.pending_halt.delivered or device.connection.driver is None:
        return None
    why = Refused("device_busy", f"{device.name} had to be made safe first.", hint="Try again in a moment.")
    return make_safe(device, Outcome(ActionStatus.CANCELLED, why))


def on_fault(device: Device, alarm: Alarm) -> None:
    """A fault alarm fails what runs on the device, and makes it safe."""
    why = alarm_outcome(device, alarm)
    for job in device.jobs:
        job.interruption = job.interruption or why

    def announce(secured: HaltTask) -> None:
        if device.can_be_made_safe and not secured.cancelled():
            problem, message = secured.result(), _message_of(why)
            if problem:
                message += f" It is not confirmed safe. {problem}"
            note_made_safe(device, EventKind.MADE_SAFE, problem is None, message)

    def secure() -> None:
        # An action that has ended meanwhile has seen to it.
        secured = make_safe(device, why) if device.pending_halt else device.making_safe
        if secured:
            secured.add_done_callback(announce)

    _mark_halt_pending(device, why)
    if any(job.work for job in device.jobs):
        asyncio.get_running_loop().call_later(_DRIVER_GRACE_S, secure)
    else:
        secure()


def note_made_safe(device: Device, kind: EventKind, confirmed: bool, message: str | None) -> None:
    safe_state = dict(device.policy.type.off_state)
    device.note(kind, SafetyResponse(safe_state=safe_state, confirmed=confirmed, message=message))


def alarm_outcome(device: Device, alarm: Alarm) -> Outcome:
    error = DeviceFault(
        f"{device.name} raised the alarm {alarm.code}: {alarm.message}",
        hint=f"It may be done in part. An operator removes the cause and runs `hwmcp reset {device.name}`.",
        partial=True,
    )
    return Outcome(ActionStatus.FAILED, error)


def stop_report(device: Device, problem: str | None) -> DeviceStopReport:
    kind = device.policy.type
    done = ["Halted." if kind.remote_stop else "It has no remote stop, and nothing of ours is running."]
    done += ["Its safe state is confirmed."] if kind.off_state else []
    if device.policy.shared and not device.acquired:
        done = ["Nobody here holds it, so it was only latched."]
    message = problem or " ".join(done)
    return DeviceStopReport(
        device=device.name, latched=bool(device.stops), confirmed=problem is None, message=message
    )


def abandon_work(job: Job) -> None:
    if job.work:
        abandon(job.work)
    job.work_ended.set()


def _awaited_helper(job: Job) -> str | None:
    """Whom it waits for, if that request may be taken back."""
    return job.assistance.waits_for if job.assistance and job.action and job.action.interruptible else None


def why_unstoppable(device: Device, job: Job) -> str | None:
    if not device.policy.type.remote_stop and (helper := _awaited_helper(job)):
        return f"The request to {helper} is withdrawn, but they may have begun."
    if not device.policy.type.remote_stop:
        return f"{device.name} has no remote stop, so {job.record.action} runs to its end."
    if job.action and not job.action.interruptible:
        return f"Halting {job.action.name} would do harm, so it runs to its end."
    return None


def _message_of(why: Outcome) -> str:
    return why.error.message if why.error else "It was to be made safe."


def _mark_halt_pending(device: Device, why: Outcome) -> None:
    if device.pending_halt is None:
        device.pending_halt = pending = PendingHalt(_message_of(why), device.clock.stamp())
        device.note(EventKind.HALT, facts=device.halt_facts(), message=pending.why)


async def _secure_and_report(device: Device, halted: HaltTask) -> str | None:
    problems = await _secure(device, halted)
    failed = not all(isinstance(each, _NoHalt) for each in problems)
    problem = " ".join(problems) or _why_unconfirmed(device)
    if (pending := device.pending_halt) is None:
        return problem
    if pending.retry:
        pending.retry.cancel()
    is_news = problem is None or problem != pending.problem
    pending.problem, pending.delivered = problem, not failed
    if not (device.halt_due or (problem and device.stops)):
        device.pending_halt = None
    elif failed:
        delay_s = min(_FIRST_RETRY_S * 2 ** min(pending.tries, 10), _LONGEST_RETRY_S)
        pending.tries += 1
        pending.retry = asyncio.get_running_loop().call_later(delay_s, _retry, device)
    if is_news:
        kind = EventKind.STOP_REPORT if device.stops else EventKind.HALT_REPORT
        safe_state = device.policy.type.off_state
        device.note(kind, stop_report(device, problem), device.halt_facts(), safe_state=safe_state)
    device.refresh()
    return problem


def _retry(device: Device) -> None:
    """A link can be mended without ever having been seen to break. Work that runs on tries when it ends."""
    if not any(job.work for job in device.jobs):
        deliver_pending_halt(device)


async def _secure(device: Device, halted: HaltTask) -> list[str]:
    """Gives all that went wrong."""
    kind = device.policy.type
    problems = list(filter(None, [await asyncio.shield(halted)]))
    if any(job.working and job.action and not job.action.interruptible for job in device.jobs):
        return problems or ["An action that cannot be interrupted is still running."]
    for name, value in kind.off_state.items():

        def write(driver: Driver, name: str = name, value: object = value) -> Awaitable[object]:
            return DriverCall(device, driver, kind.actions[name], {"value": value}, None).perform()

        if problem := await _attempt(device, write):
            problems.append(
                f"{name} is not confirmed safe" + ("." if problem in problems else f": {problem}")
            )
    if not problems and device.connection.driver is None and (kind.remote_stop or kind.actions):
        # With nothing to send, it must at least answer. It may only not have been opened yet.
        problem = await _attempt(device, lambda _: asyncio.sleep(0))
        problems += [] if device.connection.driver else [problem or device.connection.problem]
    return problems


def _why_unconfirmed(device: Device) -> str | None:
    """Why it may not be at rest, although nothing that was sent has failed."""
    kind = device.policy.type
    if kind.remote_stop or kind.files.safety.e_stop.safe_state:
        return None
    # A heater that is switched off on no declaration says nothing of the motor beside it.
    if not kind.declares_safe_state and kind.actions:
        return "Its type has no halt and declares no safe state. What was started on it may go on."
    for job in device.unknown.values():
        return f"It has no remote stop, and {job.record.action} may still be running."
    return None


def _attempt(device: Device, step: Callable[[Driver], Awaitable[object]]) -> Awaitable[str | None]:
    """The step starts at once, not when it is awaited: on a busy loop each further task delays a halt."""

    async def on_driver() -> None:
        driver = await device.connection.ready()
        try:
            await step(driver)
        except Exception as error:
            device.connection.failed(driver, error)
            raise

    if device.policy.shared and not device.acquired:
        return asyncio.sleep(0)
    with urgently():
        return _problem_of(within(device.policy.type.files.safety.e_stop.timeout_ms / 1000, on_driver()))


async def _problem_of(attempt: Awaitable[None]) -> str | None:
    try:
        await attempt
    except Exception as error:
        no_halt = isinstance(error, DeviceFault) and error.code == "no_halt"
        return _NoHalt(explain(error)) if no_halt else explain(error)
    return None


def _start_operation(device: Device, name: str, work: Awaitable[str | None]) -> HaltTask:
    """No action starts on the device until the work is over."""

    async def marked() -> str | None:
        try:
            return await work
        finally:
            device.internal_operations.discard(name)

    device.internal_operations.add(name)
    return asyncio.create_task(marked())
