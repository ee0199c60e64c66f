"""Long questions to the journal, kept out of the way of a stop."""

import asyncio
import contextlib
import sqlite3
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from hardware_mcp.journal.database import connect
from hardware_mcp.journal.reader import Reader
from hardware_mcp.model.layout import journal_file

T = TypeVar("T")
_THREADS = 4
# Windows cannot wait for less than a millisecond, and would spin.
_TURN_S = 0.001 if sys.platform == "win32" else 0.0002


class Queries:
    """The threads are their own: a driver may need one of asyncio's to send its halt."""

    def __init__(self, lab: Path) -> None:
        self._threads = ThreadPoolExecutor(_THREADS, "query")
        self._all: list[sqlite3.Connection] = []
        with contextlib.ExitStack() as on_failure:
            # Opened now, so that they still answer once the folder has been renamed.
            for _ in range(_THREADS):
                db = on_failure.enter_context(contextlib.closing(connect(journal_file(lab), "ro")))
                db.execute("PRAGMA user_version").fetchall()
                self._all.append(db)
            on_failure.pop_all()
        self._free = list(self._all)

    async def run(self, ask: Callable[[Reader], T]) -> T:
        def work() -> T:
            db = self._free.pop()
            try:
                with db:
                    db.execute("BEGIN")
                    return ask(Reader(db))
            finally:
                self._free.append(db)

        return await asyncio.wrap_future(self._threads.submit(work))

    async def close(self) -> None:
        for db in self._all:
            db.interrupt()
        await asyncio.to_thread(self._threads.shutdown)
        for db in self._all:
            db.close()


@contextlib.contextmanager
def quick_turns() -> Iterator[None]:
    """Python would make the loop wait 5 ms for a computing thread, after each system call of a stop."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_TURN_S)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)
