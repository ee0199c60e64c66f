"""Commands about the lab's files: init, check, apply and audit."""

from pathlib import Path
from typing import cast

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, argument, command
from hardware_mcp.cli.commands.daemon import safety_outcome
from hardware_mcp.client import environment, folder
from hardware_mcp.client.result_types import PolicyChange, PolicyChanges
from hardware_mcp.model.errors import Json, Refused


@command("init")
def init(call: Call) -> Output:
    """Make a lab, apply what is there and print the first operator token."""
    from hardware_mcp.daemon.wiring import initialise

    if folder.named(call.args.lab):
        root = Path(folder.find(call.args.lab, must_exist=False))
    else:
        root = Path(folder.nearest() or ".").resolve()
    root.mkdir(parents=True, exist_ok=True)
    token = initialise(root)
    environment.remember(root)
    return Output({"operator_token": token, "lab": str(root)}, _show_init)


def _show_init(data: dict[str, str]) -> None:
    display.say("The lab in", data["lab"], "is ready. Its operator token is shown only this once:")
    display.say(data["operator_token"], style="bold")
    display.say("Keep it where no agent can read it. Operator commands ask for it, or read HWMCP_TOKEN.")


@command("check")
def check(call: Call) -> Output:
    """Report every mistake in the lab's files, with file and line."""
    from hardware_mcp import catalog
    from hardware_mcp.experience import files

    errors = [mistake.to_json() for mistake in catalog.check(call.root)]
    warnings = [each.to_json() for each in catalog.warnings(call.root) + files.warnings(call.root)]
    report = {"valid": not errors, "errors": errors, "warnings": warnings}
    return Output(report, _show_check, 1 if errors else 0)


def _show_check(data: Json) -> None:
    for each in data["warnings"]:
        display.say(f"{each['file']}:{each['line']}: warning:", each["message"])
    for each in data["errors"]:
        display.say(f"{each['file']}:{each['line']}:", each["message"], f"[{each['code']}]")
    display.say("The lab's files are valid." if data["valid"] else f"Mistakes: {len(data['errors'])}.")


@command(
    "apply",
    argument("--yes", action="store_true", help="do not ask"),
    argument("--offline", action="store_true", help="without the daemon, if it cannot start"),
)
def apply(call: Call) -> Output:
    """Show how the files differ from what is enforced, and enforce them (operator)."""
    call.need_token()

    def ask(digest: str | None) -> PolicyChanges:
        if not call.args.offline:
            return call.ask("apply", digest=digest)
        from hardware_mcp.daemon.wiring import apply_offline

        return cast(PolicyChanges, apply_offline(call.root, call.token, digest))

    preview = ask(None)
    changes = preview["changes"]
    if not (call.json and call.args.yes):
        _show_changes(changes, stderr=call.json)
    if changes and not call.args.yes and not (call.at_terminal and call.confirm("Apply this?")):
        declined = Refused(
            "not_permitted", "Nothing was applied.", hint="Confirm at a terminal, or add --yes."
        )
        declined.record = {**declined.answer(), "changes": changes}
        raise declined
    # By digest: an edit made since the preview is not applied unseen.
    return safety_outcome(ask(preview["digest"]), "Applied." if changes else "Nothing has changed.")


def _show_changes(changes: list[PolicyChange], *, stderr: bool) -> None:
    for loosens, title in ((True, "LOOSENED"), (False, "Changed")):
        rows = [
            [display.one_line(each[key]) for key in ("device", "what", "before", "after")]
            for each in changes
            if each["loosens"] == loosens
        ]
        display.table(["Device", "What", "Before", "After"], rows, title=title, stderr=stderr)


@command("audit verify", argument("--head", help="a head noted earlier, to find a tail that was cut off"))
def verify(call: Call) -> Output:
    """Check the journal's hash chain."""
    from hardware_mcp.journal import audit

    report = audit.verify(call.initialised_root, call.args.head)

    def show(_: object) -> None:
        display.table(["Row", "Fault"], [[each.seq, each.message] for each in report.errors])
        if report.valid:
            display.say(f"The journal's {report.rows} rows are intact. Note this head somewhere else:")
            display.say(report.head)
        else:
            display.say("The journal has been altered or damaged.", style="red")

    return Output(report.to_json(), show, 0 if report.valid else 1)


@command("audit rebuild-logs")
def rebuild_logs(call: Call) -> Output:
    """Write every device's log folder again from the journal."""
    from hardware_mcp.journal import logfiles

    logfiles.rebuild(call.initialised_root)
    return Output({"rebuilt": True}, lambda _: display.say("The logs have been written again."))
