"""Sees one run through: approval, leases, the check at the start, its steps side by side, and its end."""

import asyncio
import logging
from collections.abc import Sequence

from hardware_mcp.kernel.supervision.supervisor import RunEnd
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.plans.compiled import CompiledPlan
from hardware_mcp.runs import action_steps, cleanup, control, step_execution
from hardware_mcp.runs.bench import Checked
from hardware_mcp.runs.reservations import Reservation
from hardware_mcp.runs.run import Run
from hardware_mcp.runs.state import PASSED

_RECHECK_S = 1.0
_CHANGED = "The lab has changed since it was approved, and so have its steps."
_PUT_RIGHT = "None of them was sent. Put that right and resume, or replace the remaining steps again."
_log = logging.getLogger(__name__)


class Conductor:
    def __init__(self, run: Run, observers: Sequence[step_execution.Observer]) -> None:
        self._run, self._state, self._observers = run, run.state, observers
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._revision = 0
        self._unmet: dict[int, set[int]] = {}
        self._followers: dict[int, list[int]] = {}
        self._ready: set[int] = set()
        self._reservation = Reservation(run)

    async def conduct(self) -> None:
        run, state = self._run, self._state
        following = [asyncio.create_task(each) for each in (run.lab.follow(), self._reservation.keep())]
        try:
            # A crash may have left it a device that it had for one step.
            kept = {name for part in state.parts for name, span in part.plan.leases.items() if span == "run"}
            await run.lab.release(run.caller, lambda name: not run.twins and name not in kept)
            while not state.ending:
                if state.unchecked:
                    self._sort()
                    if 0 not in self._tasks:
                        self._start(0)
                elif state.started_at:
                    self._schedule()
                if not state.ending:
                    await run.changed()
            await self._finish()
        finally:
            for task in (tasks := [*following, *self._tasks.values()]):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _start(self, number: int) -> None:
        """Step 0 is the beginning of the run, or of a replacement."""
        run = self._run

        async def guarded() -> None:
            try:
                await (
                    step_execution.carry_out(run, self._state.steps[number], self._observers)
                    if number
                    else self._begin()
                )
            except Exception as error:
                _log.exception("Step %d of the run %s failed in the daemon", number, run.run_id)
                message = (
                    error.message if isinstance(error, Refused) else f"It failed with {type(error).__name__}."
                )
                run.pause(
                    "software", f"Step {number}: {message}", "See .hwmcp/daemon.log, then resume or cancel."
                )
                await run.until(lambda: not self._state.holds)

        def ended(_: object) -> None:
            del self._tasks[number]
            run.wake()

        self._tasks[number] = task = asyncio.create_task(guarded())
        task.add_done_callback(ended)

    async def _begin(self) -> None:
        """The lab may have changed while the run waited for an operator and for its devices."""
        run, state, more = self._run, self._state, set[str]()
        while not state.ending:
            await run.until(lambda: not state.holds and not state.proposal)
            if (part := state.unchecked) is None:
                return
            done = [number for number in state.steps if state.status_of(number) == "succeeded"]
            try:
                await self._reservation.take(more or set(part.plan.reserves or ()))
                await run.lab.require_unused(run.run_id, min((s.number for s in part.plan.steps), default=1))
                fresh = (
                    None
                    if run.twins
                    else await run.lab.check(run.caller, part.source, False, part.earlier, done)
                )
            except Refused as refusal:
                if part is state.unchecked:
                    self._fail_check(refusal)
                await asyncio.sleep(_RECHECK_S)
                continue
            run.clear("check")
            # What it has not reserved may have changed while it was being checked.
            if fresh and not self._reservation.items.issuperset(fresh.plan.reserves or ()):
                more = set(fresh.plan.reserves or ())
            elif part is state.unchecked and not (state.holds or state.ending):
                self._begin_with(fresh)

    def _fail_check(self, refusal: Refused) -> None:
        run = self._run
        if action_steps.in_the_way(run, "check", refusal.code, refusal.message):
            return
        run.clear("check")
        if self._state.started_at:
            run.pause("changed", f"The new steps no longer pass the check. {refusal.message}", _PUT_RIGHT)
        else:
            refusal.message = f"Nothing was sent: the check at the start failed. {refusal.message}"
            run.conclude("failed", refusal)

    def _begin_with(self, fresh: Checked | None) -> None:
        run, state = self._run, self._state
        # A name may have passed to a device of another bench.
        moved = bool(fresh and _places(fresh.homes) != _places(state.parts[-1].entry.get("homes", {})))
        if state.started_at:
            plan = fresh.plan if fresh else state.plan
            if not moved and _approved_in(plan) == _approved_in(state.plan):
                run.record("rechecked", plan=plan.to_json())
            else:
                run.pause("changed", _CHANGED, _PUT_RIGHT)
        elif fresh is None or (fresh.plan == state.plan and not moved):
            run.record("began")
        elif not moved and _approved_in(fresh.plan) == _approved_in(state.plan):
            run.record("began", plan=fresh.plan.to_json())
        else:
            run.record(
                "recompiled", **control.proposal(run.lab, state.starter, state.source, fresh, _CHANGED)
            )
            control.offer(run, state.starter)

    def _schedule(self) -> None:
        run, state = self._run, self._state
        if self._revision != state.revision:
            self._sort()
        for number in [each for each in self._ready if state.status_of(each) in PASSED]:
            self._ready.remove(number)
            for follower in self._followers.pop(number, ()):
                self._unmet[follower].discard(number)
                if not self._unmet[follower]:
                    self._ready.add(follower)
        for number in sorted(self._ready - self._tasks.keys()):
            if state.status_of(number) in ("pending", "running"):
                self._start(number)
        run.notice_outage()
        if not (self._ready or self._tasks or state.holds or state.proposal):
            run.conclude("succeeded")

    def _sort(self) -> None:
        state = self._state
        self._revision, self._followers = state.revision, {}
        left = {number for number in state.steps if state.status_of(number) not in PASSED}
        self._unmet = {number: left.intersection(state.steps[number].after) for number in left}
        for number, unmet in self._unmet.items():
            for earlier in unmet:
                self._followers.setdefault(earlier, []).append(number)
        self._ready = {number for number, unmet in self._unmet.items() if not unmet}
        for number, task in self._tasks.items():
            if number and number not in self._ready and state.status_of(number) != "succeeded":
                task.cancel()

    async def _finish(self) -> None:
        run, state = self._run, self._state
        for number, task in self._tasks.items():
            if number not in run.flying:
                task.cancel()
        await run.until(lambda: not run.flying)
        for task in self._tasks.values():
            task.cancel()
        await run.until(lambda: not self._tasks)
        self._sort()
        for step in (state.steps[number] for number in sorted(self._ready)):
            if state.status_of(step.number) == "running" and not step.cleanup:
                run.update(step.number, status="cancelled", finished_at=run.lab.clock.stamp())
            elif state.status_of(step.number) == "pending" and (
                record := await step_execution.sent_before(run, step)
            ):
                await step_execution.enter(run, step, record)
        assert state.ending
        succeeded = state.ending["status"] == "succeeded"
        if state.started_at and not succeeded:
            await cleanup.clean_up(run)
        self._reservation.close()
        if not run.twins:
            end = RunEnd(succeeded, state.plan.leave_on or (), campaign=state.plan.campaign is not None)
            await run.lab.leave(run.caller, run.run_id, end)
        still_on = await run.lab.still_on(run.caller, self._switched_on()) if state.started_at else []
        run.hindrances.clear()
        run.record("ended", still_on=still_on)

    def _switched_on(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for step in self._state.steps.values():
            if step.device:
                names = found.setdefault(action_steps.device_of(self._run, step), set())
                if step.kind == "set" and step.args["value"] is True and self._state.progress[step.number]:
                    names.add(step.name or "")
        return found


def _places(homes: Json) -> Json:
    return {name: home["bench"] for name, home in homes.items()}


def _approved_in(plan: CompiledPlan) -> list[object]:
    """What an operator's approval is about. Waits and allowances follow the readings at the start."""
    fixed = {
        "kind",
        "device",
        "name",
        "args",
        "approvals",
        "retry_on",
        "alternatives",
        "on_failure",
        "cleanup",
    }
    commands = [step.model_dump(include=fixed) for step in plan.steps if step_execution.sends(step)]
    return [plan.policy_hash, plan.leases, plan.leave_on, plan.vials, commands]
