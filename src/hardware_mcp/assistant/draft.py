"""A model drafts a plan, and the check's errors go back to it. Nothing here starts or moves anything."""

import json
from dataclasses import dataclass, field

from hardware_mcp.assistant.prompt import Ask, Briefing
from hardware_mcp.llm import Garbled, LanguageModel
from hardware_mcp.model.errors import Json

_ERRORS_SENT = 5


@dataclass
class Draft:
    attempts: int = 0
    plan: Json | None = None
    """The last that the model wrote, valid or not."""
    check: Json | None = None
    question: str = ""
    remarks: list[str] = field(default_factory=list)
    """What the model says that it assumed."""

    @property
    def valid(self) -> bool:
        return bool(self.check and self.check["valid"])


def draft(model: LanguageModel, ask: Ask, briefing: Briefing, request: str) -> Draft:
    made, turns = Draft(), [*briefing.example, request]
    while made.attempts < model.attempts and not made.valid:
        made.attempts += 1
        try:
            reply = model.reply(briefing.instructions, turns, briefing.schema)
            written = json.dumps(reply, ensure_ascii=False, allow_nan=False)
        except (Garbled, ValueError):
            continue
        plan, question, remarks = (reply.get(key) for key in ("plan", "question", "assumptions"))
        made = Draft(made.attempts, question=question.strip() if isinstance(question, str) else "")
        made.remarks = [str(each) for each in remarks] if isinstance(remarks, list) else []
        if isinstance(plan, dict):
            # The record says what the person asked for, in their words.
            heading = {"experiment_id": "ask", "objective": request[:2000]}
            made.plan = heading | plan | heading
            made.check = ask("check_plan", plan=made.plan)
            turns += [written, _corrections(made.check["errors"])]
        elif made.question:
            break
        else:
            turns += [written, 'Give a "plan" or a "question".']
    return made


def _corrections(errors: list[Json]) -> str:
    lines = [
        f"{'Step ' + str(each['step']) if each['step'] else 'Plan'}: {each['message']} {each['hint']}"
        for each in errors[:_ERRORS_SENT]
    ]
    ending = "Correct the plan. If that would change what was requested, ask a question instead."
    return "\n".join(["The check refused the plan.", *lines, ending])
