"""Asking an instrument until it shows something."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from hardware_mcp.model.clock import Clock, uptime_s

T = TypeVar("T")
FIRST_POLL_S, LONGEST_POLL_S = 0.005, 0.05
LAG_S = 1.5
"""How long a status may lag its command. Many controllers and gateways refresh theirs once a second."""
_UNWATCHED_S = 60.0
"""After a longer gap between two readings, as when the machine slept, nobody knows what held in between."""


async def poll(
    clock: Clock, read: Callable[[], Awaitable[T]], holds: Callable[[T], bool], stable_s: float
) -> None:
    """Read until the values have satisfied `holds` for `stable_s`. The caller sets the deadline."""

    async def judge() -> bool:
        return holds(await read())

    await wait_for_signal(clock, judge, before=None, lag_s=0, stable_s=stable_s)


async def wait_for_signal(
    clock: Clock,
    judge: Callable[[], Awaitable[bool | None]],
    *,
    before: bool | None,
    lag_s: float,
    stable_s: float = 0,
    pause_s: float = FIRST_POLL_S,
) -> bool:
    """Wait after a command until `judge` has said true for `stable_s`, and tell whether the signal changed.

    `before` is the verdict before the command. None, here and from `judge`, is no reading. While the signal
    has never been seen false, the instrument may not yet show that it has begun. So true then counts only
    from `lag_s` on, when the work was either none or over between two readings. The caller sets the deadline.
    """
    changed, trusted_at, since = before is False, clock.monotonic() + lag_s, None
    longest_s, last_read = max(pause_s, LONGEST_POLL_S), uptime_s()
    while True:
        trusted = clock.monotonic() >= trusted_at
        verdict = await judge()
        changed = changed or verdict is False
        if not verdict or uptime_s() - last_read > _UNWATCHED_S:
            since = None
        last_read = uptime_s()
        if verdict:
            since = since or clock.monotonic()
            if (changed or trusted) and clock.monotonic() - since >= stable_s:
                return changed
        await asyncio.sleep(pause_s)
        pause_s = min(1.5 * pause_s, longest_s)
