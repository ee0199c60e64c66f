"""Runs and procedures: their own operations, and their share in those that also serve actions."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from hardware_mcp.api.arguments import Count, Flag, Label, Object, Reason, patience
from hardware_mcp.api.operation import Operation, Request, Tool
from hardware_mcp.api.operations import actions, operator_actions, queries
from hardware_mcp.api.operations.plans import PlanArgument
from hardware_mcp.kernel import action_files
from hardware_mcp.kernel.job import Command
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.kernel.lab_actions import LabActions
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.layout import LAB
from hardware_mcp.model.secrets import scrub
from hardware_mcp.onboarding.generating import handing_in
from hardware_mcp.runs import control, views
from hardware_mcp.runs.procedures import Procedures
from hardware_mcp.runs.run import Run
from hardware_mcp.runs.service import Runs

RUNS_PAGE = 50
_DISK_WAIT_S, _CANCEL_WAIT_S = 5.0, 20.0
Call = Callable[[Caller, Any], Awaitable[Json]]


def _fit_for_id(run_id: str) -> str:
    if scrub(run_id) != run_id or not run_id.isprintable() or run_id != run_id.strip():
        raise ValueError("it is logged, so it must be printable, with no secret and no space at its ends")
    return run_id


class StartRun(Request):
    """Check a plan (or a saved procedure with args) and run it once an operator approves. Then call wait."""

    run_id: Annotated[str, Field(min_length=1, max_length=64), AfterValidator(_fit_for_id)] | None = None
    """Unique text. Repeating it is safe."""
    plan: PlanArgument | None = None
    procedure: Label | None = None
    args: Object | None = None
    rehearse: Flag = False
    """On your twins, at once."""
    reason: Reason | None = None

    @model_validator(mode="after")
    def _plan_or_procedure(self) -> Self:
        if (self.plan is None) == (self.procedure is None) or (self.args and self.plan is not None):
            raise ValueError("give either plan, or procedure with its args")
        return self


class ControlRun(Request):
    """Control your run. replace gives a paused run a new plan for what remains, which needs approval."""

    run_id: Label
    action: Literal["pause", "resume", "cancel", "replace"]
    plan: PlanArgument | None = None
    reason: Reason | None = None

    @model_validator(mode="after")
    def _plan_to_replace(self) -> Self:
        if (self.plan is None) == (self.action == "replace"):
            raise ValueError("plan goes with replace, and replace needs it")
        return self


class ResumeRun(Request):
    """Resume a run, and say what becomes of the steps that failed."""

    run_id: Label
    failed_step: control.Choice


class ShowRun(Request):
    """A run with a page of its steps."""

    run_id: Label
    page: Count = Field(default=1, ge=1)


class ListRuns(Request):
    """The runs, newest first."""

    page: Count = Field(default=1, ge=1)


class Wait(actions.Wait):
    """Wait up to wait_s (at most 50) for one of: an action to end, a run to end or pause, events after a
    cursor, or a condition."""

    run_id: Label | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        others = self.model_dump(exclude={"run_id", "wait_s"}, exclude_defaults=True)
        if bool(others) == (self.run_id is not None):
            raise ValueError("give action_id, or run_id, or cursor, or device with until (and stable_s)")
        if others:
            actions.Wait.model_validate(others)
        return self


class Cancel(Request):
    """Halt your own action or run, or withdraw it before it is approved. Nothing latches."""

    action_id: Label | None = None
    run_id: Label | None = None

    @model_validator(mode="after")
    def _one_id(self) -> Self:
        if (self.action_id is None) == (self.run_id is None):
            raise ValueError("give action_id or run_id")
        return self


def with_runs(
    others: Iterable[Operation], kernel: Kernel, runs: Runs, procedures: Procedures
) -> list[Operation]:
    """The other operations, those that also take runs or the name `lab` extended, and the runs' own."""
    known = {each.name: each for each in others}
    own = _Runs(kernel, runs, procedures, {name: each.run for name, each in known.items()})
    extended = [
        replace(known["wait"], request=Wait, run=own.wait),
        replace(known["cancel"], request=Cancel, run=own.cancel),
        *(
            replace(known[name], run=getattr(own, name))
            for name in ("invoke", "describe", "approvals", "approve", "deny")
        ),
        Operation("start_run", StartRun, own.start, "agent", Tool(destructive=True)),
        Operation("control_run", ControlRun, own.control, "agent", Tool(destructive=True)),
        Operation("run_resume", ResumeRun, own.resume, "operator"),
        Operation("run_show", ShowRun, own.show, "viewer"),
        Operation("run_list", ListRuns, own.listed, "viewer"),
    ]
    return list((known | {each.name: each for each in extended}).values())


