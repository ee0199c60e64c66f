"""Executes one run: approval, leases, the check at the start, its steps side by side, and its end."""

import asyncio
import contextlib
import logging
from collections.abc import Mapping, Sequence

from hardware_mcp.kernel.supervision.supervisor import RunEnd
from hardware_mcp.model.devices import values_of
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.schema import Scalar
from hardware_mcp.plans.compiled import CompiledPlan
from hardware_mcp.runs import action_steps, cleanup, proposals, step_execution
from hardware_mcp.runs.bench import PlanRequest
from hardware_mcp.runs.entries import Began, CheckedPlan, Ended, Rechecked, Recompiled
from hardware_mcp.runs.records import DeviceLocation, StepProgress, StillOn
from hardware_mcp.runs.reservations import Reservation
from hardware_mcp.runs.run import Run
from hardware_mcp.runs.status import UNFINISHED, RunStatus, StepStatus
from hardware_mcp.runs.step_execution import Observer, Performer
from hardware_mcp.runs.summaries import ApprovedStep
from hardware_mcp.runs.wait_steps import watch

_PERFORMERS: dict[str, Performer] = {
    "set": action_steps.send,
    "invoke": action_steps.send,
    "wait": watch,
    "hold": watch,
}
_RECHECK_S = 1.0
_CHANGED = "The lab has changed since it was approved, and so have its steps."
_PUT_RIGHT = "None of them was sent. Put that right and resume, or replace the remaining steps again."
_log = logging.getLogger(__name__)


