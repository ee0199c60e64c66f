"""Asking an instrument until it shows something."""

import asyncio
from collections.abc import Awaitable, Callable

from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Json

FIRST_POLL_S, LONGEST_POLL_S = 0.005, 0.05


async def poll(
    clock: Clock, read: Callable[[], Awaitable[Json]], holds: Callable[[Json], bool], stable_s: float
) -> None:
    """Read until the values have satisfied `holds` for `stable_s`. The caller sets the deadline."""
    pause_s, since = FIRST_POLL_S, None
    while True:
        if not holds(await read()):
            since = None
        else:
            since = since or clock.monotonic()
            if clock.monotonic() - since >= stable_s:
                return
        await asyncio.sleep(pause_s)
        pause_s = min(1.5 * pause_s, LONGEST_POLL_S)
