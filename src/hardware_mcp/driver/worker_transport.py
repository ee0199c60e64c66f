"""The daemon's end of the pipes to a worker process. worker_process.py is the other end."""

import asyncio
import contextlib
import itertools
import json
from collections.abc import Awaitable, Callable
from typing import Any, cast

from hardware_mcp.driver import worker_process
from hardware_mcp.driver.interface import LinkError
from hardware_mcp.driver.worker_process import Message
from hardware_mcp.model.errors import DeviceFault, OutcomeUnknown, Refused

MAX_MESSAGE_BYTES = 16 * 1024 * 1024
_ERRORS = {kind.__name__: kind for kind in (Refused, DeviceFault, OutcomeUnknown, LinkError)}
_encode = json.JSONEncoder(default=str).encode


def missing_module(module: str | None, extra: str | None) -> str:
    if extra:
        return f"The module {module} is missing: install hardware-mcp with its extra [{extra}]."
    return f"The module {module} is missing: install it in the Python that runs this driver."


class WorkerTransport(asyncio.SubprocessProtocol):
    """Passes messages on as they arrive. A stream and a task to read it would cost every call a turn."""

    def __init__(
        self, on_report: Callable[[Message], None] = lambda report: None, extra: str | None = None
    ) -> None:
        """`on_report` also gets a report `lost` when the process goes. `extra` brings its libraries."""
        self.process: asyncio.SubprocessTransport | None = None
        self.gone: str | None = "The worker has not started."
        self.timeouts = 0
        """The caller counts them, and any result ends the row, even one that came too late."""
        self.ended = asyncio.Event()
        self._on_report, self._extra = on_report, extra
        self._buffer = bytearray()
        self._ids = itertools.count()
        self._calls: dict[int | None, asyncio.Queue[Message]] = {}

    async def start(self, *python: str, **options: Any) -> None:
        """`python` is an interpreter with its flags, and `options` are those of `subprocess.Popen`."""
        self.gone = None
        loop = asyncio.get_running_loop()
        self.process, _ = await loop.subprocess_exec(
            lambda: self, *python, worker_process.__file__, **options
        )

    async def call(
        self, name: str, *args: Any, serve: Callable[[Message], Awaitable[object]] | None = None
    ) -> Any:
        """`serve` answers the worker's requests meanwhile. An error in it ends the call on both sides."""
        if self.gone:
            raise LinkError.unreachable(self.gone)
        call_id = next(self._ids)
        inbox = self._calls[call_id] = asyncio.Queue()
        try:
            self._send(Message("call", call_id, name, args))
            while (message := await inbox.get()).kind in ("request", "notice"):
                assert serve is not None
                answer = await serve(message)
                if message.kind == "request":
                    self._send(Message("answer", call_id, args=[answer]))
        except BaseException:
            self._send(Message("cancel", call_id))
            raise
        finally:
            del self._calls[call_id]
        if message.kind == "result":
            return message.args[0]
        if message.name == ModuleNotFoundError.__name__:
            raise LinkError(missing_module(message.args[0], self._extra), lost=True)
        raise _ERRORS.get(message.name, RuntimeError)(*message.args, **message.named)

    def close_input(self) -> None:
        """The worker then ends itself, as it does when the daemon dies."""
        if self.process:
            self._input.close()

    def kill(self, reason: str) -> None:
        if self.gone:
            return
        self.gone = reason
        self.close_input()
        if self.process:
            with contextlib.suppress(ProcessLookupError):
                self.process.kill()
        for inbox in self._calls.values():
            inbox.put_nowait(Message("error", None, LinkError.__name__, [reason], {"lost": True}))
        self._on_report(Message("report", None, "lost", [reason]))

    async def close(self, reason: str, timeout_s: float) -> None:
        self.kill(reason)
        if self.process:
            with contextlib.closing(self.process):
                await self.wait(timeout_s)

    async def wait(self, timeout_s: float | None) -> None:
        """Until the process has ended, or the time is up."""
        if self.process:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.ended.wait(), timeout_s)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        try:
            for end in ends:
                self._append(end)
                line, self._buffer = self._buffer, bytearray()
                # Whatever a launcher printed before the worker took the pipe over is not a message.
                if line.startswith(b'["'):
                    self._deliver(Message(*json.loads(line.decode())))
            self._append(rest)
        except Exception:
            self._buffer.clear()
            self.kill("The driver's process sent a message that is too large or damaged.")

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.kill("The driver's process ended. The daemon's log has its last words.")

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set()
        if self.process:
            self.process.close()

    def _append(self, data: bytes) -> None:
        self._buffer += data
        if len(self._buffer) > MAX_MESSAGE_BYTES:
            raise ValueError

    def _deliver(self, message: Message) -> None:
        if message.kind == "report":
            self._on_report(message)
        elif inbox := self._calls.get(message.id):
            inbox.put_nowait(message)
        if message.kind == "result":
            self.timeouts = 0

    def _send(self, message: Message) -> None:
        if not self.gone and not self._input.is_closing():
            self._input.write(_encode(message).encode() + b"\n")

    @property
    def _input(self) -> asyncio.WriteTransport:
        assert self.process
        return cast(asyncio.WriteTransport, self.process.get_pipe_transport(0))
