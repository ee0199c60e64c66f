"""The gateways' store on PostgreSQL, and each gateway's replica of the kinds that it needs at hand."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

from hardware_mcp.federation.cluster.database import Connection
from hardware_mcp.federation.gateway.membership import JOINED, JoinedBench
from hardware_mcp.federation.gateway.outbox import MESSAGES
from hardware_mcp.federation.gateway.store import Collection, Kind, SqliteStore, Store, T
from hardware_mcp.journal.events import Event
from hardware_mcp.model.errors import Refused

Changes = Mapping[tuple[Kind[Any], str], object]
"""New values by kind and key. None forgets one."""
EVENTS = Kind("event", Event)
"""They are passed on once, to the gateways that are up, and kept for an hour."""
_MOVED = Kind("moved", dict)
# The leader's row is locked until the commit, so revisions become visible in their order.
_PUBLISH = """
WITH turn AS (
    UPDATE hwmcp.conductor SET revision = revision + 1 WHERE term = coalesce(%s, term) RETURNING revision)
INSERT INTO hwmcp.state (kind, key, value, revision)
SELECT change.*, revision FROM turn, unnest(%s::text[], %s::text[], %s::text[]) AS change
ON CONFLICT (kind, key) DO UPDATE SET value = excluded.value, revision = excluded.revision"""
_PUBLISHED = """
SELECT kind, key, value FROM hwmcp.state WHERE revision > %s AND revision <= %s AND kind = ANY(%s)
ORDER BY revision, key"""


class SharedStore(Store):
    def __init__(self, root: Path, url: str, problem: Callable[[], Refused | None]) -> None:
        """`problem` says that the database is known to be down, so that nobody waits to find that out."""
        self._db, self._local, self._problem = Connection(url), SqliteStore(root), problem
        self._joined = _JoinedBenches(self, self._local)

    async def execute(self, query: str, *values: str) -> list[Any]:
        if problem := self._problem():
            raise Refused(problem.code, problem.message, hint=problem.hint)
        return await self._db.execute(query.format(state="hwmcp.state").replace("?", "%s"), values)

    def collection(self, kind: Kind[T]) -> Collection[T]:
        return cast(Collection[T], self._joined) if kind is JOINED else Collection(self, kind)

    def encode_key(self, key: str) -> str:
        """PostgreSQL's text cannot hold every character."""
        return json.dumps(key)

    def decode_key(self, text: str) -> str:
        return str(json.loads(text))

    async def close(self) -> None:
        self._db.close()
        await self._local.close()


class _JoinedBenches(Collection[JoinedBench]):
    """They are also kept in the gateway's own file, so that a stop finds them while the database is down."""

    def __init__(self, shared: Store, local: Store) -> None:
        super().__init__(shared, JOINED)
        self._local, self._copy = local, local.collection(JOINED)
        self._copied: dict[str, JoinedBench] | None = None

    async def all(self) -> dict[str, JoinedBench]:
        try:
            if self._copied is None:
                await self._move_in()
            found = await super().all()
        except Refused:
            return await self._copy.all() if self._copied is None else self._copied
        if found != self._copied:
            self._copied = found
            with contextlib.suppress(Refused):
                for key in found.keys() | await self._copy.all():
                    await self._copy.put(key, found.get(key))
        return found

    async def _move_in(self) -> None:
        """Once: what this gateway knew while it was alone."""
        moved, outbox = self._local.collection(_MOVED), self._local.collection(MESSAGES)
        if await moved.get(_MOVED.name):
            return
        for key, bench in (await self._copy.all()).items():
            await self.swap(key, None, bench)
        for key, message in (await outbox.all()).items():
            await self._store.collection(MESSAGES).swap(key, None, message)
            await outbox.swap(key, message, None)
        await moved.put(_MOVED.name, {_MOVED.name: True})


class Replica:
    """What is published gets a revision, by which every gateway follows it. Subscribe before any `pull`."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._subscribers: dict[Kind[Any], list[Callable[[str, Any], object]]] = defaultdict(list)
        self._copies: list[dict[str, Any]] = []
        self._revision: int | None = None

    def subscribe(self, kind: Kind[T], callback: Callable[[str, T | None], object]) -> None:
        self._subscribers[kind].append(callback)

    def copy_of(self, kind: Kind[T]) -> dict[str, T]:
        """By key. Each `pull` brings it up to date."""
        copy: dict[str, T] = {}
        self._copies.append(copy)
        self.subscribe(
            kind, lambda key, value: copy.pop(key, None) if value is None else copy.update({key: value})
        )
        return copy

    async def pull(self, revision: int) -> None:
        if revision == self._revision:
            return
        # A database that was restored from a backup has gone back in time.
        afresh = self._revision is None or revision < self._revision
        kinds = {kind.name: kind for kind in self._subscribers if not (afresh and kind is EVENTS)}
        rows = await self._db.execute(_PUBLISHED, [0 if afresh else self._revision, revision, list(kinds)])
        changes = [
            (kinds[name], key, None if text == "null" else kinds[name].decode(text))
            for name, key, text in rows
        ]
        for copy in self._copies if afresh else ():
            copy.clear()
        self._revision = revision
        for kind, key, value in changes:
            for callback in self._subscribers[kind]:
                callback(json.loads(key), value)

    async def publish(self, changes: Changes, term: int | None = None) -> bool:
        """All in one step. With a `term`, only while that lasts."""
        kinds, keys = [kind.name for kind, _ in changes], [json.dumps(key) for _, key in changes]
        values = ["null" if value is None else kind.encode(value) for (kind, _), value in changes.items()]
        return bool(await self._db.execute(_PUBLISH, [term, kinds, keys, values]))

    async def prune(self) -> None:
        query = "DELETE FROM hwmcp.state WHERE kind = %s AND at < now() - interval '1 hour'"
        await self._db.execute(query, [EVENTS.name])
