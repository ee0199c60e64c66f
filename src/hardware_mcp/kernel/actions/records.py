"""The jobs that are under way, and their records' way into the journal."""

import asyncio
import contextlib
import json
import sqlite3
from datetime import datetime, timedelta

from hardware_mcp.journal.database import unusable
from hardware_mcp.journal.events import ACTION_FINISHED, Event, Facts
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.inventory.service import Inventory
from hardware_mcp.kernel.job import UNSETTLED, Job, Outcome, plain
from hardware_mcp.kernel.leases.ownership import Owners
from hardware_mcp.model.access import same_agent
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Json, Refused, quoted
from hardware_mcp.model.policy import Action
from hardware_mcp.safety.gates import agrees, effects

REPLAY_WINDOW = timedelta(minutes=15)


class Records:
    def __init__(self, journal: Journal, clock: Clock, inventory: Inventory, owners: Owners) -> None:
        self.live: dict[str, Job] = {}
        """By action_id: every job whose final record is not yet on the disk."""
        self._journal, self._clock, self._inventory = journal, clock, inventory
        self._owners = owners
        self._last_writes: dict[tuple[str, str], tuple[object, Json]] = {}
        """By device and property, the value that was last set, with that request's record."""

    def latest(self, action_id: str) -> Json | None:
        if job := self.live.get(action_id):
            return job.snapshot()
        try:
            self._journal.require_whole()
            return self._journal.read.record(action_id)
        except (sqlite3.Error, ValueError) as error:
            raise unusable(error) from None

    def find(self, action_id: str) -> Json:
        if record := self.latest(action_id):
            return record
        raise Refused(
            "not_found",
            f"No action has the id {quoted(action_id)}.",
            hint="A request that never arrived was never sent. `history` lists those that did.",
        )

    def used(self, action_id: str) -> Json | None:
        """The record of the request that used this id up."""
        record = self.latest(action_id)
        return record if record and record["status"] not in ("refused", "accepted") else None

    def require_repeat(self, first: Json, again: Json, understood: bool) -> None:
        """Refuse unless `again` repeats `first`, and soon enough not to be mistaken for new work."""
        same = understood and all(first[key] == again[key] for key in ("device", "action", "args", "run_id"))
        recent = (
            first["status"] in UNSETTLED
            or first["run_id"] is not None
            or abs(self._clock.now() - datetime.fromisoformat(first["finished_at"])) <= REPLAY_WINDOW
        )
        if not (same and recent and same_agent(first["agent"], again["agent"])):
            raise Refused(
                "action_id_conflict",
                f"The id {first['action_id']!r} was used by {first['agent']} at {first['requested_at']} for "
                f"{first['action']} {quoted(first['args'], 200)} on {first['device']}: {first['status']}.",
                hint="This request was not carried out. If it is new work, give it a new action_id.",
            )

    async def replay(self, first: Json, device: Device | None, action: Action | None) -> Json:
        """The first record, with the device as it is now. Refuses a setting that has been undone since."""
        record = first | {"replayed": True}
        if device is None or action is None or first["status"] in UNSETTLED:
            return record
        # Doing more than a change of state twice is worse than an answer that comes late.
        is_setting = action.is_set or (action.reversible and not action.handling)
        wanted = effects(action, first["args"]) if is_setting and first["status"] == "succeeded" else {}
        old, fresh, properties = first["readings"], {}, device.policy.type.properties
        with contextlib.suppress(Refused):
            if device.connection.driver and (names := [n for n in {*old, *wanted} if n in properties]):
                fresh = await device.connection.read(sorted(names))
        for name, value in wanted.items():
            written, by = self._last_writes.get((device.name, name), (value, first))
            now = fresh.get(name, {}).get("value")
            if not agrees(properties[name], value, now := written if now is None else now):
                raise _undone(first, name, now, None if agrees(properties[name], value, written) else by)
        same = {name for name, each in old.items() if name in fresh and fresh[name]["value"] == each["value"]}
        readings = {name: old[name] if name in same else fresh[name] for name in old if name in fresh}
        return record | device.status() | {"readings": readings}

    async def wait(self, action_id: str, wait_s: float) -> Json:
        job = self.live.get(action_id)
        if job is None:
            return self.find(action_id)
        await until_set(job.ended, wait_s)
        return job.snapshot()

    def event(self, kind: str, number: int, record: Json, device: str | None) -> Event:
        at = self._clock.stamp()
        return Event(at, kind, device, record["agent"], record["action_id"], dict(record), number)

    def ended(self, job: Job, device: Device | None, outcome: Outcome) -> Json:
        """The job's record as it is once it has ended so."""
        return job.record | {
            "status": outcome.status,
            "confirmed_by": outcome.confirmed_by,
            "result": plain(outcome.result),
            "error": outcome.error and plain(outcome.error.to_json()),
            "finished_at": self._clock.stamp(),
            **(device.status() if device else {}),
        }

    async def finish(
        self, job: Job, device: Device | None, outcome: Outcome, facts: Facts | None = None
    ) -> None:
        record = self.ended(job, device, outcome)
        event = self.event(ACTION_FINISHED, job.number, record, device.name if device else None)
        facts = (facts or {}) | self._inventory.settle(job, device, outcome)
        if device and job.action and outcome.status == "succeeded":
            facts |= self._owners.settle(device, job)
            for name, value in effects(job.action, job.args).items() if not device.twin_of else ():
                self._last_writes[device.name, name] = value, record
        written = False
        with contextlib.suppress(Refused):
            # If a power cut takes a success, its dispatch still stands, and the outcome is unknown.
            confirmed = job.work is not None and outcome.status == "succeeded"
            await self._journal.commit(event, facts, happened=True, sync=not confirmed)
            written = True
        job.record = record
        # An id that was used up must stay so, also while the disk cannot say it.
        if (written or job.work is None) and self.live.get(job.action_id) is job:
            del self.live[job.action_id]
        for signal in (job.judged, job.answered, job.ended):
            signal.set()


def _undone(first: Json, name: str, now: object, by: Json | None) -> Refused:
    cause = (
        f", after {by['action']} ({by['action_id']!r}) of {by['agent']} at {by['finished_at']}" if by else ""
    )
    return Refused(
        "action_id_conflict",
        f"The id {first['action_id']!r} was used at {first['requested_at']} for the same request, which "
        f"succeeded. That has changed since: {name} of {first['device']} is now {json.dumps(now)}{cause}.",
        hint="This request was not carried out. To do it again, give it a new action_id.",
    )


async def answer(job: Job, wait_s: float | None) -> Json:
    """Its record when it ends or needs a person, or after `wait_s`; but never before it has been judged."""
    await until_set(job.answered, wait_s)
    await job.judged.wait()
    return job.snapshot()


async def until_set(event: asyncio.Event, wait_s: float | None) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(wait_s):
            await event.wait()
