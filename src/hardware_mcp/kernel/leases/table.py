"""Who holds which device, and the queue of those who want one."""

import asyncio
import contextlib
import uuid
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime

from hardware_mcp.journal.events import Event, Facts
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.tasks import Tasks
from hardware_mcp.model.access import DAEMON, Caller, parse_holder
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.devices import DeviceState
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.events import RELEASED, EventKind, LeaseEnded, LeaseGranted
from hardware_mcp.model.record import Omitted, Record

# How long a lease outlasts its agent's last `hwmcp mcp`, and how long a holder has to return after a restart.
GRACE_S, RESTART_GRACE_S = 3.0, 8.0
# Shorter leases are renewed by a heartbeat, which is not worth a row each time.
_JOURNALLED_TTL_S = 30
_HAND_OVER_S = 20


class LeaseRecord(Record):
    """A lease as the journal keeps it."""

    id: str
    agent: str
    acquired_at: str
    reason: str | None = None
    gateway: Omitted[str] = None
    ttl_s: int | float = 0
    expires_at: str = ""
    stdio: bool = False
    ended: Omitted[str] = None
    """Why it has ended, while its device is still being handed over."""


@dataclass
class Lease:
    device: Device
    record: LeaseRecord
    run_id: str | None
    """Set if its holder is a run."""
    since: float
    expires: float
    orphaned: float | None = None
    """When it ends unless its agent's `hwmcp mcp` comes back."""

    @property
    def agent(self) -> str:
        return self.record.agent


@dataclass(eq=False)
class LeaseRequest:
    caller: Caller
    devices: list[Device]
    any_one: bool
    """One of `devices` is wanted, not all."""
    ttl_s: float
    reason: str | None
    granted: asyncio.Future[list[Lease]] = field(default_factory=asyncio.Future)


HandOver = Callable[[Lease, str, bool], Awaitable[None]]
"""Takes the lease, why it ended, and whether to halt the holder's work whatever the type says."""


