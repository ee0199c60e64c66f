"""What only an operator does: approve, deny, reset and resolve."""

from typing import Literal

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, argument, command
from hardware_mcp.client.result_types import Approval, ApprovalList, Latch, ResetReport

_ID = argument("id", metavar="ID", help="an action_id or run_id from `hwmcp approvals`")


@command("approvals")
def approvals(call: Call) -> Output:
    """List the requests that wait for an operator."""
    return Output(call.ask("approvals"), _show_approvals)


def _show_approvals(data: ApprovalList) -> None:
    if not data["approvals"]:
        display.say("Nothing waits for approval.")
    for each in data["approvals"]:
        units = each.get("units") or {}
        values = {
            name: f"{display.plain(v)} {units.get(name) or ''}".strip() for name, v in each["args"].items()
        }
        display.say(display.one_line(each["action_id"] or each["run_id"]), style="bold")
        lines = {
            "request": f"{each['device']} {each['action']} {display.plain(values)}",
            "files": [f"{f['name']} ({f['size']} bytes) is {f['id']}" for f in each.get("files", ())],
            "asked by": each["agent"],
            "its reason": each.get("reason") or "none given",
            "needs approval": each.get("why"),
            "can be undone": "yes" if each.get("reversible") else "NO",
            "side effects": each.get("side_effects"),
            "limits": each.get("limits"),
            "expires": display.local_time(each.get("expires_at")),
        }
        display.fields({f"  {name}": value for name, value in lines.items()})
        if "steps" in each:
            _show_plan(each)


def _show_plan(run: Approval) -> None:
    display.outline({"It chooses its own runs, within this campaign": run.get("campaign")})
    recovery = ("retry_on", "on_failure", "alternatives")
    rows = [
        [step["number"], step.get("device"), display.one_line(step["summary"]), *map(step.get, recovery)]
        for step in run["steps"]
    ]
    display.table(["Step", "Device", "What", "One retry on", "On failure", "Other devices"], rows)
    warnings = [warning["message"] for warning in run["warnings"]]
    display.fields(
        {"  takes": f"{run['duration_s']:g} s", "  uses": run["consumption"], "  warnings": warnings}
    )


@command("approve", _ID)
def approve(call: Call) -> Output:
    """Let a waiting request go ahead, once (operator)."""
    answer = call.ask_as_operator("approve", id=call.args.id)
    return Output(answer, lambda _: display.say("Approved", call.args.id))


@command("deny", _ID, argument("--reason", help="for the agent and the log"))
def deny(call: Call) -> Output:
    """Turn a waiting request down (operator)."""
    answer = call.ask_as_operator("deny", id=call.args.id, reason=call.args.reason)
    return Output(answer, lambda _: display.say("Denied", call.args.id))


@command(
    "reset",
    argument("device", metavar="DEV", nargs="?", help="none: the whole lab"),
    argument("--latch", metavar="ID", action="append", help="lift only this stop or alarm; repeatable"),
    argument("--all", action="store_true", help="lift everybody's stops too"),
)
def reset(call: Call) -> Output:
    """Lift stops and alarms; nothing restarts (operator)."""
    args = call.args
    latches = args.latch
    if latches is None and not args.all and call.at_terminal and not call.json:
        latches = _chosen(call)
    answer = call.ask_as_operator("reset", device=args.device, latches=latches, all=args.all or None)
    return Output(answer, _show_reset)


def _chosen(call: Call) -> list[str] | None:
    """A person is asked about each stop that somebody else made. None if there is no such stop."""
    standing = _by_latch(call.ask_as_operator("reset", device=call.args.device, look_only=True), "standing")
    others = {latch["id"] for latch, _ in standing if latch["kind"] == "stop" and not latch["yours"]}
    if not others:
        return None
    chosen = [latch["id"] for latch, _ in standing if latch["kind"] != "halt" and latch["id"] not in others]
    for latch, devices in standing:
        if latch["id"] in others:
            stopped = f"{latch['by']} stopped {devices} at {latch['at']}:"
            display.say(stopped, display.one_line(latch["reason"] or "no reason given"), stderr=True)
            if call.confirm("Lift this stop?"):
                chosen.append(latch["id"])
    return chosen


def _by_latch(report: ResetReport, key: Literal["lifted", "standing"]) -> list[tuple[Latch, str]]:
    """Each latch once, with the names of its devices."""
    found: dict[str, tuple[Latch, list[str]]] = {}
    for line in report["devices"]:
        for latch in line.get(key, []):
            found.setdefault(latch["id"], (latch, []))[1].append(line["device"])
    return [(latch, ", ".join(devices)) for latch, devices in found.values()]


def _show_reset(data: ResetReport) -> None:
    rows = [[each["device"], each["state"]] for each in data["devices"]]
    display.table(["Device", "State"], rows, empty="There was nothing to reset.")
    standing = _by_latch(data, "standing")
    for latches, title in ((_by_latch(data, "lifted"), "Lifted"), (standing, "STILL STANDING")):
        rows = [
            [*(display.one_line(latch.get(key)) for key in ("id", "kind", "by", "reason")), devices]
            for latch, devices in latches
        ]
        display.table(["Latch", "Kind", "By", "Reason", "Devices"], rows, title=title)
    if any(latch["kind"] == "halt" for latch, _ in standing):
        warning = "A device with a halt standing is NOT CONFIRMED safe. The daemon keeps trying."
        display.say(warning, style="bold red")
    if standing:
        display.say("`hwmcp reset --latch ID` lifts one of these.")


@command(
    "resolve",
    argument("id", metavar="ID", help="the action_id"),
    argument("--outcome", required=True, choices=["done", "not-done", "partial"]),
    argument("--note", help="what you saw"),
)
def resolve(call: Call) -> Output:
    """Say what an action with an unknown outcome did (operator)."""
    args = call.args
    record = call.ask_as_operator("resolve", action_id=args.id, outcome=args.outcome, note=args.note)
    return Output(record, lambda _: display.say("Resolved", args.id, "as", args.outcome))
