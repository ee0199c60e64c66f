"""Approving or denying what waits for an operator: actions, runs and changes to the lab."""

from hardware_mcp.api.arguments import Label, Reason
from hardware_mcp.api.operation import Request, operation
from hardware_mcp.api.routing import Cluster, ListedItem, MergedList
from hardware_mcp.api.service import Service
from hardware_mcp.model.access import Caller
from hardware_mcp.model.approvals import ApprovalList, Approved, Denied


class ApprovalsRequest(Request):
    """The requests that wait for a person."""


class ApproveRequest(Request):
    """Let one request go ahead. Everything is checked again before it is sent."""

    id: Label
    digest: Label | None = None
    """As `approvals` gave it. Another request that has since taken the id is then left waiting."""


class DenyRequest(Request):
    """Refuse one request."""

    id: Label
    reason: Reason | None = None


@operation("viewer", MergedList("approvals"), cluster=Cluster.READS_RUNS)
async def approvals(service: Service, caller: Caller, request: ApprovalsRequest) -> ApprovalList:
    return await service.kernel.approvals.waiting()


@operation("operator", ListedItem("approvals"), cluster=Cluster.CHANGES_RUNS)
async def approve(service: Service, caller: Caller, request: ApproveRequest) -> Approved:
    return await service.kernel.approvals.approve(caller, request.id, request.digest)


@operation("operator", ListedItem("approvals"), cluster=Cluster.CHANGES_RUNS)
async def deny(service: Service, caller: Caller, request: DenyRequest) -> Denied:
    return await service.kernel.approvals.deny(caller, request.id, request.reason)
