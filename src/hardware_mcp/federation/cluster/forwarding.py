"""Any gateway takes any request. One about a run that is under way is forwarded to the leader."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

from hardware_mcp.api.arguments import wait_limit
from hardware_mcp.api.messages import refusal_of
from hardware_mcp.api.operation import Operation, Request, RequestT, ResultT, declared_operations, operation
from hardware_mcp.api.operations.actions import CancelRequest, WaitRequest, wait
from hardware_mcp.api.operations.approvals import ApprovalsRequest, ApproveRequest, DenyRequest
from hardware_mcp.api.operations.inbox import InboxPage, InboxRequest, urgency
from hardware_mcp.api.operations.runs import ControlRunRequest, StartRunRequest, is_over
from hardware_mcp.api.operations.tokens import TokenChange, token_revoke
from hardware_mcp.api.routing import Cluster as Needs
from hardware_mcp.api.service import Service
from hardware_mcp.federation.cluster.cluster import SYNC_S, Cluster
from hardware_mcp.federation.cluster.workflows import ForwardedRequest, ForwardedResponse
from hardware_mcp.federation.gateway.link import Call, parse_result
from hardware_mcp.federation.routes.queries import DeviceRuns, DeviceRunsRequest, device_runs
from hardware_mcp.journal.artifacts import ID
from hardware_mcp.model.access import Caller
from hardware_mcp.model.approvals import ApprovalList
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.record import Result
from hardware_mcp.model.secrets import scrub
from hardware_mcp.plans.worklist_files import with_stored_worklists
from hardware_mcp.runs.bench import PlanRequest
from hardware_mcp.runs.status import RunStatus
from hardware_mcp.runs.summaries import RunSummary

_WAIT_S, _TAKE_OVER_S, _STALE_S, _OPTIONAL_S = 20.0, 30.0, 30.0, 5.0
_LOOK_FIRST = "Look at the run before you ask again. A stop still works."
AnyCall = Call[Any, Any]


class _Retry(Exception):
    """Nothing was done, and another gateway may be the leader by now."""


class RunWaited(Result):
    run: RunSummary
    is_over: bool


@operation("viewer", cluster=Needs.READS_RUNS)
async def wait_for_run(service: Service, caller: Caller, request: WaitRequest) -> RunWaited:
    """One stretch of a wait. It is offered to no caller."""
    run = cast(RunSummary, await wait.handler(service, caller, request))
    return RunWaited(run=run, is_over=is_over(await service.runs.find(caller, run.run_id)))


class Forwarder:
    def __init__(self, service: Callable[[], Service], cluster: Cluster) -> None:
        self._service, self._cluster = service, cluster
        self._operations = declared_operations() | {each.name: each for each in (device_runs, wait_for_run)}

    async def handle(self, call: Call[RequestT, ResultT]) -> ResultT:
        """Answer for the gateways as one, as the operation's `cluster` says."""
        match call.operation.cluster:
            case Needs.READS_RUNS | Needs.CHANGES_RUNS:
                return cast(ResultT, await self._about_runs(call))
            case Needs.CHANGES_TOKENS:
                return cast(ResultT, await self._change_tokens(call))
            case Needs.READS_DATABASE:
                await self._cluster.try_sync()
        return await self._answer(call)

    async def respond(self, term: int, forwarded: ForwardedRequest) -> ForwardedResponse:
        """To another gateway, which takes this one for the leader of that term."""
        try:
            if term != self._cluster.term:
                raise _Retry
            await self._cluster.sync()
            if self._cluster.lease.now > forwarded.expires:
                raise _Retry
            caller = self._service().kernel.pipeline.revalidate(forwarded.caller)
            operation = self._operations[forwarded.operation]
            request = operation.request.model_validate(forwarded.params)
            result = await self._as_leader(Call(operation, caller, request))
            return ForwardedResponse(result=scrub(result.to_json()))
        except Refused as refusal:
            return ForwardedResponse(refusal=scrub(refusal.answer()))
        except _Retry:
            return ForwardedResponse()

    async def _change_tokens(self, call: AnyCall) -> TokenChange:
        """Taking a right away does not wait for the database. `shared` says if the others have been told."""
        await (self._cluster.try_sync() if call.operation is token_revoke else self._cluster.sync())
        result: TokenChange = await self._answer(call)
        result.shared = await self._cluster.try_sync()
        if result.shared:
            await asyncio.sleep(3 * SYNC_S)
        return result

    async def _about_runs(self, call: AnyCall) -> object:
        caller, request = call.caller, call.request
        match request:
            case ApprovalsRequest():
                return await self._approvals(call)
            case InboxRequest():
                return await self._inbox(call)
            case DeviceRunsRequest() if self._leader_has_runs():
                return await self._try_forward(call) or DeviceRuns(runs=[])
            case WaitRequest(run_id=str(run_id)):
                return await self._wait(caller, run_id, wait_limit(caller, request.wait_s))
            case StartRunRequest() | ControlRunRequest():
                return await self._forward(replace(call, request=await self._with_plan(caller, request)))
            case ApproveRequest() | DenyRequest():
                await self._cluster.try_sync()
                is_of_run = self._status(request.id) == RunStatus.AWAITING_APPROVAL
            case _:
                is_of_run = getattr(request, "run_id", None) is not None
        return await (self._forward(call) if is_of_run else self._answer(call))

    async def _answer(self, call: Call[RequestT, ResultT]) -> ResultT:
        return await call.operation.handler(self._service(), call.caller, call.request)

    async def _with_plan(self, caller: Caller, request: StartRunRequest | ControlRunRequest) -> Request:
        """A procedure, and a file that a plan names, may be on this gateway alone."""
        if isinstance(request, StartRunRequest) and request.procedure:
            procedures = self._service().procedures
            plan = await asyncio.to_thread(procedures.plan, request.procedure, request.args or {})
            request = request.model_copy(update={"plan": plan, "procedure": None, "args": None})
        if request.plan:
            stored = await with_stored_worklists(self._service().kernel, caller, request.plan)
            request = request.model_copy(update={"plan": stored})
        if request.plan and not self._cluster.term and ID.search(str(request.plan)):
            twins = isinstance(request, StartRunRequest) and request.rehearse
            await self._service().runs.report(caller, PlanRequest(request.plan, twins))
        return request

    async def _wait(self, caller: Caller, run_id: str, wait_s: float) -> RunSummary:
        deadline = time.monotonic() + wait_s
        while True:
            request = WaitRequest(run_id=run_id, wait_s=min(max(deadline - time.monotonic(), 0), _WAIT_S))
            waited = await self._forward(Call(wait_for_run, caller, request))
            if waited.is_over or time.monotonic() >= deadline:
                return waited.run

    async def _approvals(self, call: Call[ApprovalsRequest, ApprovalList]) -> ApprovalList:
        await self._cluster.try_sync()
        own, statuses = await self._answer(call), map(self._status, self._cluster.briefs)
        is_waiting = not self._cluster.term and RunStatus.AWAITING_APPROVAL in statuses
        if is_waiting and (leaders := await self._try_forward(call)):
            own.approvals += [approval for approval in leaders.approvals if approval.action_id is None]
        return own

    async def _inbox(self, call: Call[InboxRequest, InboxPage]) -> InboxPage:
        own = await self._answer(call)
        if self._leader_has_runs() and (leaders := await self._try_forward(call)):
            of_runs = [item for item in leaders.items if getattr(item.approval or item, "run_id", None)]
            own.items, own.total = sorted(own.items + of_runs, key=urgency), own.total + len(of_runs)
        return own

    def _status(self, run_id: str) -> RunStatus | None:
        brief = self._cluster.briefs.get(run_id)
        return brief.status if brief else None

    def _leader_has_runs(self) -> bool:
        """Unfinished ones, and it is another gateway."""
        briefs = self._cluster.briefs.values()
        return not self._cluster.term and not all(brief.status.has_ended for brief in briefs)

    async def _try_forward(self, call: Call[RequestT, ResultT]) -> ResultT | None:
        """For a part of a result that is given without it if need be."""
        with contextlib.suppress(Refused, TimeoutError):
            async with asyncio.timeout(_OPTIONAL_S):
                return await self._forward(call)
        return None

    async def _forward(self, call: Call[RequestT, ResultT]) -> ResultT:
        cluster, only_reads = self._cluster, call.operation.cluster is Needs.READS_RUNS
        deadline = time.monotonic() + cluster.lease_s + _TAKE_OVER_S
        while time.monotonic() < deadline:
            await (cluster.try_sync() if only_reads and cluster.is_leader else cluster.sync())
            status = self._status(getattr(call.request, "run_id", None) or "")
            if only_reads and status and status.has_ended and not cluster.term:
                return await self._answer(call)
            with contextlib.suppress(_Retry):
                if cluster.lease.ready and cluster.lease.left_s > 0:
                    return await (self._as_leader(call) if cluster.lease.ours else self._at_leader(call))
            await asyncio.sleep(SYNC_S / 5)
        hint = "See each one's .hwmcp/daemon.log."
        raise Refused("unavailable", "No gateway conducts the runs now.", hint=hint)

    async def _as_leader(self, call: Call[RequestT, ResultT]) -> ResultT:
        cluster, term = self._cluster, self._cluster.term
        if not cluster.is_leader:
            raise _Retry
        result = await self._answer(call)
        await cluster.try_sync()
        if not (cluster.is_leader and cluster.term == term):
            raise _interrupted(call)
        return result

    async def _at_leader(self, call: Call[RequestT, ResultT]) -> ResultT:
        cluster, term, pause_s = self._cluster, self._cluster.lease.term, 0.03
        expires = cluster.lease.now + _STALE_S
        caller, name = call.caller, call.operation.name
        forwarded = ForwardedRequest(caller=caller, operation=name, params=call.params, expires=expires)
        id_ = await cluster.client.enqueue(term, forwarded)
        try:
            while True:
                pause_s = min(1.2 * pause_s, SYNC_S)
                await asyncio.sleep(pause_s)
                term_is_over = cluster.lease.term != term
                try:
                    status, response = await cluster.client.poll(id_)
                except Refused as refusal:
                    if call.operation.cluster is Needs.CHANGES_RUNS:
                        refusal.hint = f"It may have been done. {_LOOK_FIRST}"
                    raise
                if response:
                    return _result_of(call.operation, response)
                if status == "ENQUEUED" and (term_is_over or cluster.lease.now > expires):
                    raise _Retry
                overdue = cluster.lease.now > expires + _WAIT_S + _TAKE_OVER_S
                if term_is_over or overdue or status not in ("ENQUEUED", "PENDING"):
                    raise _interrupted(call)
        finally:
            cluster.tasks.start(cluster.client.forget(id_))


def _result_of(operation: Operation[RequestT, ResultT], response: ForwardedResponse) -> ResultT:
    if response.refusal:
        refusal = refusal_of(response.refusal["error"])
        refusal.record = response.refusal
        raise refusal
    if response.result is None:
        raise _Retry
    return parse_result(operation.result, response.result)


def _interrupted(call: AnyCall) -> Exception:
    """What can be asked twice is asked again."""
    match call.request:
        case CancelRequest() | ControlRunRequest(action="pause" | "cancel" | "veto"):
            return _Retry()
        case StartRunRequest(run_id=str()):
            return _Retry()
    if call.operation.cluster is Needs.READS_RUNS:
        return _Retry()
    message = "Another gateway took the runs over meanwhile, so this may or may not have been done."
    return Refused("unavailable", message, hint=_LOOK_FIRST)
