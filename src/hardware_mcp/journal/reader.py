"""Questions to the journal. A `Reader` has its own connection, so long jobs open one in their thread."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from hardware_mcp.journal.database import connect
from hardware_mcp.journal.events import COLUMNS, Event
from hardware_mcp.model.actions import ActionRecord
from hardware_mcp.model.errors import Json
from hardware_mcp.model.layout import TWIN_SUFFIX, journal_file
from hardware_mcp.model.record import Record
from hardware_mcp.model.schema import Scalar

T = TypeVar("T")
_RECORDS = "SELECT a.number, e.data FROM actions a CROSS JOIN events e ON e.seq = a.seq"


class SeriesSample(Record):
    at: str
    value: Scalar | None


def _where(conditions: dict[str, str | int | None]) -> tuple[str, list[str | int]]:
    """A WHERE clause from those conditions whose value was given."""
    given = {sql: value for sql, value in conditions.items() if value is not None}
    return "WHERE " + " AND ".join(given or ["1"]), list(given.values())


class Reader:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db

    def record(self, action_id: str) -> ActionRecord | None:
        """The request that used this id up or, if none has, the latest that tried."""
        # Nearly every id is new, and this is quicker than to sort nothing.
        if not self.db.execute("SELECT 1 FROM actions WHERE action_id = ?", [action_id]).fetchone():
            return None
        row = self.db.execute(
            f"{_RECORDS} WHERE a.action_id = ?"
            " ORDER BY a.status IN ('refused', 'accepted'), a.number DESC LIMIT 1",
            [action_id],
        ).fetchone()
        return ActionRecord.model_validate(json.loads(row[1])) if row else None

    def actions(
        self,
        *,
        device: str | None = None,
        action: str | None = None,
        agent: str | None = None,
        status: str | None = None,
        run_id: str | None = None,
        since: str | None = None,
        until: str | None = None,
        before: int | None = None,
        twins: bool = False,
        oldest_first: bool = False,
        limit: int = -1,
    ) -> Iterator[tuple[int, ActionRecord]]:
        """Each request's number and latest record, one at a time."""
        where, values = _where(
            {
                "a.device = ?": device,
                "a.action = ?": action,
                "a.agent = ?": agent,
                "a.status = ?": status,
                # A step's id starts with its run's and a slash, which lets the index find it.
                "a.action_id > ?": run_id and run_id + "/",
                "a.action_id < ?": run_id and run_id + "0",
                "json_extract(data, '$.run_id') = ?": run_id,
                "a.requested_at >= ?": since,
                "a.requested_at < ?": until,
                "a.number < ?": before,
                "coalesce(a.device, '') NOT LIKE ?": None if twins else "%" + TWIN_SUFFIX,
            }
        )
        query = f"{_RECORDS} {where} ORDER BY a.number {'ASC' if oldest_first else 'DESC'} LIMIT ?"
        with closing(self.db.execute(query, [*values, limit])) as rows:
            for number, data in rows:
                yield number, ActionRecord.model_validate(json.loads(data))

    def events(
        self,
        *,
        after: int = 0,
        device: str | None = None,
        number: int | None = None,
        kinds: Sequence[str] = (),
        reads: bool = False,
        limit: int = -1,
    ) -> Iterator[Event]:
        """Events in the order in which they happened, one at a time."""
        where, values = _where({"seq > ?": after, "device = ?": device, "number = ?": number})
        where += "" if reads else " AND kind != 'read'"
        where += f" AND kind IN ({','.join('?' * len(kinds))})" if kinds else ""
        query = f"SELECT {COLUMNS} FROM events {where} ORDER BY seq LIMIT ?"
        with closing(self.db.execute(query, [*values, *kinds, limit])) as rows:
            yield from map(Event.from_row, rows)

    def last_seq(self) -> int:
        return int(self.db.execute("SELECT coalesce(max(seq), 0) FROM events").fetchone()[0])

    def facts(self, kind: str) -> dict[str, Json]:
        rows = self.db.execute("SELECT key, value FROM facts WHERE kind = ?", [kind])
        return {key: json.loads(value) for key, value in rows}

    def facts_as(self, kind: str, shape: type[T]) -> dict[str, T]:
        adapter = TypeAdapter(shape)
        return {key: adapter.validate_python(value) for key, value in self.facts(kind).items()}

    def fact_before(self, kind: str, start: str, end: str) -> tuple[str, object] | None:
        """The fact with the last key from `start` on and before `end`."""
        query = (
            "SELECT key, value FROM facts WHERE kind = ? AND key >= ? AND key < ? ORDER BY key DESC LIMIT 1"
        )
        row = self.db.execute(query, [kind, start, end]).fetchone()
        return (row[0], json.loads(row[1])) if row else None

    def series(
        self,
        device: str,
        name: str,
        *,
        since: str | None = None,
        until: str | None = None,
        before: int | None = None,
        limit: int = -1,
    ) -> Iterator[tuple[int, SeriesSample]]:
        """Each sample of a property with its number, newest first."""
        where, values = _where(
            {"device = ?": device, "property = ?": name, "at >= ?": since, "at < ?": until, "id < ?": before}
        )
        query = f"SELECT id, at, value FROM series {where} ORDER BY id DESC LIMIT ?"
        with closing(self.db.execute(query, [*values, limit])) as rows:
            for number, at, value in rows:
                yield number, SeriesSample(at=at, value=json.loads(value))


@contextmanager
def reading(lab: Path) -> Iterator[Reader]:
    """Read a lab's journal as it stands at the first question, whether or not its daemon runs."""
    with closing(connect(journal_file(lab), "ro")) as db:
        db.execute("BEGIN")
        yield Reader(db)
