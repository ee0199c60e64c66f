"""The journal as the daemon holds it open."""

import asyncio
import itertools
import logging
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TypeVar

from hardware_mcp.journal.database import connect, prepare, unusable
from hardware_mcp.journal.events import Event, Facts, encode
from hardware_mcp.journal.queries import Queries
from hardware_mcp.journal.reader import Reader
from hardware_mcp.journal.subscribers import Callback, KindFilter, Subscribers, every_kind
from hardware_mcp.journal.writer import Entry, Waiter, Writer
from hardware_mcp.model.actions import ActionStatus
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.devices import Reading
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.layout import journal_file
from hardware_mcp.model.record import Record

T = TypeVar("T")
MAX_BACKLOG = 100_000
"""Events that wait for the disk. Beyond it, those that change no stored state are only counted."""
_FEW = 50
_log = logging.getLogger(__name__)


def create(lab: Path) -> None:
    try:
        with closing(connect(journal_file(lab), "rwc")) as db:
            prepare(db)
    except sqlite3.Error as error:
        hint = "Keep the lab's folder on this computer's own disk, with some space free."
        raise Refused("unavailable", f"The journal cannot be made: {error}.", hint=hint) from None


def append(lab: Path, event: Event, facts: Facts | None = None) -> None:
    """Write one event while no daemon runs."""
    try:
        write(lab, [event], facts)
    except (sqlite3.Error, OSError) as error:
        raise unusable(error) from None


def write(lab: Path, events: Sequence[Event], facts: Facts | None) -> None:
    """All or none. The note of the tail stays as it is, so the next daemon still sees what is missing."""
    with closing(connect(journal_file(lab))) as db:
        prepare(db)
        writer = Writer(lab, db, Clock(), lambda *_: None, is_daemon=False)
        for event in events:
            own = facts if event is events[-1] else None
            writer.add(Entry(event, encode(event.data), own, None, happened=False))
        writer.start()
        writer.close()
    if writer.error:
        raise writer.error


