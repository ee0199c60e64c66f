"""Calling a driver's `act`, and knowing when what it did is physically true."""

import asyncio
import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from hardware_mcp.driver.instrument import BEFORE_COMMAND
from hardware_mcp.driver.interface import Args, Awaits, Driver, LinkError, Result, Value
from hardware_mcp.driver.polling import LAG_S, LONGEST_POLL_S, poll, wait_for_signal
from hardware_mcp.driver.readings import as_result
from hardware_mcp.driver.shared import Unreadable
from hardware_mcp.kernel.action_files import ActionFiles
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.job import Job
from hardware_mcp.kernel.tasks import catch_exit
from hardware_mcp.model.actions import Progress
from hardware_mcp.model.capabilities import Property, ValueSpec
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.conditions import Condition, compile_condition
from hardware_mcp.model.devices import values_of
from hardware_mcp.model.errors import DeviceFault, OutcomeUnknown, Refused, quoted
from hardware_mcp.model.instructions import Confirmation, Wanted
from hardware_mcp.model.policy import Action
from hardware_mcp.model.secrets import scrub
from hardware_mcp.safety.poses import args_in_base
from hardware_mcp.safety.preconditions import agrees, effects

_READ_BACKS = 3


class Halted(Exception):
    """An action that cannot be interrupted has come to a checkpoint after a halt was asked for."""


def baseline_properties(device: Device, action: Action) -> set[str]:
    """What to read before the dispatch: to tell a change from what was true all along, and to see a fault."""
    conditions = [*action.conditions.values(), *filter(None, [action.proof])]
    names = {name for each in conditions for name in each.names} | {*device.policy.type.fault_inputs}
    if isinstance(driver := device.connection.driver, Awaits):
        names.update(driver.awaited_properties(action.name))
    return names & device.policy.type.properties.keys()


