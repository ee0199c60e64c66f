"""Types of instrument: list, new, add, test, generate and review. None of them needs a daemon."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, UsageError, argument, command, pairs
from hardware_mcp.client.local import named_agent
from hardware_mcp.client.platform import user_name
from hardware_mcp.model.errors import Refused

if TYPE_CHECKING:
    from hardware_mcp.conformance.type_test import CaseVerdict, TypeTestReport
    from hardware_mcp.onboarding.generator.review import Item
    from hardware_mcp.onboarding.generator.writer import DraftSummary

_MIN_PIECE_CHARS = 200
_COLUMNS = ("name", "class", "vendor", "driver", "version", "verified", "shipped")


@command("type list")
def list_types(call: Call) -> Output:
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

    def show(_: object) -> None:
        display.table(_COLUMNS, [[each[column] for column in _COLUMNS] for each in types])
        if invalid:
            display.say("Left out for mistakes, which `hwmcp check` lists:", invalid)

    return Output({"types": types, "invalid": invalid}, show)


@command("type new", argument("name", metavar="NAME"))
def new(call: Call) -> Output:
    """Make a small working type to start from."""
    from hardware_mcp.onboarding import installer

    folder = installer.new(call.root_if_any or Path.cwd(), call.args.name)
    return _arrived(folder, f"Edit its files, then run `hwmcp type test {folder.name}`.")


@command("type add", argument("source", metavar="SOURCE", help="a type's folder, or a git URL"))
def add(call: Call) -> Output:
    """Copy somebody else's type into the lab. Nothing in it is run."""
    from hardware_mcp.onboarding import installer

    folder = installer.add(call.root_if_any or Path.cwd(), call.args.source)
    if code := sorted(each.relative_to(folder).as_posix() for each in folder.rglob("*.py")):
        return _arrived(folder, f"Read its code before `type test` or `apply` runs it: {', '.join(code)}.")
    return _arrived(folder, "Read its limits and commands, make an instance, then run `hwmcp apply`.")


def _arrived(folder: Path, hint: str) -> Output:
    data = {"type": folder.name, "folder": str(folder), "hint": hint}
    return Output(data, lambda _: display.say(f"Made {folder}\n{hint}"))


@command("type test", argument("name", metavar="NAME", help="a type's name, or its folder"))
def test(call: Call) -> Output:
    """Run a type's standard cases against its simulator."""
    import asyncio

    from hardware_mcp.conformance import type_test

    report = asyncio.run(type_test.run(call.args.name, call.root_if_any))
    return Output(report.to_json(), lambda _: _show_report(report), 0 if report.passed else 1)


def _show_report(report: TypeTestReport) -> None:
    for case in report.cases:
        display.say("ok" if case.passed else "failed", display.one_line(case.name))
        for problem in case.problems:
            display.say("    " + display.one_line(problem))
    display.say(f"{report.type}: {sum(case.passed for case in report.cases)} of {len(report.cases)} passed.")
    display.say(report.note or "No hardware was involved.")


@command(
    "type generate",
    argument(
        "source", metavar="SOURCE", help="a file, sila2://HOST:PORT, opc.tcp://…, http(s)://… or mcp:PROGRAM"
    ),
    argument("--name", required=True, help="of the new type"),
    argument("--part", action="append", default=[], help="the sheet, class, feature, node or object type"),
    argument(
        "--with", dest="keys", action="append", default=[], metavar="KEY=VALUE", help="of connection.yaml"
    ),
    argument("--encoding", help="of a text file (default: UTF-8)"),
    argument(
        "--piece-chars", type=int, metavar="N", help="of a manual, for the model at once (default: 6000)"
    ),
)
def generate(call: Call) -> Output:
    """Write a draft type from an interface description, a live server or a manual."""
    from hardware_mcp.catalog.yaml_reader import from_text
    from hardware_mcp.onboarding import installer
    from hardware_mcp.onboarding.generator import manual_reader, readers, writer
    from hardware_mcp.onboarding.generator.draft import DraftSource

    args, lab = call.args, call.root_if_any or Path.cwd()
    if args.piece_chars is not None and args.piece_chars < _MIN_PIECE_CHARS:
        raise UsageError(
            f"--piece-chars is at least {_MIN_PIECE_CHARS}.", hint="Leave it out for the default."
        )
    call.if_interrupted = "No type was written."
    installer.free_place(lab, args.name)
    keys = "".join(f"{key}: {value}\n" for key, value in pairs(args.keys).items())
    source = DraftSource(args.source, lab, args.part, from_text(keys, "--with", []).data())
    with display.progress("Reading") as progress:
        draft = readers.read(source, args.encoding, args.piece_chars or manual_reader.PIECE_CHARS, progress)
    hint = f"It runs only on its simulator until `hwmcp type review {args.name}`."
    summary = writer.write(lab, args.name, draft)
    return Output(summary.to_json() | {"hint": hint}, lambda _: _show_draft(summary, hint))


