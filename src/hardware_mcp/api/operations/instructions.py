"""Instructions to a person: seeing them, and answering them. None of it is a tool."""

from hardware_mcp.api.arguments import Label, Object, Reason
from hardware_mcp.api.operation import Operation, Request
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json


class Instructions(Request):
    """What running actions are waiting for a person to do."""


class Confirm(Request):
    """Say that an instruction has been carried out."""

    id: Label
    readings: Object | None = None
    """Each reading that it asks for, in the declared unit or as text with a unit."""
    note: Reason | None = None


class Decline(Request):
    """Say that none of an instruction has been or will be carried out."""

    id: Label
    reason: Reason | None = None


def operations(kernel: Kernel) -> list[Operation]:
    waiting = kernel.pipeline.instructions

    async def instructions(caller: Caller, request: Instructions) -> Json:
        return {"instructions": waiting.shown()}

    async def confirm(caller: Caller, request: Confirm) -> Json:
        readings = waiting.confirm(caller, request.id, request.readings or {}, request.note)
        return {"confirmed": request.id, "readings": readings}

    async def decline(caller: Caller, request: Decline) -> Json:
        waiting.decline(caller, request.id, request.reason)
        return {"declined": request.id}

    return [
        Operation("instructions", Instructions, instructions, "viewer"),
        Operation("instruction_confirm", Confirm, confirm, "operator"),
        Operation("instruction_decline", Decline, decline, "operator"),
    ]
