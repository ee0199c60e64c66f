"""From a request to a plan that a person can judge."""

from dataclasses import asdict

from hardware_mcp.assistant.comparison import Comparison, compare
from hardware_mcp.assistant.draft import draft
from hardware_mcp.assistant.prompt import Ask, brief
from hardware_mcp.llm import LanguageModel
from hardware_mcp.model.errors import Json


def propose(model: LanguageModel, ask: Ask, request: str) -> Json:
    """It only reads the lab and checks plans. `plan` is None unless it passed the check."""
    briefing = brief(ask, request)
    made = draft(model, ask, briefing, request)
    plan, check = made.plan if made.valid else None, made.check
    found = compare(request, plan, check, briefing) if plan and check else Comparison()
    if made.question:
        found.questions.append(made.question)
    return {
        "status": "planned" if plan else "needs_answer" if made.question else "no_plan",
        "plan": plan,
        **asdict(found),
        "model_remarks": made.remarks,
        "attempts": made.attempts,
        "check": check,
    }
