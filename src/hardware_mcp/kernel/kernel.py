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
from hardware_mcp.kernel.actions.instructions import Instructions
from hardware_mcp.kernel.actions.pipeline import Pipeline
from hardware_mcp.kernel.actions.records import Records
from hardware_mcp.kernel.actions.recovery import recover
from hardware_mcp.kernel.actions.unknown_outcomes import UnknownOutcomes
from hardware_mcp.kernel.devices import monitors
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.devices.halt import deliver_pending_halt, on_fault
from hardware_mcp.kernel.devices.reads import DeviceReader
from hardware_mcp.kernel.devices.registry import Devices, Sources
from hardware_mcp.kernel.inventory.service import Inventory
from hardware_mcp.kernel.job import Job, Outcome, cut_short
from hardware_mcp.kernel.leases.ownership import Owners
from hardware_mcp.kernel.leases.table import Lease, Leases
from hardware_mcp.kernel.results import SafeStateReport
from hardware_mcp.kernel.stop import StopService
from hardware_mcp.kernel.supervision.device_supply import DeviceSupply
from hardware_mcp.kernel.supervision.shared_devices import SharedDevices
from hardware_mcp.kernel.supervision.supervisor import WORK_WAIT_S, Supervisor
from hardware_mcp.kernel.tasks import Tasks, until_set
from hardware_mcp.model.access import Caller
from hardware_mcp.model.actions import ActionStatus
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Refused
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
        revalidate: Callable[[Caller], Caller],
    ) -> None:
        self.journal, self.clock = journal, clock
        self.tasks = tasks = Tasks()
        self.devices = devices = Devices(
            policy, sources, journal, tasks, self._on_connect, on_fault, self._monitor
        )
        self.leases = leases = Leases(journal, clock, tasks, self._on_lease_granted, self._hand_over)
        self.owners = Owners(journal, clock)
        self.inventory = Inventory(devices, leases, self.owners, journal, clock)
        self.artifacts = Artifacts(journal, lambda: self.policy.settings.artifacts.max_mb * 10**6)
        self.records = records = Records(journal, clock, self.inventory, self.owners)
        self.approvals = approvals = Approvals(
            journal, records, self.artifacts, clock, lambda: self.policy.settings.access.approval_ttl_s
        )
        self.instructions = Instructions(journal, clock)
        self.unknown_outcomes = UnknownOutcomes(devices, records, journal)
        self.reads = DeviceReader(journal)
        self.pipeline = Pipeline(
            devices,
            records,
            approvals,
            self.instructions,
            leases,
            self.unknown_outcomes,
            self.inventory,
            self.owners,
            journal,
            self.artifacts,
            clock,
            tasks,
            revalidate,
        )
        self.stops = StopService(self.pipeline)
        self.supervisor = Supervisor(self.pipeline)
        self.shared_devices = SharedDevices(self.pipeline, self.supervisor)
        self.closed = False
        self._securing: asyncio.Task[SafeStateReport] | None = None
        self._applying = asyncio.Lock()
        self._supply = DeviceSupply(self.pipeline, self.stops, self._applying)

    @property
    def policy(self) -> LabPolicy:
        return self.devices.policy

    async def start(self) -> None:
        """Nothing is connected until every latch and every unknown outcome is back in place."""
        devices = [self.devices.add(policy) for policy in self.policy.devices.values()]
        await self.stops.restore(devices)
        await recover(self.pipeline)
        await self._connect(devices)
        await self._supply.settle()
        self.tasks.start(self._keep_time())

    async def apply(self, policy: LabPolicy, activate: Callable[[], Awaitable[None]]) -> SafeStateReport:
        """Gives what was made safe for it, and what is still on."""
        async with self._applying:
            policy = self._supply.carried_into(policy)
            added, report = await policy_update.apply(
                self.pipeline, self.supervisor, policy, activate, self.stops.restore
            )
            await self._connect(added)
            for device in self.devices:
                self.shared_devices.retag(device)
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
        self.supervisor.tick()

    async def secure(self, *, leave_on: bool = False) -> SafeStateReport:
        """Take no more work, halt what runs, and make the lab safe. Approvals keep waiting."""
        self._securing = self._securing or self.tasks.start(self._secure(leave_on))
        return await asyncio.shield(self._securing)

    async def close(self) -> None:
        await self.secure()
        self.closed = True
        await self.tasks.close()
        await self.devices.close()

    async def _secure(self, leave_on: bool) -> SafeStateReport:
        self.pipeline.closing = True
        why = cut_short("The daemon was shut down.")
        work = [(device, job) for device in self.devices.with_twins() for job in device.jobs]
        for device, job in work:
            interrupt(device, job, Outcome(ActionStatus.CANCELLED, why))
        own = [each for each in self.devices if not each.policy.shared]
        report, *_ = await asyncio.gather(
            self.supervisor.retire(own, why, leave_on=leave_on),
            self.shared_devices.close(),
            self.leases.handed_over(own, WORK_WAIT_S),
            *(until_set(job.ended, WORK_WAIT_S) for _, job in work),
            *(each.making_safe for each in self.devices if each.making_safe),
        )
        self.supervisor.closed = True
        return cast(SafeStateReport, report)

    def _on_lease_granted(self, lease: Lease) -> None:
        self.shared_devices.open(lease)

    async def _hand_over(self, lease: Lease, why: str, halt: bool) -> None:
        await self.shared_devices.hand_over(lease, why, halt)

    def _monitor(self, device: Device) -> None:
        monitors.start(self.devices, self.journal, device)

    async def _connect(self, devices: list[Device]) -> None:
        """A device that is slow to answer does not hold up the others."""

        async def contact(device: Device) -> None:
            with contextlib.suppress(Refused):
                await device.connection.ready()
                await self.unknown_outcomes.reconcile(device)

        for device in devices:
            self._monitor(device)
        if eager := [self.tasks.start(contact(each)) for each in devices if each.connection.started]:
            await asyncio.wait(eager, timeout=_FIRST_CONTACT_S)

    def _on_connect(self, device: Device) -> None:
        self._supply.on_connect(device)
        self.shared_devices.on_connect(device)
        deliver_pending_halt(device)
        if device.unknown:
            self.tasks.start(self.unknown_outcomes.reconcile(device))

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(_TICK_S)
            self.tick()
