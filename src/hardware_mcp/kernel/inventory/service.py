"""The books in the daemon: what running actions have locked, and how each outcome is entered."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from hardware_mcp.journal.events import Facts
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.devices.registry import Devices
from hardware_mcp.kernel.inventory import hazards
from hardware_mcp.kernel.inventory.history import History
from hardware_mcp.kernel.inventory.reservations import Reservations
from hardware_mcp.kernel.inventory.views import for_driver
from hardware_mcp.kernel.job import Job, Outcome
from hardware_mcp.kernel.leases.ownership import Owners
from hardware_mcp.kernel.leases.table import Leases
from hardware_mcp.model.access import Caller
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import DeviceFault, Json, Refused
from hardware_mcp.model.inventory import Books, Key, Writes, key_of, restored, stored, text_of
from hardware_mcp.safety.doors import doors, require_door
from hardware_mcp.safety.gates import Values
from hardware_mcp.safety.inventory import evaluate
from hardware_mcp.safety.inventory_draft import Change, Draft, name_of
from hardware_mcp.safety.inventory_edits import Edit
from hardware_mcp.safety.scene import Scene

RECORDS, DOUBTS, CLAIMS = "inventory", "inventory_doubt", "inventory_claim"
"""Kinds of fact in the journal."""
_READING_S = 5.0


@dataclass
class Ledger:
    """The lab's books, or the copy on which one caller's twins rehearse."""

    books: Books
    held: dict[Key, str] = field(default_factory=dict)


@dataclass
class Claim:
    """A dispatched action's change, until it is known whether that happened."""

    ledger: Ledger
    action_id: str
    change: Change
    ends: list[Device] = field(default_factory=list)


