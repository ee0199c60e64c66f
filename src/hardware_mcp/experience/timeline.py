"""A device's events in the order in which they happened, each in a few words."""

from collections.abc import Generator, Iterator, Mapping

from hardware_mcp.journal.events import Event
from hardware_mcp.journal.reader import Reader
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.record import Record


class TimelineEntry(Record):
    seq: int
    at: str
    kind: str
    agent: str | None
    action_id: str | None
    text: str


def events_since(reader: Reader, device: str, since: str, *, reads: bool) -> Iterator[Event]:
    """What is older is skipped without being decoded."""
    first = reader.db.execute("SELECT seq FROM events WHERE at >= ? ORDER BY seq LIMIT 1", [since]).fetchone()
    events = reader.events(after=first[0] - 1 if first else reader.last_seq(), device=device, reads=reads)
    # The first may have been stamped while the clock was ahead.
    return (event for event in events if event.at >= since)


def timeline(
    reader: Reader, device: str, *, since: str | None, until: str | None, reads: bool
) -> Generator[TimelineEntry, None, None]:
    for event in events_since(reader, device, since or "", reads=reads):
        if until is None or event.at < until:
            yield TimelineEntry(
                seq=event.seq,
                at=event.at,
                kind=event.kind,
                agent=event.agent,
                action_id=event.action_id,
                text=_in_words(event),
            )


def _in_words(event: Event) -> str:
    data = event.data
    if event.kind == EventKind.STATE_CHANGED:
        return f"{data['from']} -> {data['to']}"
    if event.kind == EventKind.READ:
        return f"read {_readings(event)}"
    if event.number is None:
        return f"{event.kind.replace('_', ' ')} {_listed(data)}".strip()
    request = f"{data['action']} {_listed(data['args'])}".strip()
    if event.kind != EventKind.ACTION_FINISHED:
        doing = "sent" if event.kind == EventKind.ACTION_DISPATCHED else event.kind.replace("_", " ")
        return f"{doing}: {request}" + (f" ({data['reason']})" if data.get("reason") else "")
    status = "dry run accepted" if data["status"] == "accepted" else data["status"]
    took = f" in {data['duration_s']:.3g} s" if data.get("duration_s") else ""
    error = data.get("error") and f"{data['error']['code']}: {data['error']['message']}"
    details = (error, _listed(data.get("result") or {}), _readings(event))
    return "; ".join([f"{status}{took}: {request}", *filter(None, details)])


def _listed(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items() if value is not None)


def _readings(event: Event) -> str:
    readings = event.data.get("readings") or {}
    return _listed(
        {name: f"{each['value']} {each.get('unit') or ''}".strip() for name, each in readings.items()}
    )
