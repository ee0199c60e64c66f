"""The SDK for asyncio: the methods of `client.lab`, each call in a thread of its own.

A shared pool of threads could fill up with waiting calls, and a stop would queue behind them.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator
from concurrent.futures import Future
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, cast

from hardware_mcp.client import long_poll
from hardware_mcp.client.device import Device
from hardware_mcp.client.folder import Where
from hardware_mcp.client.lab import Lab
from hardware_mcp.client.lease import Lease
from hardware_mcp.client.link import INTERRUPTION, Interruption
from hardware_mcp.client.result_types import JournalEvent, async_typed_by_operation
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


async def _shielded(work: Callable[[], T]) -> T:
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
    stop = _awaitable(Device.stop, _shielded)

    @property
    def name(self) -> str:
        return self._inner.name


class AsyncLease(_Wrapper[Lease]):
    """Made by `AsyncLab.acquire`."""

    release = _awaitable(Lease.release, _shielded)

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


def _acquisition(
    acquire: Callable[Concatenate[Lab, P], Lease],
) -> Callable[Concatenate[AsyncLab, P], _AwaitableContext[AsyncLease]]:
    @wraps(acquire)
    def call(self: AsyncLab, /, *args: P.args, **kwargs: P.kwargs) -> _AwaitableContext[AsyncLease]:
        return _AwaitableContext(partial(acquire, self._inner, *args, **kwargs), Lease.release, AsyncLease)

    return call


class AsyncLab(_Wrapper[Lab]):
    """Made by `AsyncLab.connect`. It has the methods of `Lab`."""

    discover = _awaitable(Lab.discover)
    describe = _awaitable(Lab.describe)
    history = _awaitable(Lab.history)
    wait = _awaitable(Lab.wait)
    call = async_typed_by_operation(_awaitable(cast(Callable[..., object], Lab.call)))
    put_artifact = _awaitable(Lab.put_artifact)
    get_artifact = _awaitable(Lab.get_artifact)
    cancel = _awaitable(Lab.cancel, _shielded)
    stop = _awaitable(Lab.stop, _shielded)
    close = _awaitable(Lab.close, _shielded)
    acquire = _acquisition(Lab.acquire)

    @classmethod
    def connect(
        cls, lab: Where = None, *, agent: str | None = None, token: str | None = None
    ) -> _AwaitableContext[AsyncLab]:
        """Use it with `async with`, or await it."""
        return _AwaitableContext(partial(Lab.connect, lab, agent=agent, token=token), Lab.close, cls)

    def device(self, name: str) -> AsyncDevice:
        return AsyncDevice(self._inner.device(name))

    async def events(
        self, device: str | None = None, *, cursor: int | None = None
    ) -> AsyncIterator[JournalEvent]:
        """Every event from the start of the iteration, or after `cursor`, without end."""
        after = (await self.call("discover")).cursor if cursor is None else cursor
        while True:
            news = await _in_thread(partial(long_poll.for_events, self._inner._link, after, device))
            for event in news["events"]:
                yield event
            after = news["cursor"]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


C = TypeVar("C", AsyncLab, AsyncLease)


class _AwaitableContext(Generic[C]):
    """What `connect` and `acquire` give: to be awaited, or used with `async with`."""

    def __init__(self, make: Callable[[], S], undo: Callable[[S], None], wrap: Callable[[S], C]) -> None:
        self._make = partial(_in_thread, make, undo)
        self._wrap: Callable[[Any], C] = wrap

    def __await__(self) -> Generator[Any, None, C]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> C:
        self._opened: C = self._wrap(await self._make())
        return self._opened

    async def __aexit__(self, *_: object) -> None:
        await self._opened.__aexit__()
