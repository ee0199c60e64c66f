"""Who holds which device, and the queue of those who want one."""

import asyncio
import contextlib
import uuid
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from hardware_mcp.journal.events import Facts
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.tasks import Tasks
from hardware_mcp.model.access import DAEMON, Caller, parse_holder
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Json, Refused

# How long a lease outlasts its agent's last `hwmcp mcp`, and how long a holder has to return after a restart.
GRACE_S, RESTART_GRACE_S = 3.0, 8.0
# Shorter leases are renewed by a heartbeat, which is not worth a row each time.
_JOURNALLED_TTL_S = 30
_HAND_OVER_S = 20


@dataclass
class Lease:
    device: Device
    shown: Json
    """`id`, `agent`, `reason`, `ttl_s`, `stdio`, `acquired_at` and `expires_at`."""
    since: float
    expires: float
    orphaned: float | None = None
    """When it ends unless its agent's `hwmcp mcp` comes back."""

    @property
    def agent(self) -> str:
        return str(self.shown["agent"])


@dataclass(eq=False)
class Wish:
    caller: Caller
    devices: list[Device]
    any_one: bool
    """One of `devices` is wanted, not all."""
    ttl_s: float
    reason: str | None
    granted: asyncio.Future[list[Lease]] = field(default_factory=asyncio.Future)


HandOver = Callable[[Lease, str, bool], Coroutine[Any, Any, None]]
"""Takes the lease, why it ended, and whether to halt the holder's work whatever the type says."""


