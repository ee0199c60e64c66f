"""Puts the kernel's parts together, starts them and ends them."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import cast

from hardware_mcp.journal.artifacts import Artifacts
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel import policy_update
from hardware_mcp.kernel.actions.approvals import Approvals
from hardware_mcp.kernel.actions.execution import interrupt
from hardware_mcp.kernel.actions.pipeline import Pipeline
from hardware_mcp.kernel.actions.records import Records, until_set
from hardware_mcp.kernel.actions.recovery import recover
from hardware_mcp.kernel.actions.unknown_outcomes import Unknowns
from hardware_mcp.kernel.devices import monitors
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.devices.halt import deliver, on_fault
from hardware_mcp.kernel.devices.reads import Reading
from hardware_mcp.kernel.devices.registry import Devices, Sources
from hardware_mcp.kernel.inventory.service import Inventory
from hardware_mcp.kernel.job import Job, Outcome
from hardware_mcp.kernel.leases.ownership import Owners
from hardware_mcp.kernel.leases.table import Leases
from hardware_mcp.kernel.stop import Stopping
from hardware_mcp.kernel.supervision.device_supply import Supply
from hardware_mcp.kernel.supervision.shared_devices import Sharing
from hardware_mcp.kernel.supervision.supervisor import LAST_WORK_S, Supervision
from hardware_mcp.kernel.tasks import Tasks
from hardware_mcp.model.access import Caller
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.policy import DevicePolicy, LabPolicy
from hardware_mcp.safety.permission import require_binding

_TICK_S = 0.25
_FIRST_CONTACT_S = 3.0


class Kernel:
    """`clock` is people's time, for stamps, leases and approvals. Physical time is each device's own."""

    def __init__(
        self,
        policy: LabPolicy,
        journal: Journal,
        clock: Clock,
        sources: Sources,
        vouch: Callable[[Caller], Caller],
    ) -> None:
        self.journal, self.clock = journal, clock
        self.tasks = tasks = Tasks()
        self.devices = devices = Devices(
            policy, sources, journal, tasks, self._on_connect, on_fault, self._monitor
        )
        self.leases = leases = Leases(journal, clock, tasks)
        self.owners = Owners(journal, clock)
        self.inventory = Inventory(devices, leases, self.owners, journal, clock)
        self.records = records = Records(journal, clock, self.inventory, self.owners)
        self.approvals = approvals = Approvals(journal, records, clock)
        self.unknowns = unknowns = Unknowns(devices, records, journal)
        self.stopping = Stopping(devices, approvals, records, self.inventory, journal, tasks)
        self.reading = Reading(journal)
        self.artifacts = Artifacts(journal, lambda: self.policy.settings.artifacts.max_mb * 10**6)
        self.pipeline = Pipeline(
            devices,
            records,
            approvals,
            leases,
            unknowns,
            self.inventory,
            self.owners,
            journal,
            self.artifacts,
            clock,
            tasks,
            vouch,
            deliver,
        )
        self.supervision = Supervision(self.pipeline)
        self.sharing = Sharing(self.pipeline, self.supervision)
        leases.hand_over, leases.on_grant = self.sharing.hand_over, self.sharing.open
        self.closed = False
        self._securing: asyncio.Task[Json] | None = None
        self._applying = asyncio.Lock()
        self._supply = Supply(self.pipeline, self.stopping, self._applying)

    @property
    def policy(self) -> LabPolicy:
        return self.devices.policy

    async def start(self) -> None:
        """Nothing is connected until every latch and every unknown outcome is back in place."""
        devices = [self.devices.add(policy) for policy in self.policy.devices.values()]
        await self.stopping.restore(devices)
        await recover(self.pipeline)
        await self._connect(devices)
        await self._supply.settle()
        self.tasks.start(self._keep_time())

    async def apply(self, policy: LabPolicy, activate: Callable[[], Awaitable[None]]) -> Json:
        """Gives what was made safe for it, and what is still on."""
        async with self._applying:
            policy = self._supply.carried_into(policy)
            added, report = await policy_update.apply(
                self.pipeline, self.supervision, policy, activate, self.stopping.restore
            )
            await self._connect(added)
            for device in self.devices:
                self.sharing.retag(device)
        await self._supply.settle()
        return report

    def device(self, caller: Caller, name: str) -> Device:
        device = self.devices.find(caller.name, name)
        require_binding(caller, device.policy)
        return device

    def visible(self, caller: Caller, name: str) -> DevicePolicy:
        """A device's policy, also by its twin's name, without making that twin."""
        policy = self.devices.real(name).policy
        require_binding(caller, policy)
        return policy

    def visible_policies(self, caller: Caller) -> list[DevicePolicy]:
        return [
            each for each in self.policy.devices.values() if caller.via in each.type.files.protocol.bindings
        ]

    def work(self) -> list[tuple[Device, Job]]:
        """What is running on devices that are no twins."""
        return [(device, job) for device in self.devices for job in device.jobs]

    def tick(self) -> None:
        self.approvals.expire()
        self.leases.expire()
        self.leases.serve_queue()
        self.supervision.tick()

    async def secure(self, *, leave_on: bool = False) -> Json:
        """Take no more work, halt what runs, and make the lab safe. Approvals keep waiting."""
        self._securing = self._securing or self.tasks.start(self._secure(leave_on))
        return await asyncio.shield(self._securing)

    async def close(self) -> None:
        await self.secure()
        self.closed = True
        await self.tasks.close()
        await self.devices.close()

    async def _secure(self, leave_on: bool) -> Json:
        self.pipeline.closing = True
        why = Refused(
            "stopped", "The daemon was shut down.", hint="Read the device's state before you go on."
        )
        work = [(device, job) for device in self.devices.with_twins() for job in device.jobs]
        for device, job in work:
            interrupt(device, job, Outcome("cancelled", why))
        own = [each for each in self.devices if not each.policy.shared]
        report, *_ = await asyncio.gather(
            self.supervision.retire(own, why, leave_on=leave_on),
            self.sharing.close(),
            self.leases.handed_over(own, LAST_WORK_S),
            *(until_set(job.ended, LAST_WORK_S) for _, job in work),
            *(each.securing for each in self.devices if each.securing),
        )
        self.supervision.closed = True
        return cast(Json, report)

    def _monitor(self, device: Device) -> None:
        monitors.start(self.devices, self.journal, device)

    async def _connect(self, devices: list[Device]) -> None:
        """A device that is slow to answer does not hold up the others."""

        async def contact(device: Device) -> None:
            with contextlib.suppress(Refused):
                await device.connection.ready()
                await self.unknowns.reconcile(device)

        for device in devices:
            self._monitor(device)
        if eager := [self.tasks.start(contact(each)) for each in devices if each.connection.started]:
            await asyncio.wait(eager, timeout=_FIRST_CONTACT_S)

    def _on_connect(self, device: Device) -> None:
        self._supply.on_connect(device)
        self.sharing.on_connect(device)
        deliver(device)
        if device.unknown:
            self.tasks.start(self.unknowns.reconcile(device))

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(_TICK_S)
            self.tick()
