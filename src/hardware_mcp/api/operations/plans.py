"""Checking a plan."""

from typing import Annotated, Any

from pydantic import Field, WithJsonSchema

from hardware_mcp.api.arguments import Count, Flag
from hardware_mcp.api.operation import READS, Request, operation
from hardware_mcp.api.service import Service
from hardware_mcp.model.access import Caller
from hardware_mcp.plans.check import off_the_loop
from hardware_mcp.plans.report import PlanCheck
from hardware_mcp.plans.worklist_files import with_stored_worklists
from hardware_mcp.runs.bench import PlanRequest

PlanArgument = Annotated[dict[str, Any] | str, WithJsonSchema({"type": "object"})]
"""A plan, or its JSON or YAML text."""


class CheckPlanRequest(Request):
    """Check a whole plan; nothing moves. Gives every error with its step, the compiled steps, approvals,
    duration and consumption. describe with no device gives plan_schema."""

    plan: PlanArgument
    twins: Flag = False
    """On your simulated twins."""
    page: Count | None = Field(default=None, ge=1)


@operation("viewer", tool=READS)
async def check_plan(service: Service, caller: Caller, request: CheckPlanRequest) -> PlanCheck:
    plan = await with_stored_worklists(service.kernel, caller, request.plan)
    report = await service.runs.report(caller, PlanRequest(plan, request.twins))
    page = request.page or (1 if caller.via == "mcp" else None)
    return await off_the_loop(lambda: report.result(page))
