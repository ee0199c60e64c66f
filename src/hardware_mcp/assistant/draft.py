"""A model drafts a plan, and the check's errors go back to it. Nothing here starts or moves anything."""

import json

from hardware_mcp.assistant.comparison import compare
from hardware_mcp.assistant.prompt import Ask, Briefing, brief
from hardware_mcp.assistant.records import DraftedPlan
from hardware_mcp.llm import Garbled, LanguageModel
from hardware_mcp.plans.report import PlanCheck, PlanProblem

_ERRORS_SENT = 5


def propose(model: LanguageModel, ask: Ask, request: str) -> DraftedPlan:
    """From a request to a plan that a person can judge."""
    briefing = brief(ask, request)
    drafted = draft(model, ask, briefing, request)
    if drafted.plan and drafted.check:
        found = compare(request, drafted.plan, drafted.check, briefing)
        drafted.differences, drafted.assumptions = found.differences, found.assumptions
        drafted.questions = found.questions + drafted.questions
    return drafted


def draft(model: LanguageModel, ask: Ask, briefing: Briefing, request: str) -> DraftedPlan:
    drafted, turns = DraftedPlan(), [*briefing.example, request]
    while drafted.attempts < model.attempts and not drafted.plan:
        drafted.attempts += 1
        try:
            reply = model.reply(briefing.instructions, turns, briefing.schema)
            written = json.dumps(reply, ensure_ascii=False, allow_nan=False)
        except (Garbled, ValueError):
            continue
        plan, question, remarks = (reply.get(key) for key in ("plan", "question", "assumptions"))
        drafted = DraftedPlan(attempts=drafted.attempts)
        drafted.model_remarks = [str(each) for each in remarks] if isinstance(remarks, list) else []
        if isinstance(question, str) and question.strip():
            drafted.status, drafted.questions = "needs_answer", [question.strip()]
        if isinstance(plan, dict):
            # The record says what the person asked for, in their words.
            heading = {"experiment_id": "ask", "objective": request[:2000]}
            plan = heading | plan | heading
            drafted.check = PlanCheck.model_validate(ask("check_plan", plan=plan))
            if drafted.check.valid:
                drafted.status, drafted.plan = "planned", plan
            turns += [written, _corrections(drafted.check.errors)]
        elif drafted.questions:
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
