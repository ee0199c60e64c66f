"""The benches' events in the gateway's journal, where one cursor orders them all and outlives a restart."""

from dataclasses import replace

from hardware_mcp.federation.gateway.directory import Directory
from hardware_mcp.journal.events import Event, Facts
from hardware_mcp.journal.journal import Journal
from hardware_mcp.model.errors import Json

COPIED = "bench_event"
"""A copy is wrapped in this kind, so that nothing takes it for the gateway's own doing."""
CURSORS = "bench_cursor"


def begin(journal: Journal, bench: str, cursor: int) -> None:
    journal.note(journal.event("bench_followed", bench=bench), _reached(bench, cursor))


def _reached(bench: str, cursor: int) -> Facts:
    return {CURSORS: {bench.casefold(): {"cursor": cursor}}}


def copy(journal: Journal, bench: str, told: Json, cursor: int | None = None) -> None:
    """With the cursor in the same transaction, each event is copied once."""
    device = told["device"] and f"{bench}/{told['device']}"
    data = {"bench": bench, **{key: told[key] for key in ("seq", "at", "kind", "data")}}
    event = replace(journal.event(COPIED, device, told["agent"], **data), action_id=told["action_id"])
    journal.note(event, None if cursor is None else _reached(bench, cursor))


def unwrapped(directory: Directory, event: Event) -> Event:
    """As its bench told it, with the gateway's `seq` and names, and with `bench` in its data."""
    if event.kind != COPIED:
        return event
    bench, data, device = event.data["bench"], event.data["data"], event.device
    if site := directory.site(bench):
        device = device and directory.shown(site, device.partition("/")[2])
        data = directory.labelled(site, data)
    at, kind = event.data["at"], event.data["kind"]
    return replace(event, at=at, kind=kind, device=device, data=data | {"bench": bench})
