"""The inventory in the daemon: what running actions have locked, and how each outcome is entered."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary

from hardware_mcp.journal.events import Facts
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.devices.registry import Devices
from hardware_mcp.kernel.inventory import hazards, storage
from hardware_mcp.kernel.inventory.driver_view import for_driver
from hardware_mcp.kernel.inventory.history import HistoryWriter
from hardware_mcp.kernel.inventory.progress import divide, may_have_moved, progress_of, verdict_of
from hardware_mcp.kernel.inventory.reservations import Reservations
from hardware_mcp.kernel.job import Job, Outcome
from hardware_mcp.kernel.leases.ownership import Owners
from hardware_mcp.kernel.leases.table import Leases
from hardware_mcp.model.access import Caller
from hardware_mcp.model.actions import ActionStatus
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.inventory import EntryStatus, InventoryState, Key, Writes
from hardware_mcp.safety.inventory import evaluate
from hardware_mcp.safety.inventory_edits import InventoryEdit
from hardware_mcp.safety.inventory_transaction import Change, Transaction, doors, name_of, require_door
from hardware_mcp.safety.preconditions import Values
from hardware_mcp.safety.scene import Scene

_READING_S = 5.0
EditListener = Callable[[set[Key]], Awaitable[None]]


@dataclass
class Claim:
    """A dispatched action's change, until it is known whether that happened."""

    state: InventoryState
    action_id: str
    change: Change
    ends: list[Device] = field(default_factory=list)
    """The other devices into whose slots it reaches."""
    doubtful: Change | None = None
    """The part that was under way when it broke off, if its driver has told."""


