"""Leases on devices that belong to another system: queueing there, taking hold and letting go."""

import asyncio
import contextlib
import math
import time
from dataclasses import replace
from pathlib import Path

from hardware_mcp.driver.interface import LinkError
from hardware_mcp.driver.shared import Shared
from hardware_mcp.kernel.actions.pipeline import Pipeline
from hardware_mcp.kernel.devices.connection import explain
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.devices.halt import deliver_pending_halt, make_safe
from hardware_mcp.kernel.job import Outcome
from hardware_mcp.kernel.leases.table import Lease, LeaseRequest
from hardware_mcp.kernel.supervision.supervisor import Supervisor, end_jobs, follow_lease_end_rule
from hardware_mcp.model.actions import ActionStatus, StoredFile
from hardware_mcp.model.errors import Refused, quoted
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.record import Record

_RETRY_S, _CONTACT_S = 0.2, 3.0
_LAST_HAND_OVER_S = 20.0


class SharedDevices:
    def __init__(self, pipeline: Pipeline, supervisor: Supervisor) -> None:
        self._pipeline, self._leases, self._supervisor = pipeline, pipeline.leases, supervisor
        self._opening: dict[Device, asyncio.Task[Refused | None]] = {}
        self._closing = False

    def on_connect(self, device: Device) -> None:
        if (driver := device.shared_driver) and not device.twin_of:
            driver.watch(lambda: self._changed(device))
            self.retag(device)
            if lease := self._leases.held.get(device):
                self.open(lease)

    def retag(self, device: Device) -> None:
        """The tags that an operator applied win over the other system's."""
        devices, policy = self._pipeline.devices, device.policy
        applied = devices.applied.devices.get(policy.supplier or policy.name)
        if applied and (driver := device.shared_driver):
            tags = {**driver.standing().tags, **applied.card.tags}
            if tags != policy.card.tags:
                device.policy = replace(policy, card=policy.card.model_copy(update={"tags": tags}))
                devices.revise(device.policy)

    async def acquire(self, request: LeaseRequest, wait_s: float, *, take_over: bool) -> list[Lease]:
        """Like `Leases.acquire`. The caller also waits in the other system's queue, and then holds there."""
        shared = [device for device in request.devices if device.policy.shared]
        if not shared:
            return await self._leases.acquire(request, wait_s, take_over=take_over)
        if self._closing:
            raise Refused("unavailable", "The daemon is shutting down.", hint="Repeat the request.")
        deadline, agent = time.monotonic() + wait_s, request.caller.name
        if not self._leases.is_free(request):
            await _first_contact([device for device in shared if device.connection.driver is None])
        before = {lease.record.id for lease in self._leases.held.values()}
        async with contextlib.AsyncExitStack() as queues:
            if take_over or (wait_s and not self._leases.is_free(request)):
                # One place in the queue of each system is enough for any one device.
                each_once = {(request.any_one and d.policy.supplier) or d.name: d for d in shared}
                for device in each_once.values():
                    if driver := device.shared_driver:
                        by_tags = request.any_one and device.policy.supplier
                        tags = _common_tags(device, shared) if by_tags else None
                        await queues.enter_async_context(driver.reserve(agent, tags, take_over))
            for device in shared if take_over else ():
                await self._evict(device, agent)
            while True:
                left_s = max(0.0, deadline - time.monotonic())
                leases = await self._leases.acquire(
                    replace(request, granted=asyncio.Future()), left_s, take_over=take_over
                )
                if (refusal := await self._opened(leases)) is None:
                    return leases
                new = [each for each in leases if each.record.id not in before and self._is_held(each)]
                self._leases.end(new, "another device could not be had")
                if refusal.code != "leased" or time.monotonic() >= deadline:
                    raise refusal
                await asyncio.sleep(_RETRY_S)

    async def _opened(self, leases: list[Lease]) -> Refused | None:
        """Their time runs from when they can be used: nobody can renew a lease before its answer has come."""
        devices = (lease.device for lease in leases)
        waiting = [each for each in devices if each in self._opening and not each.acquired]
        if not waiting:
            return None
        clock = self._pipeline.clock
        for lease in leases:
            lease.expires = math.inf
        try:
            refusals = await asyncio.shield(asyncio.gather(*(self._opening[each] for each in waiting)))
        finally:
            for lease in leases:
                lease.expires = clock.monotonic() + lease.record.ttl_s
                lease.record.expires_at = clock.stamp_in(lease.record.ttl_s)
        ended = Refused("leased", "The lease ended while it was being taken.", hint="Acquire it again.")
        return next(filter(None, refusals), None if all(map(self._is_held, leases)) else ended)

    def open(self, lease: Lease) -> None:
        """The lease is in the journal before the hold is taken, so no crash leaves a hold without one."""
        device = lease.device

        async def acquire_there() -> Refused | None:
            try:
                await self._pipeline.journal.settled()
                if (driver := device.shared_driver) is None:
                    raise device.connection.offline()
                found = await driver.begin_lease(lease.agent, lease.record.id)
            except Exception as error:
                refusal = error if isinstance(error, Refused) else device.connection.offline(explain(error))
                if self._is_held(lease):
                    self._leases.end([lease], f"it could not be taken: {refusal.message}")
                return refusal
            device.acquired = True
            self._note(EventKind.LEASE_OPENED, lease, found)
            deliver_pending_halt(device)
            return None

        if device.policy.shared:
            self._opening[device] = self._pipeline.tasks.start(acquire_there())

    async def hand_over(self, lease: Lease, why: str, halt: bool) -> None:
        device, pipeline = lease.device, self._pipeline
        ended = Refused("leased", f"The lease on {device.name} has ended: {why}.", hint="Acquire it again.")
        pipeline.approvals.withdraw(
            lambda each: each.device is device and each.job.caller.name == lease.agent, ended
        )
        await end_jobs(device, lease.agent, ended, halt=halt)
        if not device.policy.shared:
            await self._supervisor.hand_over(lease, ended, why)
            return
        if opening := self._opening.pop(device, None):
            await asyncio.wait([opening])
        else:
            # It is from before a restart. Until the other system answers, a stop must not pass it over.
            device.acquired = True
        # While the other system is away, the lease stays unfinished, also across a restart.
        while pipeline.devices.get(device.name) is device:
            if driver := device.shared_driver:
                with contextlib.suppress(LinkError):
                    await self._release(driver, lease, ended)
                    return
            await asyncio.sleep(_RETRY_S)

    def stream(self, device: Device, name: str) -> Path:
        """The file in which a stream of the device's latest lease is recorded."""
        streams = driver.streams() if (driver := device.shared_driver) else {}
        if name not in streams:
            message = f"{device.name} has no stream {quoted(name)} now."
            raise Refused("not_found", message, hint="A board's console is recorded from its first lease on.")
        return streams[name]

    async def close(self) -> None:
        """Nothing would end these holds while the daemon is away."""
        self._closing = True
        held = [lease for lease in self._leases.held.values() if lease.device.policy.shared]
        self._leases.end(held, "the daemon was shut down", halt=True)
        reachable = [device for device in self._pipeline.devices if device.shared_driver]
        await self._leases.handed_over(reachable, _LAST_HAND_OVER_S)

    async def _release(self, driver: Shared, lease: Lease, ended: Refused) -> None:
        device = lease.device
        device.acquired = driver.holds(lease.agent)
        if device.acquired:
            with contextlib.suppress(Refused):
                await driver.begin_lease(lease.agent, lease.record.id)
            await follow_lease_end_rule(self._pipeline, device, lease.record.id, ended)
            # Such a device refuses the rule's steps, and nobody could make it safe once it is let go.
            if device.unknown or device.faults or (device.stops and device.pending_halt):
                await make_safe(device, Outcome(ActionStatus.CANCELLED, ended))
        left = await driver.end_lease(lease.agent)
        device.acquired = False
        kept = {name: await self._store_stream(lease, name, file) for name, file in driver.streams().items()}
        self._note(EventKind.LEASE_CLOSED, lease, left, streams=kept)

    async def _store_stream(self, lease: Lease, name: str, file: Path) -> str | None:
        artifacts = self._pipeline.artifacts

        def add() -> StoredFile:
            with file.open("rb") as content:
                return artifacts.add(f"{name}.log", content)

        try:
            entry = await artifacts.enter(await asyncio.to_thread(add), lease.agent, device=lease.device.name)
        except (Refused, OSError):
            return None
        return entry.id

    async def _evict(self, device: Device, agent: str) -> None:
        if (driver := device.shared_driver) and (holder := driver.standing().holder):
            await self._pipeline.journal.commit(self._leases.takeover_event(device, agent, holder))
            await driver.evict()

    def _changed(self, device: Device) -> None:
        self.retag(device)
        lease, opening = self._leases.held.get(device), self._opening.get(device)
        driver = device.shared_driver
        if lease and driver and opening and opening.done() and not driver.holds(lease.agent):
            device.acquired = False
            self._leases.end([lease], "somebody released it from outside", halt=True)
        self._leases.serve_queue()

    def _is_held(self, lease: Lease) -> bool:
        return self._leases.held.get(lease.device) is lease

    def _note(self, kind: EventKind, lease: Lease, payload: Record, **data: object) -> None:
        journal = self._pipeline.journal
        journal.note(journal.event(kind, lease.device.name, lease.agent, payload, id=lease.record.id, **data))


async def _first_contact(devices: list[Device]) -> None:
    """A device that has only just been added is not yet open, and would pass for offline."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_CONTACT_S):
            await asyncio.gather(*(each.connection.ready() for each in devices), return_exceptions=True)


def _common_tags(device: Device, wanted: list[Device]) -> dict[str, str]:
    """Narrower than what was asked for, so that no device is kept for a caller who may not have it."""
    others = [each.policy.card.tags for each in wanted if each.policy.supplier == device.policy.supplier]
    return {k: v for k, v in device.policy.card.tags.items() if all(each.get(k) == v for each in others)}
