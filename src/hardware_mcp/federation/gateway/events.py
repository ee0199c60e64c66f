"""The benches' events in the gateway's journal, where one cursor orders them all and outlives a restart."""

from dataclasses import replace

from hardware_mcp.federation.gateway.directory import Directory
from hardware_mcp.journal.events import Event, Facts
from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.devices import DeviceState
from hardware_mcp.model.errors import Json
from hardware_mcp.model.events import EventKind, JournalEvent
from hardware_mcp.model.record import Record

_CURSORS = "bench_cursor"


class _Cursor(Record):
    cursor: int


class _Copy(Record):
    """Of `bench_event`. A copy is wrapped in that kind, so that nothing takes it for the gateway's own."""

    bench: str
    seq: int | None
    """On the bench. None if the gateway speaks for a bench that it has lost or found."""
    at: str
    kind: str
    data: Json


def cursor_of(journal: Journal, bench: str) -> int | None:
    known = journal.read.facts_as(_CURSORS, _Cursor).get(bench.casefold())
    return known.cursor if known else None


def _reached(bench: str, cursor: int) -> Facts:
    return {_CURSORS: {bench.casefold(): _Cursor(cursor=cursor)}}


def begin(journal: Journal, bench: str, cursor: int) -> None:
    journal.note(journal.event(EventKind.BENCH_FOLLOWED, bench=bench), _reached(bench, cursor))


def copy(journal: Journal, bench: str, event: JournalEvent) -> None:
    """With the cursor in the same transaction, each event is copied once."""
    payload = _Copy(bench=bench, seq=event.seq, at=event.at, kind=event.kind, data=event.data)
    device = event.device and f"{bench}/{event.device}"
    wrapped = journal.event(EventKind.BENCH_EVENT, device, event.agent, payload)
    journal.note(replace(wrapped, action_id=event.action_id), _reached(bench, event.seq))


def note_state(kernel: Kernel, bench: str, device: str, before: DeviceState, after: DeviceState) -> None:
    change = {"from": before, "to": after}
    payload = _Copy(bench=bench, seq=None, at=kernel.clock.stamp(), kind=EventKind.STATE_CHANGED, data=change)
    kernel.journal.note(kernel.journal.event(EventKind.BENCH_EVENT, f"{bench}/{device}", None, payload))


def unwrap(directory: Directory, event: Event) -> Event:
    """As its bench gave it, with the gateway's `seq` and names, and with `bench` in its data."""
    if event.kind != EventKind.BENCH_EVENT:
        return event
    copied, device = event.payload(_Copy), event.device
    data = copied.data | {"bench": copied.bench}
    if bench := directory.bench(copied.bench):
        device = device and directory.public_name(bench, device.partition("/")[2])
        if isinstance(data.get("device"), str):
            data["device"] = directory.public_name(bench, data["device"])
    return replace(event, at=copied.at, kind=copied.kind, device=device, data=data)
