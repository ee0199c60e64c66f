"""What becomes of a device that is on when its owner goes: it is made safe, or people are told."""

import asyncio
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from hardware_mcp.driver.interface import Value
from hardware_mcp.journal.events import Event
from hardware_mcp.kernel.actions.execution import interrupt
from hardware_mcp.kernel.actions.pipeline import Pipeline
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.devices.halt import make_safe, note_made_safe
from hardware_mcp.kernel.devices.interlocks import under_hazard
from hardware_mcp.kernel.job import Command, Outcome
from hardware_mcp.kernel.leases.ownership import Owner
from hardware_mcp.kernel.leases.table import GRACE_S, Lease
from hardware_mcp.kernel.results import DeviceLeftOn, LeftOnReason, SafeStateReport
from hardware_mcp.kernel.tasks import until_set
from hardware_mcp.model.access import DAEMON, Caller, parse_holder
from hardware_mcp.model.actions import ActionStatus
from hardware_mcp.model.alerts import Alert, AlertKind
from hardware_mcp.model.errors import Refused, quoted
from hardware_mcp.model.events import RELEASED, EventKind
from hardware_mcp.model.schema import Scalar

_GONE_AFTER_S = {"stdio": GRACE_S, "mcp": 600.0}
"""Over HTTP nothing shows that an agent has gone, so it lasts as long as a lease that it does not renew."""
_RUN_SILENT_S = 120.0
_BUSY_RETRY_S = 0.2
_POLL_S, _POLL_UNATTENDED_S = 3.0, 1.0
_POLL_WAIT_S, WORK_WAIT_S = 5.0, 10.0


@dataclass(frozen=True)
class RunEnd:
    """What a run that is over asks of its devices."""

    succeeded: bool = False
    leave_on: Collection[str] = ()
    campaign: bool = False
    """It also answers for what its own runs have left on."""


