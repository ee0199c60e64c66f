"""The `Bench` of this daemon's own devices. A gateway's run reaches it too, through the bench's API."""

import asyncio
import contextlib
from collections.abc import Callable, Collection, Iterable

from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.job import Command
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.kernel.leases.table import LeaseRequest
from hardware_mcp.kernel.supervision.supervisor import RunEnd
from hardware_mcp.model.access import Caller
from hardware_mcp.model.actions import ActionRecord, ActionStatus
from hardware_mcp.model.devices import Reading
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.inventory import key_of, well_key
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.plans.check import Needs, check, forecast
from hardware_mcp.plans.compiled import CompiledPlan, Place
from hardware_mcp.runs.bench import DeviceTraits, OnWait, PlanRequest
from hardware_mcp.runs.entries import CheckedPlan, PlanEntry
from hardware_mcp.runs.records import StepProgress, WellLot
from hardware_mcp.safety.permission import require_permission

LEASE_S = 86_400.0
"""Long, so that a device stays the run's through an outage of the daemon."""
_FOR_EVER_S, _POLL_S = 1e9, 0.25


def devices_of(plan: CompiledPlan) -> set[str]:
    return {*plan.leases, *(name for step in plan.steps for name in step.alternatives)}


async def check_locally(kernel: Kernel, caller: Caller, request: PlanRequest) -> CheckedPlan:
    checked = request.passed(await check(kernel, kernel.pipeline.revalidate(caller), **vars(request)))
    checked.digests = {name: kernel.devices.real(name).policy.digest for name in devices_of(checked.plan)}
    checked.cursor = kernel.journal.read.last_seq()
    return checked


