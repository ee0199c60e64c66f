"""The daemon's side of a worker process, in which a blocking driver can hang, crash or print."""

import asyncio
import contextlib
import itertools
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from hardware_mcp.driver.instrument import offline
from hardware_mcp.driver.interface import Args, Context, LinkError, Result, Setup, Value
from hardware_mcp.model.errors import DeviceFault, Json, OutcomeUnknown, Refused

MAX_MESSAGE_BYTES = 16 * 1024 * 1024
OPEN_TIMEOUT_S = 120.0
CLOSE_TIMEOUT_S = 2.0
MAX_SILENCES = 3
_PROGRAM = Path(__file__).with_name("worker_process.py")
_encode = json.JSONEncoder(default=str).encode


def missing_module(module: str | None, extra: str | None) -> str:
    if extra:
        return f"The module {module} is missing: install hardware-mcp with its extra [{extra}]."
    return f"The module {module} is missing: install it in the Python that runs this driver."


class _Pipes(asyncio.SubprocessProtocol):
    """Hands each message on as it arrives. A stream and a task to read it would cost every call a turn."""

    def __init__(self, deliver: Callable[[Json], None], drop: Callable[[str], None]) -> None:
        self.ended = asyncio.Event()
        self._deliver, self._drop = deliver, drop
        self._held = bytearray()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        try:
            for end in ends:
                self._hold(end)
                line, self._held = self._held, bytearray()
                # Whatever a launcher printed before the worker took the pipe over is not a message.
                if line.startswith(b'{"'):
                    self._deliver(json.loads(line.decode()))
            self._hold(rest)
        except Exception:
            self._held.clear()
            self._drop("The driver's process sent a message that is too large or damaged.")

    def _hold(self, data: bytes) -> None:
        self._held += data
        if len(self._held) > MAX_MESSAGE_BYTES:
            raise ValueError

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._drop("The driver's process ended. The daemon's log has its last words.")

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set()


