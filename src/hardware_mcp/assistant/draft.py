"""A model drafts a plan, and the check's errors go back to it. Nothing here starts or moves anything."""

import json
from dataclasses import dataclass, field

from hardware_mcp.assistant.prompt import Ask, Briefing
from hardware_mcp.llm import Garbled, LanguageModel
from hardware_mcp.model.errors import Json
from hardware_mcp.plans.report import PlanCheck, PlanProblem

_ERRORS_SENT = 5


@dataclass
class Draft:
    attempts: int = 0
    plan: Json | None = None
    """The last that the model wrote, valid or not."""
    check: PlanCheck | None = None
    question: str = ""
    remarks: list[str] = field(default_factory=list)
    """What the model says that it assumed."""

    @property
    def valid(self) -> bool:
        return bool(self.check and self.check.valid)


def draft(model: LanguageModel, ask: Ask, briefing: Briefing, request: str) -> Draft:
    drafted, turns = Draft(), [*briefing.example, request]
    while drafted.attempts < model.attempts and not drafted.valid:
        drafted.attempts += 1
        try:
            reply = model.reply(briefing.instructions, turns, briefing.schema)
            written = json.dumps(reply, ensure_ascii=False, allow_nan=False)
        except (Garbled, ValueError):
            continue
        plan, question, remarks = (reply.get(key) for key in ("plan", "question", "assumptions"))
        drafted = Draft(drafted.attempts, question=question.strip() if isinstance(question, str) else "")
        drafted.remarks = [str(each) for each in remarks] if isinstance(remarks, list) else []
        if isinstance(plan, dict):
            # The record says what the person asked for, in their words.
            heading = {"experiment_id": "ask", "objective": request[:2000]}
            drafted.plan = heading | plan | heading
            drafted.check = PlanCheck.model_validate(ask("check_plan", plan=drafted.plan))
            turns += [written, _corrections(drafted.check.errors)]
        elif drafted.question:
            break
        else:
            turns += [written, 'Give a "plan" or a "question".']
    return drafted


def _corrections(errors: list[PlanProblem]) -> str:
    lines = [
        f"{'Step ' + str(each.step) if each.step else 'Plan'}: {each.message} {each.hint}"
        for each in errors[:_ERRORS_SENT]
    ]
    ending = "Correct the plan. If that would change what was requested, ask a question instead."
    return "\n".join(["The check refused the plan.", *lines, ending])
