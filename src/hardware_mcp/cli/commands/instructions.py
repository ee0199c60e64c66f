"""What actions ask a person to do by hand."""

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, argument, command, pairs
from hardware_mcp.client.result_types import InstructionList, RequestedReading

_ID = argument("id", metavar="ID", help="from `hwmcp instructions`")


@command("instructions")
def instructions(call: Call) -> Output:
    """List what running actions are waiting for a person to do."""
    return Output(call.ask("instructions"), _show)


def _show(data: InstructionList) -> None:
    if not data["instructions"]:
        display.say("Nothing waits to be done by hand.")
    for each in data["instructions"]:
        display.say(f"{each['device']}:", display.one_line(each["text"]), style="bold")
        blanks = [f"{reading['name']}=…" for reading in each["readings"]]
        lines = {
            "for": f"{each['action']}, asked by {each['agent']}"
            + (" (simulated)" if each["simulated"] else ""),
            "its reason": each["reason"],
            **{reading["name"]: _kind(reading) for reading in each["readings"]},
            "expires": display.local_time(each["expires_at"]),
            "when done": " ".join(["hwmcp confirm", each["id"], *blanks]),
        }
        display.fields({f"  {name}": value for name, value in lines.items()})


def _kind(reading: RequestedReading) -> str:
    if reading["enum"]:
        return " or ".join(map(str, reading["enum"]))
    if reading["min"] is not None:
        return f"{reading['min']:g} to {reading['max']:g} {reading['unit'] or ''}".strip()
    return "yes or no" if reading["type"] == "boolean" else str(reading["type"])


@command(
    "confirm",
    _ID,
    argument("readings", nargs="*", metavar="NAME=VALUE", help="each reading that it asks for"),
    argument("--note", help="what you saw, for the log"),
)
def confirm(call: Call) -> Output:
    """Say that you have carried out an instruction, and enter its readings (operator)."""
    args = call.args
    answer = call.ask_as_operator(
        "instruction_confirm", id=args.id, readings=pairs(args.readings), note=args.note
    )
    return Output(answer, lambda data: display.say("Confirmed", args.id, display.plain(data["readings"])))


@command("decline", _ID, argument("--reason", help="for the agent and the log"))
def decline(call: Call) -> Output:
    """Say that you have done none of an instruction, and will not (operator)."""
    answer = call.ask_as_operator("instruction_decline", id=call.args.id, reason=call.args.reason)
    return Output(answer, lambda _: display.say("Declined", call.args.id))