class WorkerDriver:
    """Runs the class `name` of `file` in a process of its own. It gets `options` as `setup.options`."""

    def __init__(
        self,
        setup: Setup,
        file: Path,
        name: str,
        *,
        extra: str | None = None,
        options: Json | None = None,
        timeout_s: float | None = None,
    ) -> None:
        self._setup, self._file, self._name, self._extra = setup, file, name, extra
        self._options = options or {}
        self._timeout_s = timeout_s or getattr(setup.files.options, "timeout_ms", 2000) / 1000
        self._process: asyncio.SubprocessTransport | None = None
        self._pipes = _Pipes(self._deliver, self._drop)
        self._numbers = itertools.count()
        self._calls: dict[int, asyncio.Queue[Json]] = {}
        self._gone: str | None = "The worker has not started."
        self._opened = False
        self._silences = self._acting = 0

    async def open(self) -> None:
        setup = self._setup
        python = getattr(setup.connection, "interpreter", None) or sys.executable
        if Path(python).name != python:
            python = str(setup.lab / Path(python).expanduser())
        start = {
            "file": str(self._file),
            "class": self._name,
            "name": setup.name,
            "serial": setup.serial,
            "lab": str(setup.lab),
            "speed": setup.clock.speed,
            "settings": setup.settings,
            "connection": setup.connection.model_dump(mode="json", exclude={"settings"}),
            "options": self._options,
            "relations": dict(setup.relations),
            "properties": list(setup.files.capabilities.properties),
        }
        try:
            self._gone = None
            self._process, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self._pipes, python, "-B", str(_PROGRAM), stderr=None
            )
            async with asyncio.timeout(OPEN_TIMEOUT_S):
                await self._call("open", start)
        except BaseException as error:
            await self.close()
            if isinstance(error, Exception):
                why = str(error) or f"It did not open within {OPEN_TIMEOUT_S:g} s."
                raise LinkError(
                    f"The driver did not start under {python}. {why}", sent=False, lost=True
                ) from None
            raise
        self._opened = True

    async def read(self, names: Sequence[str]) -> Mapping[str, Value]:
        try:
            async with asyncio.timeout(self._timeout_s * max(1, len(names))):
                values: dict[str, Value] = await self._call("read", {"names": list(names)})
                return values
        except TimeoutError:
            self._silences += 1
            message = "The driver gave no reading in time."
            # Some libraries answer nothing while they move, and ending the process would not stop that.
            if self._silences >= MAX_SILENCES and not self._acting:
                self._drop("The driver hangs.")
            raise LinkError(message, lost=self._gone is not None) from None

    async def act(self, name: str, args: Args, ctx: Context) -> Result:
        if self._gone:
            raise offline(self._gone)
        self._acting += 1
        try:
            files = [key for key, each in args.items() if isinstance(each, Path)]
            params = {"name": name, "args": dict(args), "files": files, "left_s": ctx.remaining_s}
            done = await self._call("act", params | {"inventory": dict(ctx.inventory)}, ctx)
        finally:
            self._acting -= 1
        return Result(done["data"], done["confirmed_by"])

    async def halt(self) -> None:
        await self._call("halt", {})

    async def feed(self) -> None:
        async with asyncio.timeout(self._timeout_s):
            await self._call("feed", {})

    async def close(self) -> None:
        opened, self._opened = self._opened, False
        try:
            if opened:
                with contextlib.suppress(Exception):
                    async with asyncio.timeout(CLOSE_TIMEOUT_S):
                        await self._call("close", {})
        finally:
            self._drop("The driver was closed.")
            if self._process:
                with contextlib.closing(self._process), contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._pipes.ended.wait(), CLOSE_TIMEOUT_S)

    async def _call(self, method: str, params: Json, ctx: Context | None = None) -> Any:
        if self._gone:
            raise LinkError(self._gone, sent=False, lost=True)
        number = next(self._numbers)
        inbox = self._calls[number] = asyncio.Queue()
        try:
            self._send({"id": number, "call": method, **params})
            while "ask" in (message := await inbox.get()):
                assert ctx is not None
                await self._serve(number, message, ctx)
        except BaseException:
            self._send({"id": number, "call": "abandon"})
            raise
        finally:
            del self._calls[number]
        if "error" in message:
            raise self._error(message["error"])
        return message["result"]

    async def _serve(self, number: int, message: Json, ctx: Context) -> None:
        """What the action asks of its context. An error here ends the action on both sides."""
        if message["ask"] == "progress":
            ctx.progress(message["fraction"], message["message"])
            return
        answer: object = None
        if message["ask"] == "folder":
            answer = str(ctx.folder)
        elif message["ask"] == "bounds":
            answer = ctx.bounds(message["key"])
        elif message["ask"] == "store":
            file, preview = Path(message["file"]), message["preview"] and Path(message["preview"])
            answer = await ctx.store(message["name"], file, media_type=message["media_type"], preview=preview)
        elif message["ask"] == "until":
            await ctx.until(message["condition"], **message["timing"])
        else:
            ctx.checkpoint()
        self._send({"id": number, "call": "resume", "answer": answer})

    def _send(self, message: Json) -> None:
        if not self._gone:
            self._input.write(_encode(message).encode() + b"\n")

    @property
    def _input(self) -> asyncio.WriteTransport:
        assert self._process
        return cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))

    def _deliver(self, message: Json) -> None:
        if "report" in message:
            getattr(self._setup.report, message["report"])(*message["args"], **message["named"])
        elif inbox := self._calls.get(message["id"]):
            inbox.put_nowait(message)
        if "result" in message:
            self._silences = 0

    def _drop(self, reason: str) -> None:
        if self._gone:
            return
        self._gone = reason
        if self._process:
            self._input.close()
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
        for inbox in self._calls.values():
            inbox.put_nowait({"error": {"kind": "LinkError", "args": [reason], "named": {"lost": True}}})
        if self._opened:
            self._setup.report.lost(reason)

    def _error(self, error: Json) -> Exception:
        if error["kind"] == "missing":
            return LinkError(missing_module(error["args"][0], self._extra), lost=True)
        kinds = {each.__name__: each for each in (Refused, DeviceFault, OutcomeUnknown, LinkError)}
        made: Exception = kinds.get(error["kind"], RuntimeError)(*error["args"], **error["named"])
        return made
