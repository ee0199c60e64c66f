"""Who last worked each device, and what of it they have left out of its safe state."""

import contextlib
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from hardware_mcp.driver.interface import Value
from hardware_mcp.journal.events import Facts
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.job import Job
from hardware_mcp.kernel.leases.table import GRACE_S, RESTART_GRACE_S
from hardware_mcp.model.access import DAEMON, Caller
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.devices import values_of
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.policy import HardwareType
from hardware_mcp.safety.preconditions import Values, agrees, effects, makes_safe

FACT = "owner"
Presence = Literal["run", "stdio", "mcp", "other"]
"""How it can be told that an owner is still there."""


@dataclass(frozen=True)
class Owner:
    """It is stored as a fact, so fields are only ever added."""

    device: str
    agent: str
    presence: Presence
    id: str
    on: dict[str, Value] = field(default_factory=dict)
    """The properties that are out of the safe state, with their values."""
    unread: tuple[str, ...] = ()
    """Those that its last request may have switched on, or taken over, without saying so."""
    left: str | None = None
    """Why it is no longer in charge."""
    meant: bool = False
    """It was left on by `keep_running` or `leave_on`."""
    to_make_safe: bool = False
    """As soon as somebody else's action on the device has ended."""


class Owners:
    """A twin has none, and neither has a shared device, which is only ever used under a lease."""

    def __init__(self, journal: Journal, clock: Clock) -> None:
        self._journal, self._clock = journal, clock
        self._owners = journal.read.facts_as(FACT, Owner)
        returns_by = clock.monotonic() + RESTART_GRACE_S - GRACE_S
        self._last_seen = {owner.agent: returns_by for owner in self._owners.values()}

    def __iter__(self) -> Iterator[Owner]:
        return iter(list(self._owners.values()))

    def of(self, device: Device) -> Owner | None:
        return self._owners.get(device.name.casefold())

    def mark_seen(self, agent: str) -> None:
        if agent in self._last_seen:
            self._last_seen[agent] = self._clock.monotonic()

    def silent_s(self, owner: Owner) -> float:
        return self._clock.monotonic() - self._last_seen[owner.agent]

    def with_last_known(self, values: Values) -> Values:
        """A heater that cannot be read is still on, if that is how it was left."""
        owners = {name: self._owners.get(name.casefold()) for name in values}
        return {name: values[name] or (owner.on if owner else {}) for name, owner in owners.items()}

    async def off_beforehand(self, device: Device, job: Job) -> tuple[str, ...]:
        """Before a request: what it will count as having switched on, should that be on afterwards."""
        owner, off_state = self.of(device), device.policy.type.off_state
        if not (off_state and job.action and _is_ours(device)) or (owner and owner.on):
            return ()
        if makes_safe(device.policy, job.action, job.args):
            return ()
        if job.action.is_set and (job.action.name in off_state or job.action.parameters["value"].numeric):
            return tuple(off_state)
        # What a person has switched on at the panel becomes ours by a new setpoint, not by other work.
        values: dict[str, Value] = {}
        with contextlib.suppress(Refused):
            values = values_of(await device.connection.read(list(off_state)))
        unread = owner.unread if owner and owner.agent == job.caller.name else ()
        return tuple(n for n in off_state if n in unread or not _is_on(device.policy.type, n, values.get(n)))

    def take(self, device: Device, job: Job, unread: tuple[str, ...]) -> Facts:
        """As the request is dispatched, so that no crash leaves something on without an owner."""
        kind, owner, caller = device.policy.type, self.of(device), job.caller
        rule = kind.files.safety.lease_end
        has_rule = rule.invoke or rule.set or rule.running == "halt"
        needs_owner = kind.off_state or not kind.declares_safe_state or has_rule
        if not (job.action and needs_owner and _is_ours(device)) or caller is DAEMON:
            return {}
        written = effects(job.action, job.args)
        on = {name: value for name, value in written.items() if _is_on(kind, name, value)}
        changes = written.keys() & kind.actions and not makes_safe(device.policy, job.action, job.args)
        if owner and (owner.on or owner.unread) and not changes:
            unread = tuple(dict.fromkeys((*owner.unread, *unread)))
            if owner.on or owner.agent == caller.name or not unread:
                return self._store(replace(owner, unread=unread))
        self._last_seen[caller.name] = self._clock.monotonic()
        same = owner and owner.agent == caller.name and not owner.left
        id_ = owner.id if owner and same else uuid.uuid4().hex
        on = (owner.on if owner else {}) | on
        return self._store(Owner(device.name, caller.name, _presence(caller), id_, on, unread))

    def settle(self, device: Device, job: Job) -> Facts:
        """After a request that succeeded."""
        owner = self.of(device)
        if not (owner and owner.on and job.action and _is_ours(device)):
            return {}
        written = effects(job.action, job.args).items()
        off = {name for name, value in written if not _is_on(device.policy.type, name, value)}
        return self._store(replace(owner, on={n: value for n, value in owner.on.items() if n not in off}))

    async def refresh(self, device: Device) -> None:
        """Bring `on` up to date from the instrument. Raises Refused if that cannot be reached."""
        owner, kind = self.of(device), device.policy.type
        if owner is None or not (owner.on or owner.unread):
            return
        names = [name for name in dict.fromkeys((*owner.on, *owner.unread)) if name in kind.properties]
        working, values = bool(device.jobs), values_of(await device.connection.read(names))
        await device.connection.read(kind.fault_inputs)  # The driver raises the alarm.
        if self.of(device) is not owner:
            return
        # What cannot be read stays as it was set, and so does what an action under way may be about to set.
        working = working or bool(device.jobs)
        kept = {
            name: value
            for name, value in owner.on.items()
            if name in names and (working or values[name] is None)
        }
        on = kept | {name: value for name, value in values.items() if _is_on(kind, name, value)}
        self.update(replace(owner, on=on, unread=owner.unread if working else ()))

    def update(self, owner: Owner) -> None:
        before, facts = self._owners.get(owner.device.casefold()), self._store(owner)
        if facts and (owner.left or before is None or replace(before, unread=owner.unread) != owner):
            kind = EventKind.LEFT_ON if owner.on and owner.left else EventKind.OWNER_CHANGED
            event = self._journal.event(kind, owner.device, owner.agent, on=owner.on, left=owner.left)
            self._journal.note(event, facts)

    def _store(self, owner: Owner) -> Facts:
        name = owner.device.casefold()
        before = self._owners.get(name)
        if before == owner:
            return {}
        self._owners[name] = owner
        over = owner.left and not (owner.on or owner.unread)
        if over:
            del self._owners[name]
        if before and all(each.agent != before.agent for each in self._owners.values()):
            del self._last_seen[before.agent]
        return {FACT: {name: None if over else owner}}


def _is_on(kind: HardwareType, name: str, value: object) -> bool:
    """Of a type that declares no safe state, any switch that is on may be the one that matters."""
    if name in kind.off_state:
        return value is not None and not agrees(kind.properties[name], kind.off_state[name], value)
    return value is True and (name in kind.switches or name in kind.started) and not kind.declares_safe_state


def _is_ours(device: Device) -> bool:
    return not (device.twin_of or device.policy.shared)


def _presence(caller: Caller) -> Presence:
    if caller.run_id is not None:
        return "run"
    return "stdio" if caller.stdio else "mcp" if caller.via == "mcp" else "other"
