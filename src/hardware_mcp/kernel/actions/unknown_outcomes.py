"""Actions whose outcome nobody knows. Each pauses its device until its proof or an operator settles it."""

import asyncio
import contextlib
import math

from hardware_mcp.driver.polling import wait_for_signal
from hardware_mcp.journal.events import Event
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel.actions.records import Records
from hardware_mcp.kernel.devices import interlocks
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.devices.registry import Devices
from hardware_mcp.kernel.job import Job, Outcome
from hardware_mcp.model.access import Caller
from hardware_mcp.model.actions import ActionRecord, ActionStatus
from hardware_mcp.model.capabilities import Property
from hardware_mcp.model.conditions import Condition
from hardware_mcp.model.devices import values_of
from hardware_mcp.model.errors import DeviceFault, invalid, listed
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.secrets import scrub
from hardware_mcp.safety.preconditions import agrees, checks_for, inputs_of, seen_by

_LONGEST_PROOF_S = 5.0
_HALTS = (EventKind.HALT, EventKind.STOP_REPORT, EventKind.INTERLOCK_TRIPPED)


class UnknownOutcomes:
    def __init__(self, devices: Devices, records: Records, journal: Journal) -> None:
        self._devices, self._records, self._journal = devices, records, journal
        self._guards: dict[Job, list[asyncio.Task[None]]] = {}

    def pause(self, device: Device, job: Job) -> None:
        """The action may still be running, so its interlocks stay watched."""
        device.unknown[job.action_id] = job
        self._guards[job] = self._watch(device, job)

    def _watch(self, device: Device, job: Job) -> list[asyncio.Task[None]]:
        args = job.sent_args
        guards = checks_for(device.policy, job.action, args, ()).guards if job.action else ()
        return [device.monitors.start(interlocks.guard(self._devices, device, each, args)) for each in guards]

    async def prove(self, device: Device, job: Job) -> Outcome | None:
        """Success, if the instrument shows it. A proof that does not hold shows nothing either way."""
        action, args, own = job.action, job.sent_args, device.policy.name
        if action is None or job.record.halted or not (action.is_set or action.proof):
            return None
        spec, proof = action.spec, action.proof
        if isinstance(spec, Property) and spec.remembered:
            return None
        inputs = inputs_of([(own, proof.names if proof else [action.name])])

        async def judge() -> bool | None:
            values = await self._devices.read(device, inputs)
            if isinstance(spec, Property):
                return agrees(spec, args["value"], values[own].get(action.name))
            return proof.evaluate(seen_by(own, proof, values, args)) if proof else None

        # A setting is proved by its value. A proof that held before the command must first be seen not to.
        before, lag_s = (self._at_dispatch(device, job, proof), math.inf) if proof else (None, 0)
        stable_s = (spec.settle_ms or 0) / 1000 if isinstance(spec, Property) else 0
        usual_s = min((spec.duration_ms or 0) / 1000 + stable_s, _LONGEST_PROOF_S)
        halting = device.halting
        with contextlib.suppress(TimeoutError), contextlib.ExitStack() as watching:
            for guard in () if job in self._guards else self._watch(device, job):
                watching.callback(guard.cancel)
            async with asyncio.timeout(usual_s + device.policy.type.link_timeout_s):
                await wait_for_signal(device.clock, judge, before=before, lag_s=lag_s, stable_s=stable_s)
            # A halt can make a proof such as "it is at rest" true.
            if device.halting is not halting or (proof and await self._halted_since(device, job)):
                job.record.halted = True
                return None
            job.record.readings = device.connection.last_known(inputs.get(own, ()))
            confirmed_by = "readback" if action.is_set else "signal"
            return Outcome(ActionStatus.SUCCEEDED, confirmed_by=confirmed_by, result={"settled_by": "proof"})
        return None

    def _at_dispatch(self, device: Device, job: Job, proof: Condition) -> bool | None:
        """The proof by the readings that went to the disk before the command, perhaps an earlier daemon's."""
        own = device.policy.name
        for dispatch in self._dispatches(job):
            values = {own: values_of(dispatch.record().readings)}
            return proof.evaluate(seen_by(own, proof, values, job.sent_args))
        return None

    async def _halted_since(self, device: Device, job: Job) -> bool:
        """Whether the journal has a halt after its dispatch, perhaps by an earlier daemon."""
        await self._journal.settled()
        read = self._journal.read
        return device.policy.type.remote_stop and any(
            list(read.events(after=dispatch.seq, device=device.name, kinds=_HALTS, limit=1))
            for dispatch in self._dispatches(job)
        )

    def _dispatches(self, job: Job) -> list[Event]:
        return list(self._journal.read.events(number=job.number, kinds=[EventKind.ACTION_DISPATCHED]))

    async def reconcile(self, device: Device) -> None:
        for job in list(device.unknown.values()):
            await job.ended.wait()
            outcome = await self.prove(device, job)
            if outcome and device.unknown.get(job.action_id) is job and not device.stops:
                await self._settle(device, job, outcome)

    async def resolve(self, caller: Caller, action_id: str, outcome: str, note: str | None) -> ActionRecord:
        record = self._records.find(action_id)
        device = self._devices.get(record.device)
        job = device.unknown.get(action_id) if device else None
        if device is None or job is None or record.status is not ActionStatus.UNKNOWN:
            raise invalid(
                f"The action {action_id!r} is {record.status}, and no device waits for its outcome.",
                "`hwmcp describe DEVICE` names what a paused device waits for.",
            )
        if outcome == "done" and (left := record.result.get("not_begun")) and "remaining" in record.result:
            raise invalid(
                f"It cannot be done, since these wells were never begun: {listed(left)}.",
                "Resolve it as partial, or as not-done if its uncertain wells are unchanged.",
            )
        found = {"settled_by": caller.name, "outcome": outcome, "note": scrub(note)}
        await self._journal.commit(
            self._journal.event(EventKind.RESOLVED, device.name, caller.name, None, id=action_id, **found)
        )
        if device.unknown.get(action_id) is job:
            error = DeviceFault(
                f"{caller.name} inspected the instrument and found: {outcome}.",
                hint="Read the instrument's state, and use a new action_id for whatever remains to be done.",
                code="not_confirmed",
            )
            done = Outcome(ActionStatus.SUCCEEDED, confirmed_by="operator", result=found)
            failed = Outcome(ActionStatus.FAILED, error, result=found)
            await self._settle(device, job, done if outcome == "done" else failed)
        return job.snapshot()

    async def _settle(self, device: Device, job: Job, outcome: Outcome) -> None:
        del device.unknown[job.action_id]
        for guard in self._guards.pop(job, ()):
            guard.cancel()
        device.refresh()
        # Until the new record is on the disk, whoever asks for it waits.
        job.ended.clear()
        self._records.live[job.action_id] = job
        await self._records.finish(job, device, outcome)
