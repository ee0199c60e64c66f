"""The jobs that are under way, the rule that an `action_id` acts once, and each job's final record."""

import contextlib
import json
import sqlite3
from datetime import datetime, timedelta

from hardware_mcp.journal.database import unusable
from hardware_mcp.journal.events import Event, Facts
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.inventory.broken_transfers import with_wells
from hardware_mcp.kernel.inventory.service import Inventory
from hardware_mcp.kernel.inventory.views import labels_of_read
from hardware_mcp.kernel.job import Job, Outcome
from hardware_mcp.kernel.leases.ownership import Owners
from hardware_mcp.kernel.tasks import until_set
from hardware_mcp.model.access import same_agent
from hardware_mcp.model.actions import ActionRecord, ActionStatus, ErrorInfo
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.devices import Reading
from hardware_mcp.model.errors import Refused, quoted
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.policy import Action
from hardware_mcp.model.secrets import sanitize
from hardware_mcp.safety.preconditions import agrees, effects

REPLAY_WINDOW = timedelta(minutes=15)


class Records:
    def __init__(self, journal: Journal, clock: Clock, inventory: Inventory, owners: Owners) -> None:
        self.live: dict[str, Job] = {}
        """By action_id: every job whose final record is not yet on the disk."""
        self._journal, self._clock, self._inventory, self._owners = journal, clock, inventory, owners
        self._last_writes: dict[tuple[str, str], tuple[object, ActionRecord]] = {}
        """By device and property, the value that was last set, with that request's record."""

    def latest(self, action_id: str) -> ActionRecord | None:
        if job := self.live.get(action_id):
            return job.snapshot()
        try:
            self._journal.require_intact()
            return self._journal.read.record(action_id)
        except (sqlite3.Error, ValueError) as error:
            raise unusable(error) from None

    def find(self, action_id: str) -> ActionRecord:
        if record := self.latest(action_id):
            return record
        raise Refused(
            "not_found",
            f"No action has the id {quoted(action_id)}.",
            hint="A request that never arrived was never sent. `history` lists those that did.",
        )

    def used(self, action_id: str) -> ActionRecord | None:
        """The record of the request that used this id up."""
        record = self.latest(action_id)
        return record if record and record.status.uses_id else None

    async def checked_job(self, action_id: str) -> Job | None:
        """The live job with this id, once it has been checked. Until then it has not used its id up."""
        while (job := self.live.get(action_id)) and not job.checked.is_set():
            await job.checked.wait()
        return job

    def require_repeat(self, first: ActionRecord, again: ActionRecord, *, valid: bool) -> None:
        """Refuse unless `again` repeats `first`, and soon enough not to be mistaken for new work."""
        same = valid and _request_of(first) == _request_of(again) and same_agent(first.agent, again.agent)
        recent = (
            not (first.status.is_final and first.finished_at)
            or first.run_id is not None
            or abs(self._clock.now() - datetime.fromisoformat(first.finished_at)) <= REPLAY_WINDOW
        )
        if not (same and recent):
            raise Refused(
                "action_id_conflict",
                f"The id {first.action_id!r} was used by {first.agent} at {first.requested_at} for "
                f"{first.action} {quoted(first.args, 200)} on {first.device}: {first.status}.",
                hint="This request was not carried out. If it is new work, give it a new action_id.",
            )

    async def replay(self, first: ActionRecord, device: Device | None, action: Action | None) -> ActionRecord:
        """The first record, with the device as it is now. Refuses a setting that has been undone since."""
        record = first.model_copy()
        record.replayed = True
        if device is None or action is None or not first.status.is_final:
            return record
        # Doing more than a change of state twice is worse than an answer that comes late.
        is_setting = action.is_set or (action.reversible and not action.handling)
        succeeded = first.status is ActionStatus.SUCCEEDED
        settings = effects(action, first.args) if is_setting and succeeded else {}
        properties = device.policy.type.properties
        names = sorted({*first.readings, *settings} & properties.keys())
        fresh: dict[str, Reading] = {}
        if names and device.connection.driver:
            with contextlib.suppress(Refused):
                fresh = await device.connection.read(names)
        for name, value in settings.items():
            written, writer = self._last_writes.get((device.name, name), (value, first))
            is_read = name in fresh and fresh[name].value is not None
            current = fresh[name].value if is_read else written
            if not agrees(properties[name], value, current):
                by = None if agrees(properties[name], value, written) else writer
                raise _undone(first, name, current, by)
        record.readings = {
            name: old if fresh[name].value == old.value else fresh[name]
            for name, old in first.readings.items()
            if name in fresh
        }
        device.copy_status_to(record)
        return record

    async def wait(self, action_id: str, wait_s: float) -> ActionRecord:
        job = self.live.get(action_id)
        if job is None:
            return self.find(action_id)
        await until_set(job.ended, wait_s)
        return job.snapshot()

    def event(self, kind: EventKind, number: int, record: ActionRecord, device: Device | None) -> Event:
        at, name = self._clock.stamp(), device.name if device else None
        return Event(at, kind, name, record.agent, record.action_id, record.to_json(), number)

    async def finish(
        self, job: Job, device: Device | None, outcome: Outcome, facts: Facts | None = None
    ) -> None:
        """Write the final record, in one transaction with its effects on the inventory and on ownership."""
        record = self._final_record(job, device, with_wells(job, outcome))
        event = self.event(EventKind.ACTION_FINISHED, job.number, record, device)
        facts = (facts or {}) | self._inventory.settle(job, device, outcome)
        succeeded = outcome.status is ActionStatus.SUCCEEDED
        if succeeded and device and job.action and not device.twin_of:
            facts |= self._owners.settle(device, job)
            for name, value in effects(job.action, job.args).items():
                self._last_writes[device.name, name] = value, record
        written = False
        with contextlib.suppress(Refused):
            # If a power cut takes a success, its dispatch still stands, and the outcome is unknown.
            await self._journal.commit(event, facts, happened=True, sync=not (succeeded and job.work))
            written = True
        job.record = record
        # An id that was used up must stay so, also while the disk cannot say it.
        if (written or job.work is None) and self.live.get(job.action_id) is job:
            del self.live[job.action_id]
        for signal in (job.checked, job.answered, job.ended):
            signal.set()

    def _final_record(self, job: Job, device: Device | None, outcome: Outcome) -> ActionRecord:
        """A copy, since nobody may see the outcome before the journal has it."""
        record = job.record.model_copy()
        record.advance(outcome.status)
        record.confirmed_by = outcome.confirmed_by
        record.result = sanitize(outcome.result)
        record.error = ErrorInfo.of(outcome.error) if outcome.error else None
        record.finished_at = self._clock.stamp()
        if device:
            device.copy_status_to(record)
            if record.run_id and outcome.status is ActionStatus.SUCCEEDED:
                record.wells = labels_of_read(self._inventory.state_for(device.twin_of), record.result)
        return record


def _request_of(record: ActionRecord) -> object:
    return record.device, record.action, record.args, record.run_id


def _undone(first: ActionRecord, name: str, current: object, by: ActionRecord | None) -> Refused:
    cause = f", after {by.action} ({by.action_id!r}) of {by.agent} at {by.finished_at}" if by else ""
    return Refused(
        "action_id_conflict",
        f"The id {first.action_id!r} was used at {first.requested_at} for the same request, which "
        f"succeeded. That has changed since: {name} of {first.device} is now {json.dumps(current)}{cause}.",
        hint="This request was not carried out. To do it again, give it a new action_id.",
    )


async def answer(job: Job, wait_s: float | None) -> ActionRecord:
    """Its record when it ends or needs a person, or after `wait_s`; but never before it has been checked."""
    await until_set(job.answered, wait_s)
    await job.checked.wait()
    return job.snapshot()
