"""Checking a plan."""

from typing import Annotated, Any

from pydantic import Field, WithJsonSchema

from hardware_mcp.api.arguments import Count, Flag
from hardware_mcp.api.operation import Operation, Request, Tool
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json
from hardware_mcp.plans.check import off_the_loop
from hardware_mcp.runs.local_bench import LocalLab

PlanArgument = Annotated[dict[str, Any] | str, WithJsonSchema({"type": "object"})]
"""A plan, or its JSON or YAML text."""


class CheckPlan(Request):
    """Check a whole plan; nothing moves. Gives every error with its step, the compiled steps, approvals,
    duration and consumption. describe with no device gives plan_schema."""

    plan: PlanArgument
    twins: Flag = False
    """On your simulated twins."""
    page: Count | None = Field(default=None, ge=1)


def operations(lab: LocalLab) -> list[Operation]:
    async def check_plan(caller: Caller, request: CheckPlan) -> Json:
        report = await lab.report(caller, request.plan, request.twins)
        page = request.page or (1 if caller.via == "mcp" else None)
        return await off_the_loop(lambda: report.to_json(page))

    return [Operation("check_plan", CheckPlan, check_plan, "viewer", Tool(read_only=True))]
