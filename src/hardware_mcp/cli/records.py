"""Records, readings and events, as people read them."""

from hardware_mcp.cli import display
from hardware_mcp.cli.display import one_line
from hardware_mcp.client.result_types import ActionRecord, AnyWaitResult, DeviceReadings, JournalEvent
from hardware_mcp.model.errors import Json


def request(record: Json) -> str:
    args = record.get("args") or {}
    values = f"= {one_line(args['value'])}" if list(args) == ["value"] else one_line(args)
    return one_line(f"{record.get('action') or ''} {values}".strip())


def shell_word(action_id: object) -> str:
    """An id as it can be pasted after a command."""
    import shlex

    return shlex.quote(one_line(action_id))


def show_record(record: ActionRecord) -> None:
    status = record["status"]
    notes = {
        "confirmed by " + str(record.get("confirmed_by")): record.get("confirmed_by"),
        "a dry run: nothing was sent": status == "accepted",
        "done earlier: nothing was sent now": record.get("replayed"),
        "simulated": record.get("simulated"),
    }
    remarks = "; ".join(note for note, holds in notes.items() if holds)
    display.say(status, one_line(record.get("device")), request(record), remarks and f"({remarks})")
    shown = ("action_id", "result", "artifacts", "state", "alarms", "warnings", "progress")
    # A page of a console, or a command's output, is read line by line.
    result = record.get("result") or {}
    texts = {key: text for key, text in result.items() if isinstance(text, str) and "\n" in text}
    rest = record | {"result": {key: value for key, value in result.items() if key not in texts}}
    display.fields({key: rest.get(key) for key in shown})
    for key, text in texts.items():
        display.say(f"{key}:")
        for line in text.splitlines():
            display.say("  |", line)
    if record.get("error"):
        display.problem(record)
    else:
        display.lessons(record)
    if status == "awaiting_approval":
        display.say(f"An operator can run `hwmcp approve {shell_word(record['action_id'])}`.")
    if status in ("running", "awaiting_approval"):
        display.say(f"`hwmcp wait {shell_word(record['action_id'])}` follows it.")


def show_readings(data: DeviceReadings | AnyWaitResult) -> None:
    display.say(data["device"], data["state"])
    rows = [
        [name, "no reading" if each.value is None else each.value, each.unit, display.local_time(each.at)]
        for name, each in data["readings"].items()
    ]
    display.table(["Property", "Value", "Unit", "At"], rows)
    display.fields({"alarms": data.get("alarms"), "met": data.get("met")})


def show_event(event: JournalEvent) -> None:
    data = event.get("data") or {}
    if event["kind"] == "state_changed":
        detail = f"{data.get('from')} -> {data.get('to')}"
    elif "status" in data and "action" in data:
        detail = f"{request(data)}: {data['status']} {(data.get('error') or {}).get('message', '')}"
    else:
        detail = one_line(data)
    parts = event.get("device"), event["kind"], event.get("agent") and f"by {event['agent']}", detail
    display.say(display.local_time(event["at"]), *map(one_line, parts))


def show_events(data: AnyWaitResult) -> None:
    for event in data["events"]:
        show_event(event)
    display.say("cursor:", data["cursor"])
