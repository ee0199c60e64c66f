"""Commands about the daemon: serve, status, shutdown and its web console."""

import contextlib
from pathlib import Path

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, argument, command
from hardware_mcp.client import local
from hardware_mcp.client.result_types import PolicyChanges, ShutdownReport
from hardware_mcp.model.errors import Json, Refused

_WHY_ON = {
    "keep_running": "It has keep_running.",
    "leave_on": "You asked for that.",
    "not_confirmed": "It could NOT be made safe. Switch it off by hand.",
}
_NOT_RUNNING = {"running": False, "url": None, "pid": None}


def port(text: str) -> int:
    if not 0 <= int(text) <= 65535:
        raise ValueError(text)
    return int(text)


@command("serve", argument("--port", type=port, metavar="N", help="for HTTP; 0 picks a free one"))
def serve(call: Call) -> Output:
    """Run the lab's daemon in the foreground."""
    root = call.root
    from hardware_mcp.daemon import process as daemon

    daemon.run(root, call.args.port, lambda listening: call.emit(listening, _show_status))
    return Output(None)


@command("status")
def status(call: Call) -> Output:
    """Say whether the lab's daemon runs, and where. Starts nothing."""
    if call.url:
        try:
            call.ask("ping")
        except Refused as error:
            if error.code != "unavailable":
                raise
            return Output(_NOT_RUNNING, _show_status)
        return Output({"running": True, "url": call.url, "pid": None}, _show_status)
    return Output(status_of(call.root), _show_status)


def status_of(root: Path) -> Json:
    daemon = local.running(root)
    # After a crash, the process id may belong to something else.
    if daemon:
        with contextlib.suppress(OSError):
            local.Lines(daemon["port"]).close()
            return {"running": True, "url": daemon["url"], "pid": daemon["pid"]}
    return _NOT_RUNNING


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
def shutdown(call: Call) -> Output:
    """End the daemon, once it has made the lab safe (operator)."""
    from hardware_mcp.client.launcher import wait_until_gone

    call.need_token()
    daemon = {"running": True, "pid": None} if call.url else status_of(call.root)
    if not daemon["running"]:
        return Output({"running": False}, lambda _: display.say("The daemon is not running."))
    report = call.link.ask_if_running("shutdown", force=call.args.force, leave_on=call.args.leave_on or None)
    call.close()
    if daemon["pid"]:
        wait_until_gone(call.root, daemon["pid"])
    ending = "The daemon is ending." if call.url else "The daemon has ended."
    return safety_outcome(report, ending, running=False)


def safety_outcome(answer: ShutdownReport | PolicyChanges, ending: str, **more: object) -> Output:
    """For a shutdown or an apply, with what it has made safe and what is still on."""
    left_on = answer.get("left_on", [])

    def show(_: object) -> None:
        if answer.get("made_safe"):
            display.say("Made safe:", ", ".join(answer["made_safe"]))
        rows = [[each["device"], display.one_line(each["on"]), _WHY_ON[each["why"]]] for each in left_on]
        display.table(["Device", "On", "Why"], rows, title="STILL ON")
        display.say(ending)

    return Output({**answer, **more}, show, int(any(each["why"] == "not_confirmed" for each in left_on)))


@command("console", argument("--no-open", action="store_true", help="only print its address"))
def console(call: Call) -> Output:
    """Open the lab's web console in a browser."""
    import webbrowser

    if call.url:
        url = call.url.rstrip("/").removesuffix("/mcp") + "/"
    else:
        call.ask("ping")
        url = status_of(call.root)["url"] + "/"
    opened = not (call.args.no_open or call.json) and webbrowser.open(url)

    def show(_: object) -> None:
        display.say("The console is open at" if opened else "Open the console at", url)
        display.say("Sign in with a token: the operator's, or one from `hwmcp token create`.")

    return Output({"url": url, "opened": opened}, show)
