"""The gateway's key-value store: typed values by kind and key, in one table of SQLite or PostgreSQL."""

import asyncio
import json
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

from hardware_mcp.api.federation_port import STORE_FILE
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.layout import state_dir

T = TypeVar("T")
_ROW = "kind = ? AND key = ?"


@dataclass(frozen=True)
class Kind(Generic[T]):
    """One kind of value in the store. Its name is a stored name."""

    name: str
    type: type[T]

    @cached_property
    def _adapter(self) -> TypeAdapter[T]:
        return TypeAdapter(self.type)

    def encode(self, value: T) -> str:
        return json.dumps(self._adapter.dump_python(value, mode="json"))

    def decode(self, text: str) -> T:
        try:
            return self._adapter.validate_python(json.loads(text))
        except ValueError:
            # The cause is left out, since a value may hold a token.
            message = f"The gateway's state has a damaged entry of the kind {self.name}. A stop still works."
            raise Refused("unavailable", message, hint="Restore it from a backup.") from None


class Store(ABC):
    """A write is durable when it returns. While the store cannot be used, everything raises `Refused`."""

    @abstractmethod
    async def execute(self, query: str, *values: str) -> list[Any]:
        """The rows of one statement on the table `{state}`. A write gives an empty row for each change."""

    @abstractmethod
    async def close(self) -> None: ...

    def collection(self, kind: Kind[T]) -> "Collection[T]":
        return Collection(self, kind)

    def encode_key(self, key: str) -> str:
        return key

    def decode_key(self, text: str) -> str:
        return text


class Collection(Generic[T]):
    """The values of one kind. None stands for no value. Several gateways may change them at once."""

    def __init__(self, store: Store, kind: Kind[T]) -> None:
        self._store, self._kind = store, kind

    async def get(self, key: str) -> T | None:
        return self._decode(await self._read(key))

    async def all(self) -> dict[str, T]:
        rows = await self._store.execute("SELECT key, value FROM {state} WHERE kind = ?", self._kind.name)
        return {self._store.decode_key(key): self._kind.decode(text) for key, text in rows}

    async def swap(self, key: str, old: T | None, new: T | None) -> bool:
        """In one step: if the value equals `old`, make it `new`."""
        text = None if old is None else await self._read(key)
        return self._decode(text) == old and await self._write(key, text, new)

    async def update(self, key: str, change: Callable[[T | None], T | None]) -> None:
        """Apply `change` to the current value, again if somebody else came between."""
        while True:
            text = await self._read(key)
            old = self._decode(text)
            new = change(old)
            if new == old or await self._write(key, text, new):
                return

    async def put(self, key: str, value: T | None) -> None:
        await self.update(key, lambda _: value)

    def _decode(self, text: str | None) -> T | None:
        return None if text is None else self._kind.decode(text)

    async def _read(self, key: str) -> str | None:
        row = self._kind.name, self._store.encode_key(key)
        rows = await self._store.execute(f"SELECT value FROM {{state}} WHERE {_ROW}", *row)
        return rows[0][0] if rows else None

    async def _write(self, key: str, old: str | None, new: T | None) -> bool:
        """Only if the stored text is still `old`. Another release may spell an equal value differently."""
        row = self._kind.name, self._store.encode_key(key)
        if old is None and new is None:
            return await self._read(key) is None
        if old is None:
            query = "INSERT INTO {state} (value, kind, key) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        else:
            change = "DELETE FROM {state}" if new is None else "UPDATE {state} SET value = ?"
            query = f"{change} WHERE {_ROW} AND value = ?"
        values = (None if new is None else self._kind.encode(new), *row, old)
        return bool(await self._store.execute(query, *(value for value in values if value is not None)))


class SqliteStore(Store):
    """Its file appears with the first write."""

    def __init__(self, lab: Path) -> None:
        self._file = state_dir(lab) / STORE_FILE
        self._thread = ThreadPoolExecutor(1, "gateway-store")
        self._db: sqlite3.Connection | None = None

    async def execute(self, query: str, *values: str) -> list[Any]:
        def run() -> list[Any]:
            cursor = self._open().execute(query.format(state="state"), values)
            return cursor.fetchall() if cursor.description else [()] * cursor.rowcount

        if self._db is None and query.startswith("SELECT") and not self._file.exists():
            return []
        try:
            return await asyncio.wrap_future(self._thread.submit(run))
        except (sqlite3.Error, OSError) as error:
            raise Refused(
                "unavailable",
                f"The gateway's state cannot be used ({error}). A stop still works.",
                hint=f"Free some disk space. If .hwmcp/{self._file.name} is damaged, restore it.",
            ) from None

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.shutdown)
        if self._db:
            self._db.close()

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
