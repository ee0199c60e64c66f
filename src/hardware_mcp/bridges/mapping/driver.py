"""What every such bridge does: one write, then a wait for the end; a halt, then a wait for rest."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from hardware_mcp.bridges.mapping.check import compiler
from hardware_mcp.bridges.mapping.options import Ends, Mapped
from hardware_mcp.driver import Args, Context, DeviceFault, LinkError, Refused, Result, Setup, Value
from hardware_mcp.driver.instrument import offline
from hardware_mcp.driver.polling import poll
from hardware_mcp.driver.readings import as_reading
from hardware_mcp.model.conditions import Condition
from hardware_mcp.model.errors import quoted


def require_serial(found: object, setup: Setup) -> None:
    if str(found) != setup.serial:
        raise LinkError.unreachable(f"It gives the serial number {quoted(found)}, not {setup.serial}.")


class MappedDriver(ABC):
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.capabilities = setup.files.capabilities
        self._mapped: Mapped = setup.files.options
        self._unfinished: dict[str, Args] = {}
        self.condition = compiler(self.capabilities)

    @abstractmethod
    async def read(self, names: Sequence[str]) -> Mapping[str, Value]: ...

    @abstractmethod
    async def write(self, name: str, args: Args, ctx: Context) -> Result:
        """Send a set or an action, once. A `LinkError` with `sent` false says that none of it was sent."""

    @abstractmethod
    async def write_halt(self, halt: Any) -> None:
        """Send the halt, ahead of whatever waits."""

    async def act(self, name: str, args: Args, ctx: Context) -> Result:
        earlier = name in self._unfinished
        self._unfinished[name] = args
        try:
            result = await self.write(name, args, ctx)
        except (LinkError, Refused, DeviceFault) as error:
            if isinstance(error, LinkError) and error.sent:
                raise
            if not earlier:
                self._unfinished.pop(name, None)
            if isinstance(error, LinkError):
                raise offline(str(error)) from None
            raise
        if (ends := self._ends(name)).until:
            await ctx.until(ends.until, **ends.timing)
            # The daemon makes it `signal` if it saw the condition come true.
            result = replace(result, confirmed_by="acknowledgement")
        self._forget(name)
        return result

    def awaited_properties(self, write: str) -> Collection[str]:
        until = self._ends(write).until
        return self.condition(until, write).names & self._mapped.get.keys() if until else ()

    async def halt(self) -> None:
        halt = self._mapped.halt
        if halt is None:
            raise DeviceFault("This instrument cannot be stopped over its link.", hint="Stop it by hand.")
        unfinished = dict(self._unfinished)
        await self.write_halt(halt)
        if halt.until:
            await self._wait_for(self.condition(halt.until, None), {}, halt.stable_ms / 1000)
        for name, args in unfinished.items():
            if not halt.until and (busy := self._busy_signal(name)):
                await self._wait_for(busy, args)
            self._unfinished.pop(name, None)

    def _ends(self, name: str) -> Ends:
        return self._mapped.set.get(name) or self._mapped.actions[name]

    def _forget(self, finished: str) -> None:
        """Once an action has run to its end, none that it could not run beside is still open."""
        alone = {name for name, spec in self.capabilities.actions.items() if not spec.concurrent}
        for name in alone if finished in alone else [finished]:
            self._unfinished.pop(name, None)

    def _busy_signal(self, name: str) -> Condition | None:
        """An `until` that reads what the action brings about will never hold after a halt."""
        until = self._ends(name).until
        if until is None:
            return None
        condition = self.condition(until, name)
        action = self.capabilities.actions.get(name)
        return None if condition.names & set(action.effects if action else [name]) else condition

    async def _wait_for(self, condition: Condition, args: Args, stable_s: float = 0) -> None:
        """The daemon sets the deadline."""
        known = {f"args.{name}": value for name, value in args.items()}
        properties = self.capabilities.properties
        names = sorted(condition.names & self._mapped.get.keys())

        async def read() -> dict[str, Value]:
            values = await self.read(names)
            return known | {name: as_reading(properties[name], values.get(name)) for name in names}

        await poll(self.setup.clock, read, condition.holds, stable_s)
