"""An instrument that is read from its screen, and worked by clicks, keys and hands."""

import asyncio
import contextlib
from collections import abc, defaultdict
from functools import partial
from itertools import groupby
from weakref import WeakKeyDictionary

from hardware_mcp.bridges.manual.driver import ManualSteps, partial_failure
from hardware_mcp.bridges.mapping.check import compiler, fault_inputs
from hardware_mcp.bridges.screen import gestures
from hardware_mcp.bridges.screen.capture import Screen
from hardware_mcp.bridges.screen.desktops import Obstructed
from hardware_mcp.bridges.screen.options import GESTURE, LOOK, ScreenOptions, Step, Write
from hardware_mcp.bridges.screen.reading import Unreadable
from hardware_mcp.bridges.screen.sequence import POLL_S, Sequence, Unmet, keystrokes
from hardware_mcp.driver import Args, Context, LinkError, Result, Setup, Value
from hardware_mcp.driver.instrument import offline
from hardware_mcp.driver.polling import LAG_S, wait_for_signal
from hardware_mcp.driver.readings import as_reading
from hardware_mcp.model.errors import DeviceFault, OutcomeUnknown, Refused
from hardware_mcp.model.instructions import Confirmation

_HINT = "Look at the program's window, and at the pictures among the action's artifacts."
_input_locks: WeakKeyDictionary[object, dict[object, asyncio.Lock]] = WeakKeyDictionary()