class DriverCall:
    """One write to a device, and the `Context` that its driver sees. A write of the safe state has no job."""

    def __init__(self, device: Device, driver: Driver, action: Action, args: Args, job: Job | None) -> None:
        self.properties_read: set[str] = set()
        """Those that were read to tell whether it was done."""
        self._device, self._driver, self._action, self._args, self._job = device, driver, action, args, job
        self._deadline = device.clock.monotonic() + action.timeout_s
        self._at_checkpoint = False
        self._seen: dict[str, Value] = {}
        """The last value of each property that it has read, from before its first command on."""
        self._signalled = False
        """A condition was seen to come true, and no command is known to have followed."""

    async def perform(self) -> Result:
        self.checkpoint()
        BEFORE_COMMAND.set(self._before_command)
        result = await self._call_driver()
        if result.data:
            data = as_result(result.data)
            files = self._job.files if self._job else None
            result = replace(result, data=await files.bounded(data) if files else data)
        return await self._confirm(result)

    async def _call_driver(self) -> Result:
        files = self._job.files if self._job else None
        try:
            # From the readings by which the pose was judged.
            readings = values_of(self._job.record.readings) if self._job else {}
            self._seen |= readings
            args: Args = args_in_base(self._device.policy, self._action, self._args, readings)
            args = {**args, **(files.arguments if files else {})}
            return await catch_exit(self._driver.act(self._action.name, args, self))
        except LinkError as error:
            self._device.connection.failed(self._driver, error)
            raise
        finally:
            if files:
                files.close()

    async def _confirm(self, result: Result) -> Result:
        """Say what shows that it was done. A property is read back here, if the instrument allows it."""
        spec = self._action.spec
        if not isinstance(spec, Property):
            signalled = self._signalled and result.confirmed_by == "acknowledgement"
            return replace(result, confirmed_by="signal") if signalled else result
        if spec.remembered or isinstance(result, Unreadable):
            # Some instruments can be asked at times, such as only while they are on.
            was_read = result.confirmed_by == "readback"
            return result if was_read else replace(result, confirmed_by="acknowledgement")
        await self._read_back(spec)
        return Result(result.data, "readback")

    @property
    def clock(self) -> Clock:
        return self._device.clock

    @property
    def remaining_s(self) -> float:
        return max(0.0, self._deadline - self.clock.monotonic())

    @property
    def inventory(self) -> Args:
        return self._job.inventory if self._job else {}

    def progress(self, fraction: float | None = None, message: str = "") -> None:
        if self._job:
            known = fraction is not None and 0 <= fraction <= 1
            text = scrub(str(message))[:200]
            self._job.progress = Progress(fraction=fraction if known else None, message=text)

    def report_steps(self, done: int, under_way: int = 0) -> None:
        if self._job and not self._job.work_ended.is_set():
            self._job.steps_under_way = range(done, done + under_way)
        elif self._job and under_way:
            raise Halted  # Its record may say already that they were not begun.

    def checkpoint(self) -> None:
        if self._job and self._job.interruption:
            raise Halted
        self._at_checkpoint, self._signalled = True, False

    def _before_command(self) -> None:
        """A checkpoint lasts until the next command, which may have had to wait for its link."""
        self._signalled = False
        if self._at_checkpoint:
            self.checkpoint()
            self._at_checkpoint = False

    async def until(self, condition: str, *, stable_s: float = 0, lag_s: float | None = None) -> None:
        compiled = _compiled(condition, self._device.policy.type.properties, self._action)
        args = {f"args.{name}": value for name, value in self._args.items()}
        names = [name for name in compiled.names if not name.startswith("args.")]

        async def holds() -> bool | None:
            return compiled.evaluate(await self._read(names) | args)

        before, lag_s = compiled.evaluate(self._seen | args), self._lag_s(names, lag_s)
        self._signalled = await wait_for_signal(
            self.clock, holds, before=before, lag_s=lag_s, stable_s=stable_s
        )

    def _lag_s(self, names: Collection[str], requested_s: float | None) -> float:
        """How long to distrust a condition over these properties that has held all along."""
        if self._job is None:
            return 0  # The rest of a safe state must not wait, and this part is read back.
        if requested_s is not None:
            return requested_s
        lag_s, duration_ms = min(LAG_S, self.remaining_s / 2), self._action.spec.duration_ms
        if not effects(self._action, self._args).keys() >= set(names):
            return lag_s
        # It reads the very state that was asked for, which only an action that does its work again leaves.
        if self._action.is_set:
            return 0
        return min(lag_s, 3 * duration_ms / 1000) if duration_ms else lag_s

    async def delegate(self, task: str) -> str | None:
        self.checkpoint()
        return await self._job.assistance.delegate(task) if self._job and self._job.assistance else None

    async def instruct(self, text: str, wanted: Mapping[str, Wanted] | None = None) -> Confirmation:
        if not (self._job and self._job.assistance):
            raise DeviceFault(f"A person must do this: {text}", hint="A stop does not wait for one.")
        self.checkpoint()
        self.progress(message=f"Waiting for a person: {text}")
        within_s = self.clock.real_limit_s(self.remaining_s)
        confirmation = await self._job.assistance.instruct(text, wanted or {}, within_s)
        self.progress()
        return confirmation

    def bounds(self, key: str) -> tuple[float, float]:
        policy = self._device.policy
        limits = [policy.hard_limits[key], *filter(None, [policy.soft_limits.get(key)])]
        return (
            max((each.min for each in limits if each.min is not None), default=-math.inf),
            min((each.max for each in limits if each.max is not None), default=math.inf),
        )

    @property
    def folder(self) -> Path:
        return self._files().folder

    async def store(
        self,
        name: str,
        content: bytes | str | Path,
        *,
        media_type: str | None = None,
        preview: bytes | Path | None = None,
    ) -> str:
        return await self._files().store(name, content, media_type, preview)

    def _files(self) -> ActionFiles:
        if self._job is None or self._job.files is None:
            raise RuntimeError("a write of the safe state cannot store an artifact")
        return self._job.files

    async def _read_back(self, spec: Property) -> None:
        name, wanted = self._action.name, self._args["value"]
        if spec.settle_ms:
            await poll(
                self.clock,
                lambda: self._read([name]),
                lambda values: agrees(spec, wanted, values[name]),
                spec.settle_ms / 1000,
            )
            return
        # Some instruments acknowledge a value a moment before they report it.
        for attempt in range(_READ_BACKS):
            if attempt:
                await asyncio.sleep(LONGEST_POLL_S * attempt)
            read = (await self._read([name]))[name]
            if agrees(spec, wanted, read):
                return
        if read is None:
            raise OutcomeUnknown(f"{name} was sent, but could not be read back.")
        raise DeviceFault(
            f"{name} was set to {quoted(wanted)}, but the instrument reports {quoted(read)}.",
            hint="It ignored or changed the value. Check its own limits, and its remote mode.",
            code="not_confirmed",
        )

    async def _read(self, names: Collection[str]) -> dict[str, Value]:
        """An instrument that has been reconnected may have restarted, so it confirms nothing."""
        self.properties_read.update(names)
        connection, values = self._device.connection, dict.fromkeys(names)
        reading = BEFORE_COMMAND.set(lambda: None)
        try:
            if connection.driver is self._driver:
                values = values_of(await connection.read(names))
        except Refused:
            pass
        finally:
            BEFORE_COMMAND.reset(reading)
        if connection.driver is not self._driver:
            raise OutcomeUnknown(
                f"The link was lost in mid-action. {connection.problem}", code="device_offline"
            )
        self._seen |= values
        return values


def _compiled(text: str, properties: Mapping[str, ValueSpec], action: Action) -> Condition:
    if text not in action.conditions:
        scope = {**properties, **{f"args.{name}": spec for name, spec in action.parameters.items()}}
        if len(action.conditions) > 100:
            action.conditions.clear()
        action.conditions[text] = compile_condition(text, scope)
    return action.conditions[text]
