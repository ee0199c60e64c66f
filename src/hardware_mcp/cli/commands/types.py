"""Types of instrument: list, new, add and test. None of them needs a daemon."""

from pathlib import Path

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Outcome, argument, command
from hardware_mcp.model.errors import Json

_COLUMNS = ("name", "class", "vendor", "driver", "version", "verified", "shipped")


@command("type list")
def list_types(call: Call) -> Outcome:
    """List the lab's types and those that ship with the package."""
    from hardware_mcp import catalog
    from hardware_mcp.catalog.folders import type_folders

    lab = call.root_if_any
    types = [
        {
            "name": each.name,
            "driver": each.files.protocol.driver,
            "class": each.card.class_,
            "vendor": each.card.vendor,
            "version": each.card.version,
            "verified": each.card.verified,
            "shipped": each.shipped,
            "folder": str(each.source),
        }
        for each in catalog.list_types(lab)
    ]
    invalid = sorted(type_folders(lab).keys() - {each["name"] for each in types})
    return Outcome({"types": types, "invalid": invalid}, _show_types)


def _show_types(data: Json) -> None:
    display.table(_COLUMNS, [[each[column] for column in _COLUMNS] for each in data["types"]])
    if data["invalid"]:
        display.say("Left out for mistakes, which `hwmcp check` lists:", data["invalid"])


@command("type new", argument("name", metavar="NAME"))
def new(call: Call) -> Outcome:
    """Make a small working type to start from."""
    from hardware_mcp.onboarding import folders

    folder = folders.new(call.root_if_any or Path.cwd(), call.args.name)
    return _arrived(folder, f"Edit its files, then run `hwmcp type test {folder.name}`.")


@command("type add", argument("source", metavar="SOURCE", help="a type's folder, or a git URL"))
def add(call: Call) -> Outcome:
    """Copy somebody else's type into the lab. Nothing in it is run."""
    from hardware_mcp.onboarding import folders

    folder = folders.add(call.root_if_any or Path.cwd(), call.args.source)
    if code := sorted(each.relative_to(folder).as_posix() for each in folder.rglob("*.py")):
        return _arrived(folder, f"Read its code before `type test` or `apply` runs it: {', '.join(code)}.")
    return _arrived(folder, "Read its limits and commands, make an instance, then run `hwmcp apply`.")


def _arrived(folder: Path, hint: str) -> Outcome:
    data = {"type": folder.name, "folder": str(folder), "hint": hint}
    return Outcome(data, lambda _: display.say(f"Made {folder}\n{hint}"))


@command("type test", argument("name", metavar="NAME", help="a type's name, or its folder"))
def test(call: Call) -> Outcome:
    """Run a type's standard cases against its simulator."""
    import asyncio

    from hardware_mcp.onboarding import testing
    from hardware_mcp.server import wiring

    report = asyncio.run(testing.run(call.args.name, call.root_if_any, wiring))
    return Outcome(report, _show_report, 0 if report["passed"] else 1)


def _show_report(report: Json) -> None:
    cases = report["cases"]
    for each in cases:
        display.say("ok" if each["passed"] else "failed", display.one_line(each["name"]))
        for problem in each["problems"]:
            display.say("    " + display.one_line(problem))
    display.say(f"{report['type']}: {sum(each['passed'] for each in cases)} of {len(cases)} passed.")
    display.say(report["note"] or "No hardware was involved.")
