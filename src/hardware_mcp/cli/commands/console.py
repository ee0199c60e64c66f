"""The web console."""

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Outcome, argument, command
from hardware_mcp.cli.commands.daemon import status_of
from hardware_mcp.client import folder
from hardware_mcp.model.errors import Json


@command("console", argument("--no-open", action="store_true", help="only print its address"))
def console(call: Call) -> Outcome:
    """Open the lab's web console in a browser."""
    name = folder.named(call.args.lab)
    if name and folder.is_url(name):
        url = name.rstrip("/").removesuffix("/mcp") + "/"
    else:
        call.ask("ping")
        url = status_of(call.root)["url"] + "/"
    opened = False
    if not (call.args.no_open or call.json):
        import webbrowser

        opened = webbrowser.open(url)
    return Outcome({"url": url, "opened": opened}, _show)


def _show(data: Json) -> None:
    display.say("The console is open at" if data["opened"] else "Open the console at", data["url"])
    display.say("Sign in with a token: the operator's, or one from `hwmcp token create`.")
