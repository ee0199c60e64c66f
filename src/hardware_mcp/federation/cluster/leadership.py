"""Who conducts the runs, and the facts that every gateway keeps a copy of.

One row says who conducts, for which term and until when, all by the database's clock. DBOS's open library
picks up a process's workflows when that process starts again, but cannot tell that another one is dead.
This lease is what tells.
"""

import json
import secrets
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from hardware_mcp.federation.cluster.database import Connection
from hardware_mcp.model.errors import Json

Facts = Mapping[tuple[str, str], Json | None]
"""By kind and key. None forgets one."""
EVENT = "event"
"""Facts of this kind are news: they are passed on once, and kept for an hour."""

# After a restart of the database, the conductor gets one more lease's time to find it again.
_CLAIM = """
UPDATE hwmcp.conductor
SET term = term + (holder IS DISTINCT FROM %(me)s)::int, holder = %(me)s, expires = now() + span,
    alive = CASE WHEN %(beat)s AND holder = %(me)s THEN now() ELSE alive END
FROM make_interval(secs => %(lease_s)s) AS span
WHERE holder IS NULL
    OR holder = %(me)s AND expires < now() + 0.8 * span
    OR holder = %(me)s AND %(beat)s AND coalesce(alive < now() - 0.2 * span, true)
    OR holder != %(me)s AND greatest(expires, pg_postmaster_start_time() + span) < now()"""
_LOOK = """
SELECT holder = %(me)s, term, ready = term AND holder IS NOT NULL, date_part('epoch', expires - now()),
    date_part('epoch', now() - alive), date_part('epoch', now()), revision
FROM hwmcp.conductor"""
# The conductor's row is locked until the commit, so revisions become visible in their order.
_PUT = """
WITH turn AS (
    UPDATE hwmcp.conductor SET revision = revision + 1 WHERE term = coalesce(%(term)s, term)
    RETURNING revision)
INSERT INTO hwmcp.facts (kind, key, value, revision)
SELECT fact.*, revision FROM turn, unnest(%(kinds)s::text[], %(keys)s::text[], %(values)s::text[]) AS fact
ON CONFLICT (kind, key) DO UPDATE SET value = excluded.value, revision = excluded.revision
RETURNING 1"""


@dataclass(frozen=True)
class Lease:
    ours: bool
    term: int
    ready: bool
    """Its holder has picked up the runs, and answers."""
    left_s: float
    away_s: float | None
    """Since a conductor last had runs under way."""
    now: float


class Ledger:
    def __init__(self, url: str) -> None:
        self.facts: dict[str, dict[str, Json]] = defaultdict(dict)
        self._db, self._me = Connection(url), secrets.token_hex(8)
        self._revision: int | None = None

    async def claim(self, lease_s: float, beat: bool) -> None:
        """Renew the lease, or take it if it has run out."""
        await self._db.ask(_CLAIM, {"me": self._me, "lease_s": lease_s, "beat": beat})

    async def look(self) -> tuple[Lease, list[tuple[str, str, Json | None]]]:
        """The lease, and the facts that are new since the last look, which `facts` then has too."""
        ((ours, *lease, revision),) = await self._db.ask(_LOOK, {"me": self._me})
        first, news = self._revision is None or revision < self._revision, []
        if revision != self._revision:
            query = (
                "SELECT kind, key, value FROM hwmcp.facts WHERE revision > %(after)s AND revision <= %(upto)s"
                " AND kind != %(unwanted)s ORDER BY revision, key"
            )
            span = {
                "after": 0 if first else self._revision,
                "upto": revision,
                "unwanted": EVENT if first else "",
            }
            news = [(kind, key, json.loads(value)) for kind, key, value in await self._db.ask(query, span)]
        # A database that was restored from a backup has gone back in time.
        for known in self.facts.values() if first else ():
            known.clear()
        for kind, key, value in news:
            if value is None or kind == EVENT:
                self.facts[kind].pop(key, None)
            else:
                self.facts[kind][key] = value
        self._revision = revision
        return Lease(bool(ours), *lease), news

    async def put(self, facts: Facts, term: int | None = None) -> bool:
        """With a `term`, only while that lasts."""
        kinds, keys = ([each[place] for each in facts] for place in (0, 1))
        values = {"kinds": kinds, "keys": keys, "values": list(map(json.dumps, facts.values())), "term": term}
        return bool(await self._db.ask(_PUT, values))

    async def declare_ready(self, term: int) -> None:
        await self._db.ask("UPDATE hwmcp.conductor SET ready = term WHERE term = %(term)s", {"term": term})

    async def prune(self) -> None:
        query = "DELETE FROM hwmcp.facts WHERE kind = %(kind)s AND at < now() - interval '1 hour'"
        await self._db.ask(query, {"kind": EVENT})

    async def resign(self) -> None:
        await self._db.ask("UPDATE hwmcp.conductor SET holder = NULL WHERE holder = %(me)s", {"me": self._me})

    def close(self) -> None:
        self._db.close()