class Inventory:
    def __init__(
        self, devices: Devices, leases: Leases, owners: Owners, journal: Journal, clock: Clock
    ) -> None:
        self.history = History(journal)
        self.books = Books()
        self.reservations = Reservations(
            journal, clock, lambda key: name_of(self.books, devices.policy, key), self._in_use
        )
        self._worked_on: WeakKeyDictionary[Job, set[Key]] = WeakKeyDictionary()
        self._cooling: WeakKeyDictionary[Job, Writes] = WeakKeyDictionary()
        self._devices, self._leases, self._owners, self._journal = devices, leases, owners, journal
        self._clock = clock
        self._real = Ledger(self.books)
        self._rehearsals: WeakKeyDictionary[Device, Ledger] = WeakKeyDictionary()
        self._editing = asyncio.Lock()
        self.after_edit: Callable[[set[Key]], Awaitable[None]] | None = None
        """Told what a person has changed or vouched for, before any action can use it."""
        self.books.apply(_writes(journal.read.facts(RECORDS)))
        for name, fact in journal.read.facts(DOUBTS).items():
            self.books.doubts[each := key_of(name)] = fact["action_id"]
            self.books.intentions[each] = restored(each[0], fact.get("intended"))
        self._claims = {
            int(number): Claim(self._real, each["action_id"], Change(_writes(each["writes"]), each["steps"]))
            for number, each in journal.read.facts(CLAIMS).items()
        }

    def ledger(self, twins_of: str | None) -> Ledger:
        """A caller's copy is made when a twin first needs it, and lasts as long as any of its twins."""
        if twins_of is None:
            return self._real
        twins = [each for each in self._devices.with_twins() if each.twin_of == twins_of]
        ledger = next(filter(None, map(self._rehearsals.get, twins)), None) or Ledger(self.books.copy())
        self._rehearsals.update(dict.fromkeys(twins, ledger))
        return ledger

    def require_known(self, device: Device, job: Job) -> None:
        """A name that is wrong is refused ahead of all that may pass with time."""
        try:
            if job.action and job.action.handling:
                books = self.ledger(device.twin_of).books
                evaluate(books, self._devices.policy, device.policy, job.action, job.args)
        except Refused as refusal:
            if refusal.code != "precondition_failed":
                raise

    def judge(self, device: Device, job: Job) -> Claim | None:
        """What the job would lock and change now. Raises Refused."""
        if not (job.action and job.action.handling):
            return None
        ledger = self.ledger(device.twin_of)
        change = evaluate(
            ledger.books, self._devices.policy, device.policy, job.action, job.args, held=ledger.held
        )
        if ledger is self._real:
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
        return Claim(ledger, job.action_id, change, ends)

    def scene(self, device: Device, job: Job) -> Scene:
        """What the job would bring about now. If it cannot be done at all, `judge` says why."""
        assert job.action
        books, lab, change = self.ledger(device.twin_of).books, self._devices.policy, Change()
        with contextlib.suppress(Refused):
            change = (
                evaluate(books, lab, device.policy, job.action, job.args) if job.action.handling else change
            )
        now_s = self._clock.now().timestamp()
        return Scene(lab, books, change, device.policy, job.action, job.args, now_s=now_s)

    def note_cooling(self, device: Device, job: Job, scene: Scene, values: Values) -> None:
        """How hot what it takes off a heater is, for the claim that follows."""
        self._cooling[job] = scene.cooling(
            values, lambda name: self._devices.beside(device, name).clock.speed
        )

    def require_undisturbed(self, device: Device, job: Job, scene: Scene) -> None:
        """What it heats, shakes or spins must be nobody else's, and must not be changing."""
        ledger = self.ledger(device.twin_of)
        draft = Draft(ledger.books, scene.lab, ledger.held)
        for each in scene.relies_on:
            draft.read(each)
        if ledger is self._real:
            self.reservations.require_free(job.caller.name, scene.relies_on)
            self._worked_on[job] = scene.relies_on

    def _in_use(self) -> set[Key]:
        jobs = (job for device in self._devices for job in device.jobs)
        return set(self._real.held).union(*(self._worked_on.get(job, ()) for job in jobs))

    async def require_reachable(self, claim: Claim | None) -> None:
        """Ask the devices at its ends whether a robot can get at those slots now."""
        if claim is None:
            return
        for end in claim.ends:
            for slot, needed in doors(claim.change, end.policy).items():
                require_door(slot, needed, (await end.connection.read([needed]))[needed]["value"])

    def reaching_into(self, device: Device) -> list[str]:
        """The ids of other devices' actions that are under way at its slots."""
        return [claim.action_id for claim in self._claims.values() if device in claim.ends]

    def claim(self, device: Device, job: Job) -> Facts | None:
        """Lock all at once, or nothing. The facts let a restart know what the action was about to change."""
        claim = self.judge(device, job)
        if claim or device.policy.type.files.capabilities.slots:
            books, steps = self.ledger(device.twin_of).books, claim.change.steps if claim else []
            job.inventory = for_driver(books, self._devices.policy, device.policy, steps)
        if claim is None or not claim.change.touched:
            return None
        claim.change.writes |= self._cooling.pop(job, {})
        self._claims[job.number] = claim
        claim.ledger.held |= dict.fromkeys(claim.change.touched, job.action_id)
        for end in claim.ends:
            end.readers.add(job)
        fact = {
            "action_id": job.action_id,
            "writes": _stored(claim.change.writes),
            "steps": claim.change.steps,
        }
        return None if device.twin_of else {CLAIMS: {str(job.number): fact}}

    def settle(self, job: Job, device: Device | None, outcome: Outcome) -> Facts:
        """Enter how the job ended, and unlock. The facts belong in the transaction of its final record."""
        verdict = outcome.result.get("outcome") if outcome.status == "failed" else None
        claim = self._claims.get(job.number)
        if claim is None and verdict != "not-done":
            return {}
        # With no claim left, a person has corrected part of what it touched.
        claim = claim or Claim(self.ledger(device.twin_of if device else None), job.action_id, Change())
        self._unlock(claim, job)
        books, change, status = claim.ledger.books, claim.change, outcome.status
        if _done(outcome):
            status = "succeeded"
        if status == "succeeded" and device:
            try:
                change = self._actual(claim, device, job, outcome)
            except Refused:
                status = "unbookable"
        doubted = {each for each, since in books.doubts.items() if since == job.action_id}
        facts: Facts = {}
        if status == "succeeded":
            facts = _enter(books, change.writes, doubted)
        elif status in ("unknown", "unbookable") or verdict == "partial" or _part_of_the_way(job, outcome):
            facts, status = _doubt(books, change.writes, job.action_id), "uncertain"
        elif verdict == "not-done":
            facts, status = _enter(books, {}, doubted), "not-done"
        if outcome.status != "unknown" or claim.ledger is not self._real:
            self._claims.pop(job.number, None)
            facts[CLAIMS] = {str(job.number): None}
        if claim.ledger is not self._real:
            return {}
        about = {name: job.record[name] for name in ("device", "action", "action_id", "agent")}
        steps = change.steps if RECORDS in facts else []
        return facts | self.history.entries(steps, about | {"status": status})

    async def edit(self, caller: Caller, what: str, work: Callable[[Edit], None]) -> Change:
        """A person's change. It counts once it is on the disk, and is locked until then."""
        return await asyncio.shield(self._edit(caller, what, work))

    async def _edit(self, caller: Caller, what: str, work: Callable[[Edit], None]) -> Change:
        async with self._editing:
            work(edit := Edit(self.books, self._devices.policy, self._real.held))
            change = edit.change
            keys = change.touched | change.settled
            self.reservations.require_free(caller.name, change.writes, booking=True)
            # What a person has corrected, `resolve` must not write over.
            overruled = {self.books.doubts.get(each) for each in (*change.writes, *change.settled)}
            stale = [n for n, claim in self._claims.items() if claim.action_id in overruled]
            scene = Scene(self._devices.policy, self.books, change, now_s=self._clock.now().timestamp())
            self._real.held |= dict.fromkeys(keys, "inventory edit")
            claims = {number: self._claims.pop(number) for number in stale}
            try:
                values = await self._require_no_hazard(scene)
                change.writes |= scene.cooling(values, lambda name: self._devices.real(name).clock.speed)
                facts = _facts(change.writes, change.settled & self.books.doubts.keys())
                facts[CLAIMS] = dict.fromkeys(map(str, stale))
                facts |= self.history.entries(change.steps, {"agent": caller.name, "status": "succeeded"})
                event = self._journal.event("inventory_edited", None, caller.name, what=what)
                await self._journal.commit(event, facts)
                _enter(self.books, change.writes, change.settled)
            except Refused:
                self._claims |= claims
                raise
            else:
                if self.after_edit:
                    await self.after_edit({*change.writes, *change.settled})
            finally:
                for each in keys:
                    self._real.held.pop(each, None)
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

    def _actual(self, claim: Claim, device: Device, job: Job, outcome: Outcome) -> Change:
        if job.action and (done := _done(outcome)):
            return evaluate(
                claim.ledger.books, self._devices.policy, device.policy, job.action, job.args, done=done
            )
        if job.action and "settled_by" not in outcome.result and any(s.actual for s in job.action.handling):
            lab, books = self._devices.policy, claim.ledger.books
            return evaluate(books, lab, device.policy, job.action, job.args, result=outcome.result)
        return claim.change

    @staticmethod
    def _unlock(claim: Claim, job: Job) -> None:
        for each in claim.change.touched:
            del claim.ledger.held[each]
        for end in claim.ends:
            end.readers.discard(job)
        claim.change.touched, claim.ends = set(), []


