"""Commands about plans: plan check and plan schema."""

import json
from pathlib import Path

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, argument, command
from hardware_mcp.client import worklists
from hardware_mcp.client.result_types import PlanCheck
from hardware_mcp.model.errors import Refused, quoted

_MAX_BYTES = 900_000
"""It must fit into one request."""
_SHOWN_STEPS = 40


@command(
    "plan check",
    argument("file", help="the plan, as JSON or YAML"),
    argument("--twins", action="store_true", help="check it on your simulated twins"),
    argument("--steps", action="store_true", help="list every compiled step"),
)
def check(call: Call) -> Output:
    """Check a whole plan against the lab as it is now. Nothing moves."""
    report = call.ask("check_plan", plan=plan_to_send(call, call.args.file), twins=call.args.twins)
    return Output(report, lambda data: show(data, all_steps=call.args.steps), 0 if report["valid"] else 1)


@command("plan schema")
def schema(call: Call) -> Output:
    """Print the JSON Schema of a plan."""
    from hardware_mcp.plans.schema import plan_schema

    return Output(plan_schema(), lambda data: print(json.dumps(data, indent=2), file=call.stdout))


def plan_to_send(call: Call, path: str) -> object:
    """The file's text, or its data with the ids of the worklists that lie beside it."""
    text = read_plan(path)
    if worklists.KEY not in text:
        return text
    from hardware_mcp.plans import parser

    plan = parser.data(text)
    sent = worklists.with_uploads(plan, Path(path).parent, call.lab.put_artifact)
    return text if sent == plan else sent


def read_plan(path: str | Path) -> str:
    try:
        with Path(path).open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise Refused("limit_exceeded", "A plan's file has at most 900 kB.", hint="Split it up.")
        return content.decode("utf-8-sig")
    except OSError as error:
        message = f"{quoted(str(path), 300)} cannot be read: {error.strerror}."
        raise Refused("not_found", message, hint="Give the path of a JSON or YAML file.") from None
    except UnicodeDecodeError:
        hint = "Save it with that encoding."
        raise Refused("invalid_argument", "The plan is not UTF-8.", hint=hint) from None


def show(report: PlanCheck, *, all_steps: bool = False) -> None:
    if report["valid"]:
        steps = report["steps"] if all_steps else report["steps"][:_SHOWN_STEPS]
        columns = ("number", "plan_step", "device", "vial", "summary")
        rows = ([display.one_line(each.get(key)) for key in columns] for each in steps)
        display.table(["No.", "Step", "Device", "Vial", "What"], rows)
        if more := report["step_count"] - len(steps):
            display.say(f"And {more} more, which `hwmcp plan check --steps` lists.")
        approvals = ([each["step"], each["device"], " ".join(each["why"])] for each in report["approvals"])
        display.table(["Step", "Device", "Why"], approvals, title="An operator must approve")
        display.outline({"Uses": report["consumption"]})
    for problems, kind, style in (
        (report["warnings"], "warning", "yellow"),
        (report["errors"], "error", "red"),
    ):
        for each in problems:
            place = "plan" if each["step"] is None else f"step {each['step']}"
            message = display.one_line(each["message"])
            display.say(f"{place}: {kind}:", message, f"[{each['code']}]", style=style)
            display.say("   ", display.one_line(each["hint"]))
    hours, seconds = divmod(round(report["duration_s"]), 3600)
    length = f"{hours} h {seconds // 60} min" if hours else f"{seconds // 60} min {seconds % 60} s"
    valid = f"The plan is valid: {report['step_count']} steps, about {length}."
    display.say(valid if report["valid"] else f"Errors: {report['error_count']}.")
