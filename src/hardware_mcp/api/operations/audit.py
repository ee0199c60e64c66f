"""The audit trail: the journal's events, filtered, newest first."""

import asyncio
import csv
import io
from typing import Literal

from pydantic import Field

from hardware_mcp.api.arguments import Count, Label, Moment
from hardware_mcp.api.events import FOR_OPERATORS
from hardware_mcp.api.operation import Request, operation
from hardware_mcp.api.routing import Route
from hardware_mcp.api.service import Service
from hardware_mcp.experience.export import cell
from hardware_mcp.journal.events import COLUMNS, Event
from hardware_mcp.journal.reader import Reader
from hardware_mcp.model.access import Caller
from hardware_mcp.model.events import EventKind, JournalEvent
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.model.record import Result

_CSV_COLUMNS = ("seq", "at", "kind", "device", "agent", "action_id", "action", "status", "reason", "data")


class AuditRequest(Request):
    """The journal's events, newest first. Readings are left out unless `kind` is `read`."""

    device: Label | None = None
    agent: Label | None = None
    kind: Label | None = None
    """A kind or its start, such as `approval`."""
    text: Label | None = None
    """To find anywhere in the event's data."""
    since: Moment | None = None
    until: Moment | None = None
    before: Count | None = None
    """next_before of the previous page."""
    limit: Count = Field(default=50, ge=1, le=1000)
    format: Literal["json", "csv"] = "json"
    """`csv` gives `text` in place of `events`. Only the first page has the header."""


class AuditPage(Result):
    events: list[JournalEvent]
    next_before: int | None


class AuditCsv(Result):
    text: str
    next_before: int | None


AuditResult = AuditPage | AuditCsv


def _turns(service: Service) -> asyncio.Semaphore:
    """A filter may have to pass over years of events, and `history` needs a thread too."""
    return asyncio.Semaphore(2)


@operation("viewer", Route.COMBINED)
async def audit(service: Service, caller: Caller, request: AuditRequest) -> AuditResult:
    async with service.state(_turns):
        return await service.kernel.journal.query(lambda reader: _page(reader, caller, request))


def _page(reader: Reader, caller: Caller, request: AuditRequest) -> AuditResult:
    conditions: dict[str, object] = {
        "device = ? COLLATE NOCASE": request.device,
        "agent = ? COLLATE NOCASE": request.agent,
        "instr(kind, ?) = 1": request.kind,
        # The data is stored with its Chinese escaped, which only SQLite's JSON functions undo.
        "EXISTS (SELECT 1 FROM json_tree(data) WHERE instr(lower(atom), lower(?)))": request.text,
        "at >= ?": request.since,
        "at < ?": request.until,
        "seq < ?": request.before,
        f"(coalesce(device, '') NOT LIKE '%{TWIN_SUFFIX}' OR agent = ?)": caller.name,
    }
    given = {sql: value for sql, value in conditions.items() if value is not None}
    clauses = [*given, *([] if request.kind == EventKind.READ else [f"kind != '{EventKind.READ}'"])]
    # On a gateway these are copies, and each bench is asked for its own.
    clauses += [f"kind != '{EventKind.BENCH_EVENT}'"]
    if not caller.is_at_least("operator"):
        clauses += [f"kind NOT GLOB '{start}*'" for start in FOR_OPERATORS]
    query = f"SELECT {COLUMNS} FROM events WHERE {' AND '.join(clauses)} ORDER BY seq DESC LIMIT ?"
    rows = reader.db.execute(query, [*given.values(), request.limit + 1]).fetchall()
    events = [Event.from_row(row).shown() for row in rows[: request.limit]]
    next_before = events[-1].seq if rows[request.limit :] else None
    if request.format == "json":
        return AuditPage(events=events, next_before=next_before)
    return AuditCsv(text=as_csv(events, header=request.before is None), next_before=next_before)


def as_csv(events: list[JournalEvent], *, header: bool) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    if header:
        text.write("\ufeff")
        writer.writerow(_CSV_COLUMNS)
    writer.writerows([cell((each.data | dict(each)).get(key)) for key in _CSV_COLUMNS] for each in events)
    return text.getvalue()
