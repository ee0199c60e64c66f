"""A request or a question in plain words."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import cast

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, UsageError, argument, command, refuse_unless_new
from hardware_mcp.cli.commands import plans
from hardware_mcp.client.long_poll import new_action_id
from hardware_mcp.client.result_types import DraftedPlan
from hardware_mcp.model.errors import Json, Refused

_MAX_CHARS = 2000
_ROUNDS_OF_QUESTIONS = 2
_EXIT = {"planned": 0, "no_plan": 1, "needs_answer": 4}


@command(
    "ask",
    argument("words", nargs="+", help="an experiment or a question, in English or Chinese"),
    argument("--as", dest="kind", choices=["plan", "question"], help="default: told from the words"),
    argument("--save", metavar="FILE", type=Path, help="write the plan to a new file"),
)
def ask(call: Call) -> Output:
    """Have the lab's model draft a plan, or answer a question from past runs."""
    from hardware_mcp import catalog, llm

    request = _request(call)
    model = llm.configured(catalog.load_applied(call.root).settings.model, call.root)
    if not (find_spec("pydantic_ai") and find_spec("cn2an")):
        raise Refused("unavailable", "`hwmcp ask` needs hardware-mcp with its extra `llm`.", hint="")
    from hardware_mcp.assistant import cues

    call.if_interrupted = "Nothing was started."
    if call.args.kind == "question" or (not (call.args.kind or call.args.save) and cues.is_question(request)):
        from hardware_mcp.assistant.answers import answer

        return Output(answer(model, call.ask, request).to_json(), _show_answer)
    from hardware_mcp.assistant.draft import propose

    # Whoever says yes must have seen the plan, so the output has to be a terminal too.
    attended = call.at_terminal and call.stdout.isatty() and not call.json
    proposal = cast(DraftedPlan, propose(model, call.ask, request).to_json())
    for _ in range(_ROUNDS_OF_QUESTIONS if attended else 0):
        if not (answers := _answers(proposal["questions"])):
            break
        request += answers
        proposal = cast(DraftedPlan, propose(model, call.ask, request).to_json())
    if proposal["plan"] and call.args.save:
        with call.args.save.open("x", encoding="utf-8") as file:
            print(json.dumps(proposal["plan"], ensure_ascii=False, indent=2), file=file)
    if not (attended and proposal["plan"]):
        ending = _not_started(call, proposal)
        return Output(proposal, lambda _: _show(proposal, ending), _EXIT[proposal["status"]])
    _show(proposal)
    count = len(proposal["differences"])
    if not call.confirm(f"Start it, with {count} difference(s) from your request?" if count else "Start it?"):
        display.say(_not_started(call, proposal))
        return Output(None)
    return _start(call, proposal["plan"])


def _request(call: Call) -> str:
    request = " ".join(call.args.words).strip()
    if not 0 < len(request) <= _MAX_CHARS:
        raise UsageError(f"A request has 1 to {_MAX_CHARS} characters.", hint="A longer one is a plan file.")
    if call.args.save:
        refuse_unless_new(call.args.save)
    return request


def _answers(questions: list[str]) -> str:
    """Only the person's words join the request: a number in the model's question is not theirs."""
    answers = ""
    for question in questions:
        display.say(display.one_line(question), "(Enter leaves it open.)", style="bold")
        if answer := sys.stdin.readline(_MAX_CHARS).strip():
            answers += "\n" + answer
    return answers


def _start(call: Call, plan: object) -> Output:
    run_id = new_action_id()
    call.if_interrupted = f"It may have been started: see `hwmcp run show {run_id}`."
    run = call.ask("start_run", run_id=run_id, plan=plan, reason="Drafted by a model in hwmcp ask.")
    display.say(f"Run {run_id}: {run['status'].replace('_', ' ')}.", style="bold")
    if run["status"] == "awaiting_approval":
        display.say(f"An operator reads it with `hwmcp approvals`, and runs `hwmcp approve {run_id}`.")
    display.say(f"`hwmcp run wait {run_id}` follows it.")
    return Output(None)


def _not_started(call: Call, proposal: DraftedPlan) -> str:
    if proposal["plan"]:
        how = "The plan is saved" if call.args.save else "--save FILE keeps a plan"
        return f"Nothing was started. {how} for `hwmcp run start`."
    if proposal["questions"]:
        return "Nothing was started. Ask again, with the answer in your request."
    return f"Nothing was started. The model gave no valid plan in {proposal['attempts']} attempt(s)."


def _show(proposal: DraftedPlan, ending: str = "") -> None:
    if plan := proposal["plan"]:
        display.outline({key: each for key, each in plan.items() if key != "operation_sequence"})
        for number, step in enumerate(plan["operation_sequence"], 1):
            keys = {key: each for key, each in step.items() if key != "step"}
            display.say(f"{number}.", display.one_line(step["step"]), display.one_line(keys))
    if proposal["check"]:
        plans.show(proposal["check"])
    for lines, label, style in (
        (proposal["model_remarks"], "The model says:", ""),
        (proposal["assumptions"], "Assumed:", "yellow"),
        (proposal["questions"], "Open question:", "yellow"),
        (proposal["differences"], "Difference:", "red"),
    ):
        for line in lines:
            display.say(label, display.one_line(line), style=style)
    if ending:
        display.say(ending)


def _show_answer(data: Json) -> None:
    if data["answer"] is None:
        display.say("I do not know.", display.one_line(data["why"]))
        return
    display.say(display.one_line(data["answer"]))
    display.table(
        ["Run", "What it found"], ([each["run_id"], each["text"]] for each in data["evidence"]), title="From"
    )
