"""From a request to a plan that a person can judge."""

from typing import Literal

from hardware_mcp.assistant.comparison import compare
from hardware_mcp.assistant.draft import draft
from hardware_mcp.assistant.prompt import Ask, brief
from hardware_mcp.assistant.records import DraftedPlan, PlanComparison
from hardware_mcp.llm import LanguageModel


def propose(model: LanguageModel, ask: Ask, request: str) -> DraftedPlan:
    """It only reads the lab and checks plans."""
    briefing = brief(ask, request)
    drafted = draft(model, ask, briefing, request)
    plan, check = drafted.plan if drafted.valid else None, drafted.check
    found = compare(request, plan, check, briefing) if plan and check else PlanComparison()
    if drafted.question:
        found.questions.append(drafted.question)
    status: Literal["planned", "needs_answer", "no_plan"] = "needs_answer" if drafted.question else "no_plan"
    return DraftedPlan(
        status="planned" if plan else status,
        plan=plan,
        **dict(found),
        model_remarks=drafted.remarks,
        attempts=drafted.attempts,
        check=check,
    )
