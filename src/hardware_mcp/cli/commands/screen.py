"""Teaching the `screen` driver a sequence, with a vision model."""

from __future__ import annotations

import json
import tempfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, UsageError, argument, command, refuse_unless_new
from hardware_mcp.client import artifacts, long_poll
from hardware_mcp.client.record import Record
from hardware_mcp.client.result_types import ActionRecord
from hardware_mcp.model.errors import Json, Refused

if TYPE_CHECKING:
    from hardware_mcp.bridges.screen.learning import Gesture, Session, View

MAX_STEPS, _MAX_GOAL = 50, 1000
_HEADER = """\
# Proposed by a model, and tried once. Nothing uses this file.
# Put parameters in the place of typed values, check each step, and copy it into protocol.yaml.
"""


@command(
    "screen learn",
    argument("device", metavar="DEV"),
    argument("goal", nargs="+", help="what to bring about, in words"),
    argument(
        "--save", metavar="FILE", type=Path, required=True, help="a new file, for the steps that worked"
    ),
    argument("--steps", type=int, default=15, help="how many proposals the model may make (default: 15)"),
)
def learn(call: Call) -> Output:
    """Have the lab's vision model work a program's window, with an operator's approval of each gesture."""
    from hardware_mcp import catalog, llm
    from hardware_mcp.bridges.screen import learning

    args, goal = call.args, " ".join(call.args.goal).strip()
    if not (0 < len(goal) <= _MAX_GOAL and 0 < args.steps <= MAX_STEPS):
        raise UsageError(f"A goal has 1 to {_MAX_GOAL} characters, and 1 to {MAX_STEPS} steps.", hint="")
    refuse_unless_new(args.save)
    model = llm.configured(catalog.load_applied(call.root).settings.model, call.root)
    description = call.ask("describe", device=args.device)
    if "screen_gesture" not in description["actions"]:
        hint = "Give a device of the driver `screen` the key `learning: true` in connection.yaml, and apply."
        raise Refused("not_permitted", f"{description['device']} is not open to learning.", hint=hint)
    perform = partial(_perform, call, _asks_here(call, description["device"]))
    session = learning.learn(model, goal, args.steps, partial(_look, call), perform)
    if session.status == "reached" and session.steps:
        lines = [f"  - {json.dumps(step, ensure_ascii=False)}\n" for step in session.to_json()["steps"]]
        with args.save.open("x", encoding="utf-8") as file:
            file.writelines([_HEADER, f"x-goal: {json.dumps(goal, ensure_ascii=False)}\nsteps:\n", *lines])
        session.saved = str(args.save)
    return Output(session.to_json(), lambda _: _show(session), 0 if session.status == "reached" else 1)


def _asks_here(call: Call, device: str) -> bool:
    """The daemon lets an operator's own request through, but these are the model's."""
    trial = _invoke(call, "screen_gesture", {"key": "tab"}, dry_run=True)
    if trial["result"].get("needs_approval") or device.endswith("@sim"):
        return False
    if not call.at_terminal:
        message = "With an operator's token, each gesture is approved at the terminal, and there is none."
        raise Refused("not_permitted", message, hint="With an agent's token, each waits for `hwmcp approve`.")
    return True


def _invoke(call: Call, action: str, args: Json, **options: object) -> ActionRecord:
    from hardware_mcp.bridges.screen.learning import Gesture

    action_id = long_poll.new_action_id()
    call.if_interrupted = f"`hwmcp cancel {action_id}` withdraws the last request. Nothing was saved."
    request = {"device": call.args.device, "action": action, "args": args, "action_id": action_id}
    record = call.ask("invoke", **request, **options)
    if record["status"] == "awaiting_approval" and not call.json:
        display.say(f"{_describe(Gesture(**args))} waits for `hwmcp approve {action_id}`.")
    while record["status"] in long_poll.UNSETTLED:
        record = cast(ActionRecord, call.ask("wait", action_id=action_id))
    return record


def _result_of(call: Call, action: str, args: Json, reason: str | None = None) -> Record:
    from hardware_mcp.bridges.screen.learning import Ended

    try:
        record = _invoke(call, action, args, reason=reason)
    except Refused as refusal:
        raise Ended(refusal.message) from None
    if record["status"] != "succeeded":
        raise Ended(record.error.message if record.error else record.status)
    return record.result


def _look(call: Call) -> View:
    from hardware_mcp.bridges.screen import learning, ocr

    seen = _result_of(call, "screen_look", {})
    with tempfile.TemporaryDirectory() as folder:
        artifacts.get(call.link, seen["picture"], file := Path(folder, "window.png"), False)
        texts = [ocr.Text(each["text"], tuple(each["box"])) for each in seen["texts"]]
        return learning.View(file.read_bytes(), tuple(seen["size"]), texts)


def _perform(call: Call, asks_here: bool, gesture: Gesture, why: str) -> None:
    from hardware_mcp.bridges.screen.learning import Ended

    if asks_here and not call.confirm(f"The model says: {display.one_line(why)}\n{_describe(gesture)}?"):
        raise Ended("The operator said no.")
    _result_of(call, "screen_gesture", gesture.to_json(), f"A model proposes it: {why}")


def _describe(gesture: Gesture) -> str:
    if not gesture.click:
        return f"Press {gesture.key}" if gesture.key else f"Type {gesture.type!r}"
    dx, dy = gesture.dx, gesture.dy
    return f"Click {f'{dx} px right and {dy} px down from' if dx or dy else 'on'} {gesture.click!r}"


def _show(session: Session) -> None:
    for number, gesture in enumerate(session.gestures, 1):
        display.say(f"{number}.", _describe(gesture))
    display.say(f"{session.status.replace('_', ' ').capitalize()}:", display.one_line(session.message))
    display.say(f"Review {session.saved}." if session.saved else "Nothing was saved, and nothing is undone.")