class LocalBench:
    def __init__(self, kernel: Kernel, starter: Caller, run_id: str, twins: bool = False) -> None:
        self._kernel, self._starter, self._run_id, self._twins = kernel, starter, run_id, twins
        self.holder = starter if twins else starter.for_run(run_id)

    async def check(self, caller: Caller, request: PlanRequest) -> CheckedPlan:
        return await check_locally(self._kernel, caller, request)

    def policy_changed(self, since: PlanEntry) -> bool:
        return since.plan.policy_hash != self._kernel.policy.digest

    def cursor(self) -> int:
        return self._kernel.journal.read.last_seq()

    async def keep_alive(self) -> None:
        while True:
            await self.renew()
            await asyncio.sleep(_POLL_S)

    async def renew(self) -> None:
        kernel = self._kernel
        kernel.owners.mark_seen(self.holder.name)
        kernel.inventory.reservations.renew(self.holder.name)
        soon = kernel.clock.monotonic() + LEASE_S / 2
        if due := [device for device in self._leased() if kernel.leases.held[device].expires < soon]:
            with contextlib.suppress(Refused):
                await kernel.leases.acquire(LeaseRequest(self.holder, due, False, LEASE_S, None), 0)

    async def require_unused(self, first_step: int) -> None:
        for _, record in self._kernel.journal.read.actions(run_id=self._run_id, twins=True):
            if (record.step or 0) >= first_step and record.status is not ActionStatus.REFUSED:
                raise Refused(
                    "action_id_conflict",
                    f"The id {self._run_id!r} was used by {record.agent} at {record.requested_at} for a run "
                    f"on {record.device}.",
                    hint="If this is new work, give it a new run_id.",
                )

    async def require_not_stopped(self, devices: Iterable[str]) -> None:
        for name in devices:
            if self._kernel.devices.get(name.removesuffix(TWIN_SUFFIX)):
                device = self._kernel.devices.find(self.holder.name, name)
                if device.stops:
                    device.require_usable()

    async def submit(self, command: Command, wait_s: float | None) -> ActionRecord:
        return await self._kernel.pipeline.submit(self.holder, command, wait_s)

    async def perform(self, command: Command) -> StepProgress:
        return StepProgress.of_action(await self.submit(command, None))

    async def find_action(self, action_id: str, wait_s: float) -> ActionRecord | None:
        """The record of the request that used the id up, once it has ended or `wait_s` is over."""
        if action_id in self._kernel.records.live:
            await self._kernel.records.wait(action_id, wait_s)
        return self._kernel.records.used(action_id)

    async def outcome(self, action_id: str) -> StepProgress | None:
        record = await self.find_action(action_id, _FOR_EVER_S)
        return StepProgress.of_action(record) if record and record.run_id == self._run_id else None

    async def obstacle(self, command: Command) -> Refused | None:
        return await self._kernel.pipeline.obstacle(self.holder, command)

    async def preparation(self, command: Command) -> tuple[str, str] | None:
        kernel, needs = self._kernel, Needs([command.device.casefold()], (), may_change_device=False)
        with contextlib.suppress(Refused):
            lab = await forecast(kernel, kernel.pipeline.revalidate(self.holder), needs, self._twins)
            device = lab.device(command.device)
            remedy = lab.remedy(lab.judge(device, command.name, dict(command.args), is_set=command.is_set))
            # Most pipettes throw their tip off when they are set up.
            if remedy and not lab.carries_tips(remedy.device):
                return remedy.device.name + TWIN_SUFFIX * self._twins, remedy.action.name
        return None

    async def halt(self, action_id: str) -> None:
        with contextlib.suppress(Refused):
            await self._kernel.stops.cancel(self._starter, action_id)

    async def read(self, device: str, names: Collection[str] | None) -> dict[str, Reading]:
        if self._kernel.pipeline.closing:
            raise Refused("unavailable", "The daemon is shutting down.", hint="Repeat the request.")
        found = self._kernel.device(self.holder, device)
        wanted = found.policy.type.properties if names is None else names
        return await self._kernel.reads.read(self.holder, found, sorted(wanted))

    async def lots(self, device: str, place: Place) -> list[WellLot]:
        inventory = self._kernel.inventory.state_for(self.holder.name if self._twins else None)
        well = inventory.get(well_key(place.labware, place.well))
        parts = well.contents if well else ()
        return [WellLot(substance=part.substance, lot=part.lot) for part in parts if not part.is_label]

    def traits(self, device: str) -> DeviceTraits:
        type_ = self._kernel.devices.real(device).policy.type
        return DeviceTraits(type_.properties, type_.off_state)

    def speed(self, device: str | None) -> float:
        found = self._kernel.devices.get(device) if device else None
        return found.clock.speed if found else self._kernel.policy.settings.simulation.speed

    async def lease(self, devices: Collection[str], on_wait: OnWait) -> None:
        kernel, leases = self._kernel, self._kernel.leases
        wanted = list(map(kernel.devices.real, devices))
        if set(wanted) <= set(self._leased()):
            return
        holder = kernel.pipeline.revalidate(self.holder)
        for device in wanted:
            require_permission(holder, device.policy, None, kernel.clock.now())
        request = LeaseRequest(self.holder, wanted, False, LEASE_S, None)
        acquiring = asyncio.create_task(leases.acquire(request, _FOR_EVER_S))
        try:
            while not (await asyncio.wait([acquiring], timeout=_POLL_S))[0]:
                taken = [d for d in wanted if d in leases.held and leases.held[d].agent != self.holder.name]
                message = " ".join(f"{leases.held[device].agent} holds {device.name}." for device in taken)
                on_wait(message, any(map(leases.holding_run, taken)))
        finally:
            acquiring.cancel()
            await asyncio.wait([acquiring])
        acquiring.result()

    async def release(self, which: Callable[[str], bool]) -> None:
        if devices := [device for device in self._leased() if which(device.name)]:
            await self._kernel.leases.release(self.holder, devices)

    async def reserve(self, items: Collection[str], *, paused: bool) -> None:
        self._kernel.inventory.reservations.reserve(self.holder.name, map(key_of, items), paused=paused)

    async def leave(self, end: RunEnd) -> None:
        await self._kernel.supervisor.end_run(self.holder.name, end)
        self._kernel.inventory.reservations.release(self.holder.name)
        await self.release(lambda name: True)

    def _leased(self) -> list[Device]:
        held = self._kernel.leases.held
        return [device for device, lease in held.items() if lease.agent == self.holder.name]
