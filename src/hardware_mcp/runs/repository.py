"""The stored runs, for the event loop: it opens the run log on demand, and passes entries to its threads."""

import asyncio
import concurrent.futures
import contextlib
import logging
import os
import sqlite3
from collections.abc import Callable, Coroutine
from datetime import datetime
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.layout import state_dir
from hardware_mcp.model.secrets import scrub
from hardware_mcp.runs.entries import Entry, Made, parse_entries
from hardware_mcp.runs.run import STORAGE, Run

if TYPE_CHECKING:
    from hardware_mcp.runs.run_log import RunLog

T = TypeVar("T")
_CLOSE_S = 20.0
_logger = logging.getLogger(__name__)


class LiveRuns(Protocol):
    """The unfinished runs that are in memory."""

    live: dict[str, Run]

    def revive(self, entries: list[Entry]) -> Run:
        """The live run that has these entries."""


class RunRepository:
    """Keeps runs in the lab's own SQLite file."""

    place = ".hwmcp/runs.sqlite"
    remedy = "Free some disk space. If .hwmcp/runs.sqlite is damaged, restore it or move it away."
    is_leader = True
    """False if another process executes the runs, and this one only reads them."""
    is_damaged = False
    """Its file is no whole database, which no waiting will change."""

    def __init__(self, root: Path, runs: LiveRuns) -> None:
        self._runs = runs
        self._file = state_dir(root).absolute() / "runs.sqlite"
        self._heartbeat = state_dir(root) / "runs.alive"
        self._loop = asyncio.get_running_loop()
        # A thread of its own: DBOS waits without end for a locked database.
        self._thread = concurrent.futures.ThreadPoolExecutor(1, "runs")
        self._log: RunLog | None = None
        self._closed = False
        self._stuck: set[str] = set()
        self._waits: set[concurrent.futures.Future[Any]] = set()

    async def begin(self, first: Made) -> None:
        await self._call(lambda log: log.begin(first))

    async def open(self) -> None:
        await self._call(lambda log: None)

    async def entries(self, run_id: str) -> list[Entry] | None:
        return await self._call(lambda log: log.entries(run_id))

    async def adopt(self, run_id: str) -> list[Entry] | None:
        """The entries of an unfinished run, which goes on here."""
        return await self._call(lambda log: log.adopt(run_id))

    async def try_again(self) -> None:
        for run_id in list(self._stuck):
            self._stuck.discard(run_id)
            try:
                await self._call(methodcaller("resume", run_id))
            except Refused:
                self._stuck.add(run_id)

    def beat(self, now: datetime) -> None:
        """A file's time needs no room on the disk."""
        with contextlib.suppress(OSError):
            self._heartbeat.touch()
            os.utime(self._heartbeat, (now.timestamp(), now.timestamp()))

    def away_s(self, now: datetime) -> float | None:
        """Since the last beat. None if that cannot be told."""
        try:
            away_s = now.timestamp() - self._heartbeat.stat().st_mtime
        except OSError:
            return None
        return away_s if away_s > -2 else None

    def retire(self) -> None:
        """From now on it stores nothing, and brings no run to life."""
        self._closed = True
        for future in list(self._waits):
            future.cancel()

    async def close(self) -> None:
        self.retire()
        closing = self._loop.run_in_executor(self._thread, lambda: self._log.close() if self._log else None)
        await asyncio.wait([closing], timeout=_CLOSE_S)
        self._thread.shutdown(wait=False)

    async def _call(self, work: "Callable[[RunLog], T]") -> T:
        def opened() -> T:
            self._log = self._log or self._open_log()
            return work(self._log)

        try:
            if self._closed:
                raise RuntimeError("the daemon is shutting down")
            found = await self._loop.run_in_executor(self._thread, opened)
            if self._closed:
                raise RuntimeError("they are no longer kept here")
            return found
        except Refused:
            raise
        except Exception as error:
            self.is_damaged = type(getattr(error, "orig", error)) is sqlite3.DatabaseError
            message = f"Runs cannot be stored or read ({reason_of(error)}). Actions and a stop still work."
            raise Refused("unavailable", message, hint=self.remedy) from None

    def _open_log(self) -> "RunLog":
        """Importing DBOS is slow, so a daemon that has no runs never does."""
        from hardware_mcp.runs.run_log import RunLog

        return RunLog.on_file(self._file, self)

    def problem(self) -> str | None:
        """Why no run could be stored now, if that is known."""
        return None

    def owns(self) -> bool:
        return True

    def advance(self, entries: list[Json]) -> list[Json] | None:
        async def unsaved() -> list[Json] | None:
            if self._closed:
                return None
            run = self._runs.live.get(entries[0]["run_id"]) or self._runs.revive(parse_entries(entries))
            run.saved(len(entries))
            await run.until(lambda: run.unsaved)
            return None if self._closed else [entry.to_json() for entry in run.unsaved]

        with contextlib.suppress(concurrent.futures.CancelledError):
            if not self._closed:
                return self._wait_for(unsaved())
        return None

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        """In one of DBOS's threads, until this repository retires."""
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        self._waits.add(future)
        try:
            if self._closed:
                future.cancel()
            return future.result()
        finally:
            self._waits.discard(future)

    def saved(self, run_id: str, count: int) -> None:
        live = self._runs.live
        self._on_loop(lambda: live[run_id].saved(count) if run_id in live else None)

    def unsaved(self, run_id: str, error: Exception) -> None:
        def note() -> None:
            self._stuck.add(run_id)
            if run := self._runs.live.get(run_id):
                message = f"Its progress cannot be stored ({reason_of(error)}). {self.remedy}"
                run.block(STORAGE, "storage", message)

        _logger.error("The run %s cannot be stored: %s", run_id, reason_of(error))
        self._on_loop(note)

    def _on_loop(self, callback: Callable[[], object]) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(lambda: self._closed or callback())


RepositoryFactory = Callable[[Path, LiveRuns], RunRepository]


def reason_of(error: object) -> str:
    """SQLAlchemy's own text would show the whole statement, with its data."""
    return scrub(str(getattr(error, "orig", None) or error)).partition("\n")[0][:200]
