"""The kinds of labware that are in force."""

from collections.abc import Iterable

from hardware_mcp.api.operation import Request, operation
from hardware_mcp.api.routing import MergedList
from hardware_mcp.api.service import Service
from hardware_mcp.model.access import Caller
from hardware_mcp.model.record import Result
from hardware_mcp.model.shipped_labware import KindSummary, summaries


class LabwareKindsRequest(Request):
    """The kinds of labware that can be entered into the inventory."""


class KindList(Result):
    kinds: list[KindSummary]


@operation("viewer", MergedList("kinds"), needs_journal=False)
async def labware_kinds(service: Service, caller: Caller, request: LabwareKindsRequest) -> KindList:
    return KindList(kinds=summaries(service.policy.settings.labware))


def in_brief(kinds: Iterable[KindSummary]) -> dict[str, str]:
    """For `describe`, which an agent reads whole."""
    return {k.name: f"{k.form}, {k.rows} x {k.columns} of {k.capacity_ul:.10g} uL" for k in kinds}
