"""Starting, following and controlling runs."""

import contextlib
import json
from typing import cast

from hardware_mcp.cli import display, records
from hardware_mcp.cli.command import Call, Output, UsageError, argument, command, pairs, seconds
from hardware_mcp.client import long_poll
from hardware_mcp.client.result_types import MeasuredKey, RunList, RunSummary, StepDetails

_ID = argument("id", metavar="ID", help="a run_id")
_REASON = argument("--reason", help="for the operator and the log")
_PAGE = argument("--page", type=int, metavar="N")
_EXIT = {"succeeded": 0, "failed": 1, "cancelled": 1}


@command(
    "run start",
    argument("file", metavar="FILE", nargs="?", help="a plan, in YAML or JSON"),
    argument("--procedure", metavar="NAME", help="a saved procedure, instead of a file"),
    argument("--arg", metavar="K=V", action="append", default=[], help="one of its parameters"),
    argument("--rehearse", action="store_true", help="on your simulated twins, with no approval"),
    argument("--run-id", metavar="ID", help="repeating the command with the same id starts no second run"),
    _REASON,
)
def start(call: Call) -> Output:
    """Check a plan and start it; an operator approves it first."""
    from hardware_mcp.cli.commands.plans import plan_to_send

    args = call.args
    if (args.file is None) == (args.procedure is None):
        raise UsageError("Give a FILE or --procedure.", hint="See `hwmcp run start --help`.")
    run_id = long_poll.new_action_id() if args.run_id is None else args.run_id
    call.if_interrupted = f"It may have been started: see `hwmcp run show {run_id}`."
    run = call.ask(
        "start_run",
        run_id=run_id,
        plan=args.file and plan_to_send(call, args.file),
        procedure=args.procedure,
        args={name: _value(text) for name, text in pairs(args.arg).items()} or None,
        rehearse=args.rehearse,
        reason=args.reason,
    )
    return Output(run, _show)


def _value(text: str) -> object:
    """A parameter may stand for a count, a flag or a list, which a plan does not take as text."""
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text


@command("run show", _ID, _PAGE)
def show(call: Call) -> Output:
    """Show a run's progress, what holds it, and its steps."""
    return Output(call.ask("run_show", run_id=call.args.id, page=call.args.page), _show)


@command("run wait", _ID, argument("--wait-s", type=seconds, metavar="S", help="return after this long"))
def wait(call: Call) -> Output:
    """Wait until a run ends, or pauses for somebody."""
    deadline = long_poll.Deadline(call.args.wait_s)
    call.if_interrupted = "The run goes on."
    run = cast(RunSummary, call.ask("wait", run_id=call.args.id, wait_s=0))
    with contextlib.nullcontext(None) if call.json else display.progress(call.args.id) as update:
        while not (_is_over(run) or deadline.passed):
            if update:
                now = [each["message"] for each in run["holds"] or run["waiting"]]
                now += [step["summary"] for step in run["current"]]
                update(run["progress"]["fraction"], now[0] if now else run["status"].replace("_", " "))
            step_s = deadline.step(0.5 if update else 50)
            run = cast(RunSummary, call.link.ask_if_running("wait", run_id=call.args.id, wait_s=step_s))
    return Output(run, _show, _EXIT.get(run["status"], 4))


def _is_over(run: RunSummary) -> bool:
    needs_somebody = run["status"] == "paused" and any(each["needs_resume"] for each in run["holds"])
    return run["status"] in _EXIT or needs_somebody


@command("run list", _PAGE)
def list_(call: Call) -> Output:
    """List the runs, newest first."""
    return Output(call.ask("run_list", page=call.args.page), _show_list)


@command("run pause", _ID, _REASON)
def pause(call: Call) -> Output:
    """Start no further action of a run; those under way finish."""
    return _control(call, "pause", reason=call.args.reason)


