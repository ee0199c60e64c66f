"""Steps that send nothing: waiting for a signal, and holding for a time."""

import asyncio
import contextlib
from dataclasses import dataclass

from hardware_mcp.kernel.devices.registry import values_of
from hardware_mcp.model.conditions import Condition
from hardware_mcp.model.errors import DeviceFault, Json, Refused, quoted
from hardware_mcp.plans.compiled import Step
from hardware_mcp.runs.run import Run

_WAIT_PERIOD_S, _HOLD_PERIOD_S, _SHORTEST_PERIOD_S = 0.1, 0.5, 0.01
# I/O does not speed up with a simulation, so a fast clock gets this much real time beyond a deadline.
_SLACK_S = 3.0


async def watch(run: Run, step: Step) -> Json:
    """In the form of an action's record. Time goes on while the run is paused, as it does for a sample."""
    progress = run.state.progress[step.number]
    if progress.get("status") != "running":
        run.update(step.number, status="running", commanded_at=run.lab.clock.stamp(), began_t=run.t)
    watcher = _Watcher(run, step, progress["began_t"], run.lab.speed(run.caller, step.device, run.twins))
    try:
        await (watcher.hold() if step.kind == "hold" else watcher.wait())
        await watcher.keep()
        error = None
    except (DeviceFault, Refused) as fault:
        error = fault.to_json()
    finally:
        run.clear(step.number)
    return {"status": "failed" if error else "succeeded", "error": error, "readings": watcher.readings or {}}


@dataclass
class _Watcher:
    run: Run
    step: Step
    began_t: float
    speed: float
    readings: Json | None = None

    async def hold(self) -> None:
        maintain = self._condition(self.step.maintain)
        while True:
            left_s = self.began_t + self.step.duration_s / self.speed - self.run.t
            seen = maintain is None or await self._look(maintain, maintain)
            if left_s <= 0 and seen:
                return
            await asyncio.sleep(min(_HOLD_PERIOD_S, left_s) if left_s > 0 else _HOLD_PERIOD_S)

    async def wait(self) -> None:
        step, run = self.step, self.run
        until, maintain = self._condition(step.until), self._condition(step.maintain)
        timeout_s = step.timeout_s or run.lab.policy.settings.runs.stall_s
        limit_s = timeout_s / self.speed + min(timeout_s, _SLACK_S) * (1 - 1 / self.speed)
        # After an outage past the deadline, the signal still gets the time that it needs to show.
        deadline, since = max(self.began_t + limit_s, run.t + 2 * step.stable_s / self.speed), None
        while True:
            late = run.t > deadline
            seen = await self._look(until, maintain)
            if not seen or (until and not until.holds(values_of(self.readings or {}))):
                since = None
            elif (run.t - (since := since or run.t)) * self.speed >= step.stable_s or not step.stable_s:
                return
            if late:
                raise DeviceFault(
                    f"{step.device} did not reach `{step.until or 'a reading'}` within {timeout_s:g} s: "
                    f"{self._account()}.",
                    code="timeout",
                )
            await asyncio.sleep(max(_WAIT_PERIOD_S / self.speed, _SHORTEST_PERIOD_S))

    async def keep(self) -> None:
        """A reading that cannot be had stays missing, which fails the condition that asks for it."""
        if names := set(self.step.keeps or ()).difference(self.readings or ()):
            with contextlib.suppress(Refused):
                more = await self.run.lab.read(self.run.caller, self.step.device or "", names)
                self.readings = (self.readings or {}) | more

    def _condition(self, text: str | None) -> Condition | None:
        return self.run.lab.condition(self.step.device or "", text) if text else None

    async def _look(self, wanted: Condition | None, maintain: Condition | None) -> bool:
        """Read what both need, or with nothing wanted all. False if the device cannot tell."""
        run, step = self.run, self.step
        names = wanted.names.union(maintain.names if maintain else ()) if wanted else None
        try:
            self.readings = await run.lab.read(run.caller, step.device or "", names)
            kept = maintain.evaluate(values_of(self.readings)) if maintain else True
            problem = f"{step.device} gives no reading for `{step.maintain}`." if kept is None else None
        except Refused as refusal:
            if refusal.code in ("not_found", "not_permitted"):
                raise
            self.readings, kept, problem = None, None, refusal.message
        if kept is False:
            raise DeviceFault(
                f"{step.device} has lost its setting: `{step.maintain}` must hold, but {self._account()}.",
                hint="It may have restarted or been stopped. New steps can set it again.",
                code="not_confirmed",
            )
        if problem:
            run.hinder(step.number, "offline", problem, holds_all=True)
        else:
            run.clear(step.number)
        return problem is None

    def _account(self) -> str:
        values = values_of(self.readings or {})
        return ", ".join(f"{name} = {quoted(value)}" for name, value in values.items()) or "no reading"
