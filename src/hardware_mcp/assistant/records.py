"""What drafting and asking give. It needs none of the extra `llm`."""

from typing import Literal

from hardware_mcp.model.errors import Json
from hardware_mcp.model.record import Record, Result
from hardware_mcp.plans.report import PlanCheck


class PlanComparison(Record):
    """How a plan differs from the request that it was made of."""

    differences: list[str] = []
    assumptions: list[str] = []
    """What became of vague words."""
    questions: list[str] = []


class DraftedPlan(Result, PlanComparison):
    status: Literal["planned", "needs_answer", "no_plan"] = "no_plan"
    plan: Json | None = None
    """None unless it passed the check."""
    model_remarks: list[str] = []
    """What the model says that it assumed."""
    attempts: int = 0
    check: PlanCheck | None = None


class CitedFact(Record):
    run_id: str
    text: str
    """Written by code."""


class QuestionAnswer(Record):
    status: Literal["answered", "not_known"]
    answer: str | None = None
    runs: list[str] = []
    evidence: list[CitedFact] = []
    why: str | None = None
    """It is not known."""
