"""Instructions to a person: seeing them, and answering them. None of it is a tool."""

from hardware_mcp.api.arguments import Label, Object, Reason
from hardware_mcp.api.operation import Request, operation
from hardware_mcp.api.routing import ListedItem, MergedList
from hardware_mcp.api.service import Service
from hardware_mcp.model.access import Caller
from hardware_mcp.model.instructions import InstructionConfirmed, InstructionDeclined, InstructionList


class InstructionsRequest(Request):
    """What running actions are waiting for a person to do."""


class ConfirmInstructionRequest(Request):
    """Say that an instruction has been carried out."""

    id: Label
    readings: Object | None = None
    """Each reading that it asks for, in the declared unit or as text with a unit."""
    note: Reason | None = None


class DeclineRequest(Request):
    """Say that none of an instruction has been or will be carried out."""

    id: Label
    reason: Reason | None = None


@operation("viewer", MergedList("instructions", sort_by="asked_at"))
async def instructions(service: Service, caller: Caller, request: InstructionsRequest) -> InstructionList:
    return InstructionList(instructions=service.kernel.instructions.waiting())


@operation("operator", ListedItem("instructions"))
async def instruction_confirm(
    service: Service, caller: Caller, request: ConfirmInstructionRequest
) -> InstructionConfirmed:
    return service.kernel.instructions.confirm(caller, request.id, request.readings or {}, request.note)


@operation("operator", ListedItem("instructions"))
async def instruction_decline(
    service: Service, caller: Caller, request: DeclineRequest
) -> InstructionDeclined:
    return service.kernel.instructions.decline(caller, request.id, request.reason)
