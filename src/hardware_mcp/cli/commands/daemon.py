"""Commands about the daemon: serve, status and shutdown."""

import contextlib
from pathlib import Path

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Outcome, argument, command
from hardware_mcp.client import folder, local
from hardware_mcp.model.errors import Json, Refused

_WHY_ON = {
    "keep_running": "It has keep_running.",
    "leave_on": "You asked for that.",
    "not_confirmed": "It could NOT be made safe. Switch it off by hand.",
}


def port(text: str) -> int:
    if not 0 <= int(text) <= 65535:
        raise ValueError(text)
    return int(text)


@command("serve", argument("--port", type=port, metavar="N", help="for HTTP; 0 picks a free one"))
def serve(call: Call) -> Outcome:
    """Run the lab's daemon in the foreground."""
    root = call.root
    from hardware_mcp.daemon import process as daemon

    daemon.run(root, call.args.port, lambda listening: call.emit(listening, _show_status))
    return Outcome(None)


@command("status")
def status(call: Call) -> Outcome:
    """Say whether the lab's daemon runs, and where. Starts nothing."""
    if url := _url(call):
        try:
            call.link.call("ping", {})
        except Refused as error:
            if error.code != "unavailable":
                raise
            return Outcome({"running": False, "url": None, "pid": None}, _show_status)
        return Outcome({"running": True, "url": url, "pid": None}, _show_status)
    return Outcome(status_of(call.root), _show_status)


def status_of(root: Path) -> Json:
    daemon = local.running(root)
    # After a crash, the process id may belong to something else.
    if daemon:
        with contextlib.suppress(OSError):
            local.Lines(daemon["port"]).close()
            return {"running": True, "url": daemon["url"], "pid": daemon["pid"]}
    return {"running": False, "url": None, "pid": None}


def _url(call: Call) -> str | None:
    name = folder.named(call.args.lab)
    return name if name and folder.is_url(name) else None


def _show_status(data: Json) -> None:
    if data["url"]:
        display.say("The daemon runs at", data["url"], data["pid"] and f"as process {data['pid']}")
    else:
        display.say("The daemon is not running.")


@command(
    "shutdown",
    argument("--force", action="store_true", help="halt running work"),
    argument("--leave-on", action="store_true", help="for an upgrade: leave the devices as they are"),
)
def shutdown(call: Call) -> Outcome:
    """End the daemon, once it has made the lab safe (operator)."""
    from hardware_mcp.client.launcher import wait_until_gone

    call.need_token()
    before = {"running": True, "pid": None} if _url(call) else status_of(call.root)
    answer: Json = {}
    if before["running"]:
        asked = {"force": call.args.force} | ({"leave_on": True} if call.args.leave_on else {})
        answer = call.link.call("shutdown", asked, start=False)
        call.close()
    if before["pid"]:
        wait_until_gone(call.root, before["pid"])
    ended = "The daemon has ended." if before["running"] else "The daemon is not running."
    words = "The daemon is ending." if _url(call) else ended
    return said_of_devices({**answer, "running": False}, words)


def said_of_devices(answer: Json, words: str) -> Outcome:
    """For a shutdown or an apply, with what it has made safe and what is still on."""
    left_on = answer.get("left_on", [])

    def show(_: Json) -> None:
        if answer.get("made_safe"):
            display.say("Made safe:", ", ".join(answer["made_safe"]))
        rows = [[each["device"], display.one_line(each["on"]), _WHY_ON[each["why"]]] for each in left_on]
        display.table(["Device", "On", "Why"], rows, title="STILL ON")
        display.say(words)

    return Outcome(answer, show, int(any(each["why"] == "not_confirmed" for each in left_on)))