class Leases:
    hand_over: HandOver
    on_grant: Callable[[Lease], None]

    def __init__(self, journal: Journal, clock: Clock, tasks: Tasks) -> None:
        self.held: dict[Device, Lease] = {}
        self._ending: dict[Device, tuple[Lease, asyncio.Task[None]]] = {}
        self._queue: list[Wish] = []
        self._attached: Counter[str] = Counter()
        self._journal, self._clock, self._tasks = journal, clock, tasks

    def restore(self, device: Device, shown: Json) -> None:
        now = self._clock.monotonic()
        left_s = (datetime.fromisoformat(shown["expires_at"]) - self._clock.now()).total_seconds()
        held_s = (self._clock.now() - datetime.fromisoformat(shown["acquired_at"])).total_seconds()
        expires = now + min(max(left_s, RESTART_GRACE_S), shown["ttl_s"])
        orphaned = now + RESTART_GRACE_S if shown["stdio"] else None
        self.held[device] = lease = Lease(device, shown, now - max(held_s, 0), expires, orphaned)
        # The streams of a shared device ended with the daemon, and other people may be waiting for it.
        if shown.get("ended") or device.policy.shared:
            self.end([lease], shown.get("ended") or "the daemon was restarted")

    def holder(self, device: Device) -> str | None:
        """Also while the device is being handed over."""
        lease = self._ending[device][0] if device in self._ending else self.held.get(device)
        return lease.agent if lease else None

    def holding_run(self, device: Device) -> str | None:
        """The id of the run that is its `holder`, if a run is."""
        return parse_holder(self.holder(device) or "")[1]

    def require_access(self, caller: Caller, device: Device) -> None:
        if caller is DAEMON or device.twin_of:
            return
        if device in self.held:
            self._expire([self.held[device]])
        if refusal := self._taken(caller, device):
            raise refusal
        if device not in self.held and device.policy.card.lease == "required":
            raise Refused(
                "leased", f"{device.name} can only be used under a lease.", hint="Call acquire first."
            )

    async def acquire(self, wish: Wish, wait_s: float, *, take_over: bool = False) -> list[Lease]:
        """All that is wished for, or nothing. What the caller holds already is renewed."""
        self.expire()
        self._queue.insert(0 if take_over else len(self._queue), wish)
        if take_over:
            taken = [
                self.held[each]
                for each in wish.devices
                if each in self.held and self._taken(wish.caller, each)
            ]
            for lease in taken:
                self._note("lease_taken_over", lease.device, wish.caller.name, None, holder=lease.agent)
            self.end(taken, f"taken over by {wish.caller.name}", halt=True)
            wait_s = max(wait_s, _HAND_OVER_S)
        self.serve_queue()
        try:
            await asyncio.wait([wish.granted], timeout=wait_s)
            if not wish.granted.done():
                raise self._why_not(wish)
        finally:
            if wish in self._queue:
                self._queue.remove(wish)
                self.serve_queue()
        await self._journal.settled()
        return wish.granted.result()

    async def release(self, caller: Caller, devices: list[Device]) -> list[str]:
        leases = [self.held[device] for device in dict.fromkeys(devices) if device in self.held]
        for lease in leases:
            if refusal := self._taken(caller, lease.device):
                raise refusal
        self.end(leases, "released")
        await self.handed_over([lease.device for lease in leases], _HAND_OVER_S)
        await self._journal.settled()
        return [lease.device.name for lease in leases]

    async def handed_over(self, devices: list[Device], timeout_s: float) -> None:
        if endings := [self._ending[device][1] for device in devices if device in self._ending]:
            await asyncio.wait(endings, timeout=timeout_s)

    def is_free(self, wish: Wish) -> bool:
        return (any if wish.any_one else all)(not self._taken(wish.caller, each) for each in wish.devices)

    def end(self, leases: list[Lease], why: str, *, halt: bool = False) -> None:
        """The holder is refused from now on. The next one waits until the device has been handed over."""
        # The first event carries every change, so that a crash keeps all of the leases or none.
        facts: Facts | None = {"lease": {lease.device.name: lease.shown | {"ended": why} for lease in leases}}
        for lease in leases:
            del self.held[lease.device]
            self._note("lease_ended", lease.device, lease.agent, facts, why=why)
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
            if lease.agent == agent and lease.shown["stdio"]:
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
            await self.hand_over(lease, why, halt)
            self._note("lease_freed", lease.device, lease.agent, {"lease": {lease.device.name: None}})
        finally:
            del self._ending[lease.device]
        self.serve_queue()

    def _taken(self, caller: Caller, device: Device) -> Refused | None:
        hint = "Call acquire with wait_s to queue for it."
        if device in self._ending:
            return Refused("leased", f"{device.name} is being handed over: its lease has ended.", hint=hint)
        if (lease := self.held.get(device)) and lease.agent != caller.name:
            return Refused(
                "leased", f"{lease.agent} holds {device.name} until {lease.shown['expires_at']}.", hint=hint
            )
        if device.policy.shared and lease is None:
            if device.connection.driver is None:
                return device.connection.offline()
            if (driver := device.shared_driver) and (obstacle := driver.obstacle(caller.name)):
                return Refused("leased", obstacle, hint=hint)
        return None

    def _why_not(self, wish: Wish) -> Refused:
        refusals = (self._taken(wish.caller, device) for device in wish.devices)
        queued = Refused(
            "leased", "Others are ahead in the queue.", hint="Call acquire with a longer wait_s."
        )
        return next(filter(None, refusals), queued)

    def serve_queue(self) -> None:
        """First come, first served: what an earlier wish still waits for is not given to a later one."""
        waiting: list[Wish] = []
        for wish in list(self._queue):
            own = {each for each in wish.devices if each in self.held and not self._taken(wish.caller, each)}
            # Somebody who waits for this caller's devices cannot also keep it from finishing with them.
            ahead = [other for other in waiting if not self._waits_for(other, wish.caller)]
            reserved = {device for other in ahead for device in self._open_to(other)} - own
            free = [
                each for each in wish.devices if each not in reserved and not self._taken(wish.caller, each)
            ]
            if wish.any_one and free:
                self._grant(wish, [min(free, key=lambda each: (each not in own, each.state != "READY"))])
            elif len(free) == len(wish.devices):
                self._grant(wish, free)
            else:
                waiting.append(wish)

    def _open_to(self, wish: Wish) -> list[Device]:
        """A shared device that its own system has promised to somebody else is not kept for this wish."""
        return [each for each in wish.devices if not (each.policy.shared and self._taken(wish.caller, each))]

    def _waits_for(self, wish: Wish, caller: Caller) -> bool:
        holders = {self.held[device].agent for device in wish.devices if device in self.held}
        return not wish.any_one and caller.name in holders

    def _grant(self, wish: Wish, devices: list[Device]) -> None:
        caller, now = wish.caller, self._clock.monotonic()
        expires_at = (self._clock.now() + timedelta(seconds=wish.ttl_s)).isoformat(timespec="seconds")
        kinds = {device: "lease_renewed" if device in self.held else "lease_acquired" for device in devices}
        for device in devices:
            first = {
                "id": uuid.uuid4().hex,
                "agent": caller.name,
                "acquired_at": self._clock.stamp(),
                "reason": None,
            }
            first |= {"gateway": caller.gateway} if caller.gateway else {}
            lease = self.held.setdefault(device, Lease(device, first, now, now))
            lease.shown = lease.shown | {"ttl_s": wish.ttl_s, "expires_at": expires_at, "stdio": caller.stdio}
            lease.shown["reason"] = wish.reason or lease.shown["reason"]
            lease.expires = now + wish.ttl_s
            lease.orphaned = now + GRACE_S if caller.stdio and caller.name not in self._attached else None
        facts: Facts | None = {"lease": {device.name: dict(self.held[device].shown) for device in devices}}
        for device, kind in kinds.items():
            if kind == "lease_acquired" or wish.ttl_s >= _JOURNALLED_TTL_S:
                lease = self.held[device]
                self._note(
                    kind,
                    device,
                    caller.name,
                    facts,
                    id=lease.shown["id"],
                    ttl_s=wish.ttl_s,
                    reason=wish.reason,
                )
                facts = None
            if kind == "lease_acquired":
                self.on_grant(self.held[device])
        self._queue.remove(wish)
        wish.granted.set_result([self.held[device] for device in devices])

    def _note(self, kind: str, device: Device, agent: str, facts: Facts | None, **data: object) -> None:
        self._journal.note(self._journal.event(kind, device.name, agent, **data), facts)
