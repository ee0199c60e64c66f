"""A driver that runs in a worker process, where it can block, hang, crash or print."""

import asyncio
import contextlib
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from hardware_mcp.driver.instrument import offline
from hardware_mcp.driver.interface import Args, Context, LinkError, Result, Setup, Value
from hardware_mcp.driver.worker_process import Message, Start
from hardware_mcp.driver.worker_transport import WorkerTransport

OPEN_TIMEOUT_S = 120.0
CLOSE_TIMEOUT_S = 2.0
MAX_SILENCES = 3


class WorkerDriver:
    """Runs the class `name` of `file` in a process of its own. It gets `options` as `setup.options`."""

    def __init__(
        self,
        setup: Setup,
        file: Path,
        name: str,
        *,
        extra: str | None = None,
        options: Mapping[str, object] | None = None,
        timeout_s: float | None = None,
    ) -> None:
        self._setup, self._file, self._name, self._options = setup, file, name, options or {}
        self._timeout_s = timeout_s or getattr(setup.files.options, "timeout_ms", 2000) / 1000
        self._worker = WorkerTransport(self._report, extra)
        self._opened = False
        self._acting = 0

    async def open(self) -> None:
        setup = self._setup
        python = getattr(setup.connection, "interpreter", None) or sys.executable
        if Path(python).name != python:
            python = str(setup.lab / Path(python).expanduser())
        members = {
            "name": setup.name,
            "serial": setup.serial,
            "settings": setup.settings,
            "connection": setup.connection.model_dump(mode="json", exclude={"settings"}),
            "options": dict(self._options),
            "relations": dict(setup.relations),
        }
        properties = list(setup.files.capabilities.properties)
        start = Start(str(self._file), self._name, members, str(setup.lab), setup.clock.speed, properties)
        try:
            await self._worker.start(python, "-B", stderr=None)
            async with asyncio.timeout(OPEN_TIMEOUT_S):
                await self._worker.call("open", *start)
        except BaseException as error:
            await self.close()
            if isinstance(error, Exception):
                why = str(error) or f"It did not open within {OPEN_TIMEOUT_S:g} s."
                raise LinkError.unreachable(f"The driver did not start under {python}. {why}") from None
            raise
        self._opened = True

    async def read(self, names: Sequence[str]) -> Mapping[str, Value]:
        try:
            async with asyncio.timeout(self._timeout_s * max(1, len(names))):
                values: dict[str, Value] = await self._worker.call("read", list(names))
                return values
        except TimeoutError:
            self._worker.timeouts += 1
            # Some libraries answer nothing while they move, and ending the process would not stop that.
            if self._worker.timeouts >= MAX_SILENCES and not self._acting:
                self._worker.kill("The driver hangs.")
            raise LinkError("The driver gave no reading in time.", lost=bool(self._worker.gone)) from None

    async def act(self, name: str, args: Args, ctx: Context) -> Result:
        if self._worker.gone:
            raise offline(self._worker.gone)
        self._acting += 1
        try:
            files = [key for key, value in args.items() if isinstance(value, Path)]
            action = (name, dict(args), files, ctx.remaining_s, dict(ctx.inventory))
            return Result(*await self._worker.call("act", *action, serve=partial(_serve, ctx)))
        finally:
            self._acting -= 1

    async def halt(self) -> None:
        await self._worker.call("halt")

    async def feed(self) -> None:
        async with asyncio.timeout(self._timeout_s):
            await self._worker.call("feed")

    async def close(self) -> None:
        opened, self._opened = self._opened, False
        try:
            if opened:
                with contextlib.suppress(Exception):
                    async with asyncio.timeout(CLOSE_TIMEOUT_S):
                        await self._worker.call("close")
        finally:
            await self._worker.close("The driver was closed.", CLOSE_TIMEOUT_S)

    def _report(self, report: Message) -> None:
        # While it opens or closes, the end of the process is no news.
        if self._opened or not self._worker.gone:
            getattr(self._setup.report, report.name)(*report.args, **report.named)


async def _serve(ctx: Context, request: Message) -> object:
    """Do what the worker's action asks of its context."""
    if request.name == "folder":
        return str(ctx.folder)
    if request.name == "store":
        name, file, media_type, preview = request.args
        return await ctx.store(name, Path(file), media_type=media_type, preview=preview and Path(preview))
    answer = getattr(ctx, request.name)(*request.args, **request.named)
    return await answer if request.name == "until" else answer
