"""The first five minutes."""

from pathlib import Path

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, UsageError, argument, command
from hardware_mcp.cli.commands import connect


@command(
    "demo",
    argument("--dir", type=Path, help="where to make the lab (default: a temporary folder)"),
    argument("--loop", action="store_true", help="run a screen, its conclusion and a refining round instead"),
    argument("--boards", action="store_true", help="flash and boot a virtual board through labgrid instead"),
    argument("--keep", action="store_true", help="leave the lab running; with --json, skip the tour"),
)
def demo(call: Call) -> Output:
    """Make a lab of simulators, and watch an MCP client use it. Needs no model, key or hardware."""
    from hardware_mcp.demo import boards
    from hardware_mcp.demo.loop import SPEED
    from hardware_mcp.demo.runner import demo_lab, tour

    keep, loop, lines = call.args.keep, call.args.loop, []

    def tell(kind: str, text: str) -> None:
        lines.append({"kind": kind, "text": text})
        if not call.json:
            _print(kind, text)

    more: dict[str, str] = {}
    if call.args.boards and loop:
        raise UsageError("--boards and --loop are two demos.", hint="Give one of them.")
    if call.args.boards:
        tell("heading", "Starting labgrid's coordinator and exporter on loopback, with a virtual board")
        with boards.board_lab(call.args.dir, keep=keep) as lab:
            more = boards.access(lab, token := boards.flashing_token(lab))
            if not (keep and call.json):
                boards.tour(lab, token, tell)
    else:
        tell("heading", "Starting a lab of simulated instruments")
        with demo_lab(call.args.dir, keep=keep, speed=SPEED if loop else None) as lab:
            if loop or not (keep and call.json):
                tour(lab, tell, closed_loop=loop)
    if keep:
        kept = {"lab": str(lab.root), "url": lab.url, "operator_token": lab.operator_token}
        return Output(kept | more, _show_kept)
    ending = "\nThat was all simulated. `hwmcp demo --keep` leaves the lab running for your own agent."
    return Output({"tour": lines}, lambda _: display.say(ending))


def _print(kind: str, text: str) -> None:
    start, style = {"heading": ("\n", "bold"), "call": ("  > ", "cyan"), "answer": ("    ", "")}[kind]
    display.say(start + text, style=style)


def _show_kept(kept: dict[str, str]) -> None:
    display.say(f"\nThe lab in {kept['lab']} is running at {kept['url']}.", style="bold")
    display.say(f"The operator's token, shown this once: {kept['operator_token']}")
    if "coordinator" in kept:
        display.say(f"To let your agent flash, set HWMCP_TOKEN in its configuration: {kept['agent_token']}")
        display.say(f"To watch as a colleague: labgrid-client -x {kept['coordinator']} who")
    display.say(f'To end it: hwmcp shutdown --lab "{kept["lab"]}"\n')
    connect.show(connect.configuration("generic", Path(kept["lab"])))
