"""Each action with all that surrounded it, one at a time, as JSON lines or CSV."""

import csv
import json
from collections.abc import Generator, Iterable
from typing import TextIO

from hardware_mcp.journal.events import Event
from hardware_mcp.journal.reader import Reader
from hardware_mcp.model.errors import Json
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.text import as_one_line

MAX_EVENTS = 1000
_REQUEST = ("action", "args", "agent", "reason", "run_id", "step", "requested_at", "policy_hash")
_OUTCOME = ("status", "confirmed_by", "result", "error", "finished_at", "duration_s")
_COLUMNS = (
    *("action_id", "device", "simulated", "state_before", *_REQUEST, "events", "readings_before"),
    *("readings_after", "state_after", "alarms", *_OUTCOME),
)


def actions(
    reader: Reader,
    *,
    device: str | None = None,
    since: str | None = None,
    until: str | None = None,
    twins: bool = False,
) -> Generator[Json, None, None]:
    for number, record in reader.actions(
        device=device, since=since, until=until, twins=twins, oldest_first=True
    ):
        own, final = list(reader.events(number=number)), record.to_json()
        sent = next((event.data for event in own if event.kind == EventKind.ACTION_DISPATCHED), final)
        yield {
            "action_id": record.action_id,
            "device": record.device,
            "simulated": record.simulated,
            "state_before": sent.get("state"),
            "request": {key: final[key] for key in _REQUEST},
            "events": [_brief(event) for event in _during(reader, own)],
            "readings": {"before": sent.get("readings", {}), "after": final["readings"]},
            "state_after": final["state"],
            "alarms": final["alarms"],
            "outcome": {key: final[key] for key in _OUTCOME},
        }


def _during(reader: Reader, own: list[Event]) -> list[Event]:
    """Its own events, and the device's others between the first and the last."""
    if own[-1].seq - own[0].seq < len(own):
        return own
    rows = reader.db.execute(
        "SELECT seq, at, kind, device, agent, action_id, number, data FROM events INDEXED BY events_by_device"
        " WHERE device = ? AND seq > ? AND seq < ? AND number IS NULL AND kind != 'read'"
        " ORDER BY seq LIMIT ?",
        (own[0].device, own[0].seq, own[-1].seq, MAX_EVENTS),
    )
    return sorted([*own, *map(Event.from_row, rows)], key=lambda event: event.seq)


def _brief(event: Event) -> Json:
    data = event.data if event.number is None else {"status": event.status}
    return {"seq": event.seq, "at": event.at, "kind": event.kind, "agent": event.agent, "data": data}


def write_lines(rows: Iterable[object], out: TextIO) -> int:
    count = 0
    for row in rows:
        out.write(as_one_line(json.dumps(row, ensure_ascii=False)) + "\n")
        count += 1
    return count


def write_csv(rows: Iterable[Json], out: TextIO) -> int:
    # Without the byte order mark, Excel misreads Chinese and µ. Where a locale splits cells at semicolons,
    # quoting every text keeps what follows one from starting a cell of its own.
    out.write("\ufeff")
    table, count = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC), 0
    table.writerow(_COLUMNS)
    for row in rows:
        readings = {f"readings_{when}": each for when, each in row["readings"].items()}
        flat = row | row["request"] | row["outcome"] | readings
        table.writerow(cell(flat[column]) for column in _COLUMNS)
        count += 1
    return count


def cell(value: object) -> object:
    if isinstance(value, dict | list | bool):
        return json.dumps(value, ensure_ascii=False)
    # A spreadsheet would run such text as a formula.
    if isinstance(value, str) and (
        value.lstrip().startswith(tuple("=+-@＝＋－＠")) or value.startswith(("\t", "\r"))
    ):
        return "'" + value
    return value
