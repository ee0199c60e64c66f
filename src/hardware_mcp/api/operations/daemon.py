"""The daemon itself: its policy, its end, and whether it answers."""

import asyncio

from hardware_mcp.api.arguments import Flag, Label
from hardware_mcp.api.operation import Request, operation
from hardware_mcp.api.service import Service
from hardware_mcp.catalog import policy_store
from hardware_mcp.catalog.policy_diff import PolicyChange, compare
from hardware_mcp.kernel.results import DeviceLeftOn, SafeStateReport
from hardware_mcp.model.access import Caller, Role
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.policy import LabPolicy
from hardware_mcp.model.record import Omitted, Result
from hardware_mcp.safety.kind_changes import require_same_wells


class ApplyRequest(Request):
    """Show how the lab's files differ from the policy in force or, given that answer's digest, apply them."""

    digest: Label | None = None


class ShutdownRequest(Request):
    """Make the lab safe, and end the daemon."""

    force: Flag = False
    """Also while work runs, which is then halted."""
    leave_on: Flag = False
    """For an upgrade: leave the devices as they are."""


class PingRequest(Request):
    """Who the daemon takes the caller to be."""


class PolicyChanges(Result):
    applied: bool
    digest: str
    """Give it to `apply`, to put just these changes in force."""
    changes: list[PolicyChange]
    made_safe: Omitted[list[str]] = None
    left_on: Omitted[list[DeviceLeftOn]] = None


class ShutdownReport(SafeStateReport, Result):
    shutting_down: bool = True


class Identity(Result):
    agent: str
    role: Role


def administration_lock(service: Service) -> asyncio.Lock:
    """The policy and the tokens are changed one request at a time."""
    return asyncio.Lock()


@operation("operator")
async def apply(service: Service, caller: Caller, request: ApplyRequest) -> PolicyChanges:
    # A caller who leaves in the middle must not leave half a policy in force.
    return await asyncio.shield(asyncio.ensure_future(_apply(service, caller, request.digest)))


@operation("operator", needs_journal=False)
async def shutdown(service: Service, caller: Caller, request: ShutdownRequest) -> ShutdownReport:
    kernel = service.kernel
    if (work := kernel.work()) and not request.force:
        running = ", ".join(f"{job.record.action} on {device.name}" for device, job in work[:5])
        raise Refused("device_busy", f"Work is running: {running}.", hint="Wait, or halt it with --force.")
    kernel.pipeline.closing = True
    kernel.journal.note(kernel.journal.event(EventKind.SHUTDOWN, None, caller.name, **request.model_dump()))
    try:
        return ShutdownReport(**dict(await kernel.secure(leave_on=request.leave_on)))
    finally:
        service.closing.set()


@operation("viewer", needs_journal=False)
async def ping(service: Service, caller: Caller, request: PingRequest) -> Identity:
    return Identity(agent=caller.name, role=caller.role)


def review(old: LabPolicy | None, staged: LabPolicy, digest: str | None) -> PolicyChanges:
    """A `digest` must be that of the files as they are now."""
    if digest not in (None, staged.digest):
        raise Refused("not_permitted", "The files have changed since they were shown.", hint="Apply again.")
    return PolicyChanges(applied=digest is not None, digest=staged.digest, changes=compare(old, staged))


async def _apply(service: Service, caller: Caller, digest: str | None) -> PolicyChanges:
    kernel = service.kernel
    async with service.state(administration_lock):
        staged = await asyncio.to_thread(policy_store.stage, kernel.policy.root)
        result = await asyncio.to_thread(review, kernel.devices.applied, staged, digest)
        require_same_wells(kernel.inventory.state, kernel.policy, staged)

        async def activate() -> None:
            data = result.model_dump(include={"digest", "changes"})
            await kernel.journal.commit(
                kernel.journal.event(EventKind.POLICY_APPLIED, None, caller.name, **data)
            )
            await asyncio.to_thread(policy_store.activate, staged)

        if digest not in (None, kernel.policy.digest):
            report = await kernel.apply(staged, activate)
            result.made_safe, result.left_on = report.made_safe or None, report.left_on or None
    if service.federation or kernel.policy.settings.benches:
        await (await service.become_gateway()).reload()
    return result