class Supervisor:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._owners, self._devices = pipeline, pipeline.owners, pipeline.devices
        self.closed = False
        """The daemon has made the lab safe, as far as it is going to."""
        self._checking: set[Device] = set()
        self._polled_at: dict[Device, float] = {}
        self._poll_problems: dict[Device, str] = {}
        """Why the last poll of it failed."""
        self._acknowledged: set[str] = set()
        pipeline.journal.subscribe(self._on_reset, lambda kind: kind == EventKind.RESET)

    def tick(self) -> None:
        for agent in self._pipeline.leases.attached_agents():
            self._owners.mark_seen(agent)
        for owner in () if self._pipeline.closing else self._owners:
            device = self._devices.get(owner.device)
            if device and device not in self._checking and self._is_due(device, owner):
                self._checking.add(device)
                self._pipeline.tasks.start(self._check(device))

    def mark_seen(self, caller: Caller) -> None:
        """A script under an MCP agent's name, as from HWMCP_AGENT, does not keep that agent alive."""
        own = (each for each in self._owners if each.agent == caller.name and not each.left)
        if caller.via == "mcp" or not any(each.presence == "stdio" for each in own):
            self._owners.mark_seen(caller.name)

    def alerts(self) -> Iterator[Alert]:
        for owner in (each for each in self._owners if each.on):
            device, on = self._devices.get(owner.device), f"{owner.device} is on ({_list_values(owner.on)})"
            if device and device.undelivered:
                continue  # Its halt that is not confirmed says more.
            if problem := self._problem(device):
                if owner.device not in self._acknowledged and not (device and device.lost_in_use):
                    message = f"{on} as far as is known, and cannot be reached. {problem} See to it by hand."
                    key = f"device_lost/{owner.device}/{owner.id}"
                    yield Alert(key, AlertKind.DEVICE_LOST, owner.device, message)
            elif device and (why := self._why_unattended(device, owner)):
                meant = owner.meant or device.policy.keep_running
                key, message = f"left_on/{owner.device}/{owner.id}", f"{on} with nobody in charge: {why}."
                yield Alert(key, AlertKind.LEFT_ON, owner.device, message, repeats=not meant)

    async def hand_over(self, lease: Lease, ended: Refused, why: str) -> None:
        """The end of a lease on one of the lab's own devices."""
        device = lease.device
        await self._follow_rule(device, lease.record.id, ended)
        owner = self._owners.of(device)
        if owner and owner.agent == lease.agent and not owner.left:
            # A run answers for it until it ends, and an agent that is attached until it goes.
            stays = owner.presence == "run" or (owner.presence == "stdio" and bool(owner.on))
            if not (stays and why == RELEASED):
                await self._mark_left(device, owner, f"the lease of {owner.agent} has ended ({why})")

    def on_revoked(self, token: str) -> None:
        """A run of its holder stays in charge: it pauses at its next step, which is announced."""
        why = f"the token {token} was revoked"
        for owner in (each for each in self._owners if each.presence != "run" and not each.left):
            device = self._devices.get(owner.device)
            if device and owner.agent.partition("#")[0] == token and not self._pipeline.leases.holder(device):
                self._pipeline.tasks.start(self._end_ownership(device, owner, why))

    async def end_run(self, holder: str, end: RunEnd) -> None:
        """Before its leases end."""

        async def hand_back(device: Device, owner: Owner) -> None:
            meant = device.policy.keep_running or device.name in end.leave_on
            left = f"the run {quoted(parse_holder(holder)[1])} has ended"
            lease = self._pipeline.leases.held.get(device)
            taken_over = lease is not None and lease.run_id is None
            await self._poll(device)
            if (now := self._owners.of(device)) is None or now.id != owner.id:
                return
            # With no safe state to go by, a halt is all that ends what one of its actions has started.
            kind = device.policy.type
            lasting = bool(now.on or now.unread) or (kind.remote_stop and not kind.declares_safe_state)
            now = replace(now, to_make_safe=lasting and not (end.succeeded or meant or taken_over))
            if now.to_make_safe and not device.busy():
                await self._secure(device, EventKind.SWITCHED_OFF, _run_ended())
                now = replace(self._owners.of(device) or replace(now, on={}), to_make_safe=False)
            if now.id == owner.id:
                self._owners.update(replace(now, left=left, meant=meant))

        def is_own(owner: Owner) -> bool:
            return owner.agent == holder or (end.campaign and owner.agent.startswith(holder + "."))

        own = [(self._devices.get(each.device), each) for each in self._owners if is_own(each)]
        await asyncio.gather(*(hand_back(device, owner) for device, owner in own if device))

    async def retire(
        self, devices: Collection[Device], why: Refused, *, leave_on: bool = False
    ) -> SafeStateReport:
        """Nobody is about to watch them any more. Gives what was made safe, and what is still on."""

        async def make_it_safe(device: Device) -> bool:
            await asyncio.gather(*(until_set(job.ended, WORK_WAIT_S) for job in device.jobs))
            await self._poll(device)
            if leave_on or device.policy.keep_running:
                return False
            owner = self._owners.of(device)
            if not ((owner and owner.on) or await self.stands_under_interlock(device)):
                return False
            return await self._secure(device, EventKind.MADE_SAFE, why)

        secured = await asyncio.gather(*map(make_it_safe, devices))
        report = SafeStateReport(made_safe=[d.name for d, done in zip(devices, secured, strict=True) if done])
        for device in devices:
            if (owner := self._owners.of(device)) and owner.on:
                reason: LeftOnReason = "keep_running" if device.policy.keep_running else "not_confirmed"
                reason = "leave_on" if leave_on else reason
                report.left_on.append(DeviceLeftOn(device=device.name, on=owner.on, why=reason))
                device.note(EventKind.LEFT_ON, on=owner.on, left=why.message)
        return report

    async def stands_under_interlock(self, device: Device) -> bool:
        return bool(device.connection.driver) and await under_hazard(self._devices, device)

    def _is_due(self, device: Device, owner: Owner) -> bool:
        if self._has_gone(device, owner):
            return True
        period_s = _POLL_UNATTENDED_S if owner.left or owner.unread or device.stops else _POLL_S
        waited_s = self._pipeline.clock.monotonic() - self._polled_at.get(device, -period_s)
        idle = device.connection.driver is not None and not device.busy()
        return bool(owner.on or owner.unread) and idle and (owner.to_make_safe or waited_s >= period_s)

    def _has_gone(self, device: Device, owner: Owner) -> bool:
        """Where it holds a lease, the end of that lease sees to the device."""
        holds_lease = self._pipeline.leases.holder(device) == owner.agent
        if holds_lease or owner.left or owner.presence not in _GONE_AFTER_S:
            return False
        if owner.presence == "mcp" and any(job.caller.name == owner.agent for job in device.jobs):
            self._owners.mark_seen(owner.agent)
        return self._owners.silent_s(owner) > _GONE_AFTER_S[owner.presence]

    async def _check(self, device: Device) -> None:
        owner = self._owners.of(device)
        try:
            if owner and self._has_gone(device, owner):
                await self._end_ownership(device, owner, f"{owner.agent} has gone")
            elif owner and owner.to_make_safe and not device.busy():
                self._owners.update(replace(owner, to_make_safe=False))
                await self._secure(device, EventKind.SWITCHED_OFF, _run_ended())
            else:
                await self._poll(device)
        finally:
            self._checking.discard(device)

    async def _end_ownership(self, device: Device, owner: Owner, why: str) -> None:
        """As at the end of a lease, for an owner that had none."""
        gone = Refused("stopped", f"{why}.", hint="Read the device's state.")
        await end_jobs(device, owner.agent, gone, halt=False)
        now = self._owners.of(device)
        if now and now.id == owner.id and not self._pipeline.leases.holder(device):
            await self._follow_rule(device, owner.id, gone)
        await self._mark_left(device, owner, why)

    async def _follow_rule(self, device: Device, id_: str, why: Refused) -> None:
        await self._poll(device)
        owner = self._owners.of(device)
        if owner and owner.on and (owner.meant or device.policy.keep_running):
            return
        # A device that waits for a person, or is away, refuses the rule's requests, but not its safe state.
        if not await follow_lease_end_rule(self._pipeline, device, id_, why) and owner and owner.on:
            await self._secure(device, EventKind.SWITCHED_OFF, why)

    async def _mark_left(self, device: Device, owner: Owner, why: str) -> None:
        await self._poll(device)
        if (now := self._owners.of(device)) and now.id == owner.id:
            self._owners.update(replace(now, left=why))

    async def _secure(self, device: Device, kind: EventKind, why: Refused) -> bool:
        problem = await asyncio.shield(make_safe(device, Outcome(ActionStatus.CANCELLED, why)))
        note_made_safe(device, kind, problem is None, problem)
        await self._poll(device)
        return problem is None

    async def _poll(self, device: Device) -> None:
        self._polled_at[device] = self._pipeline.clock.monotonic()
        try:
            async with asyncio.timeout(_POLL_WAIT_S):
                await self._owners.refresh(device)
        except Refused as refusal:
            self._poll_problems[device] = refusal.message.removeprefix(f"{device.name} cannot be reached. ")
        except TimeoutError:
            self._poll_problems[device] = "It did not answer in time."
        else:
            self._poll_problems.pop(device, None)
            self._acknowledged.discard(device.name)

    def _problem(self, device: Device | None) -> str | None:
        if device is None:
            return "It has been removed from the lab."
        if self._pipeline.closing:
            return None
        return self._poll_problems.get(device) if device.connection.driver else device.connection.problem

    def _why_unattended(self, device: Device, owner: Owner) -> str | None:
        if self._pipeline.closing:
            return "the daemon has been shut down" if self.closed else None
        lease, silent_s = self._pipeline.leases.current(device), self._owners.silent_s(owner)
        if owner.presence == "run" and not owner.left and silent_s > _RUN_SILENT_S:
            return f"nothing is heard of the run {quoted(parse_holder(owner.agent)[1])}"
        if lease and (lease.run_id is None or lease.agent == owner.agent):
            return None
        longest_s = self._devices.policy.settings.notifications.long_lease_s
        if not owner.left and silent_s > longest_s:
            return f"nothing has been heard of {owner.agent} for long"
        return owner.left

    def _on_reset(self, event: Event) -> None:
        """Whoever resets a device that is out of reach has seen to it. If it returns on, it shows again."""
        for owner in self._owners:
            device = self._devices.get(owner.device)
            if event.device in (None, owner.device) and self._problem(device):
                self._acknowledged.add(owner.device)
                if device is None:
                    self._owners.update(replace(owner, on={}, unread=(), left="it has been removed"))


