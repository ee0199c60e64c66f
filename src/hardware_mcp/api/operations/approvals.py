"""Approving or denying what waits for an operator: actions, runs and changes to the lab."""

import hashlib
import json

from hardware_mcp.api.arguments import Label, Reason
from hardware_mcp.api.operation import Request, operation
from hardware_mcp.api.routing import Cluster, ListedItem, MergedList
from hardware_mcp.api.service import Service
from hardware_mcp.kernel import action_files
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.record import Result
from hardware_mcp.runs import proposals, views
from hardware_mcp.runs.run import Run


class ApprovalsRequest(Request):
    """The requests that wait for a person."""


class ApproveRequest(Request):
    """Let one request go ahead. Everything is checked again before it is sent."""

    id: Label
    digest: Label | None = None
    """As `approvals` gave it. Another request that has since taken the id is then left waiting."""

    def require_as_shown(self, waiting: Json) -> None:
        if self.digest not in (None, digest_of(waiting)):
            raise Refused(
                "not_permitted", "The request has changed since it was shown.", hint="Read it again."
            )


class DenyRequest(Request):
    """Refuse one request."""

    id: Label
    reason: Reason | None = None


def digest_of(approval: Json) -> str:
    return hashlib.sha256(json.dumps(approval, sort_keys=True, default=str).encode()).hexdigest()


class Approved(Result):
    approved: str


class Denied(Result):
    denied: str


@operation("viewer", MergedList("approvals"), cluster=Cluster.READS_RUNS)
async def approvals(service: Service, caller: Caller, request: ApprovalsRequest) -> Json:
    kernel = service.kernel
    waiting = [views.approval(run).to_json() for run in (await service.runs.proposals()).values()]
    kernel.approvals.expire()
    waiting = [pending.shown for pending in kernel.approvals.pending.values()] + waiting
    waiting = [each | {"digest": digest_of(each)} for each in waiting]
    return {"approvals": [await action_files.with_names(kernel.artifacts, each) for each in waiting]}


@operation("operator", ListedItem("approvals"), cluster=Cluster.CHANGES_RUNS)
async def approve(service: Service, caller: Caller, request: ApproveRequest) -> Approved:
    run = await _proposed(service, request.id)
    pending = service.kernel.approvals.pending.get(request.id)
    if run is None:
        if pending:
            request.require_as_shown(pending.shown)
        await service.kernel.approvals.approve(caller, request.id)
    elif pending:
        message = "Both a run and an action wait under that id."
        raise Refused("action_id_conflict", message, hint="Deny it, and have them asked for again.")
    else:
        request.require_as_shown(views.approval(run).to_json())
        await proposals.approve(run, caller)
        await run.recorded(5)
    return Approved(approved=request.id)


@operation("operator", ListedItem("approvals"), cluster=Cluster.CHANGES_RUNS)
async def deny(service: Service, caller: Caller, request: DenyRequest) -> Denied:
    if run := await _proposed(service, request.id):
        proposals.deny(run, caller, request.reason)
        await run.recorded(5)
    else:
        await service.kernel.approvals.deny(caller, request.id, request.reason)
    return Denied(denied=request.id)


async def _proposed(service: Service, run_id: str) -> Run | None:
    return (await service.runs.proposals()).get(run_id) if service.runs.knows(run_id) else None