@command(
    "run resume",
    _ID,
    argument(
        "--failed-step", choices=["repeat", "skip"], help="what becomes of a step that failed (operator)"
    ),
)
def resume(call: Call) -> Output:
    """Let a paused run go on."""
    if choice := call.args.failed_step:
        return Output(call.ask_as_operator("run_resume", run_id=call.args.id, failed_step=choice), _show)
    return _control(call, "resume")


@command("run replace", _ID, argument("file", metavar="FILE", help="a plan for what remains"), _REASON)
def replace(call: Call) -> Output:
    """Replace the remaining steps of a paused run; they are checked and approved like a new plan."""
    from hardware_mcp.cli.commands.plans import plan_to_send

    return _control(call, "replace", plan=plan_to_send(call, call.args.file), reason=call.args.reason)


@command("run cancel", _ID, _REASON)
def cancel(call: Call) -> Output:
    """End a run, and halt its actions; nothing latches."""
    return _control(call, "cancel", reason=getattr(call.args, "reason", None))


def _control(call: Call, action: str, **params: object) -> Output:
    return Output(call.ask("control_run", run_id=call.args.id, action=action, **params), _show)


def _show(run: RunSummary) -> None:
    progress, run_id = run["progress"], records.shell_word(run["run_id"])
    status = run["status"].replace("_", " ") + (" (rehearsal)" if run["rehearsal"] else "")
    heading = f"Run {run_id} of {display.one_line(run['experiment_id'])}: {status},"
    display.say(heading, f"{progress['done']} of {progress['total']} steps", style="bold")
    # Only `run show` has all the steps. Those under way have fewer keys.
    steps = cast("list[StepDetails]", run.get("steps", run["current"]))
    rows = [
        [
            *(step[key] for key in ("step", "status", "device", "summary")),
            *(display.local_time(at)[11:] for at in (step["commanded_at"], step.get("finished_at"))),
            step.get("state") or _actual(step.get("key")),
        ]
        for step in steps
    ]
    display.table(["Step", "Status", "Device", "What", "Commanded", "Finished", "Reached"], rows)
    for line in _remarks(run, run_id):
        display.say(display.one_line(line))


def _remarks(run: RunSummary, run_id: str) -> list[str]:
    page = run.get("next_page")
    lines = [f"More steps: --page {page}"] if page else []
    lines += [f"Warning: {each['message']}" for each in run["warnings"]]
    lines += [f"Held ({each['reason']}): {each['message']} {each.get('hint', '')}" for each in run["holds"]]
    lines += [f"Waiting ({each['reason']}): {each['message']}" for each in run["waiting"]]
    lines += [
        f"Flag on step {each['step']} {' '.join(each['vials'])}: {each['message']}" for each in run["flags"]
    ]
    lines += [
        f"{error['message']} {error['hint']}" for error in (run["error"], run["replacement_error"]) if error
    ]
    lines += [
        f"STILL ON: {each['device']} {each['name']} = {display.plain(each['value']) or 'cannot be read'}"
        for each in run["still_on"] or ()
    ]
    if run["status"] == "awaiting_approval":
        lines.append(f"An operator reads it with `hwmcp approvals`, and runs `hwmcp approve {run_id}`.")
    return lines + ([] if run["recorded"] else ["This is not on the disk yet."])


def _actual(key: MeasuredKey | None) -> str | None:
    return f"{key['actual']:g} {key['unit'] or ''}" if key and key["actual"] is not None else None


def _show_list(data: RunList) -> None:
    rows = [
        [
            *(run[key] for key in ("run_id", "experiment_id", "agent")),
            run["status"] + (" (rehearsal)" if run["rehearsal"] else ""),
            *(display.local_time(run[key]) for key in ("requested_at", "finished_at")),
        ]
        for run in data["runs"]
    ]
    columns = ["Run", "Experiment", "Agent", "Status", "Requested", "Finished"]
    display.table(columns, rows, empty="No runs yet.")
    if data["next_page"]:
        display.say(f"More: --page {data['next_page']}")