class Leases:
    def __init__(
        self,
        journal: Journal,
        clock: Clock,
        tasks: Tasks,
        on_grant: Callable[[Lease], None],
        hand_over: HandOver,
    ) -> None:
        self._on_grant, self._hand_over = on_grant, hand_over
        self.held: dict[Device, Lease] = {}
        self._ending: dict[Device, tuple[Lease, asyncio.Task[None]]] = {}
        self._queue: list[LeaseRequest] = []
        self._attached: Counter[str] = Counter()
        self._journal, self._clock, self._tasks = journal, clock, tasks

    def restore(self, device: Device, record: LeaseRecord) -> None:
        now = self._clock.monotonic()
        left_s = (datetime.fromisoformat(record.expires_at) - self._clock.now()).total_seconds()
        held_s = (self._clock.now() - datetime.fromisoformat(record.acquired_at)).total_seconds()
        expires = now + min(max(left_s, RESTART_GRACE_S), record.ttl_s)
        orphaned = now + RESTART_GRACE_S if record.stdio else None
        _, run_id = parse_holder(record.agent)
        self.held[device] = lease = Lease(device, record, run_id, now - max(held_s, 0), expires, orphaned)
        # The streams of a shared device ended with the daemon, and other people may be waiting for it.
        if record.ended or device.policy.shared:
            self.end([lease], record.ended or "the daemon was restarted")

    def current(self, device: Device) -> Lease | None:
        """Also while the device is being handed over."""
        return self._ending[device][0] if device in self._ending else self.held.get(device)

    def holder(self, device: Device) -> str | None:
        lease = self.current(device)
        return lease.agent if lease else None

    def holding_run(self, device: Device) -> str | None:
        lease = self.current(device)
        return lease.run_id if lease else None

    def require_access(self, caller: Caller, device: Device) -> None:
        if caller is DAEMON or device.twin_of:
            return
        if device in self.held:
            self._expire([self.held[device]])
        if refusal := self._obstacle(caller, device):
            raise refusal
        if device not in self.held and device.policy.card.lease == "required":
            message = f"{device.name} can only be used under a lease."
            raise Refused("leased", message, hint="Call acquire first.")

    async def acquire(self, request: LeaseRequest, wait_s: float, *, take_over: bool = False) -> list[Lease]:
        """All that is requested, or nothing. What the caller holds already is renewed."""
        self.expire()
        self._queue.insert(0 if take_over else len(self._queue), request)
        if take_over:
            held = [self.held[each] for each in request.devices if each in self.held]
            taken = [lease for lease in held if self._obstacle(request.caller, lease.device)]
            for lease in taken:
                self._journal.note(self.takeover_event(lease.device, request.caller.name, lease.agent))
            self.end(taken, f"taken over by {request.caller.name}", halt=True)
            wait_s = max(wait_s, _HAND_OVER_S)
        self.serve_queue()
        try:
            await asyncio.wait([request.granted], timeout=wait_s)
            if not request.granted.done():
                raise self._why_not_granted(request)
        finally:
            if request in self._queue:
                self._queue.remove(request)
                self.serve_queue()
        await self._journal.settled()
        return request.granted.result()

    def takeover_event(self, device: Device, agent: str, holder: str) -> Event:
        return self._journal.event(EventKind.LEASE_TAKEN_OVER, device.name, agent, holder=holder)

    async def release(self, caller: Caller, devices: list[Device]) -> list[str]:
        leases = [self.held[device] for device in dict.fromkeys(devices) if device in self.held]
        for lease in leases:
            if refusal := self._obstacle(caller, lease.device):
                raise refusal
        self.end(leases, RELEASED)
        await self.handed_over([lease.device for lease in leases], _HAND_OVER_S)
        await self._journal.settled()
        return [lease.device.name for lease in leases]

    async def handed_over(self, devices: list[Device], timeout_s: float) -> None:
        if endings := [self._ending[device][1] for device in devices if device in self._ending]:
            await asyncio.wait(endings, timeout=timeout_s)

    def is_free(self, request: LeaseRequest) -> bool:
        free = (not self._obstacle(request.caller, each) for each in request.devices)
        return any(free) if request.any_one else all(free)

    def end(self, leases: list[Lease], why: str, *, halt: bool = False) -> None:
        """The holder is refused from now on. The next one waits until the device has been handed over."""
        # The first event carries every change, so that a crash keeps all of the leases or none.
        ended = {lease.device.name: lease.record.model_copy(update={"ended": why}) for lease in leases}
        facts: Facts | None = {"lease": dict(ended)}
        for lease in leases:
            del self.held[lease.device]
            self._note(EventKind.LEASE_ENDED, lease, LeaseEnded(why=why), facts)
            self._ending[lease.device] = lease, self._tasks.start(self._finish(lease, why, halt))
            facts = None

    def expire(self) -> None:
        self._expire(self.held.values())

    @contextlib.contextmanager
    def attached(self, agent: str) -> Iterator[None]:
        """Around the life of one of the agent's `hwmcp mcp` processes."""
        self._attached[agent] += 1
        self._orphan(agent, None)
        try:
            yield
        finally:
            self._attached -= Counter([agent])
            if agent not in self._attached:
                self._orphan(agent, self._clock.monotonic() + GRACE_S)

    def attached_agents(self) -> list[str]:
        return list(self._attached)

    def _orphan(self, agent: str, when: float | None) -> None:
        for lease in self.held.values():
            if lease.agent == agent and lease.record.stdio:
                lease.orphaned = when

    def _expire(self, leases: Iterable[Lease]) -> None:
        now = self._clock.monotonic()
        for lease in list(leases):
            if lease.expires <= now:
                self.end([lease], "expired")
            elif lease.orphaned is not None and lease.orphaned <= now:
                self.end([lease], "its agent is gone")

    async def _finish(self, lease: Lease, why: str, halt: bool) -> None:
        try:
            await self._hand_over(lease, why, halt)
            self._note(EventKind.LEASE_FREED, lease, None, {"lease": {lease.device.name: None}})
        finally:
            del self._ending[lease.device]
        self.serve_queue()

    def _obstacle(self, caller: Caller, device: Device) -> Refused | None:
        hint = "Call acquire with wait_s to queue for it."
        if device in self._ending:
            return Refused("leased", f"{device.name} is being handed over: its lease has ended.", hint=hint)
        if (lease := self.held.get(device)) and lease.agent != caller.name:
            message = f"{lease.agent} holds {device.name} until {lease.record.expires_at}."
            return Refused("leased", message, hint=hint)
        if device.policy.shared and lease is None:
            if device.connection.driver is None:
                return device.connection.offline()
            if (driver := device.shared_driver) and (obstacle := driver.obstacle(caller.name)):
                return Refused("leased", obstacle, hint=hint)
        return None

    def _why_not_granted(self, request: LeaseRequest) -> Refused:
        refusals = (self._obstacle(request.caller, device) for device in request.devices)
        hint = "Call acquire with a longer wait_s."
        return next(filter(None, refusals), Refused("leased", "Others are ahead in the queue.", hint=hint))

    def serve_queue(self) -> None:
        """First come, first served: what an earlier request still waits for is not given to a later one."""
        waiting: list[LeaseRequest] = []
        for request in list(self._queue):
            available = [each for each in request.devices if not self._obstacle(request.caller, each)]
            own = self.held.keys() & available
            # Somebody who waits for this caller's devices cannot also keep it from finishing with them.
            ahead = [other for other in waiting if not self._waits_for(other, request.caller)]
            reserved = {device for other in ahead for device in self._open_to(other)} - own
            free = [each for each in available if each not in reserved]
            if request.any_one and free:
                best = min(free, key=lambda each: (each not in own, each.state is not DeviceState.READY))
                self._grant(request, [best])
            elif len(free) == len(request.devices):
                self._grant(request, free)
            else:
                waiting.append(request)

    def _open_to(self, request: LeaseRequest) -> list[Device]:
        """A shared device that its own system has promised to somebody else is not kept for this request."""
        caller = request.caller
        return [each for each in request.devices if not (each.policy.shared and self._obstacle(caller, each))]

    def _waits_for(self, request: LeaseRequest, caller: Caller) -> bool:
        holders = {self.held[device].agent for device in request.devices if device in self.held}
        return not request.any_one and caller.name in holders

    def _grant(self, request: LeaseRequest, devices: list[Device]) -> None:
        caller, now = request.caller, self._clock.monotonic()
        new = [device for device in devices if device not in self.held]
        for device in new:
            record = LeaseRecord(
                id=uuid.uuid4().hex,
                agent=caller.name,
                acquired_at=self._clock.stamp(),
                gateway=caller.gateway,
            )
            self.held[device] = Lease(device, record, caller.run_id, now, now)
        leases = [self.held[device] for device in devices]
        expires_at = self._clock.stamp_in(request.ttl_s)
        for lease in leases:
            record = lease.record
            record.ttl_s, record.expires_at, record.stdio = request.ttl_s, expires_at, caller.stdio
            record.reason = request.reason or record.reason
            lease.expires = now + request.ttl_s
            lease.orphaned = now + GRACE_S if caller.stdio and caller.name not in self._attached else None
        facts: Facts | None = {"lease": {lease.device.name: lease.record.model_copy() for lease in leases}}
        for lease in leases:
            is_new = lease.device in new
            if is_new or request.ttl_s >= _JOURNALLED_TTL_S:
                granted = LeaseGranted(id=lease.record.id, ttl_s=request.ttl_s, reason=request.reason)
                kind = EventKind.LEASE_ACQUIRED if is_new else EventKind.LEASE_RENEWED
                self._note(kind, lease, granted, facts)
                facts = None
            if is_new:
                self._on_grant(lease)
        self._queue.remove(request)
        request.granted.set_result(leases)

    def _note(self, kind: EventKind, lease: Lease, payload: Record | None, facts: Facts | None) -> None:
        self._journal.note(self._journal.event(kind, lease.device.name, lease.agent, payload), facts)
