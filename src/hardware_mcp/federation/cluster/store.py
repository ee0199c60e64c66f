"""The gateways' state on PostgreSQL: joined benches, the bench of each action_id, and stops still owed."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hardware_mcp.federation.cluster.database import Connection
from hardware_mcp.federation.gateway import outbox
from hardware_mcp.federation.gateway.addresses import JOINED
from hardware_mcp.federation.gateway.store import SqliteStore, update
from hardware_mcp.model.errors import Json, Refused

_ROW = "kind = %(kind)s AND key = %(key)s"
_MOVED = "moved"


class SharedStore:
    """The benches that joined are also kept here, so that a stop finds them while the database is down."""

    def __init__(self, root: Path, url: str, problem: Callable[[], Refused | None]) -> None:
        """`problem` says that the database is known to be down, so that nobody waits to find that out."""
        self._db, self._own, self._problem = Connection(url), SqliteStore(root), problem
        self._copied: dict[str, Json] | None = None

    async def get(self, kind: str, key: str) -> Json | None:
        rows = await self._ask(f"SELECT value FROM hwmcp.state WHERE {_ROW}", kind=kind, key=json.dumps(key))
        return json.loads(rows[0][0]) if rows else None

    async def all(self, kind: str) -> dict[str, Json]:
        try:
            if kind == JOINED and self._copied is None:
                await self._move_in()
            rows = await self._ask("SELECT key, value FROM hwmcp.state WHERE kind = %(kind)s", kind=kind)
        except Refused:
            if kind != JOINED:
                raise
            return await self._own.all(kind) if self._copied is None else self._copied
        found = {json.loads(key): json.loads(value) for key, value in rows}
        if kind == JOINED and found != self._copied:
            self._copied = found
            with contextlib.suppress(Refused):
                for key in found.keys() | await self._own.all(kind):
                    await update(self._own, kind, key, lambda _, key=key: found.get(key))  # type: ignore[misc]
        return found

    async def swap(self, kind: str, key: str, old: Json | None, new: Json | None) -> bool:
        if old is None and new is None:
            return await self.get(kind, key) is None
        if old is None:
            query = "INSERT INTO hwmcp.state VALUES (%(kind)s, %(key)s, %(after)s) ON CONFLICT DO NOTHING"
        else:
            change = "DELETE FROM hwmcp.state" if new is None else "UPDATE hwmcp.state SET value = %(after)s"
            query = f"{change} WHERE {_ROW} AND value = %(before)s"
        before, after = (json.dumps(each, sort_keys=True) for each in (old, new))
        return bool(
            await self._ask(
                f"{query} RETURNING 1", kind=kind, key=json.dumps(key), before=before, after=after
            )
        )

    async def close(self) -> None:
        self._db.close()
        await self._own.close()

    async def _move_in(self) -> None:
        """Once: what this gateway knew while it was alone."""
        if not await self._own.get(_MOVED, _MOVED):
            for kind in (JOINED, outbox.KIND):
                for key, value in (await self._own.all(kind)).items():
                    await self.swap(kind, key, None, value)
                    if kind != JOINED:
                        await self._own.swap(kind, key, value, None)
            await self._own.swap(_MOVED, _MOVED, None, {_MOVED: True})

    async def _ask(self, query: str, **values: object) -> list[Any]:
        if problem := self._problem():
            raise Refused(problem.code, problem.message, hint=problem.hint)
        return await self._db.ask(query, values)
