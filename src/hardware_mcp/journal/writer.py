"""The one thread that writes the journal. Whatever is waiting goes into one transaction."""

import asyncio
import contextlib
import logging
import os
import sqlite3
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TypeVar

from hardware_mcp.journal import tail
from hardware_mcp.journal.database import MIGRATIONS
from hardware_mcp.journal.events import COLUMNS, GENESIS, Event, Facts, chain, encode, index_row
from hardware_mcp.journal.logfiles import LogFiles
from hardware_mcp.journal.retention import Retention
from hardware_mcp.model.actions import ActionStatus
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.layout import journal_file

_GATHER_S = 0.05
_RETRY_S = 1.0
_INSERT = f"INSERT INTO events ({COLUMNS}, hash) VALUES (?,?,?,?,?,?,?,?,?,?)"
_ADVANCE = (
    "UPDATE actions SET status = ?, seq = ?"
    " WHERE number = ? AND (action_id, device, agent, action, requested_at) IS (?, ?, ?, ?, ?)"
)
_log = logging.getLogger(__name__)

T = TypeVar("T")
Sample = tuple[str, str, str, str]
"""A device, its property, the time and the value."""
Waiter = asyncio.Future[Exception | None]
"""Is told what kept the journal from being written, if anything."""


@dataclass(slots=True)
class Entry:
    event: Event
    data: str
    facts: Facts | None
    waiter: Waiter | None
    happened: bool
    """It is true whether or not it can be written, so it is kept and tried again."""
    sync: bool = True
    """False: the waiter goes on once the system has it, and the disk follows within a moment."""


