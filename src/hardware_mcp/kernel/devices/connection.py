"""Keeps one device's driver open, and is the only way to its readings."""

import asyncio
import logging
import time
from collections.abc import Collection, Mapping
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

from hardware_mcp.driver.interface import Driver, LinkError, Reporter, Value
from hardware_mcp.driver.readings import MAX_TEXT, as_reading
from hardware_mcp.kernel.tasks import catch_exit, until_set
from hardware_mcp.model.clock import Clock, uptime_s
from hardware_mcp.model.devices import Reading
from hardware_mcp.model.errors import LabError, Refused
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.model.secrets import scrub

_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.25, 5.0
_OPEN_WAIT_S = 30.0
_MAINTENANCE, _UNOPENED = LEFT_CLOSED = "It is in maintenance.", "It has not been opened yet."
_log = logging.getLogger(__name__)


class Source(Protocol):
    """Where a device's drivers come from: the instrument, its simulator or a twin."""

    @property
    def clock(self) -> Clock: ...

    @property
    def derived(self) -> bool:
        """It is a twin made from the capabilities alone."""

    def session(self, report: Reporter) -> AbstractAsyncContextManager[Driver]:
        """An open driver, closed on leaving."""

    async def close(self) -> None: ...


class Listener(Protocol):
    def on_connected(self) -> None: ...

    def on_lost(self, reason: str) -> None: ...

    def on_alarm(self, code: str, message: str, fault: bool) -> None: ...

    def on_cleared(self, code: str) -> None: ...


class _Sample(NamedTuple):
    reading: Reading
    taken: float
    stamped: float
    """A paused virtual machine shows the lost time on its wall clock alone."""

    @property
    def age_s(self) -> float:
        return max(uptime_s() - self.taken, time.time() - self.stamped)


class Connection:
    def __init__(self, policy: DevicePolicy, source: Source, listener: Listener) -> None:
        self.source = source
        self.driver: Driver | None = None
        self._policy = policy
        self._listener = listener
        self._samples: dict[str, _Sample] = {}
        self._lost = asyncio.Event()
        self._retry_now = asyncio.Event()
        self._tried = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._closed_because: str | None = _MAINTENANCE if policy.card.status == "maintenance" else None
        self.problem = self._closed_because or _UNOPENED

    @property
    def started(self) -> bool:
        return self._task is not None

    def start(self) -> None:
        if self._task is None and not self._closed_because:
            self._task = asyncio.create_task(self._keep_open())

    async def ready(self) -> Driver:
        """The open driver, after one more try if there is none."""
        if self.driver is None and not self._closed_because:
            self.start()
            self._retry_now.set()
            await until_set(self._tried, _OPEN_WAIT_S + self._policy.connection.startup_ms / 1000)
        if self.driver is None:
            raise self.offline()
        return self.driver

    async def read(self, names: Collection[str], max_age_s: float = 0) -> dict[str, Reading]:
        samples = {n: s for n in names if max_age_s and (s := self._samples.get(n)) and s.age_s <= max_age_s}
        if missing := [name for name in names if name not in samples]:
            samples |= await self._read_driver(missing)
        return {name: samples[name].reading for name in names}

    def last_known(self, names: Collection[str]) -> dict[str, Reading]:
        return {name: self._samples[name].reading for name in names if name in self._samples}

    def failed(self, driver: Driver, error: BaseException) -> None:
        """Reconnect if a call on `driver` ended so because its link is gone."""
        if isinstance(error, LinkError) and error.lost and driver is self.driver:
            self.lost(str(error))

    def lost(self, reason: str) -> None:
        if self.driver is not None:
            self.driver, self.problem = None, scrub(reason)
            self._samples.clear()
            self._lost.set()
            self._listener.on_lost(self.problem)

    def keep(self, values: Mapping[str, Value]) -> dict[str, _Sample]:
        at, specs = self.source.clock.stamp(), self._policy.type.properties
        now = uptime_s(), time.time()
        samples = {
            name: _Sample(Reading(value=as_reading(specs[name], value), unit=specs[name].unit, at=at), *now)
            for name, value in values.items()
            if name in specs
        }
        self._samples |= samples
        return samples

    async def close(self) -> None:
        self.driver = None
        self.problem = self._closed_because = "It has been closed."
        self._tried.set()
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task], timeout=10)
        await self.source.close()

    async def _read_driver(self, names: list[str]) -> dict[str, _Sample]:
        driver = await self.ready()
        try:
            async with asyncio.timeout(self._policy.type.link_timeout_s * (len(names) + 3)):
                values = await catch_exit(driver.read(names))
            return self.keep({name: values.get(name) for name in names})
        except Exception as error:
            self.failed(driver, error)
            if isinstance(error, LabError):
                message = scrub(error.message)
                raise Refused(error.code, message, hint=error.hint, origin=error.origin) from None
            raise self.offline(explain(error)) from None

    def offline(self, problem: str | None = None) -> Refused:
        hint = "Check its power, cable and connection.yaml, or run `hwmcp doctor`. It reconnects itself."
        if self._closed_because == _MAINTENANCE:
            hint = "An operator sets `status: in_service` in its instance.md and runs `hwmcp apply`."
        message = f"{self._policy.name} cannot be reached. {problem or self.problem}"
        return Refused("device_offline", message, hint=hint)

    async def _keep_open(self) -> None:
        delay_s = _FIRST_RETRY_S
        while True:
            self._lost = lost = asyncio.Event()
            try:
                async with self.source.session(_Reporter(self, self._listener, lost)) as driver:
                    if not lost.is_set():
                        self.driver, delay_s = driver, _FIRST_RETRY_S
                        self._listener.on_connected()
                    self._end_try()
                    await lost.wait()
            except (Exception, SystemExit) as error:
                self.problem = explain(error)
                self._end_try()
            finally:
                lost.set()
            await until_set(self._retry_now, delay_s)
            delay_s = min(2 * delay_s, _LONGEST_RETRY_S)

    def _end_try(self) -> None:
        self._tried.set()
        self._tried = asyncio.Event()
        self._retry_now.clear()


class _Reporter:
    """Takes what one driver reports unasked, until that driver has been given up."""

    def __init__(self, connection: Connection, listener: Listener, ended: asyncio.Event) -> None:
        self._connection, self._listener, self._ended = connection, listener, ended

    def readings(self, values: Mapping[str, Value]) -> None:
        if not self._ended.is_set():
            self._connection.keep(values)

    def alarm(self, code: str, message: str, *, fault: bool = True) -> None:
        if not self._ended.is_set():
            self._listener.on_alarm(str(code), scrub(str(message)[:MAX_TEXT]), bool(fault))

    def clear(self, code: str) -> None:
        if not self._ended.is_set():
            self._listener.on_cleared(str(code))

    def lost(self, reason: str) -> None:
        if not self._ended.is_set():
            self._connection.lost(str(reason))
            self._ended.set()


def explain(error: BaseException) -> str:
    """One line for a caller. What a driver was not meant to raise also goes to the daemon's log."""
    if isinstance(error, LabError):
        return scrub(f"{error.message} {error.hint}")
    if isinstance(error, TimeoutError):
        return "It did not answer in time."
    if isinstance(error, LinkError | OSError):
        return scrub(str(error)[:MAX_TEXT])
    _log.error("A driver failed", exc_info=error)
    return scrub(f"Its driver failed with {type(error).__name__}: {error}"[:MAX_TEXT])
