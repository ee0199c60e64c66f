"""Commands that only look."""

import contextlib

from hardware_mcp.cli import display, records
from hardware_mcp.cli.command import Call, Output, argument, command
from hardware_mcp.client.result_types import ActionRecord, AnyHistoryResult, DeviceList

_ANY_DEVICE = argument("device", metavar="DEV", nargs="?", help="none: the whole lab")


@command("discover", argument("query", metavar="QUERY", nargs="?", help="words to look for"))
def discover(call: Call) -> Output:
    """List the lab's devices."""
    return Output(call.lab.discover(call.args.query), _show_devices)


def _show_devices(data: DeviceList) -> None:
    keys = list(dict.fromkeys(key for each in data["devices"] for key in each))
    rows = [[each.get(key) or None for key in keys] for each in data["devices"]]
    display.table([key.capitalize().replace("_", " ") for key in keys], rows, empty="No device was found.")


@command("describe", _ANY_DEVICE)
def describe(call: Call) -> Output:
    """Show what a device can do, its limits, and what earlier users found."""
    return Output(call.ask("describe", device=call.args.device), display.outline)


@command(
    "get",
    argument("device", metavar="DEV"),
    argument("names", metavar="NAME", nargs="*", default=[], help="none: all properties"),
    argument("--max-age-ms", type=int, metavar="MS", help="accept readings up to this old"),
)
def get(call: Call) -> Output:
    """Read a device's properties."""
    args = call.args
    readings = call.ask("get", device=args.device, names=args.names or None, max_age_ms=args.max_age_ms)
    return Output(readings, records.show_readings)


@command(
    "history",
    _ANY_DEVICE,
    argument("--action", metavar="NAME"),
    argument("--by", metavar="AGENT", help="only this agent's actions"),
    argument("--status"),
    argument("--run-id", metavar="ID", help="only this run's steps"),
    argument("--since", metavar="TIME"),
    argument("--until", metavar="TIME"),
    argument("--limit", type=int, metavar="N"),
    argument("--before", type=int, metavar="N", help="the next page: `next_before` of the last one"),
    argument("--property", metavar="NAME", help="this property's series instead of actions"),
)
def history(call: Call) -> Output:
    """List what was done, newest first, or a property's series."""
    names = "device", "action", "status", "run_id", "since", "until", "limit", "before", "property"
    filters = {name: getattr(call.args, name) for name in names}
    return Output(call.ask("history", agent=call.args.by, **filters), _show_history)


def _show_history(data: AnyHistoryResult) -> None:
    if "series" in data:
        rows = [[display.local_time(each["at"]), each["value"], data["unit"]] for each in data["series"]]
        display.table(["At", data["property"], "Unit"], rows, empty="There are no samples.")
    else:
        columns = ["At", "Device", "Action", "Agent", "Status", "Error", "Id"]
        display.table(columns, map(_row, data["actions"]), empty="There are no such actions.")
    if data.get("next_before") is not None:
        display.say("There is more: add --before", data["next_before"])


def _row(record: ActionRecord) -> list[str]:
    error = record.error and record.error.code
    cells = record.device, records.request(record), record.agent, record.status, error, record.action_id
    return [display.local_time(record.requested_at), *map(display.one_line, cells)]


@command("watch", _ANY_DEVICE, argument("--cursor", type=int, metavar="N", help="start after this event"))
def watch(call: Call) -> Output:
    """Print events as they happen, until Ctrl-C."""
    with contextlib.suppress(KeyboardInterrupt):
        call.ask("ping")
        events = call.lab.events(call.args.device, cursor=call.args.cursor)
        if not call.json:
            display.say("Watching. Ctrl-C ends it.", stderr=True)
        for event in events:
            call.emit(event, records.show_event)
    return Output(None)