class Inventory:
    def __init__(
        self, devices: Devices, leases: Leases, owners: Owners, journal: Journal, clock: Clock
    ) -> None:
        self.state = storage.load_state(journal.read)
        self.reservations = Reservations(
            journal, clock, lambda key: name_of(self.state, devices.policy, key), self._in_use
        )
        self._history = HistoryWriter(journal.read, clock)
        self._devices, self._leases, self._owners, self._journal = devices, leases, owners, journal
        self._clock = clock
        self._rehearsals: WeakKeyDictionary[Device, InventoryState] = WeakKeyDictionary()
        self._editing = asyncio.Lock()
        self._edit_listeners: list[EditListener] = []
        self._claims = {
            int(number): Claim(self.state, fact.action_id, fact.change())
            for number, fact in journal.read.facts_as(storage.CLAIMS, storage.StoredClaim).items()
        }

    def on_edit(self, listener: EditListener) -> None:
        """It hears what a person has changed or confirmed, before any action can use that."""
        self._edit_listeners.append(listener)

    def state_for(self, twins_of: str | None) -> InventoryState:
        """A caller's copy is made when a twin first needs it, and lasts as long as any of its twins."""
        if twins_of is None:
            return self.state
        twins = [device for device in self._devices.with_twins() if device.twin_of == twins_of]
        state = next(filter(None, map(self._rehearsals.get, twins)), None) or self.state.copy()
        self._rehearsals.update(dict.fromkeys(twins, state))
        return state

    def require_known(self, device: Device, job: Job) -> None:
        """A name that is wrong is refused ahead of all that may pass with time."""
        try:
            if job.action and job.action.handling:
                self._evaluate(device, job, {})
        except Refused as refusal:
            if refusal.code != "precondition_failed":
                raise

    def judge(self, device: Device, job: Job) -> Claim | None:
        """What the job would lock and change now. Raises Refused."""
        if not (job.action and job.action.handling):
            return None
        state = self.state_for(device.twin_of)
        change = self._evaluate(device, job, state.locks)
        if state is self.state:
            self.reservations.require_free(job.caller.name, change.touched)
        ends = [self._devices.beside(device, name) for name in sorted(change.devices)]
        for end in ends:
            end.require_usable()
            self._leases.require_access(job.caller, end)
        for end in ends:
            # Interlocks may go on reading it, but a second robot must not reach into it.
            others = [claim for claim in self._claims.values() if end in claim.ends]
            if busy := end.busy(only_reading=not others, apart_from=job.serves):
                raise busy
        return Claim(state, job.action_id, change, ends)

    def _evaluate(self, device: Device, job: Job, locks: Mapping[Key, str]) -> Change:
        """The pipeline asks several times, and a whole plate takes long enough to keep a stop waiting."""
        assert job.action
        state, lab = self.state_for(device.twin_of), self._devices.policy
        policy, change = job.evaluated or (None, Change())
        if not (policy is lab and change.steps and change.still_holds(state, locks)):
            change = evaluate(state, lab, device.policy, job.action, job.args, locks=locks)
            job.evaluated = lab, change
        return change

    def scene(self, device: Device, job: Job) -> Scene:
        """What the job would bring about now. If it cannot be done at all, `judge` says why."""
        assert job.action
        state, lab, change = self.state_for(device.twin_of), self._devices.policy, Change()
        if job.action.handling:
            with contextlib.suppress(Refused):
                change = self._evaluate(device, job, {})
        now_s = self._clock.now().timestamp()
        return Scene(lab, state, change, device.policy, job.action, job.args, now_s=now_s)

    def note_cooling(self, device: Device, job: Job, scene: Scene, values: Values) -> None:
        """How hot what it takes off a heater is, for the claim that follows."""
        job.cooling = scene.cooling(values, lambda name: self._devices.beside(device, name).clock.speed)

    def require_undisturbed(self, device: Device, job: Job, scene: Scene) -> None:
        """What it heats, shakes or spins must be nobody else's, and must not be changing."""
        state = self.state_for(device.twin_of)
        transaction = Transaction(state, scene.lab, state.locks)
        for each in scene.relies_on:
            transaction.read(each)
        if state is self.state:
            self.reservations.require_free(job.caller.name, scene.relies_on)
            job.relies_on = scene.relies_on

    def _in_use(self) -> set[Key]:
        jobs = (job for device in self._devices for job in device.jobs)
        return set(self.state.locks).union(*(job.relies_on for job in jobs))

    async def require_reachable(self, claim: Claim | None) -> None:
        """Ask the devices at its ends whether a robot can get at those slots now."""
        if claim is None:
            return
        for end in claim.ends:
            for slot, needed in doors(claim.change, end.policy).items():
                require_door(slot, needed, (await end.connection.read([needed]))[needed].value)

    def reaching_into(self, device: Device) -> list[str]:
        """The ids of other devices' actions that are under way at its slots."""
        return [claim.action_id for claim in self._claims.values() if device in claim.ends]

    def claim(self, device: Device, job: Job) -> Facts:
        """Lock all at once, or nothing. The facts let a restart know what the action was about to change."""
        claim = self.judge(device, job)
        if claim or device.policy.type.files.capabilities.slots:
            state, steps = self.state_for(device.twin_of), claim.change.steps if claim else []
            job.inventory = for_driver(state, self._devices.policy, device.policy, steps)
        if claim is None or not claim.change.touched:
            return {}
        job.evaluated = None
        claim.change.writes |= job.cooling
        self._claims[job.number] = claim
        claim.state.locks |= dict.fromkeys(claim.change.touched, job.action_id)
        for end in claim.ends:
            end.readers.add(job)
        return {} if device.twin_of else storage.claimed(job.number, job.action_id, claim.change)

    def settle(self, job: Job, device: Device | None, outcome: Outcome) -> Facts:
        """Enter how the job ended, and unlock. The facts belong in the transaction of its final record."""
        verdict, claim = verdict_of(outcome), self._claims.get(job.number)
        if claim is None and verdict != "not-done":
            return {}
        # With no claim left, a person has corrected part of what it touched.
        claim = claim or Claim(self.state_for(device.twin_of if device else None), job.action_id, Change())
        self._unlock(claim, job)
        state, status, done = claim.state, _entry_status(job, outcome), Change()
        unknown = outcome.status is ActionStatus.UNKNOWN
        try:
            if device and job.action:
                done = self._known_done(claim, device, job, outcome)
        except Refused:
            status = EntryStatus.UNCERTAIN
        facts, change = [_apply(state, done.writes, ())], claim.change
        if claim.doubtful and status is EntryStatus.UNCERTAIN and not unknown:
            change = claim.doubtful
        if status is not None:
            certain = {key for key, action_id in state.uncertain.items() if action_id == job.action_id}
            facts.append(_apply(state, change.writes if status is EntryStatus.SUCCEEDED else {}, certain))
        if status is EntryStatus.UNCERTAIN:
            facts.append(_mark_uncertain(state, change.writes, job.action_id))
        if state is not self.state or not unknown:
            self._claims.pop(job.number, None)
        if state is not self.state:
            return {}
        facts.append(
            storage.claimed(job.number, job.action_id, change) if unknown else storage.released([job.number])
        )
        origin = job.record.model_dump(include={"device", "action", "action_id", "agent"})
        facts.append(self._history.facts(done.steps, EntryStatus.SUCCEEDED, **origin))
        if status is not None:
            facts.append(self._history.facts(change.steps, status, **origin))
        return _merged(facts)

    async def edit(self, caller: Caller, what: str, work: Callable[[InventoryEdit], None]) -> Change:
        """A person's change. It counts once it is on the disk, and is locked until then."""
        return await asyncio.shield(self._edit(caller, what, work))

    async def _edit(self, caller: Caller, what: str, work: Callable[[InventoryEdit], None]) -> Change:
        async with self._editing:
            edit = InventoryEdit(self.state, self._devices.policy, self.state.locks)
            work(edit)
            change = edit.change
            keys = change.touched | change.settled
            self.reservations.require_free(caller.name, change.writes, booking=True)
            # What a person has corrected, `resolve` must not write over.
            overruled = {self.state.uncertain.get(each) for each in (*change.writes, *change.settled)}
            stale = [n for n, claim in self._claims.items() if claim.action_id in overruled]
            scene = Scene(self._devices.policy, self.state, change, now_s=self._clock.now().timestamp())
            self.state.locks |= dict.fromkeys(keys, "inventory edit")
            claims = {number: self._claims.pop(number) for number in stale}
            try:
                values = await self._require_no_hazard(scene)
                change.writes |= scene.cooling(values, lambda name: self._devices.real(name).clock.speed)
                facts = storage.written(change.writes, change.settled & self.state.uncertain.keys())
                facts |= storage.released(stale)
                facts |= self._history.facts(change.steps, EntryStatus.SUCCEEDED, agent=caller.name)
                event = self._journal.event(EventKind.INVENTORY_EDITED, None, caller.name, what=what)
                await self._journal.commit(event, facts)
                _apply(self.state, change.writes, change.settled)
            except Refused:
                self._claims |= claims
                raise
            else:
                for listener in self._edit_listeners:
                    await listener({*change.writes, *change.settled})
            finally:
                for each in keys:
                    self.state.locks.pop(each, None)
            return change

    async def _require_no_hazard(self, scene: Scene) -> Values:
        """Its labware is locked by now, so no heater under it can be set until the booking is over."""
        await hazards.prepare(scene)
        inputs = scene.inputs()
        devices = [self._devices.real(name) for name in inputs]
        for each in scene.exposures:
            if busy := self._devices.real(each.device.name).busy(only_reading=True):
                raise busy
        values = await self._devices.read(devices[0], inputs, _READING_S) if devices else {}
        try:
            hazards.require_safe(scene, self._owners.with_last_known(values), scene.lab.rules)
        except Refused as refusal:
            refusal.message = f"Nothing was booked: {refusal.message}"
            refusal.hint = f"If it is so already, make it safe at the bench now. {refusal.hint}"
            raise
        return values

    def _known_done(self, claim: Claim, device: Device, job: Job, outcome: Outcome) -> Change:
        """What an action that broke off had done by then. The claim is left with what is still open.

        That of one which succeeded gets the amounts that the instrument has reported.
        """
        assert job.action
        progress = progress_of(job, outcome) if claim.change.strokes else None
        has_amounts = outcome.status is ActionStatus.SUCCEEDED and "settled_by" not in outcome.result
        if not (progress or (has_amounts and any(step.actual for step in job.action.handling))):
            return Change()
        # Other tips may have been loaded since, which it did not choose.
        before = InventoryState()
        before.apply(claim.change.basis)
        replay = partial(evaluate, before, self._devices.policy, device.policy, job.action, job.args)
        if progress:
            parts = divide(claim.change, progress, claim.state, lambda strokes: replay(only=strokes))
            done, claim.doubtful, claim.change = parts
            return done
        claim.change = replay(result=outcome.result)
        return Change()

    @staticmethod
    def _unlock(claim: Claim, job: Job) -> None:
        for each in claim.change.touched:
            del claim.state.locks[each]
        for end in claim.ends:
            end.readers.discard(job)
        claim.change.touched, claim.ends = set(), []


def _entry_status(job: Job, outcome: Outcome) -> EntryStatus | None:
    """Of what is not known to be done. None if that stays in the inventory as it was."""
    if outcome.status is ActionStatus.SUCCEEDED:
        return EntryStatus.SUCCEEDED
    if may_have_moved(job, outcome):
        return EntryStatus.UNCERTAIN
    return EntryStatus.NOT_DONE if verdict_of(outcome) == "not-done" else None


def _merged(parts: list[Facts]) -> Facts:
    kinds = dict.fromkeys(kind for part in parts for kind in part)
    return {
        kind: {name: fact for part in parts for name, fact in part.get(kind, {}).items()} for kind in kinds
    }


def _apply(state: InventoryState, writes: Writes, certain: Collection[Key]) -> Facts:
    state.apply(writes)
    for key in certain:
        state.uncertain.pop(key, None)
        state.intended_writes.pop(key, None)
    return storage.written(writes, certain)


def _mark_uncertain(state: InventoryState, intended: Writes, action_id: str) -> Facts:
    state.uncertain |= dict.fromkeys(intended, action_id)
    state.intended_writes |= intended
    return storage.uncertain(intended, action_id)