class _Runs:
    def __init__(self, kernel: Kernel, runs: Runs, procedures: Procedures, plain: dict[str, Call]) -> None:
        self._kernel, self._runs, self._procedures, self._plain = kernel, runs, procedures, plain
        self._lab = LabActions(kernel, procedures.actions | handing_in.actions(kernel))

    async def start(self, caller: Caller, request: StartRun) -> Json:
        plan = request.plan
        if plan is None:
            plan = await asyncio.to_thread(self._procedures.plan, request.procedure or "", request.args or {})
        run, replayed = await self._runs.start(
            caller, request.run_id, plan, rehearse=request.rehearse, reason=request.reason
        )
        return await _answer(run) | {"replayed": replayed}

    async def control(self, caller: Caller, request: ControlRun) -> Json:
        run = await self._own(caller, request.run_id, ended_too=request.action == "cancel")
        if request.action == "pause":
            control.pause(run, caller, request.reason)
        elif request.action == "resume":
            await control.resume(run, caller, None)
        elif request.plan is not None:
            await control.replace(run, caller, request.plan, request.reason)
        else:
            await control.cancel(run, caller, request.reason)
            await run.until(lambda: run.state.end, _CANCEL_WAIT_S)
        return await _answer(run)

    async def resume(self, caller: Caller, request: ResumeRun) -> Json:
        await control.resume(run := await self._own(caller, request.run_id), caller, request.failed_step)
        return await _answer(run)

    async def show(self, caller: Caller, request: ShowRun) -> Json:
        run = await self._runs.find(caller, request.run_id)
        return views.summary(run) | views.page(run, request.page)

    async def listed(self, caller: Caller, request: ListRuns) -> Json:
        found, end = self._runs.listed(caller), request.page * RUNS_PAGE
        return {
            "runs": found[end - RUNS_PAGE : end],
            "next_page": request.page + 1 if end < len(found) else None,
        }

    async def wait(self, caller: Caller, request: Wait) -> Json:
        if request.run_id is None:
            return await self._of_action("wait", caller, request)
        run = await self._runs.find(caller, request.run_id)
        await run.until(lambda: run.abandoned or is_over(run), patience(caller, request.wait_s))
        return views.summary(run)

    async def cancel(self, caller: Caller, request: Cancel) -> Json:
        if request.run_id is None:
            return await self._of_action("cancel", caller, request)
        return await self.control(caller, ControlRun(run_id=request.run_id, action="cancel"))

    async def invoke(self, caller: Caller, request: actions.Invoke) -> Json:
        if request.device.casefold() != LAB:
            return await self._plain["invoke"](caller, request)
        args, unreadable = actions.read_args(request.args)
        if unreadable:
            raise unreadable
        command = Command(
            LAB, request.action, args, request.action_id, False, request.reason, request.dry_run
        )
        return await self._lab.submit(caller, command, patience(caller, request.wait_s))

    async def describe(self, caller: Caller, request: queries.Describe) -> Json:
        told = await self._plain["describe"](caller, request)
        if "device" in told:
            parts = self._runs.part_of(caller, told["device"])
            return told | {"run": parts[0] if parts else None, "other_runs": parts[1:6]}
        return told | {
            "actions": self._lab.describe(),
            "procedures": await asyncio.to_thread(self._procedures.listed),
            "runs": self._runs.listed(caller)[:10],
        }

    async def approvals(self, caller: Caller, request: operator_actions.Approvals) -> Json:
        waiting = [views.approval(run) for run in (await self._runs.proposals()).values()]
        waiting = (await self._plain["approvals"](caller, request))["approvals"] + waiting
        waiting = [each | {"digest": operator_actions.digest_of(each)} for each in waiting]
        return {
            "approvals": [await action_files.with_names(self._kernel.artifacts, each) for each in waiting]
        }

    async def approve(self, caller: Caller, request: operator_actions.Approve) -> Json:
        run = await self._proposed(request.id)
        if run is None:
            return await self._plain["approve"](caller, request)
        if request.id in self._kernel.approvals.pending:
            message = "Both a run and an action wait under that id."
            raise Refused("action_id_conflict", message, hint="Deny it, and have them asked for again.")
        request.require_as_shown(views.approval(run))
        await control.approve(run, caller)
        await run.recorded(_DISK_WAIT_S)
        return {"approved": request.id}

    async def deny(self, caller: Caller, request: operator_actions.Deny) -> Json:
        run = await self._proposed(request.id)
        if run is None:
            return await self._plain["deny"](caller, request)
        control.deny(run, caller, request.reason)
        await run.recorded(_DISK_WAIT_S)
        return {"denied": request.id}

    async def _of_action(self, name: str, caller: Caller, request: Wait | Cancel) -> Json:
        try:
            return await self._plain[name](caller, request)
        except Refused as refusal:
            # The usual hint says that nothing was sent, while that run may be moving things.
            if refusal.code == "not_found" and self._runs.knows(request.action_id or ""):
                refusal.hint = "It is a run's id. Give it as run_id."
            raise

    async def _proposed(self, run_id: str) -> Run | None:
        return (await self._runs.proposals()).get(run_id) if self._runs.knows(run_id) else None

    async def _own(self, caller: Caller, run_id: str, *, ended_too: bool = False) -> Run:
        run = await self._runs.find(caller, run_id)
        control.require_control(caller, run.state.starter.name)
        if run.state.ending and not ended_too:
            message = f"The run {run_id!r} has ended: {run.state.ending['status']}."
            raise Refused("invalid_argument", message, hint="Start what remains as a new run.")
        return run


def is_over(run: Run) -> bool:
    """Whether there is nothing to wait for: it has ended, or needs somebody."""
    at_rest = run.state.holds and not (run.flying or run.state.proposal)
    return bool(run.state.end or at_rest) and (not run.unsaved or "storage" in run.hindrances)


async def _answer(run: Run) -> Json:
    """Once what was asked for is on the disk. If it cannot be, `recorded` says so."""
    recorded = await run.recorded(_DISK_WAIT_S)
    return views.summary(run) | {"recorded": recorded}