def _show_draft(summary: DraftSummary, hint: str) -> None:
    display.say(f"Made {summary.folder}")
    display.outline(summary.model_dump(exclude={"questions", "type", "folder"}))
    for key, text in summary.questions.items():
        display.say(f"Open question {key}: {text}")
    display.say(hint)


@command(
    "type review",
    argument("name", metavar="NAME", help="a draft's name, or its folder"),
    argument("--answers", metavar="FILE", type=Path, help="take the answers from it, and ask nothing"),
    argument("--blank", metavar="FILE", type=Path, help="write what is still open to a new answers file"),
)
def review(call: Call) -> Output:
    """Go through a draft's open questions, writes and limits, then lift its draft mark."""
    import asyncio

    from hardware_mcp.conformance import type_test
    from hardware_mcp.onboarding.generator import answer_file
    from hardware_mcp.onboarding.generator.review import Review, draft_folder
    from hardware_mcp.onboarding.installer import lift

    folder = draft_folder(call.args.name, call.root_if_any)
    reviewer = named_agent(call.args.agent) or user_name()
    call.if_interrupted = "The answers so far are kept. Run it again to go on."
    if call.args.answers:
        answer_file.apply(Review(folder, reviewer), call.args.answers)
    elif call.at_terminal and not (call.json or call.args.blank):
        _ask_each(folder, reviewer)
    pending = Review(folder, reviewer).pending()
    if call.args.blank:
        with call.args.blank.open("x", encoding="utf-8") as file:
            file.write(answer_file.blank(pending))
        return _reviewed(folder, pending, None, f"Fill {call.args.blank} in, and give it as --answers.", 0)
    if pending:
        hint = "It is still a draft. Answer at a terminal, or use --blank FILE and then --answers FILE."
        return _reviewed(folder, pending, None, hint, 1)
    report = asyncio.run(type_test.run(folder, call.root_if_any))
    if not report.passed:
        hint = (
            f"It is still a draft, since `hwmcp type test {folder.name}` fails. Mend that, and review again."
        )
        return _reviewed(folder, [], [case for case in report.cases if not case.passed], hint, 1)
    lift(folder)
    hint = "It is no longer a draft, but has met no hardware. Make an instance, then run `hwmcp apply`."
    return _reviewed(folder, [], [], hint, 0)


def _ask_each(folder: Path, reviewer: str) -> None:
    """Each answer is saved at once. An empty one leaves its item open."""
    from hardware_mcp.onboarding.generator import answer_file
    from hardware_mcp.onboarding.generator.review import Review

    skipped: set[tuple[str, str]] = set()
    while True:
        session = Review(folder, reviewer)
        if not (items := [each for each in session.pending() if (each.section, each.key) not in skipped]):
            return
        item = items[0]
        display.say()
        display.say(f"{item.section[:-1].capitalize()} {item.key} ({len(items)} left)", style="bold")
        for line in answer_file.describe(item):
            display.say(line)
        print("> ", end="", flush=True)
        if not (answer := sys.stdin.readline()):
            return
        if not answer.strip():
            skipped.add((item.section, item.key))
            continue
        # The engineer may have changed the files while the question stood.
        if item not in (session := Review(folder, reviewer)).pending():
            continue
        try:
            session.answer(item.section, item.key, answer.strip())
            session.save()
        except Refused as refusal:
            display.problem(refusal.answer())


def _reviewed(
    folder: Path, pending: list[Item], failed: list[CaseVerdict] | None, hint: str, code: int
) -> Output:
    """`failed` is None if the cases were not run."""
    from pydantic_core import to_jsonable_python

    def show(_: object) -> None:
        for section in dict.fromkeys(item.section for item in pending):
            display.say(f"Open {section}:", [item.key for item in pending if item.section == section])
        for case in failed or ():
            display.say("failed", display.one_line(f"{case.name}: {'; '.join(case.problems)}"))
        display.say(f"{folder.name}: {hint}")

    data = {"type": folder.name, "verified": "simulator" if failed == [] else "draft", "open": pending}
    cases = {} if failed is None else {"failed_cases": failed}
    return Output(to_jsonable_python({**data, **cases, "hint": hint}), show, code)
