"""The emergency stop, and its reset."""

from hardware_mcp.api.arguments import Flag, Label, Labels
from hardware_mcp.api.operation import ACTS, Request, operation
from hardware_mcp.api.routing import Route
from hardware_mcp.api.service import Service
from hardware_mcp.kernel.results import ResetReport, StopReport
from hardware_mcp.model.access import Caller
from hardware_mcp.model.secrets import sanitize


class StopRequest(Request):
    """Emergency stop of one device or, with none, the whole lab. It latches until an operator resets it."""

    device: Label | None = None
    reason: str | None = None


class ResetRequest(Request):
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


@operation("agent", Route.COMBINED, tool=ACTS, needs_journal=False)
async def stop(service: Service, caller: Caller, request: StopRequest) -> StopReport:
    return await service.kernel.stops.stop(caller, request.device, sanitize(request.reason, width=100))


@operation("operator", Route.COMBINED)
async def reset(service: Service, caller: Caller, request: ResetRequest) -> ResetReport:
    return await service.kernel.stops.reset(
        caller, request.device, request.latches, everything=request.all, look_only=request.look_only
    )
