"""What has happened: past actions, and the sampled series of a property."""

from typing import Literal, Self, TypeVar

from pydantic import Field, model_validator

from hardware_mcp.api.arguments import Count, Label, Moment
from hardware_mcp.api.operation import READS, Request, operation
from hardware_mcp.api.routing import Route
from hardware_mcp.api.service import Service
from hardware_mcp.journal.reader import SeriesSample
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller
from hardware_mcp.model.actions import ActionRecord
from hardware_mcp.model.errors import Refused, quoted, suggest
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.model.record import Result

T = TypeVar("T")
Status = Literal[
    "succeeded", "accepted", "failed", "cancelled", "unknown", "refused", "running", "awaiting_approval"
]


class HistoryRequest(Request):
    """Past actions, newest first; or, with device and property, that property's sampled series."""

    device: Label | None = None
    action: Label | None = None
    agent: Label | None = None
    status: Status | None = None
    run_id: Label | None = None
    property: Label | None = None
    since: Moment | None = None
    """ISO 8601, like until."""
    until: Moment | None = None
    limit: Count = Field(default=20, ge=1, le=1000)
    before: Count | None = None
    """next_before of the previous page."""

    @model_validator(mode="after")
    def _series_or_actions(self) -> Self:
        if self.property and (self.device is None or self.action or self.agent or self.status or self.run_id):
            raise ValueError("property needs device, and goes with no action, agent, status or run_id")
        return self


class ActionHistory(Result):
    actions: list[ActionRecord]
    next_before: int | None


class PropertyHistory(Result):
    device: str
    property: str
    unit: str | None
    series: list[SeriesSample]
    next_before: int | None


History = ActionHistory | PropertyHistory


@operation("viewer", Route.COMBINED, tool=READS)
async def history(service: Service, caller: Caller, request: HistoryRequest) -> History:
    if request.property:
        return await _series(service.kernel, caller, request)
    return await _actions(service.kernel, caller, request)


async def _actions(kernel: Kernel, caller: Caller, request: HistoryRequest) -> ActionHistory:
    filters = request.model_dump(include={"action", "agent", "status", "run_id", "since", "until", "before"})
    if request.device is not None:
        filters["device"] = kernel.visible(caller, request.device).name
        if request.device.casefold().endswith(TWIN_SUFFIX):
            filters |= {"device": filters["device"] + TWIN_SUFFIX, "agent": caller.name, "twins": True}
    rows = await kernel.journal.query(lambda reader: list(reader.actions(limit=request.limit + 1, **filters)))
    actions, next_before = _page(rows, request.limit)
    return ActionHistory(actions=actions, next_before=next_before)


async def _series(kernel: Kernel, caller: Caller, request: HistoryRequest) -> PropertyHistory:
    device, name = kernel.device(caller, request.device or ""), request.property or ""
    sampled = {name: spec for name, spec in device.policy.type.properties.items() if spec.poll_ms}
    if name not in sampled:
        message = f"{device.name} keeps no series of {quoted(name)}; only a property with poll_ms has one."
        raise Refused("not_found", message, hint=suggest(name, sampled))
    filters = request.model_dump(include={"since", "until", "before"})
    filters["limit"] = request.limit + 1
    rows = await kernel.journal.query(lambda reader: list(reader.series(device.name, name, **filters)))
    series, next_before = _page(rows, request.limit)
    unit = sampled[name].unit
    return PropertyHistory(
        device=device.name, property=name, unit=unit, series=series, next_before=next_before
    )


def _page(rows: list[tuple[int, T]], limit: int) -> tuple[list[T], int | None]:
    return [item for _, item in rows[:limit]], rows[limit - 1][0] if len(rows) > limit else None
