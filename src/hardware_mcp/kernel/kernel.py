"""Puts the kernel's parts together, starts them and ends them."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from hardware_mcp.journal.artifacts import Artifacts
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel import applying, monitors
from hardware_mcp.kernel.approvals import Approvals
from hardware_mcp.kernel.device import Device
from hardware_mcp.kernel.devices import Devices, Sources
from hardware_mcp.kernel.execution import interrupt
from hardware_mcp.kernel.inventory import Inventory
from hardware_mcp.kernel.job import Job, Outcome
from hardware_mcp.kernel.leases import Leases
from hardware_mcp.kernel.pipeline import Pipeline
from hardware_mcp.kernel.reading import Reading
from hardware_mcp.kernel.records import Records, until_set
from hardware_mcp.kernel.recovery import recover
from hardware_mcp.kernel.sharing import Sharing
from hardware_mcp.kernel.stopping import Stopping
from hardware_mcp.kernel.supply import Supply
from hardware_mcp.kernel.tasks import Tasks
from hardware_mcp.kernel.unknowns import Unknowns
from hardware_mcp.model.access import Caller
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.policy import DevicePolicy, LabPolicy
from hardware_mcp.safety.permission import require_binding

_TICK_S = 0.25
_FIRST_CONTACT_S = 3.0
_LAST_WORK_S = 10.0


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
        self.devices = devices = Devices(policy, sources, journal, tasks, self._on_connect, self._monitor)
        self.leases = leases = Leases(journal, clock, tasks)
        self.inventory = Inventory(devices, leases, journal)
        self.records = records = Records(journal, clock, self.inventory)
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
            journal,
            self.artifacts,
            clock,
            tasks,
            vouch,
            self.stopping.complete,
        )
        self.sharing = Sharing(self.pipeline)
        leases.hand_over, leases.on_grant = self.sharing.hand_over, self.sharing.open
        self.closed = False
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

    async def apply(self, policy: LabPolicy, activate: Callable[[], Awaitable[None]]) -> None:
        async with self._applying:
            policy = self._supply.carried_into(policy)
            added = await applying.apply(self.pipeline, policy, activate, self.stopping.restore)
            await self._connect(added)
            for device in self.devices:
                self.sharing.retag(device)
        await self._supply.settle()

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

    async def close(self) -> None:
        """Halt what runs, and make safe whatever is under a standing interlock. Approvals keep waiting."""
        await self.sharing.close()
        self.pipeline.closing = True
        why = Refused(
            "stopped", "The daemon was shut down.", hint="Read the device's state before you go on."
        )
        work = [(device, job) for device in self.devices.with_twins() for job in device.jobs]
        for device, job in work:
            interrupt(device, job, Outcome("cancelled", why))
        securing = [each.securing for each in self.devices if each.securing]
        await asyncio.gather(
            *securing,
            *(applying.leave_safe(self.pipeline, device, why) for device in self.devices),
            *(until_set(job.ended, _LAST_WORK_S) for _, job in work),
        )
        self.closed = True
        await self.tasks.close()
        await self.devices.close()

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
        self.stopping.complete(device)
        if device.unknown:
            self.tasks.start(self.unknowns.reconcile(device))

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(_TICK_S)
            self.tick()