class ScreenDriver:
    def __init__(self, setup: Setup) -> None:
        self._setup, self._capabilities = setup, setup.files.capabilities
        self._options: ScreenOptions = setup.files.options
        self._screen = Screen(setup)
        entered = {name: each for name, each in self._options.get.items() if not each.region}
        self._manual = ManualSteps(setup, entered)
        self._condition = compiler(self._capabilities)
        self._faults: dict[str, str] = {}
        self._fault_inputs = fault_inputs(setup.files)
        self._last: dict[str, Value] = {}

    async def open(self) -> None:
        await self._screen.open()

    async def close(self) -> None:
        await self._screen.close()

    async def read(self, names: abc.Sequence[str]) -> abc.Mapping[str, Value]:
        try:
            return await self._read(names)
        except Obstructed as why:
            self._setup.report.alarm("obstructed", str(why), fault=False)
            raise Refused("device_offline", str(why), hint="Have all of it show on the screen.") from None

    async def _read(self, names: abc.Collection[str]) -> dict[str, Value]:
        report, shown = self._setup.report, [name for name in names if self._options.get[name].region]
        values = {name: self._manual.reading(name) for name in names if name not in shown}
        for name, value in (await self._screen.read(shown) if shown else {}).items():
            report.clear("obstructed")
            if isinstance(value, Unreadable):
                report.alarm(f"unreadable_{name}", f"{name} cannot be read: {value}.", fault=False)
                values[name] = None
            else:
                report.clear(f"unreadable_{name}")
                values[name] = as_reading(self._capabilities.properties[name], value)
        self._last |= values
        self._judge_alarms(values)
        return values

    def _judge_alarms(self, values: abc.Mapping[str, Value]) -> None:
        for alarm in self._options.alarms:
            when = self._condition(alarm.when, None)
            if all(values.get(name) is not None for name in when.names):
                if when.holds(values):
                    self._setup.report.alarm(alarm.code, alarm.message, fault=alarm.fault)
                    self._faults |= {alarm.code: alarm.message} if alarm.fault else {}
                else:
                    self._setup.report.clear(alarm.code)

    async def act(self, name: str, args: Args, ctx: Context) -> Result:
        write = self._options.set.get(name) or self._options.actions.get(name)
        if write is None and name == LOOK:
            return await gestures.look(self._screen, ctx)
        write = write or gestures.as_write(args)
        args = args if name != GESTURE else {"text": args.get("type")}
        for step in write.steps:
            keystrokes(step, args)
        self._faults.clear()
        known = self._manual.forget(name, args)
        lag_s = write.timing.get("lag_s", min(LAG_S, ctx.remaining_s / 2))
        run = Sequence(self._screen, args, partial(self._holds, name, args), self._setup.clock, lag_s)
        await self._store_picture("before.png", ctx)
        try:
            confirmations, signalled = await self._run_steps(write, run, name, args, ctx)
        except Exception as error:
            await self._store_picture("after.png", ctx)
            if not run.begun and isinstance(error, Obstructed | Unmet | LinkError | Refused):
                self._manual.restore(known)
                raise self._refusal(error) from None
            if isinstance(error, Obstructed | Unmet):
                raise await self._halt_after_failure(str(error)) from None
            raise
        await self._store_picture("after.png", ctx)
        result = self._manual.finish(name, args, confirmations)
        return Result(result, "signal" if signalled else "acknowledgement")

    async def _run_steps(
        self, write: Write, run: Sequence, name: str, args: Args, ctx: Context
    ) -> tuple[list[Confirmation], bool]:
        """What people confirmed, and whether the condition that ends the write was seen to come true."""
        confirmations, changed, ended_before = [], False, None
        for by_hand, group in groupby(enumerate(write.steps, 1), lambda each: each[1].ask is not None):
            async with contextlib.nullcontext() if by_hand else self._input_lock("actions"):
                for number, step in group:
                    ctx.checkpoint()
                    ctx.progress((number - 1) / len(write.steps), f"Step {number} of {len(write.steps)}")
                    before = await run.baseline(step)
                    if write.until and number == len(write.steps) and not run.dialog:
                        ended_before = await self._holds(name, args, write.until)
                    if by_hand:
                        confirmations.append(await self._by_hand(step, number, run, name, args, ctx))
                    else:
                        await run.perform(step)
                    changed = await run.check(step, before)
        ctx.progress()
        if write.until is None:
            return confirmations, changed and write.steps[-1].until is not None
        # The last step's check may have seen the work under way.
        if ended_before and self._condition(write.until, name).evaluate(self._last | _named(args)) is False:
            ended_before = False
        return confirmations, await self._wait_for_end(write, name, args, ended_before, run.lag_s)

    async def _by_hand(
        self, step: Step, number: int, run: Sequence, name: str, args: Args, ctx: Context
    ) -> Confirmation:
        try:
            confirmation = await self._manual.do(step, name, args, ctx)
        except Refused as refusal:
            raise (partial_failure(refusal, number) if run.begun else refusal) from None
        run.begun = True
        return confirmation

    @contextlib.asynccontextmanager
    async def _input_lock(self, queue: str) -> abc.AsyncIterator[None]:
        """Devices on one desktop share its mouse and keyboard. Halts wait only for each other."""
        connection, window = self._setup.connection, self._screen.window
        locks = _input_locks.setdefault(asyncio.get_running_loop(), defaultdict(asyncio.Lock))
        async with locks[queue, connection.simulator_port or connection.display]:
            await self._screen.call(window.take_focus, uncover=queue == "halts")
            try:
                yield
            finally:
                window.expected = ()

    def _refusal(self, error: Exception) -> Refused:
        if isinstance(error, LinkError):
            self._setup.report.lost(str(error))
            return offline(str(error))
        return error if isinstance(error, Refused) else Refused("precondition_failed", str(error), hint=_HINT)

    async def _halt_after_failure(self, why: str) -> Exception:
        """What had been started must not go on unwatched."""
        faults = list(self._faults)
        try:
            async with asyncio.timeout(self._setup.files.safety.e_stop.timeout_ms / 1000):
                await self.halt()
        except (DeviceFault, LinkError, TimeoutError) as error:
            return OutcomeUnknown(f"{why} The halt was not confirmed. {error}".strip(), origin="device")
        code = "device_fault" if faults else "not_confirmed"
        return DeviceFault(f"{why} It was halted.", hint=_HINT, code=code, device_codes=faults, partial=True)

    async def halt(self) -> None:
        halt = self._options.halt
        if halt is None or not self._setup.files.safety.e_stop.remote:
            raise DeviceFault("This instrument cannot be stopped from its screen.", hint="Stop it by hand.")
        run = Sequence(self._screen, {}, partial(self._holds, None, {}), self._setup.clock)
        try:
            async with self._input_lock("halts"):
                for step in halt.steps:
                    await run.perform(step)
                    await run.check(step)
            await self._wait_for_end(halt, None, {})
        except (Obstructed, Unmet) as why:
            raise DeviceFault(str(why), hint="Stop it by hand.") from None

    async def _wait_for_end(
        self, write: Write, name: str | None, args: Args, before: bool | None = None, lag_s: float = 0
    ) -> bool:
        """The daemon sets the deadline."""
        if write.until is None:
            return False
        judge, stable_s = partial(self._holds, name, args, write.until), write.stable_ms / 1000
        return await wait_for_signal(
            self._setup.clock, judge, before=before, lag_s=lag_s, stable_s=stable_s, pause_s=POLL_S
        )

    async def _holds(self, write: str | None, args: Args, text: str) -> bool | None:
        """A write also looks out for faults, whether or not their properties are polled."""
        condition = self._condition(text, write)
        names = condition.names.union(self._fault_inputs if write else ())
        values = await self._read(sorted(names & self._options.get.keys()))
        if write and self._faults:
            raise Unmet(" ".join(self._faults.values()))
        return condition.evaluate(values | _named(args))

    async def _store_picture(self, name: str, ctx: Context) -> None:
        # A window that is gone has no picture, and a write of the safe state no record to keep one in.
        with contextlib.suppress(Obstructed, LinkError, RuntimeError):
            await ctx.store(name, await self._screen.evidence())


def _named(args: Args) -> dict[str, Value]:
    return {f"args.{name}": value for name, value in args.items()}