class Writer(threading.Thread):
    """`report` is called in this thread after each turn, with what was written and who waited for it."""

    def __init__(
        self,
        lab: Path,
        db: sqlite3.Connection,
        clock: Clock,
        report: Callable[[list[Event], list[Waiter], Exception | None], None],
        *,
        is_daemon: bool,
    ) -> None:
        super().__init__(name="journal", daemon=True)
        self.db = db
        self.error: Exception | None = None
        """Why the last write failed."""
        self._file = journal_file(lab)
        self._found = self._file.stat()
        self._report = report
        self._logs = LogFiles(lab, db)
        last = db.execute("SELECT seq, hash, at FROM events ORDER BY seq DESC LIMIT 1").fetchone()
        seq, digest, at = last or (0, GENESIS, clock.stamp())
        self._head: tuple[int, str] = seq, digest
        noted = tail.read(lab)
        self._retention = Retention(
            clock, noted.believed_s if noted else datetime.fromisoformat(at).timestamp()
        )
        self._tail = tail.TailFile(lab) if is_daemon else None
        # Through its open folder the file is still found after a rename. Windows renames no folder in use.
        self._folder = None if sys.platform == "win32" else os.open(self._file.parent, os.O_RDONLY)
        self._under_way: dict[int, str] = {}
        self._entries: deque[Entry] = deque()
        self._samples: deque[Sample] = deque()
        self._flushes: deque[Waiter] = deque()
        self._bell: SimpleQueue[bool] = SimpleQueue()
        """Rung after something has been queued: true if somebody waits for it."""
        self._closing = self._asleep = self._unsynced = False
        self._writing = 0

    @property
    def backlog(self) -> int:
        return self._writing + len(self._entries)

    @property
    def in_place(self) -> bool:
        """Whether the lab's path still leads to this journal."""
        try:
            return self._file.stat().st_ino == self._found.st_ino
        except OSError:
            return False

    def add(self, entry: Entry) -> None:
        self._entries.append(entry)
        if entry.waiter or self._asleep:
            self._bell.put(entry.waiter is not None)

    def flush(self, waiter: Waiter) -> None:
        self._flushes.append(waiter)
        self._bell.put(True)

    def add_sample(self, sample: Sample) -> None:
        self._samples.append(sample)
        if self._asleep:
            self._bell.put(False)

    def close(self) -> None:
        self._closing = True
        self._bell.put(True)
        self.join()

    def run(self) -> None:
        closing = False
        while not closing:
            self._wait()
            # In this order, so that the end or a flush covers all that was queued before it.
            closing, waiters = self._closing, _take(self._flushes)
            entries, samples, events = _take(self._entries), _take(self._samples), []
            awaited = [entry.sync for entry in entries if entry.waiter]
            sync = any(awaited) or not awaited or bool(waiters) or closing or self._unsynced
            waiters += [entry.waiter for entry in entries if entry.waiter]
            if entries or samples or self._unsynced:
                self._writing = len(entries)
                events = self._write(entries, samples, sync)
                self._writing = 0
            self._report(events, waiters, self.error)
        # Events that were entered with no daemon may be in the logs already, so the next one looks.
        if self._tail:
            self._logs.close()
        self.db.close()
        if self._tail:
            with contextlib.suppress(OSError):
                self._found = max(self._found, self._stat(), key=lambda found: found.st_size)
            self._note_tail()
            self._tail.close()
        if self._folder is not None:
            os.close(self._folder)

    def _stat(self) -> os.stat_result:
        return os.stat(self._file if self._folder is None else self._file.name, dir_fd=self._folder)

    def _wait(self) -> None:
        """Until somebody waits, or the rest has had a moment to gather. A busy writer needs no waking."""
        while not self._is_urgent(_RETRY_S if self.error else _GATHER_S):
            self._asleep = True
            due = self._entries or self._samples or self._unsynced or self._bell.get()
            self._asleep = False
            if due:
                break
        while not self._bell.empty():
            self._bell.get()

    def _is_urgent(self, within_s: float) -> bool:
        with contextlib.suppress(Empty):
            while not self._bell.get(timeout=within_s):
                pass
            return True
        return False

    def _write(self, entries: list[Entry], samples: list[Sample], sync: bool) -> list[Event]:
        try:
            events = self._transact(entries, samples, sync)
        except (sqlite3.Error, OSError) as error:
            if self.error is None:
                _log.error("The journal cannot be written: %s", error)
            self.error = error
            self._entries.extendleft([replace(each, waiter=None) for each in entries[::-1] if each.happened])
            return []
        self.error = None
        self._logs.append(events)
        for entry in entries:
            if (number := entry.event.number) is not None and entry.event.status == ActionStatus.RUNNING:
                self._under_way[number] = entry.data
            elif number is not None:
                self._under_way.pop(number, None)
        self._note_tail()
        return events

    def _note_tail(self) -> None:
        if self._tail and not self._unsynced:
            noted = tail.Tail(*self._head, self._found.st_size, self._retention.believed_s)
            self._tail.write(noted, self._under_way.values())

    def _transact(self, entries: list[Entry], samples: list[Sample], sync: bool) -> list[Event]:
        # SQLite would go on writing to a file that nobody can ever open again.
        if (found := self._stat()).st_ino != self._found.st_ino:
            raise OSError("its file was replaced")
        if found.st_size < self._found.st_size:
            raise OSError("its file was cut short")
        self._found = found
        (seq, digest), db = self._head, self.db

        def rows() -> Iterator[tuple[object, ...]]:
            nonlocal seq, digest
            for entry in entries:
                event = entry.event
                event.seq = seq = seq + 1
                keys = (seq, event.at, event.kind, event.device, event.agent, event.action_id, event.number)
                row = (*keys, entry.data, encode(entry.facts) if entry.facts else None)
                digest = chain(digest, row)
                yield (*row, digest)

        db.execute("PRAGMA synchronous = FULL" if sync else "PRAGMA synchronous = NORMAL")
        db.execute("BEGIN IMMEDIATE")
        with db:
            db.executemany(_INSERT, rows())
            for entry in entries:
                if entry.event.number is not None:
                    self._index(entry.event)
                if entry.facts:
                    self._change(entry.facts)
            if samples:
                self._insert_samples(samples)
            if sync:
                self._logs.mark(hurried=any(entry.waiter for entry in entries))
            if not (entries or samples):
                # SQLite syncs only a transaction that has written a page.
                db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        self._head, self._unsynced = (seq, digest), not sync
        return [entry.event for entry in entries]

    def _index(self, event: Event) -> None:
        """Where only the status has changed, the other indexes' pages need not be written."""
        *keys, status, requested_at, seq = row = index_row(event)
        advance = (status, seq, *keys, requested_at)
        if event.kind != EventKind.ACTION_FINISHED or not self.db.execute(_ADVANCE, advance).rowcount:
            self.db.execute("REPLACE INTO actions VALUES (?,?,?,?,?,?,?,?)", row)

    def _change(self, facts: Facts) -> None:
        for kind, changes in facts.items():
            for key, value in changes.items():
                if value is None:
                    self.db.execute("DELETE FROM facts WHERE kind = ? AND key = ?", (kind, key))
                else:
                    self.db.execute("REPLACE INTO facts VALUES (?,?,?)", (kind, key, encode(value)))

    def _insert_samples(self, samples: list[Sample]) -> None:
        """Each new sample may push two expired ones out, so pruning never takes a long turn of its own."""
        self.db.executemany("INSERT INTO series (device, property, at, value) VALUES (?,?,?,?)", samples)
        self._retention.prune(self.db, 2 * len(samples))


def _take(queue: deque[T]) -> list[T]:
    return [queue.popleft() for _ in range(len(queue))]
