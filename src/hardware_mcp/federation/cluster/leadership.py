"""Which gateway is the leader, and so executes the runs.

One row says who leads, for which term and until when, all by the database's clock. DBOS's open library cannot
tell that another process is dead. An advisory lock could not either: it lasts as long as its session, which a
frozen gateway keeps, and it has no time left that a bench could check a late step against.
"""

import secrets
from dataclasses import dataclass

from hardware_mcp.federation.cluster.database import Connection

# After a restart of the database, the leader gets one more lease's time to find it again.
_CLAIM = """
UPDATE hwmcp.conductor
SET term = term + (leader IS DISTINCT FROM %(me)s)::int, leader = %(me)s, expires = now() + span,
    alive = CASE WHEN %(busy)s AND leader = %(me)s THEN now() ELSE alive END
FROM make_interval(secs => %(lease_s)s) AS span
WHERE leader IS NULL
    OR leader = %(me)s AND expires < now() + 0.8 * span
    OR leader = %(me)s AND %(busy)s AND coalesce(alive < now() - 0.2 * span, true)
    OR leader != %(me)s AND greatest(expires, pg_postmaster_start_time() + span) < now()"""
_READ = """
SELECT coalesce(leader = %s, false), term, ready = term AND leader IS NOT NULL,
    date_part('epoch', expires - now()), date_part('epoch', now() - alive), date_part('epoch', now()),
    revision
FROM hwmcp.conductor"""


@dataclass(frozen=True)
class LeaderLease:
    ours: bool = False
    term: int = 0
    ready: bool = False
    """The leader has picked up the runs, and answers."""
    left_s: float = 0
    away_s: float | None = None
    """Since a leader last had runs under way."""
    now: float = 0
    revision: int = 0
    """Of all that had been published by then."""


class Election:
    def __init__(self, db: Connection) -> None:
        self._db, self._me = db, secrets.token_hex(8)

    async def claim(self, lease_s: float, *, has_runs: bool = False) -> None:
        """Renew the lease, or take it if it has run out."""
        await self._db.execute(_CLAIM, {"me": self._me, "lease_s": lease_s, "busy": has_runs})

    async def lease(self) -> LeaderLease:
        (row,) = await self._db.execute(_READ, [self._me])
        return LeaderLease(*row)

    async def declare_ready(self, term: int) -> None:
        await self._db.execute("UPDATE hwmcp.conductor SET ready = term WHERE term = %s", [term])

    async def resign(self) -> None:
        await self._db.execute("UPDATE hwmcp.conductor SET leader = NULL WHERE leader = %s", [self._me])
