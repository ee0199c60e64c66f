"""Verifies the hash chain, and that the tables derived from it still agree with it."""

import json
import sqlite3
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from hardware_mcp.journal import tail
from hardware_mcp.journal.events import COLUMNS, GENESIS, Event, chain, index_row
from hardware_mcp.journal.reader import reading
from hardware_mcp.model.record import Record, Result

MAX_ERRORS = 100
_Finding = tuple[int | None, str]


class AuditError(Record):
    seq: int | None
    message: str


class AuditReport(Result):
    valid: bool
    rows: int
    head: str | None
    errors: list[AuditError]


def verify(lab: Path, head: str | None = None) -> AuditReport:
    """`head` is what an earlier verification gave. Without it, a tail that was cut on purpose is not seen."""
    rows, last, noted = 0, None, tail.read(lab)
    try:
        with reading(lab) as reader:
            db = reader.db
            rows, _, last = db.execute("SELECT count(*), max(seq), hash FROM events").fetchone()
            findings = list(islice(_chain(db, noted.seq if noted else 0), MAX_ERRORS))
            if head is not None and not db.execute("SELECT 1 FROM events WHERE hash = ?", [head]).fetchone():
                message = "No row has the head that was given: the tail was cut off or rewritten."
                findings.append((None, message))
            findings = findings or [*islice(_actions(db), MAX_ERRORS), *islice(_facts(db), MAX_ERRORS)]
    except (sqlite3.Error, ValueError, KeyError, TypeError) as error:
        findings = [(None, f"The journal cannot be read: {error}")]
    errors = [AuditError(seq=seq, message=message) for seq, message in findings]
    return AuditReport(valid=not errors, rows=rows, head=last, errors=errors)


def _chain(db: sqlite3.Connection, reached: int) -> Iterator[_Finding]:
    expected, previous = 1, GENESIS
    for *row, digest in db.execute(f"SELECT {COLUMNS}, hash FROM events ORDER BY seq"):
        if row[0] != expected:
            yield expected, f"Rows {expected} to {row[0] - 1} were removed."
        elif chain(previous, tuple(row)) != digest:
            yield row[0], f"Row {row[0]} was edited."
        expected, previous = row[0] + 1, str(digest)
    (logged,) = db.execute("SELECT coalesce(max(written_to), 0) FROM log_files").fetchone()
    if expected == 1 or max(logged, reached) >= expected:
        yield expected, f"The rows from {expected} on were removed."


def _actions(db: sqlite3.Connection) -> Iterator[_Finding]:
    latest = "SELECT max(seq) FROM events WHERE number IS NOT NULL GROUP BY number"
    for row in db.execute(f"SELECT {COLUMNS} FROM events WHERE seq IN ({latest})"):
        event = Event.from_row(row)
        entry = db.execute("SELECT * FROM actions WHERE number = ?", [event.number]).fetchone()
        if entry != index_row(event):
            yield event.seq, f"The entry of action {event.action_id!r} was edited or removed."
    orphans = (
        "SELECT action_id FROM actions a WHERE NOT EXISTS (SELECT 1 FROM events WHERE number = a.number)"
    )
    for (action_id,) in db.execute(orphans):
        yield None, f"The action {action_id!r} has no row in the chain."


def _facts(db: sqlite3.Connection) -> Iterator[_Finding]:
    replayed: dict[tuple[str, str], object] = {}
    for (facts,) in db.execute("SELECT facts FROM events WHERE facts IS NOT NULL ORDER BY seq"):
        for kind, changes in json.loads(facts).items():
            for key, value in changes.items():
                replayed[kind, key] = value
                if value is None:
                    del replayed[kind, key]
    stored = {(kind, key): json.loads(value) for kind, key, value in db.execute("SELECT * FROM facts")}
    for kind, key in sorted(replayed.keys() | stored.keys()):
        if replayed.get((kind, key)) != stored.get((kind, key)):
            yield None, f"The stored {kind} {key!r} is not what the chain says."
