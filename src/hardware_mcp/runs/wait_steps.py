"""Steps that send nothing: waiting for a signal, and holding for a time."""

import asyncio
import contextlib
from dataclasses import dataclass, field

from hardware_mcp.model.actions import ErrorInfo
from hardware_mcp.model.conditions import Condition, compile_condition
from hardware_mcp.model.devices import Reading, values_of
from hardware_mcp.model.errors import DeviceFault, Refused, invalid, quoted
from hardware_mcp.plans.compiled import CompiledStep
from hardware_mcp.runs.records import StepProgress
from hardware_mcp.runs.run import Run
from hardware_mcp.runs.status import StepStatus

_WAIT_PERIOD_S, _HOLD_PERIOD_S, _SHORTEST_PERIOD_S = 0.1, 0.5, 0.01
# I/O does not speed up with a simulation, so a fast clock gets this much real time beyond a deadline.
_SLACK_S = 3.0


async def watch(run: Run, step: CompiledStep) -> StepProgress:
    """Time goes on while the run is paused, as it does for a sample."""
    watcher = _Watcher(run, step, run.begin_step(step.number), run.speed(step.device))
    try:
        await (watcher.hold() if step.kind == "hold" else watcher.wait())
        await watcher.read_kept()
        status, error = StepStatus.SUCCEEDED, None
    except (DeviceFault, Refused) as fault:
        status, error = StepStatus.FAILED, ErrorInfo.of(fault)
    finally:
        run.unblock(step.number)
    return StepProgress(status=status, error=error, readings=watcher.readings)


@dataclass
class _Watcher:
    run: Run
    step: CompiledStep
    began_t: float
    speed: float
    readings: dict[str, Reading] = field(default_factory=dict)

    async def hold(self) -> None:
        maintain = self._condition(self.step.maintain)
        while True:
            left_s = self.began_t + self.step.duration_s / self.speed - self.run.t
            seen = maintain is None or await self._read(maintain, maintain)
            if left_s <= 0 and seen:
                return
            await asyncio.sleep(min(_HOLD_PERIOD_S, left_s) if left_s > 0 else _HOLD_PERIOD_S)

    async def wait(self) -> None:
        step, run = self.step, self.run
        until, maintain = self._condition(step.until), self._condition(step.maintain)
        timeout_s = step.timeout_s or run.policy.settings.runs.stall_s
        limit_s = timeout_s / self.speed + min(timeout_s, _SLACK_S) * (1 - 1 / self.speed)
        # After an outage past the deadline, the signal still gets the time that it needs to show.
        deadline, since = max(self.began_t + limit_s, run.t + 2 * step.stable_s / self.speed), None
        while True:
            late = run.t > deadline
            seen = await self._read(until, maintain)
            if not seen or (until and not until.holds(values_of(self.readings))):
                since = None
            else:
                since = since or run.t
                if (run.t - since) * self.speed >= step.stable_s:
                    return
            if late:
                raise DeviceFault(
                    f"{step.device} did not reach `{step.until or 'a reading'}` within {timeout_s:g} s: "
                    f"{self._shown()}.",
                    code="timeout",
                )
            await asyncio.sleep(max(_WAIT_PERIOD_S / self.speed, _SHORTEST_PERIOD_S))

    async def read_kept(self) -> None:
        """A reading that cannot be had stays missing, which fails the condition that asks for it."""
        if names := set(self.step.keeps or ()).difference(self.readings):
            with contextlib.suppress(Refused):
                self.readings |= await self.run.bench.read(self.step.device or "", names)

    def _condition(self, text: str | None) -> Condition | None:
        if not text:
            return None
        try:
            return compile_condition(text, self.run.bench.traits(self.step.device or "").properties)
        except ValueError as error:
            raise invalid(str(error), "Replace the remaining steps.") from None

    async def _read(self, wanted: Condition | None, maintain: Condition | None) -> bool:
        """Read what both need, or with nothing wanted all. False if the device cannot tell."""
        run, step = self.run, self.step
        names = wanted.names.union(maintain.names if maintain else ()) if wanted else None
        try:
            self.readings = await run.bench.read(step.device or "", names)
            kept = maintain.evaluate(values_of(self.readings)) if maintain else True
            problem = f"{step.device} gives no reading for `{step.maintain}`." if kept is None else None
        except Refused as refusal:
            if refusal.code in ("not_found", "not_permitted"):
                raise
            self.readings, kept, problem = {}, None, refusal.message
        if kept is False:
            raise DeviceFault(
                f"{step.device} has lost its setting: `{step.maintain}` must hold, but {self._shown()}.",
                hint="It may have restarted or been stopped. New steps can set it again.",
                code="not_confirmed",
            )
        if problem:
            run.block(step.number, "offline", problem)
        else:
            run.unblock(step.number)
        return problem is None

    def _shown(self) -> str:
        values = values_of(self.readings)
        return ", ".join(f"{name} = {quoted(value)}" for name, value in values.items()) or "no reading"