class Journal:
    """A journal that cannot be opened reads as empty and refuses every commit, so that a stop still works."""

    def __init__(self, lab: Path, clock: Clock, examine: Callable[[Reader], None]) -> None:
        """`examine` sees the journal as the last daemon left it."""
        self.lab = lab
        self.damage: str | None = None
        self._clock = clock
        self._loop = asyncio.get_running_loop()
        self._subscribers = Subscribers()
        self._writer: Writer | None = None
        self._dropped = 0
        self._queries: Queries | None = None
        try:
            self.read = self._open(examine)
        except (sqlite3.Error, OSError, ValueError) as error:
            _log.error("The journal cannot be opened: %s", error)
            self.damage = str(error)
            self.read = Reader(sqlite3.connect(":memory:", isolation_level=None))
            prepare(self.read.db)
        (last,) = self.read.db.execute("SELECT coalesce(max(number), 0) FROM actions").fetchone()
        self._numbers = itertools.count(int(last) + 1)

    def _open(self, examine: Callable[[Reader], None]) -> Reader:
        with ExitStack() as on_failure:
            db = on_failure.enter_context(closing(connect(journal_file(self.lab))))
            if db.execute("PRAGMA user_version").fetchone() == (0,):
                raise sqlite3.DatabaseError("its file is empty")
            prepare(db)
            reader = Reader(on_failure.enter_context(closing(connect(journal_file(self.lab), "ro"))))
            # What a start reads must be readable now, or the daemon could not start at all.
            for status in (status for status in ActionStatus if not status.is_final):
                list(reader.actions(status=status, twins=True))
            db.execute("SELECT (SELECT sum(length(value)) FROM facts), (SELECT max(number) FROM actions)")
            examine(reader)
            writer = Writer(self.lab, db, self._clock, self._written, is_daemon=True)
            self._queries = Queries(self.lab)
            on_failure.pop_all()
        self._writer = writer
        writer.start()
        return reader

    @property
    def writable(self) -> bool:
        """Whether the last write worked, and the lab is where it was."""
        return self._writer is not None and self._writer.error is None and self._writer.in_place

    def require_intact(self) -> None:
        """For questions to which "nothing" would be a wrong answer."""
        if self.damage:
            raise unusable(self.damage)

    async def query(self, ask: Callable[[Reader], T]) -> T:
        """For every question whose cost grows with the journal. `read` is for those that an index answers."""
        await self.settled()
        return await self._ask(ask)

    async def _ask(self, ask: Callable[[Reader], T]) -> T:
        if self._queries is None:
            raise unusable(self.damage or "it is closed")
        return await self._queries.run(ask)

    async def events_after(self, cursor: int, *, device: str | None = None, limit: int) -> list[Event]:
        """Whoever keeps up is answered at once, and whoever is far behind by a query."""

        def page(reader: Reader) -> list[Event]:
            return list(reader.events(after=cursor, device=device, limit=limit))

        return page(self.read) if self.read.last_seq() - cursor <= _FEW else await self._ask(page)

    def next_number(self) -> int:
        return next(self._numbers)

    def event(
        self,
        kind: EventKind,
        device: str | None = None,
        agent: str | None = None,
        payload: Record | None = None,
        /,
        **data: object,
    ) -> Event:
        """Data that any code reads back is a `payload`. What only people read may be given by keyword."""
        data |= payload.to_json() if payload else {}
        return Event(self._clock.stamp(), kind, device, agent, data=data)

    def note(self, event: Event, facts: Facts | None = None) -> None:
        """Write what has happened within a moment, or as soon as the disk allows."""
        if self._writer and (facts or self._writer.backlog < MAX_BACKLOG):
            self._writer.add(Entry(event, encode(event.data), facts, None, happened=True))
        elif self._writer:
            self._dropped += 1

    async def commit(
        self, event: Event, facts: Facts | None = None, *, happened: bool = False, sync: bool = True
    ) -> None:
        """Return once it is on the disk, or raise `Refused`. What has `happened` is then written later.

        Without `sync` it outlives a crash of the daemon at once, and a power cut a moment later.
        """
        if self._writer is None:
            raise unusable(self.damage or "it is closed")
        # A renamed lab has lost its other files, so only what has happened, such as a stop, is still written.
        if not (happened or self._writer.in_place):
            raise unusable("its file was moved or replaced")
        waiter = self._loop.create_future()
        self._writer.add(Entry(event, encode(event.data), facts, waiter, happened, sync))
        if error := await waiter:
            raise unusable(error)

    async def settled(self) -> bool:
        """Wait until all that has been noted is written. False if it cannot be, for now."""
        if self._writer is None:
            return False
        self._writer.flush(waiter := self._loop.create_future())
        return await waiter is None

    def sample(self, device: str, name: str, reading: Reading) -> None:
        if self._writer:
            self._writer.add_sample((device, name, reading.at, encode(reading.value)))

    def subscribe(self, callback: Callback, wanted: KindFilter = every_kind) -> Callable[[], None]:
        """Call back on the loop with each committed event, reads apart. Gives the way to unsubscribe."""
        return self._subscribers.add(callback, wanted)

    async def close(self) -> None:
        self._report_drops()
        writer, self._writer = self._writer, None
        self.read.db.close()
        queries, self._queries = self._queries, None
        if queries:
            await queries.close()
        if writer:
            await asyncio.to_thread(writer.close)

    def _report_drops(self) -> None:
        if self._dropped and self._writer:
            event, self._dropped = self.event(EventKind.EVENTS_DROPPED, count=self._dropped), 0
            self._writer.add(Entry(event, encode(event.data), None, None, happened=True))

    def _written(self, events: list[Event], waiters: list[Waiter], error: Exception | None) -> None:
        if (news := [event for event in events if event.kind != EventKind.READ]) or waiters or self._dropped:
            self._loop.call_soon_threadsafe(self._publish, news, waiters, error)

    def _publish(self, events: list[Event], waiters: list[Waiter], error: Exception | None) -> None:
        if error is None:
            self._report_drops()
        for event in events:
            self._subscribers.notify(event)
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(error)
