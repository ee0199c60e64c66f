"""The daemon's end of a place's worker: one request at a time, as a line of JSON."""

import asyncio
import contextlib
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import filelock

from hardware_mcp.bridges.labgrid.console import printable
from hardware_mcp.bridges.labgrid.worker import FLASH_LOCK
from hardware_mcp.client.platform import end_group
from hardware_mcp.driver import DeviceFault, OutcomeUnknown, Refused
from hardware_mcp.model.errors import Json

_LONG = ("flash", "transition", "ssh")
_START_S, _CLOSE_S = 60.0, 3.0


def is_flashing(folder: Path) -> bool:
    try:
        with filelock.FileLock(folder / FLASH_LOCK, timeout=0):
            return False
    except filelock.Timeout:
        return True


class Worker:
    def __init__(self, process: asyncio.subprocess.Process, log: Path) -> None:
        self.forwards: dict[int, str] = {}
        """By the board's port. They end with the process."""
        self._process, self._log = process, log
        self._turn = asyncio.Lock()
        self._operation: str | None = None

    @classmethod
    async def start(cls, folder: Path, environ: Mapping[str, str], settings: Json) -> Self:
        with (log := folder / "worker.log").open("wb") as errors:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-u", "-m", "hardware_mcp.bridges.labgrid.worker"),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=errors,
                env=environ,
                start_new_session=True,
            )
        worker = cls(process, log)
        try:
            async with asyncio.timeout(_START_S):
                await worker.call("open", **settings)
        except BaseException as error:
            await worker.kill()
            if not isinstance(error, Exception):
                raise
            message = f"labgrid cannot drive {settings['place']}. {str(error) or 'It did not start in time.'}"
            raise Refused("device_offline", message, hint=f"Check its exporter, and see {log}.") from None
        return worker

    @property
    def ended(self) -> bool:
        return self._process.returncode is not None

    @property
    def long_call(self) -> bool:
        return self._operation in _LONG

    async def call(self, operation: str, /, **arguments: Any) -> Any:
        """Cancelled before its turn, it sends nothing. After that, the turn lasts until the answer."""
        assert self._process.stdin
        await self._turn.acquire()
        self._operation = operation
        self._process.stdin.write(json.dumps([operation, arguments]).encode() + b"\n")
        self._answer = asyncio.create_task(self._read())
        answer = await asyncio.shield(self._answer)
        if "result" in answer:
            return answer["result"]
        message = printable(answer["error"].encode(errors="replace"))
        if answer["kind"] == "refused":
            raise Refused("precondition_failed", message, hint="`describe` lists the place's resources.")
        if answer["kind"] == "failed":
            raise DeviceFault(message, hint="Read the console, and check the place's exporter.")
        raise OutcomeUnknown(message)

    async def settles(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds), self._turn:
                return True
        return False

    async def close(self) -> None:
        """At the end of its input it closes the console and SSH. A flash is left to finish first."""
        assert self._process.stdin
        self._process.stdin.close()
        if self._operation != "flash":
            await self.kill()

    async def kill(self) -> None:
        """With the programs that it has started."""
        assert self._process.stdin
        self._process.stdin.close()
        try:
            # In the midst of a call it ends itself, once it has cut its SSH connection.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), _CLOSE_S)
        finally:
            if not self.ended:
                end_group(self._process.pid)
            await self._process.wait()

    async def _read(self) -> Json:
        assert self._process.stdout
        try:
            line = await self._process.stdout.readline()
        finally:
            self._operation = None
            self._turn.release()
        ended = {"kind": "unknown", "error": f"labgrid's process has ended. See {self._log}."}
        return dict(json.loads(line)) if line.endswith(b"\n") else ended
