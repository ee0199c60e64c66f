"""Latches the stops that were made while the daemon was absent, starting or frozen."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from pathlib import Path

from hardware_mcp.api.operations.stop import StopRequest, stop
from hardware_mcp.api.service import Service
from hardware_mcp.client import pending_stops
from hardware_mcp.kernel.event_loop import urgently
from hardware_mcp.kernel.tasks import Tasks
from hardware_mcp.model.access import DAEMON, Caller, Grant
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.events import EventKind

_LOOK_S, _RETRY_S = 0.25, 1.0
_UNEXPLAINED = "A stop was made without the daemon, and its author and reason could not be stored."
_log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def latching(service: Service) -> AsyncIterator[None]:
    """Those that wait already are latched before any run has had its turn."""
    root, tasks = service.policy.root, Tasks()
    taken: set[Path] = set()

    def take(files: list[Path]) -> None:
        with urgently():
            for file in set(files) - taken:
                tasks.start(_latch(service, file))
        taken.update(files)

    async def watch() -> None:
        while True:
            await asyncio.sleep(_LOOK_S)
            take(await asyncio.to_thread(pending_stops.files, root))

    take(pending_stops.files(root))
    tasks.start(watch())
    try:
        await asyncio.sleep(0)
        yield
    finally:
        await tasks.close()


async def _latch(service: Service, file: Path) -> None:
    left = pending_stops.read(file)
    grants = tuple(Grant(**each) for each in left.get("grants", [{}]))
    caller = Caller(left.get("by") or DAEMON.name, "agent", "cli", grants)
    params = {"device": left.get("device"), "reason": left.get("reason") if left else _UNEXPLAINED}
    journal = service.kernel.journal
    journal.note(journal.event(EventKind.STOP_FOUND, None, caller.name, made_at=left.get("at")))
    try:
        await service.dispatch(stop, caller, StopRequest.model_validate(params))
    except Refused as refusal:
        _log.warning("The stop that %s made without the daemon is void: %s", caller.name, refusal.message)
    federation = service.federation
    while not (await journal.settled() and (federation is None or await federation.stops_recorded())):
        await asyncio.sleep(_RETRY_S)
    with contextlib.suppress(OSError):
        await asyncio.to_thread(file.unlink)
