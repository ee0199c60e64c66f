"""Finds that a journal has lost its end, and what other files still know of the actions in it."""

import contextlib
import itertools
import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from hardware_mcp.journal import tail
from hardware_mcp.journal.events import Event
from hardware_mcp.journal.reader import Reader
from hardware_mcp.model.actions import ActionRecord, ActionStatus
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.layout import INSTANCES, journal_file


def is_cut(lab: Path, reader: Reader) -> bool:
    """Raises if what is left cannot be relied on either."""
    db, noted, size = reader.db, tail.read(lab), journal_file(lab).stat().st_size
    if noted is None:
        return False
    cut = bool(db.execute("SELECT hash FROM events WHERE seq = ?", [noted.seq]).fetchone() != (noted.hash,))
    # SQLite finds a missing page only when a question needs it, and reads the rest of a cut one as zeros.
    torn = size < noted.size and size % db.execute("PRAGMA page_size").fetchone()[0]
    if torn or ((cut or size < noted.size) and db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",)):
        raise sqlite3.DatabaseError("a part of its file is missing")
    return cut


def lost_events(lab: Path, reader: Reader) -> list[Event]:
    """With these back in the journal, their ids are used up again, and what was under way is `unknown`."""
    (last,) = reader.db.execute("SELECT coalesce(max(number), 0) FROM actions").fetchone()
    numbers, events = itertools.count(last + 1), []
    records: dict[tuple[str, str], ActionRecord] = {}
    for record in [*tail.under_way(lab), *_logged(lab, reader)]:
        if record.action_id is None:
            events.append(_event(EventKind.READ, record, None))
        else:
            records[record.action_id, record.requested_at] = record
    for request, record in records.items():
        query = "SELECT number, status FROM actions WHERE action_id = ? AND requested_at = ?"
        number, status = reader.db.execute(query, request).fetchone() or (next(numbers), None)
        if status in (None, ActionStatus.AWAITING_APPROVAL):
            running = record.status is ActionStatus.RUNNING
            kind = EventKind.ACTION_DISPATCHED if running else EventKind.ACTION_FINISHED
            events.append(_event(kind, record, number))
    return sorted(events, key=lambda event: event.at)


def _event(kind: EventKind, record: ActionRecord, number: int | None) -> Event:
    at = record.finished_at or record.requested_at
    return Event(at, kind, record.device, record.agent, record.action_id, record.to_json(), number)


def _logged(lab: Path, reader: Reader) -> Iterator[ActionRecord]:
    """The lines of the devices' logs that are past the journal's end."""
    last = reader.db.execute("SELECT seq, at FROM events ORDER BY seq DESC LIMIT 1").fetchone()
    seq, at = last or (0, "")
    for file in sorted(lab.glob(f"{INSTANCES}/*/log/*.jsonl")):
        if file.stem >= at[:10]:
            with file.open("rb") as lines:
                for line in lines:
                    with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
                        record = json.loads(line)
                        if record.pop("seq") > seq:
                            yield ActionRecord.model_validate(record)