def _done(outcome: Outcome) -> frozenset[int]:
    """The steps that a failed action is known to have completed."""
    return outcome.error.done if isinstance(outcome.error, DeviceFault) else frozenset()


def _part_of_the_way(job: Job, outcome: Outcome) -> bool:
    if outcome.status == "refused" or job.work is None or "settled_by" in outcome.result:
        return False
    partial = isinstance(outcome.error, DeviceFault) and outcome.error.partial
    return partial or outcome.status == "cancelled" or outcome is job.interruption or job.record["halted"]


def _enter(books: Books, writes: Writes, certain: Collection[Key]) -> Facts:
    books.apply(writes)
    for each in certain:
        books.doubts.pop(each, None)
        books.intentions.pop(each, None)
    return _facts(writes, certain)


def _doubt(books: Books, intended: Writes, action_id: str) -> Facts:
    books.doubts |= dict.fromkeys(intended, action_id)
    books.intentions |= intended
    doubts = {name: {"action_id": action_id, "intended": each} for name, each in _stored(intended).items()}
    return {RECORDS: {}, DOUBTS: dict(doubts)}


def _facts(writes: Writes, certain: Iterable[Key]) -> Facts:
    return {RECORDS: _stored(writes), DOUBTS: dict.fromkeys(map(text_of, certain))}


def _stored(writes: Writes) -> dict[str, Json | None]:
    return {text_of(each): stored(record) for each, record in writes.items()}


def _writes(facts: Json) -> dict[Key, Any]:
    return {(each := key_of(name)): restored(each[0], data) for name, data in facts.items()}
