"""Starting, following and controlling runs."""

import asyncio
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from hardware_mcp.api.arguments import Count, Flag, Label, Object, Reason, page_of
from hardware_mcp.api.operation import ACTS, Request, operation
from hardware_mcp.api.operations.plans import PlanArgument
from hardware_mcp.api.operations.results import veto
from hardware_mcp.api.routing import Cluster, Route
from hardware_mcp.api.service import Service
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import invalid
from hardware_mcp.model.secrets import scrub
from hardware_mcp.plans.worklist_files import with_stored_worklists
from hardware_mcp.results.records import PointVetoed
from hardware_mcp.runs import control, summaries
from hardware_mcp.runs.bench import PlanRequest
from hardware_mcp.runs.run import STORAGE, Run
from hardware_mcp.runs.summaries import RunDetails, RunList, RunSummary, StartedRun

RUNS_PAGE = 50
_DISK_WAIT_S, _CANCEL_WAIT_S = 5.0, 20.0


def _fit_for_id(run_id: str) -> str:
    if scrub(run_id) != run_id or not run_id.isprintable() or run_id != run_id.strip():
        raise ValueError("it is logged, so it must be printable, with no secret and no space at its ends")
    return run_id


class StartRunRequest(Request):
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


class ControlRunRequest(Request):
    """Control your run. replace gives a paused run a new plan for what remains, which needs approval.

    veto strikes a suggested point."""

    run_id: Label
    action: Literal["pause", "resume", "cancel", "replace", "veto"]
    plan: PlanArgument | None = None
    reason: Reason | None = None
    point: Object | None = None

    @model_validator(mode="after")
    def _what_the_action_needs(self) -> Self:
        if (self.plan is None) == (self.action == "replace"):
            raise ValueError("plan goes with replace, and replace needs it")
        if (self.point is None) == (self.action == "veto"):
            raise ValueError("point goes with veto, and veto needs it")
        return self


class ResumeRunRequest(Request):
    """Resume a run, and say what becomes of the steps that failed."""

    run_id: Label
    failed_step: control.Choice


class ShowRunRequest(Request):
    """A run with a page of its steps."""

    run_id: Label
    page: Count = Field(default=1, ge=1)


class ListRunsRequest(Request):
    """The runs, newest first."""

    page: Count = Field(default=1, ge=1)


@operation("agent", tool=ACTS, cluster=Cluster.CHANGES_RUNS)
async def start_run(service: Service, caller: Caller, request: StartRunRequest) -> StartedRun:
    plan = request.plan
    if plan is None:
        plan = await asyncio.to_thread(service.procedures.plan, request.procedure or "", request.args or {})
    wanted = PlanRequest(await with_stored_worklists(service.kernel, caller, plan), request.rehearse)
    run, replayed = await service.runs.start(caller, request.run_id, wanted, request.reason)
    return StartedRun(**dict(await _answer(run)), replayed=replayed)


@operation("agent", Route.RUN, tool=ACTS, cluster=Cluster.CHANGES_RUNS)
async def control_run(
    service: Service, caller: Caller, request: ControlRunRequest
) -> RunSummary | PointVetoed:
    if request.action == "cancel":
        return await cancel_run(service, caller, request.run_id, request.reason)
    run = await _controlled(service, caller, request.run_id, ended_too=request.action == "veto")
    if request.point is not None:
        return await veto(service, caller, run, request.point, request.reason)
    if request.plan is not None:
        plan = await with_stored_worklists(service.kernel, caller, request.plan)
        await control.replace(run, caller, PlanRequest(plan, run.twins), request.reason)
    elif request.action == "pause":
        control.pause(run, caller, request.reason)
    else:
        await control.resume(run, caller, None)
    return await _answer(run)


@operation("operator", Route.RUN, cluster=Cluster.CHANGES_RUNS)
async def run_resume(service: Service, caller: Caller, request: ResumeRunRequest) -> RunSummary:
    run = await _controlled(service, caller, request.run_id)
    await control.resume(run, caller, request.failed_step)
    return await _answer(run)


@operation("viewer", Route.RUN, cluster=Cluster.READS_RUNS)
async def run_show(service: Service, caller: Caller, request: ShowRunRequest) -> RunDetails:
    return summaries.details(await service.runs.find(caller, request.run_id), request.page)


@operation("viewer", cluster=Cluster.READS_DATABASE)
async def run_list(service: Service, caller: Caller, request: ListRunsRequest) -> RunList:
    runs, next_page = page_of(service.runs.listed(caller), request.page, RUNS_PAGE)
    return RunList(runs=runs, next_page=next_page)


async def wait_for_run(service: Service, caller: Caller, run_id: str, wait_s: float) -> RunSummary:
    run = await service.runs.find(caller, run_id)
    await run.until(lambda: run.abandoned or is_over(run), wait_s)
    return summaries.summary(run)


async def cancel_run(service: Service, caller: Caller, run_id: str, reason: str | None) -> RunSummary:
    run = await _controlled(service, caller, run_id, ended_too=True)
    await control.cancel(run, caller, reason)
    await run.until(lambda: run.state.end, _CANCEL_WAIT_S)
    return await _answer(run)


async def _controlled(service: Service, caller: Caller, run_id: str, *, ended_too: bool = False) -> Run:
    """The run, if the caller may control it."""
    run = await service.runs.find(caller, run_id)
    control.require_control(caller, run.state.starter.name)
    if run.state.ending and not ended_too:
        message = f"The run {run_id!r} has ended: {run.state.ending.status}."
        raise invalid(message, "Start what remains as a new run.")
    return run


def is_over(run: Run) -> bool:
    """Whether there is nothing to wait for: it has ended, or needs somebody."""
    at_rest = run.state.pauses and not (run.in_flight or run.recording or run.state.proposal)
    return bool(run.state.end or at_rest) and (not run.unsaved or STORAGE in run.blockers)


async def _answer(run: Run) -> RunSummary:
    """Once what was asked for is on the disk. If it cannot be, `recorded` says so."""
    recorded = await run.recorded(_DISK_WAIT_S)
    return summaries.summary(run).model_copy(update={"recorded": recorded})
