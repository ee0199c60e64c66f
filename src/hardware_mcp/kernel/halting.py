"""Bringing a device to rest and into its safe state, outside every queue and lock.

Both ways give a task whose result is None if the instrument confirmed it, and otherwise what went wrong.
"""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from hardware_mcp.driver.interface import Driver
from hardware_mcp.kernel.acting import Act
from hardware_mcp.kernel.connection import explain
from hardware_mcp.kernel.device import Device
from hardware_mcp.kernel.job import Job, Outcome
from hardware_mcp.kernel.tasks import abandon, within
from hardware_mcp.model.errors import OutcomeUnknown

Report = asyncio.Task[str | None]


def halt(device: Device, why: Outcome) -> Report:
    """Interrupt everything that runs on the device, and halt it."""
    running = [job for job in device.jobs if job.work and not job.work.done() and not job.woken.is_set()]
    obstacle = next(filter(None, (why_unstoppable(device, job) for job in running)), None)
    for job in device.jobs:
        job.interruption = job.interruption or why
    if obstacle or not device.policy.type.remote_stop:
        for job in filter(_helper, running):
            message = f"{why.error.message if why.error else ''} {obstacle}".strip()
            job.wake(Outcome("unknown", OutcomeUnknown(message, code="stopped", origin="request")))
        return asyncio.create_task(asyncio.sleep(0, obstacle))
    # The work is cancelled first, or a write that waits for the link could follow the halt.
    for job in running:
        give_up(job)
    if device.halting is None or device.halting.done():
        device.halting = _chore(device, "being halted", _attempt(device, lambda driver: driver.halt()))
    for job in running:
        job.halt = device.halting
    return device.halting


def make_safe(device: Device, why: Outcome) -> Report:
    """Halt the device, then set its safe state."""
    halted = halt(device, why)
    if device.securing is None or device.securing.done():
        device.securing = _chore(device, "being made safe", _secure(device, halted))
    return device.securing


def give_up(job: Job) -> None:
    if job.work:
        abandon(job.work)
    job.woken.set()


def _helper(job: Job) -> str | None:
    """Whom it waits for, if that request may be taken back."""
    return job.helping.waits_for if job.helping and job.action and job.action.interruptible else None


def why_unstoppable(device: Device, job: Job) -> str | None:
    if not device.policy.type.remote_stop and (helper := _helper(job)):
        return f"The request to {helper} is withdrawn, but they may have begun."
    if not device.policy.type.remote_stop:
        return f"{device.name} has no remote stop, so {job.record['action']} runs to its end."
    if job.action and not job.action.interruptible:
        return f"Halting {job.action.name} would do harm, so it runs to its end."
    return None


async def _secure(device: Device, halted: Report) -> str | None:
    problems = [await asyncio.shield(halted)]
    if any(
        job.work and not job.woken.is_set() and job.action and not job.action.interruptible
        for job in device.jobs
    ):
        return problems[0]
    for name, value in device.policy.type.files.safety.e_stop.safe_state.items():

        def write(driver: Driver, name: str = name, value: object = value) -> Coroutine[Any, Any, object]:
            return Act(device, driver, device.policy.type.actions[name], {"value": value}, None).perform()

        if problem := await _attempt(device, write):
            problems.append(f"{name} is not confirmed safe: {problem}")
    if not any(problems) and device.connection.driver is None:
        problems.append(device.connection.problem)
    return " ".join(filter(None, problems)) or None


async def _attempt(device: Device, step: Callable[[Driver], Coroutine[Any, Any, object]]) -> str | None:
    async def on_driver() -> None:
        driver = await device.connection.ready()
        try:
            await step(driver)
        except Exception as error:
            device.connection.failed(driver, error)
            raise

    if device.policy.shared and not device.in_hand:
        return None
    try:
        await within(device.policy.type.files.safety.e_stop.timeout_ms / 1000, on_driver(), urgent=True)
    except Exception as error:
        return explain(error)
    return None


def _chore(device: Device, name: str, work: Coroutine[Any, Any, str | None]) -> Report:
    """No action starts on the device until the work is over."""

    async def marked() -> str | None:
        try:
            return await work
        finally:
            device.chores.discard(name)

    device.chores.add(name)
    return asyncio.create_task(marked())
