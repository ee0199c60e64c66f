"""Time. Durations come from `monotonic`, which a simulation may speed up; `now` only stamps."""

import asyncio
import sys
import time
from datetime import UTC, datetime, timedelta

# I/O and scheduling do not speed up with a simulation, so a fast clock adds this much to a deadline.
_SLACK_S = 3.0


def uptime_s() -> float:
    """Real seconds that nobody can set. Unlike `time.monotonic`, they go on while the machine sleeps."""
    if sys.platform == "win32":
        return time.perf_counter()
    # On macOS this is not the clock that Python calls monotonic.
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Clock:
    """Runs `speed` times as fast as real time. Processes on one machine with the same speed agree."""

    def __init__(self, speed: float = 1.0) -> None:
        self.speed = speed

    def now(self) -> datetime:
        return datetime.now(UTC)

    def stamp(self) -> str:
        """`now` as it stands in records: ISO 8601 in UTC, so that text order is time order."""
        return self.now().isoformat(timespec="milliseconds")

    def stamp_in(self, seconds: float) -> str:
        """The time at which something expires, cut to a whole second."""
        return (self.now() + timedelta(seconds=seconds)).isoformat(timespec="seconds")

    def monotonic(self) -> float:
        return uptime_s() * self.speed

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds / self.speed)

    def real_limit_s(self, seconds: float) -> float:
        """The real time to allow for something that must end within `seconds` on this clock."""
        return seconds / self.speed + min(seconds, _SLACK_S) * (1 - 1 / self.speed)

    def timeout(self, seconds: float) -> asyncio.Timeout:
        return asyncio.timeout(self.real_limit_s(seconds))
