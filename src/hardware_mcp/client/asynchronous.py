"""The SDK for asyncio: the methods of `client.lab`, each call in a thread of its own.

A shared pool of threads could fill up with waiting calls, and a stop would queue behind them.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator, Iterable, Mapping
from concurrent.futures import Future
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from hardware_mcp.client.folder import Where
from hardware_mcp.client.lab import Device, Lab, Lease
from hardware_mcp.client.link import INTERRUPTION, Interruption
from hardware_mcp.client.record import Record
from hardware_mcp.model.errors import LabError

P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")


async def _in_thread(work: Callable[[], T], undo: Callable[[T], None] | None = None) -> T:
    """Cancelling ends the call, though not an action that it began. `undo` gets a result that came late."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    interruption = Interruption()

    def run() -> None:
        INTERRUPTION.set(interruption)
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    def discard(done: Future[T]) -> None:
        if undo and done.exception() is None:
            threading.Thread(target=undo, args=(done.result(),), daemon=True).start()

    threading.Thread(target=run, name="hwmcp-call", daemon=True).start()
    try:
        return await asyncio.wrap_future(future)
    except asyncio.CancelledError:
        interruption.fire()
        future.add_done_callback(discard)
        raise


async def _to_the_end(work: Callable[[], T]) -> T:
    """For a stop or a release, which must reach the daemon even if the task is being cancelled."""

    def run() -> T:
        INTERRUPTION.set(None)
        return work()

    return await _in_thread(run)


class _Wrapper(Generic[S]):
    def __init__(self, inner: S) -> None:
        self._inner = inner


def _awaitable(
    method: Callable[Concatenate[S, P], T],
    runner: Callable[[Callable[[], Any]], Awaitable[Any]] = _in_thread,
) -> Callable[Concatenate[_Wrapper[S], P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: _Wrapper[S], /, *args: P.args, **kwargs: P.kwargs) -> T:
        result: T = await runner(partial(method, self._inner, *args, **kwargs))
        return result

    return call


class AsyncDevice(_Wrapper[Device]):
    """Made by `AsyncLab.device`."""

    describe = _awaitable(Device.describe)
    get = _awaitable(Device.get)
    read = _awaitable(Device.read)
    set = _awaitable(Device.set)
    invoke = _awaitable(Device.invoke)
    wait = _awaitable(Device.wait)
    history = _awaitable(Device.history)
    stop = _awaitable(Device.stop, _to_the_end)

    @property
    def name(self) -> str:
        return self._inner.name


class AsyncLease(_Wrapper[Lease]):
    """Made by `AsyncLab.acquire`."""

    release = _awaitable(Lease.release, _to_the_end)

    @property
    def agent(self) -> str:
        return self._inner.agent

    @property
    def devices(self) -> list[AsyncDevice]:
        return [AsyncDevice(each) for each in self._inner.devices]

    @property
    def device(self) -> AsyncDevice:
        return AsyncDevice(self._inner.device)

    @property
    def lost(self) -> LabError | None:
        return self._inner.lost

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.release()


class AsyncLab(_Wrapper[Lab]):
    """Made by `AsyncLab.connect`. It has the methods of `Lab`."""

    discover = _awaitable(Lab.discover)
    describe = _awaitable(Lab.describe)
    history = _awaitable(Lab.history)
    wait = _awaitable(Lab.wait)
    call = _awaitable(Lab.call)
    put_artifact = _awaitable(Lab.put_artifact)
    get_artifact = _awaitable(Lab.get_artifact)
    cancel = _awaitable(Lab.cancel, _to_the_end)
    stop = _awaitable(Lab.stop, _to_the_end)
    close = _awaitable(Lab.close, _to_the_end)

    @classmethod
    def connect(
        cls, lab: Where = None, *, agent: str | None = None, token: str | None = None
    ) -> _Opening[AsyncLab]:
        """Use it with `async with`, or await it."""

        async def opened() -> AsyncLab:
            return cls(await _in_thread(lambda: Lab.connect(lab, agent=agent, token=token), Lab.close))

        return _Opening(opened)

    def device(self, name: str) -> AsyncDevice:
        return AsyncDevice(self._inner.device(name))

    async def events(self, device: str | None = None, *, cursor: int | None = None) -> AsyncIterator[Record]:
        """Every event from the start of the iteration, or after `cursor`, without end."""
        after = await _in_thread(self._inner._cursor) if cursor is None else cursor
        while True:
            news = await _in_thread(partial(self._inner._events_after, after, device))
            for event in news["events"]:
                yield event
            after = news["cursor"]

    def acquire(
        self,
        *devices: str | Iterable[str],
        match: Mapping[str, str] | None = None,
        wait_s: float | None = None,
        reason: str | None = None,
        ttl_s: float | None = None,
        take_over: bool = False,
    ) -> _Opening[AsyncLease]:
        """Use it with `async with`, or await it."""

        def take() -> Lease:
            return self._inner.acquire(
                *devices, match=match, wait_s=wait_s, reason=reason, ttl_s=ttl_s, take_over=take_over
            )

        async def opened() -> AsyncLease:
            return AsyncLease(await _in_thread(take, Lease.release))

        return _Opening(opened)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


C = TypeVar("C", AsyncLab, AsyncLease)


class _Opening(Generic[C]):
    def __init__(self, opened: Callable[[], Coroutine[Any, Any, C]]) -> None:
        self._open: Callable[[], Coroutine[Any, Any, C]] = opened

    def __await__(self) -> Generator[Any, None, C]:
        return self._open().__await__()

    async def __aenter__(self) -> C:
        self._opened: C = await self._open()
        return self._opened

    async def __aexit__(self, *_: object) -> None:
        await self._opened.__aexit__()