class Engine:
    def __init__(self, run: Run, performers: Mapping[str, Performer], observers: Sequence[Observer]) -> None:
        """`performers` are for the kinds of step that are no device's."""
        self._run, self._state, self._observers = run, run.state, observers
        self._performers = {**_PERFORMERS, **performers}
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._revision = 0
        self._unmet: dict[int, set[int]] = {}
        self._followers: dict[int, list[int]] = {}
        self._ready: set[int] = set()
        self._reservation = Reservation(run)

    async def execute(self) -> None:
        run, state = self._run, self._state
        upkeep = run.bench.keep_alive(), self._reservation.report_pauses()
        background = [asyncio.create_task(work) for work in upkeep]
        try:
            # A crash may have left it a device that it had for one step.
            leases = (lease for proposal in state.approved for lease in proposal.entry.plan.leases.items())
            kept = {name for name, span in leases if span == "run"}
            await run.bench.release(lambda name: not run.twins and name not in kept)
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
            tasks = [*background, *self._tasks.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _start(self, number: int) -> None:
        """Step 0 is the beginning of the run, or of a replacement."""

        def ended(_: object) -> None:
            del self._tasks[number]
            self._run.wake()

        self._tasks[number] = asyncio.create_task(self._execute_step(number))
        self._tasks[number].add_done_callback(ended)

    async def _execute_step(self, number: int) -> None:
        run = self._run
        try:
            if number:
                step = self._state.steps[number]
                await step_execution.execute(run, step, self._performers[step.kind], self._observers)
            else:
                await self._begin()
        except Exception as error:
            _log.exception("Step %d of the run %s failed in the daemon", number, run.run_id)
            why = error.message if isinstance(error, Refused) else f"It failed with {type(error).__name__}."
            run.pause("software", f"Step {number}: {why}", "See .hwmcp/daemon.log, then resume or cancel.")
            await run.until(lambda: not self._state.pauses)

    async def _begin(self) -> None:
        """The lab may have changed while the run waited for an operator and for its devices."""
        run, state, more = self._run, self._state, set[str]()
        while not state.ending:
            await run.until(lambda: not state.pauses and not state.proposal)
            proposal = state.unchecked
            if proposal is None:
                return
            plan, done = proposal.entry.plan, state.steps_with(StepStatus.SUCCEEDED)
            try:
                await self._reservation.acquire(more or set(plan.reserves or ()))
                await run.bench.require_unused(min((step.number for step in plan.steps), default=1))
                request = PlanRequest(proposal.entry.source, False, proposal.earlier, done)
                fresh = None if run.twins else await run.bench.check(run.caller, request)
            except Refused as refusal:
                if proposal is state.unchecked:
                    self._fail_check(refusal)
                await asyncio.sleep(_RECHECK_S)
                continue
            run.unblock("check")
            # What it has not reserved may have changed while it was being checked.
            if fresh and not self._reservation.items.issuperset(fresh.plan.reserves or ()):
                more = set(fresh.plan.reserves or ())
            elif proposal is state.unchecked and not (state.pauses or state.ending):
                self._begin_with(fresh)

    def _fail_check(self, refusal: Refused) -> None:
        run = self._run
        if action_steps.wait_out(run, "check", refusal.code, refusal.message):
            return
        run.unblock("check")
        if self._state.started_at:
            run.pause("changed", f"The new steps no longer pass the check. {refusal.message}", _PUT_RIGHT)
        else:
            refusal.message = f"Nothing was sent: the check at the start failed. {refusal.message}"
            run.conclude(RunStatus.FAILED, refusal)

    def _begin_with(self, fresh: CheckedPlan | None) -> None:
        run, state = self._run, self._state
        plan = fresh.plan if fresh else state.plan
        # A name may have passed to a device of another bench.
        moved = fresh and _benches(fresh.locations) != _benches(state.approved[-1].entry.locations)
        if not moved and (plan == state.plan or _approved_in(plan) == _approved_in(state.plan)):
            changed = None if plan == state.plan else plan
            run.record(Rechecked(plan=plan) if state.started_at else Began(plan=changed))
        elif state.started_at:
            run.pause("changed", _CHANGED, _PUT_RIGHT)
        elif fresh:
            run.record(proposals.entry(Recompiled, fresh, state.starter, run.kernel, reason=_CHANGED))
            proposals.offer(run, state.starter)

    def _schedule(self) -> None:
        run, state = self._run, self._state
        if self._revision != state.revision:
            self._sort()
        for number in [ready for ready in self._ready if state.status_of(ready).has_passed]:
            self._ready.remove(number)
            for follower in self._followers.pop(number, ()):
                self._unmet[follower].discard(number)
                if not self._unmet[follower]:
                    self._ready.add(follower)
        for number in sorted(self._ready - self._tasks.keys()):
            if state.status_of(number) in UNFINISHED:
                self._start(number)
        run.notice_outage()
        if not (self._ready or self._tasks or state.pauses or state.proposal):
            run.conclude(RunStatus.SUCCEEDED)

    def _sort(self) -> None:
        state = self._state
        self._revision, self._followers = state.revision, {}
        left = {number for number in state.steps if not state.status_of(number).has_passed}
        self._unmet = {number: left.intersection(state.steps[number].after) for number in left}
        for number, unmet in self._unmet.items():
            for earlier in unmet:
                self._followers.setdefault(earlier, []).append(number)
        self._ready = {number for number, unmet in self._unmet.items() if not unmet}
        for number, task in self._tasks.items():
            if number and number not in self._ready and state.status_of(number) is not StepStatus.SUCCEEDED:
                task.cancel()

    async def _finish(self) -> None:
        run, state = self._run, self._state
        for number, task in self._tasks.items():
            if number not in run.in_flight:
                task.cancel()
        await run.until(lambda: not run.in_flight)
        for task in self._tasks.values():
            task.cancel()
        await run.until(lambda: not self._tasks)
        self._sort()
        for number in sorted(self._ready):
            step, status = state.steps[number], state.status_of(number)
            if status is StepStatus.RUNNING and not step.cleanup:
                run.update(number, StepProgress(status=StepStatus.CANCELLED, finished_at=run.clock.stamp()))
            elif status is StepStatus.PENDING and (outcome := await step_execution.sent_before(run, step)):
                await step_execution.record_outcome(run, step, outcome)
        assert state.ending
        succeeded = state.ending.status is RunStatus.SUCCEEDED
        if state.started_at and not succeeded:
            await cleanup.clean_up(run)
        self._reservation.close()
        if not run.twins:
            is_campaign = state.plan.campaign_spec is not None
            await run.bench.leave(RunEnd(succeeded, state.plan.leave_on or (), is_campaign))
        still_on = await _still_on(run) if state.started_at else []
        run.blockers.clear()
        run.record(Ended(still_on=still_on))


async def _still_on(run: Run) -> list[StillOn]:
    """Whatever of the run's devices is not in its safe state, or was switched on by it and still is."""
    state, switched_on = run.state, dict[str, dict[str, Scalar]]()
    for number, step in state.steps.items():
        if step.device:
            off = switched_on.setdefault(state.device_of(number), {})
            if step.kind == "set" and step.args["value"] is True and state.progress[number].model_fields_set:
                off[step.name or ""] = False

    async def of(device: str) -> list[StillOn]:
        try:
            safe = {**switched_on[device], **run.bench.traits(device).safe_state}
        except Refused:
            return []
        values: dict[str, Scalar | None] = dict.fromkeys(safe)
        with contextlib.suppress(Refused):
            values = values_of(await run.bench.read(device, safe) if safe else {})
        unsafe = (name for name in values if values[name] != safe[name])
        return [StillOn(device=device, name=name, value=values[name], safe=safe[name]) for name in unsafe]

    return [found for per_device in await asyncio.gather(*map(of, switched_on)) for found in per_device]


def _benches(locations: Mapping[str, DeviceLocation] | None) -> dict[str, str]:
    return {name: location.bench for name, location in (locations or {}).items()}


def _approved_in(plan: CompiledPlan) -> list[object]:
    """What an operator's approval is about. Deadlines and allowances follow the readings at the start."""
    fixed = {"kind", "approvals", *ApprovedStep.model_fields} - {"number", "summary"}
    commands = [step.model_dump(include=fixed) for step in plan.steps if action_steps.sends(step)]
    pauses = [(step.until, step.is_timed and step.duration_s) for step in plan.steps]
    return [plan.policy_hash, plan.leases, plan.leave_on, plan.samples, commands, pauses]
