"""The one thread that writes the journal. Whatever is waiting goes into one transaction."""

import logging
import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from hardware_mcp.journal.database import MIGRATIONS, unusable
from hardware_mcp.journal.events import COLUMNS, GENESIS, Event, Facts, chain, encode, index_row
from hardware_mcp.journal.logfiles import LogFiles
from hardware_mcp.model.layout import journal_file

SERIES_RETENTION = timedelta(days=30)
MAX_BACKLOG = 100_000
_GATHER_S = 0.05
_RETRY_S = 1.0
_log = logging.getLogger(__name__)

Sample = tuple[str, str, str, str]
"""A device, its property, the time and the value."""


@dataclass
class Entry:
    event: Event
    data: str
    facts: Facts | None
    done: Future[None] | None
    """Somebody waits for it."""
    happened: bool
    """It is true whether or not it can be written, so it is kept and tried again."""
    sync: bool = True
    """False: whoever waits goes on once the system has it, and the disk follows within a moment."""


class Writer(threading.Thread):
    def __init__(self, lab: Path, db: sqlite3.Connection, publish: Callable[[list[Event]], None]) -> None:
        super().__init__(name="journal", daemon=True)
        self.db = db
        self._file = journal_file(lab)
        self._inode = self._file.stat().st_ino
        self._publish = publish
        self._logs = LogFiles(lab, db)
        last = db.execute("SELECT seq, hash FROM events ORDER BY seq DESC LIMIT 1").fetchone()
        self._head: tuple[int, str] = last or (0, GENESIS)
        self._entries: list[Entry] = []
        self._samples: list[Sample] = []
        self._flushes: list[Future[bool]] = []
        self._wake = threading.Condition()
        self._urgent = self._closing = self._idle = self._unsynced = False
        self.healthy = True

    def add(self, entry: Entry) -> None:
        with self._wake:
            if entry.done or entry.facts or len(self._entries) < MAX_BACKLOG:
                self._entries.append(entry)
            self._urgent |= entry.done is not None
            if entry.done or self._idle:
                self._wake.notify()

    def flush(self) -> Future[bool]:
        done: Future[bool] = Future()
        done.set_running_or_notify_cancel()
        with self._wake:
            self._flushes.append(done)
            self._urgent = True
            self._wake.notify()
        return done

    def add_sample(self, sample: Sample) -> None:
        with self._wake:
            self._samples.append(sample)
            if self._idle:
                self._wake.notify()

    def close(self) -> None:
        with self._wake:
            self._urgent = self._closing = True
            self._wake.notify()
        self.join()

    def run(self) -> None:
        closing = False
        while not closing:
            with self._wake:
                self._idle = True
                self._wake.wait_for(lambda: self._entries or self._samples or self._urgent or self._unsynced)
                self._idle = False
                self._wake.wait_for(lambda: self._urgent, _GATHER_S if self.healthy else _RETRY_S)
                entries, samples, flushes, closing = (
                    self._entries,
                    self._samples,
                    self._flushes,
                    self._closing,
                )
                self._entries, self._samples, self._flushes, self._urgent = [], [], [], False
            waited_for = [entry.sync for entry in entries if entry.done]
            sync = any(waited_for) or not waited_for or bool(flushes) or closing or self._unsynced
            if entries or samples or self._unsynced:
                self.healthy = self._write(entries, samples, sync)
            for flush in flushes:
                flush.set_result(self.healthy)
        self._logs.close()
        self.db.close()

    def _write(self, entries: list[Entry], samples: list[Sample], sync: bool) -> bool:
        try:
            events = self._transact(entries, samples, sync)
        except (sqlite3.Error, OSError) as error:
            if self.healthy:
                _log.error("The journal cannot be written: %s", error)
            self._fail(entries, error)
            return False
        self._logs.append(events)
        self._publish(events)
        for entry in entries:
            if entry.done:
                entry.done.set_result(None)
        return True

    def _fail(self, entries: list[Entry], error: Exception) -> None:
        with self._wake:
            self._entries[:0] = [replace(entry, done=None) for entry in entries if entry.happened]
        for entry in entries:
            if entry.done:
                entry.done.set_exception(unusable(error))

    def _transact(self, entries: list[Entry], samples: list[Sample], sync: bool) -> list[Event]:
        # SQLite would go on writing to a file that nobody can ever open again.
        if self._file.stat().st_ino != self._inode:
            raise OSError("its file was replaced")
        (seq, digest), events = self._head, []
        self.db.execute("PRAGMA synchronous = FULL" if sync else "PRAGMA synchronous = NORMAL")
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            for entry in entries:
                seq += 1
                events.append(event := replace(entry.event, seq=seq))
                digest = self._insert(event, entry, digest)
            if samples:
                self._insert_samples(samples)
            if sync:
                self._logs.mark()
            if not (entries or samples):
                # SQLite syncs only a transaction that has written a page.
                self.db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        self._head, self._unsynced = (seq, digest), not sync
        return events

    def _insert(self, event: Event, entry: Entry, previous: str) -> str:
        keys = (event.seq, event.at, event.kind, event.device, event.agent, event.action_id, event.number)
        row = (*keys, entry.data, encode(entry.facts) if entry.facts else None)
        digest = chain(previous, row)
        self.db.execute(f"INSERT INTO events ({COLUMNS}, hash) VALUES (?,?,?,?,?,?,?,?,?,?)", (*row, digest))
        if event.number is not None:
            self.db.execute("REPLACE INTO actions VALUES (?,?,?,?,?,?,?,?)", index_row(event))
        for kind, changes in (entry.facts or {}).items():
            for key, value in changes.items():
                if value is None:
                    self.db.execute("DELETE FROM facts WHERE kind = ? AND key = ?", (kind, key))
                else:
                    self.db.execute("REPLACE INTO facts VALUES (?,?,?)", (kind, key, encode(value)))
        return digest

    def _insert_samples(self, samples: list[Sample]) -> None:
        """Each new sample may push two expired ones out, so pruning never takes a long turn of its own."""
        self.db.executemany("INSERT INTO series (device, property, at, value) VALUES (?,?,?,?)", samples)
        self.db.execute(
            "DELETE FROM series WHERE id IN (SELECT id FROM series ORDER BY id LIMIT ?) AND at < ?",
            (2 * len(samples), (datetime.now(UTC) - SERIES_RETENTION).isoformat()),
        )
