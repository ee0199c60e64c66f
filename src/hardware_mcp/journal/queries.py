"""Long questions to the journal, kept out of the way of a stop."""

import asyncio
import contextlib
import sqlite3
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from hardware_mcp.journal.reader import Reader, reading

T = TypeVar("T")
_THREADS = 4
# Windows cannot wait for less than a millisecond, and would spin.
_TURN_S = 0.001 if sys.platform == "win32" else 0.0002


class Queries:
    """The threads are their own: a driver may need one of asyncio's to send its halt."""

    def __init__(self, lab: Path) -> None:
        self._lab = lab
        self._threads = ThreadPoolExecutor(_THREADS, "query")
        self._open: set[sqlite3.Connection] = set()

    async def run(self, ask: Callable[[Reader], T]) -> T:
        def work() -> T:
            with reading(self._lab) as reader:
                self._open.add(reader.db)
                try:
                    return ask(reader)
                finally:
                    self._open.discard(reader.db)

        return await asyncio.wrap_future(self._threads.submit(work))

    async def close(self) -> None:
        for db in list(self._open):
            with contextlib.suppress(sqlite3.ProgrammingError):  # It has ended meanwhile.
                db.interrupt()
        await asyncio.to_thread(self._threads.shutdown)


@contextlib.contextmanager
def quick_turns() -> Iterator[None]:
    """Python would make the loop wait 5 ms for a computing thread, after each system call of a stop."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_TURN_S)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)
