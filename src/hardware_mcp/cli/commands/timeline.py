"""The log for evaluation and for reading: export and trace. Both stream from the journal."""

from __future__ import annotations

import contextlib
import io
import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, UsageError, argument, command
from hardware_mcp.model import layout
from hardware_mcp.model.errors import Refused, invalid, quoted, suggest

if TYPE_CHECKING:
    from hardware_mcp.journal.reader import Reader

_PERIOD = (
    argument("--since", metavar="DATE", help="such as 2026-03-31 or 2026-03-31T14:00"),
    argument("--until", metavar="DATE", help="up to, but without, this moment"),
)


@command(
    "export",
    argument("device", metavar="DEV", nargs="?", help="none: the whole lab, without twins"),
    argument("--format", choices=["jsonl", "csv"], help="the default follows --output, else jsonl"),
    argument("--output", "-o", metavar="FILE", type=Path, help="a new file; none: standard output"),
    *_PERIOD,
)
def export(call: Call) -> Output:
    """Write one line per action: state before, request, events, readings, state after and outcome."""
    from hardware_mcp.experience import export

    args = call.args
    named_csv = args.output is not None and args.output.suffix.lower() == ".csv"
    as_csv = args.format == "csv" if args.format else named_csv
    if as_csv and call.json and not args.output:
        raise UsageError("CSV and --json cannot share standard output.", hint="Add --output FILE.")
    write = export.write_csv if as_csv else export.write_lines
    since, until = _stamp(args.since), _stamp(args.until)
    with _journal(call) as reader:
        device = args.device and _device(call, reader)
        rows = export.actions(reader, device=device, since=since, until=until, twins=bool(device))
        with contextlib.closing(rows):
            if args.output:
                with _new_file(args.output) as out:
                    return Output({"file": str(args.output), "actions": write(rows, out)})
            if call.json:
                return _streamed(call, "actions", rows)
            write(rows, _utf8(call.stdout))
    return Output(None)


@command(
    "trace",
    argument("device", metavar="DEV"),
    argument("--reads", action="store_true", help="also show logged reads"),
    *_PERIOD,
)
def trace(call: Call) -> Output:
    """Replay a device's timeline, oldest first."""
    from hardware_mcp.experience.timeline import timeline

    since, until = _stamp(call.args.since), _stamp(call.args.until)
    with _journal(call) as reader:
        rows = timeline(reader, _device(call, reader), since=since, until=until, reads=call.args.reads)
        with contextlib.closing(rows):
            if call.json:
                return _streamed(call, "events", (row.to_json() for row in rows))
            row = None
            for row in rows:
                who = " ".join(filter(None, (row.agent, row.action_id)))
                text = f"{row.text}  [{who}]" if who else row.text
                print(display.local_time(row.at), display.one_line(text))
    if row is None:
        display.say("Nothing is logged for that device and time.")
    return Output(None)


@contextlib.contextmanager
def _journal(call: Call) -> Iterator[Reader]:
    import sqlite3

    from hardware_mcp.journal.reader import reading

    try:
        with reading(call.initialised_root) as reader:
            reader.last_seq()
            yield reader
    except sqlite3.Error as error:
        hint = "`hwmcp doctor` examines it."
        raise Refused("unavailable", f"The journal cannot be read: {error}.", hint=hint) from None


def _device(call: Call, reader: Reader) -> str:
    """As the journal spells it. A device that has left the lab keeps its log."""
    given = call.args.device
    folders = [each.name for each in (call.root / layout.INSTANCES).glob("*") if each.is_dir()]
    for name in (*folders, *(each + layout.TWIN_SUFFIX for each in folders)):
        if name.casefold() == given.casefold():
            return name
    if given.isprintable() and list(reader.events(device=given, limit=1)):
        return str(given)
    raise Refused("not_found", f"There is no device {quoted(given)}.", hint=suggest(given, folders))


def _stamp(text: str | None) -> str | None:
    """In the journal's spelling. A time with no zone is local time."""
    if text is None:
        return None
    try:
        return datetime.fromisoformat(text).astimezone(UTC).isoformat(timespec="milliseconds")
    except (ValueError, OverflowError, OSError):
        hint = "Write it as 2026-03-31 or 2026-03-31T14:00."
        raise UsageError(f"{quoted(text)} is not a date.", hint=hint) from None


def _new_file(file: Path) -> TextIO:
    try:
        return file.open("x", encoding="utf-8", errors="backslashreplace", newline="")
    except FileExistsError:
        raise invalid(f"{file} exists already.", "Name a new file.") from None


def _utf8(out: TextIO) -> TextIO:
    if isinstance(out, io.TextIOWrapper):
        out.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    return out


def _streamed(call: Call, key: str, rows: Iterable[object]) -> Output:
    """The one object of --json, without ever holding it whole."""
    call.stdout.write(f'{{"{key}": [')
    for count, row in enumerate(rows):
        call.stdout.write((", " if count else "") + json.dumps(row))
    call.stdout.write("]}\n")
    call.stdout.flush()
    return Output(None)
