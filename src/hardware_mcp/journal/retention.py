"""When a sample of a series is old enough to go."""

import sqlite3
from datetime import UTC, datetime, timedelta

from hardware_mcp.model.clock import Clock

KEPT = timedelta(days=30)
# So a daemon that runs for a tenth of each day keeps up with the calendar.
_CATCH_UP = 10


class Retention:
    """The wall clock may be wrong, so its time is believed only as the daemon runs towards it."""

    def __init__(self, clock: Clock, believed_s: float) -> None:
        self.believed_s = believed_s
        self._clock, self._looked = clock, clock.monotonic()

    def prune(self, db: sqlite3.Connection, most: int) -> None:
        now_s, looked = self._clock.now().timestamp(), self._clock.monotonic()
        reached_s = min(now_s, self.believed_s + _CATCH_UP * (looked - self._looked))
        self.believed_s, self._looked = max(self.believed_s, reached_s), looked
        # A sample that was stamped in the future must not keep all later ones until then.
        db.execute(
            "DELETE FROM series"
            " WHERE id IN (SELECT id FROM series WHERE at <= ? ORDER BY id LIMIT ?) AND at < ?",
            (_stamp(max(now_s, self.believed_s)), most, _stamp(reached_s - KEPT.total_seconds())),
        )


def _stamp(seconds: float) -> str:
    return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)).isoformat()
