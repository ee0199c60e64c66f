"""The gateway's own state: JSON objects by kind and key, which several gateways may share."""

import asyncio
import json
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.layout import state_dir


class Store(Protocol):
    """A write is durable when it returns. While the store cannot be used, each method raises `Refused`."""

    async def get(self, kind: str, key: str) -> Json | None: ...

    async def all(self, kind: str) -> dict[str, Json]: ...

    async def swap(self, kind: str, key: str, old: Json | None, new: Json | None) -> bool:
        """In one step: if the value equals `old`, make it `new`. None is no value."""

    async def close(self) -> None: ...


async def update(
    store: Store, kind: str, key: str, change: Callable[[Json | None], Json | None]
) -> Json | None:
    """Apply `change` to the current value, again if somebody else came between. Gives the new value."""
    while True:
        new = change(old := await store.get(kind, key))
        if new == old or await store.swap(kind, key, old, new):
            return new


class SqliteStore:
    """Its file appears with the first write, so a lab that has no benches has none."""

    def __init__(self, lab: Path) -> None:
        self._file = state_dir(lab) / "gateway.sqlite"
        self._thread = ThreadPoolExecutor(1, "gateway-store")
        self._db: sqlite3.Connection | None = None

    async def get(self, kind: str, key: str) -> Json | None:
        return (await self._read("kind = ? AND key = ?", kind, key)).get(key)

    async def all(self, kind: str) -> dict[str, Json]:
        return await self._read("kind = ?", kind)

    async def swap(self, kind: str, key: str, old: Json | None, new: Json | None) -> bool:
        before, after = (json.dumps(each, sort_keys=True) for each in (old, new))
        if old is None and new is None:
            return await self.get(kind, key) is None
        if old is None:
            query = "INSERT OR IGNORE INTO state VALUES (:kind, :key, :after)"
        else:
            change = "DELETE FROM state" if new is None else "UPDATE state SET value = :after"
            query = f"{change} WHERE kind = :kind AND key = :key AND value = :before"
        values = {"kind": kind, "key": key, "before": before, "after": after}
        return bool(await self._run(lambda db: db.execute(query, values).rowcount))

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.shutdown)
        if self._db:
            self._db.close()

    async def _read(self, where: str, *values: str) -> dict[str, Json]:
        if self._db is None and not self._file.exists():
            return {}
        query = f"SELECT key, value FROM state WHERE {where}"
        rows = await self._run(lambda db: db.execute(query, values).fetchall())
        return {key: json.loads(value) for key, value in rows}

    async def _run(self, work: Callable[[sqlite3.Connection], Any]) -> Any:
        try:
            return await asyncio.wrap_future(self._thread.submit(lambda: work(self._open())))
        except (sqlite3.Error, OSError) as error:
            raise Refused(
                "unavailable",
                f"The gateway's state cannot be used ({error}). A stop still works.",
                hint=f"Free some disk space. If .hwmcp/{self._file.name} is damaged, restore it.",
            ) from None

    def _open(self) -> sqlite3.Connection:
        if self._db is None:
            # It holds the tokens of the benches that joined.
            self._file.touch(0o600)
            db = sqlite3.connect(self._file, isolation_level=None, timeout=2, check_same_thread=False)
            try:
                db.executescript(
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
                    "CREATE TABLE IF NOT EXISTS state"
                    " (kind TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (kind, key)) WITHOUT ROWID"
                )
            except sqlite3.Error:
                db.close()
                raise
            self._db = db
        return self._db
