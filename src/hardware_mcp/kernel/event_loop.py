"""The daemon's event loop, on which a stop goes before all other work.

A stop passes through several tasks, and each would otherwise wait for a whole turn of a busy loop.
"""

import asyncio
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, copy_context

if sys.platform == "win32":
    from asyncio import ProactorEventLoop as PlatformLoop
else:
    from asyncio import SelectorEventLoop as PlatformLoop

_GENERATIONS = 8
"""Urgent work makes what it starts or wakes urgent too, but only so often in a row, so that none starves."""
_Call = tuple[Context, Callable[..., object], tuple[object, ...]]


class PriorityLoop(PlatformLoop):
    """Each callback first runs the urgent ones that wait, in the order in which they were scheduled."""

    def __init__(self) -> None:
        self.urgency = 0
        """For how many more generations the callbacks that are scheduled now are urgent."""
        self._urgent: deque[tuple[asyncio.Handle, int, _Call]] = deque()
        # A context cannot be entered twice, so the loop enters this one and leaves the callback's to us.
        self._own_context = Context()
        super().__init__()

    def call_soon(
        self, callback: Callable[..., object], *args: object, context: Context | None = None
    ) -> asyncio.Handle:
        call = copy_context() if context is None else context, callback, args
        own_handle: list[asyncio.Handle] = []
        if self.urgency:
            handle = super().call_soon(self._run_urgent, context=self._own_context)
            self._urgent.append((handle, self.urgency - 1, call))
        else:
            handle = super().call_soon(self._run_in_turn, own_handle, call, context=self._own_context)
            own_handle.append(handle)
        return handle

    def _run_in_turn(self, own_handle: list[asyncio.Handle], call: _Call) -> None:
        context, callback, args = call
        try:
            if self._urgent:
                self._run_urgent()
        finally:
            # An urgent one may have cancelled it only now.
            if not own_handle.pop().cancelled():
                context.run(callback, *args)

    def _run_urgent(self) -> None:
        try:
            while self._urgent:
                handle, self.urgency, (context, callback, args) = self._urgent.popleft()
                if not handle.cancelled():
                    context.run(callback, *args)
        finally:
            self.urgency = 0


@contextmanager
def urgently() -> Iterator[None]:
    """What the block starts or wakes is urgent, on a `PriorityLoop`. The block must not await."""
    loop = asyncio.get_running_loop()
    if not isinstance(loop, PriorityLoop):
        yield
        return
    usual, loop.urgency = loop.urgency, _GENERATIONS
    try:
        yield
    finally:
        loop.urgency = usual
