"""The emergency stop."""

import contextlib
import threading

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, argument, command
from hardware_mcp.client.link import Link, link_to
from hardware_mcp.client.result_types import StopReport
from hardware_mcp.model.errors import LabError, Refused

_NOTICE_S = 4.0


@command(
    "stop",
    argument("device", metavar="DEV", nargs="?", help="none: the whole lab"),
    argument("--reason", help="for the operator and the log"),
)
def stop(call: Call) -> Output:
    """The emergency stop. It latches until an operator resets it."""
    args = call.args
    try:
        link = link_to(args.lab, args.agent, call.token, via="cli", for_stop=True)
        notice = threading.Timer(_NOTICE_S, _show_unconfirmed, [link])
        notice.daemon = True
        with contextlib.closing(link), contextlib.ExitStack() as after:
            notice.start()
            after.callback(notice.cancel)
            report = link.ask("stop", device=args.device, reason=args.reason)
    except (Refused, OSError):
        if not call.json:
            display.say("NOTHING WAS STOPPED. Use the instrument's own stop.", style="bold red", stderr=True)
        raise
    return Output(report, _show_stop, 0 if report["confirmed"] else 1)


def _show_unconfirmed(link: Link) -> None:
    """The answer waits for a rotor to run down, and a person should not have to guess what for."""
    slow, page = [], 1
    with contextlib.suppress(LabError):
        while page:
            seen = link.ask_if_running("overview", state="STOPPED", limit=100, page=page)
            slow += [each["name"] for each in seen["devices"] if each.get("halting")]
            page = seen["next_page"] or 0
    if slow:
        display.say("Not confirmed yet:", ", ".join(slow), style="bold red", stderr=True)


def _show_stop(report: StopReport) -> None:
    rows = [
        [each["device"], each["latched"], "yes" if each["confirmed"] else "NO", each.get("message")]
        for each in report["devices"]
    ]
    display.table(["Device", "Latched", "Confirmed", "Note"], rows)
    if report.get("direct"):
        display.say("No daemon answered, so the stop went to the instruments directly.")
    if report.get("direct") and not report["recorded"]:
        display.say("It could not be stored. Stop again once the daemon runs.", style="bold red")
    if report["confirmed"]:
        display.say("Stopped. An operator clears it with `hwmcp reset`.")
    else:
        display.say("NOT CONFIRMED. Go to the instrument and use its own stop.", style="bold red")