async def end_jobs(device: Device, agent: str, why: Refused, *, halt: bool) -> None:
    jobs = [job for job in device.jobs if job.caller.name == agent]
    for job in jobs:
        # A concurrent action is a stream, such as a console, and no stream outlasts its agent's turn.
        if halt or device.policy.type.files.safety.lease_end.running == "halt" or job.concurrent:
            interrupt(device, job, Outcome(ActionStatus.CANCELLED, why))
    for job in jobs:
        await job.ended.wait()


async def follow_lease_end_rule(pipeline: Pipeline, device: Device, turn_id: str, why: Refused) -> bool:
    """Whether all of the type's `lease_end` rule was carried out."""
    rule, followed = device.policy.type.files.safety.lease_end, True
    steps: list[tuple[str, dict[str, Scalar], bool]] = [(rule.invoke, {}, False)] if rule.invoke else []
    steps += [(name, {"value": value}, True) for name, value in rule.set.items()]
    for name, args, is_set in steps:
        while device.busy():
            await asyncio.sleep(_BUSY_RETRY_S)
        # The id is fixed, so a hand-over that a restart picks up again repeats nothing.
        command = Command(device.name, name, args, f"lease-end-{turn_id}-{name}", is_set, why.message)
        record = await pipeline.submit(DAEMON, command, None)
        followed &= record.status is ActionStatus.SUCCEEDED
    return followed


def _run_ended() -> Refused:
    return Refused("stopped", "The run that had switched it on has ended.", hint="Read the device's state.")


def _list_values(on: dict[str, Value]) -> str:
    return ", ".join(
        f"{name} = {str(value).lower() if value is True else quoted(value)}" for name, value in on.items()
    )
