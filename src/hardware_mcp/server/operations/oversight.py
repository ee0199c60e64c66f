"""What only a person decides about actions. None of it is a tool."""

from typing import Literal

from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json
from hardware_mcp.server.operation import Operation, Request
from hardware_mcp.server.operations.arguments import Label, Reason


class Approvals(Request):
    """The requests that wait for a person."""


class Approve(Request):
    """Let one request go ahead. Everything is checked again before it is sent."""

    id: Label


class Deny(Approve):
    """Refuse one request."""

    reason: Reason | None = None


class Reset(Request):
    """Clear the stop and the alarms of one device or, with none, of all. Nothing is restarted."""

    device: Label | None = None


class Resolve(Request):
    """Say what became of an action whose outcome is unknown."""

    action_id: Label
    outcome: Literal["done", "not-done", "partial"]
    note: Reason | None = None


def operations(kernel: Kernel) -> list[Operation]:
    async def approvals(caller: Caller, request: Approvals) -> Json:
        kernel.approvals.expire()
        return {"approvals": [pending.shown for pending in kernel.approvals.pending.values()]}

    async def approve(caller: Caller, request: Approve) -> Json:
        await kernel.approvals.approve(caller, request.id)
        return {"approved": request.id}

    async def deny(caller: Caller, request: Deny) -> Json:
        await kernel.approvals.deny(caller, request.id, request.reason)
        return {"denied": request.id}

    async def reset(caller: Caller, request: Reset) -> Json:
        return await kernel.stopping.reset(caller, request.device)

    async def resolve(caller: Caller, request: Resolve) -> Json:
        return await kernel.unknowns.resolve(caller, request.action_id, request.outcome, request.note)

    return [
        Operation("approvals", Approvals, approvals, "viewer"),
        Operation("approve", Approve, approve, "operator"),
        Operation("deny", Deny, deny, "operator"),
        Operation("reset", Reset, reset, "operator"),
        Operation("resolve", Resolve, resolve, "operator"),
    ]
