"""Commands that make hardware do something, and that wait for it or cancel it."""

import contextlib
from collections.abc import Callable
from typing import cast

from hardware_mcp.cli import display, records
from hardware_mcp.cli.command import Call, Output, UsageError, argument, command, exit_code, pairs, seconds
from hardware_mcp.cli.commands import runs
from hardware_mcp.client import long_poll
from hardware_mcp.client.result_types import ActionRecord
from hardware_mcp.model.errors import Refused

_DEVICE = argument("device", metavar="DEV")
_WAIT = argument("--wait-s", type=seconds, metavar="S", help="return after this long (default: at the end)")
_OPTIONS = (
    argument(
        "--action-id", metavar="ID", help="repeating a command with the same id does not repeat the act"
    ),
    argument("--reason", help="for the operator and the log"),
    argument("--dry-run", action="store_true", help="only say whether it would be let through"),
    _WAIT,
)


@command("set", _DEVICE, argument("name", metavar="NAME"), argument("value", metavar="VALUE"), *_OPTIONS)
def set_(call: Call) -> Output:
    """Set a property, and wait until the read-back agrees."""
    return _act(call, "set", {"name": call.args.name, "value": call.args.value})


@command(
    "invoke",
    _DEVICE,
    argument("action", metavar="ACTION"),
    argument("args", metavar="K=V", nargs="*", default=[]),
    *_OPTIONS,
)
def invoke(call: Call) -> Output:
    """Carry an action out, and wait until it has physically ended."""
    return _act(call, "invoke", {"action": call.args.action, "args": pairs(call.args.args)})


def _act(call: Call, operation: str, params: dict[str, object]) -> Output:
    args = call.args
    action_id = long_poll.new_action_id() if args.action_id is None else args.action_id
    params |= {"device": args.device, "action_id": action_id, "reason": args.reason, "dry_run": args.dry_run}
    return _follow(call, operation, params, ("running",) if args.wait_s is None else long_poll.UNSETTLED)


def _follow(call: Call, operation: str, params: dict[str, object], pending: tuple[str, ...]) -> Output:
    word = records.shell_word(params["action_id"])
    call.if_interrupted = (
        f"The action goes on: `hwmcp cancel {word}` halts it, `hwmcp wait {word}` follows it."
    )
    with contextlib.ExitStack() as screen:
        update = None

        def report(record: ActionRecord) -> None:
            nonlocal update
            update = update or screen.enter_context(display.progress(f"{record.device} {record.action}"))
            progress = record.get("progress") or {}
            update(progress.get("fraction"), progress.get("message") or record.status.replace("_", " "))

        shown = None if call.json else report
        record = long_poll.for_action(call.link, operation, params, call.args.wait_s, pending, shown)
    return Output(record, records.show_record, exit_code(record))


@command(
    "wait",
    argument("id", metavar="ID", nargs="?", help="an action_id or run_id"),
    argument("--device", metavar="DEV"),
    argument("--until", metavar="CONDITION", help="with --device, such as 'temperature_c > 36.5'"),
    argument("--stable-s", type=seconds, metavar="S", help="how long the condition has to hold"),
    argument("--cursor", type=int, metavar="N", help="wait for events after this one"),
    _WAIT,
)
def wait(call: Call) -> Output:
    """Wait for an action or a run to end, for a condition, or for events."""
    args = call.args
    if [args.id, args.until, args.cursor].count(None) != 2:
        raise UsageError("Give one of ID, --until and --cursor.", hint="See `hwmcp wait --help`.")
    params = {"device": args.device, "until": args.until, "stable_s": args.stable_s, "cursor": args.cursor}
    if args.id is not None:
        params["action_id"] = args.id
        return _or_run(call, lambda: _follow(call, "wait", params, long_poll.UNSETTLED), runs.wait)
    answer = long_poll.for_news(call.link, params, args.wait_s)
    if args.until is None:
        return Output(answer, records.show_events)
    return Output(answer, records.show_readings, 0 if answer["met"] else 4)


@command("cancel", argument("id", metavar="ID", help="an action_id or run_id"))
def cancel(call: Call) -> Output:
    """Halt an action or a run of your own; nothing latches."""

    def of_action() -> Output:
        record = cast(ActionRecord, call.ask("cancel", action_id=call.args.id))
        return Output(record, records.show_record, exit_code(record))

    return _or_run(call, of_action, runs.cancel)


def _or_run(call: Call, of_action: Callable[[], Output], of_run: Callable[[Call], Output]) -> Output:
    """An ID that no action has may be a run's."""
    try:
        return of_action()
    except Refused as no_action:
        if no_action.code != "not_found" or no_action.record.get("device"):
            raise
        try:
            return of_run(call)
        except Refused as refusal:
            raise (no_action if refusal.code == "not_found" else refusal) from None
