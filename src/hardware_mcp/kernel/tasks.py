"""Background work that belongs to the daemon and not to whoever asked for it."""

import asyncio
import contextlib
import logging
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")
_log = logging.getLogger(__name__)


class Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._ended)
        return task

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()

    async def close(self) -> None:
        self.cancel()
        if self._running:
            await asyncio.wait(self._running, timeout=5)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            _log.error("Background work failed", exc_info=error)


async def until_set(event: asyncio.Event, wait_s: float | None) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(wait_s):
            await event.wait()


async def catch_exit(work: Coroutine[Any, Any, T]) -> T:
    """A driver's `sys.exit` would end the event loop, and every other device with it."""
    try:
        return await work
    except SystemExit as error:
        raise RuntimeError("it tried to exit") from error


def within(seconds: float, work: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
    """Like `asyncio.timeout`, but it also returns on time from a driver that ignores being cancelled.

    The work is started by the call itself, so the result must be awaited.
    """
    task = asyncio.create_task(catch_exit(work))
    task.add_done_callback(lambda _: work.close())  # It may be cancelled before it has begun.
    return _result_within(seconds, task)


async def _result_within(seconds: float, task: asyncio.Task[T]) -> T:
    try:
        done, _ = await asyncio.wait([task], timeout=seconds)
    finally:
        abandon(task)
    if not done:
        raise TimeoutError
    return task.result()


def abandon(task: asyncio.Task[Any]) -> None:
    """Cancel a task, and do not care how it ends."""
    if task.cancel():
        task.add_done_callback(_disregard)
    else:
        _disregard(task)


def _disregard(ended: asyncio.Task[Any]) -> None:
    if not ended.cancelled():
        ended.exception()
