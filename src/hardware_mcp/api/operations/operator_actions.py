"""What only a person decides about actions. None of it is a tool."""

import hashlib
import json
from typing import Literal

from hardware_mcp.api.arguments import Flag, Label, Labels, Reason
from hardware_mcp.api.operation import Operation, Request
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused


class Approvals(Request):
    """The requests that wait for a person."""


class Approve(Request):
    """Let one request go ahead. Everything is checked again before it is sent."""

    id: Label
    digest: Label | None = None
    """As `approvals` gave it. Another request that has since taken the id is then left waiting."""

    def require_as_shown(self, waiting: Json) -> None:
        if self.digest not in (None, digest_of(waiting)):
            raise Refused(
                "not_permitted", "The request has changed since it was shown.", hint="Read it again."
            )


class Deny(Request):
    """Refuse one request."""

    id: Label
    reason: Reason | None = None


class Reset(Request):
    """Lift stops and alarms of one device or, with none, of all. Nothing is restarted.

    Unless `latches` or `all` says otherwise, another's stop is lifted only where nothing else is latched.
    The answer gives, for each device, what was `lifted` and what is still `standing`."""

    device: Label | None = None
    latches: Labels | None = None
    """The ids of those to lift."""
    all: Flag = False
    """Lift everybody's stops too."""
    look_only: Flag = False
    """Change nothing, and give what stands."""


class Resolve(Request):
    """Say what became of an action whose outcome is unknown."""

    action_id: Label
    outcome: Literal["done", "not-done", "partial"]
    note: Reason | None = None


def digest_of(approval: Json) -> str:
    return hashlib.sha256(json.dumps(approval, sort_keys=True, default=str).encode()).hexdigest()


def operations(kernel: Kernel) -> list[Operation]:
    async def approvals(caller: Caller, request: Approvals) -> Json:
        kernel.approvals.expire()
        return {"approvals": [pending.shown for pending in kernel.approvals.pending.values()]}

    async def approve(caller: Caller, request: Approve) -> Json:
        if pending := kernel.approvals.pending.get(request.id):
            request.require_as_shown(pending.shown)
        await kernel.approvals.approve(caller, request.id)
        return {"approved": request.id}

    async def deny(caller: Caller, request: Deny) -> Json:
        await kernel.approvals.deny(caller, request.id, request.reason)
        return {"denied": request.id}

    async def reset(caller: Caller, request: Reset) -> Json:
        return await kernel.stopping.reset(
            caller, request.device, request.latches, everything=request.all, look_only=request.look_only
        )

    async def resolve(caller: Caller, request: Resolve) -> Json:
        return await kernel.unknowns.resolve(caller, request.action_id, request.outcome, request.note)

    return [
        Operation("approvals", Approvals, approvals, "viewer"),
        Operation("approve", Approve, approve, "operator"),
        Operation("deny", Deny, deny, "operator"),
        Operation("reset", Reset, reset, "operator"),
        Operation("resolve", Resolve, resolve, "operator"),
    ]
