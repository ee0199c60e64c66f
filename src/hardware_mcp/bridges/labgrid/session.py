"""One lease's use of a place, in a worker process that carries out one operation at a time."""

import asyncio
import contextlib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from hardware_mcp.client.platform import end_group
from hardware_mcp.driver import LinkError, OutcomeUnknown, Refused
from hardware_mcp.driver.worker_process import Start
from hardware_mcp.driver.worker_transport import WorkerTransport

_DRIVER = Path(__file__).with_name("worker") / "driver.py"
_LONG = ("flash", "transition", "ssh")
_START_S, _CLOSE_S = 60.0, 3.0


class Session:
    def __init__(self, log: Path) -> None:
        self.forwards: dict[int, str] = {}
        """By the board's port. They end with the process."""
        self._worker, self._log = WorkerTransport(extra="labgrid"), log
        self._lock = asyncio.Lock()
        self._operation: str | None = None

    @classmethod
    async def start(
        cls, folder: Path, environ: Mapping[str, str], settings: Mapping[str, str | None]
    ) -> Self:
        """`settings` are for `Operations`."""
        session = cls(folder / "worker.log")
        worker = session._worker
        with session._log.open("wb") as log:
            await worker.start(sys.executable, "-P", "-u", stderr=log, env=environ, start_new_session=True)
        start = Start(str(_DRIVER), "PlaceDriver", {"connection": settings}, own_python=True)
        try:
            async with asyncio.timeout(_START_S):
                await session._call("open", *start)
        except BaseException as error:
            await session.kill()
            if not isinstance(error, Exception):
                raise
            message = f"labgrid cannot drive {settings['place']}. {str(error) or 'It did not start in time.'}"
            hint = f"Check its exporter, and see {session._log}."
            raise Refused("device_offline", message, hint=hint) from None
        return session

    @property
    def ended(self) -> bool:
        return self._worker.gone is not None

    @property
    def in_long_call(self) -> bool:
        return self._operation in _LONG

    async def call(self, operation: str, /, **arguments: Any) -> Any:
        """Cancelled while it waits for the lock, it sends nothing. After that, it goes on to its end."""
        await self._lock.acquire()
        self._operation = operation
        self._running = asyncio.create_task(self._call("act", operation, arguments, [], 0, {}))
        self._running.add_done_callback(self._release)
        data, _ = await asyncio.shield(self._running)
        return data["value"]

    async def settles(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds), self._lock:
                return True
        return False

    async def close(self) -> None:
        """At the end of its input it closes the console and SSH. A flash is left to finish first."""
        self._worker.close_input()
        if self._operation != "flash":
            await self.kill()

    async def kill(self) -> None:
        """With the programs that it has started."""
        worker = self._worker
        worker.close_input()
        try:
            # In the midst of a call it ends itself, once it has cut its SSH connection.
            await worker.wait(_CLOSE_S)
        finally:
            if worker.process and worker.process.get_returncode() is None:
                end_group(worker.process.get_pid())
            await worker.wait(None)

    async def _call(self, name: str, *args: Any) -> Any:
        try:
            return await self._worker.call(name, *args)
        except LinkError:
            if not self.ended:
                raise
            raise OutcomeUnknown(f"labgrid's process has ended. See {self._log}.") from None

    def _release(self, call: asyncio.Task[Any]) -> None:
        self._operation = None
        self._lock.release()
        if not call.cancelled():
            call.exception()  # Its caller may have been cancelled.
